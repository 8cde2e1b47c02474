/* NonMaxSuppression, and the forms that options ask for in its place. */
#include "formulas/nms.h"
#include "import/onnx/ops/operands.h"

static kr_value *suppress_to_fixed_size(kr_builder *b, kr_onnx_node *node, kr_roles in,
                                        bool centred)
{
    bool has_count = !kr_onnx_options(node)->omits_nms_count;
    if (has_count && b->graph != b->module->main)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "--nms fixed cannot make an output of a count that arises in a branch or a loop\n"
                "give --shape, if that settles the branch; or use --nms dynamic");
    kr_value *count, *rows = kr_fixed_nms(b, in, centred, &count);
    if (has_count)
        kr_onnx_add_model_output(node, "count", count);
    const char *read = kr_onnx_output_read_on(node, 0);
    if (read)
        kr_notify(b->ctx, "--nms fixed: the nodes that read \"%s\" also get its rows of padding",
                  kr_printable(b->arena, read));
    return rows;
}

static void import_nms(kr_builder *b, kr_onnx_node *node)
{
    kr_roles in = kr_onnx_roles(node, KR_NMS_SCORES + 1, KR_NMS_ROLES);
    kr_value *scores = in.items[KR_NMS_SCORES];
    kr_require_rank(b->dims, scores, "scores", 3);
    bool centred = kr_onnx_int(node, "center_point_box", 0),
         is_fixed = kr_onnx_options(node)->fixed_nms;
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
