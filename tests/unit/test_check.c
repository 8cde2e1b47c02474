/* Faults in passes that run later than a program may register one. */
#include <string.h>

#include "api/job.h"
#include "ir/schedule.h"
#include "kerf/tensor.h"
#include "passes/rewrite.h"
#include "support.h"

/* x[N,2,5,5] through a square convolution, a tanh and a sine. */
static kr_function *network(kr_trace *t)
{
    float weights[2 * 2 * 3 * 3];
    for (int i = 0; i < KR_COUNT_OF(weights); i++)
        weights[i] = (float)(i * 7 % 11 - 5) / 16;
    kr_tensor *w = kr_tensor_new(t, "float32", 4, INTS(2, 2, 3, 3), weights, NULL, NULL, NULL);
    kr_tensor *x = KR_APPLY(t, "input", "x", KR_ITEMS("N", 2, 5, 5), "float32");
    kr_tensor *y = KR_APPLY(t, "sin", KR_APPLY(t, "tanh", KR_APPLY(t, "conv", x, w)));
    return kr_function_new(t, 1, &x, 1, &y, NULL);
}

static void assert_blamed(fixture *f, const kr_pass *pass, const char *words)
{
    kr_trace *t = kr_trace_new();
    kr_job *job = kr_job_new();
    KR_PUSH(&job->settings.arena, job->options.passes.own, pass);
    assert_int_equal(kr_set_option(job, "check", NULL), KR_OK);
    kr_status status = kr_convert_function(job, network(t), temporary_path(f, "a.tflite"));
    const char *error = kr_format(f->arena, "%s", kr_job_error(job));
    kr_job_free(job);
    kr_trace_free(t);
    assert_int_equal(status, KR_CHECK_FAILED);
    if (!strstr(error, "the pass late is at fault") || !strstr(error, words))
        fail_msg("%s", error);
    assert_int_equal(count_temporary_files(f), 0);
}

static kr_value *swap_sine(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    return node->op == KR_OP_SIN ? kr_unary(b, KR_OP_COS, node->inputs[0]) : NULL;
}

static void swap_sines(kr_compilation *c)
{
    kr_rewrite(c, swap_sine, NULL);
}

static void an_op_swapped_by_the_last_pass(fixture *f)
{
    const kr_pass late = {"late", .phase = KR_BACK, .run = swap_sines,
                          .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "why"})};
    assert_blamed(f, &late, "its sin is off by");
}

/* As a pass would that took a channels-last filter's width for its height. It edits in place. */
static void turn_filters(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    kr_nodes order = kr_schedule_module(b.arena, c->module);
    for (int n = 0; n < order.count; n++)
        if (order.items[n]->op == KR_OP_CONV)
            kr_node_set_input(c->module, order.items[n], 1,
                              kr_transpose(&b, order.items[n]->inputs[1], kr_perm_move(4, 1, 2)));
}

static void a_wrong_layout_after_the_solver(fixture *f)
{
    const kr_pass late = {"late", .phase = kr_pass_legalize.phase, .run = turn_filters,
                          .order = KR_ORDER({KR_BEFORE, &kr_pass_legalize, "why"}),
                          .needs_cleanup = true};
    assert_blamed(f, &late, "its conv is off by");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(an_op_swapped_by_the_last_pass),
        UNIT_TEST(a_wrong_layout_after_the_solver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
