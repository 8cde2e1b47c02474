#include "passes/quantize/weights.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/vector.h"
#include "passes/simplify/match.h"

enum { LANES = 16 }; /* partial results, so that a loop vectorises without reordering */

const kr_constant *kr_weight_rows(kr_arena *arena, const kr_node *layer, const kr_constant *weights)
{
    if (layer->op == KR_OP_DENSE)
        return weights;
    kr_perm perm = kr_inputs_last_order(&layer->attrs.conv, weights->shape.rank);
    const kr_constant *rows = kr_constant_permute(arena, weights, perm);
    int64_t groups = layer->attrs.conv.groups;
    if (layer->op == KR_OP_CONV || groups == 1 || kr_shape_is_empty(rows->shape))
        return rows;

    /* A transposed filter has its groups along its inputs. */
    int64_t outputs = rows->shape.dims[0], inputs = rows->shape.dims[perm.rank - 1] / groups;
    int64_t taps = kr_static_count(kr_shape_between(rows->shape, 1, perm.rank - 1));
    rows = kr_constant_reshape(arena, rows, KR_SHAPE(outputs, taps, groups, inputs));
    rows = kr_constant_permute(arena, rows, KR_PERM(2, 0, 1, 3));
    return kr_constant_reshape(arena, rows, KR_SHAPE(groups * outputs, taps, inputs));
}

typedef struct row_reader {
    kr_row_visitor *visit;
    void *argument;
    float *row;
    int64_t size; /* of a row, in bytes */
} row_reader;

static void assemble_rows(void *argument, int64_t offset, const void *bytes, size_t size)
{
    const row_reader *r = argument;
    for (int64_t done = 0, taken; done < (int64_t)size; done += taken) {
        int64_t filled = (offset + done) % r->size;
        taken = kr_min64(r->size - filled, (int64_t)size - done);
        memcpy((char *)r->row + filled, (const char *)bytes + done, (size_t)taken);
        if (filled + taken == r->size)
            r->visit(r->argument, (offset + done) / r->size, r->row,
                     r->size / (int64_t)sizeof(float));
    }
}

void kr_visit_rows(kr_context *ctx, const kr_constant *c, kr_row_visitor *visit, void *argument)
{
    if (kr_shape_is_empty(c->shape))
        return;
    int64_t size = kr_constant_size(c) / (c->shape.rank ? c->shape.dims[0] : 1);
    row_reader reader = {visit, argument, kr_heap_alloc(ctx, (size_t)size), size};
    kr_constant_stream(ctx, c, assemble_rows, &reader);
    kr_heap_free(ctx, reader.row);
}

/* A float's bits grow with its magnitude, up to NaN; and integer comparisons vectorise. */
KR_VECTORIZED kr_bounds kr_extremes(const float *numbers, int64_t count)
{
    int32_t most[2] = {0, 0};
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = (int32_t)kr_bits_from_float(numbers[i]), negated = bits ^ INT32_MIN;
        most[0] = negated > most[0] ? negated : most[0];
        most[1] = bits > most[1] ? bits : most[1];
    }
    float magnitudes[2];
    memcpy(magnitudes, most, sizeof magnitudes);
    return isnan(magnitudes[0] + magnitudes[1]) ? (kr_bounds){NAN, NAN}
                                                : (kr_bounds){-magnitudes[0], magnitudes[1]};
}

kr_bounds kr_finite_extremes(const float *numbers, int64_t count)
{
    kr_bounds extremes = kr_extremes(numbers, count);
    if (isfinite(kr_span(extremes)))
        return extremes;
    extremes = (kr_bounds){0, 0};
    for (int64_t i = 0; i < count; i++)
        if (isfinite(numbers[i]))
            extremes = kr_hull(extremes, (kr_bounds){numbers[i], numbers[i]});
    return extremes;
}

kr_bounds kr_join_extremes(kr_bounds a, kr_bounds b)
{
    return isnan(a.low) || isnan(b.low) ? (kr_bounds){NAN, NAN} : kr_hull(a, b);
}

static void widen_extremes(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    kr_bounds *all = argument;
    *all = kr_join_extremes(*all, kr_extremes(row, length));
}

kr_bounds kr_constant_extremes(kr_context *ctx, const kr_constant *c)
{
    kr_bounds extremes = {0, 0};
    kr_visit_rows(ctx, c, widen_extremes, &extremes);
    return extremes;
}

/* ---- Eight bits ---- */

static const kr_constant *floats(kr_arena *arena, kr_shape shape, const float *numbers)
{
    return kr_constant_view(arena, KR_F32, shape, numbers, NULL);
}

/* A constant for each slice along an axis, or one for all if they are the same. */
static const kr_constant *by_slice(kr_arena *arena, kr_shape shape, int axis, const float *numbers)
{
    int64_t count = 1;
    for (int64_t i = 1; i < shape.dims[axis]; i++)
        count = numbers[i] == numbers[0] ? count : shape.dims[axis];
    return floats(arena, kr_shape_with(kr_shape_filled(shape.rank, 1), axis, count), numbers);
}

static const kr_constant *no_zeros(kr_arena *arena, int rank)
{
    static const float zero = 0;
    return floats(arena, kr_shape_filled(rank, 1), &zero);
}

const kr_constant *kr_recode(kr_arena *arena, const kr_constant *reals, kr_dtype dtype,
                             kr_coded coded)
{
    coded.codes = kr_constant_encode(arena, reals, dtype, coded);
    return kr_constant_decode(arena, coded);
}

static void find_byte_scale(void *scales, int64_t index, const float *row, int64_t length)
{
    ((float *)scales)[index] = (float)(kr_magnitude(kr_extremes(row, length)) / 127);
}

const kr_constant *kr_code_with_scales(kr_arena *arena, const kr_constant *weights, int axis,
                                       const float *scales, int limit)
{
    kr_coded coded = {NULL,
                      {-limit, limit},
                      by_slice(arena, weights->shape, axis, scales),
                      no_zeros(arena, weights->shape.rank)};
    return kr_recode(arena, weights, KR_I8, coded);
}

const kr_constant *kr_code_as_bytes(kr_arena *arena, const kr_constant *weights, int axis,
                                    bool per_tensor, int limit)
{
    int64_t count = weights->shape.dims[axis];
    float *scales = KR_NEW(arena, float, count);
    kr_perm axis_first = kr_perm_move(weights->shape.rank, axis, 0);
    kr_visit_rows(arena->ctx, kr_constant_permute(arena, weights, axis_first), find_byte_scale,
                  scales);
    float greatest = (float)kr_extremes(scales, count).high;
    /* A row of zeros suits any scale, and kernels refuse one that vanishes. */
    float least = fmaxf(per_tensor ? greatest : greatest * 0x1p-24F, 0x1p-60F);
    for (int64_t i = 0; i < count; i++)
        scales[i] = fmaxf(scales[i], least) * ((float)INT8_MAX / (float)limit);
    return isfinite(greatest) ? kr_code_with_scales(arena, weights, axis, scales, limit) : NULL;
}

const kr_constant *kr_nearest_bytes(const kr_compilation *c, const kr_node *layer,
                                    const kr_constant *weights)
{
    int (*limit)(const kr_node *) = c->target->quantized->greatest_weight;
    return kr_code_as_bytes(&c->module->ctx->arena, weights, kr_weights_out_axis(layer),
                            c->options.quantize.per_tensor, limit ? limit(layer) : INT8_MAX);
}

const kr_constant *kr_scale_along(kr_arena *arena, const kr_constant *c, int axis,
                                  const float *factors)
{
    kr_shape shape = kr_shape_with(kr_shape_filled(c->shape.rank, 1), axis, c->shape.dims[axis]);
    kr_coded coded;
    if (!kr_constant_coded(arena, c, &coded) || !coded.scales ||
        !kr_shape_is_all(kr_shape_with(coded.scales->shape, axis, 1), 1))
        return kr_constant_scale(arena, c, floats(arena, shape, factors));
    coded.scales = kr_constant_broadcast(arena, coded.scales, shape);
    coded.scales = kr_constant_dense(
        arena, kr_constant_scale(arena, coded.scales, floats(arena, shape, factors)));
    return kr_constant_decode(arena, coded);
}

const float *kr_ratios(kr_arena *arena, const float *numerators, const float *denominators,
                       int64_t count)
{
    float *ratios = KR_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        ratios[i] = (numerators ? numerators[i] : 1) / (denominators ? denominators[i] : 1);
    return ratios;
}

/* ---- Four bits ---- */

float kr_storable_scale(float scale)
{
    int exponent;
    frexpf(scale, &exponent);
    float unit = fmaxf(ldexpf(1, exponent - 8), 0x1p-24F);
    return fmaxf(roundf(scale / unit), 1) * unit;
}

KR_VECTORIZED static float nibble_error(const float *block, int64_t length, float scale)
{
    float errors[LANES] = {0}, inverse = 1 / scale, total = 0;
    for (int64_t i = 0; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++) {
            float steps = block[i + lane] * inverse;
            float error = steps - kr_nearest_step(steps, -8, 7);
            errors[lane] += error * error;
        }
    for (int lane = 0; lane < LANES; lane++)
        total += errors[lane];
    return total * scale * scale;
}

typedef struct block_scales {
    float *scales;
    int64_t block;
} block_scales;

/* Clipping a block's greatest weight a little often rounds the others enough better. */
static void find_block_scales(void *argument, int64_t index, const float *row, int64_t length)
{
    static const float shrinkings[] = {1, 0.95F, 0.9F, 0.85F};
    const block_scales *s = argument;
    float *scale = s->scales + index * (length / s->block);
    for (const float *block = row; block < row + length; block += s->block, scale++) {
        kr_bounds extremes = kr_extremes(block, s->block);
        float widest = (float)fmax(extremes.low / -8, extremes.high / 7), least_error = INFINITY;
        *scale = widest;
        for (int i = 0; i < KR_COUNT_OF(shrinkings) && isfinite(widest); i++) {
            float candidate = kr_storable_scale(widest * shrinkings[i]);
            float error = nibble_error(block, s->block, candidate);
            *scale = error < least_error ? candidate : *scale;
            least_error = fminf(least_error, error);
        }
    }
}

/* Below this, float16 has fewer than seven bits. */
bool kr_suits_halves(double magnitude)
{
    return magnitude >= 0x1p-17 && magnitude <= kr_greatest_finite(KR_F16);
}

const kr_constant *kr_code_as_nibbles(kr_arena *arena, const kr_constant *weights, int64_t block)
{
    kr_shape grid = kr_shape_with(weights->shape, 1, weights->shape.dims[1] / block);
    block_scales s = {KR_NEW(arena, float, kr_static_count(grid)), block};
    kr_visit_rows(arena->ctx, weights, find_block_scales, &s);
    if (!kr_suits_halves(kr_extremes(s.scales, kr_static_count(grid)).high))
        return NULL;
    return kr_recode(arena, weights, KR_I8,
                     (kr_coded){NULL, {-8, 7}, floats(arena, grid, s.scales), no_zeros(arena, 2)});
}

/* ---- Other forms ---- */

const kr_constant *kr_code_as_halves(kr_arena *arena, const kr_constant *weights)
{
    if (!kr_suits_halves(kr_magnitude(kr_constant_extremes(arena->ctx, weights))))
        return NULL;
    return kr_constant_decode(arena, (kr_coded){kr_constant_cast(arena, weights, KR_F16)});
}

const kr_constant *kr_code_with(kr_arena *arena, const kr_constant *c, kr_encoding encoding)
{
    kr_shape unit = kr_shape_filled(c->shape.rank, 1);
    const float *numbers =
        KR_COPY(arena, float, ((float[]){encoding.scale, (float)encoding.zero}), 2);
    kr_coded coded = {NULL, kr_codes_of(encoding.dtype), floats(arena, unit, numbers),
                      floats(arena, unit, numbers + 1)};
    return kr_recode(arena, c, encoding.dtype, coded);
}

bool kr_code_bias(kr_arena *arena, kr_step *layer, const double *bias)
{
    kr_reading *data = &layer->operands[0], *weights = data + 1, *coded_bias = data + 2;
    kr_coded coded;
    kr_constant_coded(arena, weights->coded ? weights->coded : kr_constant_of(weights->value),
                      &coded);
    kr_shape shape = coded_bias->value->shape;
    int64_t count = shape.dims[0], scale_count = kr_static_count(coded.scales->shape);
    const double *weight_scales = kr_constant_reals(arena, coded.scales);
    kr_dtype dtype = kr_dtype_size(data->encoding.dtype) > 1 ? KR_I64 : KR_I32;
    int64_t limit = kr_bias_limit(data->encoding.dtype), *codes = KR_NEW(arena, int64_t, count);
    float *scales = KR_NEW(arena, float, count), greatest = 0;
    for (int64_t i = 0; i < count; i++) {
        greatest = fmaxf(greatest, (float)weight_scales[i % scale_count]);
        scales[i] = data->encoding.scale * (float)weight_scales[i % scale_count];
        double code = round(bias[i] / scales[i]);
        if (!(fabs(code) <= (double)limit) || !(scales[i] >= FLT_MIN))
            return false;
        codes[i] = (int64_t)code;
    }
    const kr_constant *stored =
        kr_constant_cast(arena, kr_constant_view(arena, KR_I64, shape, codes, NULL), dtype);
    const kr_constant *steps = floats(arena, KR_SHAPE(scale_count == 1 ? 1 : count), scales);
    coded_bias->coded =
        kr_constant_decode(arena, (kr_coded){stored, {-limit, limit}, steps, no_zeros(arena, 1)});
    coded_bias->encoding = (kr_encoding){dtype, data->encoding.scale * greatest};
    weights->encoding = (kr_encoding){coded.codes->dtype, greatest,
                                      (int32_t)kr_constant_reals(arena, coded.zeros)[0]};
    return true;
}
