/* The model as a ModelProto, with its weights beside it if they would not fit within. */
#include <inttypes.h>
#include <string.h>

#include "targets/common/protobuf.h"
#include "targets/common/sources.h"
#include "targets/onnx/onnx.h"

/* The numbers of the fields. */
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13
};
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_TYPE = 20 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_BYTES = 9,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { INFO_NAME = 1, INFO_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_PARAM = 2 };

enum { UINT4 = 21, INT4 = 22, IS_EXTERNAL = 1, IS_GRAPH = 5 };

/* Shape inference needs the small tensors within the model. The large ones can be mapped on any
 * system, since Windows does that in the greatest steps. */
enum { LEAST_EXTERNAL_SIZE = 1024, PAGE_SIZE = 4096, LARGE_SIZE = 1 << 20, MAPPING_STEP = 1 << 16 };

/* A little short of what protobuf reads, since tools add to a model that they have loaded. */
enum { MAX_WHOLE_SIZE = 2000000000 };

typedef struct writer {
    const kr_out_model *model;
    kr_arena *arena;
    const char **dim_names; /* by kr_dim_index */
    kr_table taken_dim_names;
    const char *location; /* of the external data, if there is to be any */
    int64_t external_size;
} writer;

int kr_onnx_type_code(kr_dtype dtype)
{
    static const int numbers[KR_DTYPE_COUNT] = {
        [KR_F32] = 1,  [KR_U8] = 2,   [KR_I8] = 3,    [KR_U16] = 4,  [KR_I16] = 5,
        [KR_I32] = 6,  [KR_I64] = 7,  [KR_BOOL] = 9,  [KR_F16] = 10, [KR_F64] = 11,
        [KR_U32] = 12, [KR_U64] = 13, [KR_BF16] = 16,
    };
    return numbers[dtype];
}

static void add_entry(kr_pb *parent, int number, const char *key, const char *value)
{
    kr_pb *entry = kr_pb_message(parent, number);
    kr_pb_string(entry, ENTRY_KEY, key);
    kr_pb_string(entry, ENTRY_VALUE, value);
}

/* Runtimes take sizes of one name to be equal, so a size that a region may change gets none. */
static const char *dim_name(writer *w, kr_dim dim)
{
    const kr_dims *dims = w->model->module->dims;
    const kr_expr *expr = kr_dim_expr(dims, dim);
    const char **name = &w->dim_names[kr_dim_index(dim)];
    for (int i = 0; i < expr->symbol_count && !*name; i++) {
        const kr_node *binder = kr_dim_expr(dims, expr->symbols[i])->binder;
        if (!binder || binder->graph != w->model->module->main)
            return NULL;
    }
    if (!*name)
        *name = kr_unique_name(w->arena, &w->taken_dim_names,
                               expr->declared ? expr->name : kr_dim_text(dims, dim));
    return *name;
}

static void add_info(writer *w, kr_pb *graph, int number, const kr_out_tensor *tensor)
{
    kr_pb *info = kr_pb_message(graph, number);
    kr_pb_string(info, INFO_NAME, tensor->name);
    kr_pb *type = kr_pb_message(kr_pb_message(info, INFO_TYPE), TYPE_TENSOR);
    kr_pb_int(type, TYPE_ELEMENT, kr_onnx_type_code(tensor->dtype));
    kr_pb *shape = kr_pb_message(type, TYPE_SHAPE);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        kr_dim size = tensor->shape.dims[axis];
        kr_pb *dim = kr_pb_message(shape, SHAPE_DIM);
        if (kr_is_static(size))
            kr_pb_int(dim, DIM_VALUE, size);
        else if (dim_name(w, size))
            kr_pb_string(dim, DIM_PARAM, dim_name(w, size));
    }
}

static void fill_graph(writer *w, kr_pb *message, const kr_out_graph *graph, const char *name);

static kr_pb *begin_attribute(kr_pb *node, const char *name)
{
    kr_pb *message = kr_pb_message(node, NODE_ATTRIBUTE);
    kr_pb_string(message, ATTRIBUTE_NAME, name);
    return message;
}

static void add_attribute(kr_pb *node, kr_out_attribute attribute)
{
    static const struct {
        int field, type;
    } forms[] = {
        [KR_AN_INT] = {3, 2}, [KR_A_REAL] = {2, 1}, [KR_A_TEXT] = {4, 3},
        [KR_INTS] = {8, 7},   [KR_REALS] = {7, 6},  [KR_TEXTS] = {9, 8},
    };
    kr_pb *message = begin_attribute(node, attribute.name);
    int field = forms[attribute.type].field;
    for (int i = 0; i < attribute.count; i++) {
        if (attribute.type == KR_AN_INT || attribute.type == KR_INTS)
            kr_pb_int(message, field, attribute.ints[i]);
        else if (attribute.type == KR_A_REAL || attribute.type == KR_REALS)
            kr_pb_float(message, field, (float)attribute.reals[i]);
        else
            kr_pb_string(message, field, attribute.texts[i]);
    }
    kr_pb_int(message, ATTRIBUTE_TYPE, forms[attribute.type].type);
}

static void add_node(writer *w, kr_pb *graph, const kr_out_op *op)
{
    kr_pb *message = kr_pb_message(graph, GRAPH_NODE);
    int given = op->inputs.count;
    while (given && !op->inputs.items[given - 1])
        given--;
    for (int i = 0; i < given; i++)
        kr_pb_string(message, NODE_INPUT, op->inputs.items[i] ? op->inputs.items[i]->name : "");
    for (int i = 0; i < op->outputs.count; i++)
        kr_pb_string(message, NODE_OUTPUT, op->outputs.items[i]->name);
    kr_pb_string(message, NODE_NAME, op->name);
    kr_pb_string(message, NODE_OP, op->type);
    for (int i = 0; i < op->attributes.count; i++)
        add_attribute(message, op->attributes.items[i]);
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        const char *name = r ? "else_branch" : op->regions[1] ? "then_branch" : "body";
        kr_pb *attribute = begin_attribute(message, name);
        fill_graph(w, kr_pb_message(attribute, ATTRIBUTE_GRAPH), op->regions[r], name);
        kr_pb_int(attribute, ATTRIBUTE_TYPE, IS_GRAPH);
    }
}

/* The inputs come first, so that their sizes keep their names. */
static void fill_graph(writer *w, kr_pb *message, const kr_out_graph *graph, const char *name)
{
    kr_pb_string(message, GRAPH_NAME, name);
    for (int i = 0; i < graph->inputs.count; i++)
        add_info(w, message, GRAPH_INPUT, graph->inputs.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        add_info(w, message, GRAPH_OUTPUT, graph->outputs.items[i]);
    for (int n = 0; n < graph->ops.count; n++) {
        const kr_out_op *node = graph->ops.items[n];
        add_node(w, message, node);
        for (int i = 0; i < node->outputs.count; i++)
            if (*node->outputs.items[i]->name && !node->outputs.items[i]->is_output)
                add_info(w, message, GRAPH_VALUE_INFO, node->outputs.items[i]);
    }
}

static int64_t place_outside(writer *w, kr_pb *message, int64_t size)
{
    kr_context *ctx = w->arena->ctx;
    int64_t step = size >= LARGE_SIZE ? MAPPING_STEP : PAGE_SIZE;
    int64_t offset = kr_checked_add(ctx, w->external_size, step - 1) / step * step;
    w->external_size = kr_checked_add(ctx, offset, size);
    add_entry(message, TENSOR_EXTERNAL, "location", w->location);
    add_entry(message, TENSOR_EXTERNAL, "offset", kr_format(w->arena, "%" PRId64, offset));
    add_entry(message, TENSOR_EXTERNAL, "length", kr_format(w->arena, "%" PRId64, size));
    kr_pb_int(message, TENSOR_LOCATION, IS_EXTERNAL);
    return offset;
}

static void add_initializer(writer *w, kr_pb *graph, kr_out_constant *stored)
{
    const kr_out_tensor *tensor = stored->tensor;
    kr_pb *message = kr_pb_message(graph, GRAPH_INITIALIZER);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        kr_pb_int(message, TENSOR_DIMS, tensor->shape.dims[axis]);
    int packed_type = tensor->dtype == KR_I8 ? INT4 : UINT4;
    kr_pb_int(message, TENSOR_TYPE,
              tensor->is_packed ? packed_type : kr_onnx_type_code(tensor->dtype));
    kr_pb_string(message, TENSOR_NAME, tensor->name);
    stored->offset = -1;
    if (w->location && stored->size >= LEAST_EXTERNAL_SIZE)
        stored->offset = place_outside(w, message, stored->size);
    else
        (tensor->is_packed ? kr_pb_nibbles : kr_pb_constant)(message, TENSOR_BYTES, tensor->data);
}

/* The first that knows the opset. */
static int ir_version_for(int opset)
{
    return opset <= 18   ? 8
           : opset <= 20 ? 9
           : opset <= 22 ? 10
           : opset == 23 ? 11
           : opset == 24 ? 12
                         : 13;
}

static kr_pb *model_message(writer *w)
{
    const kr_out_model *model = w->model;
    kr_pb *root = kr_pb_new(w->arena);
    kr_pb_int(root, MODEL_IR_VERSION, ir_version_for(model->version));
    kr_pb_string(root, MODEL_PRODUCER, "kerf");
    kr_pb *opset = kr_pb_message(root, MODEL_OPSET);
    kr_pb_string(opset, OPSET_DOMAIN, "");
    kr_pb_int(opset, OPSET_VERSION, model->version);
    kr_table keys = {0};
    for (int i = 0; i < model->module->metadata.count; i++) {
        kr_property entry = model->module->metadata.items[i];
        add_entry(root, MODEL_METADATA, kr_unique_name(w->arena, &keys, entry.key), entry.value);
    }
    kr_pb *graph = kr_pb_message(root, MODEL_GRAPH);
    fill_graph(w, graph, model->main, "main");
    for (int i = 0; i < model->constants.count; i++)
        add_initializer(w, graph, model->constants.items[i]);
    return root;
}

static kr_output *write_external_data(const writer *w, const char *path)
{
    kr_context *ctx = w->arena->ctx;
    kr_protect_sources(w->model->module, path);
    kr_output *output = kr_output_open(ctx, path);
    kr_output_reserve(output, w->external_size);
    kr_out_write_constants(w->model, output);
    return output;
}

int64_t kr_onnx_serialize(kr_out_model *model, const char *path)
{
    kr_context *ctx = model->module->ctx;
    writer w = {model, &ctx->arena,
                KR_NEW(&ctx->arena, const char *, model->module->dims->exprs.count)};
    const char *data_path = kr_format(w.arena, "%s.data", path), *slash = strrchr(data_path, '/');
    kr_pb *root = model_message(&w);
    if (kr_pb_size(root) > MAX_WHOLE_SIZE) {
        w.location = slash ? slash + 1 : data_path;
        root = model_message(&w);
    }
    if (kr_pb_size(root) > KR_PB_MAX_SIZE)
        kr_fail(ctx, KR_UNSUPPORTED, "even without its weights, the model exceeds ONNX's 2 GiB");

    kr_output *data = w.external_size ? write_external_data(&w, data_path) : NULL;
    kr_output *output = kr_output_open(ctx, path);
    kr_pb_write(root, output);
    if (data)
        kr_output_commit_all((kr_output *[]){data, output}, 2);
    else
        kr_output_commit(output);
    return kr_pb_size(root) + w.external_size;
}
