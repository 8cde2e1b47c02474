/* Applying a recipe to the graph, and taking it back. */
#include "ir/schedule.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/study.h"

kr_recipe kr_plain_recipe(const kr_study *s, kr_arena *arena)
{
    kr_recipe recipe = {KR_NEW(arena, kr_precision, s->base.node_count),
                        KR_NEW(arena, bool, s->channels.groups.count),
                        KR_NEW(arena, const char *, s->base.node_count)};
    for (int id = 0; id < s->base.node_count; id++)
        recipe.precisions[id] = s->base.nodes[id].precision;
    return recipe;
}

kr_recipe kr_copy_recipe(const kr_study *s, kr_recipe recipe)
{
    return (kr_recipe){KR_COPY(s->arena, kr_precision, recipe.precisions, s->base.node_count),
                       KR_COPY(s->arena, bool, recipe.is_equalized, s->channels.groups.count),
                       KR_COPY(s->arena, const char *, recipe.objections, s->base.node_count)};
}

static kr_node_choice choice_for(const kr_study *s, kr_recipe recipe, const kr_node *node)
{
    kr_node_choice choice = s->base.nodes[node->id];
    if (recipe.precisions[node->id] < KR_DYNAMIC && choice.precision >= KR_DYNAMIC)
        choice.why_float =
            kr_op_is(node->op, KR_MOVES_DATA) ? kr_among_floats : "it is spared, for accuracy";
    if (recipe.objections[node->id])
        choice.why_float = recipe.objections[node->id];
    choice.precision = recipe.precisions[node->id];
    choice.barred = NULL;
    choice.source = node;
    return choice;
}

static kr_calibration *plan_edited_graph(kr_study *s, kr_recipe recipe)
{
    kr_arena *arena = KR_COPY(s->arena, kr_arena, &(kr_arena){s->arena->ctx}, 1);
    kr_calibration *cal = KR_NEW(arena, kr_calibration, 1);
    *cal = kr_rewire(s, arena, recipe);
    KR_FOR_NODES (node, s->base.plan.order)
        cal->nodes[node->id] = choice_for(s, recipe, node);
    KR_FOR_NODES (node, cal->plan.order) {
        if (node->op == KR_OP_CONSTANT && !cal->statistics[node->outputs->id])
            cal->statistics[node->outputs->id] = kr_constant_statistics(arena, node->outputs);
        kr_settle_step(cal, cal->plan.by_node[node->id]);
    }
    return cal;
}

static bool stop_equalizing(const kr_study *s, kr_recipe recipe, const kr_value *value)
{
    if (!kr_is_equalized(s, recipe, value))
        return false;
    recipe.is_equalized[s->channels.tensors[value->id].group] = false;
    return true;
}

/* Gives up the factors at a node first, then its 16 bits, and last its integers. */
static void fall_back(const kr_study *s, kr_recipe recipe, const kr_node *node,
                      const char *objection)
{
    const kr_step *step = s->base.plan.by_node[node->id];
    bool had_factors = false;
    for (int i = 0; i < node->input_count; i++)
        had_factors |= stop_equalizing(s, recipe, step->operands[i].value);
    KR_FOR_OUTPUTS (y, node)
        had_factors |= stop_equalizing(s, recipe, y);
    if (had_factors)
        return;
    kr_precision *precision = &recipe.precisions[node->id];
    bool was_widened =
        *precision == KR_IN_16_BITS && s->base.nodes[node->id].precision == KR_IN_8_BITS;
    *precision = was_widened && s->base.options->integer_only ? KR_IN_8_BITS : KR_IN_FLOAT;
    recipe.objections[node->id] = *precision ? NULL : objection;
}

/* Returns false if it changed the recipe. */
static bool fit_kernels(const kr_study *s, kr_recipe recipe, kr_calibration *cal)
{
    kr_choose_ranges(cal);
    kr_assign_encodings(cal);
    bool *has_fallen_back = KR_NEW(cal->arena, bool, s->base.node_count), all_fit = true;
    KR_FOR_NODES (node, cal->plan.order) {
        kr_node_choice choice = cal->nodes[node->id];
        if (!choice.barred || has_fallen_back[choice.source->id])
            continue;
        fall_back(s, recipe, choice.source, choice.barred);
        has_fallen_back[choice.source->id] = true;
        all_fit = false;
    }
    return all_fit;
}

kr_calibration *kr_apply_recipe(kr_study *s, kr_recipe recipe)
{
    kr_calibration *cal = plan_edited_graph(s, recipe);
    while (kr_is_calibrated(s->base.options->scheme) && !fit_kernels(s, recipe, cal)) {
        kr_restore_graph(s, cal);
        cal = plan_edited_graph(s, recipe);
    }
    kr_apply_plan(&cal->plan);
    kr_round_positions_apart(&cal->plan);
    return cal;
}

void kr_restore_graph(kr_study *s, kr_calibration *applied)
{
    KR_FOR_STEPS (step, &s->base.plan) {
        kr_node *node = step->node;
        node->arithmetic = KR_AS_TYPED;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] != step->operands[i].value)
                kr_node_set_input(s->c->module, node, i, step->operands[i].value);
        KR_FOR_OUTPUTS (y, node)
            y->label = s->labels[y->id];
    }
    kr_arena *arena = applied->arena;
    kr_sweep(arena, s->c->module);
    kr_arena_clear(arena);
}

kr_measurement kr_measure_recipe(kr_study *s, kr_recipe recipe, const char *purpose, int most,
                                 bool follows_decisions)
{
    kr_calibration *applied = kr_apply_recipe(s, recipe);
    kr_measurement m = kr_measure(s->gauges, purpose, most, follows_decisions);
    kr_restore_graph(s, applied);
    return m;
}

/* A node that a kernel bars may leave its neighbours among floats, so they are selected again. */
void kr_find_usual_precisions(kr_study *s)
{
    for (bool has_changed = true; has_changed;) {
        kr_select_integer_nodes(&s->base);
        kr_choose_ranges(&s->base);
        kr_recipe recipe = kr_plain_recipe(s, s->arena);
        kr_restore_graph(s, kr_apply_recipe(s, recipe));
        has_changed = false;
        for (int id = 0; id < s->base.node_count; id++) {
            has_changed |= recipe.objections[id] != NULL;
            if (recipe.objections[id])
                s->base.nodes[id].barred = recipe.objections[id];
        }
    }
    KR_FOR_NODES (node, s->base.plan.order) {
        kr_node_choice *choice = &s->base.nodes[node->id];
        if (node->op == KR_OP_GATHER && s->weights[node->id].nearest && !choice->precision)
            choice->precision = KR_CODED_WEIGHTS;
    }
}
