/* Which nodes compute in integers.
 *
 * Layers do, since that is where the time and the size are. Any other node does only on a path from
 * integers to integers: elsewhere it would add a rounding and save no conversion. That leaves in
 * float just what suffers most from 8 bits: norms, attention, the residual stream that they read,
 * and a detector's decoding. */
#include "passes/quantize/calibration.h"
#include "passes/quantize/states.h"
#include "passes/simplify/match.h"

typedef struct node_state {
    const char *objection;
    bool is_fed;    /* all its operands can come as integers */
    bool is_needed; /* it wants its operands as integers */
    bool leads_to_wide;
    bool some_integer, some_float, some_wide; /* among its users */
} node_state;

static kr_dtype usual_dtype(const kr_calibration *cal)
{
    return cal->options->scheme == KR_SCHEME_INT16X8 ? KR_I16 : KR_I8;
}

/* Float32 for any node but an input or the results, in the codes that the user asks for. */
static kr_dtype interface_dtype(const kr_calibration *cal, const kr_node *node)
{
    if (node->graph->owner)
        return KR_F32;
    if (node->op == KR_OP_PARAMETER && node->outputs->dtype == KR_F32 &&
        !kr_is_state_port(cal->plan.c->module, node, 0))
        return cal->options->input_type;
    return node->op == KR_OP_RETURN ? cal->options->output_type : KR_F32;
}

/* An input's bytes that are cast to floats are codes already, with a scale of 1. */
static bool takes_in_bytes(const kr_step *step)
{
    const kr_node *node = step->node;
    if (node->op != KR_OP_CAST || node->outputs->dtype != KR_F32 || node->graph->owner)
        return false;
    const kr_value *x = node->inputs[0];
    while (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1)
        x = x->node->inputs[0];
    return x->node->op == KR_OP_PARAMETER && kr_dtype_in(x->dtype, KR_ONLY(KR_U8) | KR_ONLY(KR_I8));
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
    if (!kr_dtype_in(usual_dtype(cal), kr_integer_dtypes(cal, node)) ||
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

void kr_find_paths_to_layers(kr_calibration *cal)
{
    for (int n = cal->plan.order.count - 1; n >= 0; n--) {
        const kr_step *step = &cal->plan.steps[n];
        bool leads = cal->nodes[step->node->id].is_weighted || step->node->graph->owner;
        KR_FOR_OUTPUTS (y, step->node)
            leads |= cal->tensors[y->id].feeds_layer;
        for (int i = 0; i < step->node->input_count && leads; i++)
            cal->tensors[step->operands[i].value->id].feeds_layer = true;
    }
}

static void find_fed(const kr_calibration *cal, const kr_step *step, node_state *all)
{
    const kr_node *node = step->node;
    node_state *s = &all[node->id];
    if (!kr_touches_floats(node)) {
        s->is_fed = s->is_needed = interface_dtype(cal, node) != KR_F32;
        s->leads_to_wide = kr_is_wide(interface_dtype(cal, node));
        return;
    }
    if (takes_in_bytes(step)) {
        s->is_fed = true;
        return;
    }
    s->objection = objection_to(cal, step, cal->tensors[node->outputs->id].feeds_layer);
    bool has_integers = float_operand_count(step, false) > 0;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_activation(step->operands[i].value))
            has_integers &= all[step->operands[i].value->node->id].is_fed;
    s->is_needed =
        !s->objection && (cal->nodes[node->id].is_weighted || cal->options->integer_only);
    s->is_fed = s->is_needed || (!s->objection && has_integers);
    s->is_needed |= s->is_fed && cal->plan.c->target->quantized->prefers_integers;
}

static void find_needed(const kr_calibration *cal, const kr_step *step, node_state *all)
{
    const kr_node *node = step->node;
    node_state *s = &all[node->id];
    if (kr_touches_floats(node) && !s->objection && s->some_integer)
        s->is_needed |=
            s->is_fed || (!s->some_float && only_selects(node) && float_operand_count(step, false));
    if (kr_touches_floats(node))
        s->leads_to_wide = !cal->nodes[node->id].is_weighted && s->some_wide;
    for (int i = 0; i < node->input_count && node->op != KR_OP_BIND; i++) {
        if (!kr_is_activation(step->operands[i].value))
            continue;
        node_state *on = &all[step->operands[i].value->node->id];
        bool is_needed = s->is_needed && !kr_is_state_port(cal->plan.c->module, node, i);
        on->some_integer |= is_needed;
        on->some_float |= !is_needed;
        on->some_wide |= is_needed && s->leads_to_wide;
    }
}

void kr_settle_step(kr_calibration *cal, kr_step *step)
{
    const kr_node *node = step->node;
    kr_node_choice *choice = &cal->nodes[node->id];
    kr_dtype codes = kr_codes_in(choice->precision);
    choice->dtype =
        takes_in_bytes(step) ? step->operands->value->dtype : interface_dtype(cal, node);
    step->why_float = choice->why_float;
    step->arithmetic = choice->precision == KR_DYNAMIC ? KR_HYBRID : KR_AS_TYPED;
    if (codes == KR_F32)
        return;
    if (!cal->options->integer_only &&
        kr_is_slow(kr_integer_support_for(&cal->plan, node), &cal->plan.builder, node, codes)) {
        step->why_float = "that is faster than its integer kernel";
        return;
    }
    choice->dtype = codes;
    step->arithmetic = KR_INTEGER;
}

static void select_node(kr_calibration *cal, kr_step *step, node_state s)
{
    const kr_node *node = step->node;
    kr_node_choice *choice = &cal->nodes[node->id];
    bool is_wide = s.leads_to_wide;
    kr_dtypes arriving = 0;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *operand = step->operands[i].value;
        kr_dtype made = kr_is_activation(operand) ? cal->nodes[operand->node->id].dtype : KR_F32;
        arriving |= KR_ONLY(made);
        is_wide |= kr_is_wide(made) && !choice->is_weighted;
    }
    is_wide = kr_is_wide(usual_dtype(cal)) ||
              (is_wide && kr_dtype_in(KR_I16, kr_integer_dtypes(cal, node)));

    /* Codes are cheaper to move than floats, and lose nothing if they keep their type. */
    bool moves_codes = kr_dtype_in(is_wide ? KR_I16 : KR_I8, arriving) && only_selects(node) &&
                       float_operand_count(step, true) == 1;
    bool computes = kr_touches_floats(node) && !takes_in_bytes(step);
    choice->why_float =
        s.objection || !computes || s.is_needed || moves_codes ? s.objection : kr_among_floats;
    choice->precision = choice->why_float || !computes ? KR_IN_FLOAT
                        : is_wide                      ? KR_IN_16_BITS
                                                       : KR_IN_8_BITS;
    kr_settle_step(cal, step);
}

void kr_select_integer_nodes(kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    kr_arena scratch = {cal->arena->ctx};
    node_state *all = KR_NEW(&scratch, node_state, plan->c->module->node_count);
    kr_find_paths_to_layers(cal);
    KR_FOR_STEPS (step, plan)
        find_fed(cal, step, all);
    for (int n = plan->order.count - 1; n >= 0; n--)
        find_needed(cal, &plan->steps[n], all);
    KR_FOR_STEPS (step, plan)
        select_node(cal, step, all[step->node->id]);
    kr_arena_clear(&scratch);
}
