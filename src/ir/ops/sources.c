/* Where values come from, and where they go. */
#include "ir/ops/rules.h"

/* Looking for a splat stops at this many elements. */
enum { MAX_SPLAT_SCAN = 1 << 16, SPLAT_SAMPLE = 4 };

const kr_family kr_family_parameter = {0};
const kr_family kr_family_result = {0};

kr_value *kr_parameter(kr_builder *b, kr_dtype dtype, kr_shape shape)
{
    kr_shape_check(b->dims, shape);
    kr_node draft = {KR_OP_PARAMETER, .output_count = 1, .outputs = &(kr_value){dtype, shape}};
    kr_value *parameter = kr_node_add(b->module, b->graph, &draft)->outputs;
    KR_PUSH(b->arena, b->graph->parameters, parameter);
    kr_bind_new_sizes(b, parameter);
    return parameter;
}

void kr_return(kr_builder *b, kr_values results)
{
    for (int i = 0; i < results.count; i++)
        kr_node_append_input(b->module, b->graph->result, kr_capture(b, results.items[i]));
}

static void infer_constant(kr_dims *dims, kr_node *node)
{
    (void)dims;
    node->outputs->dtype = node->attrs.constant->dtype;
    node->outputs->shape = node->attrs.constant->shape;
}

const kr_family kr_family_constant = {
    .fields = KR_FIELDS(KR_FIELD("value", CONSTANT, constant)),
    .infer = infer_constant,
};

kr_value *kr_constant_value(kr_builder *b, const kr_constant *c)
{
    kr_require_allowance(b->ctx, kr_constant_size(c), "a constant");
    return kr_build(b, KR_OP_CONSTANT, KR_NO_VALUES, &(kr_attrs){.constant = c});
}

kr_value *kr_empty(kr_builder *b, kr_dtype dtype, kr_shape shape)
{
    return kr_constant_value(b, kr_constant_view(b->arena, dtype, shape, "", NULL));
}

static kr_value *converted(kr_builder *b, kr_dtype dtype, kr_shape shape, const void *elements,
                           kr_dtype elements_dtype)
{
    kr_shape_check(b->dims, shape);
    int64_t count = kr_static_count(shape);
    void *bytes = kr_arena_alloc(b->arena, count, (size_t)kr_dtype_size(dtype));
    kr_convert_elements(bytes, dtype, elements, elements_dtype, count);
    return kr_constant_value(b, kr_constant_view(b->arena, dtype, shape, bytes, NULL));
}

kr_value *kr_reals(kr_builder *b, kr_dtype dtype, kr_shape shape, const double *elements)
{
    return converted(b, dtype, shape, elements, KR_F64);
}

kr_value *kr_ints(kr_builder *b, kr_dtype dtype, kr_shape shape, const int64_t *elements)
{
    return converted(b, dtype, shape, elements, KR_I64);
}

kr_value *kr_scalar(kr_builder *b, kr_dtype dtype, double value)
{
    return kr_reals(b, dtype, KR_SCALAR, &value);
}

kr_value *kr_full(kr_builder *b, kr_dtype dtype, kr_shape shape, double value)
{
    return kr_broadcast(b, kr_reals(b, dtype, kr_shape_filled(shape.rank, 1), &value), shape);
}

static void infer_iota(kr_dims *dims, kr_node *node)
{
    KR_REQUIRE(dims, kr_dim_range(dims, node->attrs.count).low <= KR_MAX_SIZE,
               "a range of %s elements is too long", kr_dim_text(dims, node->attrs.count));
    node->outputs->dtype = KR_I32;
    node->outputs->shape = KR_SHAPE(node->attrs.count);
}

const kr_family kr_family_iota = {
    .fields = KR_FIELDS(KR_FIELD("count", DIM, count)),
    .infer = infer_iota,
};

kr_value *kr_iota(kr_builder *b, kr_dim count)
{
    return kr_build(b, KR_OP_IOTA, KR_NO_VALUES, &(kr_attrs){.count = count});
}

static bool all_equal(kr_arena *arena, const kr_constant *c, double *number)
{
    const double *elements = kr_constant_reals(arena, c);
    *number = elements[0];
    for (int64_t i = 1; i < kr_static_count(c->shape); i++)
        if (elements[i] != *number)
            return false;
    if (kr_is_float(c->dtype) || (*number < 0x1p53 && *number > -0x1p53))
        return true;
    /* A double does not tell larger integers apart, but stands for the one that it converts to. */
    int64_t meant;
    kr_store_reals(&meant, c->dtype, number, 1);
    const int64_t *integers = kr_constant_ints(arena, c);
    for (int64_t i = 0; i < kr_static_count(c->shape); i++)
        if (integers[i] != meant)
            return false;
    return true;
}

/* Of each axis along which a view only repeats, one element. */
static const kr_constant *unstretched(kr_arena *arena, const kr_constant *c)
{
    for (int axis = 0; axis < c->shape.rank && c->kind == KR_CONSTANT_VIEW; axis++)
        if (c->strides[axis] == 0 && c->shape.dims[axis] > 1)
            c = kr_constant_slice(arena, c, axis, 0, 1, 1);
    return c;
}

bool kr_splat_of(kr_builder *b, const kr_value *value, double *number)
{
    while (value->node->op == KR_OP_BROADCAST || value->node->op == KR_OP_GATHER ||
           value->node->op == KR_OP_SLICE || value->node->op == KR_OP_RESHAPE)
        value = value->node->inputs[0];
    const kr_constant *c = kr_constant_of(value);
    if (c && kr_static_count(c->shape) > MAX_SPLAT_SCAN)
        c = unstretched(b->arena, c);
    if (!c || kr_shape_is_empty(c->shape) || kr_static_count(c->shape) > MAX_SPLAT_SCAN)
        return false;

    /* Most constants are told by their first few elements. */
    const void *bytes = kr_constant_bytes(c);
    int64_t count = kr_static_count(c->shape), sampled = bytes ? kr_min64(count, SPLAT_SAMPLE) : 0;
    double sample[SPLAT_SAMPLE];
    kr_load_reals(sample, c->dtype, bytes, 1, sampled);
    for (int64_t i = 1; i < sampled; i++)
        if (sample[i] != sample[0])
            return false;

    kr_arena scratch = {b->ctx};
    bool splat = all_equal(&scratch, c, number);
    kr_arena_clear(&scratch);
    return splat;
}

bool kr_is_splat(kr_builder *b, const kr_value *value, double number)
{
    double found;
    return kr_splat_of(b, value, &found) && found == number;
}
