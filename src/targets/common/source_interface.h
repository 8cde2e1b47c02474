/* How much of a source's interface (ir/source_interface.h) a conversion keeps. */
#ifndef KR_TARGETS_COMMON_SOURCE_INTERFACE_H
#define KR_TARGETS_COMMON_SOURCE_INTERFACE_H

#include "passes/pass.h"

/* Before translating: takes from the module's source interface what the options have made untrue,
 * or the target cannot hold, and says so. */
void kr_narrow_source_interface(const kr_compilation *c);

/* Whether the options may change what a port's elements mean, though not its type. One that names
 * no port may be for any, and counts if `counts_unnamed`. */
bool kr_is_reinterpreted(const kr_pass_options *options, const char *name, bool counts_unnamed);

#endif
