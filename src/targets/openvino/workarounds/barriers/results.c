/* Barriers that give the results of a model, a loop or a branch memory of their own. */
#include "ir/state.h"
#include "targets/openvino/workarounds/barriers/barriers.h"

/* A return has no value to replace. So these edit it, and return the last barrier that they add. */

static kr_value *barrier_before_result(kr_builder *b, int index)
{
    kr_value *barrier = kr_barrier(b, b->graph->result->inputs[index]);
    kr_node_set_input(b->module, b->graph->result, index, barrier);
    return barrier;
}

/* The value of which this may be only a view. */
static const kr_value *memory_of(const kr_value *x)
{
    while (x->node->op == KR_OP_CAST || x->node->op == KR_OP_BITCAST ||
           (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1))
        x = x->node->inputs[0];
    return x;
}

/* After a trip, the plugin copies a loop's results to its parameters one by one. A result that
 * shares the memory of another parameter, as when two values swap, may be overwritten by then. */
static kr_value *copy_swapped_loop_values(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; b->graph->owner && i < result->input_count; i++) {
        const kr_value *x = memory_of(result->inputs[i]);
        if (x->node->op == KR_OP_PARAMETER && x != b->graph->parameters.items[i])
            last = barrier_before_result(b, i);
    }
    return last;
}

/* An output that is a dynamic input under another name reads freed memory once the size changes. */
static kr_value *copy_dynamic_input_to_output(kr_builder *b, const kr_node *result)
{
    kr_table inputs = {0};
    kr_value *last = NULL;
    for (int i = 0; !b->graph->owner && i < b->graph->parameters.count; i++)
        kr_map_set(b->arena, &inputs, b->module->input_names.items[i],
                   b->graph->parameters.items[i]);
    for (int i = 0; !b->graph->owner && i < result->input_count; i++) {
        const kr_value *y = result->inputs[i];
        if (y->node->op == KR_OP_PARAMETER && !kr_shape_is_static(y->shape) &&
            kr_map_get(&inputs, b->module->output_names.items[i]) != y)
            last = barrier_before_result(b, i);
    }
    return last;
}

/* A variable that is assigned an input shares the app's memory, so the next input overwrites it. */
static kr_value *copy_input_to_state(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; !b->graph->owner && i < result->input_count; i++)
        if (kr_is_required_state(b->module, true, i) &&
            memory_of(result->inputs[i])->node->op == KR_OP_PARAMETER)
            last = barrier_before_result(b, i);
    return last;
}

/* The plugin assigns a constant to a variable only while loading, before the variable is reset. So
 * it is made to seem computed: joined to the state, and cut off again. */
static kr_value *hide_constant_state(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; !result->graph->owner && i < b->module->states.count; i++) {
        const kr_state *state = &b->module->states.items[i];
        int index = kr_name_index(b->module->output_names, state->output);
        kr_value *next = state->is_required ? result->inputs[index] : NULL;
        if (!next || !kr_shape_is_static(next->shape) || kr_shape_is_empty(next->shape) ||
            memory_of(next)->node->input_count || memory_of(next)->node->op == KR_OP_PARAMETER)
            continue;
        kr_value *old = kr_state_input(b->module, state);
        kr_value *both = kr_concat(b,
                                   KR_VALUES(kr_merge_axes(b, next, 0, kr_rank(next)),
                                             kr_merge_axes(b, old, 0, kr_rank(old))),
                                   0);
        last = kr_slice_axis(b, kr_barrier(b, both), 0, 0, kr_static_count(next->shape), 1);
        kr_node_set_input(b->module, b->graph->result, index, kr_reshape(b, last, next->shape));
    }
    return last;
}

/* The plugin fails to load a variable whose first value is computed, if a Concat reads it. */
static kr_value *keep_state_from_concat(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; !result->graph->owner && i < b->module->states.count; i++) {
        const kr_state *state = &b->module->states.items[i];
        kr_value *x = state->initial_output ? kr_state_input(b->module, state) : NULL;
        for (const kr_use *use = x ? x->uses : NULL, *next; use; use = next) {
            next = use->next;
            if (use->user->op == KR_OP_CONCAT)
                kr_node_set_input(b->module, use->user, kr_use_index(use), last = kr_barrier(b, x));
        }
    }
    return last;
}

/* The plugin resizes many tensors ahead of computing them, up to the next layer that reads a size.
 * It forgets that a branch's or a loop's result is computed by then, and may free that to enlarge a
 * later tensor in the same memory. The barrier of such a result is a layer that reads a size. */
static kr_value *keep_dynamic_results_alive(kr_builder *b, const kr_node *control)
{
    kr_value *last = NULL;
    for (int i = 0; i < control->output_count; i++) {
        kr_value *y = &control->outputs[i], *barrier = NULL;
        for (const kr_use *use = y->uses, *next; use && !kr_shape_is_static(y->shape); use = next) {
            next = use->next;
            if (kr_op_is(use->user->op, KR_PLUMBING) || use->user->op == KR_OP_BARRIER)
                continue;
            last = barrier = barrier ? barrier : kr_barrier(b, y);
            kr_node_set_input(b->module, use->user, kr_use_index(use), barrier);
        }
    }
    return last;
}

const kr_rule kr_ov_result_barriers[] = {
    KR_RULE(KR_OP_IF, keep_dynamic_results_alive),
    KR_RULE(KR_OP_WHILE, keep_dynamic_results_alive),
    KR_RULE(KR_OP_RETURN, copy_swapped_loop_values),
    KR_RULE(KR_OP_RETURN, copy_dynamic_input_to_output),
    KR_RULE(KR_OP_RETURN, copy_input_to_state),
    KR_RULE(KR_OP_RETURN, hide_constant_state),
    KR_RULE(KR_OP_RETURN, keep_state_from_concat),
    {0},
};
