#include "ir/graph.h"

#include "ir/label.h"
#include "ir/unique.h"

kr_module *kr_module_new(kr_dims *dims, kr_node_evaluator *evaluate)
{
    kr_module *module = KR_NEW(&dims->ctx->arena, kr_module, 1);
    *module = (kr_module){dims->ctx, dims, .evaluate = evaluate};
    module->main = kr_graph_new(module, NULL);
    return module;
}

kr_module *kr_add_entry(kr_module *module, const char *name)
{
    kr_arena *arena = &module->ctx->arena;
    kr_module *entry = kr_module_new(module->dims, module->evaluate), *last = module;
    entry->entry_name = name;
    entry->rounding = module->rounding;
    entry->label_count = module->label_count;
    for (int i = 0; i < module->origins.count; i++)
        KR_PUSH(arena, entry->origins, module->origins.items[i]);
    while (last->next_entry)
        last = last->next_entry;
    return last->next_entry = entry;
}

void kr_drop_first_entry(kr_module *module)
{
    kr_module second = *module->next_entry;
    second.metadata = module->metadata;
    second.sources = module->sources;
    *module = second;
}

kr_graph *kr_graph_new(kr_module *module, kr_node *owner)
{
    kr_graph *graph = KR_NEW(&module->ctx->arena, kr_graph, 1);
    graph->owner = owner;
    graph->result = kr_node_add(module, graph, &(kr_node){.op = KR_OP_RETURN});
    return graph;
}

kr_origin *kr_origin_new(kr_module *module, const char *name, const char *op)
{
    kr_origin *origin = KR_NEW(&module->ctx->arena, kr_origin, 1);
    *origin = (kr_origin){name, op, module->origins.count};
    KR_PUSH(&module->ctx->arena, module->origins, origin);
    return origin;
}

static void observe(kr_module *module, kr_node *node)
{
    if (module->observer && !node->queued) {
        node->queued = true;
        KR_PUSH(&module->ctx->arena, *module->observer, node);
    }
}

static void link_input(kr_node *node, int index, kr_value *value)
{
    kr_use *use = &node->uses[index];
    *use = (kr_use){node, NULL, value->uses};
    if (value->uses)
        value->uses->previous = use;
    value->uses = use;
    value->use_count++;
    node->inputs[index] = value;
}

static void unlink_input(kr_node *node, int index)
{
    kr_value *value = node->inputs[index];
    kr_use *use = &node->uses[index];
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    if (use->next)
        use->next->previous = use->previous;
    value->use_count--;
}

/* Losing a use may leave a value dead, or private to a user that a rule can now rewrite. */
static void release_input(kr_module *module, kr_node *node, int index)
{
    kr_value *value = node->inputs[index];
    unlink_input(node, index);
    if (value->use_count < 2)
        observe(module, value->uses ? value->uses->user : value->node);
}

static void reserve_inputs(kr_module *module, kr_node *node, int capacity)
{
    for (int i = 0; i < node->input_count; i++)
        unlink_input(node, i);
    kr_value **old = node->inputs;
    node->inputs = KR_NEW(&module->ctx->arena, kr_value *, capacity);
    node->uses = KR_NEW(&module->ctx->arena, kr_use, capacity);
    node->input_capacity = capacity;
    for (int i = 0; i < node->input_count; i++)
        link_input(node, i, old[i]);
}

static void define_outputs(kr_module *module, kr_node *node, kr_value *outputs,
                           const kr_value *types, int count)
{
    node->outputs = outputs;
    node->output_count = count;
    for (int i = 0; i < count; i++)
        outputs[i] = (kr_value){types[i].dtype, types[i].shape, node, module->value_count++};
}

kr_node *kr_node_add(kr_module *module, kr_graph *graph, const kr_node *draft)
{
    /* In this order, all that a traversal reads of the four lies together. */
    kr_arena *arena = &module->ctx->arena;
    kr_use *uses = KR_NEW(arena, kr_use, draft->input_count);
    kr_value *outputs = KR_NEW(arena, kr_value, draft->output_count);
    kr_value **inputs = KR_NEW(arena, kr_value *, draft->input_count);
    kr_node *node = KR_NEW(arena, kr_node, 1);
    node->op = draft->op;
    node->id = module->node_count++;
    node->graph = graph;
    node->inputs = inputs;
    node->uses = uses;
    node->input_capacity = draft->input_count;
    node->origin = draft->origin;
    node->reason = draft->reason;
    node->attrs = draft->attrs;
    for (int i = 0; i < draft->input_count; i++)
        link_input(node, node->input_count++, draft->inputs[i]);
    define_outputs(module, node, outputs, draft->outputs, draft->output_count);
    KR_PUSH(arena, graph->nodes, node);
    observe(module, node);
    return node;
}

void kr_node_set_outputs(kr_module *module, kr_node *node, const kr_value *types, int count)
{
    define_outputs(module, node, KR_NEW(&module->ctx->arena, kr_value, count), types, count);
}

void kr_node_append_input(kr_module *module, kr_node *node, kr_value *value)
{
    if (node->input_count == node->input_capacity)
        reserve_inputs(module, node, 2 * node->input_capacity + 1);
    link_input(node, node->input_count++, value);
}

void kr_node_set_input(kr_module *module, kr_node *node, int index, kr_value *value)
{
    kr_unique_remove(module, node);
    node->changed = true;
    release_input(module, node, index);
    link_input(node, index, value);
    observe(module, node);
}

void kr_node_remove(kr_module *module, kr_node *node)
{
    kr_unique_remove(module, node);
    for (int i = 0; i < node->input_count; i++)
        release_input(module, node, i);
    node->graph = NULL;
}

void kr_replace_uses(kr_module *module, kr_value *old, kr_value *replacement)
{
    replacement->classes |= old->classes;
    replacement->observed |= old->observed;
    kr_hand_on_labels(module, old, replacement);
    while (old != replacement && old->uses)
        kr_node_set_input(module, old->uses->user, kr_use_index(old->uses), replacement);
}

bool kr_node_is_dead(const kr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i].uses)
            return false;
    return node->op != KR_OP_PARAMETER && node->op != KR_OP_RETURN && node->op != KR_OP_BIND;
}
