/* Ops that cut tensors and join them: slice, update_slice, concat and pad. */
#include "ir/ops/rules.h"

static void check_slice_axis(kr_dims *dims, kr_dim extent, kr_dim start, kr_dim size, int64_t step)
{
    KR_REQUIRE(dims, kr_is_static(step) && step >= 1, "a slice's step must be positive");
    if (kr_dim_range(dims, size).low <= 0)
        return;
    kr_dim last = kr_dim_add(dims, start, kr_dim_mul(dims, kr_dim_sub(dims, size, 1), step));
    KR_REQUIRE(dims, kr_dim_range(dims, start).high >= 0 && !kr_dim_at_most(dims, extent, last),
               "elements %s to %s are not all within an axis of %s", kr_dim_text(dims, start),
               kr_dim_text(dims, last), kr_dim_text(dims, extent));
}

static void infer_slice(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_shape size = node->attrs.slice.size;
    kr_require_rank(dims, x, "the sliced tensor", size.rank);
    for (int axis = 0; axis < size.rank; axis++)
        check_slice_axis(dims, kr_size(x, axis), node->attrs.slice.start.dims[axis],
                         size.dims[axis], node->attrs.slice.step.dims[axis]);
    node->outputs->shape = size;
}

static kr_value *fold_slice(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (kr_shape_equal(x->shape, node->outputs->shape))
        return x;
    const kr_node *inner = kr_producer_if(x, KR_OP_SLICE);
    if (!inner)
        return NULL;
    kr_shape start = inner->attrs.slice.start, step = inner->attrs.slice.step;
    for (int axis = 0; axis < start.rank; axis++) {
        kr_dim skipped = kr_dim_mul(b->dims, node->attrs.slice.start.dims[axis], step.dims[axis]);
        start.dims[axis] = kr_dim_add(b->dims, start.dims[axis], skipped);
        step.dims[axis] = kr_dim_mul(b->dims, step.dims[axis], node->attrs.slice.step.dims[axis]);
    }
    return kr_slice(b, inner->inputs[0], start, node->outputs->shape, step);
}

static const kr_constant *defer_slice(kr_arena *arena, const kr_node *node,
                                      const kr_constant *const *operands)
{
    const kr_constant *c = operands[0];
    for (int axis = 0; axis < c->shape.rank; axis++)
        c = kr_constant_slice(arena, c, axis, node->attrs.slice.start.dims[axis],
                              node->attrs.slice.size.dims[axis], node->attrs.slice.step.dims[axis]);
    return c;
}

const kr_family kr_family_slice = {
    .fields = KR_FIELDS(KR_FIELD("start", SHAPE, slice.start), KR_FIELD("size", SHAPE, slice.size),
                        KR_FIELD("step", SHAPE, slice.step)),
    .infer = infer_slice,
    .aligned = kr_all_aligned,
    .fold = fold_slice,
    .defer = defer_slice,
};

kr_value *kr_slice(kr_builder *b, kr_value *x, kr_shape start, kr_shape size, kr_shape step)
{
    for (int axis = 0; axis < size.rank; axis++)
        if (kr_dim_at_most(b->dims, size.dims[axis], 1))
            step.dims[axis] = 1;
    return kr_build(b, KR_OP_SLICE, KR_VALUES(x), &(kr_attrs){.slice = {start, size, step}});
}

kr_value *kr_slice_axis(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim size,
                        int64_t step)
{
    kr_require_axis(b->dims, x, axis);
    return kr_slice(b, x, kr_shape_with(kr_shape_filled(kr_rank(x), 0), axis, start),
                    kr_shape_with(x->shape, axis, size),
                    kr_shape_with(kr_shape_filled(kr_rank(x), 1), axis, step));
}

static void infer_update_slice(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0], *update = node->inputs[1];
    kr_shape start = node->attrs.slice.start;
    kr_require_rank(dims, x, "the updated tensor", start.rank);
    kr_require_rank(dims, update, "the update", start.rank);
    for (int axis = 0; axis < start.rank; axis++)
        check_slice_axis(dims, kr_size(x, axis), start.dims[axis], kr_size(update, axis), 1);
    node->outputs->shape = x->shape;
}

static kr_value *fold_update_slice(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_value *x = node->inputs[0], *update = node->inputs[1];
    return kr_shape_is_empty(update->shape)          ? x
           : kr_shape_equal(update->shape, x->shape) ? update
                                                     : NULL;
}

const kr_family kr_family_update_slice = {
    .fields = KR_FIELDS(KR_FIELD("start", SHAPE, slice.start)),
    .infer = infer_update_slice,
    .fold = fold_update_slice,
};

kr_value *kr_update_slice(kr_builder *b, kr_value *x, kr_value *update, kr_shape start)
{
    return kr_build(b, KR_OP_UPDATE_SLICE, KR_VALUES(x, update), &(kr_attrs){.slice = {start}});
}

static void infer_concat(kr_dims *dims, kr_node *node)
{
    KR_REQUIRE(dims, node->input_count > 0, "there is nothing to concatenate");
    kr_require_axis(dims, node->inputs[0], node->attrs.axis);
    kr_shape shape = node->inputs[0]->shape;
    for (int i = 1; i < node->input_count; i++) {
        kr_require_rank(dims, node->inputs[i], "each part", shape.rank);
        for (int axis = 0; axis < shape.rank; axis++) {
            kr_dim size = kr_size(node->inputs[i], axis);
            shape.dims[axis] =
                axis == node->attrs.axis
                    ? kr_dim_add(dims, shape.dims[axis], size)
                    : kr_same_size(dims, shape.dims[axis],
                                   "one part's size along an axis that is not joined", size,
                                   "another's");
        }
    }
    node->outputs->shape = shape;
}

static kr_value *fold_concat(kr_builder *b, const kr_node *node)
{
    kr_values parts = {0, KR_NEW(b->arena, kr_value *, node->input_count)};
    for (int i = 0; i < node->input_count; i++)
        if (kr_size(node->inputs[i], node->attrs.axis) != 0)
            parts.items[parts.count++] = node->inputs[i];
    if (parts.count < 2)
        return parts.count ? parts.items[0] : node->inputs[0];
    return parts.count < node->input_count ? kr_concat(b, parts, node->attrs.axis) : NULL;
}

static const kr_constant *defer_concat(kr_arena *arena, const kr_node *node,
                                       const kr_constant *const *operands)
{
    return kr_constant_concat(arena, operands, node->input_count, node->attrs.axis);
}

const kr_family kr_family_concat = {
    .fields = KR_FIELDS(KR_FIELD("axis", AXIS, axis)),
    .infer = infer_concat,
    .aligned = kr_all_aligned,
    .fold = fold_concat,
    .defer = defer_concat,
};

kr_value *kr_concat(kr_builder *b, kr_values parts, int axis)
{
    return kr_build(b, KR_OP_CONCAT, parts, &(kr_attrs){.axis = axis});
}

static void infer_pad(kr_dims *dims, kr_node *node)
{
    kr_shape shape = node->inputs[0]->shape;
    kr_require_rank(dims, node->inputs[0], "the padded tensor", node->attrs.pad.before.rank);
    kr_require_rank(dims, node->inputs[1], "the fill value", 0);
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_dim before = node->attrs.pad.before.dims[axis], after = node->attrs.pad.after.dims[axis];
        KR_REQUIRE(dims,
                   kr_dim_range(dims, before).high >= 0 && kr_dim_range(dims, after).high >= 0,
                   "padding must not be negative");
        kr_dim padding = kr_dim_add(dims, before, after);
        KR_REQUIRE(dims,
                   node->attrs.pad.mode == KR_PAD_CONSTANT || shape.dims[axis] != 0 ||
                       !kr_dim_differ(dims, padding, 0),
                   "an empty axis can be padded only with a constant");
        shape.dims[axis] = kr_dim_add(dims, shape.dims[axis], padding);
    }
    node->outputs->shape = shape;
}

static kr_value *fold_pad(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (kr_shape_equal(x->shape, node->outputs->shape))
        return x;
    return kr_shape_is_empty(x->shape) ? kr_broadcast(b, node->inputs[1], node->outputs->shape)
                                       : NULL;
}

static const kr_constant *defer_pad(kr_arena *arena, const kr_node *node,
                                    const kr_constant *const *operands)
{
    if (node->attrs.pad.mode != KR_PAD_CONSTANT)
        return NULL;
    const kr_constant *c = operands[0];
    const kr_constant *fill =
        kr_constant_reshape(arena, operands[1], kr_shape_filled(c->shape.rank, 1));
    for (int axis = c->shape.rank - 1; axis >= 0; axis--) {
        int64_t sizes[] = {node->attrs.pad.before.dims[axis], c->shape.dims[axis],
                           node->attrs.pad.after.dims[axis]};
        const kr_constant *parts[3];
        int count = 0;
        for (int i = 0; i < 3; i++)
            if (sizes[i])
                parts[count++] = i == 1 ? c
                                        : kr_constant_broadcast(
                                              arena, fill, kr_shape_with(c->shape, axis, sizes[i]));
        c = kr_constant_concat(arena, parts, count, axis);
    }
    return c;
}

const kr_family kr_family_pad = {
    .fields = KR_FIELDS(KR_FIELD("before", SHAPE, pad.before), KR_FIELD("after", SHAPE, pad.after),
                        KR_ENUM_FIELD("mode", pad.mode, "constant", "reflect", "edge", "wrap")),
    .infer = infer_pad,
    .aligned = kr_first_aligned,
    .fold = fold_pad,
    .defer = defer_pad,
};

kr_value *kr_pad(kr_builder *b, kr_value *x, kr_shape before, kr_shape after, kr_pad_mode mode,
                 kr_value *fill)
{
    if (!fill || mode != KR_PAD_CONSTANT)
        fill = kr_scalar(b, x->dtype, 0);
    return kr_build(b, KR_OP_PAD, KR_VALUES(x, fill), &(kr_attrs){.pad = {before, after, mode}});
}
