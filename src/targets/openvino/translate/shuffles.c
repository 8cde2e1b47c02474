/* A pixel shuffle as DepthToSpace, which reads a convolution's result in the layout that it has.
 * The plugin finds one itself only in the form that an exporter gives it. */
#include "ir/sampling.h"
#include "targets/openvino/translate/translate.h"

/* Whether the node moves elements just as that transpose of that shape would. */
static bool moves_like(kr_dims *dims, const kr_node *transpose, kr_shape shape, kr_perm perm)
{
    kr_shape own_shape = transpose->inputs[0]->shape;
    kr_perm own_perm = transpose->attrs.perm;
    kr_compress_transpose(dims, &own_shape, &own_perm);
    kr_compress_transpose(dims, &shape, &perm);
    return kr_shape_equal(own_shape, shape) &&
           kr_perm_is_identity(kr_perm_compose(own_perm, kr_perm_invert(perm)));
}

static const char *mode_of(kr_dims *dims, const kr_node *transpose, kr_shape from, int64_t block)
{
    kr_dim n = from.dims[0], c = from.dims[1] / block / block, h = from.dims[2], w = from.dims[3];
    if (moves_like(dims, transpose, KR_SHAPE(n, c, block, block, h, w), KR_PERM(0, 1, 4, 2, 5, 3)))
        return "depth_first";
    if (moves_like(dims, transpose, KR_SHAPE(n, block, block, c, h, w), KR_PERM(0, 3, 4, 1, 5, 2)))
        return "blocks_first";
    return NULL;
}

kr_out_tensor *kr_ov_try_depth_to_space(kr_emitter *e)
{
    kr_dims *dims = e->builder->dims;
    const kr_node *transpose = kr_private_producer_if(e->node->inputs[0], KR_OP_TRANSPOSE);
    const kr_node *split = transpose ? kr_producer_if(transpose->inputs[0], KR_OP_RESHAPE) : NULL;
    const kr_value *x = split ? split->inputs[0] : NULL, *y = e->node->outputs;
    if (!x || x->dtype != KR_F32 || kr_rank(x) != 4 || kr_rank(y) != 4 ||
        kr_size(x, 0) != kr_size(y, 0) || !kr_is_static(kr_size(x, 1)))
        return NULL;
    int64_t block = kr_whole_factor(dims, kr_size(x, 2), kr_size(y, 2));
    if (block < 2 || kr_whole_factor(dims, kr_size(x, 3), kr_size(y, 3)) != block ||
        kr_size(x, 1) % block || kr_size(x, 1) / block % block)
        return NULL;
    const char *mode = mode_of(dims, transpose, x->shape, block);
    if (!mode)
        return NULL;
    const char *data =
        kr_format(e->arena, "DepthToSpace-1 block_size=%lld mode=%s", (long long)block, mode);
    return kr_ov_finish(e, data, KR_TENSORS(kr_tensor_of(e, x)));
}
