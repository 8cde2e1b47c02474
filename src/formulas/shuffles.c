/* Moving channels into blocks of pixels, and back. */
#include "formulas/composite.h"
#include "formulas/images.h"

/* To [N, C, H, block, W, block]. */
static kr_perm spreading(bool blocks_first)
{
    return blocks_first ? KR_PERM(0, 3, 4, 1, 5, 2) : KR_PERM(0, 1, 4, 2, 5, 3);
}

kr_perm kr_depth_to_space_view(kr_dims *dims, kr_shape *shape, int64_t block, bool blocks_first)
{
    kr_shape x = *shape;
    kr_dim depth = kr_dim_floor_div(dims, x.dims[1], block * block);
    kr_shape spread = KR_SHAPE(x.dims[0], depth, x.dims[2], block, x.dims[3], block);
    *shape = kr_shape_permute(spread, kr_perm_invert(spreading(blocks_first)));
    return spreading(blocks_first);
}

kr_value *kr_depth_to_space(kr_builder *b, kr_value *x, int64_t block, bool blocks_first)
{
    kr_require_rank(b->dims, x, "the input", 4);
    kr_shape split = x->shape;
    kr_perm perm = kr_depth_to_space_view(b->dims, &split, block, blocks_first);
    x = kr_transpose(b, kr_reshape(b, x, split), perm);
    return kr_merge_axes(b, kr_merge_axes(b, x, 4, 6), 2, 4);
}

kr_roles kr_formula_depth_to_space(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    return (kr_roles){
        {kr_depth_to_space(b, in.items[0], attrs->shuffle.block, attrs->shuffle.blocks_first)}};
}

kr_value *kr_space_to_depth(kr_builder *b, kr_value *x, int64_t block, bool blocks_first)
{
    kr_require_rank(b->dims, x, "the input", 4);
    for (int axis = 3; axis >= 2; axis--) {
        kr_dim blocks = kr_dim_floor_div(b->dims, kr_size(x, axis), block);
        x = kr_split_axis(b, x, axis, KR_SHAPE(blocks, block));
    }
    return kr_merge_axes(b, kr_transpose(b, x, kr_perm_invert(spreading(blocks_first))), 1, 4);
}
