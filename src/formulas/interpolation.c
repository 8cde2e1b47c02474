#include "formulas/interpolation.h"

#include "formulas/indexing.h"

kr_images kr_images_of(kr_builder *b, kr_value *x, kr_border border)
{
    int last = kr_rank(x) - 1;
    if (last - 1 > KR_MAX_SPATIAL)
        kr_fail(b->ctx, KR_UNSUPPORTED, "images have at most %d spatial axes", KR_MAX_SPATIAL);
    x = kr_move_axis(b, x, 1, last);
    kr_shape size = kr_shape_between(x->shape, 1, last);
    if (border == KR_BORDER_ZEROS) {
        kr_shape margin = kr_shape_with(kr_shape_with(kr_shape_filled(last + 1, 1), 0, 0), last, 0);
        x = kr_pad(b, x, margin, margin, KR_PAD_CONSTANT, NULL);
    }
    return (kr_images){kr_merge_axes(b, x, 0, last), size, border};
}

static kr_value *as_index(kr_builder *b, kr_value *whole)
{
    return kr_cast(b, kr_clamp(b, whole, -KR_MAX_RUNTIME_DIM, KR_MAX_RUNTIME_DIM), KR_I32);
}

/* Keys' kernel at the distances t and 1 + t, where t + rest = 1. */
static void cubic_weights(kr_builder *b, kr_value *t, kr_value *rest, kr_value **near,
                          kr_value **far)
{
    const double a = -0.75;
    kr_value *slope = kr_offset(b, kr_scale(b, t, a + 2), -(a + 3));
    *near = kr_offset(b, kr_mul(b, slope, kr_mul(b, t, t)), 1);
    *far = kr_scale(b, kr_mul(b, t, kr_mul(b, rest, rest)), a);
}

kr_taps kr_taps_at(kr_builder *b, kr_value *positions, kr_resize_filter filter)
{
    if (filter == KR_NEAREST)
        return (kr_taps){1, {as_index(b, kr_unary(b, KR_OP_ROUND, positions))}};
    kr_value *below = kr_unary(b, KR_OP_FLOOR, positions), *index = as_index(b, below);
    kr_value *t = kr_sub(b, positions, below), *rest = kr_scalar_binary(b, KR_OP_SUB, 1, t);
    if (filter == KR_LINEAR)
        return (kr_taps){2, {index, kr_offset(b, index, 1)}, {rest, t}};

    kr_taps taps = {4};
    for (int i = 0; i < taps.count; i++)
        taps.indices[i] = kr_offset(b, index, i - 1);
    cubic_weights(b, t, rest, &taps.weights[1], &taps.weights[0]);
    cubic_weights(b, rest, t, &taps.weights[2], &taps.weights[3]);
    return taps;
}

static kr_dim stored_size(kr_builder *b, const kr_images *images, int axis)
{
    return kr_dim_add(b->dims, images->size.dims[axis], images->border == KR_BORDER_ZEROS ? 2 : 0);
}

/* The stored pixel that stands for the one at any index. */
static kr_value *bring_inside(kr_builder *b, kr_value *index, kr_dim size, kr_border border)
{
    kr_dim last = kr_dim_sub(b->dims, size, 1);
    if (border == KR_BORDER_ZEROS || border == KR_BORDER_EDGE) {
        index = kr_binary_scalar(b, KR_OP_MAX, kr_offset(b, index, border == KR_BORDER_ZEROS), 0);
        return kr_binary(b, KR_OP_MIN, index, kr_dim_scalar(b, KR_I32, last));
    }
    kr_dim far_end = kr_dim_add(b->dims, last, border == KR_BORDER_MIRROR ? size : last);
    kr_dim period =
        kr_dim_max(b->dims, kr_dim_add(b->dims, far_end, border == KR_BORDER_MIRROR), 1);
    kr_value *phase = kr_binary(b, KR_OP_MOD, index, kr_dim_scalar(b, KR_I32, period));
    return kr_binary(b, KR_OP_MIN, phase, kr_sub(b, kr_dim_scalar(b, KR_I32, far_end), phase));
}

/* `rows` numbers the slices that the axes before this one have chosen. */
static kr_value *sample_from(kr_builder *b, const kr_images *images, kr_value *rows,
                             const kr_taps *taps, kr_op op, int axis)
{
    if (axis == images->size.rank)
        return kr_gather(b, images->pixels, rows, 0);
    kr_dim size = stored_size(b, images, axis);
    kr_value *first = kr_mul(b, rows, kr_dim_scalar(b, KR_I32, size)), *result = NULL;
    for (int i = 0; i < taps[axis].count; i++) {
        kr_value *index = bring_inside(b, taps[axis].indices[i], size, images->border);
        kr_value *part = sample_from(b, images, kr_add(b, first, index), taps, op, axis + 1);
        kr_value *weight = taps[axis].weights[i];
        if (weight)
            part = kr_mul(b, part, kr_unsqueeze(b, weight, kr_rank(weight)));
        result = result ? kr_binary(b, op, result, part) : part;
    }
    return result;
}

kr_value *kr_sample(kr_builder *b, const kr_images *images, kr_value *numbers, const kr_taps *taps,
                    kr_op op)
{
    return sample_from(b, images, numbers, taps, op, 0);
}

kr_value *kr_flat_positions(kr_builder *b, kr_shape shape, int axis)
{
    kr_value *positions = kr_broadcast(b, kr_positions(b, KR_I32, shape, axis), shape);
    return kr_merge_axes(b, positions, 0, shape.rank);
}
