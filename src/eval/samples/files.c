/* Finds the files of a source: one, or all under a folder. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "eval/samples/source.h"

typedef enum file_kind { ARRAY, IMAGE, ARCHIVE, OTHER, KIND_COUNT } file_kind;

typedef struct search {
    kr_context *ctx;
    kr_source *source;
    int counts[KIND_COUNT];
    const char *examples[KIND_COUNT]; /* the first by name */
} search;

/* The folders being read, by which a link back to one of them is known. */
typedef struct trail {
    struct stat status;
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

static void close_folder(void *resource)
{
    DIR **folder = (DIR **)resource;
    if (*folder)
        closedir(*folder);
}

static void add_folder(search *s, const char *path, const trail *here)
{
    for (const trail *t = here->outer; t; t = t->outer)
        if (t->status.st_dev == here->status.st_dev && t->status.st_ino == here->status.st_ino)
            return;
    DIR **folder = (DIR **)kr_heap_resource(s->ctx, sizeof(DIR *), close_folder);
    *folder = opendir(path);
    if (!*folder)
        kr_fail_on_file(s->ctx, "read", path, errno);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(*folder));) {
        if (is_litter(entry->d_name))
            continue;
        const char *inner = kr_format(&s->ctx->arena, "%s%s%s", path, slash, entry->d_name);
        trail next = {.outer = here};
        if (stat(inner, &next.status) == 0 && S_ISDIR(next.status.st_mode))
            add_folder(s, inner, &next);
        else
            add_file(s, inner);
    }
    kr_heap_free(s->ctx, (void *)folder);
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

void kr_find_sample_files(kr_context *ctx, kr_source *source)
{
    trail top = {0};
    if (stat(source->path, &top.status) != 0)
        kr_fail_on_file(ctx, "read", source->path, errno);
    source->is_folder = S_ISDIR(top.status.st_mode);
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
