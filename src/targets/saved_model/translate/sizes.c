/* Dimensions are int32 scalars. Lists are packed from them, since TensorFlow's shape inference sees
 * the constants among the operands of a Pack. */
#include "targets/saved_model/translate/translate.h"

static kr_out_tensor *compute(kr_emitter *e, const char *type, kr_out_tensors inputs)
{
    return kr_emit(e, type, inputs, KR_I32, KR_SCALAR);
}

static kr_out_tensor *axis_size(kr_emitter *e, kr_out_tensor *x, int axis)
{
    if (kr_is_static(x->shape.dims[axis]))
        return kr_emit_size(e, x->shape.dims[axis]);
    kr_out_tensor *sizes = kr_emit(e, "Shape", KR_TENSORS(x), KR_I32, KR_SHAPE(x->shape.rank));
    kr_out_tensor *start = kr_emit_size_list(e, KR_SHAPE(axis));
    kr_out_tensor *end = kr_emit_size_list(e, KR_SHAPE(axis + 1));
    kr_out_tensor *size = compute(e, "StridedSlice",
                                  KR_TENSORS(sizes, start, end, kr_emit_size_list(e, KR_SHAPE(1))));
    kr_set_int(e, "shrink_axis_mask", 1);
    return size;
}

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    return axis_size(e, kr_tensor_of(e, value), axis);
}

static kr_out_tensor *read_scalar(kr_emitter *e, const kr_value *value)
{
    return kr_tf_reshape(e, kr_tensor_of(e, value), KR_SCALAR);
}

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y)
{
    static const char *const types[] = {
        [KR_SIZE_ADD] = "AddV2",    [KR_SIZE_MUL] = "Mul",     [KR_SIZE_FLOOR_DIV] = "FloorDiv",
        [KR_SIZE_DIV] = "FloorDiv", [KR_SIZE_MIN] = "Minimum", [KR_SIZE_MAX] = "Maximum",
    };
    return compute(e, types[op], KR_TENSORS(x, y));
}

static kr_out_tensor *select_size(kr_emitter *e, kr_out_tensor *const x[4])
{
    kr_out_tensor *is_equal = kr_emit(e, "Equal", KR_TENSORS(x[0], x[1]), KR_BOOL, KR_SCALAR);
    return compute(e, "SelectV2", KR_TENSORS(is_equal, x[2], x[3]));
}

static kr_out_tensor *pack(kr_emitter *e, kr_out_tensors rows, kr_shape shape)
{
    kr_out_tensor *all = kr_emit(e, "Pack", rows, KR_I32, shape);
    kr_set_int(e, "N", rows.count);
    return all;
}

const kr_size_arithmetic kr_tf_size_arithmetic = {KR_I32,      0,       "TensorFlow", read_axis,
                                                  read_scalar, combine, select_size,  pack};

void kr_tf_derive_size(kr_emitter *e, kr_dim wanted, kr_out_tensor *source, int axis,
                       int64_t factor)
{
    if (kr_is_static(wanted) || kr_find_sizes(e, KR_SCALAR, &wanted))
        return;
    kr_dims *dims = e->builder->dims;
    kr_dim rest = kr_dim_sub(dims, wanted, kr_dim_mul(dims, source->shape.dims[axis], factor));
    kr_purpose purpose = e->purpose;
    e->purpose = KR_FOR_SIZES;
    kr_out_tensor *size = axis_size(e, source, axis);
    size = factor == 1 ? size : combine(e, KR_SIZE_MUL, size, kr_emit_size(e, factor));
    kr_provide_sizes(e, &wanted,
                     rest ? combine(e, KR_SIZE_ADD, size, kr_emit_size(e, rest)) : size);
    e->purpose = purpose;
}

void kr_tf_read_sizes(kr_emitter *e, kr_shape wanted, kr_out_tensor *source)
{
    for (int i = 0; i < wanted.rank; i++)
        for (int axis = 0; axis < source->shape.rank; axis++)
            if (source->shape.dims[axis] == wanted.dims[i])
                kr_tf_derive_size(e, wanted.dims[i], source, axis, 1);
}

kr_out_tensor *kr_tf_reshape_by(kr_emitter *e, kr_out_tensor *x, kr_shape shape,
                                kr_out_tensor *source)
{
    kr_shape list = kr_with_size_implied(shape);
    kr_tf_read_sizes(e, list, source);
    return kr_emit(e, "Reshape", KR_TENSORS(x, kr_emit_size_list(e, list)), x->dtype, shape);
}

kr_out_tensor *kr_tf_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    if (x->data && kr_shape_is_static(shape))
        return kr_emit_constant(e, kr_constant_reshape(e->arena, x->data, shape));
    return kr_tf_reshape_by(e, x, shape, x);
}
