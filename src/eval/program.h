/* A module made ready to run many times, on several threads at once. */
#ifndef KR_EVAL_PROGRAM_H
#define KR_EVAL_PROGRAM_H

#include "ir/graph.h"

typedef struct kr_program kr_program;

/* Schedules the module, and computes its constants once. It is void once the module is edited. */
kr_program *kr_program_new(kr_module *module);
void kr_program_free(kr_program *program);

/* Sees each value but the constants, in regions and composites too, whenever it is computed. The
 * elements are row-major and aligned, and last only for the call. It returns NULL, or else elements
 * of the same type to take their place, which are read at once. */
typedef struct kr_observer {
    const kr_constant *(*see)(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements);
    void *argument;

    /* Gives an output its memory, aligned, in place of the arena. Either function may be NULL. */
    void *(*place)(void *argument, int output, int64_t size);

    /* Without a program, the mapped pages of matrices and tables are given back as they are read.
     * That takes time, but else the whole file ends up resident. */
    bool releases_weights;
} kr_observer;

/* As kr_evaluate. It changes nothing but the arena and its context, which gets any failure, so
 * threads may share a program. The observer may be NULL. */
const kr_constant **kr_program_run(kr_arena *arena, const kr_program *program,
                                   const kr_constant *const *inputs, const kr_observer *observer);

/* The same without a program, so that each weight is held only for a moment. */
const kr_constant **kr_run_once(kr_arena *arena, kr_module *module,
                                const kr_constant *const *inputs, const kr_observer *observer);

#endif
