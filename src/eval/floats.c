/* The loops have no calls, and only such branches as become selections, so that they vectorize. */
#include "eval/floats.h"

#include <math.h>

/* ---- Functions of one number ---- */

/* e to the power x + tail, where x is at most 90, and the tail is what x had no digits for. */
KR_INLINE float power_of_e(float x, float tail)
{
    const float rounder = 0x1.8p23F; /* a sum with it has an integer in its low bits */
    const float ln2_head = 0x1.62ep-1F, ln2_tail = (float)(M_LN2 - 0x1.62ep-1);
    bool vanishes = x < -105;
    x = vanishes ? 0 : x;
    float rounded = (x + tail) * (float)M_LOG2E + rounder, twos = rounded - rounder;
    float r = x - twos * ln2_head + (tail - twos * ln2_tail), square = r * r;
    float late = 1 / 24.0F + r * (1 / 120.0F) + square * (1 / 720.0F + r * (1 / 5040.0F));
    float series = 1 + (r + square * (0.5F + r * (1 / 6.0F) + square * late));

    /* In two steps, since the result may be subnormal, or too great. */
    uint32_t bias = x > 0 ? 127 - 64 : 127 + 64;
    float power = kr_float_from_bits((kr_bits_from_float(rounded) + bias) << 23);
    return vanishes ? 0 : series * power * (x > 0 ? 0x1p64F : 0x1p-64F);
}

KR_INLINE float sigmoid(float x)
{
    float small = power_of_e(-fabsf(x), 0);
    return (x < 0 ? small : 1) / (1 + small);
}

/* Near 0, where the exponential form cancels, it is Lambert's continued fraction to five terms. */
KR_INLINE float hyperbolic_tangent(float x)
{
    float t = fabsf(x), square = t * t, small = power_of_e(-2 * t, 0);
    bool is_near = t < 0.75F;
    float excess = is_near ? square * (315 + 14 * square) : 2 * small;
    float whole = is_near ? 945 + square * (420 + 15 * square) : 1 + small;
    float bound = is_near ? t : 1;
    return copysignf(bound - bound * (excess / whole), x);
}

/* The chance that a standard normal variable exceeds t >= 0 is exp(-t * t / 2) * u * p(u - 1/2),
 * where u = 4 / (4 + t). p is a least-squares fit up to t = 15, with a relative error of 7e-8. */
KR_INLINE float normal_tail(float t)
{
    t = t > 15 ? 15 : t;
    float u = 4 / (4 + t), v = u - 0.5F, square = v * v;
    float p = 0.0097674001F + v * 0.019254446F;
    p = p * square + (-0.0558859259F - v * 0.0504588857F);
    p = p * square + (0.241596296F + v * 0.0602006987F);
    p = p * square + (0.387137294F + v * 0.373047203F);
    p = 0.188821286F + v * (0.303948283F + v * p);
    float head = kr_float_from_bits(kr_bits_from_float(t) & ~0xfffU); /* has an exact square */
    return power_of_e(-0.5F * head * head, 0.5F * (head - t) * (head + t)) * (u * p);
}

/* Near 0, where the tail cancels, it is the Taylor series. */
KR_INLINE float error_function(float x)
{
    float t = fabsf(x), s = t * t;
    float late = 1 / 216.0F - s * (1 / 1320.0F - s * (1 / 9360.0F - s * (1 / 75600.0F)));
    float series = t - t * s * (1 / 3.0F - s * (1 / 10.0F - s * (1 / 42.0F - s * late)));
    float far = 1 - 2 * normal_tail(t * (float)M_SQRT2);
    return copysignf(t < 0.75F ? (float)M_2_SQRTPI * series : far, x);
}

KR_INLINE float gelu(float x)
{
    float tail = normal_tail(fabsf(x));
    return x * (x < 0 ? tail : 1 - tail);
}

KR_INLINE float gelu_tanh(float x)
{
    return x * sigmoid((float)(M_2_SQRTPI * M_SQRT2) * (x + 0.044715F * x * x * x));
}

/* sin(x + shift * pi), in double, for an x of less than 2^19 half turns. */
KR_INLINE float shifted_sine(double x, double shift)
{
    const double rounder = 0x1.8p52; /* a sum with it has an integer in its low bits */
    const double pi_head = 0x1.921fb544p1, pi_tail = 0x1.0b4611a626331p-33;
    double rounded = x * M_1_PI + shift + rounder, turns = rounded - rounder - shift;
    double r = x - turns * pi_head - turns * pi_tail, s = r * r;
    double late = 1 - s * (1 / 110.0) * (1 - s * (1 / 156.0) * (1 - s * (1 / 210.0)));
    double middle = 1 - s * (1 / 42.0) * (1 - s * (1 / 72.0) * late);
    float sine = (float)(r * (1 - s * (1 / 6.0) * (1 - s * (1 / 20.0) * middle)));
    uint64_t half_turns;
    memcpy(&half_turns, &rounded, sizeof half_turns);
    return kr_float_from_bits(kr_bits_from_float(sine) ^ (uint32_t)half_turns << 31);
}

KR_INLINE bool are_moderate(const kr_loose_float *angles, int64_t count)
{
    int excess = 0;
    for (int64_t i = 0; i < count; i++)
        excess |= !(fabsf(angles[i]) < 0x1p20F);
    return !excess;
}

KR_INLINE float clamped(float x, float low, float high)
{
    float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

#define EACH(expression)                                                                           \
    for (int64_t i = 0; i < count; i++)                                                            \
        y[i] = (expression);

KR_VECTORIZED bool kr_map_floats(kr_op op, float *y, const kr_loose_float *x, int64_t count)
{
    switch (op) {
    case KR_OP_ABS: EACH(fabsf(x[i])) return true;
    case KR_OP_NEG: EACH(-x[i]) return true;
    case KR_OP_FLOOR: EACH(floorf(x[i])) return true;
    case KR_OP_SQRT: EACH(sqrtf(x[i])) return true;
    case KR_OP_EXP: EACH(power_of_e(x[i] > 90 ? 90 : x[i], 0)) return true;
    case KR_OP_SIN:
    case KR_OP_COS:
        if (!are_moderate(x, count))
            return false;
        double shift = op == KR_OP_COS ? 0.5 : 0;
        EACH(shifted_sine(x[i], shift)) return true;
    case KR_OP_SIGMOID: EACH(sigmoid(x[i])) return true;
    case KR_OP_TANH: EACH(hyperbolic_tangent(x[i])) return true;
    case KR_OP_ERF: EACH(error_function(x[i])) return true;
    case KR_OP_GELU: EACH(gelu(x[i])) return true;
    case KR_OP_GELU_TANH: EACH(gelu_tanh(x[i])) return true;
    case KR_OP_HARD_SWISH: EACH(x[i] * (clamped(x[i] + 3, 0, 6) / 6)) return true;
    default: return false;
    }
}

KR_VECTORIZED void kr_clamp_floats(float *y, const kr_loose_float *x, int64_t count,
                                   kr_bounds bounds)
{
    float low = (float)bounds.low, high = (float)bounds.high;
    EACH(clamped(x[i], low, high))
}

/* ---- Functions of two. Each op is passed down as a constant, to get loops of its own. ---- */

KR_INLINE float combined(kr_op op, float a, float b)
{
    switch (op) {
    case KR_OP_ADD: return a + b;
    case KR_OP_SUB: return a - b;
    case KR_OP_MUL: return a * b;
    case KR_OP_DIV: return a / b;
    case KR_OP_MIN: return isnan(b) || b < a ? b : a;
    case KR_OP_MAX: return kr_greater_float(a, b);
    default: return a < 0 ? a * b : a;
    }
}

KR_INLINE bool combine_rows(kr_op op, float *restrict y, const kr_loose_float *lhs,
                            const kr_loose_float *rhs, kr_walk *w)
{
    for (int64_t count = w->length; w->length; y += count, kr_walk_next(w)) {
        const kr_loose_float *a = lhs + w->offset[0], *b = rhs + w->offset[1];
        float first_a = *a, first_b = *b;
        if (w->step[0] == 0)
            EACH(combined(op, first_a, b[i]))
        else if (w->step[1] == 0)
            EACH(combined(op, a[i], first_b))
        else
            EACH(combined(op, a[i], b[i]))
    }
    return true;
}

KR_VECTORIZED bool kr_combine_floats(kr_op op, float *y, const kr_loose_float *a,
                                     const kr_loose_float *b, kr_walk w)
{
    switch (op) {
    case KR_OP_ADD: return combine_rows(KR_OP_ADD, y, a, b, &w);
    case KR_OP_SUB: return combine_rows(KR_OP_SUB, y, a, b, &w);
    case KR_OP_MUL: return combine_rows(KR_OP_MUL, y, a, b, &w);
    case KR_OP_DIV: return combine_rows(KR_OP_DIV, y, a, b, &w);
    case KR_OP_MIN: return combine_rows(KR_OP_MIN, y, a, b, &w);
    case KR_OP_MAX: return combine_rows(KR_OP_MAX, y, a, b, &w);
    case KR_OP_PRELU: return combine_rows(KR_OP_PRELU, y, a, b, &w);
    default: return false;
    }
}

/* ---- Totals, which stay in double ---- */

KR_INLINE double joined(kr_op op, double total, double x)
{
    if (op == KR_OP_ADD)
        return total + x;
    return isnan(x) || (op == KR_OP_MIN ? x < total : x > total) ? x : total;
}

/* A compiler may not reorder one sum, but it can vectorize several. */
enum { LANES = 32 };

KR_INLINE double summed(double total, const kr_loose_float *x, int64_t count)
{
    int64_t done = 0;
    if (count >= LANES) {
        double lanes[LANES];
        for (int i = 0; i < LANES; i++)
            lanes[i] = x[i];
        for (done = LANES; done + LANES <= count; done += LANES)
            for (int i = 0; i < LANES; i++)
                lanes[i] += x[done + i];
        for (int i = 0; i < LANES / 2; i++)
            lanes[i] += lanes[LANES / 2 + i];
        for (int i = 0; i < LANES / 4; i++)
            lanes[i] += lanes[LANES / 4 + i];
        for (int i = 0; i < LANES / 8; i++)
            lanes[i] += lanes[LANES / 8 + i];
        total += (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    }
    for (; done < count; done++)
        total += x[done];
    return total;
}

/* From a float's bits to an integer in the same order, and back. */
KR_INLINE int32_t ordered(uint32_t bits)
{
    return (int32_t)(bits >> 31 ? bits ^ INT32_MAX : bits);
}

/* It may reorder the extreme of integers. A NaN lies beyond one of the infinities there. */
KR_INLINE float extreme(kr_op op, const kr_loose_float *x, int64_t count)
{
    int32_t low = ordered(kr_bits_from_float(INFINITY));
    int32_t high = ordered(kr_bits_from_float(-INFINITY));
    for (int64_t i = 0; i < count; i++) {
        int32_t key = ordered(kr_bits_from_float(x[i]));
        low = key < low ? key : low;
        high = key > high ? key : high;
    }
    return combined(op, kr_float_from_bits((uint32_t)ordered((uint32_t)low)),
                    kr_float_from_bits((uint32_t)ordered((uint32_t)high)));
}

/* Of at least one element. */
KR_INLINE double folded(kr_op op, double total, const kr_loose_float *x, int64_t count)
{
    return op == KR_OP_ADD ? summed(total, x, count) : joined(op, total, extreme(op, x, count));
}

KR_VECTORIZED float kr_greatest_float(const kr_loose_float *x, int64_t count)
{
    return (float)folded(KR_OP_MAX, -INFINITY, x, count);
}

KR_INLINE bool accumulate_rows(kr_op op, kr_number *totals, const kr_loose_float *x, kr_walk *w)
{
    for (int64_t count = w->length; w->length; kr_walk_next(w)) {
        double *y = (double *)totals + w->offset[0];
        const kr_loose_float *row = x + w->offset[1];
        if (w->step[0] == 0)
            *y = folded(op, *y, row, count);
        else
            EACH(joined(op, y[i], row[i]))
    }
    return true;
}

KR_VECTORIZED bool kr_accumulate_floats(kr_op op, kr_number *totals, const kr_loose_float *x,
                                        kr_walk w)
{
    if (w.step[0] > 1 || w.step[1] != 1)
        return false;
    switch (op) {
    case KR_OP_ADD: return accumulate_rows(KR_OP_ADD, totals, x, &w);
    case KR_OP_MIN: return accumulate_rows(KR_OP_MIN, totals, x, &w);
    case KR_OP_MAX: return accumulate_rows(KR_OP_MAX, totals, x, &w);
    default: return false;
    }
}

KR_VECTORIZED void kr_softmax_floats(kr_op op, float *y, const kr_loose_float *x, int64_t count)
{
    float peak = (float)folded(KR_OP_MAX, -INFINITY, x, count);
    EACH(power_of_e(x[i] - peak, 0))
    double total = folded(KR_OP_ADD, 0, y, count);
    float divisor = (float)total, shift = op == KR_OP_SOFTMAX ? 0 : (float)log(total);
    if (op == KR_OP_SOFTMAX)
        EACH(y[i] / divisor)
    else
        EACH(x[i] - peak - shift)
}

KR_VECTORIZED void kr_normalize_floats(float *y, const kr_loose_float *x, int64_t count,
                                       double epsilon)
{
    double mean = folded(KR_OP_ADD, 0, x, count) / (double)count, lanes[LANES] = {0}, squares = 0;
    for (int64_t done = 0; done < count; done += LANES)
        for (int64_t i = 0; i < kr_min64(LANES, count - done); i++)
            lanes[i] += (x[done + i] - mean) * (x[done + i] - mean);
    for (int i = 0; i < LANES; i++)
        squares += lanes[i];
    double factor = 1 / sqrt(squares / (double)count + epsilon);
    EACH((float)((x[i] - mean) * factor))
}
