/* What the translations of ops share. */
#ifndef KR_TARGETS_OPENVINO_EMITTER_H
#define KR_TARGETS_OPENVINO_EMITTER_H

#include "ir/build.h"
#include "targets/common/sizes.h"
#include "targets/openvino/model.h"

typedef struct kr_ov_emitter {
    kr_builder *builder; /* for questions only */
    kr_arena *arena;
    kr_ov_model *model;
    kr_ov_network *network;
    int *ports; /* by value id */
    const kr_node *node;
    kr_sizes sizes; /* each is an int64[1] */
} kr_ov_emitter;

/* ---- Layers (emitter.c) ---- */

static inline kr_ov_port *kr_ov_at(const kr_ov_emitter *e, int port)
{
    return &e->model->ports.items[port];
}

/* A layer without outputs, and one more output for it. */
kr_ov_layer *kr_ov_new_layer(kr_ov_emitter *e, const char *type, const char *data,
                             kr_ov_ports inputs);
int kr_ov_new_port(kr_ov_emitter *e, kr_ov_layer *layer, kr_dtype dtype, kr_shape shape);

/* These add a layer with one output: of the given type, of its first input's, and of the node's
 * result's. Each adds nothing else, so at most one may stand in a list of ports. */
int kr_ov_add(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs,
              kr_dtype dtype, kr_shape shape);
int kr_ov_apply(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs);
int kr_ov_finish(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs);

int kr_ov_port_of(kr_ov_emitter *e, const kr_value *value);
int kr_ov_input(kr_ov_emitter *e, int index);

int kr_ov_constant(kr_ov_emitter *e, const kr_constant *constant);
int kr_ov_scalar(kr_ov_emitter *e, kr_dtype dtype, double number);
int kr_ov_axes(kr_ov_emitter *e, kr_axes axes);

/* The operands broadcast, and the result has the shape that they give. */
int kr_ov_binary(kr_ov_emitter *e, const char *type, int x, int y);
int kr_ov_binary_scalar(kr_ov_emitter *e, const char *type, int x, double y);
int kr_ov_compare(kr_ov_emitter *e, const char *type, int x, int y);
int kr_ov_select(kr_ov_emitter *e, int condition, int then, int otherwise);
int kr_ov_convert(kr_ov_emitter *e, int x, kr_dtype dtype);

/* The same elements, from a layer that the plugin neither removes nor fuses with others. */
int kr_ov_fence(kr_ov_emitter *e, int x);

/* Whether the plugin would fuse the node wrongly with its users (fusions.c). */
bool kr_ov_needs_fence(kr_ov_emitter *e);

/* For example "1,2,3". */
const char *kr_ov_list_text(kr_ov_emitter *e, const int64_t *numbers, int count);
const char *kr_ov_real_text(kr_ov_emitter *e, double number); /* a finite one */

/* ---- Sizes (sizes.c) ---- */

extern const kr_size_callbacks kr_ov_size_arithmetic;

int kr_ov_sizes(kr_ov_emitter *e, const kr_dim *elements, int count); /* an int64 vector */
int kr_ov_size_list(kr_ov_emitter *e, kr_shape list);
int kr_ov_size_scalar(kr_ov_emitter *e, kr_dim size);
int kr_ov_reshape(kr_ov_emitter *e, int x, kr_shape shape);

/* ---- Translations, which return the port of the node's first result ---- */

typedef int kr_ov_translation(kr_ov_emitter *e);

kr_ov_translation kr_ov_emit_node;                                     /* ops.c */
kr_ov_translation kr_ov_emit_elementwise;                              /* elementwise.c */
kr_ov_translation kr_ov_emit_conv, kr_ov_emit_pool, kr_ov_emit_resize; /* windows.c */
kr_ov_translation kr_ov_emit_quantize, kr_ov_emit_dequantize;          /* quantized.c */
kr_ov_translation kr_ov_emit_if, kr_ov_emit_while;                     /* networks.c */
kr_ov_translation kr_ov_emit_composite;                                /* composites.c */
kr_ov_translation kr_ov_emit_sequence;                                 /* sequences.c */

extern const kr_op_support kr_ov_composites[KR_COMPOSITE_COUNT];
const char *kr_ov_check_sequence(kr_builder *b, const kr_node *node);

/* For finite bounds, or those of ReLU (elementwise.c). */
int kr_ov_clamp(kr_ov_emitter *e, int x, kr_bounds bounds);

/* For a reshape that ends a pixel shuffle; any other gives 0 (shuffles.c). */
int kr_ov_try_depth_to_space(kr_ov_emitter *e);

/* Whether Interpolate reads the positions that the node does. */
bool kr_ov_can_interpolate(kr_dims *dims, const kr_node *node);

/* Adds a layer's bias to y, along the axis (weights.c). */
int kr_ov_add_bias(kr_ov_emitter *e, int y, int axis);

/* A value in a shape of as many elements. A constant needs no layer for that. */
int kr_ov_shaped(kr_ov_emitter *e, const kr_value *value, kr_shape shape);

/* A constant in a shape of as many elements, decompressed if it is coded (weights.c). */
int kr_ov_weights(kr_ov_emitter *e, const kr_constant *constant, kr_shape shape);

#endif
