/* LiteRT's GPU delegate, with its OpenCL kernels, as of LiteRT commit f674577.
 *
 * It reads every tensor as [batch, height, width, channels], and lower ranks as B, BC and BWC.
 * Besides the operators that it leaves to the CPU, there are forms on which it fails as a whole,
 * and others that it takes and misreads. gpu.c declares what it lacks. A last pass then rewrites
 * those forms, since quantizing adds some, and earlier rules would undo the reshapes. */
#ifndef KR_TARGETS_LITERT_PROFILES_GPU_GPU_H
#define KR_TARGETS_LITERT_PROFILES_GPU_GPU_H

#include "targets/litert/profiles/profile.h"

enum { KR_GPU_RANK = 4 };

extern const kr_lowering kr_gpu_lowerings[];
extern const kr_pass kr_pass_gpu_forms;
extern const kr_rule kr_gpu_layer_rules[], kr_gpu_move_rules[], kr_gpu_optional_rules[],
    kr_gpu_elementwise_rules[];

/* For float16, once the layout is settled (norms.c). */
extern const kr_rule kr_gpu_fused_norm_rules[], kr_gpu_scaled_norm_rules[];
bool kr_gpu_fuses_norms(const kr_compilation *c);
const char *kr_gpu_check_mean(kr_builder *b, const kr_node *node);

const char *kr_gpu_audit(kr_tfl_site site);

/* ---- What the rules build with (forms.c) ---- */

/* With leading axes of size `filler`, up to rank 4. */
kr_shape kr_gpu_four(kr_shape shape, kr_dim filler);

/* [all before the axis, the axis, all after it]. */
kr_shape kr_gpu_around(kr_shape shape, int axis);

/* These keep a constant one, and move dequantized reals as their codes. So what was an operand
 * for an integer kernel still is. */
kr_value *kr_gpu_move(kr_builder *b, kr_op op, kr_value *x, kr_attrs attrs);
kr_value *kr_gpu_reshape(kr_builder *b, kr_value *x, kr_shape shape);
kr_value *kr_gpu_lift(kr_builder *b, kr_value *x); /* to rank 4 */
kr_value *kr_gpu_broadcast(kr_builder *b, kr_value *x, kr_shape shape);
kr_value *kr_gpu_transpose(kr_builder *b, kr_value *matrices);

/* A new node, which clamps and rounds its result as the given one does. */
kr_value *kr_gpu_build_like(kr_builder *b, const kr_node *node, kr_op op, kr_values inputs,
                            const kr_attrs *attrs);

/* The node with other operands, and its result reshaped back; or NULL if nothing would change. */
kr_value *kr_gpu_replace(kr_builder *b, const kr_node *node, kr_values inputs,
                         const kr_attrs *attrs);

/* The encoding of codes, by the nodes that they are moved to or from; or none. */
kr_encoding kr_gpu_encoding_of(const kr_value *codes);

/* A constant's reals, from a node that runs. If that cannot be, the constant: the audit says so. */
kr_value *kr_gpu_computed(kr_builder *b, kr_value *constant);

/* Truth values as the computed floats 0 and 1. */
kr_value *kr_gpu_reals(kr_builder *b, kr_value *truths);

/* Whether it is an op on two operands that broadcast both ways. */
bool kr_gpu_is_binary(const kr_node *node);

#endif
