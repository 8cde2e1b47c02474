/* Whether a rewrite leaves a layer about as accurate once it is quantized. Only constants can tell:
 * rules run before any sample does. Everything is harmless if nothing is to be quantized. */
#ifndef KR_PASSES_SIMPLIFY_FOLD_NOISE_H
#define KR_PASSES_SIMPLIFY_FOLD_NOISE_H

#include "ir/build.h"

/* The factors are a constant with one element, or one for each channel. */
bool kr_may_scale_inputs(kr_builder *b, const kr_node *layer, const kr_value *factors);
bool kr_may_scale_outputs(kr_builder *b, const kr_node *layer, const kr_value *factors);

/* The part of the factors that the weights of the data's layers undo, as powers of two in the
 * factors' shape; or NULL if there is none to speak of. It moves no factor past their median. */
kr_value *kr_undone_factors(kr_builder *b, const kr_value *data, const kr_value *factors);

/* Whether two layers that read one tensor may become one. */
bool kr_may_join_layers(kr_builder *b, const kr_node *first, const kr_node *second);

#endif
