/* Formulas that take a number of like steps. */
#ifndef KR_IMPORT_ONNX_OPS_REPEAT_H
#define KR_IMPORT_ONNX_OPS_REPEAT_H

#include "ir/build.h"

/* Replaces each value of the state by the next, of the same type. `index` is an int32 scalar. */
typedef void kr_step(kr_builder *b, kr_value *index, kr_value **state, const void *argument);

/* Takes steps 0 to count - 1, and leaves the last values in `state`. A few are spelled out; more,
 * or an unknown number, make a loop. */
void kr_repeat(kr_builder *b, kr_dim count, kr_values state, kr_step *step, const void *argument);

#endif
