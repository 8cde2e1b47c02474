/* Composites: their roles and types, and who sees their decompositions. */
#include "eval/eval.h"
#include "formulas/activations.h"
#include "formulas/attention.h"
#include "formulas/cells.h"
#include "ir/schedule.h"
#include "ir/verify.h"
#include "passes/target.h"
#include "support.h"

static kr_value *input(fixture *f, kr_dtype dtype, kr_shape shape)
{
    KR_PUSH(f->arena, f->module->input_names, "x");
    return kr_parameter(f->b, dtype, shape);
}

static const kr_constant **run(fixture *f, const kr_constant *x)
{
    kr_sweep(f->arena, f->module);
    kr_verify(f->module);
    return kr_evaluate(f->arena, f->module, &x);
}

/* A stand-in for an operator: x * scale + its own length, with roles 0 and 2. */
static kr_node *affine(fixture *f, kr_value *x, kr_value *scale)
{
    kr_builder inner;
    kr_roles in;
    kr_node *node = kr_begin_composite(f->b, (kr_composite_attrs){.kind = KR_COMPOSITE_DET},
                                       (kr_roles){{x, NULL, scale}}, &inner, &in);
    assert_true(kr_is_decomposing(&inner));
    kr_value *length = kr_dim_scalar(&inner, x->dtype, kr_size(x, 0));
    kr_value *y = kr_add(&inner, kr_mul(&inner, in.items[0], in.items[2]), length);
    kr_end_composite(&inner, node, (kr_roles){{NULL, y}});
    return node;
}

static void roles_may_be_left_out(fixture *f)
{
    kr_value *x = input(f, KR_F32, KR_SHAPE(3)), *scale = kr_scalar(f->b, KR_F32, 2);
    const kr_node *node = affine(f, x, scale);
    kr_roles operands = {{x, NULL, scale}}, results = {{NULL, node->outputs}};
    assert_memory_equal(kr_operand_roles(node).items, operands.items, sizeof operands);
    assert_memory_equal(kr_result_roles(node).items, results.items, sizeof results);
    assert_int_equal(node->output_count, 1);
}

static void only_the_evaluator_sees_inside(fixture *f)
{
    kr_value *x = input(f, KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "n")));
    kr_return(f->b, KR_VALUES(affine(f, x, kr_scalar(f->b, KR_F32, 2))->outputs));
    kr_nodes order = kr_sweep(f->arena, f->module);
    for (int i = 0; i < order.count; i++)
        assert_ptr_equal(order.items[i]->graph, f->module->main);
    const kr_constant *given = constant_from(f, KR_F32, KR_SHAPE(3), REALS(1, 2, 3));
    assert_elements(f, run(f, given)[0], KR_SHAPE(3), REALS(5, 7, 9));
}

static void replaced_weights_reach_the_decomposition(fixture *f)
{
    kr_value *x = input(f, KR_F32, KR_SHAPE(2));
    kr_node *node = affine(f, x, kr_scalar(f->b, KR_F32, 2));
    kr_return(f->b, KR_VALUES(node->outputs));
    kr_node_set_input(f->module, node, 1, kr_scalar(f->b, KR_F32, 10));
    const kr_constant *given = constant_from(f, KR_F32, KR_SHAPE(2), REALS(1, 2));
    assert_elements(f, run(f, given)[0], KR_SHAPE(2), REALS(12, 22));
}

static void results_share_a_revealed_size(fixture *f)
{
    kr_builder inner;
    kr_roles in;
    kr_value *mask = input(f, KR_BOOL, KR_SHAPE(4));
    kr_node *node = kr_begin_composite(f->b, (kr_composite_attrs){.kind = KR_COMPOSITE_UNIQUE},
                                       (kr_roles){{mask}}, &inner, &in);
    kr_value *places = kr_nonzero(&inner, in.items[0]);
    kr_end_composite(&inner, node, (kr_roles){{places, kr_offset(&inner, places, 1)}});
    kr_dim count = kr_size(node->outputs, 0);
    assert_true(count != kr_size(places, 0) && count == kr_size(&node->outputs[1], 0));
    assert_int_equal(kr_dim_range(f->dims, count).high, 4);

    kr_return(f->b, KR_VALUES(&node->outputs[1], kr_iota(f->b, count)));
    const kr_constant **y = run(f, constant_from(f, KR_BOOL, KR_SHAPE(4), REALS(0, 1, 0, 1)));
    assert_elements(f, y[0], KR_SHAPE(2, 1), REALS(2, 4));
    assert_elements(f, y[1], KR_SHAPE(2), REALS(0, 1));
}

static void a_decomposition_reads_only_its_operands(fixture *f)
{
    kr_builder inner;
    kr_roles in;
    kr_value *x = input(f, KR_F32, KR_SHAPE(2)), *other = input(f, KR_F32, KR_SHAPE(2));
    kr_begin_composite(f->b, (kr_composite_attrs){.kind = KR_COMPOSITE_DET}, (kr_roles){{x}},
                       &inner, &in);
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, "outside its graph", kr_add(&inner, in.items[0], other));
}

static void a_target_declares_each_kind(fixture *f)
{
    static const kr_op_support none[KR_OP_COUNT], kept[KR_COMPOSITE_COUNT] = {
                                                      [KR_COMPOSITE_DET] = {KR_ONLY(KR_F32)},
                                                  };
    kr_value *x = input(f, KR_F32, KR_SHAPE(2)), *wide = input(f, KR_F64, KR_SHAPE(2));
    kr_target target = {.ops = none, .max_rank = 4};
    assert_int_equal(kr_object(&target, f->b, affine(f, x, x)).kind, KR_LACKS_OP);
    target.composites = kept;
    assert_int_equal(kr_object(&target, f->b, affine(f, x, x)).kind, KR_ACCEPTED);
    assert_int_equal(kr_object(&target, f->b, affine(f, wide, wide)).kind, KR_LACKS_DTYPE);
}

static void a_recurrence_takes_one_call(fixture *f)
{
    kr_composite_attrs attrs = kr_usual_recurrence(f->arena, KR_COMPOSITE_RNN, KR_FORWARD);
    attrs.recurrent.functions = &kr_activations[KR_RELU];
    attrs.result_roles = 1U << KR_RNN_LAST_H;
    kr_shape one = KR_SHAPE(1, 1, 1), steps = KR_SHAPE(3, 1, 1);
    kr_roles in = {{input(f, KR_F32, steps)}};
    in.items[KR_RNN_W] = kr_full(f->b, KR_F32, one, 2);
    in.items[KR_RNN_R] = kr_full(f->b, KR_F32, one, 10);
    kr_value *h = kr_composite(f->b, attrs, in).items[KR_RNN_LAST_H];
    assert_non_null(kr_decomposition_of(h->node));
    kr_return(f->b, KR_VALUES(h));
    assert_elements(f, run(f, constant_from(f, KR_F32, steps, REALS(1, 2, 3)))[0], one, REALS(246));
}

/* A query of zeros weighs all keys alike. */
static void attention_is_a_composite(fixture *f)
{
    kr_shape one = KR_SHAPE(1, 1, 1, 1), two = KR_SHAPE(1, 1, 2, 1);
    kr_value *x = input(f, KR_F32, two);
    kr_attention a = {kr_full(f->b, KR_F32, one, 0), x, x};
    kr_value *y = kr_attend(f->b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED];
    assert_non_null(kr_decomposition_of(y->node));
    kr_return(f->b, KR_VALUES(y));
    assert_elements(f, run(f, constant_from(f, KR_F32, two, REALS(2, 6)))[0], one, REALS(4));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(roles_may_be_left_out),
        UNIT_TEST(only_the_evaluator_sees_inside),
        UNIT_TEST(replaced_weights_reach_the_decomposition),
        UNIT_TEST(results_share_a_revealed_size),
        UNIT_TEST(a_decomposition_reads_only_its_operands),
        UNIT_TEST(a_target_declares_each_kind),
        UNIT_TEST(a_recurrence_takes_one_call),
        UNIT_TEST(attention_is_a_composite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
