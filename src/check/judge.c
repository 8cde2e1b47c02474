/* Whether a module still computes what a snapshot holds.
 *
 * The outputs alone would hide much: an arg_max swallows small errors, and a deep network damps
 * those of its first layers. So the source's inner tensors count too. */
#include <float.h>
#include <math.h>

#include "check/check.h"

/* Of an output's range, or of an inner tensor's greatest magnitude. */
static const double float_tolerance = 1e-4;

double kr_coarse_rounding(kr_dtype dtype)
{
    return dtype == KR_F16 ? 0x1p-8 : dtype == KR_BF16 ? 0x1p-5 : 0;
}

static double tolerance_for(kr_dtype dtype)
{
    return fmax(float_tolerance, kr_coarse_rounding(dtype));
}

bool kr_agrees(const kr_difference *d, double tolerance)
{
    if (d->changes_shape)
        return false;
    if (!kr_is_float(d->dtype))
        return !d->unequal;
    return d->largest_error <= fmax(tolerance * d->peak, FLT_MIN); /* less may underflow */
}

static const char *symptom_text(kr_arena *arena, const char *noun, const kr_difference *d)
{
    return kr_format(arena, "the %s \"%.200s\" is %s", noun, kr_printable(arena, d->name),
                     kr_difference_text(arena, d));
}

kr_verdict kr_judge_outputs(const kr_module *module, const kr_constant *const *expected,
                            const kr_constant *const *found)
{
    kr_verdict verdict = {0};
    for (int i = 0; i < module->output_names.count; i++) {
        kr_difference d = {module->output_names.items[i]};
        kr_add_difference(&d, expected[i], found[i]);
        double share = kr_agrees(&d, 0)       ? 0
                       : kr_is_float(d.dtype) ? d.largest_error / kr_spread(expected[i])
                                              : INFINITY;
        if (d.changes_shape || share > tolerance_for(d.dtype))
            return (kr_verdict){symptom_text(&module->ctx->arena, "output", &d),
                                KR_SHOWS_IN_OUTPUT};
        verdict.worst = fmax(verdict.worst, share);
    }
    return verdict;
}

kr_verdict kr_judge(kr_arena *scratch, const kr_snapshot *expected, kr_module *module)
{
    kr_context *ctx = module->ctx;
    kr_difference *tensors = KR_NEW(scratch, kr_difference, module->label_count);
    const kr_constant **outputs = kr_compare_with_snapshot(expected, module, tensors, false);
    if (!outputs)
        return (kr_verdict){"the converted graph does not run", KR_DOES_NOT_RUN};

    kr_verdict verdict = kr_judge_outputs(module, expected->outputs, outputs);
    for (const kr_difference *d = tensors; d < tensors + module->label_count; d++) {
        verdict.tensor_count += d->count > 0;
        if (!verdict.symptom && !kr_agrees(d, tolerance_for(d->dtype))) {
            verdict.symptom = symptom_text(&ctx->arena, "tensor", d);
            verdict.extent = KR_SHOWS_WITHIN;
        }
    }
    return verdict;
}
