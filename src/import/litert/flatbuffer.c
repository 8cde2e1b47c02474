#include "import/litert/flatbuffer.h"

void kr_flat_refuse(const kr_flat_file *file, const char *fault)
{
    kr_fail(file->ctx, KR_INVALID_MODEL,
            "cannot read %s: %s\nthe file is damaged or incomplete; download or export it again",
            kr_printable(&file->ctx->arena, file->path), fault);
}

const unsigned char *kr_flat_bytes(const kr_flat_file *file, uint64_t start, uint64_t size)
{
    if (start > file->mapping->size || size > file->mapping->size - start)
        kr_flat_refuse(file, "an offset leads outside it");
    return file->mapping->bytes + start;
}

static int64_t int_at(const kr_flat_file *file, uint64_t position, kr_dtype dtype)
{
    int64_t number;
    kr_load_ints(&number, dtype, kr_flat_bytes(file, position, kr_dtype_size(dtype)), 1, 1);
    return number;
}

static uint64_t follow(const kr_flat_file *file, uint64_t reference)
{
    return reference + int_at(file, reference, KR_U32);
}

/* A table starts with the distance back to a list: its own size, the table's, and the offsets. */
static kr_flat_table table_at(const kr_flat_file *file, uint64_t start)
{
    enum { HEADER = 4 };
    uint64_t list = start - int_at(file, start, KR_I32);
    int size = (int)int_at(file, list, KR_U16);
    if (size < HEADER)
        kr_flat_refuse(file, "a table has no list of fields");
    return (kr_flat_table){file, start, kr_flat_bytes(file, list, size) + HEADER,
                           (size - HEADER) / 2};
}

kr_flat_table kr_flat_root(const kr_flat_file *file)
{
    return table_at(file, follow(file, 0));
}

/* 0 if the field is absent. */
static uint64_t position_of(kr_flat_table table, int field)
{
    int64_t offset = 0;
    if (field < table.field_count)
        kr_load_ints(&offset, KR_U16, table.offsets + (ptrdiff_t)2 * field, 1, 1);
    return offset ? (uint64_t)table.start + offset : 0;
}

int64_t kr_flat_int(kr_flat_table table, int field, kr_dtype dtype, int64_t absent)
{
    uint64_t position = position_of(table, field);
    return position ? int_at(table.file, position, dtype) : absent;
}

float kr_flat_float(kr_flat_table table, int field)
{
    uint64_t position = position_of(table, field);
    double real = 0;
    if (position)
        kr_load_reals(&real, KR_F32, kr_flat_bytes(table.file, position, sizeof(float)), 1, 1);
    return (float)real;
}

kr_flat_table kr_flat_child(kr_flat_table table, int field)
{
    uint64_t position = position_of(table, field);
    return position ? table_at(table.file, follow(table.file, position))
                    : (kr_flat_table){table.file};
}

kr_flat_vector kr_flat_numbers(kr_flat_table table, int field, kr_dtype dtype)
{
    const kr_flat_file *file = table.file;
    uint64_t position = position_of(table, field);
    if (!position)
        return (kr_flat_vector){file, .dtype = dtype};
    uint64_t start = follow(file, position);
    int64_t count = int_at(file, start, KR_I32);
    if (count < 0)
        kr_flat_refuse(file, "a list is too long");
    const unsigned char *bytes =
        kr_flat_bytes(file, start + sizeof(int32_t), count * kr_dtype_size(dtype));
    return (kr_flat_vector){file, bytes, (int)count, dtype};
}

kr_flat_vector kr_flat_tables(kr_flat_table table, int field)
{
    return kr_flat_numbers(table, field, KR_U32);
}

const char *kr_flat_string(kr_flat_table table, int field)
{
    kr_flat_vector chars = kr_flat_numbers(table, field, KR_U8);
    return chars.count ? kr_string_from(&table.file->ctx->arena, chars.bytes, chars.count) : "";
}

static uint64_t position_of_item(kr_flat_vector vector, int64_t index)
{
    if (index < 0 || index >= vector.count)
        kr_flat_refuse(vector.file,
                       kr_format(&vector.file->ctx->arena, "it refers to item %lld of a list of %d",
                                 (long long)index, vector.count));
    return vector.bytes - vector.file->mapping->bytes + index * kr_dtype_size(vector.dtype);
}

int64_t kr_flat_int_at(kr_flat_vector vector, int64_t index)
{
    return int_at(vector.file, position_of_item(vector, index), vector.dtype);
}

kr_flat_table kr_flat_table_at(kr_flat_vector vector, int64_t index)
{
    return table_at(vector.file, follow(vector.file, position_of_item(vector, index)));
}
