/* Numbers from a FlexBuffer map, in which custom operators have their options. */
#ifndef KR_IMPORT_LITERT_FLEXBUFFER_H
#define KR_IMPORT_LITERT_FLEXBUFFER_H

#include "import/litert/flatbuffer.h"

/* Fails if the bytes are not a map, or if the key's value is no number or bool. */
double kr_flex_number(kr_flat_vector bytes, const char *key, double absent);

#endif
