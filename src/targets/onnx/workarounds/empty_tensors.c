/* What ONNX Runtime (seen in 1.32) does with a tensor that is empty at run time. */
#include "passes/empty_tensors.h"
#include "targets/onnx/onnx.h"

/* InstanceNormalization divides by the length of its rows, and dies if that is 0. */
static kr_value *fill_normalized_rows(kr_builder *b, const kr_node *norm)
{
    bool is_at_risk =
        kr_may_be_empty_along(b->dims, norm->outputs->shape, norm->attrs.normalize.axes);
    return is_at_risk ? kr_fill_empty_operands(b, norm) : NULL;
}

/* A Resize that is given sizes refuses to shrink an axis to nothing. */
static kr_value *resize_to_something(kr_builder *b, const kr_node *resize)
{
    bool is_at_risk =
        !kr_onnx_can_take_scales(b->dims, resize) &&
        kr_may_be_empty_along(b->dims, resize->outputs->shape, resize->attrs.resize.axes);
    return is_at_risk ? kr_fill_empty_operands(b, resize) : NULL;
}

const kr_rule kr_onnx_empty_rules[] = {
    KR_RULE(KR_OP_NORMALIZE, fill_normalized_rows),
    KR_RULE(KR_OP_RESIZE, resize_to_something),
    {0},
};
