/* Arithmetic on batches of numbers, which every kernel that combines two elements shares. */
#include <math.h>

#include "eval/floats.h"

#define EACH(member, expression)                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                          \
        __typeof__(x->member) a = x[i].member, b = y[i].member;                                    \
        x[i].member = (expression);                                                                \
    }

#define COMPARE(member, relation)                                                                  \
    for (int64_t i = 0; i < count; i++)                                                            \
        x[i].integer = x[i].member relation y[i].member;

void kr_load(kr_number *to, const kr_array *from, int64_t offset, int64_t stride, int64_t count)
{
    if (kr_is_float(from->dtype))
        kr_load_reals((double *)to, from->dtype, kr_array_at(from, offset), stride, count);
    else
        kr_load_ints((int64_t *)to, from->dtype, kr_array_at(from, offset), stride, count);
}

void kr_store(const kr_array *to, int64_t offset, const kr_number *from, int64_t count)
{
    if (kr_is_float(to->dtype))
        kr_store_reals(kr_array_at(to, offset), to->dtype, (const double *)from, count);
    else
        kr_store_ints(kr_array_at(to, offset), to->dtype, (const int64_t *)from, count);
}

static double real_mod(double a, double b)
{
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static void combine_reals(kr_op op, kr_number *x, const kr_number *y, int64_t count)
{
    switch (op) {
    case KR_OP_ADD: EACH(real, a + b) break;
    case KR_OP_SUB: EACH(real, a - b) break;
    case KR_OP_MUL: EACH(real, (a * b)) break;
    case KR_OP_DIV: EACH(real, a / b) break;
    case KR_OP_MOD: EACH(real, real_mod(a, b)) break;
    case KR_OP_REM: EACH(real, fmod(a, b)) break;
    case KR_OP_POW: EACH(real, b == 2 ? a * a : b == 3 ? a * a * a : pow(a, b)) break;
    case KR_OP_MIN: EACH(real, isnan(b) || b < a ? b : a) break;
    case KR_OP_MAX: EACH(real, isnan(b) || b > a ? b : a) break;
    case KR_OP_ATAN2: EACH(real, atan2(a, b)) break;
    case KR_OP_PRELU: EACH(real, a < 0 ? a * b : a) break;
    case KR_OP_EQUAL: COMPARE(real, ==) break;
    case KR_OP_NOT_EQUAL: COMPARE(real, !=) break;
    case KR_OP_LESS: COMPARE(real, <) break;
    default: COMPARE(real, <=) break;
    }
}

static uint64_t wrapping_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

/* A negative exponent gives a fraction, which truncates to 0, unless the base is 1 or -1. */
static int64_t signed_power(int64_t base, int64_t exponent)
{
    bool vanishes = exponent < 0 && base != 1 && base != -1;
    return vanishes ? 0 : (int64_t)wrapping_power((uint64_t)base, (uint64_t)exponent);
}

static int64_t wrapping_product(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static int64_t signed_mod(int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Dividing the least integer by -1 would trap. */
static void combine_signed(kr_op op, kr_number *x, const kr_number *y, int64_t count)
{
    switch (op) {
    case KR_OP_DIV: EACH(integer, b == -1 ? wrapping_product(a, b) : a / b) break;
    case KR_OP_MOD: EACH(integer, signed_mod(a, b)) break;
    case KR_OP_REM: EACH(integer, b == -1 ? 0 : a % b) break;
    case KR_OP_POW: EACH(integer, signed_power(a, b)) break;
    case KR_OP_MIN: EACH(integer, kr_min64(a, b)) break;
    case KR_OP_MAX: EACH(integer, kr_max64(a, b)) break;
    case KR_OP_PRELU: EACH(integer, a < 0 ? wrapping_product(a, b) : a) break;
    case KR_OP_LESS: COMPARE(integer, <) break;
    default: COMPARE(integer, <=) break;
    }
}

static void combine_unsigned(kr_op op, kr_number *x, const kr_number *y, int64_t count)
{
    switch (op) {
    case KR_OP_DIV: EACH(bits, a / b) break;
    case KR_OP_MOD:
    case KR_OP_REM: EACH(bits, a % b) break;
    case KR_OP_POW: EACH(bits, wrapping_power(a, b)) break;
    case KR_OP_MIN: EACH(bits, b < a ? b : a) break;
    case KR_OP_MAX: EACH(bits, b > a ? b : a) break;
    case KR_OP_PRELU: break;
    case KR_OP_LESS: COMPARE(bits, <) break;
    default: COMPARE(bits, <=) break;
    }
}

void kr_combine(kr_context *ctx, kr_op op, kr_dtype dtype, kr_number *x, const kr_number *y,
                int64_t count)
{
    if (kr_is_float(dtype)) {
        combine_reals(op, x, y, count);
        return;
    }
    if (op == KR_OP_DIV || op == KR_OP_MOD || op == KR_OP_REM)
        for (int64_t i = 0; i < count; i++)
            if (y[i].integer == 0)
                kr_fail(ctx, KR_INVALID_MODEL, "an integer is divided by zero");
    switch (op) {
    case KR_OP_ADD: EACH(bits, a + b) break;
    case KR_OP_SUB: EACH(bits, a - b) break;
    case KR_OP_MUL: EACH(bits, (a * b)) break;
    case KR_OP_AND: EACH(bits, (a & b)) break;
    case KR_OP_OR: EACH(bits, a | b) break;
    case KR_OP_XOR: EACH(bits, a ^ b) break;
    case KR_OP_EQUAL: COMPARE(bits, ==) break;
    case KR_OP_NOT_EQUAL: COMPARE(bits, !=) break;
    default: (kr_dtype_in(dtype, KR_SIGNED) ? combine_signed : combine_unsigned)(op, x, y, count);
    }
}

kr_number *kr_identities(kr_arena *arena, kr_op op, kr_dtype dtype, int64_t count)
{
    double identity = op == KR_OP_MIN   ? kr_dtype_highest(dtype)
                      : op == KR_OP_MAX ? kr_dtype_lowest(dtype)
                                        : op == KR_OP_MUL;
    kr_array element = {dtype, KR_SCALAR, &(kr_number){0}};
    kr_store_reals(element.bytes, dtype, &identity, 1);
    kr_number *numbers = kr_arena_reserve(arena, count, sizeof *numbers);
    kr_load(numbers, &element, 0, 0, count);
    return numbers;
}

/* Spoils the batch. Where all of it goes to one total, halving it keeps the loops vectorized. */
static void accumulate_batch(kr_context *ctx, kr_op op, kr_dtype dtype, kr_number *totals,
                             int64_t step, kr_number *batch, int64_t count)
{
    for (; step == 0 && count > 1; count -= count / 2)
        kr_combine(ctx, op, dtype, batch, batch + count - count / 2, count / 2);
    int64_t run = step == 1 ? count : 1;
    for (int64_t i = 0; i < count; i += run)
        kr_combine(ctx, op, dtype, totals + i * step, batch + i, run);
}

void kr_accumulate(kr_context *ctx, kr_op op, kr_number *totals, const kr_strides *total_strides,
                   const kr_array *x, const kr_strides *strides, kr_shape extents)
{
    const int64_t *both[] = {total_strides->of, strides->of};
    kr_walk w = kr_walk_rows(extents.rank, extents.dims, 2, both);
    if (x->dtype == KR_F32 && kr_accumulate_floats(op, totals, x->bytes, w))
        return;
    for (; w.length; kr_walk_next(&w))
        for (int64_t done = 0; done < w.length; done += KR_BATCH) {
            kr_number batch[KR_BATCH];
            int64_t count = kr_min64(KR_BATCH, w.length - done);
            kr_load(batch, x, w.offset[1] + done * w.step[1], w.step[1], count);
            accumulate_batch(ctx, op, x->dtype, totals + w.offset[0] + done * w.step[0], w.step[0],
                             batch, count);
        }
}
