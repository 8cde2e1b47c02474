#include "ir/sampling.h"

#include <math.h>

float kr_sampling_scale(kr_sampling s)
{
    float given = s.resize->scale[s.axis];
    return given != 0 ? given : (float)s.to / (float)s.from;
}

static float unscaled(kr_sampling s, float distance)
{
    float from = (float)s.from, to = (float)s.to;
    bool exact = s.resize->filter == KR_NEAREST && s.resize->scale[s.axis] == 0 &&
                 from * to < KR_EXACT_RATIO_LIMIT;
    return exact ? distance * from / to : distance / kr_sampling_scale(s);
}

static float crop_position(kr_sampling s, float at)
{
    float start = s.resize->start[s.axis], end = s.resize->end[s.axis], last = (float)(s.from - 1);
    if (s.to == 1)
        return (start + end) * 0.5F * last;
    return at * (end - start) * last / (float)(s.to - 1) + start * last;
}

float kr_sampling_position(kr_sampling s, int64_t i)
{
    float at = (float)i, last_from = (float)(s.from - 1), last_to = (float)(s.to - 1);
    switch (s.resize->grid) {
    case KR_GRID_HALF_PIXEL: return unscaled(s, at + 0.5F) - 0.5F;
    case KR_GRID_SYMMETRIC: return unscaled(s, at - last_to * 0.5F) + last_from * 0.5F;
    case KR_GRID_PYTORCH: return s.to == 1 ? 0 : unscaled(s, at + 0.5F) - 0.5F;
    case KR_GRID_ALIGN_CORNERS: return s.to == 1 ? 0 : at * last_from / last_to;
    case KR_GRID_ASYMMETRIC: return unscaled(s, at);
    case KR_GRID_SHIFTED: return kr_sampling_scale(s) == 1 ? at : unscaled(s, at + 0.5F);
    default: return crop_position(s, at);
    }
}

bool kr_sampling_is_outside(kr_sampling s, int64_t i)
{
    float position = kr_sampling_position(s, i);
    return s.resize->grid == KR_GRID_CROP && (position < 0 || position > (float)(s.from - 1));
}

/* As in ONNX Runtime, a fraction within a millionth of a half is a tie. */
float kr_rounding_threshold(kr_resize_rounding rounding, bool shrinks)
{
    switch (rounding) {
    case KR_ROUND_HALF_DOWN: return 0.5F + 0x1p-20F;
    case KR_ROUND_HALF_UP: return 0.5F - 1e-6F;
    case KR_ROUND_DOWN: return 1;
    case KR_ROUND_UP: return 0;
    default: return shrinks ? 0 : 1;
    }
}

int64_t kr_sampling_nearest(kr_sampling s, int64_t i)
{
    float position = kr_sampling_position(s, i), below = floorf(position);
    bool up =
        position - below > kr_rounding_threshold(s.resize->rounding, kr_sampling_scale(s) < 1);
    return (int64_t)fmin(fmax((double)below + up, 0), (double)(s.from - 1));
}

int64_t kr_whole_factor(kr_dims *dims, kr_dim from, kr_dim to)
{
    if (kr_is_static(from) || kr_is_static(to))
        return kr_is_static(from) && kr_is_static(to) && from > 0 && to % from == 0 ? to / from : 0;

    /* Any one setting of the symbols gives the only candidate. */
    kr_arena scratch = {dims->ctx};
    kr_dim_values *nominal = kr_dim_values_nominal(&scratch, dims, 1024);
    int64_t some_from = kr_dim_evaluate(nominal, from), some_to = kr_dim_evaluate(nominal, to);
    kr_arena_clear(&scratch);
    int64_t factor = some_from > 0 && some_to > 0 ? some_to / some_from : 1;
    return kr_dim_mul(dims, from, factor) == to ? factor : 0;
}
