/* A GraphDef whose inputs and outputs are nodes with the source's names, where those are valid. */
#include <string.h>

#include "targets/saved_model/files.h"

#define SOURCE_NAME "_user_specified_name"

kr_tf_tensors kr_tf_add_placeholders(kr_tf_graph *g, const char *const *names)
{
    const kr_module *module = g->model->builder.module;
    kr_tf_tensors inputs = {0};
    for (int i = 0; i < module->input_names.count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        KR_PUSH(g->arena, inputs,
                kr_tf_add_named(g, names[i], KR_TF_Placeholder, (kr_tf_tensors){0}, input->dtype,
                                input->shape));
        kr_tf_set_type(g, "dtype", input->dtype);
        kr_tf_set_shape(g, "shape", input->shape);
        kr_tf_set_string(g, SOURCE_NAME, module->input_names.items[i]);
    }
    return inputs;
}

static const char *source_name(const kr_module *module, int port)
{
    int inputs = module->input_names.count;
    return port < inputs ? module->input_names.items[port]
                         : module->output_names.items[port - inputs];
}

/* For the inputs and then the outputs. Valid names go first, so that no mended one takes theirs. */
static const char **claim_node_names(kr_tf_graph *g, const kr_module *module)
{
    int count = module->input_names.count + module->output_names.count;
    const char **names = KR_NEW(g->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        const char *name = source_name(module, i);
        if (strcmp(kr_tf_valid_name(g->arena, name), name) == 0 &&
            !kr_map_get(&g->model->node_names, name))
            names[i] = kr_tf_claim_name(g, name);
    }
    for (int i = 0; i < count; i++) {
        if (names[i])
            continue;
        names[i] = kr_tf_claim_name(g, source_name(module, i));
        kr_notify(module->ctx, "the %s \"%s\" is the node \"%s\" in the graph",
                  i < module->input_names.count ? "input" : "output",
                  kr_printable(g->arena, source_name(module, i)), names[i]);
    }
    return names;
}

kr_written kr_tf_build_frozen(kr_module *module, kr_pb *graph_def)
{
    kr_tf_graph *g = kr_tf_begin_model(module, graph_def);
    const char **names = claim_node_names(g, module);
    kr_tf_tensors inputs = kr_tf_add_placeholders(g, names);
    kr_tf_tensors results = kr_tf_emit_graph(g, module->main, inputs);
    for (int i = 0; i < results.count; i++) {
        kr_tf_tensor result = kr_tf_at(g, results.items[i]);
        kr_tf_add_named(g, names[inputs.count + i], KR_TF_Identity, KR_TF_LIST(results.items[i]),
                        result.dtype, result.shape);
        kr_tf_set_string(g, SOURCE_NAME, module->output_names.items[i]);
        kr_tf_set_shapes_of(g, "_output_shapes", KR_TF_LIST(results.items[i]));
    }
    return g->model->written;
}
