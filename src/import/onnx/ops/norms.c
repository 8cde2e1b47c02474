/* Normalizations. Statistics are never taken in less than float32, whatever stash_type allows. */
#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/operands.h"

enum { MAX_LRN_SIZE = 1024 };

static double epsilon_of(kr_onnx_node *node)
{
    return kr_onnx_float(node, "epsilon", 1e-5F);
}

static kr_value *mean(kr_builder *b, kr_value *x, kr_axes axes)
{
    return kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
}

static kr_value *mean_square(kr_builder *b, kr_value *x, kr_axes axes)
{
    return mean(b, kr_mul(b, x, x), axes);
}

/* An input whose axes line up with those of x from the channels on. */
static kr_value *channel_input(kr_builder *b, kr_onnx_node *node, int index, const kr_value *x)
{
    kr_value *operand = kr_onnx_input(node, index);
    int missing = kr_rank(x) - 1 - kr_rank(operand);
    KR_REQUIRE(b, kr_rank(operand) >= 1 && missing >= 0,
               "input %d must have a value for each channel", index);
    kr_same_size(b->dims, kr_size(operand, 0), "the length of a parameter", kr_size(x, 1),
                 "the channels");
    operand =
        kr_reshape(b, operand, kr_shape_join(b->ctx, operand->shape, kr_shape_filled(missing, 1)));
    return kr_cast(b, operand, x->dtype);
}

static kr_value *scale_and_shift(kr_builder *b, kr_value *x, kr_value *scale, kr_value *shift)
{
    x = kr_onnx_apply(b, KR_OP_MUL, x, scale);
    return shift ? kr_onnx_apply(b, KR_OP_ADD, x, shift) : x;
}

static kr_value *scale_channels(kr_builder *b, kr_onnx_node *node, kr_value *x)
{
    kr_value *scale = channel_input(b, node, 1, x);
    return scale_and_shift(b, x, scale, channel_input(b, node, 2, x));
}

static void import_batch_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *input = kr_onnx_input_of_rank(b, node, 1), *x = kr_onnx_widen(b, input);
    kr_onnx_has(node, "momentum");
    kr_onnx_has(node, "spatial"); /* the shapes of the parameters tell */
    if (kr_onnx_int(node, "training_mode", 0) || kr_onnx_wants_output(node, 1))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it is in training mode\nexport the model in inference mode");
    if (kr_rank(x) == 1)
        x = kr_unsqueeze(b, x, 1);

    kr_value *deviation =
        kr_unary(b, KR_OP_SQRT, kr_offset(b, channel_input(b, node, 4, x), epsilon_of(node)));
    kr_value *scale = kr_div(b, channel_input(b, node, 1, x), deviation);
    kr_value *scaled_mean = kr_mul(b, channel_input(b, node, 3, x), scale);
    kr_value *shift = kr_sub(b, channel_input(b, node, 2, x), scaled_mean);
    kr_value *y = kr_cast(b, scale_and_shift(b, x, scale, shift), input->dtype);
    kr_onnx_set_output(node, 0, kr_rank(input) == 1 ? kr_squeeze(b, y, KR_AXIS(1)) : y);
}

static void import_instance_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 3);
    x = kr_normalize(b, x, kr_axes_between(2, kr_rank(x)), epsilon_of(node));
    kr_onnx_set_output(node, 0, scale_channels(b, node, x));
}

/* Before opset 21, the scale and bias are per group instead of per channel. */
static void import_group_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    int64_t groups = kr_onnx_count(b, node, "num_groups");
    kr_onnx_has(node, "stash_type");
    kr_value *y =
        kr_split_axis(b, x, 1, KR_SHAPE(groups, kr_dim_floor_div(b->dims, kr_size(x, 1), groups)));
    y = kr_normalize(b, y, kr_axes_between(2, kr_rank(y)), epsilon_of(node));
    if (kr_onnx_opset(node) < 21)
        y = kr_reshape(b, scale_channels(b, node, y), x->shape);
    else
        y = scale_channels(b, node, kr_reshape(b, y, x->shape));
    kr_onnx_set_output(node, 0, y);
}

static kr_axes trailing_axes(kr_builder *b, kr_onnx_node *node, const kr_value *x)
{
    return kr_axes_between(kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(x)), kr_rank(x));
}

kr_value *kr_inverse_rms(kr_builder *b, kr_value *x, kr_axes axes, double epsilon)
{
    return kr_unary(b, KR_OP_RSQRT, kr_offset(b, mean_square(b, x, axes), epsilon));
}

static void import_layer_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *scale = kr_onnx_input(node, 1);
    kr_axes axes = trailing_axes(b, node, x);
    kr_dtype stash = kr_onnx_dtype(node, "stash_type", KR_F32);
    kr_value *y = kr_normalize(b, x, axes, epsilon_of(node));
    kr_onnx_set_output(node, 0, scale_and_shift(b, y, scale, kr_onnx_optional_input(node, 2)));
    if (!kr_onnx_wants_output(node, 1) && !kr_onnx_wants_output(node, 2))
        return;
    x = kr_onnx_widen(b, x);
    kr_value *centre = mean(b, x, axes);
    kr_onnx_set_output(node, 1, kr_cast(b, centre, stash));
    kr_value *inverse = kr_inverse_rms(b, kr_sub(b, x, centre), axes, epsilon_of(node));
    kr_onnx_set_output(node, 2, kr_cast(b, inverse, stash));
}

static void import_rms_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_widen(b, kr_onnx_input(node, 0)), *scale = kr_onnx_input(node, 1);
    kr_value *inverse = kr_inverse_rms(b, x, trailing_axes(b, node, x), epsilon_of(node));
    kr_value *y = kr_cast(b, kr_mul(b, x, inverse), scale->dtype);
    kr_onnx_set_output(node, 0, scale_and_shift(b, y, scale, NULL));
    kr_onnx_set_output(node, 1, kr_cast(b, inverse, kr_onnx_dtype(node, "stash_type", KR_F32)));
}

/* Where the norm is 0, so is the result. */
static void import_lp_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *input = kr_onnx_input(node, 0), *x = kr_onnx_widen(b, input);
    kr_axes axis = KR_AXIS(kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(x)));
    int64_t p = kr_onnx_int(node, "p", 2);
    KR_REQUIRE(b, p == 1 || p == 2, "p must be 1 or 2");
    kr_value *norm =
        kr_reduce(b, KR_OP_REDUCE_SUM, p == 1 ? kr_unary(b, KR_OP_ABS, x) : kr_mul(b, x, x), axis);
    if (p == 2)
        norm = kr_unary(b, KR_OP_SQRT, norm);
    kr_value *zero = kr_binary_scalar(b, KR_OP_EQUAL, norm, 0);
    norm = kr_select(b, zero, kr_scalar(b, x->dtype, kr_dtype_highest(x->dtype)), norm);
    kr_onnx_set_output(node, 0, kr_cast(b, kr_div(b, x, norm), input->dtype));
}

/* (x - mean) / (deviation + epsilon): unlike in the others, epsilon is outside the root. */
static void import_mean_variance_norm(kr_builder *b, kr_onnx_node *node)
{
    static const int64_t all_but_channels[] = {0, 2, 3};
    kr_value *input = kr_onnx_input(node, 0), *x = kr_onnx_widen(b, input);
    kr_onnx_ints listed = kr_onnx_has(node, "axes") ? kr_onnx_int_list(node, "axes")
                                                    : (kr_onnx_ints){3, all_but_channels};
    kr_axes axes =
        listed.count ? kr_onnx_axes(b, listed, kr_rank(x)) : kr_axes_between(0, kr_rank(x));
    x = kr_sub(b, x, mean(b, x, axes));
    const double *within = kr_onnx_options(node)->variance_epsilon;
    double outside = kr_onnx_float(node, "epsilon", 1e-9F);
    kr_value *variance = mean_square(b, x, axes);
    kr_value *deviation =
        kr_unary(b, KR_OP_SQRT, within ? kr_offset(b, variance, *within) : variance);
    x = kr_div(b, x, within ? deviation : kr_offset(b, deviation, outside));
    kr_onnx_set_output(node, 0, kr_cast(b, x, input->dtype));
}

/* The sum over `size` neighbouring channels. Slices suit any layout, where a pool would not. */
static kr_value *sum_neighbours(kr_builder *b, kr_value *x, int64_t size)
{
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    kr_value *padded = kr_pad(b, x, kr_shape_with(none, 1, (size - 1) / 2),
                              kr_shape_with(none, 1, size / 2), KR_PAD_CONSTANT, NULL);
    kr_value *sum = kr_slice_axis(b, padded, 1, 0, kr_size(x, 1), 1);
    for (int64_t i = 1; i < size; i++)
        sum = kr_add(b, sum, kr_slice_axis(b, padded, 1, i, kr_size(x, 1), 1));
    return sum;
}

/* x * (bias + alpha / size * the sum of neighbouring squares) ^ -beta */
static void import_lrn(kr_builder *b, kr_onnx_node *node)
{
    kr_value *input = kr_onnx_input_of_rank(b, node, 2), *x = kr_onnx_widen(b, input);
    int64_t size = kr_onnx_count(b, node, "size");
    if (size > MAX_LRN_SIZE)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its size is over %d", MAX_LRN_SIZE);
    kr_value *y = sum_neighbours(b, kr_mul(b, x, x), size);
    y = kr_scale(b, y, kr_onnx_float(node, "alpha", 1e-4F) / (double)size);
    y = kr_offset(b, y, kr_onnx_float(node, "bias", 1));
    y = kr_binary_scalar(b, KR_OP_POW, y, -kr_onnx_float(node, "beta", 0.75F));
    kr_onnx_set_output(node, 0, kr_cast(b, kr_mul(b, x, y), input->dtype));
}

static bool describe_lrn(kr_builder *b, kr_onnx_node *node, kr_composite_attrs *attrs)
{
    attrs->lrn.size = kr_onnx_count(b, node, "size");
    attrs->lrn.alpha = kr_onnx_float(node, "alpha", 1e-4F);
    attrs->lrn.beta = kr_onnx_float(node, "beta", 0.75F);
    attrs->lrn.bias = kr_onnx_float(node, "bias", 1);
    return true;
}

const kr_onnx_op kr_onnx_norms_ops[] = {
    {"BatchNormalization", import_batch_norm, .limits = "training mode"},
    {"GroupNormalization", import_group_norm},
    {"InstanceNormalization", import_instance_norm},
    {"LRN", import_lrn, .limits = "a size over 1024", KR_COMPOSITE_LRN, describe_lrn},
    {"LayerNormalization", import_layer_norm},
    {"LpNormalization", import_lp_norm},
    {"MeanVarianceNormalization", import_mean_variance_norm},
    {"RMSNormalization", import_rms_norm},
    {"SimplifiedLayerNormalization", import_rms_norm}, /* ONNX Runtime's older name for it */
    {0},
};
