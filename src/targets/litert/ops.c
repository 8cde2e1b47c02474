/* Each core op that the target accepts, as a LiteRT operator. Options are listed in the order of
 * their fields. */
#include <math.h>

#include "passes/legalize/image_resize.h"
#include "passes/legalize/windows.h"
#include "targets/common/strided_slice.h"
#include "targets/litert/emitter.h"

enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_RELU_N1_TO_1, ACTIVATION_RELU6 };

int kr_tfl_activation_code(const kr_bounds *activation)
{
    if (!activation)
        return ACTIVATION_NONE;
    return activation->high == INFINITY ? ACTIVATION_RELU
           : activation->high == 6      ? ACTIVATION_RELU6
                                        : ACTIVATION_RELU_N1_TO_1;
}

#define ACTIVATION(e) KR_FB_BYTE(kr_tfl_activation_code((e)->node->activation))

static int scalar(kr_tfl_emitter *e, kr_dim value)
{
    return kr_tfl_sizes(e, KR_SCALAR, &value);
}

/* The first operand and one more. */
static void finish_with(kr_tfl_emitter *e, kr_tfl_builtin builtin, int second,
                        const kr_fb_table *options)
{
    kr_tfl_finish(e, builtin, KR_TFL_LIST(kr_tfl_input(e, 0), second), options);
}

static void emit_plain(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_tfl_finish(e, builtin, e->operands, NULL);
}

static void emit_arithmetic(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_fb_table options = {{ACTIVATION(e)}};
    if (builtin != KR_TFL_MUL && kr_tfl_at(e, kr_tfl_input(e, 0))->dtype == KR_I16)
        options = (kr_fb_table){{ACTIVATION(e), KR_FB_BYTE(false)}}; /* not only powers of two */
    kr_tfl_finish(e, builtin, e->operands, &options);
}

/* Only a NaN in the second operand comes through, so a constant goes first. */
static void emit_extreme(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    int first = kr_constant_of(e->node->inputs[1]) != NULL;
    kr_tfl_finish(e, builtin, KR_TFL_LIST(kr_tfl_input(e, first), kr_tfl_input(e, !first)), NULL);
}

/* Dequantized reals may be just 0, for which XNNPACK's own kernel gives NaN. */
static void emit_rsqrt(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    static const float one = 1;
    if (e->node->arithmetic || !kr_producer_if(e->node->inputs[0], KR_OP_DEQUANTIZE)) {
        emit_plain(e, builtin);
        return;
    }
    int root = kr_tfl_new_tensor(e, KR_F32, e->node->outputs->shape);
    kr_tfl_add(e, KR_TFL_SQRT, e->operands, KR_TFL_LIST(root), NULL);
    int unit = kr_tfl_constant(e, kr_constant_view(e->arena, KR_F32, KR_SCALAR, &one, NULL));
    kr_tfl_finish(e, KR_TFL_DIV, KR_TFL_LIST(unit, root), KR_TFL_OPTIONS(ACTIVATION(e)));
}

static void emit_gelu(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_tfl_finish(e, builtin, e->operands,
                  KR_TFL_OPTIONS(KR_FB_BYTE(e->node->op == KR_OP_GELU_TANH)));
}

static kr_tfl_builtin clamp_to(const kr_bounds *bounds)
{
    int code = kr_tfl_activation_code(bounds);
    return code == ACTIVATION_RELU    ? KR_TFL_RELU
           : code == ACTIVATION_RELU6 ? KR_TFL_RELU6
                                      : KR_TFL_RELU_N1_TO_1;
}

static void emit_prelu(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_node *node = e->node;
    double slope;
    if (kr_splat_of(e->builder, node->inputs[1], &slope))
        kr_tfl_finish(e, builtin, KR_TFL_LIST(kr_tfl_input(e, 0)),
                      KR_TFL_OPTIONS(KR_FB_FLOAT((float)slope)));
    else
        emit_plain(e, builtin);
}

static int axis_list(kr_tfl_emitter *e, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return kr_tfl_size_list(e, list);
}

static void emit_reduction(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    finish_with(e, builtin, axis_list(e, e->node->attrs.axes), KR_TFL_OPTIONS(KR_FB_BYTE(true)));
}

/* LiteRT drops the axis. */
static void emit_arg_reduction(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_node *node = e->node;
    int axis = scalar(e, node->attrs.axis);
    int indices = kr_tfl_new_tensor(
        e, KR_I32, kr_shape_without(node->outputs->shape, KR_AXIS(node->attrs.axis)));
    kr_tfl_add(e, builtin, KR_TFL_LIST(kr_tfl_input(e, 0), axis), KR_TFL_LIST(indices),
               KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_type_code(KR_I32))));
    kr_tfl_reshape(e, indices, kr_tfl_tensor_of(e, node->outputs));
}

static void emit_cumsum(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_attrs *attrs = &e->node->attrs;
    finish_with(
        e, builtin, scalar(e, attrs->cumsum.axis),
        KR_TFL_OPTIONS(KR_FB_BYTE(attrs->cumsum.exclusive), KR_FB_BYTE(attrs->cumsum.reverse)));
}

static void emit_softmax(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_tfl_finish(e, builtin, e->operands, KR_TFL_OPTIONS(KR_FB_FLOAT(1)));
}

static void emit_top_k(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    finish_with(e, builtin, scalar(e, e->node->attrs.count), NULL);
}

static void emit_matmul(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_attrs *attrs = &e->node->attrs;
    kr_tfl_finish(e, builtin, e->operands,
                  KR_TFL_OPTIONS(KR_FB_BYTE(attrs->matmul.transpose_lhs),
                                 KR_FB_BYTE(attrs->matmul.transpose_rhs)));
}

/* The builtin kernel for blocks forgets the activation. XNNPACK fuses a separate one again. */
static void emit_dense(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_node *node = e->node;
    const kr_tfl_quantization *weights = kr_tfl_at(e, kr_tfl_input(e, 1))->quantization;
    bool clamps_apart = node->activation && weights && weights->block_size;
    kr_fb_table options = {{
        KR_FB_BYTE(kr_tfl_activation_code(clamps_apart ? NULL : node->activation)),
        {0},
        KR_FB_BYTE(kr_rank(node->outputs) != 2),
        {node->arithmetic == KR_HYBRID, true}, /* its input is rounded with a zero of its own */
    }};
    int product = clamps_apart ? kr_tfl_new_tensor(e, KR_F32, node->outputs->shape)
                               : kr_tfl_tensor_of(e, node->outputs);
    kr_tfl_add(e, builtin, e->operands, KR_TFL_LIST(product), &options);
    if (clamps_apart)
        kr_tfl_finish(e, clamp_to(node->activation), KR_TFL_LIST(product), NULL);
}

/* Widths come before heights. */
#define PAIR(pair) KR_FB_INT((pair)[1]), KR_FB_INT((pair)[0])
#define PADDING_AND_STRIDES(e)                                                                     \
    KR_FB_BYTE(kr_classify_padding((e)->builder->dims, (e)->node) == KR_PADDING_SAME               \
                   ? KR_TFL_PADDING_SAME                                                           \
                   : KR_TFL_PADDING_VALID),                                                        \
        PAIR((e)->node->attrs.window.stride)

static void emit_conv(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_conv_attrs *conv = &e->node->attrs.conv;
    if (kr_is_depthwise(e->node))
        kr_tfl_finish(e, KR_TFL_DEPTHWISE_CONV_2D, e->operands,
                      KR_TFL_OPTIONS(PADDING_AND_STRIDES(e),
                                     KR_FB_INT(kr_size(e->node->outputs, 3) / conv->groups),
                                     ACTIVATION(e), PAIR(conv->window.dilation)));
    else
        kr_tfl_finish(
            e, builtin, e->operands,
            KR_TFL_OPTIONS(PADDING_AND_STRIDES(e), ACTIVATION(e), PAIR(conv->window.dilation)));
}

static void emit_conv_transpose(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    int shape = kr_tfl_size_list(e, e->node->outputs->shape);
    kr_tfl_finish(e, builtin,
                  KR_TFL_LIST(shape, kr_tfl_input(e, 1), kr_tfl_input(e, 0), kr_tfl_input(e, 2)),
                  KR_TFL_OPTIONS(PADDING_AND_STRIDES(e), ACTIVATION(e)));
}

static void emit_pool(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_tfl_finish(
        e, builtin, e->operands,
        KR_TFL_OPTIONS(PADDING_AND_STRIDES(e), PAIR(e->node->attrs.window.size), ACTIVATION(e)));
}

static void emit_resize(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_image_grid grid = kr_image_resize_grid(e->builder->dims, e->node);
    bool corners = grid == KR_IMAGE_ALIGN_CORNERS, centres = grid == KR_IMAGE_HALF_PIXEL;
    int size = kr_tfl_size_list(e, kr_shape_between(e->node->outputs->shape, 1, 3));
    if (e->node->attrs.resize.filter == KR_NEAREST)
        finish_with(e, builtin, size, KR_TFL_OPTIONS(KR_FB_BYTE(corners), KR_FB_BYTE(centres)));
    else
        finish_with(e, builtin, size,
                    KR_TFL_OPTIONS({0}, {0}, KR_FB_BYTE(corners), KR_FB_BYTE(centres)));
}

static void emit_reshape(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    (void)builtin;
    kr_tfl_reshape(e, kr_tfl_input(e, 0), kr_tfl_tensor_of(e, e->node->outputs));
}

static void emit_transpose(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_shape list = {e->node->attrs.perm.rank};
    for (int i = 0; i < list.rank; i++)
        list.dims[i] = e->node->attrs.perm.axes[i];
    finish_with(e, builtin, kr_tfl_size_list(e, list), NULL);
}

static void emit_with_shape(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    finish_with(e, builtin, kr_tfl_size_list(e, e->node->attrs.shape), NULL);
}

static void emit_reverse(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    finish_with(e, builtin, axis_list(e, e->node->attrs.axes), NULL);
}

static void emit_slice(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_value *x = e->node->inputs[0];
    kr_shape start = e->node->attrs.slice.start, size = e->node->attrs.slice.size;
    kr_shape step = e->node->attrs.slice.step;
    if (kr_shape_is_static(start) && kr_shape_is_static(size) && kr_shape_is_all(step, 1) &&
        kr_shape_is_static(x->shape)) {
        int starts = kr_tfl_size_list(e, start), sizes = kr_tfl_size_list(e, size);
        kr_tfl_finish(e, builtin, KR_TFL_LIST(kr_tfl_input(e, 0), starts, sizes), NULL);
        return;
    }
    kr_strided_slice bounds = kr_as_strided_slice(e->builder->dims, e->node);
    int starts = kr_tfl_size_list(e, bounds.start), ends = kr_tfl_size_list(e, bounds.end);
    int steps = kr_tfl_size_list(e, step);
    kr_tfl_finish(e, KR_TFL_STRIDED_SLICE, KR_TFL_LIST(kr_tfl_input(e, 0), starts, ends, steps),
                  KR_TFL_OPTIONS(KR_FB_INT(0), KR_FB_INT(bounds.open_ends)));
}

static void emit_along_axis(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    kr_tfl_finish(e, builtin, e->operands, KR_TFL_OPTIONS(KR_FB_INT(e->node->attrs.axis)));
}

static void emit_pad(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_node *node = e->node;
    kr_dim amounts[KR_MAX_RANK][2];
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        amounts[axis][0] = node->attrs.pad.before.dims[axis];
        amounts[axis][1] = node->attrs.pad.after.dims[axis];
    }
    int table = kr_tfl_sizes(e, KR_SHAPE(kr_rank(node->outputs), 2), (const kr_dim *)amounts);
    if (kr_is_splat(e->builder, node->inputs[1], kr_tfl_label_of(e, node->outputs).zero))
        finish_with(e, builtin, table, NULL);
    else
        kr_tfl_finish(e, KR_TFL_PADV2, KR_TFL_LIST(kr_tfl_input(e, 0), table, kr_tfl_input(e, 1)),
                      NULL);
}

/* The data is known to be the identity, from which a segment reduction starts by itself. */
static void emit_scatter(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    static const kr_tfl_builtin others[] = {[KR_SCATTER_MUL] = KR_TFL_UNSORTED_SEGMENT_PROD,
                                            [KR_SCATTER_MIN] = KR_TFL_UNSORTED_SEGMENT_MIN,
                                            [KR_SCATTER_MAX] = KR_TFL_UNSORTED_SEGMENT_MAX};
    const kr_node *node = e->node;
    int rows = kr_tfl_new_tensor(e, KR_I32, KR_SHAPE(kr_size(node->inputs[1], 0)));
    kr_tfl_reshape(e, kr_tfl_input(e, 1), rows);
    int count = scalar(e, kr_size(node->outputs, 0));
    kr_tfl_finish(e, node->attrs.scatter == KR_SCATTER_ADD ? builtin : others[node->attrs.scatter],
                  KR_TFL_LIST(kr_tfl_input(e, 2), rows, count), NULL);
}

static void emit_dims(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_value *result = e->node->outputs;
    int sizes = kr_tfl_sizes(e, result->shape, (const kr_dim *)e->node->attrs.dims.elements->bytes);
    if (result->dtype == KR_I32)
        e->tensors[result->id] = sizes + 1;
    else
        kr_tfl_finish(e, builtin, KR_TFL_LIST(sizes), NULL);
}

static void emit_iota(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    int first = scalar(e, 0), end = scalar(e, e->node->attrs.count), step = scalar(e, 1);
    kr_tfl_finish(e, builtin, KR_TFL_LIST(first, end, step), NULL);
}

/* LiteRT starts a seeded series afresh whenever it prepares the operator, which in a loop may be on
 * every trip; so there it gets no seed. */
static void emit_random(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    const kr_node *node = e->node;
    int shape = kr_tfl_size_list(e, node->outputs->shape);
    kr_tfl_finish(e, builtin, KR_TFL_LIST(shape),
                  KR_TFL_OPTIONS(KR_FB_LONG(node->graph->owner ? 0 : node->attrs.random.seed)));
}

static void emit_nms(kr_tfl_emitter *e, kr_tfl_builtin builtin)
{
    static const float zero = 0;
    int most = scalar(e, e->node->attrs.count);
    int least = kr_tfl_constant(e, kr_constant_view(e->arena, KR_F32, KR_SCALAR, &zero, NULL));
    kr_tfl_finish(
        e, builtin,
        KR_TFL_LIST(kr_tfl_input(e, 0), kr_tfl_input(e, 1), most, kr_tfl_input(e, 2), least), NULL);
}

#define AS(op, emit, builtin) [KR_OP_##op] = {emit_##emit, KR_TFL_##builtin}

static const struct {
    void (*emit)(kr_tfl_emitter *e, kr_tfl_builtin builtin);
    kr_tfl_builtin builtin;
} translations[KR_OP_COUNT] = {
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
    AS(RSQRT, rsqrt, RSQRT),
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
    AS(BROADCAST, with_shape, BROADCAST_TO),
    AS(TILE, with_shape, TILE),
    AS(REVERSE, reverse, REVERSE_V2),
    AS(SLICE, slice, SLICE),
    AS(CONCAT, along_axis, CONCATENATION),
    AS(PAD, pad, PAD),
    AS(GATHER, along_axis, GATHER),
    AS(GATHER_ND, plain, GATHER_ND),
    AS(SCATTER_ND, scatter, UNSORTED_SEGMENT_SUM),
    AS(NMS, nms, NON_MAX_SUPPRESSION_V4),
    AS(NONZERO, plain, WHERE),
};

kr_tfl_builtin kr_tfl_usual_builtin(kr_op op, kr_dtype dtype)
{
    if (dtype == KR_BOOL && (op == KR_OP_REDUCE_MAX || op == KR_OP_REDUCE_MIN))
        return op == KR_OP_REDUCE_MAX ? KR_TFL_REDUCE_ANY : KR_TFL_REDUCE_ALL;
    return translations[op].emit ? translations[op].builtin : KR_TFL_BUILTIN_COUNT;
}

kr_tfl_builtin kr_tfl_builtin_for(kr_builder *b, const kr_node *node)
{
    if (node->op == KR_OP_CLAMP)
        return clamp_to(&node->attrs.bounds);
    if (node->op == KR_OP_PRELU && kr_splat_of(b, node->inputs[1], &(double){0}))
        return KR_TFL_LEAKY_RELU;
    if (node->op == KR_OP_RESIZE && node->attrs.resize.filter == KR_NEAREST)
        return KR_TFL_RESIZE_NEAREST_NEIGHBOR;
    return kr_tfl_usual_builtin(node->op, node->outputs->dtype);
}

void kr_tfl_emit_node(kr_tfl_emitter *e)
{
    kr_op op = e->node->op;
    if (e->node->regions[0])
        kr_tfl_emit_control(e);
    else if (translations[op].emit)
        translations[op].emit(e, kr_tfl_builtin_for(e->builder, e->node));
    else
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "%s is accepted but has no translation",
                kr_ops[op].name);
}
