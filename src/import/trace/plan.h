/* A function that is called again and again is lowered once, and its weights are prepared once.
 *
 * A plan is only a short cut. Where these decline, the caller lowers the call like any other op,
 * which also gives an error its place in the user's source. */
#ifndef KR_IMPORT_TRACE_PLAN_H
#define KR_IMPORT_TRACE_PLAN_H

#include "import/trace/lower.h"

/* The function's plan for the types of this call's arguments, which it keeps for later; or NULL. */
kr_call_plan *kr_plan_call(kr_context *ctx, const kr_record *call);

/* The results as the lowering would give them, until the function is next called. */
kr_values kr_planned_results(const kr_call_plan *plan);

/* Stores the results of a call whose arguments are stored. False if it does not. */
bool kr_run_plan(kr_context *ctx, kr_record *call);

#endif
