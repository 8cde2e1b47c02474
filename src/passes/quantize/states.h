/* Quantizing a model that has state (ir/state.h). Its samples are the frames of one stream. */
#ifndef KR_PASSES_QUANTIZE_STATES_H
#define KR_PASSES_QUANTIZE_STATES_H

#include "passes/quantize/calibration.h"

/* The samples, with the states that the graph as it is now hands from each to the next. */
kr_samples *kr_carry_states(kr_arena *arena, const kr_compilation *c);

/* Whether this parameter, or this operand of a return, is a required state's port. */
bool kr_is_state_port(const kr_module *module, const kr_node *node, int operand);

/* Rounding a value that is handed on from run to run loses any change of less than half a step, and
 * it may leave its range long after the samples end. So this bars from integers the nodes that lead
 * from a state to a state without a layer between. */
void kr_keep_states_float(kr_calibration *cal);

/* Once a graph is quantized: a state that is only read as codes becomes those codes. */
void kr_code_states(kr_module *module);

#endif
