#include "ir/flow.h"

enum { SEARCH_BUDGET = 16 };

typedef struct search {
    unsigned traits;
    kr_user_test *test;
    void *argument;
    int budget;
} search;

static bool finds(search *s, const kr_value *value)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (s->test(user, s->argument) ||
            (kr_op_is(user->op, s->traits) && --s->budget >= 0 && finds(s, user->outputs)))
            return true;
    }
    return false;
}

bool kr_leads_to(const kr_value *value, unsigned traits, kr_user_test *test, void *argument)
{
    return finds(&(search){traits, test, argument, SEARCH_BUDGET}, value);
}
