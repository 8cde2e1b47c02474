/* Rules for the faults of CMSIS-NN's integer kernels, which builds of TensorFlow Lite Micro for
 * Cortex-M use. All were seen in Micro 90b983c (August 2026) with the CMSIS-NN 4ab83cc that it
 * fetches. The forms that are avoided earlier are in profiles/micro_cmsis_nn.c. */
#include <stdlib.h>

#include "ir/encoding.h"
#include "passes/legalize/windows.h"
#include "targets/litert/workarounds/workarounds.h"

static kr_coded weights_of(kr_builder *b, const kr_node *layer)
{
    kr_coded weights;
    kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &weights);
    return weights;
}

static bool has_one_scale(kr_builder *b, const kr_node *layer)
{
    kr_coded weights = weights_of(b, layer);
    return kr_shape_is_all(weights.scales->shape, 1) && kr_shape_is_all(weights.zeros->shape, 1);
}

/* ---- Layers ---- */

/* The 16-bit FULLY_CONNECTED refuses a scale for each row, and CONV_2D does not. */
static kr_value *convolve_for_row_scales(kr_builder *b, const kr_node *quantize)
{
    const kr_node *dense = kr_kernel_under(quantize, KR_OP_DENSE, KR_I16);
    if (!dense || has_one_scale(b, dense))
        return NULL;
    kr_value *x = dense->inputs[0], *weights = dense->inputs[1];
    kr_dim terms = kr_size(x, -1);
    x = kr_reshape_codes(b, x, KR_SHAPE(1, 1, kr_static_count(x->shape) / terms, terms));
    weights = kr_reshape(b, weights, KR_SHAPE(kr_size(weights, 0), 1, 1, terms));
    kr_node conv = {.op = KR_OP_CONV, .activation = dense->activation};
    conv.attrs.conv = (kr_conv_attrs){kr_unit_window(), 1, 0, 3};
    conv.attrs.window.channels_last = true;
    return kr_replace_kernel(b, quantize, &conv, KR_VALUES(x, weights, dense->inputs[2]));
}

/* Above rank 2, the 8-bit FULLY_CONNECTED fails an assertion on its scratch buffer if the weights
 * have one scale, and rows of a multiple of 4. */
static kr_value *flatten_dense_of_one_scale(kr_builder *b, const kr_node *quantize)
{
    const kr_node *dense = kr_kernel_under(quantize, KR_OP_DENSE, KR_I8);
    bool fails = dense && kr_size(dense->inputs[0], -1) % 4 == 0 && has_one_scale(b, dense);
    return fails ? kr_flatten_dense(b, quantize, dense) : NULL;
}

/* On Helium, the 8-bit CONV_2D of a single row has a path of its own. With a stride, it gets the
 * last results wrong, or fails. A column takes the usual path. */
static kr_value *stride_down_a_column(kr_builder *b, const kr_node *quantize)
{
    const kr_node *row = kr_kernel_under(quantize, KR_OP_CONV, KR_I8);
    if (!row)
        return NULL;
    kr_value *x = row->inputs[0], *filter = row->inputs[1];
    const kr_window *w = &row->attrs.window;
    if (kr_size(x, 1) != 1 || w->size[0] != 1 || w->size[1] == 1 || w->stride[1] == 1 ||
        w->dilation[1] > 1 || w->stride[1] * kr_size(x, 3) % 4 || row->attrs.conv.groups > 1)
        return NULL;
    kr_node column = *row;
    column.attrs.window = (kr_window){true,   {w->size[1], 1}, {w->stride[1], 1},
                                      {1, 1}, {w->before[1]},  {w->after[1]}};
    kr_perm turn = KR_PERM(0, 2, 1, 3);
    x = kr_reshape_codes(b, x, kr_shape_permute(x->shape, turn));
    filter = kr_reshape(b, filter, kr_shape_permute(filter->shape, turn));
    return kr_replace_kernel(b, quantize, &column, KR_VALUES(x, filter, row->inputs[2]));
}

/* The greatest sum of the magnitudes of one output's codes. */
static int64_t greatest_gain(kr_builder *b, const kr_node *conv)
{
    const kr_constant *filter = weights_of(b, conv).codes;
    int64_t outputs = filter->shape.dims[0], terms = kr_static_count(filter->shape) / outputs;
    kr_arena scratch = {b->ctx};
    const int64_t *code = kr_constant_ints(&scratch, filter);
    int64_t greatest = 0;
    for (int64_t output = 0; output < outputs; output++) {
        int64_t gain = 0;
        for (int64_t i = 0; i < terms; i++)
            gain += llabs(*code++);
        greatest = kr_max64(greatest, gain);
    }
    kr_arena_clear(&scratch);
    return greatest;
}

/* Without Helium, the 16-bit CONV_2D takes positions in pairs, and sums an odd last one in only 32
 * bits. One more column of results makes their number even. */
static kr_value *convolve_even_positions(kr_builder *b, const kr_node *quantize)
{
    const kr_node *conv = kr_kernel_under(quantize, KR_OP_CONV, KR_I16);
    kr_shape shape = quantize->outputs->shape;
    if (!conv || kr_is_depthwise(conv) || shape.dims[1] * shape.dims[2] % 2 == 0 ||
        greatest_gain(b, conv) * -INT16_MIN <= INT32_MAX)
        return NULL;
    kr_node wider = *conv;
    kr_window *window = &wider.attrs.window;
    window->after[1] += window->stride[1];
    const kr_node *data = conv->inputs[0]->node;
    kr_value *x =
        kr_decode(b, kr_pad_for_window(b, data->inputs[0], window, 0), kr_encoding_of(data));
    kr_value *codes = kr_build_kernel(b, &wider, KR_VALUES(x, conv->inputs[1], conv->inputs[2]),
                                      kr_encoding_of(quantize));
    return kr_slice_axis(b, codes, 2, 0, shape.dims[2], 1);
}

/* An integer TRANSPOSE_CONV forgets its activation. That matters if its codes reach further. */
static kr_value *clamp_after_transposed_conv(kr_builder *b, const kr_node *quantize)
{
    const kr_node *conv = kr_kernel_under(quantize, KR_OP_CONV_TRANSPOSE, quantize->outputs->dtype);
    if (!conv || !conv->activation)
        return NULL;
    kr_encoding encoding = kr_encoding_of(quantize);
    kr_bounds reach = kr_encoding_bounds(encoding), bounds = *conv->activation;
    if (fmax(bounds.low - reach.low, reach.high - bounds.high) < encoding.scale / 2)
        return NULL;
    kr_node plain = *conv, clamp = {.op = KR_OP_CLAMP, .attrs.bounds = bounds};
    plain.activation = NULL;
    kr_value *codes = kr_build_kernel(b, &plain, kr_copy_inputs(b->arena, conv), encoding);
    return kr_build_kernel(b, &clamp, KR_VALUES(kr_decode(b, codes, encoding)), encoding);
}

/* ---- Other kernels ---- */

static bool has_a_number_for_each_plane(const kr_value *x, kr_shape result)
{
    return kr_rank(x) >= 3 && kr_size(x, -3) > 1 && kr_size(x, -2) * kr_size(x, -1) == 1 &&
           result.dims[result.rank - 2] > 1;
}

/* The 8-bit MINIMUM and MAXIMUM step twice through an operand that is broadcast along both of the
 * last two axes. So those become one. */
static kr_value *merge_planes_of_extreme(kr_builder *b, const kr_node *quantize)
{
    kr_op op = quantize->inputs[0]->node->op;
    const kr_node *extreme =
        op == KR_OP_MIN || op == KR_OP_MAX ? kr_kernel_under(quantize, op, KR_I8) : NULL;
    kr_shape result = quantize->outputs->shape;
    if (!extreme || !(has_a_number_for_each_plane(extreme->inputs[0], result) ||
                      has_a_number_for_each_plane(extreme->inputs[1], result)))
        return NULL;
    kr_values operands = kr_copy_inputs(b->arena, extreme);
    for (int i = 0; i < operands.count; i++) {
        kr_value *x = operands.items[i];
        kr_shape merged = kr_shape_between(x->shape, 0, result.rank - 1);
        merged.dims[merged.rank - 1] *= kr_size(x, -1);
        operands.items[i] = kr_reshape_codes(b, x, merged);
    }
    return kr_replace_kernel(b, quantize, extreme, operands);
}

static bool is_fenced(const kr_value *x)
{
    return x->use_count == 1 && x->uses->user->op == KR_OP_BARRIER;
}

/* The 16-bit SOFTMAX doubles a row whose exponentials add up to just short of 8, 16, 32 and so on.
 * A row that adds up to s is multiplied by (3 - s) / 2, which is 1 for 1, and a half for 2. The
 * barrier marks a softmax that has been through this. */
static kr_value *halve_doubled_softmax(kr_builder *b, const kr_node *quantize)
{
    enum { LONGEST_SAFE_ROW = 8 };
    static const kr_encoding sums = {KR_I16, 0x1p-13F}, halves = {KR_I16, 0x1p-14F};
    const kr_node *softmax = kr_kernel_under(quantize, KR_OP_SOFTMAX, KR_I16);
    if (!softmax || kr_size(softmax->outputs, -1) <= LONGEST_SAFE_ROW ||
        is_fenced(quantize->outputs))
        return NULL;
    kr_encoding encoding = kr_encoding_of(quantize);
    kr_value *codes = kr_build_kernel(b, softmax, KR_VALUES(softmax->inputs[0]), encoding);
    kr_value *row = kr_decode(b, kr_barrier(b, codes), encoding);

    int rank = kr_rank(row);
    kr_node add_up = {.op = KR_OP_REDUCE_SUM, .attrs.axes = KR_AXIS(rank - 1)};
    kr_value *sum = kr_decode(b, kr_build_kernel(b, &add_up, KR_VALUES(row), sums), sums);
    kr_value *three = kr_full(b, KR_F32, kr_shape_filled(rank, 1), 3);
    three = kr_decode(b, kr_encode(b, three, sums), sums);
    kr_value *rest = kr_build_kernel(b, &(kr_node){.op = KR_OP_SUB}, KR_VALUES(three, sum), sums);
    kr_value *factor = kr_decode(b, rest, halves);
    return kr_build_kernel(b, &(kr_node){.op = KR_OP_MUL}, KR_VALUES(row, factor), encoding);
}

const kr_rule kr_cmsis_nn_rules[] = {
    KR_RULE(KR_OP_QUANTIZE, convolve_for_row_scales),
    KR_RULE(KR_OP_QUANTIZE, flatten_dense_of_one_scale),
    KR_RULE(KR_OP_QUANTIZE, stride_down_a_column),
    KR_RULE(KR_OP_QUANTIZE, convolve_even_positions),
    KR_RULE(KR_OP_QUANTIZE, clamp_after_transposed_conv),
    KR_RULE(KR_OP_QUANTIZE, merge_planes_of_extreme),
    KR_RULE(KR_OP_QUANTIZE, halve_doubled_softmax),
    {0},
};
