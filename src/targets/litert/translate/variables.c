/* States as resource variables. The main graph reads them all first and assigns them all
 * last, and a subgraph that CALL_ONCE runs gives them their first values. */
#include "targets/common/states.h"
#include "targets/litert/translate/translate.h"

static kr_out_tensor *add_handle(kr_emitter *e, const kr_state *state)
{
    kr_out_tensor *handle =
        kr_tfl_add(e, KR_TFL_VAR_HANDLE, (kr_out_tensors){0}, KR_TFL_OPTIONS({0}, KR_FB_REFERENCE),
                   kr_new_tensor(e, KR_I32, KR_SCALAR));
    kr_last_op(e)->name = state->input;
    return handle;
}

void kr_tfl_add_variables(kr_emitter *e)
{
    const kr_module *module = e->model->module;
    kr_out_graph *graph = e->graph;
    kr_out_graph old = *graph;
    kr_emitter *initializer = NULL;
    kr_out_tensors assignments = {0}; /* a handle and a value for each */
    for (int i = 0; i < module->states.count; i++) {
        const kr_state *state = &module->states.items[i];
        if (!state->is_variable)
            continue;
        if (!initializer) {
            graph->ops.items = NULL;
            graph->ops.count = graph->ops.capacity = 0;
            kr_tfl_add(e, KR_TFL_CALL_ONCE, (kr_out_tensors){0},
                       KR_TFL_OPTIONS(KR_FB_INT(e->model->graphs.count)), NULL);
            initializer = kr_begin_region(e);
            initializer->node = e->node;
        }
        kr_out_tensor *handle = add_handle(e, state),
                      *value = kr_take_port(&graph->inputs, state->input);
        kr_tfl_add(e, KR_TFL_READ_VARIABLE, KR_TENSORS(handle), NULL, value);
        KR_PUSH(e->arena, assignments, handle);
        kr_out_tensor *next = kr_take_port(&graph->outputs, state->output);
        KR_PUSH(e->arena, assignments, next);

        kr_out_tensor *initial = kr_emit_constant(initializer, kr_initial_state(module, state));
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
