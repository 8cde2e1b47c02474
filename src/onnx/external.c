/* Tensor data that is kept in files beside the model. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/proto.h"

/* Only the text is judged. Links are followed, since model caches are made of them. */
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

    const char *slash = strrchr(model->source.path, '/');
    int folder_length = slash ? (int)(slash - model->source.path) + 1 : 0;
    opening o = {ctx,
                 kr_format(&ctx->arena, "%.*s%s", folder_length, model->source.path, location)};
    if (!kr_try(ctx, open_file, &o))
        kr_fail(ctx, ctx->error.status,
                "the model's external data is missing: %s\n"
                "put that file where the model expects it, under the name that it was saved with",
                ctx->error.cause);
    kr_refuse_lfs_pointer(ctx, o.file, o.path);
    kr_map_set(&ctx->arena, &model->external_files, location, (void *)o.file);
    KR_PUSH(&ctx->arena, model->files, o.file);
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
