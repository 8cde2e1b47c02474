/* Fitting the value of --freeze to its tensor. */
#include "eval/npy.h"
#include "import/surgery/surgery.h"

/* The tensor's sizes, with -1 for those that are open. */
static kr_shape wanted_shape(const kr_tensor_spec *tensor, const kr_shape_option *given)
{
    kr_shape shape = given ? given->shape : kr_shape_filled(tensor->rank, -1);
    for (int axis = 0; axis < shape.rank && axis < tensor->rank; axis++)
        if (shape.dims[axis] < 0 && !tensor->symbols[axis])
            shape.dims[axis] = tensor->sizes[axis].low;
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
                "%s: the tensor has the shape %s, but the value has %s\n"
                "give a value of that shape, or one number for all elements",
                option, kr_open_shape_text(arena, wanted), kr_open_shape_text(arena, value->shape));
    return kr_constant_reshape(arena, value, shape);
}

kr_tensor_spec kr_freeze(const kr_part *part, kr_tensor_spec tensor, kr_freeze_option given)
{
    kr_context *ctx = part->ctx;
    kr_arena *arena = &ctx->arena;
    const char *option = kr_format(arena, "--freeze %s", kr_printable(arena, given.tensor));
    const kr_constant *value = given.path ? kr_read_npy(ctx, given.path) : given.value;
    if (value->file)
        KR_PUSH(arena, part->model->files, value->file);
    if (tensor.refusal)
        kr_fail(ctx, KR_UNSUPPORTED, "%s: that is no tensor of a type that kerf can hold", option);

    if (!tensor.has_dtype)
        tensor.dtype = !given.path && value->dtype == KR_F64 ? KR_F32 : value->dtype;
    tensor.has_dtype = true;
    double misfit;
    tensor.frozen = kr_fit_to_dtype(arena, value, tensor.dtype, &misfit);
    if (!tensor.frozen)
        kr_fail(ctx, KR_BAD_USAGE, "%s: the tensor is %s, which cannot hold %.15g", option,
                kr_dtype_name(tensor.dtype), misfit);
    const kr_shape_option *shape = kr_given_shape(&part->options, tensor.name);
    if ((tensor.rank >= 0 || shape) && value->shape.rank > 0)
        tensor.frozen = in_shape(arena, option, tensor.frozen, wanted_shape(&tensor, shape));
    return tensor;
}
