/* NonMaxSuppression, and the forms that options ask for in its place. */
#include "formulas/nms.h"
#include "import/onnx/ops/operands.h"

/* The model's nodes get only the real rows; surgery/pad_outputs.c does the rest. */
static kr_value *suppress_to_fixed_size(kr_builder *b, kr_onnx_node *node, kr_roles in,
                                        bool centred)
{
    kr_value *count, *rows = kr_fixed_nms(b, in, centred, &count);
    if (!kr_onnx_options(node)->omits_counts)
        kr_onnx_add_model_output(node, "count", count);
    kr_dim room = kr_size(rows, 0);
    kr_range counts = {0, kr_min64(kr_dim_range(b->dims, room).high, KR_MAX_SIZE)};
    kr_trimming trimming = {kr_scalar_as_dim(b, count, counts), room};
    if (!kr_is_static(trimming.count))
        KR_PUSH(b->arena, b->module->trimmings, trimming);
    return kr_slice_axis(b, rows, 0, 0, kr_dim_min(b->dims, trimming.count, room), 1);
}

static void import_nms(kr_builder *b, kr_onnx_node *node)
{
    kr_roles in = kr_onnx_roles(node, KR_NMS_SCORES + 1, KR_NMS_ROLES);
    kr_value *scores = in.items[KR_NMS_SCORES];
    kr_require_rank(b->dims, scores, "scores", 3);
    bool centred = kr_onnx_int(node, "center_point_box", 0);
    b->module->pads_outputs |= kr_onnx_options(node)->fixed_nms;
    bool is_fixed = kr_onnx_options(node)->fixed_nms && b->graph == b->module->main;
    bool merges = kr_onnx_options(node)->nms_of_best_class && !kr_shape_is_empty(scores->shape);
    if (!is_fixed && !merges) {
        kr_composite_attrs attrs = {.kind = KR_COMPOSITE_NON_MAX_SUPPRESSION,
                                    .suppression = {centred}};
        kr_onnx_composite(b, node, attrs, in);
        return;
    }
    if (merges)
        in.items[KR_NMS_SCORES] = kr_reduce(b, KR_OP_REDUCE_MAX, scores, KR_AXIS(1));
    kr_value *rows =
        is_fixed ? suppress_to_fixed_size(b, node, in, centred) : kr_suppress(b, in, centred);
    kr_onnx_set_output(node, 0, merges ? kr_with_best_classes(b, rows, scores) : rows);
}

const kr_onnx_op kr_onnx_suppression_ops[] = {{"NonMaxSuppression", import_nms}, {0}};
