/* Each core op that the target accepts, as TensorFlow ops. Attributes with the right default are
 * left out. */
#include <float.h>
#include <math.h>

#include "passes/legalize/image_resize.h"
#include "targets/saved_model/graph.h"
#include "targets/strided_slice.h"

int kr_tf_operand(kr_tf_graph *g, int index)
{
    return kr_tf_tensor_of(g, g->node->inputs[index]);
}

int kr_tf_like_result(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs)
{
    return kr_tf_add(g, op, inputs, g->node->outputs->dtype, g->node->outputs->shape);
}

static kr_tf_tensors operands(kr_tf_graph *g)
{
    kr_tf_tensors all = {0};
    for (int i = 0; i < g->node->input_count; i++)
        KR_PUSH(g->arena, all, kr_tf_operand(g, i));
    return all;
}

/* All the operands, and one more. */
static int emit_with(kr_tf_graph *g, kr_tf_op op, int last)
{
    kr_tf_tensors inputs = operands(g);
    KR_PUSH(g->arena, inputs, last);
    return kr_tf_like_result(g, op, inputs);
}

static int with_real(kr_tf_graph *g, kr_tf_op op, int x, float y)
{
    return kr_tf_add(g, op, KR_TF_LIST(x, kr_tf_real(g, y)), KR_F32, kr_tf_at(g, x).shape);
}

static int cast(kr_tf_graph *g, int x, kr_dtype dtype)
{
    if (kr_tf_at(g, x).dtype == dtype)
        return x;
    int result = kr_tf_add(g, KR_TF_Cast, KR_TF_LIST(x), dtype, kr_tf_at(g, x).shape);
    kr_tf_set_type(g, "DstT", dtype);
    return result;
}

static int choose(kr_tf_graph *g, kr_tf_tensors inputs)
{
    int result = kr_tf_like_result(g, KR_TF_SelectV2, inputs);
    kr_tf_set_type(g, "T", g->node->outputs->dtype);
    return result;
}

static void set_second_result(kr_tf_graph *g, const char *name)
{
    const kr_value *value = &g->node->outputs[1];
    g->model->tensor_of[value->id] = kr_tf_result(g, name, 0, 1, value->dtype, value->shape);
}

/* ---- Sources ---- */

static int emit_dims(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    const kr_value *result = g->node->outputs;
    const kr_dim *elements = (const kr_dim *)g->node->attrs.dims.elements->bytes;
    return cast(g, kr_tf_size_table(g, result->shape, elements), result->dtype);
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

/* ---- Elementwise ---- */

static int emit_plain(kr_tf_graph *g, kr_tf_op op)
{
    return kr_tf_like_result(g, op, operands(g));
}

/* The LiteRT converter knows this and the next by their exact spelling, and has no Erf. */
static int emit_gelu(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0), half = with_real(g, KR_TF_Mul, x, 0.5F);
    int erf = kr_tf_like_result(g, op, KR_TF_LIST(with_real(g, KR_TF_Mul, x, sqrtf(0.5F))));
    return kr_tf_like_result(g, KR_TF_Mul, KR_TF_LIST(half, with_real(g, KR_TF_AddV2, erf, 1)));
}

static int emit_hard_swish(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0);
    int gate = kr_tf_like_result(g, op, KR_TF_LIST(with_real(g, KR_TF_AddV2, x, 3)));
    return with_real(g, KR_TF_Mul, kr_tf_like_result(g, KR_TF_Mul, KR_TF_LIST(x, gate)), 1.0F / 6);
}

static int emit_clamp(kr_tf_graph *g, kr_tf_op op)
{
    return emit_plain(g, g->node->attrs.bounds.high == 6 ? KR_TF_Relu6 : op);
}

static int emit_prelu(kr_tf_graph *g, kr_tf_op op)
{
    double slope = 0;
    kr_splat_of(&g->model->builder, g->node->inputs[1], &slope);
    int result = kr_tf_like_result(g, op, KR_TF_LIST(kr_tf_operand(g, 0)));
    kr_tf_set_float(g, "alpha", (float)slope);
    return result;
}

static int emit_cast(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    return cast(g, kr_tf_operand(g, 0), g->node->outputs->dtype);
}

static int emit_bitcast(kr_tf_graph *g, kr_tf_op op)
{
    const kr_value *result = g->node->outputs;
    kr_dtype number = result->dtype == KR_BOOL ? KR_U8 : result->dtype;
    int bits = kr_tf_add(g, op, operands(g), number, result->shape);
    kr_tf_set_type(g, "type", number);
    return cast(g, bits, result->dtype);
}

static int emit_div(kr_tf_graph *g, kr_tf_op op)
{
    return emit_plain(g, kr_is_float(g->node->outputs->dtype) ? KR_TF_RealDiv : op);
}

static int emit_select(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    return choose(g, operands(g));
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
    int result = emit_with(g, op, axis_list(g, g->node->attrs.axes));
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
    int result = emit_with(g, op, kr_tf_size(g, attrs->cumsum.axis));
    kr_tf_set_bool(g, "exclusive", attrs->cumsum.exclusive);
    kr_tf_set_bool(g, "reverse", attrs->cumsum.reverse);
    return result;
}

static int emit_top_k(kr_tf_graph *g, kr_tf_op op)
{
    int values = emit_with(g, op, kr_tf_size(g, g->node->attrs.count));
    set_second_result(g, "indices");
    return values;
}

static int emit_matmul(kr_tf_graph *g, kr_tf_op op)
{
    const kr_attrs *attrs = &g->node->attrs;
    bool is_plain = kr_rank(g->node->outputs) == 2;
    int result = emit_plain(g, is_plain ? KR_TF_MatMul : op);
    kr_tf_set_bool(g, is_plain ? "transpose_a" : "adj_x", attrs->matmul.transpose_lhs);
    kr_tf_set_bool(g, is_plain ? "transpose_b" : "adj_y", attrs->matmul.transpose_rhs);
    return result;
}

static int emit_resize(kr_tf_graph *g, kr_tf_op op)
{
    const kr_node *node = g->node;
    kr_image_grid grid = kr_image_resize_grid(g->model->builder.dims, node);
    int result =
        emit_with(g, node->attrs.resize.filter == KR_NEAREST ? KR_TF_ResizeNearestNeighbor : op,
                  kr_tf_size_list(g, kr_shape_between(node->outputs->shape, 1, 3)));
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
    return emit_with(g, op, kr_tf_size_list(g, list));
}

static int emit_with_shape(kr_tf_graph *g, kr_tf_op op)
{
    return emit_with(g, op, kr_tf_size_list(g, g->node->attrs.shape));
}

static int emit_reverse(kr_tf_graph *g, kr_tf_op op)
{
    return emit_with(g, op, axis_list(g, g->node->attrs.axes));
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
    int result = emit_with(g, op, kr_tf_size(g, g->node->attrs.axis));
    kr_tf_set_int(g, "N", g->node->input_count);
    return result;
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
    if (kr_is_splat(&g->model->builder, node->inputs[1], 0))
        return kr_tf_like_result(g, op, KR_TF_LIST(x, table));
    return kr_tf_like_result(g, KR_TF_PadV2, KR_TF_LIST(x, table, kr_tf_operand(g, 1)));
}

/* ---- Indexing ---- */

static int emit_gather(kr_tf_graph *g, kr_tf_op op)
{
    int result = emit_with(g, op, kr_tf_size(g, g->node->attrs.axis));
    kr_tf_set_type(g, "Tindices", g->node->inputs[1]->dtype);
    kr_tf_set_type(g, "Taxis", KR_I32);
    return result;
}

static int emit_gather_nd(kr_tf_graph *g, kr_tf_op op)
{
    int result = emit_plain(g, op);
    kr_tf_set_type(g, "Tindices", g->node->inputs[1]->dtype);
    return result;
}

static int reduce_segments(kr_tf_graph *g, kr_tf_op op, int updates, int rows)
{
    int count = kr_tf_size(g, kr_size(g->node->outputs, 0));
    int result = kr_tf_like_result(g, op, KR_TF_LIST(updates, rows, count));
    kr_tf_set_type(g, "Tindices", KR_I32);
    return result;
}

static int differs_from(kr_tf_graph *g, int x, float y)
{
    return kr_tf_add(g, KR_TF_NotEqual, KR_TF_LIST(x, kr_tf_real(g, y)), KR_BOOL,
                     kr_tf_at(g, x).shape);
}

/* The data is known to be the identity, from which a segment reduction starts by itself. But its
 * minimum and maximum start from a finite number, so infinity is put back where nothing beat it. */
static int emit_scatter(kr_tf_graph *g, kr_tf_op op)
{
    static const kr_tf_op reductions[] = {[KR_SCATTER_ADD] = KR_TF_UnsortedSegmentSum,
                                          [KR_SCATTER_MUL] = KR_TF_UnsortedSegmentProd,
                                          [KR_SCATTER_MIN] = KR_TF_UnsortedSegmentMin,
                                          [KR_SCATTER_MAX] = KR_TF_UnsortedSegmentMax};
    const kr_node *node = g->node;
    int rows = kr_tf_reshape(g, kr_tf_operand(g, 1), KR_SHAPE(kr_size(node->inputs[1], 0)));
    int updates = kr_tf_operand(g, 2);
    int result = reduce_segments(g, reductions[node->attrs.scatter], updates, rows);
    float identity = (float)kr_scatter_identity(node->attrs.scatter, node->outputs->dtype);
    if (!isinf(identity))
        return result;
    int beats = reduce_segments(g, op, cast(g, differs_from(g, updates, identity), KR_F32), rows);
    int is_beaten = differs_from(g, beats, 0);
    return choose(g, KR_TF_LIST(is_beaten, result, kr_tf_real(g, identity)));
}

/* TensorFlow suppresses only above its threshold, which is therefore the float32 before the
 * overlap. It must not pass 1; and at 0 LiteRT, should the model get there, would suppress all. */
static int emit_nms(kr_tf_graph *g, kr_tf_op op)
{
    int threshold = with_real(g, KR_TF_Mul, kr_tf_operand(g, 2), 1 - 0x1p-24F);
    threshold = with_real(g, KR_TF_Minimum, with_real(g, KR_TF_Maximum, threshold, FLT_MIN), 1);
    int boxes = kr_tf_operand(g, 0), priorities = kr_tf_operand(g, 1);
    int most = kr_tf_size(g, g->node->attrs.count);
    int kept =
        kr_tf_like_result(g, op, KR_TF_LIST(boxes, priorities, most, threshold, kr_tf_real(g, 0)));
    kr_tf_set_bool(g, "pad_to_max_output_size", true);
    set_second_result(g, "valid_outputs");
    return kept;
}

#define AS(op, emit, name) [KR_OP_##op] = {emit_##emit, KR_TF_##name}
#define LAYER(op, name) [KR_OP_##op] = {kr_tf_emit_layer, KR_TF_##name}

static const struct {
    int (*emit)(kr_tf_graph *g, kr_tf_op op);
    kr_tf_op op;
} translations[KR_OP_COUNT] = {
    AS(DIMS, dims, Pack),
    AS(IOTA, iota, Range),
    AS(RANDOM_UNIFORM, random, RandomUniform),
    AS(RANDOM_NORMAL, random, RandomStandardNormal),
    AS(ABS, plain, Abs),
    AS(NEG, plain, Neg),
    AS(SIGN, plain, Sign),
    AS(FLOOR, plain, Floor),
    AS(CEIL, plain, Ceil),
    AS(ROUND, plain, Round),
    AS(SQRT, plain, Sqrt),
    AS(RSQRT, plain, Rsqrt),
    AS(EXP, plain, Exp),
    AS(LOG, plain, Log),
    AS(SIN, plain, Sin),
    AS(COS, plain, Cos),
    AS(TANH, plain, Tanh),
    AS(SIGMOID, plain, Sigmoid),
    AS(GELU, gelu, Erf),
    AS(HARD_SWISH, hard_swish, Relu6),
    AS(ELU, plain, Elu),
    AS(NOT, plain, LogicalNot),
    AS(CLAMP, clamp, Relu),
    AS(CAST, cast, Cast),
    AS(BITCAST, bitcast, Bitcast),
    AS(ADD, plain, AddV2),
    AS(SUB, plain, Sub),
    AS(MUL, plain, Mul),
    AS(DIV, div, Div),
    AS(MOD, plain, FloorMod),
    AS(POW, plain, Pow),
    AS(MIN, plain, Minimum),
    AS(MAX, plain, Maximum),
    AS(ATAN2, plain, Atan2),
    AS(PRELU, prelu, LeakyRelu),
    AS(AND, plain, LogicalAnd),
    AS(OR, plain, LogicalOr),
    AS(XOR, plain, BitwiseXor),
    AS(EQUAL, plain, Equal),
    AS(NOT_EQUAL, plain, NotEqual),
    AS(LESS, plain, Less),
    AS(LESS_EQUAL, plain, LessEqual),
    AS(SELECT, select, SelectV2),
    AS(REDUCE_SUM, reduction, Sum),
    AS(REDUCE_MEAN, reduction, Mean),
    AS(REDUCE_PROD, reduction, Prod),
    AS(REDUCE_MIN, reduction, Min),
    AS(REDUCE_MAX, reduction, Max),
    AS(ARG_MIN, arg_reduction, ArgMin),
    AS(ARG_MAX, arg_reduction, ArgMax),
    AS(CUMSUM, cumsum, Cumsum),
    AS(SOFTMAX, plain, Softmax),
    AS(LOG_SOFTMAX, plain, LogSoftmax),
    AS(TOP_K, top_k, TopKV2),
    AS(MATMUL, matmul, BatchMatMulV2),
    LAYER(DENSE, MatMul),
    LAYER(CONV, Conv2D),
    LAYER(CONV_TRANSPOSE, Conv2DBackpropInput),
    LAYER(MAX_POOL, MaxPool),
    LAYER(AVERAGE_POOL, AvgPool),
    AS(RESIZE, resize, ResizeBilinear),
    AS(RESHAPE, reshape, Reshape),
    AS(TRANSPOSE, transpose, Transpose),
    AS(BROADCAST, with_shape, BroadcastTo),
    AS(TILE, with_shape, Tile),
    AS(REVERSE, reverse, ReverseV2),
    AS(SLICE, slice, StridedSlice),
    AS(CONCAT, concat, ConcatV2),
    AS(PAD, pad, Pad),
    AS(GATHER, gather, GatherV2),
    AS(GATHER_ND, gather_nd, GatherNd),
    AS(SCATTER_ND, scatter, UnsortedSegmentSum),
    AS(NMS, nms, NonMaxSuppressionV4),
    AS(NONZERO, plain, Where),
};

int kr_tf_emit_op(kr_tf_graph *g)
{
    kr_op op = g->node->op;
    if (!translations[op].emit)
        kr_fail(g->arena->ctx, KR_INTERNAL_ERROR, "%s is accepted but has no translation",
                kr_ops[op].name);
    return translations[op].emit(g, translations[op].op);
}
