/* Integer layers, which the plugin would fuse with others and compute in float32. */
#include "passes/legalize/ranges.h"
#include "targets/openvino/workarounds/barriers/barriers.h"

static bool is_large(kr_builder *b, const kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INTEGERS) && !kr_is_within(b, x, KR_OV_EXACT_LIMIT);
}

/* The plugin fuses elementwise layers that a boolean joins, and computes them all in float32 if one
 * is. That rounds integers above 2^24, whether they are compared or selected. */
static kr_value *isolate_integer_comparison(kr_builder *b, const kr_node *node)
{
    return is_large(b, node->inputs[0]) && is_large(b, node->inputs[1])
               ? kr_ov_barrier_after(b, node)
               : NULL;
}

static kr_value *isolate_integer_select(kr_builder *b, const kr_node *select)
{
    return is_large(b, select->outputs) ? kr_ov_barrier_before(b, select) : NULL;
}

/* Integer arithmetic is fused into the reduction before it, which reads its operands as floats. */
static kr_value *isolate_integer_reduction(kr_builder *b, const kr_node *node)
{
    return kr_dtype_in(node->outputs->dtype, KR_INTEGERS) ? kr_ov_barrier_after(b, node) : NULL;
}

const kr_rule kr_ov_integer_barriers[] = {
    KR_RULE(KR_OP_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_NOT_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_LESS, isolate_integer_comparison),
    KR_RULE(KR_OP_LESS_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_SELECT, isolate_integer_select),
    KR_RULE(KR_OP_REDUCE_SUM, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_PROD, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_MIN, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_MAX, isolate_integer_reduction),
    {0},
};
