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
    kr_table_insert(e->arena, &e->sizes, hash_list(&list), KR_COPY(e->arena, entry, &list, 1));
    return list.tensor;
}

void kr_tfl_provide_size(kr_tfl_emitter *e, kr_dim symbol, int tensor)
{
    remember(e, (entry){KR_SHAPE(1), &symbol, tensor});
}

int kr_tfl_size_list(kr_tfl_emitter *e, kr_shape list)
{
    return kr_tfl_sizes(e, KR_SHAPE(list.rank), list.dims);
}

static int one_size(kr_tfl_emitter *e, kr_dim dim)
{
    return kr_tfl_sizes(e, KR_SHAPE(1), &dim);
}

static int compute(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_dtype dtype, kr_tfl_indices inputs)
{
    int result = kr_tfl_new_tensor(e, dtype, KR_SHAPE(1));
    bool has_activation = builtin == KR_TFL_ADD || builtin == KR_TFL_MUL;
    kr_tfl_add(e, builtin, inputs, KR_TFL_LIST(result),
               has_activation ? KR_TFL_OPTIONS(KR_FB_BYTE(0)) : NULL);
    return result;
}

static int combine(kr_tfl_emitter *e, kr_tfl_builtin builtin, int left, kr_dim right)
{
    int other = one_size(e, right);
    return compute(e, builtin, KR_I32, KR_TFL_LIST(left, other));
}

static int shape_of(kr_tfl_emitter *e, const kr_value *value)
{
    entry list = {KR_SHAPE(kr_rank(value)), value->shape.dims};
    const entry *known = kr_table_find(&e->sizes, hash_list(&list), same_list, &list);
    if (known)
        return known->tensor;
    const kr_node *dequantize = kr_producer_if(value, KR_OP_DEQUANTIZE);
    int input = kr_tfl_tensor_of(e, dequantize ? dequantize->inputs[0] : value);
    list.tensor = kr_tfl_new_tensor(e, KR_I32, list.shape);
    kr_tfl_add(e, KR_TFL_SHAPE, KR_TFL_LIST(input), KR_TFL_LIST(list.tensor),
               KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_type_code(KR_I32))));
    return remember(e, list);
}

static int read_symbol(kr_tfl_emitter *e, const kr_node *binder)
{
    const kr_value *source = binder->inputs[0];
    int axis = binder->attrs.bind.axis;
    if (axis < 0) {
        int scalar = kr_tfl_tensor_of(e, source), list = kr_tfl_new_tensor(e, KR_I32, KR_SHAPE(1));
        kr_tfl_reshape(e, scalar, list);
        return list;
    }
    int shape = shape_of(e, source);
    if (kr_rank(source) == 1)
        return shape;
    int start = one_size(e, axis), length = one_size(e, 1);
    return compute(e, KR_TFL_SLICE, KR_I32, KR_TFL_LIST(shape, start, length));
}

static int compute_sum(kr_tfl_emitter *e, const kr_expr *sum)
{
    int total = -1;
    for (int i = 0; i < sum->count; i++) {
        int term = one_size(e, sum->operands[i]);
        if (sum->coefficients[i] != 1)
            term = combine(e, KR_TFL_MUL, term, sum->coefficients[i]);
        total = i ? compute(e, KR_TFL_ADD, KR_I32, KR_TFL_LIST(total, term)) : term;
    }
    return sum->constant ? combine(e, KR_TFL_ADD, total, sum->constant) : total;
}

static int compute_size(kr_tfl_emitter *e, const kr_expr *expr)
{
    static const kr_tfl_builtin builtins[] = {
        [KR_EXPR_PRODUCT] = KR_TFL_MUL,
        [KR_EXPR_FLOOR_DIV] = KR_TFL_FLOOR_DIV,
        [KR_EXPR_MIN] = KR_TFL_MINIMUM,
        [KR_EXPR_MAX] = KR_TFL_MAXIMUM,
    };
    if (expr->kind == KR_EXPR_SYMBOL)
        return read_symbol(e, expr->binder);
    if (expr->kind == KR_EXPR_SUM)
        return compute_sum(e, expr);

    int result = one_size(e, expr->operands[0]);
    if (expr->kind == KR_EXPR_BROADCAST) {
        int one = one_size(e, 1), other = one_size(e, expr->operands[1]);
        int stretches = compute(e, KR_TFL_EQUAL, KR_BOOL, KR_TFL_LIST(result, one));
        return compute(e, KR_TFL_SELECT_V2, KR_I32, KR_TFL_LIST(stretches, other, result));
    }
    for (int i = 1; i < expr->count; i++)
        result = combine(e, builtins[expr->kind], result, expr->operands[i]);
    return result;
}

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

static int64_t static_run(const kr_dim *elements, int64_t count)
{
    int64_t run = 0;
    while (run < count && kr_is_static(elements[run]))
        run++;
    return run;
}

static int compute_list(kr_tfl_emitter *e, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape);
    if (static_run(elements, count) == count)
        return constant_list(e, shape, elements);
    if (shape.rank == 1 && count == 1)
        return compute_size(e, kr_dim_expr(e->builder->dims, elements[0]));

    kr_tfl_indices parts = {0};
    for (int64_t at = 0, length; at < count; at += length) {
        length = shape.rank == 1 ? kr_max64(static_run(elements + at, count - at), 1) : count;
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
    const entry *known = kr_table_find(&e->sizes, hash_list(&list), same_list, &list);
    if (known)
        return known->tensor;
    list.tensor = compute_list(e, shape, elements);
    return remember(e, list);
}
