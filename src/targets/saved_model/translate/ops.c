/* Sources, ops along axes, and rearrangements. */
#include "passes/legalize/image_resize.h"
#include "targets/common/strided_slice.h"
#include "targets/saved_model/translate/translate.h"

kr_out_tensor *kr_tf_emit_with(kr_emitter *e, const char *type, kr_out_tensor *last)
{
    kr_out_op *op = kr_new_op(e, type, kr_operands(e));
    KR_PUSH(e->arena, op->inputs, last);
    return kr_define_results(e, op);
}

/* ---- Sources ---- */

static kr_out_tensor *translate_dims(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *sizes = kr_translate_dims(e, node);
    kr_dtype dtype = node->outputs->dtype;
    return dtype == KR_I32 ? sizes : kr_emit(e, "Cast", KR_TENSORS(sizes), dtype, sizes->shape);
}

static kr_out_tensor *translate_iota(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *first = kr_emit_size(e, 0), *end = kr_emit_size(e, node->attrs.count);
    return kr_emit_like(e, "Range", KR_TENSORS(first, end, kr_emit_size(e, 1)));
}

static kr_out_tensor *translate_random(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_tf_emit_with(e, e->row->type, kr_emit_size_list(e, node->outputs->shape));
    kr_set_int(e, "seed", node->attrs.random.seed);
    return y;
}

/* ---- Along axes ---- */

static kr_out_tensor *translate_reduce(kr_emitter *e, const kr_node *node)
{
    const char *type = e->row->type;
    if (node->outputs->dtype == KR_BOOL)
        type = node->op == KR_OP_REDUCE_MAX ? "Any" : "All";
    kr_out_tensor *y = kr_tf_emit_with(e, type, kr_emit_axes(e, node->attrs.axes));
    kr_set_bool(e, "keep_dims", true);
    return y;
}

/* TensorFlow drops the axis. */
static kr_out_tensor *translate_arg_reduce(kr_emitter *e, const kr_node *node)
{
    kr_shape shape = node->outputs->shape;
    kr_out_tensor *x = kr_operand(e, 0);
    x = kr_emit(e, e->row->type, KR_TENSORS(x, kr_emit_size(e, node->attrs.axis)), KR_I32,
                kr_shape_without(shape, KR_AXIS(node->attrs.axis)));
    return kr_tf_reshape(e, x, shape);
}

static kr_out_tensor *translate_cumsum(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_tf_emit_with(e, "Cumsum", kr_emit_size(e, node->attrs.cumsum.axis));
    kr_set_bool(e, "exclusive", node->attrs.cumsum.exclusive);
    kr_set_bool(e, "reverse", node->attrs.cumsum.reverse);
    return y;
}

static kr_out_tensor *translate_top_k(kr_emitter *e, const kr_node *node)
{
    return kr_tf_emit_with(e, "TopKV2", kr_emit_size(e, node->attrs.count));
}

static kr_out_tensor *translate_matmul(kr_emitter *e, const kr_node *node)
{
    bool is_plain = kr_rank(node->outputs) == 2;
    kr_out_tensor *y = kr_emit_like(e, is_plain ? "MatMul" : "BatchMatMulV2", kr_operands(e));
    kr_set_bool(e, is_plain ? "transpose_a" : "adj_x", node->attrs.matmul.transpose_lhs);
    kr_set_bool(e, is_plain ? "transpose_b" : "adj_y", node->attrs.matmul.transpose_rhs);
    return y;
}

static kr_out_tensor *translate_resize(kr_emitter *e, const kr_node *node)
{
    kr_shape size = kr_shape_between(node->outputs->shape, 1, 3);
    kr_tf_read_sizes(e, size, kr_operand(e, 0));
    kr_image_grid grid = kr_image_resize_grid(e->builder->dims, node);
    const char *type =
        node->attrs.resize.filter == KR_NEAREST ? "ResizeNearestNeighbor" : "ResizeBilinear";
    kr_out_tensor *y = kr_tf_emit_with(e, type, kr_emit_size_list(e, size));
    kr_set_bool(e, "align_corners", grid == KR_IMAGE_ALIGN_CORNERS);
    kr_set_bool(e, "half_pixel_centers", grid == KR_IMAGE_HALF_PIXEL);
    return y;
}

/* ---- Rearranging ---- */

static kr_out_tensor *translate_reshape(kr_emitter *e, const kr_node *node)
{
    return kr_tf_reshape(e, kr_operand(e, 0), node->outputs->shape);
}

static kr_out_tensor *translate_transpose(kr_emitter *e, const kr_node *node)
{
    kr_shape order = {node->attrs.perm.rank};
    for (int i = 0; i < order.rank; i++)
        order.dims[i] = node->attrs.perm.axes[i];
    return kr_tf_emit_with(e, "Transpose", kr_emit_size_list(e, order));
}

static kr_out_tensor *translate_with_shape(kr_emitter *e, const kr_node *node)
{
    return kr_tf_emit_with(e, e->row->type, kr_emit_size_list(e, node->attrs.shape));
}

static kr_out_tensor *translate_reverse(kr_emitter *e, const kr_node *node)
{
    return kr_tf_emit_with(e, "ReverseV2", kr_emit_axes(e, node->attrs.axes));
}

static kr_out_tensor *translate_slice(kr_emitter *e, const kr_node *node)
{
    kr_strided_slice bounds = kr_as_strided_slice(e->builder->dims, node);
    kr_out_tensor *x = kr_operand(e, 0), *starts = kr_emit_size_list(e, bounds.start);
    kr_out_tensor *ends = kr_emit_size_list(e, bounds.end);
    x = kr_emit_like(e, "StridedSlice",
                     KR_TENSORS(x, starts, ends, kr_emit_size_list(e, node->attrs.slice.step)));
    kr_set_int(e, "end_mask", bounds.open_ends);
    return x;
}

static kr_out_tensor *translate_concat(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_tf_emit_with(e, "ConcatV2", kr_emit_size(e, node->attrs.axis));
    kr_set_int(e, "N", node->input_count);
    return y;
}

/* oneDNN (seen in TensorFlow 2.22) fuses a Pad into the convolution after it. It then ignores
 * amounts for the batch and the channels, and in three dimensions any padding that the convolution
 * has. It leaves PadV2 alone. */
static bool may_fuse_wrongly(const kr_node *node)
{
    const kr_dim *before = node->attrs.pad.before.dims, *after = node->attrs.pad.after.dims;
    int rank = kr_rank(node->outputs);
    return rank == 5 || (rank == 4 && (before[0] || after[0] || before[3] || after[3]));
}

static kr_out_tensor *translate_pad(kr_emitter *e, const kr_node *node)
{
    kr_dim amounts[2 * KR_MAX_RANK], *next = amounts;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        *next++ = node->attrs.pad.before.dims[axis];
        *next++ = node->attrs.pad.after.dims[axis];
    }
    kr_out_tensor *x = kr_operand(e, 0);
    kr_out_tensor *table = kr_emit_sizes(e, KR_SHAPE(kr_rank(node->outputs), 2), amounts);
    if (node->attrs.pad.mode == KR_PAD_REFLECT) {
        x = kr_emit_like(e, "MirrorPad", KR_TENSORS(x, table));
        kr_set_text(e, "mode", "REFLECT");
        return x;
    }
    if (kr_is_splat(e->builder, node->inputs[1], 0) && !may_fuse_wrongly(node))
        return kr_emit_like(e, "Pad", KR_TENSORS(x, table));
    return kr_emit_like(e, "PadV2", KR_TENSORS(x, table, kr_operand(e, 1)));
}

const kr_translation kr_tf_others[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {.translate = translate_dims},
    [KR_OP_IOTA] = {.translate = translate_iota},
    [KR_OP_RANDOM_UNIFORM] = {"RandomUniform", translate_random},
    [KR_OP_RANDOM_NORMAL] = {"RandomStandardNormal", translate_random},
    [KR_OP_REDUCE_SUM] = {"Sum", translate_reduce},
    [KR_OP_REDUCE_MEAN] = {"Mean", translate_reduce},
    [KR_OP_REDUCE_PROD] = {"Prod", translate_reduce},
    [KR_OP_REDUCE_MIN] = {"Min", translate_reduce},
    [KR_OP_REDUCE_MAX] = {"Max", translate_reduce},
    [KR_OP_ARG_MIN] = {"ArgMin", translate_arg_reduce},
    [KR_OP_ARG_MAX] = {"ArgMax", translate_arg_reduce},
    [KR_OP_CUMSUM] = {.translate = translate_cumsum},
    [KR_OP_SOFTMAX] = {"Softmax"},
    [KR_OP_LOG_SOFTMAX] = {"LogSoftmax"},
    [KR_OP_TOP_K] = {.translate = translate_top_k},
    [KR_OP_MATMUL] = {.translate = translate_matmul},
    [KR_OP_RESIZE] = {.translate = translate_resize},
    [KR_OP_RESHAPE] = {.translate = translate_reshape},
    [KR_OP_TRANSPOSE] = {.translate = translate_transpose},
    [KR_OP_BROADCAST] = {"BroadcastTo", translate_with_shape},
    [KR_OP_TILE] = {"Tile", translate_with_shape},
    [KR_OP_REVERSE] = {.translate = translate_reverse},
    [KR_OP_SLICE] = {.translate = translate_slice},
    [KR_OP_CONCAT] = {.translate = translate_concat},
    [KR_OP_PAD] = {.translate = translate_pad},
};
