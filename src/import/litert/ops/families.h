/* The tables of operators, one for each file here. */
#ifndef KR_IMPORT_LITERT_OPS_FAMILIES_H
#define KR_IMPORT_LITERT_OPS_FAMILIES_H

#include "import/litert/node.h"

/* clang-format off */
#define KR_LITE_FAMILIES(X) \
    X(control) X(conversions) X(convolutions) X(detection) X(elementwise) X(generators) X(images) \
    X(indexing) X(joining) X(products) X(recurrent) X(reductions) X(reshaping) X(slicing) \
    X(spectra) X(stablehlo) X(variables)
/* clang-format on */

#define KR_DECLARE_TABLE(name) extern const kr_lite_op kr_lite_##name##_ops[];
KR_LITE_FAMILIES(KR_DECLARE_TABLE)

#endif
