/* Dimensions as int64 tensors. */
#include <string.h>

#include "targets/openvino/translate/translate.h"

kr_out_tensor *kr_ov_shape_of(kr_emitter *e, kr_out_tensor *x)
{
    return kr_ov_add(e, "ShapeOf-3 output_type=i64", KR_TENSORS(x), KR_I64,
                     KR_SHAPE(x->shape.rank));
}

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    kr_out_tensor *shape = kr_ov_shape_of(e, kr_tensor_of(e, value));
    kr_out_tensor *index = kr_emit_size(e, axis), *first = kr_emit_scalar(e, KR_I64, 0);
    return kr_ov_add(e, "Gather-8 batch_dims=0", KR_TENSORS(shape, index, first), KR_I64,
                     KR_SHAPE(1));
}

static kr_out_tensor *read_scalar(kr_emitter *e, const kr_value *value)
{
    return kr_ov_reshape(e, kr_ov_convert(e, kr_tensor_of(e, value), KR_I64), KR_SHAPE(1));
}

/* The plugin (seen in 2026.5) divides integers in float32, so what a first quotient leaves over is
 * divided again. */
static kr_out_tensor *floor_divide(kr_emitter *e, kr_out_tensor *x, kr_out_tensor *y)
{
    static const char divide[] = "Divide-1 m_pythondiv=true";
    kr_out_tensor *estimate = kr_ov_binary(e, divide, x, y);
    kr_out_tensor *rest =
        kr_ov_binary(e, "Subtract-1", x, kr_ov_binary(e, "Multiply-1", estimate, y));
    return kr_ov_binary(e, "Add-1", estimate, kr_ov_binary(e, divide, rest, y));
}

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y)
{
    static const char *const types[] = {[KR_SIZE_ADD] = "Add-1",
                                        [KR_SIZE_MUL] = "Multiply-1",
                                        [KR_SIZE_MIN] = "Minimum-1",
                                        [KR_SIZE_MAX] = "Maximum-1"};
    return types[op] ? kr_ov_binary(e, types[op], x, y) : floor_divide(e, x, y);
}

static kr_out_tensor *select_size(kr_emitter *e, kr_out_tensor *const x[4])
{
    kr_out_tensor *is_equal =
        kr_ov_add(e, "Equal-1" BROADCASTS, KR_TENSORS(x[0], x[1]), KR_BOOL, KR_SHAPE(1));
    return kr_ov_add(e, "Select-1" BROADCASTS, KR_TENSORS(is_equal, x[2], x[3]), KR_I64,
                     KR_SHAPE(1));
}

static kr_out_tensor *join(kr_emitter *e, kr_out_tensors parts, kr_shape shape)
{
    return kr_ov_add(e, "Concat-1 axis=0", parts, KR_I64, shape);
}

const kr_size_arithmetic kr_ov_size_arithmetic = {KR_I64,      1,       "OpenVINO",  read_axis,
                                                  read_scalar, combine, select_size, join};

/* ---- What OpenVINO infers ---- */

/* Whether it depends on no tensor's elements but those of constants. */
static bool follows_from_shapes(const kr_out_tensor *sizes, int *budget)
{
    const kr_out_op *op = sizes->producer;
    if (!op || strcmp(op->type, "ShapeOf") == 0)
        return op || sizes->data;
    for (int i = 0; i < op->inputs.count; i++)
        if (--*budget < 0 || !follows_from_shapes(op->inputs.items[i], budget))
            return false;
    return true;
}

/* If one entry of a list depends on data or on a body's argument, OpenVINO (seen in 2026.5) infers
 * nothing from the others. A later layer may then not compile, as an LSTM whose batch is static in
 * its state only. A Reshape names those sizes again. */
kr_out_tensor *kr_ov_restate_sizes(kr_emitter *e, kr_out_tensor *y, kr_axes axes)
{
    kr_shape pattern = y->shape;
    bool has_static = false, is_inferred = true;
    for (int axis = 0; axis < pattern.rank; axis++) {
        has_static |= kr_has_axis(axes, axis) && kr_is_static(pattern.dims[axis]);
        pattern.dims[axis] = kr_is_static(pattern.dims[axis]) ? pattern.dims[axis] : 0;
    }
    for (int i = 1; i < y->producer->inputs.count; i++)
        is_inferred &= follows_from_shapes(y->producer->inputs.items[i], &(int){1024});
    if (!has_static || is_inferred)
        return y;
    return kr_ov_add(e, "Reshape-1 special_zero=true", KR_TENSORS(y, kr_emit_size_list(e, pattern)),
                     y->dtype, y->shape);
}

/* ---- Reshaping ---- */

/* Whether constants can name the shape: 0 copies a size, and -1 stands for what is left. */
static bool abbreviate(kr_dims *dims, kr_shape from, kr_shape *to)
{
    int inferred = 0;
    bool may_be_empty = false;
    for (int axis = 0; axis < to->rank; axis++) {
        kr_dim *size = &to->dims[axis];
        if (*size == 0)
            return false;
        if (kr_is_static(*size))
            continue;
        bool is_copied = axis < from.rank && from.dims[axis] == *size;
        may_be_empty |= is_copied && !kr_dim_differ(dims, *size, 0);
        inferred += !is_copied;
        *size = is_copied ? 0 : -1;
    }
    return inferred == 0 || (inferred == 1 && !may_be_empty);
}

/* Where a Reshape is given a size of its own operand, OpenVINO (seen in 2026.5) turns that into 0,
 * meaning "copy". Another size that really is 0 is then copied too. A Maximum hides the list. */
static bool may_mistake_zero(kr_dims *dims, kr_shape from, kr_shape to)
{
    bool copies = false, may_be_empty = false;
    for (int axis = 0; axis < to.rank; axis++) {
        bool is_copied = axis < from.rank && from.dims[axis] == to.dims[axis];
        copies |= is_copied && !kr_is_static(to.dims[axis]);
        may_be_empty |= !is_copied && !kr_dim_differ(dims, to.dims[axis], 0);
    }
    return copies && may_be_empty;
}

kr_out_tensor *kr_ov_at_least_zero(kr_emitter *e, kr_out_tensor *sizes)
{
    sizes = kr_ov_binary(e, "Maximum-1", sizes, kr_emit_scalar(e, KR_I64, 0));
    sizes->producer->purpose = KR_FOR_SIZES;
    return sizes;
}

kr_out_tensor *kr_ov_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    kr_shape pattern = shape;
    bool is_short = abbreviate(e->builder->dims, x->shape, &pattern);
    kr_out_tensor *sizes = kr_emit_size_list(e, is_short ? pattern : shape);
    if (!is_short && may_mistake_zero(e->builder->dims, x->shape, shape))
        sizes = kr_ov_at_least_zero(e, sizes);
    x = kr_ov_add(e, is_short ? "Reshape-1 special_zero=true" : "Reshape-1 special_zero=false",
                  KR_TENSORS(x, sizes), x->dtype, shape);
    return kr_ov_restate_sizes(e, x, kr_axes_between(0, x->shape.rank));
}
