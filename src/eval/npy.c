/* A file is a magic string, a version, the length of a header, the header (a Python dictionary
 * such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }) and the elements. */
#include "eval/npy.h"

#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_AT = MAGIC_SIZE + 2, DATA_ALIGNMENT = 64 };
enum { MAX_SPAN = 4 << 20 }; /* of the file, read between releases */

/* NumPy has no bfloat16. */
static const char *const type_codes[KR_DTYPE_COUNT] = {
    [KR_F32] = "f4", [KR_F16] = "f2", [KR_F64] = "f8", [KR_I8] = "i1",
    [KR_I16] = "i2", [KR_I32] = "i4", [KR_I64] = "i8", [KR_U8] = "u1",
    [KR_U16] = "u2", [KR_U32] = "u4", [KR_U64] = "u8", [KR_BOOL] = "b1",
};

typedef struct reader {
    kr_context *ctx;
    kr_arena *arena;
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
    r->header = kr_string_from(r->arena, r->file->bytes + start, length);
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
        kr_format(r->arena, "elements of the type '%.*s'", (int)kr_min64(length, 16), code);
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
            kr_printable(r->arena, kind));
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

kr_npy kr_open_npy(kr_arena *arena, const char *path)
{
    reader r = {arena->ctx, arena, kr_printable(arena, path), kr_map_file(arena->ctx, path)};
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
    kr_perm perm = kr_perm_identity(shape.rank);
    for (int axis = 0; axis < shape.rank && fortran; axis++)
        perm.axes[axis] = shape.rank - 1 - axis;
    const kr_constant *stored =
        kr_constant_view(arena, dtype, kr_shape_permute(shape, perm), bytes, r.file);
    return (kr_npy){r.file, kr_constant_permute(arena, stored, perm), perm, big_endian};
}

/* A small slice of an array in Fortran's order is spread over the whole file. */
static void gather(kr_arena *arena, const kr_constant *view, unsigned char *to)
{
    int axis = 0;
    while (axis < view->shape.rank && view->shape.dims[axis] == 1)
        axis++;
    int64_t size = axis < view->shape.rank ? view->shape.dims[axis] : 0;
    if (size == 0 || size * view->strides[axis] * kr_dtype_size(view->dtype) <= MAX_SPAN) {
        kr_constant_read(arena->ctx, view, to);
        kr_constant_release(view);
        return;
    }
    const kr_constant *half = kr_constant_slice(arena, view, axis, 0, size / 2, 1);
    gather(arena, half, to);
    gather(arena, kr_constant_slice(arena, view, axis, size / 2, size - size / 2, 1),
           to + kr_constant_size(half));
}

static void swap_bytes(unsigned char *bytes, int64_t length, int size)
{
    for (int64_t i = 0; i < length; i++) {
        int64_t mirror = i ^ (size - 1);
        if (mirror > i) {
            unsigned char byte = bytes[i];
            bytes[i] = bytes[mirror];
            bytes[mirror] = byte;
        }
    }
}

const kr_constant *kr_copy_from_npy(kr_arena *arena, kr_npy npy, const kr_constant *slice)
{
    const kr_constant *stored = kr_constant_permute(arena, slice, npy.order);
    unsigned char *bytes = kr_arena_reserve(arena, kr_constant_size(stored), 1);
    gather(arena, stored, bytes);
    if (npy.big_endian)
        swap_bytes(bytes, kr_constant_size(stored), kr_dtype_size(stored->dtype));
    stored = kr_constant_view(arena, stored->dtype, stored->shape, bytes, NULL);
    return kr_constant_permute(arena, stored, npy.order);
}

const kr_constant *kr_read_npy(kr_context *ctx, const char *path)
{
    kr_npy npy = kr_open_npy(&ctx->arena, path);
    return npy.big_endian ? kr_copy_from_npy(&ctx->arena, npy, npy.array) : npy.array;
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
