/* Operators on the matrix of a sliding window's patches, which has a row for each element of the
 * window and a column for each place where it stops. */
#include "formulas/composite.h"
#include "formulas/interpolation.h"

typedef struct patches {
    kr_window window; /* but for its size, which may be symbolic */
    kr_shape kernel, padded, stops;
} patches;

static patches patches_of(kr_dims *dims, kr_window window, kr_shape kernel, kr_shape image)
{
    patches p = {window, kernel, image, image};
    for (int i = 0; i < image.rank; i++) {
        KR_REQUIRE(dims, window.stride[i] > 0 && window.dilation[i] > 0,
                   "strides and dilations must be positive");
        KR_REQUIRE(dims, kr_dim_range(dims, kernel.dims[i]).high > 0, "the window is empty");
        p.padded.dims[i] = kr_dim_add(dims, image.dims[i], window.before[i] + window.after[i]);
        kr_dim reach = kr_dim_mul(dims, kr_dim_sub(dims, kernel.dims[i], 1), window.dilation[i]);
        kr_dim room = kr_dim_sub(dims, p.padded.dims[i], reach);
        p.stops.dims[i] = kr_dim_ceil_div(dims, room, window.stride[i]);
    }
    kr_shape_check(dims, image);
    kr_shape_check(dims, p.stops);
    return p;
}

/* Where along one axis of the padded image each entry of the matrix lies. */
static kr_value *coordinates(kr_builder *b, const patches *p, int axis)
{
    kr_value *within =
        kr_scale(b, kr_flat_positions(b, p->kernel, axis), (double)p->window.dilation[axis]);
    kr_value *start =
        kr_scale(b, kr_flat_positions(b, p->stops, axis), (double)p->window.stride[axis]);
    return kr_add(b, kr_unsqueeze(b, within, 1), start);
}

/* ---- Col2Im ---- */

static kr_value *without_padding(kr_builder *b, kr_value *x, const patches *p, kr_shape image)
{
    kr_shape start = kr_shape_filled(kr_rank(x), 0), size = x->shape;
    for (int i = 0; i < image.rank; i++) {
        start.dims[i] = p->window.before[i];
        size.dims[i] = image.dims[i];
    }
    return kr_slice(b, x, start, size, kr_shape_filled(kr_rank(x), 1));
}

/* Adds each row of `entries` to its pixel. The result is [padded size..., channels]. */
static kr_value *overlap_and_add(kr_builder *b, kr_value *entries, const patches *p)
{
    kr_value *pixels = coordinates(b, p, 0);
    for (int i = 1; i < p->padded.rank; i++) {
        pixels = kr_mul(b, pixels, kr_dim_scalar(b, KR_I32, p->padded.dims[i]));
        pixels = kr_add(b, pixels, coordinates(b, p, i));
    }
    pixels = kr_reshape(b, pixels, KR_SHAPE(kr_size(entries, 0), 1));
    kr_shape shape = kr_shape_with(entries->shape, 0, kr_shape_count(b->dims, p->padded));
    kr_value *blank = kr_full(b, entries->dtype, shape, 0);
    return kr_split_axis(b, kr_scatter_nd(b, blank, pixels, entries, KR_SCATTER_ADD), 0, p->padded);
}

kr_roles kr_formula_col2im(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[0];
    kr_require_rank(b->dims, x, "the input", 3);
    kr_shape image = kr_sizes_of(b, in.items[1]);
    kr_shape kernel = kr_sizes_of(b, in.items[2]);
    kr_same_size(b->dims, image.rank, "the image's rank", kernel.rank, "the block's");
    patches p = patches_of(b->dims, attrs->patches.window, kernel, image);
    kr_dim area = kr_shape_count(b->dims, kernel), stops = kr_shape_count(b->dims, p.stops);
    kr_dim batch = kr_size(x, 0), channels = kr_dim_floor_div(b->dims, kr_size(x, 1), area);
    kr_require_shape(b, x, "the input",
                     KR_SHAPE(batch, kr_dim_mul(b->dims, channels, area), stops));

    kr_shape matrix =
        KR_SHAPE(kr_dim_mul(b->dims, batch, channels), kr_dim_mul(b->dims, area, stops));
    kr_value *entries = kr_move_axis(b, kr_reshape(b, x, matrix), 0, 1);
    kr_value *y = without_padding(b, overlap_and_add(b, entries, &p), &p, image);
    y = kr_move_axis(b, y, image.rank, 0);
    return (kr_roles){{kr_split_axis(b, y, 0, KR_SHAPE(batch, channels))}};
}

/* ---- DeformConv ---- */

enum { INPUT, FILTER, OFFSETS, BIAS, MASK };

static kr_value *split_into_groups(kr_builder *b, kr_value *x, int axis, int64_t groups)
{
    kr_dim size = kr_dim_floor_div(b->dims, kr_size(x, axis), groups);
    KR_REQUIRE(b, !kr_dim_differ(b->dims, kr_dim_mul(b->dims, size, groups), kr_size(x, axis)),
               "%s channels do not make %lld groups", kr_dim_text(b->dims, kr_size(x, axis)),
               (long long)groups);
    return kr_split_axis(b, x, axis, KR_SHAPE(groups, size));
}

/* An operand that has `depth` numbers for each entry of each group's matrix, as
 * [batch * groups, rows, depth, columns]. */
static kr_value *per_entry(kr_builder *b, kr_value *x, const char *name, kr_shape groups,
                           const patches *p, int depth)
{
    kr_dims *dims = b->dims;
    kr_dim area = kr_shape_count(dims, p->kernel);
    kr_shape head =
        KR_SHAPE(groups.dims[0], kr_shape_count(dims, KR_SHAPE(groups.dims[1], area, depth)));
    kr_require_shape(b, x, name, kr_shape_join(b->ctx, head, p->stops));
    return kr_reshape(
        b, kr_widen(b, x),
        KR_SHAPE(kr_shape_count(dims, groups), area, depth, kr_shape_count(dims, p->stops)));
}

/* [batch, channels * rows, columns] */
static kr_value *deformed_patches(kr_builder *b, kr_roles in, int64_t offset_groups,
                                  const patches *p)
{
    kr_value *x = split_into_groups(b, kr_widen(b, in.items[INPUT]), 1, offset_groups);
    kr_shape groups = kr_shape_between(x->shape, 0, 2);
    kr_images images = kr_images_of(b, kr_merge_axes(b, x, 0, 2), KR_BORDER_ZEROS);
    kr_value *offsets = per_entry(b, in.items[OFFSETS], "offset", groups, p, p->kernel.rank);
    kr_taps taps[KR_MAX_SPATIAL];
    for (int i = 0; i < p->kernel.rank; i++) {
        kr_value *base = kr_offset(b, coordinates(b, p, i), (double)-p->window.before[i]);
        base = kr_cast(b, base, offsets->dtype);
        taps[i] = kr_taps_at(b, kr_add(b, kr_pick(b, offsets, 2, i), base), KR_LINEAR);
    }
    kr_value *numbers = kr_along_axis(b, kr_iota(b, kr_size(offsets, 0)), 0, 3);
    kr_value *y = kr_sample(b, &images, numbers, taps, KR_OP_ADD);
    kr_value *mask = in.items[MASK];
    if (mask)
        y = kr_mul(b, y, kr_move_axis(b, per_entry(b, mask, "mask", groups, p, 1), 2, 3));
    return kr_merge_axes(b, kr_split_axis(b, kr_move_axis(b, y, 3, 1), 0, groups), 1, 4);
}

kr_roles kr_formula_deform_conv(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[INPUT], *filter = in.items[FILTER];
    int rank = kr_rank(x);
    patches p = patches_of(b->dims, attrs->patches.window, kr_shape_between(filter->shape, 2, rank),
                           kr_shape_between(x->shape, 2, rank));
    int64_t groups = attrs->patches.groups;
    kr_same_size(b->dims, kr_size(x, 1), "the input's channels",
                 kr_dim_mul(b->dims, kr_size(filter, 1), groups), "those that the filter reads");

    kr_value *matrix = deformed_patches(b, in, attrs->patches.offset_groups, &p);
    kr_value *weights = kr_merge_axes(b, kr_widen(b, filter), 1, rank);
    weights = split_into_groups(b, weights, 0, groups);
    kr_value *y =
        kr_merge_axes(b, kr_matmul(b, weights, split_into_groups(b, matrix, 1, groups)), 1, 3);
    kr_value *bias = in.items[BIAS];
    if (bias) {
        kr_require_shape(b, bias, "the bias", KR_SHAPE(kr_size(filter, 0)));
        y = kr_add(b, y, kr_unsqueeze(b, kr_widen(b, bias), 1));
    }
    return (kr_roles){{kr_cast(b, kr_split_axis(b, y, 2, p.stops), x->dtype)}};
}
