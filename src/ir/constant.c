/* Building lazy constants. */
#include "ir/constant.h"

/* Rearranging copies the tree, so a larger one is computed instead. */
enum { MAX_COMPLEXITY = 1024 };

static kr_constant *copy_of(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    kr_constant *copy = KR_COPY(arena, kr_constant, c, 1);
    copy->shape = shape;
    copy->parts = KR_COPY(arena, const kr_constant *, (const void *)c->parts, c->part_count);
    return copy;
}

/* Whether a slice of its first axis, such as a tile of a stream, is had without computing it. */
static bool has_lazy_rows(const kr_constant *c)
{
    return c->kind != KR_CONSTANT_RESHAPED || c->parts[0]->shape.dims[0] == c->shape.dims[0];
}

const kr_constant *kr_constant_combine(kr_arena *arena, kr_constant draft,
                                       const kr_constant *const *parts)
{
    kr_constant *c = KR_COPY(arena, kr_constant, &draft, 1);
    c->parts = KR_COPY(arena, const kr_constant *, (const void *)parts, c->part_count);
    c->complexity = 1;
    for (int i = 0; i < c->part_count && c->complexity <= MAX_COMPLEXITY; i++) {
        if (!has_lazy_rows(c->parts[i]))
            c->parts[i] = kr_constant_dense(arena, c->parts[i]);
        c->complexity += c->parts[i]->complexity;
    }
    return c->complexity > MAX_COMPLEXITY ? kr_constant_dense(arena, c) : c;
}

const kr_constant *kr_constant_view(kr_arena *arena, kr_dtype dtype, kr_shape shape,
                                    const void *bytes, const kr_mapping *file)
{
    kr_constant view = {KR_CONSTANT_VIEW, dtype, shape, 1, .bytes = bytes, .file = file};
    kr_dense_strides(shape.rank, shape.dims, view.strides);
    return KR_COPY(arena, kr_constant, &view, 1);
}

/* Deals the new axes, from the last back, out of each run of old axes that is evenly spaced. */
static bool restride(const kr_constant *view, kr_shape shape, int64_t *strides)
{
    int64_t left = 1, stride = 1;
    int old = view->shape.rank;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        while (left % shape.dims[axis] != 0) {
            old--;
            if (view->shape.dims[old] == 1)
                continue;
            if (left == 1)
                stride = view->strides[old];
            else if (view->strides[old] != stride * left)
                return false;
            left *= view->shape.dims[old];
        }
        strides[axis] = stride;
        stride *= shape.dims[axis];
        left /= shape.dims[axis];
    }
    return true;
}

/* The new axis along which every part still is a whole block, or -1. */
static int concat_axis_after_reshape(const kr_constant *c, kr_shape shape)
{
    int64_t outer = kr_static_count(kr_shape_between(c->shape, 0, c->axis));
    for (int axis = 0; axis < shape.rank; axis++) {
        bool fits = kr_static_count(kr_shape_between(shape, 0, axis)) == outer;
        int64_t slab = kr_static_count(kr_shape_with(shape, axis, 1));
        for (int i = 0; i < c->part_count && fits; i++)
            fits = kr_static_count(c->parts[i]->shape) % slab == 0;
        if (fits)
            return axis;
    }
    return -1;
}

static const kr_constant *reshape_parts(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    kr_constant *result = copy_of(arena, c, shape);
    if (!c->part_count)
        return restride(c, shape, result->strides) ? result : NULL;
    if (c->kind == KR_CONSTANT_CONCAT) {
        result->axis = concat_axis_after_reshape(c, shape);
        if (result->axis < 0)
            return NULL;
    }
    for (int i = 0; i < c->part_count; i++) {
        kr_shape part = shape;
        if (c->kind == KR_CONSTANT_CONCAT)
            part.dims[result->axis] = kr_static_count(c->parts[i]->shape) /
                                      kr_static_count(kr_shape_with(shape, result->axis, 1));
        result->parts[i] = reshape_parts(arena, c->parts[i], part);
        if (!result->parts[i])
            return NULL;
    }
    return result;
}

/* It stays outermost, for writers to find, unless that would store a scale for each element. */
static const kr_constant *reshape_decoded(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    kr_constant *draft = copy_of(arena, c, shape);
    for (int i = 0; i < c->part_count; i++) {
        draft->parts[i] = kr_constant_reshape(arena, c->parts[i], shape);
        if (i > 0 && !has_lazy_rows(draft->parts[i]))
            return NULL;
    }
    return kr_constant_combine(arena, *draft, draft->parts);
}

const kr_constant *kr_constant_reshape(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    if (kr_shape_is_empty(shape))
        return kr_constant_view(arena, c->dtype, shape, "", NULL);
    if (c->kind == KR_CONSTANT_RESHAPED)
        c = c->parts[0];
    const kr_constant *result =
        (c->kind == KR_CONSTANT_DECODED ? reshape_decoded : reshape_parts)(arena, c, shape);
    return result ? result
                  : kr_constant_combine(
                        arena,
                        (kr_constant){KR_CONSTANT_RESHAPED, c->dtype, shape, .part_count = 1}, &c);
}

/* If a reshape only merges axes, the permutation of its source that does what `perm` does to it. */
static bool permute_source(const kr_constant *reshaped, kr_perm perm, kr_perm *wider)
{
    kr_shape source = reshaped->parts[0]->shape;
    int starts[KR_MAX_RANK + 1] = {0};
    for (int axis = 0, next = 0; axis < perm.rank; axis++) {
        int64_t count = 1;
        while (count < reshaped->shape.dims[axis])
            count *= source.dims[next++];
        if (count != reshaped->shape.dims[axis])
            return false;
        starts[axis + 1] = axis + 1 < perm.rank ? next : source.rank;
    }
    for (int axis = 0; axis < perm.rank; axis++)
        for (int i = starts[perm.axes[axis]]; i < starts[perm.axes[axis] + 1]; i++)
            wider->axes[wider->rank++] = i;
    return true;
}

const kr_constant *kr_constant_permute(kr_arena *arena, const kr_constant *c, kr_perm perm)
{
    kr_shape shape = kr_shape_permute(c->shape, perm);
    if (c->kind == KR_CONSTANT_RESHAPED && kr_perm_keeps_order(perm, c->shape))
        return kr_constant_reshape(arena, c, shape);
    kr_perm wider = {0};
    if (c->kind == KR_CONSTANT_RESHAPED && c->parts[0]->kind == KR_CONSTANT_DECODED &&
        permute_source(c, perm, &wider))
        return kr_constant_reshape(arena, kr_constant_permute(arena, c->parts[0], wider), shape);
    if (c->kind == KR_CONSTANT_RESHAPED)
        c = kr_constant_dense(arena, c);
    kr_constant *result = copy_of(arena, c, shape);
    for (int axis = 0; axis < perm.rank; axis++) {
        result->strides[axis] = c->strides[perm.axes[axis]];
        if (perm.axes[axis] == c->axis)
            result->axis = axis;
    }
    for (int i = 0; i < c->part_count; i++)
        result->parts[i] = kr_constant_permute(arena, c->parts[i], perm);
    return result;
}

static const kr_constant *slice_across_parts(kr_arena *arena, const kr_constant *c, int64_t start,
                                             int64_t size, int64_t step)
{
    const kr_constant **parts = KR_NEW(arena, const kr_constant *, c->part_count);
    int count = 0;
    for (int i = 0; i < c->part_count && size > 0; i++) {
        int64_t extent = c->parts[i]->shape.dims[c->axis];
        int64_t taken = start < extent ? kr_min64(size, (extent - start - 1) / step + 1) : 0;
        if (taken)
            parts[count++] = kr_constant_slice(arena, c->parts[i], c->axis, start, taken, step);
        start += taken * step - extent;
        size -= taken;
    }
    return kr_constant_concat(arena, parts, count, c->axis);
}

const kr_constant *kr_constant_slice(kr_arena *arena, const kr_constant *c, int axis, int64_t start,
                                     int64_t size, int64_t step)
{
    kr_shape shape = kr_shape_with(c->shape, axis, size);
    if (size == c->shape.dims[axis])
        return c;
    if (kr_shape_is_empty(shape))
        return kr_constant_reshape(arena, c, shape);
    if (size == 1)
        step = 1;
    if (c->kind == KR_CONSTANT_CONCAT && c->axis == axis)
        return slice_across_parts(arena, c, start, size, step);
    if (c->kind == KR_CONSTANT_RESHAPED) {
        if (axis == 0 && has_lazy_rows(c))
            return kr_constant_reshape(
                arena, kr_constant_slice(arena, c->parts[0], 0, start, size, step), shape);
        c = kr_constant_dense(arena, c);
    }
    kr_constant *result = copy_of(arena, c, shape);
    if (c->kind == KR_CONSTANT_VIEW) {
        result->bytes += start * c->strides[axis] * kr_dtype_size(c->dtype);
    } else if (c->kind == KR_CONSTANT_PACKED) {
        int64_t bit = c->first_bit + start * c->strides[axis] * c->packing.bits;
        result->bytes += bit / 8;
        result->first_bit = (int)(bit % 8);
    } else if (c->kind == KR_CONSTANT_COMPUTED) {
        result->offset += start * c->strides[axis];
    }
    result->strides[axis] *= step;
    for (int i = 0; i < c->part_count; i++)
        result->parts[i] = kr_constant_slice(arena, c->parts[i], axis, start, size, step);
    return result;
}

const kr_constant *kr_constant_broadcast(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    kr_constant *result =
        copy_of(arena, c->kind == KR_CONSTANT_VIEW ? c : kr_constant_dense(arena, c), shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (c->shape.dims[axis] == 1)
            result->strides[axis] = 0;
    return result;
}

const kr_constant *kr_constant_concat(kr_arena *arena, const kr_constant *const *parts, int count,
                                      int axis)
{
    kr_constant draft = {KR_CONSTANT_CONCAT, parts[0]->dtype,
                         kr_shape_with(parts[0]->shape, axis, 0), .axis = axis};
    const kr_constant **kept = KR_NEW(arena, const kr_constant *, count);
    for (int i = 0; i < count; i++) {
        draft.shape.dims[axis] += parts[i]->shape.dims[axis];
        if (!kr_shape_is_empty(parts[i]->shape))
            kept[draft.part_count++] = parts[i];
    }
    if (draft.part_count == 0)
        return kr_constant_reshape(arena, parts[0], draft.shape);
    return draft.part_count == 1 ? kept[0] : kr_constant_combine(arena, draft, kept);
}

const kr_constant *kr_constant_cast(kr_arena *arena, const kr_constant *c, kr_dtype dtype)
{
    if (c->dtype == dtype)
        return c;
    if (c->kind == KR_CONSTANT_RESHAPED)
        return kr_constant_reshape(arena, kr_constant_cast(arena, c->parts[0], dtype), c->shape);
    return kr_constant_combine(
        arena, (kr_constant){KR_CONSTANT_CAST, dtype, c->shape, .part_count = 1}, &c);
}

const kr_constant *kr_constant_scale(kr_arena *arena, const kr_constant *c,
                                     const kr_constant *factor)
{
    const kr_constant *parts[] = {c, kr_constant_broadcast(arena, factor, c->shape)};
    return kr_constant_combine(
        arena, (kr_constant){KR_CONSTANT_SCALED, KR_F32, c->shape, .part_count = 2}, parts);
}
