#include "import/pytorch/zip.h"

#include <limits.h>
#include <zlib.h>

#include "formats/zip_end.h"

/* The signatures of the records, and their sizes up to any names. */
enum { LOCAL = 0x04034b50, CENTRAL = 0x02014b50, LOCATOR_64 = 0x07064b50 };
enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, LOCATOR_64_SIZE = 20 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED_FLAG = 1, EXTRA_64 = 1 };

typedef struct entry {
    uint64_t size, stored_size, header; /* in the order of the 64-bit extra field */
    unsigned method, flags;
    const kr_mapping *contents; /* once they have been read */
} entry;

static _Noreturn void refuse(const kr_zip *zip)
{
    kr_fail(zip->ctx, KR_INVALID_MODEL,
            "cannot read %s: it is a zip archive, but truncated or damaged\n"
            "download or export it again",
            kr_printable(&zip->ctx->arena, zip->path));
}

static const unsigned char *bytes_at(const kr_zip *zip, uint64_t offset, uint64_t size)
{
    if (offset > zip->file->size || size > zip->file->size - offset)
        refuse(zip);
    return zip->file->bytes + offset;
}

static uint64_t number_at(const kr_zip *zip, uint64_t offset, int size)
{
    const unsigned char *bytes = bytes_at(zip, offset, (uint64_t)size);
    uint64_t number = 0;
    while (size--)
        number = number << 8 | bytes[size];
    return number;
}

/* Where the central directory starts. */
static uint64_t find_directory(const kr_zip *zip)
{
    const unsigned char *record = kr_find_zip_end(zip->file);
    if (!record)
        refuse(zip);
    uint64_t end = (uint64_t)(record - zip->file->bytes);
    uint64_t locator = end - LOCATOR_64_SIZE;
    if (end < LOCATOR_64_SIZE || number_at(zip, locator, 4) != LOCATOR_64)
        return number_at(zip, end + KR_ZIP_DIRECTORY_OFFSET, 4);
    return number_at(zip, number_at(zip, locator + 8, 8) + 48, 8);
}

/* A size or an offset that needs more than 32 bits is among the extra fields. */
static void read_wide_numbers(const kr_zip *zip, entry *e, uint64_t field, uint64_t end)
{
    uint64_t *numbers[] = {&e->size, &e->stored_size, &e->header};
    for (; field + 4 <= end; field += 4 + number_at(zip, field + 2, 2)) {
        if (number_at(zip, field, 2) != EXTRA_64)
            continue;
        uint64_t next = field + 4;
        for (int i = 0; i < KR_COUNT_OF(numbers); i++) {
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = number_at(zip, next, 8);
                next += 8;
            }
        }
        return;
    }
}

kr_zip kr_open_zip(kr_context *ctx, const char *path, const kr_mapping *file)
{
    kr_zip zip = {ctx, file, path};
    for (uint64_t at = find_directory(&zip); number_at(&zip, at, 4) == CENTRAL;) {
        entry e = {number_at(&zip, at + 24, 4), number_at(&zip, at + 20, 4),
                   number_at(&zip, at + 42, 4), (unsigned)number_at(&zip, at + 10, 2),
                   (unsigned)number_at(&zip, at + 8, 2)};
        uint64_t length = number_at(&zip, at + 28, 2), extra = at + CENTRAL_SIZE + length;
        uint64_t comment = extra + number_at(&zip, at + 30, 2);
        const char *name =
            kr_string_from(&ctx->arena, bytes_at(&zip, at + CENTRAL_SIZE, length), length);
        read_wide_numbers(&zip, &e, extra, comment);
        KR_PUSH(&ctx->arena, zip.names, name);
        kr_map_set(&ctx->arena, &zip.entries, name, KR_COPY(&ctx->arena, entry, &e, 1));
        at = comment + number_at(&zip, at + 32, 2);
    }
    return zip;
}

/* PyTorch compresses nothing, but an archive may have been unpacked and packed again. */
static const unsigned char *inflated(const kr_zip *zip, const entry *e, const unsigned char *from)
{
    if (e->size > UINT_MAX || e->stored_size > UINT_MAX)
        kr_fail(zip->ctx, KR_UNSUPPORTED,
                "the archive has a compressed entry of over 4 GB\npack it without compression");
    unsigned char *to = kr_arena_reserve(&zip->ctx->arena, (int64_t)e->size, 1);
    z_stream stream = {(unsigned char *)from, (unsigned)e->stored_size, .next_out = to,
                       .avail_out = (unsigned)e->size};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        kr_fail(zip->ctx, KR_OUT_OF_MEMORY, "there is no memory to unpack the archive");
    int status = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    if (status != Z_STREAM_END || stream.avail_out)
        refuse(zip);
    return to;
}

const kr_mapping *kr_zip_entry(kr_zip *zip, const char *name)
{
    entry *e = kr_map_get(&zip->entries, name);
    if (!e || e->contents)
        return e ? e->contents : NULL;
    if (e->flags & ENCRYPTED_FLAG || (e->method != STORED && e->method != DEFLATED))
        kr_fail(zip->ctx, KR_UNSUPPORTED,
                "the archive is encrypted, or compressed in an unusual way\n"
                "give kerf the file as torch.export.save wrote it");
    if (number_at(zip, e->header, 4) != LOCAL)
        refuse(zip);
    uint64_t start = e->header + LOCAL_SIZE + number_at(zip, e->header + 26, 2) +
                     number_at(zip, e->header + 28, 2);
    kr_mapping contents = {bytes_at(zip, start, e->stored_size), e->stored_size};
    if (e->method == DEFLATED)
        contents = (kr_mapping){inflated(zip, e, contents.bytes), e->size, .is_memory = true};
    return e->contents = KR_COPY(&zip->ctx->arena, kr_mapping, &contents, 1);
}
