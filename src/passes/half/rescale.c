/* Tensors that overflow on the samples are held divided by a power of two, which is exact.
 *
 * The power is taken out before the product or sum that would overflow, and passes through linear
 * ops until a norm cancels it or the numbers fit again. Any other reader needs the tensor as it is.
 */
#include "ir/label.h"
#include "ir/schedule.h"
#include "passes/half/half.h"
#include "passes/simplify/match.h"

enum { LONGEST_SHIFT = 14 }; /* that one factor can make */

/* A tensor is `value` times 2^exponent. */
typedef struct held {
    kr_value *value;
    int exponent;
} held;

typedef struct rescaler {
    kr_compilation *c;
    kr_builder b;
    const kr_bounds *extremes;
    double *peaks; /* as kr_needed_peak, before any use has changed */
    held *tensors; /* all three by the ids of the old values */
    kr_node *node;
} rescaler;

/* The least exponent that leaves a peak room to double twice. It may be negative. */
static int room_for(double peak)
{
    return (int)ceil(log2(fmax(peak, KR_HALF_MIN) / (KR_SAFE_PEAK / 2)));
}

static int exponent_for(const rescaler *r, const kr_value *x)
{
    return r->peaks[x->id] > KR_SAFE_PEAK ? room_for(r->peaks[x->id]) : 0;
}

static kr_value *with_exponent(kr_builder *b, held x, int exponent)
{
    while (x.exponent != exponent) {
        int shift = (int)kr_max64(kr_min64(x.exponent - exponent, LONGEST_SHIFT), -LONGEST_SHIFT);
        x = (held){kr_scale(b, x.value, ldexp(1, shift)), x.exponent - shift};
    }
    return x.value;
}

static held operand(const rescaler *r, int index)
{
    return r->tensors[r->node->inputs[index]->id];
}

_Noreturn static void refuse(rescaler *r, const kr_value *x, const char *why)
{
    const kr_label *label = kr_first_label(x);
    const kr_origin *origin = x->node->origin;
    const char *name = label ? label->name : origin ? origin->output : NULL;
    kr_fail(r->b.ctx, KR_UNSUPPORTED,
            "on the samples, %s reaches %.3g, but the device computes in float16, which ends at "
            "65504; and %s\nscale it down in the model; or " KR_HALF_REMEDY,
            name ? kr_format(r->b.arena, "the tensor \"%s\"", kr_printable(r->b.arena, name))
                 : "a tensor",
            kr_magnitude(r->extremes[x->id]), why);
}

/* ---- Each kind of op. These return the exponent of its result, and set its operands. ---- */

/* f(c x) = c f(x) for c > 0, or the result only tells the order of the elements. */
static bool is_homogeneous(kr_op op)
{
    switch (op) {
    case KR_OP_ABS:
    case KR_OP_NEG:
    case KR_OP_CLAMP:
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_ARG_MIN:
    case KR_OP_ARG_MAX:
    case KR_OP_CUMSUM:
    case KR_OP_TOP_K:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
    case KR_OP_RESIZE: return true;
    default: return kr_op_is(op, KR_MOVES_DATA);
    }
}

static int scale_alike(rescaler *r, kr_values inputs, kr_attrs *attrs)
{
    kr_op op = r->node->op;
    bool grows = op == KR_OP_ADD || op == KR_OP_SUB || op == KR_OP_REDUCE_SUM || op == KR_OP_CUMSUM;
    int exponent = grows ? exponent_for(r, r->node->outputs) : 0;
    for (int i = 0; i < inputs.count; i++)
        exponent = (int)kr_max64(exponent, operand(r, i).exponent);
    for (int i = 0; i < inputs.count; i++)
        if (kr_is_data_operand(op, i))
            inputs.items[i] = with_exponent(&r->b, operand(r, i), exponent);
    if (op == KR_OP_CLAMP)
        attrs->bounds =
            (kr_bounds){ldexp(attrs->bounds.low, -exponent), ldexp(attrs->bounds.high, -exponent)};
    if (op == KR_OP_RESIZE)
        attrs->resize.fill = ldexp(attrs->resize.fill, -exponent);
    return exponent;
}

static double held_peak(const rescaler *r, int index)
{
    return ldexp(r->peaks[r->node->inputs[index]->id], -operand(r, index).exponent);
}

/* The greater factor has the most room to shrink. Weights stay as they are. */
static int scale_product(rescaler *r, kr_values inputs)
{
    const kr_node *node = r->node;
    int exponent =
        operand(r, 0).exponent + (node->op == KR_OP_DIV ? -1 : 1) * operand(r, 1).exponent;
    if (!operand(r, 0).exponent && !operand(r, 1).exponent && !exponent_for(r, node->outputs) &&
        !(kr_is_layer(node) && operand(r, 2).exponent))
        return 0;
    int least = room_for(r->peaks[node->outputs->id]);
    if (kr_is_layer(node))
        least = (int)kr_max64(least, operand(r, 2).exponent);
    if (exponent < least) {
        int side = (node->op == KR_OP_MUL || node->op == KR_OP_MATMUL) &&
                   held_peak(r, 1) > held_peak(r, 0);
        inputs.items[side] =
            with_exponent(&r->b, operand(r, side), operand(r, side).exponent + least - exponent);
        exponent = least;
    }
    if (kr_is_layer(node))
        inputs.items[2] = with_exponent(&r->b, operand(r, 2), exponent);
    return exponent;
}

static int scale_root(rescaler *r, kr_values inputs)
{
    int half = (operand(r, 0).exponent + 1) / 2;
    inputs.items[0] = with_exponent(&r->b, operand(r, 0), 2 * half);
    return r->node->op == KR_OP_SQRT ? half : -half;
}

static void restore_operands(rescaler *r, kr_values inputs, int first)
{
    const kr_node *node = r->node;
    for (int i = first; i < inputs.count; i++) {
        if (operand(r, i).exponent && kr_peak_for(r->extremes, &node->uses[i]) > KR_HALF_MAX)
            refuse(r, node->inputs[i],
                   node->op == KR_OP_RETURN
                       ? "an output cannot be scaled"
                       : kr_format(r->b.arena, "%s needs it unscaled", kr_ops[node->op].name));
        inputs.items[i] = with_exponent(&r->b, operand(r, i), 0);
    }
}

static int scale_operands(rescaler *r, kr_values inputs, kr_attrs *attrs)
{
    const kr_node *node = r->node;
    if (is_homogeneous(node->op))
        return scale_alike(r, inputs, attrs);
    switch (node->op) {
    case KR_OP_MUL:
    case KR_OP_DIV:
    case KR_OP_MATMUL:
    case KR_OP_DENSE:
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE: return scale_product(r, inputs);
    case KR_OP_SQRT:
    case KR_OP_RSQRT: return scale_root(r, inputs);
    case KR_OP_PRELU: restore_operands(r, inputs, 1); return operand(r, 0).exponent;
    case KR_OP_NORMALIZE:
        attrs->normalize.epsilon = ldexp(attrs->normalize.epsilon, -2 * operand(r, 0).exponent);
        return 0;
    default: restore_operands(r, inputs, 0); return 0;
    }
}

/* ---- The walk ---- */

static void rescale_node(void *argument)
{
    rescaler *r = argument;
    kr_builder *b = &r->b;
    kr_node *node = r->node;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    bool is_touched = false;
    for (int i = 0; i < inputs.count; i++) {
        inputs.items[i] = operand(r, i).value;
        is_touched |= operand(r, i).exponent != 0;
    }
    kr_attrs attrs = node->attrs;
    int exponent = scale_operands(r, inputs, &attrs);
    kr_values results = KR_NO_VALUES;
    if ((is_touched || exponent) && !kr_op_is(node->op, KR_OPAQUE))
        results = kr_build_all(b, node->op, inputs, &attrs);
    for (int i = 0; i < inputs.count && !results.count; i++)
        kr_node_set_input(b->module, node, i, inputs.items[i]);

    for (int i = 0; i < node->output_count; i++) {
        kr_value *y = &node->outputs[i];
        held own = {results.count ? results.items[i] : y, y->dtype == KR_F32 ? exponent : 0};
        bool overflows = ldexp(r->peaks[y->id], -own.exponent) > KR_HALF_MAX;
        if (overflows && node->op != KR_OP_CONSTANT)
            refuse(r, y,
                   node->op == KR_OP_PARAMETER
                       ? "an input cannot be scaled"
                       : kr_format(b->arena, "%s cannot give it scaled", kr_ops[node->op].name));
        int kept = overflows || own.exponent > 0 ? exponent_for(r, y) : 0;
        r->tensors[y->id] = (held){with_exponent(b, own, kept), kept};
    }
}

void kr_rescale_overflows(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_arena scratch = {module->ctx};
    kr_sweep(&scratch, module);
    rescaler r = {c, kr_builder_for(module), kr_sampled_extremes(&scratch, c),
                  KR_NEW(&scratch, double, module->value_count),
                  KR_NEW(&scratch, held, module->value_count)};
    r.b.reason = "keep a tensor within float16's range";
    kr_nodes order = kr_schedule(&scratch, module, module->main);
    for (int n = 0; n < order.count; n++)
        for (const kr_value *y = order.items[n]->outputs;
             y < order.items[n]->outputs + order.items[n]->output_count; y++)
            r.peaks[y->id] = kr_needed_peak(r.extremes, y);
    for (int n = 0; n < order.count && !c->problems.count; n++) {
        r.node = order.items[n];
        r.b.origin = r.node->origin;
        if (!kr_try(module->ctx, rescale_node, &r))
            kr_record_problem(module->dims, &c->problems, r.node->origin, NULL);
    }
    kr_arena_clear(&scratch);
}
