/* Formulas that take a number of like steps. */
#ifndef KR_FORMULAS_REPEAT_H
#define KR_FORMULAS_REPEAT_H

#include "ir/build.h"

/* The most steps that are spelled out where a loop will not do. */
#define KR_MAX_UNROLLED 4096

/* Replaces each value of the state by the next, of the same type. `index` is an int32 scalar. */
typedef void kr_step(kr_builder *b, kr_value *index, kr_value **state, const void *argument);

/* Takes steps 0 to count - 1, and leaves the last values in `state`. A few are spelled out; more,
 * or an unknown number, make a loop. */
void kr_repeat(kr_builder *b, kr_dim count, kr_values state, kr_step *step, const void *argument);

/* The same, always as a loop. */
void kr_repeat_in_loop(kr_builder *b, kr_dim count, kr_values state, kr_step *step,
                       const void *argument);

/* Appends a row to a stack of fixed size, which drops its first to make room. */
kr_value *kr_push_row(kr_builder *b, kr_value *stack, kr_value *row, int axis);

#endif
