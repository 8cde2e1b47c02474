/* The numbers and names of the .tflite format, for its reader and its writer. */
#ifndef KR_FORMATS_LITERT_H
#define KR_FORMATS_LITERT_H

#include "base/dtype.h"
#include "formats/litert_operators.h"

#define KR_TFL_IDENTIFIER "TFL3"
enum { KR_TFL_SCHEMA_VERSION = 3 };

/* ---- Operators ---- */

typedef enum kr_tfl_code { /* NOLINT(cert-int09-c): the count follows the last code */
#define KR_ENUMERATE(name, code, tag) KR_TFL_CODE_##name = (code),
                           KR_TFL_OPERATORS(KR_ENUMERATE)
#undef KR_ENUMERATE
                               KR_TFL_CODE_COUNT
} kr_tfl_code;

typedef struct kr_tfl_operator {
    const char *name; /* NULL for a code that is not in use */
    int options_tag;
} kr_tfl_operator;

extern const kr_tfl_operator kr_tfl_operators[KR_TFL_CODE_COUNT];

enum {
    KR_TFL_NO_ACTIVATION,
    KR_TFL_FUSED_RELU,
    KR_TFL_FUSED_RELU_N1_TO_1,
    KR_TFL_FUSED_RELU6,
    KR_TFL_FUSED_TANH
};
enum { KR_TFL_SAME, KR_TFL_VALID };

/* ---- Element types ---- */

/* Those that are no dtype of kerf's. */
enum {
    KR_TFL_STRING = 5,
    KR_TFL_COMPLEX64 = 8,
    KR_TFL_RESOURCE = 13,
    KR_TFL_VARIANT = 14,
    KR_TFL_INT4 = 17,
    KR_TFL_INT2 = 19,
    KR_TFL_UINT4 = 20,
};

int kr_tfl_type_code(kr_dtype dtype);

/* KR_DTYPE_COUNT if there is none. */
kr_dtype kr_tfl_dtype_of(int type_code);

/* ---- Metadata ---- */

/* The entry that describes the inputs and outputs to MediaPipe and the Task Library. */
#define KR_TFL_DESCRIPTION_KEY "TFLITE_METADATA"

/* The entry that lets XNNPACK compute in 16 bits. */
#define KR_TFL_PRECISION_KEY "reduced_precision_support"

/* Whether an entry of this name is for a runtime or a converter, and not the author's own text. */
bool kr_tfl_is_reserved_key(const char *key);

#endif
