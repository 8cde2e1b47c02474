/* Translation of one core graph into one LiteRT subgraph. */
#ifndef KR_TARGETS_LITERT_EMITTER_H
#define KR_TARGETS_LITERT_EMITTER_H

#include "ir/build.h"
#include "ir/encoding.h"
#include "targets/common/sizes.h"
#include "targets/litert/model.h"

typedef struct kr_tfl_emitter {
    kr_builder *builder; /* for its context and dimensions; nothing is built */
    kr_arena *arena;
    kr_tfl_model *model;
    kr_tfl_subgraph *subgraph;
    int *tensors;    /* by value id: the tensor's index plus one */
    bool *is_output; /* by value id */
    kr_sizes sizes;
    kr_table lists;          /* the tensors that hold lists of dimensions */
    const kr_node *node;     /* being translated */
    kr_tfl_indices operands; /* its tensors */
    kr_encoding *labels;     /* by value id, or NULL for none at all */
} kr_tfl_emitter;

#define KR_TFL_LIST(...)                                                                           \
    ((kr_tfl_indices){(int32_t[]){__VA_ARGS__}, KR_COUNT_OF(((int32_t[]){__VA_ARGS__}))})
#define KR_TFL_OPTIONS(...) (&(kr_fb_table){{__VA_ARGS__}})

/* ---- Tensors and operators (emitter.c) ---- */

int kr_tfl_new_tensor(kr_tfl_emitter *e, kr_dtype dtype, kr_shape shape);
int kr_tfl_constant(kr_tfl_emitter *e, const kr_constant *data);
int kr_tfl_tensor_like(kr_tfl_emitter *e, int tensor, kr_shape shape);

/* Reals are dequantized when they are first asked for, so never if only their codes are read. */
int kr_tfl_tensor_of(kr_tfl_emitter *e, const kr_value *value);

/* Valid until the next tensor is made. */
static inline kr_tfl_tensor *kr_tfl_at(const kr_tfl_emitter *e, int tensor)
{
    return &e->subgraph->tensors.items[tensor];
}

/* The tensor of one of the current node's operands. All have one by now, so this adds nothing. */
int kr_tfl_input(kr_tfl_emitter *e, int index);

/* Adds an operator; `options` may be NULL. */
void kr_tfl_add(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_tfl_indices inputs,
                kr_tfl_indices outputs, const kr_fb_table *options);

/* The same, for the operator that makes the current node's results. */
void kr_tfl_finish(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_tfl_indices inputs,
                   const kr_fb_table *options);

/* Reshapes one tensor to the shape that the other has. */
void kr_tfl_reshape(kr_tfl_emitter *e, int from, int to);

/* ---- Dimensions, computed in the model if they are symbolic (sizes.c) ---- */

/* An int32 tensor of the given shape. */
int kr_tfl_sizes(kr_tfl_emitter *e, kr_shape shape, const kr_dim *elements);
int kr_tfl_size_list(kr_tfl_emitter *e, kr_shape list);

/* Each size is a tensor of the shape [1]. */
extern const kr_size_callbacks kr_tfl_size_arithmetic;

/* ---- The encodings on integer tensors (labels.c) ---- */

void kr_tfl_choose_labels(kr_tfl_emitter *e, const kr_graph *graph, kr_nodes order);
kr_encoding kr_tfl_label_of(const kr_tfl_emitter *e, const kr_value *value);
kr_encoding kr_tfl_output_label(const kr_tfl_emitter *e, const kr_value *value);

/* Puts the label, if it is one, on a new tensor, and returns that. */
int kr_tfl_label(kr_tfl_emitter *e, int tensor, kr_encoding label);

/* The value's tensor, or an alias of it, with just this label or none. */
int kr_tfl_labelled(kr_tfl_emitter *e, const kr_value *value, kr_encoding label);

/* ---- Coded constants (weights.c) ---- */

/* As operands of integer and hybrid kernels. */
int kr_tfl_codes(kr_tfl_emitter *e, const kr_value *constant);
int kr_tfl_bias(kr_tfl_emitter *e, const kr_value *constant, kr_encoding data, int weights);
int kr_tfl_hybrid_weights(kr_tfl_emitter *e, const kr_value *constant);

/* Any constant in its own dtype, though the file holds its codes if it can. */
int kr_tfl_decoded(kr_tfl_emitter *e, const kr_constant *constant);

/* ---- The current node (quantized.c, saturation.c, ops.c, subgraphs.c) ---- */

/* Finds its operands and results, and then emits it. */
void kr_tfl_translate_node(kr_tfl_emitter *e);
int kr_tfl_dequantized(kr_tfl_emitter *e, const kr_node *dequantize);

/* The operand's tensor, clamped first if QUANTIZE might wrap on it. */
int kr_tfl_quantizable_reals(kr_tfl_emitter *e, const kr_node *quantize);

void kr_tfl_emit_node(kr_tfl_emitter *e);
void kr_tfl_emit_control(kr_tfl_emitter *e);

enum { KR_TFL_PADDING_SAME, KR_TFL_PADDING_VALID };
int kr_tfl_activation_code(const kr_bounds *activation);

/* ---- The finished subgraph (aliases.c, names.c) ---- */

void kr_tfl_protect_aliases(kr_tfl_emitter *e);
void kr_tfl_name_source_tensors(kr_tfl_emitter *e, kr_nodes order);

#endif
