/* Telling whether two constants are equal, without reading much unless they are. */
#include <string.h>

#include "ir/constant.h"

enum { SMALL_SIZE = 512, SAMPLE_SIZE = 128, SAMPLED_ROWS = 3, PIECE_SIZE = 1 << 20 };

/* The axis order in which the constant's source lies, which is the cheap one to read it in. */
static kr_perm storage_order(const kr_constant *c)
{
    kr_perm order = kr_perm_identity(c->shape.rank);
    while (c->part_count && c->kind != KR_CONSTANT_RESHAPED)
        c = c->parts[0];
    for (int i = 1; i < order.rank && !c->part_count; i++) {
        int at = i;
        for (; at > 0 && c->strides[order.axes[at - 1]] < c->strides[i]; at--)
            order.axes[at] = order.axes[at - 1];
        order.axes[at] = i;
    }
    return order;
}

/* A few elements from all over, at places that depend only on the shape. */
static const kr_constant *sample_of(kr_arena *arena, const kr_constant *c)
{
    if (kr_constant_size(c) <= SMALL_SIZE)
        return c;
    if (c->kind == KR_CONSTANT_RESHAPED)
        c = c->parts[0];
    for (int axis = 0; axis < c->shape.rank && kr_constant_size(c) > SAMPLE_SIZE; axis++) {
        int64_t extent = c->shape.dims[axis], row_size = kr_constant_size(c) / extent;
        int64_t count = kr_min64(extent, kr_max64(SAMPLE_SIZE / row_size, SAMPLED_ROWS));
        int64_t step = extent / count;
        c = kr_constant_slice(arena, c, axis, step / 2, count, step);
    }
    return c;
}

uint64_t kr_constant_hash(kr_context *ctx, const kr_constant *c)
{
    uint64_t hash = kr_hash_bytes(c->dtype, c->shape.dims, (size_t)c->shape.rank * sizeof(kr_dim));
    if (c->thunk && kr_constant_size(c) > SMALL_SIZE)
        return kr_hash_int(kr_hash_int(hash, (uintptr_t)c->thunk), (uint64_t)c->offset);
    kr_arena scratch = {ctx};
    const kr_constant *sample = kr_constant_dense(&scratch, sample_of(&scratch, c));
    hash = kr_hash_bytes(hash, sample->bytes, (size_t)kr_constant_size(sample));
    if (kr_constant_size(c) > PIECE_SIZE / 16)
        kr_constant_release(c);
    kr_arena_clear(&scratch);
    return hash;
}

static bool equal_in_halves(kr_arena *arena, const kr_constant *a, const kr_constant *b)
{
    int axis = 0;
    while (a->shape.dims[axis] == 1)
        axis++;
    int64_t rows = a->shape.dims[axis], bounds[] = {0, rows / 2, rows};
    bool equal = true;
    for (int half = 0; half < 2 && equal; half++) {
        int64_t start = bounds[half], count = bounds[half + 1] - start;
        const kr_constant *left = kr_constant_slice(arena, a, axis, start, count, 1);
        const kr_constant *right = kr_constant_slice(arena, b, axis, start, count, 1);
        equal = kr_constant_equal(arena->ctx, left, right);
        kr_constant_release(left);
        kr_constant_release(right);
    }
    return equal;
}

bool kr_constant_equal(kr_context *ctx, const kr_constant *a, const kr_constant *b)
{
    if (a == b || a->dtype != b->dtype || !kr_shape_equal(a->shape, b->shape))
        return a == b;
    int64_t size = kr_constant_size(a);
    kr_arena scratch = {ctx};
    bool equal;
    if (size <= PIECE_SIZE) {
        const void *bytes = kr_constant_dense(&scratch, a)->bytes;
        equal = memcmp(bytes, kr_constant_dense(&scratch, b)->bytes, (size_t)size) == 0;
    } else if (a->kind == KR_CONSTANT_RESHAPED || b->kind == KR_CONSTANT_RESHAPED) {
        equal = a->kind == b->kind && kr_constant_equal(ctx, a->parts[0], b->parts[0]);
    } else {
        kr_perm order = storage_order(a);
        const kr_constant *left = kr_constant_permute(&scratch, a, order);
        equal = equal_in_halves(&scratch, left, kr_constant_permute(&scratch, b, order));
    }
    kr_arena_clear(&scratch);
    return equal;
}

bool kr_constant_same(const kr_constant *a, const kr_constant *b)
{
    bool same = a->kind == b->kind && a->dtype == b->dtype && kr_shape_equal(a->shape, b->shape) &&
                a->bytes == b->bytes && a->part_count == b->part_count &&
                (a->kind != KR_CONSTANT_CONCAT || a->axis == b->axis) &&
                a->codes.low == b->codes.low && a->codes.high == b->codes.high &&
                a->allows_hybrid == b->allows_hybrid && a->first_bit == b->first_bit &&
                a->packing.sign == b->packing.sign && a->thunk == b->thunk &&
                a->offset == b->offset && a->allows_halves == b->allows_halves;
    for (int axis = 0; same && axis < a->shape.rank; axis++)
        same = a->strides[axis] == b->strides[axis];
    for (int i = 0; same && i < a->part_count; i++)
        same = kr_constant_same(a->parts[i], b->parts[i]);
    return same;
}
