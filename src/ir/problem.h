/* Reasons why a model will not convert, gathered so that the user sees all of them at once. */
#ifndef KR_IR_PROBLEM_H
#define KR_IR_PROBLEM_H

#include "ir/graph.h"

typedef struct kr_problem {
    const kr_origin *origin;
    kr_status status;
    const char *cause, *advice; /* as kr_blame leaves them */
    const char *bare_cause;     /* without the node */
} kr_problem;

typedef KR_LIST(kr_problem) kr_problems;

/* Blames the context's error on a source node and records it, unless that node is the last one
 * recorded. Running out of memory is passed on instead. */
void kr_record_problem(const kr_dims *dims, kr_problems *problems, const kr_origin *origin,
                       const char *reason);

/* One for each operator, cause and advice, in which the cause goes on to name the other nodes. */
kr_problems kr_group_problems(kr_arena *arena, kr_problems all);

_Noreturn void kr_fail_with(kr_context *ctx, const kr_problem *problem);

#endif
