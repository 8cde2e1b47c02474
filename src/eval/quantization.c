/* quantize, dequantize and the rounding in hybrid layers, computed just as lazy constants are. */
#include <math.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "ir/encoding.h"

void kr_eval_quantize(const kr_call *call)
{
    const kr_constant *operands[3];
    for (int i = 0; i < KR_COUNT_OF(operands); i++) {
        const kr_array *x = &call->inputs[i];
        operands[i] = kr_constant_view(call->scratch, x->dtype, x->shape, x->bytes, NULL);
    }
    kr_constant_read(call->ctx,
                     kr_constant_code(call->scratch, call->op, call->outputs->shape, operands),
                     call->outputs->bytes);
}

KR_VECTORIZED static void decode_int8(float *restrict y, const int8_t *codes, int64_t count,
                                      float scale, float zero)
{
    for (int64_t i = 0; i < count; i++)
        y[i] = ((float)codes[i] - zero) * scale;
}

/* A lazy constant takes two passes, which is too slow for the activations of an int8 graph. */
void kr_eval_dequantize(const kr_call *call)
{
    const kr_array *x = call->inputs;
    if (x->dtype == KR_I8 && kr_array_count(&x[1]) == 1 && kr_array_count(&x[2]) == 1)
        decode_int8(call->outputs->bytes, x->bytes, kr_array_count(x),
                    *(const kr_loose_float *)x[1].bytes, *(const int8_t *)x[2].bytes);
    else
        kr_eval_quantize(call);
}

/* The axes of the first input over which one encoding holds. */
static kr_axes row_axes(const kr_call *call)
{
    int rank = call->inputs->shape.rank;
    switch (call->op) {
    case KR_OP_DENSE: return KR_AXIS(rank - 1);
    case KR_OP_MATMUL: return KR_AXIS(rank - 1 - call->attrs->matmul.transpose_lhs);
    default: return kr_axes_between(1, rank);
    }
}

KR_VECTORIZED static void round_reals(float *restrict y, const kr_loose_float *x, int64_t count,
                                      kr_encoding encoding)
{
    float low = (float)(INT8_MIN - encoding.zero), high = (float)(INT8_MAX - encoding.zero);
    for (int64_t i = 0; i < count; i++)
        y[i] = kr_nearest_step(x[i] / encoding.scale, low, high) * encoding.scale;
}

kr_array kr_round_hybrid_input(const kr_call *call)
{
    kr_arena *arena = call->scratch;
    const kr_array *x = call->inputs;
    if (kr_shape_is_empty(x->shape))
        return *x;
    kr_shape rows = x->shape;
    for (int axis = 0; axis < rows.rank; axis++)
        if (kr_has_axis(row_axes(call), axis))
            rows.dims[axis] = 1;

    int64_t count = kr_static_count(rows);
    const kr_number *lows = kr_reduce_input(call, KR_OP_REDUCE_MIN, rows);
    const kr_number *highs = kr_reduce_input(call, KR_OP_REDUCE_MAX, rows);
    kr_encoding *encodings = KR_NEW(arena, kr_encoding, count);
    for (int64_t i = 0; i < count; i++) {
        kr_bounds bounds = {lows[i].real, highs[i].real};
        encodings[i] = isfinite(bounds.high - bounds.low) ? kr_encoding_over(KR_I8, bounds, false)
                                                          : (kr_encoding){KR_I8, NAN};
    }

    float *y = kr_arena_reserve(arena, kr_array_count(x), sizeof *y);
    const kr_loose_float *reals = x->bytes;
    kr_strides strides = kr_strides_of(rows);
    kr_walk w = kr_walk_rows(rows.rank, x->shape.dims, 1, (const int64_t *[]){strides.of});
    for (int64_t done = 0, run = w.step[0] ? 1 : w.length; w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i += run, done += run)
            round_reals(y + done, reals + done, run, encodings[w.offset[0] + i * w.step[0]]);
    return (kr_array){KR_F32, x->shape, y};
}
