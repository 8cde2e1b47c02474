/* Sources, ops along axes, and rearrangements. */
#include "passes/legalize/image_resize.h"
#include "targets/common/strided_slice.h"
#include "targets/saved_model/translation.h"

/* ---- Sources ---- */

static int emit_dims(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    const kr_value *result = g->node->outputs;
    const kr_dim *elements = (const kr_dim *)g->node->attrs.dims.elements->bytes;
    return kr_tf_cast(g, kr_tf_size_table(g, result->shape, elements), result->dtype);
}

static int emit_iota(kr_tf_graph *g, kr_tf_op op)
{
    int first = kr_tf_size(g, 0), end = kr_tf_size(g, g->node->attrs.count);
    return kr_tf_like_result(g, op, KR_TF_LIST(first, end, kr_tf_size(g, 1)));
}

static int emit_random(kr_tf_graph *g, kr_tf_op op)
{
    int result = kr_tf_like_result(g, op, KR_TF_LIST(kr_tf_size_list(g, g->node->outputs->shape)));
    kr_tf_set_type(g, "dtype", KR_F32);
    kr_tf_set_int(g, "seed", g->node->attrs.random.seed);
    g->is_stateful = true;
    return result;
}

/* ---- Along axes ---- */

static int axis_list(kr_tf_graph *g, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return kr_tf_size_list(g, list);
}

static int emit_reduction(kr_tf_graph *g, kr_tf_op op)
{
    if (g->node->outputs->dtype == KR_BOOL)
        op = op == KR_TF_Max ? KR_TF_Any : KR_TF_All;
    int result = kr_tf_emit_with(g, op, axis_list(g, g->node->attrs.axes));
    kr_tf_set_bool(g, "keep_dims", true);
    return result;
}

/* TensorFlow drops the axis. */
static int emit_arg_reduction(kr_tf_graph *g, kr_tf_op op)
{
    kr_shape shape = g->node->outputs->shape;
    int axis = g->node->attrs.axis, x = kr_tf_operand(g, 0);
    int indices = kr_tf_add(g, op, KR_TF_LIST(x, kr_tf_size(g, axis)), KR_I32,
                            kr_shape_without(shape, KR_AXIS(axis)));
    kr_tf_set_type(g, "output_type", KR_I32);
    return kr_tf_reshape(g, indices, shape);
}

static int emit_cumsum(kr_tf_graph *g, kr_tf_op op)
{
    const kr_attrs *attrs = &g->node->attrs;
    int result = kr_tf_emit_with(g, op, kr_tf_size(g, attrs->cumsum.axis));
    kr_tf_set_bool(g, "exclusive", attrs->cumsum.exclusive);
    kr_tf_set_bool(g, "reverse", attrs->cumsum.reverse);
    return result;
}

static int emit_top_k(kr_tf_graph *g, kr_tf_op op)
{
    int values = kr_tf_emit_with(g, op, kr_tf_size(g, g->node->attrs.count));
    kr_tf_set_second_result(g, "indices");
    return values;
}

static int emit_matmul(kr_tf_graph *g, kr_tf_op op)
{
    const kr_attrs *attrs = &g->node->attrs;
    bool is_plain = kr_rank(g->node->outputs) == 2;
    int result = kr_tf_emit_plain(g, is_plain ? KR_TF_MatMul : op);
    kr_tf_set_bool(g, is_plain ? "transpose_a" : "adj_x", attrs->matmul.transpose_lhs);
    kr_tf_set_bool(g, is_plain ? "transpose_b" : "adj_y", attrs->matmul.transpose_rhs);
    return result;
}

static int emit_resize(kr_tf_graph *g, kr_tf_op op)
{
    const kr_node *node = g->node;
    kr_shape size = kr_shape_between(node->outputs->shape, 1, 3);
    kr_tf_read_sizes(g, size, kr_tf_operand(g, 0));
    kr_image_grid grid = kr_image_resize_grid(g->model->builder.dims, node);
    int result = kr_tf_emit_with(
        g, node->attrs.resize.filter == KR_NEAREST ? KR_TF_ResizeNearestNeighbor : op,
        kr_tf_size_list(g, size));
    kr_tf_set_bool(g, "align_corners", grid == KR_IMAGE_ALIGN_CORNERS);
    kr_tf_set_bool(g, "half_pixel_centers", grid == KR_IMAGE_HALF_PIXEL);
    return result;
}

/* ---- Rearranging ---- */

static int emit_reshape(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    return kr_tf_reshape(g, kr_tf_operand(g, 0), g->node->outputs->shape);
}

static int emit_transpose(kr_tf_graph *g, kr_tf_op op)
{
    kr_shape list = {g->node->attrs.perm.rank};
    for (int i = 0; i < list.rank; i++)
        list.dims[i] = g->node->attrs.perm.axes[i];
    return kr_tf_emit_with(g, op, kr_tf_size_list(g, list));
}

static int emit_with_shape(kr_tf_graph *g, kr_tf_op op)
{
    return kr_tf_emit_with(g, op, kr_tf_size_list(g, g->node->attrs.shape));
}

static int emit_reverse(kr_tf_graph *g, kr_tf_op op)
{
    return kr_tf_emit_with(g, op, axis_list(g, g->node->attrs.axes));
}

static int emit_slice(kr_tf_graph *g, kr_tf_op op)
{
    kr_strided_slice bounds = kr_as_strided_slice(g->model->builder.dims, g->node);
    int x = kr_tf_operand(g, 0), steps = kr_tf_size_list(g, g->node->attrs.slice.step);
    int starts = kr_tf_size_list(g, bounds.start), ends = kr_tf_size_list(g, bounds.end);
    int result = kr_tf_like_result(g, op, KR_TF_LIST(x, starts, ends, steps));
    kr_tf_set_type(g, "Index", KR_I32);
    kr_tf_set_int(g, "end_mask", bounds.open_ends);
    return result;
}

static int emit_concat(kr_tf_graph *g, kr_tf_op op)
{
    int result = kr_tf_emit_with(g, op, kr_tf_size(g, g->node->attrs.axis));
    kr_tf_set_int(g, "N", g->node->input_count);
    return result;
}

/* oneDNN fuses a Pad into the convolution after it. It then ignores amounts for the batch and the
 * channels, and in three dimensions any padding that the convolution has. It leaves PadV2 alone. */
static bool may_fuse_wrongly(const kr_node *node)
{
    const kr_dim *before = node->attrs.pad.before.dims, *after = node->attrs.pad.after.dims;
    int rank = kr_rank(node->outputs);
    return rank == 5 || (rank == 4 && (before[0] || after[0] || before[3] || after[3]));
}

static int emit_pad(kr_tf_graph *g, kr_tf_op op)
{
    const kr_node *node = g->node;
    kr_dim amounts[2 * KR_MAX_RANK], *next = amounts;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        *next++ = node->attrs.pad.before.dims[axis];
        *next++ = node->attrs.pad.after.dims[axis];
    }
    int x = kr_tf_operand(g, 0);
    int table = kr_tf_size_table(g, KR_SHAPE(kr_rank(node->outputs), 2), amounts);
    if (node->attrs.pad.mode == KR_PAD_REFLECT) {
        int result = kr_tf_like_result(g, KR_TF_MirrorPad, KR_TF_LIST(x, table));
        kr_tf_set_string(g, "mode", "REFLECT");
        return result;
    }
    if (kr_is_splat(&g->model->builder, node->inputs[1], 0) && !may_fuse_wrongly(node))
        return kr_tf_like_result(g, op, KR_TF_LIST(x, table));
    return kr_tf_like_result(g, KR_TF_PadV2, KR_TF_LIST(x, table, kr_tf_operand(g, 1)));
}

const kr_tf_translation kr_tf_others[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {emit_dims, KR_TF_Pack},
    [KR_OP_IOTA] = {emit_iota, KR_TF_Range},
    [KR_OP_RANDOM_UNIFORM] = {emit_random, KR_TF_RandomUniform},
    [KR_OP_RANDOM_NORMAL] = {emit_random, KR_TF_RandomStandardNormal},
    [KR_OP_REDUCE_SUM] = {emit_reduction, KR_TF_Sum},
    [KR_OP_REDUCE_MEAN] = {emit_reduction, KR_TF_Mean},
    [KR_OP_REDUCE_PROD] = {emit_reduction, KR_TF_Prod},
    [KR_OP_REDUCE_MIN] = {emit_reduction, KR_TF_Min},
    [KR_OP_REDUCE_MAX] = {emit_reduction, KR_TF_Max},
    [KR_OP_ARG_MIN] = {emit_arg_reduction, KR_TF_ArgMin},
    [KR_OP_ARG_MAX] = {emit_arg_reduction, KR_TF_ArgMax},
    [KR_OP_CUMSUM] = {emit_cumsum, KR_TF_Cumsum},
    [KR_OP_SOFTMAX] = {kr_tf_emit_plain, KR_TF_Softmax},
    [KR_OP_LOG_SOFTMAX] = {kr_tf_emit_plain, KR_TF_LogSoftmax},
    [KR_OP_TOP_K] = {emit_top_k, KR_TF_TopKV2},
    [KR_OP_MATMUL] = {emit_matmul, KR_TF_BatchMatMulV2},
    [KR_OP_RESIZE] = {emit_resize, KR_TF_ResizeBilinear},
    [KR_OP_RESHAPE] = {emit_reshape, KR_TF_Reshape},
    [KR_OP_TRANSPOSE] = {emit_transpose, KR_TF_Transpose},
    [KR_OP_BROADCAST] = {emit_with_shape, KR_TF_BroadcastTo},
    [KR_OP_TILE] = {emit_with_shape, KR_TF_Tile},
    [KR_OP_REVERSE] = {emit_reverse, KR_TF_ReverseV2},
    [KR_OP_SLICE] = {emit_slice, KR_TF_StridedSlice},
    [KR_OP_CONCAT] = {emit_concat, KR_TF_ConcatV2},
    [KR_OP_PAD] = {emit_pad, KR_TF_Pad},
};
