/* Operators whose results are patterns of positions. */
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

static void import_constant_of_shape(kr_builder *b, kr_onnx_node *node)
{
    kr_shape shape = kr_sizes_of(b, kr_onnx_input(node, 0));
    const kr_constant *value = kr_onnx_tensor(node, "value");
    kr_value *fill = value ? kr_constant_value(b, value) : kr_scalar(b, KR_F32, 0);
    kr_onnx_set_output(node, 0, kr_broadcast(b, kr_as_scalar(b, fill, "the value"), shape));
}

static void import_range(kr_builder *b, kr_onnx_node *node)
{
    kr_value *start = kr_as_scalar(b, kr_onnx_input(node, 0), "start");
    kr_value *limit = kr_as_scalar(b, kr_onnx_input(node, 1), "limit");
    kr_value *delta = kr_onnx_optional_input(node, 2); /* optional only in com.microsoft */
    delta = delta ? kr_as_scalar(b, delta, "delta") : kr_scalar(b, start->dtype, 1);
    kr_onnx_has(node, "stash_type"); /* it can only ask for less precision than is used */
    kr_onnx_set_output(node, 0, kr_arange(b, start, limit, delta, start->dtype));
}

static void import_eye_like(kr_builder *b, kr_onnx_node *node)
{
    const kr_value *x = kr_onnx_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 2);
    kr_dim k = kr_max64(kr_onnx_int(node, "k", 0), -KR_MAX_SIZE);
    kr_value *mask = kr_diagonal_mask(b, KR_OP_EQUAL, false, x->shape, k);
    kr_onnx_set_output(node, 0, kr_cast(b, mask, kr_onnx_dtype(node, "dtype", x->dtype)));
}

static void import_trilu(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2), *offset = kr_onnx_optional_input(node, 1);
    kr_dim k = offset ? kr_element_as_dim(b, kr_as_scalar(b, offset, "k"), 0) : 0;
    kr_onnx_set_output(node, 0, kr_triangle(b, x, k, !kr_onnx_int(node, "upper", 1)));
}

static kr_value *as_integers(kr_builder *b, kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INDICES) ? x : kr_cast(b, x, KR_I64);
}

/* An index that is out of range matches no position, so its row is all "off". */
static void import_one_hot(kr_builder *b, kr_onnx_node *node)
{
    kr_value *indices = as_integers(b, kr_onnx_input(node, 0)), *values = kr_onnx_input(node, 2);
    kr_dim depth =
        kr_element_as_dim(b, as_integers(b, kr_as_scalar(b, kr_onnx_input(node, 1), "depth")), 0);
    kr_require_rank(b->dims, values, "values", 1);
    kr_same_size(b->dims, kr_size(values, 0), "the number of values", 2, "two");
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(indices) + 1);

    indices = kr_unsqueeze(b, kr_wrap_axis_indices(b, indices, depth), axis);
    kr_shape shape = kr_shape_with(indices->shape, axis, depth);
    kr_value *hot =
        kr_binary(b, KR_OP_EQUAL, indices, kr_positions(b, indices->dtype, shape, axis));
    kr_value *off = kr_slice_axis(b, values, 0, 0, 1, 1),
             *on = kr_slice_axis(b, values, 0, 1, 1, 1);
    kr_onnx_set_output(node, 0, kr_select(b, hot, on, off));
}

const kr_onnx_op kr_onnx_generators_ops[] = {
    {"ConstantOfShape", import_constant_of_shape},
    {"EyeLike", import_eye_like},
    {"OneHot", import_one_hot},
    {"Range", import_range},
    {"Trilu", import_trilu},
    {"com.microsoft.Range", import_range},
    {"com.microsoft.Trilu", import_trilu},
    {0},
};
