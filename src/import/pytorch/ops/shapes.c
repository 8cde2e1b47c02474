/* Operators that keep the elements in their order, and those that tell of sizes. */
#include "formulas/shapes.h"

#include "import/pytorch/ops/shared.h"

static void set_in_order(kr_aten_node *node, kr_value *value)
{
    node->placement.kind = KR_IN_ORDER;
    kr_aten_set(node, value);
}

/* Any change of dtype is that to the declared one. */
static void import_identity(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    kr_aten_named(node, "other");
    set_in_order(node, kr_aten_input(node, 0));
}

static void import_dropout(kr_builder *b, kr_aten_node *node)
{
    kr_aten_arg training = kr_aten_at(node, 2);
    if (kr_aten_real_of(node, kr_aten_at(node, 1)) != 0 &&
        (!training || kr_aten_int_of(node, training)))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it is in training mode, and drops at random\n" KR_EVAL_ADVICE);
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_set_output(node, 1, kr_full(b, KR_BOOL, x->shape, 1));
    set_in_order(node, x);
}

/* Fills in a size of -1, so that the shape has as many elements as `whole`. */
static kr_shape completed(kr_builder *b, kr_shape shape, kr_shape whole)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        kr_shape known = kr_shape_with(shape, axis, 1);
        kr_shape_check(b->dims, known);
        for (int other = 0; other < known.rank; other++) /* or PyTorch finds it ambiguous */
            kr_dim_assume_positive(b->dims, known.dims[other]);
        return kr_shape_with(shape, axis, kr_missing_size(b, whole, known));
    }
    return shape;
}

static void import_reshape(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_shape shape = kr_aten_sizes(node, kr_aten_at(node, 1));
    set_in_order(node, kr_reshape(b, x, completed(b, shape, x->shape)));
}

static void import_reshape_as(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_input(node, 1)->shape;
    set_in_order(node, kr_reshape(b, kr_aten_input(node, 0), shape));
}

static void import_bitcast(kr_builder *b, kr_aten_node *node)
{
    if (node->call->write)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the model writes through it\ncall .clone() on it first");
    kr_value *x = kr_aten_input(node, 0);
    int from = kr_dtype_size(x->dtype), to = kr_dtype_size(kr_aten_dtype(node));
    if (from != to)
        kr_require_least_rank(b, x, 1);
    if (from < to)
        x = kr_split_axis(
            b, x, kr_rank(x) - 1,
            KR_SHAPE(kr_dim_floor_div(b->dims, kr_size(x, -1), to / from), to / from));
    x = kr_bitcast(b, x->dtype == KR_BOOL ? kr_cast(b, x, KR_U8) : x, kr_aten_dtype(node));
    kr_aten_set(node, from > to ? kr_merge_axes(b, x, kr_rank(x) - 2, kr_rank(x)) : x);
}

static void import_flatten(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_with_rank(b, kr_aten_input(node, 0), 1);
    int first = kr_aten_axis(node, "start_dim", 0, kr_rank(x));
    set_in_order(node,
                 kr_merge_axes(b, x, first, kr_aten_axis(node, "end_dim", -1, kr_rank(x)) + 1));
}

static void import_unflatten(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    kr_shape sizes = kr_aten_sizes(node, kr_aten_named(node, "sizes"));
    set_in_order(node, kr_split_axis(b, x, axis, completed(b, sizes, KR_SHAPE(kr_size(x, axis)))));
}

/* The rest of the program was traced for a dynamic axis that stays, whatever --dim makes it. */
static void import_squeeze(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    const kr_flow_tensor *declared = kr_aten_declared(node, kr_aten_at(node, 0));
    kr_aten_arg listed = kr_aten_named(node, "dim");
    kr_axes axes = listed ? kr_axis_set(kr_aten_axis_list(node, listed, kr_rank(x)))
                          : kr_axes_between(0, kr_rank(x));
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_size(x, axis) != 1 ||
            (declared && declared->spec.rank > axis && declared->spec.symbols[axis]))
            axes &= ~KR_AXIS(axis);
    set_in_order(node, kr_squeeze(b, x, axes));
}

static void import_unsqueeze(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    set_in_order(node, kr_unsqueeze(b, x, kr_aten_axis(node, "dim", 0, kr_rank(x) + 1)));
}

static void import_at_least(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_with_rank(b, kr_aten_input(node, 0), (int)kr_min64(node->variant, 2));
    set_in_order(node, kr_rank(x) < node->variant ? kr_unsqueeze(b, x, 2) : x);
}

/* Whatever it gains holds no particular values. */
static void import_resize(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    x = kr_transpose(b, x, kr_aten_memory_order(node, kr_aten_at(node, 0)));
    x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_shape shape = kr_aten_sizes(node, kr_aten_at(node, 1));
    kr_dim more = kr_dim_sub(b->dims, kr_shape_count(b->dims, shape), kr_size(x, 0));
    kr_aten_set(
        node,
        kr_reshape(b, kr_pad_and_crop(b, x, KR_SHAPE(0), KR_SHAPE(more), KR_PAD_CONSTANT, NULL),
                   shape));
}

static void import_item(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_as_scalar(b, kr_aten_input(node, 0), "the tensor"));
}

enum { SIZE, COUNT, STRIDE, OFFSET, IS_CONTIGUOUS };

static kr_dim fact_of(kr_builder *b, kr_aten_node *node, kr_shape shape)
{
    if (node->variant == COUNT)
        return kr_shape_count(b->dims, shape);
    if (node->variant == OFFSET)
        return kr_aten_storage_offset(node, kr_aten_at(node, 0));
    int axis = kr_aten_axis(node, "dim", 0, shape.rank);
    if (node->variant == SIZE)
        return shape.dims[axis];
    kr_perm order = kr_aten_memory_order(node, kr_aten_at(node, 0));
    shape = kr_shape_permute(shape, order);
    if (node->variant == IS_CONTIGUOUS)
        return kr_perm_keeps_order(kr_perm_invert(order), shape);
    return kr_shape_count(
        b->dims, kr_shape_between(shape, kr_perm_invert(order).axes[axis] + 1, shape.rank));
}

static void import_fact(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_dim_scalar(b, KR_I64, fact_of(b, node, kr_aten_input(node, 0)->shape)));
}

static void import_shape(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_input(node, 0)->shape;
    kr_aten_set(node, kr_dims_value(b, KR_I64, KR_SHAPE(shape.rank), shape.dims));
}

enum { VIEW = KR_ATEN_VIEW | KR_ATEN_LINEAR, RESHAPE = KR_ATEN_RESHAPE | KR_ATEN_LINEAR };

const kr_aten_op kr_aten_shapes_ops[] = {
    {"_shape_as_tensor", import_shape, .traits = KR_ATEN_LINEAR},
    {"alias detach lift_fresh positive resolve_conj resolve_neg", import_identity, .traits = VIEW},
    {"atleast_1d", import_at_least, 1, VIEW},
    {"atleast_2d", import_at_least, 2, VIEW},
    {"atleast_3d", import_at_least, 3, VIEW},
    {"clone _to_copy torch.sym_float _operator.pos", import_identity, .traits = KR_ATEN_LINEAR},
    {"dropout alpha_dropout feature_dropout feature_alpha_dropout", import_dropout, .traits = VIEW,
     .limits = "training mode"},
    {"flatten ravel", import_flatten, .traits = RESHAPE},
    {"item _local_scalar_dense", import_item},
    {"native_dropout", import_dropout, .limits = "training mode"},
    {"reshape", import_reshape, .traits = RESHAPE},
    {"reshape_as", import_reshape_as, .traits = RESHAPE},
    {"resize", import_resize, .traits = VIEW},
    {"squeeze", import_squeeze, .traits = VIEW},
    {"sym_is_contiguous", import_fact, IS_CONTIGUOUS, KR_ATEN_LINEAR},
    {"sym_numel numel", import_fact, COUNT, KR_ATEN_LINEAR},
    {"sym_size size", import_fact, SIZE, KR_ATEN_LINEAR},
    {"sym_storage_offset", import_fact, OFFSET, KR_ATEN_LINEAR},
    {"sym_stride", import_fact, STRIDE, KR_ATEN_LINEAR},
    {"to contiguous type_as", import_identity, .traits = KR_ATEN_CONVERSION | KR_ATEN_LINEAR},
    {"unflatten", import_unflatten, .traits = VIEW},
    {"unsqueeze", import_unsqueeze, .traits = VIEW},
    {"view _unsafe_view", import_reshape, .traits = VIEW},
    {"view.dtype", import_bitcast, .traits = KR_ATEN_VIEW},
    {"view_as", import_reshape_as, .traits = VIEW},
    {0},
};
