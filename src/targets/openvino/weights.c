/* Constants as layers. */
#include "targets/openvino/emitter.h"

int kr_ov_weights(kr_ov_emitter *e, const kr_constant *constant, kr_shape shape)
{
    return kr_ov_constant(e, kr_constant_reshape(e->arena, constant, shape));
}

int kr_ov_shaped(kr_ov_emitter *e, const kr_value *value, kr_shape shape)
{
    if (kr_constant_of(value))
        return kr_ov_weights(e, kr_constant_of(value), shape);
    int x = kr_ov_port_of(e, value);
    return kr_shape_equal(value->shape, shape) ? x : kr_ov_reshape(e, x, shape);
}

int kr_ov_add_bias(kr_ov_emitter *e, int y, int axis)
{
    const kr_value *bias = e->node->inputs[2];
    if (kr_is_splat(e->builder, bias, 0))
        return y;
    kr_shape shape = kr_shape_filled(kr_rank(e->node->outputs), 1);
    shape.dims[axis] = kr_size(bias, 0);
    return kr_ov_binary(e, "Add-1", y, kr_ov_shaped(e, bias, shape));
}
