/* Grids of points, whose coordinates run from -1 to 1 across an image and list the last axis
 * first. The ends are the centres of the outer pixels under align_corners, else their outer sides.
 */
#include "formulas/composite.h"
#include "formulas/images.h"
#include "formulas/interpolation.h"

static kr_value *in_pixels(kr_builder *b, kr_value *coordinate, kr_dim size, bool aligned)
{
    kr_value *span = kr_dim_scalar(b, coordinate->dtype, kr_dim_sub(b->dims, size, aligned));
    kr_value *twice = kr_mul(b, kr_offset(b, coordinate, 1), span);
    return kr_scale(b, kr_offset(b, twice, aligned ? 0 : -1), 0.5);
}

kr_roles kr_formula_grid_sample(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[0], *grid = in.items[1];
    kr_require_least_rank(b, x, 3);
    int last = kr_rank(x) - 1, count = last - 1;
    kr_require_rank(b->dims, grid, "the grid", last + 1);
    kr_same_size(b->dims, kr_size(grid, 0), "the number of grids", kr_size(x, 0), "the batch size");
    kr_same_size(b->dims, kr_size(grid, last), "the number of coordinates", count,
                 "the number of spatial axes");
    bool aligned = attrs->grid_sample.aligned;
    kr_resize_filter filter = attrs->grid_sample.filter;
    const kr_border borders[] = {KR_BORDER_ZEROS, KR_BORDER_EDGE,
                                 aligned ? KR_BORDER_REFLECT : KR_BORDER_MIRROR};
    kr_value *data = filter == KR_NEAREST ? x : kr_widen(b, x);
    kr_images images = kr_images_of(b, data, borders[attrs->grid_sample.padding]);

    kr_value *points = kr_widen(b, grid);
    if (filter != KR_NEAREST)
        points = kr_cast(b, points, data->dtype);
    kr_taps taps[KR_MAX_SPATIAL];
    for (int i = 0; i < count; i++) {
        /* Picked before the axes are merged, so that it undoes the join that made the grid. */
        kr_value *coordinate = kr_merge_axes(b, kr_pick(b, points, last, count - 1 - i), 1, last);
        taps[i] = kr_taps_at(b, in_pixels(b, coordinate, images.size.dims[i], aligned), filter);
    }
    kr_value *numbers = kr_unsqueeze(b, kr_iota(b, kr_size(grid, 0)), 1);
    kr_value *y = kr_sample(b, &images, numbers, taps, KR_OP_ADD);
    y = kr_reshape(b, y, kr_shape_with(grid->shape, last, kr_size(x, 1)));
    return (kr_roles){{kr_cast(b, kr_move_axis(b, y, last, 1), x->dtype)}};
}

/* A column with one coordinate of each pixel's centre. It is counted back from the far end, where
 * ONNX Runtime puts a lone aligned pixel. */
static kr_value *centres(kr_builder *b, kr_dtype dtype, kr_shape size, int axis, bool aligned)
{
    kr_dim span = kr_dim_max(b->dims, kr_dim_sub(b->dims, size.dims[axis], aligned), 1);
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, size.dims[axis], 1));
    kr_value *back = kr_cast(b, kr_sub(b, kr_flat_positions(b, size, axis), last), dtype);
    kr_value *twice = kr_offset(b, kr_scale(b, back, 2), aligned ? 0 : -1);
    return kr_unsqueeze(b, kr_offset(b, kr_div(b, twice, kr_dim_scalar(b, dtype, span)), 1), 1);
}

kr_value *kr_affine_grid(kr_builder *b, kr_value *theta, kr_shape shape, bool aligned)
{
    KR_REQUIRE(b, shape.rank == 4 || shape.rank == 5, "size must have 4 or 5 entries");
    kr_shape size = kr_shape_between(shape, 2, shape.rank);
    int count = size.rank;
    kr_require_shape(b, theta, "theta", KR_SHAPE(shape.dims[0], count, count + 1));
    kr_value *maps = kr_move_axis(b, kr_widen(b, theta), 1, 2);

    kr_value *columns[KR_MAX_SPATIAL + 1];
    for (int i = 0; i < count; i++)
        columns[i] = centres(b, maps->dtype, size, count - 1 - i, aligned);
    columns[count] = kr_full(b, maps->dtype, KR_SHAPE(kr_shape_count(b->dims, size), 1), 1);
    kr_value *grid = kr_matmul(b, kr_concat(b, (kr_values){count + 1, columns}, 1), maps);
    return kr_cast(b, kr_split_axis(b, grid, 1, size), theta->dtype);
}
