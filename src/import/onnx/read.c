/* The messages of an ONNX file, but for tensors. Fields that kerf has no use for are skipped. */
#include <string.h>

#include "import/onnx/proto.h"

static kr_proto_graph *read_graph(kr_proto_model *model, kr_wire m);

static const char *read_domain(const kr_wire *m)
{
    const char *domain = kr_wire_name(m);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static const char *qualified(kr_arena *arena, const char *domain, const char *name)
{
    return *domain ? kr_format(arena, "%s.%s", domain, name) : name;
}

const char *kr_proto_signature(kr_arena *arena, const char *op, const char *overload)
{
    return *overload ? kr_format(arena, "%s:%s", op, overload) : op;
}

kr_property kr_proto_read_property(kr_wire message)
{
    enum { KEY = 1, VALUE = 2 };
    kr_property property = {"", ""};
    while (kr_wire_next(&message)) {
        switch (message.field) {
        case KEY: property.key = kr_wire_text(&message); break;
        case VALUE: property.value = kr_wire_text(&message); break;
        default: break;
        }
    }
    return property;
}

static kr_proto_opset read_opset(kr_wire m)
{
    enum { DOMAIN_NAME = 1, VERSION = 2 };
    kr_proto_opset opset = {""};
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case DOMAIN_NAME: opset.domain = read_domain(&m); break;
        case VERSION: opset.version = kr_wire_int(&m); break;
        default: break;
        }
    }
    return opset;
}

static kr_proto_dim read_dim(kr_wire m)
{
    enum { SIZE = 1, SYMBOL = 2 };
    kr_proto_dim dim = {-1, ""};
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case SIZE: dim = (kr_proto_dim){kr_wire_int(&m), ""}; break;
        case SYMBOL: dim = (kr_proto_dim){-1, kr_wire_name(&m)}; break;
        default: break;
        }
    }
    return dim;
}

static void read_shape(kr_proto_info *info, kr_wire m)
{
    enum { DIM = 1 };
    info->has_rank = true;
    while (kr_wire_next(&m))
        if (m.field == DIM)
            KR_PUSH(&m.ctx->arena, info->dims, read_dim(kr_wire_message(&m)));
}

static void read_tensor_type(kr_proto_info *info, kr_wire m)
{
    enum { ELEMENT_TYPE = 1, SHAPE = 2 };
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case ELEMENT_TYPE: info->element_type = kr_wire_int(&m); break;
        case SHAPE: read_shape(info, kr_wire_message(&m)); break;
        default: break;
        }
    }
}

static void read_type(kr_proto_info *info, kr_wire m)
{
    enum { TENSOR = 1, SEQUENCE = 4, MAP = 5, OPAQUE = 7, SPARSE = 8, OPTIONAL = 9 };
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case TENSOR: read_tensor_type(info, kr_wire_message(&m)); break;
        case SEQUENCE: info->container = "a sequence"; break;
        case MAP: info->container = "a map"; break;
        case OPAQUE: info->container = "an opaque value"; break;
        case SPARSE: info->container = "a sparse tensor"; break;
        case OPTIONAL: info->container = "an optional"; break;
        default: break;
        }
    }
}

static kr_proto_info read_info(kr_wire m)
{
    enum { NAME = 1, TYPE = 2 };
    kr_proto_info info = {""};
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case NAME: info.name = kr_wire_name(&m); break;
        case TYPE: read_type(&info, kr_wire_message(&m)); break;
        default: break;
        }
    }
    return info;
}

static void append_reals(const kr_wire *m, kr_proto_attribute *attribute)
{
    kr_bytes run = kr_wire_numbers(m, PB_WT_32BIT);
    for (size_t at = 0; at < run.size; at += sizeof(float)) {
        float real;
        memcpy(&real, run.first + at, sizeof real);
        KR_PUSH(&m->ctx->arena, attribute->reals, real);
    }
}

/* Returns the kind of value that the field holds, or 0. */
static int read_attribute_value(kr_proto_model *model, const kr_wire *m, kr_proto_attribute *a)
{
    enum {
        FLOAT = 2,
        INT = 3,
        STRING = 4,
        TENSOR = 5,
        GRAPH = 6,
        FLOATS = 7,
        INTS = 8,
        STRINGS = 9,
        SPARSE_TENSOR = 22
    };
    switch (m->field) {
    case FLOAT: a->real = kr_wire_float(m); return KR_ATTRIBUTE_FLOAT;
    case INT: a->integer = kr_wire_int(m); return KR_ATTRIBUTE_INT;
    case STRING: a->string = kr_wire_text(m); return KR_ATTRIBUTE_STRING;
    case TENSOR: a->tensor = kr_proto_read_tensor(kr_wire_message(m)); return KR_ATTRIBUTE_TENSOR;
    case GRAPH: a->graph = read_graph(model, kr_wire_message(m)); return KR_ATTRIBUTE_GRAPH;
    case FLOATS: append_reals(m, a); return KR_ATTRIBUTE_FLOATS;
    case INTS: kr_wire_append_ints(m, &a->integers); return KR_ATTRIBUTE_INTS;
    case STRINGS: KR_PUSH(&m->ctx->arena, a->strings, kr_wire_text(m)); return KR_ATTRIBUTE_STRINGS;
    case SPARSE_TENSOR:
        a->tensor = kr_proto_read_sparse_tensor(kr_wire_message(m));
        return KR_ATTRIBUTE_SPARSE_TENSOR;
    default: return 0;
    }
}

static kr_proto_attribute *read_attribute(kr_proto_model *model, kr_wire m)
{
    enum { NAME = 1, KIND = 20, REFERENCE = 21 };
    kr_proto_attribute *attribute = KR_NEW(&m.ctx->arena, kr_proto_attribute, 1);
    attribute->name = attribute->reference = attribute->string = "";
    while (kr_wire_next(&m)) {
        int kind = read_attribute_value(model, &m, attribute);
        if (!attribute->kind) /* early exporters did not state it */
            attribute->kind = kind;
        switch (m.field) {
        case NAME: attribute->name = kr_wire_name(&m); break;
        case KIND: attribute->kind = kr_wire_int(&m); break;
        case REFERENCE: attribute->reference = kr_wire_name(&m); break;
        default: break;
        }
    }
    return attribute;
}

static kr_proto_node *read_node(kr_proto_model *model, kr_wire m)
{
    enum { INPUT = 1, OUTPUT = 2, NAME = 3, OP = 4, ATTRIBUTE = 5, DOMAIN_NAME = 7, OVERLOAD = 8 };
    kr_arena *arena = &m.ctx->arena;
    kr_proto_node *node = KR_NEW(arena, kr_proto_node, 1);
    node->name = node->domain = node->overload = node->op = "";
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case INPUT: KR_PUSH(arena, node->input_names, kr_wire_name(&m)); break;
        case OUTPUT: KR_PUSH(arena, node->output_names, kr_wire_name(&m)); break;
        case NAME: node->name = kr_wire_text(&m); break;
        case OP: node->op = kr_wire_name(&m); break;
        case ATTRIBUTE:
            KR_PUSH(arena, node->attributes, read_attribute(model, kr_wire_message(&m)));
            break;
        case DOMAIN_NAME: node->domain = read_domain(&m); break;
        case OVERLOAD: node->overload = kr_wire_name(&m); break;
        default: break;
        }
    }
    node->op = qualified(arena, node->domain, node->op);
    for (int i = 0; i < node->output_names.count && !*node->name; i++)
        node->name = node->output_names.items[i];
    return node;
}

static kr_proto_graph *new_graph(kr_proto_model *model)
{
    kr_proto_graph *graph = KR_NEW(&model->ctx->arena, kr_proto_graph, 1);
    KR_PUSH(&model->ctx->arena, model->graphs, graph);
    return graph;
}

void kr_proto_release_behind(kr_proto_model *model, const kr_mapping *file,
                             const unsigned char *place)
{
    enum { INTERVAL = 8 << 20 };
    int64_t offset = place - file->bytes;
    if (kr_max64(offset - model->released, model->released - offset) < INTERVAL)
        return;
    kr_mapping_release(file, file->bytes, file->size);
    model->released = offset;
}

static kr_proto_graph *read_graph(kr_proto_model *model, kr_wire m)
{
    enum {
        NODE = 1,
        INITIALIZER = 5,
        INPUT = 11,
        OUTPUT = 12,
        VALUE_INFO = 13,
        SPARSE_INITIALIZER = 15
    };
    kr_arena *arena = &m.ctx->arena;
    kr_proto_graph *graph = new_graph(model);
    while (kr_wire_next(&m)) {
        kr_proto_release_behind(model, model->base.files.items[0], m.rest.first);
        switch (m.field) {
        case NODE: KR_PUSH(arena, graph->nodes, read_node(model, kr_wire_message(&m))); break;
        case INITIALIZER:
            KR_PUSH(arena, graph->initializers, kr_proto_read_tensor(kr_wire_message(&m)));
            break;
        case SPARSE_INITIALIZER:
            KR_PUSH(arena, graph->initializers, kr_proto_read_sparse_tensor(kr_wire_message(&m)));
            break;
        case INPUT: KR_PUSH(arena, graph->inputs, read_info(kr_wire_message(&m))); break;
        case OUTPUT: KR_PUSH(arena, graph->outputs, read_info(kr_wire_message(&m))); break;
        case VALUE_INFO: KR_PUSH(arena, graph->value_infos, read_info(kr_wire_message(&m))); break;
        default: break;
        }
    }
    return graph;
}

static void read_function(kr_proto_model *model, kr_wire m)
{
    enum {
        NAME = 1,
        INPUT = 4,
        OUTPUT = 5,
        NODE = 7,
        OPSET = 9,
        DOMAIN_NAME = 10,
        DEFAULT = 11,
        OVERLOAD = 13
    };
    kr_arena *arena = &m.ctx->arena;
    kr_proto_graph *graph = new_graph(model);
    const char *name = "", *domain = "", *overload = "";
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case NAME: name = kr_wire_name(&m); break;
        case INPUT: KR_PUSH(arena, graph->inputs, (kr_proto_info){kr_wire_name(&m)}); break;
        case OUTPUT: KR_PUSH(arena, graph->outputs, (kr_proto_info){kr_wire_name(&m)}); break;
        case NODE: KR_PUSH(arena, graph->nodes, read_node(model, kr_wire_message(&m))); break;
        case OPSET: KR_PUSH(arena, graph->opsets, read_opset(kr_wire_message(&m))); break;
        case DOMAIN_NAME: domain = read_domain(&m); break;
        case DEFAULT:
            KR_PUSH(arena, graph->defaults, read_attribute(model, kr_wire_message(&m)));
            break;
        case OVERLOAD: overload = kr_wire_name(&m); break;
        default: break;
        }
    }
    graph->signature = kr_proto_signature(arena, qualified(arena, domain, name), overload);
}

static void read_model(void *argument)
{
    enum { PRODUCER = 2, VERSION = 3, GRAPH = 7, OPSET = 8, METADATA = 14, FUNCTION = 25 };
    kr_proto_model *model = argument;
    kr_arena *arena = &model->ctx->arena;
    const char *version = "";
    const kr_mapping *file = model->base.files.items[0];
    kr_wire m = {model->ctx, {file->bytes, file->size}};
    while (kr_wire_next(&m)) {
        switch (m.field) {
        case PRODUCER: model->producer = kr_wire_text(&m); break;
        case VERSION: version = kr_wire_text(&m); break;
        case GRAPH:
            if (model->main)
                kr_fail(m.ctx, KR_INVALID_MODEL, "it holds more than one model");
            model->main = read_graph(model, kr_wire_message(&m));
            break;
        case OPSET: KR_PUSH(arena, model->opsets, read_opset(kr_wire_message(&m))); break;
        case METADATA:
            KR_PUSH(arena, model->base.metadata, kr_proto_read_property(kr_wire_message(&m)));
            break;
        case FUNCTION: read_function(model, kr_wire_message(&m)); break;
        default: break;
        }
    }
    if (!model->main)
        kr_fail(m.ctx, KR_INVALID_MODEL, "it holds no graph, so it is not an ONNX model");
    if (!model->opsets.count)
        kr_fail(m.ctx, KR_INVALID_MODEL, "it names no opset, so it may be truncated");
    if (*model->producer && *version)
        model->producer = kr_format(arena, "%s %s", model->producer, version);
}

kr_proto_model *kr_proto_read(kr_context *ctx, const char *path, const kr_mapping *file)
{
    kr_proto_model *model = KR_NEW(&ctx->arena, kr_proto_model, 1);
    *model = (kr_proto_model){.ctx = ctx, .path = path, .producer = ""};
    KR_PUSH(&ctx->arena, model->base.files, file);
    if (kr_try(ctx, read_model, model))
        return model;
    kr_refuse_mistaken_file(ctx, file, path);
    kr_fail(ctx, ctx->error.status, "cannot read %s: %s\n%s", kr_printable(&ctx->arena, path),
            ctx->error.cause, ctx->error.advice);
}
