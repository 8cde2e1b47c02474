/* Finding where two forms of a model part.
 *
 * The passes run again until one changes the outputs. Every value that this pass meets is labelled
 * and kept. What then stands in its place is computed from the kept operands, so an error shows at
 * the node that makes it and nowhere else. If no node makes more than a rounding error, the model
 * itself has magnified one: a tie in an arg_max went the other way, say. */
#include <math.h>

#include "check/check.h"
#include "ir/print.h"
#include "ir/schedule.h"

/* Of an output's range; and of the greatest magnitude in one node's result. */
static const double output_tolerance = 1e-4, node_tolerance = 2e-5;

/* A few roundings, if they are coarser than the tolerances. */
static double coarse_rounding(kr_dtype dtype)
{
    return dtype == KR_F16 ? 0x1p-8 : dtype == KR_BF16 ? 0x1p-5 : 0;
}

kr_verdict kr_judge_outputs(const kr_module *module, const kr_constant *const *expected,
                            const kr_constant *const *found)
{
    kr_verdict verdict = {-1};
    for (int i = 0; i < module->output_names.count && verdict.stray < 0; i++) {
        kr_difference d = {module->output_names.items[i]};
        kr_add_difference(&d, expected[i], found[i]);
        double share = !d.unequal             ? 0
                       : kr_is_float(d.dtype) ? d.largest_error / kr_spread(expected[i])
                                              : INFINITY;
        verdict.worst = fmax(verdict.worst, share);
        if (d.changes_shape || share > fmax(output_tolerance, coarse_rounding(d.dtype)))
            verdict = (kr_verdict){i, d};
    }
    return verdict;
}

/* Returns the tolerance that the module's coarsest arithmetic calls for. */
static double label_everything(kr_arena *arena, kr_module *module)
{
    kr_nodes order = kr_schedule_module(arena, module);
    double tolerance = node_tolerance;
    module->label_count = 0;
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        for (kr_value *y = node->outputs; y < node->outputs + node->output_count; y++) {
            y->label = NULL;
            if (!kr_op_is(node->op, KR_PLUMBING))
                kr_add_label(module, y, kr_ops[node->op].name, node->origin);
            tolerance = fmax(tolerance, coarse_rounding(y->dtype));
        }
    }
    return tolerance;
}

static bool is_rounding(const kr_difference *d, double tolerance)
{
    if (d->changes_shape)
        return false;
    return kr_is_float(d->dtype) ? d->largest_error <= tolerance * d->peak : !d->unequal;
}

typedef struct inquiry {
    const kr_subject *subject;
    kr_context *ctx;
    kr_case c; /* with the outputs as they were after the last pass that changed them */
    const char *symptom;
} inquiry;

_Noreturn static void blame(const inquiry *q, const kr_pass *pass, const char *finding)
{
    kr_arena *arena = &q->ctx->arena;
    const char *name = kr_printable(arena, pass->name);
    const char *advice = "this is a bug in kerf; please report it, with the model";
    if (kr_is_among(pass, q->subject->compiled->options.own))
        advice = "mend that pass, or convert without --check if it is meant to approximate";
    else if (pass->is_optional)
        advice = kr_format(arena, "--skip-pass %s; %s", name, advice);
    kr_fail(q->ctx, KR_CHECK_FAILED, "the check failed: %s; the pass %s is at fault, %s\n%s",
            q->symptom, name, finding, advice);
}

static const char *finding_text(const kr_module *module, const kr_difference *d)
{
    kr_arena *arena = &module->ctx->arena;
    const kr_origin *origin = d->origin;
    return kr_format(arena, "at %s: its %s is %s%s",
                     origin ? kr_origin_text(module->dims, origin) : "the interface", d->name,
                     kr_difference_text(arena, d), origin && origin->whence ? origin->whence : "");
}

/* Runs the replay's next pass, and fails unless all that it changes is rounding. */
static void examine(const inquiry *q, kr_replay *replay)
{
    const kr_pass *pass = replay->passes.items[0];
    kr_module *module = replay->c.module;
    kr_arena scratch = {q->ctx};
    double tolerance = label_everything(&scratch, module);
    const kr_snapshot *before = kr_take_snapshot(&scratch, module, q->c.inputs, NULL);
    kr_replay_passes(replay, 1);

    kr_difference *differences = KR_NEW(&scratch, kr_difference, module->label_count);
    const kr_constant **outputs = kr_compare_with_snapshot(before, module, differences, true);
    for (int i = 0; i < module->label_count; i++)
        if (!is_rounding(&differences[i], tolerance))
            blame(q, pass, finding_text(module, &differences[i]));
    if (!outputs)
        blame(q, pass,
              kr_format(&scratch, "and leaves a graph that fails: %s", q->ctx->error.cause));
    if (kr_judge_outputs(module, kr_snapshot_outputs(before), outputs).stray >= 0)
        blame(q, pass, "though each node that it kept or replaced is right");
    kr_arena_clear(&scratch);
}

const kr_pass *kr_locate_fault(const kr_subject *subject, kr_case c, const kr_constant *const *last,
                               const char *symptom)
{
    inquiry q = {subject, subject->compiled->module->ctx, c, symptom};
    kr_replay scout = kr_start_replay(subject), examiner = kr_start_replay(subject);
    const kr_module *module = scout.c.module;
    const kr_pass *first = NULL;
    while (scout.passes.count) {
        const kr_pass *pass = scout.passes.items[0];
        kr_replay_passes(&scout, 1);
        const kr_constant **outputs =
            kr_try_as_source(&q.ctx->arena, scout.c.module, c.inputs, NULL);
        if (outputs && kr_judge_outputs(module, q.c.outputs, outputs).stray < 0)
            continue;
        kr_replay_passes(&examiner, examiner.passes.count - scout.passes.count - 1);
        examine(&q, &examiner);
        if (!outputs)
            blame(&q, pass, "since the graph no longer runs after it");
        q.c.outputs = outputs;
        first = first ? first : pass;
    }
    if (!first || !last || kr_judge_outputs(module, q.c.outputs, last).stray >= 0)
        kr_fail(q.ctx, KR_CHECK_FAILED,
                "the check failed: %s, but not when the passes run again\n"
                "make each registered pass do the same every time",
                symptom);
    return first;
}
