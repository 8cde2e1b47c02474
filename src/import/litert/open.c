/* Opening a .tflite file: choosing its signature, and noting its interface. */
#include <string.h>

#include "formats/litert_fields.h"
#include "import/litert.h"
#include "import/litert/model.h"

bool kr_is_litert(const kr_mapping *file)
{
    return file->size >= 8 && memcmp(file->bytes + 4, KR_TFL_IDENTIFIER, 4) == 0;
}

static bool has_variables(const kr_lite_model *model)
{
    for (int i = 0; i < model->codes.count; i++)
        if (kr_flat_int(kr_flat_table_at(model->codes, i), CODE_FULL, KR_I32, 0) ==
            KR_TFL_CODE_VAR_HANDLE)
            return true;
    return false;
}

/* It is absent if the file has none. */
static kr_flat_table choose_signature(kr_lite_model *model, const kr_import_options *options)
{
    const char *wanted = options->signature;
    kr_context *ctx = model->flow.ctx;
    kr_flat_vector signatures = kr_flat_tables(model->root, MODEL_SIGNATURES);
    kr_names keys = {0};
    for (int i = 0; i < signatures.count; i++)
        KR_PUSH(&ctx->arena, keys, kr_flat_string(kr_flat_table_at(signatures, i), SIGNATURE_KEY));
    if (wanted && !kr_has_name(keys, wanted))
        kr_fail(ctx, KR_BAD_USAGE, "--signature: the model has no signature \"%s\"; it has: %s",
                kr_printable(&ctx->arena, wanted), kr_names_text(&ctx->arena, keys));
    model->interface.shares_variables = keys.count > 1 && has_variables(model);
    if (!wanted && keys.count > 1 && options->takes_all_signatures &&
        !model->interface.shares_variables)
        model->interface.later_signatures = (kr_names){keys.items + 1, keys.count - 1};
    else if (!wanted && keys.count > 1)
        kr_fail(ctx, KR_UNSUPPORTED,
                "the model has %d signatures: %s\nchoose one with --signature NAME", keys.count,
                kr_names_text(&ctx->arena, keys));
    if (!keys.count)
        return (kr_flat_table){&model->file};
    return kr_flat_table_at(signatures, wanted ? kr_name_index(keys, wanted) : 0);
}

/* The ports have no names yet. An output that is listed twice takes the entries in turn. */
static kr_source_ports read_ports(const kr_lite_model *model, kr_slots slots,
                                  kr_flat_vector entries)
{
    kr_arena *arena = &model->flow.ctx->arena;
    const kr_flow_graph *graph = &model->main->flow;
    kr_source_ports ports = {0};
    int *first = KR_NEW(arena, int, graph->tensors.count),
        *next = KR_NEW(arena, int, entries.count);
    for (int i = entries.count - 1; i >= 0; i--) { /* both count from 1 */
        int64_t slot = kr_flat_int(kr_flat_table_at(entries, i), NAMED_INDEX, KR_U32, 0);
        if (slot >= graph->tensors.count)
            kr_flat_refuse(&model->file, "its signature names a tensor that it lacks");
        next[i] = first[slot];
        first[slot] = i + 1;
    }
    for (int i = 0; i < slots.count; i++) {
        int slot = slots.items[i];
        const kr_tensor_spec *spec = &graph->tensors.items[slot].spec;
        const kr_lite_tensor *declared = kr_lite_declaration(graph, slot);
        kr_source_port port = {
            .place = first[slot] - 1, spec->dtype, declared->shape, .encoding = declared->encoding};
        for (int axis = 0; axis < spec->rank; axis++)
            port.dynamic |= spec->symbols[axis] ? KR_AXIS(axis) : 0;
        if (port.place >= 0) {
            port.alias = kr_flat_string(kr_flat_table_at(entries, port.place), NAMED_NAME);
            first[slot] = next[port.place];
        }
        if (declared->type == KR_TFL_COMPLEX64)
            kr_notify(
                model->flow.ctx,
                "the complex tensor \"%s\" becomes float32, with a last axis for its two parts",
                kr_printable(arena, spec->name));
        KR_PUSH(arena, ports, port);
    }
    return ports;
}

/* The model's own ports come first, and then those of the states. */
static void name_ports(kr_lite_model *model)
{
    kr_arena *arena = &model->flow.ctx->arena;
    kr_model *base = &model->flow.base;
    kr_source_interface *interface = &model->interface;
    int input = 0, output = 0;
    for (; input < interface->inputs.count; input++)
        interface->inputs.items[input].name = base->inputs.items[input].name;
    for (; output < interface->outputs.count; output++)
        interface->outputs.items[output].name = base->outputs.items[output];
    base->states.items = KR_NEW(arena, kr_state, model->variables.count);
    for (int i = 0; i < model->variables.count; i++) {
        kr_lite_variable *variable = model->variables.items[i];
        const kr_lite_tensor *declared = variable->like.declaration;
        if (!variable->is_assigned)
            continue;
        variable->state = &base->states.items[base->states.count++];
        *variable->state =
            (kr_state){base->inputs.items[input++].name, base->outputs.items[output++],
                       .encoding = declared->encoding};
    }
}

static void refuse_odd_inputs(kr_arena *arena, kr_flow_graph *graph)
{
    for (int i = 0; i < graph->parameters.count; i++) {
        kr_flow_tensor *input = &graph->tensors.items[graph->parameters.items[i]];
        int type = ((const kr_lite_tensor *)input->declaration)->type;
        if (!input->spec.refusal && type != KR_TFL_COMPLEX64 &&
            kr_tfl_dtype_of(type) == KR_DTYPE_COUNT)
            input->spec.refusal = kr_format(
                arena, "the input \"%s\" is a handle, or has elements of less than a byte",
                kr_printable(arena, input->spec.name));
    }
}

kr_model *kr_open_litert(kr_context *ctx, const char *path, const kr_mapping *file,
                         const kr_import_options *options)
{
    kr_arena *arena = &ctx->arena;
    kr_lite_model *model = KR_NEW(arena, kr_lite_model, 1);
    model->flow =
        (kr_flow_model){{.format = "LiteRT", .interface = &model->interface}, ctx, &kr_lite_reader};
    KR_PUSH(arena, model->flow.base.files, file);
    model->file = (kr_flat_file){ctx, file, path};
    model->root = kr_flat_root(&model->file);
    int64_t version = kr_flat_int(model->root, MODEL_VERSION, KR_U32, 0);
    if (version != KR_TFL_SCHEMA_VERSION)
        kr_fail(ctx, KR_UNSUPPORTED,
                "cannot read %s: its format has version %lld, and kerf knows only %d",
                kr_printable(arena, path), (long long)version, KR_TFL_SCHEMA_VERSION);
    model->flow.producer = kr_flat_string(model->root, MODEL_DESCRIPTION);
    model->buffers = kr_flat_tables(model->root, MODEL_BUFFERS);
    model->codes = kr_flat_tables(model->root, MODEL_CODES);
    model->subgraph_tables = kr_flat_tables(model->root, MODEL_SUBGRAPHS);
    model->subgraphs = KR_NEW(arena, kr_lite_subgraph *, model->subgraph_tables.count);

    kr_flat_table chosen = choose_signature(model, options);
    model->main =
        kr_lite_read_subgraph(model, kr_flat_int(chosen, SIGNATURE_SUBGRAPH, KR_U32, 0), 0);
    kr_flow_graph *graph = &model->main->flow;
    refuse_odd_inputs(arena, graph);
    model->interface.signature = chosen.offsets ? kr_flat_string(chosen, SIGNATURE_KEY) : NULL;
    model->interface.inputs =
        read_ports(model, graph->parameters, kr_flat_tables(chosen, SIGNATURE_INPUTS));
    model->interface.outputs =
        read_ports(model, graph->results, kr_flat_tables(chosen, SIGNATURE_OUTPUTS));
    kr_lite_read_metadata(model);
    kr_lite_find_variables(model);
    kr_lite_list_nodes(model);

    kr_names outputs = {0};
    for (int i = 0; i < graph->results.count; i++)
        KR_PUSH(arena, outputs, graph->tensors.items[graph->results.items[i]].spec.name);
    kr_flow_open(&model->flow, outputs);
    name_ports(model);
    return &model->flow.base;
}
