#include "formulas/repeat.h"

enum { MAX_UNROLLED_STEPS = 16 };

/* The index of the step comes first. */
static kr_values carried(kr_builder *b, kr_value *index, kr_values state)
{
    kr_values all = {state.count + 1, KR_NEW(b->arena, kr_value *, state.count + 1)};
    all.items[0] = index;
    for (int i = 0; i < state.count; i++)
        all.items[i + 1] = state.items[i];
    return all;
}

static void build_condition(kr_builder *b, kr_dim count)
{
    kr_value *index = b->graph->parameters.items[0];
    kr_return(b, KR_VALUES(kr_binary(b, KR_OP_LESS, index, kr_dim_scalar(b, KR_I32, count))));
}

static void build_body(kr_builder *b, kr_values state, kr_step *step, const void *argument)
{
    kr_value *index = b->graph->parameters.items[0];
    for (int i = 0; i < state.count; i++)
        state.items[i] = b->graph->parameters.items[i + 1];
    step(b, index, state.items, argument);
    kr_return(b, carried(b, kr_offset(b, index, 1), state));
}

void kr_repeat_in_loop(kr_builder *b, kr_dim count, kr_values state, kr_step *step,
                       const void *argument)
{
    kr_node *loop = kr_begin_while(b, carried(b, kr_scalar(b, KR_I32, 0), state), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    build_condition(&condition, count);
    build_body(&body, state, step, argument);
    kr_values results = kr_end_while(b, loop);
    for (int i = 0; i < state.count; i++)
        state.items[i] = results.items[i + 1];
}

void kr_repeat(kr_builder *b, kr_dim count, kr_values state, kr_step *step, const void *argument)
{
    if (!kr_is_static(count) || count > MAX_UNROLLED_STEPS)
        kr_repeat_in_loop(b, count, state, step, argument);
    else
        for (int i = 0; i < count; i++)
            step(b, kr_scalar(b, KR_I32, i), state.items, argument);
}

kr_value *kr_push_row(kr_builder *b, kr_value *stack, kr_value *row, int axis)
{
    stack = kr_slice_axis(b, stack, axis, 1, kr_dim_sub(b->dims, kr_size(stack, axis), 1), 1);
    return kr_concat(b, KR_VALUES(stack, row), axis);
}
