/* Telling which layers cost most accuracy, and how many were spared. */
#include <stdlib.h>

#include "passes/quantize/study.h"

/* Harm is predicted for all layers, and the worst few are then run. */
enum { SUSPECTED_LAYERS = 5, REPORTED_LAYERS = 3, SAMPLES_PER_TRIED = 4 };

typedef struct suspect {
    const kr_node *layer;
    double ratio; /* in decibels */
} suspect;

static int worst_first(const void *left, const void *right)
{
    const suspect *a = left, *b = right;
    return a->ratio != b->ratio ? (a->ratio < b->ratio ? -1 : 1)
                                : (a->layer->id < b->layer->id ? -1 : 1);
}

static double predicted_ratio(const kr_study *s, kr_recipe usual, const kr_node *layer)
{
    const kr_harm *harm = &s->harms[layer->id];
    double total = harm->result[kr_is_equalized(s, usual, layer->outputs)] +
                   harm->weights[kr_is_equalized(s, usual, layer->inputs[0])];
    for (int i = 0; i < layer->input_count; i++)
        total += harm->operands[i][kr_is_equalized(s, usual, layer->inputs[i])];
    return -10 * log10(total);
}

static void equalize_as_usual(const kr_study *s, kr_recipe recipe, kr_recipe usual,
                              const kr_value *value)
{
    if (kr_is_equalized(s, usual, value))
        recipe.is_equalized[s->channels.tensors[value->id].group] = true;
}

static double measured_ratio(kr_study *s, kr_recipe usual, const kr_node *layer)
{
    kr_recipe alone = kr_plain_recipe(s, s->arena);
    for (int id = 0; id < s->base.node_count; id++)
        alone.precisions[id] = id == layer->id ? alone.precisions[id] : KR_IN_FLOAT;
    equalize_as_usual(s, alone, usual, layer->inputs[0]);
    equalize_as_usual(s, alone, usual, layer->outputs);
    int samples = (s->samples.held_out.count - 1) / SAMPLES_PER_TRIED + 1;
    return kr_worst_ratio(kr_measure_recipe(s, alone, NULL, samples, true));
}

void kr_report_costly_layers(kr_study *s, kr_recipe chosen, kr_text *report)
{
    kr_recipe usual = kr_usual_choice(s, s->arena).recipe;
    KR_LIST(suspect) all = {0};
    KR_FOR_NODES (node, s->base.plan.order) {
        kr_node_choice choice = s->base.nodes[node->id];
        if (choice.is_weighted && kr_is_integer(choice.precision) && node->origin)
            KR_PUSH(s->arena, all, (suspect){node, predicted_ratio(s, usual, node)});
    }
    if (!all.count)
        return;
    qsort(all.items, (size_t)all.count, sizeof(suspect), worst_first);
    all.count = (int)kr_min64(all.count, SUSPECTED_LAYERS);
    for (int i = 0; i < all.count; i++) {
        all.items[i].ratio = measured_ratio(s, usual, all.items[i].layer);
        kr_tell_progress(s->c, "trying layers", i + 1, all.count);
    }
    qsort(all.items, (size_t)all.count, sizeof(suspect), worst_first);
    for (int i = 0; i < all.count && i < REPORTED_LAYERS && all.items[i].ratio < INFINITY; i++) {
        const kr_node *layer = all.items[i].layer;
        bool is_spared = chosen.precisions[layer->id] != usual.precisions[layer->id];
        kr_text_append(report, "costly  %s \"%s\": %.1f dB if only it is quantized%s\n",
                       kr_printable(s->arena, layer->origin->op),
                       kr_printable(s->arena, layer->origin->name), all.items[i].ratio,
                       is_spared ? "; it is spared" : "");
    }
}

void kr_report_spared_layers(const kr_study *s, kr_recipe recipe)
{
    static const char *const names[] = {"in float", "dynamic", "in 16 bits"};
    int layers = 0, spared = 0, counts[KR_COUNT_OF(names)] = {0};
    for (int id = 0; id < s->base.node_count; id++) {
        kr_precision precision = recipe.precisions[id];
        if (!s->base.nodes[id].is_weighted || !s->base.nodes[id].precision)
            continue;
        layers++;
        if (precision == s->base.nodes[id].precision)
            continue;
        spared++;
        counts[precision < KR_DYNAMIC ? 0 : precision == KR_DYNAMIC ? 1 : 2]++;
    }
    if (!spared)
        return;
    double floor = kr_floor_of(s->base.options);
    kr_text_append(s->c->report, "spared  %d of %d layers, %s", spared, layers,
                   isinf(floor) ? "where that costs little"
                                : kr_format(s->arena, "to reach %g dB", floor));
    for (int i = 0, listed = 0; i < KR_COUNT_OF(names); i++)
        if (counts[i])
            kr_text_append(s->c->report, "%s %d %s", listed++ ? "," : ":", counts[i], names[i]);
    kr_text_append(s->c->report, "\n");
}
