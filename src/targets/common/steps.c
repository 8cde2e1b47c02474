#include "targets/common/steps.h"

#include "targets/common/flow.h"

enum { CARRIES = KR_ELEMENTWISE | KR_MOVES_DATA };

static bool is_step(const kr_node *user, void *argument)
{
    (void)argument;
    return user->op == KR_OP_FLOOR || user->op == KR_OP_CEIL || user->op == KR_OP_ROUND ||
           (kr_op_is(user->op, CARRIES) && !kr_is_float(user->outputs->dtype));
}

bool kr_meets_step(const kr_value *value)
{
    return kr_leads_to(value, (kr_search){is_step, CARRIES, .budget = 16});
}
