/* Scheduling, sweeping, verifying and printing a graph. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "ir/verify.h"
#include "support.h"

static void assert_ops(fixture *f, kr_nodes order, const char *expected)
{
    kr_text text = {f->arena};
    for (int i = 0; i < order.count; i++)
        kr_text_append(&text, "%s%s", i ? " " : "", kr_ops[order.items[i]->op].name);
    assert_string_equal(kr_text_string(&text), expected);
}

static void a_symbol_is_bound_before_it_is_read(fixture *f)
{
    kr_value *mask = kr_parameter(f->b, KR_BOOL, KR_SHAPE(kr_dim_declare(f->dims, "unread")));
    kr_value *found = kr_nonzero(f->b, mask);
    kr_return(f->b, KR_VALUES(kr_iota(f->b, kr_size(found, 0))));
    assert_ops(f, kr_schedule(f->arena, f->module, f->module->main),
               "parameter nonzero bind iota return");
}

static void sweeping_keeps_only_results_and_binders(fixture *f)
{
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "n")));
    kr_value *dead = kr_unary(f->b, KR_OP_SIN, kr_unary(f->b, KR_OP_COS, x));
    kr_return(f->b, KR_VALUES(kr_unary(f->b, KR_OP_EXP, x)));
    assert_ops(f, kr_sweep(f->arena, f->module), "parameter bind exp return");
    assert_null(dead->node->graph);
    assert_int_equal(x->use_count, 2);
    assert_int_equal(f->module->main->nodes.count, 4);
    kr_verify(f->module);
}

static void a_graph_may_be_deeper_than_the_stack(fixture *f)
{
    enum { DEPTH = 100000 };
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SCALAR);
    for (int i = 0; i < DEPTH; i++)
        x = kr_add(f->b, x, x);
    kr_return(f->b, KR_VALUES(x));
    assert_int_equal(kr_sweep(f->arena, f->module).count, DEPTH + 2);
}

typedef struct sample {
    kr_value *x, *sum, *negated;
    kr_node *branch;
    kr_dim local;
} sample;

/* A sound module with a symbol, an origin and a branch whose result has a size of its own. */
static sample build_sample(fixture *f)
{
    start_module(f);
    kr_dim n = kr_dim_declare(f->dims, "n");
    sample s = {kr_parameter(f->b, KR_F32, KR_SHAPE(n, 2))};
    kr_value *flag = kr_parameter(f->b, KR_BOOL, KR_SCALAR);
    f->b->origin = kr_origin_new(f->module, "shift\n", "Add");
    s.sum = kr_add(f->b, s.x, value_from(f, KR_F32, KR_SHAPE(1, 2), REALS(0.5, -3)));
    f->b->origin = NULL;
    s.negated = kr_unary(f->b, KR_OP_NEG, s.sum);

    s.branch = kr_begin_if(f->b, flag);
    kr_builder then = kr_region(f->b, s.branch, KR_THEN),
               otherwise = kr_region(f->b, s.branch, KR_ELSE);
    kr_value *found = kr_nonzero(&then, kr_cast(&then, s.negated, KR_BOOL));
    s.local = kr_size(found, 0);
    kr_return(&then, KR_VALUES(kr_iota(&then, s.local)));
    kr_return(&otherwise, KR_VALUES(kr_iota(&otherwise, kr_dim_mul(f->dims, n, 2))));
    kr_return(f->b, kr_end_if(f->b, s.branch));
    kr_verify(f->module);
    return s;
}

static void regions_come_before_their_owner(fixture *f)
{
    sample s = build_sample(f);
    assert_ops(f, kr_schedule_module(f->arena, f->module),
               "parameter parameter constant add neg bind "
               "parameter cast nonzero bind iota return parameter iota return if return");
    kr_symbols symbols = kr_free_symbols(f->arena, f->module, s.branch);
    assert_int_equal(symbols.count, 1);
    assert_int_equal(symbols.items[0], kr_size(s.x, 0));
}

static void assert_malformed(fixture *f, const char *words)
{
    ASSERT_FAILS(f, KR_INTERNAL_ERROR, words, kr_verify(f->module));
}

static void the_verifier_finds_broken_edges(fixture *f)
{
    sample s = build_sample(f);
    kr_node_set_input(f->module, s.sum->node, 0, s.negated);
    assert_malformed(f, "a cycle");

    build_sample(f).sum->use_count++;
    assert_malformed(f, "at add: a use count is wrong");

    s = build_sample(f);
    s.negated->node->inputs[0] = s.x;
    assert_malformed(f, "does not list its use");

    s = build_sample(f);
    kr_node_remove(f->module, s.sum->node);
    assert_malformed(f, "from another graph");

    s = build_sample(f);
    kr_node_append_input(f->module, s.branch, s.x);
    assert_malformed(f, "the wrong number of parameters");
}

static void the_verifier_finds_wrong_types_and_symbols(fixture *f)
{
    build_sample(f).sum->shape.dims[1] = 3;
    assert_malformed(f, "float32[n,3] where float32[n,2] is due");

    build_sample(f).branch->outputs->dtype = KR_I64;
    assert_malformed(f, "at if: a value is int32");

    sample s = build_sample(f);
    kr_return(f->b, KR_VALUES(kr_iota(f->b, s.local)));
    assert_malformed(f, "outside the region that binds it");

    build_sample(f);
    kr_return(f->b, KR_VALUES(kr_iota(f->b, kr_new_size(f->b, 9))));
    assert_malformed(f, "nothing gives the size");
}

static void the_text_form_shows_types_attributes_and_regions(fixture *f)
{
    build_sample(f);
    assert_module_text(f, "%0: float32[n,2] = parameter\n"
                          "%1: bool[] = parameter\n"
                          "%2: float32[1,2] = constant value=[0.5,-3]\n"
                          "%3: float32[n,2] = add %0, %2  # shift\\x0a\n"
                          "%4: float32[n,2] = neg %3\n"
                          "bind %0 symbol=n axis=0\n"
                          "%5: int32[?2] = if %1, %4\n"
                          "  then:\n"
                          "    %6: float32[n,2] = parameter\n"
                          "    %7: bool[n,2] = cast %6 dtype=bool\n"
                          "    %8: int64[?1,2] = nonzero %7 count=?1\n"
                          "    bind %8 symbol=?1 axis=0\n"
                          "    %9: int32[?1] = iota count=?1\n"
                          "    return %9\n"
                          "  else:\n"
                          "    %10: float32[n,2] = parameter\n"
                          "    %11: int32[2*n] = iota count=2*n\n"
                          "    return %11\n"
                          "return %5\n");
}

static void the_text_form_keeps_every_digit_of_an_integer(fixture *f)
{
    kr_return(f->b, KR_VALUES(kr_ints(f->b, KR_I64, KR_SHAPE(2), INTS(INT64_MAX, -1))));
    assert_module_text(f, "%0: int64[2] = constant value=[9223372036854775807,-1]\nreturn %0\n");
}

static void blame_names_the_node_its_operands_and_the_reason(fixture *f)
{
    kr_origin *origin = kr_origin_new(f->module, "stem", "Conv");
    origin->operand_count = 2;
    origin->operands = (kr_value *[]){kr_parameter(f->b, KR_F32, KR_SHAPE(1, 3)), NULL};
    kr_error error = {KR_UNSUPPORTED, "it is too wide"};
    kr_blame(f->dims, &error, origin, "lower the rank");
    assert_string_equal(error.cause, "node \"stem\" (Conv) of float32[1,3], -: it is too wide "
                                     "(it is needed to lower the rank)");
    assert_true(error.advice[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_symbol_is_bound_before_it_is_read),
        UNIT_TEST(sweeping_keeps_only_results_and_binders),
        UNIT_TEST(a_graph_may_be_deeper_than_the_stack),
        UNIT_TEST(regions_come_before_their_owner),
        UNIT_TEST(the_verifier_finds_broken_edges),
        UNIT_TEST(the_verifier_finds_wrong_types_and_symbols),
        UNIT_TEST(the_text_form_shows_types_attributes_and_regions),
        UNIT_TEST(the_text_form_keeps_every_digit_of_an_integer),
        UNIT_TEST(blame_names_the_node_its_operands_and_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
