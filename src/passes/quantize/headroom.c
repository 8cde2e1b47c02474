#include "passes/quantize/headroom.h"

#include "passes/quantize/states.h"

/* The share of new inputs that exceed the range by the spread; and by how much the cost of clipping
 * them falls each time that the range grows by the spread. */
#define OUTLIER_SHARE 0.3
#define CLIPPING_DECAY 7.0

#define MOST_HEADROOM 8.0

/* The operand of which each element of the node's result is a copy or a function; or NULL. */
static const kr_value *lone_source(const kr_node *node)
{
    if (kr_op_is(node->op, KR_MOVES_DATA) && node->op != KR_OP_CONCAT)
        return node->inputs[node->op == KR_OP_SELECT];
    bool is_lone =
        node->input_count == 1 || (node->input_count == 2 && kr_constant_of(node->inputs[1]));
    return is_lone && (kr_op_is(node->op, KR_ELEMENTWISE) || node->op == KR_OP_CAST)
               ? node->inputs[0]
               : NULL;
}

/* An input's range is often a hard one, and pixels may lie exactly on its codes. */
static bool is_input(const kr_module *module, const kr_value *value)
{
    while (lone_source(value->node))
        value = lone_source(value->node);
    return value->node->op == KR_OP_PARAMETER && !value->node->graph->owner &&
           !kr_is_state_port(module, value->node, 0);
}

kr_clipping kr_trial_clipping(const kr_study *s, const kr_value *value, bool equalized)
{
    const kr_statistics *seen = s->base.statistics[value->id];
    kr_tensor_choice plain = s->base.tensors[value->id];
    kr_bounds limits = kr_limits_of(&s->base, value);
    double spread = equalized ? kr_channel_spread(seen) : kr_tensor_spread(seen, limits);
    if (!(spread > 1 && spread < INFINITY) || (is_input(s->c->module, value) && !equalized))
        spread = 1;
    kr_bounds range = equalized ? s->channels.tensors[value->id].stored : plain.range;
    bool is_floored = plain.range.low <= limits.low, is_capped = plain.range.high >= limits.high;
    return (kr_clipping){spread,
                         {is_floored ? -INFINITY : range.low / spread,
                          is_capped && !equalized ? INFINITY : range.high / spread}};
}

/* Clipping's harm falls as this power of the headroom. */
static double exponent_for(double spread)
{
    return log(CLIPPING_DECAY) / log(fmax(spread, 1.001));
}

double kr_best_headroom(kr_tensor_harm e, double spread)
{
    double k = exponent_for(spread);
    double best = pow(k * OUTLIER_SHARE * e.clipping / (2 * e.rounding), 1 / (2 + k));
    return spread > 1 && best > 1 && e.rounding > 0 ? fmin(best, MOST_HEADROOM) : 1;
}

double kr_harm_with(kr_tensor_harm e, double spread, double headroom)
{
    double risk = spread > 1 ? OUTLIER_SHARE * pow(headroom, -exponent_for(spread)) : 1;
    return e.rounding * headroom * headroom + risk * e.clipping;
}
