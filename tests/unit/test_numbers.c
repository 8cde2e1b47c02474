/* Converting elements between dtypes, and copying them between strided arrays. */
#include <math.h>
#include <string.h>

#include "support.h"

static double decode(kr_dtype dtype, unsigned bits)
{
    double value;
    kr_load_reals(&value, dtype, &(uint16_t){(uint16_t)bits}, 1, 1);
    return value;
}

static unsigned encode(kr_dtype dtype, double value)
{
    uint16_t bits;
    kr_store_reals(&bits, dtype, &value, 1);
    return bits;
}

/* IEEE 754's definition of a positive finite number. */
static double defined_value(unsigned bits, int fraction_bits)
{
    int exponent = (int)(bits >> fraction_bits), bias = (1 << (14 - fraction_bits)) - 1;
    double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static void check_every_half(kr_dtype dtype, int fraction_bits)
{
    unsigned infinity = 0x7fffU >> fraction_bits << fraction_bits;
    for (unsigned bits = 0; bits < infinity; bits++) {
        double value = defined_value(bits, fraction_bits);
        float tie = (float)((value + defined_value(bits + 1, fraction_bits)) / 2);
        assert_true(decode(dtype, bits) == value && decode(dtype, bits | 0x8000) == -value);
        assert_int_equal(encode(dtype, value), bits);
        assert_int_equal(encode(dtype, -value), bits | 0x8000);
        assert_int_equal(encode(dtype, tie), bits + bits % 2);
        assert_int_equal(encode(dtype, nextafterf(tie, 0)), bits);
        assert_int_equal(encode(dtype, nextafterf(tie, INFINITY)), bits + 1);
    }
    assert_true(decode(dtype, infinity) == INFINITY && isnan(decode(dtype, infinity + 1)));
    assert_int_equal(encode(dtype, -1e300), infinity | 0x8000);
    assert_true(isnan(decode(dtype, encode(dtype, NAN))));
}

static void halves_round_to_nearest_even(fixture *f)
{
    (void)f;
    check_every_half(KR_F16, 10);
    check_every_half(KR_BF16, 7);
}

static void reals_become_integers_by_truncation(fixture *f)
{
    const double *reals = REALS(-2.9, 2.9, 300, NAN, INFINITY, -INFINITY);
    kr_shape shape = KR_SHAPE(6);
    assert_elements(f, constant_from(f, KR_I64, shape, reals), shape,
                    REALS(-2, 2, 300, 0, 0x1p63, -0x1p63));
    assert_elements(f, constant_from(f, KR_U8, shape, reals), shape, REALS(254, 2, 44, 0, 255, 0));
    assert_elements(f, constant_from(f, KR_BOOL, shape, reals), shape, REALS(1, 1, 1, 1, 1, 1));
}

static void wide_integers_lose_nothing_on_the_way(fixture *f)
{
    (void)f;
    /* Just over a tie of float32, and on it once rounded to a double. */
    int64_t wide = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1;
    uint64_t same;
    float rounded;
    kr_convert_elements(&same, KR_U64, &wide, KR_I64, 1);
    assert_int_equal(same, wide);
    kr_convert_elements(&rounded, KR_F32, &wide, KR_I64, 1);
    assert_true(rounded == 0x1p60F + 0x1p37F);
    kr_convert_elements(&rounded, KR_F32, &(uint64_t){UINT64_MAX}, KR_U64, 1);
    assert_true(rounded == 0x1p64F);
}

static void holding_means_a_lossless_round_trip(fixture *f)
{
    const double *probes = REALS(-1, 0.5, 0x1.004p0, 0x1.00001p0, 0.1, 1e30, 127, 255, 257, 32767,
                                 65535, INT32_MAX, UINT32_MAX, 0x1.8p62, 0x1.8p63);
    const kr_constant *large =
        kr_constant_view(f->arena, KR_I64, KR_SHAPE(1), INTS(INT64_MAX - 1), NULL);
    for (int pair = 0; pair < KR_DTYPE_COUNT * KR_DTYPE_COUNT; pair++) {
        kr_dtype from = (kr_dtype)(pair / KR_DTYPE_COUNT), to = (kr_dtype)(pair % KR_DTYPE_COUNT);
        const kr_constant *parts[] = {constant_from(f, from, KR_SHAPE(15), probes),
                                      kr_constant_cast(f->arena, large, from)};
        const kr_constant *x = kr_constant_concat(f->arena, parts, 2, 0);
        const kr_constant *there = kr_constant_cast(f->arena, x, to);
        bool lossless = kr_constant_equal(f->ctx, x, kr_constant_cast(f->arena, there, from)) &&
                        kr_constant_equal(f->ctx, kr_constant_cast(f->arena, x, KR_F64),
                                          kr_constant_cast(f->arena, there, KR_F64));
        if (lossless != kr_dtype_holds(to, from))
            fail_msg("whether %s holds %s", kr_dtype_name(to), kr_dtype_name(from));
    }
}

typedef struct strided {
    char *block, *first;
    int64_t size, strides[KR_MAX_RANK];
} strided;

/* Axes in any order, some with gaps; a source's may also be reversed or repeated. */
static strided random_strided(fixture *f, kr_shape shape, int element_size, bool source)
{
    strided s = {0};
    kr_perm order =
        random_between(f, 0, 1) ? random_perm(f, shape.rank) : kr_perm_identity(shape.rank);
    int64_t span = 1, first = 0;
    for (int i = shape.rank - 1; i >= 0; i--) {
        int axis = order.axes[i];
        int64_t form = random_between(f, source ? 0 : 2, 9), size = kr_max64(shape.dims[axis], 1);
        span += form == 2;
        s.strides[axis] = form == 0 ? 0 : form == 1 ? -span : span;
        first += form == 1 ? span * (size - 1) : 0;
        span *= size;
    }
    s.size = span * element_size + 1;
    s.block = KR_NEW(f->arena, char, s.size);
    s.first = s.block + 1 + first * element_size;
    for (int64_t i = 0; i < s.size; i++)
        s.block[i] = (char)random_between(f, 0, 127);
    return s;
}

static void strided_copies_match_an_index_loop(fixture *f)
{
    for (int round = 0; round < 1500; round++) {
        int rank = (int)random_between(f, 0, 4), size = 1 << random_between(f, 0, 3);
        kr_shape shape = random_shape(f, rank, round % 16 != 0, rank <= 2 ? 40 : 6);
        strided from = random_strided(f, shape, size, true),
                to = random_strided(f, shape, size, false);
        char *expected = KR_COPY(f->arena, char, to.block, to.size);
        for (int64_t i = 0; i < kr_static_count(shape); i++) {
            kr_shape index = index_at(shape, i);
            int64_t source = 0, destination = 0;
            for (int axis = 0; axis < rank; axis++) {
                source += index.dims[axis] * from.strides[axis] * size;
                destination += index.dims[axis] * to.strides[axis] * size;
            }
            memcpy(expected + (to.first - to.block) + destination, from.first + source,
                   (size_t)size);
        }
        kr_strided_copy(to.first, to.strides, from.first, from.strides, rank, shape.dims, size);
        assert_memory_equal(to.block, expected, to.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(halves_round_to_nearest_even),
        UNIT_TEST(reals_become_integers_by_truncation),
        UNIT_TEST(wide_integers_lose_nothing_on_the_way),
        UNIT_TEST(holding_means_a_lossless_round_trip),
        UNIT_TEST(strided_copies_match_an_index_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
