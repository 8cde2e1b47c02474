/* The .xml and its .bin.
 *
 * Inputs, constants and outputs are layers too. A layer's id is the index of its first result, and
 * its ports are numbered from its inputs on. */
#include <string.h>
#include <strings.h>

#include "targets/common/graph.h"
#include "targets/common/sources.h"
#include "targets/openvino/openvino.h"

enum { ALIGNMENT = 64 }; /* of constants that long, since the runtime maps the file */

static const struct {
    const char *element, *precision;
} dtype_names[KR_DTYPE_COUNT] = {
    [KR_F32] = {"f32", "FP32"},      [KR_F16] = {"f16", "FP16"}, [KR_BF16] = {"bf16", "BF16"},
    [KR_F64] = {"f64", "FP64"},      [KR_I8] = {"i8", "I8"},     [KR_I16] = {"i16", "I16"},
    [KR_I32] = {"i32", "I32"},       [KR_I64] = {"i64", "I64"},  [KR_U8] = {"u8", "U8"},
    [KR_U16] = {"u16", "U16"},       [KR_U32] = {"u32", "U32"},  [KR_U64] = {"u64", "U64"},
    [KR_BOOL] = {"boolean", "BOOL"},
};

const char *kr_ov_element_type(kr_dtype dtype)
{
    return dtype_names[dtype].element;
}

static const int group_sizes[] = {192, 128, 64};

typedef struct writer {
    kr_arena *arena;
    kr_out_model *model;
    kr_text xml;
    kr_table layer_names;
    int64_t weights_size;
    bool has_exact_codes; /* a float product reads weights that are stored as integers */
    bool splits_group[KR_COUNT_OF(group_sizes)]; /* some weights that share a scale end in one */
    bool has_attention;
} writer;

/* Gives a constant its place in the .bin, unless an equal one has one. */
static const kr_out_constant *place(writer *w, kr_out_tensor *tensor)
{
    int known = w->model->constants.count;
    kr_out_constant *c = kr_out_store(w->model, tensor);
    if (c->index == known && c->size) {
        int64_t unit = c->size >= ALIGNMENT ? ALIGNMENT : kr_dtype_size(tensor->dtype);
        c->offset = (w->weights_size + unit - 1) / unit * unit;
        w->weights_size = kr_checked_add(w->arena->ctx, c->offset, c->size);
    }
    return c;
}

/* Text from the model as an attribute. In a list of names, a comma would start another. */
static void put_attribute(writer *w, const char *name, const char *text, bool is_list)
{
    kr_text_append(&w->xml, " %s=\"", name);
    while (*text) {
        int run = 0;
        while ((unsigned char)text[run] >= ' ' && !strchr("\"&<>,", text[run]))
            run++;
        kr_text_append(&w->xml, "%.*s", run, text);
        text += run;
        if (*text == ',')
            kr_text_append(&w->xml, "%s,", is_list ? "\\" : "");
        else if (*text)
            kr_text_append(&w->xml, "&#%d;", *text);
        text += *text != 0;
    }
    kr_text_append(&w->xml, "\"");
}

static void put_shape(writer *w, const char *name, kr_shape shape, bool has_bounds)
{
    kr_text_append(&w->xml, " %s=\"", name);
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_range range = kr_dim_range(w->model->module->dims, shape.dims[axis]);
        if (!kr_is_static(shape.dims[axis]))
            range.low = kr_dim_expr(w->model->module->dims, shape.dims[axis])->stated_low;
        kr_text_append(&w->xml, "%s", axis ? "," : "");
        if (kr_is_static(shape.dims[axis]))
            kr_text_append(&w->xml, "%lld", (long long)range.low);
        else if (!has_bounds || (range.low <= 0 && range.high >= KR_MAX_SIZE))
            kr_text_append(&w->xml, "?");
        else if (range.high >= KR_MAX_SIZE)
            kr_text_append(&w->xml, "%lld..", (long long)range.low);
        else
            kr_text_append(&w->xml, "%lld..%lld", (long long)range.low, (long long)range.high);
    }
    kr_text_append(&w->xml, "\"");
}

static void put_ports(writer *w, const char *tag, kr_out_tensors ports, int first_id,
                      bool are_named)
{
    if (!ports.count)
        return;
    kr_text_append(&w->xml, "  <%s>", tag);
    for (int i = 0; i < ports.count; i++) {
        const kr_out_tensor *port = ports.items[i];
        const char *nibbles = port->dtype == KR_I8 ? "I4" : "U4";
        kr_text_append(&w->xml, "<port id=\"%d\" precision=\"%s\"", first_id + i,
                       port->is_packed ? nibbles : dtype_names[port->dtype].precision);
        if (are_named && port->name)
            put_attribute(w, "names", port->name, true);
        kr_text_append(&w->xml, ">");
        for (int axis = 0; axis < port->shape.rank; axis++) {
            kr_dim size = port->shape.dims[axis];
            kr_text_append(&w->xml, "<dim>%lld</dim>", kr_is_static(size) ? (long long)size : -1);
        }
        kr_text_append(&w->xml, "</port>");
    }
    kr_text_append(&w->xml, "</%s>\n", tag);
}

static void put_source_data(writer *w, kr_out_tensor *source)
{
    const char *nibbles = source->dtype == KR_I8 ? "i4" : "u4";
    kr_text_append(&w->xml, "  <data element_type=\"%s\"",
                   source->is_packed ? nibbles : dtype_names[source->dtype].element);
    put_shape(w, "shape", source->shape, source->name != NULL);
    if (source->data) {
        const kr_out_constant *c = place(w, source);
        kr_text_append(&w->xml, " offset=\"%lld\" size=\"%lld\"", (long long)c->offset,
                       (long long)c->size);
    }
    kr_text_append(&w->xml, "/>\n");
}

/* Of a ReadValue or an Assign, which have its name. */
static void put_variable(writer *w, const kr_out_op *layer)
{
    const kr_out_tensor *value = layer->outputs.items[0];
    kr_text_append(&w->xml, "  <data");
    put_attribute(w, "variable_id", layer->name, false);
    if (strcmp(layer->type, "ReadValue") == 0) {
        kr_text_append(&w->xml, " variable_type=\"%s\"", dtype_names[value->dtype].element);
        put_shape(w, "variable_shape", value->shape, false);
    }
    kr_text_append(&w->xml, "/>\n");
}

/* An attribute is a text or a list of integers. */
static void put_data(writer *w, const kr_out_op *layer)
{
    kr_text_append(&w->xml, "  <data");
    for (int n = 0; n < layer->attributes.count; n++) {
        const kr_out_attribute *a = &layer->attributes.items[n];
        kr_text_append(&w->xml, " %s=\"%s", a->name, a->type == KR_A_TEXT ? a->texts[0] : "");
        for (int i = 0; a->type == KR_INTS && i < a->count; i++)
            kr_text_append(&w->xml, "%s%lld", i ? "," : "", (long long)a->ints[i]);
        kr_text_append(&w->xml, "\"");
    }
    kr_text_append(&w->xml, "/>\n");
}

/* The source node's name goes to the first layer that computes for it. */
static const char *name_layer(writer *w, const kr_out_op *layer)
{
    const kr_out_tensor *port = (layer->outputs.count ? layer->outputs : layer->inputs).items[0];
    const char *name = port->name ? port->name : port->origin ? port->origin->name : "";
    bool is_auxiliary = port->data || !layer->outputs.count || !name[0];
    while (is_auxiliary || kr_map_get(&w->layer_names, name)) {
        name = kr_format(w->arena, "%s/%s_%zu", name, layer->type, w->layer_names.count);
        is_auxiliary = false;
    }
    kr_map_set(w->arena, &w->layer_names, name, w);
    return name;
}

static void put_network(writer *w, const kr_out_graph *network);

static int result_id(const kr_out_graph *network, int index)
{
    return network->tensors.count + index;
}

static void put_body(writer *w, const kr_out_op *layer, int index)
{
    const kr_out_graph *body = layer->regions[index];
    bool is_loop = !layer->regions[1];
    const char *prefix = is_loop ? "" : index ? "else_" : "then_";
    kr_text_append(&w->xml, "  <%sport_map>\n", prefix);
    for (int i = 0; i < body->inputs.count; i++)
        kr_text_append(&w->xml, "   <input external_port_id=\"%d\" internal_layer_id=\"%d\"/>\n",
                       1 + is_loop + i, body->inputs.items[i]->index);
    for (int i = 0; i < body->outputs.count; i++) {
        bool is_condition = i == layer->outputs.count;
        kr_text_append(&w->xml, "   <output external_port_id=\"%d\" internal_layer_id=\"%d\"%s/>\n",
                       is_condition ? -1 : is_loop * layer->inputs.count + i, result_id(body, i),
                       is_condition ? " purpose=\"execution_condition\"" : "");
    }
    kr_text_append(&w->xml, "  </%sport_map>\n%s", prefix, is_loop ? "  <back_edges>\n" : "");
    for (int i = 0; is_loop && i < layer->outputs.count; i++)
        kr_text_append(&w->xml, "   <edge from-layer=\"%d\" to-layer=\"%d\"/>\n",
                       result_id(body, i), body->inputs.items[i]->index);
    kr_text_append(&w->xml, "%s  <%sbody>\n", is_loop ? "  </back_edges>\n" : "", prefix);
    put_network(w, body);
    kr_text_append(&w->xml, "  </%sbody>\n", prefix);
}

/* The plugin folds a Convert into its constant, unless it is marked. */
static bool decompresses(const kr_out_op *layer)
{
    return layer->purpose == KR_FOR_CONSTANTS && layer->inputs.items[0]->dtype == KR_F16;
}

static bool is_precise(const kr_out_op *layer)
{
    return layer->node && layer->node->is_precise && !layer->purpose && layer->inputs.count &&
           (layer->inputs.items[0]->dtype == KR_F32 || layer->outputs.items[0]->dtype == KR_F32);
}

static void note_codes(writer *w, const kr_out_op *layer)
{
    kr_coded coded;
    if (strcmp(layer->type, "MatMul") != 0 || !kr_is_coded(layer->node->inputs[1]) ||
        !kr_constant_coded(w->arena, kr_constant_of(layer->node->inputs[1]), &coded) ||
        !coded.scales)
        return;
    int last = coded.codes->shape.rank - 1;
    w->has_exact_codes |= !layer->node->arithmetic;
    int64_t block = coded.codes->shape.dims[last] / coded.scales->shape.dims[last];
    for (int i = 0; i < KR_COUNT_OF(group_sizes); i++)
        w->splits_group[i] |= block % group_sizes[i] != 0;
}

static void put_layer(writer *w, const kr_out_op *layer, int id)
{
    kr_text_append(&w->xml, " <layer id=\"%d\"", id);
    put_attribute(w, "name", name_layer(w, layer), false);
    kr_text_append(&w->xml, " type=\"%s\" version=\"opset%d\">\n", layer->type, layer->code);
    if (!layer->inputs.count)
        put_source_data(w, layer->outputs.items[0]);
    else if (layer->name)
        put_variable(w, layer);
    else if (layer->attributes.count)
        put_data(w, layer);
    if (decompresses(layer))
        kr_text_append(&w->xml,
                       "  <rt_info><attribute name=\"decompression\" version=\"0\"/></rt_info>\n");
    else if (is_precise(layer))
        kr_text_append(&w->xml,
                       "  <rt_info><attribute name=\"precise\" version=\"0\"/></rt_info>\n");
    put_ports(w, "input", layer->inputs, 0, false);
    put_ports(w, "output", layer->outputs, layer->inputs.count, true);
    for (int i = 0; i < 2 && layer->regions[i]; i++)
        put_body(w, layer, i);
    kr_text_append(&w->xml, " </layer>\n");
    note_codes(w, layer);
    w->has_attention |= strcmp(layer->type, "ScaledDotProductAttention") == 0;
}

static int layer_id(const kr_out_op *layer)
{
    return layer->outputs.items[0]->index;
}

static void put_edge(writer *w, const kr_out_tensor *from, int to_layer, int to_port)
{
    int layer = from->producer ? layer_id(from->producer) : from->index;
    int port = from->producer ? from->producer->inputs.count + from->index - layer : 0;
    kr_text_append(&w->xml,
                   " <edge from-layer=\"%d\" from-port=\"%d\" to-layer=\"%d\" to-port=\"%d\"/>\n",
                   layer, port, to_layer, to_port);
}

static void put_network(writer *w, const kr_out_graph *network)
{
    kr_text_append(&w->xml, "<layers>\n");
    for (int i = 0; i < network->tensors.count; i++) {
        kr_out_tensor *t = network->tensors.items[i];
        if (!t->producer && (t->is_used || !t->data))
            put_layer(
                w,
                &(kr_out_op){t->data ? "Const" : "Parameter", .code = 1, .outputs = KR_TENSORS(t)},
                i);
    }
    for (int i = 0; i < network->ops.count; i++)
        put_layer(w, network->ops.items[i], layer_id(network->ops.items[i]));
    for (int i = 0; i < network->outputs.count; i++)
        put_layer(
            w, &(kr_out_op){"Result", .code = 1, .inputs = KR_TENSORS(network->outputs.items[i])},
            result_id(network, i));

    kr_text_append(&w->xml, "</layers>\n<edges>\n");
    for (int i = 0; i < network->ops.count; i++) {
        const kr_out_op *layer = network->ops.items[i];
        for (int j = 0; j < layer->inputs.count; j++)
            put_edge(w, layer->inputs.items[j], layer_id(layer), j);
    }
    for (int i = 0; i < network->outputs.count; i++)
        put_edge(w, network->outputs.items[i], result_id(network, i), 0);
    kr_text_append(&w->xml, "</edges>\n");
}

/* Where OpenVINO's own converter puts a model's metadata. */
static void put_metadata(writer *w)
{
    const kr_module *module = w->model->module;
    if (!module->metadata.count)
        return;
    kr_text_append(&w->xml, "<framework>\n");
    for (int i = 0; i < module->metadata.count; i++) {
        kr_text_append(&w->xml, " <info");
        put_attribute(w, "name", module->metadata.items[i].key, false);
        put_attribute(w, "value", module->metadata.items[i].value, false);
        kr_text_append(&w->xml, "/>\n");
    }
    kr_text_append(&w->xml, "</framework>\n");
}

/* With VNNI, the plugin (seen in 2026.5) rounds the data of each product whose weights are codes to
 * 8 bits, in groups of 32. Exact products must not have that. A decoder's weights are fitted to the
 * rounding of whole rows, so it takes longer groups, which are faster. */
static int group_size(const writer *w)
{
    for (int i = 0; i < KR_COUNT_OF(group_sizes) && !w->has_exact_codes; i++)
        if (!w->splits_group[i])
            return group_sizes[i];
    return w->has_exact_codes ? 0 : 32;
}

/* The plugin would round attention's cache to 8 bits, and then gives garbage for some batches that
 * follow a longer sequence (seen in 2026.4). Of the other types, only float16 works with paged
 * attention whether that computes in float32 or in bfloat16. */
static void put_runtime_options(writer *w)
{
    if (w->has_exact_codes || w->has_attention)
        kr_text_append(&w->xml,
                       "<runtime_options><DYNAMIC_QUANTIZATION_GROUP_SIZE value=\"%d\"/>%s"
                       "</runtime_options>\n",
                       group_size(w),
                       w->has_attention ? "<KV_CACHE_PRECISION value=\"f16\"/>" : "");
}

static const char *weights_path_for(kr_arena *arena, const char *path)
{
    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/'))
        dot = path + strlen(path);
    if (strcasecmp(dot, ".bin") == 0)
        kr_fail(arena->ctx, KR_BAD_USAGE,
                "%s is where the weights go\ngive the output the extension .xml",
                kr_printable(arena, path));
    return kr_format(arena, "%.*s.bin", (int)(dot - path), path);
}

kr_ov_files kr_ov_write_files(kr_out_model *model, const char *path)
{
    kr_context *ctx = model->module->ctx;
    writer w = {&ctx->arena, model, {&ctx->arena}};
    kr_text_append(&w.xml, "<?xml version=\"1.0\"?>\n<net name=\"main\" version=\"11\">\n");
    put_network(&w, model->main);
    kr_text_append(&w.xml, "<rt_info>\n");
    put_metadata(&w);
    put_runtime_options(&w);
    kr_text_append(&w.xml, "</rt_info>\n</net>\n");

    const char *weights_path = weights_path_for(w.arena, path);
    kr_protect_sources(model->module, weights_path);
    kr_output *xml = kr_output_open(ctx, path);
    kr_output *weights = kr_output_open(ctx, weights_path);
    kr_output_write(xml, 0, w.xml.chars, w.xml.length);
    kr_output_reserve(weights, w.weights_size);
    kr_out_write_constants(model, weights);
    return (kr_ov_files){weights, xml, (int64_t)w.xml.length + w.weights_size};
}

int64_t kr_ov_serialize(kr_out_model *model, const char *path)
{
    kr_ov_files files = kr_ov_write_files(model, path);
    kr_output_commit_all((kr_output *[]){files.weights, files.xml}, 2);
    return files.size;
}
