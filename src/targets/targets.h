/* The list of targets. */
#ifndef KR_TARGETS_TARGETS_H
#define KR_TARGETS_TARGETS_H

#include "passes/pass.h"
#include "targets/common/graph.h"

/* It ends with NULL. The first is the default. */
extern const kr_target *const kr_targets[];

/* The target that --to names, or else the one whose extension `path` has; without either, the
 * default one. */
const kr_target *kr_choose_target(kr_context *ctx, const char *name, const char *path);

/* The shared passes, those of every target and a program's own, in order. */
kr_passes kr_all_passes(kr_context *ctx, kr_passes own);

/* Translates and audits what the passes have left, and adds what is refused to the problems. The
 * path may be NULL. */
void kr_translate(kr_compilation *c, const char *path);

/* Fails unless the target's files can have several entries. */
void kr_require_entries(kr_context *ctx, const kr_target *target);

/* Adds a translated entry to the file that `first` begins. Fails if that cannot hold it. */
void kr_join_entry(const kr_target *target, kr_out_model *first, kr_out_model *entry);

/* Likewise for one that gives all variables their first values again. */
void kr_add_reset_entry(const kr_target *target, kr_out_model *first, const char *name);

/* Writes a compilation that has no problems. */
kr_written kr_write(const kr_compilation *c, const char *path);

#endif
