/* The passes and rules that only LiteRT has. */
#ifndef KR_TARGETS_LITERT_PASSES_PASSES_H
#define KR_TARGETS_LITERT_PASSES_PASSES_H

#include "passes/rewrite.h"
#include "targets/litert/litert.h"

extern const kr_pass kr_pass_integers_as_floats, kr_pass_winograd, kr_pass_retype_interface,
    kr_pass_narrow_interface;

/* For int8, once the channels are last and before padding is spelled out. */
extern const kr_rule kr_stem_rules[];

/* For before a volume is lowered to images, a broadcast is spelled out, or the layout is chosen. */
extern const kr_rule kr_winograd_volume_rules[], kr_shared_head_rules[];
bool kr_uses_winograd(const kr_compilation *c);

/* For when the layout is settled: these cut up what the other rules need to see whole. */
extern const kr_rule kr_sibling_rules[], kr_narrow_rules[], kr_head_rules[], kr_broadcast_rules[];

/* ---- For a device without int64 (int32.c) ---- */

extern const kr_lowering kr_int32_lowerings[];

/* One of them: it leaves a cast to or from int64 no other type than int32. */
kr_value *kr_cast_through_int32(kr_builder *b, const kr_node *node, kr_demand demand);

/* A check for gather and gather_nd. */
const char *kr_check_int32_indices(kr_builder *b, const kr_node *node);

/* ---- int32 between a GPU's inputs and its first float (input_integers.c) ---- */

bool kr_may_prepare_input(kr_op op);

/* Whether it is such an op, on inputs and constants alone, whose result is no output. */
bool kr_prepares_input(const kr_node *node);

/* The integers as int32, from such ops; or NULL. */
kr_value *kr_prepared_input(kr_builder *b, kr_value *x);

#endif
