/* The float32 short cuts, against the general kernels on the same numbers in float64. */
#include <float.h>
#include <limits.h>
#include <math.h>

#include "base/vector.h"
#include "eval/eval.h"
#include "eval/kernel.h"
#include "ir/encoding.h"
#include "support.h"

static const double specials[] = {0,       -0.0,     1,    -1,  3,    -3,       1e-40,     -1e-40,
                                  FLT_MAX, -FLT_MAX, -1e4, 200, -200, INFINITY, -INFINITY, NAN};

static const kr_constant *computed(fixture *f, kr_node node, const kr_constant *const *operands,
                                   kr_dtype dtype)
{
    const kr_constant *inputs[2], *output;
    for (int i = 0; i < node.input_count; i++)
        inputs[i] = kr_constant_cast(f->arena, operands[i], dtype);
    kr_evaluate_node(f->arena, &node, inputs, &output);
    return kr_constant_cast(f->arena, output, KR_F32);
}

/* A unit is the last place of the result, or of `floor` if that is greater. */
static void assert_agrees(fixture *f, kr_node node, const kr_constant *const *operands,
                          double units, double floor)
{
    const kr_constant *result = computed(f, node, operands, KR_F32);
    const double *found = kr_constant_reals(f->arena, result);
    const double *wanted = kr_constant_reals(f->arena, computed(f, node, operands, KR_F64));
    for (int64_t i = 0; i < kr_static_count(result->shape); i++) {
        bool is_near = isfinite(wanted[i]) && !signbit(found[i]) == !signbit(wanted[i]) &&
                       fabs(found[i] - wanted[i]) <=
                           units * ldexp(FLT_EPSILON, ilogb(fmax(fabs(wanted[i]), floor)));
        if (!is_near &&
            !(isnan(wanted[i]) ? isnan(found[i]) : isinf(wanted[i]) && found[i] == wanted[i]))
            fail_msg("%s gives %.9g, not %.9g", kr_ops[node.op].name, found[i], wanted[i]);
    }
}

/* One in `rarity` is special. */
static const kr_constant *random_reals(fixture *f, kr_shape shape, double limit, int rarity)
{
    double *reals = KR_NEW(f->arena, double, kr_static_count(shape));
    for (int64_t i = 0; i < kr_static_count(shape); i++)
        reals[i] = random_between(f, 1, rarity) == 1
                       ? specials[random_between(f, 0, KR_COUNT_OF(specials) - 1)]
                       : limit * 1e-9 * (double)random_between(f, -1000000000, 1000000000);
    return constant_from(f, KR_F32, shape, reals);
}

static void activations_are_within_a_few_units(fixture *f)
{
    const double limits[] = {1e-3, 1, 4, 16, 120};
    for (int i = 0; i < KR_COUNT_OF(limits); i++) {
        const kr_constant *x = random_reals(f, KR_SHAPE(50001), limits[i], 100);
        const kr_op exact[] = {KR_OP_ABS, KR_OP_NEG, KR_OP_FLOOR, KR_OP_SQRT};
        for (int op = 0; op < KR_COUNT_OF(exact); op++)
            assert_agrees(f, (kr_node){exact[op], .input_count = 1}, &x, 0, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_EXP, .input_count = 1}, &x, 2, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_SIGMOID, .input_count = 1}, &x, 3, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_TANH, .input_count = 1}, &x, 2, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_ERF, .input_count = 1}, &x, 3, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_HARD_SWISH, .input_count = 1}, &x, 2, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_GELU, .input_count = 1}, &x, 7, 16 * FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_GELU_TANH, .input_count = 1}, &x, 4, 0.125);
        kr_node clamp = {KR_OP_CLAMP, .input_count = 1, .attrs.bounds = {-0.1, i ? 0.7 : DBL_MAX}};
        assert_agrees(f, clamp, &x, 0, FLT_MIN);
    }
}

/* One special angle sends all those near it to the general kernel. */
static void sines_are_within_a_unit(fixture *f)
{
    const double limits[] = {1e-30, 1e-3, 4, 1000, 1e6, 1e8};
    for (int i = 0; i < 2 * KR_COUNT_OF(limits); i++) {
        const kr_constant *x = random_reals(f, KR_SHAPE(50001), limits[i / 2], i % 2 ? 9 : INT_MAX);
        assert_agrees(f, (kr_node){KR_OP_SIN, .input_count = 1}, &x, 1, FLT_MIN);
        assert_agrees(f, (kr_node){KR_OP_COS, .input_count = 1}, &x, 1, FLT_MIN);
    }
}

static void arithmetic_is_exact_in_every_broadcast(fixture *f)
{
    const kr_op ops[] = {KR_OP_ADD, KR_OP_SUB, KR_OP_MUL,  KR_OP_DIV,
                         KR_OP_MIN, KR_OP_MAX, KR_OP_PRELU};
    for (int round = 0; round < 64 * KR_COUNT_OF(ops); round++) {
        const kr_constant *operands[2];
        for (int side = 0; side < 2; side++) {
            int full = round >> 3 * side;
            kr_shape shape = KR_SHAPE(full & 1 ? 2 : 1, full & 2 ? 3 : 1, full & 4 ? 37 : 1);
            operands[side] = random_reals(f, shape, 10, 2);
        }
        assert_agrees(f, (kr_node){ops[round / 64], .input_count = 2}, operands, 0, FLT_MIN);
    }
}

static void lines_of_any_length_are_reduced(fixture *f)
{
    const kr_op ops[] = {KR_OP_REDUCE_MEAN, KR_OP_REDUCE_MIN, KR_OP_REDUCE_MAX};
    for (int length = 1; length < 140; length++) {
        const kr_constant *x = random_reals(f, KR_SHAPE(5, length), 2, 4 * length);
        for (int i = 0; i < 2 * KR_COUNT_OF(ops); i++) {
            kr_node reduce = {ops[i / 2], .input_count = 1, .attrs.axes = KR_AXIS(i % 2)};
            assert_agrees(f, reduce, &x, 0, FLT_MIN);
        }
        assert_agrees(f, (kr_node){KR_OP_SOFTMAX, .input_count = 1, .attrs.axis = 1}, &x, 8,
                      FLT_MIN);
        const kr_constant *tame = random_reals(f, KR_SHAPE(5, length), 20, 1 << 30);
        kr_node log_softmax = {KR_OP_LOG_SOFTMAX, .input_count = 1, .attrs.axis = 1};
        assert_agrees(f, log_softmax, &tame, 2, 1);
        for (int axis = 0; axis < 2; axis++) {
            kr_node normalize = {KR_OP_NORMALIZE, .input_count = 1,
                                 .attrs.normalize = {.axes = KR_AXIS(axis), .epsilon = 1e-5F}};
            assert_agrees(f, normalize, &x, 1, FLT_MIN);
        }
    }
}

static void pools_agree_in_both_layouts(fixture *f)
{
    for (int round = 2; round < 160; round++) {
        kr_node pool = {KR_OP_MAX_POOL, .input_count = 1};
        pool.attrs.window = (kr_window){round % 2, {3, 2, 1}, {2, 1, 1}, {1, 2, 1}, {3, 1}, {1, 0}};
        kr_shape shape = round % 2 ? KR_SHAPE(2, 6, 5, round / 2) : KR_SHAPE(2, round / 2, 6, 5);
        const kr_constant *x = random_reals(f, shape, 2, 8);
        assert_agrees(f, pool, &x, 0, FLT_MIN);
        pool.op = KR_OP_AVERAGE_POOL;
        x = random_reals(f, shape, 2, 1 << 30);
        assert_agrees(f, pool, &x, 2, 1);
    }
}

static void assert_same_bytes(fixture *f, const void *found, const kr_constant *wanted)
{
    assert_memory_equal(found, kr_constant_dense(f->arena, wanted)->bytes,
                        (size_t)kr_constant_size(wanted));
}

static void dequantizing_matches_lazy_constants(fixture *f)
{
    int8_t codes[301];
    for (int i = 0; i < KR_COUNT_OF(codes); i++)
        codes[i] = (int8_t)i;
    kr_shape shape = KR_SHAPE(KR_COUNT_OF(codes));
    for (int zero = INT8_MIN; zero <= INT8_MAX; zero++) {
        const kr_constant *y, *operands[] = {kr_constant_view(f->arena, KR_I8, shape, codes, NULL),
                                             random_reals(f, KR_SHAPE(1), 0.1, 10),
                                             constant_from(f, KR_I8, KR_SHAPE(1), REALS(zero))};
        kr_evaluate_node(f->arena, &(kr_node){KR_OP_DEQUANTIZE, .input_count = 3}, operands, &y);
        assert_same_bytes(f, y->bytes,
                          kr_constant_code(f->arena, KR_OP_DEQUANTIZE, shape, operands));
    }
}

static void hybrid_rounding_matches_lazy_constants(fixture *f)
{
    for (int length = 1; length < 100; length++) {
        bool by_columns = length % 2;
        kr_shape shape = by_columns ? KR_SHAPE(length, 3) : KR_SHAPE(3, length);
        kr_shape rows = kr_shape_with(shape, !by_columns, 1);
        const kr_constant *x = kr_constant_dense(f->arena, random_reals(f, shape, 5, INT32_MAX));
        const double *reals = kr_constant_reals(f->arena, x);
        kr_bounds bounds[3] = {0};
        for (int i = 0; i < 3 * length; i++) {
            kr_bounds *row = &bounds[position_of(rows, index_at(shape, i))];
            *row = kr_hull(*row, (kr_bounds){reals[i], reals[i]});
        }
        double scales[3], zeros[3];
        for (int i = 0; i < 3; i++) {
            scales[i] = kr_encoding_over(KR_I8, bounds[i], false).scale;
            zeros[i] = kr_encoding_over(KR_I8, bounds[i], false).zero;
        }
        kr_coded coded = {NULL, kr_codes_of(KR_I8), constant_from(f, KR_F32, rows, scales),
                          constant_from(f, KR_F32, rows, zeros)};
        coded.codes = kr_constant_encode(f->arena, x, KR_I8, coded);
        kr_call call = {f->ctx, f->arena, KR_OP_MATMUL, &(kr_attrs){.matmul = {by_columns}},
                        .inputs = &(kr_array){KR_F32, shape, (void *)x->bytes}};
        assert_same_bytes(f, kr_round_hybrid_input(&call).bytes,
                          kr_constant_decode(f->arena, coded));
    }
}

static void assert_converts(fixture *f, const kr_constant *c, kr_dtype dtype)
{
    const kr_constant *reals =
        kr_constant_view(f->arena, KR_F64, c->shape, kr_constant_reals(f->arena, c), NULL);
    const kr_constant *wanted =
        kr_constant_dense(f->arena, kr_constant_cast(f->arena, reals, dtype));
    const kr_constant *found = kr_constant_dense(f->arena, kr_constant_cast(f->arena, c, dtype));
    if (dtype == KR_F16)
        assert_memory_equal(found->bytes, wanted->bytes, (size_t)kr_constant_size(found));
    assert_elements(f, found, c->shape, kr_constant_reals(f->arena, wanted));
}

static void conversions_match_those_through_float64(fixture *f)
{
    enum { COUNT = 1 << 20 };
    uint16_t *patterns = KR_NEW(f->arena, uint16_t, 1 << 16);
    for (int i = 0; i < 1 << 16; i++)
        patterns[i] = (uint16_t)i;
    const kr_dtype narrow[] = {KR_F16, KR_I8, KR_U8, KR_I16};
    for (int i = 0; i < KR_COUNT_OF(narrow); i++)
        assert_converts(f, kr_constant_view(f->arena, narrow[i], KR_SHAPE(1 << 16), patterns, NULL),
                        KR_F32);

    /* Each float16, each tie between two, and their neighbours. */
    float *floats = KR_NEW(f->arena, float, COUNT);
    for (uint32_t step = 0; step < 3; step++) {
        for (uint32_t i = 0; i < COUNT; i++)
            floats[i] = kr_float_from_bits((i << 12) + step - 1);
        assert_converts(f, kr_constant_view(f->arena, KR_F32, KR_SHAPE(COUNT), floats, NULL),
                        KR_F16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(activations_are_within_a_few_units),
        UNIT_TEST(arithmetic_is_exact_in_every_broadcast),
        UNIT_TEST(lines_of_any_length_are_reduced),
        UNIT_TEST(pools_agree_in_both_layouts),
        UNIT_TEST(dequantizing_matches_lazy_constants),
        UNIT_TEST(hybrid_rounding_matches_lazy_constants),
        UNIT_TEST(conversions_match_those_through_float64),
        UNIT_TEST(sines_are_within_a_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
