/* Gathering, scattering and suppressing. */
#include <float.h>

#include "targets/saved_model/translate/translate.h"

static kr_out_tensor *translate_gather(kr_emitter *e, const kr_node *node)
{
    return kr_tf_emit_with(e, "GatherV2", kr_emit_size(e, node->attrs.axis));
}

/* The data is known to be what a segment reduction starts from by itself. */
static kr_out_tensor *translate_scatter(kr_emitter *e, const kr_node *node)
{
    static const char *const types[] = {[KR_SCATTER_ADD] = "UnsortedSegmentSum",
                                        [KR_SCATTER_MUL] = "UnsortedSegmentProd",
                                        [KR_SCATTER_MIN] = "UnsortedSegmentMin",
                                        [KR_SCATTER_MAX] = "UnsortedSegmentMax"};
    kr_out_tensor *updates = kr_operand(e, 2);
    kr_out_tensor *rows = kr_tf_reshape(e, kr_operand(e, 1), KR_SHAPE(kr_size(node->inputs[1], 0)));
    return kr_emit_like(e, types[node->attrs.scatter],
                        KR_TENSORS(updates, rows, kr_emit_size(e, kr_size(node->outputs, 0))));
}

/* TensorFlow suppresses only above its threshold, which is therefore the float32 before the
 * overlap. It must not pass 1; and at 0 LiteRT, should the model get there, would suppress all. */
static kr_out_tensor *translate_nms(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor **operands = kr_operands(e).items, *most = kr_emit_size(e, node->attrs.count);
    kr_out_tensor *threshold = kr_tf_with_number(e, "Mul", operands[2], 1 - 0x1p-24);
    threshold = kr_tf_with_number(e, "Maximum", threshold, FLT_MIN);
    threshold = kr_tf_with_number(e, "Minimum", threshold, 1);
    kr_out_tensor *least_score = kr_emit_scalar(e, KR_F32, 0);
    kr_out_op *op = kr_new_op(e, "NonMaxSuppressionV4",
                              KR_TENSORS(operands[0], operands[1], most, threshold, least_score));
    kr_set_bool(e, "pad_to_max_output_size", true);
    return kr_define_results(e, op);
}

const kr_translation kr_tf_indexing[KR_OP_COUNT] = {
    [KR_OP_GATHER] = {.translate = translate_gather},
    [KR_OP_GATHER_ND] = {"GatherNd"},
    [KR_OP_SCATTER_ND] = {.translate = translate_scatter},
    [KR_OP_NMS] = {.translate = translate_nms},
    [KR_OP_NONZERO] = {"Where"},
};
