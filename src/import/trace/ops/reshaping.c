/* Ops that rearrange, join, split and repeat elements. */
#include "formulas/indexing.h"
#include "formulas/repeat.h"
#include "formulas/shapes.h"
#include "import/trace/op.h"

static int axis_at(kr_op_call *call, int index, const kr_value *x, int fallback)
{
    return kr_given_axis(kr_given_at(call, index), kr_rank(x), fallback);
}

static kr_value *lower_reshape(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_shape shape = kr_given_sizes(kr_given_at(call, 1));
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        kr_shape known = kr_shape_with(shape, axis, 1);
        for (int other = 0; other < shape.rank; other++)
            KR_REQUIRE(b, kr_dim_range(b->dims, known.dims[other]).high >= 0,
                       "one size may be -1, and no other negative");
        shape.dims[axis] = kr_missing_size(b, x->shape, known);
    }
    return kr_reshape(b, x, shape);
}

static kr_value *lower_flatten(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_with_rank(b, kr_data(call, 0), 1);
    int first = axis_at(call, 1, x, 0), last = axis_at(call, 2, x, -1);
    KR_REQUIRE(b, first <= last, "`start_dim` comes after `end_dim`");
    return kr_merge_axes(b, x, first, last + 1);
}

static kr_value *lower_squeeze(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_axes axes = kr_given_axes(kr_given_at(call, 1), kr_rank(x));
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_has_axis(axes, axis))
            kr_same_size(b->dims, kr_size(x, axis), "the size of a squeezed axis", 1, "one");
    return kr_reshape(b, x, kr_shape_without(x->shape, axes));
}

static kr_value *lower_unsqueeze(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_unsqueeze(b, x, kr_given_axis(kr_given_at(call, 1), kr_rank(x) + 1, 0));
}

static kr_value *lower_expand(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_shape sizes = kr_given_sizes(kr_given_at(call, 1));
    KR_REQUIRE(b, sizes.rank >= kr_rank(x), "`sizes` has fewer entries than the input has axes");
    for (int axis = sizes.rank - kr_rank(x); axis < sizes.rank; axis++)
        if (sizes.dims[axis] == -1)
            sizes.dims[axis] = kr_size(x, axis - sizes.rank);
    return kr_broadcast(b, x, sizes);
}

static kr_value *lower_permute(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_given order = kr_given_at(call, 1);
    kr_perm perm = {kr_rank(x)};
    if (kr_given_axes(order, perm.rank) != kr_axes_between(0, perm.rank))
        kr_refuse_given(order, "a list of all the input's axes");
    for (int axis = 0; axis < perm.rank; axis++)
        perm.axes[axis] = (uint16_t)kr_given_axis(kr_given_item(order, axis), perm.rank, 0);
    return kr_transpose(b, x, perm);
}

static kr_value *lower_transpose(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_perm perm = kr_perm_identity(kr_rank(x));
    int first = axis_at(call, 1, x, 0), second = axis_at(call, 2, x, 0);
    perm.axes[first] = (uint16_t)second;
    perm.axes[second] = (uint16_t)first;
    return kr_transpose(b, x, perm);
}

static kr_value *lower_flip(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_reverse(b, x, kr_given_axes(kr_given_at(call, 1), kr_rank(x)));
}

enum { CONCATENATE, STACK };

static kr_value *lower_join(kr_builder *b, kr_op_call *call)
{
    kr_given list = kr_given_at(call, 0);
    kr_values parts = {kr_given_count(list), KR_NEW(b->arena, kr_value *, kr_given_count(list))};
    if (list.value.kind != KR_ARGUMENT_LIST || !parts.count)
        kr_refuse_given(list, "a list of one or more tensors");
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_given_data(kr_given_item(list, i));
    bool stacks = call->op->variant == STACK;
    int axis = kr_given_axis(kr_given_at(call, 1), kr_rank(parts.items[0]) + stacks, 0);
    return (stacks ? kr_stack : kr_concat)(b, parts, axis);
}

static kr_value *lower_split(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_given cuts = kr_given_at(call, 1);
    int axis = axis_at(call, 2, x, 0);
    bool is_even = cuts.value.kind != KR_ARGUMENT_LIST;
    int64_t count = is_even ? kr_given_integer(cuts, 0) : (int64_t)cuts.value.count + 1;
    KR_REQUIRE(b, count >= 1 && count <= KR_MAX_UNROLLED, "there must be from 1 to %d parts",
               KR_MAX_UNROLLED);
    kr_dim size = kr_size(x, axis), each = kr_dim_floor_div(b->dims, size, count);
    if (is_even) {
        KR_REQUIRE(b, !kr_is_static(size) || size % count == 0,
                   "a size of %lld does not split into %lld equal parts", (long long)size,
                   (long long)count);
        x = kr_split_axis(b, x, axis, KR_SHAPE(kr_dim_mul(b->dims, each, count)));
    }

    call->results = (kr_values){(int)count, KR_NEW(b->arena, kr_value *, count)};
    kr_dim start = 0;
    for (int i = 0; i < count; i++) {
        kr_dim end = is_even         ? kr_dim_mul(b->dims, each, i + 1)
                     : i + 1 < count ? kr_given_bound(kr_required_item(cuts, i), 0)
                                     : size;
        call->results.items[i] = is_even ? kr_slice_axis(b, x, axis, start, each, 1)
                                         : kr_slice_between(b, x, axis, start, end, 1);
        start = end;
    }
    return NULL;
}

static kr_value *lower_repeat(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_dim repeats = kr_given_size(kr_given_at(call, 1));
    int axis = axis_at(call, 2, x, 0);
    b->reason = "repeat each element";
    x = kr_unsqueeze(b, x, axis + 1);
    x = kr_broadcast(b, x, kr_shape_with(x->shape, axis + 1, repeats));
    return kr_merge_axes(b, x, axis, axis + 2);
}

static kr_value *lower_tile(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_tile(b, x, kr_given_sizes(kr_given_at(call, 1)));
}

static kr_value *lower_pad(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_shape before, after;
    kr_given_pairs(kr_given_at(call, 1), kr_rank(x), &before, &after);
    kr_given_choice(kr_given_at(call, 2), KR_CHOICES("constant"));
    kr_value *fill = kr_is_omitted(kr_given_at(call, 3)) ? NULL : kr_data(call, 3);
    return kr_pad(b, x, before, after, KR_PAD_CONSTANT, fill);
}

#define INPUT {"input", KR_DATA}
#define DIM {"dim", KR_PLAIN, "0"}
#define ALL KR_TRACE_ALL

const kr_tensor_op kr_reshaping_ops[] = {
    {"reshape", lower_reshape, 0, ALL, KR_PARAMETERS(INPUT, {"shape"}),
     "The same elements in another shape. One size may be -1."},
    {"flatten", lower_flatten, 0, ALL,
     KR_PARAMETERS(INPUT, {"start_dim", KR_PLAIN, "0"}, {"end_dim", KR_PLAIN, "-1"}),
     "Merges these two axes and those between them."},
    {"squeeze", lower_squeeze, 0, ALL, KR_PARAMETERS(INPUT, {"dims"}), "Removes axes of size 1."},
    {"unsqueeze", lower_unsqueeze, 0, ALL, KR_PARAMETERS(INPUT, {"dim"}),
     "Adds an axis of size 1."},
    {"expand", lower_expand, 0, ALL, KR_PARAMETERS(INPUT, {"sizes"}),
     "Broadcasts to these sizes. -1 keeps one."},
    {"permute", lower_permute, 0, ALL, KR_PARAMETERS(INPUT, {"perm"}),
     "Axis i of the result is axis `perm[i]` of the input."},
    {"transpose", lower_transpose, 0, ALL, KR_PARAMETERS(INPUT, {"dim0"}, {"dim1"}),
     "Swaps two axes."},
    {"flip", lower_flip, 0, ALL, KR_PARAMETERS(INPUT, {"dims", KR_PLAIN, "all"}),
     "Reverses along these axes."},
    {"concatenate", lower_join, CONCATENATE, ALL, KR_PARAMETERS({"tensors", KR_DATA}, DIM),
     "Joins along an axis."},
    {"stack", lower_join, STACK, ALL, KR_PARAMETERS({"tensors", KR_DATA}, DIM),
     "Joins along a new axis."},
    {"split", lower_split, 0, ALL, KR_PARAMETERS(INPUT, {"indices_or_sections"}, DIM),
     "Several results: so many equal parts, or the parts between a list of indices."},
    {"repeat", lower_repeat, 0, ALL, KR_PARAMETERS(INPUT, {"repeats"}, {"dim"}),
     "Repeats each element, as NumPy's `repeat`."},
    {"tile", lower_tile, 0, ALL, KR_PARAMETERS(INPUT, {"repeats"}),
     "Repeats the whole tensor, as NumPy's `tile`."},
    {"pad", lower_pad, 0, ALL,
     KR_PARAMETERS(INPUT, {"pad"}, {"mode", KR_PLAIN, "constant"}, {"value", KR_DATA, "0"}),
     "Adds `value` around each axis: `pad` has a pair, before and after, for each."},
    {0},
};
