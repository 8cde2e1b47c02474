/* No output may replace a file that the model was read from. */
#ifndef KR_TARGETS_COMMON_SOURCES_H
#define KR_TARGETS_COMMON_SOURCES_H

#include "ir/graph.h"

/* Fails if the path is such a file. A writer asks for each path that it makes up itself. */
void kr_protect_sources(const kr_module *module, const char *path);

_Noreturn void kr_refuse_to_overwrite(kr_context *ctx, const char *path);

#endif
