/* Gathering, scattering and suppressing. */
#include <float.h>
#include <math.h>

#include "targets/saved_model/translation.h"

static int emit_gather(kr_tf_graph *g, kr_tf_op op)
{
    int result = kr_tf_emit_with(g, op, kr_tf_size(g, g->node->attrs.axis));
    kr_tf_set_type(g, "Tindices", g->node->inputs[1]->dtype);
    kr_tf_set_type(g, "Taxis", KR_I32);
    return result;
}

static int emit_gather_nd(kr_tf_graph *g, kr_tf_op op)
{
    int result = kr_tf_emit_plain(g, op);
    kr_tf_set_type(g, "Tindices", g->node->inputs[1]->dtype);
    return result;
}

static int reduce_segments(kr_tf_graph *g, kr_tf_op op, int updates, int rows)
{
    int count = kr_tf_size(g, kr_size(g->node->outputs, 0));
    int result = kr_tf_like_result(g, op, KR_TF_LIST(updates, rows, count));
    kr_tf_set_type(g, "Tindices", KR_I32);
    return result;
}

static int differs_from(kr_tf_graph *g, int x, float y)
{
    return kr_tf_add(g, KR_TF_NotEqual, KR_TF_LIST(x, kr_tf_scalar(g, KR_F32, y)), KR_BOOL,
                     kr_tf_at(g, x).shape);
}

/* The data is known to be the identity, from which a segment reduction starts by itself. But its
 * minimum and maximum start from a finite number, so infinity is put back where nothing beat it. */
static int emit_scatter(kr_tf_graph *g, kr_tf_op op)
{
    static const kr_tf_op reductions[] = {[KR_SCATTER_ADD] = KR_TF_UnsortedSegmentSum,
                                          [KR_SCATTER_MUL] = KR_TF_UnsortedSegmentProd,
                                          [KR_SCATTER_MIN] = KR_TF_UnsortedSegmentMin,
                                          [KR_SCATTER_MAX] = KR_TF_UnsortedSegmentMax};
    const kr_node *node = g->node;
    int rows = kr_tf_reshape(g, kr_tf_operand(g, 1), KR_SHAPE(kr_size(node->inputs[1], 0)));
    int updates = kr_tf_operand(g, 2);
    int result = reduce_segments(g, reductions[node->attrs.scatter], updates, rows);
    float identity = (float)kr_scatter_identity(node->attrs.scatter, node->outputs->dtype);
    if (!isinf(identity))
        return result;
    int beats =
        reduce_segments(g, op, kr_tf_cast(g, differs_from(g, updates, identity), KR_F32), rows);
    int is_beaten = differs_from(g, beats, 0);
    return kr_tf_select(g, KR_TF_LIST(is_beaten, result, kr_tf_scalar(g, KR_F32, identity)));
}

/* TensorFlow suppresses only above its threshold, which is therefore the float32 before the
 * overlap. It must not pass 1; and at 0 LiteRT, should the model get there, would suppress all. */
static int emit_nms(kr_tf_graph *g, kr_tf_op op)
{
    int threshold = kr_tf_with_number(g, KR_TF_Mul, kr_tf_operand(g, 2), 1 - 0x1p-24);
    threshold = kr_tf_with_number(g, KR_TF_Minimum,
                                  kr_tf_with_number(g, KR_TF_Maximum, threshold, FLT_MIN), 1);
    int boxes = kr_tf_operand(g, 0), priorities = kr_tf_operand(g, 1);
    int most = kr_tf_size(g, g->node->attrs.count);
    int kept = kr_tf_like_result(
        g, op, KR_TF_LIST(boxes, priorities, most, threshold, kr_tf_scalar(g, KR_F32, 0)));
    kr_tf_set_bool(g, "pad_to_max_output_size", true);
    kr_tf_set_second_result(g, "valid_outputs");
    return kept;
}

const kr_tf_translation kr_tf_indexing[KR_OP_COUNT] = {
    [KR_OP_GATHER] = {emit_gather, KR_TF_GatherV2},
    [KR_OP_GATHER_ND] = {emit_gather_nd, KR_TF_GatherNd},
    [KR_OP_SCATTER_ND] = {emit_scatter, KR_TF_UnsortedSegmentSum},
    [KR_OP_NMS] = {emit_nms, KR_TF_NonMaxSuppressionV4},
    [KR_OP_NONZERO] = {kr_tf_emit_plain, KR_TF_Where},
};
