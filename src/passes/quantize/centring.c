/* Integer kernels want weights with positive scales and, mostly, zero points of 0. A model's own
 * may have neither: a quantizer's scales can have either sign, and so can a folded batch norm. */
#include <math.h>

#include "eval/kernel.h"
#include "ir/schedule.h"
#include "passes/quantize/imported.h"
#include "passes/simplify/match.h"

/* Signed codes that stand for the same reals, with positive scales. */
typedef struct recoding {
    kr_coded coded;
    bool is_needed, has_zeros;
} recoding;

static float *copy_to_grid(kr_arena *arena, const kr_constant *c, kr_shape grid)
{
    float *copy = kr_copy_elements(arena, kr_constant_broadcast(arena, c, grid));
    kr_constant_release(c);
    return copy;
}

/* The least code has no opposite, so where it occurs, codes are mirrored about -1/2 instead. */
static bool can_negate(kr_context *ctx, const kr_coded *weights)
{
    return !kr_has_blocks(weights) && !kr_has_least_code(ctx, weights);
}

/* Beside its neighbours, a block whose scale vanishes in float16 is as good as zero. */
static double least_scale(const kr_coded *weights, kr_bounds scales)
{
    bool fits_halves = kr_has_blocks(weights) && kr_magnitude(scales) >= KR_LEAST_NORMAL_HALF;
    return fits_halves ? KR_LEAST_HALF : 0x1p-60;
}

static recoding find_recoding(kr_arena *arena, const kr_coded *old)
{
    kr_shape grid = old->scales->shape;
    for (int axis = 0; axis < grid.rank; axis++)
        grid.dims[axis] = kr_max64(grid.dims[axis], old->zeros->shape.dims[axis]);
    int64_t count = kr_static_count(grid), middle = kr_middle_code(old->range);
    kr_bounds extremes = kr_constant_extremes(arena->ctx, old->scales);
    double least = least_scale(old, extremes);
    double mirror = extremes.low < 0 && can_negate(arena->ctx, old) ? 0 : -1;
    float *scales = copy_to_grid(arena, old->scales, grid);
    float *zeros = copy_to_grid(arena, old->zeros, grid);
    recoding r = {{NULL, kr_centred_range(old->range),
                   kr_constant_view(arena, KR_F32, grid, scales, NULL),
                   kr_constant_view(arena, KR_F32, grid, zeros, NULL), old->allows_hybrid}};
    for (int64_t i = 0; i < count; i++) {
        double scale = scales[i], zero = zeros[i] - (double)middle;
        if (!isfinite(scale) || zero != floor(zero) || fabs(zero) > UINT8_MAX)
            return (recoding){0};
        scales[i] = (float)fmax(fabs(scale), least);
        zeros[i] = (float)(fabs(scale) < least ? 0 : scale < 0 ? mirror - zero : zero);
        r.is_needed |= scale < least || zero != 0;
        r.has_zeros |= zeros[i] != 0;
    }
    return r;
}

/* What the zero points take from the result: each times its scale and the sum of its inputs. */
static kr_value *offsets_of(kr_builder *b, const kr_node *layer, const kr_coded *weights)
{
    kr_value *x = layer->inputs[0];
    const kr_constant *products = kr_constant_scale(b->arena, weights->zeros, weights->scales);
    kr_value *offsets = kr_constant_value(b, products);
    if (layer->op == KR_OP_DENSE && kr_has_blocks(weights)) {
        int64_t blocks = kr_size(offsets, 1), block = weights->codes->shape.dims[1] / blocks;
        kr_axes within = KR_AXIS(kr_rank(x));
        kr_value *sums = kr_split_axis(b, x, kr_rank(x) - 1, KR_SHAPE(blocks, block));
        sums = kr_reduce(b, KR_OP_REDUCE_SUM, sums, within);
        return kr_dense(b, kr_squeeze(b, sums, within), offsets, NULL);
    }
    kr_shape row = kr_shape_with(weights->codes->shape, kr_weights_out_axis(layer), 1);
    const kr_constant *one = kr_constant_of(kr_full(b, KR_F32, kr_shape_filled(row.rank, 1), 1));
    kr_value *ones = kr_constant_value(b, kr_constant_broadcast(b->arena, one, row));
    kr_value *no_bias = kr_full(b, KR_F32, KR_SHAPE(1), 0);
    kr_value *sums = kr_build(b, layer->op, KR_VALUES(x, ones, no_bias), &layer->attrs);
    return kr_mul(b, sums,
                  kr_along_axis(b, offsets, kr_layer_channel_axis(layer), kr_rank(layer->outputs)));
}

/* Whether any zero points could be dealt with beside a hybrid kernel. */
static bool could_be_hybrid(kr_builder *b, const kr_target *target, const kr_node *layer,
                            kr_coded weights)
{
    const kr_constant *none = kr_constant_of(kr_full(b, KR_I8, KR_SHAPE(1), 0));
    none = kr_constant_reshape(b->arena, none, kr_shape_filled(weights.codes->shape.rank, 1));
    weights.codes = kr_constant_broadcast(b->arena, none, weights.codes->shape);
    weights.range = kr_centred_range(weights.range);
    return weights.allows_hybrid && (layer->op == KR_OP_DENSE || layer->attrs.conv.groups == 1) &&
           target->quantized->takes_hybrid(layer, &weights);
}

static bool has_byte_weights(const kr_node *node, const void *argument)
{
    (void)argument;
    return kr_has_constant_weights(node) && kr_is_coded(node->inputs[1]) &&
           kr_dtype_size(kr_constant_of(node->inputs[1])->parts[0]->dtype) == 1;
}

static kr_value *centre(kr_builder *b, const kr_node *layer, void *compilation)
{
    if (!has_byte_weights(layer, NULL))
        return NULL;
    kr_coded old;
    kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &old);
    bool is_hybrid = could_be_hybrid(b, ((const kr_compilation *)compilation)->target, layer, old);
    if ((!is_hybrid && !kr_scales_follow_outputs(layer, &old)) ||
        (kr_least_of(b->ctx, old.scales) >= KR_LEAST_HALF && kr_is_all(b->ctx, old.zeros, 0)))
        return NULL;
    recoding r = find_recoding(b->arena, &old);
    if (!r.is_needed || (r.has_zeros && !is_hybrid))
        return NULL;

    r.coded.codes = kr_constant_encode(b->arena, kr_constant_of(layer->inputs[1]), KR_I8, r.coded);
    kr_coded centred = r.coded;
    centred.zeros =
        kr_constant_of(kr_full(b, KR_F32, kr_shape_filled(old.codes->shape.rank, 1), 0));
    kr_values operands = kr_copy_inputs(b->arena, layer);
    operands.items[1] = kr_constant_value(b, kr_constant_decode(b->arena, centred));
    kr_value *y = kr_build(b, layer->op, operands, &layer->attrs);
    b->reason = "take the zero points out of the weights";
    return r.has_zeros ? kr_sub(b, y, offsets_of(b, layer, &r.coded)) : y;
}

static bool is_needed(const kr_compilation *c)
{
    return c->target->quantized && !c->target->keeps_quantization &&
           kr_any_node(c->module->main, has_byte_weights, NULL);
}

static void centre_weights(kr_compilation *c)
{
    kr_rewrite(c, centre, c);
}

const kr_pass kr_pass_centre_weights = {
    .name = "centre-weights",
    .summary = "gives quantized weights the signs and zero points that integer kernels want",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_simplify, "it folds factors into the scales"},
                      {KR_BEFORE, &kr_pass_decompose, "what it builds may need lowering"}),
    .condition = "the model has quantized weights",
    .applies = is_needed,
    .run = centre_weights,
    .is_optional = true,
};
