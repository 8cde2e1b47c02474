#include "formulas/norms.h"

#include <math.h>

#include "formulas/composite.h"

enum { MAX_LRN_SIZE = 1024 };

static kr_value *mean(kr_builder *b, kr_value *x, kr_axes axes)
{
    return kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
}

static kr_value *mean_square(kr_builder *b, kr_value *x, kr_axes axes)
{
    return mean(b, kr_mul(b, x, x), axes);
}

kr_value *kr_inverse_rms(kr_builder *b, kr_value *x, kr_axes axes, double epsilon)
{
    return kr_unary(b, KR_OP_RSQRT, kr_offset(b, mean_square(b, x, axes), epsilon));
}

/* An operand whose axes line up with those of x from the channels on. */
static kr_value *per_channel(kr_builder *b, kr_value *operand, const kr_value *x)
{
    int missing = kr_rank(x) - 1 - kr_rank(operand);
    KR_REQUIRE(b, kr_rank(operand) >= 1 && missing >= 0,
               "each parameter must have a value for each channel");
    kr_same_size(b->dims, kr_size(operand, 0), "the length of a parameter", kr_size(x, 1),
                 "the channels");
    operand =
        kr_reshape(b, operand, kr_shape_join(b->ctx, operand->shape, kr_shape_filled(missing, 1)));
    return kr_cast(b, operand, x->dtype);
}

static kr_value *scale_and_shift(kr_builder *b, kr_value *x, kr_value *scale, kr_value *shift)
{
    x = kr_binary_onto(b, KR_OP_MUL, x, scale);
    return shift ? kr_binary_onto(b, KR_OP_ADD, x, shift) : x;
}

static kr_value *scale_channels(kr_builder *b, kr_value *x, kr_norm norm)
{
    kr_value *scale = per_channel(b, norm.scale, x);
    return scale_and_shift(b, x, scale, norm.shift ? per_channel(b, norm.shift, x) : NULL);
}

kr_value *kr_batch_norm(kr_builder *b, kr_value *input, kr_norm norm, kr_value *means,
                        kr_value *variances)
{
    kr_require_least_rank(b, input, 1);
    kr_value *x = kr_widen(b, input);
    if (kr_rank(x) == 1)
        x = kr_unsqueeze(b, x, 1);
    kr_value *deviation =
        kr_unary(b, KR_OP_SQRT, kr_offset(b, per_channel(b, variances, x), norm.epsilon));
    kr_value *scale = kr_div(b, per_channel(b, norm.scale, x), deviation);
    kr_value *scaled_mean = kr_mul(b, per_channel(b, means, x), scale);
    kr_value *shift = kr_sub(b, per_channel(b, norm.shift, x), scaled_mean);
    kr_value *y = kr_cast(b, scale_and_shift(b, x, scale, shift), input->dtype);
    return kr_rank(input) == 1 ? kr_squeeze(b, y, KR_AXIS(1)) : y;
}

kr_value *kr_instance_norm(kr_builder *b, kr_value *x, kr_norm norm)
{
    kr_require_least_rank(b, x, 3);
    return scale_channels(b, kr_normalize(b, x, kr_axes_between(2, kr_rank(x)), norm.epsilon),
                          norm);
}

kr_value *kr_group_norm(kr_builder *b, kr_value *x, kr_norm norm, int64_t groups,
                        bool scales_groups)
{
    kr_require_least_rank(b, x, 2);
    kr_value *y =
        kr_split_axis(b, x, 1, KR_SHAPE(groups, kr_dim_floor_div(b->dims, kr_size(x, 1), groups)));
    y = kr_normalize(b, y, kr_axes_between(2, kr_rank(y)), norm.epsilon);
    return scales_groups ? kr_reshape(b, scale_channels(b, y, norm), x->shape)
                         : scale_channels(b, kr_reshape(b, y, x->shape), norm);
}

kr_value *kr_layer_norm(kr_builder *b, kr_value *x, kr_norm norm, kr_axes axes)
{
    return scale_and_shift(b, kr_normalize(b, x, axes, norm.epsilon), norm.scale, norm.shift);
}

kr_value *kr_rms_norm(kr_builder *b, kr_value *x, kr_norm norm, kr_axes axes)
{
    x = kr_widen(b, x);
    x = kr_cast(b, kr_mul(b, x, kr_inverse_rms(b, x, axes, norm.epsilon)), norm.scale->dtype);
    return scale_and_shift(b, x, norm.scale, norm.shift);
}

kr_value *kr_lp_normalize(kr_builder *b, kr_value *input, kr_axes axes, int p)
{
    kr_value *x = kr_widen(b, input);
    kr_value *norm =
        kr_reduce(b, KR_OP_REDUCE_SUM, p == 1 ? kr_unary(b, KR_OP_ABS, x) : kr_mul(b, x, x), axes);
    if (p == 2)
        norm = kr_unary(b, KR_OP_SQRT, norm);
    kr_value *zero = kr_binary_scalar(b, KR_OP_EQUAL, norm, 0);
    norm = kr_select(b, zero, kr_scalar(b, x->dtype, kr_dtype_highest(x->dtype)), norm);
    return kr_cast(b, kr_div(b, x, norm), input->dtype);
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

/* x * (bias + alpha / size * the sum of neighbouring squares) ^ -beta. The factor comes before
 * the squares, which would overflow float16 without it. */
kr_roles kr_formula_lrn(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *input = in.items[0], *x = kr_widen(b, input);
    kr_require_least_rank(b, x, 2);
    int64_t size = attrs->lrn.size;
    if (size > MAX_LRN_SIZE)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its size is over %d", MAX_LRN_SIZE);
    kr_value *y = kr_scale(b, x, sqrt(fabs(attrs->lrn.alpha) / (double)size));
    y = kr_scale(b, sum_neighbours(b, kr_mul(b, y, y), size), copysign(1, attrs->lrn.alpha));
    y = kr_offset(b, y, attrs->lrn.bias);
    y = kr_binary_scalar(b, KR_OP_POW, y, -attrs->lrn.beta);
    return (kr_roles){{kr_cast(b, kr_mul(b, x, y), input->dtype)}};
}

kr_axes kr_scaled_axes(const kr_value *x, kr_axes normalized, kr_composite_kind kind)
{
    bool is_layer = kind == KR_COMPOSITE_LAYER_NORM;
    int first = is_layer && normalized ? __builtin_ctz(normalized) : 2;
    kr_axes scaled = is_layer ? normalized : KR_AXIS(1);
    bool fits = normalized && normalized == kr_axes_between(first, kr_rank(x)) &&
                kr_shape_is_static(kr_shape_without(x->shape, ~scaled)) &&
                (is_layer || x->dtype != KR_F64);
    return fits ? scaled : 0;
}

kr_roles kr_formula_norm(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *y = kr_normalize(b, in.items[0], attrs->norm.axes, attrs->norm.epsilon);
    kr_axes scaled = kr_scaled_axes(y, attrs->norm.axes, attrs->kind);
    kr_shape shape = y->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_has_axis(scaled, axis) ? shape.dims[axis] : 1;
    y = kr_mul(b, y, kr_reshape(b, in.items[1], shape));
    return (kr_roles){{in.items[2] ? kr_add(b, y, kr_reshape(b, in.items[2], shape)) : y}};
}
