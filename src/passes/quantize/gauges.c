#include "passes/quantize/gauges.h"

#include "ir/schedule.h"
#include "passes/quantize/plan.h"
#include "passes/quantize/states.h"

enum { KEPT_PER_SAMPLE = 1 << 18, LEAST_KEPT = 1 << 12 }; /* elements */

/* Some elements from all over a tensor. */
typedef struct excerpt {
    int64_t total, count;
    const double *elements; /* NULL if the run did not get there */
    const uint8_t *bands;   /* NULL if it has one part */
} excerpt;

typedef KR_LIST(const kr_constant *) history;

/* What one run gave. */
struct kr_reference {
    excerpt *excerpts;  /* by gauge */
    history *decisions; /* each time that one was made */
};

static bool decides(const kr_compilation *c, const kr_node *node)
{
    bool reads_reals = false, gives_others = false;
    for (int i = 0; i < node->input_count; i++)
        reads_reals |= kr_is_activation(node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        gives_others |= !kr_is_float(node->outputs[i].dtype);
    bool only_rounds = node->op == KR_OP_QUANTIZE && !kr_is_calibrated(c->options.quantize.scheme);
    return reads_reals && gives_others && !only_rounds && !kr_op_is(node->op, KR_OPAQUE);
}

static void place_gauges(kr_gauges *g, kr_arena *arena)
{
    kr_module *module = g->c->module;
    const kr_node *results = module->main->result;
    for (int i = 0; i < results->input_count; i++)
        KR_PUSH(arena, g->all, (kr_gauge){results, i, kr_is_float(results->inputs[i]->dtype)});
    bool *is_gauged = KR_NEW(arena, bool, module->value_count);
    kr_nodes order = kr_schedule_decomposed(arena, module);
    KR_FOR_NODES (node, order) {
        if (!decides(g->c, node))
            continue;
        KR_FOR_OUTPUTS (y, node)
            if (!kr_is_float(y->dtype))
                g->decisions[y->id] = ++g->decision_count;
        for (int i = 0; i < node->input_count; i++) {
            if (kr_is_activation(node->inputs[i]) && !is_gauged[node->inputs[i]->id])
                KR_PUSH(arena, g->all, (kr_gauge){node, i, true});
            is_gauged[node->inputs[i]->id] = true;
        }
    }
}

/* ---- One run ---- */

typedef struct watch {
    kr_gauges *g;
    const int *gauged; /* by value id, in the graph as it is now: 1 + the gauge, or 0 */
    const int *samples;
    bool records, follows;
    kr_measurement measurement;
} watch;

typedef struct watched_run {
    const watch *w;
    kr_arena *arena;
    kr_reference found;
    const kr_reference *reference; /* if there is one yet */
    int *followed;                 /* by decision: how many times */
} watched_run;

static excerpt excerpt_of(const watched_run *r, kr_dtype dtype, kr_shape shape, const char *bytes)
{
    int64_t total = kr_static_count(shape);
    int64_t count = kr_min64(total, kr_max64(KEPT_PER_SAMPLE / r->w->g->all.count, LEAST_KEPT));
    double *elements = KR_NEW(r->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        kr_load_reals(&elements[i], dtype,
                      bytes + kr_stratified_index(i, count, total, 0) * kr_dtype_size(dtype), 1, 1);
    return (excerpt){total, count, elements};
}

static const kr_constant *copy_of(kr_arena *arena, kr_dtype dtype, kr_shape shape,
                                  const void *bytes)
{
    size_t size = (size_t)kr_dtype_size(dtype);
    return kr_constant_view(arena, dtype, shape,
                            kr_arena_copy(arena, bytes, kr_static_count(shape), size), NULL);
}

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    watched_run *r = argument;
    const kr_gauges *g = r->w->g;
    int gauge = r->w->gauged[value->id] - 1;
    if (gauge >= 0 && !r->found.excerpts[gauge].elements)
        r->found.excerpts[gauge] = excerpt_of(r, value->dtype, shape, elements);
    int decision = value->id < g->value_count ? g->decisions[value->id] - 1 : -1;
    if (decision >= 0 && r->w->records)
        KR_PUSH(r->arena, r->found.decisions[decision],
                copy_of(r->arena, value->dtype, shape, elements));
    if (decision < 0 || !r->w->follows)
        return NULL;
    history made = r->reference->decisions[decision];
    return r->followed[decision] < made.count ? made.items[r->followed[decision]++] : NULL;
}

static void add_bands(const kr_gauges *g, kr_run run, excerpt *excerpts)
{
    kr_arena scratch = {run.arena->ctx};
    kr_tape tape = {0};
    for (int i = 0; i < g->all.count && g->all.items[i].reader->op == KR_OP_RETURN; i++) {
        if (!kr_has_parts(g->parts, g->all.items[i].reader->inputs[i]))
            continue;
        tape = tape.count ? tape : kr_record_run(&scratch, run.program, run.inputs);
        const uint8_t *all = kr_bands_of_output(&scratch, g->parts, tape, i);
        uint8_t *kept = KR_NEW(run.arena, uint8_t, excerpts[i].count);
        for (int64_t j = 0; j < excerpts[i].count; j++)
            kept[j] = all[kr_stratified_index(j, excerpts[i].count, excerpts[i].total, 0)];
        excerpts[i].bands = kept;
    }
    kr_arena_clear(&scratch);
}

static void *run_watched(void *argument, kr_run run)
{
    const watch *w = argument;
    const kr_gauges *g = w->g;
    watched_run *r = KR_NEW(run.arena, watched_run, 1);
    *r = (watched_run){
        w,
        run.arena,
        {KR_NEW(run.arena, excerpt, g->all.count), KR_NEW(run.arena, history, g->decision_count)},
        &g->references[w->samples[run.index]],
        KR_NEW(run.arena, int, g->decision_count)};
    const kr_constant **outputs =
        kr_program_run(run.arena, run.program, run.inputs, &(kr_observer){see, r});
    for (int i = 0; i < g->c->module->main->result->input_count; i++)
        r->found.excerpts[i] =
            excerpt_of(r, outputs[i]->dtype, outputs[i]->shape, (const char *)outputs[i]->bytes);
    if (w->records)
        add_bands(g, run, r->found.excerpts);
    return &r->found;
}

/* ---- All samples ---- */

static void add_errors(kr_gauge_reading *reading, excerpt wanted, excerpt got)
{
    if (wanted.total != got.total) {
        reading->changes_shape = true;
        return;
    }
    double noises[KR_BANDS] = {0};
    for (int64_t i = 0; i < wanted.count; i++) {
        double x = wanted.elements[i], error = got.elements[i] - x;
        if (!isfinite(x))
            continue;
        int band = wanted.bands ? wanted.bands[i] : 0;
        kr_error_sums *d = &reading->parts[band];
        noises[band] += isnan(error) ? INFINITY : error * error;
        d->signal += x * x;
        d->peak = fmax(d->peak, fabs(x));
        d->changed += error != 0;
        d->count++;
    }
    for (int band = 0; band < KR_BANDS; band++) {
        reading->parts[band].noise += noises[band];
        reading->parts[band].noise_squares += noises[band] * noises[band];
    }
}

static kr_reference copy_reference(kr_arena *arena, const kr_gauges *g, const kr_reference *from)
{
    kr_reference copy = {KR_COPY(arena, excerpt, from->excerpts, g->all.count),
                         KR_NEW(arena, history, g->decision_count)};
    for (excerpt *e = copy.excerpts; e < copy.excerpts + g->all.count; e++) {
        e->elements = KR_COPY(arena, double, e->elements, e->count);
        e->bands = e->bands ? KR_COPY(arena, uint8_t, e->bands, e->count) : NULL;
    }
    for (int i = 0; i < g->decision_count; i++)
        for (int j = 0; j < from->decisions[i].count; j++) {
            const kr_constant *made = from->decisions[i].items[j];
            KR_PUSH(arena, copy.decisions[i],
                    copy_of(arena, made->dtype, made->shape, made->bytes));
        }
    return copy;
}

static void compare(void *argument, void *result, int index)
{
    watch *w = argument;
    const kr_reference *found = result;
    kr_reference *reference = &w->g->references[w->samples[index]];
    if (w->records)
        *reference = copy_reference(&w->g->c->module->ctx->arena, w->g, found);
    for (int i = 0; i < w->g->all.count; i++)
        add_errors(&w->measurement.readings[i], reference->excerpts[i], found->excerpts[i]);
}

/* Raises each noise by its standard error, or a recipe could pass by the luck of a few samples. */
static void add_standard_error(kr_measurement m)
{
    for (int i = 0; i < m.gauges->all.count; i++)
        for (kr_error_sums *d = m.readings[i].parts; d < m.readings[i].parts + KR_BANDS; d++)
            d->noise += sqrt(fmax(d->noise_squares - d->noise * d->noise / m.samples, 0));
}

static kr_measurement run_gauged(watch w, const char *purpose, int most)
{
    const kr_gauges *g = w.g;
    kr_module *module = g->c->module;
    kr_arena scratch = {module->ctx};
    int *gauged = KR_NEW(&scratch, int, module->value_count);
    for (int i = module->main->result->input_count; i < g->all.count; i++)
        gauged[g->all.items[i].reader->inputs[g->all.items[i].operand]->id] = 1 + i;
    w.gauged = gauged;
    kr_sample_list samples = kr_some_samples(&scratch, g->samples, most);
    w.samples = samples.items;
    w.measurement = (kr_measurement){g, samples.count,
                                     KR_NEW(&module->ctx->arena, kr_gauge_reading, g->all.count)};
    kr_compilation streaming = *g->c; /* errors add up through states, so each graph has its own */
    if (!w.records)
        streaming.samples = kr_carry_states(&scratch, g->c);
    kr_run_trial(&streaming, (kr_trial){purpose, samples, run_watched, compare, &w});
    kr_arena_clear(&scratch);
    add_standard_error(w.measurement);
    return w.measurement;
}

kr_gauges *kr_set_gauges(kr_compilation *c, kr_sample_list samples, kr_parts parts)
{
    kr_arena *arena = &c->module->ctx->arena;
    kr_gauges *g = KR_NEW(arena, kr_gauges, 1);
    *g = (kr_gauges){c,
                     samples,
                     .parts = parts,
                     .value_count = c->module->value_count,
                     .decisions = KR_NEW(arena, int, c->module->value_count),
                     .references = KR_NEW(arena, kr_reference, kr_sample_count(c->samples))};
    place_gauges(g, arena);
    kr_measurement own = run_gauged((watch){g, .records = true}, "running in float", samples.count);
    for (int i = 0; i < g->all.count; i++)
        for (int band = 0; band < KR_BANDS; band++) {
            kr_error_sums d = own.readings[i].parts[band];
            g->all.items[i].powers[band] = d.count ? d.signal / (double)d.count : 0;
        }
    return g;
}

kr_measurement kr_measure(const kr_gauges *g, const char *purpose, int most, bool follows_decisions)
{
    return run_gauged((watch){(kr_gauges *)g, .follows = follows_decisions}, purpose, most);
}
