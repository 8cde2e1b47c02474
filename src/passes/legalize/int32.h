/* Integers on a target that has no int64, and little more than arithmetic for int32. */
#ifndef KR_PASSES_LEGALIZE_INT32_H
#define KR_PASSES_LEGALIZE_INT32_H

#include "passes/legalize/lowering.h"

/* For a target that `lacks_int64` to list among its own. */
extern const kr_lowering kr_int32_lowerings[];

/* One of them: it leaves a cast to or from int64 no other type than int32. */
kr_value *kr_cast_through_int32(kr_builder *b, const kr_node *node, kr_demand demand);

/* A check for gather and gather_nd. */
const char *kr_check_int32_indices(kr_builder *b, const kr_node *node);

#endif
