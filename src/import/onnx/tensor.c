/* Tensors. Data that the file holds as plain little-endian elements is borrowed, not read. */
#include <string.h>

#include "import/onnx/proto.h"

enum {
    DIMS = 1,
    ELEMENT_TYPE = 2,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    STRING_DATA = 6,
    INT64_DATA = 7,
    NAME = 8,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    EXTERNAL_DATA = 13,
    IS_EXTERNAL = 14,
};

/* A few bytes of a sparse tensor can ask for any amount of memory. */
enum { MAX_SPARSE_SIZE = 1 << 30 };

kr_proto_tensor *kr_proto_read_tensor(kr_wire message)
{
    kr_proto_tensor *tensor = KR_NEW(&message.ctx->arena, kr_proto_tensor, 1);
    *tensor = (kr_proto_tensor){"", .message = message};
    while (kr_wire_next(&message)) {
        switch (message.field) {
        case DIMS: kr_wire_append_ints(&message, &tensor->dims); break;
        case ELEMENT_TYPE: tensor->element_type = kr_wire_int(&message); break;
        case NAME: tensor->name = kr_wire_name(&message); break;
        default: break;
        }
    }
    return tensor;
}

kr_proto_tensor *kr_proto_read_sparse_tensor(kr_wire message)
{
    enum { VALUES = 1, INDICES, DENSE_DIMS };
    kr_proto_tensor *tensor = KR_NEW(&message.ctx->arena, kr_proto_tensor, 1);
    while (kr_wire_next(&message)) {
        switch (message.field) {
        case VALUES: tensor->values = kr_proto_read_tensor(kr_wire_message(&message)); break;
        case INDICES: tensor->indices = kr_proto_read_tensor(kr_wire_message(&message)); break;
        case DENSE_DIMS: kr_wire_append_ints(&message, &tensor->dims); break;
        default: break;
        }
    }
    if (!tensor->values || !tensor->indices)
        kr_fail(message.ctx, KR_INVALID_MODEL, "a sparse tensor lacks its values or its indices");
    tensor->name = tensor->values->name;
    tensor->element_type = tensor->values->element_type;
    return tensor;
}

typedef struct loader {
    kr_context *ctx;
    kr_proto_model *model;
    const kr_proto_tensor *tensor;
    kr_dtype dtype;
    kr_shape shape;
    int64_t width, size; /* in bytes: of an element, and of all */
} loader;

static const char *describe(const loader *l)
{
    kr_arena *arena = &l->ctx->arena;
    const char *name = l->tensor->name;
    return *name ? kr_format(arena, "the tensor \"%s\"", kr_printable(arena, name)) : "a tensor";
}

static void require(const loader *l, bool condition, const char *fault)
{
    if (!condition)
        kr_fail(l->ctx, KR_INVALID_MODEL, "%s %s", describe(l), fault);
}

static void require_size(const loader *l, int64_t size)
{
    if (size != l->size)
        kr_fail(l->ctx, KR_INVALID_MODEL, "%s has %lld bytes of data, but its shape needs %lld",
                describe(l), (long long)size, (long long)l->size);
}

static void measure(loader *l)
{
    int64_t bound = l->width = l->size = kr_dtype_size(l->dtype);
    l->shape.rank = l->tensor->dims.count;
    for (int axis = 0; axis < l->shape.rank; axis++) {
        int64_t extent = l->shape.dims[axis] = l->tensor->dims.items[axis];
        require(l, extent >= 0, "has a negative size");
        require(l, !__builtin_mul_overflow(bound, kr_max64(extent, 1), &bound), "is too large");
        l->size *= extent;
    }
}

static uint32_t typed_field(kr_dtype dtype)
{
    switch (dtype) {
    case KR_F32: return FLOAT_DATA;
    case KR_F64: return DOUBLE_DATA;
    case KR_I64: return INT64_DATA;
    case KR_U32:
    case KR_U64: return UINT64_DATA;
    default: return INT32_DATA; /* 16-bit floats too, as their bits */
    }
}

static pb_wire_type_t typed_encoding(kr_dtype dtype)
{
    return dtype == KR_F32 ? PB_WT_32BIT : dtype == KR_F64 ? PB_WT_64BIT : PB_WT_VARINT;
}

/* Decodes the typed field into `to`, unless that is NULL. Returns the size in bytes. */
static int64_t decode_typed(const loader *l, unsigned char *to)
{
    pb_wire_type_t encoding = typed_encoding(l->dtype);
    int64_t size = 0;
    for (kr_wire m = l->tensor->message; kr_wire_next(&m);) {
        if (m.field != typed_field(l->dtype))
            continue;
        kr_bytes run = kr_wire_numbers(&m, encoding);
        if (encoding != PB_WT_VARINT) {
            if (to)
                memcpy(to + size, run.first, run.size);
            size += (int64_t)run.size;
            continue;
        }
        for (; run.size; size += l->width) {
            int64_t number = kr_wire_take_int(l->ctx, &run);
            if (to)
                kr_store_ints(to + size, kr_is_float(l->dtype) ? KR_U16 : l->dtype, &number, 1);
        }
    }
    return size;
}

static void note_external(kr_external_data *data, kr_property entry)
{
    if (strcmp(entry.key, "location") == 0)
        data->location = entry.value;
    else if (strcmp(entry.key, "offset") == 0)
        data->offset = entry.value;
    else if (strcmp(entry.key, "length") == 0)
        data->length = entry.value;
}

/* Sets *file to the mapping that holds the bytes, if one does. */
static const unsigned char *dense_bytes(const loader *l, const kr_mapping **file)
{
    kr_bytes raw = {0}, typed = {0};
    kr_external_data external = {0};
    bool is_external = false;
    for (kr_wire m = l->tensor->message; kr_wire_next(&m);) {
        if (m.field == RAW_DATA)
            raw = kr_wire_bytes(&m);
        else if (m.field == typed_field(l->dtype))
            typed = m.payload;
        else if (m.field == EXTERNAL_DATA)
            note_external(&external, kr_proto_read_property(kr_wire_message(&m)));
        else if (m.field == IS_EXTERNAL)
            is_external = kr_wire_int(&m) != 0;
    }
    if (is_external && l->size)
        return kr_proto_external_bytes(l->model, external, describe(l), l->size, file);

    require_size(l, raw.size ? (int64_t)raw.size : decode_typed(l, NULL));
    kr_bytes plain = raw.size || typed_encoding(l->dtype) == PB_WT_VARINT ? raw : typed;
    if (l->size && (int64_t)plain.size == l->size) {
        *file = l->model->base.files.items[0];
        return plain.first;
    }
    unsigned char *bytes = KR_NEW(&l->ctx->arena, unsigned char, l->size);
    decode_typed(l, bytes);
    return bytes;
}

/* The row-major position that `coordinates` name in a tensor of this shape. */
static int64_t position_of(const loader *l, kr_shape shape, const int64_t *coordinates)
{
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        require(l, coordinates[axis] >= 0 && coordinates[axis] < shape.dims[axis],
                "has an index that is out of range");
        position = position * shape.dims[axis] + coordinates[axis];
    }
    return position;
}

static const unsigned char *sparse_bytes(const loader *l)
{
    kr_proto_load_tensor(l->model, l->tensor->values);
    kr_proto_load_tensor(l->model, l->tensor->indices);
    const kr_constant *values = kr_proto_constant(l->ctx, l->tensor->values);
    const kr_constant *indices = kr_proto_constant(l->ctx, l->tensor->indices);
    int64_t count = kr_static_count(values->shape);
    kr_shape indexed = indices->shape.rank == 2 ? l->shape : KR_SHAPE(l->size / l->width);
    require(l,
            kr_dtype_in(indices->dtype, KR_INTEGERS) &&
                kr_static_count(indices->shape) == count * indexed.rank,
            "has indices that do not match its values");

    const int64_t *coordinates = kr_constant_ints(&l->ctx->arena, indices);
    unsigned char *bytes = KR_NEW(&l->ctx->arena, unsigned char, l->size);
    for (int64_t i = 0; i < count; i++)
        memcpy(bytes + position_of(l, indexed, coordinates + i * indexed.rank) * l->width,
               values->bytes + i * l->width, (size_t)l->width);
    return bytes;
}

/* Returns why kerf cannot hold the tensor, or else NULL, having measured it. */
static const char *admit(loader *l)
{
    kr_arena *arena = &l->ctx->arena;
    if (!kr_proto_has_dtype(l->tensor->element_type, &l->dtype))
        return kr_proto_type_refusal(arena, describe(l), l->tensor->element_type);
    if (l->tensor->dims.count > KR_MAX_RANK)
        return kr_format(arena, "%s has more than %d axes", describe(l), KR_MAX_RANK);
    measure(l);
    if (l->tensor->values && l->size > MAX_SPARSE_SIZE)
        return kr_format(arena, "%s is sparse, and too large to make dense", describe(l));
    return NULL;
}

/* Touching a byte may map megabytes around it, so biases and the like, which folding reads, are
 * copied. */
enum { MAX_COPIED_SIZE = 16 << 10 };

static const kr_constant *load(const loader *l)
{
    const kr_mapping *file = NULL;
    const unsigned char *bytes = l->tensor->values ? sparse_bytes(l) : dense_bytes(l, &file);
    const unsigned char *kept = file && l->size <= MAX_COPIED_SIZE
                                    ? KR_COPY(&l->ctx->arena, unsigned char, bytes, l->size)
                                    : NULL;
    if (file)
        kr_proto_release_behind(l->model, file, bytes);
    return kr_constant_view(&l->ctx->arena, l->dtype, l->shape, kept ? kept : bytes,
                            kept ? NULL : file);
}

/* Narrow numbers are stored as their bytes would be. */
static const kr_constant *load_packed(loader *l, kr_packing packing)
{
    l->dtype = KR_U8;
    measure(l);
    kr_shape shape = l->shape;
    int64_t per_byte = 8 / packing.bits;
    l->size = l->size / per_byte + (l->size % per_byte != 0);
    l->shape = KR_SHAPE(l->size);
    const kr_constant *codes = kr_constant_unpack(&l->ctx->arena, load(l), shape, packing);
    kr_float_format format = kr_proto_float_format(l->tensor->element_type);
    return format.exponent_bits ? kr_decode_narrow_floats(&l->ctx->arena, codes, format) : codes;
}

/* 0, 1, ... for a list of strings, which may be the labels that a classifier picks from. */
static const kr_constant *number_strings(const loader *l)
{
    kr_int_list places = {0};
    for (kr_wire m = l->tensor->message; kr_wire_next(&m);)
        if (m.field == STRING_DATA)
            KR_PUSH(&l->ctx->arena, places, places.count);
    if (!places.count || places.count != l->tensor->dims.items[0])
        return NULL;
    return kr_constant_view(&l->ctx->arena, KR_I64, KR_SHAPE(places.count), places.items, NULL);
}

void kr_proto_load_tensor(kr_proto_model *model, kr_proto_tensor *tensor)
{
    if (tensor->constant || tensor->refusal)
        return;
    loader l = {model->ctx, model, tensor};
    kr_packing packing = kr_proto_packing(tensor->element_type);
    const char *refusal = admit(&l);
    if (!refusal)
        tensor->constant = load(&l);
    else if (packing.bits && !tensor->values && tensor->dims.count <= KR_MAX_RANK)
        tensor->held = load_packed(&l, packing);
    else if (tensor->element_type == KR_PROTO_STRING && !tensor->values && tensor->dims.count == 1)
        tensor->held = number_strings(&l);
    tensor->refusal = refusal;
}

const kr_constant *kr_proto_constant(kr_context *ctx, const kr_proto_tensor *tensor)
{
    if (tensor->refusal)
        kr_fail(ctx, KR_UNSUPPORTED, "%s", tensor->refusal);
    return tensor->constant;
}
