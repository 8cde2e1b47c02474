#include "passes/loops/stacks.h"

int kr_stacking_axis(const kr_node *loop, int index)
{
    const kr_graph *body = loop->regions[KR_BODY];
    const kr_value *before = body->parameters.items[index], *after = body->result->inputs[index];
    const kr_node *concat = kr_producer_if(after, KR_OP_CONCAT);
    if (!concat || concat->input_count != 2 ||
        concat->inputs[1]->shape.dims[concat->attrs.axis] != 1)
        return -1;
    int axis = concat->attrs.axis;
    const kr_node *kept = concat->inputs[0]->node;
    bool shifts = kept->op == KR_OP_SLICE && kept->attrs.slice.start.dims[axis] == 1 &&
                  kr_shape_equal(after->shape, before->shape);
    bool keeps_rows = kept->op == KR_OP_RESHAPE &&
                      kr_shape_equal(kr_shape_between(kept->outputs->shape, 0, axis + 1),
                                     kr_shape_between(before->shape, 0, axis + 1));
    return (shifts || keeps_rows ? kept->inputs[0] : concat->inputs[0]) == before ? axis : -1;
}

kr_value *kr_last_row(kr_builder *b, kr_value *x, int axis)
{
    const kr_node *concat = kr_producer_if(x, KR_OP_CONCAT);
    if (concat && concat->attrs.axis == axis)
        x = concat->inputs[concat->input_count - 1];
    return kr_slice_axis(b, x, axis, kr_dim_sub(b->dims, kr_size(x, axis), 1), 1, 1);
}
