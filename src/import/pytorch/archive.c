/* The entries of a .pt2 archive. Nothing is ever unpickled. */
#include <string.h>

#include "import/pytorch/program.h"

enum { SCHEMA_VERSION = 8 };

static const kr_mapping *entry_at(kr_program *p, const char *name)
{
    return kr_zip_entry(&p->zip, kr_format(p->arena, "%s%s", p->folder, name));
}

static const kr_json *json_at(kr_program *p, const char *name)
{
    const kr_mapping *entry = entry_at(p, name);
    const char *what = kr_format(p->arena, "the archive's %s", kr_printable(p->arena, name));
    return entry ? kr_parse_json(p->arena, (const char *)entry->bytes, entry->size, what) : NULL;
}

/* The folder of the first entry with this name, or NULL. */
static const char *folder_with(const kr_program *p, const char *name)
{
    for (int i = 0; i < p->zip.names.count; i++) {
        const char *path = p->zip.names.items[i], *own = kr_file_name(path);
        if (strcmp(own, name) == 0)
            return kr_string_from(p->arena, path, (size_t)(own - path));
    }
    return NULL;
}

static _Noreturn void refuse(const kr_program *p, kr_status status, const char *kind,
                             const char *advice)
{
    kr_fail(p->ctx, status, "cannot read %s: it is %s\n%s", kr_printable(p->arena, p->zip.path),
            kind, advice);
}

static const char pickled[] = "an export of PyTorch 2.8 or earlier, whose weights are pickled";

static _Noreturn void refuse_other_archive(const kr_program *p)
{
    static const struct {
        const char *entry, *kind, *advice;
    } kinds[] = {
        {"serialized_exported_program.json", pickled, KR_SAVE_ADVICE},
        {"constants.pkl", "a zip archive of TorchScript", KR_SAVE_ADVICE},
        {"data.pkl", "a zip archive with a PyTorch checkpoint, which has no graph", KR_SAVE_ADVICE},
        {"model.weights.h5", "a zip archive of a Keras model", "export it to LiteRT or ONNX first"},
    };
    for (int i = 0; i < KR_COUNT_OF(kinds); i++)
        if (folder_with(p, kinds[i].entry))
            refuse(p, KR_INVALID_MODEL, kinds[i].kind, kinds[i].advice);
    refuse(p, KR_INVALID_MODEL, "a zip archive, but not one that torch.export.save wrote",
           "if there is a model in it, unpack it first");
}

/* The name of its one program. */
static const char *find_program(kr_program *p)
{
    const char *prefix = kr_format(p->arena, "%smodels/", p->folder);
    kr_names names = {0};
    for (int i = 0; i < p->zip.names.count; i++) {
        const char *path = p->zip.names.items[i], *suffix = strrchr(path, '.');
        if (strncmp(path, prefix, strlen(prefix)) != 0 || !suffix || strcmp(suffix, ".json") != 0)
            continue;
        path += strlen(prefix);
        KR_PUSH(p->arena, names, kr_string_from(p->arena, path, (size_t)(suffix - path)));
    }
    if (names.count == 0)
        refuse(p, KR_INVALID_MODEL, "a .pt2 archive with no graph, such as AOTInductor writes",
               KR_SAVE_ADVICE);
    if (names.count > 1)
        refuse(p, KR_UNSUPPORTED,
               kr_format(p->arena, "an archive of several programs (%s)",
                         kr_names_text(p->arena, names)),
               "save each with torch.export.save, in a file of its own");
    return names.items[0];
}

typedef struct weight {
    const char *folder;
    const kr_json *description;
} weight;

static void list_weights(kr_program *p, const char *program, const char *kind)
{
    const char *folder = kr_format(p->arena, "data/%s/", kind);
    if (entry_at(p, kr_format(p->arena, "%s%s.pt", folder, program)))
        refuse(p, KR_INVALID_MODEL, pickled, KR_SAVE_ADVICE);
    const kr_json *config = kr_json_member(
        json_at(p, kr_format(p->arena, "%s%s_%s_config.json", folder, program, kind)), "config");
    KR_FOR_JSON (member, config)
        kr_map_set(p->arena, &p->weights, kr_json_key(p->arena, member),
                   KR_COPY(p->arena, weight, &((weight){folder, member}), 1));
}

const kr_json *kr_open_archive(kr_program *p, const char *path, const kr_mapping *file)
{
    p->zip = kr_open_zip(p->ctx, path, file);
    p->folder = folder_with(p, "archive_format");
    if (!p->folder)
        refuse_other_archive(p);
    const kr_mapping *order = entry_at(p, "byteorder");
    if (order && order->size && order->bytes[0] == 'b')
        refuse(p, KR_UNSUPPORTED, "from a big-endian machine", "export it on a little-endian one");

    const char *name = find_program(p);
    list_weights(p, name, "weights");
    list_weights(p, name, "constants");
    const kr_json *program = json_at(p, kr_format(p->arena, "models/%s.json", name));
    int64_t version =
        kr_json_int(p->ctx, kr_json_member(kr_json_member(program, "schema_version"), "major"));
    if (version != SCHEMA_VERSION)
        kr_fail(p->ctx, KR_UNSUPPORTED,
                "the archive has version %lld of PyTorch's schema, and kerf reads version %d\n"
                "export it with PyTorch 2.9 to 2.14, or to ONNX",
                (long long)version, SCHEMA_VERSION);
    return program;
}

/* A view of the entry, which must hold all of its elements. */
static const kr_constant *view_of(kr_program *p, const kr_mapping *entry, const kr_json *meta,
                                  const kr_flow_tensor *tensor)
{
    kr_strides layout = kr_example_strides(p->ctx, meta);
    const kr_tensor_spec *spec = &tensor->spec;
    int64_t parts = 1 + ((const kr_torch_type *)tensor->declaration)->is_complex;
    if (!layout.is_known || layout.rank + parts - 1 != spec->rank)
        return NULL;
    kr_shape shape = kr_shape_filled(spec->rank, parts);
    int64_t last = layout.offset, strides[KR_MAX_RANK] = {0};
    for (int axis = 0; axis < spec->rank; axis++) {
        strides[axis] = axis < layout.rank ? layout.strides[axis] * parts : 1;
        if (axis == layout.rank)
            break;
        shape.dims[axis] = layout.sizes[axis];
        if (spec->symbols[axis] || spec->sizes[axis].low != shape.dims[axis])
            return NULL;
        last = kr_checked_add(p->ctx, last,
                              kr_checked_mul(p->ctx, shape.dims[axis] - 1, layout.strides[axis]));
    }
    kr_shape_check(&(kr_dims){p->ctx}, shape);
    if (kr_shape_is_empty(shape))
        return kr_constant_view(p->arena, spec->dtype, shape, "", NULL);
    int64_t size = kr_dtype_size(spec->dtype) * parts;
    if (last >= (int64_t)entry->size / size)
        return NULL;

    /* Only 0 and 1 may be bools. */
    kr_constant view = *kr_constant_view(p->arena, spec->dtype == KR_BOOL ? KR_U8 : spec->dtype,
                                         shape, entry->bytes + layout.offset * size,
                                         entry->is_memory ? NULL : p->zip.file);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] > 1)
            view.strides[axis] = strides[axis];
    kr_require_allowance(p->ctx, kr_constant_size(&view), "a weight");
    return kr_constant_cast(p->arena, KR_COPY(p->arena, kr_constant, &view, 1), spec->dtype);
}

static int64_t dtype_code(kr_context *ctx, const kr_json *meta)
{
    return kr_json_int(ctx, kr_json_member(meta, "dtype"));
}

void kr_read_weight(kr_program *p, const char *name, kr_flow_tensor *tensor)
{
    const weight *w = kr_map_get(&p->weights, name);
    const kr_json *meta = w ? kr_json_member(w->description, "tensor_meta") : NULL;
    const kr_json *declared = ((const kr_torch_type *)tensor->declaration)->meta;
    if (w && kr_json_is_true(kr_json_member(w->description, "use_pickle"))) {
        tensor->spec.refusal =
            kr_format(p->arena, "\"%s\" is a tensor subclass, which the archive holds as a pickle",
                      kr_printable(p->arena, name));
        tensor->spec.advice = "make it plain tensors before exporting, as with torchao's "
                              "unwrap_tensor_subclass(model); then " KR_SAVE_ADVICE;
    }
    if (tensor->spec.refusal)
        return;
    if (meta && declared && dtype_code(p->ctx, meta) == dtype_code(p->ctx, declared)) {
        const char *path = kr_json_string(p->arena, kr_json_member(w->description, "path_name"));
        path = kr_format(p->arena, "%s%s", w->folder, path);
        const char *key = kr_format(p->arena, "%s %.*s", path, (int)meta->length, meta->text);
        const kr_mapping *entry = entry_at(p, path);
        const kr_constant *c = entry ? view_of(p, entry, meta, tensor) : NULL;
        if (c && !kr_map_get(&p->constants, key))
            kr_map_set(p->arena, &p->constants, key, (void *)c);
        tensor->constant = c ? kr_map_get(&p->constants, key) : NULL;
    }
    if (!tensor->constant)
        kr_fail(p->ctx, KR_INVALID_MODEL,
                "the archive does not hold the weight \"%s\" as its graph declares it\n"
                "export the model again, with real weights and not on the meta device",
                kr_printable(p->arena, name));
}
