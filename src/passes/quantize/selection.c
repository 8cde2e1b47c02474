/* Which nodes compute in integers.
 *
 * Layers do, since that is where the time and the size are. Any other node does only on a path from
 * integers to integers: elsewhere it would add a rounding and save no conversion. That leaves in
 * float just what suffers most from 8 bits: norms, attention, the residual stream that they read,
 * and a detector's decoding. */
#include "passes/quantize/calibration.h"
#include "passes/simplify/match.h"

typedef struct standing {
    const char *objection;
    bool is_fed;    /* all its operands can come as integers */
    bool is_needed; /* it wants its operands as integers */
    bool leads_to_layer, leads_to_wide;
} standing;

static kr_dtype usual_dtype(const kr_calibration *cal)
{
    return cal->options->scheme == KR_SCHEME_INT16X8 ? KR_I16 : KR_I8;
}

/* Float32 for any node but an input or the results, in the codes that the user asks for. */
static kr_dtype interface_dtype(const kr_calibration *cal, const kr_node *node)
{
    if (node->graph->owner)
        return KR_F32;
    if (node->op == KR_OP_PARAMETER && node->outputs->dtype == KR_F32)
        return cal->options->input_type;
    return node->op == KR_OP_RETURN ? cal->options->output_type : KR_F32;
}

/* An input's bytes that are cast to floats are codes already, with a scale of 1. */
static bool takes_in_bytes(const kr_step *step)
{
    const kr_node *node = step->node;
    return node->op == KR_OP_CAST && !node->origin && node->outputs->dtype == KR_F32 &&
           kr_dtype_in(step->operands->value->dtype, KR_ONLY(KR_U8) | KR_ONLY(KR_I8));
}

/* These spread their results over many orders of magnitude, which evenly spaced codes do not
 * follow. A classifier's last softmax is the exception: only its large results matter. */
static bool is_delicate(const kr_step *step, bool leads_to_layer)
{
    switch (step->node->op) {
    case KR_OP_SQRT:
    case KR_OP_RSQRT:
    case KR_OP_EXP:
    case KR_OP_LOG:
    case KR_OP_POW:
    case KR_OP_NORMALIZE: return true;
    case KR_OP_DIV: return kr_is_activation(step->operands[1].value);
    case KR_OP_SOFTMAX: return leads_to_layer;
    default: return false;
    }
}

static bool was_seen(const kr_calibration *cal, const kr_value *value)
{
    return !kr_is_activation(value) || cal->statistics[value->id]->count;
}

static const char *objection_to(const kr_calibration *cal, const kr_step *step, bool leads_to_layer)
{
    const kr_node *node = step->node;
    kr_node_choice choice = cal->nodes[node->id];
    if (choice.barred)
        return choice.barred;
    if (choice.is_promoted && !cal->options->integer_only)
        return "--min-snr needs that";
    if (!kr_dtype_in(usual_dtype(cal), kr_integer_support_for(&cal->plan, node)->dtypes) ||
        (node->op != KR_OP_SELECT && kr_node_dtype(node) != KR_F32))
        return "it has no integer kernel";
    for (int i = 0; i < node->input_count; i++) {
        if (kr_is_layer(node) && i > 0 && !kr_constant_of(step->operands[i].value))
            return "its weights are computed";
        if (!was_seen(cal, step->operands[i].value) || !was_seen(cal, node->outputs))
            return "no sample reached it";
    }
    return is_delicate(step, leads_to_layer) && !cal->options->integer_only
               ? "integers would cost too much accuracy"
               : NULL;
}

static int float_operand_count(const kr_step *step, bool counting_constants)
{
    int count = 0;
    for (int i = 0; i < step->node->input_count; i++)
        count += counting_constants ? step->operands[i].value->dtype == KR_F32
                                    : kr_is_activation(step->operands[i].value);
    return count;
}

static bool only_selects(const kr_node *node)
{
    return kr_op_is(node->op, KR_MOVES_DATA) || node->op == KR_OP_MAX_POOL;
}

static void find_paths_to_layers(kr_calibration *cal, standing *all)
{
    for (int n = cal->plan.count - 1; n >= 0; n--) {
        const kr_step *step = &cal->plan.steps[n];
        bool leads = all[step->node->id].leads_to_layer || cal->nodes[step->node->id].is_weighted ||
                     step->node->graph->owner;
        for (int i = 0; i < step->node->input_count && leads; i++) {
            all[step->operands[i].value->node->id].leads_to_layer = true;
            cal->tensors[step->operands[i].value->id].feeds_layer = true;
        }
    }
}

static void find_fed(const kr_calibration *cal, const kr_step *step, standing *all)
{
    const kr_node *node = step->node;
    standing *s = &all[node->id];
    if (!kr_touches_floats(node)) {
        s->is_fed = s->is_needed = interface_dtype(cal, node) != KR_F32;
        s->leads_to_wide = kr_is_wide(interface_dtype(cal, node));
        return;
    }
    if (takes_in_bytes(step)) {
        s->is_fed = true;
        return;
    }
    s->objection = objection_to(cal, step, s->leads_to_layer);
    bool has_integers = float_operand_count(step, false) > 0;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_activation(step->operands[i].value))
            has_integers &= all[step->operands[i].value->node->id].is_fed;
    s->is_needed =
        !s->objection && (cal->nodes[node->id].is_weighted || cal->options->integer_only);
    s->is_fed = s->is_needed || (!s->objection && has_integers);
    s->is_needed |= s->is_fed && cal->plan.c->target->quantized->prefers_integers;
}

/* What a node's users want, gathered on the way back. */
typedef struct demand {
    bool some_integer, some_float, some_wide;
} demand;

static void find_needed(const kr_calibration *cal, const kr_step *step, standing *all,
                        demand *demands)
{
    const kr_node *node = step->node;
    standing *s = &all[node->id];
    demand d = demands[node->id];
    if (kr_touches_floats(node) && !s->objection && d.some_integer)
        s->is_needed |=
            s->is_fed || (!d.some_float && only_selects(node) && float_operand_count(step, false));
    if (kr_touches_floats(node))
        s->leads_to_wide =
            cal->nodes[node->id].is_weighted ? cal->nodes[node->id].is_promoted : d.some_wide;
    for (int i = 0; i < node->input_count && node->op != KR_OP_BIND; i++) {
        if (!kr_is_activation(step->operands[i].value))
            continue;
        demand *on = &demands[step->operands[i].value->node->id];
        on->some_integer |= s->is_needed;
        on->some_float |= !s->is_needed;
        on->some_wide |= s->is_needed && s->leads_to_wide;
    }
}

static void settle(kr_calibration *cal, kr_step *step, standing s)
{
    const kr_node *node = step->node;
    kr_dtype *dtype = &cal->nodes[node->id].dtype;
    *dtype = interface_dtype(cal, node);
    if (takes_in_bytes(step))
        *dtype = step->operands->value->dtype;
    if (!kr_touches_floats(node) || takes_in_bytes(step))
        return;
    bool follows_integers = false, is_wide = s.leads_to_wide;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *operand = step->operands[i].value;
        kr_dtype made = kr_is_activation(operand) ? cal->nodes[operand->node->id].dtype : KR_F32;
        follows_integers |= made != KR_F32;
        is_wide |= kr_is_wide(made) && !cal->nodes[node->id].is_weighted;
    }
    const kr_integer_support *support = kr_integer_support_for(&cal->plan, node);
    kr_dtype chosen = is_wide && kr_dtype_in(KR_I16, support->dtypes) ? KR_I16 : usual_dtype(cal);

    /* Codes are cheaper to move than floats, and lose nothing by it. */
    bool moves_codes =
        follows_integers && only_selects(node) && float_operand_count(step, true) == 1;
    if (s.objection)
        step->why_float = s.objection;
    else if (!s.is_needed && !moves_codes)
        step->why_float = kr_among_floats;
    else if (kr_is_slow(support, &cal->plan.builder, node, chosen) && !cal->options->integer_only)
        step->why_float = "that is faster than its integer kernel";
    else
        *dtype = chosen;
    step->arithmetic = step->why_float ? KR_AS_TYPED : KR_INTEGER;
}

void kr_select_integer_nodes(kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    kr_arena scratch = {cal->arena->ctx};
    standing *all = KR_NEW(&scratch, standing, plan->c->module->node_count);
    demand *demands = KR_NEW(&scratch, demand, plan->c->module->node_count);
    find_paths_to_layers(cal, all);
    for (int n = 0; n < plan->count; n++)
        find_fed(cal, &plan->steps[n], all);
    for (int n = plan->count - 1; n >= 0; n--)
        find_needed(cal, &plan->steps[n], all, demands);
    for (int n = 0; n < plan->count; n++)
        settle(cal, &plan->steps[n], all[plan->steps[n].node->id]);
    kr_arena_clear(&scratch);
}
