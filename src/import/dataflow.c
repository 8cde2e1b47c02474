/* The reader's side of a list of nodes: names, the selection and the counts. */
#include "import/dataflow.h"

#include "import/dataflow_build.h"

int kr_flow_add_tensor(kr_arena *arena, kr_flow_graph *graph, kr_flow_tensor tensor)
{
    KR_PUSH(arena, graph->tensors, tensor);
    return graph->tensors.count - 1;
}

int kr_flow_slot(const kr_flow_model *model, const char *name)
{
    const int *slot = kr_map_get(&model->slots, name);
    return slot ? *slot : KR_OMITTED;
}

static kr_tensor_spec find(kr_model *base, const char *option, const char *name)
{
    const kr_flow_model *model = (const kr_flow_model *)base;
    int slot = kr_flow_slot(model, name);
    if (slot == KR_OMITTED)
        kr_refuse_tensor_name(model->ctx, option, name, model->names);
    kr_tensor_spec spec = model->graphs.items[0]->tensors.items[slot].spec;
    spec.name = name;
    return spec;
}

static void mark_needed(kr_flow_graph *graph, kr_slots slots)
{
    for (int i = 0; i < slots.count; i++)
        if (slots.items[i] != KR_OMITTED)
            graph->tensors.items[slots.items[i]].is_needed = true;
}

/* `is_cut` may be NULL. */
static void mark_live(kr_flow_graph *graph, kr_slots results, const bool *is_cut)
{
    for (int slot = 0; slot < graph->tensors.count; slot++)
        graph->tensors.items[slot].is_needed = false;
    mark_needed(graph, results);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        kr_flow_node *node = &graph->nodes.items[i];
        node->is_live = false;
        for (int j = 0; j < node->writes.count; j++) {
            int slot = node->writes.items[j];
            node->is_live |= slot != KR_OMITTED && graph->tensors.items[slot].is_needed &&
                             !(is_cut && is_cut[slot]);
        }
        if (node->is_live)
            mark_needed(graph, node->reads);
    }
}

static void select_nodes(kr_model *base, kr_names cuts, kr_names outputs)
{
    kr_flow_model *model = (kr_flow_model *)base;
    kr_arena *arena = &model->ctx->arena;
    kr_flow_graph *graph = model->graphs.items[0];
    model->is_cut = KR_NEW(arena, bool, graph->tensors.count);
    for (int i = 0; i < cuts.count; i++)
        model->is_cut[kr_flow_slot(model, cuts.items[i])] = true;
    kr_slots results = {0};
    for (int i = 0; i < outputs.count; i++)
        KR_PUSH(arena, results, kr_flow_slot(model, outputs.items[i]));
    model->selected = outputs;
    mark_live(graph, results, model->is_cut);
}

static bool needs(const kr_model *base, const char *input)
{
    const kr_flow_model *model = (const kr_flow_model *)base;
    int slot = kr_flow_slot(model, input);
    return slot != KR_OMITTED && model->graphs.items[0]->tensors.items[slot].is_needed;
}

static void describe(const kr_model *base, bool is_cut, kr_import *import)
{
    const kr_flow_model *model = (const kr_flow_model *)base;
    kr_arena *arena = &model->ctx->arena;
    import->producer = model->producer;
    kr_table places = {0}, counted = {0};
    for (int g = 0; g < model->graphs.count; g++) {
        const kr_flow_graph *graph = model->graphs.items[g];
        for (int i = 0; i < graph->tensors.count; i++) {
            const kr_constant *c = graph->tensors.items[i].constant;
            if (!c || !graph->tensors.items[i].is_needed)
                continue;
            /* Tied weights count once. */
            const void *place = c->bytes ? (const void *)c->bytes : c;
            const kr_constant *earlier = kr_pointer_map_get(&counted, place);
            if (earlier && kr_constant_size(earlier) >= kr_constant_size(c))
                continue;
            kr_pointer_map_set(arena, &counted, place, (void *)c);
            kr_count_parameters(import, c, graph->tensors.items[i].role);
        }
        for (int i = 0; i < graph->nodes.count; i++) {
            const kr_flow_node *node = &graph->nodes.items[i];
            if (!node->is_auxiliary && (node->is_live || !is_cut))
                kr_count_op(import, &places, node->op);
        }
    }
}

static const kr_reader reader = {find, select_nodes, needs, kr_flow_build, describe};

/* ---- Opening ---- */

static void visit_slots(kr_context *ctx, const kr_flow_graph *graph, bool *is_written,
                        kr_slots slots, bool writes)
{
    for (int i = 0; i < slots.count; i++) {
        int slot = slots.items[i];
        if (slot == KR_OMITTED)
            continue;
        if (slot < 0 || slot >= graph->tensors.count)
            kr_fail(ctx, KR_INVALID_MODEL, "the model names tensor %d, but has only %d", slot,
                    graph->tensors.count);
        const kr_flow_tensor *tensor = &graph->tensors.items[slot];
        if (writes ? is_written[slot] || tensor->constant
                   : !is_written[slot] && !tensor->constant && !tensor->spec.refusal)
            kr_fail(ctx, KR_INVALID_MODEL, "the tensor \"%s\" is %s",
                    kr_printable(&ctx->arena, tensor->spec.name),
                    writes ? "written twice" : "read before anything writes it");
        is_written[slot] |= writes;
    }
}

static void require_none_omitted(kr_context *ctx, kr_slots slots)
{
    for (int i = 0; i < slots.count; i++)
        if (slots.items[i] == KR_OMITTED)
            kr_fail(ctx, KR_INVALID_MODEL, "one of a graph's inputs or outputs is missing");
}

static void check_graph(kr_context *ctx, const kr_flow_graph *graph)
{
    bool *is_written = KR_NEW(&ctx->arena, bool, graph->tensors.count);
    require_none_omitted(ctx, graph->parameters);
    require_none_omitted(ctx, graph->results);
    visit_slots(ctx, graph, is_written, graph->parameters, true);
    for (int i = 0; i < graph->nodes.count; i++) {
        visit_slots(ctx, graph, is_written, graph->nodes.items[i].reads, false);
        visit_slots(ctx, graph, is_written, graph->nodes.items[i].writes, true);
    }
    visit_slots(ctx, graph, is_written, graph->results, false);
}

/* Returns the name, with a number after it if another tensor has it. */
static const char *claim_name(kr_flow_model *model, const char *wanted, int slot, int number)
{
    kr_arena *arena = &model->ctx->arena;
    const char *name = wanted;
    while (kr_flow_slot(model, name) != KR_OMITTED && kr_flow_slot(model, name) != slot)
        name = kr_format(arena, "%s_%d", name, number);
    if (kr_flow_slot(model, name) == KR_OMITTED) {
        kr_map_set(arena, &model->slots, name, KR_COPY(arena, int, &slot, 1));
        KR_PUSH(arena, model->names, name);
    }
    return name;
}

kr_model *kr_flow_open(kr_flow_model *model, kr_names outputs)
{
    kr_arena *arena = &model->ctx->arena;
    for (int g = 0; g < model->graphs.count; g++) {
        kr_flow_graph *graph = model->graphs.items[g];
        check_graph(model->ctx, graph);
        mark_live(graph, graph->results, NULL);
    }
    kr_flow_graph *graph = model->graphs.items[0];
    if (!graph->results.count)
        kr_fail(model->ctx, KR_INVALID_MODEL, "the model has no outputs");

    /* The interface has the first claim on a name. */
    for (int i = 0; i < graph->parameters.count; i++) {
        int slot = graph->parameters.items[i];
        kr_tensor_spec *spec = &graph->tensors.items[slot].spec;
        spec->name = claim_name(model, spec->name, slot, i);
        KR_PUSH(arena, model->base.inputs, *spec);
    }
    for (int i = 0; i < graph->results.count; i++)
        KR_PUSH(arena, model->base.outputs,
                claim_name(model, outputs.items[i], graph->results.items[i], i));
    for (int slot = 0; slot < graph->tensors.count; slot++) {
        kr_tensor_spec *spec = &graph->tensors.items[slot].spec;
        spec->name = claim_name(model, spec->name, slot, slot);
    }
    model->base.reader = &reader;
    return &model->base;
}
