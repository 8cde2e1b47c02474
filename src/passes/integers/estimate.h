/* How large a model's integers get, for a target that holds the wide ones in 32 bits.
 *
 * No proof could pass an ordinary model, whose inputs and sizes are bounded only by their types. So
 * unlike legalize/ranges.h, this takes for granted that indices, sizes and masks are small, and
 * tells which values are those by how the model uses them. docs/targets.md has the rules. */
#ifndef KR_PASSES_INTEGERS_ESTIMATE_H
#define KR_PASSES_INTEGERS_ESTIMATE_H

#include "passes/pass.h"

/* The integer types that have more values than int32. */
#define KR_WIDE_INTEGERS (KR_ONLY(KR_I64) | KR_ONLY(KR_U32) | KR_ONLY(KR_U64))

enum { KR_USUAL_SIZE = 1 << 16 }; /* what a size without a declared bound is taken to reach */

/* What the target still has of a number that does not fit. One that fits is always right. */
enum {
    KR_LOW_HALF = 1,  /* which serves sums, products and bitwise ops */
    KR_SATURATED = 2, /* the nearest int32, which serves comparisons */
    KR_WHOLE = 4,     /* it was only moved since it came in, so a cast to float can read it there */
    KR_EXACT = KR_LOW_HALF | KR_SATURATED | KR_WHOLE,
};

typedef struct kr_estimate {
    kr_bounds bounds;
    unsigned remnants;
    int moves;             /* since it came in */
    const kr_value *input; /* the model's input that bears most on the bounds; or NULL */
    bool is_count;         /* it grows with sizes, so its product with another such is one too */
    bool is_position;      /* 0, 1, 2 and so on, or a size: what is compared with it is a size */
    bool is_mask;
} kr_estimate;

/* What its users tell of a value. */
typedef struct kr_role {
    double limit;     /* on its magnitude; or 0 if they tell none */
    bool is_certain;  /* the limit holds, or the source would fail too */
    bool is_mask;     /* if it is summed, it is taken for 0s and 1s */
    bool has_sizes;   /* among its elements */
    bool is_compared; /* so it is best saturated */
} kr_role;

typedef struct kr_integer_study {
    kr_builder b;
    kr_arena *arena;
    kr_dtypes narrowed;     /* the types that the target holds in int32 */
    bool takes_wide_inputs; /* or else those become int32 too */
    bool follows_floats;    /* some are cast to integers */
    kr_estimate *estimates; /* by value id */
    kr_role *roles;         /* likewise */
} kr_integer_study;

static inline bool kr_bounds_fit(kr_bounds bounds)
{
    return bounds.low >= INT32_MIN && bounds.high <= INT32_MAX;
}

/* ---- estimate.c: forwards ---- */

/* From the inputs, and whatever roles are known. */
void kr_estimate_module(kr_integer_study *s);

/* An operand as this node takes it. */
kr_estimate kr_operand_estimate(const kr_integer_study *s, const kr_node *node, int index);

/* Of all the updates that a reducing scatter may combine in one place. */
kr_estimate kr_updates_estimate(const kr_integer_study *s, const kr_node *scatter);

/* Whether the low half of its result follows from those of its operands. */
bool kr_is_modular(kr_op op);

/* Whether its results follow from the order of its operands. */
bool kr_only_orders(const kr_node *node);

/* Whether this input, or cast from floats, is to be saturated for its users. */
bool kr_needs_saturating(const kr_integer_study *s, const kr_value *value);

/* ---- roles.c: backwards ---- */

/* From the results, given estimates. */
void kr_find_roles(kr_integer_study *s);

/* For the parameter of a region: the index of the owner's operand that it starts as. */
static inline int kr_argument_index(const kr_node *owner, int parameter)
{
    return parameter + (owner->op == KR_OP_IF);
}

#endif
