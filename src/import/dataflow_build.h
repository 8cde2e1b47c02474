/* Between dataflow.c and dataflow_build.c. */
#ifndef KR_IMPORT_DATAFLOW_BUILD_H
#define KR_IMPORT_DATAFLOW_BUILD_H

#include "import/dataflow.h"

/* KR_OMITTED if the main graph has no tensor of that name. */
int kr_flow_slot(const kr_flow_model *model, const char *name);

kr_named_values kr_flow_build(const kr_model *base, kr_builder *b, const kr_import_options *options,
                              kr_named_values inputs, kr_problems *problems);

#endif
