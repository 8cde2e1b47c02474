/* Fitting a model's own codes to the kernels, without changing the reals that they stand for. */
#include <float.h>
#include <math.h>

#include "ir/schedule.h"
#include "passes/quantize/imported.h"
#include "passes/simplify/match.h"

static void lower_least(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    double *least = argument;
    for (int64_t i = 0; i < length; i++)
        *least = row[i] < *least || isnan(row[i]) ? row[i] : *least;
}

double kr_least_of(kr_context *ctx, const kr_constant *c)
{
    double least = INFINITY;
    kr_visit_rows(ctx, c, lower_least, &least);
    return least;
}

bool kr_is_all(kr_context *ctx, const kr_constant *c, double number)
{
    return kr_constant_extremes(ctx, c).high == number && kr_least_of(ctx, c) >= number;
}

bool kr_has_least_code(kr_context *ctx, const kr_coded *coded)
{
    kr_arena scratch = {ctx};
    bool has = kr_least_of(ctx, kr_constant_cast(&scratch, coded->codes, KR_F32)) ==
               (double)coded->range.low;
    kr_arena_clear(&scratch);
    return has;
}

bool kr_scales_follow_outputs(const kr_node *layer, const kr_coded *weights)
{
    int axis = kr_weights_out_axis(layer);
    return kr_shape_is_all(kr_shape_with(weights->scales->shape, axis, 1), 1) &&
           kr_shape_is_all(kr_shape_with(weights->zeros->shape, axis, 1), 1) &&
           !kr_has_blocks(weights);
}

static bool has_codes(kr_arena *arena, const kr_value *value, kr_coded *coded)
{
    return kr_constant_coded(arena, kr_constant_of(value), coded) && coded->scales &&
           kr_dtype_in(coded->codes->dtype, KR_CODES);
}

kr_encoding kr_constant_encoding(kr_arena *arena, const kr_value *value)
{
    kr_coded coded;
    if (!has_codes(arena, value, &coded) || !kr_shape_is_all(coded.scales->shape, 1) ||
        !kr_shape_is_all(coded.zeros->shape, 1))
        return (kr_encoding){0};
    double scale = kr_least_of(arena->ctx, coded.scales);
    double zero = kr_least_of(arena->ctx, coded.zeros);
    bool is_sound = scale >= FLT_MIN && scale <= FLT_MAX && zero == floor(zero) &&
                    zero >= (double)coded.range.low && zero <= (double)coded.range.high;
    return is_sound ? (kr_encoding){coded.codes->dtype, (float)scale, (int32_t)zero}
                    : (kr_encoding){0};
}

static bool is_symmetric(kr_context *ctx, const kr_coded *weights)
{
    return kr_is_all(ctx, weights->zeros, (double)kr_middle_code(weights->range));
}

static bool has_positive_scales(kr_context *ctx, const kr_coded *weights)
{
    return kr_least_of(ctx, weights->scales) >= FLT_MIN &&
           isfinite(kr_constant_extremes(ctx, weights->scales).high);
}

/* Symmetric weights in int8. */
static const kr_constant *as_signed(kr_builder *b, const kr_value *value, kr_coded weights)
{
    if (weights.codes->dtype == KR_I8)
        return kr_constant_of(value);
    weights.range = kr_centred_range(weights.range);
    weights.zeros = kr_constant_of(kr_full(b, KR_F32, kr_shape_filled(kr_rank(value), 1), 0));
    return kr_recode(b->arena, kr_constant_of(value), KR_I8, weights);
}

const char *kr_read_integer_weights(kr_plan *plan, kr_step *layer)
{
    kr_builder *b = &plan->builder;
    kr_reading *reading = &layer->operands[1];
    kr_coded weights;
    if (!kr_has_constant_weights(layer->node))
        return "its weights or its bias are not constant";
    if (!has_codes(b->arena, reading->value, &weights) || kr_dtype_size(weights.codes->dtype) > 1)
        return "its weights are not quantized to 8 bits";
    if (!kr_scales_follow_outputs(layer->node, &weights) || !has_positive_scales(b->ctx, &weights))
        return "its weights lack one positive scale for each output";

    kr_encoding whole = kr_constant_encoding(b->arena, reading->value);
    if (layer->operands->encoding.dtype != KR_U8 && is_symmetric(b->ctx, &weights))
        reading->coded = as_signed(b, reading->value, weights);
    else if (layer->operands->encoding.dtype != KR_U8 || !whole.scale)
        return "its weights' zero points need uint8 and one scale, and the model mixes forms";
    else if (whole.dtype != KR_U8)
        reading->coded =
            kr_code_with(b->arena, kr_constant_of(reading->value), kr_encoding_as(whole, KR_U8));

    const double *bias = kr_constant_reals(b->arena, kr_constant_of(layer->operands[2].value));
    return kr_code_bias(b->arena, layer, bias) ? NULL : "its bias does not fit the accumulators";
}

static bool fits_halves(kr_context *ctx, const kr_constant *scales)
{
    double greatest = kr_constant_extremes(ctx, scales).high;
    return kr_least_of(ctx, scales) >= KR_LEAST_HALF && greatest >= KR_LEAST_NORMAL_HALF &&
           greatest <= kr_greatest_finite(KR_F16);
}

const char *kr_read_hybrid_weights(kr_plan *plan, kr_step *layer)
{
    static const char no_kernel[] = "it has no fast kernel for such weights and float data";
    kr_builder *b = &plan->builder;
    kr_reading *reading = &layer->operands[1];
    kr_coded weights;
    if (!has_codes(b->arena, reading->value, &weights))
        return no_kernel;
    const kr_target *target = plan->c->target;
    bool stay_as_they_are = kr_decodes_blocks(target) && kr_has_blocks(&weights);
    if (!stay_as_they_are) {
        if (!is_symmetric(b->ctx, &weights) || !has_positive_scales(b->ctx, &weights))
            return no_kernel;
        if (kr_has_blocks(&weights) && !fits_halves(b->ctx, weights.scales))
            return "its scales are beyond the range of float16";
        reading->coded = as_signed(b, reading->value, weights);
        kr_constant_coded(b->arena, reading->coded, &weights);
    }
    if (!target->quantized->takes_hybrid(layer->node, &weights))
        return no_kernel;
    bool is_asked_for = kr_is_among(&kr_pass_compress_decoder, plan->c->finished);
    if (!is_asked_for)
        kr_notify(b->ctx,
                  "%s rounds the input of each layer with integer weights to 8 bits, row by "
                  "row, so results differ from the model's by rounding noise",
                  target->title);
    if (stay_as_they_are)
        return NULL;
    if (weights.range.low == INT8_MIN && kr_has_least_code(b->ctx, &weights)) {
        /* Hybrid kernels may negate the weights in 8 bits. */
        kr_notify(b->ctx, "weights with the least of 256 codes move up one step, as %s needs",
                  target->title);
        weights.range.low++;
        reading->coded = kr_recode(b->arena, reading->coded, KR_I8, weights);
    }
    if (kr_has_blocks(&weights) && !is_asked_for)
        kr_notify(b->ctx, "%s stores the scales of blocks as float16", target->title);
    return NULL;
}

kr_dtype kr_choose_byte_dtype(kr_compilation *c)
{
    kr_arena scratch = {c->module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, c->module);
    int64_t lead_of_unsigned = 0;
    KR_FOR_NODES (layer, order) {
        kr_coded weights;
        if (!kr_is_layer(layer) || !has_codes(&scratch, layer->inputs[1], &weights))
            continue;
        bool has_one_scale = kr_constant_encoding(&scratch, layer->inputs[1]).scale != 0;
        if (has_one_scale != is_symmetric(scratch.ctx, &weights))
            lead_of_unsigned += (has_one_scale ? 1 : -1) * kr_static_count(weights.codes->shape);
    }
    kr_arena_clear(&scratch);
    bool has_unsigned = kr_dtype_in(KR_U8, c->target->quantized->ops[KR_OP_DENSE].dtypes);
    return has_unsigned && lead_of_unsigned > 0 ? KR_U8 : KR_I8;
}
