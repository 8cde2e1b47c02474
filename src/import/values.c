/* Values and shapes that come from the user, not from a model. */
#include <math.h>

#include "import/reader.h"

const kr_constant *kr_fit_to_dtype(kr_arena *arena, const kr_constant *value, kr_dtype dtype,
                                   double *misfit)
{
    if (value->dtype == dtype)
        return value;
    const kr_constant *cast = kr_constant_dense(arena, kr_constant_cast(arena, value, dtype));
    const double *given = kr_constant_reals(arena, value), *kept = kr_constant_reals(arena, cast);
    for (int64_t i = 0; i < kr_static_count(value->shape); i++) {
        if (kr_is_float(dtype) ? isfinite(kept[i]) || !isfinite(given[i]) : given[i] == kept[i])
            continue;
        if (misfit)
            *misfit = given[i];
        return NULL;
    }
    return cast;
}

const char *kr_open_shape_text(kr_arena *arena, kr_shape shape)
{
    kr_text text = {arena};
    for (int axis = 0; axis < shape.rank; axis++) {
        long long size = shape.dims[axis];
        kr_text_append(&text, "%s%s", axis ? "," : "",
                       size < 0 ? "?" : kr_format(arena, "%lld", size));
    }
    return kr_format(arena, "[%s]", kr_text_string(&text));
}
