/* Dimensions as int64 tensors, and the ops that make tensors from dimensions alone. */
#include <string.h>

#include "targets/onnx/emitter.h"

static int number_of(kr_ox_emitter *e, kr_ox_tensor *size)
{
    KR_PUSH(e->arena, *e->size_holders, size);
    return e->size_holders->count - 1;
}

static kr_ox_tensor *holder(const kr_ox_emitter *e, int number)
{
    return e->size_holders->items[number];
}

static kr_ox_tensor *compute(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs)
{
    return kr_ox_add(e, op, inputs, KR_I64, KR_SHAPE(1));
}

static int constant(void *emitter, int64_t number)
{
    return number_of(emitter, kr_ox_ints(emitter, KR_SHAPE(1), &number));
}

static int read_axis(void *emitter, const kr_value *value, int axis)
{
    kr_ox_emitter *e = emitter;
    kr_ox_tensor *size = compute(e, "Shape", KR_OX_LIST(kr_ox_widest(kr_ox_tensor_of(e, value))));
    kr_ox_set_int(e, "start", axis);
    kr_ox_set_int(e, "end", axis + 1);
    return number_of(e, size);
}

/* What is cast to a symbol has been clamped to fit. */
static int read_scalar(void *emitter, const kr_value *value)
{
    kr_ox_emitter *e = emitter;
    const kr_node *cast = kr_producer_if(value, KR_OP_CAST);
    value = cast && cast->inputs[0]->dtype == KR_I64 ? cast->inputs[0] : value;
    kr_ox_tensor *scalar = kr_ox_cast(e, kr_ox_tensor_of(e, value), KR_I64);
    return number_of(e, kr_ox_reshape(e, scalar, KR_SHAPE(1)));
}

static int combine(void *emitter, kr_size_op op, int left, int right)
{
    static const char *const names[] = {
        [KR_SIZE_ADD] = "Add", [KR_SIZE_MUL] = "Mul", [KR_SIZE_FLOOR_DIV] = "Div",
        [KR_SIZE_DIV] = "Div", [KR_SIZE_MIN] = "Min", [KR_SIZE_MAX] = "Max",
    };
    kr_ox_emitter *e = emitter;
    kr_ox_tensor *x = holder(e, left), *y = holder(e, right);
    if (op == KR_SIZE_FLOOR_DIV) /* Div truncates, so it is given a multiple. */
        x = compute(e, "Sub", KR_OX_LIST(x, compute(e, "Mod", KR_OX_LIST(x, y))));
    return number_of(e, compute(e, names[op], KR_OX_LIST(x, y)));
}

static int select_size(void *emitter, int left, int right, int if_equal, int otherwise)
{
    kr_ox_emitter *e = emitter;
    kr_ox_tensor *is_equal =
        kr_ox_add(e, "Equal", KR_OX_LIST(holder(e, left), holder(e, right)), KR_BOOL, KR_SHAPE(1));
    return number_of(
        e, compute(e, "Where", KR_OX_LIST(is_equal, holder(e, if_equal), holder(e, otherwise))));
}

const kr_size_arithmetic kr_ox_size_arithmetic = {constant, read_axis, read_scalar, combine,
                                                  select_size};

/* ---- Lists ---- */

typedef struct entry {
    int64_t count;
    const kr_dim *elements;
    kr_ox_tensor *tensor;
} entry;

static bool same_list(const void *item, const void *key)
{
    const entry *a = item, *b = key;
    return a->count == b->count &&
           memcmp(a->elements, b->elements, (size_t)a->count * sizeof(kr_dim)) == 0;
}

static kr_ox_tensor *join_sizes(kr_ox_emitter *e, entry sizes)
{
    kr_ox_tensors parts = {0};
    for (int64_t at = 0, run; at < sizes.count; at += kr_max64(run, 1)) {
        run = kr_static_run(sizes.elements + at, sizes.count - at);
        kr_ox_tensor *part = run ? kr_ox_ints(e, KR_SHAPE(run), sizes.elements + at)
                                 : holder(e, kr_emit_size(&e->sizes, sizes.elements[at]));
        KR_PUSH(e->arena, parts, part);
    }
    if (parts.count == 1)
        return parts.items[0];
    kr_ox_tensor *joined = kr_ox_add(e, "Concat", parts, KR_I64, KR_SHAPE(sizes.count));
    kr_ox_set_int(e, "axis", 0);
    return joined;
}

kr_ox_tensor *kr_ox_sizes(kr_ox_emitter *e, kr_shape shape, const kr_dim *elements)
{
    entry sizes = {kr_static_count(shape), elements};
    if (kr_static_run(elements, sizes.count) == sizes.count)
        return kr_ox_ints(e, shape, elements);
    uint64_t hash = kr_hash_bytes(0, elements, (size_t)sizes.count * sizeof(kr_dim));
    const entry *known = kr_table_find(&e->lists, hash, same_list, &sizes);
    if (known)
        return kr_ox_reshape(e, known->tensor, shape);
    sizes.elements = KR_COPY(e->arena, kr_dim, elements, sizes.count);
    sizes.tensor = join_sizes(e, sizes);
    kr_table_insert(e->arena, &e->lists, hash, KR_COPY(e->arena, entry, &sizes, 1));
    return kr_ox_reshape(e, sizes.tensor, shape);
}

kr_ox_tensor *kr_ox_size_list(kr_ox_emitter *e, kr_shape list)
{
    return kr_ox_sizes(e, KR_SHAPE(list.rank), list.dims);
}

/* ---- Sources ---- */

static kr_ox_tensor *translate_dims(kr_ox_emitter *e, const kr_node *node)
{
    return kr_ox_sizes(e, node->outputs->shape, (const kr_dim *)node->attrs.dims.elements->bytes);
}

static kr_ox_tensor *translate_iota(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *count = kr_ox_sizes(e, KR_SCALAR, &node->attrs.count);
    return kr_ox_apply(e, "Range",
                       KR_OX_LIST(kr_ox_scalar(e, KR_I64, 0), count, kr_ox_scalar(e, KR_I64, 1)));
}

static kr_ox_tensor *translate_random(kr_ox_emitter *e, const kr_node *node)
{
    enum { EXACT_SEEDS = 1 << 24 }; /* in float32 */
    kr_shape shape = node->outputs->shape;
    bool is_uniform = node->op == KR_OP_RANDOM_UNIFORM;
    kr_ox_tensor *y;
    if (kr_shape_is_static(shape)) {
        y = kr_ox_add(e, is_uniform ? "RandomUniform" : "RandomNormal", (kr_ox_tensors){0}, KR_F32,
                      shape);
        kr_ox_set_ints(e, "shape", shape.dims, shape.rank);
    } else {
        y = kr_ox_add(e, "ConstantOfShape", KR_OX_LIST(kr_ox_size_list(e, shape)), KR_F32, shape);
        y = kr_ox_apply(e, is_uniform ? "RandomUniformLike" : "RandomNormalLike", KR_OX_LIST(y));
    }
    if (node->attrs.random.seed)
        kr_ox_set_float(e, "seed", (uint32_t)node->attrs.random.seed % EXACT_SEEDS);
    return y;
}

const kr_ox_translation kr_ox_source_ops[] = {
    {KR_OP_DIMS, translate_dims},
    {KR_OP_IOTA, translate_iota},
    {KR_OP_RANDOM_UNIFORM, translate_random},
    {KR_OP_RANDOM_NORMAL, translate_random},
    {0},
};
