/* Mapped input files and atomically replaced output files. */
#ifndef KR_BASE_FILE_H
#define KR_BASE_FILE_H

#include "base/context.h"

/* A read-only view of a whole file, valid until the context is destroyed. */
typedef struct kr_mapping {
    const unsigned char *bytes;
    size_t size;
    uint64_t device, inode;
    bool is_memory;    /* the caller's own, in place of a file */
    uint64_t modified; /* when, in nanoseconds */
} kr_mapping;

const kr_mapping *kr_map_file(kr_context *ctx, const char *path);
void kr_unmap_file(kr_context *ctx, const kr_mapping *file); /* sooner than that */

/* Gives back the memory under a range. It stays readable, at the cost of a page fault. */
void kr_mapping_release(const kr_mapping *file, const void *first, size_t size);

/* Whether `path` is the mapped file, by any name or link. */
bool kr_mapping_is_at(const kr_mapping *file, const char *path);

/* The last part of a path, with any slashes after it. */
const char *kr_file_name(const char *path);
const char *kr_folder_of(kr_context *ctx, const char *path);

/* Whether two paths lead to one file, or would once it is written. */
bool kr_is_same_file(kr_context *ctx, const char *first, const char *second);

/* A file being written. It appears at its path, whole, on commit; without one it vanishes with
 * the context, and whatever was at the path stays. */
typedef struct kr_output kr_output;

kr_output *kr_output_open(kr_context *ctx, const char *path);

/* Claims the space ahead: a full disk then fails at once, and the writes are quicker. */
void kr_output_reserve(kr_output *output, int64_t size);

/* Writes may come in any order, but are quickest end to end; gaps read as zeros. A failure may
 * show only in a later write, or on commit. */
void kr_output_write(kr_output *output, int64_t position, const void *bytes, size_t size);
void kr_output_commit(kr_output *output);

/* All of a commit but the appearing, for a file that must wait for another. */
void kr_output_finish(kr_output *output);

/* Creates a folder and its missing parents. Those that stay empty vanish with the context. */
void kr_make_folder(kr_context *ctx, const char *path);

/* Creates a hidden folder of a new name, in `parent` or, given NULL, among the temporary files. It
 * vanishes with the context, and so do the files in it. The result ends with a slash. */
const char *kr_make_scratch_folder(kr_context *ctx, const char *parent);

/* Fails if what is at `path` is not a file that another could replace. */
void kr_require_replaceable(kr_context *ctx, const char *path);
void kr_move_file(kr_context *ctx, const char *from, const char *to);

/* Removes a file if there is one. */
void kr_remove_file(kr_context *ctx, const char *path);

/* Fails with "cannot ACTION PATH" and the meaning of an errno. */
_Noreturn void kr_fail_on_file(kr_context *ctx, const char *action, const char *path, int code);

#endif
