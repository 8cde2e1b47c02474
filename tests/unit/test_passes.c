/* The pass driver and the rewriter. */
#include "ir/schedule.h"
#include "passes/rewrite.h"
#include "support.h"

static void passes_keep_their_written_order_unless_constrained(fixture *f)
{
    static const kr_pass first = {"first", .phase = KR_MIDDLE};
    const kr_pass eager = {"eager", .phase = KR_MIDDLE,
                           .order = KR_ORDER({KR_BEFORE, &first, "why"})};
    const kr_pass front = {"front", .phase = KR_FRONT}, plain = {"plain", .phase = KR_MIDDLE};
    kr_passes order =
        kr_order_passes(f->ctx, (const kr_pass *[]){&first, &eager, &plain, &front}, 4);
    const kr_pass *expected[] = {&front, &eager, &first, &plain};
    assert_memory_equal(order.items, expected, sizeof expected);

    const kr_pass late = {"late", .phase = KR_BACK,
                          .order = KR_ORDER({KR_BEFORE, &first, "it is hasty"})};
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, "late must run before first (it is hasty)",
                 kr_order_passes(f->ctx, (const kr_pass *[]){&plain, &first, &late}, 3));
}

static kr_compilation sine_of_input(fixture *f)
{
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SHAPE(3));
    kr_return(f->b, KR_VALUES(kr_unary(f->b, KR_OP_SIN, x)));
    return (kr_compilation){f->module};
}

static kr_value *swap_sine_and_cosine(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    return kr_unary(b, node->op == KR_OP_SIN ? KR_OP_COS : KR_OP_SIN, node->inputs[0]);
}

static void rules_that_undo_each_other_are_caught(fixture *f)
{
    kr_compilation c = sine_of_input(f);
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, "do not come to an end",
                 kr_rewrite(&c, swap_sine_and_cosine, NULL));
}

static kr_value *change_shape(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    return kr_unsqueeze(b, node->inputs[0], 0);
}

static void a_rule_may_not_change_a_type(fixture *f)
{
    kr_compilation c = sine_of_input(f);
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, "turned float32[3] into float32[1,3]",
                 kr_rewrite(&c, change_shape, NULL));
}

static kr_value *refuse(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    kr_fail(b->ctx, KR_UNSUPPORTED, "no %s", kr_ops[node->op].name);
}

static void a_refusal_is_recorded_and_leaves_the_node(fixture *f)
{
    kr_compilation c = sine_of_input(f);
    kr_rewrite(&c, refuse, NULL);
    assert_int_equal(c.problems.count, 1);
    assert_string_equal(c.problems.items[0].cause, "no sin");
    assert_int_equal(f->module->main->result->inputs[0]->node->op, KR_OP_SIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(passes_keep_their_written_order_unless_constrained),
        UNIT_TEST(rules_that_undo_each_other_are_caught),
        UNIT_TEST(a_rule_may_not_change_a_type),
        UNIT_TEST(a_refusal_is_recorded_and_leaves_the_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
