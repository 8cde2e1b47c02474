/* Tensors that are made from sizes and numbers, and the sizes of tensors. */
#include <math.h>
#include <string.h>

#include "formulas/indexing.h"
#include "import/trace/lower.h"

/* A size is a number, a name, [least, most], [name, least, most], or omitted. */
static void declare_size(kr_builder *b, kr_given given, kr_tensor_spec *input, int axis)
{
    const char *name = kr_axis_symbol(b->arena, input->name, axis);
    int count = kr_given_count(given), first = 0;
    if (count && kr_given_item(given, 0).value.kind == KR_ARGUMENT_WORD)
        name = kr_given_item(given, first++).value.as.word;
    kr_range sizes = KR_ANY_SIZE;
    if (count > first) {
        sizes.low = kr_given_integer(kr_given_item(given, first), 0);
        sizes.high = kr_given_integer(kr_given_item(given, count - 1), KR_MAX_SIZE);
    }
    if (count > first + 2 || sizes.low < 0 || sizes.low > sizes.high)
        kr_refuse_given(given, "a size, a name, or a range from one size up to another");
    input->sizes[axis] = sizes;
    input->symbols[axis] = sizes.low < sizes.high ? name : NULL;
}

static kr_tensor_spec declared_input(kr_builder *b, kr_op_call *call)
{
    kr_given name = kr_given_at(call, 0), shape = kr_given_at(call, 1);
    if (name.value.kind != KR_ARGUMENT_WORD || !*name.value.as.word)
        kr_refuse_given(name, "a name");
    kr_tensor_spec input = {name.value.as.word, call->dtype, true, kr_given_count(shape)};
    if (input.rank > KR_MAX_RANK)
        kr_fail(b->ctx, KR_UNSUPPORTED, "a tensor has at most %d axes", KR_MAX_RANK);
    for (int axis = 0; axis < input.rank; axis++)
        declare_size(b, kr_given_item(shape, axis), &input, axis);
    return input;
}

kr_tensor_spec kr_input_spec_of(kr_lowerer *l, const kr_tensor *input)
{
    const kr_record *record = input->record;
    return declared_input(&l->builder,
                          &(kr_op_call){l, record->op, record->arguments.as.items, input->dtype});
}

static kr_value *lower_input(kr_builder *b, kr_op_call *call)
{
    kr_tensor_spec input = declared_input(b, call);
    KR_REQUIRE(b, call->lowerer->declares_inputs,
               "the input \"%s\" has no value here\n"
               "use what depends on an input only within its function, and do not evaluate it",
               kr_printable(b->arena, input.name));
    kr_shape shape = {input.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] =
            input.symbols[axis] ? kr_new_size(b, KR_MAX_SIZE) : input.sizes[axis].low;
    return kr_parameter(b, input.dtype, shape);
}

bool kr_is_input(const kr_tensor *tensor)
{
    return tensor->record->op && tensor->record->op->lower == lower_input;
}

static kr_value *lower_size(kr_builder *b, kr_op_call *call)
{
    const kr_value *x = kr_data(call, 0);
    return kr_dim_scalar(b, KR_I32, kr_size(x, kr_given_axis(kr_given_at(call, 1), kr_rank(x), 0)));
}

enum { ZEROS, ONES, ANY_VALUE };

static kr_value *filled(kr_builder *b, kr_op_call *call, kr_shape shape)
{
    int variant = call->op->variant;
    return kr_broadcast(
        b, variant == ANY_VALUE ? kr_data(call, 1) : kr_scalar(b, call->dtype, variant), shape);
}

static kr_value *lower_full(kr_builder *b, kr_op_call *call)
{
    return filled(b, call, kr_given_sizes(kr_given_at(call, 0)));
}

/* The shape of the first operand. Its dtype is the op's, unless the last argument names one. */
static kr_shape model_of(kr_op_call *call)
{
    const kr_value *like = kr_given_tensor(kr_given_at(call, 0), KR_ANY_DTYPE);
    if (kr_is_omitted(kr_given_at(call, kr_parameter_count(call->op) - 1)))
        call->dtype = kr_given_tensor(kr_given_at(call, 0), call->op->dtypes)->dtype;
    return like->shape;
}

static kr_value *lower_full_like(kr_builder *b, kr_op_call *call)
{
    return filled(b, call, model_of(call));
}

static kr_value *positions(kr_builder *b, kr_op_call *call, kr_shape shape)
{
    int axis = kr_given_axis(kr_given_at(call, 1), shape.rank, 0);
    return kr_broadcast(b, kr_positions(b, call->dtype, shape, axis), shape);
}

static kr_value *lower_iota(kr_builder *b, kr_op_call *call)
{
    return positions(b, call, kr_given_sizes(kr_given_at(call, 0)));
}

static kr_value *lower_iota_like(kr_builder *b, kr_op_call *call)
{
    return positions(b, call, model_of(call));
}

static kr_value *real_range(kr_builder *b, kr_op_call *call)
{
    double start = kr_given_real(kr_given_at(call, 0), 0);
    double step = kr_given_real(kr_given_at(call, 2), 1);
    double count = ceil((kr_given_real(kr_given_at(call, 1), 0) - start) / step);
    KR_REQUIRE(b, kr_is_float(call->dtype), "%s needs whole bounds and a whole step",
               kr_dtype_name(call->dtype));
    KR_REQUIRE(b, step != 0 && isfinite(step) && count <= KR_MAX_SIZE,
               "the range has no end, or is too long");
    kr_value *steps = kr_cast(b, kr_iota(b, (int64_t)fmax(count, 0)), KR_F32);
    return kr_cast(b, kr_offset(b, kr_scale(b, steps, step), start), call->dtype);
}

/* The result must hold the bounds, and 64 bits the distance between them. */
static kr_value *range_part(kr_builder *b, kr_op_call *call, int index)
{
    kr_given given = kr_given_at(call, index);
    double limit = call->dtype == KR_I32 ? 0x1p31 : 0x1p61;
    if (given.value.kind == KR_ARGUMENT_INTEGER && fabs((double)given.value.as.integer) > limit)
        kr_refuse_given(given, kr_format(b->arena, "within %.0f of 0", limit));
    return kr_is_omitted(given) ? kr_scalar(b, KR_I32, 1) : kr_given_whole(given);
}

/* Worked out on values, since the bounds may be far greater than any size. */
static kr_dim range_length(kr_builder *b, kr_value *start, kr_value *stop, kr_value *step)
{
    start = kr_cast(b, start, KR_I64);
    kr_value *back = kr_sub(b, start, kr_cast(b, stop, KR_I64));
    kr_value *length = kr_unary(b, KR_OP_NEG, kr_floor_divide(b, back, kr_cast(b, step, KR_I64)));
    kr_dim size = kr_dim_max(b->dims, kr_element_as_dim(b, length, 0), 0);
    KR_REQUIRE(b, !kr_is_static(size) || size <= KR_MAX_SIZE, "the range is too long");
    return size;
}

static kr_value *lower_arange(kr_builder *b, kr_op_call *call)
{
    for (int i = 0; i < 3; i++)
        if (call->arguments[i].kind == KR_ARGUMENT_REAL)
            return real_range(b, call);
    kr_value *start = range_part(b, call, 0), *stop = range_part(b, call, 1);
    kr_value *step = range_part(b, call, 2);
    KR_REQUIRE(b, !kr_is_splat(b, step, 0), "`step` must not be 0");
    bool is_wide = call->dtype == KR_I64 || start->dtype == KR_I64 || stop->dtype == KR_I64;
    kr_dtype lane = is_wide ? KR_I64 : KR_I32;
    kr_value *y = kr_cast(b, kr_iota(b, range_length(b, start, stop, step)), lane);
    y = kr_mul(b, y, kr_cast(b, step, lane));
    return kr_cast(b, kr_add(b, y, kr_cast(b, start, lane)), call->dtype);
}

#define DTYPE {"dtype", KR_DTYPE_NAME, "float32"}
#define LIKE_DTYPE {"dtype", KR_DTYPE_NAME, "the input's"}

const kr_tensor_op kr_source_ops[] = {
    {"input", lower_input, 0, KR_ANY_DTYPE, KR_PARAMETERS({"name"}, {"shape"}, DTYPE),
     "An input of a function. A size is a number, a name, [least, most] or [name, least, most]."},
    {"size", lower_size, 0, KR_ANY_DTYPE, KR_PARAMETERS({"input", KR_DATA}, {"dim"}),
     "The size of an axis, as an int32 scalar."},
    {"zeros", lower_full, ZEROS, KR_TRACE_ALL, KR_PARAMETERS({"shape"}, DTYPE), "All 0."},
    {"ones", lower_full, ONES, KR_TRACE_ALL, KR_PARAMETERS({"shape"}, DTYPE), "All 1."},
    {"full", lower_full, ANY_VALUE, KR_TRACE_ALL,
     KR_PARAMETERS({"shape"}, {"value", KR_DATA}, DTYPE), "All one value."},
    {"zeros_like", lower_full_like, ZEROS, KR_TRACE_ALL, KR_PARAMETERS({"input"}, LIKE_DTYPE),
     "All 0, in the input's shape."},
    {"ones_like", lower_full_like, ONES, KR_TRACE_ALL, KR_PARAMETERS({"input"}, LIKE_DTYPE),
     "All 1, in the input's shape."},
    {"full_like", lower_full_like, ANY_VALUE, KR_TRACE_ALL,
     KR_PARAMETERS({"input"}, {"value", KR_DATA}, LIKE_DTYPE),
     "All one value, in the input's shape."},
    {"iota", lower_iota, 0, KR_TRACE_WIDE, KR_PARAMETERS({"shape"}, {"dim", KR_PLAIN, "0"}, DTYPE),
     "Each element is its index along `dim`."},
    {"iota_like", lower_iota_like, 0, KR_TRACE_WIDE,
     KR_PARAMETERS({"input"}, {"dim", KR_PLAIN, "0"}, LIKE_DTYPE),
     "As `iota`, in the input's shape."},
    {"arange", lower_arange, 0, KR_TRACE_WIDE,
     KR_PARAMETERS({"start"}, {"stop"}, {"step", KR_PLAIN, "1"}, DTYPE),
     "From `start` up to, and without, `stop`. If all three are whole, they may be tensors."},
    {0},
};
