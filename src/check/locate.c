/* Finding the pass and the node that first make a model differ from its source.
 *
 * The passes run again until one changes the results. Every value that this pass meets is labelled
 * and kept. What then stands in its place is computed from the kept operands, so an error shows at
 * the node that makes it and nowhere else. If no node makes more than a rounding error, the model
 * itself has magnified one: a tie in an arg_max went the other way, say. */
#include <math.h>

#include "check/check.h"
#include "ir/print.h"
#include "ir/schedule.h"

/* Of the greatest magnitude in one node's result. */
static const double node_tolerance = 2e-5;

/* The same, for a pass that leaves a model's dynamic quantization to the runtime's kernels. */
static const double eight_bit_tolerance = 0.25;

/* Returns the tolerance that the module's coarsest arithmetic calls for. Unlike kr_add_label, this
 * leaves a transpose's operand unmarked, so that it shows if a pass takes one for the other. */
static double label_everything(kr_arena *arena, kr_module *module)
{
    kr_nodes order = kr_schedule_module(arena, module);
    double tolerance = node_tolerance;
    module->label_count = 0;
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        for (kr_value *y = node->outputs; y < node->outputs + node->output_count; y++) {
            kr_label label = {kr_ops[node->op].name, node->origin, module->label_count++,
                              kr_perm_identity(kr_rank(y))};
            y->label = kr_op_is(node->op, KR_PLUMBING)
                           ? NULL
                           : KR_COPY(&module->ctx->arena, kr_label, &label, 1);
            tolerance = fmax(tolerance, kr_coarse_rounding(y->dtype));
        }
    }
    return tolerance;
}

static int count_dynamic_quantizes(kr_arena *arena, kr_module *module)
{
    kr_nodes order = kr_schedule_module(arena, module);
    int count = 0;
    for (int n = 0; n < order.count; n++)
        count += order.items[n]->op == KR_OP_QUANTIZE &&
                 order.items[n]->inputs[1]->node->op != KR_OP_CONSTANT;
    return count;
}

typedef struct fault_search {
    const kr_subject *subject;
    kr_context *ctx;
    const kr_constant *const *inputs;
    const char *symptom;
    bool is_wide; /* the tensor at fault is float64 */
} fault_search;

_Noreturn static void blame(const fault_search *q, const kr_pass *pass, const char *finding)
{
    kr_arena *arena = &q->ctx->arena;
    const char *name = kr_printable(arena, pass->name);
    const char *advice = "this is a bug in kerf; please report it, with the model";
    if (kr_is_among(pass, q->subject->compiled->options.own))
        advice = "mend that pass, or convert without --check if it is meant to approximate";
    else if (q->is_wide)
        advice = kr_format(arena,
                           "if a notice says that the target computes in 32 bits, choose "
                           "another; otherwise %s",
                           advice);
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
                     kr_difference_text(arena, d),
                     origin && origin->traceback ? origin->traceback : "");
}

/* Runs the replay's next pass, and fails unless all that it changes is rounding. */
static void examine(fault_search *q, kr_replay *replay)
{
    const kr_pass *pass = replay->passes.items[0];
    kr_module *module = replay->c.module;
    kr_arena scratch = {q->ctx};
    double tolerance = label_everything(&scratch, module);
    const kr_snapshot *before = kr_take_snapshot(&scratch, module, q->inputs, NULL);
    int roundings = count_dynamic_quantizes(&scratch, module);
    kr_replay_passes(replay, 1);
    if (pass == &kr_pass_simplify && count_dynamic_quantizes(&scratch, module) < roundings) {
        tolerance = eight_bit_tolerance;
        kr_notify(q->ctx, "the pass simplify drops the model's dynamic quantization, so only gross "
                          "faults of that pass would show in the check");
    }

    kr_difference *differences = KR_NEW(&scratch, kr_difference, module->label_count);
    const kr_constant **outputs = kr_compare_with_snapshot(before, module, differences, true);
    for (const kr_difference *d = differences; d < differences + module->label_count; d++) {
        if (kr_agrees(d, tolerance))
            continue;
        q->is_wide = d->dtype == KR_F64;
        blame(q, pass, finding_text(module, d));
    }
    if (!outputs)
        blame(q, pass,
              kr_format(&scratch, "and leaves a graph that fails: %s", q->ctx->error.cause));
    if (kr_judge_outputs(module, before->outputs, outputs).symptom)
        blame(q, pass, "though each node that it kept or replaced is right");
    kr_arena_clear(&scratch);
}

void kr_locate_fault(const kr_subject *subject, kr_module *last, const kr_constant *const *inputs,
                     const char *symptom)
{
    fault_search q = {subject, last->ctx, inputs, symptom};
    /* One replay finds the pass that changes the results; the other then runs it with labels. */
    kr_replay ahead = kr_start_replay(subject), behind = kr_start_replay(subject);
    kr_module *module = ahead.c.module;
    kr_arena scratch = {q.ctx};
    const kr_snapshot *baseline = kr_take_snapshot(&scratch, module, inputs, last);
    while (ahead.passes.count) {
        const kr_pass *pass = ahead.passes.items[0];
        kr_replay_passes(&ahead, 1);
        kr_verdict verdict = kr_judge(&scratch, baseline, module);
        if (!verdict.symptom)
            continue;
        kr_arena_clear(&scratch);
        kr_replay_passes(&behind, behind.passes.count - ahead.passes.count - 1);
        examine(&q, &behind);
        if (verdict.extent == KR_DOES_NOT_RUN)
            blame(&q, pass, "since the graph no longer runs after it");
        baseline = kr_take_snapshot(&scratch, module, inputs, last);
    }
    if (kr_judge(&scratch, baseline, last).symptom)
        kr_fail(q.ctx, KR_CHECK_FAILED,
                "the check failed: %s, but not when the passes run again\n"
                "make each registered pass do the same every time",
                symptom);
    kr_arena_clear(&scratch);
}
