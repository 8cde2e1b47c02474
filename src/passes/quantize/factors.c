/* Choosing each lane's factor.
 *
 * Dividing each channel by its own peak would be best on the samples, and would clip on any other
 * input that wakes a quiet channel. So a channel gets room beyond its peak, and is then stretched
 * only as far as the results need: until its rounding does no more harm than an average lane's. */
#include "passes/quantize/study.h"

#define LEAST_FACTOR 0x1p-14

/* A scaled gate stays below this, or its own rounding would undo what the product gains. */
#define GREATEST_GATE 2.0

/* The room beyond its peak for a channel of one element, as a share of that peak. */
#define LONE_ROOM 3.0

typedef struct lane {
    double span; /* that its codes cover */
    double sensitivity;
} lane;

typedef struct chooser {
    kr_study *s;
    kr_arena *scratch;
    const kr_group *group;
    lane *lanes;
} chooser;

/* What the channel may reach on other inputs. The fewer elements it has, the less its peak says. */
static kr_bounds reach_of(const chooser *c, const kr_value *value, int64_t channel)
{
    const kr_calibration *base = &c->s->base;
    double elements =
        fmax(c->s->elements[value->id] / (double)kr_count_channels(&c->s->channels, value), 1);
    double room = 1 + LONE_ROOM / sqrt(sqrt(elements));
    kr_bounds seen = base->statistics[value->id]->channels[channel];
    return kr_confine((kr_bounds){seen.low * room, seen.high * room},
                      base->tensors[value->id].range);
}

/* All channels share a zero point, below which this share of the codes lies. */
static double span_for(kr_bounds reach, double share)
{
    return fmax(reach.low < 0 ? -reach.low / share : 0,
                reach.high > 0 ? reach.high / (1 - share) : 0);
}

static void widen_lanes(const chooser *c, const kr_value *value)
{
    int64_t count = kr_count_channels(&c->s->channels, value);
    const double *sensitivities = c->s->sensitivities[value->id];
    kr_bounds range = c->s->base.tensors[value->id].range;
    kr_bounds *reaches = KR_NEW(c->scratch, kr_bounds, count);
    for (int64_t i = 0; i < count; i++)
        reaches[i] = reach_of(c, value, i);

    const double shares[] = {range.low / fmin(range.low - range.high, -0x1p-100), 0.1, 0.25, 0.5};
    double best = shares[0], least = INFINITY;
    for (int k = 0; k < KR_COUNT_OF(shares); k++) {
        double harm = 0;
        for (int64_t i = 0; i < count; i++)
            harm += sensitivities[i] * pow(span_for(reaches[i], shares[k]), 2);
        best = harm < least ? shares[k] : best;
        least = fmin(least, harm);
    }
    for (int64_t i = 0; i < count; i++) {
        lane *l = &c->lanes[c->s->channels.tensors[value->id].lanes[i]];
        l->span = fmax(l->span, span_for(reaches[i], best));
        l->sensitivity += sensitivities[i];
    }
}

/* Returns the widest span. */
static double level_harm(const chooser *c)
{
    double widest = 0, mean = 0;
    for (const lane *l = c->lanes; l < c->lanes + c->group->lane_count; l++) {
        widest = fmax(widest, l->span);
        mean += l->sensitivity * l->span * l->span / c->group->lane_count;
    }
    for (lane *l = c->lanes; l < c->lanes + c->group->lane_count; l++) {
        double harmless = l->sensitivity > 0 ? sqrt(mean / l->sensitivity) : widest;
        l->span = fmin(fmax(fmax(l->span, harmless), widest * LEAST_FACTOR), widest);
    }
    return widest;
}

static double *span_at(const chooser *c, const kr_value *value, int64_t channel)
{
    return &c->lanes[c->s->channels.tensors[value->id].lanes[channel]].span;
}

/* A clamp stays on the divided tensor, and must not cut it short. */
static void make_room_for_clamp(const chooser *c, const kr_value *value, double widest)
{
    kr_bounds clamp = *kr_clamp_of(value->node);
    for (int64_t i = 0; i < kr_count_channels(&c->s->channels, value); i++) {
        kr_bounds reach = reach_of(c, value, i);
        double factor = fmax(clamp.low < 0 ? reach.low / clamp.low : 0,
                             clamp.high > 0 ? reach.high / clamp.high : 0);
        *span_at(c, value, i) = fmax(*span_at(c, value, i), fmin(factor, 1) * widest);
    }
}

/* A gate that the samples kept shut may open, so it is taken to reach halfway, by ratio. */
static double gate_reach(const kr_statistics *gate, int64_t channel)
{
    return sqrt(kr_magnitude(gate->channels[channel]) * kr_magnitude(gate->extremes));
}

static const kr_statistics *gate_of(const chooser *c, const kr_node *product)
{
    return c->s->base.statistics[product->inputs[c->s->channels.nodes[product->id].other]->id];
}

static const kr_value *gated_by(const chooser *c, const kr_node *product)
{
    return product->inputs[1 - c->s->channels.nodes[product->id].other];
}

static void make_room_for_gate(const chooser *c, const kr_node *product, double widest)
{
    for (int64_t i = 0; i < kr_count_channels(&c->s->channels, product->outputs); i++) {
        double least = *span_at(c, gated_by(c, product), i) * gate_reach(gate_of(c, product), i) /
                       GREATEST_GATE;
        double *span = span_at(c, product->outputs, i);
        *span = fmax(*span, fmin(least, widest));
    }
}

static void store_factors(const chooser *c, const kr_value *value, double widest)
{
    float *factors = KR_NEW(c->s->arena, float, kr_count_channels(&c->s->channels, value));
    kr_bounds stored = {0, 0};
    double gate = 0;
    kr_node_channels *role = &c->s->channels.nodes[value->node->id];
    for (int64_t i = 0; i < kr_count_channels(&c->s->channels, value); i++) {
        factors[i] = (float)(*span_at(c, value, i) / widest);
        kr_bounds reach = reach_of(c, value, i);
        stored = kr_hull(stored, (kr_bounds){reach.low / factors[i], reach.high / factors[i]});
        if (role->scales_gate)
            gate = fmax(gate, gate_reach(gate_of(c, value->node), i) *
                                  *span_at(c, gated_by(c, value->node), i) / *span_at(c, value, i));
    }
    c->s->channels.tensors[value->id].factors = factors;
    c->s->channels.tensors[value->id].stored = stored;
    if (role->scales_gate)
        role->scaled_gate =
            (kr_bounds){gate_of(c, value->node)->extremes.low < 0 ? -gate : 0, gate};
}

static bool is_known(const kr_statistics *s)
{
    return s->channels && kr_magnitude(s->extremes) < 0x1p50;
}

/* Without floats, nothing could divide an input. */
static bool can_divide(const chooser *c, const kr_value *value)
{
    const kr_calibration *base = &c->s->base;
    const kr_node *producer = value->node;
    return is_known(base->statistics[value->id]) &&
           (!c->s->channels.nodes[producer->id].scales_gate || is_known(gate_of(c, producer))) &&
           (!base->options->integer_only || kr_is_integer(base->nodes[producer->id].precision));
}

static void choose_for_group(chooser *c)
{
    const kr_value *const *members = c->group->members.items;
    int count = c->group->members.count;
    bool is_possible = c->group->lane_count > 1;
    for (int i = 0; i < count; i++) {
        c->s->channels.tensors[members[i]->id].factors = NULL;
        is_possible &= can_divide(c, members[i]);
    }
    if (!is_possible)
        return;
    c->lanes = KR_NEW(c->scratch, lane, c->group->lane_count);
    for (int i = 0; i < count; i++)
        if (kr_is_rounded(&c->s->base, members[i]))
            widen_lanes(c, members[i]);
    double widest = level_harm(c);
    if (!(widest > 0x1p-50 && widest < INFINITY))
        return;
    for (int i = 0; i < count; i++) {
        if (c->s->channels.nodes[members[i]->node->id].scales_gate)
            make_room_for_gate(c, members[i]->node, widest);
        if (kr_clamp_of(members[i]->node))
            make_room_for_clamp(c, members[i], widest);
    }
    for (int i = 0; i < count; i++)
        store_factors(c, members[i], widest);
}

void kr_choose_factors(kr_study *s)
{
    kr_arena scratch = {s->arena->ctx};
    for (int g = 0; g < s->channels.groups.count; g++) {
        choose_for_group(&(chooser){s, &scratch, &s->channels.groups.items[g]});
        kr_arena_clear(&scratch);
    }
}
