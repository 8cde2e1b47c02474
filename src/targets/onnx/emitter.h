/* Translation of core graphs into ONNX nodes.
 *
 * Nodes that nothing uses are dropped in the end. So where ONNX has one op for several of the
 * core's, the last of them writes it, reading past the others. */
#ifndef KR_TARGETS_ONNX_EMITTER_H
#define KR_TARGETS_ONNX_EMITTER_H

#include "ir/build.h"
#include "targets/common/sizes.h"
#include "targets/onnx/model.h"

typedef struct kr_ox_emitter {
    kr_builder *builder; /* for its context and dimensions; nothing is built */
    kr_arena *arena;
    kr_ox_tensor **tensors;      /* by value id */
    kr_ox_tensors *size_holders; /* by their numbers in kr_sizes */
    kr_ox_graph *graph;
    const kr_table *upright; /* see matrices.c */
    kr_sizes sizes;
    kr_table lists;          /* the tensors that hold lists of dimensions */
    const kr_node *node;     /* being translated */
    kr_ox_tensor **operands; /* its tensors, some of which may be int64 in place of int32 */
} kr_ox_emitter;

#define KR_OX_LIST(...)                                                                            \
    ((kr_ox_tensors){(kr_ox_tensor *[]){__VA_ARGS__},                                              \
                     KR_COUNT_OF(((kr_ox_tensor *[]){__VA_ARGS__}))})

/* ---- Tensors (emitter.c). Making one adds no node, so the order does not matter. ---- */

kr_ox_tensor *kr_ox_new_tensor(kr_ox_emitter *e, kr_dtype dtype, kr_shape shape);
kr_ox_tensor *kr_ox_initializer(kr_ox_emitter *e, const kr_constant *data);
kr_ox_tensor *kr_ox_filled(kr_ox_emitter *e, kr_dtype dtype, kr_shape shape, double number);
kr_ox_tensor *kr_ox_scalar(kr_ox_emitter *e, kr_dtype dtype, double number);
kr_ox_tensor *kr_ox_ints(kr_ox_emitter *e, kr_shape shape, const int64_t *elements);
kr_ox_tensor *kr_ox_axes(kr_ox_emitter *e, kr_axes axes);

/* Of an operand of the current node or of an earlier one. */
kr_ox_tensor *kr_ox_tensor_of(kr_ox_emitter *e, const kr_value *value);

static inline kr_ox_tensor *kr_ox_widest(kr_ox_tensor *tensor)
{
    return tensor->wide ? tensor->wide : tensor;
}

/* ---- Matrices that are stored untransposed (matrices.c) ---- */

bool kr_ox_needs_gemm(kr_builder *b, const kr_node *dense); /* layers.c */
kr_table *kr_ox_find_upright_matrices(kr_builder *b);
bool kr_ox_is_upright(const kr_ox_emitter *e, const kr_value *matrix);

/* ---- Nodes (emitter.c) ---- */

kr_ox_node *kr_ox_add_node(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs);
kr_ox_tensor *kr_ox_add_output(kr_ox_emitter *e, kr_ox_node *node, kr_dtype dtype, kr_shape shape);

/* A node with one result. */
kr_ox_tensor *kr_ox_add(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs, kr_dtype dtype,
                        kr_shape shape);

/* The same, with the dtype of its first input and the shape of the current node's result. */
kr_ox_tensor *kr_ox_apply(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs);

/* These set an attribute of the node that was added last. */
void kr_ox_set(kr_ox_emitter *e, kr_ox_attribute attribute);
void kr_ox_set_int(kr_ox_emitter *e, const char *name, int64_t value);
void kr_ox_set_float(kr_ox_emitter *e, const char *name, double value);
void kr_ox_set_string(kr_ox_emitter *e, const char *name, const char *value);
void kr_ox_set_ints(kr_ox_emitter *e, const char *name, const int64_t *values, int count);

kr_ox_tensor *kr_ox_cast(kr_ox_emitter *e, kr_ox_tensor *x, kr_dtype dtype);

/* Says what holds a value. ONNX counts in int64 where the core does in int32; the cast between them
 * stays only if something needs it. */
void kr_ox_define(kr_ox_emitter *e, const kr_value *value, kr_ox_tensor *tensor);

/* The value's producer, if that is just this op, for one user: so that the two can be merged. */
const kr_node *kr_ox_mergeable(const kr_value *value, kr_op op);

/* ---- Dimensions, computed in the model if they are symbolic (sizes.c) ---- */

/* Each size is an int64 tensor of the shape [1]. */
extern const kr_size_arithmetic kr_ox_size_arithmetic;

kr_ox_tensor *kr_ox_sizes(kr_ox_emitter *e, kr_shape shape, const kr_dim *elements);
kr_ox_tensor *kr_ox_size_list(kr_ox_emitter *e, kr_shape list);

/* ---- Shared by several translations ---- */

kr_ox_tensor *kr_ox_reshape(kr_ox_emitter *e, kr_ox_tensor *x, kr_shape shape); /* reshaping.c */
kr_ox_tensor *kr_ox_transposed(kr_ox_emitter *e, const kr_value *value, kr_perm perm);
kr_ox_tensor *kr_ox_clamp(kr_ox_emitter *e, kr_ox_tensor *x, kr_bounds bounds); /* elementwise.c */
void kr_ox_set_reduction(kr_ox_emitter *e, kr_scatter_mode mode);               /* indexing.c */
kr_ox_tensor *kr_ox_reduce(kr_ox_emitter *e, const kr_node *node, bool keeps_axes);

/* Whether all that a reshape does is to remove these axes (reshaping.c). */
bool kr_ox_drops(const kr_node *reshape, kr_axes axes);

/* The Gather for a reshape that drops the one axis that a slice has cut; or NULL (slicing.c). */
kr_ox_tensor *kr_ox_pick(kr_ox_emitter *e, const kr_node *reshape);

/* A constant with its axes permuted: an initializer, or what decodes one (quantized.c). */
kr_ox_tensor *kr_ox_constant(kr_ox_emitter *e, const kr_constant *c, kr_perm perm);

/* The normalization that ends in this node, with its scale and bias; or NULL (norms.c). */
kr_ox_tensor *kr_ox_normalization(kr_ox_emitter *e, const kr_node *last);

/* ---- Translations ---- */

/* Returns what holds the node's first result, having defined any others. */
typedef kr_ox_tensor *kr_ox_translator(kr_ox_emitter *e, const kr_node *node);

typedef struct kr_ox_translation {
    kr_op op;
    kr_ox_translator *translate; /* NULL ends a table */
} kr_ox_translation;

extern const kr_ox_translation kr_ox_control_ops[], kr_ox_indexing_ops[], kr_ox_layer_ops[],
    kr_ox_reshaping_ops[], kr_ox_slicing_ops[], kr_ox_enlarging_ops[], kr_ox_norm_ops[],
    kr_ox_quantized_ops[], kr_ox_reduction_ops[], kr_ox_resize_ops[], kr_ox_source_ops[],
    kr_ox_composite_ops[];

/* For the ops that are in no table. */
kr_ox_translator kr_ox_elementwise;

/* Adds the nodes of a core graph to the emitter's graph, and returns its results (graphs.c). */
kr_ox_tensors kr_ox_inline(const kr_ox_emitter *outer, const kr_graph *graph,
                           kr_ox_tensor *const *arguments);

/* Makes the tensor, or a copy if it cannot be, the next output of the emitter's graph. */
kr_ox_tensor *kr_ox_yield(kr_ox_emitter *e, kr_ox_tensor *tensor);

/* ---- Checks that share their reasoning with a translation; see kr_op_support ---- */

const char *kr_ox_check_coding(kr_builder *b, const kr_node *node);
const char *kr_ox_check_normalize(kr_builder *b, const kr_node *node);
const char *kr_ox_check_resize(kr_builder *b, const kr_node *node);
const char *kr_ox_check_window(kr_builder *b, const kr_node *node);
const char *kr_ox_check_wrapping(kr_builder *b, const kr_node *node);

bool kr_ox_is_global_pool(kr_builder *b, const kr_node *node);

#endif
