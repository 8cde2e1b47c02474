/* NonMaxSuppression in which no shape depends on data.
 *
 * Most runtimes' own operators have a dynamic result, so this is two loops of plain ops. The outer
 * visits each contest (one class of one image) that has an entrant. The inner takes the best box
 * that is left, and strikes out those that it overlaps. */
#include <float.h>
#include <math.h>

#include "formulas/indexing.h"
#include "formulas/nms.h"

/* Tensors of one shape. */
typedef struct boxes {
    kr_value *low[2], *high[2], *area;
} boxes;

/* The boxes are [image, box] and the scores [contest, box]; for one contest, both are [box]. */
typedef struct field {
    boxes boxes;
    kr_value *scores; /* -infinity for a box that is out of the running */
    kr_value *threshold;
    kr_value *limit; /* on the winners of a contest; no more than `room` */
    kr_dim room, classes;
} field;

static boxes measure(kr_builder *b, kr_value *corners, kr_shape shape)
{
    boxes all;
    kr_value *sides[2];
    for (int axis = 0; axis < 2; axis++) {
        kr_value *one = kr_reshape(b, kr_pick(b, corners, 1, axis), shape);
        kr_value *other = kr_reshape(b, kr_pick(b, corners, 1, axis + 2), shape);
        all.low[axis] = kr_binary(b, KR_OP_MIN, one, other);
        all.high[axis] = kr_binary(b, KR_OP_MAX, one, other);
        sides[axis] = kr_sub(b, all.high[axis], all.low[axis]);
    }
    all.area = kr_mul(b, sides[0], sides[1]);
    return all;
}

static boxes boxes_at(kr_builder *b, boxes all, kr_value *index)
{
    for (int axis = 0; axis < 2; axis++) {
        all.low[axis] = kr_gather(b, all.low[axis], index, 0);
        all.high[axis] = kr_gather(b, all.high[axis], index, 0);
    }
    all.area = kr_gather(b, all.area, index, 0);
    return all;
}

/* Intersection over union. Boxes without area give NaN, which is above no threshold. */
static kr_value *overlap(kr_builder *b, const boxes *x, const boxes *y)
{
    kr_value *sides[2];
    for (int axis = 0; axis < 2; axis++) {
        kr_value *high = kr_binary(b, KR_OP_MIN, x->high[axis], y->high[axis]);
        kr_value *low = kr_binary(b, KR_OP_MAX, x->low[axis], y->low[axis]);
        sides[axis] = kr_clamp(b, kr_sub(b, high, low), 0, INFINITY);
    }
    kr_value *shared = kr_mul(b, sides[0], sides[1]);
    return kr_div(b, shared, kr_sub(b, kr_add(b, x->area, y->area), shared));
}

static kr_value *any_left(kr_builder *b, kr_value *scores)
{
    int last = kr_rank(scores) - 1;
    kr_value *best = kr_reduce(b, KR_OP_REDUCE_MAX, scores, KR_AXIS(last));
    return kr_scalar_binary(b, KR_OP_LESS, -FLT_MAX, kr_squeeze(b, best, KR_AXIS(last)));
}

static kr_value *first_greatest(kr_builder *b, kr_value *vector)
{
    return kr_reshape(b, kr_arg_reduce(b, KR_OP_ARG_MAX, vector, 0), KR_SCALAR);
}

/* x, with `part` at one index of its first axis. */
static kr_value *with_part(kr_builder *b, kr_value *x, kr_value *index, kr_value *part)
{
    kr_value *here = kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, x->shape, 0), index);
    return kr_select(b, here, part, x);
}

/* ---- One contest ---- */

enum { TRIP, SCORES, WINNERS };

static void while_boxes_are_left(kr_builder *b, const field *f)
{
    kr_value *trip = b->graph->parameters.items[TRIP];
    kr_value *left = any_left(b, b->graph->parameters.items[SCORES]);
    kr_value *wanted = kr_binary(b, KR_OP_LESS, trip, f->limit);
    kr_return(b, KR_VALUES(kr_binary(b, KR_OP_AND, left, wanted)));
}

static void take_best_box(kr_builder *b, const field *f)
{
    kr_value **state = b->graph->parameters.items;
    kr_value *trip = state[TRIP], *scores = state[SCORES], *winners = state[WINNERS];
    kr_value *winner = first_greatest(b, scores), *out = kr_scalar(b, KR_F32, -INFINITY);
    boxes best = boxes_at(b, f->boxes, winner);
    kr_value *beaten = kr_binary(b, KR_OP_LESS, f->threshold, overlap(b, &f->boxes, &best));
    scores = with_part(b, kr_select(b, beaten, out, scores), winner, out);
    winners = with_part(b, winners, trip, winner);
    kr_return(b, KR_VALUES(kr_offset(b, trip, 1), scores, winners));
}

/* The loop's results: as many trips as there are winners. */
static kr_values hold_contest(kr_builder *b, field f, kr_value *contest)
{
    f.boxes = boxes_at(b, f.boxes, kr_div(b, contest, kr_dim_scalar(b, KR_I32, f.classes)));
    f.scores = kr_gather(b, f.scores, contest, 0);
    kr_value *none = kr_full(b, KR_I32, KR_SHAPE(f.room), 0);
    kr_node *loop = kr_begin_while(b, KR_VALUES(kr_scalar(b, KR_I32, 0), f.scores, none), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    while_boxes_are_left(&condition, &f);
    take_best_box(&body, &f);
    return kr_end_while(b, loop);
}

/* ---- All of them ---- */

/* The list holds each winner's index among all the scores, and then zeros. */
enum { PENDING, LIST, COUNT };

static void while_contests_are_pending(kr_builder *b)
{
    kr_value *count =
        kr_reduce(b, KR_OP_REDUCE_SUM, b->graph->parameters.items[PENDING], KR_AXIS(0));
    kr_return(b, KR_VALUES(kr_scalar_binary(b, KR_OP_LESS, 0, kr_reshape(b, count, KR_SCALAR))));
}

/* The list, with the first `count` items, at least one, from `start` on. */
static kr_value *appended(kr_builder *b, kr_value *list, kr_value *start, kr_value *items,
                          kr_value *count)
{
    kr_value *offsets = kr_sub(b, kr_iota(b, kr_size(list, 0)), start);
    kr_value *nearest = kr_binary(b, KR_OP_MIN, offsets, kr_offset(b, count, -1));
    nearest = kr_clamp(b, nearest, 0, INFINITY);
    kr_value *within = kr_binary(b, KR_OP_EQUAL, nearest, offsets);
    return kr_select(b, within, kr_gather(b, items, nearest, 0), list);
}

static void hold_next_contest(kr_builder *b, const field *f)
{
    kr_value **state = b->graph->parameters.items;
    kr_value *pending = state[PENDING], *list = state[LIST], *count = state[COUNT];
    kr_value *contest = first_greatest(b, pending);
    pending = with_part(b, pending, contest, kr_scalar(b, KR_F32, 0));
    kr_values held = hold_contest(b, *f, contest);
    kr_value *first = kr_mul(b, contest, kr_dim_scalar(b, KR_I32, kr_size(f->scores, 1)));
    list = appended(b, list, count, kr_add(b, held.items[WINNERS], first), held.items[TRIP]);
    kr_return(b, KR_VALUES(pending, list, kr_add(b, count, held.items[TRIP])));
}

static kr_values hold_contests(kr_builder *b, const field *f)
{
    kr_value *is_wanted = kr_scalar_binary(b, KR_OP_LESS, 0, f->limit);
    kr_value *pending = kr_binary(b, KR_OP_AND, any_left(b, f->scores), is_wanted);
    pending = kr_cast(b, pending, KR_F32);
    kr_value *list =
        kr_full(b, KR_I32, KR_SHAPE(kr_dim_mul(b->dims, kr_size(pending, 0), f->room)), 0);
    kr_node *loop = kr_begin_while(b, KR_VALUES(pending, list, kr_scalar(b, KR_I32, 0)), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    while_contests_are_pending(&condition);
    hold_next_contest(&body, f);
    return kr_end_while(b, loop);
}

/* ---- Operands and results ---- */

/* Without a threshold even a score of -infinity takes part, so it becomes finite: a little above
 * the least float, which TensorFlow's ArgMax does not tell from -infinity. */
static kr_value *starting_scores(kr_builder *b, kr_value *scores, kr_value *threshold)
{
    kr_value *passes =
        threshold ? kr_binary(b, KR_OP_LESS, kr_as_scalar(b, threshold, "score_threshold"), scores)
                  : kr_scalar_binary(b, KR_OP_LESS_EQUAL, -INFINITY, scores);
    scores = kr_clamp(b, scores, nextafterf(-FLT_MAX, 0), INFINITY);
    return kr_select(b, passes, scores, kr_scalar(b, KR_F32, -INFINITY));
}

/* A row of image, class and box for each index into scores of this shape. */
static kr_value *coordinates(kr_builder *b, kr_value *indices, kr_shape shape)
{
    kr_value *columns[3] = {kr_unsqueeze(b, indices, 1)};
    for (int axis = 2; axis > 0; axis--) {
        kr_value *size = kr_dim_scalar(b, KR_I32, kr_dim_max(b->dims, shape.dims[axis], 1));
        kr_value *outer = kr_div(b, columns[0], size);
        columns[axis] = kr_sub(b, columns[0], kr_mul(b, outer, size));
        columns[0] = outer;
    }
    return kr_cast(b, kr_concat(b, (kr_values){3, columns}, 1), KR_I64);
}

/* A limit that depends on data leaves room for every box. */
static void read_limit(kr_builder *b, field *f, kr_value *limit, kr_dim places)
{
    bool is_known = !limit || kr_dim_elements(b, limit);
    f->room = is_known ? kr_most_per_class(b, limit, places) : places;
    f->limit = kr_dim_scalar(b, KR_I32, f->room);
    if (is_known)
        return;
    limit = kr_clamp(b, kr_as_scalar(b, limit, "max_output_boxes_per_class"), 0, KR_MAX_SIZE);
    f->limit = kr_binary(b, KR_OP_MIN, f->limit, kr_cast(b, limit, KR_I32));
}

kr_value *kr_fixed_nms(kr_builder *b, kr_roles in, bool centred, kr_value **count)
{
    kr_value *corners = kr_nms_corners(b, in, centred), *scores = in.items[KR_NMS_SCORES];
    kr_shape shape = scores->shape;
    field f = {measure(b, corners, kr_shape_without(shape, KR_AXIS(1))), .classes = shape.dims[1]};
    read_limit(b, &f, in.items[KR_NMS_LIMIT], shape.dims[2]);
    kr_value *threshold = in.items[KR_NMS_OVERLAP];
    f.threshold = threshold ? kr_as_scalar(b, threshold, "iou_threshold") : kr_scalar(b, KR_F32, 0);
    scores = kr_merge_axes(b, scores, 0, 2);
    f.scores = starting_scores(b, scores, in.items[KR_NMS_LEAST_SCORE]);

    *count = kr_scalar(b, KR_I32, 0);
    if (f.room == 0 || kr_shape_is_empty(shape))
        return kr_empty(b, KR_I64, KR_SHAPE(0, 3));
    kr_values held = hold_contests(b, &f);
    *count = held.items[COUNT];
    return coordinates(b, held.items[LIST], shape);
}
