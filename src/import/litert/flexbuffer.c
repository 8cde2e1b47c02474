/* A FlexBuffer is read from its end, and its offsets point backwards. */
#include "import/litert/flexbuffer.h"

#include <string.h>

enum { TYPE_NULL, TYPE_INT, TYPE_UINT, TYPE_FLOAT };
enum { TYPE_MAP = 9, TYPE_BOOL = 26 };

static _Noreturn void refuse(kr_flat_vector buffer)
{
    kr_fail(buffer.file->ctx, KR_INVALID_MODEL, "its options are not a map of numbers");
}

static const unsigned char *bytes_at(kr_flat_vector buffer, int64_t position, int64_t width)
{
    if (position < 0 || position > buffer.count - width)
        refuse(buffer);
    return buffer.bytes + position;
}

static double number_at(kr_flat_vector buffer, int64_t position, int64_t width, int type)
{
    static const kr_dtype dtypes[][4] = {[TYPE_INT] = {KR_I8, KR_I16, KR_I32, KR_I64},
                                         [TYPE_UINT] = {KR_U8, KR_U16, KR_U32, KR_U64},
                                         [TYPE_FLOAT] = {KR_I8, KR_F16, KR_F32, KR_F64}};
    if (width != 1 && width != 2 && width != 4 && width != 8)
        refuse(buffer);
    double number;
    kr_load_reals(&number, dtypes[type][__builtin_ctzll(width)], bytes_at(buffer, position, width),
                  1, 1);
    return number;
}

/* An offset, a count or a width. */
static int64_t size_at(kr_flat_vector buffer, int64_t position, int64_t width)
{
    double size = number_at(buffer, position, width, TYPE_UINT);
    if (size > buffer.count)
        refuse(buffer);
    return (int64_t)size;
}

static int64_t follow(kr_flat_vector buffer, int64_t position, int64_t width)
{
    return position - size_at(buffer, position, width);
}

static bool has_text_at(kr_flat_vector buffer, int64_t position, const char *text)
{
    int64_t size = (int64_t)strlen(text) + 1;
    return position <= buffer.count - size &&
           memcmp(bytes_at(buffer, position, size), text, size) == 0;
}

/* Before a map's values come its keys' offset, their width and its count; after them, a byte for
 * each with its type above the two bits of its width. */
double kr_flex_number(kr_flat_vector bytes, const char *key, double absent)
{
    int64_t root_width = *bytes_at(bytes, bytes.count - 1, 1);
    int root_type = *bytes_at(bytes, bytes.count - 2, 1);
    if (root_type >> 2 != TYPE_MAP)
        refuse(bytes);
    int64_t values = follow(bytes, bytes.count - 2 - root_width, root_width);
    int64_t width = 1 << (root_type & 3), count = size_at(bytes, values - width, width);
    int64_t keys = follow(bytes, values - 3 * width, width);
    int64_t key_width = size_at(bytes, values - 2 * width, width);
    for (int64_t i = 0; i < count; i++) {
        if (!has_text_at(bytes, follow(bytes, keys + i * key_width, key_width), key))
            continue;
        int type = *bytes_at(bytes, values + count * width + i, 1) >> 2;
        if (type == TYPE_NULL)
            break;
        if (type > TYPE_FLOAT && type != TYPE_BOOL)
            refuse(bytes);
        return number_at(bytes, values + i * width, width, type == TYPE_BOOL ? TYPE_UINT : type);
    }
    return absent;
}
