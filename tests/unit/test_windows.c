/* The kernels that multiply and slide, against sums written straight from their definitions. */
#include <math.h>

#include "support.h"

static kr_dtype random_float(fixture *f)
{
    return (const kr_dtype[]){KR_F32, KR_F32, KR_F64, KR_F16}[random_between(f, 0, 3)];
}

/* Rounds the exact sums once, as the kernels must. */
static void assert_sums(fixture *f, const kr_value *y, kr_shape shape, const double *sums)
{
    assert_elements(f, folded(y), shape,
                    kr_constant_reals(f->arena, constant_from(f, y->dtype, shape, sums)));
}

typedef struct operand {
    kr_value *value;
    kr_shape shape;
    const double *elements;
} operand;

static operand random_operand(fixture *f, kr_dtype dtype, kr_shape shape)
{
    const kr_constant *c = random_constant(f, dtype, shape);
    return (operand){kr_constant_value(f->b, c), shape, kr_constant_reals(f->arena, c)};
}

static double element(const operand *x, kr_shape index)
{
    return x->elements[position_of(x->shape, index)];
}

static kr_shape matrices(kr_dim outer, kr_dim inner, kr_dim rows, kr_dim columns, bool transposed)
{
    return transposed ? KR_SHAPE(outer, inner, columns, rows)
                      : KR_SHAPE(outer, inner, rows, columns);
}

static void matmul_broadcasts_and_transposes(fixture *f)
{
    for (int round = 0; round < 200; round++) {
        kr_dtype dtype = round % 3 ? random_float(f) : round % 2 ? KR_I8 : KR_I64;
        bool left = round & 4, right = round & 8;
        kr_shape shape = random_shape(f, 4, 1, 3);
        shape.dims[3] += round % 7 ? 0 : 300;
        const kr_dim *size = shape.dims;
        int64_t depth = random_between(f, 0, 5);
        operand a = random_operand(f, dtype, matrices(size[0], 1, size[2], depth, left));
        operand b = random_operand(
            f, dtype, matrices(round % 5 ? 1 : size[0], size[1], depth, size[3], right));
        double *sums = KR_NEW(f->arena, double, kr_static_count(shape));
        for (int64_t i = 0; i < kr_static_count(shape); i++) {
            kr_shape index = index_at(shape, i);
            const kr_dim *at = index.dims;
            for (int64_t k = 0; k < depth; k++)
                sums[i] += element(&a, matrices(at[0], at[1], at[2], k, left)) *
                           element(&b, matrices(at[0], at[1], k, at[3], right));
        }
        kr_attrs attrs = {.matmul = {left, right}};
        kr_value *product = kr_build(f->b, KR_OP_MATMUL, KR_VALUES(a.value, b.value), &attrs);
        if (depth == 0) /* the builder knows the answer, and does not store it */
            assert_true(kr_shape_equal(product->shape, shape) && kr_is_splat(f->b, product, 0));
        else
            assert_sums(f, product, shape, sums);
    }
}

static void dense_adds_its_bias_to_each_row(fixture *f)
{
    for (kr_dtype dtype = KR_F32; dtype <= KR_F64; dtype++) {
        kr_value *x = value_from(f, dtype, KR_SHAPE(2, 1, 2), REALS(1, 2, 3, 4));
        kr_value *weights = value_from(f, dtype, KR_SHAPE(3, 2), REALS(1, 0, 0, 1, 2, -3));
        kr_value *bias = value_from(f, dtype, KR_SHAPE(3), REALS(10, 20, 30));
        assert_elements(f, folded(kr_dense(f->b, x, weights, bias)), KR_SHAPE(2, 1, 3),
                        REALS(11, 22, 26, 13, 24, 24));
    }
}

static kr_window random_window(fixture *f, int rank)
{
    kr_window window = kr_unit_window();
    window.channels_last = random_between(f, 0, 1);
    for (int i = 0; i < rank - 2; i++) {
        window.size[i] = random_between(f, 1, 3);
        window.stride[i] = random_between(f, 1, 3);
        window.dilation[i] = random_between(f, 1, 2);
        window.before[i] = random_between(f, 0, 2);
        window.after[i] = random_between(f, 0, 2);
    }
    return window;
}

/* Large enough for the window, with or without its padding. */
static kr_shape random_image(fixture *f, const kr_window *window, int rank, int64_t channels)
{
    kr_shape shape = random_shape(f, rank, 1, 2);
    shape.dims[kr_channel_axis(window, rank)] = channels;
    for (int i = 0; i < rank - 2; i++) {
        int64_t least = kr_window_span(f->ctx, window, i) - window->before[i] - window->after[i];
        shape.dims[kr_spatial_axis(window, i)] =
            kr_max64(least, 1) + random_between(f, 0, 7 - rank);
    }
    return shape;
}

/* Moves the index from a window's position to the sample under a tap. False on the padding. */
static bool move_to_sample(const kr_window *window, kr_shape *index, const int64_t *tap,
                           kr_shape samples)
{
    bool inside = true;
    for (int i = 0; i < samples.rank - 2; i++) {
        int axis = kr_spatial_axis(window, i);
        kr_dim *at = &index->dims[axis];
        *at = *at * window->stride[i] + tap[i] * window->dilation[i] - window->before[i];
        inside &= *at >= 0 && *at < samples.dims[axis];
    }
    return inside;
}

static void check_conv(fixture *f, kr_op op, kr_dtype dtype, kr_conv_attrs conv, kr_shape image,
                       int64_t outputs)
{
    bool spreads = op == KR_OP_CONV_TRANSPOSE;
    int rank = image.rank, channel = kr_channel_axis(&conv.window, rank);
    kr_shape shape = {rank};
    shape.dims[conv.in_axis] = image.dims[channel] / (spreads ? 1 : conv.groups);
    shape.dims[conv.out_axis] = outputs / (spreads ? conv.groups : 1);
    for (int i = 0; i < rank - 2; i++)
        shape.dims[kr_filter_spatial_axis(&conv, i)] = conv.window.size[i];
    operand x = random_operand(f, dtype, image), filter = random_operand(f, dtype, shape);
    operand bias = random_operand(f, dtype, KR_SHAPE(outputs));
    kr_value *y = kr_conv(f->b, op, x.value, filter.value, bias.value, conv);

    double *sums = KR_NEW(f->arena, double, kr_static_count(y->shape));
    for (int64_t i = 0; i < kr_static_count(y->shape); i++)
        sums[i] = bias.elements[index_at(y->shape, i).dims[channel]];
    kr_shape positions = spreads ? image : y->shape, samples = spreads ? y->shape : image;
    kr_shape places = kr_shape_with(positions, channel, 1);
    int whole = spreads ? conv.in_axis : conv.out_axis,
        part = spreads ? conv.out_axis : conv.in_axis;
    for (int64_t w = 0; w < kr_static_count(shape); w++) {
        kr_shape weight = index_at(shape, w);
        kr_shape tap = kr_shape_without(weight, KR_AXIS(whole) | KR_AXIS(part));
        int64_t group = weight.dims[whole] / (shape.dims[whole] / conv.groups);
        for (int64_t p = 0, count = kr_static_count(places); p < count; p++) {
            kr_shape position = kr_shape_with(index_at(places, p), channel, weight.dims[whole]);
            kr_shape sample =
                kr_shape_with(position, channel, group * shape.dims[part] + weight.dims[part]);
            if (move_to_sample(&conv.window, &sample, tap.dims, samples))
                sums[position_of(y->shape, spreads ? sample : position)] +=
                    filter.elements[w] * element(&x, spreads ? position : sample);
        }
    }
    assert_sums(f, y, y->shape, sums);
}

/* The padding of a conv_transpose crops its result, or if negative extends it. */
static void keep_some_output(kr_window *window)
{
    for (int i = 0; i < KR_MAX_SPATIAL; i++) {
        window->before[i] = kr_min64(window->before[i], window->size[i]) - 1;
        window->after[i] -= 2;
    }
}

static void convolutions_match_in_every_layout(fixture *f)
{
    for (int round = 0; round < 400; round++) {
        kr_op op = round % 2 ? KR_OP_CONV : KR_OP_CONV_TRANSPOSE;
        int rank = (int)random_between(f, 3, 5);
        kr_perm layout = random_perm(f, rank);
        kr_conv_attrs conv = {random_window(f, rank), 0, layout.axes[0], layout.axes[1]};
        conv.groups = random_between(f, 1, 3);
        kr_shape image = random_image(f, &conv.window, rank, conv.groups * random_between(f, 1, 3));
        if (op == KR_OP_CONV_TRANSPOSE)
            keep_some_output(&conv.window);
        int64_t outputs = conv.groups * random_between(f, 1, 3);
        check_conv(f, op, random_float(f), conv, image, outputs);
    }
}

/* Channels-last, in float32: without padding, and with one tap. */
static void convolutions_match_on_their_short_cuts(fixture *f)
{
    for (int round = 0; round < 120; round++) {
        int rank = (int)random_between(f, 3, 5);
        kr_perm layout = random_perm(f, rank);
        kr_conv_attrs conv = {round % 2 ? kr_unit_window() : random_window(f, rank),
                              random_between(f, 1, 2), layout.axes[0], layout.axes[1]};
        conv.window.channels_last = true;
        for (int i = 0; i < KR_MAX_SPATIAL; i++)
            conv.window.before[i] = conv.window.after[i] = 0;
        check_conv(f, round % 4 == 3 ? KR_OP_CONV_TRANSPOSE : KR_OP_CONV, KR_F32, conv,
                   random_image(f, &conv.window, rank, conv.groups * 3),
                   conv.groups * (round % 7 ? 2 : 25));
    }
}

/* Enough channels for whole vectors and slabs, and for every kind of remainder. */
static void depthwise_convolutions_match(fixture *f)
{
    for (int round = 0; round < 240; round++) {
        kr_op op = round % 2 ? KR_OP_CONV : KR_OP_CONV_TRANSPOSE;
        int rank = (int)random_between(f, 3, 5);
        kr_perm layout = random_perm(f, rank);
        kr_conv_attrs conv = {random_window(f, rank), random_between(f, 2, rank == 5 ? 12 : 75),
                              layout.axes[0], layout.axes[1]};
        conv.window.size[0] += round % 3 ? 0 : 4;
        if (op == KR_OP_CONV_TRANSPOSE)
            keep_some_output(&conv.window);
        check_conv(f, op, KR_F32, conv, random_image(f, &conv.window, rank, conv.groups),
                   conv.groups);
    }
}

/* The patches exceed one tile: by whole rows, and within a row. */
static void large_convolutions_match_across_tiles(fixture *f)
{
    kr_conv_attrs conv = {kr_unit_window(), 1, 0, 1};
    conv.window.size[0] = conv.window.size[1] = 10;
    conv.window.before[0] = conv.window.after[1] = 4;
    check_conv(f, KR_OP_CONV, KR_F32, conv, KR_SHAPE(1, 1, 80, 81), 1);
    conv.window.channels_last = true;
    check_conv(f, KR_OP_CONV_TRANSPOSE, KR_F32, conv, KR_SHAPE(1, 1, 5301, 1), 1);
    conv.window.before[0] = conv.window.after[1] = 0;
    check_conv(f, KR_OP_CONV, KR_F32, conv, KR_SHAPE(1, 70, 60, 2), 1);
}

static void a_convolution_of_no_channels_is_its_bias(fixture *f)
{
    kr_conv_attrs conv = {kr_unit_window(), 1, 0, 1};
    check_conv(f, KR_OP_CONV, KR_F32, conv, KR_SHAPE(1, 0, 3), 2);
}

static double pooled(kr_op op, const kr_window *window, const operand *x, kr_shape position)
{
    kr_shape taps = KR_SHAPE(window->size[0], window->size[1], window->size[2]);
    double sum = 0, count = 0, peak = kr_dtype_lowest(x->value->dtype);
    for (int64_t t = 0; t < kr_static_count(taps); t++) {
        kr_shape sample = position, tap = index_at(taps, t);
        if (!move_to_sample(window, &sample, tap.dims, x->shape))
            continue;
        sum += element(x, sample);
        peak = fmax(peak, element(x, sample));
        count++;
    }
    return op == KR_OP_MAX_POOL ? peak : sum / fmax(count, 1);
}

static void padding_takes_no_part_in_pools(fixture *f)
{
    for (int round = 0; round < 300; round++) {
        kr_op op = round % 2 ? KR_OP_MAX_POOL : KR_OP_AVERAGE_POOL;
        int rank = (int)random_between(f, 3, 5);
        kr_window window = random_window(f, rank);
        kr_shape image = random_image(f, &window, rank, random_between(f, 1, 3));
        operand x = random_operand(f, round % 4 == 1 ? KR_I8 : random_float(f), image);
        kr_value *y = kr_pool(f->b, op, x.value, window);
        double *expected = KR_NEW(f->arena, double, kr_static_count(y->shape));
        for (int64_t i = 0; i < kr_static_count(y->shape); i++)
            expected[i] = pooled(op, &window, &x, index_at(y->shape, i));
        assert_sums(f, y, y->shape, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(matmul_broadcasts_and_transposes),
        UNIT_TEST(dense_adds_its_bias_to_each_row),
        UNIT_TEST(convolutions_match_in_every_layout),
        UNIT_TEST(convolutions_match_on_their_short_cuts),
        UNIT_TEST(depthwise_convolutions_match),
        UNIT_TEST(large_convolutions_match_across_tiles),
        UNIT_TEST(a_convolution_of_no_channels_is_its_bias),
        UNIT_TEST(padding_takes_no_part_in_pools),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
