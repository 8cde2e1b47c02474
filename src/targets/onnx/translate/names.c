/* Names for the nodes, tensors and initializers. */
#include <string.h>

#include "targets/onnx/translate/translate.h"

enum { MAX_NAMELESS_ELEMENTS = 8 }; /* smaller initializers are shared by unrelated nodes */

typedef struct namer {
    kr_out_model *model;
    kr_arena *arena;
    kr_table node_names, tensor_names;
} namer;

static void name_tensors(namer *n, kr_out_tensors tensors, const char *owner, const char *role)
{
    for (int i = 0; i < tensors.count; i++)
        if (!tensors.items[i]->name)
            tensors.items[i]->name = kr_unique_name(
                n->arena, &n->tensor_names, kr_format(n->arena, "%s_%s_%d", owner, role, i));
}

static kr_out_tensor *initializer_for(namer *n, const kr_out_op *user, int index)
{
    kr_out_tensor *tensor = user->inputs.items[index];
    if (tensor->name)
        return tensor;
    tensor->origin = user->node->origin;
    tensor = kr_out_store(n->model, tensor)->tensor;
    if (!tensor->name)
        tensor->name = kr_unique_name(n->arena, &n->tensor_names,
                                      kr_static_count(tensor->shape) <= MAX_NAMELESS_ELEMENTS
                                          ? "constant"
                                          : kr_format(n->arena, "%s_input_%d", user->name, index));
    return tensor;
}

/* Of the nodes that one source node became, the one with its op has the first claim to its name. */
static const char *name_for(namer *n, const kr_out_op *op)
{
    const kr_origin *origin = op->node->origin;
    if (!origin)
        return op->type;
    return strcmp(origin->op, op->type) == 0 ? origin->name
                                             : kr_format(n->arena, "%s/%s", origin->name, op->type);
}

static void name_graph(namer *n, const kr_out_graph *graph)
{
    for (int at = 0; at < graph->ops.count; at++) {
        kr_out_op *op = graph->ops.items[at];
        op->name =
            kr_unique_name(n->arena, &n->node_names, kr_valid_utf8(n->arena, name_for(n, op)));
        name_tensors(n, op->outputs, op->name, "output");
        for (int i = 0; i < op->inputs.count; i++)
            if (op->inputs.items[i] && op->inputs.items[i]->data)
                op->inputs.items[i] = initializer_for(n, op, i);
        for (int r = 0; r < 2 && op->regions[r]; r++) {
            name_tensors(n, op->regions[r]->inputs, op->name, "state");
            name_graph(n, op->regions[r]);
        }
    }
}

void kr_onnx_assign_names(kr_out_model *model)
{
    namer n = {model, &model->module->ctx->arena};
    const kr_out_graph *main = model->main;
    for (int i = 0; i < main->inputs.count; i++)
        kr_unique_name(n.arena, &n.tensor_names, main->inputs.items[i]->name);
    for (int i = 0; i < main->outputs.count; i++)
        kr_unique_name(n.arena, &n.tensor_names, main->outputs.items[i]->name);
    name_graph(&n, main);
}
