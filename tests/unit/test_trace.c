/* The tensor API's lifetimes and errors, and a program's own passes, through the public headers. */
#include <string.h>

#include "kerf/extend.h"
#include "support.h"

static kr_tensor *vector(kr_trace *t, const float elements[3])
{
    return kr_tensor_new(t, "float32", 1, INTS(3), elements, NULL, NULL, KR_HERE);
}

static void assert_holds(const char *text, const char *words)
{
    if (!text || !strstr(text, words))
        fail_msg("\"%s\" is not in: %s", words, text ? text : "NULL");
}

static void tensors_outlive_the_trace_that_made_their_operands(fixture *f)
{
    (void)f;
    kr_trace *first = kr_trace_new(), *second = kr_trace_new();
    kr_tensor *x = KR_APPLY(first, "multiply", vector(first, (float[]){1, 2, 3}), 2);
    kr_tensor *y = KR_APPLY(second, "cumsum", x, 0);
    kr_trace_free(first);
    assert_memory_equal(kr_tensor_elements(second, y), ((float[]){2, 6, 12}), 3 * sizeof(float));
    kr_trace_free(second);
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void borrowed_elements_are_released_once_nothing_needs_them(fixture *f)
{
    (void)f;
    int released = 0;
    kr_trace *first = kr_trace_new(), *second = kr_trace_new();
    kr_tensor *x =
        kr_tensor_new(first, "int64", 1, INTS(2), INTS(4, 5), count_release, &released, NULL);
    kr_tensor *y = KR_APPLY(second, "cast", x, "float32");
    kr_trace_free(first);
    assert_int_equal(released, 0);
    assert_non_null(kr_tensor_elements(second, y));
    assert_int_equal(released, 1);

    assert_null(kr_tensor_new(second, "int63", 0, NULL, "", count_release, &released, NULL));
    assert_int_equal(released, 2);
    kr_trace_free(second);
}

static void a_long_chain_needs_no_stack(fixture *f)
{
    (void)f;
    enum { LENGTH = 20000 };
    kr_trace *t = kr_trace_new();
    kr_tensor *x = vector(t, (float[]){0, 1, 2});
    for (int i = 0; i < LENGTH; i++)
        x = KR_APPLY(t, "add", x, 1);
    assert_memory_equal(kr_tensor_elements(t, x), ((float[]){LENGTH, LENGTH + 1, LENGTH + 2}),
                        3 * sizeof(float));
    kr_trace_free(t);
}

static void the_first_error_stays_and_shows_its_source(fixture *f)
{
    (void)f;
    kr_trace *t = kr_trace_new();
    kr_tensor *reals = KR_APPLY(t, "ones", KR_ITEMS(2, 3));
    kr_tensor *whole = KR_APPLY(t, "ones", 3, "int32");
    kr_tensor *sum = KR_APPLY(t, "add", reals, whole);
    assert_null(KR_APPLY(t, "no such op", sum));
    assert_int_equal(kr_trace_status(t), KR_INVALID_MODEL);
    assert_holds(kr_trace_error(t), "`input` is float32 but `other` is int32");
    assert_holds(kr_trace_error(t), "\"add\", reals, whole\n");
    assert_holds(kr_trace_error(t), "`other` is the int32[3] from " __FILE__);
    kr_trace_free(t);

    assert_null(KR_APPLY(NULL, "ones", 1));
    assert_int_equal(kr_trace_status(NULL), KR_OUT_OF_MEMORY);
}

static kr_function *doubled_relu(kr_trace *t)
{
    kr_tensor *x = KR_APPLY(t, "input", "x", KR_ITEMS(KR_ITEMS("n", 1, 3)));
    kr_tensor *y = KR_APPLY(t, "relu", KR_APPLY(t, "multiply", x, 2));
    return kr_function_new(t, 1, &x, 1, &y, NULL);
}

static void a_function_checks_its_arguments(fixture *f)
{
    (void)f;
    kr_trace *t = kr_trace_new();
    kr_function *function = doubled_relu(t);
    kr_tensor *y = KR_APPLY(t, "call", function, vector(t, (float[]){-1, 2, 3}));
    assert_memory_equal(kr_tensor_elements(t, y), ((float[]){0, 4, 6}), 3 * sizeof(float));
    assert_null(KR_APPLY(t, "call", function, KR_APPLY(t, "ones", 4)));
    assert_holds(kr_trace_error(t), "from 1 to 3, not 4");
    kr_trace_free(t);
}

/* relu(x * c) becomes relu(x * c) + c, which has the node's like in it. */
static void add_the_factor(void *unused, kr_trace *t, kr_operation *node)
{
    (void)unused;
    if (strcmp(kr_operation_type(node), "clamp") != 0)
        return;
    assert_true(kr_operation_attribute(node, "low").as.real == 0);
    kr_operation *product = kr_operation_producer(node, 0);
    assert_string_equal(kr_operation_type(product), "mul");
    kr_tensor *y = KR_APPLY(t, "relu", kr_operation_input(node, 0));
    kr_operation_set_output(node, 0, KR_APPLY(t, "add", y, kr_operation_input(product, 1)));
}

static void change_the_dtype(void *unused, kr_trace *t, kr_operation *node)
{
    (void)unused;
    kr_operation_set_output(node, 0, KR_APPLY(t, "cast", kr_operation_input(node, 0), "int32"));
}

static void refuse(void *reason, kr_trace *t, kr_operation *node)
{
    (void)t;
    kr_operation_refuse(node, reason);
}

/* Returns the report and the error. */
static const char *convert_with(fixture *f, kr_operation_callback *pass, void *argument)
{
    kr_trace *t = kr_trace_new();
    kr_job *job = kr_job_new();
    assert_int_equal(kr_register_pass(job, "own", "", "legalize", pass, argument), KR_BAD_USAGE);
    assert_int_equal(kr_register_pass(job, "own", "", "simplify", pass, argument), KR_OK);
    assert_int_equal(kr_register_pass(job, "own", "", "simplify", pass, argument), KR_BAD_USAGE);
    assert_int_equal(kr_set_option(job, "print-after", "own"), KR_OK);
    assert_int_equal(kr_set_option(job, "verify-passes", NULL), KR_OK);
    kr_convert_function(job, doubled_relu(t), temporary_path(f, "model.tflite"));
    const char *said = kr_format(f->arena, "%s%s", kr_job_report(job), kr_job_error(job));
    kr_job_free(job);
    kr_trace_free(t);
    return said;
}

static void a_pass_of_the_programs_own_replaces_nodes(fixture *f)
{
    const char *report = convert_with(f, add_the_factor, NULL);
    assert_holds(report, "%3: float32[n] = clamp %2");
    assert_holds(report, "%4: float32[n] = add %3, %1");
    assert_holds(report, "wrote");
}

static void its_faults_name_the_node_and_the_pass(fixture *f)
{
    assert_holds(convert_with(f, change_the_dtype, NULL),
                 "float32[n] is replaced by int32[n] (it is needed to run the pass own)");
    const char *error = convert_with(f, refuse, "it is not wanted");
    assert_holds(error, "it is not wanted");
    assert_holds(error, "\"multiply\", x, 2");
    assert_int_equal(count_temporary_files(f), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(tensors_outlive_the_trace_that_made_their_operands),
        UNIT_TEST(borrowed_elements_are_released_once_nothing_needs_them),
        UNIT_TEST(a_long_chain_needs_no_stack),
        UNIT_TEST(the_first_error_stays_and_shows_its_source),
        UNIT_TEST(a_function_checks_its_arguments),
        UNIT_TEST(a_pass_of_the_programs_own_replaces_nodes),
        UNIT_TEST(its_faults_name_the_node_and_the_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
