/* Translation of core graphs into ONNX nodes.
 *
 * Nodes that nothing uses are dropped in the end. So where ONNX has one op for several of the
 * core's, the last of them writes it, reading past the others. */
#ifndef KR_TARGETS_ONNX_TRANSLATE_TRANSLATE_H
#define KR_TARGETS_ONNX_TRANSLATE_TRANSLATE_H

#include "targets/common/emitter.h"
#include "targets/onnx/onnx.h"

/* The model's detail. */
typedef struct kr_onnx_notes {
    const kr_table *upright;     /* see matrices.c */
    bool *was_offered_for_split; /* by value id */
} kr_onnx_notes;

/* ---- Integers (graphs.c) ----
 *
 * ONNX counts in int64 where the core does in int32. An int32 tensor's detail is the same numbers
 * as int64, if those are at hand, so that a cast between them stays only if something needs it. */

static inline kr_out_tensor *kr_onnx_widest(kr_out_tensor *tensor)
{
    return tensor->detail ? tensor->detail : tensor;
}

kr_out_tensor *kr_onnx_emit_cast(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype);

/* Says what holds a value, in its own dtype or as int64. Returns it in its own. */
kr_out_tensor *kr_onnx_define(kr_emitter *e, const kr_value *value, kr_out_tensor *tensor);

/* ---- Matrices that are stored untransposed (matrices.c) ---- */

bool kr_onnx_needs_gemm(kr_builder *b, const kr_node *dense); /* layers.c */
kr_table *kr_onnx_find_upright_matrices(kr_builder *b);
bool kr_onnx_is_upright(const kr_emitter *e, const kr_value *matrix);

/* The value's producer, if that is just this op, for one user: so that the two can be merged. */
static inline const kr_node *kr_onnx_mergeable(const kr_value *value, kr_op op)
{
    const kr_node *node = kr_private_producer_if(value, op);
    return node && !node->activation ? node : NULL;
}

/* ---- Shared by several translations ---- */

kr_out_tensor *kr_onnx_emit_reshape(kr_emitter *e, kr_out_tensor *x,
                                    kr_shape shape); /* reshaping.c */
kr_out_tensor *kr_onnx_emit_transposed(kr_emitter *e, const kr_value *value, kr_perm perm);
kr_out_tensor *kr_onnx_emit_clamp(kr_emitter *e, kr_out_tensor *x,
                                  kr_bounds bounds);             /* elementwise.c */
void kr_onnx_set_reduction(kr_emitter *e, kr_scatter_mode mode); /* indexing.c */
kr_out_tensor *kr_onnx_emit_reduce(kr_emitter *e, const kr_node *node, bool keeps_axes);

/* Whether all that a reshape does is to remove these axes (reshaping.c). */
bool kr_onnx_drops(const kr_node *reshape, kr_axes axes);

/* The Gather for a reshape that drops the one axis that a slice has cut; or NULL (slicing.c). */
kr_out_tensor *kr_onnx_emit_pick(kr_emitter *e, const kr_node *reshape);

/* A constant with its axes permuted: an initializer, or what decodes one (quantized.c). */
kr_out_tensor *kr_onnx_emit_constant(kr_emitter *e, const kr_constant *c, kr_perm perm);

/* ---- Translations ---- */

extern const kr_size_arithmetic kr_onnx_size_arithmetic;

extern const kr_translation kr_onnx_composite_translations[KR_OP_COUNT],
    kr_onnx_control_translations[KR_OP_COUNT], kr_onnx_elementwise_translations[KR_OP_COUNT],
    kr_onnx_enlarging_translations[KR_OP_COUNT], kr_onnx_indexing_translations[KR_OP_COUNT],
    kr_onnx_layer_translations[KR_OP_COUNT], kr_onnx_quantized_translations[KR_OP_COUNT],
    kr_onnx_reduction_translations[KR_OP_COUNT], kr_onnx_reshaping_translations[KR_OP_COUNT],
    kr_onnx_resize_translations[KR_OP_COUNT], kr_onnx_slicing_translations[KR_OP_COUNT],
    kr_onnx_source_translations[KR_OP_COUNT];

/* Gives names to ops and tensors, and makes equal constants one (names.c). */
void kr_onnx_assign_names(kr_out_model *model);

/* Makes the tensor, or a copy if it cannot be, the next output of the emitter's graph. */
kr_out_tensor *kr_onnx_yield(kr_emitter *e, kr_out_tensor *tensor);

/* ---- Checks that share their reasoning with a translation; see kr_op_support ---- */

const char *kr_onnx_check_coding(kr_builder *b, const kr_node *node);
const char *kr_onnx_check_resize(kr_builder *b, const kr_node *node);
const char *kr_onnx_check_window(kr_builder *b, const kr_node *node);
const char *kr_onnx_check_wrapping(kr_builder *b, const kr_node *node);

bool kr_onnx_is_global_pool(kr_builder *b, const kr_node *node);

#endif
