/* From a JSON file to replacements. */
#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "import/onnx/replace/replacement.h"

/* A JSON object being read. A key that nothing asks for is refused. */
typedef struct object {
    kr_context *ctx;
    json_t *json;
    kr_replacement draft;
    kr_names asked;
} object;

static _Noreturn void reject(const object *o, const char *key, const char *fault)
{
    kr_reject_replacement(o->ctx, &o->draft, kr_format(&o->ctx->arena, "\"%s\" %s", key, fault),
                          "");
}

/* NULL if the key is absent, or its value is null. */
static json_t *ask(object *o, const char *key)
{
    KR_PUSH(&o->ctx->arena, o->asked, key);
    json_t *value = json_object_get(o->json, key);
    return json_is_null(value) ? NULL : value;
}

/* JSON has no comments, so people and generators write keys for them. */
static bool is_known(const object *o, const char *key)
{
    return kr_has_name(o->asked, key) || strspn(key, "_#/$") > 0 || strcmp(key, "comment") == 0;
}

static void refuse_other_keys(const object *o, const char *owner)
{
    for (void *at = json_object_iter(o->json); at; at = json_object_iter_next(o->json, at))
        if (!is_known(o, json_object_iter_key(at)))
            kr_reject_name(o->ctx, &o->draft, owner, "key", json_object_iter_key(at), o->asked);
}

static json_t *require(object *o, const char *key)
{
    json_t *value = ask(o, key);
    if (!value)
        reject(o, key, "is missing");
    return value;
}

static const char *string(object *o, const char *key)
{
    const json_t *value = require(o, key);
    if (!json_is_string(value) && !json_is_integer(value))
        reject(o, key, "must be a string");
    if (json_is_integer(value)) /* older exporters number their tensors */
        return kr_format(&o->ctx->arena, "%lld", (long long)json_integer_value(value));
    return kr_format(&o->ctx->arena, "%s", json_string_value(value));
}

static kr_literal literal(object *o, const char *key)
{
    return kr_read_literal(o->ctx, &o->draft, key, require(o, key));
}

static kr_literal int_list(object *o, const char *key)
{
    kr_literal list = literal(o, key);
    if (list.shape.rank != 1 || !list.ints)
        reject(o, key, "must be a list of whole numbers");
    return list;
}

static kr_literal permutation(object *o, const char *key)
{
    kr_literal perm = int_list(o, key);
    bool *seen = KR_NEW(&o->ctx->arena, bool, perm.count);
    for (int i = 0; i < perm.count; i++) {
        int64_t *axis = &perm.ints[i];
        *axis += *axis < 0 ? perm.count : 0;
        if (*axis < 0 || *axis >= perm.count || seen[*axis])
            reject(o, key,
                   kr_format(&o->ctx->arena, "must hold each of 0 to %d once", perm.count - 1));
        seen[*axis] = true;
    }
    return perm;
}

/* ---- Slices ---- */

enum { MASK_BITS = 32 };

static uint32_t mask(object *o, const char *key)
{
    if (!ask(o, key))
        return 0;
    kr_literal bits = literal(o, key);
    if (bits.shape.rank || !bits.ints || bits.ints[0] < INT32_MIN || bits.ints[0] > UINT32_MAX)
        reject(o, key, "must be one whole number, whose bit i is about axis i");
    return (uint32_t)bits.ints[0];
}

static const int64_t *bounds(object *o, const char *key, int count)
{
    kr_literal list = int_list(o, key);
    if (list.count != count)
        reject(o, key, "must be as long as \"begin\"");
    return list.ints;
}

static kr_slice_edit strided_slice(object *o)
{
    kr_literal begin = int_list(o, "begin");
    if (begin.count > MASK_BITS)
        reject(o, "begin", "is too long");
    kr_slice_edit slice = {begin.count, begin.ints, bounds(o, "end", begin.count)};
    slice.strides = ask(o, "strides") ? bounds(o, "strides", begin.count) : NULL;
    for (int i = 0; slice.strides && i < slice.count; i++)
        if (slice.strides[i] == 0)
            reject(o, "strides", "must not hold 0");
    slice.begin_mask = mask(o, "begin_mask");
    slice.end_mask = mask(o, "end_mask");
    slice.ellipsis_mask = mask(o, "ellipsis_mask");
    slice.new_axis_mask = mask(o, "new_axis_mask");
    slice.shrink_axis_mask = mask(o, "shrink_axis_mask");
    if (slice.ellipsis_mask & (slice.ellipsis_mask - 1))
        reject(o, "ellipsis_mask", "must have at most one bit set");
    return slice;
}

/* ---- Entries ---- */

static void add(kr_replacements *all, const object *o, kr_replacement_kind kind, kr_literal values)
{
    kr_replacement r = o->draft;
    r.kind = kind;
    r.values = values;
    KR_PUSH(&o->ctx->arena, *all, r);
}

static void read_attribute(kr_replacements *all, object *o)
{
    if (ask(o, "values"))
        add(all, o, KR_REPLACE_ATTRIBUTE, literal(o, "values"));
}

static void read_input(kr_replacements *all, object *o)
{
    if (ask(o, "values"))
        add(all, o, KR_REPLACE_INPUT, literal(o, "values"));
    if (ask(o, "pre_process_transpose_perm"))
        add(all, o, KR_TRANSPOSE_INPUT, permutation(o, "pre_process_transpose_perm"));
}

static void read_output(kr_replacements *all, object *o)
{
    if (ask(o, "post_process_transpose_perm"))
        add(all, o, KR_TRANSPOSE_OUTPUT, permutation(o, "post_process_transpose_perm"));
}

/* How many of the keys are there. */
static int ask_all(object *o, kr_names keys)
{
    int count = 0;
    for (int i = 0; i < keys.count; i++)
        count += ask(o, keys.items[i]) != NULL;
    return count;
}

/* Only its keys tell which operator an entry is for. */
static void read_op(kr_replacements *all, object *o)
{
    if (ask_all(o, KR_NAMES("begin", "end"))) {
        o->draft.slice = strided_slice(o);
        add(all, o, KR_REPLACE_SLICE, (kr_literal){0});
    } else if (ask(o, "new_shape")) {
        add(all, o, KR_REPLACE_UNSQUEEZE, int_list(o, "new_shape"));
    } else if (ask_all(o, KR_NAMES("output_shape", "strides", "padding", "dilations"))) {
        add(all, o, KR_REPLACE_CONV_TRANSPOSE, (kr_literal){0});
    }
}

static void read_entry(kr_replacements *all, object *o)
{
    kr_names targets = KR_NAMES("attributes", "inputs", "outputs", "op");
    static void (*const readers[])(kr_replacements *, object *) = {read_attribute, read_input,
                                                                   read_output, read_op};
    if (!json_is_object(o->json))
        kr_reject_replacement(o->ctx, &o->draft, "it must be an object, in braces", "");
    o->draft.node = string(o, "op_name");
    const char *target = string(o, "param_target");
    int index = kr_name_index(targets, target), known = all->count;
    if (index < 0)
        kr_reject_name(o->ctx, &o->draft, "the format", "param_target", target, targets);

    ask(o, "param_name"); /* allowed, and not needed, for a whole op */
    o->draft.parameter = readers[index] == read_op ? "" : string(o, "param_name");
    readers[index](all, o);
    refuse_other_keys(o, kr_format(&o->ctx->arena, "this kind of entry for \"%s\"", target));
    if (all->count == known)
        kr_reject_replacement(o->ctx, &o->draft, "it does not say what to change",
                              "add values, a permutation or the bounds of a slice");
}

/* ---- The file ---- */

static void release_tree(void *tree)
{
    json_decref(*(json_t **)tree);
}

static const char *advice_for(const json_error_t *error, const kr_mapping *file)
{
    if (file->size && memchr(file->bytes, 0, file->size)) /* as in UTF-16 */
        return "save it as UTF-8";
    switch (json_error_code(error)) {
    case json_error_invalid_utf8: return "save it as UTF-8";
    case json_error_invalid_syntax:
        return "write it as strict JSON in UTF-8: straight double quotes, no comments or last "
               "commas, and \"inf\" or \"nan\" in quotes";
    default: return "";
    }
}

static void parse(kr_context *ctx, const kr_replacement *whole, json_t **tree)
{
    const char *text = (const char *)whole->file->bytes;
    size_t size = whole->file->size;
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    errno = 0;
    *tree = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM) /* Jansson then blames the text, or drops a character */
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory to read %s", whole->place);
    if (!*tree)
        kr_fail(ctx, KR_FILE_ERROR, "%s, line %d, column %d: %s\n%s", whole->place, error.line,
                error.column, kr_printable(&ctx->arena, error.text),
                advice_for(&error, whole->file));
}

void kr_read_replacements(kr_context *ctx, const char *path, kr_replacements *replacements)
{
    kr_arena *arena = &ctx->arena;
    kr_replacement whole = {.place = kr_format(arena, "%s", kr_printable(arena, path))};
    whole.file = kr_map_file(ctx, path);
    json_t **tree = (json_t **)kr_heap_resource(ctx, sizeof(json_t *), release_tree);
    parse(ctx, &whole, tree);

    object top = {ctx, *tree, whole};
    ask(&top, "format_version");
    json_t *entries = ask(&top, "operations");
    if (!json_is_array(entries)) {
        refuse_other_keys(&top, "the format");
        kr_reject_replacement(
            ctx, &whole, "it has no list of \"operations\"",
            "write it like {\"format_version\": 1, \"operations\": [ENTRY, ...]}");
    }
    kr_replacements all = *replacements; /* a failure adds none */
    for (size_t i = 0; i < json_array_size(entries); i++) {
        object entry = {ctx, json_array_get(entries, i), whole};
        entry.draft.place = kr_format(arena, "%s, entry %zu", whole.place, i + 1);
        read_entry(&all, &entry);
    }
    kr_heap_free(ctx, (void *)tree);
    *replacements = all;
}
