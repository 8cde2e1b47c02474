/* The bias of an integer layer. */
#include "passes/quantize/calibration.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* An Ethos-U holds a bias in 40 bits. */
#define GREATEST_BIAS 0x1p38

/* The weights' scales, raised where they are so small that the bias would overflow; or NULL if none
 * is. */
static const float *raised_scales(kr_calibration *cal, const kr_step *step, const double *bias)
{
    kr_arena *arena = cal->plan.builder.arena;
    kr_coded weights;
    kr_constant_coded(arena, kr_constant_of(step->operands[1].value), &weights);
    const double *scales = kr_constant_reals(cal->arena, weights.scales);
    int64_t count = kr_size(step->operands[1].value, kr_weights_out_axis(step->node));
    int64_t scale_count = kr_static_count(weights.scales->shape);
    float *raised = KR_NEW(cal->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        raised[i] = (float)scales[i % scale_count];

    kr_encoding data = step->operands->encoding;
    double limit = fmin((double)kr_bias_limit(data.dtype), GREATEST_BIAS);
    bool is_raised = false;
    for (int64_t i = 0; i < kr_size(step->operands[2].value, 0); i++) {
        float least =
            (float)(fmax(2 * fabs(bias[i]) / limit, step->result.scale * 0x1p-30) / data.scale);
        is_raised |= raised[i % count] < least;
        raised[i % count] = fmaxf(raised[i % count], least);
    }
    float greatest = (float)kr_extremes(raised, count).high;
    for (int64_t i = 0; i < count && cal->options->per_tensor; i++)
        raised[i] = greatest;
    return is_raised ? KR_COPY(arena, float, raised, count) : NULL;
}

bool kr_code_layer(kr_calibration *cal, kr_step *step)
{
    kr_arena *arena = cal->plan.builder.arena;
    const double *bias = kr_constant_reals(cal->arena, kr_constant_of(step->operands[2].value));
    const float *raised = raised_scales(cal, step, bias);
    const kr_constant *weights = kr_constant_of(step->operands[1].value);
    int axis = kr_weights_out_axis(step->node);
    step->operands[1].coded =
        raised ? kr_code_with_scales(arena, weights, axis, raised, INT8_MAX) : NULL;
    return kr_code_bias(arena, step, bias);
}
