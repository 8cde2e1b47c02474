/* What quantizing cost. It is meant to lose precision, so only a collapse is a failure. */
#include <math.h>

#include "check/check.h"
#include "ir/print.h"

static bool has_signal(const kr_difference *d)
{
    return kr_dtype_in(d->dtype, KR_FLOATS) && d->signal > 0;
}

static bool is_too_noisy(const kr_difference *d, double least)
{
    return has_signal(d) && kr_decibels(d) < least;
}

_Noreturn static void refuse(const kr_compilation *compiled, const kr_comparison *found,
                             const kr_difference *output, double least)
{
    kr_arena *arena = &compiled->module->ctx->arena;
    const kr_origin *first = output->origin;
    for (int i = found->tensors.count - 1; i >= 0; i--)
        if (is_too_noisy(&found->tensors.items[i], least) && found->tensors.items[i].origin)
            first = found->tensors.items[i].origin;
    kr_fail(arena->ctx, KR_CHECK_FAILED,
            "the check failed: the output \"%.200s\" has a signal-to-noise ratio of %.1f dB on %s; "
            "the pass %s brings it below %g, first at %s\n"
            "quantize less, or check on real data, with --feed NAME=FILE.npy",
            kr_printable(arena, output->name), kr_decibels(output), found->inputs,
            kr_first_lossy_pass(compiled)->name, least,
            first ? kr_origin_text(compiled->module->dims, first) : "the interface");
}

static const char *loss_text(kr_arena *arena, const kr_difference *d)
{
    if (!d->count)
        return "could not be compared";
    if (!d->unequal)
        return "is unchanged";
    if (has_signal(d))
        return kr_format(arena, "has %.1f dB", kr_decibels(d));
    return kr_format(arena, "is %s", kr_difference_text(arena, d));
}

void kr_judge_losses(const kr_compilation *compiled, const kr_comparison *found, double least,
                     kr_text *report)
{
    kr_arena *arena = report->arena;
    for (int i = 0; i < found->outputs.count; i++) {
        const kr_difference *d = &found->outputs.items[i];
        if (is_too_noisy(d, least))
            refuse(compiled, found, d, least);
        kr_text_append(report, "        quantized, \"%s\" %s%s\n", kr_printable(arena, d->name),
                       loss_text(arena, d),
                       d->changes_shape && has_signal(d) ? ", where it keeps its shape" : "");
    }
    if (isfinite(least))
        kr_text_append(report, "        quantization fails only on a float output below %g dB\n",
                       least);
    else
        kr_text_append(report, "        so quantization is measured, but not checked\n");
}
