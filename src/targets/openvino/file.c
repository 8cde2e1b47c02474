/* The .xml and its .bin. */
#include <string.h>
#include <strings.h>

#include "targets/common/nibbles.h"
#include "targets/common/sources.h"
#include "targets/openvino/model.h"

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

typedef struct blob {
    kr_context *ctx;
    const kr_constant *constant;
    bool is_packed;
    int64_t offset, size;
} blob;

typedef struct writer {
    kr_context *ctx;
    kr_arena *arena;
    const kr_ov_model *model;
    kr_text xml;
    kr_table blobs_by_content, layer_names;
    KR_LIST(blob *) blobs;
    int64_t weights_size;
    kr_written written;
} writer;

/* ---- The .bin ---- */

static bool same_content(const void *item, const void *key)
{
    const blob *a = item, *b = key;
    return a->is_packed == b->is_packed && kr_constant_equal(a->ctx, a->constant, b->constant);
}

static const blob *place(writer *w, const kr_ov_layer *layer)
{
    blob draft = {w->ctx, layer->constant, layer->is_packed, 0, kr_constant_size(layer->constant)};
    uint64_t hash = kr_constant_hash(w->ctx, draft.constant);
    blob *found = kr_table_find(&w->blobs_by_content, hash, same_content, &draft);
    if (found)
        return found;
    int64_t unit = draft.size >= ALIGNMENT ? ALIGNMENT : kr_dtype_size(draft.constant->dtype);
    draft.size = draft.is_packed ? kr_nibbles_size(draft.constant) : draft.size;
    draft.offset = draft.size ? (w->weights_size + unit - 1) / unit * unit : 0;
    w->weights_size = kr_max64(w->weights_size, kr_checked_add(w->ctx, draft.offset, draft.size));
    found = KR_COPY(w->arena, blob, &draft, 1);
    KR_PUSH(w->arena, w->blobs, found);
    KR_PUSH(w->arena, w->written.constants,
            (kr_written_constant){layer->constant, layer->origin, layer->is_packed});
    kr_table_insert(w->arena, &w->blobs_by_content, hash, found);
    return found;
}

static void write_weights(const writer *w, kr_output *output)
{
    kr_output_reserve(output, w->weights_size);
    for (int i = 0; i < w->blobs.count; i++) {
        const blob *b = w->blobs.items[i];
        if (b->size)
            (b->is_packed ? kr_write_nibbles : kr_constant_write)(w->ctx, b->constant, output,
                                                                  b->offset);
    }
}

/* ---- The .xml ---- */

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

static void put_shape(writer *w, kr_shape shape, bool has_bounds)
{
    kr_text_append(&w->xml, " shape=\"");
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_range range = kr_dim_range(w->model->module->dims, shape.dims[axis]);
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

static bool is_nibbles(const kr_ov_port *port)
{
    return port->layer->is_packed;
}

static void put_port(writer *w, int id, const kr_ov_port *port, bool is_output)
{
    const char *precision = dtype_names[port->dtype].precision;
    if (is_nibbles(port))
        precision = port->dtype == KR_I8 ? "I4" : "U4";
    kr_text_append(&w->xml, "<port id=\"%d\" precision=\"%s\"", id, precision);
    if (is_output && port->name)
        put_attribute(w, "names", port->name, true);
    kr_text_append(&w->xml, ">");
    for (int axis = 0; axis < port->shape.rank; axis++) {
        kr_dim size = port->shape.dims[axis];
        kr_text_append(&w->xml, "<dim>%lld</dim>", kr_is_static(size) ? (long long)size : -1);
    }
    kr_text_append(&w->xml, "</port>");
}

static void put_ports(writer *w, const kr_ov_layer *layer)
{
    const kr_ov_port *ports = w->model->ports.items;
    for (int is_output = 0; is_output < 2; is_output++) {
        int count = is_output ? layer->output_count : layer->inputs.count;
        const char *tag = is_output ? "output" : "input";
        if (!count)
            continue;
        kr_text_append(&w->xml, "  <%s>", tag);
        for (int i = 0; i < count; i++)
            put_port(w, is_output * layer->inputs.count + i,
                     &ports[is_output ? layer->first_output + i : layer->inputs.items[i]],
                     is_output);
        kr_text_append(&w->xml, "</%s>\n", tag);
    }
}

static bool is_source(const kr_ov_layer *layer)
{
    return layer->inputs.count == 0;
}

static void put_source_data(writer *w, const kr_ov_layer *layer)
{
    const kr_ov_port *port = &w->model->ports.items[layer->first_output];
    const char *element = dtype_names[port->dtype].element;
    if (is_nibbles(port))
        element = port->dtype == KR_I8 ? "i4" : "u4";
    kr_text_append(&w->xml, "  <data element_type=\"%s\"", element);
    put_shape(w, port->shape, port->name != NULL);
    if (layer->constant) {
        const blob *b = place(w, layer);
        kr_text_append(&w->xml, " offset=\"%lld\" size=\"%lld\"", (long long)b->offset,
                       (long long)b->size);
    }
    kr_text_append(&w->xml, "/>\n");
}

/* The source node's name goes to the first layer that computes for it. */
static const char *name_layer(writer *w, const kr_ov_layer *layer, const char *type)
{
    int port = layer->output_count ? layer->first_output : layer->inputs.items[0];
    const char *name = w->model->ports.items[port].name;
    if (!name)
        name = layer->origin ? layer->origin->name : "";
    bool is_auxiliary = layer->constant || !layer->output_count || !name[0];
    for (const char *stem = name; is_auxiliary || kr_map_get(&w->layer_names, name);) {
        name = kr_format(w->arena, "%s/%s_%zu", stem, type, w->layer_names.count);
        stem = name;
        is_auxiliary = false;
    }
    kr_map_set(w->arena, &w->layer_names, name, w);
    return name;
}

static void put_network(writer *w, const kr_ov_network *network);

static void put_body(writer *w, const kr_ov_layer *layer, int index)
{
    const kr_ov_network *body = layer->bodies[index];
    bool is_loop = !layer->bodies[1];
    const char *prefix = is_loop ? "" : index ? "else_" : "then_";
    kr_text_append(&w->xml, "  <%sport_map>\n", prefix);
    for (int i = 0; i < body->parameters.count; i++)
        kr_text_append(&w->xml, "   <input external_port_id=\"%d\" internal_layer_id=\"%d\"/>\n",
                       1 + is_loop + i, body->parameters.items[i]->id);
    for (int i = 0; i < body->results.count; i++) {
        bool is_condition = i == layer->output_count;
        kr_text_append(&w->xml, "   <output external_port_id=\"%d\" internal_layer_id=\"%d\"%s/>\n",
                       is_condition ? -1 : is_loop * layer->inputs.count + i,
                       body->results.items[i]->id,
                       is_condition ? " purpose=\"execution_condition\"" : "");
    }
    kr_text_append(&w->xml, "  </%sport_map>\n%s", prefix, is_loop ? "  <back_edges>\n" : "");
    for (int i = 0; is_loop && i < layer->output_count; i++)
        kr_text_append(&w->xml, "   <edge from-layer=\"%d\" to-layer=\"%d\"/>\n",
                       body->results.items[i]->id, body->parameters.items[i]->id);
    kr_text_append(&w->xml, "%s  <%sbody>\n", is_loop ? "  </back_edges>\n" : "", prefix);
    put_network(w, body);
    kr_text_append(&w->xml, "  </%sbody>\n", prefix);
}

static void put_layer(writer *w, const kr_ov_layer *layer)
{
    const char *opset = strchr(layer->type, '-') + 1;
    const char *type = kr_string_from(w->arena, layer->type, (size_t)(opset - 1 - layer->type));
    kr_text_append(&w->xml, " <layer id=\"%d\"", layer->id);
    put_attribute(w, "name", name_layer(w, layer, type), false);
    kr_text_append(&w->xml, " type=\"%s\" version=\"opset%s\">\n", type, opset);
    if (is_source(layer))
        put_source_data(w, layer);
    else if (layer->data)
        kr_text_append(&w->xml, "  <data %s/>\n", layer->data);
    if (layer->decompresses)
        kr_text_append(&w->xml,
                       "  <rt_info><attribute name=\"decompression\" version=\"0\"/></rt_info>\n");
    put_ports(w, layer);
    for (int i = 0; i < 2 && layer->bodies[i]; i++)
        put_body(w, layer, i);
    kr_text_append(&w->xml, " </layer>\n");

    if (is_source(layer) || !layer->output_count)
        return;
    const kr_ov_port *result = &w->model->ports.items[layer->first_output];
    KR_PUSH(w->arena, w->written.ops,
            (kr_written_op){type, layer->origin, result->dtype, result->shape,
                            strcmp(type, "Transpose") == 0});
}

static void put_network(writer *w, const kr_ov_network *network)
{
    kr_text_append(&w->xml, "<layers>\n");
    for (int i = 0; i < network->layers.count; i++)
        if (network->layers.items[i]->is_needed)
            put_layer(w, network->layers.items[i]);
    kr_text_append(&w->xml, "</layers>\n<edges>\n");
    for (int i = 0; i < network->layers.count; i++) {
        const kr_ov_layer *layer = network->layers.items[i];
        for (int j = 0; j < layer->inputs.count && layer->is_needed; j++) {
            const kr_ov_port *from = &w->model->ports.items[layer->inputs.items[j]];
            kr_text_append(
                &w->xml,
                " <edge from-layer=\"%d\" from-port=\"%d\" to-layer=\"%d\" to-port=\"%d\"/>\n",
                from->layer->id, from->layer->inputs.count + from->index, layer->id, j);
        }
    }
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

/* With VNNI, the plugin would round the data of such products to 8 bits. */
static void put_runtime_options(writer *w)
{
    if (w->model->has_exact_codes)
        kr_text_append(
            &w->xml,
            "<runtime_options><DYNAMIC_QUANTIZATION_GROUP_SIZE value=\"0\"/></runtime_options>\n");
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

kr_written kr_ov_write_files(const kr_ov_model *model, const char *path)
{
    kr_context *ctx = model->module->ctx;
    writer w = {ctx, &ctx->arena, model, {&ctx->arena}};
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
    write_weights(&w, weights);
    kr_output_commit_all((kr_output *[]){weights, xml}, 2);
    w.written.size = (int64_t)w.xml.length + w.weights_size;
    return w.written;
}
