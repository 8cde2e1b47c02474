/* Dimensions: integers, or expressions over symbols whose values are known only at run time.
 *
 * A kr_dim is the integer itself when static, and otherwise a handle to an interned expression in
 * normal form. So `d == 1` asks "is it known to be 1" and `a == b` asks "are they known to be
 * equal"; but any arithmetic or ordering on a dimension that may be symbolic goes through the
 * functions here. No symbol is assumed to differ from 0 or 1. */
#ifndef KR_IR_DIM_H
#define KR_IR_DIM_H

#include "base/table.h"
#include "base/text.h"

typedef int64_t kr_dim;

#define KR_DIM_TAG 0x8d135a7cU /* the upper half of every handle */
#define KR_MAX_SIZE 0x7fffffff /* of an axis whose size is a symbol */

static inline bool kr_is_static(kr_dim dim)
{
    return (uint64_t)dim >> 32 != KR_DIM_TAG;
}

typedef enum kr_expr_kind {
    KR_EXPR_SYMBOL,
    KR_EXPR_SUM,     /* constant + the sum of coefficients[i] * operands[i] */
    KR_EXPR_PRODUCT, /* of operands that are neither sums nor products */
    KR_EXPR_FLOOR_DIV,
    KR_EXPR_MIN,
    KR_EXPR_MAX,
    KR_EXPR_BROADCAST, /* operands[0], unless that is 1; then operands[1] */
} kr_expr_kind;

typedef struct kr_range {
    int64_t low, high;
} kr_range;

typedef struct kr_expr {
    kr_expr_kind kind;
    kr_dim self;
    int count, depth;
    const kr_dim *operands;
    const int64_t *coefficients;
    int64_t constant;
    kr_range range;
    int symbol_count;
    const kr_dim *symbols; /* all that it mentions, oldest first */

    /* For a symbol: */
    const char *name;
    bool declared;          /* by the model's interface, so that a user can fix it by name */
    int64_t stated_low;     /* the least that the user allows; the model may need more */
    kr_dim equals;          /* what it was learned to equal, or itself */
    struct kr_node *binder; /* the node that gives it its value */
} kr_expr;

/* The table of expressions. Start one as `kr_dims dims = {ctx};`. */
typedef struct kr_dims {
    kr_context *ctx;
    KR_LIST(kr_expr *) exprs;
    kr_table interned, declared;
    bool learning; /* whether the code being built always runs, so that what it needs is a fact */
    int equality_count; /* equalities learned so far */
    int fresh_count;    /* symbols without a name of their own, which are numbered */

    /* If set, it is told of each pair that kr_dim_unify is given. */
    void (*listener)(void *argument, kr_dim a, kr_dim b);
    void *listener_argument;
} kr_dims;

static inline kr_dims *kr_dims_new(kr_context *ctx)
{
    return KR_COPY(&ctx->arena, kr_dims, &(kr_dims){ctx}, 1);
}

/* Expressions are numbered in order of creation, so operands come first. */
static inline int kr_dim_index(kr_dim symbolic)
{
    return (int)((uint64_t)symbolic & 0x7fffffffU);
}

static inline kr_expr *kr_dim_expr(const kr_dims *dims, kr_dim symbolic)
{
    return dims->exprs.items[kr_dim_index(symbolic)];
}

/* The interface's symbol of this name, or what it has been learned to equal. */
kr_dim kr_dim_declare(kr_dims *dims, const char *name);
kr_dim kr_dim_fresh(kr_dims *dims, kr_range range);

/* Narrows a symbol's range. Returns false, and changes nothing, if it cannot lie in this one. */
bool kr_dim_restrict(kr_dims *dims, kr_dim symbol, kr_range range);

/* For a size that was just made: if it is a symbol, it is known to be no more than this. */
void kr_dim_limit(kr_dims *dims, kr_dim size, int64_t most);

kr_dim kr_dim_add(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_sub(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_mul(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_floor_div(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_ceil_div(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_mod(kr_dims *dims, kr_dim a, kr_dim b); /* takes the sign of b */
kr_dim kr_dim_min(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_max(kr_dims *dims, kr_dim a, kr_dim b);
kr_dim kr_dim_clamp(kr_dims *dims, kr_dim a, kr_dim low, kr_dim high);

/* `a < b ? then : otherwise`, decided at run time if need be. */
kr_dim kr_dim_if_less(kr_dims *dims, kr_dim a, kr_dim b, kr_dim then, kr_dim otherwise);

/* Bounds that hold at run time. Those of an expression saturate at +-2^62. */
kr_range kr_dim_range(const kr_dims *dims, kr_dim dim);

static inline bool kr_dim_may_be_zero(const kr_dims *dims, kr_dim size)
{
    return kr_dim_range(dims, size).low <= 0;
}

/* A size as a product of two simpler ones, neither negative: returns one and sets *rest to the
 * other. Returns 1 if there is no such pair in plain sight. */
kr_dim kr_dim_factor(kr_dims *dims, kr_dim size, kr_dim *rest);

/* These answer true only with proof. */
bool kr_dim_at_most(kr_dims *dims, kr_dim a, kr_dim b);
bool kr_dim_differ(kr_dims *dims, kr_dim a, kr_dim b);

/* For code that runs only if a and b are equal. Returns false if they cannot be; else sets
 * *merged to the simpler one, and learns what follows for the interface's symbols. What is learned
 * does not change expressions already built: it applies from the next kr_dim_declare on. */
bool kr_dim_unify(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *merged);

/* Likewise for code that runs only if the two sizes broadcast. */
bool kr_dim_broadcast(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *merged);

/* Learns that some tensor has this size, which therefore is not negative. */
void kr_dim_assume_size(kr_dims *dims, kr_dim dim);

/* For code that fails on a size of 0: learns what follows for the interface's symbols. */
void kr_dim_assume_positive(kr_dims *dims, kr_dim size);

/* Values for symbols, and a memo of the expressions over them. */
typedef struct kr_dim_values kr_dim_values;

kr_dim_values *kr_dim_values_new(kr_arena *arena, const kr_dims *dims);

/* Values in which every symbol has a plausible size, for estimating costs. */
enum { KR_NOMINAL_SIZE = 64 };
kr_dim_values *kr_dim_values_nominal(kr_arena *arena, const kr_dims *dims, int64_t size);
void kr_dim_values_set(kr_dim_values *values, kr_dim symbol, int64_t value);
int64_t kr_dim_evaluate(kr_dim_values *values, kr_dim dim);

const char *kr_dim_text(const kr_dims *dims, kr_dim dim);
const char *kr_dim_list_text(const kr_dims *dims, const kr_dim *list, int64_t count); /* [1,n] */

/* Returns the integer, or fails saying that `what` must be static and which --dim would do it. */
int64_t kr_require_static(const kr_dims *dims, kr_dim dim, const char *what);

#endif
