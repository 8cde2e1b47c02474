/* A file is a magic string, a version, the length of a header, the header (a Python dictionary
 * such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }) and the elements. */
#include "eval/npy.h"

#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_AT = MAGIC_SIZE + 2, DATA_ALIGNMENT = 64 };

/* NumPy has no bfloat16. */
static const char *const type_codes[KR_DTYPE_COUNT] = {
    [KR_F32] = "f4", [KR_F16] = "f2", [KR_F64] = "f8", [KR_I8] = "i1",
    [KR_I16] = "i2", [KR_I32] = "i4", [KR_I64] = "i8", [KR_U8] = "u1",
    [KR_U16] = "u2", [KR_U32] = "u4", [KR_U64] = "u8", [KR_BOOL] = "b1",
};

typedef struct reader {
    kr_context *ctx;
    const char *name; /* printable */
    const kr_mapping *file;
    const char *header;
    size_t data_offset;
} reader;

static void require_header(const reader *r, bool sound)
{
    if (!sound)
        kr_fail(r->ctx, KR_FILE_ERROR, "cannot read %s: its .npy header is damaged", r->name);
}

static void require_size(const reader *r, size_t size)
{
    if (r->file->size < size)
        kr_fail(r->ctx, KR_FILE_ERROR, "cannot read %s: it is cut short, with %zu bytes of %zu",
                r->name, r->file->size, size);
}

static bool starts_with(const kr_mapping *file, const char *prefix)
{
    return file->size >= strlen(prefix) && memcmp(file->bytes, prefix, strlen(prefix)) == 0;
}

static void read_header(reader *r)
{
    if (starts_with(r->file, "PK"))
        kr_fail(r->ctx, KR_FILE_ERROR,
                "cannot read %s: it is an .npz or other zip archive, not an .npy file\n"
                "save each array to a file of its own with numpy.save",
                r->name);
    if (!starts_with(r->file, magic))
        kr_fail(r->ctx, KR_FILE_ERROR,
                "cannot read %s: it is not an .npy file\nsave the array with numpy.save", r->name);
    require_size(r, LENGTH_AT);
    int version = r->file->bytes[MAGIC_SIZE];
    if (version < 1 || version > 3)
        kr_fail(r->ctx, KR_FILE_ERROR, "cannot read %s: its .npy version is %d, not 1, 2 or 3",
                r->name, version);

    size_t start = LENGTH_AT + (version == 1 ? 2 : 4), length = 0;
    require_size(r, start);
    for (size_t i = start; i > LENGTH_AT; i--)
        length = length << 8 | r->file->bytes[i - 1];
    r->data_offset = start + length;
    require_size(r, r->data_offset);
    r->header = kr_string_from(&r->ctx->arena, r->file->bytes + start, length);
}

static const char *skip(const char *text, const char *characters)
{
    return text + strspn(text, characters);
}

static const char *value_of(const reader *r, const char *key)
{
    const char *found = strstr(r->header, key);
    require_header(r, found != NULL);
    return skip(found + strlen(key), "'\": ");
}

static kr_dtype read_dtype(const reader *r, bool *big_endian)
{
    const char *description = value_of(r, "descr");
    *big_endian = description[0] == '>';
    const char *code = skip(description, "<>|=");
    int length = (int)strcspn(code, "'\"");
    for (int dtype = 0; dtype < KR_DTYPE_COUNT; dtype++)
        if (type_codes[dtype] && length == 2 && memcmp(code, type_codes[dtype], 2) == 0)
            return (kr_dtype)dtype;

    const char *kind =
        kr_format(&r->ctx->arena, "elements of the type '%.*s'", (int)kr_min64(length, 16), code);
    switch (code[0]) {
    case 'O': kind = "Python objects"; break;
    case 'S':
    case 'U': kind = "strings"; break;
    case 'c': kind = "complex numbers"; break;
    case '[': kind = "records"; break;
    default: break;
    }
    kr_fail(r->ctx, KR_FILE_ERROR,
            "cannot read %s: it holds %s\nsave an array of floats, integers or bools", r->name,
            kr_printable(&r->ctx->arena, kind));
}

static kr_shape read_shape(const reader *r)
{
    const char *at = value_of(r, "shape");
    require_header(r, *at == '(');
    kr_shape shape = {0};
    int64_t room = INT64_MAX / 128;
    /* Python 2 wrote an L after each size. */
    for (at = skip(at + 1, " "); *at != ')'; at = skip(at, "L, ")) {
        if (shape.rank == KR_MAX_RANK)
            kr_fail(r->ctx, KR_UNSUPPORTED, "cannot read %s: it has more than %d axes", r->name,
                    KR_MAX_RANK);
        char *end;
        int64_t size = strtoll(at, &end, 10);
        require_header(r, end != at && size >= 0 && size <= room);
        shape.dims[shape.rank++] = size;
        room /= kr_max64(size, 1);
        at = end;
    }
    return shape;
}

static const void *swap_bytes(kr_arena *arena, const unsigned char *bytes, int64_t count, int size)
{
    unsigned char *swapped = KR_NEW(arena, unsigned char, count *size);
    for (int64_t i = 0; i < count * size; i++)
        swapped[i] = bytes[i ^ (size - 1)];
    return swapped;
}

const kr_constant *kr_read_npy(kr_context *ctx, const char *path)
{
    kr_arena *arena = &ctx->arena;
    reader r = {ctx, kr_printable(arena, path), kr_map_file(ctx, path)};
    read_header(&r);
    bool big_endian;
    kr_dtype dtype = read_dtype(&r, &big_endian);
    kr_shape shape = read_shape(&r);
    const char *order = value_of(&r, "fortran_order");
    bool fortran = strncmp(order, "True", 4) == 0;
    require_header(&r, fortran || strncmp(order, "False", 5) == 0);
    int64_t count = kr_static_count(shape);
    require_size(&r, r.data_offset + (size_t)(count * kr_dtype_size(dtype)));

    const unsigned char *bytes = r.file->bytes + r.data_offset;
    if (big_endian)
        bytes = swap_bytes(arena, bytes, count, kr_dtype_size(dtype));
    kr_perm perm = kr_perm_identity(shape.rank);
    for (int axis = 0; axis < shape.rank && fortran; axis++)
        perm.axes[axis] = shape.rank - 1 - axis;
    const kr_constant *stored = kr_constant_view(arena, dtype, kr_shape_permute(shape, perm), bytes,
                                                 big_endian ? NULL : r.file);
    return kr_constant_permute(arena, stored, perm);
}

void kr_write_npy(kr_context *ctx, kr_output *output, const kr_constant *array)
{
    kr_arena scratch = {ctx};
    if (!type_codes[array->dtype])
        array = kr_constant_cast(&scratch, array, KR_F32);
    kr_text header = {&scratch};
    kr_text_append(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   kr_dtype_size(array->dtype) == 1 ? '|' : '<', type_codes[array->dtype]);
    for (int axis = 0; axis < array->shape.rank; axis++)
        kr_text_append(&header, "%lld,", (long long)array->shape.dims[axis]);
    kr_text_append(&header, ")}");
    size_t start = LENGTH_AT + 2;
    int padding = DATA_ALIGNMENT - 1 - (int)((start + header.length) % DATA_ALIGNMENT);
    kr_text_append(&header, "%*s\n", padding, "");

    unsigned char version_and_length[] = {1, 0, header.length & 0xff, header.length >> 8};
    kr_output_write(output, 0, magic, MAGIC_SIZE);
    kr_output_write(output, MAGIC_SIZE, version_and_length, sizeof version_and_length);
    kr_output_write(output, (int64_t)start, header.chars, header.length);
    kr_constant_write(ctx, array, output, (int64_t)(start + header.length));
    kr_arena_clear(&scratch);
}
