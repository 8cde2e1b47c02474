/* The .tflite file: a FlatBuffer that describes the model, and then the weights. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/litert_fields.h"
#include "ir/source_interface.h"
#include "targets/common/nibbles.h"
#include "targets/litert/model.h"

enum { LAST_SHORT_CODE = 127, ALIGNMENT = 64 };

/* XNNPACK may read this far past the end of a weight. */
enum { SLACK = 16 };

typedef struct opcode {
    kr_tfl_builtin builtin;
    int version;
} opcode;

typedef struct writer {
    kr_context *ctx;
    kr_arena *arena;
    kr_out_model *model;
    kr_flatbuffer fb;
    const kr_out_model *entry; /* that is being written */
    int first_subgraph;        /* its own */
    int initializer;           /* the subgraph after those of all entries, if there are variables */
    KR_LIST(opcode) opcodes;
    kr_out_model buffers;     /* its constants are the model's, and then the metadata */
    bool has_outside_buffers; /* which give an offset instead of a reference */
    kr_appended_zip files;    /* the source's, which end the file */
    int64_t files_position;
} writer;

/* Buffer 0 is the empty one. */
static int buffer_index(writer *w, kr_out_tensor *tensor)
{
    bool has_bytes = tensor->data && kr_constant_size(tensor->data);
    return has_bytes ? kr_out_store(&w->buffers, tensor)->index + 1 : 0;
}

static int opcode_index(writer *w, opcode code)
{
    for (int i = 0; i < w->opcodes.count; i++)
        if (w->opcodes.items[i].builtin == code.builtin &&
            w->opcodes.items[i].version == code.version)
            return i;
    KR_PUSH(w->arena, w->opcodes, code);
    return w->opcodes.count - 1;
}

static void write_shape(writer *w, kr_fb_slot slot, kr_shape shape, int32_t unknown)
{
    int32_t sizes[KR_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        sizes[axis] = kr_is_static(shape.dims[axis]) ? (int32_t)shape.dims[axis] : unknown;
    kr_fb_write_ints(&w->fb, slot, sizes, shape.rank);
}

static void write_quantization(writer *w, kr_fb_slot slot, const kr_tfl_quantization *q)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    if (q->block_size) {
        kr_fb_table table = {{[DETAILS_TAG] = KR_FB_BYTE(BLOCKWISE), [DETAILS] = KR_FB_REFERENCE}};
        kr_fb_table blocks = {{[BLOCK_SCALES] = KR_FB_INT(q->block_scales->index),
                               [BLOCK_ZEROS] = KR_FB_INT(-1),
                               [BLOCK_SIZE] = KR_FB_INT(q->block_size)}};
        kr_fb_write_table(&w->fb, slot, &table, at);
        kr_fb_write_table(&w->fb, at[DETAILS], &blocks, NULL);
        return;
    }
    kr_fb_table table = {{[AFFINE_SCALES] = KR_FB_REFERENCE,
                          [AFFINE_ZEROS] = KR_FB_REFERENCE,
                          [AFFINE_AXIS] = KR_FB_INT(q->axis)}};
    kr_fb_write_table(&w->fb, slot, &table, at);
    float *scales = KR_NEW(w->arena, float, q->count);
    kr_store_reals(scales, KR_F32, q->scales, q->count);
    kr_fb_share_vector(&w->fb, at[AFFINE_SCALES], scales, q->count, sizeof *scales);
    kr_fb_share_vector(&w->fb, at[AFFINE_ZEROS], q->zeros, q->count, sizeof *q->zeros);
}

static int type_of(const kr_out_tensor *tensor)
{
    if (tensor->producer && tensor->producer->code == KR_TFL_VAR_HANDLE)
        return KR_TFL_RESOURCE;
    return tensor->is_packed ? KR_TFL_INT4 : kr_tfl_type_code(tensor->dtype);
}

/* An app that never resizes an input counts on the sizes that the source gave it. */
static kr_shape first_shape(const writer *w, const kr_out_tensor *tensor)
{
    kr_shape shape = tensor->shape;
    const kr_source_port *port =
        tensor->name && !tensor->producer
            ? kr_source_port_at(w->entry->module, false, tensor->index, tensor->name)
            : NULL;
    for (int axis = 0; port && port->shape.rank == shape.rank && axis < shape.rank; axis++)
        if (!kr_is_static(shape.dims[axis]) && kr_has_axis(port->dynamic, axis))
            shape.dims[axis] = port->shape.dims[axis];
    return shape;
}

static void write_tensor(writer *w, kr_fb_slot slot, kr_out_tensor *tensor)
{
    bool is_dynamic = !kr_shape_is_static(tensor->shape);
    kr_fb_table table = {{
        [TENSOR_SHAPE] = KR_FB_REFERENCE,
        [TENSOR_TYPE] = KR_FB_BYTE(type_of(tensor)),
        [TENSOR_BUFFER] = KR_FB_INT(buffer_index(w, tensor)),
        [TENSOR_NAME] = KR_FB_REFERENCE,
        [TENSOR_QUANTIZATION] = KR_FB_REFERENCE_IF(tensor->detail),
        [TENSOR_SIGNATURE] = KR_FB_REFERENCE_IF(is_dynamic),
        [TENSOR_HAS_RANK] = KR_FB_BYTE(true),
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    write_shape(w, at[TENSOR_SHAPE], first_shape(w, tensor), 1);
    if (is_dynamic)
        write_shape(w, at[TENSOR_SIGNATURE], tensor->shape, -1);
    const char *origin = tensor->origin ? tensor->origin->name : "";
    kr_fb_write_string(&w->fb, at[TENSOR_NAME],
                       tensor->name ? tensor->name
                                    : kr_format(w->arena, "%s;%d", origin, tensor->index));
    if (tensor->detail)
        write_quantization(w, at[TENSOR_QUANTIZATION], tensor->detail);
}

static void write_indices(writer *w, kr_fb_slot slot, kr_out_tensors tensors)
{
    int32_t *indices = KR_NEW(w->arena, int32_t, tensors.count);
    for (int i = 0; i < tensors.count; i++)
        indices[i] = tensors.items[i]->index;
    kr_fb_write_ints(&w->fb, slot, indices, tensors.count);
}

/* An entry numbers its regions from its own first subgraph. */
static void write_options(writer *w, kr_fb_slot slot, const kr_out_op *op, kr_fb_slot *at)
{
    kr_fb_table options = *(const kr_fb_table *)op->detail;
    for (int r = 0; r < 2 && op->regions[r]; r++)
        options.fields[r].bits += (uint64_t)w->first_subgraph;
    if (op->code == KR_TFL_CALL_ONCE)
        options.fields[0].bits = (uint64_t)w->initializer;
    kr_fb_write_table(&w->fb, slot, &options, at);
}

static void write_operator(writer *w, kr_fb_slot slot, const kr_out_op *op)
{
    kr_tfl_code code = kr_tfl_builtins[op->code].code;
    kr_fb_table table = {{
        [OP_CODE] = KR_FB_INT(opcode_index(w, (opcode){op->code, kr_tfl_version(op)})),
        [OP_INPUTS] = KR_FB_REFERENCE,
        [OP_OUTPUTS] = KR_FB_REFERENCE,
        [OP_OPTIONS_TAG] = KR_FB_BYTE(op->detail ? kr_tfl_operators[code].options_tag : 0),
        [OP_OPTIONS] = KR_FB_REFERENCE_IF(op->detail),
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    write_indices(w, at[OP_INPUTS], op->inputs);
    write_indices(w, at[OP_OUTPUTS], op->outputs);
    if (op->detail)
        write_options(w, at[OP_OPTIONS], op, at);
    if (op->code == KR_TFL_VAR_HANDLE)
        kr_fb_write_string(&w->fb, at[HANDLE_NAME], op->name);
}

static const char *signature_key(const kr_module *entry)
{
    const kr_source_interface *source = entry->source_interface;
    return entry->entry_name             ? entry->entry_name
           : source && source->signature ? source->signature
                                         : "serving_default";
}

static const char *subgraph_name(const writer *w, int index)
{
    if (index)
        return kr_format(w->arena, "region %d", w->first_subgraph + index);
    return w->model->next_entry ? signature_key(w->entry->module) : "main";
}

static void write_subgraph(writer *w, kr_fb_slot slot, const kr_out_graph *graph, const char *name)
{
    kr_fb_table table = {
        {KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE}};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    kr_fb_write_string(&w->fb, at[GRAPH_NAME], name);
    write_indices(w, at[GRAPH_INPUTS], graph->inputs);
    write_indices(w, at[GRAPH_OUTPUTS], graph->outputs);
    slot = kr_fb_write_slots(&w->fb, at[GRAPH_TENSORS], graph->tensors.count);
    for (int i = 0; i < graph->tensors.count; i++, slot += 4)
        write_tensor(w, slot, graph->tensors.items[i]);
    slot = kr_fb_write_slots(&w->fb, at[GRAPH_OPERATORS], graph->ops.count);
    for (int i = 0; i < graph->ops.count; i++, slot += 4)
        write_operator(w, slot, graph->ops.items[i]);
}

/* The entry that resets is a copy of the initializer, whose memory CALL_ONCE gives back. */
static void write_subgraphs(writer *w, kr_fb_slot slot)
{
    const kr_out_graph *initializer = kr_tfl_initializer(w->model);
    const char *reset = w->model->reset_entry;
    for (const kr_out_model *entry = w->model; entry; entry = entry->next_entry)
        w->initializer += entry->graphs.count;
    slot = kr_fb_write_slots(&w->fb, slot, w->initializer + !!initializer + !!reset);
    for (w->entry = w->model; w->entry; w->entry = w->entry->next_entry) {
        for (int i = 0; i < w->entry->graphs.count; i++, slot += 4)
            write_subgraph(w, slot, w->entry->graphs.items[i], subgraph_name(w, i));
        w->first_subgraph += w->entry->graphs.count;
    }
    w->entry = w->model;
    if (initializer)
        write_subgraph(w, slot, initializer, kr_format(w->arena, "region %d", w->initializer));
    if (initializer && reset)
        write_subgraph(w, slot + 4, initializer, reset);
}

static void write_opcodes(writer *w, kr_fb_slot slot)
{
    slot = kr_fb_write_slots(&w->fb, slot, w->opcodes.count);
    for (int i = 0; i < w->opcodes.count; i++, slot += 4) {
        int code = kr_tfl_builtins[w->opcodes.items[i].builtin].code;
        kr_fb_table table = {{
            [CODE_SHORT] = KR_FB_BYTE(kr_min64(code, LAST_SHORT_CODE)),
            [CODE_VERSION] = KR_FB_INT(w->opcodes.items[i].version),
            [CODE_FULL] = KR_FB_INT(code),
        }};
        kr_fb_write_table(&w->fb, slot, &table, NULL);
    }
}

static void write_named_index(writer *w, kr_fb_slot slot, const char *name, int index)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_table table = {{[NAMED_NAME] = KR_FB_REFERENCE, [NAMED_INDEX] = KR_FB_INT(index)}};
    kr_fb_write_table(&w->fb, slot, &table, at);
    kr_fb_write_string(&w->fb, at[NAMED_NAME], name);
}

typedef struct signature_entry {
    const char *name;
    int tensor;
    int64_t place;
    bool is_named;
} signature_entry;

static int by_place(const void *a, const void *b)
{
    int64_t x = ((const signature_entry *)a)->place, y = ((const signature_entry *)b)->place;
    return (x > y) - (x < y);
}

/* The source's entries keep their names and their order, and come first. */
static signature_entry entry_for(const writer *w, bool is_output, const kr_out_tensor *tensor,
                                 int index)
{
    const kr_source_port *port =
        kr_source_port_at(w->entry->module, is_output, index, tensor->name);
    if (port && port->alias)
        return (signature_entry){port->alias, tensor->index,
                                 ((int64_t)port->place - INT32_MAX) * INT32_MAX + index};
    return (signature_entry){tensor->name, tensor->index, index};
}

/* CompiledModel wants an entry for every tensor. A signature is a map, so an output that is listed
 * twice gets a number the second time, after all the others have taken their names. */
static void write_signature_side(writer *w, kr_fb_slot slot, bool is_output, kr_out_tensors tensors)
{
    signature_entry *entries = KR_NEW(w->arena, signature_entry, tensors.count);
    for (int i = 0; i < tensors.count; i++)
        entries[i] = entry_for(w, is_output, tensors.items[i], i);
    qsort(entries, (size_t)tensors.count, sizeof *entries, by_place);
    kr_table taken = {0};
    for (int i = 0; i < tensors.count; i++)
        if (!kr_map_get(&taken, entries[i].name))
            entries[i].is_named = kr_unique_name(w->arena, &taken, entries[i].name) != NULL;
    slot = kr_fb_write_slots(&w->fb, slot, tensors.count);
    for (const signature_entry *e = entries; e < entries + tensors.count; e++, slot += 4)
        write_named_index(
            w, slot, e->is_named ? e->name : kr_unique_name(w->arena, &taken, e->name), e->tensor);
}

static void write_signature(writer *w, kr_fb_slot slot, const char *key, const kr_out_graph *graph,
                            int subgraph)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_table table = {{
        [SIGNATURE_INPUTS] = KR_FB_REFERENCE,
        [SIGNATURE_OUTPUTS] = KR_FB_REFERENCE,
        [SIGNATURE_KEY] = KR_FB_REFERENCE,
        [SIGNATURE_SUBGRAPH] = {subgraph ? 4 : 0, (uint64_t)subgraph},
    }};
    kr_fb_write_table(&w->fb, slot, &table, at);
    write_signature_side(w, at[SIGNATURE_INPUTS], false, graph->inputs);
    write_signature_side(w, at[SIGNATURE_OUTPUTS], true, graph->outputs);
    kr_fb_write_string(&w->fb, at[SIGNATURE_KEY], key);
}

static void write_signatures(writer *w, kr_fb_slot slot)
{
    const char *reset = w->model->reset_entry;
    int count = !!reset, subgraph = 0;
    for (const kr_out_model *entry = w->model; entry; entry = entry->next_entry)
        count++;
    slot = kr_fb_write_slots(&w->fb, slot, count);
    for (w->entry = w->model; w->entry; w->entry = w->entry->next_entry, slot += 4) {
        write_signature(w, slot, signature_key(w->entry->module), w->entry->main, subgraph);
        subgraph += w->entry->graphs.count;
    }
    if (reset)
        write_signature(w, slot, reset, &(kr_out_graph){0}, w->initializer + 1);
}

void kr_tfl_audit_entries(const kr_out_model *first)
{
    kr_context *ctx = first->module->ctx;
    if (!kr_tfl_initializer(first) && first->reset_entry)
        kr_fail(ctx, KR_BAD_USAGE, "--reset-entry: the model has no state\nadd --state IN=OUT");
    for (const kr_out_model *entry = first; entry && first->reset_entry; entry = entry->next_entry)
        if (strcmp(first->reset_entry, signature_key(entry->module)) == 0)
            kr_fail(ctx, KR_BAD_USAGE, "--reset-entry: another entry has that name");
}

/* The source's metadata is text, and must not pass for an instruction to the runtime. */
static const char *metadata_name(writer *w, const char *key)
{
    return kr_tfl_is_reserved_key(key) ? kr_format(w->arena, "source.%s", key) : key;
}

/* Places each buffer after the FlatBuffer, with room for its length before it. Returns the end. */
static int64_t place_buffers(writer *w, int64_t position)
{
    for (int i = 0; i < w->buffers.constants.count; i++) {
        kr_out_constant *b = w->buffers.constants.items[i];
        b->offset = (position + 4 + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        position = kr_checked_add(w->ctx, b->offset, b->size);
    }
    return position + SLACK;
}

typedef struct metadata_entry {
    const char *key;
    const kr_constant *bytes;
} metadata_entry;

/* Whether the file may pass the 2 GB that a FlatBuffer reaches, once this metadata is added. */
static bool outgrows_flatbuffer(writer *w, const metadata_entry *metadata, int count)
{
    enum { MAX_TABLE_SIZE = 48, MAX_ENTRY_SIZE = 2 * (MAX_TABLE_SIZE + ALIGNMENT) };
    int64_t most = (int64_t)w->fb.size + (int64_t)(w->buffers.constants.count + 1) * MAX_TABLE_SIZE;
    for (int i = 0; i < count; i++)
        most +=
            MAX_ENTRY_SIZE + (int64_t)strlen(metadata[i].key) + kr_constant_size(metadata[i].bytes);
    return place_buffers(w, most) > INT32_MAX;
}

static metadata_entry text_entry(writer *w, const char *key, const char *text)
{
    return (metadata_entry){
        key, kr_constant_view(w->arena, KR_U8, KR_SHAPE((kr_dim)strlen(text)), text, NULL)};
}

static metadata_entry version_entry(writer *w, const char *release)
{
    enum { SIZE = 16 }; /* readers expect three numbers, and then zeros */
    char *text = KR_NEW(w->arena, char, SIZE);
    snprintf(text, SIZE, "%s.0", release);
    return (metadata_entry){"min_runtime_version",
                            kr_constant_view(w->arena, KR_U8, KR_SHAPE(SIZE), text, NULL)};
}

static void write_metadata(writer *w, kr_fb_slot slot)
{
    const kr_module *module = w->model->module;
    const kr_source_interface *source = module->source_interface;
    const kr_tfl_model *detail = w->model->detail;
    KR_LIST(metadata_entry) all = {0};
    for (int i = 0; i < module->metadata.count; i++) {
        kr_property property = module->metadata.items[i];
        if (property.value[0]) /* the runtime rejects an entry without bytes */
            KR_PUSH(w->arena, all, text_entry(w, metadata_name(w, property.key), property.value));
    }
    if (source && source->attachments.description)
        KR_PUSH(w->arena, all,
                (metadata_entry){KR_TFL_DESCRIPTION_KEY, source->attachments.description});
    const char *precision = detail->allows_fp16_sums ? "fp16accfp16"
                            : source                 ? source->precision
                                                     : NULL;
    if (precision)
        KR_PUSH(w->arena, all, text_entry(w, KR_TFL_PRECISION_KEY, precision));
    if (detail->min_runtime)
        KR_PUSH(w->arena, all, version_entry(w, detail->min_runtime));
    w->has_outside_buffers = outgrows_flatbuffer(w, all.items, all.count);
    if (w->has_outside_buffers) /* so that a loader that is given only the FlatBuffer refuses it */
        KR_PUSH(w->arena, all, text_entry(w, "buffer_location", "outside flatbuffers"));
    slot = kr_fb_write_slots(&w->fb, slot, all.count);
    for (int i = 0; i < all.count; i++, slot += 4) {
        kr_out_tensor *holder = KR_NEW(w->arena, kr_out_tensor, 1);
        holder->data = all.items[i].bytes;
        write_named_index(w, slot, all.items[i].key, buffer_index(w, holder));
    }
}

static int64_t write_buffer_tables(writer *w, kr_fb_slot slot)
{
    bool by_offset = w->has_outside_buffers;
    slot = kr_fb_write_slots(&w->fb, slot, w->buffers.constants.count + 1);
    kr_fb_write_table(&w->fb, slot, &(kr_fb_table){0}, NULL);

    kr_fb_slot *places = KR_NEW(w->arena, kr_fb_slot, w->buffers.constants.count);
    for (int i = 0; i < w->buffers.constants.count; i++) {
        int64_t size = w->buffers.constants.items[i]->size;
        kr_fb_table table = {{[BUFFER_DATA] = KR_FB_REFERENCE}};
        if (by_offset)
            table =
                (kr_fb_table){{[BUFFER_OFFSET] = KR_FB_LONG(0), [BUFFER_SIZE] = KR_FB_LONG(size)}};
        kr_fb_slot at[KR_FB_MAX_FIELDS];
        kr_fb_write_table(&w->fb, slot += 4, &table, at);
        places[i] = at[by_offset ? BUFFER_OFFSET : BUFFER_DATA];
    }
    int64_t end = place_buffers(w, (int64_t)w->fb.size);
    for (int i = 0; i < w->buffers.constants.count; i++) {
        size_t position = (size_t)w->buffers.constants.items[i]->offset;
        if (by_offset)
            kr_fb_patch(&w->fb, places[i], position, 8);
        else
            kr_fb_link(&w->fb, places[i], position - 4);
    }
    return end;
}

/* Returns the size of the whole file. */
static int64_t write_model(writer *w)
{
    kr_fb_table table = {{
        [MODEL_VERSION] = KR_FB_INT(KR_TFL_SCHEMA_VERSION),
        [MODEL_CODES] = KR_FB_REFERENCE,
        [MODEL_SUBGRAPHS] = KR_FB_REFERENCE,
        [MODEL_DESCRIPTION] = KR_FB_REFERENCE,
        [MODEL_BUFFERS] = KR_FB_REFERENCE,
        [MODEL_METADATA] = KR_FB_REFERENCE,
        [MODEL_SIGNATURES] = KR_FB_REFERENCE,
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    w->buffers.module = w->model->module;
    kr_fb_write_table(&w->fb, kr_fb_begin(&w->fb, KR_TFL_IDENTIFIER), &table, at);
    kr_fb_write_string(&w->fb, at[MODEL_DESCRIPTION], "Converted by kerf");
    write_subgraphs(w, at[MODEL_SUBGRAPHS]);
    w->model->constants = w->buffers.constants;
    kr_fb_write_shared(&w->fb);
    write_opcodes(w, at[MODEL_CODES]);
    write_signatures(w, at[MODEL_SIGNATURES]);
    write_metadata(w, at[MODEL_METADATA]);
    w->files_position = write_buffer_tables(w, at[MODEL_BUFFERS]);
    if (w->model->module->source_interface)
        w->files = w->model->module->source_interface->attachments.files;
    return w->files_position + (int64_t)w->files.size;
}

int64_t kr_tfl_file_size(kr_out_model *model)
{
    kr_arena scratch = {model->module->ctx};
    int64_t size = write_model(&(writer){scratch.ctx, &scratch, model, {&scratch}});
    kr_arena_clear(&scratch);
    return size;
}

static void stream_model(const writer *w, kr_output *output, int64_t start)
{
    static const char zeros[ALIGNMENT];
    kr_output_write(output, start, w->fb.bytes, w->fb.size);
    int64_t end = start + (int64_t)w->fb.size;
    for (int i = 0; i < w->buffers.constants.count; i++) {
        const kr_out_constant *b = w->buffers.constants.items[i];
        int64_t position = start + b->offset;
        uint32_t length = (uint32_t)b->size;
        kr_output_write(output, end, zeros, (size_t)(position - 4 - end));
        kr_output_write(output, position - 4, &length, sizeof length);
        (b->tensor->is_packed ? kr_write_nibbles : kr_constant_write)(w->ctx, b->tensor->data,
                                                                      output, position);
        end = position + b->size;
    }
    kr_output_write(output, end, zeros, SLACK);
    if (w->files.bytes)
        kr_output_write(output, start + w->files_position,
                        kr_move_appended_zip(w->arena, w->files, w->files_position), w->files.size);
}

int64_t kr_tfl_write_at(kr_out_model *model, kr_output *output, int64_t start)
{
    kr_arena scratch = {model->module->ctx};
    writer w = {scratch.ctx, &scratch, model, {&scratch}};
    int64_t size = write_model(&w);
    kr_output_reserve(output, start + size);
    stream_model(&w, output, start);
    kr_arena_clear(&scratch);
    return size;
}

int64_t kr_tfl_write_file(kr_out_model *model, const char *path)
{
    kr_output *output = kr_output_open(model->module->ctx, path);
    int64_t size = kr_tfl_write_at(model, output, 0);
    kr_output_commit(output);
    return size;
}

int64_t kr_tfl_write_bytes(kr_out_model *model, kr_arena *arena, unsigned char **bytes)
{
    writer w = {arena->ctx, arena, model, {arena}};
    int64_t size = write_model(&w);
    *bytes = KR_NEW(arena, unsigned char, size);
    memcpy(*bytes, w.fb.bytes, w.fb.size);
    for (int i = 0; i < w.buffers.constants.count; i++) {
        const kr_out_constant *b = w.buffers.constants.items[i];
        uint32_t length = (uint32_t)b->size;
        memcpy(*bytes + b->offset - 4, &length, sizeof length);
        kr_constant_read(w.ctx, b->tensor->data, *bytes + b->offset);
    }
    if (w.files.bytes)
        memcpy(*bytes + w.files_position, kr_move_appended_zip(arena, w.files, w.files_position),
               w.files.size);
    return size;
}
