/* States as resource variables. An entry reads its own first and assigns them last. One subgraph,
 * which CALL_ONCE runs once for the whole file, gives them all their first values. */
#include "ir/print.h"
#include "targets/common/states.h"
#include "targets/litert/translate/translate.h"

static kr_out_tensor *add_handle(kr_emitter *e, const char *name)
{
    kr_out_tensor *handle =
        kr_tfl_add(e, KR_TFL_VAR_HANDLE, (kr_out_tensors){0}, KR_TFL_OPTIONS({0}, KR_FB_REFERENCE),
                   kr_new_tensor(e, KR_I32, KR_SCALAR));
    kr_last_op(e)->name = name;
    return handle;
}

void kr_tfl_add_variables(kr_emitter *e)
{
    const kr_module *module = e->model->module;
    kr_tfl_variables *variables = &((kr_tfl_model *)e->model->detail)->variables;
    kr_out_graph *graph = e->graph;
    kr_out_graph old = *graph;
    kr_out_tensors assignments = {0}; /* a handle and a value for each */
    for (int i = 0; i < module->states.count; i++) {
        const kr_state *state = &module->states.items[i];
        if (!state->is_variable)
            continue;
        if (!variables->count) {
            graph->ops.items = NULL;
            graph->ops.count = graph->ops.capacity = 0;
            kr_tfl_add(e, KR_TFL_CALL_ONCE, (kr_out_tensors){0}, KR_TFL_OPTIONS(KR_FB_INT(0)),
                       NULL);
        }
        const char *name = module->state_scope
                               ? kr_format(e->arena, "%s/%s", module->state_scope, state->input)
                               : state->input;
        kr_out_tensor *handle = add_handle(e, name);
        kr_out_tensor *value = kr_take_port(&graph->inputs, state->input);
        kr_out_tensor *next = kr_take_port(&graph->outputs, state->output);
        kr_tfl_add(e, KR_TFL_READ_VARIABLE, KR_TENSORS(handle), NULL, value);
        KR_PUSH(e->arena, assignments, handle);
        KR_PUSH(e->arena, assignments, next);
        KR_PUSH(e->arena, *variables,
                (kr_tfl_variable){name, kr_initial_state(module, state), value->detail});
    }
    for (int i = 0; variables->count && i < old.ops.count; i++)
        KR_PUSH(e->arena, graph->ops, old.ops.items[i]);
    for (int i = 0; i < assignments.count; i += 2)
        kr_tfl_add(e, KR_TFL_ASSIGN_VARIABLE, (kr_out_tensors){&assignments.items[i], 2}, NULL,
                   NULL);
}

static void require_alike(kr_dims *dims, const kr_tfl_variable *a, const kr_tfl_variable *b)
{
    kr_context *ctx = dims->ctx;
    const kr_tfl_quantization *p = a->quantization, *q = b->quantization;
    const char *name = kr_printable(&ctx->arena, a->name);
    if (!p != !q || (p && (*p->scales != *q->scales || *p->zeros != *q->zeros)))
        kr_fail(ctx, KR_UNSUPPORTED,
                "entries share the state \"%s\", but quantize it differently\n"
                "leave out --integer-only, or convert each on its own",
                name);
    if (!kr_constant_equal(ctx, a->initial, b->initial))
        kr_fail(ctx, KR_UNSUPPORTED,
                "entries share the state \"%s\", which is %s in one and %s in another\n"
                "give it one size, or convert each on its own",
                name, kr_type_text(dims, a->initial->dtype, a->initial->shape),
                kr_type_text(dims, b->initial->dtype, b->initial->shape));
}

kr_out_graph *kr_tfl_initializer(const kr_out_model *first)
{
    kr_emitter *e = NULL;
    kr_table known = {0};
    for (const kr_out_model *entry = first; entry; entry = entry->next_entry) {
        kr_tfl_variables own = ((const kr_tfl_model *)entry->detail)->variables;
        for (kr_tfl_variable *v = own.items; own.count--; v++) {
            e = e ? e : kr_begin_model(first->module, first->dialect);
            e->model->detail = first->detail;
            if (kr_map_get(&known, v->name)) {
                require_alike(first->module->dims, kr_map_get(&known, v->name), v);
                continue;
            }
            kr_map_set(e->arena, &known, v->name, v);
            kr_out_tensor *initial = kr_emit_constant(e, v->initial);
            initial->detail = v->quantization;
            kr_tfl_add(e, KR_TFL_ASSIGN_VARIABLE, KR_TENSORS(add_handle(e, v->name), initial), NULL,
                       NULL);
        }
    }
    return e ? e->graph : NULL;
}
