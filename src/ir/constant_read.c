/* Computing the elements of a lazy constant. */
#include <string.h>

#include "base/vector.h"
#include "ir/encoding.h"

int64_t kr_constant_size(const kr_constant *c)
{
    return kr_static_count(c->shape) * kr_dtype_size(c->dtype);
}

const void *kr_constant_bytes(const kr_constant *c)
{
    if (c->kind != KR_CONSTANT_VIEW)
        return NULL;
    int64_t dense[KR_MAX_RANK];
    kr_dense_strides(c->shape.rank, c->shape.dims, dense);
    for (int axis = 0; axis < c->shape.rank; axis++)
        if (c->shape.dims[axis] > 1 && c->strides[axis] != dense[axis])
            return NULL;
    return c->bytes;
}

KR_INLINE float load_float(const unsigned char *bytes, int64_t index)
{
    float value;
    memcpy(&value, bytes + index * (int64_t)sizeof value, sizeof value);
    return value;
}

KR_VECTORIZED static void scale_in_place(float *elements, const kr_constant *factor)
{
    kr_shape shape = factor->shape;
    kr_walk walk = kr_walk_rows(shape.rank, shape.dims, 1, (const int64_t *[]){factor->strides});
    for (; walk.length; elements += walk.length, kr_walk_next(&walk)) {
        float first = load_float(factor->bytes, walk.offset[0]);
        if (walk.step[0] == 0)
            for (int64_t i = 0; i < walk.length; i++)
                elements[i] *= first;
        else
            for (int64_t i = 0; i < walk.length; i++)
                elements[i] *= load_float(factor->bytes, walk.offset[0] + i * walk.step[0]);
    }
}

/* The bytes of `c`, either in place or in *temporary, which the caller frees. */
static const void *borrow(kr_context *ctx, const kr_constant *c, void **temporary)
{
    const void *bytes = kr_constant_bytes(c);
    *temporary = bytes ? NULL : kr_heap_alloc(ctx, (size_t)kr_constant_size(c));
    if (!bytes)
        kr_constant_read(ctx, c, *temporary);
    return bytes ? bytes : *temporary;
}

static void read_concat(kr_context *ctx, const kr_constant *c, char *to)
{
    int64_t strides[KR_MAX_RANK], part_strides[KR_MAX_RANK];
    kr_dense_strides(c->shape.rank, c->shape.dims, strides);
    int size = kr_dtype_size(c->dtype);
    for (int i = 0; i < c->part_count; i++) {
        kr_shape shape = c->parts[i]->shape;
        kr_dense_strides(shape.rank, shape.dims, part_strides);
        void *temporary;
        const void *bytes = borrow(ctx, c->parts[i], &temporary);
        kr_strided_copy(to, strides, bytes, part_strides, shape.rank, shape.dims, size);
        kr_heap_free(ctx, temporary);
        to += shape.dims[c->axis] * strides[c->axis] * size;
    }
}

void kr_constant_read(kr_context *ctx, const kr_constant *c, void *to)
{
    int64_t strides[KR_MAX_RANK];
    int64_t count = kr_dense_strides(c->shape.rank, c->shape.dims, strides);
    void *temporary = NULL;
    switch (c->kind) {
    case KR_CONSTANT_VIEW:
        kr_strided_copy(to, strides, c->bytes, c->strides, c->shape.rank, c->shape.dims,
                        kr_dtype_size(c->dtype));
        break;
    case KR_CONSTANT_SCALED:
        kr_constant_read(ctx, c->parts[0], to);
        scale_in_place(to, c->parts[1]);
        break;
    case KR_CONSTANT_CAST:
        kr_convert_elements(to, c->dtype, borrow(ctx, c->parts[0], &temporary), c->parts[0]->dtype,
                            count);
        break;
    case KR_CONSTANT_CONCAT: read_concat(ctx, c, to); break;
    case KR_CONSTANT_RESHAPED: kr_constant_read(ctx, c->parts[0], to); break;
    case KR_CONSTANT_ENCODED: kr_read_encoded(ctx, c, to); break;
    case KR_CONSTANT_PACKED: kr_read_packed(c, to); break;
    case KR_CONSTANT_DECODED: kr_read_decoded(ctx, c, to); break;
    case KR_CONSTANT_COMPUTED: {
        kr_constant view = kr_computed_view(ctx, c);
        kr_constant_read(ctx, &view, to);
    }
    }
    kr_heap_free(ctx, temporary);
}

static void *read_into_arena(kr_arena *arena, const kr_constant *c)
{
    void *bytes = kr_arena_reserve(arena, kr_constant_size(c), 1);
    kr_constant_read(arena->ctx, c, bytes);
    return bytes;
}

const kr_constant *kr_constant_dense(kr_arena *arena, const kr_constant *c)
{
    if (kr_constant_bytes(c))
        return c;
    return kr_constant_view(arena, c->dtype, c->shape, read_into_arena(arena, c), NULL);
}

const double *kr_constant_reals(kr_arena *arena, const kr_constant *c)
{
    return read_into_arena(arena, kr_constant_cast(arena, c, KR_F64));
}

const int64_t *kr_constant_ints(kr_arena *arena, const kr_constant *c)
{
    return read_into_arena(arena, kr_constant_cast(arena, c, KR_I64));
}
