/* Optimum merges a decoder's first call and its later ones into one model, with an input that
 * chooses between them. */
#ifndef KR_IMPORT_MERGED_H
#define KR_IMPORT_MERGED_H

#include "import/reader.h"

/* Such a model declares the inputs of its first call, in which the mask is as long as the tokens.
 * This gives the mask a length of its own. */
void kr_free_merged_mask(kr_arena *arena, kr_model *model);

/* The options, with the choice frozen to the later calls, which also take an empty cache. */
kr_import_options kr_with_cached_branch(kr_arena *arena, const kr_model *model,
                                        kr_import_options options);

#endif
