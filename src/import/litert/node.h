/* What the function that imports an operator sees of it.
 *
 * A quantized tensor's value is its codes. An operator computes on the reals that they stand for,
 * and its result is quantized again if its tensor says so. */
#ifndef KR_IMPORT_LITERT_NODE_H
#define KR_IMPORT_LITERT_NODE_H

#include "formulas/operands.h"
#include "import/litert/model.h"

typedef struct kr_lite_node kr_lite_node;

/* Returns the first output; or NULL, if it has set the outputs itself. */
typedef kr_value *kr_lite_importer(kr_builder *b, kr_lite_node *node);

typedef enum kr_lite_traits {
    /* Its kernel takes codes as they are, whatever the scales of its inputs: they count as having
     * the output's. */
    KR_KEEPS_CODES = 1,

    /* It only moves the elements of its first input, so it can do so for each part of a complex. */
    KR_MOVES = KR_KEEPS_CODES | 2,

    KR_TAKES_COMPLEX = 4,
} kr_lite_traits;

typedef struct kr_lite_op {
    int code;
    kr_lite_importer *import; /* NULL ends a table */
    int variant;              /* for a function that serves several operators */
    unsigned traits;
    const char *custom; /* the name of a custom operator */
} kr_lite_op;

#define KR_LITE_OP(name, ...) {KR_TFL_CODE_##name, __VA_ARGS__}

struct kr_lite_node {
    kr_builder *builder;
    kr_flow_scope *scope;
    const kr_flow_node *flow;
    const kr_lite_operator *op;
    const kr_lite_op *row;
    int part; /* of a complex tensor that is being moved */
};

/* ---- Tensors (node.c). Those that take an index fail if that tensor is missing. ---- */

bool kr_lite_has_input(const kr_lite_node *node, int index);
const kr_lite_tensor *kr_lite_input_declaration(const kr_lite_node *node, int index);
const kr_flow_tensor *kr_lite_output_tensor(const kr_lite_node *node, int index);

static inline kr_dtype kr_lite_output_dtype(const kr_lite_node *node, int index)
{
    return kr_lite_output_tensor(node, index)->spec.dtype;
}

/* As it is stored. */
kr_value *kr_lite_raw_input(const kr_lite_node *node, int index);

/* As reals, if it is quantized. */
kr_value *kr_lite_input(const kr_lite_node *node, int index);

/* The same, or NULL if it is left out or has no elements. */
kr_value *kr_lite_optional_input(const kr_lite_node *node, int index);

/* As int32 or int64. */
kr_value *kr_lite_indices(const kr_lite_node *node, int index);

/* An integer input, as dimensions. */
kr_shape kr_lite_sizes(const kr_lite_node *node, int index);

/* An input with two amounts, not negative, for each of `count` axes. */
typedef struct kr_lite_margins {
    kr_shape before, after;
} kr_lite_margins;
kr_lite_margins kr_lite_read_margins(const kr_lite_node *node, int index, int count);

/* An input that is a constant axis, or a list of them. A negative one counts from the end. */
int kr_lite_axis_input(const kr_lite_node *node, int index, int rank);
kr_axes kr_lite_axes_input(const kr_lite_node *node, int index, int rank);
int kr_lite_axis(kr_builder *b, int64_t axis, int rank);

/* Quantizes the value if the tensor is quantized. Fails if it then has another type. */
void kr_lite_set_output(const kr_lite_node *node, int index, kr_value *value);

/* For the data of a layer: XNNPACK fails on one that is empty, or gives a wrong shape. */
void kr_lite_assume_filled(kr_builder *b, const kr_value *x);

/* ---- Options (node.c), by the ids of their fields ---- */

int kr_lite_int(const kr_lite_node *node, int field, int absent);
int kr_lite_byte(const kr_lite_node *node, int field); /* an enum or a bool */
float kr_lite_float(const kr_lite_node *node, int field);
kr_shape kr_lite_list(const kr_lite_node *node, int field, kr_dtype dtype);

/* Applies the fused activation that the field names. */
kr_value *kr_lite_activate(const kr_lite_node *node, int field, kr_value *x);

/* ---- Quantized tensors (codes.c) ---- */

/* Both leave a tensor that is not quantized as it is. */
kr_value *kr_lite_dequantize(kr_builder *b, kr_value *codes, const kr_lite_tensor *declared);
kr_value *kr_lite_quantize(kr_builder *b, kr_value *reals, const kr_lite_tensor *declared,
                           kr_dtype dtype);

/* Weights for a kernel that has float data or results. */
kr_value *kr_lite_symmetric_reals(kr_builder *b, kr_value *codes, const kr_lite_tensor *declared);

/* The inputs of a layer, by their indices. A bias may be left out, and is then NULL. */
kr_value *kr_lite_weights(const kr_lite_node *node, int data, int weights);
kr_value *kr_lite_bias(const kr_lite_node *node, int data, int weights, int bias);

#endif
