/* Ways around the faults of OpenVINO's CPU plugin. All were seen in 2026.5. */
#ifndef KR_TARGETS_OPENVINO_WORKAROUNDS_WORKAROUNDS_H
#define KR_TARGETS_OPENVINO_WORKAROUNDS_WORKAROUNDS_H

#include "passes/rewrite.h"
#include "targets/openvino/openvino.h"

extern const kr_pass kr_ov_pass_states, kr_ov_pass_corrections, kr_ov_pass_barriers;
extern const kr_lowering kr_ov_integer_lowerings[], kr_ov_form_lowerings[];

/* Objections that those lowerings answer. */
extern const char kr_ov_lone_stride[], kr_ov_computed_fill[];

/* A check for the integer ops that the plugin computes in float32. */
const char *kr_ov_check_exactness(kr_builder *b, const kr_node *node);

/* A new node like this one, for a rule whose replacement includes it. The builder would return the
 * node itself, and its replacement would then be its own operand. */
static inline kr_value *kr_ov_duplicate(kr_builder *b, const kr_node *node)
{
    kr_node *twin = kr_node_add(b->module, node->graph, node);
    twin->activation = node->activation;
    twin->arithmetic = node->arithmetic;
    return twin->outputs;
}

extern const kr_rule kr_ov_norm_rules[], kr_ov_form_rules[];

extern const kr_rule kr_ov_empty_rules[];

#endif
