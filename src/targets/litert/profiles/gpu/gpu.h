/* LiteRT's GPU delegate, with its OpenCL kernels.
 *
 * It reads every tensor as [batch, height, width, channels], and lower ranks as B, BC and BWC.
 * Besides the operators that it leaves to the CPU, there are forms on which it fails as a whole,
 * and others that it takes and misreads. What the graph can say of this is declared in gpu.c. The
 * rest is about how the file spells an operator, which the builder and the rules would only undo;
 * so the translated model is respelled. */
#ifndef KR_TARGETS_LITERT_PROFILES_GPU_GPU_H
#define KR_TARGETS_LITERT_PROFILES_GPU_GPU_H

#include "targets/litert/emitter.h"
#include "targets/litert/profiles/profile.h"

enum { KR_GPU_RANK = 4 };

extern const kr_lowering kr_gpu_lowerings[];

void kr_gpu_adapt(kr_tfl_model *model);
const char *kr_gpu_audit(kr_tfl_site site);

/* Why the delegate cannot hold a tensor of this shape, or NULL. It completes "the tensor ...". */
const char *kr_gpu_shape_fault(const kr_tfl_tensor *tensor);

/* ---- Each adds what stands for one operator (elementwise.c, layers.c, moves.c) ---- */

typedef void kr_gpu_speller(kr_tfl_emitter *e, const kr_tfl_operator *op);

kr_gpu_speller kr_gpu_spell_binary, kr_gpu_spell_prelu, kr_gpu_spell_select, kr_gpu_spell_cast,
    kr_gpu_spell_on_channels, kr_gpu_spell_dense, kr_gpu_spell_matmul, kr_gpu_spell_conv_transpose,
    kr_gpu_spell_broadcast, kr_gpu_spell_concat, kr_gpu_spell_slice, kr_gpu_spell_pad,
    kr_gpu_spell_gather;

/* Gives `to` the elements of `from`. A constant stays one, unless it is to be an output. */
void kr_gpu_spell_reshape(kr_tfl_emitter *e, int from, int to);

/* The same for truth values. */
void kr_gpu_reshape_truths(kr_tfl_emitter *e, int from, int to);

/* The delegate lets a comparison have one reader, which selects floats. */
void kr_gpu_spell_comparison(kr_tfl_emitter *e, const kr_tfl_operator *op, bool has_such_reader);

/* ---- Tensors (tensors.c). These add no operator for a constant, and it stays one. ---- */

static inline kr_shape kr_gpu_shape(const kr_tfl_emitter *e, int tensor)
{
    return kr_tfl_at(e, tensor)->shape;
}

static inline bool kr_gpu_is_constant(const kr_tfl_emitter *e, int tensor)
{
    return kr_tfl_at(e, tensor)->data != NULL;
}

/* Whether two computed tensors have one encoding, or none. */
bool kr_gpu_same_codes(const kr_tfl_tensor *a, const kr_tfl_tensor *b);

bool kr_gpu_is_output(const kr_tfl_emitter *e, int tensor);

/* With leading axes of size `filler`, up to rank 4. */
kr_shape kr_gpu_four(kr_shape shape, kr_dim filler);

/* [all before the axis, the axis, all after it]. */
kr_shape kr_gpu_around(kr_shape shape, int axis);

int kr_gpu_reshaped(kr_tfl_emitter *e, int tensor, kr_shape shape);
int kr_gpu_lifted(kr_tfl_emitter *e, int tensor); /* to rank 4 */

/* Broadcast to a shape of its own rank. */
int kr_gpu_expanded(kr_tfl_emitter *e, int tensor, kr_shape shape);

/* ---- Operators (tensors.c) ---- */

int kr_gpu_copy(kr_tfl_emitter *e, int tensor);
int kr_gpu_transposed(kr_tfl_emitter *e, int matrices);
int kr_gpu_slice(kr_tfl_emitter *e, int tensor, kr_shape start, kr_shape size);
int kr_gpu_concat(kr_tfl_emitter *e, kr_tfl_indices parts, int axis);

/* The same values in a tensor that is not constant. */
int kr_gpu_computed(kr_tfl_emitter *e, int tensor);

/* The reals for which a constant's codes stand. */
const kr_constant *kr_gpu_decoded(kr_tfl_emitter *e, int tensor);

/* Adds the operator with other operands and a result of this shape, reshaped to its own. */
void kr_gpu_finish(kr_tfl_emitter *e, const kr_tfl_operator *op, kr_tfl_indices inputs,
                   kr_shape shape);

/* ---- The respelled subgraph (tidy.c) ---- */

/* Leaves it with none. */
kr_tfl_operators kr_gpu_take_operators(kr_tfl_emitter *e);

void kr_gpu_tidy(kr_tfl_emitter *e);

#endif
