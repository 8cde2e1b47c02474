#include "targets/openvino/emitter.h"

#include <string.h>

static const char broadcasts[] = "auto_broadcast=\"numpy\"";

kr_ov_layer *kr_ov_new_layer(kr_ov_emitter *e, const char *type, const char *data,
                             kr_ov_ports inputs)
{
    kr_ov_layer *layer = KR_NEW(e->arena, kr_ov_layer, 1);
    inputs.items = KR_COPY(e->arena, int, inputs.items, inputs.count);
    *layer = (kr_ov_layer){type,
                           data,
                           e->network->layers.count,
                           e->node ? e->node->origin : NULL,
                           inputs,
                           e->model->ports.count};
    KR_PUSH(e->arena, e->network->layers, layer);
    return layer;
}

int kr_ov_new_port(kr_ov_emitter *e, kr_ov_layer *layer, kr_dtype dtype, kr_shape shape)
{
    KR_PUSH(e->arena, e->model->ports, (kr_ov_port){layer, layer->output_count, dtype, shape});
    return layer->first_output + layer->output_count++;
}

int kr_ov_add(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs,
              kr_dtype dtype, kr_shape shape)
{
    return kr_ov_new_port(e, kr_ov_new_layer(e, type, data, inputs), dtype, shape);
}

int kr_ov_apply(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs)
{
    const kr_ov_port *first = kr_ov_at(e, inputs.items[0]);
    return kr_ov_add(e, type, data, inputs, first->dtype, first->shape);
}

int kr_ov_finish(kr_ov_emitter *e, const char *type, const char *data, kr_ov_ports inputs)
{
    return kr_ov_add(e, type, data, inputs, e->node->outputs->dtype, e->node->outputs->shape);
}

/* A constant gets a layer for each use, since the plugin may rewrite what lies behind a layer. */
int kr_ov_port_of(kr_ov_emitter *e, const kr_value *value)
{
    const kr_constant *constant = kr_constant_of(value);
    return constant ? kr_ov_weights(e, constant, constant->shape) : e->ports[value->id];
}

int kr_ov_input(kr_ov_emitter *e, int index)
{
    return kr_ov_port_of(e, e->node->inputs[index]);
}

int kr_ov_constant(kr_ov_emitter *e, const kr_constant *constant)
{
    kr_ov_layer *layer = kr_ov_new_layer(e, "Const-1", NULL, (kr_ov_ports){0});
    layer->constant = constant;
    return kr_ov_new_port(e, layer, constant->dtype, constant->shape);
}

int kr_ov_scalar(kr_ov_emitter *e, kr_dtype dtype, double number)
{
    void *bytes = KR_NEW(e->arena, double, 1);
    kr_store_reals(bytes, dtype, &number, 1);
    return kr_ov_constant(e, kr_constant_view(e->arena, dtype, KR_SCALAR, bytes, NULL));
}

int kr_ov_axes(kr_ov_emitter *e, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return kr_ov_size_list(e, list);
}

static kr_shape joint_shape(kr_ov_emitter *e, kr_ov_ports inputs)
{
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < inputs.count; i++)
        shape = kr_shape_broadcast(e->builder->dims, shape, kr_ov_at(e, inputs.items[i])->shape);
    return shape;
}

static int broadcasting(kr_ov_emitter *e, const char *type, kr_ov_ports inputs, kr_dtype dtype)
{
    return kr_ov_add(e, type, broadcasts, inputs, dtype, joint_shape(e, inputs));
}

int kr_ov_binary(kr_ov_emitter *e, const char *type, int x, int y)
{
    return broadcasting(e, type, KR_OV_PORTS(x, y), kr_ov_at(e, x)->dtype);
}

int kr_ov_binary_scalar(kr_ov_emitter *e, const char *type, int x, double y)
{
    return kr_ov_binary(e, type, x, kr_ov_scalar(e, kr_ov_at(e, x)->dtype, y));
}

int kr_ov_compare(kr_ov_emitter *e, const char *type, int x, int y)
{
    return broadcasting(e, type, KR_OV_PORTS(x, y), KR_BOOL);
}

int kr_ov_select(kr_ov_emitter *e, int condition, int then, int otherwise)
{
    return broadcasting(e, "Select-1", KR_OV_PORTS(condition, then, otherwise),
                        kr_ov_at(e, then)->dtype);
}

int kr_ov_convert(kr_ov_emitter *e, int x, kr_dtype dtype)
{
    if (kr_ov_at(e, x)->dtype == dtype)
        return x;
    const char *data = kr_format(e->arena, "destination_type=\"%s\"", kr_ov_element_type(dtype));
    return kr_ov_add(e, "Convert-1", data, KR_OV_PORTS(x), dtype, kr_ov_at(e, x)->shape);
}

/* Each element is a running total of itself alone. */
int kr_ov_fence(kr_ov_emitter *e, int x)
{
    kr_ov_port port = *kr_ov_at(e, x);
    int axis = kr_ov_scalar(e, KR_I64, 0);
    kr_shape row = kr_shape_insert(e->builder->ctx, port.shape, 0, 1);
    x = kr_ov_add(e, "Unsqueeze-1", NULL, KR_OV_PORTS(x, axis), port.dtype, row);
    x = kr_ov_apply(e, "CumSum-3", "exclusive=\"false\" reverse=\"false\"", KR_OV_PORTS(x, axis));
    return kr_ov_add(e, "Squeeze-1", NULL, KR_OV_PORTS(x, axis), port.dtype, port.shape);
}

const char *kr_ov_list_text(kr_ov_emitter *e, const int64_t *numbers, int count)
{
    kr_text text = {e->arena};
    for (int i = 0; i < count; i++)
        kr_text_append(&text, "%s%lld", i ? "," : "", (long long)numbers[i]);
    return kr_text_string(&text);
}

const char *kr_ov_real_text(kr_ov_emitter *e, double number)
{
    return kr_format(e->arena, "%.17g", number);
}
