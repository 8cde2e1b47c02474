/* NonMaxSuppression: the core's nms, for each class of each image. */
#include <float.h>
#include <math.h>

#include "onnx/ops/operands.h"
#include "onnx/ops/repeat.h"

/* A contest is among the boxes of one image, for one class. */
typedef struct contests {
    kr_value *boxes;      /* [image * box, 4] */
    kr_value *entrants;   /* [contest, place]: the boxes by falling score, ties to the first */
    kr_value *priorities; /* likewise; positive for those whose score suffices */
    kr_value *overlap;
    kr_dim classes, boxes_per_image;
} contests;

/* A box of negative width overlaps nothing, as does one of none. */
static kr_value *corners_from_centres(kr_builder *b, kr_value *boxes)
{
    kr_value *centre = kr_slice_axis(b, boxes, 1, 0, 2, 1);
    kr_value *half =
        kr_scale(b, kr_clamp(b, kr_slice_axis(b, boxes, 1, 2, 2, 1), 0, INFINITY), 0.5);
    kr_value *low = kr_sub(b, centre, half);
    return kr_concat(b, KR_VALUES(low, kr_add(b, centre, half)), 1);
}

/* ONNX suppresses above the threshold, which is from the next float32 on. Adding just over 2^-24 of
 * a number adds from a half to a whole unit in its last place. */
static kr_value *least_overlap(kr_builder *b, kr_value *threshold)
{
    if (!threshold)
        return kr_scalar(b, KR_F32, FLT_MIN);
    threshold = kr_onnx_scalar(b, threshold, "iou_threshold");
    kr_value *next = kr_add(b, threshold, kr_scale(b, threshold, 0x1.000002p-24));
    return kr_clamp(b, next, FLT_MIN, INFINITY);
}

/* Sorts only as many boxes as pass the threshold in some contest. */
static void rank_boxes(kr_builder *b, contests *c, kr_value *scores, kr_value *threshold)
{
    kr_dim places = c->boxes_per_image;
    kr_value *counts = kr_dim_scalar(b, KR_I32, places);
    if (threshold) {
        threshold = kr_onnx_scalar(b, threshold, "score_threshold");
        kr_value *passes = kr_binary(b, KR_OP_LESS, threshold, scores);
        scores = kr_select(b, passes, scores, kr_scalar(b, KR_F32, -INFINITY));
        counts = kr_reduce(b, KR_OP_REDUCE_SUM, kr_cast(b, passes, KR_I32), KR_AXIS(1));
        kr_dim most = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_MAX, counts, KR_AXIS(0)), 0);
        places = kr_dim_min(b->dims, kr_dim_max(b->dims, most, 1), places);
    }
    c->entrants = kr_top_k(b, scores, places).items[1];
    kr_value *priorities = kr_cast(b, kr_sub(b, counts, kr_iota(b, places)), KR_F32);
    c->priorities = kr_broadcast(b, priorities, c->entrants->shape);
}

/* Fills in one row of the winners, which are -1 where there is none. */
static void hold_contest(kr_builder *b, kr_value *index, kr_value **winners, const void *argument)
{
    const contests *c = argument;
    kr_value *image = kr_div(b, index, kr_dim_scalar(b, KR_I32, c->classes));
    kr_value *first_box = kr_mul(b, image, kr_dim_scalar(b, KR_I32, c->boxes_per_image));
    kr_value *entrants = kr_gather(b, c->entrants, index, 0);
    kr_value *boxes = kr_gather(b, c->boxes, kr_add(b, entrants, first_box), 0);
    kr_dim most = kr_size(*winners, 1);
    kr_values kept = kr_nms(b, boxes, kr_gather(b, c->priorities, index, 0), c->overlap, most);

    kr_value *filled = kr_binary(b, KR_OP_LESS, kr_iota(b, most), kept.items[1]);
    kr_value *here =
        kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, (*winners)->shape, 0), index);
    kr_value *row = kr_gather(b, entrants, kept.items[0], 0);
    *winners = kr_select(b, kr_binary(b, KR_OP_AND, here, filled), row, *winners);
}

/* From [image, class, place] to a row of image, class and box for each winner. */
static kr_value *list_winners(kr_builder *b, kr_value *winners)
{
    kr_value *places = kr_nonzero(b, kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, winners));
    kr_value *boxes = kr_unsqueeze(b, kr_cast(b, kr_gather_nd(b, winners, places), KR_I64), 1);
    return kr_concat(b, KR_VALUES(kr_slice_axis(b, places, 1, 0, 2, 1), boxes), 1);
}

static void import_nms(kr_builder *b, kr_onnx_node *node)
{
    kr_value *boxes = kr_onnx_input(node, 0), *scores = kr_onnx_input(node, 1);
    kr_require_rank(b->dims, scores, "scores", 3);
    kr_onnx_require_shape(b, boxes, "boxes", KR_SHAPE(kr_size(scores, 0), kr_size(scores, 2), 4));
    contests c = {kr_merge_axes(b, boxes, 0, 2), .classes = kr_size(scores, 1),
                  .boxes_per_image = kr_size(scores, 2)};
    if (kr_onnx_int(node, "center_point_box", 0))
        c.boxes = corners_from_centres(b, c.boxes);
    c.overlap = least_overlap(b, kr_onnx_optional_input(node, 3));
    rank_boxes(b, &c, kr_merge_axes(b, scores, 0, 2), kr_onnx_optional_input(node, 4));

    kr_value *limit = kr_onnx_optional_input(node, 2);
    kr_dim most =
        limit ? kr_element_as_dim(b, kr_onnx_scalar(b, limit, "max_output_boxes_per_class"), 0) : 0;
    most = kr_dim_min(b->dims, kr_dim_clamp(b->dims, most, 0, KR_MAX_SIZE), kr_size(c.entrants, 1));
    kr_value *winners = kr_full(b, KR_I32, kr_shape_with(c.entrants->shape, 1, most), -1);
    if (kr_shape_is_empty(winners->shape)) {
        kr_onnx_set_output(node, 0, kr_empty(b, KR_I64, KR_SHAPE(0, 3)));
        return;
    }
    kr_repeat(b, kr_size(winners, 0), (kr_values){1, &winners}, hold_contest, &c);
    winners = kr_reshape(b, winners, kr_shape_with(scores->shape, 2, most));
    kr_onnx_set_output(node, 0, list_winners(b, winners));
}

const kr_onnx_op kr_onnx_suppression_ops[] = {
    {"NonMaxSuppression", import_nms},
    {0},
};
