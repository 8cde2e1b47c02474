/* Which floats may be infinite or NaN, and which of those the model's results depend on. */
#ifndef KR_PASSES_LEGALIZE_FLOAT_CLASSES_H
#define KR_PASSES_LEGALIZE_FLOAT_CLASSES_H

#include "ir/build.h"

/* A number is huge from 2^60 on, as masks are: arithmetic on it may overflow. */
enum {
    KR_MINUS_INFINITY = 1,
    KR_MINUS_HUGE = 2,
    KR_NEGATIVE = 4,
    KR_ZERO = 8,
    KR_POSITIVE = 16,
    KR_PLUS_HUGE = 32,
    KR_PLUS_INFINITY = 64,
    KR_NAN = 128,

    KR_ORDINARY = KR_NEGATIVE | KR_ZERO | KR_POSITIVE,
    KR_HUGE = KR_MINUS_HUGE | KR_PLUS_HUGE,
    KR_INFINITE = KR_MINUS_INFINITY | KR_PLUS_INFINITY,
    KR_NOT_FINITE = KR_INFINITE | KR_NAN,
};

/* Sets `classes` and `observed` of every float value.
 *
 * The classes are what it may hold if the inputs and the products in layers are ordinary; so others
 * come from masks, divisions, logarithms and the like. An infinity or a NaN is observed if a finite
 * number in its place could change a comparison or a finite result, or if it is a returned
 * infinity. Where the model tests for them, it evidently expects them: then they may also come from
 * the inputs or from any overflow, and pass through one layer. */
void kr_classify_floats(kr_builder *b, bool observes_returned);

#endif
