/* The ops and forms that an Ethos-U takes. Vela leaves any other to the CPU beside it. */
#include "targets/litert/profiles/ethos_u.h"

#include "passes/legalize/forms.h"
#include "passes/legalize/image_resize.h"
#include "passes/legalize/windows.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"

enum {
    MAX_RANK = 4,
    MAX_POOL_HEIGHT = 256,
    MAX_PADDED_AVERAGE = 8,
    MAX_ARG_AXIS = 127,
    MAX_ELEMENTS = 1 << 26, /* a larger tensor would be cut into thousands of pieces */
};

const char kr_ethos_long_stride[] = "its stride is over 3";
const char kr_ethos_long_mean[] = "it has too many terms";
const char kr_ethos_misplaced_axes[] = "it does not work along these axes";
const char kr_ethos_too_large[] = "its axes are too long";
const char kr_ethos_constant_factor[] = "one matrix is constant";

/* Symbolic sizes are reported once, by the pass that requires static ones. */
static bool is_static(const kr_node *node)
{
    return kr_shape_is_static(node->inputs[0]->shape) && kr_shape_is_static(node->outputs->shape);
}

/* Vela counts axes from the last: channels are -1, width -2, height -3, and the rest batches. */
static int64_t size_from_end(const kr_value *x, int axis)
{
    return -axis <= kr_rank(x) ? kr_size(x, axis) : 1;
}

static bool has_batches(const kr_value *x)
{
    return kr_rank(x) > 3 && !kr_shape_is_all(kr_shape_between(x->shape, 0, kr_rank(x) - 3), 1);
}

/* ---- Windows ---- */

/* Whether the op may be gone by the time that Vela looks at its neighbours. */
static bool may_vanish(const kr_node *node)
{
    return node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE || node->op == KR_OP_SLICE ||
           node->op == KR_OP_QUANTIZE || node->op == KR_OP_DEQUANTIZE;
}

static bool follows_pad(const kr_node *node)
{
    const kr_node *maker = node->inputs[0]->node;
    while (may_vanish(maker))
        maker = maker->inputs[0]->node;
    return maker->op == KR_OP_PAD;
}

/* Vela unrolls a long stride, if the window is a plain one without padding. It first folds a pad
 * into the convolution after it, and then fails. */
static const char *check_stride(kr_builder *b, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    if (kr_max64(w->stride[0], w->stride[1]) <= KR_ETHOS_MAX_STRIDE)
        return NULL;
    bool is_padded = kr_classify_padding(b->dims, node) != KR_PADDING_VALID;
    if (node->op != KR_OP_CONV)
        return is_padded ? kr_lacks_padding : NULL;
    bool is_plain = node->attrs.conv.groups == 1 && w->dilation[0] == 1 && w->dilation[1] == 1;
    return is_plain && !is_padded && !follows_pad(node) ? NULL : kr_ethos_long_stride;
}

static const char *check_conv(kr_builder *b, const kr_node *node)
{
    const char *objection = kr_check_image_window(b, node);
    return objection ? objection : check_stride(b, node);
}

static const char *check_conv_transpose(kr_builder *b, const kr_node *node)
{
    const char *objection = kr_check_image_window(b, node);
    if (objection || !is_static(node))
        return objection;
    const kr_window *w = &node->attrs.window;
    bool is_valid = kr_classify_padding(b->dims, node) == KR_PADDING_VALID;
    for (int i = 0; i < 2; i++) {
        int64_t size = kr_size(node->inputs[0], 1 + i);
        bool is_line = size == 1 && w->size[i] == 1;
        if (w->stride[i] > 2 || (w->stride[i] < w->stride[1 - i] && !is_line))
            return "its strides are not both 1 or both 2";
        int64_t overhang = is_valid ? kr_max64(w->size[i] - w->stride[i], 0) : 0;
        if (kr_size(node->outputs, 1 + i) != size * w->stride[i] + overhang)
            return "its result has an unusual size";
    }
    return NULL;
}

static const char *check_pool(kr_builder *b, const kr_node *node)
{
    const int64_t *size = node->attrs.window.size;
    const char *objection = kr_check_image_window(b, node);
    if (objection)
        return objection;
    if (node->op == KR_OP_AVERAGE_POOL && kr_max64(size[0], size[1]) > MAX_PADDED_AVERAGE &&
        kr_classify_padding(b->dims, node) != KR_PADDING_VALID)
        return kr_lacks_padding;
    if (size[0] > MAX_POOL_HEIGHT || size[1] > KR_ETHOS_MAX_SIZE / size[0])
        return "its window is over 256 high, or has over 65,536 elements";
    return check_stride(b, node);
}

static bool enlarges_by(const kr_node *node, int axis, int corners, int64_t factor)
{
    return kr_size(node->outputs, axis) - corners ==
           factor * (kr_size(node->inputs[0], axis) - corners);
}

/* Vela has an op write straight into the concatenation or pad after it. */
static bool lands_in_batches(const kr_value *x)
{
    KR_FOR_USES (use, x) {
        const kr_node *user = use->user;
        bool joins =
            user->op == KR_OP_CONCAT || user->op == KR_OP_PAD || user->op == KR_OP_BROADCAST;
        if ((joins && has_batches(user->outputs)) ||
            (may_vanish(user) && lands_in_batches(user->outputs)))
            return true;
    }
    return false;
}

/* Vela's own list allows batches, and nearest with aligned corners, but it fails on them. */
static const char *check_resize(kr_builder *b, const kr_node *node)
{
    const char *objection = kr_check_image_resize(b, node);
    if (objection || !is_static(node))
        return objection;
    kr_image_grid grid = kr_image_resize_grid(b->dims, node);
    int corners = grid == KR_IMAGE_ALIGN_CORNERS;
    bool blends = node->attrs.resize.filter == KR_LINEAR;
    if (corners && !blends)
        return "it picks elements with aligned corners";
    if (has_batches(node->outputs) || lands_in_batches(node->outputs))
        return "its result is a batch, or part of one";
    int greatest = blends && grid == KR_IMAGE_HALF_PIXEL ? 2 : 8;
    for (int factor = 2; factor <= greatest; factor *= 2)
        if (enlarges_by(node, 1, corners, factor) && enlarges_by(node, 2, corners, factor))
            return NULL;
    return "it does not enlarge both axes 2, 4 or 8 times";
}

/* ---- Along axes ---- */

static const char *check_kept_axes(kr_builder *b, const kr_node *node)
{
    (void)b;
    for (int axis = 0; axis < kr_rank(node->outputs) && is_static(node); axis++)
        if (kr_size(node->outputs, axis) > KR_ETHOS_MAX_SIZE)
            return kr_ethos_too_large;
    return NULL;
}

static const char *check_mean(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    if (!is_static(node))
        return NULL;
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_has_axis(node->attrs.axes, axis) && kr_size(x, axis) > KR_ETHOS_MAX_MEAN_AXIS)
            return kr_ethos_long_mean;
    int64_t most = node->arithmetic
                       ? INT64_MAX /* the integer kernel's own check has passed */
                       : kr_max64(KR_ETHOS_MAX_SIZE, b->module->rounding.max_whole_sum);
    if (kr_static_count(kr_shape_without(x->shape, ~node->attrs.axes)) > most)
        return kr_ethos_long_mean;
    bool is_solid =
        size_from_end(x, -1) > 1 && size_from_end(x, -2) > 1 && size_from_end(x, -3) > 1;
    return has_batches(x) || (is_solid && kr_has_axis(node->attrs.axes, kr_rank(x) - 1))
               ? kr_ethos_misplaced_axes
               : check_kept_axes(b, node);
}

static const char *check_arg_max(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    if (!kr_dim_at_most(b->dims, kr_size(x, node->attrs.axis), MAX_ARG_AXIS))
        return "it chooses among more than 127 elements";
    bool is_misplaced = kr_rank(x) == 1 || has_batches(x) || kr_check_last_axis(b, node);
    return is_misplaced ? kr_ethos_misplaced_axes : check_kept_axes(b, node);
}

static const char *check_softmax(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    const char *objection = kr_check_last_axis(b, node);
    if (objection || !is_static(node))
        return objection;
    return size_from_end(x, -2) * size_from_end(x, -3) > KR_ETHOS_MAX_SIZE ? kr_ethos_too_large
                                                                           : NULL;
}

/* The device has no matrix product, so Vela spells one out; a layer is far cheaper. */
static const char *check_matmul(kr_builder *b, const kr_node *node)
{
    (void)b;
    if (node->outputs->dtype != KR_F32) /* there is no layer for plain integers */
        return NULL;
    for (int i = 0; i < 2; i++) {
        const kr_value *x = node->inputs[i];
        if (kr_constant_of(x) && kr_shape_is_all(kr_shape_between(x->shape, 0, kr_rank(x) - 2), 1))
            return kr_ethos_constant_factor;
    }
    return NULL;
}

/* ---- Moving ---- */

kr_axes kr_ethos_unstrided_axes(const kr_node *slice)
{
    kr_shape step = slice->attrs.slice.step;
    kr_axes image = step.rank < 3 ? 0 : kr_axes_between(step.rank - 3, step.rank - 1);
    return kr_axes_between(0, step.rank) & ~kr_unit_axes(step) & ~image;
}

static const char *check_slice(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_ethos_unstrided_axes(node) ? kr_ethos_misplaced_axes : NULL;
}

/* Vela swaps two axes at a time, with all the others as one. */
static const char *check_transpose(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_shape shape = node->inputs[0]->shape;
    if (!is_static(node))
        return NULL;
    bool is_image = !has_batches(node->inputs[0]);
    for (int axis = 0; axis < shape.rank - 3; axis++)
        is_image &= node->attrs.perm.axes[axis] == axis;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] > KR_ETHOS_MAX_SIZE)
            return kr_ethos_too_large;
        for (int j = 0; j < i && !is_image; j++)
            if (kr_static_count(kr_shape_without(shape, KR_AXIS(i) | KR_AXIS(j))) >
                KR_ETHOS_MAX_SIZE)
                return kr_ethos_too_large;
    }
    return NULL;
}

/* ---- The declaration ---- */

static void require_integers(kr_context *ctx, const kr_quantize_options *options)
{
    if (options->scheme && !kr_is_calibrated(options->scheme))
        kr_fail(ctx, KR_BAD_USAGE,
                "Ethos-U has no floats, and this --quantize scheme changes only weights\n"
                "use --quantize int8 --calibration DATA --io-type int8");
    if (options->scheme && !kr_exposes_codes(options))
        kr_fail(ctx, KR_BAD_USAGE,
                "Ethos-U has no floats, not even for inputs and outputs\nadd --io-type %s",
                options->scheme == KR_SCHEME_INT8 ? "int8" : "int16");
    if (options->kept_float.count)
        kr_fail(ctx, KR_BAD_USAGE,
                "Ethos-U has no floats, which --keep-float asks for\n"
                "use --min-snr instead, which gives the costliest layers 16 bits");
}

static void narrow_ops(kr_op_support *ops)
{
    /* These may have lowerings. The rest of what it lacks is refused for staying float. */
    static const kr_op absent[] = {
        KR_OP_NEG,         KR_OP_DIV,     KR_OP_POW,    KR_OP_SQRT,
        KR_OP_REDUCE_PROD, KR_OP_ARG_MIN, KR_OP_CUMSUM, KR_OP_LOG_SOFTMAX,
        KR_OP_BROADCAST,   KR_OP_REVERSE, KR_OP_GATHER, KR_OP_GATHER_ND,
    };
    for (int i = 0; i < KR_COUNT_OF(absent); i++)
        ops[absent[i]] = (kr_op_support){0};
    ops[KR_OP_CONV].check = check_conv;
    ops[KR_OP_CONV_TRANSPOSE].check = check_conv_transpose;
    ops[KR_OP_MAX_POOL].check = ops[KR_OP_AVERAGE_POOL].check = check_pool;
    ops[KR_OP_RESIZE].check = check_resize;
    ops[KR_OP_REDUCE_MEAN].check = check_mean;
    ops[KR_OP_ARG_MAX].check = check_arg_max;
    ops[KR_OP_SOFTMAX].check = check_softmax;
    ops[KR_OP_MATMUL].check = check_matmul;
    ops[KR_OP_SLICE].check = check_slice;
    ops[KR_OP_TRANSPOSE].check = check_transpose;
    ops[KR_OP_REDUCE_SUM].check = ops[KR_OP_REDUCE_MAX].check = check_kept_axes;
    ops[KR_OP_REDUCE_MIN] = (kr_op_support){0}; /* Vela crashes on that of some reshaped outputs */
    ops[KR_OP_RSQRT].check = NULL;              /* it is about XNNPACK's floats */
}

/* Conversions and rearrangements keep LiteRT's ranks. */
static void narrow_types(kr_op_support *ops)
{
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        if (op == KR_OP_CAST || op == KR_OP_QUANTIZE || op == KR_OP_DEQUANTIZE)
            continue;
        ops[op].dtypes &= ~KR_ONLY(KR_I64);
        if (op != KR_OP_RESHAPE && op != KR_OP_TRANSPOSE)
            ops[op].max_rank = ops[op].max_broadcast_rank = MAX_RANK;
    }
    ops[KR_OP_CAST].max_rank = KR_MAX_RANK; /* a reshape of int64 is itself put between casts */
}

static void narrow(kr_device *device)
{
    require_integers(device->arena->ctx, &device->passes->quantize);
    kr_target *target = &device->target;
    target->needs_static_shapes = true;
    target->max_elements = MAX_ELEMENTS;
    narrow_ops(device->ops);
    narrow_types(device->ops);
    device->integer_ops[KR_OP_HARD_SWISH].slow_dtypes = 0;
    device->integer_ops[KR_OP_MATMUL].dtypes = KR_ONLY(KR_I8);
    device->integer_ops[KR_OP_GELU].dtypes &= ~KR_ONLY(KR_I16);
    device->integer_ops[KR_OP_GELU_TANH].dtypes &= ~KR_ONLY(KR_I16);
    kr_prefer_lowerings(device, kr_int32_lowerings);
    kr_prefer_lowerings(device, kr_ethos_lowerings);
}

const kr_profile kr_profile_ethos_u = {"ethos-u", "Ethos-U", narrow, kr_ethos_audit,
                                       .lacks_floats = true};
