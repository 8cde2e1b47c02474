/* A GraphDef whose inputs and outputs are nodes with the source's names, where those are valid. */
#include <string.h>

#include "targets/saved_model/file/file.h"

static const char *source_name(const kr_module *module, int port)
{
    int inputs = module->input_names.count;
    return port < inputs ? module->input_names.items[port]
                         : module->output_names.items[port - inputs];
}

/* For the inputs and then the outputs. Valid names go first, so that no mended one takes theirs. */
static const char **claim_node_names(kr_tf_encoder *encoder, const kr_module *module)
{
    int count = module->input_names.count + module->output_names.count;
    const char **names = KR_NEW(encoder->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        const char *name = source_name(module, i);
        if (strcmp(kr_tf_valid_name(encoder->arena, name), name) == 0 &&
            !kr_map_get(&encoder->node_names, name))
            names[i] = kr_tf_claim_name(encoder, name);
    }
    for (int i = 0; i < count; i++) {
        if (names[i])
            continue;
        names[i] = kr_tf_claim_name(encoder, source_name(module, i));
        kr_notify(module->ctx, "the %s \"%s\" is the node \"%s\" in the graph",
                  i < module->input_names.count ? "input" : "output",
                  kr_printable(encoder->arena, source_name(module, i)), names[i]);
    }
    return names;
}

void kr_tf_build_frozen(kr_out_model *model, kr_pb *graph_def)
{
    kr_tf_encoder encoder = kr_tf_begin_graph_def(model, graph_def);
    kr_tf_add_top_graph(&encoder, model->main, claim_node_names(&encoder, model->module));
}
