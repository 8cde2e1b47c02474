#include "passes/quantize/latency.h"

#include "passes/simplify/match.h"

typedef struct rates {
    double product, weight, result; /* of a layer: each multiplication, weight and result */
    double tap, depthwise_result;   /* of a depthwise one */
    double sum, multiplication, function, move; /* for each element */
} rates;

typedef struct machine {
    rates in_float, in_16_bits, in_8_bits;
    double conversion;                   /* for each element */
    double dynamic_element, dynamic_row; /* finding a row's range, and rounding it */
} machine;

/* XNNPACK, with AVX-512 VNNI; it leaves 16 bits to the builtin kernels. bench/kernel_rates.py
 * measures the rates of arithmetic. Those of moving and converting are estimates. */
static const machine processor = {
    {0.0175, 0.15, 0.05, 0.047, 0.13, 0.09, 0.08, 0.2, 0.08},
    {0.65, 0.04, 17, 1.6, 12, 3.7, 6, 3.2, 0.2},
    {0.0044, 0.035, 0.15, 0.043, 0.2, 0.15, 0.24, 0.03, 0.03},
    0.09,
    0.3,
    22,
};

/* Nominal, for a microcontroller or an NPU: 16 bits take twice as long as 8, and floats 8 times. */
static const machine device = {
    {8, 8, 8, 16, 8, 16, 16, 64, 4},
    {2, 1, 4, 4, 4, 8, 8, 8, 2},
    {1, 1, 2, 2, 2, 4, 4, 4, 1},
    4,
};

#define CALL 150.0 /* of any kernel */

static const machine *machine_for(const kr_study *s)
{
    const kr_target *target = s->c->target;
    bool is_for_device = kr_lacks_floats(target) || target->quantized->prefers_integers ||
                         s->base.options->scheme == KR_SCHEME_INT16X8;
    return is_for_device ? &device : &processor;
}

static const rates *rates_for(const kr_study *s, kr_precision precision)
{
    const machine *m = machine_for(s);
    if (precision == KR_IN_16_BITS)
        return &m->in_16_bits;
    return precision >= KR_DYNAMIC ? &m->in_8_bits : &m->in_float;
}

static double layer_latency(const kr_study *s, const kr_node *layer, kr_precision precision)
{
    const rates *r = rates_for(s, precision);
    const kr_value *x = layer->inputs[0];
    double data = s->elements[x->id], results = s->elements[layer->outputs->id];
    double weights = (double)kr_static_count(layer->inputs[1]->shape);
    const kr_value *dense_side = layer->op == KR_OP_CONV_TRANSPOSE ? x : layer->outputs;
    double channels = fmax((double)kr_size(dense_side, kr_layer_channel_axis(layer)), 1);
    double rows = s->elements[dense_side->id] / channels;
    if (layer->op != KR_OP_DENSE && layer->attrs.conv.groups > 1 &&
        layer->attrs.conv.groups == kr_size(x, kr_layer_channel_axis(layer)))
        return rows * weights * r->tap + results * r->depthwise_result;
    double latency = rows * weights * r->product + weights * r->weight;
    if (precision != KR_DYNAMIC)
        return latency + results * r->result;
    const machine *m = machine_for(s);
    return latency + results * m->in_float.result + data * m->dynamic_element +
           rows * m->dynamic_row + CALL;
}

static bool is_silu(const kr_node *product)
{
    const kr_node *left = product->inputs[0]->node, *right = product->inputs[1]->node;
    return (right->op == KR_OP_SIGMOID && right->inputs[0] == product->inputs[0]) ||
           (left->op == KR_OP_SIGMOID && left->inputs[0] == product->inputs[1]);
}

static double rate_of(const kr_study *s, const kr_node *node, kr_precision precision)
{
    const rates *r = rates_for(s, precision);
    switch (node->op) {
    case KR_OP_RESHAPE: return 0;
    case KR_OP_MUL: /* XNNPACK joins the two ops of a SiLU into one table */
        return r == &processor.in_8_bits && is_silu(node) ? 0 : r->multiplication;
    case KR_OP_HARD_SWISH: return precision == KR_IN_8_BITS ? r->function : r->multiplication;
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_CLAMP: return r->move;
    case KR_OP_MATMUL: {
        const kr_value *lhs = node->inputs[0];
        kr_dim depth = kr_size(lhs, node->attrs.matmul.transpose_lhs ? -2 : -1);
        return r->result + r->product * (double)(kr_is_static(depth) ? depth : KR_NOMINAL_SIZE);
    }
    default:
        if (kr_op_is(node->op, KR_MOVES_DATA))
            return r->move;
        return node->input_count == 1 && kr_op_is(node->op, KR_ELEMENTWISE) ? r->function : r->sum;
    }
}

double kr_node_latency(const kr_study *s, const kr_node *node, kr_precision precision)
{
    if (!kr_touches_floats(node) || !node->output_count)
        return 0;
    if (kr_has_constant_weights(node))
        return CALL + layer_latency(s, node, precision);
    double elements = s->elements[node->outputs->id];
    if (node->input_count && node->op != KR_OP_MATMUL && !kr_op_is(node->op, KR_MOVES_DATA))
        elements = fmax(elements, s->elements[node->inputs[0]->id]);
    return CALL + elements * rate_of(s, node, precision);
}

double kr_conversion_latency(const kr_study *s, const kr_value *value)
{
    return CALL + s->elements[value->id] * machine_for(s)->conversion;
}

double kr_rescaling_latency(const kr_study *s, const kr_value *value, kr_precision precision)
{
    const rates *r = rates_for(s, precision);
    return CALL + s->elements[value->id] *
                      (kr_is_integer(precision) ? r->tap + r->depthwise_result : r->multiplication);
}
