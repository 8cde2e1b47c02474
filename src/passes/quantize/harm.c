/* Measuring what every rounding would cost, in a few passes whatever the number of layers. This is
 * Hutchinson's estimator.
 *
 * A *probe* is a sum of the results with random signs, each over the root of its part's power. Its
 * square, for an error in the results, averages to that error's share of the power. One backward
 * pass gives the probe's gradient at all tensors; times a tensor's real rounding error, that is the
 * error that reaches the probe. So clipping counts, and so do errors that add up over an image. */
#include "base/vector.h"
#include "passes/quantize/close_ups.h"
#include "passes/quantize/headroom.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { PROBES = 64, MOST_PROBES_PER_SAMPLE = 8, MOST_SAMPLES = 32, SENSITIVITY_SAMPLES = 8 };

/* Samples are taped side by side only while their tensors fit this many bytes. */
#define TAPE_BUDGET 0x1p31

/* A node's figures in a flat list: as in kr_harm, but with a kr_tensor_harm for each form of a
 * tensor.
 */
enum { WEIGHTS = 0, DYNAMIC = 2, RESULT = 3, PER_TENSOR = 4, OPERANDS = RESULT + PER_TENSOR };

typedef struct meter {
    kr_study *s;
    int probes;      /* for each sample */
    int64_t *places; /* where its figures begin: by node id, or for sensitivities by value id */
    int64_t count;
    double *totals;
    const kr_gauge **gauges;     /* by node id, the first that it reads */
    kr_clipping (*clippings)[2]; /* by value id */
    kr_table elements;           /* of rounded weights, by constant */
    kr_backward_pass pass;
    bool sees_close_ups; /* of every other sample */
} meter;

typedef struct probing {
    const meter *m;
    kr_arena *arena;
    kr_tape tape;
    uint64_t seed;
    double *sums;
    const float *(*errors)[2]; /* by entry: what its rounded weights do to its result */
} probing;

/* ---- Probes ---- */

static const float *seed(void *argument, kr_arena *arena, int index, int operand)
{
    const probing *p = argument;
    const kr_gauges *g = p->m->s->gauges;
    const kr_tape_entry *entry = &p->tape.items[index];
    const kr_gauge *gauge = p->m->gauges[entry->node->id], *end = g->all.items + g->all.count;
    while (gauge && gauge < end && gauge->reader == entry->node && gauge->operand != operand)
        gauge++;
    const kr_array *x = &entry->call.inputs[operand];
    if (!gauge || gauge == end || gauge->reader != entry->node || x->dtype != KR_F32)
        return NULL;

    int64_t count = kr_array_count(x), sizes[KR_BANDS] = {0};
    const uint8_t *bands =
        entry->node->op == KR_OP_RETURN && kr_has_parts(g->parts, entry->node->inputs[operand])
            ? kr_bands_of_output(arena, g->parts, p->tape, operand)
            : KR_NEW(arena, uint8_t, count);
    for (int64_t i = 0; i < count; i++)
        sizes[bands[i]]++;
    float weights[KR_BANDS] = {0}, *gradient = KR_NEW(arena, float, count);
    for (int band = 0; band < KR_BANDS; band++)
        if (gauge->powers[band] * (double)sizes[band] > 0x1p-200)
            weights[band] = (float)(1 / sqrt(gauge->powers[band] * (double)sizes[band]));
    uint64_t own = kr_hash_int(kr_hash_int(p->seed, (uint64_t)index), (uint64_t)operand);
    for (int64_t i = 0; i < count; i++)
        if (isfinite(((const float *)x->bytes)[i]))
            gradient[i] = weights[bands[i]] * kr_seeded_sign(own, i);
    return gradient;
}

static void *probe_sample(void *argument, kr_run run)
{
    const meter *m = argument;
    kr_arena scratch = {run.arena->ctx};
    if (m->sees_close_ups && run.index % 2)
        run.inputs = kr_close_ups(&scratch, run.inputs, m->s->c->module->main->parameters.count);
    probing p = {m, &scratch, kr_record_run(&scratch, run.program, run.inputs)};
    p.errors = kr_arena_alloc(&scratch, p.tape.count, sizeof *p.errors);
    double *squares = KR_NEW(run.arena, double, m->count);
    kr_backward_pass pass = m->pass;
    pass.argument = &p;
    for (int probe = 0; probe < m->probes; probe++) {
        p.seed = kr_hash_int((uint64_t)run.index, (uint64_t)probe << 32);
        p.sums = KR_NEW(&scratch, double, m->count);
        kr_backpropagate(scratch.ctx, p.tape, pass);
        for (int64_t i = 0; i < m->count; i++)
            squares[i] += pass.see_result ? p.sums[i] * p.sums[i] : p.sums[i];
    }
    kr_arena_clear(&scratch);
    return squares;
}

static void add_sample(void *argument, void *result, int index)
{
    (void)index;
    const meter *m = argument;
    const double *squares = result;
    for (int64_t i = 0; i < m->count; i++)
        m->totals[i] += isnan(squares[i]) ? 1 : squares[i];
}

static void run_probes(meter *m, const char *purpose, kr_sample_list samples)
{
    const kr_study *s = m->s;
    kr_arena scratch = {s->arena->ctx};
    m->gauges = KR_NEW(&scratch, const kr_gauge *, s->base.node_count);
    for (int i = s->gauges->all.count - 1; i >= 0; i--)
        m->gauges[s->gauges->all.items[i].reader->id] = &s->gauges->all.items[i];
    double tape_size = 1;
    for (int id = 0; id < s->base.value_count; id++)
        tape_size += 2 * s->elements[id] * sizeof(float);
    m->totals = KR_NEW(s->arena, double, m->count);
    kr_run_trial(s->c, (kr_trial){purpose, samples, probe_sample, add_sample, m,
                                  (int)fmin(ceil(TAPE_BUDGET / tape_size), samples.count)});
    for (int64_t i = 0; i < m->count; i++)
        m->totals[i] /= m->probes * samples.count;
    kr_arena_clear(&scratch);
}

/* ---- Sensitivities ---- */

KR_VECTORIZED static void add_squares(void *argument, kr_arena *arena, int index, int operand,
                                      const float *g)
{
    (void)arena;
    const probing *p = argument;
    const kr_tape_entry *entry = &p->tape.items[index];
    int id = entry->node->inputs[operand]->id, axis = p->m->s->channels.tensors[id].axis;
    if (axis < 0)
        return;
    kr_axis_view l = kr_view_around(entry->call.inputs[operand].shape, axis);
    double *sums = p->sums + p->m->places[id];
    for (int64_t row = 0; row < l.outer && l.inner == 1; row++, g += l.size)
        for (int64_t c = 0; c < l.size; c++)
            sums[c] += (double)g[c] * g[c];
    for (int64_t row = 0; row < l.outer * l.size && l.inner > 1; row++, g += l.inner)
        for (int64_t i = 0; i < l.inner; i++)
            sums[row % l.size] += (double)g[i] * g[i];
}

void kr_measure_sensitivities(kr_study *s)
{
    meter m = {s, 1, KR_NEW(s->arena, int64_t, s->base.value_count),
               .pass = {seed, NULL, add_squares}};
    for (int g = 0; g < s->channels.groups.count; g++)
        for (int i = 0; i < s->channels.groups.items[g].members.count; i++) {
            const kr_value *value = s->channels.groups.items[g].members.items[i];
            m.places[value->id] = m.count;
            m.count += kr_count_channels(&s->channels, value);
        }
    if (!m.count)
        return;
    run_probes(&m, "weighing channels",
               kr_some_samples(s->arena, s->samples.fitted, SENSITIVITY_SAMPLES));
    for (int id = 0; id < s->base.value_count; id++)
        s->sensitivities[id] = m.totals + m.places[id];
}

/* ---- Harm ---- */

enum { LANES = 32 }; /* partial sums, so that a loop vectorises without reordering */

/* Where nothing depends on an element, it may be infinite. */
KR_INLINE float weighed(float gradient, float error)
{
    return gradient != 0 ? gradient * error : 0;
}

KR_VECTORIZED static double dot(const float *g, const float *errors, int64_t count)
{
    float sums[LANES] = {0};
    for (int64_t first = 0; first < count; first += LANES)
        for (int64_t i = 0, length = kr_min64(LANES, count - first); i < length; i++)
            sums[i] += weighed(g[first + i], errors[first + i]);
    double total = 0;
    for (int i = 0; i < LANES; i++)
        total += sums[i];
    return total;
}

KR_VECTORIZED static const float *subtract(float *x, const float *y, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        x[i] -= y[i];
    return x;
}

typedef struct scale {
    float step, low, high; /* the last two are where it is clipped, in steps */
} scale;

/* Adds the error of rounding without end, and that of clipping without rounding. */
KR_INLINE void weigh_element(float *rounding, float *clipping, float g, float x, float factor,
                             scale s)
{
    float step = s.step * factor, steps = x / step, within = steps > s.low ? steps : s.low;
    within = within < s.high ? within : s.high;
    float error = fabsf(steps) < 0x1p22F ? kr_nearest_step(steps, -0x1p22F, 0x1p22F) - steps : 0;
    *rounding += g * step * error;
    *clipping += weighed(g * step, within - steps);
}

/* `factors` has one for each index of the axis. */
KR_VECTORIZED static void weigh_elements(double *sums, const float *g, const float *x,
                                         kr_axis_view l, const float *factors, scale s)
{
    enum { BATCH = 1024 };
    float rounding[BATCH] = {0}, clipping[BATCH] = {0};
    int64_t width = l.inner == 1 ? l.size : l.inner;
    for (int64_t row = 0; row < l.outer * l.size * l.inner / width; row++)
        for (int64_t first = 0; first < width; first += BATCH) {
            int64_t at = row * width + first, length = kr_min64(BATCH, width - first);
            if (l.inner == 1)
                for (int64_t i = 0; i < length; i++)
                    weigh_element(&rounding[i], &clipping[i], g[at + i], x[at + i],
                                  factors[first + i], s);
            else
                for (int64_t i = 0; i < length; i++)
                    weigh_element(&rounding[i], &clipping[i], g[at + i], x[at + i],
                                  factors[row % l.size], s);
        }
    for (int64_t i = 0; i < kr_min64(BATCH, width); i++) {
        sums[0] += rounding[i];
        sums[1] += clipping[i];
    }
}

/* Adds to the sums the errors of the plain tensor, and then those of the equalized one. */
static void weigh_tensor(const meter *m, double *sums, const kr_value *value, kr_dtype dtype,
                         const kr_array *x, const float *g)
{
    const kr_calibration *base = &m->s->base;
    const kr_tensor_channels *t = &m->s->channels.tensors[value->id];
    for (int form = 0; form <= !!t->factors && dtype != KR_F32; form++) {
        float step =
            kr_fixed_encoding(kr_integer_support_for(&base->plan, value->node), dtype).scale;
        if (form || !step || !kr_is_integer(base->nodes[value->node->id].precision))
            step = kr_encoding_for(dtype, form ? t->stored : base->tensors[value->id].range, false)
                       .scale;
        kr_bounds bounds = m->clippings[value->id][form].bounds;
        if (step)
            weigh_elements(sums + 2 * form, g, x->bytes,
                           form ? kr_view_around(x->shape, t->axis)
                                : (kr_axis_view){1, 1, kr_static_count(x->shape)},
                           form ? t->factors : &(float){1},
                           (scale){step, (float)(bounds.low / step), (float)(bounds.high / step)});
    }
}

static kr_array array_of(const meter *m, const kr_constant *c)
{
    return (kr_array){c->dtype, c->shape, kr_pointer_map_get(&m->elements, c)};
}

static const float *error_of_weights(const probing *p, kr_arena *scratch,
                                     const kr_tape_entry *entry, bool equalized)
{
    const kr_node *node = entry->node;
    kr_rounded rounded = p->m->s->weights[node->id].rounded[equalized];
    kr_array *inputs = KR_COPY(scratch, kr_array, entry->call.inputs, entry->call.input_count);
    inputs[kr_weights_operand(node)] = array_of(p->m, rounded.weights);
    if (rounded.bias)
        inputs[2] = array_of(p->m, rounded.bias);
    kr_array y = kr_rerun_call(scratch, entry->call, inputs, *entry->call.outputs);
    if (node->activation)
        kr_clamp_tensor(&y, &y, *node->activation);
    int64_t count = kr_array_count(&y);
    return subtract(KR_COPY(p->arena, float, y.bytes, count), entry->call.outputs->bytes, count);
}

static void weigh_result(void *argument, kr_arena *arena, int index, const float *g)
{
    const probing *p = argument;
    const kr_study *s = p->m->s;
    const kr_tape_entry *entry = &p->tape.items[index];
    const kr_node *node = entry->node;
    if (!s->base.plan.by_node[node->id]) /* it is inside a composite */
        return;
    double *sums = p->sums + p->m->places[node->id];
    weigh_tensor(p->m, sums + RESULT, node->outputs, kr_codes_in(s->base.nodes[node->id].precision),
                 entry->call.outputs, g);
    const kr_rounded *rounded = s->weights[node->id].rounded;
    for (int form = 0; form < 2 && rounded->weights; form++) {
        const float **error = &p->errors[index][form];
        if (form && rounded[form].weights == rounded->weights)
            *error = p->errors[index][0];
        *error = *error ? *error : error_of_weights(p, arena, entry, form);
        sums[WEIGHTS + form] += dot(g, *error, kr_array_count(entry->call.outputs));
    }
}

static void weigh_operand(void *argument, kr_arena *arena, int index, int operand, const float *g)
{
    const probing *p = argument;
    const kr_study *s = p->m->s;
    const kr_tape_entry *entry = &p->tape.items[index];
    const kr_node *node = entry->node;
    if (!s->base.plan.by_node[node->id])
        return;
    double *sums = p->sums + p->m->places[node->id];
    kr_node_choice choice = s->base.nodes[node->id];
    weigh_tensor(p->m, sums + OPERANDS + PER_TENSOR * operand, node->inputs[operand],
                 node->op == KR_OP_RETURN ? choice.dtype : kr_codes_in(choice.precision),
                 &entry->call.inputs[operand], g);
    if (s->weights[node->id].can_be_dynamic) {
        kr_call call = entry->call;
        call.scratch = arena;
        call.op = kr_rounds_as_dense(s->c->target, node) ? KR_OP_DENSE : call.op;
        int64_t count = kr_array_count(call.inputs);
        sums[DYNAMIC] +=
            dot(g, subtract(kr_round_hybrid_input(&call).bytes, call.inputs->bytes, count), count);
    }
}

/* Weights that have absorbed factors are divided again, to suit the float graph's data. */
static void compute_weights(meter *m, kr_arena *arena, const kr_node *node, bool equalized)
{
    kr_rounded rounded = m->s->weights[node->id].rounded[equalized];
    const kr_constant *constants[] = {rounded.weights, rounded.bias};
    for (int i = 0; i < 2 && constants[i]; i++) {
        const kr_constant *c = constants[i];
        if (kr_pointer_map_get(&m->elements, c))
            continue;
        if (equalized && i == 0) {
            const kr_value *x = node->inputs[0];
            const kr_tensor_channels *t = &m->s->channels.tensors[x->id];
            c = kr_absorb_factors(arena, node, c,
                                  kr_ratios(arena, NULL, t->factors, kr_size(x, t->axis)));
        }
        kr_pointer_map_set(arena, &m->elements, constants[i], kr_copy_elements(arena, c));
    }
}

static kr_tensor_harm tensor_harm_at(const meter *m, const kr_node *node, int place, int form)
{
    const double *pair = m->totals + m->places[node->id] + place + 2 * form;
    return (kr_tensor_harm){pair[0], pair[1]};
}

/* Gives the tensor its headroom, and notes what harm is then left at each node that it meets. */
static void settle_tensor(const meter *m, const kr_value *value, int form)
{
    kr_study *s = m->s;
    kr_tensor_harm made = tensor_harm_at(m, value->node, RESULT, form), read = {0};
    KR_FOR_USES (use, value) {
        kr_tensor_harm e =
            tensor_harm_at(m, use->user, OPERANDS + PER_TENSOR * kr_use_index(use), form);
        read = (kr_tensor_harm){read.rounding + e.rounding, read.clipping + e.clipping};
    }
    double spread = m->clippings[value->id][form].spread;
    double room = s->headrooms[value->id][form] =
        kr_best_headroom(made.rounding > read.rounding ? made : read, spread);
    if (value == value->node->outputs)
        s->harms[value->node->id].result[form] = kr_harm_with(made, spread, room);
    KR_FOR_USES (use, value) {
        kr_tensor_harm e =
            tensor_harm_at(m, use->user, OPERANDS + PER_TENSOR * kr_use_index(use), form);
        s->harms[use->user->id].operands[kr_use_index(use)][form] = kr_harm_with(e, spread, room);
    }
}

void kr_measure_harms(kr_study *s)
{
    const kr_plan *plan = &s->base.plan;
    kr_arena scratch = {s->arena->ctx};
    kr_sample_list samples = kr_some_samples(s->arena, s->samples.held_out, MOST_SAMPLES);
    meter m = {s,
               (int)kr_min64((PROBES - 1) / samples.count + 1, MOST_PROBES_PER_SAMPLE),
               KR_NEW(&scratch, int64_t, s->base.node_count),
               .clippings = kr_arena_alloc(&scratch, s->base.value_count, sizeof *m.clippings),
               .pass = {seed, weigh_result, weigh_operand},
               .sees_close_ups = true};
    KR_FOR_NODES (node, plan->order) {
        m.places[node->id] = m.count;
        m.count += OPERANDS + PER_TENSOR * node->input_count;
        KR_FOR_OUTPUTS (y, node)
            for (int form = 0; y->dtype == KR_F32 && form <= !!s->channels.tensors[y->id].factors;
                 form++)
                m.clippings[y->id][form] = kr_trial_clipping(s, y, form);
        compute_weights(&m, &scratch, node, false);
        compute_weights(&m, &scratch, node, true);
    }
    run_probes(&m, "weighing layers", samples);
    for (int n = plan->order.count - 1; n >= 0; n--) {
        const kr_node *node = plan->steps[n].node;
        const double *own = m.totals + m.places[node->id];
        kr_harm *harm = &s->harms[node->id];
        *harm = (kr_harm){{own[WEIGHTS], own[WEIGHTS + 1]}, own[DYNAMIC]};
        harm->operands = kr_arena_alloc(s->arena, node->input_count, sizeof *harm->operands);
        KR_FOR_OUTPUTS (y, node) {
            settle_tensor(&m, y, false);
            settle_tensor(&m, y, true);
        }
    }
    kr_arena_clear(&scratch);
}
