/* Each core op that the target accepts, as a LiteRT operator. Options are listed in the order of
 * their fields. */
#include <math.h>

#include "passes/legalize/image_resize.h"
#include "passes/legalize/windows.h"
#include "targets/common/strided_slice.h"
#include "targets/litert/workarounds/workarounds.h"

static void add_result(kr_emitter *e, kr_out_tensor *result)
{
    result->producer = kr_last_op(e);
    KR_PUSH(e->arena, result->producer->outputs, result);
}

kr_out_tensor *kr_tfl_add(kr_emitter *e, kr_tfl_builtin builtin, kr_out_tensors inputs,
                          const kr_fb_table *options, kr_out_tensor *result)
{
    kr_out_op *op = kr_new_op(e, kr_tfl_builtins[builtin].name, inputs);
    op->code = (int)builtin;
    op->detail = options ? KR_COPY(e->arena, kr_fb_table, options, 1) : NULL;
    if (result)
        add_result(e, result);
    return result;
}

kr_out_tensor *kr_tfl_finish(kr_emitter *e, kr_tfl_builtin builtin, kr_out_tensors inputs,
                             const kr_fb_table *options)
{
    kr_tfl_add(e, builtin, inputs, options, NULL);
    for (int i = 0; i < e->node->output_count; i++)
        add_result(e, kr_tensor_of(e, &e->node->outputs[i]));
    return e->node->output_count ? kr_last_op(e)->outputs.items[0] : NULL;
}

kr_out_tensor *kr_tfl_tensor_like(kr_emitter *e, const kr_out_tensor *tensor, kr_shape shape)
{
    kr_out_tensor *like = kr_new_tensor(e, tensor->dtype, shape);
    like->detail = tensor->detail;
    return like;
}

/* A constant shape keeps the operator in XNNPACK, and -1 allows that with one symbolic size. A
 * scalar's would be an empty tensor, which does not count as a constant. */
kr_out_tensor *kr_tfl_reshape_into(kr_emitter *e, kr_out_tensor *x, kr_out_tensor *result)
{
    if (!result->shape.rank)
        return kr_tfl_add(e, KR_TFL_RESHAPE, KR_TENSORS(x), NULL, result);
    kr_out_tensor *shape = kr_emit_size_list(e, kr_with_size_implied(result->shape));
    return kr_tfl_add(e, KR_TFL_RESHAPE, KR_TENSORS(x, shape), NULL, result);
}

kr_out_tensor *kr_tfl_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    return kr_tfl_reshape_into(e, x, kr_tfl_tensor_like(e, x, shape));
}

static int activation_code(const kr_bounds *activation)
{
    if (!activation)
        return KR_TFL_NO_ACTIVATION;
    return activation->high == INFINITY ? KR_TFL_FUSED_RELU
           : activation->high == 6      ? KR_TFL_FUSED_RELU6
                                        : KR_TFL_FUSED_RELU_N1_TO_1;
}

#define ACTIVATION(node) KR_FB_BYTE(activation_code((node)->activation))

static kr_out_tensor *scalar(kr_emitter *e, kr_dim value)
{
    return kr_emit_sizes(e, KR_SCALAR, &value);
}

static kr_out_tensor *finish(kr_emitter *e, kr_out_tensors inputs, const kr_fb_table *options)
{
    return kr_tfl_finish(e, kr_tfl_builtin_for(e->builder, e->node), inputs, options);
}

/* The first operand and one more. */
static kr_out_tensor *finish_with(kr_emitter *e, kr_out_tensor *second, const kr_fb_table *options)
{
    return finish(e, KR_TENSORS(kr_operand(e, 0), second), options);
}

/* For an op that takes the node's operands as they are. */
static kr_out_tensor *with_options(kr_emitter *e, const kr_fb_table *options)
{
    return finish(e, kr_operands(e), options);
}

static kr_out_tensor *emit_plain(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return with_options(e, NULL);
}

static kr_out_tensor *emit_arithmetic(kr_emitter *e, const kr_node *node)
{
    kr_fb_table options = {{ACTIVATION(node)}};
    if (node->op != KR_OP_MUL && kr_operand(e, 0)->dtype == KR_I16)
        options = (kr_fb_table){{ACTIVATION(node), KR_FB_BYTE(false)}}; /* not only powers of two */
    return with_options(e, &options);
}

/* The builtin kernels pass on a NaN only from their second operand, so a constant goes first. */
static kr_out_tensor *emit_extreme(kr_emitter *e, const kr_node *node)
{
    int first = kr_constant_of(node->inputs[1]) != NULL;
    return finish(e, KR_TENSORS(kr_operand(e, first), kr_operand(e, !first)), NULL);
}

static kr_out_tensor *emit_gelu(kr_emitter *e, const kr_node *node)
{
    return with_options(e, KR_TFL_OPTIONS(KR_FB_BYTE(node->op == KR_OP_GELU_TANH)));
}

static kr_out_tensor *emit_prelu(kr_emitter *e, const kr_node *node)
{
    double slope;
    if (kr_splat_of(e->builder, node->inputs[1], &slope))
        return finish(e, KR_TENSORS(kr_operand(e, 0)), KR_TFL_OPTIONS(KR_FB_FLOAT((float)slope)));
    return with_options(e, NULL);
}

static kr_out_tensor *emit_reduction(kr_emitter *e, const kr_node *node)
{
    return finish_with(e, kr_emit_axes(e, node->attrs.axes), KR_TFL_OPTIONS(KR_FB_BYTE(true)));
}

/* LiteRT drops the axis. */
static kr_out_tensor *emit_arg_reduction(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *axis = scalar(e, node->attrs.axis);
    kr_out_tensor *indices =
        kr_new_tensor(e, KR_I32, kr_shape_without(node->outputs->shape, KR_AXIS(node->attrs.axis)));
    kr_tfl_add(e, e->row->code, KR_TENSORS(kr_operand(e, 0), axis),
               KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_type_code(KR_I32))), indices);
    return kr_tfl_reshape_into(e, indices, kr_tensor_of(e, node->outputs));
}

static kr_out_tensor *emit_cumsum(kr_emitter *e, const kr_node *node)
{
    const kr_attrs *attrs = &node->attrs;
    return finish_with(
        e, scalar(e, attrs->cumsum.axis),
        KR_TFL_OPTIONS(KR_FB_BYTE(attrs->cumsum.exclusive), KR_FB_BYTE(attrs->cumsum.reverse)));
}

static kr_out_tensor *emit_softmax(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return with_options(e, KR_TFL_OPTIONS(KR_FB_FLOAT(1)));
}

static kr_out_tensor *emit_top_k(kr_emitter *e, const kr_node *node)
{
    return finish_with(e, scalar(e, node->attrs.count), NULL);
}

static kr_out_tensor *emit_matmul(kr_emitter *e, const kr_node *node)
{
    const kr_attrs *attrs = &node->attrs;
    return with_options(e, KR_TFL_OPTIONS(KR_FB_BYTE(attrs->matmul.transpose_lhs),
                                          KR_FB_BYTE(attrs->matmul.transpose_rhs)));
}

static kr_out_tensor *emit_dense(kr_emitter *e, const kr_node *node)
{
    bool is_asymmetric = node->arithmetic == KR_HYBRID; /* its input is rounded with its own zero */
    return with_options(e, KR_TFL_OPTIONS(ACTIVATION(node), {0},
                                          KR_FB_BYTE(kr_rank(node->outputs) != 2),
                                          {is_asymmetric, true}));
}

/* Widths come before heights. */
#define PAIR(pair) KR_FB_INT((pair)[1]), KR_FB_INT((pair)[0])
#define PADDING_AND_STRIDES(e, node)                                                               \
    KR_FB_BYTE(kr_classify_padding((e)->builder->dims, (node)) == KR_PADDING_SAME ? KR_TFL_SAME    \
                                                                                  : KR_TFL_VALID), \
        PAIR((node)->attrs.window.stride)

static kr_out_tensor *emit_conv(kr_emitter *e, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    if (kr_is_depthwise(node))
        return kr_tfl_finish(e, KR_TFL_DEPTHWISE_CONV_2D, kr_operands(e),
                             KR_TFL_OPTIONS(PADDING_AND_STRIDES(e, node),
                                            KR_FB_INT(kr_size(node->outputs, 3) / conv->groups),
                                            ACTIVATION(node), PAIR(conv->window.dilation)));
    kr_out_tensor *data = kr_operand(e, 0);
    if (conv->groups > 1 && data->producer) /* only its channels tell a reader of the groups */
        data->shape.dims[3] = conv->groups * kr_size(node->inputs[1], conv->in_axis);
    return with_options(e, KR_TFL_OPTIONS(PADDING_AND_STRIDES(e, node), ACTIVATION(node),
                                          PAIR(conv->window.dilation)));
}

static kr_out_tensor *emit_conv_transpose(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *shape = kr_emit_size_list(e, node->outputs->shape);
    return finish(e, KR_TENSORS(shape, kr_operand(e, 1), kr_operand(e, 0), kr_operand(e, 2)),
                  KR_TFL_OPTIONS(PADDING_AND_STRIDES(e, node), ACTIVATION(node)));
}

static kr_out_tensor *emit_pool(kr_emitter *e, const kr_node *node)
{
    return with_options(e, KR_TFL_OPTIONS(PADDING_AND_STRIDES(e, node),
                                          PAIR(node->attrs.window.size), ACTIVATION(node)));
}

static kr_out_tensor *emit_resize(kr_emitter *e, const kr_node *node)
{
    kr_image_grid grid = kr_image_resize_grid(e->builder->dims, node);
    bool corners = grid == KR_IMAGE_ALIGN_CORNERS, centres = grid == KR_IMAGE_HALF_PIXEL;
    kr_out_tensor *size = kr_emit_size_list(e, kr_shape_between(node->outputs->shape, 1, 3));
    if (node->attrs.resize.filter == KR_NEAREST)
        return finish_with(e, size, KR_TFL_OPTIONS(KR_FB_BYTE(corners), KR_FB_BYTE(centres)));
    return finish_with(e, size, KR_TFL_OPTIONS({0}, {0}, KR_FB_BYTE(corners), KR_FB_BYTE(centres)));
}

static kr_out_tensor *emit_reshape(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *sizes = kr_tfl_watched_sizes(e, kr_with_size_implied(node->outputs->shape));
    if (sizes)
        return finish_with(e, sizes, NULL);
    return kr_tfl_reshape_into(e, kr_operand(e, 0), kr_tensor_of(e, node->outputs));
}

static kr_out_tensor *emit_transpose(kr_emitter *e, const kr_node *node)
{
    kr_shape list = {node->attrs.perm.rank};
    for (int i = 0; i < list.rank; i++)
        list.dims[i] = node->attrs.perm.axes[i];
    return finish_with(e, kr_emit_size_list(e, list), NULL);
}

static kr_out_tensor *emit_with_shape(kr_emitter *e, const kr_node *node)
{
    return finish_with(e, kr_emit_size_list(e, node->attrs.shape), NULL);
}

/* The GPU delegate has no BROADCAST_TO. */
static kr_out_tensor *emit_broadcast(kr_emitter *e, const kr_node *node)
{
    if (kr_tfl_model_of(e)->runtime != KR_TFL_GPU)
        return emit_with_shape(e, node);
    kr_shape repeats = kr_operand(e, 0)->shape;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        repeats.dims[axis] = kr_size(node->outputs, axis) / repeats.dims[axis];
    return kr_tfl_finish(e, KR_TFL_TILE,
                         KR_TENSORS(kr_operand(e, 0), kr_emit_size_list(e, repeats)), NULL);
}

static kr_out_tensor *emit_reverse(kr_emitter *e, const kr_node *node)
{
    return finish_with(e, kr_emit_axes(e, node->attrs.axes), NULL);
}

static kr_out_tensor *emit_slice(kr_emitter *e, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_shape start = node->attrs.slice.start, size = node->attrs.slice.size;
    kr_shape step = node->attrs.slice.step;
    if (kr_shape_is_static(start) && kr_shape_is_static(size) && kr_shape_is_all(step, 1) &&
        kr_shape_is_static(x->shape)) {
        kr_out_tensor *starts = kr_emit_size_list(e, start), *sizes = kr_emit_size_list(e, size);
        return finish(e, KR_TENSORS(kr_operand(e, 0), starts, sizes), NULL);
    }
    kr_strided_slice bounds = kr_as_strided_slice(e->builder->dims, node);
    kr_out_tensor *starts = kr_emit_size_list(e, bounds.start),
                  *ends = kr_emit_size_list(e, bounds.end);
    kr_out_tensor *steps = kr_emit_size_list(e, step);
    return kr_tfl_finish(e, KR_TFL_STRIDED_SLICE, KR_TENSORS(kr_operand(e, 0), starts, ends, steps),
                         KR_TFL_OPTIONS(KR_FB_INT(0), KR_FB_INT(bounds.open_ends)));
}

static kr_out_tensor *emit_update_slice(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *start = kr_emit_size_list(e, node->attrs.slice.start);
    return finish(e, KR_TENSORS(kr_operand(e, 0), kr_operand(e, 1), start), NULL);
}

static kr_out_tensor *emit_along_axis(kr_emitter *e, const kr_node *node)
{
    return with_options(e, KR_TFL_OPTIONS(KR_FB_INT(node->attrs.axis)));
}

static kr_out_tensor *emit_gather(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *found = emit_along_axis(e, node);
    found->is_packed = e->operands[0]->is_packed;
    return found;
}

static kr_out_tensor *emit_pad(kr_emitter *e, const kr_node *node)
{
    kr_dim amounts[KR_MAX_RANK][2];
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        amounts[axis][0] = node->attrs.pad.before.dims[axis];
        amounts[axis][1] = node->attrs.pad.after.dims[axis];
    }
    kr_out_tensor *table =
        kr_emit_sizes(e, KR_SHAPE(kr_rank(node->outputs), 2), (const kr_dim *)amounts);
    if (kr_is_splat(e->builder, node->inputs[1], kr_tfl_label_of(e, node->outputs).zero))
        return finish_with(e, table, NULL);
    return kr_tfl_finish(e, KR_TFL_PADV2, KR_TENSORS(kr_operand(e, 0), table, kr_operand(e, 1)),
                         NULL);
}

/* The data is known to be the identity, from which a segment reduction starts by itself. */
static kr_out_tensor *emit_scatter(kr_emitter *e, const kr_node *node)
{
    static const kr_tfl_builtin builtins[] = {[KR_SCATTER_ADD] = KR_TFL_UNSORTED_SEGMENT_SUM,
                                              [KR_SCATTER_MUL] = KR_TFL_UNSORTED_SEGMENT_PROD,
                                              [KR_SCATTER_MIN] = KR_TFL_UNSORTED_SEGMENT_MIN,
                                              [KR_SCATTER_MAX] = KR_TFL_UNSORTED_SEGMENT_MAX};
    kr_out_tensor *rows =
        kr_tfl_reshape(e, kr_operand(e, 1), KR_SHAPE(kr_size(node->inputs[1], 0)));
    kr_out_tensor *count = scalar(e, kr_size(node->outputs, 0));
    return kr_tfl_finish(e, builtins[node->attrs.scatter],
                         KR_TENSORS(kr_operand(e, 2), rows, count), NULL);
}

static kr_out_tensor *emit_dims(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *sizes = kr_translate_dims(e, node);
    return node->outputs->dtype == KR_I32 ? sizes : finish(e, KR_TENSORS(sizes), NULL);
}

static kr_out_tensor *emit_iota(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *first = scalar(e, 0), *end = scalar(e, node->attrs.count), *step = scalar(e, 1);
    return finish(e, KR_TENSORS(first, end, step), NULL);
}

/* LiteRT starts a seeded series afresh whenever it prepares the operator, which in a loop may be on
 * every trip; so there it gets no seed. */
static kr_out_tensor *emit_random(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *shape = kr_emit_size_list(e, node->outputs->shape);
    return finish(e, KR_TENSORS(shape),
                  KR_TFL_OPTIONS(KR_FB_LONG(node->graph->owner ? 0 : node->attrs.random.seed)));
}

static kr_out_tensor *emit_nms(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *most = scalar(e, node->attrs.count);
    kr_out_tensor *least = kr_emit_scalar(e, KR_F32, 0);
    return finish(e, KR_TENSORS(kr_operand(e, 0), kr_operand(e, 1), most, kr_operand(e, 2), least),
                  NULL);
}

#define AS(op, emit, builtin) [KR_OP_##op] = {NULL, emit_##emit, KR_TFL_##builtin}

const kr_translation kr_tfl_translations[KR_OP_COUNT] = {
    AS(DIMS, dims, CAST),
    AS(IOTA, iota, RANGE),
    AS(RANDOM_UNIFORM, random, RANDOM_UNIFORM),
    AS(RANDOM_NORMAL, random, RANDOM_STANDARD_NORMAL),
    AS(ABS, plain, ABS),
    AS(NEG, plain, NEG),
    AS(SIGN, plain, SIGN),
    AS(FLOOR, plain, FLOOR),
    AS(CEIL, plain, CEIL),
    AS(ROUND, plain, ROUND),
    AS(SQRT, plain, SQRT),
    AS(RSQRT, plain, RSQRT),
    AS(EXP, plain, EXP),
    AS(LOG, plain, LOG),
    AS(SIN, plain, SIN),
    AS(COS, plain, COS),
    AS(TANH, plain, TANH),
    AS(SIGMOID, plain, LOGISTIC),
    AS(GELU, gelu, GELU),
    AS(GELU_TANH, gelu, GELU),
    AS(HARD_SWISH, plain, HARD_SWISH),
    AS(ELU, plain, ELU),
    AS(NOT, plain, LOGICAL_NOT),
    AS(CLAMP, plain, RELU),
    AS(CAST, plain, CAST),
    AS(BITCAST, plain, BITCAST),
    AS(ADD, arithmetic, ADD),
    AS(SUB, arithmetic, SUB),
    AS(MUL, arithmetic, MUL),
    AS(DIV, arithmetic, DIV),
    AS(MOD, plain, FLOOR_MOD),
    AS(POW, plain, POW),
    AS(MIN, extreme, MINIMUM),
    AS(MAX, extreme, MAXIMUM),
    AS(ATAN2, plain, ATAN2),
    AS(PRELU, prelu, PRELU),
    AS(AND, plain, LOGICAL_AND),
    AS(OR, plain, LOGICAL_OR),
    AS(XOR, plain, BITWISE_XOR),
    AS(EQUAL, plain, EQUAL),
    AS(NOT_EQUAL, plain, NOT_EQUAL),
    AS(LESS, plain, LESS),
    AS(LESS_EQUAL, plain, LESS_EQUAL),
    AS(SELECT, plain, SELECT_V2),
    AS(REDUCE_SUM, reduction, SUM),
    AS(REDUCE_MEAN, reduction, MEAN),
    AS(REDUCE_PROD, reduction, REDUCE_PROD),
    AS(REDUCE_MIN, reduction, REDUCE_MIN),
    AS(REDUCE_MAX, reduction, REDUCE_MAX),
    AS(ARG_MIN, arg_reduction, ARG_MIN),
    AS(ARG_MAX, arg_reduction, ARG_MAX),
    AS(CUMSUM, cumsum, CUMSUM),
    AS(SOFTMAX, softmax, SOFTMAX),
    AS(LOG_SOFTMAX, plain, LOG_SOFTMAX),
    AS(TOP_K, top_k, TOPK_V2),
    AS(MATMUL, matmul, BATCH_MATMUL),
    AS(DENSE, dense, FULLY_CONNECTED),
    AS(CONV, conv, CONV_2D),
    AS(CONV_TRANSPOSE, conv_transpose, TRANSPOSE_CONV),
    AS(MAX_POOL, pool, MAX_POOL_2D),
    AS(AVERAGE_POOL, pool, AVERAGE_POOL_2D),
    AS(RESIZE, resize, RESIZE_BILINEAR),
    AS(RESHAPE, reshape, RESHAPE),
    AS(TRANSPOSE, transpose, TRANSPOSE),
    AS(BROADCAST, broadcast, BROADCAST_TO),
    AS(TILE, with_shape, TILE),
    AS(REVERSE, reverse, REVERSE_V2),
    AS(SLICE, slice, SLICE),
    AS(UPDATE_SLICE, update_slice, DYNAMIC_UPDATE_SLICE),
    AS(CONCAT, along_axis, CONCATENATION),
    AS(PAD, pad, PAD),
    AS(GATHER, gather, GATHER),
    AS(GATHER_ND, plain, GATHER_ND),
    AS(SCATTER_ND, scatter, UNSORTED_SEGMENT_SUM),
    AS(NMS, nms, NON_MAX_SUPPRESSION_V4),
    AS(NONZERO, plain, WHERE),
};

static kr_tfl_builtin builtin_of(kr_op op, kr_dtype dtype)
{
    if (dtype == KR_BOOL && (op == KR_OP_REDUCE_MAX || op == KR_OP_REDUCE_MIN))
        return op == KR_OP_REDUCE_MAX ? KR_TFL_REDUCE_ANY : KR_TFL_REDUCE_ALL;
    return kr_tfl_translations[op].code;
}

kr_tfl_builtin kr_tfl_usual_builtin(kr_op op, kr_dtype dtype)
{
    return kr_tfl_translations[op].translate ? builtin_of(op, dtype) : KR_TFL_BUILTIN_COUNT;
}

kr_tfl_builtin kr_tfl_builtin_for(kr_builder *b, const kr_node *node)
{
    static const kr_tfl_builtin clamps[] = {[KR_TFL_FUSED_RELU] = KR_TFL_RELU,
                                            [KR_TFL_FUSED_RELU_N1_TO_1] = KR_TFL_RELU_N1_TO_1,
                                            [KR_TFL_FUSED_RELU6] = KR_TFL_RELU6};
    if (node->op == KR_OP_CLAMP)
        return clamps[activation_code(&node->attrs.bounds)];
    if (node->op == KR_OP_PRELU && kr_splat_of(b, node->inputs[1], &(double){0}))
        return KR_TFL_LEAKY_RELU;
    if (node->op == KR_OP_RESIZE && node->attrs.resize.filter == KR_NEAREST)
        return KR_TFL_RESIZE_NEAREST_NEIGHBOR;
    return builtin_of(node->op, node->outputs->dtype);
}
