#include "formats/appended_zip.h"

#include <string.h>

#include "formats/zip_end.h"

/* An entry of the directory: its fixed size and the places of fields. */
enum { ENTRY_SIZE = 46, ENTRY_TEXT_SIZES = 28, ENTRY_OFFSET = 42 };

static uint32_t number_at(const unsigned char *bytes, size_t size)
{
    uint32_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

/* A name, an extra field and a comment follow the fixed part. */
static size_t entry_size(const unsigned char *entry)
{
    const unsigned char *sizes = entry + ENTRY_TEXT_SIZES;
    return ENTRY_SIZE + number_at(sizes, 2) + number_at(sizes + 2, 2) + number_at(sizes + 4, 2);
}

kr_appended_zip kr_find_appended_zip(const kr_mapping *file)
{
    const kr_appended_zip none = {0};
    const unsigned char *end = kr_find_zip_end(file);
    if (!end || number_at(end + KR_ZIP_DIRECTORY_SIZE, 4) > (size_t)(end - file->bytes))
        return none;
    const unsigned char *directory = end - number_at(end + KR_ZIP_DIRECTORY_SIZE, 4);
    uint32_t directory_offset = number_at(end + KR_ZIP_DIRECTORY_OFFSET, 4),
             origin = directory_offset;
    for (const unsigned char *entry = directory; entry < end; entry += entry_size(entry)) {
        size_t room = (size_t)(end - entry);
        if (room < ENTRY_SIZE || room < entry_size(entry) || memcmp(entry, "PK\1\2", 4) != 0)
            return none;
        origin = (uint32_t)kr_min64(origin, number_at(entry + ENTRY_OFFSET, 4));
    }
    size_t before = directory_offset - origin;
    if (!before || before > (size_t)(directory - file->bytes))
        return none;
    const unsigned char *first = directory - before;
    return (kr_appended_zip){first, file->size - (size_t)(first - file->bytes), before,
                             (size_t)(end - first), origin};
}

static void shift_offset(unsigned char *field, uint32_t distance)
{
    uint32_t offset = number_at(field, 4) + distance;
    memcpy(field, &offset, sizeof offset);
}

const unsigned char *kr_move_appended_zip(kr_arena *arena, kr_appended_zip zip, int64_t position)
{
    /* Past what 32 bits hold, they count from the archive's own start, as readers also allow. */
    uint32_t origin = position + (int64_t)zip.size < UINT32_MAX ? (uint32_t)position : 0;
    unsigned char *copy = KR_COPY(arena, unsigned char, zip.bytes, (int64_t)zip.size);
    for (size_t at = zip.directory; at < zip.end_record; at += entry_size(copy + at))
        shift_offset(copy + at + ENTRY_OFFSET, origin - zip.origin);
    shift_offset(copy + zip.end_record + KR_ZIP_DIRECTORY_OFFSET, origin - zip.origin);
    return copy;
}
