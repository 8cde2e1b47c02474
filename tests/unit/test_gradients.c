/* Gradients along a tape, against differences of whole runs. */
#include <math.h>

#include "eval/tape.h"
#include "support.h"

typedef struct probe {
    kr_tape tape;
    const kr_value *input;
    float *gradient;
} probe;

static const float *seed(void *argument, kr_arena *arena, int entry, int operand)
{
    const probe *p = argument;
    if (entry < p->tape.count - 1)
        return NULL;
    int64_t count = kr_array_count(&p->tape.items[entry].call.inputs[operand]);
    float *signs = KR_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        signs[i] = kr_seeded_sign(1, i);
    return signs;
}

static void add_up(void *argument, kr_arena *arena, int entry, int operand, const float *gradient)
{
    (void)arena;
    const probe *p = argument;
    if (p->tape.items[entry].node->inputs[operand] != p->input)
        return;
    for (int64_t i = 0; i < kr_static_count(p->input->shape); i++)
        p->gradient[i] += gradient[i];
}

static double signed_sum(fixture *f, const kr_program *program, kr_shape shape, const double *x)
{
    const kr_constant *input = constant_from(f, KR_F32, shape, x);
    const kr_constant *y = kr_program_run(f->arena, program, &input, NULL)[0];
    const double *elements = kr_constant_reals(f->arena, y);
    double sum = 0;
    for (int64_t i = 0; i < kr_static_count(y->shape); i++)
        sum += elements[i] * kr_seeded_sign(1, i);
    return sum;
}

/* The input's elements are far apart, and far from 0, so that no step crosses a kink. */
static void assert_gradient(fixture *f, const kr_value *input, kr_value *output)
{
    static const double step = 1.0 / 512;
    kr_return(f->b, KR_VALUES(output));
    kr_program *program = kr_program_new(f->module);
    int64_t count = kr_static_count(input->shape);
    double *x = KR_NEW(f->arena, double, count), *slopes = KR_NEW(f->arena, double, count),
           greatest = 0;
    for (int64_t i = 0; i < count; i++)
        x[i] = ((double)(i * 37 % 101) - 50.5) / 32;
    for (int64_t i = 0; i < count; i++) {
        x[i] += step;
        slopes[i] = signed_sum(f, program, input->shape, x) / (2 * step);
        x[i] -= 2 * step;
        slopes[i] -= signed_sum(f, program, input->shape, x) / (2 * step);
        x[i] += step;
        greatest = fmax(greatest, fabs(slopes[i]));
    }
    const kr_constant *given = constant_from(f, KR_F32, input->shape, x);
    probe p = {kr_record_run(f->arena, program, &given), input, KR_NEW(f->arena, float, count)};
    kr_backpropagate(f->ctx, p.tape, (kr_backward_pass){seed, NULL, add_up, &p});
    assert_true(greatest > 0.01);
    for (int64_t i = 0; i < count; i++)
        assert_true(fabs(p.gradient[i] - slopes[i]) < 0.01 * greatest);
    kr_program_free(program);
}

static kr_value *fresh_input(fixture *f, kr_shape shape)
{
    start_module(f);
    return kr_parameter(f->b, KR_F32, shape);
}

static kr_value *weights(fixture *f, kr_shape shape)
{
    return kr_constant_value(f->b, random_constant(f, KR_F32, shape));
}

static void through_elementwise_ops_and_broadcasts(fixture *f)
{
    kr_value *x = fresh_input(f, KR_SHAPE(4, 6));
    kr_value *mean = kr_reduce(f->b, KR_OP_REDUCE_MEAN, x, KR_AXIS(1));
    kr_value *gate = kr_unary(f->b, KR_OP_SIGMOID, kr_sub(f->b, mean, x));
    kr_value *peak = kr_reduce(f->b, KR_OP_REDUCE_MAX, x, KR_AXIS(0));
    kr_value *gated = kr_mul(f->b, kr_clamp(f->b, x, 0, 6), gate);
    assert_gradient(f, x, kr_div(f->b, gated, kr_offset(f->b, peak, 3)));
}

static void through_softmaxes_and_norms(fixture *f)
{
    const kr_op ops[] = {KR_OP_SOFTMAX, KR_OP_LOG_SOFTMAX};
    for (int i = 0; i < KR_COUNT_OF(ops); i++) {
        kr_value *x = fresh_input(f, KR_SHAPE(3, 8));
        assert_gradient(f, x, kr_softmax(f->b, ops[i], kr_normalize(f->b, x, KR_AXIS(1), 1e-3), i));
    }
}

static void through_products(fixture *f)
{
    kr_value *x = fresh_input(f, KR_SHAPE(2, 3, 4));
    kr_value *y = kr_dense(f->b, x, weights(f, KR_SHAPE(5, 4)), weights(f, KR_SHAPE(5)));
    assert_gradient(f, x, kr_matmul(f->b, kr_transpose(f->b, y, KR_PERM(0, 2, 1)), x));
}

static kr_window strided_window(void)
{
    kr_window window = kr_unit_window();
    for (int i = 0; i < 2; i++) {
        window.size[i] = 3;
        window.stride[i] = 2;
        window.before[i] = i;
    }
    return window;
}

static void through_convolutions(fixture *f)
{
    for (int groups = 1; groups <= 2; groups++) {
        kr_value *x = fresh_input(f, KR_SHAPE(1, 2, 6, 7));
        kr_conv_attrs conv = {strided_window(), groups, 0, 1};
        kr_value *filter = weights(f, KR_SHAPE(4, 2 / groups, 3, 3));
        kr_value *y = kr_conv(f->b, KR_OP_CONV, x, filter, NULL, conv);
        conv = (kr_conv_attrs){strided_window(), groups, 1, 0};
        assert_gradient(f, x, kr_conv(f->b, KR_OP_CONV_TRANSPOSE, y, filter, NULL, conv));
    }
}

static void through_pools(fixture *f)
{
    const kr_op ops[] = {KR_OP_MAX_POOL, KR_OP_AVERAGE_POOL};
    for (int i = 0; i < KR_COUNT_OF(ops); i++) {
        kr_value *x = fresh_input(f, KR_SHAPE(1, 2, 7, 7));
        kr_window window = strided_window();
        window.before[1] = 0;
        assert_gradient(f, x, kr_pool(f->b, ops[i], x, window));
    }
}

static void through_ops_that_move_data(fixture *f)
{
    kr_value *x = fresh_input(f, KR_SHAPE(4, 6));
    kr_value *picks = kr_ints(f->b, KR_I32, KR_SHAPE(4), INTS(3, 0, 3, 1));
    kr_value *parts = kr_concat(
        f->b, KR_VALUES(kr_gather(f->b, x, picks, 0), kr_slice_axis(f->b, x, 1, 1, 3, 2)), 1);
    assert_gradient(f, x,
                    kr_pad(f->b, parts, KR_SHAPE(1, 0), KR_SHAPE(0, 2), KR_PAD_REFLECT, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(through_elementwise_ops_and_broadcasts),
        UNIT_TEST(through_softmaxes_and_norms),
        UNIT_TEST(through_products),
        UNIT_TEST(through_convolutions),
        UNIT_TEST(through_pools),
        UNIT_TEST(through_ops_that_move_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
