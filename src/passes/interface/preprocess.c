/* Puts the user's preprocessing in front of the model, as plain ops that simplify may then fold. */
#include "passes/interface/ports.h"
#include "passes/rewrite.h"

/* A mean of more scales than this would take most of a sum's digits with it, if it were subtracted
 * afterwards. */
enum { MAX_MODEST_MEAN = 256 };

static bool is_wanted(const kr_compilation *c)
{
    const kr_interface_options *o = &c->options.interface;
    return o->types.count || o->reverses_all || o->reversed.count || o->means.count ||
           o->scales.count;
}

/* Whether a layer may read the input before the mean is subtracted. If the layer is quantized, the
 * mean multiplies the errors of its weights, unless calibration corrects the bias for that; and it
 * widens the range of the data, taken as three scales each way, unless those are codes already. */
static bool has_modest_mean(kr_rounding rounding, kr_preprocessing plan)
{
    const double reach = 3, max_widening = 1.25, max_power = 0.5;
    int count = (int)kr_max64(plan.mean->count, plan.scale ? plan.scale->count : 1);
    double low = 0, high = 0, power = 0;
    for (int i = 0; i < count; i++) {
        double mean = kr_number_for(plan.mean, i, 0) / fabs(kr_number_for(plan.scale, i, 1));
        if (fabs(mean) > MAX_MODEST_MEAN)
            return false;
        low = fmin(low, mean - reach);
        high = fmax(high, mean + reach);
        power += mean * mean / count;
    }
    if (!rounding.is_calibrated)
        return rounding.weights == KR_EXACT_WEIGHTS || power <= max_power;
    return kr_dtype_size(plan.dtype) == 1 || high - low <= max_widening * 2 * reach;
}

static kr_value *by_channel(kr_builder *b, const kr_value *x, int axis, const double *numbers,
                            int count)
{
    kr_shape shape = kr_shape_filled(kr_rank(x), 1);
    return kr_reals(b, x->dtype, count > 1 ? kr_shape_with(shape, axis, count) : shape, numbers);
}

static kr_value *subtract_mean(kr_builder *b, kr_value *x, kr_preprocessing plan)
{
    bool is_modest = kr_dtype_size(x->dtype) >= 4 && has_modest_mean(b->module->rounding, plan);
    b->reason = "subtract the mean";
    kr_value *mean = by_channel(b, x, plan.channel_axis, plan.mean->values, plan.mean->count);
    return kr_build(b, KR_OP_SUB, KR_VALUES(x, mean), &(kr_attrs){.is_modest = is_modest});
}

static kr_value *divide_by_scale(kr_builder *b, kr_value *x, kr_preprocessing plan)
{
    double *factors = KR_NEW(b->arena, double, plan.scale->count);
    for (int i = 0; i < plan.scale->count; i++)
        factors[i] = 1 / plan.scale->values[i];
    b->reason = "divide by the scale";
    return kr_mul(b, x, by_channel(b, x, plan.channel_axis, factors, plan.scale->count));
}

static void preprocess_input(kr_builder *b, int index, kr_preprocessing plan)
{
    kr_value *old = b->graph->parameters.items[index];
    if (plan.dtype == old->dtype && !plan.reverses && !plan.mean && !plan.scale)
        return;
    kr_perm same = kr_perm_identity(kr_rank(old));
    kr_value *input = kr_swap_input(b, index, plan.dtype, same);

    /* A mean comes off before a float is narrowed, and integers may be too great for 16 bits. */
    bool narrows_late = (plan.mean || plan.scale) && !kr_dtype_holds(old->dtype, plan.dtype);
    kr_dtype wide = plan.dtype == KR_F64 ? KR_F64 : KR_F32;
    b->reason = "change the input's type";
    kr_value *x = kr_cast(b, input, narrows_late && old->dtype != KR_F64 ? wide : old->dtype);
    b->reason = "reverse the channels";
    x = plan.reverses ? kr_reverse(b, x, KR_AXIS(plan.channel_axis)) : x;
    x = plan.mean ? subtract_mean(b, x, plan) : x;
    x = plan.scale ? divide_by_scale(b, x, plan) : x;
    b->reason = "change the input's type";
    kr_hand_over(b, old, input, same, kr_cast(b, x, old->dtype));
}

static void preprocess(kr_compilation *c)
{
    if (c->problems.count) /* a partial import has stand-ins for an interface */
        return;
    kr_builder b = kr_builder_for(c->module);
    const kr_preprocessing *preprocessing = kr_plan_preprocessing(c->module, &c->options.interface);
    for (int i = 0; i < c->module->input_names.count; i++)
        preprocess_input(&b, i, preprocessing[i]);
}

const kr_pass kr_pass_preprocess = {
    .name = "preprocess",
    .summary = "converts the inputs, reverses their channels, subtracts a mean and divides",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_channels_last, "its axes are the source's"},
                      {KR_BEFORE, &kr_pass_simplify, "that folds the steps into weights"}),
    .condition = "--input-type, --reverse-channels, --mean or --scale is given",
    .applies = is_wanted,
    .run = preprocess,
    .needs_cleanup = true,
};
