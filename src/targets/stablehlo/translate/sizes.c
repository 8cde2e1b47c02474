/* Offsets and other dimensions that are computed while running, as int64 scalars. */
#include "targets/stablehlo/translate/translate.h"

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    return kr_emit_scalar(e, KR_I64, (double)kr_size(value, axis));
}

static kr_out_tensor *read_scalar(kr_emitter *e, const kr_value *value)
{
    return kr_hlo_convert(e, kr_tensor_of(e, value), KR_I64);
}

/* Dividing truncates, which is one too high if the remainder and the divisor differ in sign. */
static kr_out_tensor *floor_divide(kr_emitter *e, kr_out_tensor *x, kr_out_tensor *y)
{
    kr_out_tensor *quotient = kr_hlo_binary(e, "divide", x, y);
    kr_out_tensor *sign = kr_emit(e, "sign", KR_TENSORS(y), KR_I64, KR_SCALAR);
    kr_out_tensor *rest = kr_hlo_binary(e, "multiply", kr_hlo_binary(e, "remainder", x, y), sign);
    kr_out_tensor *differ = kr_hlo_compare(e, "LT", rest, kr_emit_size(e, 0));
    return kr_hlo_binary(e, "subtract", quotient, kr_hlo_convert(e, differ, KR_I64));
}

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y)
{
    static const char *const types[] = {
        [KR_SIZE_ADD] = "add",     [KR_SIZE_MUL] = "multiply", [KR_SIZE_DIV] = "divide",
        [KR_SIZE_MIN] = "minimum", [KR_SIZE_MAX] = "maximum",
    };
    return op == KR_SIZE_FLOOR_DIV ? floor_divide(e, x, y) : kr_hlo_binary(e, types[op], x, y);
}

static kr_out_tensor *select_size(kr_emitter *e, kr_out_tensor *const x[4])
{
    kr_out_tensor *is_equal = kr_hlo_compare(e, "EQ", x[0], x[1]);
    return kr_hlo_select(e, KR_TENSORS(is_equal, x[2], x[3]));
}

static kr_out_tensor *stack(kr_emitter *e, kr_out_tensors rows, kr_shape shape)
{
    for (int i = 0; i < rows.count; i++)
        rows.items[i] = kr_hlo_reshape(e, rows.items[i], kr_shape_with(shape, 0, 1));
    if (rows.count == 1)
        return rows.items[0];
    kr_out_tensor *all = kr_emit(e, "concatenate", rows, KR_I64, shape);
    kr_set_int(e, "dimension", 0);
    return all;
}

const kr_size_arithmetic kr_hlo_size_arithmetic = {KR_I64,      0,       NULL,        read_axis,
                                                   read_scalar, combine, select_size, stack};
