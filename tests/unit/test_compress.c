/* The arithmetic of compressing a decoder, against its definitions in double precision. */
#include <math.h>

#include "passes/decoder/compress/compress.h"
#include "passes/quantize/gptq.h"
#include "passes/quantize/weights.h"
#include "support.h"

/* Roughly normal. */
static float *noise(fixture *f, int64_t count)
{
    float *x = KR_NEW(f->arena, float, count);
    for (int64_t i = 0; i < 3 * count; i++)
        x[i / 3] += (float)random_between(f, -1000, 1000) / 1000;
    return x;
}

/* The second moments of channels that each repeat most of the one before. */
static double moment(int64_t i, int64_t j)
{
    return pow(0.95, fabs((double)(i - j)));
}

static float *moments(fixture *f, int64_t side)
{
    float *h = KR_NEW(f->arena, float, side *side);
    for (int64_t i = 0; i < side * side; i++)
        h[i] = (float)moment(i / side, i % side);
    return h;
}

static double loss_of(const float *h, const float *errors, int64_t side)
{
    double loss = 0;
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            loss += (double)errors[i] * h[i * side + j] * errors[j];
    return loss;
}

static void the_factors_multiply_to_the_covariance(fixture *f)
{
    static const int64_t sides[] = {1, 7, 256, 530};
    for (int n = 0; n < KR_COUNT_OF(sides); n++) {
        int64_t side = sides[n];
        float *h = moments(f, side), *extra = noise(f, side);
        for (int64_t i = 0; i < side * side; i++)
            h[i] += extra[i / side] * extra[i % side];
        kr_factor_covariance(f->ctx, h, side, 1e-6F);
        for (int trial = 0; trial < 500; trial++) {
            int64_t i = random_between(f, 0, side - 1), j = random_between(f, 0, i);
            double sum = h[i * side + i] * (i == j ? 1 : h[i * side + j]);
            for (int64_t k = i + 1; k < side; k++)
                sum += (double)h[k * side + i] * h[k * side + k] * h[k * side + j];
            assert_true(fabs(sum - moment(i, j) - (double)extra[i] * extra[j]) < 1e-4);
        }
    }
}

static void a_tile_knows_its_loss(fixture *f)
{
    enum { SIDE = 40 };
    float *h = moments(f, SIDE), *factors = moments(f, SIDE);
    kr_factor_covariance(f->ctx, factors, SIDE, 1e-6F);
    kr_tile_column steps, codes[SIDE], errors[SIDE];
    for (int t = 0; t < KR_TILE; t++)
        steps[t] = 0.3F + (float)t / 100;
    kr_tile_rounding r = {factors, SIDE, SIDE,  {-8, 7}, (void *)noise(f, (int64_t)SIDE * KR_TILE),
                          &steps,  true, codes, errors};
    kr_round_tile(&r);
    for (int t = 0; t < KR_TILE; t++) {
        float row[SIDE];
        for (int k = 0; k < SIDE; k++)
            row[k] = r.weights[k][t] - codes[k][t] * steps[t];
        assert_true(fabs(r.losses[t] / loss_of(h, row, SIDE) - 1) < 1e-3);
    }
}

static void a_rotation_spreads_an_outlier_and_undoes_itself(fixture *f)
{
    for (int64_t width = 96; width <= 128; width += 32) {
        float *x = noise(f, 300 * width), *y = KR_COPY(f->arena, float, x, 300 * width);
        kr_rotate_elements(f->ctx, y, 300 * width, width);
        kr_rotate_elements(f->ctx, y, 300 * width, width);
        for (int64_t i = 0; i < 300 * width; i++)
            assert_true(fabsf(x[i] - y[i]) < 1e-5F);
        float *spike = KR_NEW(f->arena, float, width);
        spike[70] = 1;
        kr_rotate_elements(f->ctx, spike, width, width);
        assert_true(kr_magnitude(kr_extremes(spike, width)) == (width == 96 ? 0.25 : 0.125));
    }
}

/* The loss in the products of rows, rounded with a segment of this width, or with no data. */
static double loss_in_blocks(fixture *f, const float *weights, int64_t rows, int64_t width,
                             int64_t segment)
{
    enum { BLOCK = 64, TOKENS = 1 << 20 };
    float *h = moments(f, width);
    kr_site site = {.width = width, .block = BLOCK, .is_rotated = true};
    KR_PUSH(f->arena, site.projections, (kr_projection){0});
    site.products = (kr_products){TOKENS, KR_NEW(f->arena, double, width), segment};
    if (segment)
        site.products.pairs = kr_heap_alloc(f->ctx, (size_t)(width * segment) * sizeof(float));
    for (int64_t i = 0; i < width * segment; i++)
        site.products.pairs[i] = TOKENS * (float)moment(i / segment % segment, i % segment);
    float *rotated = KR_COPY(f->arena, float, weights, rows *width);
    kr_rotate_elements(f->ctx, rotated, rows * width, width);
    int8_t *codes = KR_NEW(f->arena, int8_t, rows *width);
    float *scales = KR_NEW(f->arena, float, rows *width / BLOCK);
    kr_round_blocks(f->ctx, kr_find_feedback(f->arena, &site), rotated, rows, codes, scales);
    for (int64_t i = 0; i < rows * width; i++) {
        assert_true(codes[i] >= -8 && codes[i] <= 7);
        assert_true(scales[i / BLOCK] == kr_storable_scale(scales[i / BLOCK]));
        rotated[i] -= (float)codes[i] * scales[i / BLOCK];
    }
    kr_rotate_elements(f->ctx, rotated, rows * width, width);
    double loss = 0;
    for (int64_t row = 0; row < rows; row++)
        loss += loss_of(h, rotated + row * width, width);
    return loss / (double)(rows * width);
}

/* The best even steps leave 0.0115 of a normal variance. With feedback, what is left of each
 * channel is what its neighbour does not explain: 1 - 0.95^2 of it. */
static void feedback_rounds_blocks_nearly_as_well_as_theory_allows(fixture *f)
{
    enum { ROWS = 70, WIDTH = 320 };
    const float *weights = noise(f, (int64_t)ROWS * WIDTH);
    assert_true(loss_in_blocks(f, weights, ROWS, WIDTH, 0) < 0.0115);
    assert_true(loss_in_blocks(f, weights, ROWS, WIDTH, WIDTH) < 0.0115 * 0.17);
    assert_true(loss_in_blocks(f, weights, ROWS, WIDTH, 128) < 0.0115 * 0.2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(the_factors_multiply_to_the_covariance),
        UNIT_TEST(a_tile_knows_its_loss),
        UNIT_TEST(a_rotation_spreads_an_outlier_and_undoes_itself),
        UNIT_TEST(feedback_rounds_blocks_nearly_as_well_as_theory_allows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
