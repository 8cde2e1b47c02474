#include "import/litert/node.h"

#include <math.h>

bool kr_lite_has_input(const kr_lite_node *node, int index)
{
    return index < node->op->inputs.count && node->flow->reads.items[index] != KR_OMITTED;
}

static int input_slot(const kr_lite_node *node, int index)
{
    KR_REQUIRE(node->builder, kr_lite_has_input(node, index), "its input %d is missing", index);
    return node->flow->reads.items[index];
}

const kr_lite_tensor *kr_lite_input_declaration(const kr_lite_node *node, int index)
{
    return kr_lite_declaration(node->scope->graph, input_slot(node, index));
}

const kr_flow_tensor *kr_lite_output_tensor(const kr_lite_node *node, int index)
{
    kr_slots writes = node->flow->writes;
    KR_REQUIRE(node->builder, index < writes.count && writes.items[index] != KR_OMITTED,
               "its output %d is missing", index);
    const kr_flow_tensor *tensor = &node->scope->graph->tensors.items[writes.items[index]];
    if (tensor->spec.refusal)
        kr_fail(node->builder->ctx, KR_UNSUPPORTED, "%s", tensor->spec.refusal);
    return tensor;
}

kr_value *kr_lite_raw_input(const kr_lite_node *node, int index)
{
    kr_builder *b = node->builder;
    kr_value *x = kr_flow_value(node->scope, input_slot(node, index));
    if (kr_lite_input_declaration(node, index)->type != KR_TFL_COMPLEX64)
        return x;
    KR_REQUIRE(b, kr_rank(x) && kr_size(x, -1) == 2, "a complex tensor needs a last axis of 2");
    if (node->row->traits & KR_TAKES_COMPLEX)
        return x;
    if (node->part < 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "kerf does not have it for complex numbers");
    return kr_pick(b, x, kr_rank(x) - 1, node->part);
}

kr_value *kr_lite_input(const kr_lite_node *node, int index)
{
    kr_value *x = kr_lite_raw_input(node, index);
    const kr_lite_tensor *declared = kr_lite_input_declaration(node, index);
    if (!(node->row->traits & KR_KEEPS_CODES))
        return kr_lite_dequantize(node->builder, x, declared);
    kr_encoding encoding =
        ((const kr_lite_tensor *)kr_lite_output_tensor(node, 0)->declaration)->encoding;
    return encoding.scale && encoding.dtype == x->dtype ? kr_decode(node->builder, x, encoding) : x;
}

kr_value *kr_lite_optional_input(const kr_lite_node *node, int index)
{
    bool is_there =
        kr_lite_has_input(node, index) && !kr_shape_is_empty(kr_lite_raw_input(node, index)->shape);
    return is_there ? kr_lite_input(node, index) : NULL;
}

kr_value *kr_lite_indices(const kr_lite_node *node, int index)
{
    kr_value *indices = kr_lite_raw_input(node, index);
    KR_REQUIRE(node->builder, kr_dtype_in(indices->dtype, KR_INTEGERS),
               "indices must be integers, not %s", kr_dtype_name(indices->dtype));
    return kr_cast(node->builder, indices,
                   kr_dtype_holds(KR_I32, indices->dtype) ? KR_I32 : KR_I64);
}

kr_shape kr_lite_sizes(const kr_lite_node *node, int index)
{
    kr_shape sizes = kr_sizes_of(node->builder, kr_lite_indices(node, index));
    for (int i = 0; i < sizes.rank; i++)
        if (kr_is_static(sizes.dims[i])) /* LiteRT reads int64 sizes as int32 */
            sizes.dims[i] = kr_max64(kr_min64(sizes.dims[i], INT32_MAX), INT32_MIN);
    return sizes;
}

kr_lite_margins kr_lite_read_margins(const kr_lite_node *node, int index, int count)
{
    kr_builder *b = node->builder;
    kr_value *pairs = kr_lite_indices(node, index);
    kr_require_shape(b, pairs, "the amounts", KR_SHAPE(count, 2));
    kr_lite_margins margins = {{count}, {count}};
    for (int i = 0; i < 2 * count; i++) {
        kr_dim amount = kr_element_as_dim(b, pairs, i);
        KR_REQUIRE(b, !kr_is_static(amount) || (amount >= 0 && amount <= KR_MAX_SIZE),
                   "the amounts must not be negative, and must fit in 32 bits");
        (i % 2 ? &margins.after : &margins.before)->dims[i / 2] = amount;
    }
    return margins;
}

int kr_lite_axis(kr_builder *b, int64_t axis, int rank)
{
    KR_REQUIRE(b, axis >= -rank && axis < rank, "there is no axis %lld among %d", (long long)axis,
               rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

kr_axes kr_lite_axes_input(const kr_lite_node *node, int index, int rank)
{
    kr_shape list = kr_lite_sizes(node, index);
    if (!kr_shape_is_static(list))
        kr_fail(node->builder->ctx, KR_UNSUPPORTED,
                "its axes are computed while the model runs\n"
                "if an input gives them, fix that with --freeze");
    kr_axes axes = 0;
    for (int i = 0; i < list.rank; i++)
        axes |= KR_AXIS(kr_lite_axis(node->builder, list.dims[i], rank));
    return axes;
}

int kr_lite_axis_input(const kr_lite_node *node, int index, int rank)
{
    kr_axes axes = kr_lite_axes_input(node, index, rank);
    KR_REQUIRE(node->builder, __builtin_popcount(axes) == 1, "its input %d must be one axis",
               index);
    return __builtin_ctz(axes);
}

void kr_lite_set_output(const kr_lite_node *node, int index, kr_value *value)
{
    kr_builder *b = node->builder;
    const kr_flow_tensor *tensor = kr_lite_output_tensor(node, index);
    const kr_lite_tensor *declared = tensor->declaration;
    if (value->dtype == KR_F32)
        value = kr_lite_quantize(b, value, declared, tensor->spec.dtype);
    if (value->dtype != tensor->spec.dtype)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its output %d is declared to be %s, but would be %s",
                index, kr_dtype_name(tensor->spec.dtype), kr_dtype_name(value->dtype));
    node->scope->values[node->flow->writes.items[index]] = value;
}

/* What is learned counts as an equality, so that the import runs again. The guards against an empty
 * batch that onnx2tf writes before a layer then fold away. */
void kr_lite_assume_filled(kr_builder *b, const kr_value *x)
{
    for (int axis = 0; axis < kr_rank(x); axis++) {
        bool was_open = kr_dim_may_be_zero(b->dims, kr_size(x, axis));
        kr_dim_assume_positive(b->dims, kr_size(x, axis));
        b->dims->equality_count += was_open && !kr_dim_may_be_zero(b->dims, kr_size(x, axis));
    }
}

/* ---- Options ---- */

int kr_lite_int(const kr_lite_node *node, int field, int absent)
{
    return (int)kr_flat_int(node->op->options, field, KR_I32, absent);
}

int kr_lite_byte(const kr_lite_node *node, int field)
{
    return (int)kr_flat_int(node->op->options, field, KR_U8, 0);
}

float kr_lite_float(const kr_lite_node *node, int field)
{
    return kr_flat_float(node->op->options, field);
}

kr_shape kr_lite_list(const kr_lite_node *node, int field, kr_dtype dtype)
{
    kr_flat_vector items = kr_flat_numbers(node->op->options, field, dtype);
    kr_require_modest_rank(node->builder, items.count);
    kr_shape list = {items.count};
    for (int i = 0; i < list.rank; i++) {
        list.dims[i] = kr_flat_int_at(items, i);
        KR_REQUIRE(node->builder, list.dims[i] >= INT32_MIN && list.dims[i] <= INT32_MAX,
                   "a number in its options does not fit in 32 bits");
    }
    return list;
}

kr_value *kr_lite_activate(const kr_lite_node *node, int field, kr_value *x)
{
    kr_builder *b = node->builder;
    switch (kr_lite_byte(node, field)) {
    case KR_TFL_NO_ACTIVATION: return x;
    case KR_TFL_FUSED_RELU: return kr_clamp(b, x, 0, INFINITY);
    case KR_TFL_FUSED_RELU_N1_TO_1: return kr_clamp(b, x, -1, 1);
    case KR_TFL_FUSED_RELU6: return kr_clamp(b, x, 0, 6);
    default:
        kr_fail(b->ctx, KR_UNSUPPORTED, "its fused activation is one that LiteRT does not apply");
    }
}
