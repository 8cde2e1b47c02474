#ifndef KR_IR_VERIFY_H
#define KR_IR_VERIFY_H

#include "ir/graph.h"

/* Fails with KR_INTERNAL_ERROR unless the module is acyclic, its use lists are whole, its symbols
 * are bound where they are read, and each type agrees with its op's rule. */
void kr_verify(kr_module *module);

#endif
