/* A node as the code that imports an operator sees it. Every accessor fails with the cause if the
 * argument is missing, or of another kind. */
#ifndef KR_IMPORT_PYTORCH_NODE_H
#define KR_IMPORT_PYTORCH_NODE_H

#include "formulas/operands.h"
#include "import/pytorch/program.h"

typedef struct kr_aten_node kr_aten_node;

enum {
    /* Its results share the memory of its first argument: */
    KR_ATEN_VIEW = 1,       /* always */
    KR_ATEN_RESHAPE = 2,    /* if the strides allow it */
    KR_ATEN_CONVERSION = 4, /* if there is nothing to convert */

    /* It takes complex numbers: */
    KR_ATEN_LINEAR = 8,         /* by being imported for the real and then the imaginary parts */
    KR_ATEN_COMPLEX_AWARE = 16, /* by looking for them itself */

    KR_ATEN_WRAPPER = 32, /* it only sets a mode for its subgraph, which is read in its place */
};

typedef struct kr_aten_op {
    /* With spaces between; NULL ends a table. A name such as "add" serves every overload that has
     * no row of its own, and the in-place forms. Outside ATen it starts with the namespace. */
    const char *names;
    void (*import)(kr_builder *b, kr_aten_node *node);
    int variant; /* for operators that share an import function */
    unsigned traits;
    const char *limits; /* for the manual: the forms that are refused */
} kr_aten_op;

#define KR_ATEN_FAMILY(name) extern const kr_aten_op kr_aten_##name##_ops[];
#include "import/pytorch/ops/families.h"
#undef KR_ATEN_FAMILY

/* Where a view lies in its parent, which tells how to write it back. */
typedef struct kr_placement {
    enum { KR_ANYWHERE, KR_IN_ORDER, KR_TRANSPOSED, KR_IN_RUN } kind;
    kr_perm perm;
    int axis;
    kr_dim start, size;
} kr_placement;

struct kr_aten_node {
    kr_builder *b;
    kr_flow_scope *scope;
    const kr_flow_node *flow;
    const kr_aten_call *call;
    int variant;
    bool *is_asked; /* by argument */

    int output_count;
    const int *output_slots; /* for their types */
    kr_value **outputs;
    kr_placement placement; /* of the last output that was set */

    int part;             /* of complex numbers that it is imported for: 0, 1 or else -1 */
    kr_value *first_read; /* in place of the real one; or NULL */
};

/* ---- Arguments (node.c) ----
 *
 * One that the import function never asks about is refused, since it may change the meaning. */

typedef const kr_aten_argument *kr_aten_arg; /* NULL if it is None or left out */

kr_aten_arg kr_call_argument(const kr_aten_call *call, const char *name);
kr_aten_arg kr_aten_named(kr_aten_node *node, const char *name);

/* By position, which is sure only as long as no argument before it has a default. */
kr_aten_arg kr_aten_at(kr_aten_node *node, int position);

/* Of a list; anything else counts as a list of itself. */
int kr_aten_length(kr_aten_arg list);
kr_aten_arg kr_aten_item(kr_aten_arg list, int index);

/* A tensor, or a number as a scalar of bool, int64 or float64. */
kr_value *kr_aten_value(kr_aten_node *node, kr_aten_arg argument);
kr_value *kr_aten_input(kr_aten_node *node, int position);
kr_value *kr_aten_optional(kr_aten_node *node, const char *name); /* or NULL */
kr_values kr_aten_values(kr_aten_node *node, kr_aten_arg list);

/* The same, cast to the dtype of the first result. */
kr_value *kr_aten_operand(kr_aten_node *node, int position);
kr_value *kr_aten_optional_operand(kr_aten_node *node, const char *name);

/* What the program declares of a tensor; NULL for any other argument. */
const kr_flow_tensor *kr_aten_declared(const kr_aten_node *node, kr_aten_arg argument);
bool kr_aten_is_complex(const kr_aten_node *node, kr_aten_arg argument);

/* These must be known at conversion. */
int64_t kr_aten_int_of(kr_aten_node *node, kr_aten_arg argument);
double kr_aten_real_of(kr_aten_node *node, kr_aten_arg argument);
int64_t kr_aten_int(kr_aten_node *node, const char *name, int64_t fallback);
double kr_aten_real(kr_aten_node *node, const char *name, double fallback);
bool kr_aten_flag(kr_aten_node *node, const char *name);

/* The index of a string among the choices; if it is left out, 0. */
int kr_aten_choice(kr_aten_node *node, const char *name, const char *const *choices);

/* These may be computed. Static ones are held within +-2^60. */
kr_dim kr_aten_dim_of(kr_aten_node *node, kr_aten_arg argument);
kr_dim kr_aten_dim(kr_aten_node *node, const char *name, kr_dim fallback);
kr_shape kr_aten_sizes(kr_aten_node *node, kr_aten_arg list);

/* These count a negative axis from the end. As in PyTorch, a scalar has an axis 0. */
int kr_aten_wrap_axis(kr_aten_node *node, int64_t axis, int rank);
int kr_aten_axis(kr_aten_node *node, const char *name, int fallback, int rank);
kr_shape kr_aten_axis_list(kr_aten_node *node, kr_aten_arg list, int rank); /* refuses repeats */

/* ---- Results (node.c) ---- */

/* An output that is needed, and that the import function leaves unset, is refused. Each is cast to
 * its declared dtype, and must have its declared shape. */
bool kr_aten_wants(const kr_aten_node *node, int index);
void kr_aten_set_output(kr_aten_node *node, int index, kr_value *value); /* any index is fine */
void kr_aten_set(kr_aten_node *node, kr_value *value);

/* Those of the first. */
kr_dtype kr_aten_dtype(const kr_aten_node *node);
bool kr_aten_gives_complex(const kr_aten_node *node);

/* ---- promotion.c ---- */

/* The dtype in which PyTorch combines two operands. */
kr_dtype kr_aten_common_dtype(kr_aten_node *node, kr_aten_arg x, kr_aten_arg y);

/* ---- dispatch.c ---- */

/* The first argument, with `contents` written into the view of it that `view` makes. */
kr_value *kr_write_into_view(kr_aten_node *node, void (*view)(kr_builder *, kr_aten_node *),
                             kr_value *contents);

#endif
