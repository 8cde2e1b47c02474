/* Finding inputs on which a model shows what it computes. */
#include "check/cases.h"

#include "check/compare.h"
#include "eval/interface.h"

enum { WANTED_CASES = 2, MAX_SAMPLES = 4, MAX_POOR_RUNS = 4 };

typedef struct search {
    kr_arena *arena;
    kr_module *module;
    const kr_constant *const *feeds;
    kr_cases cases;
    bool *is_covered; /* by output: some case gives it a number */
    bool is_dynamic;
    int size_choice;     /* the next to try */
    const char *refusal; /* the model's first */
} search;

static bool has_numbers(const kr_constant *c)
{
    kr_difference d = {0};
    kr_add_difference(&d, c, c);
    return d.count > 0;
}

static int output_count(const search *s)
{
    return s->module->main->result->input_count;
}

static void offer(search *s, kr_case c)
{
    bool is_useful = false;
    for (int i = 0; i < output_count(s); i++)
        if (has_numbers(c.outputs[i]))
            is_useful = s->is_covered[i] = true;
    if (is_useful)
        KR_PUSH(s->arena, s->cases.list, c);
}

static void offer_given(search *s, const kr_constant *const *inputs)
{
    const kr_dims *dims = s->module->dims;
    kr_match_inputs(s->arena, s->module, dims, inputs, kr_dim_values_new(s->arena, dims));
    offer(s, (kr_case){inputs, kr_run_as_source(s->arena, s->module, inputs, NULL)});
}

static const kr_constant *note_empty(void *found, const kr_value *value, kr_shape shape,
                                     const void *elements)
{
    (void)elements;
    *(bool *)found |= kr_shape_is_empty(shape) && !kr_shape_is_empty(value->shape);
    return NULL;
}

static const kr_constant **seeded_inputs(const search *s, kr_dim_values *sizes, kr_style style)
{
    int count = s->module->main->parameters.count;
    const kr_constant **inputs = KR_COPY(s->arena, const kr_constant *, s->feeds, count);
    for (int i = 0; i < count; i++)
        if (!inputs[i])
            inputs[i] =
                kr_seeded_input(s->arena, s->module->main->parameters.items[i], sizes, style, i);
    return inputs;
}

/* Sizes that leave some tensor empty are probably too small, so others are tried first. */
static void try_style(search *s, kr_style style)
{
    kr_case best = {0};
    int choices = s->is_dynamic ? KR_SIZE_CHOICES : 1, first = s->size_choice;
    for (int i = 0, poor_runs = 0; i < choices && poor_runs < MAX_POOR_RUNS; i++) {
        int choice = (first + i) % KR_SIZE_CHOICES;
        kr_dim_values *sizes = kr_choose_sizes(s->arena, s->module, s->feeds, choice);
        if (!sizes)
            continue;
        bool is_poor = false;
        kr_case c = {seeded_inputs(s, sizes, style)};
        c.outputs =
            kr_try_as_source(s->arena, s->module, c.inputs, &(kr_observer){note_empty, &is_poor});
        if (!c.outputs && !s->refusal)
            s->refusal = kr_format(s->arena, "%s", s->arena->ctx->error.cause);
        if (!c.outputs)
            continue;
        best = c;
        if (!is_poor) {
            s->size_choice = s->cases.list.count || !s->is_dynamic ? choice : choice + 2;
            break;
        }
        poor_runs++;
    }
    if (best.outputs)
        offer(s, best);
}

static int first_uncovered(const search *s)
{
    for (int i = 0; i < output_count(s); i++)
        if (!s->is_covered[i] && !kr_shape_is_empty(s->module->main->result->inputs[i]->shape))
            return i;
    return -1;
}

static void search_seeded(search *s)
{
    for (int i = 0; i < s->module->main->parameters.count; i++)
        s->is_dynamic |=
            !s->feeds[i] && !kr_shape_is_static(s->module->main->parameters.items[i]->shape);
    for (kr_style style = 0; style < KR_STYLE_COUNT; style++)
        if (s->cases.list.count < WANTED_CASES || first_uncovered(s) >= 0)
            try_style(s, style);
}

static void require_cases(const search *s)
{
    static const char advice[] = "give it real data, with --feed NAME=FILE.npy";
    kr_context *ctx = s->arena->ctx;
    if (!s->cases.list.count && s->refusal)
        kr_fail(ctx, KR_CHECK_FAILED,
                "nothing could be compared, since the model accepts no made-up input: %s\n%s",
                s->refusal, advice);
    if (!s->cases.list.count)
        kr_fail(ctx, KR_CHECK_FAILED,
                "nothing could be compared, since every output is empty or all NaN\n%s", advice);
    int output = first_uncovered(s);
    if (output >= 0)
        kr_notify(ctx, "the output \"%s\" is empty or all NaN on the inputs tried; to check it, %s",
                  kr_printable(s->arena, s->module->output_names.items[output]), advice);
}

kr_cases kr_choose_cases(kr_module *module, const kr_constant *const *feeds,
                         const kr_samples *samples)
{
    search s = {&module->ctx->arena, module, feeds};
    s.is_covered = KR_NEW(s.arena, bool, output_count(&s));
    int fed = 0;
    for (int i = 0; i < module->main->parameters.count; i++)
        fed += feeds[i] != NULL;

    const char *noun = fed ? "partly given input" : "seeded input";
    if (fed && fed == module->main->parameters.count) {
        noun = "given input";
        offer_given(&s, feeds);
    } else if (samples && !fed) {
        noun = "calibration sample";
        int64_t total = kr_sample_count(samples), count = kr_min64(total, MAX_SAMPLES);
        for (int i = 0; i < count; i++)
            offer_given(&s, kr_load_sample(s.arena, samples, (int)(i * total / count)));
    } else {
        search_seeded(&s);
    }
    require_cases(&s);
    int count = s.cases.list.count;
    s.cases.text = kr_format(s.arena, "%d %s%s", count, noun, count == 1 ? "" : "s");
    s.cases.are_fed = fed > 0;
    return s.cases;
}
