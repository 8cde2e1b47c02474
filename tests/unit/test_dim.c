/* The algebra of dimensions, against plain integer arithmetic. */
#include <math.h>
#include <stdlib.h>

#include "support.h"

enum { SYMBOLS = 3, SAMPLES = 24, POOL = 16, ROUNDS = 400 };

/* An expression, and what integers give for it under each of several assignments. */
typedef struct sampled {
    kr_dim dim;
    int64_t values[SAMPLES];
} sampled;

typedef enum operation { ADD, SUB, MUL, MIN, MAX, IF_LESS, FLOOR_DIV, CEIL_DIV, MOD } operation;

static int64_t on_integers(operation op, int64_t a, int64_t b)
{
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case MIN: return a < b ? a : b;
    case MAX: return a < b ? b : a;
    case IF_LESS: return a < b ? 7 : a;
    case FLOOR_DIV: return (int64_t)floor((double)a / (double)b);
    case CEIL_DIV: return (int64_t)ceil((double)a / (double)b);
    default: return a - b * on_integers(FLOOR_DIV, a, b);
    }
}

static kr_dim on_dims(kr_dims *dims, operation op, kr_dim a, kr_dim b)
{
    static kr_dim (*const functions[])(kr_dims *, kr_dim, kr_dim) = {
        [ADD] = kr_dim_add,           [SUB] = kr_dim_sub, [MUL] = kr_dim_mul,
        [MIN] = kr_dim_min,           [MAX] = kr_dim_max, [FLOOR_DIV] = kr_dim_floor_div,
        [CEIL_DIV] = kr_dim_ceil_div, [MOD] = kr_dim_mod};
    return op == IF_LESS ? kr_dim_if_less(dims, a, b, 7, a) : functions[op](dims, a, b);
}

static sampled random_integer(fixture *f)
{
    sampled integer = {random_between(f, -4, 8)};
    for (int s = 0; s < SAMPLES; s++)
        integer.values[s] = integer.dim;
    return integer;
}

static sampled random_symbol(fixture *f)
{
    static const kr_range ranges[] = {{0, KR_MAX_SIZE}, {0, KR_MAX_SIZE}, {-9, 9}, {1, 12},
                                      {-6, -1},         {0, 1},           {0, 0},  {2, 2}};
    kr_range range = ranges[random_between(f, 0, KR_COUNT_OF(ranges) - 1)];
    sampled symbol = {kr_dim_fresh(f->dims, range)};
    for (int s = 0; s < SAMPLES; s++)
        symbol.values[s] = random_between(f, range.low, kr_min64(range.high, s < 8 ? 2 : 20));
    return symbol;
}

/* Falls back on an integer where the operation would divide by zero or grow too large. */
static sampled random_expression(fixture *f, const sampled *pool, int count)
{
    operation op = (operation)random_between(f, ADD, MOD);
    sampled a = pool[random_between(f, 0, count - 1)], result;
    sampled b = random_between(f, 0, 1) ? pool[random_between(f, 0, count - 1)] : random_integer(f);
    for (int s = 0; s < SAMPLES; s++) {
        if ((op >= FLOOR_DIV && b.values[s] == 0) || llabs(a.values[s] * b.values[s]) > 20000)
            return random_integer(f);
        result.values[s] = on_integers(op, a.values[s], b.values[s]);
    }
    result.dim = on_dims(f->dims, op, a.dim, b.dim);
    return result;
}

static void fill_pool(fixture *f, sampled *pool)
{
    start_module(f);
    for (int i = 0; i < POOL; i++)
        pool[i] = i < SYMBOLS ? random_symbol(f) : random_expression(f, pool, i);
}

static kr_dim_values *assignment(fixture *f, const sampled *pool, int sample)
{
    kr_dim_values *values = kr_dim_values_new(f->arena, f->dims);
    for (int i = 0; i < SYMBOLS; i++)
        kr_dim_values_set(values, pool[i].dim, pool[i].values[sample]);
    return values;
}

static void values_and_ranges_agree_with_integers(fixture *f)
{
    for (int round = 0; round < ROUNDS; round++) {
        sampled pool[POOL];
        fill_pool(f, pool);
        for (int s = 0; s < SAMPLES; s++) {
            kr_dim_values *values = assignment(f, pool, s);
            for (const sampled *e = pool; e < pool + POOL; e++) {
                kr_range range = kr_dim_range(f->dims, e->dim);
                if (kr_dim_evaluate(values, e->dim) != e->values[s] || e->values[s] < range.low ||
                    e->values[s] > range.high)
                    fail_msg("%s cannot be %lld", kr_dim_text(f->dims, e->dim),
                             (long long)e->values[s]);
            }
        }
    }
}

static void proofs_are_sound(fixture *f)
{
    int proofs = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sampled pool[POOL];
        fill_pool(f, pool);
        for (int pair = 0; pair < POOL * POOL; pair++) {
            const sampled *a = &pool[pair / POOL], *b = &pool[pair % POOL];
            bool at_most = kr_dim_at_most(f->dims, a->dim, b->dim);
            bool differ = kr_dim_differ(f->dims, a->dim, b->dim);
            proofs += at_most && a != b && !kr_is_static(a->dim) && !kr_is_static(b->dim);
            for (int s = 0; s < SAMPLES; s++)
                if ((at_most && a->values[s] > b->values[s]) ||
                    (differ && a->values[s] == b->values[s]))
                    fail_msg("a false proof about %s and %s", kr_dim_text(f->dims, a->dim),
                             kr_dim_text(f->dims, b->dim));
        }
    }
    assert_true(proofs > ROUNDS);
}

static void broadcasts_agree_with_integers(fixture *f)
{
    for (int round = 0; round < ROUNDS / 4; round++) {
        sampled pool[POOL];
        fill_pool(f, pool);
        for (int pair = 0; pair < POOL; pair++) {
            const sampled *a = &pool[pair], *b = &pool[random_between(f, 0, POOL - 1)];
            kr_dim merged = 0;
            bool possible = kr_dim_broadcast(f->dims, a->dim, b->dim, &merged);
            for (int s = 0; s < SAMPLES; s++) {
                int64_t x = a->values[s], y = b->values[s];
                if (x < 0 || y < 0 || (x != y && x != 1 && y != 1))
                    continue;
                assert_true(possible);
                assert_int_equal(kr_dim_evaluate(assignment(f, pool, s), merged), x == 1 ? y : x);
            }
        }
    }
}

static void equal_polynomials_have_one_handle(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), m = kr_dim_declare(d, "m");
    kr_dim sum = kr_dim_add(d, n, m), difference = kr_dim_sub(d, n, m);
    kr_dim n_squared = kr_dim_mul(d, n, n), m_squared = kr_dim_mul(d, m, m);
    assert_int_equal(kr_dim_declare(d, "n"), n);
    assert_int_equal(kr_dim_add(d, m, n), sum);
    assert_int_equal(kr_dim_sub(d, sum, m), n);
    assert_int_equal(kr_dim_mul(d, sum, difference), kr_dim_sub(d, n_squared, m_squared));
    assert_int_equal(kr_dim_mul(d, sum, 0), 0);
}

static void exact_division_leaves_no_trace(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), m = kr_dim_add(d, kr_dim_declare(d, "m"), 1);
    kr_dim product = kr_dim_mul(d, kr_dim_mul(d, n, m), 12);
    assert_int_equal(kr_dim_floor_div(d, product, kr_dim_mul(d, m, 12)), n);
    assert_string_equal(kr_dim_text(d, kr_dim_floor_div(d, product, kr_dim_mul(d, n, 4))), "3*m+3");
    assert_int_equal(kr_dim_mod(d, product, 6), 0);
    assert_int_equal(kr_dim_floor_div(d, kr_dim_add(d, kr_dim_mul(d, n, 4), 3), 4), n);
}

static void chains_of_strides_stay_flat(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), floored = n, ceiled = n;
    for (int i = 0; i < 5; i++) {
        floored = kr_dim_floor_div(d, floored, 2);
        ceiled = kr_dim_add(d, kr_dim_floor_div(d, kr_dim_sub(d, ceiled, 1), 2), 1);
    }
    assert_string_equal(kr_dim_text(d, floored), "n/32");
    assert_string_equal(kr_dim_text(d, ceiled), "(n+31)/32");
}

static void no_symbol_is_assumed_to_differ_from_0_or_1(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), m = kr_dim_declare(d, "m"), merged;
    assert_false(kr_dim_differ(d, n, 0) || kr_dim_differ(d, n, 1));
    assert_true(kr_dim_broadcast(d, n, m, &merged));
    assert_string_equal(kr_dim_text(d, merged), "broadcast(n,m)");
    assert_int_equal(kr_dim_min(d, n, INT64_MAX), n);
    assert_int_equal(kr_dim_max(d, n, INT64_MIN), n);
    assert_true(kr_dim_at_most(d, kr_dim_floor_div(d, n, 2), n));
}

static void equalities_are_learned_only_from_code_that_runs(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), m = kr_dim_declare(d, "m"), merged;
    assert_true(kr_dim_unify(d, m, n, &merged));
    assert_int_equal(kr_dim_declare(d, "m"), m);

    d->learning = true;
    assert_true(kr_dim_broadcast(d, n, 8, &merged));
    assert_int_equal(d->equality_count, 0); /* n may still be 1 */
    assert_true(kr_dim_unify(d, m, n, &merged));
    assert_int_equal(kr_dim_declare(d, "m"), n);
    assert_true(kr_dim_unify(d, kr_dim_add(d, kr_dim_mul(d, n, 3), 1), 13, &merged));
    assert_int_equal(merged, 13);
    assert_int_equal(kr_dim_declare(d, "m"), 4);
    assert_false(kr_dim_unify(d, n, kr_dim_add(d, n, 1), &merged));
}

static void bad_sizes_fail_with_their_cause(fixture *f)
{
    kr_dims *d = f->dims;
    kr_dim n = kr_dim_declare(d, "n"), found = kr_dim_fresh(d, (kr_range){0, 9});
    ASSERT_FAILS(f, KR_INVALID_MODEL, "64 bits", kr_dim_mul(d, INT64_MAX, 2));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "by zero", kr_dim_floor_div(d, n, 0));
    ASSERT_FAILS(f, KR_UNSUPPORTED, "run-time values", kr_require_static(d, found, "k"));
    ASSERT_FAILS(f, KR_UNSUPPORTED, "it is n+1", kr_require_static(d, kr_dim_add(d, n, 1), "k"));
    assert_string_equal(f->ctx->error.advice, "fix it with --dim n=SIZE");
}

static void nominal_values_cover_later_sizes(fixture *f)
{
    kr_dim_values *values = kr_dim_values_nominal(f->arena, f->dims, 100);
    kr_dim n = kr_dim_declare(f->dims, "n"), few = kr_dim_fresh(f->dims, (kr_range){0, 9});
    assert_int_equal(kr_dim_evaluate(values, kr_dim_mul(f->dims, n, few)), 900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(values_and_ranges_agree_with_integers),
        UNIT_TEST(proofs_are_sound),
        UNIT_TEST(broadcasts_agree_with_integers),
        UNIT_TEST(equal_polynomials_have_one_handle),
        UNIT_TEST(exact_division_leaves_no_trace),
        UNIT_TEST(chains_of_strides_stay_flat),
        UNIT_TEST(no_symbol_is_assumed_to_differ_from_0_or_1),
        UNIT_TEST(equalities_are_learned_only_from_code_that_runs),
        UNIT_TEST(bad_sizes_fail_with_their_cause),
        UNIT_TEST(nominal_values_cover_later_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
