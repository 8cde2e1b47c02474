/* From translated nodes to a model that can be written. */
#include <string.h>

#include "targets/onnx/model.h"

enum { MAX_NAMELESS_ELEMENTS = 8 }; /* smaller initializers are shared by unrelated nodes */

typedef struct finisher {
    kr_ox_model *model;
    kr_arena *arena;
    kr_table node_names, tensor_names, initializers;
} finisher;

const char *kr_ox_unique_name(kr_arena *arena, kr_table *taken, const char *name)
{
    const char *unique = name;
    int *repeats = kr_map_get(taken, name);
    while (kr_map_get(taken, unique))
        unique = kr_format(arena, "%s_%d", name, ++*repeats);
    kr_map_set(arena, taken, unique, KR_NEW(arena, int, 1));
    return unique;
}

static void mark_used(kr_ox_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (tensors.items[i])
            tensors.items[i]->is_used = true;
}

static bool is_needed(const kr_ox_node *node)
{
    for (int i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i]->is_used)
            return true;
    return false;
}

static void sweep(kr_ox_graph *graph)
{
    int first_kept = graph->nodes.count;
    mark_used(graph->outputs);
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        kr_ox_node *node = graph->nodes.items[n];
        if (!is_needed(node))
            continue;
        graph->nodes.items[--first_kept] = node;
        mark_used(node->inputs);
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].type == KR_OX_GRAPH)
                sweep(node->attributes.items[i].graph);
    }
    if (first_kept)
        graph->nodes.items += first_kept;
    graph->nodes.capacity = graph->nodes.count -= first_kept;
}

static void name_tensors(finisher *f, kr_ox_tensors tensors, const char *owner, const char *role)
{
    for (int i = 0; i < tensors.count; i++)
        if (!tensors.items[i]->name)
            tensors.items[i]->name = kr_ox_unique_name(
                f->arena, &f->tensor_names, kr_format(f->arena, "%s_%s_%d", owner, role, i));
}

typedef struct content {
    kr_context *ctx;
    const kr_ox_tensor *tensor;
} content;

static bool has_content(const void *item, const void *key)
{
    const content *wanted = key;
    const kr_ox_tensor *a = item, *b = wanted->tensor;
    return a->is_packed == b->is_packed &&
           (kr_constant_same(a->data, b->data) || kr_constant_equal(wanted->ctx, a->data, b->data));
}

static kr_ox_tensor *share(finisher *f, const kr_ox_node *user, int index)
{
    kr_ox_tensor *tensor = user->inputs.items[index];
    if (tensor->name)
        return tensor;
    kr_context *ctx = f->arena->ctx;
    uint64_t hash = kr_constant_hash(ctx, tensor->data);
    kr_ox_tensor *known =
        kr_table_find(&f->initializers, hash, has_content, &(content){ctx, tensor});
    if (known)
        return known;
    const char *name = kr_static_count(tensor->shape) <= MAX_NAMELESS_ELEMENTS
                           ? "constant"
                           : kr_format(f->arena, "%s_input_%d", user->name, index);
    tensor->name = kr_ox_unique_name(f->arena, &f->tensor_names, name);
    kr_table_insert(f->arena, &f->initializers, hash, tensor);
    KR_PUSH(f->arena, f->model->initializers, tensor);
    KR_PUSH(f->arena, f->model->written.constants,
            (kr_written_constant){tensor->data, user->origin, tensor->is_packed});
    return tensor;
}

/* Of the nodes that one source node became, the one with its op has the first claim to its name. */
static const char *name_for(finisher *f, const kr_ox_node *node)
{
    const kr_origin *origin = node->origin;
    if (!origin)
        return node->op;
    return strcmp(origin->op, node->op) == 0 ? origin->name
                                             : kr_format(f->arena, "%s/%s", origin->name, node->op);
}

static void finish_graph(finisher *f, kr_ox_graph *graph)
{
    for (int n = 0; n < graph->nodes.count; n++) {
        kr_ox_node *node = graph->nodes.items[n];
        const kr_ox_tensor *result = node->outputs.items[0];
        node->name =
            kr_ox_unique_name(f->arena, &f->node_names, kr_valid_utf8(f->arena, name_for(f, node)));
        name_tensors(f, node->outputs, node->name, "output");
        for (int i = 0; i < node->inputs.count; i++)
            if (node->inputs.items[i] && node->inputs.items[i]->data)
                node->inputs.items[i] = share(f, node, i);
        f->model->opset = (int)kr_max64(f->model->opset, node->opset);
        KR_PUSH(f->arena, f->model->written.ops,
                (kr_written_op){node->op, node->origin, result->dtype, result->shape,
                                strcmp(node->op, "Transpose") == 0});
        for (int i = 0; i < node->attributes.count; i++) {
            if (node->attributes.items[i].type != KR_OX_GRAPH)
                continue;
            name_tensors(f, node->attributes.items[i].graph->inputs, node->name, "state");
            finish_graph(f, node->attributes.items[i].graph);
        }
    }
}

void kr_ox_finish(kr_ox_model *model)
{
    finisher f = {model, &model->module->ctx->arena};
    kr_ox_graph *main = model->main;
    for (int i = 0; i < main->inputs.count; i++)
        kr_ox_unique_name(f.arena, &f.tensor_names, main->inputs.items[i]->name);
    for (int i = 0; i < main->outputs.count; i++)
        kr_ox_unique_name(f.arena, &f.tensor_names, main->outputs.items[i]->name);
    model->opset = KR_OX_USUAL_OPSET;
    sweep(main);
    finish_graph(&f, main);
}
