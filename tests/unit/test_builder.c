/* What the builder merges, folds, passes into regions and refuses. */
#include "eval/eval.h"
#include "ir/verify.h"
#include "support.h"

static kr_value *floats(fixture *f, kr_shape shape)
{
    return kr_parameter(f->b, KR_F32, shape);
}

static kr_value *weights(fixture *f, kr_dtype dtype, kr_shape shape)
{
    int64_t size = kr_static_count(shape) * kr_dtype_size(dtype);
    return kr_constant_value(
        f->b, kr_constant_view(f->arena, dtype, shape, KR_NEW(f->arena, char, size), NULL));
}

static void equal_nodes_are_one(fixture *f)
{
    kr_value *x = floats(f, KR_SHAPE(2, 3)), *scaled = kr_scale(f->b, x, 2);
    assert_ptr_equal(kr_scale(f->b, x, 2), scaled);
    assert_ptr_equal(kr_scalar_binary(f->b, KR_OP_MUL, 2, x), scaled);
    assert_ptr_not_equal(kr_scale(f->b, x, 3), scaled);
    assert_ptr_not_equal(floats(f, x->shape), x);

    kr_value *forward = kr_cumsum(f->b, x, 1, false, false);
    assert_ptr_equal(kr_cumsum(f->b, x, 1, false, false), forward);
    assert_ptr_not_equal(kr_cumsum(f->b, x, 1, false, true), forward);
}

static void a_changed_node_finds_its_twin(fixture *f)
{
    kr_value *x = floats(f, KR_SHAPE(2)), *y = floats(f, KR_SHAPE(2));
    kr_value *of_x = kr_unary(f->b, KR_OP_EXP, x), *of_y = kr_unary(f->b, KR_OP_EXP, y);
    kr_replace_uses(f->module, y, x);
    assert_ptr_equal(kr_rebuild(f->b, of_y->node).items[0], of_x);
    assert_ptr_not_equal(kr_unary(f->b, KR_OP_EXP, y), of_y);
    kr_node_remove(f->module, of_x->node);
    assert_ptr_not_equal(kr_unary(f->b, KR_OP_EXP, x), of_x);
}

static void identities_build_nothing(fixture *f)
{
    kr_builder *b = f->b;
    kr_value *x = floats(f, KR_SHAPE(2, 3, 4));
    assert_ptr_equal(kr_offset(b, kr_scale(b, x, 1), 0), x);
    assert_ptr_equal(kr_move_axis(b, kr_move_axis(b, x, 0, 2), 2, 0), x);
    assert_ptr_equal(kr_reshape(b, kr_merge_axes(b, x, 0, 2), x->shape), x);
    assert_ptr_equal(kr_cast(b, kr_cast(b, x, KR_F64), KR_F32), x);
    assert_ptr_not_equal(kr_cast(b, kr_cast(b, x, KR_F16), KR_F32), x);
    assert_ptr_equal(kr_concat(b, KR_VALUES(x, kr_slice_axis(b, x, 1, 0, 0, 1)), 1), x);

    kr_value *clamped = kr_clamp(b, x, 2, 6);
    assert_ptr_equal(kr_clamp(b, kr_clamp(b, x, 0, 6), 2, 9), clamped);
    kr_value *last = kr_slice_axis(b, x, 2, 3, 1, 1);
    assert_ptr_equal(kr_slice_axis(b, kr_slice_axis(b, x, 2, 1, 2, 2), 2, 1, 1, 1), last);
    assert_ptr_equal(kr_gather(b, x, kr_ints(b, KR_I64, KR_SHAPE(1), INTS(3)), 2), last);
}

static void folding_leaves_weights_where_they_are(fixture *f)
{
    kr_value *w = weights(f, KR_F32, KR_SHAPE(64, 32));
    kr_value *moved = kr_scale(f->b, kr_transpose(f->b, w, KR_PERM(1, 0)), 2);
    assert_int_equal(folded(moved)->kind, KR_CONSTANT_SCALED);
    assert_ptr_equal(folded(moved)->parts[0]->bytes, folded(w)->bytes);
}

static void folding_has_a_budget(fixture *f)
{
    kr_builder *b = f->b;
    assert_int_equal(kr_full(b, KR_F32, KR_SHAPE(4, 4), 1)->node->op, KR_OP_CONSTANT);
    kr_value *wide = kr_full(b, KR_F32, KR_SHAPE(100, 100), 1);
    assert_int_equal(wide->node->op, KR_OP_BROADCAST);
    assert_elements(f, folded(kr_reduce(b, KR_OP_REDUCE_SUM, wide, 3)), KR_SHAPE(1, 1), REALS(1e4));

    kr_value *range = kr_iota(b, 2000), *column = kr_unsqueeze(b, range, 1);
    assert_int_equal(kr_add(b, column, range)->node->op, KR_OP_ADD);
    assert_int_equal(kr_tile(b, range, KR_SHAPE(2))->node->op, KR_OP_TILE);
    assert_int_equal(kr_cast(b, weights(f, KR_I8, KR_SHAPE(2 << 20)), KR_F32)->node->op,
                     KR_OP_CAST);
    assert_int_equal(kr_cast(b, weights(f, KR_F16, KR_SHAPE(2 << 20)), KR_F32)->node->op,
                     KR_OP_CONSTANT);
}

static void assert_dims(fixture *f, kr_value *list, const char *expected)
{
    assert_non_null(kr_dim_elements(f->b, list));
    kr_shape shape = {(int)kr_static_count(list->shape)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = kr_element_as_dim(f->b, list, i);
    assert_string_equal(kr_shape_text(f->dims, shape), expected);
}

static void shape_arithmetic_vanishes(fixture *f)
{
    kr_builder *b = f->b;
    kr_dim n = kr_dim_declare(f->dims, "n"), m = kr_dim_declare(f->dims, "m");
    kr_value *shape =
        kr_dims_value(b, KR_I64, KR_SHAPE(3), floats(f, KR_SHAPE(n, m, 8))->shape.dims);
    assert_dims(f, kr_gather(b, shape, kr_ints(b, KR_I32, KR_SHAPE(2), INTS(2, 0)), 0), "[8,n]");
    assert_dims(f, kr_binary_scalar(b, KR_OP_DIV, kr_scale(b, shape, 6), 2), "[3*n,3*m,24]");
    assert_dims(f, kr_binary_scalar(b, KR_OP_MIN, shape, 0x1p63), "[n,m,8]");

    kr_value *narrow = kr_cast(b, shape, KR_I32),
             *count = kr_reduce(b, KR_OP_REDUCE_PROD, narrow, 1);
    assert_dims(f, kr_concat(b, KR_VALUES(count, narrow), 0), "[8*n*m,n,m,8]");
    kr_value *open = kr_binary_scalar(b, KR_OP_EQUAL, narrow, -1);
    assert_dims(f, kr_select(b, open, count, narrow), "[n,m,8]");

    /* These depend on the sizes, so they stay. */
    assert_int_equal(kr_binary_scalar(b, KR_OP_EQUAL, shape, 1)->node->op, KR_OP_EQUAL);
    assert_int_equal(kr_binary_scalar(b, KR_OP_DIV, kr_offset(b, shape, -3), 2)->node->op,
                     KR_OP_DIV);
}

static void narrowing_a_list_of_sizes_wraps_its_integers(fixture *f)
{
    kr_dim n = kr_dim_declare(f->dims, "n");
    kr_value *ends = kr_dims_value(f->b, KR_I64, KR_SHAPE(2), (kr_dim[]){n, INT64_MAX});
    assert_dims(f, kr_cast(f->b, kr_cast(f->b, ends, KR_I32), KR_I64), "[n,-1]");
}

static kr_value *random_size_step(fixture *f, kr_value *x, kr_value *y, kr_op op)
{
    if (op == KR_OP_LESS || op == KR_OP_LESS_EQUAL || op == KR_OP_EQUAL || op == KR_OP_NOT_EQUAL)
        return kr_select(f->b, kr_binary(f->b, op, x, y), x, kr_offset(f->b, y, 1));
    if (op == KR_OP_DIV || op == KR_OP_MOD || op == KR_OP_REM)
        y = kr_offset(f->b, kr_scale(f->b, y, 2), 1); /* odd, so not zero */
    return kr_binary(f->b, op, x, y);
}

/* The same arithmetic on the sizes of an input, and on an input that holds those sizes as data. */
static void folded_shape_arithmetic_matches_the_kernels(fixture *f)
{
    static const kr_op ops[] = {KR_OP_ADD,  KR_OP_SUB,   KR_OP_MUL,        KR_OP_DIV,
                                KR_OP_MOD,  KR_OP_REM,   KR_OP_MIN,        KR_OP_MAX,
                                KR_OP_LESS, KR_OP_EQUAL, KR_OP_LESS_EQUAL, KR_OP_NOT_EQUAL};
    for (int round = 0; round < 500; round++) {
        start_module(f);
        kr_dim n = kr_dim_declare(f->dims, "n"), m = kr_dim_declare(f->dims, "m");
        kr_value *x = floats(f, KR_SHAPE(n, m)), *data = kr_parameter(f->b, KR_I64, KR_SHAPE(2));
        kr_value *sides[] = {kr_dims_value(f->b, KR_I64, KR_SHAPE(2), x->shape.dims), data};
        for (int step = 0; step < 3; step++) {
            kr_op op = ops[random_between(f, 0, KR_COUNT_OF(ops) - 1)];
            int64_t number = random_between(f, -4, 8);
            for (int i = 0; i < 2; i++) {
                kr_value *y = number > 4 ? kr_reverse(f->b, sides[i], 1)
                                         : kr_ints(f->b, KR_I64, KR_SHAPE(1), &number);
                sides[i] = random_size_step(f, sides[i], y, op);
            }
        }
        kr_return(f->b, (kr_values){2, sides});
        kr_shape sizes = random_shape(f, 2, 0, 7);
        const kr_constant *inputs[] = {
            random_constant(f, KR_F32, sizes),
            kr_constant_view(f->arena, KR_I64, KR_SHAPE(2), sizes.dims, NULL)};
        const kr_constant **outputs = kr_evaluate(f->arena, f->module, inputs);
        assert_elements(f, outputs[0], KR_SHAPE(2), kr_constant_reals(f->arena, outputs[1]));
    }
}

static void a_computed_size_is_bound_once(fixture *f)
{
    kr_value *computed = kr_parameter(f->b, KR_I64, KR_SHAPE(1));
    kr_value *known = kr_ints(f->b, KR_I64, KR_SHAPE(1), INTS(5));
    kr_value *list = kr_concat(f->b, KR_VALUES(known, computed), 0);
    assert_int_equal(kr_element_as_dim(f->b, list, 0), 5);
    kr_dim size = kr_element_as_dim(f->b, list, 1);
    assert_false(kr_is_static(size));
    assert_int_equal(kr_element_as_dim(f->b, computed, 0), size);
}

static void outer_values_become_arguments_at_each_level(fixture *f)
{
    kr_value *x = floats(f, KR_SHAPE(2)), *flag = kr_parameter(f->b, KR_BOOL, KR_SCALAR);
    kr_value *constant = value_from(f, KR_F32, KR_SHAPE(2), REALS(1, 2));
    kr_node *outer = kr_begin_if(f->b, flag);
    kr_builder then = kr_region(f->b, outer, KR_THEN), otherwise = kr_region(f->b, outer, KR_ELSE);
    kr_node *inner = kr_begin_if(&then, flag);
    for (int region = 0; region < 2; region++) {
        kr_builder nested = kr_region(&then, inner, region);
        kr_return(&nested, KR_VALUES(kr_add(&nested, x, region ? x : constant)));
    }
    kr_return(&then, kr_end_if(&then, inner));
    kr_return(&otherwise, KR_VALUES(x));
    kr_return(f->b, kr_end_if(f->b, outer));
    kr_verify(f->module);
    assert_int_equal(outer->input_count, 3); /* the condition, then flag and x */
    assert_int_equal(inner->input_count, 2); /* constants are copied instead */
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, "outside its graph",
                 kr_unary(f->b, KR_OP_EXP, inner->outputs));
}

static void a_growing_loop_value_is_noticed(fixture *f)
{
    kr_node *loop = kr_begin_while(f->b, KR_VALUES(floats(f, KR_SHAPE(2, 3))), NULL);
    kr_builder body = kr_region(f->b, loop, KR_BODY);
    kr_value *x = body.graph->parameters.items[0];
    kr_return(&body, KR_VALUES(kr_concat(&body, KR_VALUES(x, x), 1)));
    kr_axes varying = 0;
    assert_true(kr_while_widens(f->b, loop, &varying));
    assert_int_equal(varying, KR_AXIS(1));
    assert_false(kr_while_widens(f->b, loop, &varying));
}

static void a_loop_value_keeps_its_dtype(fixture *f)
{
    kr_node *loop = kr_begin_while(f->b, KR_VALUES(floats(f, KR_SHAPE(3))), NULL);
    kr_builder test = kr_region(f->b, loop, KR_CONDITION), body = kr_region(f->b, loop, KR_BODY);
    kr_return(&test, KR_VALUES(kr_scalar(&test, KR_BOOL, 0)));
    kr_return(&body, KR_VALUES(kr_cast(&body, body.graph->parameters.items[0], KR_I16)));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "must have one type", kr_end_while(f->b, loop));
}

static void operands_that_do_not_fit_are_refused(fixture *f)
{
    kr_builder *b = f->b;
    kr_value *x = floats(f, KR_SHAPE(2, 3)), *ints = kr_cast(b, x, KR_I32);
    ASSERT_FAILS(f, KR_INVALID_MODEL, "not float32 and int32", kr_add(b, x, ints));
    ASSERT_FAILS(f, KR_UNSUPPORTED, "exp is not defined for int32", kr_unary(b, KR_OP_EXP, ints));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "columns (3) and the right operand's rows (2)",
                 kr_matmul(b, x, x));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "different numbers of elements",
                 kr_reshape(b, x, KR_SHAPE(5)));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "each of the 2 axes once", kr_transpose(b, x, KR_PERM(0, 0)));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "not all within an axis of 3",
                 kr_slice_axis(b, x, 1, 1, 2, 2));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "has no axis 2", kr_softmax(b, KR_OP_SOFTMAX, x, 2));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "too many elements",
                 kr_tile(b, x, KR_SHAPE(1 << 30, 1 << 30)));
    ASSERT_FAILS(f, KR_UNSUPPORTED, "rank 11", kr_with_rank(b, x, KR_MAX_RANK + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(equal_nodes_are_one),
        UNIT_TEST(a_changed_node_finds_its_twin),
        UNIT_TEST(identities_build_nothing),
        UNIT_TEST(folding_leaves_weights_where_they_are),
        UNIT_TEST(folding_has_a_budget),
        UNIT_TEST(shape_arithmetic_vanishes),
        UNIT_TEST(narrowing_a_list_of_sizes_wraps_its_integers),
        UNIT_TEST(folded_shape_arithmetic_matches_the_kernels),
        UNIT_TEST(a_computed_size_is_bound_once),
        UNIT_TEST(outer_values_become_arguments_at_each_level),
        UNIT_TEST(a_growing_loop_value_is_noticed),
        UNIT_TEST(a_loop_value_keeps_its_dtype),
        UNIT_TEST(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
