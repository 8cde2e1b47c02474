#include "targets/saved_model/file/file.h"

#include <string.h>
#include <strings.h>

#include "targets/common/sources.h"

static bool ends_with(const char *path, const char *ending)
{
    size_t length = strlen(path), wanted = strlen(ending);
    return length >= wanted && strcasecmp(path + length - wanted, ending) == 0;
}

bool kr_tf_names_a_folder(const char *path)
{
    return ends_with(path, "/") || ends_with(path, "saved_model");
}

static const char *path_within(const kr_module *module, const char *folder, const char *name)
{
    const char *path =
        kr_format(&module->ctx->arena, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    kr_protect_sources(module, path);
    return path;
}

static void write_folder(const kr_module *module, kr_pb *saved_model, const char *folder)
{
    static const char *const names[] = {"variables/variables.data-00000-of-00001",
                                        "variables/variables.index", "saved_model.pb"};
    enum { DATA, INDEX, MODEL, FILE_COUNT };
    kr_context *ctx = module->ctx;
    kr_make_folder(ctx, folder);
    kr_make_folder(ctx, path_within(module, folder, "variables"));
    kr_output *files[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++)
        files[i] = kr_output_open(ctx, path_within(module, folder, names[i]));
    kr_pb_write(saved_model, files[MODEL]);
    kr_tf_write_empty_checkpoint(files[INDEX], files[DATA]);
    const char *fingerprint = path_within(module, folder, "fingerprint.pb"); /* the old model's */
    kr_output_commit_all(files, FILE_COUNT);
    kr_remove_file(ctx, fingerprint);
}

static void write_frozen(kr_context *ctx, kr_pb *graph_def, const char *path)
{
    if (strcmp(path, "saved_model.pb") == 0 || ends_with(path, "/saved_model.pb"))
        kr_notify(ctx, "a .pb file is a frozen graph; for a SavedModel, name the folder instead");
    kr_output *output = kr_output_open(ctx, path);
    kr_pb_write(graph_def, output);
    kr_output_commit(output);
}

void kr_tf_encode(kr_emitter *e, const char *path)
{
    kr_pb *root = e->model->detail = kr_pb_new(e->arena);
    if (path && ends_with(path, ".pb"))
        kr_tf_build_frozen(e->model, root);
    else
        kr_tf_build_saved(e, root);
    int64_t size = kr_pb_size(root);
    if (size > KR_PB_MAX_SIZE)
        kr_fail(e->builder->ctx, KR_UNSUPPORTED,
                "the model would take %.2f GiB, and TensorFlow reads no graph over 2 GiB\n"
                "use --to litert, which has no such limit",
                (double)size / 0x1p30);
}

int64_t kr_tf_serialize(kr_out_model *model, const char *path)
{
    if (ends_with(path, ".pb"))
        write_frozen(model->module->ctx, model->detail, path);
    else
        write_folder(model->module, model->detail, path);
    return kr_pb_size(model->detail);
}
