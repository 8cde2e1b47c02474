/* Brings a quantized model to one form: float ops between dequantize and quantize nodes, and layers
 * whose weights keep their codes. */
#include "passes/simplify/quantization.h"

#include <float.h>
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 16 };

bool kr_picks_elements(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_MAX_POOL: return true;
    case KR_OP_RESIZE:
        return node->attrs.resize.filter == KR_NEAREST && node->attrs.resize.grid != KR_GRID_CROP;
    default: return kr_op_is(node->op, KR_MOVES_DATA);
    }
}

static bool is_picked_from_quantize(const kr_value *codes)
{
    const kr_node *node = codes->node;
    for (int depth = 0; depth < MAX_DEPTH && kr_picks_elements(node); depth++)
        node = node->inputs[node->op == KR_OP_SELECT]->node;
    return node != codes->node && node->op == KR_OP_QUANTIZE;
}

/* Terminates because dequantize nodes only move toward the quantize nodes. */
kr_value *kr_hoist_dequantize(kr_builder *b, const kr_node *node)
{
    kr_encoding encoding = kr_encoding_of(node);
    const kr_node *pick = node->inputs[0]->node;
    if (!encoding.scale || !is_picked_from_quantize(node->inputs[0]))
        return NULL;
    kr_values operands = kr_copy_inputs(b->arena, pick);
    for (int i = 0; i < operands.count; i++)
        if (kr_is_data_operand(pick->op, i))
            operands.items[i] = kr_decode(b, operands.items[i], encoding);
    b->origin = pick->origin;
    b->reason = pick->reason;
    return kr_build(b, pick->op, operands, &pick->attrs);
}

/* No kernel takes uint16. */
static kr_value *make_signed(kr_builder *b, const kr_node *node)
{
    return kr_encoding_of(node).dtype == KR_U16 ? kr_retype_pair(b, node, KR_I16) : NULL;
}

kr_value *kr_retype_pair(kr_builder *b, const kr_node *dequantize, kr_dtype dtype)
{
    const kr_node *quantize = kr_producer_if(dequantize->inputs[0], KR_OP_QUANTIZE);
    kr_encoding encoding = kr_encoding_of(dequantize);
    if (!quantize || !encoding.scale || encoding.dtype == dtype ||
        kr_dtype_size(encoding.dtype) != kr_dtype_size(dtype) ||
        !kr_encoding_equal(kr_encoding_of(quantize), encoding))
        return NULL;
    kr_builder before = *b;
    before.origin = quantize->origin;
    encoding = kr_encoding_as(encoding, dtype);
    return kr_decode(b, kr_encode(&before, quantize->inputs[0], encoding), encoding);
}

/* ---- Tables ---- */

bool kr_is_packed_table(const kr_coded *table)
{
    return table->scales && (kr_has_blocks(table) || kr_fits_nibbles(table->range));
}

/* The scales or zeros that go with the gathered codes. Those of blocks are many, so they are stored
 * in a narrow dtype if that holds them. */
static kr_value *gather_along(kr_builder *b, const kr_node *gather, const kr_constant *c,
                              kr_dtype narrow)
{
    c = kr_constant_dense(b->arena, c);
    kr_value *indices = gather->inputs[1];
    int axis = gather->attrs.axis;
    if (c->shape.dims[axis] == 1)
        return kr_split_axis(b, kr_constant_value(b, c), axis,
                             kr_shape_filled(kr_rank(indices), 1));
    if (narrow == KR_F32 || !kr_constant_is_exact_in(b->arena, c, narrow))
        return kr_gather(b, kr_constant_value(b, c), indices, axis);
    c = kr_constant_cast(b->arena, c, narrow);
    if (narrow == KR_F16) /* not every target can gather these */
        c = kr_constant_decode(b->arena, (kr_coded){c});
    return kr_cast(b, kr_gather(b, kr_constant_value(b, c), indices, axis), KR_F32);
}

/* Gives each block of the last axis a row of its own. */
static kr_value *in_blocks(kr_builder *b, kr_value *x, int64_t blocks)
{
    int64_t size = kr_size(x, -1);
    return kr_split_axis(b, x, kr_rank(x) - 1,
                         size == 1 ? KR_SHAPE(1, 1) : KR_SHAPE(blocks, size / blocks));
}

kr_value *kr_gather_codes(kr_builder *b, const kr_node *gather)
{
    kr_coded table;
    if (!kr_constant_coded(b->arena, kr_constant_of(gather->inputs[0]), &table) ||
        !kr_dtype_in(table.codes->dtype, KR_CODES))
        return NULL;
    int last = table.codes->shape.rank - 1, axis = gather->attrs.axis;
    int64_t blocks = table.scales->shape.dims[last];
    bool is_blocked = kr_has_blocks(&table);
    if ((is_blocked && axis == last) ||
        (table.zeros->shape.dims[last] != 1 && table.zeros->shape.dims[last] != blocks))
        return NULL;

    if (table.range.high == 15 && table.range.low == 0) /* only signed nibbles are packed */
        table = kr_shift_codes(b->arena, table, KR_I8, -8);
    bool has_nibbles = kr_fits_nibbles(table.range);
    const kr_constant *stored =
        has_nibbles ? kr_constant_within(b->arena, table.codes, table.range) : table.codes;
    kr_value *codes = kr_gather(b, kr_constant_value(b, stored), gather->inputs[1], axis);
    kr_value *scale = gather_along(b, gather, table.scales, is_blocked ? KR_F16 : KR_F32);
    kr_value *zero = gather_along(b, gather, table.zeros, is_blocked ? codes->dtype : KR_F32);
    double step, middle;
    if (!has_nibbles && kr_splat_of(b, scale, &step) && step >= FLT_MIN &&
        kr_splat_of(b, zero, &middle))
        return kr_decode(b, codes, (kr_encoding){codes->dtype, (float)step, (int32_t)middle});
    kr_value *steps = kr_cast(b, codes, KR_F32);
    if (is_blocked) {
        steps = in_blocks(b, steps, blocks);
        scale = in_blocks(b, scale, blocks);
        zero = in_blocks(b, zero, blocks);
    }
    return kr_reshape(b, kr_mul(b, kr_sub(b, steps, zero), scale), gather->outputs->shape);
}

/* A packed table waits for look-up-codes, since a layer that shares it may need other codes. */
static kr_value *gather_codes(kr_builder *b, const kr_node *gather)
{
    kr_coded table;
    bool waits = kr_constant_coded(b->arena, kr_constant_of(gather->inputs[0]), &table) &&
                 kr_is_packed_table(&table);
    return waits ? NULL : kr_gather_codes(b, gather);
}

/* ---- Layers ---- */

/* layer(x, codes scales, bias) * c = layer(x, codes (scales c), bias c), and likewise divided. */
static kr_value *fold_into_scales(kr_builder *b, const kr_node *node)
{
    const kr_node *layer = kr_layer_before(node);
    kr_coded weights;
    if (!layer || !kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &weights) ||
        !weights.scales || (layer->op == KR_OP_CONV_TRANSPOSE && layer->attrs.conv.groups > 1))
        return NULL;
    kr_value *factors = kr_channel_factors(b, node);
    if (!factors)
        return NULL;
    int axis = kr_weights_out_axis(layer);
    kr_value *scales = kr_constant_value(b, weights.scales);
    if (kr_static_count(kr_shape_with(scales->shape, axis, 1)) != 1)
        return NULL;
    scales = kr_mul(b, scales, kr_along_axis(b, factors, axis, kr_rank(scales)));
    weights.scales = kr_constant_dense(b->arena, kr_constant_of(scales));
    kr_value *bias = kr_mul(b, layer->inputs[2], factors);
    b->origin = layer->origin;
    kr_value *decoded = kr_constant_value(b, kr_constant_decode(b->arena, weights));
    return kr_build(b, layer->op, KR_VALUES(layer->inputs[0], decoded, bias), &layer->attrs);
}

/* An average over the whole image is a mean, whose integer kernel can give its result a finer scale
 * than its operand has. */
static kr_value *pool_as_mean(kr_builder *b, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    kr_value *x = node->inputs[0];
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        int axis = kr_spatial_axis(w, i);
        if (w->size[i] != kr_size(x, axis) || w->dilation[i] > 1 || w->before[i] != 0 ||
            kr_size(node->outputs, axis) != 1)
            return NULL;
    }
    kr_axes axes = kr_axes_between(2 - w->channels_last, kr_rank(x) - w->channels_last);
    return b->module->rounding.has_integer_kernels ? kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes)
                                                   : NULL;
}

/* ---- Scaled float16, which is how float8 weights arrive ---- */

/* The vector that large weights of float16 have been scaled by along an axis; or NULL. A target
 * that computes in float16 needs them scaled, or its sums may overflow. */
static kr_value *scales_of_halves(kr_builder *b, const kr_value *weights, int axis)
{
    enum { LEAST_ELEMENTS = 4096 };
    const kr_constant *all = kr_constant_of(weights);
    if (!all || all->kind != KR_CONSTANT_SCALED || !kr_constant_halves(all) ||
        kr_static_count(all->shape) < LEAST_ELEMENTS || b->module->rounding.computes_in_half)
        return NULL;
    kr_value *product = kr_scalar(b, KR_F32, 1);
    for (const kr_constant *c = all; c->kind == KR_CONSTANT_SCALED; c = c->parts[0]) {
        const kr_constant *scales = c->parts[1];
        for (int i = 0; i < c->shape.rank; i++)
            if (scales->strides[i] == 0)
                scales = kr_constant_slice(b->arena, scales, i, 0, 1, 1);
        if (!kr_shape_is_all(kr_shape_with(scales->shape, axis, 1), 1))
            return NULL;
        product = kr_mul(b, product, kr_constant_value(b, scales));
    }
    return kr_merge_axes(b, product, 0, kr_rank(product));
}

static kr_value *halves_in(kr_builder *b, const kr_value *weights)
{
    return kr_constant_value(b, kr_constant_halves(kr_constant_of(weights)));
}

/* layer(x, halves c, bias) = layer(x, halves, 0) * c + bias, so that the file can keep the halves.
 */
static kr_value *scale_after_layer(kr_builder *b, const kr_node *layer)
{
    if (layer->op == KR_OP_CONV_TRANSPOSE && layer->attrs.conv.groups > 1)
        return NULL;
    kr_value *scales = scales_of_halves(b, layer->inputs[1], kr_weights_out_axis(layer));
    if (!scales)
        return NULL;
    kr_value *bias = layer->inputs[2], *none = kr_full(b, KR_F32, bias->shape, 0);
    kr_value *y =
        kr_build(b, layer->op, KR_VALUES(layer->inputs[0], halves_in(b, layer->inputs[1]), none),
                 &layer->attrs);
    int axis = kr_layer_channel_axis(layer);
    y = kr_mul(b, y, kr_along_axis(b, scales, axis, kr_rank(y)));
    return kr_add(b, y, kr_along_axis(b, bias, axis, kr_rank(y)));
}

/* (halves c)[i] = halves[i] * c[i] */
static kr_value *scale_after_lookup(kr_builder *b, const kr_node *gather)
{
    const kr_value *table = gather->inputs[0];
    kr_value *scales = scales_of_halves(b, table, gather->attrs.axis);
    if (!scales)
        return NULL;
    scales = kr_along_axis(b, scales, gather->attrs.axis, kr_rank(table));
    kr_value *rows = kr_reapply(b, gather, halves_in(b, table));
    return kr_mul(b, rows, gather_along(b, gather, kr_constant_of(scales), KR_F32));
}

/* ---- Dynamic quantization ---- */

static const kr_node *unshaped(const kr_value *value)
{
    const kr_node *reshape = kr_producer_if(value, KR_OP_RESHAPE);
    return reshape ? reshape->inputs[0]->node : value->node;
}

/* The quantize node, with a zero worked out from the data, whose codes a layer reads although it
 * may do its own rounding. */
static const kr_node *rounding_before(const kr_node *layer)
{
    if (!kr_has_constant_weights(layer) || !kr_constant_of(layer->inputs[1])->allows_hybrid)
        return NULL;
    const kr_node *dequantize = kr_producer_if(layer->inputs[0], KR_OP_DEQUANTIZE);
    const kr_node *quantize =
        dequantize ? kr_producer_if(dequantize->inputs[0], KR_OP_QUANTIZE) : NULL;
    bool matches = quantize && quantize->inputs[2] == dequantize->inputs[2] &&
                   unshaped(quantize->inputs[2])->op == KR_OP_QUANTIZE;
    return matches ? quantize : NULL;
}

static kr_value *without_rounding(kr_builder *b, const kr_node *layer, const kr_node *quantize)
{
    kr_notify(b->ctx, "the model rounds its layers' inputs over their whole range; that is left to "
                      "the runtime's own kernels, so results differ by rounding noise");
    return kr_reapply(b, layer, quantize->inputs[0]);
}

/* layer(dequantize(quantize(x))) is about layer(x). */
static kr_value *skip_rounding(kr_builder *b, const kr_node *node)
{
    const kr_node *quantize = rounding_before(node);
    return quantize && node->inputs[0]->node->inputs[1] == quantize->inputs[1]
               ? without_rounding(b, node, quantize)
               : NULL;
}

/* float(int(layer(codes - zero))) * (scale c) is about layer(x) * c. */
static kr_value *skip_integer_sums(kr_builder *b, const kr_node *node)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *real = kr_producer_if(node->inputs[side], KR_OP_CAST);
        const kr_node *sums = real ? kr_producer_if(real->inputs[0], KR_OP_CAST) : NULL;
        const kr_node *layer = sums ? sums->inputs[0]->node : NULL;
        const kr_node *quantize = layer ? rounding_before(layer) : NULL;
        const kr_node *scales = unshaped(node->inputs[!side]);
        if (!quantize || node->outputs->dtype != KR_F32 || scales->op != KR_OP_MUL ||
            unshaped(scales->inputs[0]) != unshaped(quantize->inputs[1]) ||
            !kr_constant_of(scales->inputs[1]) ||
            !kr_is_splat(b, layer->inputs[0]->node->inputs[1], 1))
            continue;
        kr_value *y = without_rounding(b, layer, quantize);
        return kr_mul(b, y, kr_reshape(b, scales->inputs[1], node->inputs[!side]->shape));
    }
    return NULL;
}

const kr_rule kr_quantization_rules[] = {
    KR_RULE(KR_OP_DEQUANTIZE, kr_hoist_dequantize),
    KR_RULE(KR_OP_DEQUANTIZE, make_signed),
    KR_RULE(KR_OP_GATHER, gather_codes),
    KR_RULE(KR_OP_MUL, fold_into_scales),
    KR_RULE(KR_OP_DIV, fold_into_scales),
    KR_RULE(KR_OP_DENSE, scale_after_layer),
    KR_RULE(KR_OP_CONV, scale_after_layer),
    KR_RULE(KR_OP_CONV_TRANSPOSE, scale_after_layer),
    KR_RULE(KR_OP_GATHER, scale_after_lookup),
    KR_RULE(KR_OP_MUL, skip_integer_sums),
    KR_RULE(KR_OP_DENSE, skip_rounding),
    KR_RULE(KR_OP_AVERAGE_POOL, pool_as_mean),
    {0},
};
