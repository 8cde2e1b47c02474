/* Running whole modules: symbols, control flow, memory and errors. */
#include <math.h>

#include "eval/eval.h"
#include "eval/program.h"
#include "ir/verify.h"
#include "support.h"

#define RUN(f, ...) run(f, (const kr_constant *[]){__VA_ARGS__})

static kr_value *input(fixture *f, const char *name, kr_dtype dtype, kr_shape shape)
{
    KR_PUSH(f->arena, f->module->input_names, name);
    return kr_parameter(f->b, dtype, shape);
}

/* Also checks that a program gives the same, and that neither run leaves anything on the heap but
 * what is in the arena that it is given. The context has its BLAS buffer from the first run. */
static const kr_constant **run(fixture *f, const kr_constant *const *inputs)
{
    kr_verify(f->module);
    const kr_constant **first = kr_evaluate(f->arena, f->module, inputs);
    const kr_block *newest = f->ctx->blocks;
    kr_arena scratch = {f->ctx};
    const kr_constant **outputs = kr_evaluate(&scratch, f->module, inputs);
    kr_program *program = kr_program_new(f->module);
    const kr_constant **again = kr_program_run(&scratch, program, inputs, NULL);
    for (int i = 0; i < f->module->main->result->input_count; i++)
        assert_true(kr_constant_equal(f->ctx, outputs[i], again[i]));
    kr_program_free(program);
    kr_arena_clear(&scratch);
    assert_ptr_equal(f->ctx->blocks, newest);
    return first;
}

static const kr_constant *counting(fixture *f, kr_shape shape)
{
    return constant_from(f, KR_F32, shape, REALS(1, 2, 3, 4, 5, 6, 7, 8));
}

static const kr_constant *scalar(fixture *f, kr_dtype dtype, double value)
{
    return constant_from(f, dtype, KR_SCALAR, &value);
}

static void one_module_runs_at_any_size(fixture *f)
{
    kr_dim n = kr_dim_declare(f->dims, "n"), half = kr_dim_ceil_div(f->dims, n, 2);
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(n, 2));
    kr_value *y = kr_slice_axis(f->b, kr_transpose(f->b, x, KR_PERM(1, 0)), 1, 0, half, 2);
    y = kr_pad(f->b, y, KR_SHAPE(0, 0), KR_SHAPE(0, 1), KR_PAD_CONSTANT,
               kr_scalar(f->b, KR_F32, 9));
    y = kr_merge_axes(f->b, y, 0, 2);
    y = kr_concat(f->b, KR_VALUES(y, kr_full(f->b, KR_F32, KR_SHAPE(half), -1)), 0);
    kr_value *size = kr_dim_scalar(f->b, KR_I64, kr_size(y, 0));
    kr_return(f->b, KR_VALUES(y, size, kr_iota(f->b, n), x, x));

    const kr_constant **outputs = RUN(f, counting(f, KR_SHAPE(3, 2)));
    assert_elements(f, outputs[0], KR_SHAPE(8), REALS(1, 5, 9, 2, 6, 9, -1, -1));
    assert_elements(f, outputs[1], KR_SCALAR, REALS(8));
    assert_elements(f, outputs[2], KR_SHAPE(3), REALS(0, 1, 2));
    assert_elements(f, outputs[4], KR_SHAPE(3, 2), REALS(1, 2, 3, 4, 5, 6));
    assert_elements(f, RUN(f, counting(f, KR_SHAPE(0, 2)))[0], KR_SHAPE(2), REALS(9, 9));
}

static void sizes_may_depend_on_data(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(4)), *k = input(f, "k", KR_I64, KR_SCALAR);
    kr_value *limit = kr_cast(f->b, k, KR_F32);
    kr_value *found = kr_nonzero(f->b, kr_binary(f->b, KR_OP_LESS, limit, x));
    kr_value *count = kr_dim_scalar(f->b, KR_I32, kr_size(found, 0));
    kr_value *best = kr_top_k(f->b, x, kr_element_as_dim(f->b, k, 0)).items[0];
    kr_return(f->b, KR_VALUES(kr_gather_nd(f->b, x, found), count, best));

    const kr_constant *data = counting(f, KR_SHAPE(4));
    const kr_constant **outputs = RUN(f, data, scalar(f, KR_I64, 1));
    assert_elements(f, outputs[0], KR_SHAPE(3), REALS(2, 3, 4));
    assert_elements(f, outputs[1], KR_SCALAR, REALS(3));
    assert_elements(f, outputs[2], KR_SHAPE(1), REALS(4));
    assert_elements(f, RUN(f, data, scalar(f, KR_I64, 4))[0], KR_SHAPE(0), NULL);
    ASSERT_FAILS(f, KR_INVALID_MODEL, "k is 5", RUN(f, data, scalar(f, KR_I64, 5)));
}

static void only_the_taken_branch_runs(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(3)), *index = input(f, "i", KR_I32, KR_SCALAR);
    kr_node *node = kr_begin_if(f->b, kr_binary_scalar(f->b, KR_OP_LESS, index, 3));
    kr_builder then = kr_region(f->b, node, KR_THEN), otherwise = kr_region(f->b, node, KR_ELSE);
    kr_return(&then, KR_VALUES(kr_gather(&then, x, kr_unsqueeze(&then, index, 0), 0)));
    kr_return(&otherwise, KR_VALUES(x));
    kr_value *y = kr_end_if(f->b, node).items[0];
    kr_return(f->b, KR_VALUES(y, kr_dim_scalar(f->b, KR_I32, kr_size(y, 0))));

    const kr_constant *data = counting(f, KR_SHAPE(3));
    assert_elements(f, RUN(f, data, scalar(f, KR_I32, 1))[0], KR_SHAPE(1), REALS(2));
    assert_elements(f, RUN(f, data, scalar(f, KR_I32, 7))[0], KR_SHAPE(3), REALS(1, 2, 3));
    assert_elements(f, RUN(f, data, scalar(f, KR_I32, 7))[1], KR_SCALAR, REALS(3));
}

/* (a, b, list) = (b, a + b, list + [a]) while the list is shorter than the limit. */
static void a_loop_swaps_and_grows_its_values(fixture *f)
{
    kr_value *limit = input(f, "limit", KR_I32, KR_SCALAR);
    kr_value *one = value_from(f, KR_I32, KR_SHAPE(1), REALS(1));
    kr_value *initial[] = {one, one, kr_empty(f->b, KR_I32, KR_SHAPE(0))};
    kr_node *loop = kr_begin_while(f->b, (kr_values){3, initial}, (kr_axes[]){0, 0, KR_AXIS(0)});

    kr_builder test = kr_region(f->b, loop, KR_CONDITION), body = kr_region(f->b, loop, KR_BODY);
    kr_value *length = kr_dim_scalar(&test, KR_I32, kr_size(test.graph->parameters.items[2], 0));
    kr_return(&test, KR_VALUES(kr_binary(&test, KR_OP_LESS, length, limit)));
    kr_value *a = body.graph->parameters.items[0], *b = body.graph->parameters.items[1];
    kr_value *list = kr_concat(&body, KR_VALUES(body.graph->parameters.items[2], a), 0);
    kr_value *sum = kr_offset(&body, kr_add(&body, a, kr_offset(&body, b, 1)), -1);
    kr_return(&body, KR_VALUES(b, sum, list));
    kr_return(f->b, kr_end_while(f->b, loop));

    assert_elements(f, RUN(f, scalar(f, KR_I32, 6))[2], KR_SHAPE(6), REALS(1, 1, 2, 3, 5, 8));
    assert_elements(f, RUN(f, scalar(f, KR_I32, 0))[2], KR_SHAPE(0), NULL);
}

static void an_activation_clamps_the_result(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(3)), *y = kr_offset(f->b, x, -2);
    kr_value *whole = kr_offset(f->b, kr_cast(f->b, x, KR_I32), -2);
    y->node->activation = &(kr_bounds){0, 0.5};
    whole->node->activation = &(kr_bounds){0, INFINITY};
    kr_return(f->b, KR_VALUES(y, whole));
    const kr_constant **outputs = RUN(f, counting(f, KR_SHAPE(3)));
    assert_elements(f, outputs[0], KR_SHAPE(3), REALS(0, 0, 0.5));
    assert_elements(f, outputs[1], KR_SHAPE(3), REALS(0, 0, 1));
}

static void a_hybrid_layer_rounds_each_row(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(4, 3));
    kr_value *identity = value_from(f, KR_F32, KR_SHAPE(3, 3), REALS(1, 0, 0, 0, 1, 0, 0, 0, 1));
    kr_value *bias = kr_full(f->b, KR_F32, KR_SHAPE(3), 0);
    kr_value *y = kr_build(f->b, KR_OP_DENSE, KR_VALUES(x, identity, bias), NULL);
    y->node->arithmetic = KR_HYBRID;
    kr_return(f->b, KR_VALUES(y));
    const double *rows = REALS(255, 7.25, 100.75, -10, 500, 4.5, 0, 0, 0, 1, INFINITY, 2);
    assert_elements(f, RUN(f, constant_from(f, KR_F32, x->shape, rows))[0], x->shape,
                    REALS(255, 7, 101, -10, 500, 4, 0, 0, 0, NAN, NAN, NAN));
}

static void a_product_of_no_terms_is_zero(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(30, kr_dim_declare(f->dims, "n")));
    kr_return(f->b, KR_VALUES(kr_matmul(f->b, x, kr_transpose(f->b, x, KR_PERM(1, 0)))));
    assert_elements(f, RUN(f, counting(f, KR_SHAPE(30, 0)))[0], KR_SHAPE(30, 30),
                    KR_NEW(f->arena, double, 900));
}

/* Blocks are handed on, to larger tensors and smaller, and reshaped in place. */
static void large_tensors_share_memory_safely(fixture *f)
{
    enum { SIZE = 1 << 16 };
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(SIZE)), *kept = kr_offset(f->b, x, 1), *y = kept;
    for (int round = 0; round < 6; round++) {
        y = kr_concat(f->b, KR_VALUES(kr_offset(f->b, y, 1), kept), 0);
        y = kr_slice_axis(f->b, kr_reshape(f->b, y, KR_SHAPE(2, SIZE)), 0, 0, 1, 1);
        y = kr_reshape(f->b, y, x->shape);
    }
    kr_return(f->b, KR_VALUES(kr_reshape(f->b, kept, KR_SHAPE(1, SIZE)), y, kept));
    const kr_constant *data = random_constant(f, KR_F32, x->shape), **outputs = RUN(f, data);
    const double *reals = kr_constant_reals(f->arena, data);
    double *expected = KR_NEW(f->arena, double, SIZE);
    for (int output = 0; output < 3; output++) {
        for (int i = 0; i < SIZE; i++)
            expected[i] = reals[i] + (output == 1 ? 7 : 1);
        assert_elements(f, outputs[output], output ? x->shape : KR_SHAPE(1, SIZE), expected);
    }
}

static void inputs_must_fit_the_interface(fixture *f)
{
    kr_dim n = kr_dim_declare(f->dims, "n");
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(n, 2));
    kr_return(f->b, KR_VALUES(x, input(f, "y", KR_F32, KR_SHAPE(n))));
    const kr_constant *good = counting(f, KR_SHAPE(3, 2)), *y = counting(f, KR_SHAPE(3));
    ASSERT_FAILS(f, KR_INVALID_MODEL,
                 "the input \"x\" is float64[3,2], but the model wants float32[n,2]",
                 RUN(f, kr_constant_cast(f->arena, good, KR_F64), y));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "\"x\" is float32[3], but", RUN(f, y, y));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "\"x\" is float32[3,1], but",
                 RUN(f, counting(f, KR_SHAPE(3, 1)), y));
    ASSERT_FAILS(
        f, KR_INVALID_MODEL,
        "\"y\" is float32[4], but the model wants float32[n], and the input \"x\" makes n 3",
        RUN(f, good, counting(f, KR_SHAPE(4))));
}

static void a_failure_is_blamed_on_its_node(fixture *f)
{
    kr_value *x = input(f, "x", KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "n")));
    kr_value *y = input(f, "y", KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "m")));
    f->b->origin = kr_origin_new(f->module, "sum", "Add");
    kr_return(f->b, KR_VALUES(kr_add(f->b, x, y)));
    const kr_constant *three = counting(f, KR_SHAPE(3));
    assert_elements(f, RUN(f, counting(f, KR_SHAPE(1)), three)[0], KR_SHAPE(3), REALS(2, 3, 4));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "node \"sum\" (Add): the shapes [2] and [3] do not broadcast",
                 RUN(f, counting(f, KR_SHAPE(2)), three));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(one_module_runs_at_any_size),       UNIT_TEST(sizes_may_depend_on_data),
        UNIT_TEST(only_the_taken_branch_runs),        UNIT_TEST(a_loop_swaps_and_grows_its_values),
        UNIT_TEST(an_activation_clamps_the_result),   UNIT_TEST(inputs_must_fit_the_interface),
        UNIT_TEST(a_failure_is_blamed_on_its_node),   UNIT_TEST(a_product_of_no_terms_is_zero),
        UNIT_TEST(large_tensors_share_memory_safely), UNIT_TEST(a_hybrid_layer_rounds_each_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
