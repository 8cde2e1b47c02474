/* How much of a source's interface (ir/source_interface.h) a conversion keeps. */
#ifndef KR_TARGETS_COMMON_SOURCE_INTERFACE_H
#define KR_TARGETS_COMMON_SOURCE_INTERFACE_H

#include "passes/pass.h"

/* Before translating: takes from the module's source interface what the options have made untrue,
 * or the target cannot hold, and says so. */
void kr_narrow_source_interface(const kr_compilation *c);

/* Afterwards: tells of the states that have not become variables. */
void kr_tell_of_states(const kr_module *module);

#endif
