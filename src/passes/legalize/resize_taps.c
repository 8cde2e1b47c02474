#include "passes/legalize/resize_taps.h"

#include <math.h>

#include "ir/sampling.h"

/* One axis. The values are float32 scalars. */
typedef struct sampling {
    const kr_resize_attrs *resize;
    kr_dim input_size, size;
    kr_value *from, *to; /* the two sizes, or 1 for 0, so that they can divide */
    kr_value *scale, *start, *end;
    bool is_ratio; /* the scale is to / from */
} sampling;

static kr_value *less(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_LESS, x, y);
}

static kr_value *select_number(kr_builder *b, kr_value *condition, double then, kr_value *otherwise)
{
    return kr_select(b, condition, kr_scalar(b, KR_F32, then), otherwise);
}

static kr_value *unscaled(kr_builder *b, const sampling *s, kr_value *distance)
{
    if (s->resize->filter != KR_NEAREST || !s->is_ratio)
        return kr_div(b, distance, s->scale);
    kr_value *product = kr_mul(b, s->from, s->to);
    kr_value *too_long = kr_scalar_binary(b, KR_OP_LESS_EQUAL, KR_EXACT_RATIO_LIMIT, product);
    kr_value *numerator = kr_mul(b, distance, select_number(b, too_long, 1, s->from));
    return kr_div(b, numerator, kr_select(b, too_long, s->scale, s->to));
}

/* Takes `distance` from steps between output elements to steps between input elements, when the
 * two axes' ends meet. */
static kr_value *between_corners(kr_builder *b, const sampling *s, kr_value *distance)
{
    kr_value *numerator = kr_mul(b, distance, kr_offset(b, s->from, -1));
    return kr_div(b, numerator, kr_clamp(b, kr_offset(b, s->to, -1), 1, INFINITY));
}

static kr_value *is_lone(kr_builder *b, const sampling *s)
{
    return kr_binary_scalar(b, KR_OP_LESS, s->to, 2);
}

static kr_value *crop_positions(kr_builder *b, const sampling *s, kr_value *at)
{
    kr_value *middle = kr_scale(b, kr_add(b, s->start, s->end), 0.5);
    kr_value *first = kr_select(b, is_lone(b, s), middle, s->start);
    kr_value *offsets = between_corners(b, s, kr_mul(b, at, kr_sub(b, s->end, s->start)));
    return kr_add(b, offsets, kr_mul(b, first, kr_offset(b, s->from, -1)));
}

static kr_value *symmetric_positions(kr_builder *b, const sampling *s, kr_value *at)
{
    kr_value *offsets = unscaled(b, s, kr_sub(b, at, kr_scale(b, kr_offset(b, s->to, -1), 0.5)));
    return kr_add(b, offsets, kr_scale(b, kr_offset(b, s->from, -1), 0.5));
}

static kr_value *positions_of(kr_builder *b, const sampling *s)
{
    kr_value *at = kr_cast(b, kr_iota(b, s->size), KR_F32);
    switch (s->resize->grid) {
    case KR_GRID_SYMMETRIC: return symmetric_positions(b, s, at);
    case KR_GRID_ALIGN_CORNERS: return between_corners(b, s, at);
    case KR_GRID_ASYMMETRIC: return unscaled(b, s, at);
    case KR_GRID_CROP: return crop_positions(b, s, at);
    default: break;
    }
    kr_value *shifted = unscaled(b, s, kr_offset(b, at, 0.5));
    if (s->resize->grid == KR_GRID_SHIFTED)
        return kr_select(b, kr_binary_scalar(b, KR_OP_EQUAL, s->scale, 1), at, shifted);
    kr_value *centred = kr_offset(b, shifted, -0.5);
    return s->resize->grid == KR_GRID_PYTORCH ? select_number(b, is_lone(b, s), 0, centred)
                                              : centred;
}

static kr_value *is_outside(kr_builder *b, const sampling *s, kr_value *positions)
{
    kr_value *before = kr_binary_scalar(b, KR_OP_LESS, positions, 0);
    return kr_binary(b, KR_OP_OR, before, less(b, kr_offset(b, s->from, -1), positions));
}

/* Clamping after the cast keeps even a NaN within the axis. */
static kr_value *as_indices(kr_builder *b, const sampling *s, kr_value *whole)
{
    kr_value *indices = kr_clamp(b, kr_cast(b, whole, KR_I32), 0, INFINITY);
    kr_dim last = kr_dim_sub(b->dims, s->input_size, 1);
    return kr_binary(b, KR_OP_MIN, indices, kr_dim_scalar(b, KR_I32, last));
}

static kr_value *rounded(kr_builder *b, const sampling *s, kr_value *positions)
{
    kr_resize_rounding rounding = s->resize->rounding;
    kr_value *below = kr_unary(b, KR_OP_FLOOR, positions);
    kr_value *shrinks = kr_binary_scalar(b, KR_OP_LESS, s->scale, 1);
    kr_value *threshold = kr_scalar(b, KR_F32, kr_rounding_threshold(rounding, false));
    threshold = select_number(b, shrinks, kr_rounding_threshold(rounding, true), threshold);
    if (kr_is_splat(b, threshold, 1))
        return below;
    kr_value *up = less(b, threshold, kr_sub(b, positions, below));
    return kr_add(b, below, kr_cast(b, up, KR_F32));
}

/* The weight of a tap at a distance that is not negative. Keys' cubic is
 * (a + 2) d^3 - (a + 3) d^2 + 1 up to 1, and a (d - 1) (d - 2)^2 from there to 2. With each piece's
 * argument clamped to its range, where the other piece is 0, it is their sum. */
static kr_value *filter_at(kr_builder *b, const kr_resize_attrs *resize, kr_value *distance)
{
    kr_value *near = kr_clamp(b, distance, 0, 1);
    if (resize->filter == KR_LINEAR)
        return kr_scalar_binary(b, KR_OP_SUB, 1, near);
    double a = resize->cubic_a;
    kr_value *slope = kr_offset(b, kr_scale(b, near, a + 2), -1);
    kr_value *inner = kr_offset(b, kr_mul(b, slope, near), -1);
    inner = kr_mul(b, inner, kr_offset(b, near, -1));

    kr_value *far = kr_offset(b, kr_clamp(b, distance, 1, 2), -2);
    kr_value *outer = kr_scale(b, kr_mul(b, far, far), a);
    outer = kr_mul(b, outer, kr_offset(b, far, 1));
    return kr_add(b, inner, outer);
}

/* How many taps lie on each side of a position. A scale below 0.5 / size leaves no output. */
static kr_dim reach_of(kr_builder *b, const sampling *s, kr_value *narrowing)
{
    int64_t radius = kr_filter_radius(s->resize->filter);
    if (!s->resize->antialias)
        return radius;
    kr_value *reach =
        kr_unary(b, KR_OP_CEIL, kr_scalar_binary(b, KR_OP_DIV, (double)radius, narrowing));
    reach = kr_binary(b, KR_OP_MIN, reach, kr_scale(b, s->from, 2.0 * (double)radius));
    return kr_dim_max(b->dims, kr_element_as_dim(b, kr_cast(b, reach, KR_I32), 0), 1);
}

static kr_value *normalized(kr_builder *b, kr_value *weights)
{
    kr_value *total = kr_reduce(b, KR_OP_REDUCE_SUM, weights, KR_AXIS(0));
    return kr_div(b, weights,
                  select_number(b, kr_binary_scalar(b, KR_OP_EQUAL, total, 0), 1, total));
}

static kr_resize_taps filter_taps(kr_builder *b, const sampling *s, kr_value *positions)
{
    const kr_resize_attrs *resize = s->resize;
    kr_value *narrowing = resize->antialias ? kr_clamp(b, s->scale, 0, 1) : kr_scalar(b, KR_F32, 1);
    kr_dim reach = reach_of(b, s, narrowing);
    kr_value *steps = kr_iota(b, kr_dim_mul(b->dims, reach, 2));
    steps = kr_sub(b, steps, kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, reach, 1)));
    steps = kr_unsqueeze(b, kr_cast(b, steps, KR_F32), 1);
    kr_value *taps = kr_add(b, kr_unary(b, KR_OP_FLOOR, positions), steps);

    kr_value *distances = kr_unary(b, KR_OP_ABS, kr_sub(b, taps, positions));
    kr_value *weights = filter_at(b, resize, kr_mul(b, distances, narrowing));
    if (resize->exclude_outside)
        weights = select_number(b, is_outside(b, s, taps), 0, weights);
    if (resize->exclude_outside || resize->antialias)
        weights = normalized(b, weights);
    return (kr_resize_taps){as_indices(b, s, taps), weights};
}

kr_resize_taps kr_taps_for(kr_builder *b, const kr_resize_attrs *resize,
                           const kr_resize_operands *operands, int axis, kr_dim input_size)
{
    sampling s = {resize,
                  input_size,
                  resize->size.dims[axis],
                  .start = operands->start[axis],
                  .end = operands->end[axis],
                  .is_ratio = !operands->scale[axis]};
    s.from = kr_dim_scalar(b, KR_F32, kr_dim_max(b->dims, s.input_size, 1));
    s.to = kr_dim_scalar(b, KR_F32, kr_dim_max(b->dims, s.size, 1));
    s.scale = s.is_ratio ? kr_div(b, s.to, s.from) : operands->scale[axis];

    kr_value *positions = positions_of(b, &s);
    kr_resize_taps taps = resize->filter == KR_NEAREST
                              ? (kr_resize_taps){as_indices(b, &s, rounded(b, &s, positions))}
                              : filter_taps(b, &s, positions);
    taps.outside = resize->grid == KR_GRID_CROP ? is_outside(b, &s, positions) : NULL;
    return taps;
}
