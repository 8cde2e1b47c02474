/* Dimensions as int64 tensors. */
#include "targets/openvino/emitter.h"

static int constant_list(kr_ov_emitter *e, const int64_t *numbers, int count)
{
    const int64_t *copy = KR_COPY(e->arena, int64_t, numbers, count);
    return kr_ov_constant(e, kr_constant_view(e->arena, KR_I64, KR_SHAPE(count), copy, NULL));
}

static int constant(void *writer, int64_t number)
{
    kr_ov_emitter *e = writer;
    if (number < INT32_MIN || number > INT32_MAX)
        kr_fail(e->builder->ctx, KR_UNSUPPORTED, "OpenVINO holds sizes in 32 bits, and one is %lld",
                (long long)number);
    return constant_list(e, &number, 1);
}

static int read_axis(void *writer, const kr_value *value, int axis)
{
    kr_ov_emitter *e = writer;
    int x = kr_ov_port_of(e, value);
    int shape = kr_ov_add(e, "ShapeOf-3", "output_type=\"i64\"", KR_OV_PORTS(x), KR_I64,
                          KR_SHAPE(kr_rank(value)));
    int index = constant(e, axis), first = kr_ov_scalar(e, KR_I64, 0);
    return kr_ov_add(e, "Gather-8", "batch_dims=\"0\"", KR_OV_PORTS(shape, index, first), KR_I64,
                     KR_SHAPE(1));
}

static int read_scalar(void *writer, const kr_value *value)
{
    kr_ov_emitter *e = writer;
    return kr_ov_reshape(e, kr_ov_convert(e, kr_ov_port_of(e, value), KR_I64), KR_SHAPE(1));
}

static int floor_divide(kr_ov_emitter *e, int left, int right)
{
    return kr_ov_apply(e, "Divide-1", "auto_broadcast=\"numpy\" m_pythondiv=\"true\"",
                       KR_OV_PORTS(left, right));
}

/* The plugin divides in float32, so what a first quotient leaves over is divided again. */
static int divide_exactly(kr_ov_emitter *e, int left, int right)
{
    int estimate = floor_divide(e, left, right);
    int rest = kr_ov_binary(e, "Subtract-1", left, kr_ov_binary(e, "Multiply-1", estimate, right));
    return kr_ov_binary(e, "Add-1", estimate, floor_divide(e, rest, right));
}

static int combine(void *writer, kr_size_op op, int left, int right)
{
    static const char *const types[] = {[KR_SIZE_ADD] = "Add-1",
                                        [KR_SIZE_MUL] = "Multiply-1",
                                        [KR_SIZE_MIN] = "Minimum-1",
                                        [KR_SIZE_MAX] = "Maximum-1"};
    return op == KR_SIZE_FLOOR_DIV || op == KR_SIZE_DIV
               ? divide_exactly(writer, left, right)
               : kr_ov_binary(writer, types[op], left, right);
}

static int select_size(void *writer, int left, int right, int if_equal, int otherwise)
{
    return kr_ov_select(writer, kr_ov_compare(writer, "Equal-1", left, right), if_equal, otherwise);
}

const kr_size_callbacks kr_ov_size_arithmetic = {constant, read_axis, read_scalar, combine,
                                                 select_size};

int kr_ov_sizes(kr_ov_emitter *e, const kr_dim *elements, int count)
{
    int *parts = KR_NEW(e->arena, int, count + 1), part_count = 0;
    for (int at = 0, run; at < count || !part_count; at += run ? run : 1) {
        for (run = 0; at + run < count && kr_is_static(elements[at + run]);)
            run++;
        parts[part_count++] = run || !count ? constant_list(e, elements + at, run)
                                            : kr_held_size(&e->sizes, elements[at]);
    }
    if (part_count == 1)
        return parts[0];
    return kr_ov_add(e, "Concat-1", "axis=\"0\"", (kr_ov_ports){part_count, parts}, KR_I64,
                     KR_SHAPE(count));
}

int kr_ov_size_list(kr_ov_emitter *e, kr_shape list)
{
    return kr_ov_sizes(e, list.dims, list.rank);
}

int kr_ov_size_scalar(kr_ov_emitter *e, kr_dim size)
{
    if (kr_is_static(size))
        return kr_ov_scalar(e, KR_I64, (double)size);
    return kr_ov_reshape(e, kr_held_size(&e->sizes, size), KR_SCALAR);
}

/* Whether constants can name the shape: 0 copies a size, and -1 stands for what is left. */
static bool abbreviate(kr_dims *dims, kr_shape from, kr_shape *to)
{
    int inferred = 0;
    bool may_be_empty = false;
    for (int axis = 0; axis < to->rank; axis++) {
        kr_dim *size = &to->dims[axis];
        if (*size == 0)
            return false;
        if (kr_is_static(*size))
            continue;
        bool is_copied = axis < from.rank && from.dims[axis] == *size;
        may_be_empty |= is_copied && !kr_dim_differ(dims, *size, 0);
        inferred += !is_copied;
        *size = is_copied ? 0 : -1;
    }
    return inferred == 0 || (inferred == 1 && !may_be_empty);
}

/* OpenVINO writes 0 for the sizes that it sees copied, and then takes a true 0 for a copy too. */
static bool may_mistake_zero(kr_dims *dims, kr_shape from, kr_shape to)
{
    bool copies = false, may_be_empty = false;
    for (int axis = 0; axis < to.rank; axis++) {
        bool is_copied = axis < from.rank && from.dims[axis] == to.dims[axis];
        copies |= is_copied && !kr_is_static(to.dims[axis]);
        may_be_empty |= !is_copied && !kr_dim_differ(dims, to.dims[axis], 0);
    }
    return copies && may_be_empty;
}

int kr_ov_reshape(kr_ov_emitter *e, int x, kr_shape shape)
{
    kr_shape from = kr_ov_at(e, x)->shape, pattern = shape;
    bool is_short = abbreviate(e->builder->dims, from, &pattern);
    int sizes = kr_ov_size_list(e, is_short ? pattern : shape);
    if (!is_short && may_mistake_zero(e->builder->dims, from, shape))
        sizes = kr_ov_binary_scalar(e, "Maximum-1", sizes, 0);
    return kr_ov_add(e, "Reshape-1", is_short ? "special_zero=\"true\"" : "special_zero=\"false\"",
                     KR_OV_PORTS(x, sizes), kr_ov_at(e, x)->dtype, shape);
}
