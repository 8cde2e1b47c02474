/* Mixed precision: minimizing latency + price * harm.
 *
 * Each integer node either stays so or is *spared*, in whichever other precision is best for it. A
 * tensor is rounded if any node at it stays, and converted if some do and some do not. Costs of
 * that form have an exact minimum, by a cut. Groups are settled one by one, before and after it. */
#include "passes/layout/min_cut.h"
#include "passes/quantize/latency.h"
#include "passes/simplify/match.h"

/* No rounding counts as harmless, so that at some price all is spared. */
#define LEAST_HARM 1e-15

/* What a float weight costs beyond a coded one, in nanoseconds: 1 MB more is worth 0.1 ms. */
#define SIZE_COST 0.3

/* Factors are a risk on inputs unlike the samples, so they must be this many times less harmful. */
#define FACTOR_GAIN 1.25

/* Unless the floor needs them, those that add ops must be this many times less harmful. */
#define PAID_GAIN 4.0

/* No op is worth adding to lessen so little harm: 50 dB. */
#define SLIGHT_HARM 1e-5

/* The harm of 16 bits over that of 8. Of the 8 extra bits, the sign and headroom take two. */
#define WIDE_SHARE 0x1p-12

enum { MOST_ROUNDERS = 6 };

typedef struct cost {
    double latency, harm;
} cost;

/* Adds up costs: into a cut, or else for the recipe as it is. */
typedef struct ledger {
    const kr_study *s;
    kr_recipe recipe;
    double price; /* in nanoseconds */
    kr_cut *cut;
    kr_arena *cut_arena;
    double unit; /* of the cut's whole numbers */
    cost total;
    bool adds_ops, adds_conversions;
} ledger;

static double priced(const ledger *l, cost c)
{
    return c.latency + l->price * c.harm;
}

static kr_precision usual_of(const ledger *l, const kr_node *node)
{
    return l->s->base.nodes[node->id].precision;
}

/* Whether the node keeps its usual integer precision. So does an input or output of codes. */
static bool stays(const ledger *l, const kr_node *node)
{
    if (!kr_is_integer(usual_of(l, node)))
        return l->s->base.nodes[node->id].dtype != KR_F32;
    return l->recipe.precisions[node->id] == usual_of(l, node);
}

static bool can_widen(const ledger *l, const kr_node *node)
{
    return usual_of(l, node) == KR_IN_8_BITS &&
           kr_dtype_in(KR_I16, kr_integer_dtypes(&l->s->base, node));
}

static bool can_be_spared(const ledger *l, const kr_node *node)
{
    return l->s->base.options->integer_only ? can_widen(l, node) : kr_is_integer(usual_of(l, node));
}

/* Charges the cost if any of the nodes stays, or with `answer` false, if any does not. */
static void charge(ledger *l, const kr_node *const *nodes, int count, bool answer, cost c)
{
    if (!l->cut) {
        bool any = false;
        for (int i = 0; i < count; i++)
            any |= stays(l, nodes[i]) == answer;
        l->total = any ? (cost){l->total.latency + c.latency, l->total.harm + c.harm} : l->total;
        return;
    }
    int *choices = KR_NEW(l->cut_arena, int, count), free = 0;
    bool is_certain = false;
    for (int i = 0; i < count; i++) {
        if (can_be_spared(l, nodes[i]))
            choices[free++] = nodes[i]->id;
        else
            is_certain |= stays(l, nodes[i]) == answer;
    }
    double most = 0x1p56 / l->s->base.value_count;
    if (free && !is_certain)
        kr_cut_charge_any(l->cut, choices, free, answer,
                          (int64_t)fmin(priced(l, c) / l->unit, most));
}

/* ---- Nodes ---- */

static cost cost_of(const ledger *l, const kr_node *node, kr_precision precision)
{
    const kr_study *s = l->s;
    const kr_harm *harm = &s->harms[node->id];
    cost c = {kr_node_latency(s, node, precision), precision * LEAST_HARM};
    if (!s->weights[node->id].nearest)
        return c;
    if (precision == KR_IN_FLOAT) {
        c.latency += SIZE_COST * (double)kr_static_count(s->weights[node->id].nearest->shape);
        return c;
    }
    c.harm += harm->weights[kr_takes_factors(&s->channels, node, 0) &&
                            kr_is_equalized(s, l->recipe, node->inputs[0])];
    c.harm += precision == KR_DYNAMIC ? harm->dynamic : 0;
    return c;
}

static bool is_option(const ledger *l, const kr_node *node, kr_precision precision)
{
    const kr_weights *weights = &l->s->weights[node->id];
    if (precision == KR_IN_16_BITS)
        return can_widen(l, node);
    if (l->s->base.options->integer_only || precision > usual_of(l, node))
        return false;
    return precision == KR_DYNAMIC ? weights->can_be_dynamic
                                   : precision == KR_IN_FLOAT || weights->can_be_decoded;
}

/* The best precision for a node that does not stay, or the usual one if there is no other. */
static kr_precision best_option(const ledger *l, const kr_node *node)
{
    kr_precision best = usual_of(l, node);
    double least = INFINITY;
    for (kr_precision p = KR_IN_FLOAT; p <= KR_IN_16_BITS; p++) {
        double own = is_option(l, node, p) ? priced(l, cost_of(l, node, p)) : INFINITY;
        best = own < least ? p : best;
        least = fmin(least, own);
    }
    return best;
}

static void charge_node(ledger *l, const kr_node *node)
{
    if (!l->cut) {
        cost c = cost_of(l, node, l->recipe.precisions[node->id]);
        l->total = (cost){l->total.latency + c.latency, l->total.harm + c.harm};
    } else if (can_be_spared(l, node)) {
        cost kept = cost_of(l, node, usual_of(l, node)),
             spared = cost_of(l, node, best_option(l, node));
        double excess = priced(l, (cost){kept.latency - spared.latency, kept.harm - spared.harm});
        charge(l, &node, 1, excess > 0, (cost){fabs(excess)});
    }
}

/* ---- Tensors ---- */

/* A group is dropped if all of it is spared, so the cut charges its ops only for what stays. */
static void charge_rescaling(ledger *l, const kr_value *value, const kr_node *reader, double times)
{
    const kr_node *ends[] = {value->node, reader};
    const kr_precision *now = l->recipe.precisions;
    kr_precision precision =
        kr_rescaling_precision(&l->s->base, now[value->node->id], now[reader->id]);
    cost c = {times * kr_rescaling_latency(l->s, value, precision)};
    if (!kr_is_integer(precision) && stays(l, value->node) && stays(l, reader)) {
        c.latency += 2 * kr_conversion_latency(l->s, value);
        l->adds_conversions = true;
    }
    l->adds_conversions |= kr_is_integer(precision);
    l->adds_ops = true;
    if (l->cut)
        charge(l, ends, 2, true, c);
    else
        l->total.latency += c.latency;
}

/* A gate with factors takes a rescaling, and a multiplication that is no longer part of a table.
 * Its own range is narrow, so its rounding does little harm. */
static void charge_equalizing(ledger *l, const kr_value *value)
{
    const kr_study *s = l->s;
    const kr_node *producer = value->node;
    const kr_node_channels *role = &s->channels.nodes[producer->id];
    if (!role->gives) {
        charge_rescaling(l, value, producer, 1);
        charge(l, &producer, 1, true, (cost){0, s->harms[producer->id].result[false]});
    }
    if (role->scales_gate)
        charge_rescaling(l, producer->inputs[role->other], producer, 1);
    if (role->gives && producer->op == KR_OP_HARD_SWISH)
        charge_rescaling(l, value, producer, 2);
    bool is_restored = !role->gives;
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (user->op == KR_OP_BIND || kr_takes_factors(&s->channels, user, kr_use_index(use)))
            continue;
        if (!is_restored)
            charge_rescaling(l, value, user, user->op == KR_OP_SIGMOID ? 2 : 1);
        is_restored = true;
        if (user->op != KR_OP_SIGMOID)
            charge(l, &user, 1, true,
                   (cost){0, s->harms[user->id].operands[kr_use_index(use)][false]});
    }
}

/* Rounding before such an op or after it comes to the same, so it is charged once, after. */
static bool only_picks(const kr_node *node, int operand)
{
    return operand == 0 && node->op != KR_OP_CONCAT && node->op != KR_OP_SELECT &&
           (kr_op_is(node->op, KR_MOVES_DATA) || node->op == KR_OP_MAX_POOL);
}

/* Lists the nodes that would round the value before its users do. Returns how many. */
static int list_rounders(const ledger *l, const kr_value *value, const kr_node **nodes)
{
    int count = 0;
    for (const kr_node *node = value->node; count < MOST_ROUNDERS; node = node->inputs[0]->node) {
        if (kr_rounds_result(&l->s->base, node))
            nodes[count++] = node;
        if (!only_picks(node, 0))
            break;
    }
    return count;
}

static void charge_rounding(ledger *l, const kr_value *value, bool equalized)
{
    const kr_node *nodes[MOST_ROUNDERS + 1];
    int count = list_rounders(l, value, nodes);
    double unexplained = l->s->harms[value->node->id].result[equalized];
    KR_FOR_USES (use, value) {
        double harm = l->s->harms[use->user->id].operands[kr_use_index(use)][equalized];
        unexplained -= harm;
        nodes[count] = use->user;
        if (harm > 0 && !only_picks(use->user, kr_use_index(use)))
            charge(l, nodes, count + 1, true, (cost){0, harm});
    }
    charge(l, nodes, count, true, (cost){0, fmax(unexplained, 0)});
    if (l->s->base.options->integer_only && usual_of(l, value->node) == KR_IN_8_BITS)
        l->total.harm += WIDE_SHARE * l->s->harms[value->node->id].result[equalized];
}

static void charge_tensor(ledger *l, kr_arena *scratch, const kr_value *value)
{
    const kr_study *s = l->s;
    if (value->dtype != KR_F32)
        return;
    bool equalized = kr_is_equalized(s, l->recipe, value);
    charge_rounding(l, value, equalized);
    if (kr_constant_of(value))
        return;
    const kr_node **nodes = KR_NEW(scratch, const kr_node *, 1 + value->use_count);
    int count = 0;
    nodes[count++] = value->node;
    KR_FOR_USES (use, value)
        if (use->user->op != KR_OP_BIND)
            nodes[count++] = use->user;

    /* One of these two is always paid. */
    cost conversion = {kr_conversion_latency(s, value)};
    charge(l, nodes, count, true, conversion);
    charge(l, nodes, count, false, conversion);
    l->total.latency -= conversion.latency;
    if (equalized)
        charge_equalizing(l, value);
}

static cost charge_all(ledger l)
{
    kr_arena scratch = {l.s->arena->ctx};
    KR_FOR_NODES (node, l.s->base.plan.order) {
        charge_node(&l, node);
        KR_FOR_OUTPUTS (y, node)
            charge_tensor(&l, &scratch, y);
    }
    kr_arena_clear(&scratch);
    return l.total;
}

/* ---- Groups ---- */

/* All that depends on whether the group is equalized, which this sets. */
static ledger charge_group(ledger l, int group, bool equalized)
{
    kr_arena scratch = {l.s->arena->ctx};
    l.recipe.is_equalized[group] = equalized;
    const kr_group *g = &l.s->channels.groups.items[group];
    for (int i = 0; i < g->members.count; i++) {
        charge_tensor(&l, &scratch, g->members.items[i]);
        KR_FOR_USES (use, g->members.items[i])
            if (kr_is_layer(use->user))
                charge_node(&l, use->user);
    }
    kr_arena_clear(&scratch);
    return l;
}

static void settle_groups(ledger l)
{
    for (int group = 0; group < l.s->channels.groups.count; group++) {
        cost plain = charge_group(l, group, false).total, even = charge_group(l, group, true).total;
        even.harm *= FACTOR_GAIN;
        l.recipe.is_equalized[group] = priced(&l, even) < priced(&l, plain);
    }
}

/* Factors that add no op must lessen the group's harm a little. Those that add a float op must
 * lessen it a lot, and by enough to matter to the model; or else halve the model's. Those that add
 * an integer op or a conversion must lessen the whole model's harm a lot. */
static void settle_usual_groups(ledger l)
{
    enum { LEAST_SHARE = 100 };
    double whole = charge_all(l).harm;
    for (int group = 0; group < l.s->channels.groups.count; group++) {
        double plain = charge_group(l, group, false).total.harm;
        ledger even = charge_group(l, group, true);
        double gain = plain - even.total.harm;
        bool is_worthwhile = even.total.harm * (even.adds_ops ? PAID_GAIN : FACTOR_GAIN) < plain;
        if (even.adds_conversions)
            is_worthwhile = (whole - gain) * PAID_GAIN < whole;
        else
            is_worthwhile |= 2 * gain > whole;
        bool matters =
            whole > SLIGHT_HARM && gain * LEAST_SHARE > whole / l.s->channels.groups.count;
        l.recipe.is_equalized[group] = is_worthwhile && (matters || !even.adds_ops);
    }
}

/* ---- Choices ---- */

static kr_choice choice_of(ledger l)
{
    cost total = charge_all(l);
    double size = 0;
    for (int id = 0; id < l.s->base.node_count; id++) {
        const kr_constant *coded = l.s->weights[id].nearest;
        if (!coded)
            continue;
        double each = kr_fits_nibbles(coded->codes) ? 0.5 : 1;
        size += (double)kr_static_count(coded->shape) * (l.recipe.precisions[id] ? each : 4);
    }
    return (kr_choice){l.recipe, total.harm, total.latency, size};
}

kr_choice kr_usual_choice(const kr_study *s, kr_arena *arena)
{
    ledger l = {s, kr_plain_recipe(s, arena)};
    settle_usual_groups(l);
    return choice_of(l);
}

static void spare(ledger l)
{
    const kr_plan *plan = &l.s->base.plan;
    kr_arena scratch = {l.s->arena->ctx};
    bool *answers = KR_NEW(&scratch, bool, l.s->base.node_count);
    l.cut_arena = &scratch;
    l.cut = kr_cut_new(&scratch, l.s->base.node_count);
    charge_all(l);
    kr_cut_solve(l.cut, answers);
    KR_FOR_NODES (node, plan->order)
        l.recipe.precisions[node->id] =
            answers[node->id] ? usual_of(&l, node) : best_option(&l, node);
    kr_arena_clear(&scratch);
}

kr_choice kr_choice_at(const kr_study *s, kr_arena *arena, double price)
{
    ledger l = {s, kr_plain_recipe(s, arena)};
    double usual = fmax(charge_all(l).latency, 1);
    l.price = price * usual;
    l.unit = usual * 1e-8;
    settle_groups(l);
    for (int round = 0; round < 2; round++) {
        spare(l);
        settle_groups(l);
    }
    return choice_of(l);
}
