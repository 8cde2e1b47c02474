/* Editing the float graph as a recipe says: its weights, its factors, and the ops they need. */
#include "ir/schedule.h"
#include "passes/quantize/study.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* A value in the edited graph. */
typedef struct tensor {
    kr_value *value;
    kr_statistics *statistics;
} tensor;

typedef struct addition {
    const kr_node *node;
    kr_node_choice choice;
} addition;

typedef struct rewirer {
    kr_study *s;
    kr_arena *arena;
    kr_recipe recipe;
    kr_builder b;
    const kr_node *source;
    KR_LIST(addition) additions;
    KR_LIST(tensor) tensors; /* that are new, or have new statistics */

    /* By the float graph's value id. The real one of an equalized tensor is made when needed. */
    tensor *stored, *real;
} rewirer;

static kr_precision precision_of(const rewirer *r, const kr_node *node)
{
    return r->recipe.precisions[node->id];
}

static const float *factors_of(const rewirer *r, const kr_value *value)
{
    return kr_is_equalized(r->s, r->recipe, value) ? r->s->channels.tensors[value->id].factors
                                                   : NULL;
}

static int axis_of(const rewirer *r, const kr_value *value)
{
    return r->s->channels.tensors[value->id].axis;
}

static kr_statistics *within(const rewirer *r, kr_bounds extremes)
{
    return KR_COPY(r->arena, kr_statistics, &((kr_statistics){.count = 1, .extremes = extremes}),
                   1);
}

/* Those of an old value, divided or real. */
static kr_statistics *statistics_of(const rewirer *r, const kr_value *old, bool is_divided)
{
    const kr_statistics *real = r->s->base.statistics[old->id];
    if (!real)
        return NULL;
    kr_statistics *own = is_divided ? within(r, r->s->channels.tensors[old->id].stored)
                                    : KR_COPY(r->arena, kr_statistics, real, 1);
    own->headroom = r->s->headrooms[old->id][is_divided];
    return own;
}

static tensor described(rewirer *r, kr_value *value, kr_statistics *statistics)
{
    KR_PUSH(r->arena, r->tensors, (tensor){value, statistics});
    return (tensor){value, statistics};
}

/* Not through the builder, which might give back an old node. */
static tensor add(rewirer *r, kr_op op, kr_values inputs, kr_attrs attrs, kr_precision precision,
                  kr_statistics *statistics)
{
    kr_value outputs[KR_MAX_OUTPUTS] = {0};
    kr_node draft = {op,
                     .input_count = inputs.count,
                     .inputs = inputs.items,
                     .outputs = outputs,
                     .origin = r->b.origin,
                     .reason = r->b.reason,
                     .attrs = attrs};
    kr_infer(r->b.dims, &draft);
    kr_node *node = kr_node_add(r->b.module, r->b.graph, &draft);
    KR_PUSH(r->arena, r->additions,
            (addition){node, {.precision = precision, .source = r->source}});
    return described(r, node->outputs, statistics);
}

static tensor with_number(rewirer *r, kr_op op, tensor x, double number, kr_precision precision,
                          kr_bounds extremes)
{
    kr_value *operand = kr_full(&r->b, KR_F32, kr_shape_filled(kr_rank(x.value), 1), number);
    return add(r, op, KR_VALUES(x.value, operand), (kr_attrs){0}, precision, within(r, extremes));
}

static const kr_constant *scaled_ones(rewirer *r, int rank, int axis, int64_t count,
                                      const float *factors)
{
    return kr_constant_view(r->b.arena, KR_F32,
                            kr_shape_with(kr_shape_filled(rank, 1), axis, count), factors, NULL);
}

/* The shape with four axes, of which the channels are the last or else the second. */
static kr_shape image_for(const rewirer *r, kr_shape shape, int axis, bool is_last)
{
    if (shape.rank == 4 && (is_last || axis == 1))
        return shape;
    kr_dim outer = kr_shape_count(r->b.dims, kr_shape_between(shape, 0, axis));
    kr_dim inner = kr_shape_count(r->b.dims, kr_shape_between(shape, axis + 1, shape.rank));
    return is_last ? KR_SHAPE(1, 1, outer, shape.dims[axis])
                   : KR_SHAPE(outer, shape.dims[axis], inner, 1);
}

static tensor reshape(rewirer *r, tensor x, kr_shape shape, kr_precision precision)
{
    if (kr_shape_equal(x.value->shape, shape))
        return x;
    return add(r, KR_OP_RESHAPE, KR_VALUES(x.value), (kr_attrs){.shape = shape}, precision,
               x.statistics);
}

/* x * factors + shift, along an axis. An integer multiplication would round the factors, but a
 * depthwise filter has a scale for each. */
static tensor convolve(rewirer *r, tensor x, int axis, const float *factors, double shift,
                       const kr_bounds *activation, kr_precision precision, kr_statistics *result)
{
    kr_arena *arena = r->b.arena;
    kr_shape shape = x.value->shape;
    int64_t count = kr_size(x.value, axis);
    bool is_last = r->s->c->target->has_channels_last && axis == shape.rank - 1;
    kr_conv_attrs conv = {kr_unit_window(), count, is_last ? 3 : 0, !is_last};
    conv.window.channels_last = is_last;
    const kr_constant *filter = scaled_ones(r, 4, conv.out_axis, count, factors);
    filter = kr_code_as_bytes(arena, filter, conv.out_axis, false, INT8_MAX);
    const kr_constant *bias = kr_constant_of(kr_full(&r->b, KR_F32, KR_SHAPE(1), shift));
    bias = kr_constant_broadcast(arena, bias, KR_SHAPE(count));

    x = reshape(r, x, image_for(r, shape, axis, is_last), precision);
    kr_value *weights = kr_constant_value(&r->b, filter), *shifts = kr_constant_value(&r->b, bias);
    x = add(r, KR_OP_CONV, KR_VALUES(x.value, weights, shifts), (kr_attrs){.conv = conv}, precision,
            result);
    x.value->node->activation = activation;
    return reshape(r, x, shape, precision);
}

/* Multiplies x, which stands for `old`, along its channels. */
static tensor rescale(rewirer *r, const kr_value *old, tensor x, const float *factors,
                      kr_statistics *result)
{
    kr_precision precision =
        kr_rescaling_precision(&r->s->base, precision_of(r, old->node), precision_of(r, r->source));
    int axis = axis_of(r, old), rank = kr_rank(old);
    r->b.reason = "even out the channels";
    if (kr_is_integer(precision))
        return convolve(r, x, axis, factors, 0, NULL, precision, result);
    kr_value *vector =
        kr_constant_value(&r->b, scaled_ones(r, rank, axis, kr_size(old, axis), factors));
    return add(r, KR_OP_MUL, KR_VALUES(x.value, vector), (kr_attrs){0}, precision, result);
}

static tensor real_of(rewirer *r, const kr_value *old)
{
    tensor *real = &r->real[old->id];
    if (!real->value) {
        *real =
            rescale(r, old, r->stored[old->id], factors_of(r, old), statistics_of(r, old, false));
        real->value->label = r->s->labels[old->id];
    }
    return *real;
}

/* ---- Hard-swish ---- */

/* x times a gate. With factors, the gate comes from a filter whose codes end at 1, so that the
 * minimum does no work. Without, XNNPACK joins all three ops into one table. */
static kr_value *spell_hard_swish(rewirer *r, const kr_value *old, tensor x, bool is_divided)
{
    static const kr_bounds unit = {0, 1}, six = {0, 6}, positive = {0, INFINITY};
    const kr_target *target = r->s->c->target;
    kr_precision precision = precision_of(r, r->source);
    r->b.reason = "spell out a hard-swish in integers";
    tensor gate;
    if (is_divided) {
        int64_t count = kr_size(old, axis_of(r, old));
        float *slopes = KR_COPY(r->b.arena, float, factors_of(r, old), count);
        for (int64_t i = 0; i < count; i++)
            slopes[i] /= 6;
        gate = convolve(r, x, axis_of(r, old), slopes, 0.5, kr_find_activation(target, positive),
                        precision, within(r, unit));
        gate = with_number(r, KR_OP_MIN, gate, 1, precision, unit);
    } else {
        kr_statistics *clipped = KR_COPY(r->arena, kr_statistics, x.statistics, 1);
        clipped->extremes = kr_confine(clipped->extremes, r->s->base.tensors[old->id].relevant);
        gate = with_number(r, KR_OP_ADD, described(r, x.value, clipped), 3, precision, six);
        gate.value->node->activation = kr_find_activation(target, six);
        gate = with_number(r, KR_OP_MUL, gate, 1 / 6.0, precision, unit);
    }
    return add(r, KR_OP_MUL, KR_VALUES(x.value, gate.value), (kr_attrs){0}, precision, NULL).value;
}

/* ---- Constants ---- */

static void set_constant(rewirer *r, kr_node *node, int index, const kr_constant *c)
{
    if (c != kr_constant_of(node->inputs[index]))
        kr_node_set_input(r->b.module, node, index, kr_constant_value(&r->b, c));
}

static void set_weights(rewirer *r, kr_node *node, const float *taken, const float *given)
{
    kr_arena *arena = r->b.arena;
    kr_rounded w = r->s->weights[node->id].rounded[taken != NULL];
    kr_precision precision = precision_of(r, node);
    if (!kr_is_layer(node)) {
        if (precision == KR_CODED_WEIGHTS)
            set_constant(r, node, 0, w.weights);
        return;
    }
    if (precision == KR_IN_FLOAT)
        w = (kr_rounded){kr_absorb_factors(arena, node, kr_constant_of(node->inputs[1]), taken),
                         kr_constant_of(node->inputs[2])};
    if (given) {
        const float *inverses = kr_ratios(arena, NULL, given, w.bias->shape.dims[0]);
        w = (kr_rounded){kr_scale_along(arena, w.weights, kr_weights_out_axis(node), inverses),
                         kr_scale_along(arena, w.bias, 0, inverses)};
    }
    set_constant(r, node, 1, w.weights);
    set_constant(r, node, 2, w.bias);
}

/* A term of a sum is divided like the rest. A factor makes up for both sides. */
static void scale_constants(rewirer *r, kr_node *node, const float *taken, const float *given)
{
    bool adds = node->op == KR_OP_ADD || node->op == KR_OP_SUB;
    bool absorbs = node->op == KR_OP_MUL && !r->s->channels.nodes[node->id].passes;
    for (int i = 0; i < node->input_count && (adds || absorbs); i++) {
        const kr_constant *c = kr_constant_of(node->inputs[i]);
        if (!c)
            continue;
        int axis = axis_of(r, node->outputs);
        int64_t count = kr_size(node->outputs, axis);
        c = kr_constant_broadcast(r->b.arena, c, kr_shape_with(c->shape, axis, count));
        set_constant(r, node, i,
                     kr_scale_along(r->b.arena, c, axis,
                                    kr_ratios(r->b.arena, adds ? NULL : taken, given, count)));
    }
}

/* ---- Nodes ---- */

static void define(rewirer *r, const kr_value *old, kr_value *made, bool is_divided)
{
    if (is_divided) {
        made->label = NULL;
        r->stored[old->id] = described(r, made, statistics_of(r, old, true));
        return;
    }
    made->label = r->s->labels[old->id];
    r->stored[old->id] = r->real[old->id] = described(r, made, statistics_of(r, old, false));
    if (!factors_of(r, old))
        return;
    const float *inverses =
        kr_ratios(r->b.arena, NULL, factors_of(r, old), kr_size(old, axis_of(r, old)));
    r->stored[old->id] = rescale(r, old, r->real[old->id], inverses, statistics_of(r, old, true));
}

static void rewire_node(rewirer *r, const kr_step *step)
{
    kr_node *node = step->node;
    const kr_node_channels *role = &r->s->channels.nodes[node->id];
    kr_precision precision = precision_of(r, node);
    bool is_hard_swish = node->op == KR_OP_HARD_SWISH;
    bool may_divide = !is_hard_swish || kr_is_integer(precision);
    const float *taken = NULL,
                *given = may_divide && role->gives ? factors_of(r, node->outputs) : NULL;
    tensor x = {0};
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *old = step->operands[i].value;
        bool takes = may_divide && kr_takes_factors(&r->s->channels, node, i);
        taken = takes ? factors_of(r, old) : taken;
        x = takes || node->op == KR_OP_BIND ? r->stored[old->id] : real_of(r, old);
        if (x.value != old)
            kr_node_set_input(r->b.module, node, i, x.value);
    }
    if (given && role->scales_gate) {
        const kr_value *gate = step->operands[role->other].value;
        const float *ratios = kr_ratios(r->b.arena, taken, given, kr_size(gate, axis_of(r, gate)));
        x = rescale(r, gate, real_of(r, gate), ratios, within(r, role->scaled_gate));
        kr_node_set_input(r->b.module, node, role->other, x.value);
    }
    if (r->s->weights[node->id].nearest)
        set_weights(r, node, taken, given);
    else if (taken || given)
        scale_constants(r, node, taken, given);

    if (is_hard_swish && kr_is_integer(precision) &&
        (given || kr_must_spell_hard_swish(&r->s->base, precision))) {
        define(r, node->outputs, spell_hard_swish(r, step->operands->value, x, given), given);
        return;
    }
    KR_FOR_OUTPUTS (y, node)
        define(r, y, y, given);
}

kr_calibration kr_rewire(kr_study *s, kr_arena *arena, kr_recipe recipe)
{
    rewirer r = {s,
                 arena,
                 recipe,
                 kr_builder_for(s->c->module),
                 .stored = KR_NEW(arena, tensor, s->base.value_count),
                 .real = KR_NEW(arena, tensor, s->base.value_count)};
    KR_FOR_STEPS (step, &s->base.plan) {
        r.source = step->node;
        r.b.graph = step->node->graph;
        r.b.origin = step->node->origin;
        r.b.reason = "quantize";
        rewire_node(&r, step);
    }

    kr_plan plan = kr_plan_for(s->c, arena, kr_schedule_with_binders(arena, s->c->module));
    kr_calibration cal = kr_calibration_for(plan, arena);
    for (int i = 0; i < r.additions.count; i++) {
        addition a = r.additions.items[i];
        if (kr_object(s->c->target, &cal.plan.builder, a.node).kind != KR_ACCEPTED)
            a.choice.barred = "it has no integer kernel";
        cal.nodes[a.node->id] = a.choice;
    }
    for (int i = 0; i < r.tensors.count; i++)
        cal.statistics[r.tensors.items[i].value->id] = r.tensors.items[i].statistics;
    return cal;
}
