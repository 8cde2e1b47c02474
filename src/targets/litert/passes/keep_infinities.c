/* Some targets round an infinite sum to the greatest finite number. That is harmless to a mask of
 * minus infinity on its way to a softmax, unless the model looks for the rows that are all masked,
 * or returns the sum. There the infinities are put back. */
#include <math.h>

#include "ir/build.h"
#include "ir/schedule.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"

enum { SEARCH_BUDGET = 32, MAX_SCAN = 1 << 22 }; /* nodes, and elements of one, looked at */

static bool passes_infinity(kr_op op)
{
    return kr_op_is(op, KR_MOVES_DATA) || op == KR_OP_ADD || op == KR_OP_CAST || op == KR_OP_ABS ||
           op == KR_OP_MIN || op == KR_OP_MAX || op == KR_OP_REDUCE_MIN || op == KR_OP_REDUCE_MAX;
}

/* A softmax shows its operand's infinities only to a test, as the NaNs of a row that has no other.
 */
static bool is_observed(const kr_value *value, bool returning_counts, int *budget)
{
    KR_FOR_USES (use, value) {
        kr_op op = use->user->op;
        if (op == KR_OP_EQUAL || op == KR_OP_NOT_EQUAL || (op == KR_OP_RETURN && returning_counts))
            return true;
        if ((passes_infinity(op) || op == KR_OP_SOFTMAX) && --*budget >= 0 &&
            is_observed(use->user->outputs, returning_counts && op != KR_OP_SOFTMAX, budget))
            return true;
    }
    return false;
}

static bool holds_minus_infinity(kr_context *ctx, const kr_constant *c)
{
    int64_t count = kr_static_count(c->shape);
    if (count > MAX_SCAN)
        return false;
    kr_arena scratch = {ctx};
    const double *elements = kr_constant_reals(&scratch, c);
    bool found = false;
    for (int64_t i = 0; i < count; i++)
        found |= elements[i] == -INFINITY;
    kr_arena_clear(&scratch);
    return found;
}

static bool is_mask(kr_context *ctx, const kr_value *value, int *budget)
{
    const kr_node *node = value->node;
    if (!kr_is_float(value->dtype) || --*budget < 0)
        return false;
    if (node->op == KR_OP_CONSTANT)
        return holds_minus_infinity(ctx, node->attrs.constant);
    for (int i = 0; i < node->input_count && passes_infinity(node->op); i++)
        if (is_mask(ctx, node->inputs[i], budget))
            return true;
    return false;
}

/* min(sum, mask == -inf ? -inf : inf) */
static void restore(kr_builder *b, kr_value *sum, kr_value *mask)
{
    kr_value *masked = kr_binary_scalar(b, KR_OP_EQUAL, mask, -INFINITY);
    kr_value *open = kr_scalar(b, sum->dtype, INFINITY);
    kr_value *ceiling = kr_select(b, masked, kr_scalar(b, sum->dtype, -INFINITY), open);
    kr_node *restored = kr_binary(b, KR_OP_MIN, ceiling, sum)->node;
    int index = restored->inputs[1] == sum;
    kr_replace_uses(b->module, sum, restored->outputs);
    kr_node_set_input(b->module, restored, index, sum);
}

static void keep_infinities(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    b.reason = "keep a mask infinite";
    kr_arena scratch = {b.ctx};
    kr_nodes order = kr_schedule_module(&scratch, c->module);
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        if (node->op != KR_OP_ADD || !is_observed(node->outputs, true, &(int){SEARCH_BUDGET}))
            continue;
        b.graph = node->graph;
        b.origin = node->origin;
        for (int side = 0; side < 2; side++)
            if (is_mask(b.ctx, node->inputs[side], &(int){SEARCH_BUDGET}))
                restore(&b, node->outputs, node->inputs[side]);
    }
    kr_arena_clear(&scratch);
}

static bool is_observed_masking(const kr_node *node, const void *compilation)
{
    kr_context *ctx = ((const kr_compilation *)compilation)->module->ctx;
    return node->op == KR_OP_ADD && is_observed(node->outputs, true, &(int){SEARCH_BUDGET}) &&
           (is_mask(ctx, node->inputs[0], &(int){SEARCH_BUDGET}) ||
            is_mask(ctx, node->inputs[1], &(int){SEARCH_BUDGET}));
}

static bool is_needed(const kr_compilation *c)
{
    return kr_any_node(c->module->main, is_observed_masking, c);
}

const kr_pass kr_pass_keep_infinities = {
    .name = "keep-infinities",
    .summary = "puts a mask's infinities back into the sums that the model looks at",
    .target = &kr_target_litert,
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_keep_codes, "it reads sums as the model has them"},
                      {KR_BEFORE, &kr_pass_decompose, "a softmax must still be whole"},
                      {KR_AFTER, &kr_pass_simplify, "its rules expect sums as the model has them"}),
    .condition =
        "there is such a sum, which the builtin kernels stop at the greatest finite number",
    .applies = is_needed,
    .run = keep_infinities,
    .needs_cleanup = true,
};
