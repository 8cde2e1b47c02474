#include "formulas/trees.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formulas/indexing.h"
#include "formulas/repeat.h"

enum { MAX_UNROLLED_LEVELS = 64, MAX_BRANCHES = 1 << 29 };

/* ---- Tests of membership ---- */

static int add_branch(kr_arena *arena, kr_forest *forest, kr_branch branch)
{
    KR_PUSH(arena, forest->branches, branch);
    return forest->branches.count - 1;
}

/* A binary search, which ends in testing for both x <= value and x >= value. */
static kr_branch search(kr_arena *arena, kr_forest *forest, kr_branch test, const double *values,
                        int count)
{
    int half = count / 2;
    kr_branch branch = test;
    branch.threshold = values[count > 1 ? half - 1 : 0];
    if (count == 1) {
        kr_branch at_least = branch;
        at_least.is_negated = true;
        branch.then = add_branch(arena, forest, at_least);
        return branch;
    }
    branch.then = add_branch(arena, forest, search(arena, forest, test, values, half));
    branch.otherwise =
        add_branch(arena, forest, search(arena, forest, test, values + half, count - half));
    return branch;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

kr_branch kr_membership_branch(kr_arena *arena, kr_forest *forest, kr_branch test, double *values,
                               int count)
{
    KR_REQUIRE(arena, count > 0, "a branch tests for membership of an empty set");
    qsort(values, (size_t)count, sizeof *values, by_value);
    test.is_negated = false;
    return search(arena, forest, test, values, count);
}

/* ---- Walking ---- */

/* The most branches on a way from a root to a leaf. A branch is visited after all its parents. */
static int depth_of(kr_builder *b, const kr_forest *forest)
{
    int count = forest->branches.count, done = 0, depth = 0;
    int *parents = KR_NEW(b->arena, int, count), *levels = KR_NEW(b->arena, int, count);
    int *ready = KR_NEW(b->arena, int, count), ready_count = 0;
    for (int i = 0; i < 2 * count + forest->roots.count; i++) {
        const kr_branch *branch = i < 2 * count ? &forest->branches.items[i / 2] : NULL;
        int child = !branch ? forest->roots.items[i - 2 * count]
                    : i % 2 ? branch->then
                            : branch->otherwise;
        KR_REQUIRE(b, child < count && ~child < forest->leaf_count, "a tree names a missing node");
        if (branch && child >= 0)
            parents[child]++;
    }
    for (int i = 0; i < count; i++)
        if (!parents[i])
            ready[ready_count++] = i;
    for (; done < ready_count; done++) {
        const kr_branch *branch = &forest->branches.items[ready[done]];
        int level = levels[ready[done]] + 1;
        depth = (int)kr_max64(depth, level);
        for (int side = 0; side < 2; side++) {
            int child = side ? branch->then : branch->otherwise;
            if (child < 0)
                continue;
            levels[child] = (int)kr_max64(levels[child], level);
            if (--parents[child] == 0)
                ready[ready_count++] = child;
        }
    }
    KR_REQUIRE(b, done == count, "a tree has a cycle");
    return depth;
}

/* Every test is column <= threshold, which fails for NaN. The columns are the features, in each of
 * the forms that some branch needs, and then a 0 for the leaves. */
enum { NEGATED = 1, NAN_IS_LOWEST = 2, FORM_COUNT = 4 };

static int form_of(const kr_branch *branch)
{
    return branch->is_negated * NEGATED + branch->holds_for_nan * NAN_IS_LOWEST;
}

typedef struct columns {
    kr_value *values; /* [rows, width] */
    int first[FORM_COUNT], width;
} columns;

static columns columns_of(kr_builder *b, const kr_forest *forest, kr_value *x)
{
    bool is_needed[FORM_COUNT] = {0};
    int64_t features = 0;
    for (int i = 0; i < forest->branches.count; i++) {
        const kr_branch *branch = &forest->branches.items[i];
        KR_REQUIRE(b,
                   branch->feature >= 0 && branch->feature < KR_MAX_SIZE / (FORM_COUNT + 1) &&
                       !kr_dim_at_most(b->dims, kr_size(x, 1), branch->feature),
                   "a tree tests feature %d, which the input lacks", branch->feature);
        is_needed[form_of(branch)] = true;
        features = kr_max64(features, branch->feature + 1);
    }
    x = kr_slice_axis(b, x, 1, 0, features, 1);
    columns c = {0};
    kr_values parts = {0, (kr_value * [FORM_COUNT + 1]){0}};
    for (int form = 0; form < FORM_COUNT; form++) {
        if (!is_needed[form])
            continue;
        kr_value *part = form & NEGATED ? kr_unary(b, KR_OP_NEG, x) : x;
        if (form & NAN_IS_LOWEST) {
            kr_value *missing = kr_binary(b, KR_OP_NOT_EQUAL, x, x);
            part = kr_select(b, missing, kr_scalar(b, x->dtype, -INFINITY), part);
        }
        parts.items[parts.count++] = part;
        c.first[form] = c.width;
        c.width += (int)features;
    }
    parts.items[parts.count++] = kr_full(b, x->dtype, KR_SHAPE(kr_size(x, 0), 1), 0);
    c.values = kr_concat(b, parts, 1);
    c.width++;
    return c;
}

/* A walk is at a slot of these tables. Branch i has its children in slots 2i and 2i + 1, so the
 * next slot is `next` plus the outcome of the test. The roots come last. A leaf's test fails, and
 * its `next` is its own slot. */
typedef struct walk {
    kr_value *columns, *thresholds, *next, *leaves;
    kr_value *values, *row_starts; /* the columns of all rows as one vector */
} walk;

static kr_value *int_table(kr_builder *b, const int32_t *items, int count)
{
    return kr_constant_value(b, kr_constant_view(b->arena, KR_I32, KR_SHAPE(count), items, NULL));
}

static walk tabulate(kr_builder *b, const kr_forest *forest, const columns *c)
{
    int inner = 2 * forest->branches.count, count = inner + forest->roots.count;
    int32_t *column = KR_NEW(b->arena, int32_t, count), *next = KR_NEW(b->arena, int32_t, count);
    int32_t *leaf = KR_NEW(b->arena, int32_t, count);
    double *threshold = KR_NEW(b->arena, double, count);
    for (int slot = 0; slot < count; slot++) {
        const kr_branch *parent = slot < inner ? &forest->branches.items[slot / 2] : NULL;
        int node = !parent    ? forest->roots.items[slot - inner]
                   : slot % 2 ? parent->then
                              : parent->otherwise;
        const kr_branch *branch = node >= 0 ? &forest->branches.items[node] : NULL;
        column[slot] = branch ? c->first[form_of(branch)] + branch->feature : c->width - 1;
        threshold[slot] = !branch              ? -1
                          : branch->is_negated ? -branch->threshold
                                               : branch->threshold;
        next[slot] = branch ? 2 * node : slot;
        leaf[slot] = branch ? 0 : ~node;
    }
    walk w = {int_table(b, column, count)};
    w.thresholds = kr_reals(b, c->values->dtype, KR_SHAPE(count), threshold);
    w.next = int_table(b, next, count);
    w.leaves = int_table(b, leaf, count);
    w.values = kr_merge_axes(b, c->values, 0, 2);
    w.row_starts = kr_scale(b, kr_positions(b, KR_I32, c->values->shape, 0), c->width);
    return w;
}

static void descend(kr_builder *b, kr_value *level, kr_value **slots, const void *argument)
{
    (void)level;
    const walk *w = argument;
    kr_value *places = kr_add(b, kr_gather(b, w->columns, *slots, 0), w->row_starts);
    kr_value *values = kr_gather(b, w->values, places, 0);
    kr_value *holds =
        kr_binary(b, KR_OP_LESS_EQUAL, values, kr_gather(b, w->thresholds, *slots, 0));
    kr_value *next = kr_gather(b, w->next, *slots, 0);
    *slots = kr_add(b, next, kr_cast(b, holds, KR_I32));
}

kr_value *kr_reach_leaves(kr_builder *b, const kr_forest *forest, kr_value *x)
{
    int trees = forest->roots.count;
    kr_require_rank(b->dims, x, "the input", 2);
    KR_REQUIRE(b, trees > 0, "there must be a tree");
    if (forest->branches.count > MAX_BRANCHES || trees > MAX_BRANCHES)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the trees have too many nodes");
    int depth = depth_of(b, forest);
    columns c = columns_of(b, forest, x);
    walk w = tabulate(b, forest, &c);

    kr_shape shape = KR_SHAPE(kr_size(x, 0), trees);
    kr_value *slots = kr_offset(b, kr_positions(b, KR_I32, shape, 1), 2.0 * forest->branches.count);
    int unrolled = depth > MAX_UNROLLED_LEVELS ? 1 : depth;
    for (int level = 0; level < unrolled; level++)
        descend(b, NULL, &slots, &w);
    if (depth > unrolled)
        kr_repeat_in_loop(b, depth - unrolled, (kr_values){1, &slots}, descend, &w);
    return kr_broadcast(b, kr_gather(b, w.leaves, slots, 0), shape);
}

/* ---- Votes ---- */

/* Each tree's target, if none votes for several, as in boosting; else NULL. */
static int *targets_of_trees(kr_builder *b, const kr_forest *forest, kr_votes votes)
{
    int *targets = KR_NEW(b->arena, int, forest->roots.count);
    bool *has_voted = KR_NEW(b->arena, bool, forest->roots.count);
    for (int i = 0; i < votes.all.count; i++) {
        kr_vote vote = votes.all.items[i];
        if (vote.tree < 0 || (has_voted[vote.tree] && targets[vote.tree] != vote.column))
            return NULL;
        has_voted[vote.tree] = true;
        targets[vote.tree] = vote.column;
    }
    return targets;
}

/* One weight for each leaf, and a product that adds each tree's to its target. */
static kr_value *sum_by_tree(kr_builder *b, const kr_forest *forest, kr_votes votes,
                             const int *targets, kr_value *leaves, kr_dtype dtype)
{
    int trees = forest->roots.count;
    double *weights = KR_NEW(b->arena, double, forest->leaf_count);
    double *shares = KR_NEW(b->arena, double, (int64_t)trees *votes.target_count);
    for (int i = 0; i < votes.all.count; i++)
        weights[votes.all.items[i].leaf] += votes.all.items[i].weight;
    for (int64_t tree = 0; tree < trees; tree++)
        shares[tree * votes.target_count + targets[tree]] = 1;
    kr_value *y =
        kr_gather(b, kr_reals(b, dtype, KR_SHAPE(forest->leaf_count), weights), leaves, 0);
    if (votes.target_count == 1)
        return kr_reduce(b, KR_OP_REDUCE_SUM, y, KR_AXIS(1));
    return kr_matmul(b, y, kr_reals(b, dtype, KR_SHAPE(trees, votes.target_count), shares));
}

typedef struct row {
    const double *weights;
    size_t size;
} row;

static bool is_same_row(const void *weights, const void *key)
{
    const row *wanted = key;
    return memcmp(weights, wanted->weights, wanted->size) == 0;
}

/* Moves the distinct rows to the front and counts them; a classifier's leaves are mostly alike. */
static int merge_equal_rows(kr_arena *scratch, double *rows, int count, int width, int32_t *places)
{
    kr_table seen = {0};
    int distinct = 0;
    for (int64_t i = 0; i < count; i++) {
        row wanted = {rows + i * width, (size_t)width * sizeof *rows};
        uint64_t hash = kr_hash_bytes(0, wanted.weights, wanted.size);
        double *found = kr_table_find(&seen, hash, is_same_row, &wanted);
        if (!found) {
            found = memmove(rows + (int64_t)distinct++ * width, wanted.weights, wanted.size);
            kr_table_insert(scratch, &seen, hash, found);
        }
        places[i] = (int32_t)((found - rows) / width);
    }
    return distinct;
}

/* A row for each leaf, with a weight for each target. */
static kr_value *combine_rows(kr_builder *b, const kr_forest *forest, kr_votes votes,
                              kr_value *leaves, kr_op op, kr_dtype dtype)
{
    int count = forest->leaf_count, width = votes.target_count;
    kr_arena scratch = {b->ctx};
    double *rows = KR_NEW(&scratch, double, (int64_t)count *width);
    for (int64_t i = 0; op != KR_OP_REDUCE_SUM && i < (int64_t)count * width; i++)
        rows[i] = op == KR_OP_REDUCE_MIN ? INFINITY : -INFINITY;
    for (int i = 0; i < votes.all.count; i++) {
        kr_vote vote = votes.all.items[i];
        double *to = &rows[(int64_t)vote.leaf * width + vote.column];
        *to = op == KR_OP_REDUCE_SUM ? *to + vote.weight
                                     : (op == KR_OP_REDUCE_MIN ? fmin : fmax)(*to, vote.weight);
    }
    int32_t *places = KR_NEW(b->arena, int32_t, count);
    int distinct = merge_equal_rows(&scratch, rows, count, width, places);
    kr_value *table = kr_reals(b, dtype, KR_SHAPE(distinct, width), rows);
    kr_arena_clear(&scratch);
    kr_value *y = kr_gather(b, table, kr_gather(b, int_table(b, places, count), leaves, 0), 0);
    return kr_squeeze(b, kr_reduce(b, op, y, KR_AXIS(1)), KR_AXIS(1));
}

kr_value *kr_combine_votes(kr_builder *b, const kr_forest *forest, kr_votes votes, kr_value *leaves,
                           kr_op op, kr_dtype dtype)
{
    KR_REQUIRE(b, votes.target_count > 0, "there must be a target");
    for (int i = 0; i < votes.all.count; i++)
        KR_REQUIRE(b,
                   votes.all.items[i].column >= 0 && votes.all.items[i].column < votes.target_count,
                   "a leaf votes for target %d, but there are %d", votes.all.items[i].column,
                   votes.target_count);
    const int *targets = op == KR_OP_REDUCE_SUM ? targets_of_trees(b, forest, votes) : NULL;
    return targets ? sum_by_tree(b, forest, votes, targets, leaves, dtype)
                   : combine_rows(b, forest, votes, leaves, op, dtype);
}
