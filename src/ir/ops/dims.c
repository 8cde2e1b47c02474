/* The bridge between dimensions and integer tensors. */
#include "ir/ops/rules.h"

static void infer_dims(kr_dims *dims, kr_node *node)
{
    (void)dims;
    node->outputs->dtype = node->attrs.dims.dtype;
    node->outputs->shape = node->attrs.dims.elements->shape;
}

const kr_family kr_family_dims = {
    .fields = KR_FIELDS(KR_FIELD("value", DIM_TENSOR, dims.elements),
                        KR_FIELD("dtype", DTYPE, dims.dtype)),
    .infer = infer_dims,
};

kr_value *kr_dims_value(kr_builder *b, kr_dtype dtype, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape), known = 0;
    while (known < count && kr_is_static(elements[known]))
        known++;
    if (known == count)
        return kr_ints(b, dtype, shape, elements);

    const kr_dim *copy = KR_COPY(b->arena, kr_dim, elements, count);
    kr_attrs attrs = {.dims = {kr_constant_view(b->arena, KR_I64, shape, copy, NULL),
                               dtype == KR_I64 ? KR_I64 : KR_I32}};
    return kr_cast(b, kr_build(b, KR_OP_DIMS, KR_NO_VALUES, &attrs), dtype);
}

kr_value *kr_dim_scalar(kr_builder *b, kr_dtype dtype, kr_dim dim)
{
    return kr_dims_value(b, dtype, KR_SCALAR, KR_SHAPE(dim).dims);
}

const kr_constant *kr_dim_elements(kr_builder *b, const kr_value *value)
{
    if (value->node->op == KR_OP_DIMS)
        return value->node->attrs.dims.elements;
    const kr_constant *c = kr_constant_of(value);
    if (!c || !kr_dtype_in(c->dtype, KR_INDICES) || kr_static_count(c->shape) > KR_MAX_DIM_ELEMENTS)
        return NULL;
    const int64_t *elements = kr_constant_ints(b->arena, c);
    for (int64_t i = 0; i < kr_static_count(c->shape); i++)
        if (!kr_is_static(elements[i]))
            return NULL; /* a number that looks like a handle */
    return kr_constant_view(b->arena, KR_I64, c->shape, elements, NULL);
}

const kr_family kr_family_bind = {
    .fields =
        KR_FIELDS(KR_FIELD("symbol", NEW_SYMBOL, bind.symbol), KR_FIELD("axis", INT, bind.axis)),
};

static void bind(kr_builder *b, kr_dim symbol, kr_value *value, int axis)
{
    kr_node draft = {KR_OP_BIND, .input_count = 1, .inputs = &value, .attrs.bind = {symbol, axis},
                     .origin = b->origin};
    kr_node *binder = kr_node_add(b->module, b->graph, &draft);
    KR_PUSH(b->arena, b->graph->binders, binder);
    kr_dim_expr(b->dims, symbol)->binder = binder;
}

kr_dim kr_new_size(kr_builder *b, int64_t most)
{
    return kr_dim_fresh(b->dims, (kr_range){0, kr_min64(most, KR_MAX_SIZE)});
}

void kr_bind_new_sizes(kr_builder *b, kr_value *value)
{
    for (int axis = 0; axis < kr_rank(value); axis++) {
        kr_dim size = kr_size(value, axis);
        const kr_expr *expr = kr_is_static(size) ? NULL : kr_dim_expr(b->dims, size);
        if (expr && expr->kind == KR_EXPR_SYMBOL && !expr->binder)
            bind(b, size, value, axis);
    }
}

kr_dim kr_scalar_as_dim(kr_builder *b, kr_value *scalar, kr_range range)
{
    const kr_constant *known = kr_dim_elements(b, scalar);
    if (known)
        return *(const kr_dim *)known->bytes;
    scalar = kr_capture(b, scalar);
    KR_FOR_USES (use, scalar)
        if (use->user->op == KR_OP_BIND)
            return use->user->attrs.bind.symbol;
    kr_dim symbol = kr_dim_fresh(b->dims, range);
    bind(b, symbol, scalar, -1);
    return symbol;
}

static kr_dim bind_element(kr_builder *b, kr_value *value, int64_t index)
{
    kr_value *element =
        kr_slice_axis(b, kr_merge_axes(b, value, 0, kr_rank(value)), 0, index, 1, 1);
    element = kr_cast(b, kr_reshape(b, element, KR_SCALAR),
                      kr_dtype_holds(KR_I32, value->dtype) ? KR_I32 : KR_I64);
    element = kr_cast(b, kr_clamp(b, element, -KR_MAX_RUNTIME_DIM, KR_MAX_RUNTIME_DIM), KR_I32);
    return kr_scalar_as_dim(b, element, (kr_range){-KR_MAX_RUNTIME_DIM, KR_MAX_RUNTIME_DIM});
}

kr_dim kr_element_as_dim(kr_builder *b, kr_value *value, int64_t index)
{
    KR_REQUIRE(b, kr_dtype_in(value->dtype, KR_INTEGERS), "sizes must be integers, not %s",
               kr_dtype_name(value->dtype));
    int64_t count = kr_require_static(b->dims, kr_shape_count(b->dims, value->shape),
                                      "the length of a list of sizes");
    KR_REQUIRE(b, index >= 0 && index < count, "a list of sizes has too few elements");

    const kr_constant *known = kr_dim_elements(b, value);
    if (known)
        return ((const kr_dim *)known->bytes)[index];

    /* A list that is put together at run time may still have known parts. */
    const kr_node *concat = kr_rank(value) == 1 ? kr_producer_if(value, KR_OP_CONCAT) : NULL;
    int64_t first = 0;
    for (int i = 0; concat && kr_is_static(kr_size(concat->inputs[i], 0)); i++) {
        kr_value *part = concat->inputs[i];
        if (index < first + kr_size(part, 0))
            return kr_element_as_dim(b, part, index - first);
        first += kr_size(part, 0);
    }
    return bind_element(b, value, index);
}
