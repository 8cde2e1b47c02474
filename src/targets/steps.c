#include "targets/steps.h"

enum { SEARCH_BUDGET = 16 };

static bool meets_step(const kr_value *value, int *budget)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (!kr_op_is(user->op, KR_ELEMENTWISE | KR_MOVES_DATA) || --*budget < 0)
            continue;
        if (user->op == KR_OP_FLOOR || user->op == KR_OP_CEIL || user->op == KR_OP_ROUND ||
            !kr_is_float(user->outputs->dtype) || meets_step(user->outputs, budget))
            return true;
    }
    return false;
}

bool kr_meets_step(const kr_value *value)
{
    return meets_step(value, &(int){SEARCH_BUDGET});
}
