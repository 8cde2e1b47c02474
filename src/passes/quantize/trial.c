#include "passes/quantize/trial.h"

#include "base/parallel.h"

/* A ratio from this many samples and elements is within a few tenths of a decibel. */
enum { ENOUGH_SAMPLES = 32, MOST_SAMPLES = 256, ENOUGH_ELEMENTS = 16000 };

enum { SAMPLES_PER_HELD_OUT = 4 };

int64_t kr_stratified_index(int64_t stretch, int64_t count, int64_t total, uint64_t seed)
{
    int64_t first = stretch * total / count, length = (stretch + 1) * total / count - first;
    uint64_t hash = kr_hash_int(seed, kr_hash_int(0, (uint64_t)stretch));
    return first + (int64_t)(hash >> 1) % length;
}

static int64_t samples_to_measure(const kr_compilation *c)
{
    kr_dim_values *sizes =
        kr_dim_values_nominal(&c->module->ctx->arena, c->module->dims, KR_NOMINAL_SIZE);
    kr_values results = kr_graph_results(c->module->main);
    int64_t wanted = ENOUGH_SAMPLES;
    for (int i = 0; i < results.count; i++) {
        int64_t samples = ENOUGH_ELEMENTS;
        for (int axis = 0; axis < kr_rank(results.items[i]); axis++)
            if (axis > 0 || kr_is_static(kr_size(results.items[i], 0))) /* a batch is of 1 */
                samples /= kr_max64(kr_dim_evaluate(sizes, kr_size(results.items[i], axis)), 1);
        wanted = kr_max64(wanted, kr_min64(samples, MOST_SAMPLES));
    }
    return wanted;
}

kr_sample_split kr_split_samples(const kr_compilation *c)
{
    kr_arena *arena = &c->module->ctx->arena;
    int total = kr_sample_count(c->samples);
    int64_t held = kr_min64(samples_to_measure(c), kr_max64(total / SAMPLES_PER_HELD_OUT, 1));
    kr_sample_split split = {0};
    for (int i = 0; i < total; i++) {
        bool is_held_out = split.held_out.count < held &&
                           kr_stratified_index(split.held_out.count, held, total, 0) == i;
        if (is_held_out)
            KR_PUSH(arena, split.held_out, i);
        if (!is_held_out || total == 1)
            KR_PUSH(arena, split.fitted, i);
    }
    return split;
}

kr_sample_list kr_some_samples(kr_arena *arena, kr_sample_list all, int most)
{
    kr_sample_list some = {0};
    for (int64_t i = 0, count = kr_min64(most, all.count); i < count; i++)
        KR_PUSH(arena, some, all.items[kr_stratified_index(i, count, all.count, 0)]);
    return some;
}

void kr_tell_progress(const kr_compilation *c, const char *purpose, int done, int total)
{
    if (c->progress.tell && purpose)
        c->progress.tell(c->progress.argument, purpose, done, total);
}

typedef struct running {
    const kr_compilation *c;
    kr_trial trial;
    kr_program *program;
} running;

const kr_constant **kr_inputs_for(kr_arena *arena, const kr_module *module,
                                  const kr_samples *samples, int index)
{
    const kr_constant **inputs = kr_load_sample(arena, samples, index);
    for (int i = 0; i < module->main->parameters.count; i++) {
        kr_dtype dtype = module->main->parameters.items[i]->dtype;
        if (inputs[i]->dtype != dtype)
            inputs[i] = kr_constant_dense(arena, kr_constant_cast(arena, inputs[i], dtype));
    }
    return inputs;
}

static void *perform(void *argument, kr_arena *arena, int index)
{
    const running *r = argument;
    const kr_constant **inputs =
        kr_inputs_for(arena, r->c->module, r->c->samples, r->trial.samples.items[index]);
    return r->trial.perform(r->trial.argument, (kr_run){arena, r->program, inputs, index});
}

static void collect(void *argument, void *result, int index)
{
    const running *r = argument;
    r->trial.collect(r->trial.argument, result, index);
    kr_tell_progress(r->c, r->trial.purpose, index + 1, r->trial.samples.count);
}

void kr_run_trial(const kr_compilation *c, kr_trial trial)
{
    kr_tell_progress(c, trial.purpose, 0, trial.samples.count);
    running r = {c, trial, kr_program_new(c->module)};
    kr_perform_tasks(c->module->ctx,
                     (kr_tasks){trial.samples.count, perform, collect, &r, trial.most_at_once});
    kr_program_free(r.program);
}
