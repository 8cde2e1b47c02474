/* What is known about each core op. */
#ifndef KR_IR_OP_H
#define KR_IR_OP_H

#include "ir/attrs.h"
#include "ir/op_table.h"

typedef struct kr_node kr_node;
typedef struct kr_value kr_value;
typedef struct kr_builder kr_builder;

typedef enum kr_op {
#define KR_ENUMERATE(id, ...) KR_OP_##id,
    KR_OPS(KR_ENUMERATE)
#undef KR_ENUMERATE
        KR_OP_COUNT
} kr_op;

enum {
    KR_ELEMENTWISE = 1, /* operands have the result's rank, and broadcast */
    KR_COMMUTES = 2,
    KR_MOVES_DATA = 4, /* copies elements without looking at them, so it works on any dtype */
    KR_OPAQUE = 8,     /* never folded, and never merged with its like */
    KR_PLUMBING = 16,  /* no work at run time; every target has it */
};

enum { KR_MAX_OUTPUTS = 2 }; /* of an op without regions */

typedef struct kr_family {
    const kr_field *fields;

    /* The type rule: checks the operands and sets output_count and the outputs' types, or fails
     * with the cause. The evaluator runs it again on the real sizes, so kernels can trust them. */
    void (*infer)(kr_dims *dims, kr_node *node);

    /* The axis rule: how many leading operands have the result's axes, one for one. Transposing
     * those and permuting the attributes transposes the result. NULL or 0 pins the layout. */
    int (*aligned)(const kr_node *node);

    /* Identities that hold whoever else uses the operands: returns a simpler value, or NULL. */
    kr_value *(*fold)(kr_builder *b, const kr_node *node);

    /* The result as a lazy constant, given constant operands; NULL if it has to be computed. */
    const kr_constant *(*defer)(kr_arena *arena, const kr_node *node,
                                const kr_constant *const *operands);

    /* Operands that hold indices, conditions or scales instead of data, as a bit for each. */
    unsigned steering;
} kr_family;

#define KR_DECLARE_FAMILY(id, name, family, ...) extern const kr_family kr_family_##family;
KR_OPS(KR_DECLARE_FAMILY)

typedef struct kr_op_info {
    const char *name;
    const kr_family *family;
    kr_dtypes dtypes; /* of its data operands */
    unsigned traits;
} kr_op_info;

extern const kr_op_info kr_ops[KR_OP_COUNT];

static inline bool kr_op_is(kr_op op, unsigned trait)
{
    return (kr_ops[op].traits & trait) != 0;
}

static inline bool kr_is_data_operand(kr_op op, int index)
{
    return index >= 32 || !(kr_ops[op].family->steering >> index & 1);
}

/* The dtype that a node computes in: that of its data operands, or else of its result. */
kr_dtype kr_node_dtype(const kr_node *node);

int kr_aligned_operands(const kr_node *node);

/* Whether any of its attributes is known only at run time. */
bool kr_reads_symbols(const kr_node *node);

/* Checks the operands' dtypes, applies the type rule and checks the results' sizes. */
void kr_infer(kr_dims *dims, kr_node *node);

#endif
