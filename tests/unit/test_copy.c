/* Copying a graph: its symbols, its regions, and what folds on the way. */
#include "eval/eval.h"
#include "ir/copy.h"
#include "ir/verify.h"
#include "support.h"

static kr_builder new_graph(fixture *f)
{
    kr_builder b = *f->b;
    b.graph = kr_graph_new(f->module, NULL);
    return b;
}

static kr_value *input(fixture *f, kr_shape shape)
{
    KR_PUSH(f->arena, f->module->input_names, "x");
    return kr_parameter(f->b, KR_F32, shape);
}

static const kr_constant *run(fixture *f, kr_value *result, kr_shape shape, const double *x)
{
    kr_return(f->b, KR_VALUES(result));
    kr_verify(f->module);
    const kr_constant *given = constant_from(f, KR_F32, shape, x);
    return kr_evaluate(f->arena, f->module, &given)[0];
}

static void a_parameter_s_symbol_becomes_the_argument_s_size(fixture *f)
{
    kr_builder b = new_graph(f);
    kr_dim n = kr_new_size(&b, 100);
    kr_value *x = kr_parameter(&b, KR_F32, KR_SHAPE(n));
    kr_return(&b, KR_VALUES(kr_slice_axis(&b, x, 0, kr_dim_sub(f->dims, n, 2), 2, 1)));

    kr_value *y = kr_copy_graph(f->b, b.graph, KR_VALUES(input(f, KR_SHAPE(3)))).items[0];
    assert_false(kr_reads_symbols(y->node));
    assert_elements(f, run(f, y, KR_SHAPE(3), REALS(4, 5, 6)), KR_SHAPE(2), REALS(5, 6));
}

static void each_copy_reveals_its_own_size(fixture *f)
{
    kr_builder b = new_graph(f);
    kr_value *mask = kr_binary_scalar(&b, KR_OP_LESS, kr_parameter(&b, KR_F32, KR_SHAPE(3)), 0);
    kr_return(&b, KR_VALUES(kr_iota(&b, kr_size(kr_nonzero(&b, mask), 0))));

    kr_value *x = input(f, KR_SHAPE(3));
    kr_value *first = kr_copy_graph(f->b, b.graph, KR_VALUES(x)).items[0];
    kr_value *second = kr_copy_graph(f->b, b.graph, KR_VALUES(kr_scale(f->b, x, -1))).items[0];
    assert_elements(
        f, run(f, kr_concat(f->b, KR_VALUES(first, second), 0), KR_SHAPE(3), REALS(-1, 2, 3)),
        KR_SHAPE(3), REALS(0, 0, 1));
}

static void a_loop_keeps_its_growing_axis(fixture *f)
{
    kr_builder b = new_graph(f);
    kr_value *x = kr_parameter(&b, KR_F32, KR_SHAPE(2));
    kr_node *loop = kr_begin_while(&b, KR_VALUES(x), &(kr_axes){KR_AXIS(0)});
    kr_builder condition = kr_region(&b, loop, KR_CONDITION), body = kr_region(&b, loop, KR_BODY);
    kr_value *length =
        kr_dim_scalar(&condition, KR_I32, kr_size(condition.graph->parameters.items[0], 0));
    kr_return(&condition, KR_VALUES(kr_binary_scalar(&condition, KR_OP_LESS, length, 5)));
    kr_return(&body, KR_VALUES(kr_concat(&body, KR_VALUES(body.graph->parameters.items[0], x), 0)));
    kr_return(&b, kr_end_while(&b, loop));

    kr_value *y = kr_copy_graph(f->b, b.graph, KR_VALUES(input(f, KR_SHAPE(2)))).items[0];
    assert_elements(f, run(f, y, KR_SHAPE(2), REALS(1, 2)), KR_SHAPE(6), REALS(1, 2, 1, 2, 1, 2));
}

static void a_known_condition_picks_its_branch(fixture *f)
{
    kr_builder b = new_graph(f);
    kr_value *flag = kr_parameter(&b, KR_BOOL, KR_SCALAR),
             *x = kr_parameter(&b, KR_F32, KR_SHAPE(1));
    kr_node *choice = kr_begin_if(&b, flag);
    kr_builder then = kr_region(&b, choice, KR_THEN), otherwise = kr_region(&b, choice, KR_ELSE);
    kr_return(&then, KR_VALUES(kr_scale(&then, x, 2)));
    kr_return(&otherwise, KR_VALUES(kr_offset(&otherwise, x, 1)));
    kr_return(&b, kr_end_if(&b, choice));

    x = input(f, KR_SHAPE(1));
    kr_value *y = kr_copy_graph(f->b, b.graph, KR_VALUES(kr_scalar(f->b, KR_BOOL, 0), x)).items[0];
    assert_ptr_equal(y, kr_offset(f->b, x, 1));
    flag = kr_reshape(f->b, kr_binary_scalar(f->b, KR_OP_LESS, x, 9), KR_SCALAR);
    y = kr_copy_graph(f->b, b.graph, KR_VALUES(flag, x)).items[0];
    assert_elements(f, run(f, y, KR_SHAPE(1), REALS(3)), KR_SHAPE(1), REALS(6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_parameter_s_symbol_becomes_the_argument_s_size),
        UNIT_TEST(each_copy_reveals_its_own_size),
        UNIT_TEST(a_loop_keeps_its_growing_axis),
        UNIT_TEST(a_known_condition_picks_its_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
