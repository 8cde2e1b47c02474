/* Watching the float graph: the statistics of each tensor, and the moments of each layer's data. */
#include "passes/quantize/study.h"
#include "passes/simplify/match.h"

enum { MOST_ROWS_PER_SAMPLE = 512 };

typedef KR_LIST(kr_moments *) moments_list;

typedef struct survey {
    kr_study *study;
    int value_count;
    kr_statistics **watched; /* by value id; NULL for one that shares another's */
    moments_list *readers;   /* by value id */
} survey;

typedef struct picked {
    kr_moments *moments;
    kr_rows rows;
} picked;

typedef struct sample_survey {
    const survey *s;
    kr_run run;
    kr_statistics **statistics;
    int64_t *rows_taken; /* by node id: a layer in a loop runs many times */
    KR_LIST(picked) picks;
} sample_survey;

static void pick_rows(sample_survey *r, kr_moments *m, kr_shape shape, const float *elements)
{
    int64_t share = (m->wanted - 1) / r->s->study->samples.fitted.count + 1;
    int64_t *taken = &r->rows_taken[m->layer->id];
    int64_t most = kr_min64(share, MOST_ROWS_PER_SAMPLE) - *taken;
    if (most <= 0 || kr_shape_is_empty(shape))
        return;
    kr_rows rows = kr_pick_rows(r->run.arena, m, shape, elements, most, (uint64_t)r->run.index);
    *taken += rows.count;
    KR_PUSH(r->run.arena, r->picks, (picked){m, rows});
}

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    sample_survey *r = argument;
    const kr_statistics *wanted = r->s->watched[value->id];
    if (wanted && !r->statistics[value->id]) {
        kr_statistics blank = {wanted->wants_histogram, wanted->wants_row_peaks,
                               wanted->wants_channels, wanted->channel_axis};
        r->statistics[value->id] = KR_COPY(r->run.arena, kr_statistics, &blank, 1);
    }
    if (wanted)
        kr_observe(r->run.arena, r->statistics[value->id], shape, elements);
    for (int i = 0; i < r->s->readers[value->id].count; i++)
        pick_rows(r, r->s->readers[value->id].items[i], shape, elements);
    return NULL;
}

static void *watch_sample(void *argument, kr_run run)
{
    const survey *s = argument;
    sample_survey *r = KR_NEW(run.arena, sample_survey, 1);
    *r = (sample_survey){s, run, KR_NEW(run.arena, kr_statistics *, s->value_count),
                         KR_NEW(run.arena, int64_t, s->study->base.node_count)};
    kr_program_run(run.arena, run.program, run.inputs, &(kr_observer){see, r});
    return r;
}

static void merge(void *argument, void *result, int index)
{
    (void)index;
    const survey *s = argument;
    const sample_survey *r = result;
    for (int id = 0; id < s->value_count; id++)
        if (r->statistics[id])
            kr_merge_statistics(s->study->arena, s->watched[id], r->statistics[id]);
    for (int i = 0; i < r->picks.count; i++)
        kr_add_rows(s->study->arena->ctx, r->picks.items[i].moments, r->picks.items[i].rows);
}

static kr_statistics *blank_statistics(const kr_study *s, const kr_value *value)
{
    if (kr_constant_of(value))
        return kr_constant_statistics(s->arena, value);
    const kr_node *node = value->node;
    int axis = s->channels.tensors[value->id].axis;
    kr_statistics blank = {kr_is_calibrated(s->base.options->scheme), false, axis >= 0, axis};
    KR_FOR_USES (use, value)
        blank.wants_row_peaks |=
            use->user->op == KR_OP_SOFTMAX && use->user->attrs.axis == kr_rank(value) - 1;
    bool has_same_numbers = node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE;
    if (has_same_numbers && !blank.wants_channels && !blank.wants_row_peaks &&
        kr_is_activation(node->inputs[0]))
        return s->base.statistics[node->inputs[0]->id];
    return KR_COPY(s->arena, kr_statistics, &blank, 1);
}

typedef enum visit { FIRST, OF_UNREACHED, AGAIN } visit;

static bool is_watched(const kr_study *s, const kr_value *y, visit kind)
{
    kr_statistics *const *all = s->base.statistics;
    const kr_node *node = y->node;
    return kr_is_activation(y) && (!node->input_count || all[y->id] != all[node->inputs[0]->id]) &&
           (kind != OF_UNREACHED || !all[y->id]->count);
}

static void run_survey(kr_study *study, kr_sample_list samples, visit kind)
{
    kr_arena scratch = {study->arena->ctx};
    int value_count = study->c->module->value_count;
    survey s = {study, value_count, KR_NEW(&scratch, kr_statistics *, value_count),
                KR_NEW(&scratch, moments_list, value_count)};
    kr_statistics **all = study->base.statistics;
    bool watches_any = false;
    KR_FOR_NODES (node, study->base.plan.order) {
        KR_FOR_OUTPUTS (y, node) {
            if (y->dtype == KR_F32 && kind == FIRST)
                all[y->id] = blank_statistics(study, y);
            s.watched[y->id] = is_watched(study, y, kind) ? all[y->id] : NULL;
            watches_any |= s.watched[y->id] != NULL;
        }
        if (kind == FIRST && study->weights[node->id].moments)
            KR_PUSH(&scratch, s.readers[node->inputs[0]->id], study->weights[node->id].moments);
    }
    if (watches_any)
        kr_run_trial(study->c, (kr_trial){"calibrating", samples, watch_sample, merge, &s});
    kr_arena_clear(&scratch);
}

/* A rare branch may be taken by a held-out sample alone, which must then set its ranges. */
void kr_survey(kr_study *s)
{
    run_survey(s, s->samples.fitted, FIRST);
    run_survey(s, s->samples.held_out, OF_UNREACHED);
    for (int id = 0; id < s->base.value_count; id++)
        if (s->base.statistics[id])
            s->elements[id] = (double)s->base.statistics[id]->count / s->samples.fitted.count;
}

void kr_survey_held_out(kr_study *s)
{
    run_survey(s, s->samples.held_out, AGAIN);
}
