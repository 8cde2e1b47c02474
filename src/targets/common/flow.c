#include "targets/common/flow.h"

static bool finds(kr_search *s, const kr_value *value)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (s->test(user, s->argument) ||
            (kr_op_is(user->op, s->through) && --s->budget >= 0 && finds(s, user->outputs)))
            return true;
    }
    return false;
}

bool kr_leads_to(const kr_value *value, kr_search search)
{
    return finds(&search, value);
}
