/* Kernels whose every element depends only on its like in the operands. */
#include <math.h>
#include <string.h>

#include "base/team.h"
#include "eval/floats.h"

#define EACH(member, expression)                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                          \
        __typeof__(batch->member) x = batch[i].member;                                             \
        batch[i].member = (expression);                                                            \
    }

static double clamped(double x, double low, double high)
{
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double gelu_tanh(double x)
{
    return 0.5 * x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static void map_reals(kr_op op, kr_number *batch, int64_t count)
{
    switch (op) {
    case KR_OP_ABS: EACH(real, fabs(x)) break;
    case KR_OP_NEG: EACH(real, -x) break;
    case KR_OP_SIGN: EACH(real, isnan(x) ? x : (x > 0) - (x < 0)) break;
    case KR_OP_FLOOR: EACH(real, floor(x)) break;
    case KR_OP_CEIL: EACH(real, ceil(x)) break;
    case KR_OP_ROUND: EACH(real, nearbyint(x)) break;
    case KR_OP_SQRT: EACH(real, sqrt(x)) break;
    case KR_OP_RSQRT: EACH(real, 1 / sqrt(x)) break;
    case KR_OP_EXP: EACH(real, exp(x)) break;
    case KR_OP_LOG: EACH(real, log(x)) break;
    case KR_OP_SIN: EACH(real, sin(x)) break;
    case KR_OP_COS: EACH(real, cos(x)) break;
    case KR_OP_TANH: EACH(real, tanh(x)) break;
    case KR_OP_SIGMOID: EACH(real, 1 / (1 + exp(-x))) break;
    case KR_OP_ERF: EACH(real, erf(x)) break;
    case KR_OP_GELU: EACH(real, 0.5 * x * erfc(-x * M_SQRT1_2)) break;
    case KR_OP_GELU_TANH: EACH(real, gelu_tanh(x)) break;
    case KR_OP_HARD_SWISH: EACH(real, (x * clamped(x / 6 + 0.5, 0, 1))) break;
    default: EACH(real, x < 0 ? expm1(x) : x) break;
    }
}

static void map_integers(kr_op op, kr_dtype dtype, kr_number *batch, int64_t count)
{
    uint64_t sign_bit = kr_dtype_in(dtype, KR_SIGNED) ? (uint64_t)1 << 63 : 0;
    switch (op) {
    case KR_OP_ABS: EACH(bits, (x & sign_bit) ? -x : x) break;
    case KR_OP_NEG: EACH(bits, -x) break;
    case KR_OP_SIGN: EACH(bits, (x & sign_bit) ? UINT64_MAX : x != 0) break;
    default: EACH(bits, dtype == KR_BOOL ? !x : ~x) break;
    }
}

static void map_part(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    (void)ctx;
    const kr_call *call = argument;
    const kr_array *x = call->inputs;
    if (x->dtype == KR_F32 && kr_map_floats(call->op, kr_array_at(call->outputs, first),
                                            kr_array_at(x, first), end - first))
        return;
    for (int64_t done = first; done < end; done += KR_BATCH) {
        kr_number batch[KR_BATCH];
        int64_t count = kr_min64(KR_BATCH, end - done);
        kr_load(batch, x, done, 1, count);
        if (kr_is_float(x->dtype))
            map_reals(call->op, batch, count);
        else
            map_integers(call->op, x->dtype, batch, count);
        kr_store(call->outputs, done, batch, count);
    }
}

void kr_eval_unary(const kr_call *call)
{
    kr_share_work(call->ctx, kr_array_count(call->inputs), KR_SHARED_ELEMENTS, map_part,
                  (void *)call);
}

/* Integers come here only as the result of a node with an activation. */
void kr_clamp_tensor(const kr_array *to, const kr_array *from, kr_bounds bounds)
{
    if (from->dtype == KR_F32) {
        kr_clamp_floats(to->bytes, from->bytes, kr_array_count(to), bounds);
        return;
    }
    for (int64_t done = 0, total = kr_array_count(from); done < total; done += KR_BATCH) {
        kr_number batch[KR_BATCH];
        int64_t count = kr_min64(KR_BATCH, total - done);
        kr_load(batch, from, done, 1, count);
        if (kr_is_float(from->dtype)) {
            EACH(real, clamped(x, bounds.low, bounds.high))
        } else {
            int64_t limits[2];
            kr_load_ints(limits, KR_F64, (double[]){bounds.low, bounds.high}, 1, 2);
            EACH(integer, kr_min64(kr_max64(x, limits[0]), limits[1]))
        }
        kr_store(to, done, batch, count);
    }
}

void kr_eval_clamp(const kr_call *call)
{
    kr_clamp_tensor(call->outputs, call->inputs, call->attrs->bounds);
}

void kr_eval_cast(const kr_call *call)
{
    kr_deliver_output(call->outputs, call->inputs);
}

/* The rows of the output, and where each operand has them. */
static kr_walk walk_operands(const kr_call *call)
{
    kr_strides strides[KR_WALK_OPERANDS];
    const int64_t *all[KR_WALK_OPERANDS] = {0};
    for (int i = 0; i < call->input_count; i++) {
        strides[i] = kr_strides_of(call->inputs[i].shape);
        all[i] = strides[i].of;
    }
    return kr_walk_rows(call->outputs->shape.rank, call->outputs->shape.dims, call->input_count,
                        all);
}

void kr_eval_binary(const kr_call *call)
{
    const kr_array *x = call->inputs;
    kr_walk w = walk_operands(call);
    if (x->dtype == KR_F32 &&
        kr_combine_floats(call->op, call->outputs->bytes, x[0].bytes, x[1].bytes, w))
        return;
    for (int64_t stored = 0; w.length; kr_walk_next(&w))
        for (int64_t done = 0; done < w.length; done += KR_BATCH) {
            kr_number sides[2][KR_BATCH];
            int64_t count = kr_min64(KR_BATCH, w.length - done);
            for (int i = 0; i < 2; i++)
                kr_load(sides[i], &x[i], w.offset[i] + done * w.step[i], w.step[i], count);
            kr_combine(call->ctx, call->op, x->dtype, sides[0], sides[1], count);
            kr_store(call->outputs, stored, sides[0], count);
            stored += count;
        }
}

void kr_eval_select(const kr_call *call)
{
    const unsigned char *conditions = call->inputs->bytes;
    char *to = call->outputs->bytes;
    int size = kr_dtype_size(call->outputs->dtype);
    for (kr_walk w = walk_operands(call); w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++, to += size) {
            int side = conditions[w.offset[0] + i * w.step[0]] ? 1 : 2;
            const char *from = call->inputs[side].bytes;
            memcpy(to, from + (w.offset[side] + i * w.step[side]) * size, (size_t)size);
        }
}
