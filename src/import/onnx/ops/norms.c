/* Normalizations. Statistics are never taken in less than float32, whatever stash_type allows. */
#include "formulas/norms.h"
#include "import/onnx/ops/operands.h"

static kr_norm norm_of(kr_onnx_node *node, kr_value *shift)
{
    return (kr_norm){kr_onnx_input(node, 1), shift, kr_onnx_float(node, "epsilon", 1e-5F)};
}

/* Before opset 14, listing the outputs of training is what asks for it. */
static bool is_training(kr_onnx_node *node)
{
    if (kr_onnx_opset(node) < 14 && kr_onnx_output_count(node) > 1)
        return !kr_onnx_int(node, "is_test", 0);
    return kr_onnx_int(node, "training_mode", 0);
}

static void set_running_average(kr_builder *b, kr_onnx_node *node, int output, kr_value *latest)
{
    kr_value *old = kr_onnx_input(node, 2 + output);
    double momentum = kr_onnx_float(node, "momentum", 0.9F);
    kr_value *kept = kr_scale(b, kr_cast(b, old, latest->dtype), momentum);
    kr_value *average = kr_binary_onto(b, KR_OP_ADD, kept, kr_scale(b, latest, 1 - momentum));
    kr_onnx_set_output(node, output, kr_cast(b, average, old->dtype));
}

/* Normalizes by the batch's own statistics. As in ONNX Runtime, the last output is not their
 * variance but its inverse root. */
static void train_batch_norm(kr_builder *b, kr_onnx_node *node, kr_norm norm)
{
    kr_value *input = kr_onnx_input_of_rank(b, node, 2), *x = kr_widen(b, input);
    kr_axes axes = kr_axes_between(0, kr_rank(x)) & ~KR_AXIS(1);
    kr_value *mean = kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes), *centred = kr_sub(b, x, mean);
    kr_value *variance = kr_reduce(b, KR_OP_REDUCE_MEAN, kr_mul(b, centred, centred), axes);
    mean = kr_squeeze(b, mean, axes);
    variance = kr_squeeze(b, variance, axes);
    kr_value *y = kr_batch_norm(b, centred, norm, kr_full(b, x->dtype, mean->shape, 0), variance);
    kr_onnx_set_output(node, 0, kr_cast(b, y, input->dtype));
    set_running_average(b, node, 1, mean);
    set_running_average(b, node, 2, variance);
    kr_onnx_set_output(node, 3, kr_cast(b, mean, input->dtype));
    kr_value *inverse = kr_unary(b, KR_OP_RSQRT, kr_offset(b, variance, norm.epsilon));
    kr_onnx_set_output(node, 4, kr_cast(b, inverse, input->dtype));
}

static void import_batch_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_onnx_has(node, "momentum");
    kr_onnx_has(node, "spatial"); /* the shapes of the parameters tell */
    kr_norm norm = norm_of(node, kr_onnx_input(node, 2));
    kr_value *means = kr_onnx_input(node, 3), *variances = kr_onnx_input(node, 4);
    if (is_training(node)) {
        kr_notify(b->ctx, "a BatchNormalization in training mode uses the statistics of each "
                          "batch; export the model in inference mode if that is not meant");
        train_batch_norm(b, node, norm);
        return;
    }
    kr_onnx_set_output(node, 0, kr_batch_norm(b, x, norm, means, variances));
}

static void import_instance_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_onnx_set_output(node, 0, kr_instance_norm(b, x, norm_of(node, kr_onnx_input(node, 2))));
}

/* Before opset 21, the scale and bias are per group instead of per channel. */
static void import_group_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int64_t groups = kr_onnx_count(b, node, "num_groups");
    kr_onnx_has(node, "stash_type");
    kr_norm norm = norm_of(node, kr_onnx_input(node, 2));
    kr_onnx_set_output(node, 0, kr_group_norm(b, x, norm, groups, kr_onnx_opset(node) < 21));
}

static kr_axes trailing_axes(kr_builder *b, kr_onnx_node *node, const kr_value *x)
{
    return kr_axes_between(kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(x)), kr_rank(x));
}

static void import_layer_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_norm norm = norm_of(node, kr_onnx_optional_input(node, 2));
    kr_axes axes = trailing_axes(b, node, x);
    kr_dtype stash = kr_onnx_dtype(node, "stash_type", KR_F32);
    kr_onnx_set_output(node, 0, kr_layer_norm(b, x, norm, axes));
    if (!kr_onnx_wants_output(node, 1) && !kr_onnx_wants_output(node, 2))
        return;
    x = kr_widen(b, x);
    kr_value *centre = kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
    kr_onnx_set_output(node, 1, kr_cast(b, centre, stash));
    kr_value *inverse = kr_inverse_rms(b, kr_sub(b, x, centre), axes, norm.epsilon);
    kr_onnx_set_output(node, 2, kr_cast(b, inverse, stash));
}

static void import_rms_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_norm norm = norm_of(node, NULL);
    kr_axes axes = trailing_axes(b, node, x);
    kr_onnx_set_output(node, 0, kr_rms_norm(b, x, norm, axes));
    kr_value *inverse = kr_inverse_rms(b, kr_widen(b, x), axes, norm.epsilon);
    kr_onnx_set_output(node, 1, kr_cast(b, inverse, kr_onnx_dtype(node, "stash_type", KR_F32)));
}

static void import_lp_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(x));
    int64_t p = kr_onnx_int(node, "p", 2);
    KR_REQUIRE(b, p == 1 || p == 2, "p must be 1 or 2");
    kr_onnx_set_output(node, 0, kr_lp_normalize(b, x, KR_AXIS(axis), (int)p));
}

/* By default, those of an image's axes that the input has, but for the channels. */
static kr_axes mean_variance_axes(kr_builder *b, kr_onnx_node *node, int rank)
{
    if (!kr_onnx_has(node, "axes")) {
        kr_axes image = kr_axes_between(0, (int)kr_min64(rank, 4));
        return kr_onnx_int(node, "across_channels", 0) ? image : image & ~KR_AXIS(1);
    }
    kr_onnx_ints listed = kr_onnx_int_list(node, "axes");
    return listed.count ? kr_onnx_axes(b, listed, rank) : kr_axes_between(0, rank);
}

/* (x - mean) / (deviation + epsilon): unlike in the others, epsilon is outside the root. */
static void import_mean_variance_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *input = kr_onnx_input(node, 0), *x = kr_widen(b, input);
    kr_axes axes = mean_variance_axes(b, node, kr_rank(x));
    x = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes));
    if (!kr_onnx_int(node, "normalize_variance", 1)) {
        kr_onnx_set_output(node, 0, kr_cast(b, x, input->dtype));
        return;
    }
    const double *within = kr_onnx_options(node)->variance_epsilon;
    double outside = kr_onnx_float(node, "epsilon", 1e-9F);
    kr_value *variance = kr_reduce(b, KR_OP_REDUCE_MEAN, kr_mul(b, x, x), axes);
    kr_value *deviation =
        kr_unary(b, KR_OP_SQRT, within ? kr_offset(b, variance, *within) : variance);
    x = kr_div(b, x, within ? deviation : kr_offset(b, deviation, outside));
    kr_onnx_set_output(node, 0, kr_cast(b, x, input->dtype));
}

static void import_lrn(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_LRN};
    attrs.lrn.size = kr_onnx_count(b, node, "size");
    attrs.lrn.alpha = kr_onnx_float(node, "alpha", 1e-4F);
    attrs.lrn.beta = kr_onnx_float(node, "beta", 0.75F);
    attrs.lrn.bias = kr_onnx_float(node, "bias", 1);
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 1, 1));
}

const kr_onnx_op kr_onnx_norms_ops[] = {
    {"BatchNormalization", import_batch_norm},
    {"GroupNormalization", import_group_norm},
    {"InstanceNormalization", import_instance_norm},
    {"LRN", import_lrn, .limits = "a size over 1024"},
    {"LayerNormalization", import_layer_norm},
    {"LpNormalization", import_lp_norm},
    {"MeanVarianceNormalization", import_mean_variance_norm},
    {"RMSNormalization", import_rms_norm},
    {"SimplifiedLayerNormalization", import_rms_norm}, /* ONNX Runtime's older name for it */
    {0},
};
