/* What the parts of the StableHLO writer share. Ops are written in MLIR's generic syntax, which is
 * the same for all of them and changes least between versions. */
#ifndef KR_TARGETS_STABLEHLO_EMITTER_H
#define KR_TARGETS_STABLEHLO_EMITTER_H

#include "ir/build.h"
#include "passes/target.h"
#include "targets/common/sizes.h"

/* A value of the written program. Its shape is static. */
typedef struct kr_hlo_value {
    int number;
    kr_dtype dtype;
    kr_shape shape;
} kr_hlo_value;

typedef struct kr_hlo_values {
    int count;
    kr_hlo_value *items;
} kr_hlo_values;

#define KR_HLO_LIST(...)                                                                           \
    ((kr_hlo_values){KR_COUNT_OF(((kr_hlo_value[]){__VA_ARGS__})), (kr_hlo_value[]){__VA_ARGS__}})

/* A constant whose hex digits belong at some place in the text. */
typedef struct kr_hlo_gap {
    size_t place;
    const kr_constant *constant;
} kr_hlo_gap;

typedef struct kr_hlo_emitter {
    kr_module *module;
    kr_arena *arena;

    /* The file is the head, with its gaps filled, and then the body. The head ends with the
     * constants, so that every region can use them. */
    kr_text head, body;
    KR_LIST(kr_hlo_gap) gaps;
    kr_table constants;

    int *numbers; /* by the id of a kr_value */
    int number_count;
    int depth;           /* of regions */
    const kr_node *node; /* being translated */
    kr_sizes *sizes;     /* of its graph */
    kr_written written;
} kr_hlo_emitter;

/* ---- Text (syntax.c) ---- */

void kr_hlo_print_type(kr_text *text, kr_dtype dtype, kr_shape shape);
void kr_hlo_print_string(kr_text *text, const char *string);

/* For example "1, 2, 3". */
const char *kr_hlo_axes(kr_hlo_emitter *e, kr_axes axes);

/* "array<i64: 1, 2, 3>" */
const char *kr_hlo_array(kr_hlo_emitter *e, kr_shape numbers);
kr_shape kr_hlo_list_axes(kr_axes axes);

/* A value of this type, with a number of its own. */
kr_hlo_value kr_hlo_new(kr_hlo_emitter *e, kr_dtype dtype, kr_shape shape);

/* An op with one result and no region. `attributes` may be NULL. */
kr_hlo_value kr_hlo_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands, kr_dtype dtype,
                       kr_shape shape, const char *attributes);

/* Any op: begin it, begin and end each of its regions, and end it. */
typedef struct kr_hlo_operation {
    const char *name;
    kr_hlo_values operands, results;
    const char *attributes;
    int region_count; /* so far */
} kr_hlo_operation;

void kr_hlo_begin(kr_hlo_emitter *e, const kr_hlo_operation *op);
void kr_hlo_begin_region(kr_hlo_emitter *e, kr_hlo_operation *op, kr_hlo_values parameters);
void kr_hlo_end_region(kr_hlo_emitter *e, kr_hlo_values results);
void kr_hlo_end(kr_hlo_emitter *e, const kr_hlo_operation *op);

void kr_hlo_return(kr_hlo_emitter *e, const char *dialect, kr_hlo_values results);

/* ---- Constants (constants.c), each written once ---- */

kr_hlo_value kr_hlo_constant(kr_hlo_emitter *e, const kr_constant *c);
kr_hlo_value kr_hlo_scalar(kr_hlo_emitter *e, kr_dtype dtype, double number);
kr_hlo_value kr_hlo_integer(kr_hlo_emitter *e, kr_dtype dtype, int64_t number);

/* Returns the file's size. */
int64_t kr_hlo_write_file(const kr_hlo_emitter *e, const char *path);

/* ---- Graphs (graphs.c) ---- */

void kr_hlo_translate(kr_hlo_emitter *e);
kr_hlo_value kr_hlo_value_of(kr_hlo_emitter *e, const kr_value *value);

static inline kr_hlo_value kr_hlo_input(kr_hlo_emitter *e, int index)
{
    return kr_hlo_value_of(e, e->node->inputs[index]);
}

/* ---- Dimensions that are computed (sizes.c) ---- */

extern const kr_size_callbacks kr_hlo_size_arithmetic;

kr_hlo_value kr_hlo_size(kr_hlo_emitter *e, kr_dim dim); /* an int64 scalar */

/* ---- Steps that translations share (elementwise.c, movement.c, reductions.c) ----
 *
 * Where there are several operands, they broadcast: each is a scalar or has the result's rank. */

kr_hlo_value kr_hlo_binary(kr_hlo_emitter *e, const char *name, kr_hlo_value x, kr_hlo_value y);
kr_hlo_value kr_hlo_compare(kr_hlo_emitter *e, const char *direction, kr_hlo_value x,
                            kr_hlo_value y);
kr_hlo_value kr_hlo_select(kr_hlo_emitter *e, kr_hlo_value condition, kr_hlo_value then,
                           kr_hlo_value otherwise);
kr_hlo_value kr_hlo_convert(kr_hlo_emitter *e, kr_hlo_value x, kr_dtype dtype);

kr_hlo_value kr_hlo_reshape(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape);
kr_hlo_value kr_hlo_iota(kr_hlo_emitter *e, kr_shape shape, int axis);
kr_hlo_value kr_hlo_reverse(kr_hlo_emitter *e, kr_hlo_value x, kr_axes axes);
kr_hlo_value kr_hlo_concat(kr_hlo_emitter *e, kr_hlo_values parts, int axis, kr_shape shape);
kr_hlo_value kr_hlo_slice(kr_hlo_emitter *e, kr_hlo_value x, kr_shape start, kr_shape size,
                          kr_shape step);

/* The axes of x become `axes` of the result, or its last ones. */
kr_hlo_value kr_hlo_spread(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape, kr_axes axes);
kr_hlo_value kr_hlo_broadcast(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape);

/* An op whose region combines two scalars in the given way. */
kr_hlo_value kr_hlo_combining_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands,
                                 kr_shape shape, const char *attributes, kr_scatter_mode mode);

/* ---- Translations of e->node. Each returns the first result, and notes any others. ---- */

typedef kr_hlo_value kr_hlo_translation(kr_hlo_emitter *e);

kr_hlo_translation kr_hlo_emit_unary, kr_hlo_emit_binary, kr_hlo_emit_divide, kr_hlo_emit_power,
    kr_hlo_emit_compare, kr_hlo_emit_select, kr_hlo_emit_cast, kr_hlo_emit_bitcast;
kr_hlo_translation kr_hlo_emit_reduce, kr_hlo_emit_arg_reduce, kr_hlo_emit_top_k;
kr_hlo_translation kr_hlo_emit_matmul, kr_hlo_emit_conv, kr_hlo_emit_pool;
kr_hlo_translation kr_hlo_emit_dims, kr_hlo_emit_iota, kr_hlo_emit_reshape, kr_hlo_emit_transpose,
    kr_hlo_emit_broadcast, kr_hlo_emit_reverse, kr_hlo_emit_slice, kr_hlo_emit_concat,
    kr_hlo_emit_pad, kr_hlo_emit_gather, kr_hlo_emit_gather_nd, kr_hlo_emit_scatter_nd;

#endif
