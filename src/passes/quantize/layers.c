/* The weights and the bias of an integer layer. */
#include "base/vector.h"
#include "passes/quantize/calibration.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Rounding the weights shifts each output by the errors times the mean inputs. */
typedef struct correction {
    const float *scales;
    const float *means, *powers; /* of the input under each weight of a row, for each group */
    int64_t scale_count, rows_per_group;
    double *bias, energy, noise;
} correction;

KR_VECTORIZED static void correct_row(void *argument, int64_t index, const float *row,
                                      int64_t length)
{
    enum { LANES = 16 };
    correction *c = argument;
    const float *means = c->means + index / c->rows_per_group * length;
    const float *powers = c->powers + (means - c->means);
    float scale = c->scales[index % c->scale_count];
    float shifts[LANES] = {0}, energies[LANES] = {0}, noises[LANES] = {0};
    for (int64_t first = 0; first < length; first += LANES)
        for (int64_t lane = 0, count = kr_min64(LANES, length - first); lane < count; lane++) {
            float weight = row[first + lane];
            float error = weight - kr_nearest_step(weight / scale, -127, 127) * scale;
            shifts[lane] += error * means[first + lane];
            noises[lane] += error * error * powers[first + lane];
            energies[lane] += weight * weight;
        }
    for (int lane = 0; lane < LANES; lane++) {
        c->bias[index] += shifts[lane];
        c->noise += noises[lane];
        c->energy += energies[lane];
    }
}

/* The share of a convolution's results for which a tap lies on the input, and not on padding. */
static double coverage_of(const kr_node *layer, int64_t tap)
{
    const kr_window *w = &layer->attrs.window;
    double coverage = 1;
    for (int i = kr_rank(layer->outputs) - 3; i >= 0; tap /= w->size[i--]) {
        kr_dim size = kr_size(layer->inputs[0], kr_spatial_axis(w, i));
        kr_dim steps = kr_size(layer->outputs, kr_spatial_axis(w, i));
        if (layer->op == KR_OP_CONV_TRANSPOSE) {
            coverage /= (double)w->stride[i];
        } else if (kr_is_static(size) && kr_is_static(steps) && kr_is_static(w->before[i])) {
            int64_t start = tap % w->size[i] * w->dilation[i] - w->before[i];
            int64_t first = kr_max64(-kr_floor_div64(start, w->stride[i]), 0);
            int64_t end = kr_min64(kr_floor_div64(size - 1 - start, w->stride[i]) + 1, steps);
            coverage *= (double)kr_max64(end - first, 0) / (double)steps;
        }
    }
    return coverage;
}

static int64_t count_scales(const kr_step *layer)
{
    return kr_size(layer->operands[1].value, kr_weights_out_axis(layer->node));
}

static void correct_bias(kr_calibration *cal, const kr_step *step, const float *scales)
{
    const kr_node *layer = step->node;
    kr_arena scratch = {cal->arena->ctx};
    const kr_constant *rows =
        kr_weight_rows(&scratch, layer, kr_constant_of(step->operands[1].value));
    int64_t outputs = rows->shape.dims[0], inputs = rows->shape.dims[rows->shape.rank - 1];
    int64_t length = kr_static_count(rows->shape) / outputs;
    int64_t groups = layer->op == KR_OP_DENSE ? 1 : layer->attrs.conv.groups;

    const kr_statistics *x = cal->statistics[step->operands->value->id];
    bool is_known = x->channels && x->channel_axis == kr_layer_channel_axis(layer) &&
                    isfinite(kr_magnitude(x->extremes));
    float *means = KR_NEW(&scratch, float, groups *length);
    float *powers = KR_NEW(&scratch, float, groups *length);
    for (int64_t tap = 0; tap < length / inputs && is_known; tap++) {
        double coverage = layer->op == KR_OP_DENSE ? 1 : coverage_of(layer, tap);
        for (int64_t channel = 0; channel < groups * inputs; channel++) {
            int64_t at = channel / inputs * length + tap * inputs + channel % inputs;
            means[at] = (float)(coverage * kr_channel_mean(x, channel));
            powers[at] = (float)(coverage * kr_channel_power(x, channel));
        }
    }
    const double *bias = kr_constant_reals(&scratch, kr_constant_of(step->operands[2].value));
    correction c = {scales,           means,
                    powers,           count_scales(step),
                    outputs / groups, KR_COPY(cal->arena, double, bias, outputs)};
    kr_visit_rows(scratch.ctx, rows, correct_row, &c);

    kr_node_choice *choice = &cal->nodes[layer->id];
    choice->bias = c.bias;
    choice->energy = c.energy / (double)outputs;
    choice->weight_noise = c.noise / (double)outputs;
    kr_arena_clear(&scratch);
}

/* The scales, raised where weights so small would make the bias overflow; or NULL if none is. */
static const float *raised_scales(kr_calibration *cal, const kr_step *step, const float *scales)
{
    kr_encoding data = step->operands->encoding;
    const double *bias = cal->nodes[step->node->id].bias;
    int64_t count = count_scales(step);
    float *raised = NULL;
    for (int64_t i = 0; i < kr_size(step->operands[2].value, 0); i++) {
        double least = fmax(2 * fabs(bias[i]) / (double)kr_bias_limit(data.dtype),
                            step->result.scale * 0x1p-30) /
                       data.scale;
        if (scales[i % count] >= least)
            continue;
        raised = raised ? raised : KR_COPY(cal->arena, float, scales, count);
        raised[i % count] = fmaxf(raised[i % count], (float)least);
    }
    float greatest = raised ? (float)kr_extremes(raised, count).high : 0;
    for (int64_t i = 0; i < count && raised && cal->options->per_tensor; i++)
        raised[i] = greatest;
    return raised;
}

static float *weight_scales(kr_calibration *cal, const kr_node *layer, const kr_constant *weights)
{
    int axis = kr_weights_out_axis(layer);
    float *scales = kr_byte_scales(cal->arena, weights, axis, cal->options->per_tensor);
    int (*greatest)(const kr_node *) = cal->plan.c->target->quantized->greatest_weight;
    for (int64_t i = 0; scales && greatest && i < weights->shape.dims[axis]; i++)
        scales[i] *= (float)INT8_MAX / (float)greatest(layer);
    return scales;
}

bool kr_code_layer(kr_calibration *cal, kr_step *step)
{
    const kr_constant *weights = kr_constant_of(step->operands[1].value);
    kr_tensor_choice *shared = &cal->tensors[step->operands[1].value->id];
    kr_node_choice *choice = &cal->nodes[step->node->id];
    int axis = kr_weights_out_axis(step->node);
    if (!shared->scales || shared->scale_axis != axis) {
        shared->scales = weight_scales(cal, step->node, weights);
        shared->scale_axis = axis;
        if (!shared->scales)
            return false;
        shared->coded = kr_code_as_bytes(cal->arena, weights, axis, shared->scales);
    }
    if (!choice->bias)
        correct_bias(cal, step, shared->scales);
    const float *raised = raised_scales(cal, step, shared->scales);
    step->operands[1].coded =
        raised ? kr_code_as_bytes(cal->arena, weights, axis, raised) : shared->coded;
    return kr_code_bias(cal->arena, step, choice->bias);
}

double kr_estimate_noise(const kr_calibration *cal, const kr_step *step)
{
    kr_node_choice choice = cal->nodes[step->node->id];
    double noise =
        choice.weight_noise + kr_rounding_error(cal, step->node->outputs, step->result) +
        choice.energy * kr_rounding_error(cal, step->operands->value, step->operands->encoding);
    double power = kr_mean_square(cal->statistics[step->node->outputs->id]);
    return power > 0 ? noise / power : 0;
}
