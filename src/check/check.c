#include "check/check.h"

#include <math.h>

/* Below this, the noise has half the power of the signal. */
static const double least_decibels = 3;

static const char *output_text(kr_arena *arena, const kr_difference *d)
{
    return kr_format(arena, "the output \"%.200s\"", kr_printable(arena, d->name));
}

/* Returns the module's outputs, and sets *note if they are beyond the tolerance for good reason. */
static const kr_constant **check_case(const kr_subject *subject, kr_module *module, kr_case c,
                                      double *worst, const char **note)
{
    kr_arena *arena = &module->ctx->arena;
    const kr_constant **outputs = kr_try_as_source(arena, module, c.inputs, NULL);
    if (!outputs && module->ctx->error.status == KR_OUT_OF_MEMORY)
        kr_rethrow(module->ctx);
    const char *symptom = "the converted graph does not run";
    if (outputs) {
        kr_verdict verdict = kr_judge_outputs(module, c.outputs, outputs);
        *worst = fmax(*worst, verdict.worst);
        if (verdict.stray < 0)
            return outputs;
        symptom = kr_format(arena, "%s is %s", output_text(arena, &verdict.difference),
                            kr_difference_text(arena, &verdict.difference));
    }
    const kr_pass *pass = kr_locate_fault(subject, c, outputs, symptom);
    *note = kr_format(arena, "after %s, %s", kr_printable(arena, pass->name), symptom);
    return outputs;
}

/* Leaves the module's own outputs in the cases. */
static void check_exact(const kr_subject *subject, kr_module *module, kr_cases cases,
                        kr_text *report)
{
    double worst = 0;
    const char *note = NULL;
    for (kr_case *c = cases.list.items; c < cases.list.items + cases.list.count; c++)
        c->outputs = check_case(subject, module, *c, &worst, &note);
    kr_text_append(report, "check   passed on %s: ", cases.text);
    const char *stage = module == subject->compiled->module ? "" : "before quantization, ";
    if (note)
        kr_text_append(report,
                       "%sno node changes by more than rounding\n"
                       "        but the model magnifies rounding or draws random numbers: %s\n",
                       stage, note);
    else if (worst > 0)
        kr_text_append(report, "%soutputs are within %.1e of their range\n", stage, worst);
    else
        kr_text_append(report, "%soutputs are equal\n", stage);
}

static kr_differences differences_for_outputs(kr_arena *arena, const kr_module *module)
{
    kr_differences outputs = {0};
    for (int i = 0; i < module->output_names.count; i++)
        KR_PUSH(arena, outputs,
                (kr_difference){module->output_names.items[i],
                                module->main->result->inputs[i]->node->origin});
    return outputs;
}

static void add_case(kr_differences outputs, kr_case c, const kr_constant *const *found)
{
    for (int i = 0; i < outputs.count; i++)
        kr_add_difference(&outputs.items[i], c.outputs[i], found[i]);
}

static void judge_quantized(const kr_subject *subject, const kr_difference *d, double least,
                            kr_text *report)
{
    kr_arena *arena = report->arena;
    const char *output = output_text(arena, d), *result = "has nothing to compare";
    if (kr_dtype_in(d->dtype, KR_FLOATS | KR_CODES) && d->signal > 0) {
        if (kr_decibels(d) < least)
            kr_fail(arena->ctx, KR_CHECK_FAILED,
                    "the check failed: after the pass %s, %s has a signal-to-noise ratio of %.1f "
                    "dB, which is below %g\n"
                    "quantize less, or check on real data, with --feed NAME=FILE.npy",
                    kr_first_lossy_pass(subject->compiled)->name, output, kr_decibels(d), least);
        result = kr_format(arena, "has %.1f dB; the floor is %g", kr_decibels(d), least);
    } else if (d->count) {
        result = kr_format(arena, "is %.1f%% equal",
                           100 * (double)(d->count - d->unequal) / (double)d->count);
    }
    kr_text_append(report, "        quantized, %s %s%s\n", output, result,
                   d->changes_shape ? ", leaving out inputs on which its size changed" : "");
}

/* On the samples, quantizing has itself met --min-snr, and measured more of them. */
static void check_quantized(const kr_subject *subject, kr_cases cases, kr_text *report)
{
    kr_module *module = subject->compiled->module;
    kr_arena *arena = &module->ctx->arena;
    double asked = cases.are_fed ? subject->compiled->options.quantize.min_snr : 0;
    kr_differences outputs = differences_for_outputs(arena, module);
    for (const kr_case *c = cases.list.items; c < cases.list.items + cases.list.count; c++)
        add_case(outputs, *c, kr_run_as_source(arena, module, c->inputs, NULL));
    for (int i = 0; i < outputs.count; i++)
        judge_quantized(subject, &outputs.items[i], asked > 0 ? asked : least_decibels, report);
}

void kr_check(const kr_subject *subject, kr_text *report)
{
    const kr_compilation *compiled = subject->compiled;
    kr_replay replay = kr_start_replay(subject);
    kr_cases cases = kr_choose_cases(replay.c.module, subject->feeds, compiled->samples);
    if (kr_first_lossy_pass(compiled)) {
        kr_replay_passes(&replay, replay.passes.count);
        check_exact(subject, replay.c.module, cases, report);
        check_quantized(subject, cases, report);
    } else {
        check_exact(subject, compiled->module, cases, report);
    }
    kr_text_append(report, "        this checks kerf's passes, not its importer or the runtime; "
                           "`kerf verify` checks those\n");
}

kr_comparison kr_compare_tensors(const kr_subject *subject)
{
    kr_module *source = kr_start_replay(subject).c.module, *module = subject->compiled->module;
    kr_arena *arena = &module->ctx->arena, scratch = {module->ctx};
    kr_cases cases = kr_choose_cases(source, subject->feeds, subject->compiled->samples);
    kr_comparison result = {differences_for_outputs(arena, module), .inputs = cases.text};
    kr_difference *tensors = KR_NEW(arena, kr_difference, module->label_count);
    for (const kr_case *c = cases.list.items; c < cases.list.items + cases.list.count; c++) {
        const kr_snapshot *snapshot = kr_take_snapshot(&scratch, source, c->inputs, module);
        const kr_constant **found = kr_compare_with_snapshot(snapshot, module, tensors, false);
        if (!found)
            kr_rethrow(module->ctx);
        add_case(result.outputs, *c, found);
        kr_arena_clear(&scratch);
    }
    for (int i = 0; i < module->label_count; i++)
        if (tensors[i].name)
            KR_PUSH(arena, result.tensors, tensors[i]);
    return result;
}
