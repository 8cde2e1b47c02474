/* An ONNX node as the code that imports an operator sees it. Every accessor fails with the cause
 * if the node lacks what is asked for, or has it in another kind. */
#ifndef KR_IMPORT_ONNX_NODE_H
#define KR_IMPORT_ONNX_NODE_H

#include "formulas/operands.h"
#include "import/import.h"

typedef struct kr_onnx_node kr_onnx_node;

typedef struct kr_onnx_op {
    const char *name; /* NULL ends a table; outside the default domain, "domain.Name" */
    void (*import)(kr_builder *b, kr_onnx_node *node); /* NULL for an operator that is refused */
    int variant; /* for operators that share an import function; often a kr_op or a composite */
    const char *limits; /* for the manual and the refusal: the forms that are refused, and why */
    int since;          /* the first opset that is read, if an earlier one has another form */
} kr_onnx_op;

#define KR_ONNX_FAMILY(name) extern const kr_onnx_op kr_onnx_##name##_ops[];
#include "import/onnx/ops/families.h"
#undef KR_ONNX_FAMILY

int kr_onnx_opset(const kr_onnx_node *node); /* of the node's domain */
const kr_onnx_op *kr_onnx_operator(const kr_onnx_node *node);
int kr_onnx_variant(const kr_onnx_node *node);
const kr_import_options *kr_onnx_options(const kr_onnx_node *node);

/* ---- Inputs and outputs ---- */

/* An input after the last one that the import function asks for is refused. */
int kr_onnx_input_count(const kr_onnx_node *node);
kr_value *kr_onnx_input(kr_onnx_node *node, int index);
kr_value *kr_onnx_optional_input(kr_onnx_node *node, int index); /* NULL if omitted */

/* What the neighbouring nodes are, for operators that quantizers write in a fixed sequence. */
bool kr_onnx_comes_from(const kr_onnx_node *node, int input, const char *op);
bool kr_onnx_is_only_cast_to_float(const kr_onnx_node *node, int output);

/* Also stores an integer attribute of that reader, if it has it. */
bool kr_onnx_is_only_read_by(const kr_onnx_node *node, int output, const char *op,
                             const char *attribute, int64_t *value);

/* An output that something reads, and that the import function leaves unset, is refused. */
int kr_onnx_output_count(const kr_onnx_node *node);
bool kr_onnx_wants_output(const kr_onnx_node *node, int index);
void kr_onnx_set_output(kr_onnx_node *node, int index, kr_value *value); /* any index is fine */

/* Gives the model one more output, after its own: OUTPUT_SUFFIX, where OUTPUT is the node's first.
 * The value must be of the main graph. */
void kr_onnx_add_model_output(kr_onnx_node *node, const char *suffix, kr_value *value);

/* ---- Attributes ----
 *
 * An attribute that the import function never asks about is ignored with a notice in the default
 * domain, and refused in the others. kr_onnx_has counts as asking. */

typedef struct kr_onnx_ints {
    int count;
    const int64_t *items;
} kr_onnx_ints;

typedef struct kr_onnx_floats {
    int count;
    const float *items;
} kr_onnx_floats;

typedef struct kr_onnx_strings {
    int count;
    const char *const *items;
} kr_onnx_strings;

const struct kr_proto_attribute *kr_onnx_any_attribute(kr_onnx_node *node, const char *name);
bool kr_onnx_has(kr_onnx_node *node, const char *name);
int64_t kr_onnx_int(kr_onnx_node *node, const char *name, int64_t fallback);
int64_t kr_onnx_required_int(kr_onnx_node *node, const char *name);
float kr_onnx_float(kr_onnx_node *node, const char *name, float fallback);
const char *kr_onnx_string(kr_onnx_node *node, const char *name, const char *fallback);
kr_dtype kr_onnx_dtype(kr_onnx_node *node, const char *name, kr_dtype fallback);
const kr_constant *kr_onnx_tensor(kr_onnx_node *node, const char *name); /* NULL if absent */

/* These are empty if absent. */
kr_onnx_ints kr_onnx_int_list(kr_onnx_node *node, const char *name);
kr_onnx_floats kr_onnx_float_list(kr_onnx_node *node, const char *name);
kr_onnx_strings kr_onnx_string_list(kr_onnx_node *node, const char *name);

/* The index of a string attribute among the choices; if absent, 0. */
int kr_onnx_choice(kr_onnx_node *node, const char *name, const char *const *choices);

/* ---- Axes and sizes ---- */

/* Checks an axis from -rank to rank - 1, and makes it non-negative. */
int kr_onnx_axis(kr_builder *b, int64_t axis, int rank);
kr_axes kr_onnx_axes(kr_builder *b, kr_onnx_ints axes, int rank); /* refuses repeats */

/* The elements of an integer tensor that must be constant. `what` names it in the refusal. */
kr_onnx_ints kr_onnx_constant_ints(kr_builder *b, const kr_value *value, const char *what);

#endif
