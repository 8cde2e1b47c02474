/* NonMaxSuppression: the core's nms, for each class of each image. */
#include <float.h>
#include <math.h>

#include "formulas/indexing.h"
#include "formulas/nms.h"
#include "formulas/repeat.h"

/* A contest is among the boxes of one image, for one class. Its places go by falling score. */
typedef struct contests {
    kr_value *boxes;      /* [image * box, 4] */
    kr_value *entrants;   /* [contest, place]: rows of `boxes` */
    kr_value *priorities; /* likewise; 0 or less for those that take no part */
    kr_value *overlap;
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
    threshold = kr_as_scalar(b, threshold, "iou_threshold");
    kr_value *next = kr_add(b, threshold, kr_scale(b, threshold, 0x1.000002p-24));
    return kr_clamp(b, next, FLT_MIN, INFINITY);
}

/* Whether each box would suppress a copy of itself. The others neither suppress nor are suppressed:
 * they have no area, or the threshold is 1. */
static kr_value *can_suppress(kr_builder *b, const contests *c)
{
    kr_value *corner = kr_slice_axis(b, c->boxes, 1, 0, 2, 1);
    kr_value *sides = kr_sub(b, kr_slice_axis(b, c->boxes, 1, 2, 2, 1), corner);
    kr_value *height = kr_pick(b, sides, 1, 0);
    kr_value *area = kr_unary(b, KR_OP_ABS, kr_mul(b, height, kr_pick(b, sides, 1, 1)));
    kr_value *can = kr_scalar_binary(b, KR_OP_LESS_EQUAL, FLT_MIN, area);
    can = kr_binary(b, KR_OP_AND, can, kr_binary_scalar(b, KR_OP_LESS, area, FLT_MAX / 2));
    return kr_binary(b, KR_OP_AND, can, kr_binary_scalar(b, KR_OP_LESS_EQUAL, c->overlap, 1));
}

/* The boxes in order of place, ties going to the first. There are only as many places as some
 * contest has scores above the threshold; *priorities counts those down to 1. */
static kr_value *rank_boxes(kr_builder *b, kr_value *scores, kr_value *threshold,
                            kr_value **priorities)
{
    kr_dim places = kr_size(scores, 1);
    kr_value *counts = kr_dim_scalar(b, KR_I32, places);
    if (threshold) {
        threshold = kr_as_scalar(b, threshold, "score_threshold");
        kr_value *passes = kr_binary(b, KR_OP_LESS, threshold, scores);
        scores = kr_select(b, passes, scores, kr_scalar(b, KR_F32, -INFINITY));
        counts = kr_reduce(b, KR_OP_REDUCE_SUM, kr_cast(b, passes, KR_I32), KR_AXIS(1));
        kr_dim most = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_MAX, counts, KR_AXIS(0)), 0);
        places = kr_dim_min(b->dims, kr_dim_max(b->dims, most, 1), places);
    }
    *priorities = kr_cast(b, kr_sub(b, counts, kr_iota(b, places)), KR_F32);
    return kr_top_k(b, scores, places).items[1];
}

/* Lists the winning places in one row of the table, which keeps its -1 after the last. */
static void hold_contest(kr_builder *b, kr_value *index, kr_value **table, const void *argument)
{
    const contests *c = argument;
    kr_value *boxes = kr_gather(b, c->boxes, kr_gather(b, c->entrants, index, 0), 0);
    kr_dim most = kr_size(*table, 1);
    kr_values kept = kr_nms(b, boxes, kr_gather(b, c->priorities, index, 0), c->overlap, most);
    kr_value *filled = kr_binary(b, KR_OP_LESS, kr_iota(b, most), kept.items[1]);
    kr_value *here = kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, (*table)->shape, 0), index);
    *table = kr_select(b, kr_binary(b, KR_OP_AND, here, filled), kept.items[0], *table);
}

/* [contest, place]: 1 for a winner, else 0. */
static kr_value *hold_contests(kr_builder *b, const contests *c, kr_dim most)
{
    kr_shape shape = c->entrants->shape;
    kr_value *table = kr_full(b, KR_I32, kr_shape_with(shape, 1, most), -1);
    kr_repeat(b, shape.dims[0], (kr_values){1, &table}, hold_contest, c);
    kr_value *won = kr_cast(b, kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, table), KR_I32);
    kr_value *rows = kr_positions(b, KR_I32, shape, 0);
    kr_value *firsts = kr_mul(b, rows, kr_dim_scalar(b, KR_I32, shape.dims[1]));
    kr_value *places = kr_add(b, kr_clamp(b, table, 0, INFINITY), firsts);
    return kr_reshape(b, kr_sum_by_place(b, won, places, kr_shape_count(b->dims, shape)), shape);
}

/* [contest, place]: whether the box is among the first `most` that nothing suppresses. */
static kr_value *choose(kr_builder *b, contests c, kr_dim most)
{
    kr_value *contends = kr_gather(b, can_suppress(b, &c), c.entrants, 0);
    kr_value *passes = kr_cast(b, kr_scalar_binary(b, KR_OP_LESS, 0, c.priorities), KR_I32);
    c.priorities = kr_select(b, contends, c.priorities, kr_scalar(b, KR_F32, 0));
    kr_value *stays = kr_select(b, contends, hold_contests(b, &c, most), passes);
    kr_value *ordinals = kr_cumsum(b, stays, 1, false, false);
    kr_value *early = kr_binary(b, KR_OP_LESS_EQUAL, ordinals, kr_dim_scalar(b, KR_I32, most));
    return kr_binary(b, KR_OP_AND, early, kr_cast(b, stays, KR_BOOL));
}

kr_dim kr_most_per_class(kr_builder *b, kr_value *limit, kr_dim places)
{
    if (!limit)
        return 0;
    kr_dim most = kr_element_as_dim(b, kr_as_scalar(b, limit, "max_output_boxes_per_class"), 0);
    return kr_dim_min(b->dims, kr_dim_clamp(b->dims, most, 0, KR_MAX_SIZE), places);
}

/* A row of image, class and box for each chosen place. Operands are [image, class, place]. */
static kr_value *list_chosen(kr_builder *b, kr_value *chosen, kr_value *order, kr_dim most)
{
    kr_value *places = kr_nonzero(b, kr_reshape(b, chosen, order->shape));
    kr_dim room = kr_dim_mul(b->dims, kr_size(chosen, 0), most);
    kr_dim_limit(b->dims, kr_size(places, 0), kr_dim_range(b->dims, room).high);
    kr_value *boxes = kr_unsqueeze(b, kr_cast(b, kr_gather_nd(b, order, places), KR_I64), 1);
    return kr_concat(b, KR_VALUES(kr_slice_axis(b, places, 1, 0, 2, 1), boxes), 1);
}

kr_value *kr_nms_corners(kr_builder *b, kr_roles in, bool centred)
{
    kr_value *boxes = in.items[KR_NMS_BOXES], *scores = in.items[KR_NMS_SCORES];
    kr_require_rank(b->dims, scores, "scores", 3);
    kr_require_shape(b, boxes, "boxes", KR_SHAPE(kr_size(scores, 0), kr_size(scores, 2), 4));
    boxes = kr_merge_axes(b, boxes, 0, 2);
    return centred ? corners_from_centres(b, boxes) : boxes;
}

kr_value *kr_suppress(kr_builder *b, kr_roles in, bool centred)
{
    kr_value *scores = in.items[KR_NMS_SCORES];
    contests c = {kr_nms_corners(b, in, centred)};
    c.overlap = least_overlap(b, in.items[KR_NMS_OVERLAP]);
    kr_value *order =
        rank_boxes(b, kr_merge_axes(b, scores, 0, 2), in.items[KR_NMS_LEAST_SCORE], &c.priorities);
    kr_dim most = kr_most_per_class(b, in.items[KR_NMS_LIMIT], kr_size(order, 1));
    if (most == 0 || kr_shape_is_empty(scores->shape))
        return kr_empty(b, KR_I64, KR_SHAPE(0, 3));
    order = kr_split_axis(b, order, 0, kr_shape_between(scores->shape, 0, 2));
    kr_value *images = kr_positions(b, KR_I32, order->shape, 0);
    kr_value *first_boxes = kr_mul(b, images, kr_dim_scalar(b, KR_I32, kr_size(scores, 2)));
    c.entrants = kr_merge_axes(b, kr_add(b, order, first_boxes), 0, 2);
    return list_chosen(b, choose(b, c, most), order, most);
}

kr_roles kr_formula_non_max_suppression(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    return (kr_roles){{kr_suppress(b, in, attrs->suppression.centred)}};
}

kr_value *kr_with_best_classes(kr_builder *b, kr_value *rows, kr_value *scores)
{
    kr_value *best = kr_gather_nd(b, kr_arg_reduce(b, KR_OP_ARG_MAX, scores, 1), rows);
    kr_value *classes = kr_unsqueeze(b, kr_cast(b, best, KR_I64), 1);
    kr_value *images = kr_slice_axis(b, rows, 1, 0, 1, 1);
    return kr_concat(b, KR_VALUES(images, classes, kr_slice_axis(b, rows, 1, 2, 1, 1)), 1);
}
