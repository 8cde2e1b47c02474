/* Fitting the value of --freeze to its tensor. */
#include <math.h>
#include <string.h>

#include "eval/npy.h"
#include "import/onnx/surgery/surgery.h"

const kr_constant *kr_frozen_value(const kr_import_options *options, const char *tensor)
{
    for (int i = 0; i < options->frozen.count; i++)
        if (strcmp(options->frozen.items[i].tensor, tensor) == 0)
            return options->frozen.items[i].value;
    return NULL;
}

/* Floats may be rounded, but no other number may change. */
static const kr_constant *in_dtype(kr_arena *arena, const char *option, const kr_constant *value,
                                   kr_dtype dtype)
{
    if (value->dtype == dtype)
        return value;
    const kr_constant *cast = kr_constant_dense(arena, kr_constant_cast(arena, value, dtype));
    const double *given = kr_constant_reals(arena, value), *kept = kr_constant_reals(arena, cast);
    for (int64_t i = 0; i < kr_static_count(value->shape); i++)
        if (kr_is_float(dtype) ? isfinite(given[i]) && !isfinite(kept[i]) : given[i] != kept[i])
            kr_fail(arena->ctx, KR_BAD_USAGE, "%s: the tensor is %s, which cannot hold %.15g",
                    option, kr_dtype_name(dtype), given[i]);
    return cast;
}

/* The tensor's sizes, with -1 for those that are open. */
static kr_shape wanted_shape(const kr_proto_info *type, const kr_shape_option *given)
{
    kr_shape shape = given ? given->shape : kr_shape_filled(type->dims.count, -1);
    for (int axis = 0; axis < shape.rank && axis < type->dims.count; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = kr_max64(type->dims.items[axis].size, -1);
    return shape;
}

/* A flat list fills the tensor in row-major order, and settles one open size. */
static kr_shape shape_for_list(kr_shape wanted, int64_t length)
{
    int open = -1;
    int64_t count = 1;
    for (int axis = 0; axis < wanted.rank; axis++) {
        if (wanted.dims[axis] < 0 && open < 0)
            open = axis;
        else if (wanted.dims[axis] < 0 || __builtin_mul_overflow(count, wanted.dims[axis], &count))
            return KR_SHAPE(length);
    }
    if (open >= 0 && count > 0 && length % count == 0)
        return kr_shape_with(wanted, open, length / count);
    return open < 0 && count == length ? wanted : KR_SHAPE(length);
}

static const char *sizes_text(kr_arena *arena, kr_shape shape)
{
    kr_text text = {arena};
    for (int axis = 0; axis < shape.rank; axis++)
        kr_text_append(
            &text, "%s%s", axis ? "," : "",
            shape.dims[axis] < 0 ? "?" : kr_format(arena, "%lld", (long long)shape.dims[axis]));
    return kr_text_string(&text);
}

static const kr_constant *in_shape(kr_arena *arena, const char *option, const kr_constant *value,
                                   kr_shape wanted)
{
    kr_shape shape =
        value->shape.rank == 1 ? shape_for_list(wanted, value->shape.dims[0]) : value->shape;
    bool fits = shape.rank == wanted.rank;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = wanted.dims[axis] < 0 || wanted.dims[axis] == shape.dims[axis];
    if (!fits)
        kr_fail(arena->ctx, KR_BAD_USAGE,
                "%s: the tensor has the shape [%s], but the value has [%s]\n"
                "give a value of that shape, or one number for all elements",
                option, sizes_text(arena, wanted), sizes_text(arena, value->shape));
    return kr_constant_reshape(arena, value, shape);
}

/* As --shape would, which also fixes the symbols in it wherever else they appear. */
static void fix_shape(kr_arena *arena, kr_import_options *options, const char *tensor,
                      kr_shape shape)
{
    kr_shape_options shapes = {0};
    for (int i = 0; i < options->shapes.count; i++)
        if (strcmp(options->shapes.items[i].input, tensor) != 0)
            KR_PUSH(arena, shapes, options->shapes.items[i]);
    kr_shape_option fixed = {tensor, shape};
    for (int axis = 0; axis < shape.rank; axis++)
        fixed.ranges[axis] = (kr_range){shape.dims[axis], shape.dims[axis]};
    KR_PUSH(arena, shapes, fixed);
    options->shapes = shapes;
}

void kr_freeze(kr_proto_model *model, kr_import_options *options, kr_freeze_option given,
               kr_proto_info *type)
{
    kr_arena *arena = &model->ctx->arena;
    const char *option = kr_format(arena, "--freeze %s", kr_printable(arena, given.tensor));
    const kr_constant *value = given.path ? kr_read_npy(model->ctx, given.path) : given.value;
    if (value->file)
        KR_PUSH(arena, model->files, value->file);

    if (!type->element_type)
        type->element_type =
            kr_proto_element_type(!given.path && value->dtype == KR_F64 ? KR_F32 : value->dtype);
    kr_dtype dtype;
    if (type->container || !kr_proto_has_dtype(type->element_type, &dtype) ||
        type->dims.count > KR_MAX_RANK)
        kr_fail(model->ctx, KR_UNSUPPORTED, "%s: that is no tensor of a type that kerf can hold",
                option);
    value = in_dtype(arena, option, value, dtype);

    const kr_shape_option *shape = kr_given_shape(options, type->name);
    bool is_ranked = type->has_rank || shape;
    if (is_ranked && value->shape.rank > 0)
        value = in_shape(arena, option, value, wanted_shape(type, shape));
    if (!is_ranked || value->shape.rank > 0)
        fix_shape(arena, options, type->name, value->shape);
    KR_PUSH(arena, options->frozen, ((kr_freeze_option){type->name, NULL, value}));
}
