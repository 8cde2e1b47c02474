/* Non-maximum suppression. */
#include "ir/ops/rules.h"

static void infer_nms(kr_dims *dims, kr_node *node)
{
    const kr_value *boxes = node->inputs[0], *priorities = node->inputs[1];
    kr_require_rank(dims, boxes, "the boxes", 2);
    kr_require_rank(dims, priorities, "the priorities", 1);
    kr_require_rank(dims, node->inputs[2], "the overlap", 0);
    kr_same_size(dims, kr_size(boxes, 0), "the boxes", kr_size(priorities, 0), "their priorities");
    kr_same_size(dims, kr_size(boxes, 1), "a box's coordinates", 4, "four");
    node->output_count = 2;
    node->outputs[0].dtype = node->outputs[1].dtype = KR_I32;
    node->outputs[0].shape = KR_SHAPE(node->attrs.count);
    node->outputs[1].shape = KR_SCALAR;
}

const kr_family kr_family_nms = {
    .fields = KR_FIELDS(KR_FIELD("count", DIM, count)),
    .infer = infer_nms,
};

kr_values kr_nms(kr_builder *b, kr_value *boxes, kr_value *priorities, kr_value *overlap,
                 kr_dim most)
{
    return kr_build_all(b, KR_OP_NMS, KR_VALUES(boxes, priorities, overlap),
                        &(kr_attrs){.count = most});
}
