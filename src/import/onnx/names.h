/* Short lists of names. */
#ifndef KR_IMPORT_ONNX_NAMES_H
#define KR_IMPORT_ONNX_NAMES_H

#include "base/text.h"

typedef KR_LIST(const char *) kr_names;

bool kr_has_name(kr_names names, const char *name);

/* For a message: "a, b", or "none". */
const char *kr_names_text(kr_arena *arena, kr_names names);

#endif
