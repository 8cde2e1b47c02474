/* Finding and reading files. */
#ifndef KR_BASE_FILE_H
#define KR_BASE_FILE_H

#include "base/text.h"

/* What all names of one file share. */
typedef struct kr_identity {
    uint64_t device, inode;
} kr_identity;

static inline bool kr_is_same(kr_identity a, kr_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

typedef struct kr_entry {
    kr_identity identity;
    bool is_folder;
    int error; /* an errno, if nothing is there */
} kr_entry;

/* Both follow links. */
kr_entry kr_entry_at(const char *path);
bool kr_is_at(kr_identity identity, const char *path);

/* A read-only view of a whole file, valid until the context is destroyed. */
typedef struct kr_mapping {
    const unsigned char *bytes;
    size_t size;
    kr_identity identity;
    bool is_memory;    /* the caller's own, in place of a file */
    uint64_t modified; /* when, in nanoseconds */
    uint64_t stamp;    /* what any later write must change; 0 if one might not */
    const char *path;
} kr_mapping;

const kr_mapping *kr_map_file(kr_context *ctx, const char *path);
void kr_unmap_file(kr_context *ctx, const kr_mapping *file); /* sooner than that */

/* Gives back the memory under a range. It stays readable, at the cost of a page fault. */
void kr_mapping_release(const kr_mapping *file, const void *first, size_t size);

/* Whether the file is sure to be as it was when it was mapped. */
bool kr_mapping_is_current(const kr_mapping *file);

/* Whether `path` is the mapped file, by any name or link. */
bool kr_mapping_is_at(const kr_mapping *file, const char *path);

/* The last part of a path, with any slashes after it; and all before that, or else "./". */
const char *kr_file_name(const char *path);
const char *kr_folder_of(kr_context *ctx, const char *path);

/* Whether two paths lead to one file, or would once it is written. */
bool kr_is_same_file(kr_context *ctx, const char *first, const char *second);

/* Absolute, with links followed; NULL if nothing is there. */
const char *kr_real_path(kr_arena *arena, const char *path);

/* In no order, with "." and "..". */
kr_names kr_list_folder(kr_context *ctx, const char *path);

/* Fails with "cannot ACTION PATH" and the meaning of an errno. */
_Noreturn void kr_fail_on_file(kr_context *ctx, const char *action, const char *path, int code);

/* Fails likewise, unless this st_mode is a plain file's. */
void kr_require_regular(kr_context *ctx, const char *action, const char *path, unsigned mode);

#endif
