/* Ops that pick elements by their positions. */
#include <string.h>

#include "formulas/indexing.h"
#include "import/trace/op.h"

/* Constant indices are checked here, since a target may clamp them or read astray. */
static kr_value *take(kr_builder *b, kr_value *x, kr_value *indices, int axis)
{
    kr_dim size = kr_size(x, axis);
    const kr_constant *known = kr_constant_of(indices);
    const int64_t *elements = known ? kr_constant_ints(b->arena, known) : NULL;
    int64_t most = kr_dim_range(b->dims, size).high;
    for (int64_t i = 0; known && i < kr_static_count(known->shape); i++)
        KR_REQUIRE(b, elements[i] >= -most && elements[i] < most,
                   "the index %lld is out of range for a size of %s", (long long)elements[i],
                   kr_dim_text(b->dims, size));
    b->reason = "count negative indices from the end";
    indices = kr_wrap_axis_indices(b, indices, size);
    b->reason = NULL;
    return kr_gather(b, x, indices, axis);
}

static kr_value *lower_gather(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    int axis = kr_given_axis(kr_given_at(call, 1), kr_rank(x), 0);
    return take(b, x, kr_given_tensor(kr_given_at(call, 2), KR_INDICES), axis);
}

/* Stepping backwards is stepping forwards through the reverse, where index i is -1 - i. */
static kr_value *take_slice(kr_builder *b, kr_value *x, int axis, kr_given slice)
{
    if (slice.value.count != 3)
        kr_refuse_given(slice, "a slice: [start, stop, step]");
    kr_dim step = kr_given_bound(kr_given_item(slice, 2), 1);
    if (!kr_is_static(step))
        kr_refuse_given(kr_given_item(slice, 2), "an integer");
    kr_dim start = kr_given_bound(kr_given_item(slice, 0), step < 0 ? -1 : 0);
    kr_dim stop = kr_given_bound(kr_given_item(slice, 1), step < 0 ? INT32_MIN : KR_MAX_SIZE);
    if (step >= 0)
        return kr_slice_between(b, x, axis, start, stop, step);
    start = kr_dim_sub(b->dims, -1, start);
    stop = kr_dim_sub(b->dims, -1, stop);
    return kr_slice_between(b, kr_reverse(b, x, KR_AXIS(axis)), axis, start, stop, -step);
}

static bool is_ellipsis(kr_argument index)
{
    return index.kind == KR_ARGUMENT_WORD && strcmp(index.as.word, "...") == 0;
}

static bool picks(kr_argument index)
{
    return index.kind == KR_ARGUMENT_INTEGER || index.kind == KR_ARGUMENT_TENSOR;
}

/* How many axes an ellipsis stands for. */
static int axes_left_over(kr_builder *b, const kr_value *x, kr_given indices)
{
    int left = kr_rank(x), ellipses = 0, arrays = 0;
    for (int i = 0; i < kr_given_count(indices); i++) {
        kr_argument index = kr_given_item(indices, i).value;
        left -= picks(index) || index.kind == KR_ARGUMENT_LIST;
        ellipses += is_ellipsis(index);
        arrays += index.kind == KR_ARGUMENT_TENSOR && kr_tensor_rank(index.as.tensor);
    }
    KR_REQUIRE(b, left >= 0, "there are more indices than the tensor has axes");
    KR_REQUIRE(b, ellipses <= 1, "there is more than one ellipsis");
    if (arrays > 1)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "only one index may be a tensor with axes\nindex one axis at a time");
    return left;
}

/* If the indices that pick are not side by side, NumPy puts the axes that they give first. */
static bool are_scattered(kr_given indices)
{
    int runs = 0;
    for (int i = 0; i < kr_given_count(indices); i++)
        runs += picks(kr_given_item(indices, i).value) &&
                (!i || !picks(kr_given_item(indices, i - 1).value));
    return runs > 1;
}

static kr_value *lower_index(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_given indices = kr_given_at(call, 1);
    int left_over = axes_left_over(b, x, indices), axis = 0;
    for (int i = 0; i < kr_given_count(indices); i++) {
        kr_given index = kr_given_item(indices, i);
        if (is_ellipsis(index.value)) {
            axis += left_over;
        } else if (kr_is_omitted(index)) {
            x = kr_unsqueeze(b, x, axis++);
        } else if (index.value.kind == KR_ARGUMENT_LIST) {
            x = take_slice(b, x, axis++, index);
        } else if (picks(index.value)) {
            kr_value *places = index.value.kind == KR_ARGUMENT_TENSOR
                                   ? kr_given_tensor(index, KR_INDICES)
                                   : kr_dim_scalar(b, KR_I32, kr_given_size(index));
            x = take(b, x, places, axis);
            for (int moved = 0; moved < kr_rank(places); moved++, axis++)
                x = are_scattered(indices) ? kr_move_axis(b, x, axis, moved) : x;
        } else {
            kr_refuse_given(index, "an integer, a tensor of them, a slice, none or \"...\"");
        }
    }
    return x;
}

enum { UPPER, LOWER };

static kr_value *lower_triangle(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    KR_REQUIRE(b, kr_rank(x) >= 2, "the input needs at least two axes");
    kr_dim diagonal = kr_given_bound(kr_given_at(call, 1), 0);
    b->reason = "mask the other triangle";
    return kr_triangle(b, x, diagonal, call->op->variant == LOWER);
}

static const kr_op_parameter triangle[] = {{"input", KR_DATA}, {"diagonal", KR_PLAIN, "0"}, {0}};

const kr_tensor_op kr_indexing_ops[] = {
    {"gather", lower_gather, 0, KR_TRACE_ALL, KR_PARAMETERS({"input", KR_DATA}, {"dim"}, {"index"}),
     "NumPy's `take`. `index` is int32 or int64, and a negative one counts from the end."},
    {"index", lower_index, 0, KR_TRACE_ALL, KR_PARAMETERS({"input", KR_DATA}, {"indices"}),
     "NumPy's indexing, by integers, slices as [start, stop, step], none, \"...\" and at most one "
     "integer tensor with axes."},
    {"tril", lower_triangle, LOWER, KR_TRACE_ALL, triangle,
     "Zeros above a diagonal of the last two axes."},
    {"triu", lower_triangle, UPPER, KR_TRACE_ALL, triangle,
     "Zeros below a diagonal of the last two axes."},
    {0},
};
