/* Barriers between the layers that OpenVINO's CPU plugin (seen in 2026.5) would fuse, reorder or
 * drop wrongly. Each rule ends because it does not match where its barrier already stands. */
#ifndef KR_TARGETS_OPENVINO_WORKAROUNDS_BARRIERS_BARRIERS_H
#define KR_TARGETS_OPENVINO_WORKAROUNDS_BARRIERS_BARRIERS_H

#include "targets/common/flow.h"
#include "targets/openvino/workarounds/workarounds.h"

/* These return the node's replacement; or NULL, if the barrier is there already. */
kr_value *kr_ov_barrier_after(kr_builder *b, const kr_node *node);
kr_value *kr_ov_barrier_before(kr_builder *b, const kr_node *node);

bool kr_ov_feeds(const kr_node *node, kr_op op);

/* The test is given the builder. */
bool kr_ov_has_user(kr_builder *b, const kr_node *node, kr_user_test *test);

/* Among the elementwise ops that follow it, all of which the plugin may fuse into it. */
bool kr_ov_has_in_chain(kr_builder *b, const kr_node *node, kr_user_test *test);

extern const kr_rule kr_ov_integer_barriers[], kr_ov_product_barriers[], kr_ov_window_barriers[],
    kr_ov_movement_barriers[], kr_ov_quantization_barriers[], kr_ov_result_barriers[];

#endif
