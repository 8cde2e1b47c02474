#include "check/check.h"

#include <math.h>

/* Below this, the noise has half the power of the signal. */
static const double least_decibels = 3;

/* Noise that is this many dB weaker than the limit cannot be why a model misses the limit. */
static const double steady_margin = 10;

/* The model as it was imported, and inputs for it. */
typedef struct reference {
    kr_module *module;
    kr_cases cases;
} reference;

static reference reference_for(const kr_subject *subject)
{
    kr_compilation c = kr_start_replay(subject).c;
    return (reference){c.module, kr_choose_cases(c.module, kr_fit_feeds(&c, subject->feeds),
                                                 subject->compiled->samples)};
}

static kr_comparison compare(reference source, kr_module *module)
{
    kr_arena *arena = &module->ctx->arena, scratch = {module->ctx};
    kr_comparison result = {.inputs = source.cases.text};
    for (int i = 0; i < module->output_names.count; i++)
        KR_PUSH(arena, result.outputs,
                (kr_difference){module->output_names.items[i],
                                module->main->result->inputs[i]->node->origin});
    kr_difference *tensors = KR_NEW(arena, kr_difference, module->label_count);
    for (int n = 0; n < source.cases.list.count; n++) {
        kr_case c = source.cases.list.items[n];
        const kr_snapshot *snapshot = kr_take_snapshot(&scratch, source.module, c.inputs, module);
        const kr_constant **found = kr_compare_with_snapshot(snapshot, module, tensors, false);
        if (!found)
            kr_rethrow(module->ctx);
        for (int i = 0; i < result.outputs.count; i++)
            kr_add_difference(&result.outputs.items[i], c.outputs[i], found[i]);
        kr_arena_clear(&scratch);
    }
    for (int i = 0; i < module->label_count; i++)
        if (tensors[i].name)
            KR_PUSH(arena, result.tensors, tensors[i]);
    return result;
}

kr_comparison kr_compare_tensors(const kr_subject *subject)
{
    return compare(reference_for(subject), subject->compiled->module);
}

/* Over all cases. It has a symptom only if an output shows one, for which no pass is to blame. */
static kr_verdict check_exact(const kr_subject *subject, reference source, kr_module *module)
{
    kr_arena scratch = {module->ctx};
    kr_verdict all = {0};
    for (int n = 0; n < source.cases.list.count; n++) {
        const kr_constant *const *inputs = source.cases.list.items[n].inputs;
        kr_verdict one =
            kr_judge(&scratch, kr_take_snapshot(&scratch, source.module, inputs, module), module);
        kr_arena_clear(&scratch);
        if (one.symptom)
            kr_locate_fault(subject, module, inputs, one.symptom);
        all.symptom = one.extent == KR_SHOWS_IN_OUTPUT ? one.symptom : all.symptom;
        all.worst = fmax(all.worst, one.worst);
        all.tensor_count = (int)kr_max64(all.tensor_count, one.tensor_count);
    }
    return all;
}

static void report_exact(kr_verdict verdict, kr_cases cases, bool is_quantized, kr_text *report)
{
    kr_text_append(report, "check   passed on %s", cases.text);
    if (verdict.tensor_count)
        kr_text_append(report, ", at %d of the source's tensors", verdict.tensor_count);
    kr_text_append(report, "%s\n", is_quantized ? ", before quantization" : "");
    if (verdict.symptom)
        kr_text_append(report,
                       "        %s\n        but no node changes by more than rounding: the model "
                       "magnifies that, or draws random numbers\n",
                       verdict.symptom);
    else if (verdict.worst > 0)
        kr_text_append(report, "        outputs are within %.1e of their range\n", verdict.worst);
    else
        kr_text_append(report, "        outputs are equal\n");
    if (cases.nan_count)
        kr_text_append(report, "        not compared: %lld of their elements, NaN in the source\n",
                       (long long)cases.nan_count);
}

static kr_module *before_quantization(const kr_subject *subject)
{
    kr_replay replay = kr_start_replay(subject);
    kr_replay_passes(&replay, replay.passes.count);
    return replay.c.module;
}

/* Whether random numbers or magnified rounding have by themselves made an output noisy. */
static bool is_unsteady(reference source, kr_module *exact, double least)
{
    kr_differences outputs = compare(source, exact).outputs;
    for (int i = 0; i < outputs.count; i++)
        if (kr_is_float(outputs.items[i].dtype) &&
            kr_decibels(&outputs.items[i]) < least + steady_margin)
            return true;
    return false;
}

void kr_check(const kr_subject *subject, kr_text *report)
{
    const kr_compilation *compiled = subject->compiled;
    bool is_quantized = kr_first_lossy_pass(compiled) != NULL;
    reference source = reference_for(subject);
    kr_module *exact = is_quantized ? before_quantization(subject) : compiled->module;
    kr_verdict verdict = check_exact(subject, source, exact);
    report_exact(verdict, source.cases, is_quantized, report);
    if (is_quantized) {
        /* On the samples, quantizing has itself met --min-snr, and measured more of them. */
        double asked = source.cases.are_fed ? compiled->options.quantize.min_snr : 0;
        double least = asked > 0 ? asked : least_decibels;
        if (verdict.symptom && is_unsteady(source, exact, least))
            least = -INFINITY;
        kr_comparison losses = compare(source, compiled->module);
        kr_judge_losses(compiled, &losses, least, report);
    }
    kr_text_append(report, "        this checks kerf's passes, not its importer or the runtime; "
                           "`kerf verify` checks those\n");
}
