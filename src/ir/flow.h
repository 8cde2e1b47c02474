/* A short look ahead from a value. */
#ifndef KR_IR_FLOW_H
#define KR_IR_FLOW_H

#include "ir/graph.h"

typedef bool kr_user_test(const kr_node *user, void *argument);

/* Whether the value reaches a user that passes the test, through a few ops with any of `traits`. */
bool kr_leads_to(const kr_value *value, unsigned traits, kr_user_test *test, void *argument);

#endif
