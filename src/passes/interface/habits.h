/* What onnx2tf's rules for inputs and for outputs share. */
#ifndef KR_PASSES_INTERFACE_HABITS_H
#define KR_PASSES_INTERFACE_HABITS_H

#include "passes/interface/ports.h"

static inline bool kr_has_channels(const kr_value *value)
{
    return kr_rank(value) >= 3 && kr_rank(value) <= 5;
}

/* ---- habitual_layout.c ---- */

/* Whether the source node, which may be NULL, is one of these operators, given between blanks. */
bool kr_is_from(const kr_origin *origin, const char *operators);

bool kr_origin_reads(const kr_origin *origin, const kr_value *value);

/* ---- habitual_outputs.c ---- */

/* Each takes `is_last`, by value id, with the inputs that are channels-last marked. It marks the
 * values that would leave one of onnx2tf's backends so, as outputs. */
void kr_follow_old_backend(kr_module *module, bool *is_last);
void kr_follow_new_backend(kr_module *module, bool *is_last);

#endif
