/* Ops that combine elements along axes. */
#include "ir/ops/rules.h"

static void infer_reduce(kr_dims *dims, kr_node *node)
{
    kr_require_axes(dims, node->inputs[0], node->attrs.axes);
    kr_shape shape = node->inputs[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(node->attrs.axes, axis))
            shape.dims[axis] = 1;
    node->outputs->shape = shape;
}

static kr_value *fold_reduce(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.axes & ~kr_unit_axes(x->shape);
    if (axes == 0)
        return x;
    kr_attrs fewer = {.reduce = node->attrs.reduce};
    fewer.reduce.axes = axes;
    return axes == node->attrs.axes ? NULL : kr_build(b, node->op, KR_VALUES(x), &fewer);
}

const kr_family kr_family_reduce = {
    .fields = KR_FIELDS(KR_FIELD("axes", AXES, axes),
                        KR_RARE_FIELD("may_saturate", BOOL, reduce.may_saturate),
                        KR_RARE_FIELD("is_stage", BOOL, reduce.is_stage)),
    .infer = infer_reduce,
    .aligned = kr_all_aligned,
    .fold = fold_reduce,
};

kr_value *kr_reduce(kr_builder *b, kr_op op, kr_value *x, kr_axes axes)
{
    return kr_build(b, op, KR_VALUES(x), &(kr_attrs){.axes = axes});
}

kr_value *kr_reduce_may_saturate(kr_builder *b, kr_op op, kr_value *x, kr_axes axes)
{
    return kr_build(b, op, KR_VALUES(x),
                    &(kr_attrs){.reduce = {axes, kr_dtype_in(x->dtype, KR_INDICES)}});
}

static void infer_arg_reduce(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_require_axis(dims, x, node->attrs.axis);
    node->outputs->dtype = KR_I32;
    node->outputs->shape = kr_shape_with(x->shape, node->attrs.axis, 1);
    KR_REQUIRE(dims, kr_size(x, node->attrs.axis) != 0 || kr_shape_is_empty(node->outputs->shape),
               "an empty axis has no extreme");
}

const kr_family kr_family_arg_reduce = {
    .fields = KR_FIELDS(KR_FIELD("axis", AXIS, axis)),
    .infer = infer_arg_reduce,
    .aligned = kr_all_aligned,
};

kr_value *kr_arg_reduce(kr_builder *b, kr_op op, kr_value *x, int axis)
{
    return kr_build(b, op, KR_VALUES(x), &(kr_attrs){.axis = axis});
}

/* Also reads cumsum.axis, which shares its place. */
static void infer_along_axis(kr_dims *dims, kr_node *node)
{
    kr_require_axis(dims, node->inputs[0], node->attrs.axis);
    node->outputs->shape = node->inputs[0]->shape;
}

const kr_family kr_family_cumsum = {
    .fields = KR_FIELDS(KR_FIELD("axis", AXIS, cumsum.axis),
                        KR_FIELD("exclusive", BOOL, cumsum.exclusive),
                        KR_FIELD("reverse", BOOL, cumsum.reverse)),
    .infer = infer_along_axis,
    .aligned = kr_all_aligned,
};

kr_value *kr_cumsum(kr_builder *b, kr_value *x, int axis, bool exclusive, bool reverse)
{
    return kr_build(b, KR_OP_CUMSUM, KR_VALUES(x),
                    &(kr_attrs){.cumsum = {axis, exclusive, reverse}});
}

const kr_family kr_family_softmax = {
    .fields = KR_FIELDS(KR_FIELD("axis", AXIS, axis)),
    .infer = infer_along_axis,
    .aligned = kr_all_aligned,
};

kr_value *kr_softmax(kr_builder *b, kr_op op, kr_value *x, int axis)
{
    return kr_build(b, op, KR_VALUES(x), &(kr_attrs){.axis = axis});
}

static void infer_normalize(kr_dims *dims, kr_node *node)
{
    kr_require_axes(dims, node->inputs[0], node->attrs.normalize.axes);
    node->outputs->shape = node->inputs[0]->shape;
}

const kr_family kr_family_normalize = {
    .fields = KR_FIELDS(KR_FIELD("axes", AXES, normalize.axes),
                        KR_FIELD("epsilon", REAL, normalize.epsilon)),
    .infer = infer_normalize,
    .aligned = kr_all_aligned,
};

kr_value *kr_normalize(kr_builder *b, kr_value *x, kr_axes axes, double epsilon)
{
    return kr_build(b, KR_OP_NORMALIZE, KR_VALUES(x), &(kr_attrs){.normalize = {axes, epsilon}});
}

static void infer_top_k(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_dim k = node->attrs.count;
    kr_require_axis(dims, x, 0);
    KR_REQUIRE(dims, !kr_dim_at_most(dims, kr_dim_add(dims, kr_size(x, -1), 1), k),
               "k is %s, but the axis has only %s elements", kr_dim_text(dims, k),
               kr_dim_text(dims, kr_size(x, -1)));
    node->output_count = 2;
    node->outputs[0].shape = node->outputs[1].shape = kr_shape_with(x->shape, kr_rank(x) - 1, k);
    node->outputs[1].dtype = KR_I32;
}

const kr_family kr_family_top_k = {
    .fields = KR_FIELDS(KR_FIELD("k", DIM, count),
                        KR_RARE_FIELD("ties_in_any_order", BOOL, top_k.ties_in_any_order)),
    .infer = infer_top_k,
};

kr_values kr_top_k(kr_builder *b, kr_value *x, kr_dim k)
{
    return kr_build_all(b, KR_OP_TOP_K, KR_VALUES(x), &(kr_attrs){.top_k.count = k});
}
