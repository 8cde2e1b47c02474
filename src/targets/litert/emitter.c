#include "targets/litert/emitter.h"

int kr_tfl_new_tensor(kr_tfl_emitter *e, kr_dtype dtype, kr_shape shape)
{
    int index = e->subgraph->tensors.count;
    const kr_origin *origin = e->node ? e->node->origin : NULL;
    const char *name = kr_format(e->arena, "%s;%d", origin ? origin->name : "", index);
    KR_PUSH(e->arena, e->subgraph->tensors, (kr_tfl_tensor){dtype, shape, NULL, name});
    return index;
}

int kr_tfl_constant(kr_tfl_emitter *e, const kr_constant *data)
{
    int index = kr_tfl_new_tensor(e, data->dtype, data->shape);
    e->subgraph->tensors.items[index].data = data;
    return index;
}

int kr_tfl_tensor_like(kr_tfl_emitter *e, int tensor, kr_shape shape)
{
    int index = kr_tfl_new_tensor(e, kr_tfl_at(e, tensor)->dtype, shape);
    kr_tfl_at(e, index)->quantization = kr_tfl_at(e, tensor)->quantization;
    return index;
}

static int first_tensor_of(kr_tfl_emitter *e, const kr_value *value)
{
    if (kr_constant_of(value))
        return kr_tfl_decoded(e, kr_constant_of(value));
    if (value->node->op == KR_OP_DEQUANTIZE)
        return kr_tfl_dequantized(e, value->node);
    return kr_tfl_label(e, kr_tfl_new_tensor(e, value->dtype, value->shape),
                        kr_tfl_label_of(e, value));
}

int kr_tfl_tensor_of(kr_tfl_emitter *e, const kr_value *value)
{
    if (!e->tensors[value->id])
        e->tensors[value->id] = 1 + first_tensor_of(e, value);
    return e->tensors[value->id] - 1;
}

int kr_tfl_input(kr_tfl_emitter *e, int index)
{
    return e->operands.items[index];
}

static kr_tfl_indices kept(kr_arena *arena, kr_tfl_indices list)
{
    return (kr_tfl_indices){KR_COPY(arena, int32_t, list.items, list.count), list.count,
                            list.count};
}

void kr_tfl_add(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_tfl_indices inputs,
                kr_tfl_indices outputs, const kr_fb_table *options)
{
    kr_tfl_operator op = {builtin, kept(e->arena, inputs), kept(e->arena, outputs),
                          options ? KR_COPY(e->arena, kr_fb_table, options, 1) : NULL, e->node};
    KR_PUSH(e->arena, e->subgraph->operators, op);
}

void kr_tfl_finish(kr_tfl_emitter *e, kr_tfl_builtin builtin, kr_tfl_indices inputs,
                   const kr_fb_table *options)
{
    int32_t outputs[KR_MAX_OUTPUTS];
    for (int i = 0; i < e->node->output_count; i++)
        outputs[i] = kr_tfl_tensor_of(e, &e->node->outputs[i]);
    kr_tfl_add(e, builtin, inputs, (kr_tfl_indices){outputs, e->node->output_count}, options);
}

/* A constant shape keeps the operator in XNNPACK, and -1 allows that with one symbolic size. */
static kr_shape with_one_size_implied(kr_shape shape)
{
    for (int axis = 0; axis < shape.rank && !kr_shape_is_empty(shape); axis++)
        if (!kr_is_static(shape.dims[axis]) && kr_shape_is_static(kr_shape_with(shape, axis, -1)))
            return kr_shape_with(shape, axis, -1);
    return shape;
}

void kr_tfl_reshape(kr_tfl_emitter *e, int from, int to)
{
    kr_shape shape = e->subgraph->tensors.items[to].shape;
    /* A scalar's shape would be an empty tensor, which does not count as a constant. */
    int32_t inputs[] = {from, shape.rank ? kr_tfl_size_list(e, with_one_size_implied(shape)) : -1};
    kr_tfl_add(e, KR_TFL_RESHAPE, (kr_tfl_indices){inputs, shape.rank ? 2 : 1}, KR_TFL_LIST(to),
               NULL);
}
