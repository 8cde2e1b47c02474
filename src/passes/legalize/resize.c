#include "passes/legalize/resize.h"

#include "passes/legalize/resize_taps.h"

enum {
    /* A matrix product does a multiply-add for every input element, where gathering makes three
     * passes for each tap. So the product wins up to this many input elements to a tap; far more on
     * the last axis, where a gather copies elements one by one. */
    ELEMENTS_PER_TAP = 32,
    ELEMENTS_PER_SCATTERED_TAP = 128,
    MAX_MATRIX_ELEMENTS = 1 << 20,

    MAX_UNROLLED_TAPS = 4,
};

static bool is_innermost(const kr_value *x, int axis)
{
    return kr_shape_is_all(kr_shape_between(x->shape, axis + 1, kr_rank(x)), 1);
}

static bool prefers_matrix(const kr_value *x, int axis, kr_resize_taps taps)
{
    kr_dim from = kr_size(x, axis);
    if (!kr_is_static(from) || !kr_constant_of(taps.indices) || !kr_constant_of(taps.weights))
        return false;
    int64_t per_tap = is_innermost(x, axis) ? ELEMENTS_PER_SCATTERED_TAP : ELEMENTS_PER_TAP;
    return from <= per_tap * kr_size(taps.indices, 0) &&
           from * kr_size(taps.indices, 1) <= MAX_MATRIX_ELEMENTS;
}

/* The weight of each input element in each output element: [to, from]. */
static kr_value *weight_matrix(kr_builder *b, kr_resize_taps taps, int64_t from, kr_dtype dtype)
{
    kr_arena scratch = {b->ctx};
    const int64_t *indices = kr_constant_ints(&scratch, kr_constant_of(taps.indices));
    const double *weights = kr_constant_reals(&scratch, kr_constant_of(taps.weights));
    int64_t to = kr_size(taps.indices, 1);
    double *elements = KR_NEW(&scratch, double, to *from);
    for (int64_t i = 0; i < kr_static_count(taps.indices->shape); i++)
        elements[i % to * from + indices[i]] += weights[i];
    kr_value *matrix = kr_reals(b, dtype, KR_SHAPE(to, from), elements);
    kr_arena_clear(&scratch);
    return matrix;
}

static kr_value *multiply_by_matrix(kr_builder *b, kr_value *x, int axis, kr_resize_taps taps)
{
    kr_value *matrix = weight_matrix(b, taps, kr_size(x, axis), x->dtype);
    if (is_innermost(x, axis))
        return kr_dense(b, kr_merge_axes(b, x, axis, kr_rank(x)), matrix, NULL);
    return kr_matmul(b, matrix, kr_around_axis(b, x, axis));
}

static kr_value *row_of(kr_builder *b, kr_value *table, int64_t row)
{
    return kr_squeeze(b, kr_slice_axis(b, table, 0, row, 1, 1), KR_AXIS(0));
}

/* Keeps the data's axes, and so suits any layout. */
static kr_value *add_each_tap(kr_builder *b, kr_value *x, int axis, kr_resize_taps taps)
{
    kr_value *weights = kr_cast(b, taps.weights, x->dtype), *sum = NULL;
    for (int64_t tap = 0; tap < kr_size(taps.indices, 0); tap++) {
        kr_value *term = kr_gather(b, x, row_of(b, taps.indices, tap), axis);
        term = kr_mul(b, term, kr_along_axis(b, row_of(b, weights, tap), axis, kr_rank(x)));
        sum = sum ? kr_add(b, sum, term) : term;
    }
    return sum;
}

static kr_value *reduce_over_taps(kr_builder *b, kr_value *x, int axis, kr_resize_taps taps)
{
    kr_value *weights = kr_unsqueeze(b, kr_cast(b, taps.weights, x->dtype), 2);
    kr_value *terms = kr_gather(b, kr_around_axis(b, x, axis), taps.indices, 1);
    return kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, terms, weights), KR_AXIS(1));
}

static kr_value *resample(kr_builder *b, kr_value *x, int axis, kr_resize_taps taps)
{
    if (!taps.weights)
        return kr_gather(b, x, taps.indices, axis);
    kr_dim count = kr_size(taps.indices, 0);
    kr_shape shape = kr_shape_with(x->shape, axis, kr_size(taps.indices, 1));
    if (prefers_matrix(x, axis, taps))
        return kr_reshape(b, multiply_by_matrix(b, x, axis, taps), shape);
    if (kr_is_static(count) && count <= MAX_UNROLLED_TAPS)
        return add_each_tap(b, x, axis, taps);
    return kr_reshape(b, reduce_over_taps(b, x, axis, taps), shape);
}

/* The cheapest order keeps the data small while the innermost axis, the dearest, is done: axes that
 * shrink go first, from the outside in, and then the others from the inside out. */
static int next_axis(kr_dims *dims, const kr_value *x, kr_shape size, kr_axes remaining)
{
    int last = 0;
    for (int axis = 0; axis < kr_rank(x); axis++) {
        if (!kr_has_axis(remaining, axis))
            continue;
        if (kr_dim_at_most(dims, size.dims[axis], kr_size(x, axis)))
            return axis;
        last = axis;
    }
    return last;
}

kr_value *kr_expand_resize(kr_builder *b, kr_value *x, const kr_resize_attrs *resize,
                           const kr_resize_operands *operands)
{
    kr_dtype dtype = x->dtype;
    if (resize->filter != KR_NEAREST && dtype != KR_F64)
        x = kr_cast(b, x, KR_F32);

    kr_value *outside = kr_scalar(b, KR_BOOL, false);
    for (kr_axes remaining = resize->axes; remaining;) {
        int axis = next_axis(b->dims, x, resize->size, remaining);
        remaining &= ~KR_AXIS(axis);
        if (resize->size.dims[axis] == 0 || kr_size(x, axis) == 0) {
            x = kr_full(b, x->dtype, kr_shape_with(x->shape, axis, resize->size.dims[axis]), 0);
            continue;
        }
        kr_resize_taps taps = kr_taps_for(b, resize, operands, axis, kr_size(x, axis));
        x = resample(b, x, axis, taps);
        if (taps.outside)
            outside =
                kr_binary(b, KR_OP_OR, outside, kr_along_axis(b, taps.outside, axis, kr_rank(x)));
    }
    return kr_cast(b, kr_select(b, outside, kr_scalar(b, x->dtype, resize->fill), x), dtype);
}

static kr_value *expand_resize(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_resize_operands operands = {0};
    for (int axis = 0; axis < resize->size.rank; axis++) {
        if (resize->scale[axis] != 0)
            operands.scale[axis] = kr_scalar(b, KR_F32, resize->scale[axis]);
        operands.start[axis] = kr_scalar(b, KR_F32, resize->start[axis]);
        operands.end[axis] = kr_scalar(b, KR_F32, resize->end[axis]);
    }
    return kr_expand_resize(b, node->inputs[0], resize, &operands);
}

const kr_lowering kr_resize_lowerings[] = {
    KR_LOWERING("resize axis by axis", KR_OP_RESIZE, KR_LACKS_OP | KR_LACKS_FORM | KR_LACKS_RANK,
                expand_resize),
    {0},
};
