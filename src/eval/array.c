/* Addressing and converting tensors. */
#include "base/vector.h"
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

kr_shape kr_index_at(kr_shape shape, int64_t position)
{
    kr_shape index = shape;
    for (int axis = shape.rank - 1; axis >= 0; position /= shape.dims[axis--])
        index.dims[axis] = position % shape.dims[axis];
    return index;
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

kr_axis_view kr_view_around(kr_shape shape, int axis)
{
    return (kr_axis_view){kr_static_count(kr_shape_between(shape, 0, axis)),
                          axis < 0 ? 1 : shape.dims[axis],
                          kr_static_count(kr_shape_between(shape, axis + 1, shape.rank))};
}

void *kr_copy_elements(kr_arena *arena, const kr_constant *c)
{
    void *elements = kr_arena_reserve(arena, kr_constant_size(c), 1);
    kr_constant_read(arena->ctx, c, elements);
    return elements;
}

kr_array kr_array_of(kr_arena *arena, const kr_constant *c)
{
    return (kr_array){c->dtype, c->shape, (void *)kr_constant_dense(arena, c)->bytes};
}

kr_array kr_array_permute(kr_arena *arena, const kr_array *tensor, kr_perm perm)
{
    const kr_constant *c =
        kr_constant_view(arena, tensor->dtype, tensor->shape, tensor->bytes, NULL);
    return kr_array_of(arena, kr_constant_permute(arena, c, perm));
}

void kr_fill_strided(const kr_array *to, const void *from, const kr_strides *strides)
{
    kr_strides dense = kr_strides_of(to->shape);
    kr_strided_copy(to->bytes, dense.of, from, strides->of, to->shape.rank, to->shape.dims,
                    kr_dtype_size(to->dtype));
}

KR_INLINE void take_rows(char *to, const char *from, kr_axis_view v, const int64_t *indices,
                         int64_t count, int64_t size)
{
    for (int64_t block = 0; block < v.outer; block++, from += v.size * size)
        for (int64_t i = 0; i < count; i++, to += size)
            memcpy(to, from + indices[i] * size, (size_t)size);
}

void kr_take_rows(void *to, const kr_array *x, kr_axis_view v, const int64_t *indices,
                  int64_t count)
{
    int64_t size = v.inner * kr_dtype_size(x->dtype);
    if (size == sizeof(float)) /* so that each copy is a single move */
        take_rows(to, x->bytes, v, indices, count, sizeof(float));
    else
        take_rows(to, x->bytes, v, indices, count, size);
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
