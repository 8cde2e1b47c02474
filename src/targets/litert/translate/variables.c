/* A source's states as resource variables. The main graph reads them all first and assigns them all
 * last, and a subgraph that CALL_ONCE runs gives them their first values. */
#include <string.h>

#include "ir/source_interface.h"
#include "targets/litert/translate/translate.h"

static kr_out_tensor *add_handle(kr_emitter *e, const kr_state *state)
{
    kr_out_tensor *handle =
        kr_tfl_add(e, KR_TFL_VAR_HANDLE, (kr_out_tensors){0}, KR_TFL_OPTIONS({0}, KR_FB_REFERENCE),
                   kr_new_tensor(e, KR_I32, KR_SCALAR));
    kr_last_op(e)->name = state->input;
    return handle;
}

static void remove_at(kr_out_tensors *list, int index)
{
    for (list->count--; index < list->count; index++)
        list->items[index] = list->items[index + 1];
}

/* The last of that name, since the states follow the model's own ports. */
static kr_out_tensor *take_port(kr_out_tensors *ports, const char *name)
{
    int index = ports->count - 1;
    while (strcmp(ports->items[index]->name, name) != 0)
        index--;
    kr_out_tensor *port = ports->items[index];
    remove_at(ports, index);
    return port;
}

void kr_tfl_add_variables(kr_emitter *e)
{
    const kr_source_interface *source = e->model->module->source_interface;
    kr_out_graph *graph = e->graph;
    kr_out_graph old = *graph;
    kr_emitter *initializer = NULL;
    kr_out_tensors assignments = {0}; /* a handle and a value for each */
    for (int i = 0; source && i < source->states.count; i++) {
        kr_state *state = &source->states.items[i];
        if (!state->is_intact || kr_shape_is_empty(state->initial->shape))
            continue;
        if (!initializer) {
            graph->ops.items = NULL;
            graph->ops.count = graph->ops.capacity = 0;
            kr_tfl_add(e, KR_TFL_CALL_ONCE, (kr_out_tensors){0},
                       KR_TFL_OPTIONS(KR_FB_INT(e->model->graphs.count)), NULL);
            initializer = kr_begin_region(e);
            initializer->node = e->node;
        }
        state->is_variable = true;
        kr_out_tensor *handle = add_handle(e, state),
                      *value = take_port(&graph->inputs, state->input);
        kr_tfl_add(e, KR_TFL_READ_VARIABLE, KR_TENSORS(handle), NULL, value);
        KR_PUSH(e->arena, assignments, handle);
        kr_out_tensor *next = take_port(&graph->outputs, state->output);
        KR_PUSH(e->arena, assignments, next);

        kr_out_tensor *initial = kr_emit_constant(initializer, state->initial);
        initial->detail = value->detail;
        kr_tfl_add(initializer, KR_TFL_ASSIGN_VARIABLE,
                   KR_TENSORS(add_handle(initializer, state), initial), NULL, NULL);
    }
    for (int i = 0; initializer && i < old.ops.count; i++)
        KR_PUSH(e->arena, graph->ops, old.ops.items[i]);
    for (int i = 0; i < assignments.count; i += 2)
        kr_tfl_add(e, KR_TFL_ASSIGN_VARIABLE, (kr_out_tensors){&assignments.items[i], 2}, NULL,
                   NULL);
}
