/* Offsets and other dimensions that are computed while running, as int64 scalars. */
#include "targets/stablehlo/emitter.h"

static kr_hlo_value size_in(int number)
{
    return (kr_hlo_value){number, KR_I64, KR_SCALAR};
}

static int constant(void *emitter, int64_t number)
{
    return kr_hlo_integer(emitter, KR_I64, number).number;
}

static int read_axis(void *emitter, const kr_value *value, int axis)
{
    return constant(emitter, kr_size(value, axis));
}

static int read_scalar(void *emitter, const kr_value *value)
{
    return kr_hlo_convert(emitter, kr_hlo_value_of(emitter, value), KR_I64).number;
}

/* Dividing truncates, which is one too high if what is left over opposes the divisor. */
static kr_hlo_value floor_divide(kr_hlo_emitter *e, kr_hlo_value x, kr_hlo_value y)
{
    kr_hlo_value quotient = kr_hlo_binary(e, "divide", x, y);
    kr_hlo_value sign = kr_hlo_op(e, "sign", KR_HLO_LIST(y), KR_I64, KR_SCALAR, NULL);
    kr_hlo_value rest = kr_hlo_binary(e, "multiply", kr_hlo_binary(e, "remainder", x, y), sign);
    kr_hlo_value opposes = kr_hlo_compare(e, "LT", rest, kr_hlo_integer(e, KR_I64, 0));
    return kr_hlo_binary(e, "subtract", quotient, kr_hlo_convert(e, opposes, KR_I64));
}

static int combine(void *emitter, kr_size_op op, int left, int right)
{
    static const char *const names[] = {
        [KR_SIZE_ADD] = "add",     [KR_SIZE_MUL] = "multiply", [KR_SIZE_DIV] = "divide",
        [KR_SIZE_MIN] = "minimum", [KR_SIZE_MAX] = "maximum",
    };
    if (op == KR_SIZE_FLOOR_DIV)
        return floor_divide(emitter, size_in(left), size_in(right)).number;
    return kr_hlo_binary(emitter, names[op], size_in(left), size_in(right)).number;
}

static int choose(void *emitter, int left, int right, int if_equal, int otherwise)
{
    kr_hlo_value equal = kr_hlo_compare(emitter, "EQ", size_in(left), size_in(right));
    return kr_hlo_select(emitter, equal, size_in(if_equal), size_in(otherwise)).number;
}

const kr_size_callbacks kr_hlo_size_arithmetic = {constant, read_axis, read_scalar, combine,
                                                  choose};

kr_hlo_value kr_hlo_size(kr_hlo_emitter *e, kr_dim dim)
{
    return size_in(kr_held_size(e->sizes, dim));
}

kr_hlo_value kr_hlo_emit_dims(kr_hlo_emitter *e)
{
    const kr_value *result = e->node->outputs;
    const kr_dim *elements = (const kr_dim *)e->node->attrs.dims.elements->bytes;
    int count = (int)kr_static_count(result->shape);
    kr_hlo_values parts = {count, KR_NEW(e->arena, kr_hlo_value, count)};
    for (int i = 0; i < count; i++)
        parts.items[i] =
            kr_hlo_reshape(e, kr_hlo_size(e, elements[i]), count > 1 ? KR_SHAPE(1) : result->shape);
    kr_hlo_value list = count > 1 ? kr_hlo_concat(e, parts, 0, KR_SHAPE(count)) : parts.items[0];
    return kr_hlo_convert(e, kr_hlo_reshape(e, list, result->shape), result->dtype);
}
