/* What avoids the faults of LiteRT's kernels and of its memory planner. */
#ifndef KR_TARGETS_LITERT_WORKAROUNDS_WORKAROUNDS_H
#define KR_TARGETS_LITERT_WORKAROUNDS_WORKAROUNDS_H

#include "passes/rewrite.h"
#include "targets/litert/translate/translate.h"

extern const kr_pass kr_pass_litert_kernels, kr_pass_large_angles;

/* For the pass keep-infinities. A device takes one of the first two. */
extern const kr_rule kr_leaking_rules[], kr_selecting_rules[], kr_litert_special_rules[];
extern const kr_rule kr_old_nan_rules[]; /* before 2.13 */

/* For the pass litert-kernels, when the device may have CMSIS-NN. */
extern const kr_rule kr_cmsis_nn_rules[];

extern const kr_rule kr_litert_empty_rules[];

/* ---- integer_kernels.c ---- */

/* The integer kernel whose codes the node gives, if it has this op and they this dtype; or NULL. */
const kr_node *kr_kernel_under(const kr_node *quantize, kr_op op, kr_dtype dtype);

/* An operand of an integer kernel, in another shape. */
kr_value *kr_reshape_codes(kr_builder *b, kr_value *reals, kr_shape shape);

/* The codes from an integer kernel with the op, the attributes and the activation of `like`. */
kr_value *kr_build_kernel(kr_builder *b, const kr_node *like, kr_values operands,
                          kr_encoding result);

/* The same, with the encoding and the shape of the node's codes. */
kr_value *kr_replace_kernel(kr_builder *b, const kr_node *quantize, const kr_node *like,
                            kr_values operands);

/* The same for a dense layer, on its data as a matrix; or NULL if it is one already. */
kr_value *kr_flatten_dense(kr_builder *b, const kr_node *quantize, const kr_node *dense);

/* ---- What is mended among the written operators ---- */

/* The sizes for a RESHAPE, if they need more than the usual operators; or NULL. */
kr_out_tensor *kr_tfl_watched_sizes(kr_emitter *e, kr_shape shape);

/* For a finished subgraph. */
void kr_tfl_protect_aliases(kr_emitter *e);

/* For the entry, once it has its outputs. */
void kr_tfl_protect_outputs(kr_emitter *e);

/* Gives a notice if CompiledModel cannot make a buffer for some output. */
void kr_tfl_tell_of_data_sizes(kr_module *module);

#endif
