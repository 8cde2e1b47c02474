/* What the translations to TensorFlow share. They leave out attributes that have the right default,
 * and those that name dtypes or functions, which file/op_defs.c derives. */
#ifndef KR_TARGETS_SAVED_MODEL_TRANSLATE_H
#define KR_TARGETS_SAVED_MODEL_TRANSLATE_H

#include "targets/saved_model/saved_model.h"

extern const kr_translation kr_tf_elementwise[KR_OP_COUNT], kr_tf_layers[KR_OP_COUNT],
    kr_tf_indexing[KR_OP_COUNT], kr_tf_others[KR_OP_COUNT];
extern const kr_size_arithmetic kr_tf_size_arithmetic;

/* An op with the node's result, of its operands and one more (ops.c). */
kr_out_tensor *kr_tf_emit_with(kr_emitter *e, const char *type, kr_out_tensor *last);

/* A binary op whose second operand is a scalar (elementwise.c). */
kr_out_tensor *kr_tf_with_number(kr_emitter *e, const char *type, kr_out_tensor *x, double y);

/* ---- Sizes (sizes.c) ---- */

/* Only the symbols in a node's attributes are sure to be at hand. So any other size that it needs
 * must be read from a tensor that has it. */
void kr_tf_read_sizes(kr_emitter *e, kr_shape wanted, kr_out_tensor *source);

/* Likewise for a size that is a constant more than a multiple of one of the source's. */
void kr_tf_derive_size(kr_emitter *e, kr_dim wanted, kr_out_tensor *source, int axis,
                       int64_t factor);

/* The first reads sizes from `source`; the second from x, and may have nothing to do. */
kr_out_tensor *kr_tf_reshape_by(kr_emitter *e, kr_out_tensor *x, kr_shape shape,
                                kr_out_tensor *source);
kr_out_tensor *kr_tf_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape);

#endif
