/* Joining, splitting and padding. */
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/litert/ops/families.h"

static kr_values all_inputs(kr_builder *b, const kr_lite_node *node)
{
    int count = (int)kr_max64(node->op->inputs.count, 1);
    kr_values parts = {count, KR_NEW(b->arena, kr_value *, count)};
    for (int i = 0; i < count; i++)
        parts.items[i] = kr_lite_input(node, i);
    return parts;
}

/* Only the kernels for uint8 bring the parts to the result's scale. */
static kr_values parts_to_join(kr_builder *b, const kr_lite_node *node)
{
    kr_values parts = all_inputs(b, node);
    for (int i = 0; i < parts.count; i++) {
        kr_encoding own = kr_lite_input_declaration(node, i)->encoding;
        if (own.scale && own.dtype == KR_U8 && parts.items[i]->dtype == KR_F32)
            parts.items[i] = kr_decode(b, kr_lite_raw_input(node, i), own);
    }
    return parts;
}

/* The i of a dimension that was read from the number i + 1; or NULL. */
static kr_value *number_before(kr_builder *b, kr_dim dim)
{
    const kr_node *binder = kr_is_static(dim) ? NULL : kr_dim_expr(b->dims, dim)->binder;
    if (!binder || binder->attrs.bind.axis >= 0)
        return NULL;
    kr_value *number = binder->inputs[0];
    while (number->node->op == KR_OP_MIN || number->node->op == KR_OP_MAX) /* that confine it */
        number = number->node->inputs[kr_constant_of(number->node->inputs[0]) != NULL];
    const kr_node *sum = kr_producer_if(number, KR_OP_ADD);
    bool matches =
        sum && kr_is_splat(b, sum->inputs[1], 1) && kr_element_as_dim(b, number, 0) == dim;
    return matches ? sum->inputs[0] : NULL;
}

/* TensorFlow's loops set row i of a list by joining the rows before it, the new one and those after
 * it. As a select, that has no size that depends on i. NULL for any other parts. */
static kr_value *with_row_replaced(kr_builder *b, kr_values parts)
{
    const kr_node *tail = parts.count == 3 ? kr_producer_if(parts.items[2], KR_OP_SLICE) : NULL;
    kr_value *index = tail ? number_before(b, tail->attrs.slice.start.dims[0]) : NULL;
    if (!index)
        return NULL;
    kr_value *list = tail->inputs[0], *row = parts.items[1];
    kr_dim count = kr_size(list, 0), place = kr_element_as_dim(b, index, 0),
           next = tail->attrs.slice.start.dims[0];
    if (!kr_shape_equal(row->shape, kr_shape_with(list->shape, 0, 1)) ||
        parts.items[0] !=
            kr_slice_axis(b, list, 0, 0, kr_dim_if_less(b->dims, place, 0, count, place), 1) ||
        parts.items[2] != kr_slice_axis(b, list, 0, next, kr_dim_sub(b->dims, count, next), 1))
        return NULL;
    kr_value *rows = kr_positions(b, index->dtype, list->shape, 0);
    return kr_select(b, kr_binary(b, KR_OP_EQUAL, rows, index), row, list);
}

static kr_value *import_concatenation(kr_builder *b, kr_lite_node *node)
{
    enum { AXIS, ACTIVATION };
    KR_REQUIRE(b, !kr_lite_byte(node, ACTIVATION), "it cannot have an activation");
    kr_values parts = parts_to_join(b, node);
    if (!kr_rank(parts.items[0])) /* scalars make a vector */
        return kr_stack(b, parts, 0);
    int axis = kr_lite_axis(b, kr_lite_int(node, AXIS, 0), kr_rank(parts.items[0]));
    kr_value *list = axis == 0 ? with_row_replaced(b, parts) : NULL;
    return list ? list : kr_concat(b, parts, axis);
}

static kr_value *import_pack(kr_builder *b, kr_lite_node *node)
{
    enum { AXIS = 1 };
    kr_values parts = all_inputs(b, node);
    return kr_stack(b, parts,
                    kr_lite_axis(b, kr_lite_int(node, AXIS, 0), kr_rank(parts.items[0]) + 1));
}

/* ---- Splitting ---- */

static kr_value *import_unpack(kr_builder *b, kr_lite_node *node)
{
    enum { AXIS = 1 };
    kr_value *x = kr_lite_input(node, 0);
    int axis = kr_lite_axis(b, kr_lite_int(node, AXIS, 0), kr_rank(x));
    kr_same_size(b->dims, kr_size(x, axis), "the axis's size", node->op->outputs.count,
                 "the number of outputs");
    for (int i = 0; i < node->op->outputs.count; i++)
        kr_lite_set_output(node, i, kr_pick(b, x, axis, i));
    return NULL;
}

static kr_value *split_into(kr_builder *b, const kr_lite_node *node, kr_value *x, int axis,
                            const kr_dim *sizes)
{
    kr_dim start = 0;
    for (int i = 0; i < node->op->outputs.count; i++) {
        kr_lite_set_output(node, i, kr_slice_axis(b, x, axis, start, sizes[i], 1));
        start = kr_dim_add(b->dims, start, sizes[i]);
    }
    kr_same_size(b->dims, start, "the sum of the parts' sizes", kr_size(x, axis),
                 "the axis's size");
    return NULL;
}

static kr_value *import_split(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 1);
    int axis = kr_lite_axis_input(node, 0, kr_rank(x)), count = node->op->outputs.count;
    kr_dim *sizes = KR_NEW(b->arena, kr_dim, count);
    for (int i = 0; i < count; i++)
        sizes[i] = kr_dim_floor_div(b->dims, kr_size(x, axis), count);
    return split_into(b, node, x, axis, sizes);
}

/* A size of -1 takes what the others leave. */
static kr_value *import_split_v(kr_builder *b, kr_lite_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_lite_input(node, 0), *list = kr_lite_indices(node, 1);
    int axis = kr_lite_axis_input(node, 2, kr_rank(x)), count = node->op->outputs.count;
    kr_require_shape(b, list, "the sizes", KR_SHAPE(count));
    kr_dim *sizes = KR_NEW(b->arena, kr_dim, count), rest = kr_size(x, axis);
    for (int i = 0; i < count; i++) {
        sizes[i] = kr_element_as_dim(b, list, i);
        rest = kr_dim_sub(dims, rest, kr_dim_max(dims, sizes[i], 0));
    }
    for (int i = 0; i < count; i++)
        sizes[i] = kr_dim_if_less(dims, sizes[i], 0, rest, sizes[i]);
    return split_into(b, node, x, axis, sizes);
}

/* ---- Padding ---- */

static kr_value *import_pad(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *fill = NULL;
    kr_lite_margins amounts = kr_lite_read_margins(node, 1, kr_rank(x));
    if (kr_lite_has_input(node, 2))
        fill = kr_as_scalar(b, kr_lite_input(node, 2), "the value to pad with");
    return kr_pad(b, x, amounts.before, amounts.after, KR_PAD_CONSTANT, fill);
}

/* The mirror lies outside the last element, which so appears twice. */
static kr_value *pad_symmetrically(kr_builder *b, kr_value *x, int axis, kr_dim before,
                                   kr_dim after)
{
    if (before == 0 && after == 0)
        return x;
    kr_value *head = kr_reverse(b, kr_slice_axis(b, x, axis, 0, before, 1), KR_AXIS(axis));
    kr_dim start = kr_dim_sub(b->dims, kr_size(x, axis), after);
    kr_value *tail = kr_reverse(b, kr_slice_axis(b, x, axis, start, after, 1), KR_AXIS(axis));
    return kr_concat(b, KR_VALUES(head, x, tail), axis);
}

static kr_value *import_mirror_pad(kr_builder *b, kr_lite_node *node)
{
    enum { IS_SYMMETRIC };
    kr_value *x = kr_lite_input(node, 0);
    kr_lite_margins amounts = kr_lite_read_margins(node, 1, kr_rank(x));
    if (!kr_lite_byte(node, IS_SYMMETRIC))
        return kr_pad(b, x, amounts.before, amounts.after, KR_PAD_REFLECT, NULL);
    for (int axis = 0; axis < kr_rank(x); axis++)
        x = pad_symmetrically(b, x, axis, amounts.before.dims[axis], amounts.after.dims[axis]);
    return x;
}

const kr_lite_op kr_lite_joining_ops[] = {
    KR_LITE_OP(CONCATENATION, import_concatenation, .traits = KR_MOVES),
    KR_LITE_OP(MIRROR_PAD, import_mirror_pad, .traits = KR_MOVES),
    KR_LITE_OP(PACK, import_pack, .traits = KR_MOVES),
    KR_LITE_OP(PAD, import_pad, .traits = KR_MOVES),
    KR_LITE_OP(PADV2, import_pad, .traits = KR_MOVES),
    KR_LITE_OP(SPLIT, import_split, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(SPLIT_V, import_split_v, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(UNPACK, import_unpack, .traits = KR_KEEPS_CODES),
    {0},
};
