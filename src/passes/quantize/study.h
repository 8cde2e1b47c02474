/* Quantizing with samples.
 *
 * A *study* holds what the samples show of the float graph. A *recipe* says how precise each node
 * is, and which groups of tensors are equalized. Any recipe can be applied to the graph, measured,
 * and taken back. The steps are in study.c. */
#ifndef KR_PASSES_QUANTIZE_STUDY_H
#define KR_PASSES_QUANTIZE_STUDY_H

#include "passes/quantize/calibration.h"
#include "passes/quantize/channels.h"
#include "passes/quantize/gauges.h"
#include "passes/quantize/moments.h"

/* Arrays of two are indexed by whether the tensor's group is equalized. */

typedef struct kr_rounded {
    const kr_constant *weights, *bias; /* the latter is corrected; a table has none */
} kr_rounded;

/* Of a layer, or of a gather from a table. */
typedef struct kr_weights {
    const kr_constant *nearest; /* each weight at its nearest code; NULL if they have no codes */
    kr_moments *moments;        /* of a layer's data */
    bool can_be_decoded, can_be_dynamic;
    kr_rounded rounded[2];
} kr_weights;

/* The noise that each kind of rounding at a node adds to the results, as a share of their power. */
typedef struct kr_harm {
    double weights[2];
    double dynamic;   /* of its data, row by row */
    double result[2]; /* for all users */
    double (*operands)[2];
} kr_harm;

typedef struct kr_recipe {
    kr_precision *precisions; /* by node id */
    bool *is_equalized;       /* by group */
    const char **objections;  /* by node id: why no integer kernel took it */
} kr_recipe;

typedef struct kr_study {
    kr_compilation *c;
    kr_arena *arena;
    kr_sample_split samples;
    kr_gauges *gauges;
    kr_channels channels;

    /* The float graph, with its statistics. Its precisions are the scheme's usual ones, and its
     * ranges those without equalizing. */
    kr_calibration base;

    /* By node id. */
    kr_weights *weights;
    kr_harm *harms;

    /* By value id. */
    const kr_label **labels;
    double *elements; /* in an average sample */
    double (*headrooms)[2];
    double **sensitivities; /* for each channel, the harm of an error of 1 in all its elements */
} kr_study;

/* Which operand holds the weights. */
static inline int kr_weights_operand(const kr_node *node)
{
    return node->op != KR_OP_GATHER;
}

static inline bool kr_is_equalized(const kr_study *s, kr_recipe recipe, const kr_value *value)
{
    const kr_tensor_channels *t = &s->channels.tensors[value->id];
    return t->factors && recipe.is_equalized[t->group];
}

/* ---- Watching the float graph (survey.c) ---- */

/* Gathers the statistics and the moments from the fitted samples. */
void kr_survey(kr_study *s);

/* Adds the held-out samples to the statistics. */
void kr_survey_held_out(kr_study *s);

/* ---- Harm (harm.c) ---- */

void kr_measure_sensitivities(kr_study *s);
void kr_measure_harms(kr_study *s);

/* ---- Factors (factors.c) ---- */

void kr_choose_factors(kr_study *s);

/* ---- Weights (rounding.c) ---- */

/* Fills in one of the two forms of each node's rounded weights. */
void kr_round_weights(kr_study *s, bool equalized);

/* A layer's weights for data that has been divided by these factors, which may be NULL. */
const kr_constant *kr_absorb_factors(kr_arena *arena, const kr_node *layer,
                                     const kr_constant *weights, const float *factors);

/* ---- Recipes (recipe.c) ---- */

/* The usual precisions, with nothing equalized. */
kr_recipe kr_plain_recipe(const kr_study *s, kr_arena *arena);

kr_recipe kr_copy_recipe(const kr_study *s, kr_recipe recipe);

/* Sets the usual precisions: those that the scheme asks for, and the kernels allow. */
void kr_find_usual_precisions(kr_study *s);

/* Edits the weights and adds ops (rewiring.c). The result has the statistics of computed values and
 * the choices of new nodes. Old nodes change only in operands and labels, so this can be undone. */
kr_calibration kr_rewire(kr_study *s, kr_arena *arena, kr_recipe recipe);

/* Makes the graph as the recipe says, after changing the recipe wherever a kernel objects. The
 * result lasts until the graph is restored. */
kr_calibration *kr_apply_recipe(kr_study *s, kr_recipe recipe);
void kr_restore_graph(kr_study *s, kr_calibration *applied);

/* Applies the recipe, calls kr_measure, and restores the graph. */
kr_measurement kr_measure_recipe(kr_study *s, kr_recipe recipe, const char *purpose, int most,
                                 bool follows_decisions);

/* ---- Choosing a recipe (tradeoff.c, search.c) ---- */

typedef struct kr_choice {
    kr_recipe recipe;
    double harm, latency; /* as predicted */
    double size;          /* of the weights, in bytes */
} kr_choice;

/* The usual precisions, with the groups equalized that are well worth it. */
kr_choice kr_usual_choice(const kr_study *s, kr_arena *arena);

/* The recipe with the least latency + price * harm, where the usual latency is 1. */
kr_choice kr_choice_at(const kr_study *s, kr_arena *arena, double price);

typedef struct kr_outcome {
    kr_choice choice;
    int rung; /* of its price; -1 for the usual choice */
    kr_measurement measurement;
} kr_outcome;

/* The given choice if it reaches the floor. Else the fastest found on a higher rung that does. Else
 * the better of the given one and the most precise, which a search for a lower floor would try too.
 */
kr_outcome kr_search(kr_study *s, kr_choice first, int rung);

/* More accuracy is often next to free, and inputs unlike the samples need it. This takes it, unless
 * the model is all integer as asked, or --min-snr 0 asks for no sparing. */
kr_outcome kr_widen_margin(kr_study *s, kr_outcome found);

/* ---- Reports (costly.c) ---- */

void kr_report_spared_layers(const kr_study *s, kr_recipe recipe);
void kr_report_costly_layers(kr_study *s, kr_recipe chosen, kr_text *report);

#endif
