/* Finding the variables. A resource variable is known by the name in a VAR_HANDLE, and its handle
 * may be passed on to subgraphs. The older recurrent operators have tensors that are variables. */
#include "formats/litert_fields.h"
#include "import/litert/model.h"

static kr_lite_variable *variable_named(kr_lite_model *model, kr_flat_table options)
{
    kr_arena *arena = &model->flow.ctx->arena;
    const char *container = kr_flat_string(options, HANDLE_CONTAINER);
    const char *name = kr_flat_string(options, HANDLE_NAME);
    if (*container)
        name = kr_format(arena, "%s/%s", container, name);
    kr_lite_variable *variable = kr_map_get(&model->variables_by_name, name);
    if (!variable) {
        variable =
            KR_COPY(arena, kr_lite_variable, &(kr_lite_variable){*name ? name : "variable"}, 1);
        kr_map_set(arena, &model->variables_by_name, name, variable);
    }
    return variable;
}

/* NULL if there is no such tensor. */
static kr_lite_tensor *declaration_at(const kr_lite_subgraph *graph, kr_slots slots, int index)
{
    bool is_there = index < slots.count && slots.items[index] != KR_OMITTED;
    return is_there ? kr_lite_declaration(&graph->flow, slots.items[index]) : NULL;
}

/* NULL if it is no handle, or of no known variable. */
static kr_lite_variable *handle_at(const kr_lite_subgraph *graph, kr_slots slots, int index)
{
    const kr_lite_tensor *tensor = declaration_at(graph, slots, index);
    return tensor && tensor->type == KR_TFL_RESOURCE ? tensor->variable : NULL;
}

static void use(kr_lite_model *model, kr_lite_variable *variable, kr_flow_tensor like, bool assigns)
{
    variable->is_assigned |= assigns;
    if (variable->is_used)
        return;
    variable->is_used = true;
    variable->like = like;
    variable->like.constant = NULL;
    variable->index = model->variables.count;
    KR_PUSH(&model->flow.ctx->arena, model->variables, variable);
}

static void visit_access(kr_lite_model *model, const kr_lite_subgraph *graph, kr_lite_operator *op)
{
    bool assigns = op->code == KR_TFL_CODE_ASSIGN_VARIABLE;
    kr_slots slots = assigns ? op->inputs : op->outputs;
    op->variable = declaration_at(graph, slots, assigns) ? handle_at(graph, op->inputs, 0) : NULL;
    if (op->variable && !graph->is_initializer)
        use(model, op->variable, graph->flow.tensors.items[slots.items[assigns]], assigns);
}

/* An operator that kerf does not know may assign to a variable whose handle it gets. So it must not
 * pass for unused, though it has no outputs. */
static void visit_other(const kr_lite_subgraph *graph, kr_lite_operator *op)
{
    for (int i = 0; i < op->inputs.count; i++) {
        kr_lite_variable *variable = handle_at(graph, op->inputs, i);
        if (variable) {
            op->variable = op->variable && op->variable->is_used ? op->variable : variable;
            variable->is_assigned |= !graph->is_initializer;
        }
    }
}

static void visit_variable_tensors(kr_lite_model *model, const kr_lite_subgraph *graph,
                                   const kr_lite_operator *op)
{
    for (int i = 0; i < op->inputs.count; i++) {
        kr_lite_tensor *tensor = declaration_at(graph, op->inputs, i);
        if (!tensor || !tensor->is_variable || tensor->variable)
            continue;
        kr_flow_tensor like = graph->flow.tensors.items[op->inputs.items[i]];
        tensor->variable = KR_COPY(&model->flow.ctx->arena, kr_lite_variable,
                                   &(kr_lite_variable){like.spec.name}, 1);
        use(model, tensor->variable, like, true);
    }
}

static _Noreturn void refuse_choice(const kr_lite_model *model)
{
    kr_fail(model->flow.ctx, KR_UNSUPPORTED,
            "a subgraph works on one variable or another, depending on how it is reached");
}

static void visit(kr_lite_model *model, kr_lite_subgraph *graph);

static void visit_callee(kr_lite_model *model, const kr_lite_subgraph *graph,
                         const kr_lite_operator *op, kr_lite_subgraph *callee)
{
    int first = op->code == KR_TFL_CODE_IF || op->code == KR_TFL_CODE_STABLEHLO_CASE;
    for (int i = 0; i < callee->flow.parameters.count; i++) {
        kr_lite_tensor *parameter = declaration_at(callee, callee->flow.parameters, i);
        kr_lite_variable *given = handle_at(graph, op->inputs, first + i);
        if (parameter->type != KR_TFL_RESOURCE)
            continue;
        if (callee->has_handles && parameter->variable != given)
            refuse_choice(model);
        parameter->variable = given;
    }
    visit(model, callee);
}

/* A loop gives back the handles that it carries. */
static void pass_handles_on(const kr_lite_model *model, const kr_lite_subgraph *graph,
                            const kr_lite_operator *loop)
{
    const kr_lite_subgraph *body = loop->callees.items[1];
    for (int i = 0; i < loop->inputs.count; i++) {
        kr_lite_variable *variable = handle_at(graph, loop->inputs, i);
        if (variable != handle_at(body, body->flow.results, i))
            refuse_choice(model);
        if (variable && declaration_at(graph, loop->outputs, i))
            declaration_at(graph, loop->outputs, i)->variable = variable;
    }
}

static void visit(kr_lite_model *model, kr_lite_subgraph *graph)
{
    if (graph->has_handles)
        return;
    graph->has_handles = true;
    for (int i = 0; i < graph->operators.count; i++) {
        kr_lite_operator *op = &graph->operators.items[i];
        visit_variable_tensors(model, graph, op);
        for (int j = 0; j < op->callees.count; j++)
            visit_callee(model, graph, op, op->callees.items[j]);
        if (op->code == KR_TFL_CODE_VAR_HANDLE && declaration_at(graph, op->outputs, 0))
            declaration_at(graph, op->outputs, 0)->variable = variable_named(model, op->options);
        if (op->code == KR_TFL_CODE_READ_VARIABLE || op->code == KR_TFL_CODE_ASSIGN_VARIABLE)
            visit_access(model, graph, op);
        else if (!op->callees.count)
            visit_other(graph, op);
        if (op->code == KR_TFL_CODE_WHILE)
            pass_handles_on(model, graph, op);
    }
}

void kr_lite_find_variables(kr_lite_model *model)
{
    visit(model, model->main);
}
