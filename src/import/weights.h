/* Weights that a source stores in fewer bits than it computes with. */
#ifndef KR_IMPORT_WEIGHTS_H
#define KR_IMPORT_WEIGHTS_H

#include "import/import.h"
#include "ir/build.h"
#include "ir/encoding.h"

/* Floats as float32. Weights remember that they are float16, so that a writer can store them so;
 * unless the user wants another form. */
static inline kr_value *kr_widen_weights(kr_builder *b, kr_value *x,
                                         const kr_import_options *options)
{
    if (x->dtype != KR_F16 || !kr_constant_of(x) || options->will_quantize ||
        kr_shape_is_empty(x->shape))
        return kr_cast(b, x, KR_F32);
    return kr_constant_value(b, kr_constant_decode(b->arena, (kr_coded){kr_constant_of(x)}));
}

#endif
