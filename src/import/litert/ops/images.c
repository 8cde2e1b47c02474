/* Resizing images, and moving their pixels into the channels or the batch and back. */
#include "formulas/images.h"
#include "formulas/composite.h"
#include "import/litert/ops/families.h"
#include "ir/sampling.h"

/* ---- Resizing ---- */

static kr_resize_attrs resize_of(kr_builder *b, const kr_lite_node *node, const kr_value *x,
                                 bool corners, bool centres)
{
    kr_shape size = kr_lite_sizes(node, 1);
    KR_REQUIRE(b, kr_rank(x) == 4 && size.rank == 2,
               "it needs an input of rank 4, a height and a width");
    for (int i = 0; i < 2; i++)
        KR_REQUIRE(b, kr_dim_range(b->dims, size.dims[i]).high > 0 && kr_size(x, i + 1) != 0,
                   "its sizes must be positive");
    kr_resize_grid grid = corners   ? KR_GRID_ALIGN_CORNERS
                          : centres ? KR_GRID_HALF_PIXEL
                                    : KR_GRID_ASYMMETRIC;
    return (kr_resize_attrs){KR_AXIS(1) | KR_AXIS(2), node->row->variant, grid,
                             .size = KR_SHAPE(0, size.dims[0], size.dims[1], 0)};
}

static kr_value *import_bilinear(kr_builder *b, kr_lite_node *node)
{
    enum { ALIGNS_CORNERS = 2, HAS_CENTRES };
    bool corners = kr_lite_byte(node, ALIGNS_CORNERS), centres = kr_lite_byte(node, HAS_CENTRES);
    KR_REQUIRE(b, !corners || !centres, "it cannot both align corners and have half-pixel centres");
    kr_value *x = kr_lite_input(node, 0);
    return kr_resize(b, x, resize_of(b, node, x, corners, centres));
}

/* The elements that the kernel copies. It multiplies by a rounded ratio, which decides the ties. */
static kr_value *nearest_indices(kr_builder *b, kr_dim from, kr_dim to, bool corners, bool centres)
{
    kr_dim ends = corners ? kr_dim_if_less(b->dims, 1, to, 1, 0) : 0;
    kr_value *length = kr_dim_scalar(b, KR_F32, kr_dim_sub(b->dims, from, ends));
    kr_value *ratio = kr_div(b, length, kr_dim_scalar(b, KR_F32, kr_dim_sub(b->dims, to, ends)));
    kr_value *places =
        kr_mul(b, kr_offset(b, kr_cast(b, kr_iota(b, to), KR_F32), centres ? 0.5 : 0), ratio);
    kr_value *indices = kr_cast(b, kr_offset(b, places, corners ? 0.5 : 0), KR_I32);
    return kr_binary(b, KR_OP_MIN, indices, kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, from, 1)));
}

static bool copies_alike(kr_builder *b, const kr_resize_attrs *resize, int axis, kr_dim from,
                         const kr_value *indices)
{
    kr_dim to = resize->size.dims[axis];
    if (!kr_constant_of(indices)) {
        int64_t factor = kr_whole_factor(b->dims, from, to);
        bool is_exact = resize->grid == KR_GRID_HALF_PIXEL || (factor & (factor - 1)) == 0;
        return factor && is_exact && resize->grid != KR_GRID_ALIGN_CORNERS;
    }
    const int64_t *wanted = kr_constant_ints(b->arena, kr_constant_of(indices));
    for (int64_t i = 0; i < to; i++)
        if (kr_sampling_nearest((kr_sampling){resize, axis, from, to}, i) != wanted[i])
            return false;
    return true;
}

static kr_value *import_nearest(kr_builder *b, kr_lite_node *node)
{
    enum { ALIGNS_CORNERS, HAS_CENTRES };
    bool corners = kr_lite_byte(node, ALIGNS_CORNERS), centres = kr_lite_byte(node, HAS_CENTRES);
    kr_value *x = kr_lite_input(node, 0);
    kr_resize_attrs resize = resize_of(b, node, x, corners, centres);
    resize.rounding = corners || centres ? KR_ROUND_HALF_UP : KR_ROUND_DOWN;
    for (int axis = 1; axis <= 2; axis++) {
        kr_value *indices =
            nearest_indices(b, kr_size(x, axis), resize.size.dims[axis], corners, centres);
        if (!copies_alike(b, &resize, axis, kr_size(x, axis), indices)) {
            x = kr_gather(b, x, indices, axis);
            resize.axes &= ~KR_AXIS(axis);
        }
    }
    return kr_resize(b, x, resize);
}

/* ---- Blocks of pixels ---- */

static kr_value *import_shuffle(kr_builder *b, kr_lite_node *node)
{
    enum { BLOCK_SIZE };
    int block = kr_lite_int(node, BLOCK_SIZE, 0);
    kr_value *x = kr_lite_input(node, 0);
    KR_REQUIRE(b, block > 0 && kr_rank(x) == 4,
               "it needs a positive block size, and an input of rank 4");
    x = kr_move_axis(b, x, 3, 1);
    x = (node->op->code == KR_TFL_CODE_DEPTH_TO_SPACE ? kr_depth_to_space
                                                      : kr_space_to_depth)(b, x, block, true);
    return kr_move_axis(b, x, 1, 3);
}

static kr_shape block_of(kr_builder *b, const kr_lite_node *node, const kr_value *x)
{
    kr_shape block = kr_lite_sizes(node, 1);
    KR_REQUIRE(b, block.rank < kr_rank(x), "its blocks have too many axes");
    for (int i = 0; i < block.rank; i++)
        KR_REQUIRE(b, kr_require_static(b->dims, block.dims[i], "the block's shape") > 0,
                   "the block is empty");
    return block;
}

/* The place in a block becomes the outer factor of the batch. */
static kr_value *import_space_to_batch(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_shape block = block_of(b, node, x), before = kr_shape_filled(kr_rank(x), 0), after = before;
    kr_lite_margins amounts = kr_lite_read_margins(node, 2, block.rank);
    for (int i = 0; i < block.rank; i++) {
        before.dims[i + 1] = amounts.before.dims[i];
        after.dims[i + 1] = amounts.after.dims[i];
    }
    x = kr_pad(b, x, before, after, KR_PAD_CONSTANT, NULL);
    for (int axis = block.rank; axis >= 1; axis--) {
        kr_dim size = block.dims[axis - 1];
        x = kr_split_axis(b, x, axis,
                          KR_SHAPE(kr_dim_floor_div(b->dims, kr_size(x, axis), size), size));
        x = kr_merge_axes(b, kr_move_axis(b, x, axis + 1, 0), 0, 2);
    }
    return x;
}

static kr_value *import_batch_to_space(kr_builder *b, kr_lite_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_lite_input(node, 0);
    kr_shape block = block_of(b, node, x);
    kr_lite_margins crops = kr_lite_read_margins(node, 2, block.rank);
    for (int axis = 1; axis <= block.rank; axis++) {
        kr_dim size = block.dims[axis - 1], start = crops.before.dims[axis - 1];
        x = kr_split_axis(b, x, 0, KR_SHAPE(size, kr_dim_floor_div(dims, kr_size(x, 0), size)));
        x = kr_merge_axes(b, kr_move_axis(b, x, 0, axis + 1), axis, axis + 2);
        kr_dim end = kr_dim_sub(dims, kr_size(x, axis), crops.after.dims[axis - 1]);
        x = kr_slice_axis(b, x, axis, start, kr_dim_sub(dims, end, start), 1);
    }
    return x;
}

const kr_lite_op kr_lite_images_ops[] = {
    KR_LITE_OP(BATCH_TO_SPACE_ND, import_batch_to_space, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(DEPTH_TO_SPACE, import_shuffle, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(RESIZE_BILINEAR, import_bilinear, KR_LINEAR, KR_KEEPS_CODES),
    KR_LITE_OP(RESIZE_NEAREST_NEIGHBOR, import_nearest, KR_NEAREST, KR_KEEPS_CODES),
    KR_LITE_OP(SPACE_TO_BATCH_ND, import_space_to_batch, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(SPACE_TO_DEPTH, import_shuffle, .traits = KR_KEEPS_CODES),
    {0},
};
