/* Which of a module's states (ir/state.h) become the runtime's variables. */
#ifndef KR_TARGETS_COMMON_STATES_H
#define KR_TARGETS_COMMON_STATES_H

#include "ir/state.h"
#include "passes/pass.h"
#include "targets/common/graph.h"

/* Fails if a state is required that the target, or an option, will rule out whatever passes do. */
void kr_require_variables(const kr_compilation *c);

/* Before translating an entry. Fails on a required state that cannot be one, and tells of others.
 */
void kr_choose_variables(const kr_compilation *c, kr_module *entry);

/* For a translation that has them as ports: removes the last of this name, and returns it. */
kr_out_tensor *kr_take_port(kr_out_tensors *ports, const char *name);

#endif
