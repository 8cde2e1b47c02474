/* A short look ahead from a value. */
#ifndef KR_TARGETS_COMMON_FLOW_H
#define KR_TARGETS_COMMON_FLOW_H

#include "ir/graph.h"

typedef bool kr_user_test(const kr_node *user, void *argument);

typedef struct kr_search {
    kr_user_test *test;
    unsigned through; /* it follows the results of ops with any of these traits */
    int budget;       /* of such ops */
    void *argument;
} kr_search;

/* Whether the value reaches a user that passes the test. */
bool kr_leads_to(const kr_value *value, kr_search search);

#endif
