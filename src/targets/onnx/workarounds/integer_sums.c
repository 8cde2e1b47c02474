/* ONNX Runtime (seen in 1.32) sums and multiplies integers in float64, and saturates, where the
 * core ops wrap. */
#include "passes/legalize/ranges.h"
#include "targets/onnx/translate/translate.h"

const char *kr_onnx_check_wrapping(kr_builder *b, const kr_node *node)
{
    static const char saturates[] = "ONNX Runtime would saturate where it must wrap";
    const kr_value *x = node->inputs[0];
    if (!kr_dtype_in(x->dtype, KR_INDICES) || node->attrs.reduce.may_saturate)
        return NULL;
    if (node->op == KR_OP_REDUCE_PROD)
        return saturates;
    kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~node->attrs.axes));
    double limit = (x->dtype == KR_I32 ? 0x1p31 : 0x1p53) /
                   (double)kr_max64(kr_dim_range(b->dims, terms).high, 1);
    return kr_operands_within(b, node, limit) ? NULL : saturates;
}

/* A sum is the first of the running totals from the end. */
static kr_value *sum_by_running(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    for (int axis = 0; axis < kr_rank(x); axis++) {
        if (!kr_has_axis(node->attrs.axes, axis))
            continue;
        if (!kr_dim_differ(b->dims, kr_size(x, axis), 0))
            x = kr_pad(b, x, none, kr_shape_with(none, axis, 1), KR_PAD_CONSTANT, NULL);
        x = kr_slice_axis(b, kr_cumsum(b, x, axis, false, true), axis, 0, 1, 1);
    }
    return x;
}

const kr_lowering kr_onnx_lowerings[] = {
    KR_LOWERING("sum integers exactly", KR_OP_REDUCE_SUM, KR_LACKS_FORM, sum_by_running),
    {0},
};
