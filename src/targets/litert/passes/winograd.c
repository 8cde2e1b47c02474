/* Halves the multiplications of a filter that is three rows high: Winograd's F(4,3), along the
 * height. Four rows of the result come from six combinations of six rows of the data, each
 * convolved with one combination of the filter's rows, where the direct way takes twelve. */
#include "ir/schedule.h"
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/profile.h"

enum { TAPS = 3, ROWS = 4, PRODUCTS = ROWS + TAPS - 1, FINITE = PRODUCTS - 1 };

/* The polynomials are sampled at 0, +-NEAR, +-FAR and infinity. These round about a third as much
 * as the textbook's 1 and 2. */
#define NEAR 0.625
#define FAR 1.5
static const double points[FINITE] = {0, NEAR, -NEAR, FAR, -FAR};

/* With fewer channels, combining rows costs more than is saved. The filter doubles in size, so it
 * must be applied at many places, and a model's filters may grow by only so many bytes. */
enum { MIN_INPUTS = 48, MIN_OUTPUTS = 32, MIN_PLACES = 784, MAX_GROWTH = 8 << 20 };

/* The coefficients of the product of (x - p) over the finite points, but for one. */
static void vanishing_polynomial(int skipped, double coefficients[PRODUCTS])
{
    for (int i = 0; i < PRODUCTS; i++)
        coefficients[i] = i == 0;
    for (int k = 0; k < FINITE; k++)
        for (int i = PRODUCTS - 1; i >= 0 && k != skipped; i--)
            coefficients[i] = (i ? coefficients[i - 1] : 0) - points[k] * coefficients[i];
}

/* One combination of each six rows, by a depthwise convolution. */
static kr_value *combine_data(kr_builder *b, const kr_node *conv, int product,
                              int64_t groups_of_rows)
{
    kr_value *x = conv->inputs[0];
    double coefficients[PRODUCTS];
    vanishing_polynomial(product, coefficients);
    const kr_constant *column =
        kr_constant_of(kr_reals(b, KR_F32, KR_SHAPE(1, PRODUCTS, 1, 1), coefficients));
    kr_shape shape = KR_SHAPE(1, PRODUCTS, 1, kr_size(x, 3));

    kr_conv_attrs attrs = {kr_unit_window(), kr_size(x, 3), 3, 0};
    attrs.window.channels_last = true;
    attrs.window.stride[0] = ROWS;
    attrs.window.before[0] = conv->attrs.window.before[0];
    attrs.window.after[0] =
        groups_of_rows * ROWS + TAPS - 1 - kr_size(x, 1) - attrs.window.before[0];
    return kr_conv(b, KR_OP_CONV, x,
                   kr_constant_value(b, kr_constant_broadcast(b->arena, column, shape)), NULL,
                   attrs);
}

/* The filter's polynomial at a point, over the vanishing one's there. `rows` is [3, the rest]. */
static kr_value *combine_filter(kr_builder *b, kr_value *rows, int product)
{
    double weights[TAPS] = {0, 0, 1};
    if (product < FINITE) {
        double p = points[product], divisor = 1;
        for (int k = 0; k < FINITE; k++)
            divisor *= k == product ? 1 : p - points[k];
        for (int i = 0; i < TAPS; i++)
            weights[i] = i ? weights[i - 1] * p : 1 / divisor;
    }
    return kr_matmul(b, kr_reals(b, KR_F32, KR_SHAPE(1, TAPS), weights), rows);
}

/* Row r of the result is the sum of each product times its point to the r. */
static void combine_products(kr_builder *b, kr_value *const m[PRODUCTS], kr_value *rows[ROWS])
{
    kr_value *pairs[2][2]; /* by parity of the power, and then near or far */
    for (int odd = 0; odd < 2; odd++)
        for (int far = 0; far < 2; far++)
            pairs[odd][far] =
                kr_binary(b, odd ? KR_OP_SUB : KR_OP_ADD, m[1 + 2 * far], m[2 + 2 * far]);
    double near_power = 1, far_power = 1;
    for (int r = 0; r < ROWS; r++, near_power *= NEAR, far_power *= FAR) {
        rows[r] = kr_scale(b, pairs[r % 2][0], near_power);
        rows[r] = kr_add(b, rows[r], kr_scale(b, pairs[r % 2][1], far_power));
    }
    rows[0] = kr_add(b, rows[0], m[0]);
    rows[ROWS - 1] = kr_add(b, rows[ROWS - 1], m[FINITE]);
}

static kr_value *apply_winograd(kr_builder *b, const kr_node *node)
{
    /* The share of the bias in each product with which every row gets it once. */
    static const double bias_shares[PRODUCTS] = {
        1 - 1 / (NEAR * NEAR), (1 / NEAR + 1) / (2 * NEAR), (1 / NEAR - 1) / (2 * NEAR), 0, 0,
        1 - NEAR * NEAR};
    kr_shape shape = node->outputs->shape;
    int64_t groups_of_rows = (shape.dims[1] + ROWS - 1) / ROWS;
    kr_value *filter = kr_filter_inputs_last(b, node);
    kr_value *flat = kr_merge_axes(b, kr_move_axis(b, filter, 1, 0), 1, 4);
    flat = kr_constant_value(b, kr_constant_dense(b->arena, kr_constant_of(flat)));

    kr_conv_attrs attrs = {node->attrs.window, 1, 0, 3};
    attrs.window.before[0] = attrs.window.after[0] = 0;
    kr_value *products[PRODUCTS], *rows[ROWS];
    for (int i = 0; i < PRODUCTS; i++) {
        kr_value *data = combine_data(b, node, i, groups_of_rows);
        kr_value *row =
            kr_reshape(b, combine_filter(b, flat, i), kr_shape_with(filter->shape, 1, 1));
        products[i] =
            kr_conv(b, KR_OP_CONV, data, row, kr_scale(b, node->inputs[2], bias_shares[i]), attrs);
    }
    combine_products(b, products, rows);
    kr_value *y = kr_concat(b, (kr_values){ROWS, rows}, 2);
    y = kr_reshape(b, y, kr_shape_with(shape, 1, groups_of_rows * ROWS));
    return kr_slice_axis(b, y, 1, 0, shape.dims[1], 1);
}

static bool pays(const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    kr_shape shape = node->outputs->shape;
    if (node->op != KR_OP_CONV || shape.rank != 4 || !w->channels_last ||
        node->outputs->dtype != KR_F32 || !kr_owns_weights(node) || kr_reads_symbols(node) ||
        !kr_shape_is_static(kr_shape_with(node->inputs[0]->shape, 0, 1)))
        return false;
    int64_t places =
        (kr_is_static(shape.dims[0]) ? shape.dims[0] : 1) * shape.dims[1] * shape.dims[2];
    int64_t spare_rows = (ROWS - shape.dims[1] % ROWS) % ROWS;
    return w->size[0] == TAPS && w->size[1] >= TAPS && w->stride[0] == 1 && w->stride[1] == 1 &&
           w->dilation[0] == 1 && node->attrs.conv.groups == 1 &&
           kr_size(node->inputs[0], 3) >= MIN_INPUTS && shape.dims[3] >= MIN_OUTPUTS &&
           places >= MIN_PLACES && 8 * spare_rows <= shape.dims[1];
}

static kr_value *rewrite_conv(kr_builder *b, const kr_node *node, void *allowance)
{
    int64_t *bytes_left = allowance;
    if (!pays(node) || kr_constant_size(kr_constant_of(node->inputs[1])) > *bytes_left)
        return NULL;
    *bytes_left -= kr_constant_size(kr_constant_of(node->inputs[1]));
    b->reason = "convolve with half the multiplications";
    return apply_winograd(b, node);
}

static bool is_candidate(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_CONV && pays(node);
}

static bool has_candidates(const kr_compilation *c)
{
    return kr_as_device(c->target)->uses_winograd && c->options.quantize.scheme == KR_UNQUANTIZED &&
           kr_any_node(c->module->main, is_candidate, NULL);
}

static void winograd(kr_compilation *c)
{
    kr_rewrite(c, rewrite_conv, &(int64_t){MAX_GROWTH});
}

const kr_pass kr_pass_winograd = {
    .name = "winograd",
    .summary = "halves the multiplications of wide 3x3 convolutions on large images",
    .target = &kr_target_litert,
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_legalize, "its ops must fit the target too"},
                      {KR_AFTER, &kr_pass_assign_layout, "interleaving rows would pin the layout"}),
    .condition = "the model has such a convolution in float, and XNNPACK will run it",
    .applies = has_candidates,
    .run = winograd,
    .is_optional = true,
};
