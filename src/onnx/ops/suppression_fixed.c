/* NonMaxSuppression in which no shape depends on data.
 *
 * Most runtimes' own operators have a dynamic result, so this is a loop of plain ops. Each trip
 * takes the best box that is left in every class at once, and strikes out those that it overlaps.
 */
#include <float.h>
#include <math.h>

#include "onnx/ops/suppression.h"

/* What the loop carries. The scores of boxes that are out of the running are -infinity. The winners
 * are [image, class, trip], with -1 after the last of each class. */
enum { TRIP, SCORES, WINNERS };

/* Each is [image, 1, box] for all the boxes, or [image, class, 1] for one in each class. */
typedef struct boxes {
    kr_value *low[2], *high[2], *area;
} boxes;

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

static kr_value *any_left(kr_builder *b, kr_value *scores, kr_axes axes)
{
    kr_value *best = kr_reduce(b, KR_OP_REDUCE_MAX, scores, axes);
    return kr_scalar_binary(b, KR_OP_LESS_EQUAL, -FLT_MAX, best);
}

static void build_condition(kr_builder *b, kr_value *trips)
{
    kr_value **state = b->graph->parameters.items;
    kr_value *trip = state[TRIP];
    kr_value *left = kr_reshape(b, any_left(b, state[SCORES], kr_axes_between(0, 3)), KR_SCALAR);
    kr_return(b, KR_VALUES(kr_binary(b, KR_OP_AND, left, kr_binary(b, KR_OP_LESS, trip, trips))));
}

typedef struct field {
    kr_value *corners, *threshold;
    kr_value *first_rows; /* of each image among the corners */
    boxes all;
} field;

static void build_body(kr_builder *b, const field *f)
{
    kr_value **state = b->graph->parameters.items;
    kr_value *trip = state[TRIP], *scores = state[SCORES], *winners = state[WINNERS];
    kr_value *winner = kr_arg_reduce(b, KR_OP_ARG_MAX, scores, 2);
    kr_value *now = kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, winners->shape, 2), trip);
    now = kr_binary(b, KR_OP_AND, now, any_left(b, scores, KR_AXIS(2)));
    winners = kr_select(b, now, winner, winners);

    kr_value *rows = kr_merge_axes(b, kr_add(b, winner, f->first_rows), 0, 3);
    boxes best = measure(b, kr_gather(b, f->corners, rows, 0), winner->shape);
    kr_value *beaten = kr_binary(b, KR_OP_LESS, f->threshold, overlap(b, &f->all, &best));
    kr_value *won = kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, scores->shape, 2), winner);
    kr_value *out = kr_binary(b, KR_OP_OR, beaten, won);
    scores = kr_select(b, out, kr_scalar(b, KR_F32, -INFINITY), scores);
    kr_return(b, KR_VALUES(kr_offset(b, trip, 1), scores, winners));
}

static kr_value *find_winners(kr_builder *b, field f, kr_value *scores, kr_value *trips,
                              kr_dim most)
{
    kr_shape shape = scores->shape;
    f.all = measure(b, f.corners, kr_shape_with(shape, 1, 1));
    kr_value *images = kr_positions(b, KR_I32, shape, 0);
    f.first_rows = kr_mul(b, images, kr_dim_scalar(b, KR_I32, shape.dims[2]));

    kr_value *none = kr_full(b, KR_I32, kr_shape_with(shape, 2, most), -1);
    kr_node *loop = kr_begin_while(b, KR_VALUES(kr_scalar(b, KR_I32, 0), scores, none), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    build_condition(&condition, trips);
    build_body(&body, &f);
    return kr_end_while(b, loop).items[WINNERS];
}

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

/* The most boxes of a class that there is room for, and in *trips how many are asked for. */
static kr_dim read_limit(kr_builder *b, kr_value *limit, kr_dim places, kr_value **trips)
{
    bool is_known = !limit || kr_dim_elements(b, limit);
    kr_dim most = is_known ? kr_most_per_class(b, limit, places) : places;
    *trips = kr_dim_scalar(b, KR_I32, most);
    if (is_known)
        return most;
    limit = kr_clamp(b, kr_onnx_scalar(b, limit, "max_output_boxes_per_class"), 0, KR_MAX_SIZE);
    *trips = kr_binary(b, KR_OP_MIN, *trips, kr_cast(b, limit, KR_I32));
    return most;
}

void kr_import_fixed_nms(kr_builder *b, kr_onnx_node *node, kr_value *corners, kr_value *scores)
{
    if (b->graph != b->module->main)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "--nms fixed cannot make an output of a count that arises in a branch or a loop\n"
                "give --shape, if that settles the branch; or use --nms dynamic");
    kr_value *trips, *threshold = kr_onnx_optional_input(node, 3);
    kr_dim most = read_limit(b, kr_onnx_optional_input(node, 2), kr_size(scores, 2), &trips);
    threshold = threshold ? kr_onnx_scalar(b, threshold, "iou_threshold") : kr_scalar(b, KR_F32, 0);
    scores = starting_scores(b, scores, kr_onnx_optional_input(node, 4));

    kr_value *rows = kr_empty(b, KR_I64, KR_SHAPE(0, 3)), *count = kr_scalar(b, KR_I32, 0);
    if (most != 0 && !kr_shape_is_empty(scores->shape)) {
        kr_value *winners = find_winners(b, (field){corners, threshold}, scores, trips, most);
        rows = list_winners(b, winners, &count);
    }
    kr_onnx_set_output(node, 0, rows);
    kr_onnx_add_model_output(node, "count", count);
    const char *read = kr_onnx_output_read_on(node, 0);
    if (read)
        kr_notify(b->ctx, "--nms fixed: the nodes that read \"%s\" also get its rows of padding",
                  kr_printable(b->arena, read));
}
