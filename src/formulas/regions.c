/* Pooling over regions of interest. Each step takes one sample from every bin of every region, so
 * no tensor is larger than the result; a bin that needs fewer steps spends the rest harmlessly.
 *
 * What varies by region and bin is laid out as [region, row, column]. */
#include <math.h>

#include "formulas/composite.h"
#include "formulas/images.h"
#include "formulas/indexing.h"
#include "formulas/interpolation.h"
#include "formulas/repeat.h"

enum { OUTSIDE = -2 }; /* a position that reads only zeros */

typedef struct region_axis {
    kr_value *start;   /* of each bin */
    kr_value *extent;  /* of each bin */
    kr_value *samples; /* across a bin, as int32 */
} region_axis;

typedef struct regions {
    kr_images images;
    kr_value *numbers; /* of their images */
    kr_shape bins;
    region_axis axes[2];
    kr_op op;
    kr_dim most_columns; /* of samples in any bin */
} regions;

static regions begin_regions(kr_builder *b, kr_value *x, kr_value *boxes, int box_length,
                             kr_shape pooled)
{
    kr_require_rank(b->dims, x, "the input", 4);
    kr_require_rank(b->dims, boxes, "rois", 2);
    kr_require_shape(b, boxes, "rois", KR_SHAPE(kr_size(boxes, 0), box_length));
    KR_REQUIRE(b, pooled.dims[0] > 0 && pooled.dims[1] > 0, "the output's size must be positive");
    return (regions){kr_images_of(b, kr_widen(b, x), KR_BORDER_ZEROS),
                     .bins = kr_shape_insert(b->ctx, pooled, 0, kr_size(boxes, 0)),
                     .op = KR_OP_MAX};
}

static kr_value *box_entry(kr_builder *b, kr_value *boxes, int index)
{
    return kr_along_axis(b, kr_pick(b, kr_widen(b, boxes), 1, index), 0, 3);
}

static kr_dim most_samples(kr_builder *b, kr_value *samples)
{
    kr_value *most = kr_reduce(b, KR_OP_REDUCE_MAX, samples, kr_axes_between(0, kr_rank(samples)));
    return kr_dim_max(b->dims, kr_element_as_dim(b, most, 0), 1);
}

/* Which of a bin's samples along one axis a step takes. A maximum starts over when it runs out. */
static kr_value *sample_number(kr_builder *b, const regions *r, kr_value *step, int axis)
{
    kr_value *columns = kr_dim_scalar(b, KR_I32, r->most_columns);
    kr_value *number = kr_binary(b, axis == 0 ? KR_OP_DIV : KR_OP_MOD, step, columns);
    if (r->op != KR_OP_MAX)
        return number;
    return kr_binary(b, KR_OP_MOD, number, kr_clamp(b, r->axes[axis].samples, 1, INFINITY));
}

static kr_value *outside_unless(kr_builder *b, kr_value *condition, kr_value *position)
{
    return kr_select(b, condition, position, kr_scalar(b, position->dtype, OUTSIDE));
}

/* [region, row, column, channel]; a bin without samples is 0. */
static kr_value *pool(kr_builder *b, regions *r, kr_step *step)
{
    kr_dim most_rows = most_samples(b, r->axes[0].samples);
    r->most_columns = most_samples(b, r->axes[1].samples);
    kr_dtype dtype = r->images.pixels->dtype;
    kr_shape shape = kr_shape_insert(b->ctx, r->bins, 3, kr_size(r->images.pixels, 1));
    kr_value *y = kr_full(b, dtype, shape, r->op == KR_OP_MAX ? -INFINITY : 0);
    kr_repeat(b, kr_dim_mul(b->dims, most_rows, r->most_columns), (kr_values){1, &y}, step, r);
    return y;
}

/* ---- RoiAlign ---- */

static region_axis aligned_axis(kr_builder *b, const kr_composite_attrs *attrs, kr_value *boxes,
                                const regions *r, int axis)
{
    bool shifted = attrs->roi_align.half_pixel;
    kr_value *ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = box_entry(b, boxes, 2 * i + 1 - axis);
        ends[i] = kr_scale(b, ends[i], attrs->roi_align.scale);
        ends[i] = kr_offset(b, ends[i], shifted ? -0.5 : 0);
    }
    kr_value *length = kr_clamp(b, kr_sub(b, ends[1], ends[0]), shifted ? -INFINITY : 1, INFINITY);
    kr_value *extent = kr_binary_scalar(b, KR_OP_DIV, length, (double)r->bins.dims[1 + axis]);
    kr_value *before = kr_mul(b, kr_positions(b, extent->dtype, r->bins, 1 + axis), extent);
    kr_value *start = kr_add(b, ends[0], before);

    int64_t ratio = attrs->roi_align.sampling_ratio;
    KR_REQUIRE(b, ratio >= 0 && ratio <= INT16_MAX, "sampling_ratio must be from 0 to %d",
               INT16_MAX);
    kr_value *samples = ratio ? kr_scalar(b, KR_I32, (double)ratio)
                              : kr_cast(b, kr_unary(b, KR_OP_CEIL, extent), KR_I32);
    return (region_axis){start, extent, samples};
}

/* Samples are centred in equal parts of a bin. */
static kr_value *sample_position(kr_builder *b, region_axis axis, kr_value *number)
{
    kr_dtype dtype = axis.start->dtype;
    kr_value *parts = kr_cast(b, kr_binary_scalar(b, KR_OP_MAX, axis.samples, 1), dtype);
    kr_value *reach = kr_mul(b, kr_offset(b, kr_cast(b, number, dtype), 0.5), axis.extent);
    return kr_add(b, axis.start, kr_div(b, reach, parts));
}

/* A sample up to one pixel outside the image reads its edge, and one further out is 0. */
static kr_value *onto_image(kr_builder *b, kr_value *position, kr_dim size)
{
    kr_value *end = kr_dim_scalar(b, position->dtype, size);
    kr_value *near = kr_scalar_binary(b, KR_OP_LESS_EQUAL, -1, position);
    near = kr_binary(b, KR_OP_AND, near, kr_binary(b, KR_OP_LESS_EQUAL, position, end));
    position = kr_clamp(b, position, 0, INFINITY);
    return outside_unless(b, near, kr_binary(b, KR_OP_MIN, position, kr_offset(b, end, -1)));
}

static void add_aligned_sample(kr_builder *b, kr_value *step, kr_value **y, const void *argument)
{
    const regions *r = argument;
    kr_taps taps[2];
    for (int i = 0; i < 2; i++) {
        kr_value *number = sample_number(b, r, step, i);
        kr_value *wanted = kr_binary(b, KR_OP_LESS, number, r->axes[i].samples);
        kr_value *position =
            onto_image(b, sample_position(b, r->axes[i], number), r->images.size.dims[i]);
        taps[i] = kr_taps_at(b, outside_unless(b, wanted, position), KR_LINEAR);
    }
    *y = kr_binary(b, r->op, *y, kr_sample(b, &r->images, r->numbers, taps, r->op));
}

/* The mode "max" takes the greatest of the weighted pixels, not of their sums. */
kr_roles kr_formula_roi_align(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[0], *boxes = in.items[1], *numbers = in.items[2];
    kr_shape pooled = KR_SHAPE(attrs->roi_align.height, attrs->roi_align.width);
    regions r = begin_regions(b, x, boxes, 4, pooled);
    kr_require_shape(b, numbers, "batch_indices", KR_SHAPE(r.bins.dims[0]));
    r.numbers = kr_reshape(b, kr_cast(b, numbers, KR_I32), KR_SHAPE(r.bins.dims[0], 1, 1));
    r.op = attrs->roi_align.takes_max ? KR_OP_MAX : KR_OP_ADD;
    for (int i = 0; i < 2; i++)
        r.axes[i] = aligned_axis(b, attrs, boxes, &r, i);

    kr_value *y = pool(b, &r, add_aligned_sample);
    if (r.op == KR_OP_ADD) {
        kr_value *count = kr_mul(b, r.axes[0].samples, r.axes[1].samples);
        count = kr_cast(b, kr_binary_scalar(b, KR_OP_MAX, count, 1), y->dtype);
        y = kr_div(b, y, kr_unsqueeze(b, count, kr_rank(count)));
    }
    return (kr_roles){{kr_cast(b, kr_move_axis(b, y, 3, 1), x->dtype)}};
}

/* ---- MaxRoiPool ---- */

static kr_value *round_half_away(kr_builder *b, kr_value *x)
{
    kr_value *magnitude = kr_unary(b, KR_OP_FLOOR, kr_offset(b, kr_unary(b, KR_OP_ABS, x), 0.5));
    return kr_mul(b, magnitude, kr_unary(b, KR_OP_SIGN, x));
}

/* Bins are widened to whole pixels, and cut to the image. */
static region_axis whole_axis(kr_builder *b, kr_value *boxes, double scale, const regions *r,
                              int axis)
{
    kr_value *ends[2], *edges[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = box_entry(b, boxes, 2 * i + 2 - axis);
        ends[i] = round_half_away(b, kr_scale(b, ends[i], scale));
    }
    kr_value *length = kr_clamp(b, kr_offset(b, kr_sub(b, ends[1], ends[0]), 1), 1, INFINITY);
    kr_value *extent = kr_binary_scalar(b, KR_OP_DIV, length, (double)r->bins.dims[1 + axis]);
    kr_value *bin = kr_positions(b, extent->dtype, r->bins, 1 + axis);
    kr_value *size = kr_dim_scalar(b, extent->dtype, r->images.size.dims[axis]);
    for (int i = 0; i < 2; i++) {
        kr_value *edge = kr_mul(b, kr_offset(b, bin, i), extent);
        edge = kr_add(b, kr_unary(b, i ? KR_OP_CEIL : KR_OP_FLOOR, edge), ends[0]);
        edges[i] =
            kr_cast(b, kr_binary(b, KR_OP_MIN, kr_clamp(b, edge, 0, INFINITY), size), KR_I32);
    }
    return (region_axis){edges[0], .samples = kr_sub(b, edges[1], edges[0])};
}

static void add_pixel(kr_builder *b, kr_value *step, kr_value **y, const void *argument)
{
    const regions *r = argument;
    kr_taps taps[2];
    for (int i = 0; i < 2; i++) {
        kr_value *number = sample_number(b, r, step, i);
        kr_value *wanted = kr_binary(b, KR_OP_LESS, number, r->axes[i].samples);
        taps[i] = (kr_taps){1, {outside_unless(b, wanted, kr_add(b, r->axes[i].start, number))}};
    }
    *y = kr_binary(b, r->op, *y, kr_sample(b, &r->images, r->numbers, taps, r->op));
}

kr_value *kr_max_roi_pool(kr_builder *b, kr_value *x, kr_value *boxes, kr_shape pooled,
                          double scale)
{
    regions r = begin_regions(b, x, boxes, 5, pooled);
    r.numbers = kr_cast(b, box_entry(b, boxes, 0), KR_I32);
    for (int i = 0; i < 2; i++)
        r.axes[i] = whole_axis(b, boxes, scale, &r, i);
    return kr_cast(b, kr_move_axis(b, pool(b, &r, add_pixel), 3, 1), x->dtype);
}
