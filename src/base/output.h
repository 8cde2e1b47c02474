/* Files that are written whole or not at all. */
#ifndef KR_BASE_OUTPUT_H
#define KR_BASE_OUTPUT_H

#include "base/file.h"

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

/* All of a commit but the appearing. It frees the file's buffers and its descriptor. */
void kr_output_finish(kr_output *output);

/* For files that only make sense together, of which the last is the one that readers start from.
 * A failure leaves the old ones. A kill may leave none at that last path, but never a mixture; the
 * old ones are then beside it, with ".old" in their hidden names. Jobs that commit to the same last
 * path take turns. Once a commit begins, the job can no longer be cancelled. */
void kr_output_commit_all(kr_output *const *outputs, int count);

/* For a set that takes several commits: waits until no other job, in any process, holds this path,
 * and holds it as long as the context lasts. The file need not exist, and is left alone. */
void kr_hold_path(kr_context *ctx, const char *path);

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

#endif
