/* Integer kernels want weights with positive scales and, mostly, zero points of 0. A model's own
 * may have neither: a quantizer's scales can have either sign, and so can a folded batch norm. */
#include <math.h>

#include "eval/kernel.h"
#include "ir/schedule.h"
#include "passes/quantize/imported.h"
#include "passes/simplify/match.h"

enum { LEAST_HALVES = 1024 }; /* fewer save less than their operator takes */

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

static const kr_constant *allow_halves(kr_arena *arena, const kr_constant *c)
{
    kr_constant *marked = KR_COPY(arena, kr_constant, c, 1);
    marked->allows_halves = true;
    return marked;
}

/* What the zero points take from the result: each times its scale and the sum of its inputs. */
static kr_value *offsets_of(kr_builder *b, const kr_node *layer, const kr_coded *weights)
{
    kr_value *x = layer->inputs[0];
    const kr_constant *products = kr_constant_scale(b->arena, weights->zeros, weights->scales);
    kr_value *offsets = kr_constant_value(b, products);
    if (layer->op == KR_OP_DENSE && kr_has_blocks(weights)) {
        if (kr_static_count(products->shape) >= LEAST_HALVES)
            offsets = kr_constant_value(b, allow_halves(b->arena, products));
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
                            kr_coded weights, kr_range range)
{
    const kr_constant *none = kr_constant_of(kr_full(b, KR_I8, KR_SHAPE(1), 0));
    none = kr_constant_reshape(b->arena, none, kr_shape_filled(weights.codes->shape.rank, 1));
    weights.codes = kr_constant_broadcast(b->arena, none, weights.codes->shape);
    weights.range = kr_centred_range(range);
    return weights.allows_hybrid && (layer->op == KR_OP_DENSE || layer->attrs.conv.groups == 1) &&
           target->quantized->takes_hybrid(layer, &weights);
}

static bool has_byte_weights(const kr_node *node, const void *argument)
{
    (void)argument;
    return kr_has_constant_weights(node) && kr_is_coded(node->inputs[1]) &&
           kr_dtype_size(kr_constant_of(node->inputs[1])->parts[0]->dtype) == 1;
}

/* Weights that add up to a model's own. Only the last may have zero points. */
typedef struct terms {
    kr_coded items[2];
    int count; /* 0 if the weights are to stay as they are */
    bool has_zeros;
} terms;

static const kr_constant *no_zeros(kr_builder *b, int rank)
{
    return kr_constant_of(kr_full(b, KR_F32, kr_shape_filled(rank, 1), 0));
}

/* For a target whose blocks have only 4 bits: a byte is 16 times its signed high half, plus its low
 * half, which is counted from the middle. */
static terms split_bytes(kr_builder *b, kr_coded whole)
{
    kr_arena *arena = b->arena;
    kr_shape shape = whole.codes->shape, pairs = KR_SHAPE(shape.dims[0], 2 * shape.dims[1]);
    const void *data = kr_constant_dense(arena, whole.codes)->bytes;
    const kr_constant *bytes = kr_constant_view(arena, KR_U8, shape, data, NULL);
    terms t = {{whole, whole}, 2, .has_zeros = true};
    for (int i = 0; i < 2; i++) {
        kr_packing packing = {4, i ? KR_OFFSET_BINARY : KR_TWOS_COMPLEMENT};
        const kr_constant *halves = kr_constant_unpack(arena, bytes, pairs, packing);
        t.items[i].codes = kr_constant_slice(arena, halves, 1, !i, shape.dims[1], 2);
        t.items[i].range = halves->codes;
    }
    t.items[0].scales = kr_constant_of(kr_scale(b, kr_constant_value(b, whole.scales), 16));
    t.items[0].zeros = no_zeros(b, 2);
    t.items[1].zeros = kr_constant_of(kr_offset(b, kr_constant_value(b, whole.zeros), -8));
    return t;
}

/* If a table shares its blocks, they are returned even if they need no change. */
static terms find_terms(kr_builder *b, const kr_target *target, const kr_node *layer,
                        bool is_shared)
{
    kr_coded old;
    kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &old);
    bool has_blocks = kr_has_blocks(&old);
    if (has_blocks ? kr_decodes_blocks(target) : is_shared)
        return (terms){0};
    bool is_hybrid = could_be_hybrid(b, target, layer, old, old.range);
    bool splits =
        !is_hybrid && has_blocks && could_be_hybrid(b, target, layer, old, (kr_range){0, 15});
    is_shared &= is_hybrid;
    if (!splits && !is_shared &&
        ((!is_hybrid && !kr_scales_follow_outputs(layer, &old)) ||
         (kr_least_of(b->ctx, old.scales) >= KR_LEAST_HALF && kr_is_all(b->ctx, old.zeros, 0))))
        return (terms){0};
    recoding r = find_recoding(b->arena, &old);
    if (!r.coded.scales || (!splits && !is_shared && (!r.is_needed || (r.has_zeros && !is_hybrid))))
        return (terms){0};
    r.coded.codes =
        r.is_needed || old.codes->dtype != KR_I8
            ? kr_constant_encode(b->arena, kr_constant_of(layer->inputs[1]), KR_I8, r.coded)
            : old.codes;
    return splits ? split_bytes(b, r.coded) : (terms){{r.coded}, 1, r.has_zeros};
}

static kr_value *sum_layers(kr_builder *b, const kr_node *layer, const terms *t)
{
    kr_values operands = kr_copy_inputs(b->arena, layer);
    kr_value *y = NULL;
    for (int i = 0; i < t->count; i++) {
        kr_coded centred = t->items[i];
        centred.zeros = no_zeros(b, centred.codes->shape.rank);
        operands.items[1] = kr_constant_value(b, kr_constant_decode(b->arena, centred));
        y = y ? kr_add(b, y, kr_dense(b, operands.items[0], operands.items[1], NULL))
              : kr_build(b, layer->op, operands, &layer->attrs);
    }
    b->reason = "take the zero points out of the weights";
    return t->has_zeros ? kr_sub(b, y, offsets_of(b, layer, &t->items[t->count > 1])) : y;
}

/* It reads the codes of the layer, and its scales. */
static kr_value *sum_lookups(kr_builder *b, const kr_node *gather, const terms *t)
{
    kr_value *y = NULL;
    for (int i = 0; i < t->count; i++) {
        kr_coded table = t->items[i];
        table.scales = allow_halves(b->arena, kr_constant_dense(b->arena, table.scales));
        if (!t->has_zeros)
            table.zeros = no_zeros(b, 2);
        kr_value *rows =
            kr_reapply(b, gather, kr_constant_value(b, kr_constant_decode(b->arena, table)));
        y = y ? kr_add(b, y, rows) : rows;
    }
    return y;
}

/* Whether two coded constants were made from the same tensors of the source. */
static bool are_twins(kr_builder *b, const kr_value *x, const kr_value *y)
{
    kr_coded p, q;
    return kr_shape_equal(x->shape, y->shape) &&
           kr_constant_coded(b->arena, kr_constant_of(x), &p) &&
           kr_constant_coded(b->arena, kr_constant_of(y), &q) && p.scales && q.scales &&
           kr_constant_equal(b->ctx, p.scales, q.scales) &&
           kr_constant_equal(b->ctx, p.zeros, q.zeros) &&
           (kr_constant_same(p.codes, q.codes) || kr_constant_equal(b->ctx, p.codes, q.codes));
}

typedef struct tying {
    const kr_target *target;
    kr_nodes nodes;
    int value_count; /* before the pass, so what it builds is not looked at again */
} tying;

/* A lookup in a layer's blocks takes the codes that the layer will get, so the file has them once.
 */
static kr_value *follow_layer(kr_builder *b, const kr_node *gather, void *argument)
{
    const tying *t = argument;
    if (gather->op != KR_OP_GATHER || !kr_is_coded(gather->inputs[0]) ||
        gather->inputs[0]->id >= t->value_count)
        return NULL;
    KR_FOR_NODES (layer, t->nodes) {
        if (!layer->graph || layer->op != KR_OP_DENSE || !has_byte_weights(layer, NULL) ||
            !are_twins(b, layer->inputs[1], gather->inputs[0]))
            continue;
        terms found = find_terms(b, t->target, layer, true);
        kr_value *rows = found.count ? sum_lookups(b, gather, &found) : NULL;
        return rows == gather->outputs ? NULL : rows;
    }
    return NULL;
}

static void tie_lookups(kr_compilation *c)
{
    kr_nodes nodes = kr_schedule_module(&c->module->ctx->arena, c->module);
    kr_rewrite(c, follow_layer, &(tying){c->target, nodes, c->module->value_count});
}

static kr_value *centre(kr_builder *b, const kr_node *layer, void *compilation)
{
    if (!has_byte_weights(layer, NULL))
        return NULL;
    terms t = find_terms(b, ((const kr_compilation *)compilation)->target, layer, false);
    return t.count ? sum_layers(b, layer, &t) : NULL;
}

static bool is_needed(const kr_compilation *c)
{
    return c->target->quantized && !c->target->keeps_quantization &&
           kr_any_node(c->module->main, has_byte_weights, NULL);
}

static void centre_weights(kr_compilation *c)
{
    tie_lookups(c); /* to the products that have only now become layers */
    kr_rewrite(c, centre, c);
}

const kr_pass kr_pass_tie_lookups = {
    .name = "tie-lookups",
    .summary = "gives a quantized table the codes that the layer which shares it will get",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_fuse_attention,
                       "of the entries that are made of a decoder, some lack that layer"}),
    .condition = "the model has quantized weights",
    .applies = is_needed,
    .run = tie_lookups,
    .is_optional = true,
};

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
