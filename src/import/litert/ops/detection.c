/* Non-maximum suppression, and the SSD detectors' custom operator that ends in it. */
#include <float.h>

#include "formulas/indexing.h"
#include "formulas/nms.h"
#include "import/litert/flexbuffer.h"
#include "import/litert/ops/families.h"

/* Positive for the scores above the threshold, and in their order. */
static kr_value *priorities_of(kr_builder *b, kr_value *scores, kr_value *threshold)
{
    kr_value *passes = kr_binary(b, KR_OP_LESS, threshold, scores);
    double least;
    if (!kr_splat_of(b, threshold, &least) || least < 0) {
        kr_dim count = kr_size(scores, 0);
        kr_value *falling = kr_top_k(b, scores, count).items[1];
        kr_value *total = kr_dim_scalar(b, KR_I32, count);
        kr_value *ranks = kr_cast(b, kr_sub(b, total, kr_iota(b, count)), KR_F32);
        scores = kr_sum_by_place(b, ranks, falling, count);
    } else if (least == 0) {
        return scores;
    }
    return kr_select(b, passes, scores, kr_scalar(b, KR_F32, 0));
}

/* x, with zeros after its first `count` rows. */
static kr_value *first_rows(kr_builder *b, kr_value *x, kr_value *count)
{
    kr_value *is_real = kr_binary(b, KR_OP_LESS, kr_positions(b, KR_I32, x->shape, 0), count);
    return kr_select(b, is_real, x, kr_scalar(b, x->dtype, 0));
}

static kr_value *import_suppression(kr_builder *b, kr_lite_node *node)
{
    enum { BOXES, SCORES, LIMIT, OVERLAP, LEAST_SCORE, SIGMA };
    bool gives_scores = node->op->code == KR_TFL_CODE_NON_MAX_SUPPRESSION_V5;
    if (gives_scores && !kr_is_splat(b, kr_lite_input(node, SIGMA), 0))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it is a soft suppression, which lowers scores");
    kr_value *boxes = kr_lite_input(node, BOXES), *scores = kr_lite_input(node, SCORES);
    kr_require_rank(b->dims, scores, "the scores", 1);
    kr_value *overlap = kr_as_scalar(b, kr_lite_input(node, OVERLAP), "the overlap threshold");
    kr_value *least = kr_as_scalar(b, kr_lite_input(node, LEAST_SCORE), "the score threshold");
    kr_dim most = kr_size_of(b, kr_lite_indices(node, LIMIT), "the number of boxes");
    kr_values kept = kr_nms(b, boxes, priorities_of(b, scores, least), overlap, most);
    if (gives_scores)
        kr_lite_set_output(node, 1,
                           first_rows(b, kr_gather(b, scores, kept.items[0], 0), kept.items[1]));
    kr_lite_set_output(node, 1 + gives_scores, kept.items[1]);
    return kept.items[0];
}

/* ---- TFLite_Detection_PostProcess ---- */

static double option(const kr_lite_node *node, const char *key, double absent)
{
    return kr_flex_number(node->op->custom_options, key, absent);
}

static int64_t count_option(const kr_lite_node *node, const char *key, double absent)
{
    double count = option(node, key, absent);
    KR_REQUIRE(node->builder, count >= 1 && count <= KR_MAX_RUNTIME_DIM,
               "its option %s must be a positive count", key);
    return (int64_t)count;
}

static kr_value *scaled_pair(kr_builder *b, const kr_lite_node *node, kr_value *x, int first,
                             const char *y_key, const char *x_key)
{
    kr_value *scales = kr_reals(b, KR_F32, KR_SHAPE(2),
                                (double[]){option(node, y_key, 0), option(node, x_key, 0)});
    return kr_div(b, kr_slice_axis(b, x, 1, first, 2, 1), scales);
}

/* Each row moves an anchor's centre by a share of its size, and has the logarithms of the factors
 * for that size. The result has two corners, y before x. */
static kr_value *decode_boxes(kr_builder *b, const kr_lite_node *node, kr_value *rows,
                              kr_value *anchors)
{
    kr_value *sizes = kr_slice_axis(b, anchors, 1, 2, 2, 1);
    kr_value *shifts = kr_mul(b, scaled_pair(b, node, rows, 0, "y_scale", "x_scale"), sizes);
    kr_value *centres = kr_add(b, shifts, kr_slice_axis(b, anchors, 1, 0, 2, 1));
    kr_value *factors = kr_unary(b, KR_OP_EXP, scaled_pair(b, node, rows, 2, "h_scale", "w_scale"));
    kr_value *halves = kr_mul(b, factors, kr_scale(b, sizes, 0.5));
    kr_value *low = kr_sub(b, centres, halves);
    return kr_concat(b, KR_VALUES(low, kr_add(b, centres, halves)), 1);
}

/* Rows of image, class and box, of which *count are real. Scores are [1, class, box]. */
static kr_value *suppress(kr_builder *b, const kr_lite_node *node, kr_value *boxes,
                          kr_value *scores, int64_t limit, kr_value **count)
{
    kr_roles in = {{kr_unsqueeze(b, boxes, 0), scores}};
    in.items[KR_NMS_LIMIT] = kr_scalar(b, KR_I64, (double)limit);
    in.items[KR_NMS_OVERLAP] = kr_scalar(b, KR_F32, option(node, "nms_iou_threshold", 0));
    float least = (float)option(node, "nms_score_threshold", 0); /* which itself passes */
    in.items[KR_NMS_LEAST_SCORE] =
        kr_scalar(b, KR_F32, least == 0 ? -FLT_MIN : nextafterf(least, -INFINITY));
    return kr_fixed_nms(b, in, false, count);
}

/* The best `most` of all the classes' winners. */
static kr_value *best_rows(kr_builder *b, kr_value *rows, kr_value *scores, kr_value *count,
                           int64_t most)
{
    kr_value *is_real = kr_binary(b, KR_OP_LESS, kr_iota(b, kr_size(rows, 0)), count);
    kr_value *theirs = kr_gather_nd(b, scores, rows);
    theirs = kr_select(b, is_real, theirs, kr_scalar(b, KR_F32, -FLT_MAX));
    return kr_gather(b, rows,
                     kr_top_k(b, theirs, kr_dim_min(b->dims, most, kr_size(rows, 0))).items[1], 0);
}

/* The output has one image, and `most` rows, of which those past the count are zeros. */
static void set_rows(kr_builder *b, const kr_lite_node *node, int output, kr_value *rows,
                     kr_value *count, int64_t most)
{
    kr_shape none = kr_shape_filled(kr_rank(rows), 0);
    kr_shape more = kr_shape_with(none, 0, kr_dim_sub(b->dims, most, kr_size(rows, 0)));
    rows = kr_pad(b, first_rows(b, rows, count), none, more, KR_PAD_CONSTANT, NULL);
    kr_lite_set_output(node, output, kr_unsqueeze(b, rows, 0));
}

static kr_value *of_one_image(kr_builder *b, const kr_lite_node *node, int input)
{
    kr_value *x = kr_lite_input(node, input);
    kr_require_rank(b->dims, x, "the boxes and the scores", 3);
    return kr_squeeze(b, x, KR_AXIS(0));
}

/* Regular suppression is within each class. Otherwise each box has only its best class, and all
 * compete. The first columns of the scores may be for the background. */
static kr_value *import_postprocess(kr_builder *b, kr_lite_node *node)
{
    enum { BOXES, CLASSES, SCORES, COUNT };
    if (count_option(node, "max_classes_per_detection", 0) > 1)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it gives several classes for each box");
    int64_t most = count_option(node, "max_detections", 0),
            classes = count_option(node, "num_classes", 0);
    kr_value *encoded = of_one_image(b, node, 0), *anchors = kr_lite_input(node, 2);
    kr_require_shape(b, anchors, "the anchors", KR_SHAPE(kr_size(encoded, 0), 4));
    kr_value *boxes = decode_boxes(b, node, encoded, anchors), *scores = of_one_image(b, node, 1);
    scores =
        kr_slice_axis(b, scores, 1, kr_dim_sub(b->dims, kr_size(scores, 1), classes), classes, 1);

    kr_value *count, *picked, *labels;
    if (option(node, "use_regular_nms", 0) != 0) {
        int64_t limit = kr_min64(count_option(node, "detections_per_class", 100), most);
        scores = kr_unsqueeze(b, kr_transpose(b, scores, KR_PERM(1, 0)), 0);
        kr_value *rows = suppress(b, node, boxes, scores, limit, &count);
        rows = best_rows(b, rows, scores, count, most);
        count = kr_clamp(b, count, 0, (double)most);
        picked = kr_pick(b, rows, 1, 2);
        labels = kr_pick(b, rows, 1, 1);
        scores = kr_gather_nd(b, scores, rows);
    } else {
        kr_value *best =
            kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_MAX, scores, KR_AXIS(1)), KR_AXIS(1));
        picked = kr_pick(b, suppress(b, node, boxes, kr_with_rank(b, best, 3), most, &count), 1, 2);
        labels = kr_arg_reduce(b, KR_OP_ARG_MAX, kr_gather(b, scores, picked, 0), 1);
        labels = kr_squeeze(b, labels, KR_AXIS(1));
        scores = kr_gather(b, best, picked, 0);
    }
    set_rows(b, node, BOXES, kr_gather(b, boxes, picked, 0), count, most);
    set_rows(b, node, CLASSES, kr_cast(b, labels, KR_F32), count, most);
    set_rows(b, node, SCORES, scores, count, most);
    kr_lite_set_output(node, COUNT, kr_with_rank(b, kr_cast(b, count, KR_F32), 1));
    return NULL;
}

const kr_lite_op kr_lite_detection_ops[] = {
    KR_LITE_OP(CUSTOM, import_postprocess, .custom = "TFLite_Detection_PostProcess"),
    KR_LITE_OP(NON_MAX_SUPPRESSION_V4, import_suppression),
    KR_LITE_OP(NON_MAX_SUPPRESSION_V5, import_suppression),
    {0},
};
