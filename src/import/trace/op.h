/* The ops of the tensor API. A row of a table declares each: its parameters, its dtypes and its
 * lowering. That row drives the check, the manual and the tests. */
#ifndef KR_IMPORT_TRACE_OP_H
#define KR_IMPORT_TRACE_OP_H

#include "ir/ops/rules.h"
#include "kerf/tensor.h"

#define KR_TRACE_FLOATS (KR_ONLY(KR_F32) | KR_ONLY(KR_F16) | KR_ONLY(KR_BF16))
#define KR_TRACE_BYTES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8))
#define KR_TRACE_WIDE (KR_TRACE_FLOATS | KR_INDICES) /* enough to hold a sum */
#define KR_TRACE_NUMBERS (KR_TRACE_WIDE | KR_TRACE_BYTES)
#define KR_TRACE_ALL (KR_TRACE_NUMBERS | KR_ONLY(KR_BOOL))

typedef enum kr_role {
    KR_PLAIN,      /* the lowering reads and checks it */
    KR_DATA,       /* tensors of the op's one dtype, or numbers, which take that */
    KR_DTYPE_NAME, /* names that dtype */
} kr_role;

typedef struct kr_op_parameter {
    const char *name; /* NULL ends a list */
    kr_role role;
    const char *fallback; /* what omitting it means, for the manual; NULL if it is required */
} kr_op_parameter;

#define KR_PARAMETERS(...) ((const kr_op_parameter[]){__VA_ARGS__, {0}})

/* One lowering of one record. */
typedef struct kr_op_call {
    struct kr_lowerer *lowerer;
    const struct kr_tensor_op *op;
    const kr_argument *arguments;
    kr_dtype dtype;
    kr_values results; /* set by an op that has several, which then returns NULL */
} kr_op_call;

typedef struct kr_tensor_op {
    const char *name; /* NULL ends a table */
    kr_value *(*lower)(kr_builder *b, kr_op_call *call);
    int variant; /* for ops that share a lowering; often a kr_op */
    kr_dtypes dtypes;
    const kr_op_parameter *parameters;
    const char *summary;
} kr_tensor_op;

extern const kr_tensor_op kr_source_ops[], kr_elementwise_ops[], kr_reduction_ops[],
    kr_reshaping_ops[], kr_indexing_ops[], kr_layer_ops[], kr_call_ops[];

/* ---- signature.c ---- */

extern const kr_tensor_op *const kr_tensor_op_tables[]; /* ends with NULL */

const kr_tensor_op *kr_find_tensor_op(kr_context *ctx, const char *name);
int kr_parameter_count(const kr_tensor_op *op);

/* Checks the arguments against the declaration, and returns the op's one dtype. */
kr_dtype kr_check_signature(kr_context *ctx, const kr_tensor_op *op, const kr_argument *arguments);

kr_dtype kr_dtype_named(kr_context *ctx, const char *name);
const char *kr_dtypes_text(kr_arena *arena, kr_dtypes dtypes);

/* ---- ops/elementwise.c ---- */

/* Of integers. A quotient of sizes is still a size. */
kr_value *kr_floor_divide(kr_builder *b, kr_value *x, kr_value *y);

/* ---- arguments.c. A reader fails, naming the parameter, on an argument of another kind. ---- */

static inline bool kr_fits_size(int64_t integer)
{
    return integer >= -KR_MAX_SIZE && integer <= KR_MAX_SIZE;
}

typedef struct kr_given {
    kr_op_call *call;
    const char *name;
    kr_argument value;
} kr_given;

kr_given kr_given_at(kr_op_call *call, int index);

static inline bool kr_is_omitted(kr_given given)
{
    return given.value.kind == KR_ARGUMENT_NONE;
}

/* A lone value counts as a list of one, and an omitted one as empty. */
int kr_given_count(kr_given given);
kr_given kr_given_item(kr_given given, int index);
kr_given kr_required_item(kr_given given, int index);

_Noreturn void kr_refuse_given(kr_given given, const char *wanted);

/* A tensor, or a number as a scalar of the op's dtype. */
kr_value *kr_data(kr_op_call *call, int index);
kr_value *kr_given_data(kr_given given);
kr_value *kr_given_tensor(kr_given given, kr_dtypes dtypes);

bool kr_given_flag(kr_given given);
int64_t kr_given_integer(kr_given given, int64_t fallback);
double kr_given_real(kr_given given, double fallback);
kr_dtype kr_given_dtype(kr_given given, kr_dtypes dtypes);
int kr_given_choice(kr_given given, const char *const *choices); /* 0 if omitted */

/* An integer, or an integer tensor of one element: as a scalar, as a size, and a list of those. */
kr_value *kr_given_whole(kr_given given);
kr_dim kr_given_size(kr_given given);
kr_shape kr_given_sizes(kr_given given);

/* Likewise a place along an axis. All that lie far beyond one end mean the same, so it saturates.
 */
kr_dim kr_given_bound(kr_given given, kr_dim fallback);

/* An amount before and after each of `count` axes; none is negative. If omitted, all are 0. */
void kr_given_pairs(kr_given given, int count, kr_shape *before, kr_shape *after);

/* Negative ones count from the end. */
int kr_given_axis(kr_given given, int rank, int fallback);
kr_axes kr_given_axes(kr_given given, int rank); /* all, if omitted */

#endif
