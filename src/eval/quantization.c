/* quantize, dequantize and the rounding in hybrid layers, computed just as lazy constants are. */
#include <math.h>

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

void kr_eval_dequantize(const kr_call *call)
{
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

static const kr_number *extremes(const kr_call *call, kr_op op, kr_shape rows)
{
    const kr_array *x = call->inputs;
    kr_number *totals = kr_identities(call->scratch, op, KR_F32, kr_static_count(rows));
    kr_strides total_strides = kr_strides_of(rows), strides = kr_strides_of(x->shape);
    kr_accumulate(call->ctx, op, totals, &total_strides, x, &strides, x->shape);
    return totals;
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
    const kr_number *lows = extremes(call, KR_OP_MIN, rows);
    const kr_number *highs = extremes(call, KR_OP_MAX, rows);
    float *scales = KR_NEW(arena, float, count), *zeros = KR_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        kr_bounds bounds = {lows[i].real, highs[i].real};
        kr_encoding encoding = isfinite(bounds.high - bounds.low)
                                   ? kr_encoding_over(KR_I8, bounds, false)
                                   : (kr_encoding){KR_I8, NAN};
        scales[i] = encoding.scale;
        zeros[i] = (float)encoding.zero;
    }

    kr_coded coded = {.range = kr_codes_of(KR_I8)};
    coded.scales = kr_constant_view(arena, KR_F32, rows, scales, NULL);
    coded.zeros = kr_constant_view(arena, KR_F32, rows, zeros, NULL);
    const kr_constant *reals = kr_constant_view(arena, KR_F32, x->shape, x->bytes, NULL);
    coded.codes = kr_constant_encode(arena, reals, KR_I8, coded);
    reals = kr_constant_dense(arena, kr_constant_decode(arena, coded));
    return (kr_array){KR_F32, x->shape, (void *)reals->bytes};
}
