/* The tree ensembles of ai.onnx.ml. */
#include "import/onnx/ops/ml_forest.h"
#include "import/onnx/ops/ml_scores.h"

/* The numbers are TreeEnsemble's. */
typedef enum aggregate { AVERAGE, SUM, MIN, MAX } aggregate;

typedef struct prediction {
    kr_ml_ensemble ensemble;
    kr_dtype dtype;
    kr_value *leaves;
} prediction;

static prediction predict(kr_builder *b, kr_onnx_node *node, kr_ml_ensemble ensemble)
{
    kr_dtype dtype = kr_onnx_input(node, 0)->dtype == KR_F64 ? KR_F64 : KR_F32;
    return (prediction){ensemble, dtype,
                        kr_reach_leaves(b, &ensemble.forest, kr_ml_rows(b, node, dtype))};
}

static kr_value *combine(kr_builder *b, const prediction *p, kr_votes votes, kr_op op)
{
    return kr_combine_votes(b, &p->ensemble.forest, votes, p->leaves, op, p->dtype);
}

/* `scores` for the targets that a leaf has voted for, and `otherwise` for the rest. */
static kr_value *where_voted(kr_builder *b, const prediction *p, kr_value *scores, double otherwise)
{
    kr_votes ones = p->ensemble.votes;
    ones.all.items = KR_COPY(b->arena, kr_vote, ones.all.items, ones.all.count);
    for (int i = 0; i < ones.all.count; i++)
        ones.all.items[i].weight = 1;
    kr_value *voted = kr_scalar_binary(b, KR_OP_LESS, 0.5, combine(b, p, ones, KR_OP_REDUCE_SUM));
    return kr_select(b, voted, scores, kr_scalar(b, p->dtype, otherwise));
}

static kr_value *add_base(kr_builder *b, kr_value *y, kr_ml_reals base)
{
    if (!base.count)
        return y;
    kr_same_size(b->dims, base.count, "the base values", kr_size(y, 1), "the targets");
    return kr_add(b, y, kr_reals(b, y->dtype, KR_SHAPE(base.count), base.items));
}

/* Of several targets, one without a vote gets 0 from ONNX Runtime, and not its base value. */
static kr_value *aggregated(kr_builder *b, const prediction *p, aggregate how, kr_ml_reals base)
{
    kr_op op = how == MIN ? KR_OP_REDUCE_MIN : how == MAX ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_SUM;
    kr_value *y = combine(b, p, p->ensemble.votes, op);
    if (how == AVERAGE)
        y = kr_binary_scalar(b, KR_OP_DIV, y, p->ensemble.forest.roots.count);
    if (base.count && kr_size(y, 1) > 1)
        return where_voted(b, p, add_base(b, y, base), 0);
    return add_base(b, op == KR_OP_REDUCE_SUM ? y : where_voted(b, p, y, 0), base);
}

static void import_regressor(kr_builder *b, kr_onnx_node *node)
{
    static const aggregate named[] = {SUM, AVERAGE, MIN, MAX};
    int targets = (int)kr_onnx_count(b, node, "n_targets");
    prediction p = predict(b, node, kr_ml_read_numbered_trees(b, node, "target", targets));
    int how =
        kr_onnx_choice(node, "aggregate_function", KR_CHOICES("SUM", "AVERAGE", "MIN", "MAX"));
    kr_ml_reals base = kr_ml_read_reals(b, node, "base_values");
    kr_value *y = kr_cast(b, aggregated(b, &p, named[how], base), KR_F32);
    kr_onnx_set_output(node, 0, kr_ml_transform(b, kr_ml_post_transform(node), y));
}

static void import_ensemble(kr_builder *b, kr_onnx_node *node)
{
    int64_t how = kr_onnx_int(node, "aggregate_function", SUM);
    int64_t transform = kr_onnx_int(node, "post_transform", KR_POST_NONE);
    KR_REQUIRE(b, how >= 0 && how <= MAX, "aggregate_function must be from 0 to %d", MAX);
    KR_REQUIRE(b, transform >= 0 && transform <= KR_POST_PROBIT,
               "post_transform must be from 0 to %d", KR_POST_PROBIT);
    int targets = (int)kr_onnx_count(b, node, "n_targets");
    prediction p = predict(b, node, kr_ml_read_listed_trees(b, node, targets));
    kr_value *y = kr_ml_transform(b, (kr_post_transform)transform,
                                  aggregated(b, &p, (aggregate)how, (kr_ml_reals){0}));
    kr_onnx_set_output(node, 0, kr_cast(b, y, kr_onnx_input(node, 0)->dtype));
}

/* ---- The classifier ---- */

/* A forest's votes often tie. Sums that differ by less than this share count as equal, so that the
 * first class wins in whatever order a runtime adds them. */
#define TIE 0x1p-18

typedef struct classifier {
    kr_onnx_node *node;
    prediction prediction;
    kr_ml_labels labels;
    kr_ml_reals base;
    kr_post_transform transform;
    bool has_negative_weights;
} classifier;

static kr_value *sum_votes(kr_builder *b, const prediction *p)
{
    return combine(b, p, p->ensemble.votes, KR_OP_REDUCE_SUM);
}

static kr_value *first_best(kr_builder *b, const classifier *c, kr_value *scores)
{
    if (c->has_negative_weights && !c->base.count) /* a class without a vote cannot win */
        scores = where_voted(b, &c->prediction, scores, -kr_greatest_finite(KR_F32));
    if (!c->has_negative_weights && !c->base.count) {
        kr_value *best = kr_reduce(b, KR_OP_REDUCE_MAX, scores, KR_AXIS(1));
        scores = kr_binary(b, KR_OP_MIN, scores, kr_scale(b, best, 1 - TIE));
    }
    return kr_arg_reduce(b, KR_OP_ARG_MAX, scores, 1);
}

static kr_value *classify_many(kr_builder *b, const classifier *c)
{
    kr_value *y = add_base(b, sum_votes(b, &c->prediction), c->base);
    kr_ml_set_labels(b, c->node, c->labels, first_best(b, c, y));
    return kr_ml_transform(b, c->transform, y);
}

/* The score that decides between two classes is a margin, or a probability if no weight is
 * negative. */
static void label_by_score(kr_builder *b, const classifier *c, kr_value *score)
{
    double threshold = c->has_negative_weights ? 0 : 0.5 * (1 + TIE);
    kr_ml_set_labels(b, c->node, c->labels, kr_scalar_binary(b, KR_OP_LESS, threshold, score));
}

/* Here ONNX Runtime gives 0 or 1, whatever numbers the labels are. */
static void label_by_sign(kr_builder *b, const classifier *c, kr_value *score)
{
    kr_ml_labels literal = {2, c->labels.numbers ? kr_cast(b, kr_iota(b, 2), KR_I64) : NULL};
    kr_ml_set_labels(b, c->node, literal, kr_scalar_binary(b, KR_OP_LESS, 0, score));
}

/* The usual form for two classes: the leaves vote only for the first, and mean the second. */
static kr_value *classify_by_one_score(kr_builder *b, const classifier *c)
{
    prediction p = c->prediction;
    p.ensemble.votes.target_count = 1;
    kr_value *y = kr_offset(b, sum_votes(b, &p), c->base.count ? c->base.items[0] : 0);
    (c->labels.count == 2 ? label_by_score : label_by_sign)(b, c, y);
    if (c->labels.count == 2 && c->base.count < 2)
        return kr_ml_two_scores(b, c->transform, y, !c->has_negative_weights);
    y = kr_pad(b, y, KR_SHAPE(0, 0), KR_SHAPE(0, c->labels.count - 1), KR_PAD_CONSTANT, NULL);
    return kr_ml_transform(b, c->transform, y);
}

static kr_value *classify_by_two_scores(kr_builder *b, const classifier *c, bool votes_for_first)
{
    kr_value *y = sum_votes(b, &c->prediction);
    kr_value *first = kr_slice_axis(b, y, 1, 0, 1, 1), *second = kr_slice_axis(b, y, 1, 1, 1, 1);
    if (c->base.count == 2) {
        second = kr_offset(b, first, c->base.items[1]);
        first = kr_unary(b, KR_OP_NEG, second);
    } else if (c->base.count == 1) {
        first = kr_offset(b, first, c->base.items[0]);
    }
    (votes_for_first ? label_by_sign : label_by_score)(b, c, second);
    if (!votes_for_first)
        first = kr_full(b, first->dtype, first->shape, 0);
    return kr_ml_transform(b, c->transform, kr_concat(b, KR_VALUES(first, second), 1));
}

static kr_value *classify_two(kr_builder *b, const classifier *c)
{
    const kr_ml_ensemble *e = &c->prediction.ensemble;
    KR_REQUIRE(b, c->base.count <= c->labels.count, "it has more base values than classes");
    bool *votes_for_second = KR_NEW(b->arena, bool, e->forest.leaf_count), votes_for_first = false;
    int seconding = 0;
    for (int i = 0; i < e->votes.all.count; i++) {
        kr_vote vote = e->votes.all.items[i];
        votes_for_first |= vote.column == 0;
        seconding += vote.column == 1 && !votes_for_second[vote.leaf];
        votes_for_second[vote.leaf] |= vote.column == 1;
    }
    if (!seconding || c->labels.count == 1)
        return classify_by_one_score(b, c);
    if (seconding < e->forest.leaf_count)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "only some of its leaves vote for the second of two classes, "
                "so the meaning of its scores changes from row to row");
    return classify_by_two_scores(b, c, votes_for_first);
}

static void import_classifier(kr_builder *b, kr_onnx_node *node)
{
    classifier c = {node, .labels = kr_ml_read_labels(b, node, "classlabels_int64s")};
    c.prediction = predict(b, node, kr_ml_read_numbered_trees(b, node, "class", c.labels.count));
    c.base = kr_ml_read_reals(b, node, "base_values");
    c.transform = kr_ml_post_transform(node);
    kr_votes votes = c.prediction.ensemble.votes;
    for (int i = 0; i < votes.all.count; i++)
        c.has_negative_weights |= votes.all.items[i].weight < 0;
    kr_value *scores = (c.labels.count > 2 ? classify_many : classify_two)(b, &c);
    kr_onnx_set_output(node, 1, kr_cast(b, scores, KR_F32));
}

const kr_onnx_op kr_onnx_ml_trees_ops[] = {
    {"ai.onnx.ml.TreeEnsemble", import_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", import_classifier,
     .limits =
         "for two classes, PROBIT of a shared score, or only some leaves voting for the second"},
    {"ai.onnx.ml.TreeEnsembleRegressor", import_regressor},
    {0},
};
