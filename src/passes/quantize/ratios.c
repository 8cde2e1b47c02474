/* Signal-to-noise ratios, from what the gauges read. */
#include "passes/quantize/gauges.h"

typedef struct place {
    int gauge, band;
    double ratio;
} place;

static double ratio_of(kr_error_sums d)
{
    return d.noise > 0 ? 10 * log10(d.signal / d.noise) : INFINITY;
}

static kr_error_sums whole_of(const kr_gauge_reading *reading)
{
    kr_error_sums whole = {0};
    for (const kr_error_sums *d = reading->parts; d < reading->parts + KR_BANDS; d++) {
        whole.signal += d->signal;
        whole.noise += d->noise;
        whole.count += d->count;
        whole.changed += d->changed;
    }
    return whole;
}

/* A part that was all zeros has no ratio. */
static place worst_among(kr_measurement m, int first, int end)
{
    place worst = {first, 0, INFINITY};
    for (int i = first; i < end; i++)
        for (int band = 0; band < KR_BANDS && m.gauges->all.items[i].is_real; band++) {
            kr_error_sums d = m.readings[i].parts[band];
            if (d.signal > 0 && ratio_of(d) < worst.ratio)
                worst = (place){i, band, ratio_of(d)};
        }
    return worst;
}

double kr_worst_ratio(kr_measurement m)
{
    return worst_among(m, 0, m.gauges->all.count).ratio;
}

static bool is_only_a_part(kr_measurement m, place p)
{
    return m.readings[p.gauge].parts[p.band].count < whole_of(&m.readings[p.gauge]).count;
}

static const char *place_text(kr_arena *arena, kr_measurement m, place p)
{
    const kr_module *module = m.gauges->c->module;
    const kr_node *reader = m.gauges->all.items[p.gauge].reader;
    if (reader->op != KR_OP_RETURN)
        return reader->origin ? kr_format(arena, "what %s \"%s\" decides by",
                                          kr_printable(arena, reader->origin->op),
                                          kr_printable(arena, reader->origin->name))
                              : kr_format(arena, "what %s decides by", kr_ops[reader->op].name);
    const char *name = kr_printable(arena, module->output_names.items[p.gauge]);
    if (is_only_a_part(m, p))
        return kr_format(arena, "the part of \"%s\" that reaches %.3g", name,
                         m.readings[p.gauge].parts[p.band].peak);
    return kr_format(arena, "the output \"%s\"", name);
}

const char *kr_worst_place(kr_arena *arena, kr_measurement m)
{
    return place_text(arena, m, worst_among(m, 0, m.gauges->all.count));
}

static kr_accuracy accuracy_of(kr_error_sums d, bool of_reals)
{
    if (d.count == 0)
        return (kr_accuracy){of_reals, NAN};
    return (kr_accuracy){of_reals,
                         of_reals ? ratio_of(d) : (double)(d.count - d.changed) / (double)d.count};
}

static void report_output(kr_measurement own, kr_measurement forced, int index)
{
    kr_compilation *c = own.gauges->c;
    kr_text *report = c->report;
    kr_error_sums whole = whole_of(&own.readings[index]);
    kr_accuracy accuracy = accuracy_of(whole, own.gauges->all.items[index].is_real);
    KR_PUSH(&c->module->ctx->arena, c->findings.accuracy, accuracy);
    kr_text_append(report, "snr     %s  ",
                   kr_printable(report->arena, c->module->output_names.items[index]));
    if (whole.count == 0)
        kr_text_append(report, "unknown");
    else if (accuracy.is_real)
        kr_text_append(report, "%.1f dB", accuracy.figure);
    else
        kr_text_append(report, "%.1f%% equal", 100 * accuracy.figure);
    if (own.readings[index].changes_shape)
        kr_text_append(report, ", leaving out samples on which its size changed");
    kr_text_append(report, "\n");

    kr_error_sums followed = whole_of(&forced.readings[index]);
    if (accuracy.is_real && followed.count && (followed.noise != whole.noise || !whole.count))
        kr_text_append(report, "        %.1f dB if it makes the float model's decisions\n",
                       ratio_of(followed));
    place worst = worst_among(forced, index, index + 1);
    if (worst.ratio < INFINITY && is_only_a_part(forced, worst))
        kr_text_append(report, "        %.1f dB in %s\n", worst.ratio,
                       place_text(report->arena, forced, worst));
}

void kr_report_ratios(kr_measurement own, kr_measurement forced)
{
    const kr_compilation *c = own.gauges->c;
    int outputs = c->module->main->result->input_count, total = kr_sample_count(c->samples);
    for (int i = 0; i < outputs; i++)
        report_output(own, forced, i);
    place worst = worst_among(forced, outputs, forced.gauges->all.count);
    if (worst.ratio < INFINITY)
        kr_text_append(c->report, "        %.1f dB in %s\n", worst.ratio,
                       place_text(c->report->arena, forced, worst));
    kr_text_append(c->report, "        measured on %d of %d samples, %s\n", own.samples, total,
                   total > 1 ? "held out from the fitting" : "which flatters it; give more");
}
