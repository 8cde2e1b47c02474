/* Rebuilds, as int32 operators, the arithmetic behind the dimensions that operators need. Each
 * dimension is a tensor of the shape [1], and is computed once in a subgraph. */
#include <string.h>

#include "targets/litert/emitter.h"

/* A list of dimensions in some shape, and the tensor that holds it. */
typedef struct entry {
    kr_shape shape;
    const kr_dim *elements;
    int tensor;
} entry;

static size_t size_of(const entry *list)
{
    return (size_t)kr_static_count(list->shape) * sizeof(kr_dim);
}

static bool same_list(const void *item, const void *key)
{
    const entry *a = item, *b = key;
    return kr_shape_equal(a->shape, b->shape) && memcmp(a->elements, b->elements, size_of(a)) == 0;
}

static uint64_t hash_list(const entry *list)
{
    return kr_hash_bytes((uint64_t)list->shape.rank, list->elements, size_of(list));
}

static int remember(kr_tfl_emitter *e, entry list)
{
    list.elements = KR_COPY(e->arena, kr_dim, list.elements, kr_static_count(list.shape));
    kr_table_insert(e->arena, &e->lists, hash_list(&list), KR_COPY(e->arena, entry, &list, 1));
    return list.tensor;
}

int kr_tfl_size_list(kr_tfl_emitter *e, kr_shape list)
{
    return kr_tfl_sizes(e, KR_SHAPE(list.rank), list.dims);
}

static int constant(void *emitter, int64_t number)
{
    return kr_tfl_size_list(emitter, KR_SHAPE(number));
}

static int compute(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_dtype dtype, kr_tfl_indices inputs)
{
    int result = kr_tfl_new_tensor(e, dtype, KR_SHAPE(1));
    bool has_activation = builtin == KR_TFL_ADD || builtin == KR_TFL_MUL;
    kr_tfl_add(e, builtin, inputs, KR_TFL_LIST(result),
               has_activation ? KR_TFL_OPTIONS(KR_FB_BYTE(0)) : NULL);
    return result;
}

static int combine(void *emitter, kr_size_op op, int left, int right)
{
    static const kr_tfl_builtin builtins[] = {
        [KR_SIZE_ADD] = KR_TFL_ADD,
        [KR_SIZE_MUL] = KR_TFL_MUL,
        [KR_SIZE_FLOOR_DIV] = KR_TFL_FLOOR_DIV,
        [KR_SIZE_DIV] = KR_TFL_FLOOR_DIV,
        [KR_SIZE_MIN] = KR_TFL_MINIMUM,
        [KR_SIZE_MAX] = KR_TFL_MAXIMUM,
    };
    return compute(emitter, builtins[op], KR_I32, KR_TFL_LIST(left, right));
}

static int select_size(void *emitter, int left, int right, int if_equal, int otherwise)
{
    int is_equal = compute(emitter, KR_TFL_EQUAL, KR_BOOL, KR_TFL_LIST(left, right));
    return compute(emitter, KR_TFL_SELECT_V2, KR_I32, KR_TFL_LIST(is_equal, if_equal, otherwise));
}

static int shape_of(kr_tfl_emitter *e, const kr_value *value)
{
    entry list = {KR_SHAPE(kr_rank(value)), value->shape.dims};
    const entry *known = kr_table_find(&e->lists, hash_list(&list), same_list, &list);
    if (known)
        return known->tensor;
    const kr_node *dequantize = kr_producer_if(value, KR_OP_DEQUANTIZE);
    int input = kr_tfl_tensor_of(e, dequantize ? dequantize->inputs[0] : value);
    list.tensor = kr_tfl_new_tensor(e, KR_I32, list.shape);
    kr_tfl_add(e, KR_TFL_SHAPE, KR_TFL_LIST(input), KR_TFL_LIST(list.tensor),
               KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_type_code(KR_I32))));
    return remember(e, list);
}

static int read_scalar(void *emitter, const kr_value *value)
{
    int scalar = kr_tfl_tensor_of(emitter, value);
    int list = kr_tfl_new_tensor(emitter, KR_I32, KR_SHAPE(1));
    kr_tfl_reshape(emitter, scalar, list);
    return list;
}

static int read_axis(void *emitter, const kr_value *value, int axis)
{
    int shape = shape_of(emitter, value);
    if (kr_rank(value) == 1)
        return shape;
    int start = constant(emitter, axis), length = constant(emitter, 1);
    return compute(emitter, KR_TFL_SLICE, KR_I32, KR_TFL_LIST(shape, start, length));
}

const kr_size_callbacks kr_tfl_size_arithmetic = {constant, read_axis, read_scalar, combine,
                                                  select_size};

static int constant_list(kr_tfl_emitter *e, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape);
    int32_t *narrow = KR_NEW(e->arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (elements[i] < INT32_MIN || elements[i] > INT32_MAX)
            kr_fail(e->builder->ctx, KR_UNSUPPORTED,
                    "LiteRT holds sizes in 32 bits, and one is %lld", (long long)elements[i]);
        narrow[i] = (int32_t)elements[i];
    }
    return kr_tfl_constant(e, kr_constant_view(e->arena, KR_I32, shape, narrow, NULL));
}

static int compute_list(kr_tfl_emitter *e, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape);
    if (kr_static_run(elements, count) == count)
        return constant_list(e, shape, elements);
    if (shape.rank == 1 && count == 1)
        return kr_held_size(&e->sizes, elements[0]);

    kr_tfl_indices parts = {0};
    for (int64_t at = 0, length; at < count; at += length) {
        length = shape.rank == 1 ? kr_max64(kr_static_run(elements + at, count - at), 1) : count;
        int part = kr_tfl_sizes(e, KR_SHAPE(length), elements + at);
        KR_PUSH(e->arena, parts, part);
    }
    int list = kr_tfl_new_tensor(e, KR_I32, shape);
    if (shape.rank == 1)
        kr_tfl_add(e, KR_TFL_CONCATENATION, parts, KR_TFL_LIST(list), KR_TFL_OPTIONS(KR_FB_INT(0)));
    else
        kr_tfl_reshape(e, parts.items[0], list);
    return list;
}

int kr_tfl_sizes(kr_tfl_emitter *e, kr_shape shape, const kr_dim *elements)
{
    entry list = {shape, elements};
    const entry *known = kr_table_find(&e->lists, hash_list(&list), same_list, &list);
    if (known)
        return known->tensor;
    list.tensor = compute_list(e, shape, elements);
    return remember(e, list);
}
