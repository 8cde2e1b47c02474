/* Matrix products. */
#include "formulas/shapes.h"
#include "import/litert/ops/families.h"

/* Unless it keeps the axes, the input is read as rows of the weights' length. */
static kr_value *import_fully_connected(kr_builder *b, kr_lite_node *node)
{
    enum { ACTIVATION = 0, WEIGHTS_FORMAT = 1, KEEPS_AXES = 2, QUANTIZATION_SPEC = 5 };
    enum { DATA, WEIGHTS, BIAS };
    if (kr_lite_byte(node, WEIGHTS_FORMAT) ||
        kr_flat_numbers(node->op->options, QUANTIZATION_SPEC, KR_U8).count)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its weights are shuffled or encoded for one kernel");
    kr_value *x = kr_lite_input(node, DATA), *weights = kr_lite_weights(node, DATA, WEIGHTS);
    kr_require_rank(b->dims, weights, "the weights", 2);
    kr_dim length = kr_size(weights, 1);
    bool keeps_axes = kr_lite_byte(node, KEEPS_AXES);
    KR_REQUIRE(b, length != 0, "the weights have no columns");
    if (!keeps_axes && (!kr_rank(x) || kr_size(x, -1) != length))
        x = kr_reshape(b, x, KR_SHAPE(kr_missing_size(b, x->shape, KR_SHAPE(length)), length));
    kr_value *y = kr_lite_activate(
        node, ACTIVATION, kr_dense(b, x, weights, kr_lite_bias(node, DATA, WEIGHTS, BIAS)));
    return keeps_axes ? y : kr_merge_axes(b, y, 0, kr_rank(y) - 1);
}

static kr_value *turned_if(kr_builder *b, bool is_turned, kr_value *x)
{
    kr_require_least_rank(b, x, 2);
    return is_turned ? kr_move_axis(b, x, kr_rank(x) - 1, kr_rank(x) - 2) : x;
}

/* The sums of codes, for an int32 result. */
static kr_value *centred_codes(kr_builder *b, const kr_lite_node *node, int index)
{
    kr_value *codes = kr_cast(b, kr_lite_raw_input(node, index), KR_I32);
    return kr_offset(b, codes, -kr_lite_input_declaration(node, index)->encoding.zero);
}

static kr_value *import_batch_matmul(kr_builder *b, kr_lite_node *node)
{
    enum { TURNS_LEFT, TURNS_RIGHT };
    bool gives_sums = kr_lite_output_dtype(node, 0) == KR_I32;
    kr_value *lhs = gives_sums ? centred_codes(b, node, 0) : kr_lite_input(node, 0);
    kr_value *rhs = gives_sums ? centred_codes(b, node, 1) : kr_lite_weights(node, 0, 1);
    lhs = turned_if(b, kr_lite_byte(node, TURNS_LEFT), lhs);
    return kr_matmul(b, lhs, turned_if(b, kr_lite_byte(node, TURNS_RIGHT), rhs));
}

const kr_lite_op kr_lite_products_ops[] = {
    KR_LITE_OP(BATCH_MATMUL, import_batch_matmul),
    KR_LITE_OP(FULLY_CONNECTED, import_fully_connected),
    {0},
};
