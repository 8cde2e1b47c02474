/* Finding inputs on which a model shows what it computes. */
#include "check/cases.h"

#include "check/compare.h"
#include "ir/schedule.h"

enum { WANTED_CASES = 2, MAX_SAMPLES = 4, MAX_EMPTY_RUNS = 4, MAX_NEGATIVE_DRAWS = 12 };
enum { ENOUGH_WORK = 1 << 20 };

typedef struct search {
    kr_arena *arena;
    kr_module *module;
    const kr_constant *const *feeds;
    kr_cases cases;
    bool *is_covered; /* by output: some case gives it a number */
    bool *has_run;    /* by value id: some case computes it */
    bool is_dynamic;
    int size_choice;     /* the next to try */
    int draws;           /* of seeded data, so far */
    kr_case all_empty;   /* one whose outputs are all empty, if there was one */
    const char *refusal; /* why the model first failed on seeded data */
} search;

/* One run of the module. */
typedef struct trial {
    kr_case c;      /* without outputs if it failed */
    bool *has_run;  /* by value id */
    bool has_empty; /* some tensor that could have elements had none */
    bool overflows; /* a norm's squares would, in any runtime, though not in the evaluator */
    int64_t work;   /* the elements computed */
} trial;

static bool overflows_a_norm(const kr_value *value, kr_shape shape, const void *elements)
{
    KR_FOR_USES (use, value)
        if (use->user->op == KR_OP_NORMALIZE && value->dtype == KR_F32)
            return kr_spread(&(kr_constant){KR_CONSTANT_VIEW, KR_F32, shape, .bytes = elements}) >
                   1e18;
    return false;
}

static const kr_constant *note_value(void *argument, const kr_value *value, kr_shape shape,
                                     const void *elements)
{
    trial *t = argument;
    t->has_run[value->id] = true;
    t->overflows |= overflows_a_norm(value, shape, elements);
    t->work += kr_static_count(shape);
    t->has_empty |= kr_shape_is_empty(shape) && !kr_shape_is_empty(value->shape);
    return NULL;
}

static trial try_inputs(const search *s, const kr_constant *const *inputs)
{
    trial t = {{inputs}, KR_NEW(s->arena, bool, s->module->value_count)};
    t.c.outputs = kr_try_as_source(s->arena, s->module, inputs, (kr_observer){note_value, &t});
    return t;
}

static int output_count(const search *s)
{
    return s->module->main->result->input_count;
}

static void offer(search *s, trial t)
{
    int64_t compared = 0, total = 0;
    for (int i = 0; i < output_count(s); i++) {
        kr_difference d = {0};
        kr_add_difference(&d, t.c.outputs[i], t.c.outputs[i]);
        s->is_covered[i] |= d.count > 0;
        compared += d.count;
        total += kr_static_count(t.c.outputs[i]->shape);
    }
    if (!total)
        s->all_empty = t.c;
    if (!compared)
        return;
    for (int id = 0; id < s->module->value_count; id++)
        s->has_run[id] |= t.has_run[id];
    s->cases.nan_count += total - compared;
    KR_PUSH(s->arena, s->cases.list, t.c);
}

static void offer_given(search *s, const kr_constant *const *inputs)
{
    trial t = try_inputs(s, inputs);
    if (!t.c.outputs)
        kr_rethrow(s->arena->ctx);
    offer(s, t);
}

static const kr_constant **seeded_inputs(search *s, kr_dim_values *sizes, kr_style style)
{
    int count = s->module->main->parameters.count;
    const kr_constant **inputs = KR_COPY(s->arena, const kr_constant *, s->feeds, count);
    for (int i = 0; i < count; i++)
        if (!inputs[i])
            inputs[i] = kr_seeded_input(s->arena, s->module, s->module->main->parameters.items[i],
                                        sizes, style, s->draws++);
    return inputs;
}

/* Sizes that leave some tensor empty are probably too small, so others are tried first. */
static void try_style(search *s, kr_style style)
{
    trial best = {0};
    int choices = s->is_dynamic ? KR_SIZE_CHOICES : 1, first = s->size_choice;
    for (int i = 0, empty_runs = 0; i < choices && empty_runs < MAX_EMPTY_RUNS; i++) {
        int choice = (first + i) % KR_SIZE_CHOICES;
        kr_dim_values *sizes = kr_choose_sizes(s->arena, s->module, s->feeds, choice);
        if (!sizes)
            continue;
        trial t = try_inputs(s, seeded_inputs(s, sizes, style));
        if (!t.c.outputs && !s->refusal)
            s->refusal = kr_format(s->arena, "%s", s->arena->ctx->error.cause);
        if (!t.c.outputs || t.overflows)
            continue;
        best = t;
        if (!t.has_empty) {
            s->size_choice =
                s->cases.list.count || !s->is_dynamic ? choice : (choice + 2) % KR_SIZE_CHOICES;
            break;
        }
        empty_runs++;
    }
    if (best.c.outputs)
        offer(s, best);
}

static int first_uncovered(const search *s)
{
    for (int i = 0; i < output_count(s); i++)
        if (!s->is_covered[i] && !kr_shape_is_empty(s->module->main->result->inputs[i]->shape))
            return i;
    return -1;
}

/* A node of a branch that no case takes, or of a loop that none enters; or NULL. */
static const kr_origin *first_unreached(const search *s)
{
    kr_nodes order = kr_schedule_module(s->arena, s->module);
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = order.items[n];
        if (!kr_op_is(node->op, KR_PLUMBING) && node->origin && node->output_count &&
            !s->has_run[node->outputs->id])
            return node->origin;
    }
    return NULL;
}

static bool has_seeded_index(const search *s, kr_dim_values *sizes)
{
    for (int i = 0; sizes && i < s->module->main->parameters.count; i++)
        if (!s->feeds[i] && kr_is_index(s->module->main->parameters.items[i], sizes))
            return true;
    return false;
}

/* Negative indices take paths of their own. A few indices meet few of those, and bounds drawn at
 * random often select nothing, so a model that is cheap to run gets many draws. */
static void try_negative_indices(search *s)
{
    kr_dim_values *sizes = kr_choose_sizes(s->arena, s->module, s->feeds, s->size_choice);
    int draws = has_seeded_index(s, sizes) ? MAX_NEGATIVE_DRAWS : 0;
    for (int64_t i = 0, work = 0; i < draws && work < ENOUGH_WORK; i++) {
        trial t = try_inputs(s, seeded_inputs(s, sizes, KR_NEGATIVE_INDICES));
        if (t.c.outputs && !t.has_empty && !t.overflows)
            offer(s, t);
        work += t.work;
    }
}

static void search_seeded(search *s)
{
    for (int i = 0; i < s->module->main->parameters.count; i++)
        s->is_dynamic |=
            !s->feeds[i] && !kr_shape_is_static(s->module->main->parameters.items[i]->shape);
    for (kr_style style = KR_WIDE; style < KR_STYLE_COUNT; style++)
        if (s->cases.list.count < WANTED_CASES || first_uncovered(s) >= 0 || first_unreached(s))
            try_style(s, style);
    try_negative_indices(s);
}

static void require_cases(const search *s)
{
    static const char advice[] = "give it real data, with --feed NAME=FILE.npy";
    kr_context *ctx = s->arena->ctx;
    if (!s->cases.list.count && s->refusal)
        kr_fail(ctx, KR_CHECK_FAILED,
                "nothing could be compared, since the model accepts no made-up input: %.600s\n%s",
                s->refusal, advice);
    if (!s->cases.list.count)
        kr_fail(ctx, KR_CHECK_FAILED,
                "nothing could be compared, since the outputs are all NaN\n%s", advice);
    int output = first_uncovered(s);
    if (output >= 0)
        kr_notify(ctx, "the output \"%s\" is empty or all NaN on the inputs tried; to check it, %s",
                  kr_printable(s->arena, s->module->output_names.items[output]), advice);
    const kr_origin *unreached = first_unreached(s);
    if (unreached)
        kr_notify(ctx, "the inputs tried never reach node \"%.200s\"; to check it, %s",
                  kr_printable(s->arena, unreached->name), advice);
}

kr_cases kr_choose_cases(kr_module *module, const kr_constant *const *feeds,
                         const kr_samples *samples)
{
    search s = {&module->ctx->arena, module, feeds};
    s.is_covered = KR_NEW(s.arena, bool, output_count(&s));
    s.has_run = KR_NEW(s.arena, bool, module->value_count);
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
    if (!s.cases.list.count &&
        s.all_empty.outputs) /* a detector that finds nothing still computes */
        KR_PUSH(s.arena, s.cases.list, s.all_empty);
    require_cases(&s);
    s.cases.text = kr_count_text(s.arena, s.cases.list.count, noun);
    s.cases.are_fed = fed > 0;
    return s.cases;
}
