/* Translating a core graph into an output graph.
 *
 * A translation only spells: a node becomes one op, or a few that the target needs to say the same.
 * Whatever changes the computation is a rule on the core graph, where --check sees it. */
#ifndef KR_TARGETS_COMMON_EMITTER_H
#define KR_TARGETS_COMMON_EMITTER_H

#include "ir/build.h"
#include "ir/schedule.h"
#include "targets/common/graph.h"

typedef struct kr_emitter kr_emitter;

/* Returns what holds the node's first result, having defined any others; or NULL, to leave the
 * result until kr_tensor_of asks the dialect for it. */
typedef kr_out_tensor *kr_translator(kr_emitter *e, const kr_node *node);

/* A row of a table by kr_op. Without a function, the node becomes one op of the type, with the
 * node's operands and result. */
typedef struct kr_translation {
    const char *type;
    kr_translator *translate;
    int code; /* for the function to read */
} kr_translation;

typedef enum kr_size_op {
    KR_SIZE_ADD,
    KR_SIZE_MUL,
    KR_SIZE_FLOOR_DIV,
    KR_SIZE_DIV, /* the same, of operands that are not negative, so that truncating will do */
    KR_SIZE_MIN,
    KR_SIZE_MAX,
} kr_size_op;

/* How a target computes dimensions while it runs. */
typedef struct kr_size_arithmetic {
    kr_dtype dtype;
    int rank;           /* of one size: a scalar, or a list of one */
    const char *narrow; /* if sizes must fit in 32 bits: the target's name, for the error */

    kr_out_tensor *(*read_axis)(kr_emitter *e, const kr_value *value, int axis);
    kr_out_tensor *(*read_scalar)(kr_emitter *e, const kr_value *value); /* an int32 */
    kr_out_tensor *(*combine)(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y);

    /* Of x, y, what to give if they are equal, and what otherwise. */
    kr_out_tensor *(*select)(kr_emitter *e, kr_out_tensor *const operands[4]);

    /* Lists of one size are concatenated. Scalars are stacked, and then so are the rows. */
    kr_out_tensor *(*join)(kr_emitter *e, kr_out_tensors parts, kr_shape shape);

    /* A way of the target's own to compute an expression, or NULL. May be NULL itself. */
    kr_out_tensor *(*spell)(kr_emitter *e, const kr_expr *expr);
} kr_size_arithmetic;

/* How a target spells the core graph. */
typedef struct kr_dialect {
    const kr_translation *const *tables; /* each by kr_op; NULL ends the list */
    const kr_size_arithmetic *sizes;
    const char *transpose; /* the type of op that reports count as one */
    kr_out_tensor *(*reshape)(kr_emitter *e, kr_out_tensor *x, kr_shape shape);

    /* These may be NULL. The first stands in for kr_translate_node, to do more around it. The
     * second makes a value that has no tensor yet, which by default is a constant, stored as it is.
     */
    kr_translator *translate_node;
    kr_out_tensor *(*materialize)(kr_emitter *e, const kr_value *value);
    bool (*does_work)(const kr_out_op *op); /* reports leave out the others */
} kr_dialect;

/* The translation of one graph. */
struct kr_emitter {
    kr_builder *builder; /* for its context and dimensions; nothing is built */
    kr_arena *arena;
    kr_out_model *model;
    kr_out_graph *graph;
    kr_out_tensor **tensors; /* by value id */

    const kr_node *node;       /* being translated */
    const kr_translation *row; /* its own */
    kr_out_tensor **operands;  /* its tensors, as kr_operand has found them or a dialect set them */
    kr_purpose purpose;

    kr_table sizes;          /* the tensors that hold dimensions, and lists of them */
    const kr_emitter *outer; /* whose sizes it can read too; or NULL */
};

/* ---- Graphs (emitter.c) ---- */

/* An emitter for the main graph of a new model. */
kr_emitter *kr_begin_model(kr_module *module, const kr_dialect *dialect);

/* One for a new graph, which sees nothing around it. */
kr_emitter *kr_begin_region(const kr_emitter *outer);

/* One that adds to the same graph and sees its sizes, but keeps those that it computes to itself.
 */
kr_emitter *kr_begin_scope(const kr_emitter *outer);

kr_out_tensor *kr_add_input(kr_emitter *e, kr_dtype dtype, kr_shape shape);
void kr_add_output(kr_emitter *e, kr_out_tensor *tensor);

/* Inputs for a graph's parameters, which the main graph's names go on, and then for sizes that are
 * bound outside it. Returns them all. */
kr_out_tensors kr_add_inputs(kr_emitter *e, const kr_graph *graph, kr_symbols sizes);

/* Translates the graph's nodes, given tensors for its parameters, and returns its results. The
 * current node is then its return. A failure is blamed on the node. */
kr_out_tensors kr_emit_graph(kr_emitter *e, const kr_graph *graph, kr_out_tensor *const *arguments);

/* By the node's row in the dialect's tables. */
kr_translator kr_translate_node;

/* ---- Tensors (emitter.c). Only the last three may add ops. ---- */

kr_out_tensor *kr_new_tensor(kr_emitter *e, kr_dtype dtype, kr_shape shape);
kr_out_tensor *kr_emit_constant(kr_emitter *e, const kr_constant *data);
kr_out_tensor *kr_emit_filled(kr_emitter *e, kr_dtype dtype, kr_shape shape, double number);
kr_out_tensor *kr_emit_scalar(kr_emitter *e, kr_dtype dtype, double number);
kr_out_tensor *kr_emit_axes(kr_emitter *e, kr_axes axes); /* in the dtype of sizes */

kr_out_tensor *kr_tensor_of(kr_emitter *e, const kr_value *value);
kr_out_tensor *kr_operand(kr_emitter *e, int index);
kr_out_tensors kr_operands(kr_emitter *e);

/* ---- Ops (emitter.c) ---- */

/* An op without results, and one more result for it. */
kr_out_op *kr_new_op(kr_emitter *e, const char *type, kr_out_tensors inputs);
kr_out_tensor *kr_add_result(kr_emitter *e, kr_out_op *op, kr_dtype dtype, kr_shape shape);

/* Gives the op the current node's results, and returns the first. */
kr_out_tensor *kr_define_results(kr_emitter *e, kr_out_op *op);

/* An op with one result: of the given type, or of its first input's dtype and the node's shape. */
kr_out_tensor *kr_emit(kr_emitter *e, const char *type, kr_out_tensors inputs, kr_dtype dtype,
                       kr_shape shape);
kr_out_tensor *kr_emit_like(kr_emitter *e, const char *type, kr_out_tensors inputs);

static inline kr_out_op *kr_last_op(const kr_emitter *e)
{
    return e->graph->ops.items[e->graph->ops.count - 1];
}

/* These give the last op an attribute. A list is copied, unless the whole attribute is given. */
void kr_set_attribute(kr_emitter *e, kr_out_attribute attribute);
void kr_set_int(kr_emitter *e, const char *name, int64_t number);
void kr_set_bool(kr_emitter *e, const char *name, bool truth);
void kr_set_real(kr_emitter *e, const char *name, double number);
void kr_set_text(kr_emitter *e, const char *name, const char *text);
void kr_set_ints(kr_emitter *e, const char *name, const int64_t *numbers, int count);

static inline void kr_require_version(kr_emitter *e, int version)
{
    e->model->version = (int)kr_max64(e->model->version, version);
}

/* ---- Dimensions, which the model computes if they are symbolic (size_arithmetic.c) ----
 *
 * Each is computed once. The schedule puts a value that is read before the node that needs it. */

kr_out_tensor *kr_emit_size(kr_emitter *e, kr_dim dim);
kr_out_tensor *kr_emit_sizes(kr_emitter *e, kr_shape shape, const kr_dim *elements);
kr_out_tensor *kr_emit_size_list(kr_emitter *e, kr_shape list);
kr_translator kr_translate_dims;

/* What holds these already, or NULL; and to note that something does. */
kr_out_tensor *kr_find_sizes(const kr_emitter *e, kr_shape shape, const kr_dim *elements);
void kr_provide_sizes(kr_emitter *e, const kr_dim *elements, kr_out_tensor *holder);

/* The shape with -1 for its one symbolic size, unless it has more or no elements to tell it by. */
kr_shape kr_with_size_implied(kr_shape shape);

/* How many dimensions at the start of a list are static. */
int64_t kr_static_run(const kr_dim *list, int64_t count);

#endif
