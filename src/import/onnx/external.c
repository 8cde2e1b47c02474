/* Tensor data that is kept in files beside the model. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/proto.h"

static bool stays_in_folder(const char *location)
{
    if (!*location || *location == '/')
        return false;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", length) == 0)
            return false;
        part += length;
    }
    return true;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A link in a stranger's archive must not copy the user's private files into the output. But
 * caches are made of links: the data may lie beside the file that the model itself links to, or in
 * Hugging Face's store, a folder called blobs beside one of those that hold the model. */
static bool may_lead_to(kr_arena *arena, const char *model_path, const char *real_data)
{
    const char *real_folder = kr_real_path(arena, kr_folder_of(arena->ctx, model_path));
    const char *real_model = kr_real_path(arena, model_path);
    if (!real_folder)
        return false;
    const char *folder = kr_format(arena, "%s/", real_folder[1] ? real_folder : "");
    if (starts_with(real_data, folder) ||
        (real_model && starts_with(real_data, kr_folder_of(arena->ctx, real_model))))
        return true;
    const char *store = strstr(real_data, "/blobs/");
    return store && strncmp(folder, real_data, (size_t)(store - real_data) + 1) == 0;
}

typedef struct opening {
    kr_context *ctx;
    const char *path;
    const kr_mapping *file;
} opening;

static void open_file(void *argument)
{
    opening *o = argument;
    o->file = kr_map_file(o->ctx, o->path);
}

static const kr_mapping *external_file(kr_proto_model *model, const char *location)
{
    kr_context *ctx = model->ctx;
    const kr_mapping *known = kr_map_get(&model->external_files, location);
    if (known)
        return known;

    kr_arena *arena = &ctx->arena;
    opening o = {ctx, kr_format(arena, "%s%s", kr_folder_of(ctx, model->path), location)};
    const char *real = kr_real_path(arena, o.path);
    if (real && !may_lead_to(arena, model->path, real))
        kr_fail(ctx, KR_INVALID_MODEL,
                "its external data, %s, is a link to %s, outside the model's folder\n"
                "if you trust that file, copy it into the folder or make a hard link to it",
                kr_printable(arena, location), kr_printable(arena, real));
    bool is_open = kr_try(ctx, open_file, &o);
    if (!is_open && kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    if (!is_open)
        kr_fail(ctx, ctx->error.status,
                "the model's external data is missing: %s\n"
                "put that file where the model expects it, under the name that it was saved with",
                ctx->error.cause);
    kr_refuse_lfs_pointer(ctx, o.file, o.path);
    kr_map_set(&ctx->arena, &model->external_files, location, (void *)o.file);
    KR_PUSH(&ctx->arena, model->base.files, o.file);
    return o.file;
}

static int64_t byte_count(kr_context *ctx, const char *text, const char *what)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < 0)
        kr_fail(ctx, KR_INVALID_MODEL, "%s has \"%s\" as an offset or length in its external data",
                what, kr_printable(&ctx->arena, text));
    return number;
}

const unsigned char *kr_proto_external_bytes(kr_proto_model *model, kr_external_data data,
                                             const char *what, int64_t size,
                                             const kr_mapping **file)
{
    kr_context *ctx = model->ctx;
    const char *location = data.location ? data.location : "";
    if (!stays_in_folder(location))
        kr_fail(ctx, KR_INVALID_MODEL,
                "%s has its data at \"%s\", which is not a path within the model's folder", what,
                kr_printable(&ctx->arena, location));

    int64_t offset = data.offset ? byte_count(ctx, data.offset, what) : 0;
    int64_t length = data.length ? byte_count(ctx, data.length, what) : 0;
    if (length && length != size)
        kr_fail(ctx, KR_INVALID_MODEL, "%s has %lld bytes of external data, but needs %lld", what,
                (long long)length, (long long)size);

    *file = external_file(model, location);
    if (offset > (int64_t)(*file)->size - size)
        kr_fail(ctx, KR_INVALID_MODEL,
                "%s needs %lld bytes at offset %lld of %s, which has only %zu\n"
                "if that file is truncated, download or copy it again",
                what, (long long)size, (long long)offset, kr_printable(&ctx->arena, location),
                (*file)->size);
    return (*file)->bytes + offset;
}
