/* Kernels that map, reduce, move and index. The builder folds constants through them. */
#include <math.h>

#include "eval/eval.h"
#include "support.h"

#define VECTOR(f, dtype, ...)                                                                      \
    value_from(f, dtype, KR_SHAPE(KR_COUNT_OF(((double[]){__VA_ARGS__}))), REALS(__VA_ARGS__))
#define ASSERT_VECTOR(f, value, ...)                                                               \
    assert_near(f, folded(value), KR_SHAPE(KR_COUNT_OF(((double[]){__VA_ARGS__}))),                \
                REALS(__VA_ARGS__), 1e-12)

/* The expected values are those of Python's math module. */
static void functions_of_reals(fixture *f)
{
    static const struct {
        kr_op op;
        double x, y;
    } cases[] = {
        {KR_OP_ABS, -2, 2},
        {KR_OP_NEG, 2, -2},
        {KR_OP_SIGN, -0.1, -1},
        {KR_OP_SIGN, 0, 0},
        {KR_OP_FLOOR, -1.5, -2},
        {KR_OP_CEIL, -1.5, -1},
        {KR_OP_ROUND, 2.5, 2},
        {KR_OP_ROUND, -3.5, -4},
        {KR_OP_SQRT, -1, NAN},
        {KR_OP_RSQRT, 4, 0.5},
        {KR_OP_EXP, 1, 2.718281828459045},
        {KR_OP_LOG, 0, -INFINITY},
        {KR_OP_SIN, 1, 0.8414709848078965},
        {KR_OP_COS, 1, 0.5403023058681398},
        {KR_OP_TANH, 1, 0.7615941559557649},
        {KR_OP_SIGMOID, 1, 0.7310585786300049},
        {KR_OP_SIGMOID, -1000, 0},
        {KR_OP_ERF, 1, 0.8427007929497149},
        {KR_OP_GELU, 1, 0.8413447460685429},
        {KR_OP_GELU_TANH, 1, 0.8411919906082768},
        {KR_OP_HARD_SWISH, 1.5, 1.125},
        {KR_OP_HARD_SWISH, 4, 4},
        {KR_OP_ELU, -1, -0.6321205588285577},
        {KR_OP_ELU, 2, 2},
    };
    for (int i = 0; i < KR_COUNT_OF(cases); i++)
        ASSERT_VECTOR(f, kr_unary(f->b, cases[i].op, VECTOR(f, KR_F64, cases[i].x)), cases[i].y);
}

static kr_value *integer(fixture *f, kr_dtype dtype, int64_t bits)
{
    return kr_ints(f->b, dtype, KR_SHAPE(1), &bits);
}

/* Past the builder, which would fold some of these by identities. */
static const kr_constant *computed(fixture *f, kr_op op, const kr_value *x, const kr_value *y)
{
    const kr_constant *result;
    kr_evaluate_node(f->arena, &(kr_node){op, .input_count = y ? 2 : 1},
                     (const kr_constant *[]){folded(x), y ? folded(y) : NULL}, &result);
    return result;
}

static void integers_wrap_and_never_trap(fixture *f)
{
    static const struct {
        kr_op op;
        kr_dtype dtype;
        int64_t x, y, result;
    } cases[] = {
        {KR_OP_ADD, KR_I64, INT64_MAX, 1, INT64_MIN},
        {KR_OP_SUB, KR_U8, 1, 2, 255},
        {KR_OP_MUL, KR_I64, INT64_MAX, 2, -2},
        {KR_OP_MUL, KR_I8, 100, 2, -56},
        {KR_OP_DIV, KR_I32, -7, 2, -3},
        {KR_OP_DIV, KR_I32, INT32_MIN, -1, INT32_MIN},
        {KR_OP_DIV, KR_I64, INT64_MIN, -1, INT64_MIN},
        {KR_OP_DIV, KR_U64, -1, 2, INT64_MAX},
        {KR_OP_MOD, KR_I64, INT64_MIN, -1, 0},
        {KR_OP_MOD, KR_I32, -7, 3, 2},
        {KR_OP_MOD, KR_I32, 7, -3, -2},
        {KR_OP_MOD, KR_U64, -1, 10, 5},
        {KR_OP_REM, KR_I64, INT64_MIN, -1, 0},
        {KR_OP_REM, KR_I32, -7, 3, -1},
        {KR_OP_POW, KR_I64, 3, 39, 4052555153018976267},
        {KR_OP_POW, KR_I32, 2, -1, 0},
        {KR_OP_POW, KR_I32, -1, -3, -1},
        {KR_OP_MIN, KR_I64, -1, 1, -1},
        {KR_OP_MIN, KR_U64, -1, 1, 1},
        {KR_OP_MAX, KR_U64, -1, 1, -1},
        {KR_OP_PRELU, KR_I32, -2, 3, -6},
        {KR_OP_PRELU, KR_U64, -2, 3, -2},
        {KR_OP_AND, KR_I8, -2, 7, 6},
        {KR_OP_OR, KR_U16, 5, 3, 7},
        {KR_OP_XOR, KR_BOOL, 1, 1, 0},
        {KR_OP_EQUAL, KR_I64, INT64_MAX, INT64_MAX - 1, 0},
        {KR_OP_NOT_EQUAL, KR_BOOL, 0, 1, 1},
        {KR_OP_LESS, KR_I64, -1, 1, 1},
        {KR_OP_LESS, KR_U64, -1, 1, 0},
        {KR_OP_LESS_EQUAL, KR_U32, 4, 4, 1},
        {KR_OP_ABS, KR_I64, INT64_MIN, 0, INT64_MIN},
        {KR_OP_ABS, KR_U64, -1, 0, -1},
        {KR_OP_NEG, KR_I8, -128, 0, -128},
        {KR_OP_SIGN, KR_I16, -5, 0, -1},
        {KR_OP_SIGN, KR_U64, -1, 0, 1},
        {KR_OP_NOT, KR_U8, 1, 0, 254},
        {KR_OP_NOT, KR_BOOL, 1, 0, 0},
    };
    for (int i = 0; i < KR_COUNT_OF(cases); i++) {
        bool unary = kr_ops[cases[i].op].family == kr_ops[KR_OP_NEG].family;
        kr_value *x = integer(f, cases[i].dtype, cases[i].x);
        kr_value *y = unary ? NULL : integer(f, cases[i].dtype, cases[i].y);
        assert_int_equal(*kr_constant_ints(f->arena, computed(f, cases[i].op, x, y)),
                         cases[i].result);
    }
    kr_value *zero = integer(f, KR_I32, 0);
    ASSERT_FAILS(f, KR_INVALID_MODEL, "divided by zero", computed(f, KR_OP_DIV, zero, zero));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "divided by zero", computed(f, KR_OP_MOD, zero, zero));
}

static void nan_propagates_through_extremes(fixture *f)
{
    kr_value *x = VECTOR(f, KR_F32, NAN, 1, -7), *y = VECTOR(f, KR_F32, 1, NAN, 3);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_MIN, x, y), NAN, NAN, -7);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_MAX, x, y), NAN, NAN, 3);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_MOD, x, y), NAN, NAN, 2);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_REM, x, y), NAN, NAN, -1);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_LESS_EQUAL, x, y), 0, 0, 1);
    ASSERT_VECTOR(f, kr_binary(f->b, KR_OP_NOT_EQUAL, x, x), 1, 0, 0);
    ASSERT_VECTOR(f, kr_clamp(f->b, x, 0, 0.5), NAN, 0.5, 0);
    ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_MAX, y, KR_AXIS(0)), NAN);
}

/* With one axis longer than a batch of numbers, now and then. */
static kr_shape some_shape(fixture *f)
{
    kr_shape shape = random_shape(f, (int)random_between(f, 1, 4), 1, 3);
    if (random_between(f, 0, 7) == 0)
        shape.dims[random_between(f, 0, shape.rank - 1)] = 259;
    return shape;
}

static kr_shape collapsed(kr_shape shape, kr_axes axes)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_has_axis(axes, axis) ? 1 : shape.dims[axis];
    return shape;
}

static kr_axes some_axes(fixture *f, int rank)
{
    return (kr_axes)random_between(f, 0, (1 << rank) - 1);
}

static void operands_broadcast_along_any_axes(fixture *f)
{
    for (int round = 0; round < 200; round++) {
        kr_shape shape = some_shape(f);
        kr_value *x[3];
        const double *elements[3];
        for (int i = 0; i < 3; i++) {
            kr_shape own = collapsed(shape, some_axes(f, shape.rank));
            x[i] = kr_constant_value(f->b, random_constant(f, i ? KR_I16 : KR_BOOL, own));
            elements[i] = kr_constant_reals(f->arena, folded(x[i]));
        }
        kr_value *y = kr_select(f->b, x[0], kr_sub(f->b, x[1], x[2]), x[2]);
        double *expected = KR_NEW(f->arena, double, kr_static_count(y->shape));
        for (int64_t at = 0; at < kr_static_count(y->shape); at++) {
            double v[3];
            for (int i = 0; i < 3; i++)
                v[i] = elements[i][position_of(x[i]->shape, index_at(y->shape, at))];
            expected[at] = v[0] != 0 ? v[1] - v[2] : v[2];
        }
        const kr_node *spread = kr_producer_if(y, KR_OP_BROADCAST);
        const kr_constant *found = folded(spread ? spread->inputs[0] : y);
        assert_elements(f, kr_constant_broadcast(f->arena, found, y->shape), y->shape, expected);
    }
}

static void reductions_take_any_axes(fixture *f)
{
    for (int round = 0; round < 200; round++) {
        kr_shape shape = some_shape(f);
        kr_axes axes = some_axes(f, shape.rank);
        kr_shape rest = collapsed(shape, axes);
        kr_value *x =
            kr_constant_value(f->b, random_constant(f, round % 2 ? KR_F32 : KR_I32, shape));
        const double *elements = kr_constant_reals(f->arena, folded(x));
        double *sums = KR_NEW(f->arena, double, kr_static_count(rest));
        for (int64_t at = 0; at < kr_static_count(shape); at++)
            sums[position_of(rest, index_at(shape, at))] += elements[at];
        assert_elements(f, folded(kr_reduce(f->b, KR_OP_REDUCE_SUM, x, axes)), rest, sums);
    }
    kr_value *x = VECTOR(f, KR_F32, 0x1p30, 1, 1, -0x1p30);
    ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_MEAN, x, 1), 0.5);
    ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_PROD, x, 1), -0x1p60);
    ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_MIN, x, 1), -0x1p30);
}

static void reducing_nothing_gives_the_identity(fixture *f)
{
    for (int dtype = 0; dtype < KR_DTYPE_COUNT; dtype++) {
        kr_value *none = kr_empty(f->b, (kr_dtype)dtype, KR_SHAPE(0));
        ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_MIN, none, 1), kr_dtype_highest(none->dtype));
        ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_MAX, none, 1), kr_dtype_lowest(none->dtype));
        if (dtype != KR_BOOL)
            ASSERT_VECTOR(f, kr_reduce(f->b, KR_OP_REDUCE_PROD, none, 1), 1);
    }
}

static void lines_run_along_any_axis(fixture *f)
{
    kr_shape shape = KR_SHAPE(3, 2);
    kr_value *x = value_from(f, KR_F64, shape, REALS(1, 5, 3, 5, 3, 2));
    assert_elements(f, folded(kr_arg_reduce(f->b, KR_OP_ARG_MAX, x, 0)), KR_SHAPE(1, 2),
                    REALS(1, 0));
    assert_elements(f, folded(kr_arg_reduce(f->b, KR_OP_ARG_MIN, x, 1)), KR_SHAPE(3, 1),
                    REALS(0, 0, 1));
    assert_elements(f, folded(kr_cumsum(f->b, x, 1, false, false)), shape, REALS(1, 6, 3, 8, 3, 5));
    assert_elements(f, folded(kr_cumsum(f->b, x, 0, true, true)), shape, REALS(6, 7, 3, 2, 0, 0));
    assert_elements(f, folded(kr_normalize(f->b, x, KR_AXIS(1), 0)), shape,
                    REALS(-1, 1, -1, 1, 1, -1));
    ASSERT_VECTOR(f, kr_normalize(f->b, VECTOR(f, KR_F64, 1e9 - 3, 1e9 + 3), 1, 7), -0.75, 0.75);

    shape = KR_SHAPE(2, 2);
    x = value_from(f, KR_F64, shape, REALS(1000, -INFINITY, 1000 + log(3), 0));
    assert_near(f, folded(kr_softmax(f->b, KR_OP_SOFTMAX, x, 0)), shape, REALS(0.25, 0, 0.75, 1),
                1e-12);
    assert_near(f, folded(kr_softmax(f->b, KR_OP_LOG_SOFTMAX, x, 0)), shape,
                REALS(log(0.25), -INFINITY, log(0.75), 0), 1e-12);
}

static void top_k_gives_ties_to_the_first(fixture *f)
{
    kr_values best = kr_top_k(f->b, VECTOR(f, KR_F32, -2, -0.0, 3, 0, -1, 3), 5);
    ASSERT_VECTOR(f, best.items[0], 3, 3, 0, 0, -1);
    ASSERT_VECTOR(f, best.items[1], 2, 5, 1, 3, 4);
    ASSERT_VECTOR(f, kr_top_k(f->b, VECTOR(f, KR_U64, 1, 0x1p63, 2), 2).items[1], 1, 2);
    ASSERT_VECTOR(f, kr_top_k(f->b, VECTOR(f, KR_I8, -1, -9, 2), 2).items[1], 2, 0);
}

/* The expected values are those of numpy.pad. */
static void padding_may_exceed_the_size(fixture *f)
{
    kr_value *x = VECTOR(f, KR_I8, 1, 2, 3);
    kr_shape before = KR_SHAPE(5), after = KR_SHAPE(2);
    ASSERT_VECTOR(f, kr_pad(f->b, x, before, after, KR_PAD_REFLECT, NULL), 2, 1, 2, 3, 2, 1, 2, 3,
                  2, 1);
    ASSERT_VECTOR(f, kr_pad(f->b, x, before, after, KR_PAD_WRAP, NULL), 2, 3, 1, 2, 3, 1, 2, 3, 1,
                  2);
    x = value_from(f, KR_F32, KR_SHAPE(1, 2), REALS(1, 2));
    assert_elements(f, folded(kr_pad(f->b, x, KR_SHAPE(1, 0), KR_SHAPE(0, 1), KR_PAD_EDGE, NULL)),
                    KR_SHAPE(2, 3), REALS(1, 2, 2, 1, 2, 2));
}

static void a_tile_aligns_the_ranks(fixture *f)
{
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SHAPE(2, 3));
    assert_true(kr_shape_equal(kr_tile(f->b, x, KR_SHAPE(2))->shape, KR_SHAPE(2, 6)));
    assert_true(kr_shape_equal(kr_tile(f->b, x, KR_SHAPE(5, 1, 2))->shape, KR_SHAPE(5, 2, 6)));
}

static void tile_and_reverse_move_whole_axes(fixture *f)
{
    kr_value *x = value_from(f, KR_F16, KR_SHAPE(2, 2), REALS(1, 2, 3, 4));
    assert_elements(f, folded(kr_tile(f->b, x, KR_SHAPE(2, 3))), KR_SHAPE(4, 6),
                    REALS(1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4, 1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4));
    assert_elements(f, folded(kr_reverse(f->b, x, KR_AXIS(0))), x->shape, REALS(3, 4, 1, 2));
    assert_elements(f, folded(kr_reverse(f->b, x, 3)), x->shape, REALS(4, 3, 2, 1));
}

static void indices_select_and_are_checked(fixture *f)
{
    kr_value *x = value_from(f, KR_F32, KR_SHAPE(2, 3), REALS(1, 2, 3, 4, 5, 6));
    kr_value *pairs = value_from(f, KR_I32, KR_SHAPE(3, 2), REALS(1, 2, 0, 1, 1, 2));
    kr_value *updates = VECTOR(f, KR_F32, 10, 20, 30);
    assert_elements(f, folded(kr_gather(f->b, x, VECTOR(f, KR_I64, 2, 0), 1)), KR_SHAPE(2, 2),
                    REALS(3, 1, 6, 4));
    ASSERT_VECTOR(f, kr_gather_nd(f->b, x, pairs), 6, 2, 6);
    ASSERT_VECTOR(f, kr_gather_nd(f->b, x, VECTOR(f, KR_I64, 1)), 4, 5, 6);
    assert_elements(f, folded(kr_scatter_nd(f->b, x, pairs, updates, KR_SCATTER_REPLACE)), x->shape,
                    REALS(1, 20, 3, 4, 5, 30));
    assert_elements(f, folded(kr_scatter_nd(f->b, x, pairs, updates, KR_SCATTER_MUL)), x->shape,
                    REALS(1, 40, 3, 4, 5, 1800));
    assert_elements(f, folded(kr_nonzero(f->b, kr_binary_scalar(f->b, KR_OP_EQUAL, pairs, 1))),
                    KR_SHAPE(3, 2), REALS(0, 0, 1, 1, 2, 0));

    kr_value *outside = VECTOR(f, KR_I64, 0, 3), *negative = VECTOR(f, KR_I32, -1);
    ASSERT_FAILS(f, KR_INVALID_MODEL, "index 3 is outside an axis of 3",
                 kr_gather_nd(f->b, x, outside));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "index -1",
                 kr_scatter_nd(f->b, x, negative, updates, KR_SCATTER_ADD));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(functions_of_reals),
        UNIT_TEST(integers_wrap_and_never_trap),
        UNIT_TEST(nan_propagates_through_extremes),
        UNIT_TEST(operands_broadcast_along_any_axes),
        UNIT_TEST(reductions_take_any_axes),
        UNIT_TEST(reducing_nothing_gives_the_identity),
        UNIT_TEST(lines_run_along_any_axis),
        UNIT_TEST(top_k_gives_ties_to_the_first),
        UNIT_TEST(padding_may_exceed_the_size),
        UNIT_TEST(a_tile_aligns_the_ranks),
        UNIT_TEST(tile_and_reverse_move_whole_axes),
        UNIT_TEST(indices_select_and_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
