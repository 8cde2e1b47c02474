/* Addressing and converting tensors. */
#include "eval/kernel.h"

kr_strides kr_strides_of(kr_shape shape)
{
    kr_strides strides = {0};
    kr_dense_strides(shape.rank, shape.dims, strides.of);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1)
            strides.of[axis] = 0;
    return strides;
}

int64_t kr_offset_of(kr_shape index, const kr_strides *strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis < index.rank; axis++)
        offset += index.dims[axis] * strides->of[axis];
    return offset;
}

int64_t kr_array_count(const kr_array *tensor)
{
    return kr_static_count(tensor->shape);
}

int64_t kr_array_size(const kr_array *tensor)
{
    return kr_array_count(tensor) * kr_dtype_size(tensor->dtype);
}

void *kr_array_at(const kr_array *tensor, int64_t offset)
{
    return (char *)tensor->bytes + offset * kr_dtype_size(tensor->dtype);
}

void kr_fill_strided(const kr_array *to, const void *from, const kr_strides *strides)
{
    kr_strides dense = kr_strides_of(to->shape);
    kr_strided_copy(to->bytes, dense.of, from, strides->of, to->shape.rank, to->shape.dims,
                    kr_dtype_size(to->dtype));
}

kr_array kr_stage_output(kr_arena *arena, const kr_array *output, kr_dtype dtype)
{
    size_t size = (size_t)kr_dtype_size(dtype);
    if (output->dtype == dtype && (uintptr_t)output->bytes % size == 0)
        return *output;
    return (kr_array){dtype, output->shape, kr_arena_reserve(arena, kr_array_count(output), size)};
}

void kr_deliver_output(const kr_array *output, const kr_array *staged)
{
    if (staged->bytes != output->bytes)
        kr_convert_elements(output->bytes, output->dtype, staged->bytes, staged->dtype,
                            kr_array_count(output));
}

kr_array kr_array_as(kr_arena *arena, const kr_array *tensor, kr_dtype dtype)
{
    kr_array converted = kr_stage_output(arena, tensor, dtype);
    kr_deliver_output(&converted, tensor);
    return converted;
}
