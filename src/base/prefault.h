/* Having a second thread fault fresh memory in, ahead of the one that will fill it. */
#ifndef KR_BASE_PREFAULT_H
#define KR_BASE_PREFAULT_H

#include "base/context.h"

/* Returns a resource that must be freed before the memory, or NULL if this would not pay. */
void *kr_prefault(kr_context *ctx, void *memory, size_t size);

#endif
