/* What program.c prepares, and machine.c runs. */
#ifndef KR_EVAL_MACHINE_H
#define KR_EVAL_MACHINE_H

#include "eval/program.h"

struct kr_program {
    kr_module *module;

    kr_arena arena;
    kr_nodes *schedules; /* by the id of a graph's return node */
    int *use_counts;     /* by value id, among the nodes that run */
    int *output_numbers; /* by value id, from 1: the output that has the value's very bytes */

    /* By value id: a constant's aligned elements, or NULL if each run has to compute them. */
    const void **elements;
    kr_table computed; /* the same by constant, for those that are not read in place */
};

/* The elements of a constant if they exist, row-major and aligned; else NULL. */
static inline const void *kr_aligned_bytes(const kr_constant *c)
{
    const void *bytes = kr_constant_bytes(c);
    return (uintptr_t)bytes % (size_t)kr_dtype_size(c->dtype) == 0 ? bytes : NULL;
}

/* Gives the interface's symbols their values (interface.c). Fails, naming the input, unless each
 * has its dtype and rank, and one value for each symbol explains all the sizes. */
void kr_match_inputs(kr_arena *scratch, const kr_module *module, const kr_dims *dims,
                     const kr_constant *const *inputs, kr_dim_values *symbols);

#endif
