/* An op's arguments, as its lowering reads them. */
#include <string.h>

#include "import/trace/lower.h"

static kr_builder *builder_of(kr_given given)
{
    return &given.call->lowerer->builder;
}

kr_given kr_given_at(kr_op_call *call, int index)
{
    return (kr_given){call, call->op->parameters[index].name, call->arguments[index]};
}

int kr_given_count(kr_given given)
{
    return given.value.kind == KR_ARGUMENT_LIST ? given.value.count : !kr_is_omitted(given);
}

kr_given kr_given_item(kr_given given, int index)
{
    if (given.value.kind == KR_ARGUMENT_LIST) {
        given.name = kr_format(builder_of(given)->arena, "%s[%d]", given.name, index);
        given.value = given.value.as.items[index];
    }
    return given;
}

kr_given kr_required_item(kr_given given, int index)
{
    kr_given item = kr_given_item(given, index);
    KR_REQUIRE(builder_of(given), !kr_is_omitted(item), "`%s` is missing", item.name);
    return item;
}

void kr_refuse_given(kr_given given, const char *wanted)
{
    kr_builder *b = builder_of(given);
    kr_fail(b->ctx, KR_INVALID_MODEL, "`%s` must be %s, not %.200s", given.name, wanted,
            kr_argument_text(b->arena, given.value));
}

kr_value *kr_given_tensor(kr_given given, kr_dtypes dtypes)
{
    if (given.value.kind != KR_ARGUMENT_TENSOR ||
        !kr_dtype_in(given.value.as.tensor->dtype, dtypes)) {
        kr_arena *arena = builder_of(given)->arena;
        kr_refuse_given(given, dtypes == KR_ANY_DTYPE ? "a tensor"
                                                      : kr_format(arena, "a tensor of %s",
                                                                  kr_dtypes_text(arena, dtypes)));
    }
    return kr_value_of(given.call->lowerer, given.value.as.tensor);
}

/* Rounding is allowed, but not overflow, nor a change in what kind of number it is. */
static bool holds(kr_arena *arena, kr_dtype dtype, kr_argument x)
{
    bool is_real = x.kind == KR_ARGUMENT_REAL;
    if (!is_real && x.kind != KR_ARGUMENT_INTEGER)
        return x.kind == KR_ARGUMENT_TRUTH;
    const kr_constant *number =
        kr_constant_view(arena, is_real ? KR_F64 : KR_I64, KR_SCALAR, &x.as, NULL);
    return (is_real ? kr_is_float(dtype) : dtype != KR_BOOL) &&
           kr_fit_to_dtype(arena, number, dtype, NULL);
}

kr_value *kr_given_data(kr_given given)
{
    kr_builder *b = builder_of(given);
    kr_dtype dtype = given.call->dtype;
    kr_argument x = given.value;
    if (x.kind == KR_ARGUMENT_TENSOR)
        return kr_given_tensor(given, KR_ONLY(dtype));
    if (!holds(b->arena, dtype, x))
        kr_refuse_given(
            given, kr_format(b->arena, "a tensor, or a value that %s holds", kr_dtype_name(dtype)));
    return x.kind == KR_ARGUMENT_REAL ? kr_scalar(b, dtype, x.as.real)
                                      : kr_ints(b, dtype, KR_SCALAR, &x.as.integer);
}

kr_value *kr_data(kr_op_call *call, int index)
{
    return kr_given_data(kr_given_at(call, index));
}

bool kr_given_flag(kr_given given)
{
    if (given.value.kind > KR_ARGUMENT_INTEGER)
        kr_refuse_given(given, "true or false");
    return !kr_is_omitted(given) && given.value.as.integer;
}

int64_t kr_given_integer(kr_given given, int64_t fallback)
{
    if (kr_is_omitted(given))
        return fallback;
    if (given.value.kind != KR_ARGUMENT_INTEGER || !kr_fits_size(given.value.as.integer))
        kr_refuse_given(given, "an integer of 32 bits");
    return given.value.as.integer;
}

double kr_given_real(kr_given given, double fallback)
{
    switch (given.value.kind) {
    case KR_ARGUMENT_NONE: return fallback;
    case KR_ARGUMENT_INTEGER: return (double)given.value.as.integer;
    case KR_ARGUMENT_REAL: return given.value.as.real;
    default: kr_refuse_given(given, "a number");
    }
}

kr_dtype kr_given_dtype(kr_given given, kr_dtypes dtypes)
{
    kr_builder *b = builder_of(given);
    if (given.value.kind != KR_ARGUMENT_WORD)
        kr_refuse_given(given, "the name of a dtype");
    kr_dtype dtype = kr_dtype_named(b->ctx, given.value.as.word);
    if (!kr_dtype_in(dtype, dtypes))
        kr_refuse_given(given, kr_dtypes_text(b->arena, dtypes));
    return dtype;
}

int kr_given_choice(kr_given given, const char *const *choices)
{
    if (kr_is_omitted(given))
        return 0;
    kr_text all = {builder_of(given)->arena};
    for (int i = 0; choices[i]; i++) {
        if (given.value.kind == KR_ARGUMENT_WORD && strcmp(given.value.as.word, choices[i]) == 0)
            return i;
        kr_text_append(&all, "%s\"%s\"", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    kr_refuse_given(given, kr_text_string(&all));
}

kr_value *kr_given_whole(kr_given given)
{
    kr_builder *b = builder_of(given);
    kr_argument x = given.value;
    if (x.kind == KR_ARGUMENT_INTEGER)
        return kr_ints(b, kr_fits_size(x.as.integer) ? KR_I32 : KR_I64, KR_SCALAR, &x.as.integer);
    if (x.kind != KR_ARGUMENT_TENSOR || !kr_shape_is_all(x.as.tensor->shape, 1))
        kr_refuse_given(given, "an integer, or a tensor that holds one");
    return kr_reshape(b, kr_given_tensor(given, KR_INDICES), KR_SCALAR);
}

kr_dim kr_given_size(kr_given given)
{
    if (given.value.kind == KR_ARGUMENT_INTEGER)
        return kr_given_integer(given, 0);
    kr_dim size = kr_element_as_dim(builder_of(given), kr_given_whole(given), 0);
    if (kr_is_static(size) && !kr_fits_size(size))
        kr_refuse_given(given, "an integer of 32 bits");
    return size;
}

kr_dim kr_given_bound(kr_given given, kr_dim fallback)
{
    if (kr_is_omitted(given))
        return fallback;
    kr_dim bound = kr_element_as_dim(builder_of(given), kr_given_whole(given), 0);
    return kr_is_static(bound) ? kr_max64(-KR_MAX_SIZE, kr_min64(bound, KR_MAX_SIZE)) : bound;
}

kr_shape kr_given_sizes(kr_given given)
{
    kr_shape sizes = KR_SCALAR;
    for (int i = 0; i < kr_given_count(given); i++)
        sizes = kr_shape_insert(builder_of(given)->ctx, sizes, i,
                                kr_given_size(kr_given_item(given, i)));
    return sizes;
}

void kr_given_pairs(kr_given given, int count, kr_shape *before, kr_shape *after)
{
    kr_builder *b = builder_of(given);
    *before = *after = kr_shape_filled(count, 0);
    if (!kr_is_omitted(given) && kr_given_count(given) != count)
        kr_refuse_given(given, kr_format(b->arena, "%d pairs of sizes", count));
    for (int i = 0; i < kr_given_count(given); i++) {
        kr_shape pair = kr_given_sizes(kr_given_item(given, i));
        if (pair.rank != 2 ||
            kr_dim_range(b->dims, kr_dim_min(b->dims, pair.dims[0], pair.dims[1])).high < 0)
            kr_refuse_given(kr_given_item(given, i), "a pair of sizes, before and after");
        before->dims[i] = pair.dims[0];
        after->dims[i] = pair.dims[1];
    }
}

int kr_given_axis(kr_given given, int rank, int fallback)
{
    int64_t axis = kr_given_integer(given, fallback);
    KR_REQUIRE(builder_of(given), axis >= -rank && axis < rank,
               "`%s` is %lld, which is out of range for rank %d", given.name, (long long)axis,
               rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

kr_axes kr_given_axes(kr_given given, int rank)
{
    kr_axes axes = kr_is_omitted(given) ? kr_axes_between(0, rank) : 0;
    for (int i = 0; i < kr_given_count(given); i++) {
        int axis = kr_given_axis(kr_required_item(given, i), rank, 0);
        KR_REQUIRE(builder_of(given), !kr_has_axis(axes, axis), "`%s` has axis %d twice",
                   given.name, axis);
        axes |= KR_AXIS(axis);
    }
    return axes;
}
