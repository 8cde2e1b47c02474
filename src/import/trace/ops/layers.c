/* Products, windows, resizing, normalizing and quantizing. */
#include <math.h>

#include "formulas/images.h"
#include "formulas/norms.h"
#include "formulas/products.h"
#include "import/trace/op.h"

static kr_value *lower_matmul(kr_builder *b, kr_op_call *call)
{
    kr_value *lhs = kr_data(call, 0);
    return kr_numpy_matmul(b, lhs, kr_data(call, 1));
}

static kr_value *lower_outer(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = kr_data(call, 1);
    kr_require_rank(b->dims, x, "`vec1`", 1);
    kr_require_rank(b->dims, y, "`vec2`", 1);
    return kr_mul(b, kr_unsqueeze(b, x, 1), y);
}

/* A lone integer stands for all the spatial axes. */
static void read_spatial(kr_given given, int count, int64_t *to)
{
    if (given.value.kind == KR_ARGUMENT_LIST && given.value.count != count)
        kr_refuse_given(given, "an integer for each spatial axis");
    for (int i = 0; i < count; i++)
        to[i] = kr_is_omitted(given) ? 1 : kr_given_integer(kr_required_item(given, i), 1);
}

static kr_window read_window(kr_builder *b, const kr_value *x, kr_given stride, kr_given padding)
{
    int count = kr_rank(x) - 2;
    KR_REQUIRE(b, count >= 1 && count <= KR_MAX_SPATIAL,
               "the input needs a batch, channels, and from 1 to %d spatial axes", KR_MAX_SPATIAL);
    kr_window window = kr_unit_window();
    read_spatial(stride, count, window.stride);
    kr_shape before, after;
    kr_given_pairs(padding, count, &before, &after);
    for (int i = 0; i < count; i++) {
        window.before[i] = before.dims[i];
        window.after[i] = after.dims[i];
    }
    return window;
}

static kr_value *lower_conv(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *filter = kr_data(call, 1);
    kr_value *bias = kr_is_omitted(kr_given_at(call, 2)) ? NULL : kr_data(call, 2);
    bool transposed = call->op->variant == KR_OP_CONV_TRANSPOSE;
    kr_conv_attrs attrs = {read_window(b, x, kr_given_at(call, 3), kr_given_at(call, 4)),
                           kr_given_integer(kr_given_at(call, 6), 1), transposed, !transposed};
    read_spatial(kr_given_at(call, 5), kr_rank(x) - 2, attrs.window.dilation);
    return kr_conv(b, call->op->variant, x, filter, bias, attrs);
}

static kr_value *lower_pool(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_window window = read_window(b, x, kr_given_at(call, 2), kr_given_at(call, 3));
    read_spatial(kr_given_at(call, 1), kr_rank(x) - 2, window.size);
    bool is_average = call->op->variant == KR_OP_AVERAGE_POOL;
    kr_value *y = is_average ? kr_average_with_zeros(b, x, window, window)
                             : kr_pool(b, KR_OP_MAX_POOL, x, window);
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        kr_dim padding = kr_dim_max(b->dims, window.before[i], window.after[i]);
        KR_REQUIRE(b, is_average || kr_dim_at_most(b->dims, padding, window.size[i] - 1),
                   "the padding must be less than the window");
        KR_REQUIRE(b, kr_size(y, i + 2) != 0, "the window is larger than the padded input");
    }
    return y;
}

static float positive_number(kr_given given)
{
    float number = (float)kr_given_real(given, 0);
    if (!(number > 0) || isinf(number))
        kr_refuse_given(given, "positive, and a value that float32 holds");
    return number;
}

static kr_dim scaled_size(kr_builder *b, kr_dim size, kr_given given)
{
    float scale = positive_number(given), product = floorf((float)size * scale);
    if (kr_is_static(size) && (double)product > KR_MAX_SIZE)
        kr_refuse_given(given, "small enough for the size to fit in 32 bits");
    b->reason = "turn a scale into a size";
    size = kr_is_static(size) ? (kr_dim)product
                              : kr_scaled_size(b, size, kr_scalar(b, KR_F32, scale), false);
    b->reason = NULL;
    return size;
}

static kr_shape resized_shape(kr_builder *b, const kr_value *x, kr_given shape, kr_given scales)
{
    KR_REQUIRE(b, kr_is_omitted(shape) != kr_is_omitted(scales),
               "give one of `output_shape` and `scales`");
    kr_given list = kr_is_omitted(shape) ? scales : shape;
    if (kr_given_count(list) != kr_rank(x))
        kr_refuse_given(list, "a list with an entry for every axis");
    kr_shape sizes = kr_is_omitted(shape) ? x->shape : kr_given_sizes(shape);
    for (int axis = 0; axis < kr_given_count(scales); axis++)
        sizes.dims[axis] = scaled_size(b, sizes.dims[axis], kr_given_item(scales, axis));
    return sizes;
}

static kr_value *lower_resize(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_resize_attrs attrs = {
        kr_axes_between(0, kr_rank(x)),
        kr_given_choice(kr_given_at(call, 1), KR_CHOICES("nearest", "linear", "cubic"))};
    bool aligned = kr_given_flag(kr_given_at(call, 4));
    KR_REQUIRE(b, !aligned || attrs.filter != KR_NEAREST,
               "`align_corners` is only for linear and cubic");
    attrs.size = resized_shape(b, x, kr_given_at(call, 2), kr_given_at(call, 3));
    if (attrs.filter == KR_NEAREST) {
        attrs.grid = KR_GRID_ASYMMETRIC;
        attrs.rounding = KR_ROUND_DOWN;
        return kr_resize(b, x, attrs);
    }
    attrs.grid = aligned ? KR_GRID_ALIGN_CORNERS : KR_GRID_HALF_PIXEL;
    attrs.cubic_a = attrs.filter == KR_CUBIC ? -0.75 : 0;
    if (kr_is_float(x->dtype))
        return kr_resize(b, x, attrs);
    b->reason = "interpolate integers in float32, and round them";
    kr_value *y = kr_unary(b, KR_OP_ROUND, kr_resize(b, kr_cast(b, x, KR_F32), attrs));
    y = kr_clamp(b, y, kr_dtype_lowest(x->dtype), kr_dtype_highest(x->dtype));
    return kr_cast(b, y, x->dtype);
}

static double read_epsilon(kr_builder *b, kr_given given)
{
    double epsilon = kr_given_real(given, 1e-5);
    KR_REQUIRE(b, epsilon >= 0, "`eps` must not be negative");
    return epsilon;
}

static kr_value *lower_standardize(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    double epsilon = read_epsilon(b, kr_given_at(call, 2));
    return kr_normalize(b, x, kr_given_axes(kr_given_at(call, 1), kr_rank(x)), epsilon);
}

static kr_norm read_norm(kr_builder *b, kr_op_call *call, int epsilon_index)
{
    kr_norm norm = {kr_data(call, 1), .epsilon = read_epsilon(b, kr_given_at(call, epsilon_index))};
    norm.shift = kr_data(call, 2);
    return norm;
}

static kr_value *lower_group_norm(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    int64_t groups = kr_given_integer(kr_given_at(call, 3), 1);
    KR_REQUIRE(b, groups >= 1, "`num_groups` must be positive");
    kr_norm norm = read_norm(b, call, 4);
    return kr_cast(b, kr_group_norm(b, kr_widen(b, x), norm, groups, false), x->dtype);
}

static kr_value *lower_batch_norm(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *means = kr_data(call, 3), *variances = kr_data(call, 4);
    return kr_batch_norm(b, x, read_norm(b, call, 5), means, variances);
}

/* The scale as float32: a scalar, or along `dim`. */
static kr_value *read_scale(kr_builder *b, kr_op_call *call, const kr_value *x)
{
    kr_given given = kr_given_at(call, 1), dim = kr_given_at(call, 3);
    kr_value *scale = given.value.kind == KR_ARGUMENT_TENSOR
                          ? kr_cast(b, kr_data(call, 1), KR_F32)
                          : kr_scalar(b, KR_F32, positive_number(given));
    kr_require_rank(b->dims, scale,
                    kr_is_omitted(dim) ? "a scale without `dim`" : "a scale on `dim`",
                    !kr_is_omitted(dim));
    if (kr_is_omitted(dim))
        return scale;
    int axis = kr_given_axis(dim, kr_rank(x), 0);
    kr_same_size(b->dims, kr_size(scale, 0), "the number of scales", kr_size(x, axis),
                 "the size of `dim`");
    return kr_along_axis(b, scale, axis, kr_rank(x));
}

static kr_value *lower_quantize(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_cast(b, kr_data(call, 0), KR_F32), *scale = read_scale(b, call, x);
    kr_given dtype = kr_given_at(call, 2);
    kr_dtype codes = kr_is_omitted(dtype) ? KR_I8 : kr_given_dtype(dtype, KR_ONLY(KR_I8));
    return kr_quantize(b, x, scale, kr_scalar(b, codes, 0));
}

static kr_value *lower_dequantize(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_given_tensor(kr_given_at(call, 0), KR_ONLY(KR_I8));
    kr_value *scale = read_scale(b, call, x);
    return kr_cast(b, kr_dequantize(b, x, scale, kr_scalar(b, KR_I8, 0)), call->dtype);
}

#define INPUT {"input", KR_DATA}
#define STEPS {"stride", KR_PLAIN, "1"}, {"padding", KR_PLAIN, "0"}
#define NORM                                                                                       \
    INPUT, {"weight", KR_DATA},                                                                    \
    {                                                                                              \
        "bias", KR_DATA                                                                            \
    }
#define EPSILON {"eps", KR_PLAIN, "1e-5"}
#define PER_CHANNEL {"dim", KR_PLAIN, "none"}

static const kr_op_parameter pool[] = {INPUT, {"kernel_dims"}, STEPS, {0}};
static const kr_op_parameter conv[] = {
    INPUT, {"weight", KR_DATA},         {"bias", KR_DATA, "none"},
    STEPS, {"dilation", KR_PLAIN, "1"}, {"groups", KR_PLAIN, "1"},
    {0}};

const kr_tensor_op kr_layer_ops[] = {
    {"matmul", lower_matmul, 0, KR_TRACE_FLOATS | KR_ONLY(KR_I32),
     KR_PARAMETERS(INPUT, {"other", KR_DATA}), "`input @ other`, as in NumPy."},
    {"outer", lower_outer, 0, KR_TRACE_WIDE, KR_PARAMETERS({"vec1", KR_DATA}, {"vec2", KR_DATA}),
     "The matrix of products of two vectors' elements."},
    {"conv", lower_conv, KR_OP_CONV, KR_TRACE_FLOATS, conv,
     "Convolves [N, C, ...] with [outputs, C / groups, ...]. `padding` has a pair for each spatial "
     "axis."},
    {"conv_transpose", lower_conv, KR_OP_CONV_TRANSPOSE, KR_TRACE_FLOATS, conv,
     "The transpose of `conv`, with a weight of [C, outputs / groups, ...]. `padding` is cut from "
     "the "
     "result."},
    {"maxpool", lower_pool, KR_OP_MAX_POOL, KR_TRACE_FLOATS | KR_TRACE_BYTES, pool,
     "The greatest in each window of [N, C, ...]. Padding takes no part."},
    {"avgpool", lower_pool, KR_OP_AVERAGE_POOL, KR_TRACE_FLOATS, pool,
     "The mean of each window. Padding counts as zeros."},
    {"resize", lower_resize, 0, KR_ONLY(KR_F32) | KR_ONLY(KR_F16) | KR_TRACE_BYTES,
     KR_PARAMETERS(INPUT, {"mode"}, {"output_shape", KR_PLAIN, "none"},
                   {"scales", KR_PLAIN, "none"}, {"align_corners", KR_PLAIN, "false"}),
     "Resamples every axis: nearest, linear or cubic (coefficient -0.75). A scale gives the size "
     "`floor(size * scale)`, in float32. Integers are rounded and saturated."},
    {"standardize", lower_standardize, 0, KR_TRACE_FLOATS, KR_PARAMETERS(INPUT, {"dims"}, EPSILON),
     "`(input - mean) / sqrt(variance + eps)` over these axes: a norm layer before its scale."},
    {"group_norm", lower_group_norm, 0, KR_TRACE_FLOATS,
     KR_PARAMETERS(NORM, {"num_groups"}, EPSILON),
     "Standardizes each group of the channels of [N, C, ...], then scales and shifts each "
     "channel."},
    {"batch_norm", lower_batch_norm, 0, KR_TRACE_FLOATS,
     KR_PARAMETERS(NORM, {"mean", KR_DATA}, {"var", KR_DATA}, EPSILON),
     "`(input - mean) / sqrt(var + eps) * weight + bias`, with a value of each for each channel."},
    {"quantize", lower_quantize, 0, KR_TRACE_FLOATS,
     KR_PARAMETERS(INPUT, {"scale", KR_DATA}, {"dtype", KR_PLAIN, "int8"}, PER_CHANNEL),
     "`input / scale`, rounded and saturated to int8. With `dim`, the scale is a vector."},
    {"dequantize", lower_dequantize, 0, KR_TRACE_FLOATS,
     KR_PARAMETERS({"input"}, {"scale", KR_DATA}, {"dtype", KR_DTYPE_NAME, "float32"}, PER_CHANNEL),
     "The int8 `input` times `scale`."},
    {0},
};
