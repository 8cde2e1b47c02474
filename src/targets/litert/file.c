/* The .tflite file: a FlatBuffer that describes the model, and then the weights. */
#include <stdio.h>
#include <string.h>

#include "targets/common/nibbles.h"
#include "targets/litert/model.h"

/* Field ids. */
enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_DESCRIPTION, MODEL_BUFFERS };
enum { MODEL_METADATA = 6, MODEL_SIGNATURES };
enum { CODE_SHORT = 0, CODE_VERSION = 2, CODE_FULL = 3 };
enum { GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPERATORS, GRAPH_NAME };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTIZATION };
enum { TENSOR_SIGNATURE = 7, TENSOR_HAS_RANK };
enum { AFFINE_SCALES = 2, AFFINE_ZEROS, DETAILS_TAG, DETAILS, AFFINE_AXIS };
enum { BLOCK_SCALES, BLOCK_ZEROS, BLOCK_SIZE };
enum { OP_CODE, OP_INPUTS, OP_OUTPUTS, OP_OPTIONS_TAG, OP_OPTIONS };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY };
enum { NAMED_NAME, NAMED_INDEX }; /* of both a signature's entry and a piece of metadata */

enum { SCHEMA_VERSION = 3, LAST_SHORT_CODE = 127, ALIGNMENT = 64, TYPE_INT4 = 17, BLOCKWISE = 2 };

/* XNNPACK may read this far past the end of a weight. */
enum { SLACK = 16 };

typedef struct buffer {
    const kr_constant *data;
    bool is_packed;
    int index;
    int64_t position;
} buffer;

typedef struct opcode {
    kr_tfl_builtin builtin;
    int version;
} opcode;

typedef struct writer {
    kr_context *ctx;
    kr_arena *arena;
    const kr_tfl_model *model;
    kr_flatbuffer fb;
    KR_LIST(opcode) opcodes;
    KR_LIST(buffer *) buffers; /* from index 1: buffer 0 is the empty one */
    kr_table buffers_by_content;
    kr_written written;
} writer;

typedef struct content_key {
    kr_context *ctx;
    const kr_constant *data;
    bool is_packed;
} content_key;

static bool has_content(const void *item, const void *argument)
{
    const content_key *key = argument;
    const buffer *b = item;
    return b->is_packed == key->is_packed && (kr_constant_same(b->data, key->data) ||
                                              kr_constant_equal(key->ctx, b->data, key->data));
}

static int64_t stored_size(const buffer *b)
{
    return kr_constant_size(b->data) / (b->is_packed ? 2 : 1);
}

static int buffer_index(writer *w, const kr_constant *data, bool is_packed)
{
    if (!data || kr_constant_size(data) == 0)
        return 0;
    uint64_t hash = kr_constant_hash(w->ctx, data);
    buffer *found = kr_table_find(&w->buffers_by_content, hash, has_content,
                                  &(content_key){w->ctx, data, is_packed});
    if (!found) {
        found = KR_COPY(w->arena, buffer, (&(buffer){data, is_packed, w->buffers.count + 1}), 1);
        KR_PUSH(w->arena, w->buffers, found);
        kr_table_insert(w->arena, &w->buffers_by_content, hash, found);
    }
    return found->index;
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
    for (int axis = 0; axis < shape.rank; axis++) {
        if (kr_is_static(shape.dims[axis]) && shape.dims[axis] > INT32_MAX)
            kr_fail(w->ctx, KR_UNSUPPORTED, "LiteRT cannot hold a tensor of the shape %s",
                    kr_shape_text(w->model->module->dims, shape));
        sizes[axis] = kr_is_static(shape.dims[axis]) ? (int32_t)shape.dims[axis] : unknown;
    }
    kr_fb_write_ints(&w->fb, slot, sizes, shape.rank);
}

static void write_quantization(writer *w, kr_fb_slot slot, const kr_tfl_quantization *q)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    if (q->block_size) {
        kr_fb_table table = {{[DETAILS_TAG] = KR_FB_BYTE(BLOCKWISE), [DETAILS] = KR_FB_REFERENCE}};
        kr_fb_table blocks = {{[BLOCK_SCALES] = KR_FB_INT(q->block_scales),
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

static void write_tensor(writer *w, kr_fb_slot slot, const kr_tfl_tensor *tensor)
{
    bool is_dynamic = !kr_shape_is_static(tensor->shape);
    kr_fb_table table = {{
        [TENSOR_SHAPE] = KR_FB_REFERENCE,
        [TENSOR_TYPE] = KR_FB_BYTE(tensor->is_packed ? TYPE_INT4 : kr_tfl_type_code(tensor->dtype)),
        [TENSOR_BUFFER] = KR_FB_INT(buffer_index(w, tensor->data, tensor->is_packed)),
        [TENSOR_NAME] = KR_FB_REFERENCE,
        [TENSOR_QUANTIZATION] = KR_FB_REFERENCE_IF(tensor->quantization),
        [TENSOR_SIGNATURE] = KR_FB_REFERENCE_IF(is_dynamic),
        [TENSOR_HAS_RANK] = KR_FB_BYTE(true),
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    write_shape(w, at[TENSOR_SHAPE], tensor->shape, 1);
    if (is_dynamic)
        write_shape(w, at[TENSOR_SIGNATURE], tensor->shape, -1);
    kr_fb_write_string(&w->fb, at[TENSOR_NAME], tensor->name);
    if (tensor->quantization)
        write_quantization(w, at[TENSOR_QUANTIZATION], tensor->quantization);
}

static void write_operator(writer *w, kr_fb_slot slot, const kr_tfl_subgraph *subgraph,
                           const kr_tfl_operator *op)
{
    opcode code = {op->builtin, kr_tfl_version(subgraph, op)};
    kr_fb_table table = {{
        [OP_CODE] = KR_FB_INT(opcode_index(w, code)),
        [OP_INPUTS] = KR_FB_REFERENCE,
        [OP_OUTPUTS] = KR_FB_REFERENCE,
        [OP_OPTIONS_TAG] = KR_FB_BYTE(op->options ? kr_tfl_builtins[op->builtin].options_tag : 0),
        [OP_OPTIONS] = KR_FB_REFERENCE_IF(op->options),
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    kr_fb_write_ints(&w->fb, at[OP_INPUTS], op->inputs.items, op->inputs.count);
    kr_fb_write_ints(&w->fb, at[OP_OUTPUTS], op->outputs.items, op->outputs.count);
    if (op->options)
        kr_fb_write_table(&w->fb, at[OP_OPTIONS], op->options, NULL);
}

/* For each tensor, the source node of the first operator that reads it. */
static const kr_origin **first_readers(writer *w, const kr_tfl_subgraph *subgraph)
{
    const kr_origin **readers = KR_NEW(w->arena, const kr_origin *, subgraph->tensors.count);
    for (int i = subgraph->operators.count - 1; i >= 0; i--) {
        const kr_tfl_operator *op = &subgraph->operators.items[i];
        for (int j = 0; j < op->inputs.count; j++) {
            if (op->inputs.items[j] < 0)
                continue;
            const kr_tfl_quantization *q =
                subgraph->tensors.items[op->inputs.items[j]].quantization;
            readers[op->inputs.items[j]] = op->node->origin;
            if (q && q->block_size)
                readers[q->block_scales] = op->node->origin;
        }
    }
    return readers;
}

static void write_tensors(writer *w, kr_fb_slot slot, const kr_tfl_subgraph *subgraph)
{
    const kr_origin **readers = first_readers(w, subgraph);
    slot = kr_fb_write_slots(&w->fb, slot, subgraph->tensors.count);
    for (int i = 0; i < subgraph->tensors.count; i++, slot += 4) {
        const kr_tfl_tensor *tensor = &subgraph->tensors.items[i];
        int known = w->buffers.count;
        write_tensor(w, slot, tensor);
        if (w->buffers.count > known)
            KR_PUSH(&w->ctx->arena, w->written.constants,
                    (kr_written_constant){tensor->data, readers[i], tensor->is_packed});
    }
}

static void write_subgraph(writer *w, kr_fb_slot slot, int index)
{
    const kr_tfl_subgraph *subgraph = w->model->subgraphs.items[index];
    kr_fb_table table = {
        {KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE}};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, slot, &table, at);
    kr_fb_write_string(&w->fb, at[GRAPH_NAME],
                       index ? kr_format(w->arena, "region %d", index) : "main");
    kr_fb_write_ints(&w->fb, at[GRAPH_INPUTS], subgraph->inputs.items, subgraph->inputs.count);
    kr_fb_write_ints(&w->fb, at[GRAPH_OUTPUTS], subgraph->outputs.items, subgraph->outputs.count);
    write_tensors(w, at[GRAPH_TENSORS], subgraph);
    slot = kr_fb_write_slots(&w->fb, at[GRAPH_OPERATORS], subgraph->operators.count);
    for (int i = 0; i < subgraph->operators.count; i++, slot += 4)
        write_operator(w, slot, subgraph, &subgraph->operators.items[i]);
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

/* A signature is a map, so of two tensors with one name it lists the first. */
static void write_signature_side(writer *w, kr_fb_slot slot, kr_tfl_indices tensors)
{
    const kr_tfl_tensor *all = w->model->subgraphs.items[0]->tensors.items;
    kr_table seen = {0};
    kr_tfl_indices listed = {0};
    for (int i = 0; i < tensors.count; i++) {
        if (!kr_map_get(&seen, all[tensors.items[i]].name))
            KR_PUSH(w->arena, listed, tensors.items[i]);
        kr_map_set(w->arena, &seen, all[tensors.items[i]].name, w);
    }
    slot = kr_fb_write_slots(&w->fb, slot, listed.count);
    for (int i = 0; i < listed.count; i++, slot += 4)
        write_named_index(w, slot, all[listed.items[i]].name, listed.items[i]);
}

static void write_signature(writer *w, kr_fb_slot slot)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_table table = {{KR_FB_REFERENCE, KR_FB_REFERENCE, KR_FB_REFERENCE}};
    kr_fb_write_table(&w->fb, kr_fb_write_slots(&w->fb, slot, 1), &table, at);
    write_signature_side(w, at[SIGNATURE_INPUTS], w->model->subgraphs.items[0]->inputs);
    write_signature_side(w, at[SIGNATURE_OUTPUTS], w->model->subgraphs.items[0]->outputs);
    kr_fb_write_string(&w->fb, at[SIGNATURE_KEY], "serving_default");
}

/* The source's metadata is text, and must not pass for an instruction to the runtime. */
static const char *metadata_name(writer *w, const char *key)
{
    static const char *const reserved[] = {
        "min_runtime_version", "reduced_precision_support", "model_control_dependencies",
        "buffer_location",     "OfflineMemoryAllocation",   "TFLITE_METADATA",
        "CONVERSION_METADATA", "odml_infra_build_stamp",    "LiteRtStamp",
    };
    for (int i = 0; i < KR_COUNT_OF(reserved); i++)
        if (strcmp(key, reserved[i]) == 0)
            return kr_format(w->arena, "source.%s", key);
    return key;
}

static kr_fb_slot write_property(writer *w, kr_fb_slot slot, const char *name, const char *bytes,
                                 size_t size)
{
    const kr_constant *text =
        kr_constant_view(w->arena, KR_U8, KR_SHAPE((kr_dim)size), bytes, NULL);
    write_named_index(w, slot, name, buffer_index(w, text, false));
    return slot + 4;
}

/* Readers expect three numbers, and zeros up to 16 bytes. */
static void write_min_runtime(writer *w, kr_fb_slot slot)
{
    enum { SIZE = 16 };
    char *version = KR_NEW(w->arena, char, SIZE);
    snprintf(version, SIZE, "%s.0", w->model->min_runtime);
    write_property(w, slot, "min_runtime_version", version, SIZE);
}

static void write_metadata(writer *w, kr_fb_slot slot)
{
    static const char fp16_sums[] = "fp16accfp16";
    const kr_module *module = w->model->module;
    kr_tfl_indices filled = {0}; /* the runtime rejects an entry without bytes */
    for (int i = 0; i < module->metadata.count; i++)
        if (module->metadata.items[i].value[0])
            KR_PUSH(w->arena, filled, i);
    int own = w->model->allows_fp16_sums + (w->model->min_runtime != NULL);
    slot = kr_fb_write_slots(&w->fb, slot, filled.count + own);
    for (int i = 0; i < filled.count; i++) {
        kr_property property = module->metadata.items[filled.items[i]];
        slot = write_property(w, slot, metadata_name(w, property.key), property.value,
                              strlen(property.value));
    }
    if (w->model->allows_fp16_sums)
        slot = write_property(w, slot, "reduced_precision_support", fp16_sums, strlen(fp16_sums));
    if (w->model->min_runtime)
        write_min_runtime(w, slot);
}

/* Places each buffer after the FlatBuffer, with room for its length before it. Returns the end. */
static int64_t place_buffers(writer *w, int64_t position)
{
    for (int i = 0; i < w->buffers.count; i++) {
        buffer *b = w->buffers.items[i];
        b->position = (position + 4 + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        position = kr_checked_add(w->ctx, b->position, stored_size(b));
    }
    return position + SLACK;
}

/* A FlatBuffer reaches 2 GB. In a larger file, buffers give an offset instead of a reference. */
static int64_t write_buffer_tables(writer *w, kr_fb_slot slot)
{
    enum { MAX_TABLE_SIZE = 48 };
    int64_t most = (int64_t)w->fb.size + (int64_t)(w->buffers.count + 1) * MAX_TABLE_SIZE;
    bool by_offset = place_buffers(w, most) > INT32_MAX;
    if (by_offset && w->model->runtime == KR_TFL_MICRO)
        kr_fail(w->ctx, KR_UNSUPPORTED, "TensorFlow Lite Micro cannot read a file of over 2 GB");
    slot = kr_fb_write_slots(&w->fb, slot, w->buffers.count + 1);
    kr_fb_write_table(&w->fb, slot, &(kr_fb_table){0}, NULL);

    kr_fb_slot *places = KR_NEW(w->arena, kr_fb_slot, w->buffers.count);
    for (int i = 0; i < w->buffers.count; i++) {
        int64_t size = stored_size(w->buffers.items[i]);
        kr_fb_table table = {{[BUFFER_DATA] = KR_FB_REFERENCE}};
        if (by_offset)
            table =
                (kr_fb_table){{[BUFFER_OFFSET] = KR_FB_LONG(0), [BUFFER_SIZE] = KR_FB_LONG(size)}};
        kr_fb_slot at[KR_FB_MAX_FIELDS];
        kr_fb_write_table(&w->fb, slot += 4, &table, at);
        places[i] = at[by_offset ? BUFFER_OFFSET : BUFFER_DATA];
    }
    int64_t end = place_buffers(w, (int64_t)w->fb.size);
    for (int i = 0; i < w->buffers.count; i++) {
        size_t position = (size_t)w->buffers.items[i]->position;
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
        [MODEL_VERSION] = KR_FB_INT(SCHEMA_VERSION),
        [MODEL_CODES] = KR_FB_REFERENCE,
        [MODEL_SUBGRAPHS] = KR_FB_REFERENCE,
        [MODEL_DESCRIPTION] = KR_FB_REFERENCE,
        [MODEL_BUFFERS] = KR_FB_REFERENCE,
        [MODEL_METADATA] = KR_FB_REFERENCE,
        [MODEL_SIGNATURES] = KR_FB_REFERENCE,
    }};
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&w->fb, kr_fb_begin(&w->fb, "TFL3"), &table, at);
    kr_fb_write_string(&w->fb, at[MODEL_DESCRIPTION], "Converted by kerf");
    kr_fb_slot slot = kr_fb_write_slots(&w->fb, at[MODEL_SUBGRAPHS], w->model->subgraphs.count);
    for (int i = 0; i < w->model->subgraphs.count; i++, slot += 4)
        write_subgraph(w, slot, i);
    kr_fb_write_shared(&w->fb);
    write_opcodes(w, at[MODEL_CODES]);
    write_signature(w, at[MODEL_SIGNATURES]);
    write_metadata(w, at[MODEL_METADATA]);
    return write_buffer_tables(w, at[MODEL_BUFFERS]);
}

kr_written kr_tfl_write_file(const kr_tfl_model *model, const char *path)
{
    kr_context *ctx = model->module->ctx;
    kr_arena scratch = {ctx};
    writer w = {ctx, &scratch, model, {&scratch}};
    w.written.size = write_model(&w);

    kr_output *output = kr_output_open(ctx, path);
    kr_output_reserve(output, w.written.size);
    kr_output_write(output, 0, w.fb.bytes, w.fb.size);
    static const char zeros[ALIGNMENT];
    int64_t end = (int64_t)w.fb.size;
    for (int i = 0; i < w.buffers.count; i++) {
        const buffer *b = w.buffers.items[i];
        uint32_t length = (uint32_t)stored_size(b);
        kr_output_write(output, end, zeros, (size_t)(b->position - 4 - end));
        kr_output_write(output, b->position - 4, &length, sizeof length);
        (b->is_packed ? kr_write_nibbles : kr_constant_write)(ctx, b->data, output, b->position);
        end = b->position + stored_size(b);
    }
    kr_output_write(output, end, zeros, SLACK);
    kr_output_commit(output);
    kr_arena_clear(&scratch);
    return w.written;
}

const void *kr_tfl_file_bytes(kr_arena *arena, const kr_tfl_model *model, kr_written *written)
{
    writer w = {arena->ctx, arena, model, {arena}};
    w.written.size = write_model(&w);
    *written = w.written;
    char *bytes = KR_NEW(arena, char, written->size);
    memcpy(bytes, w.fb.bytes, w.fb.size);
    for (int i = 0; i < w.buffers.count; i++) {
        const buffer *b = w.buffers.items[i];
        uint32_t length = (uint32_t)stored_size(b);
        memcpy(bytes + b->position - 4, &length, sizeof length);
        kr_constant_read(w.ctx, b->data, bytes + b->position);
    }
    return bytes;
}
