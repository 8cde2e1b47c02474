/* NonMaxSuppression in which no shape depends on data.
 *
 * Most runtimes' own operators have a dynamic result, so this is two loops of plain ops. The outer
 * visits each contest (one class of one image) that has an entrant. The inner takes the best box
 * that is left, and strikes out those that it overlaps. */
#include <float.h>
#include <math.h>

#include "onnx/ops/suppression.h"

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
        kr_value *one = kr_reshape(b, kr_onnx_pick(b, corners, 1, axis), shape);
        kr_value *other = kr_reshape(b, kr_onnx_pick(b, corners, 1, axis + 2), shape);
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

/* The winning boxes, and then -1. */
static kr_value *hold_contest(kr_builder *b, field f, kr_value *contest)
{
    f.boxes = boxes_at(b, f.boxes, kr_div(b, contest, kr_dim_scalar(b, KR_I32, f.classes)));
    f.scores = kr_gather(b, f.scores, contest, 0);
    kr_value *none = kr_full(b, KR_I32, KR_SHAPE(f.room), -1);
    kr_node *loop = kr_begin_while(b, KR_VALUES(kr_scalar(b, KR_I32, 0), f.scores, none), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    while_boxes_are_left(&condition, &f);
    take_best_box(&body, &f);
    return kr_end_while(b, loop).items[WINNERS];
}

/* ---- All of them ---- */

enum { PENDING, TABLE };

static void while_contests_are_pending(kr_builder *b)
{
    kr_value *count =
        kr_reduce(b, KR_OP_REDUCE_SUM, b->graph->parameters.items[PENDING], KR_AXIS(0));
    kr_return(b, KR_VALUES(kr_scalar_binary(b, KR_OP_LESS, 0, kr_reshape(b, count, KR_SCALAR))));
}

static void hold_next_contest(kr_builder *b, const field *f)
{
    kr_value **state = b->graph->parameters.items;
    kr_value *pending = state[PENDING], *table = state[TABLE];
    kr_value *contest = first_greatest(b, pending);
    pending = with_part(b, pending, contest, kr_scalar(b, KR_F32, 0));
    table = with_part(b, table, contest, hold_contest(b, *f, contest));
    kr_return(b, KR_VALUES(pending, table));
}

/* The winners of each contest. */
static kr_value *hold_contests(kr_builder *b, const field *f)
{
    kr_value *pending = kr_cast(b, any_left(b, f->scores), KR_F32);
    kr_value *table = kr_full(b, KR_I32, KR_SHAPE(kr_size(pending, 0), f->room), -1);
    kr_node *loop = kr_begin_while(b, KR_VALUES(pending, table), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    while_contests_are_pending(&condition);
    hold_next_contest(&body, f);
    return kr_end_while(b, loop).items[TABLE];
}

/* ---- Operands and results ---- */

/* Without a threshold even a score of -infinity takes part, so it becomes finite: a little above
 * the least float, which TensorFlow's ArgMax does not tell from -infinity. */
static kr_value *starting_scores(kr_builder *b, kr_value *scores, kr_value *threshold)
{
    kr_value *passes =
        threshold
            ? kr_binary(b, KR_OP_LESS, kr_onnx_scalar(b, threshold, "score_threshold"), scores)
            : kr_scalar_binary(b, KR_OP_LESS_EQUAL, -INFINITY, scores);
    scores = kr_clamp(b, scores, nextafterf(-FLT_MAX, 0), INFINITY);
    return kr_select(b, passes, scores, kr_scalar(b, KR_F32, -INFINITY));
}

/* A row of image, class and box for each winner, and then rows of zeros. */
static kr_value *list_winners(kr_builder *b, kr_value *winners, kr_value **count)
{
    kr_shape shape = winners->shape;
    kr_value *filled = kr_cast(b, kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, winners), KR_I32);
    kr_value *counts = kr_reduce(b, KR_OP_REDUCE_SUM, filled, KR_AXIS(2));
    kr_value *list = kr_merge_axes(b, counts, 0, 3);
    *count = kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_SUM, list, KR_AXIS(0)), KR_SCALAR);

    /* An empty place adds its zeros to some later row, or to its own. */
    kr_value *starts = kr_reshape(b, kr_cumsum(b, list, 0, true, false), counts->shape);
    kr_value *places = kr_add(b, starts, kr_positions(b, KR_I32, shape, 2));
    kr_value *rows = kr_mul(b, kr_element_coordinates(b, winners, 2), kr_unsqueeze(b, filled, 3));
    rows = kr_merge_axes(b, rows, 0, 3);
    places = kr_unsqueeze(b, kr_merge_axes(b, places, 0, 3), 1);
    rows = kr_scatter_nd(b, kr_full(b, KR_I32, rows->shape, 0), places, rows, KR_SCATTER_ADD);
    return kr_cast(b, rows, KR_I64);
}

/* A limit that depends on data leaves room for every box. */
static void read_limit(kr_builder *b, field *f, kr_value *limit, kr_dim places)
{
    bool is_known = !limit || kr_dim_elements(b, limit);
    f->room = is_known ? kr_most_per_class(b, limit, places) : places;
    f->limit = kr_dim_scalar(b, KR_I32, f->room);
    if (is_known)
        return;
    limit = kr_clamp(b, kr_onnx_scalar(b, limit, "max_output_boxes_per_class"), 0, KR_MAX_SIZE);
    f->limit = kr_binary(b, KR_OP_MIN, f->limit, kr_cast(b, limit, KR_I32));
}

void kr_import_fixed_nms(kr_builder *b, kr_onnx_node *node, kr_value *corners, kr_value *scores)
{
    if (b->graph != b->module->main)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "--nms fixed cannot make an output of a count that arises in a branch or a loop\n"
                "give --shape, if that settles the branch; or use --nms dynamic");
    kr_shape shape = scores->shape;
    field f = {measure(b, corners, kr_shape_without(shape, KR_AXIS(1))), .classes = shape.dims[1]};
    read_limit(b, &f, kr_onnx_optional_input(node, 2), shape.dims[2]);
    kr_value *threshold = kr_onnx_optional_input(node, 3);
    f.threshold =
        threshold ? kr_onnx_scalar(b, threshold, "iou_threshold") : kr_scalar(b, KR_F32, 0);
    scores = kr_merge_axes(b, scores, 0, 2);
    f.scores = starting_scores(b, scores, kr_onnx_optional_input(node, 4));

    kr_value *rows = kr_empty(b, KR_I64, KR_SHAPE(0, 3)), *count = kr_scalar(b, KR_I32, 0);
    if (f.room != 0 && !kr_shape_is_empty(shape)) {
        kr_value *winners = kr_reshape(b, hold_contests(b, &f), kr_shape_with(shape, 2, f.room));
        rows = list_winners(b, winners, &count);
    }
    kr_onnx_set_output(node, 0, rows);
    kr_onnx_add_model_output(node, "count", count);
    const char *read = kr_onnx_output_read_on(node, 0);
    if (read)
        kr_notify(b->ctx, "--nms fixed: the nodes that read \"%s\" also get its rows of padding",
                  kr_printable(b->arena, read));
}
