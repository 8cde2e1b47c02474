/* From operators to the nodes of a pure graph.
 *
 * Each assignment to a variable writes a new tensor. Every subgraph takes all the variables after
 * its own inputs, and gives them after its own outputs; control.c passes over those that it leaves
 * alone. An initializer takes none, and gives their first values. */
#include "import/litert/model.h"

typedef struct lister {
    kr_lite_model *model;
    kr_arena *arena;
    kr_flow_graph *graph;
    int *current; /* by variable: the slot that has its value */
} lister;

static int add_like(const lister *l, const kr_lite_variable *variable, const char *suffix)
{
    kr_flow_tensor tensor = variable->like;
    tensor.spec.name = kr_format(l->arena, "%s%s", variable->name, suffix);
    return kr_flow_add_tensor(l->arena, l->graph, tensor);
}

/* What a variable holds if nothing initializes it: the code for 0. */
static int add_zeros(const lister *l, const kr_lite_variable *variable)
{
    int slot = add_like(l, variable, "_initial");
    kr_flow_tensor *tensor = &l->graph->tensors.items[slot];
    const kr_lite_tensor *declared = tensor->declaration;
    if (tensor->spec.refusal)
        return slot;
    kr_shape_check(&(kr_dims){l->arena->ctx}, declared->shape);
    const kr_constant *zero = kr_constant_view(
        l->arena, KR_I32, kr_shape_filled(declared->shape.rank, 1), &declared->encoding.zero, NULL);
    tensor->constant = kr_constant_broadcast(
        l->arena, kr_constant_cast(l->arena, zero, tensor->spec.dtype), declared->shape);
    return slot;
}

static void write_anew(const lister *l, kr_flow_node *node, const kr_lite_variable *variable,
                       const char *suffix)
{
    l->current[variable->index] = add_like(l, variable, suffix);
    KR_PUSH(l->arena, node->writes, l->current[variable->index]);
}

/* The variable that an operand is; or NULL. */
static const kr_lite_variable *variable_at(const lister *l, int slot)
{
    const kr_lite_tensor *tensor = slot == KR_OMITTED ? NULL : kr_lite_declaration(l->graph, slot);
    return tensor && tensor->is_variable ? tensor->variable : NULL;
}

static kr_flow_node node_for(const lister *l, const kr_lite_operator *op)
{
    kr_flow_node node = {op->name, op->name, .definition = op};
    for (int i = 0; i < op->inputs.count; i++) {
        const kr_lite_variable *variable = variable_at(l, op->inputs.items[i]);
        KR_PUSH(l->arena, node.reads, variable ? l->current[variable->index] : op->inputs.items[i]);
    }
    for (int i = 0; i < op->outputs.count; i++)
        KR_PUSH(l->arena, node.writes, op->outputs.items[i]);
    if (op->outputs.count && op->outputs.items[0] != KR_OMITTED)
        node.name = l->graph->tensors.items[op->outputs.items[0]].spec.name;
    for (int i = 0; i < op->callees.count; i++)
        KR_PUSH(l->arena, node.subgraphs, &op->callees.items[i]->flow);
    return node;
}

static void add_operator(const lister *l, const kr_lite_operator *op)
{
    kr_flow_node node = node_for(l, op);
    for (int i = 0; i < op->inputs.count; i++)
        if (variable_at(l, op->inputs.items[i]))
            write_anew(l, &node, variable_at(l, op->inputs.items[i]), "_updated");
    if (op->variable && op->variable->is_used && op->code == KR_TFL_CODE_READ_VARIABLE)
        KR_PUSH(l->arena, node.reads, l->current[op->variable->index]);
    else if (op->variable && op->variable->is_used)
        write_anew(l, &node, op->variable, "_assigned");
    else if (!op->variable && op->code == KR_TFL_CODE_ASSIGN_VARIABLE)
        kr_fail(l->arena->ctx, KR_UNSUPPORTED,
                "the model assigns to a variable that only running it reveals");

    bool initializes = op->code == KR_TFL_CODE_CALL_ONCE;
    for (int i = 0; op->callees.count && i < l->model->variables.count; i++) {
        const kr_lite_variable *variable = l->model->variables.items[i];
        if (!initializes)
            KR_PUSH(l->arena, node.reads, l->current[i]);
        write_anew(l, &node, variable, initializes ? "_initial" : "_passed");
    }
    KR_PUSH(l->arena, l->graph->nodes, node);
}

static void list_callee(kr_lite_model *model, kr_lite_subgraph *graph);

static void add_operators(const lister *l, const kr_lite_subgraph *graph, int first, int end)
{
    for (int i = first; i < end; i++) {
        const kr_lite_operator *op = &graph->operators.items[i];
        if (op->code == KR_TFL_CODE_CALL_ONCE && (i > 0 || graph != l->model->main))
            kr_fail(l->arena->ctx, KR_UNSUPPORTED,
                    "the model has a CALL_ONCE that is not its first operator");
        for (int j = 0; j < op->callees.count; j++)
            list_callee(l->model, op->callees.items[j]);
        add_operator(l, op);
    }
}

static lister lister_for(kr_lite_model *model, kr_lite_subgraph *graph)
{
    kr_arena *arena = &model->flow.ctx->arena;
    return (lister){model, arena, &graph->flow, KR_NEW(arena, int, model->variables.count)};
}

static void list_callee(kr_lite_model *model, kr_lite_subgraph *graph)
{
    if (graph->has_nodes)
        return;
    graph->has_nodes = true;
    lister l = lister_for(model, graph);
    for (int i = 0; i < model->variables.count; i++) {
        const kr_lite_variable *variable = model->variables.items[i];
        l.current[i] = graph->is_initializer ? add_zeros(&l, variable) : add_like(&l, variable, "");
        if (!graph->is_initializer)
            KR_PUSH(l.arena, l.graph->parameters, l.current[i]);
    }
    add_operators(&l, graph, 0, graph->operators.count);
    for (int i = 0; i < model->variables.count; i++)
        KR_PUSH(l.arena, l.graph->results, l.current[i]);
}

/* The state's output. Its node also reads the first value, which the import then notes. */
static void add_next_state(const lister *l, kr_lite_variable *variable, int initial)
{
    kr_lite_operator op = {KR_LITE_NEXT_STATE, "ASSIGN_VARIABLE", .variable = variable};
    kr_flow_node node = {variable->name, op.name,
                         .definition = KR_COPY(l->arena, kr_lite_operator, &op, 1),
                         .is_auxiliary = true};
    KR_PUSH(l->arena, node.reads, l->current[variable->index]);
    KR_PUSH(l->arena, node.reads, initial);
    write_anew(l, &node, variable, "_next");
    KR_PUSH(l->arena, l->graph->nodes, node);
    KR_PUSH(l->arena, l->graph->results, l->current[variable->index]);
}

void kr_lite_list_nodes(kr_lite_model *model)
{
    const kr_lite_subgraph *graph = model->main;
    lister l = lister_for(model, model->main);
    int count = model->variables.count;
    bool has_initializer =
        graph->operators.count && graph->operators.items->code == KR_TFL_CODE_CALL_ONCE;
    add_operators(&l, graph, 0, has_initializer);
    for (int i = 0; i < count && !has_initializer; i++)
        l.current[i] = add_zeros(&l, model->variables.items[i]);

    const int *initial = KR_COPY(l.arena, int, l.current, count);
    for (int i = 0; i < count; i++) {
        if (!model->variables.items[i]->is_assigned)
            continue;
        l.current[i] = add_like(&l, model->variables.items[i], "");
        KR_PUSH(l.arena, l.graph->parameters, l.current[i]);
    }
    add_operators(&l, graph, has_initializer, graph->operators.count);
    for (int i = 0; i < count; i++)
        if (model->variables.items[i]->is_assigned)
            add_next_state(&l, model->variables.items[i], initial[i]);
}
