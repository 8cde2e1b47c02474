/* Finds the files of a source: one, or all under a folder. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "eval/samples/source.h"

typedef enum file_kind { ARRAY, IMAGE, ARCHIVE, OTHER, KIND_COUNT } file_kind;

typedef struct search {
    kr_context *ctx;
    kr_sample_source *source;
    int counts[KIND_COUNT];
    const char *examples[KIND_COUNT]; /* the first by name */
} search;

/* The folders being read, by which a link back to one of them is known. */
typedef struct trail {
    kr_entry entry;
    const struct trail *outer;
} trail;

static file_kind kind_of(const char *path)
{
    static const struct {
        const char *extension;
        file_kind kind;
    } known[] = {{".npy", ARRAY},  {".jpg", IMAGE}, {".jpeg", IMAGE}, {".jpe", IMAGE},
                 {".jfif", IMAGE}, {".png", IMAGE}, {".npz", ARCHIVE}};
    const char *extension = strrchr(path, '.');
    for (int i = 0; extension && i < KR_COUNT_OF(known); i++)
        if (strcasecmp(extension, known[i].extension) == 0)
            return known[i].kind;
    return OTHER;
}

/* What systems and archivers leave in folders. */
static bool is_litter(const char *name)
{
    return name[0] == '.' || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0 || strcmp(name, "__MACOSX") == 0 ||
           strcmp(name, "@eaDir") == 0;
}

static void add_file(search *s, const char *path)
{
    file_kind kind = kind_of(path);
    if (s->counts[kind]++ == 0 || strcmp(path, s->examples[kind]) < 0)
        s->examples[kind] = path;
    if (kind == ARRAY || kind == IMAGE)
        KR_PUSH(&s->ctx->arena, s->source->files, (kr_sample_file){path});
}

static void add_folder(search *s, const char *path, const trail *here)
{
    for (const trail *t = here->outer; t; t = t->outer)
        if (kr_is_same(t->entry.identity, here->entry.identity))
            return;
    kr_names names = kr_list_folder(s->ctx, path);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < names.count; i++) {
        if (is_litter(names.items[i]))
            continue;
        const char *inner = kr_format(&s->ctx->arena, "%s%s%s", path, slash, names.items[i]);
        trail next = {kr_entry_at(inner), here};
        if (next.entry.is_folder)
            add_folder(s, inner, &next);
        else
            add_file(s, inner);
    }
}

static const char *example(const search *s, file_kind kind)
{
    return kr_printable(&s->ctx->arena, s->examples[kind]);
}

static void check_kinds(const search *s)
{
    const char *path = kr_printable(&s->ctx->arena, s->source->path);
    if (s->counts[ARRAY] && s->counts[IMAGE])
        kr_fail(s->ctx, KR_FILE_ERROR,
                "%s holds both arrays and images, such as %s and %s\nkeep one kind in the folder",
                path, example(s, ARRAY), example(s, IMAGE));
    if (s->source->files.count == 0 && s->counts[ARCHIVE])
        kr_fail(s->ctx, KR_FILE_ERROR,
                "%s holds .npz archives, not .npy files\n"
                "save each array to a file of its own with numpy.save, in a folder for each input",
                path);
    int left_out = s->counts[ARCHIVE] + s->counts[OTHER];
    const char *first = left_out ? example(s, s->counts[ARCHIVE] ? ARCHIVE : OTHER) : "";
    if (s->source->files.count == 0)
        kr_fail(s->ctx, KR_FILE_ERROR, "%s holds no .npy, JPEG or PNG files%s%s", path,
                left_out ? ", only others such as " : "", first);
    if (left_out)
        kr_notify(s->ctx, "calibration leaves out what is not .npy, JPEG or PNG: %s%s", first,
                  left_out > 1 ? kr_format(&s->ctx->arena, " and %d more", left_out - 1) : "");
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const kr_sample_file *)left)->path, ((const kr_sample_file *)right)->path);
}

void kr_find_sample_files(kr_context *ctx, kr_sample_source *source)
{
    trail top = {kr_entry_at(source->path)};
    if (top.entry.error)
        kr_fail_on_file(ctx, "read", source->path, top.entry.error);
    source->is_folder = top.entry.is_folder;
    if (!source->is_folder) {
        source->has_images = kind_of(source->path) == IMAGE;
        KR_PUSH(&ctx->arena, source->files, (kr_sample_file){source->path});
        return;
    }
    search s = {ctx, source};
    add_folder(&s, source->path, &top);
    check_kinds(&s);
    source->has_images = s.counts[IMAGE] > 0;
    qsort(source->files.items, (size_t)source->files.count, sizeof(kr_sample_file), by_path);
}
