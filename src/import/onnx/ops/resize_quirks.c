/* ONNX Runtime copies an axis, whatever its scale and region, if its scale is 1, if no axis changes
 * size, or if this one does not and its antialiasing kernel runs.
 *
 * Conditions here are bool scalars: constants, unless only running the model can tell. */
#include "import/onnx/ops/resize.h"

static kr_value *truth(kr_builder *b, bool value)
{
    return kr_scalar(b, KR_BOOL, value);
}

static kr_value *both(kr_builder *b, kr_value *p, kr_value *q)
{
    bool never = kr_is_splat(b, p, false) || kr_is_splat(b, q, false);
    return never ? truth(b, false) : kr_binary(b, KR_OP_AND, p, q);
}

static kr_value *either(kr_builder *b, kr_value *p, kr_value *q)
{
    bool always = kr_is_splat(b, p, true) || kr_is_splat(b, q, true);
    return always ? truth(b, true) : kr_binary(b, KR_OP_OR, p, q);
}

typedef kr_value *axis_test(kr_builder *b, const kr_resize_request *r, int axis);

/* Scales outside [1, 2) keep the size only of an empty axis, and then nothing matters. */
static kr_value *keeps_size(kr_builder *b, const kr_resize_request *r, int axis)
{
    kr_dim from = kr_size(r->x, axis), to = r->attrs.size.dims[axis];
    double scale;
    if (r->operands.scale[axis] && kr_splat_of(b, r->operands.scale[axis], &scale) &&
        !kr_is_static(from) && (scale <= 1 || scale >= 2))
        return truth(b, scale == 1);
    kr_value *size = kr_dim_scalar(b, KR_I32, to);
    return kr_binary(b, KR_OP_EQUAL, size, kr_dim_scalar(b, KR_I32, from));
}

static kr_value *has_unit_scale(kr_builder *b, const kr_resize_request *r, int axis)
{
    kr_value *scale = r->operands.scale[axis];
    return scale ? kr_binary_scalar(b, KR_OP_EQUAL, scale, 1) : keeps_size(b, r, axis);
}

static kr_value *does_not_shrink(kr_builder *b, const kr_resize_request *r, int axis)
{
    if (r->operands.scale[axis])
        return kr_scalar_binary(b, KR_OP_LESS_EQUAL, 1, r->operands.scale[axis]);
    kr_value *from = kr_dim_scalar(b, KR_I32, kr_size(r->x, axis));
    return kr_binary(b, KR_OP_LESS_EQUAL, from, kr_dim_scalar(b, KR_I32, r->attrs.size.dims[axis]));
}

static kr_value *on_all(kr_builder *b, const kr_resize_request *r, kr_axes axes, axis_test *test)
{
    kr_value *all = truth(b, true);
    for (int axis = 0; axis < kr_rank(r->x); axis++)
        if (kr_has_axis(axes & r->attrs.axes, axis))
            all = both(b, all, test(b, r, axis));
    return all;
}

static kr_value *is_accepted(kr_builder *b, const kr_resize_request *r)
{
    const kr_dtypes dtypes =
        KR_ONLY(KR_F32) | KR_ONLY(KR_F16) | KR_ONLY(KR_I8) | KR_ONLY(KR_U8) | KR_ONLY(KR_I32);
    bool cubic = r->attrs.filter == KR_CUBIC;
    int rank = kr_rank(r->x);
    if (!kr_dtype_in(r->x->dtype, dtypes) ||
        (cubic && !kr_is_float(r->x->dtype) && !r->attrs.antialias))
        return truth(b, false);
    if (r->attrs.filter == KR_NEAREST || rank == 2 || (rank == 3 && !cubic))
        return truth(b, true);
    kr_value *channels_first = on_all(b, r, KR_AXIS(0) | KR_AXIS(1), has_unit_scale);
    if (rank != 4)
        return rank == 5 && !cubic ? channels_first : truth(b, false);
    kr_value *channels_last = on_all(b, r, KR_AXIS(0) | KR_AXIS(3), has_unit_scale);
    if (cubic && !r->attrs.antialias)
        channels_last = both(b, channels_last, on_all(b, r, r->attrs.axes, does_not_shrink));
    return either(b, channels_first, channels_last);
}

/* That kernel also serves for cubic filters on channels-last images. */
static kr_value *runs_antialiasing_kernel(kr_builder *b, const kr_resize_request *r)
{
    if (r->attrs.antialias || r->attrs.filter != KR_CUBIC || kr_rank(r->x) != 4)
        return truth(b, r->attrs.antialias);
    return kr_unary(b, KR_OP_NOT, on_all(b, r, KR_AXIS(1), has_unit_scale));
}

/* That kernel would copy the axis and yet fill it as if it were cropped, which is not followed. */
static kr_value *needs_no_fill(kr_builder *b, const kr_resize_request *r, int axis)
{
    kr_value *start = r->operands.start[axis], *end = r->operands.end[axis];
    if (!start)
        return truth(b, true);
    kr_value *low = kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, kr_binary(b, KR_OP_MIN, start, end));
    return both(b, low,
                kr_binary_scalar(b, KR_OP_LESS_EQUAL, kr_binary(b, KR_OP_MAX, start, end), 1));
}

static void replace_if(kr_builder *b, kr_value *condition, kr_value **operand, double number)
{
    if (*operand)
        *operand = kr_select(b, condition, kr_scalar(b, KR_F32, number), *operand);
}

bool kr_follow_onnx_runtime(kr_builder *b, kr_resize_request *r)
{
    kr_value *accepted = is_accepted(b, r), *same_shape = on_all(b, r, r->attrs.axes, keeps_size);
    kr_value *antialiases = runs_antialiasing_kernel(b, r);
    for (int i = 0; i < r->count; i++) {
        int axis = r->axes[i];
        kr_value *size_decides =
            either(b, same_shape, both(b, antialiases, needs_no_fill(b, r, axis)));
        kr_value *copied = both(b, size_decides, keeps_size(b, r, axis));
        copied = both(b, accepted, either(b, copied, has_unit_scale(b, r, axis)));
        replace_if(b, copied, &r->operands.scale[axis], 1);
        replace_if(b, copied, &r->operands.start[axis], 0);
        replace_if(b, copied, &r->operands.end[axis], 1);
    }
    return !kr_is_splat(b, accepted, false);
}
