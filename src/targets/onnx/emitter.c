#include "targets/onnx/emitter.h"

kr_ox_tensor *kr_ox_new_tensor(kr_ox_emitter *e, kr_dtype dtype, kr_shape shape)
{
    return KR_COPY(e->arena, kr_ox_tensor, (&(kr_ox_tensor){dtype, shape}), 1);
}

kr_ox_tensor *kr_ox_initializer(kr_ox_emitter *e, const kr_constant *data)
{
    kr_ox_tensor *tensor = kr_ox_new_tensor(e, data->dtype, data->shape);
    tensor->data = data;
    return tensor;
}

kr_ox_tensor *kr_ox_filled(kr_ox_emitter *e, kr_dtype dtype, kr_shape shape, double number)
{
    void *bytes = KR_NEW(e->arena, double, 1);
    kr_store_reals(bytes, dtype, &number, 1);
    const kr_constant *one =
        kr_constant_view(e->arena, dtype, kr_shape_filled(shape.rank, 1), bytes, NULL);
    return kr_ox_initializer(e, kr_constant_broadcast(e->arena, one, shape));
}

kr_ox_tensor *kr_ox_scalar(kr_ox_emitter *e, kr_dtype dtype, double number)
{
    return kr_ox_filled(e, dtype, KR_SCALAR, number);
}

kr_ox_tensor *kr_ox_ints(kr_ox_emitter *e, kr_shape shape, const int64_t *elements)
{
    elements = KR_COPY(e->arena, int64_t, elements, kr_static_count(shape));
    return kr_ox_initializer(e, kr_constant_view(e->arena, KR_I64, shape, elements, NULL));
}

kr_ox_tensor *kr_ox_axes(kr_ox_emitter *e, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return kr_ox_ints(e, KR_SHAPE(list.rank), list.dims);
}

kr_ox_tensor *kr_ox_tensor_of(kr_ox_emitter *e, const kr_value *value)
{
    return e->tensors[value->id];
}

kr_ox_node *kr_ox_add_node(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs)
{
    while (inputs.count && !inputs.items[inputs.count - 1])
        inputs.count--;
    inputs.items = KR_COPY(e->arena, kr_ox_tensor *, inputs.items, inputs.count);
    inputs.capacity = inputs.count;
    kr_ox_node *node = KR_NEW(e->arena, kr_ox_node, 1);
    *node = (kr_ox_node){op, .inputs = inputs, .origin = e->node->origin, .graph = e->graph};
    KR_PUSH(e->arena, e->graph->nodes, node);
    return node;
}

kr_ox_tensor *kr_ox_add_output(kr_ox_emitter *e, kr_ox_node *node, kr_dtype dtype, kr_shape shape)
{
    kr_ox_tensor *tensor = kr_ox_new_tensor(e, dtype, shape);
    tensor->producer = node;
    KR_PUSH(e->arena, node->outputs, tensor);
    return tensor;
}

kr_ox_tensor *kr_ox_add(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs, kr_dtype dtype,
                        kr_shape shape)
{
    return kr_ox_add_output(e, kr_ox_add_node(e, op, inputs), dtype, shape);
}

kr_ox_tensor *kr_ox_apply(kr_ox_emitter *e, const char *op, kr_ox_tensors inputs)
{
    return kr_ox_add(e, op, inputs, inputs.items[0]->dtype, e->node->outputs->shape);
}

void kr_ox_set(kr_ox_emitter *e, kr_ox_attribute attribute)
{
    kr_ox_node *last = e->graph->nodes.items[e->graph->nodes.count - 1];
    KR_PUSH(e->arena, last->attributes, attribute);
}

void kr_ox_set_int(kr_ox_emitter *e, const char *name, int64_t value)
{
    kr_ox_set(e, (kr_ox_attribute){name, KR_OX_INT, .integer = value});
}

void kr_ox_set_float(kr_ox_emitter *e, const char *name, double value)
{
    kr_ox_set(e, (kr_ox_attribute){name, KR_OX_FLOAT, .real = (float)value});
}

void kr_ox_set_string(kr_ox_emitter *e, const char *name, const char *value)
{
    kr_ox_set(e, (kr_ox_attribute){name, KR_OX_STRING, .text = value});
}

void kr_ox_set_ints(kr_ox_emitter *e, const char *name, const int64_t *values, int count)
{
    kr_shape list = {count};
    for (int i = 0; i < count; i++)
        list.dims[i] = values[i];
    kr_ox_set(e, (kr_ox_attribute){name, KR_OX_INTS, .list = list});
}

kr_ox_tensor *kr_ox_cast(kr_ox_emitter *e, kr_ox_tensor *x, kr_dtype dtype)
{
    x = x->dtype == dtype ? x : kr_ox_widest(x);
    if (x->dtype == dtype)
        return x;
    if (x->data)
        return kr_ox_initializer(e, kr_constant_cast(e->arena, x->data, dtype));
    kr_ox_tensor *y = kr_ox_add(e, "Cast", KR_OX_LIST(x), dtype, x->shape);
    kr_ox_set_int(e, "to", kr_ox_element_type(dtype));
    return y;
}

void kr_ox_define(kr_ox_emitter *e, const kr_value *value, kr_ox_tensor *tensor)
{
    e->tensors[value->id] = kr_ox_cast(e, tensor, value->dtype);
    if (tensor->dtype != value->dtype)
        e->tensors[value->id]->wide = tensor;
}

const kr_node *kr_ox_mergeable(const kr_value *value, kr_op op)
{
    const kr_node *node = kr_private_producer_if(value, op);
    return node && !node->activation ? node : NULL;
}
