#include "import/onnx/ops/ml_forest.h"

#include <math.h>
#include <string.h>

/* The numbers are TreeEnsemble's. */
typedef enum test { AT_MOST, LESS, AT_LEAST, GREATER, EQUAL, UNEQUAL, MEMBER, LEAF } test;

static kr_ml_reals reals_of(kr_builder *b, const kr_constant *c)
{
    if (!c)
        return (kr_ml_reals){0};
    KR_REQUIRE(b, kr_static_count(c->shape) <= KR_MAX_SIZE, "an attribute is too long");
    return (kr_ml_reals){(int)kr_static_count(c->shape), kr_constant_reals(b->arena, c)};
}

kr_ml_reals kr_ml_read_reals(kr_builder *b, kr_onnx_node *node, const char *name)
{
    kr_onnx_floats list = kr_onnx_float_list(node, name);
    const kr_constant *c = kr_onnx_tensor(node, kr_format(b->arena, "%s_as_tensor", name));
    if (list.count)
        c = kr_constant_view(b->arena, KR_F32, KR_SHAPE(list.count), list.items, NULL);
    return reals_of(b, c);
}

static void require_length(kr_builder *b, const char *name, int length, int wanted)
{
    KR_REQUIRE(b, length == wanted, "%s must have %d entries, not %d", name, wanted, length);
}

/* A list of `count` integers, of which none is negative, and all fit in an int. */
static const int64_t *index_list(kr_builder *b, kr_onnx_node *node, const char *name, int count)
{
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    require_length(b, name, list.count, count);
    for (int i = 0; i < count; i++)
        KR_REQUIRE(b, list.items[i] >= 0 && list.items[i] <= INT32_MAX,
                   "%s must not be negative, and must fit in 32 bits", name);
    return list.items;
}

/* A list of `count` integers, which may hold anything where they go unused. */
static const int64_t *any_list(kr_builder *b, kr_onnx_node *node, const char *name, int count)
{
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    require_length(b, name, list.count, count);
    return list.items;
}

/* What both forms say of each node. */
typedef struct node_lists {
    const int64_t *features, *then, *otherwise;
    kr_onnx_ints holds_for_nan; /* which may be short */
    kr_ml_reals thresholds;
} node_lists;

static node_lists read_nodes(kr_builder *b, kr_onnx_node *node, kr_ml_reals thresholds, int count)
{
    require_length(b, "the list of thresholds", thresholds.count, count);
    kr_onnx_has(node, "nodes_hitrates"); /* hints */
    kr_onnx_has(node, "nodes_hitrates_as_tensor");
    node_lists lists = {any_list(b, node, "nodes_featureids", count), .thresholds = thresholds};
    lists.then = any_list(b, node, "nodes_truenodeids", count);
    lists.otherwise = any_list(b, node, "nodes_falsenodeids", count);
    lists.holds_for_nan = kr_onnx_int_list(node, "nodes_missing_value_tracks_true");
    return lists;
}

/* Node i as it would be with the test AT_MOST. */
static kr_branch plain_branch(const node_lists *lists, int i, int then, int otherwise)
{
    return (kr_branch){(int)kr_max64(kr_min64(lists->features[i], INT32_MAX), -1),
                       .holds_for_nan =
                           i < lists->holds_for_nan.count && lists->holds_for_nan.items[i] == 1,
                       lists->thresholds.items[i], then, otherwise};
}

static kr_branch with_test(kr_builder *b, kr_forest *forest, kr_branch branch, test kind)
{
    KR_REQUIRE(b, !isnan(branch.threshold), "a branch compares a feature with NaN");
    branch.is_negated = kind == LESS || kind == AT_LEAST;
    branch.holds_for_nan |= kind == UNEQUAL;
    if (kind == LESS || kind == GREATER || kind == UNEQUAL)
        branch = kr_opposite_branch(branch);
    if (kind == EQUAL || kind == UNEQUAL)
        return kr_membership_branch(b->arena, forest, branch, &(double){branch.threshold}, 1);
    return branch;
}

/* ---- Nodes with numbers ---- */

typedef struct numbered_node {
    int64_t tree_id, id;
    test kind;
    int tree, index; /* as a child: that of its branch, or ~leaf */
} numbered_node;

static uint64_t hash_of(const numbered_node *n)
{
    return kr_hash_int(kr_hash_int(0, (uint64_t)n->tree_id), (uint64_t)n->id);
}

static bool is_same_node(const void *item, const void *key)
{
    const numbered_node *a = item, *b = key;
    return a->tree_id == b->tree_id && a->id == b->id;
}

static const numbered_node *find_node(kr_builder *b, const kr_table *nodes, int64_t tree_id,
                                      int64_t id)
{
    numbered_node key = {tree_id, id};
    const numbered_node *found = kr_table_find(nodes, hash_of(&key), is_same_node, &key);
    KR_REQUIRE(b, found, "tree %lld has no node %lld", (long long)tree_id, (long long)id);
    return found;
}

static test test_named(kr_builder *b, const char *name)
{
    static const char *const names[] = {
        [AT_MOST] = "BRANCH_LEQ", [LESS] = "BRANCH_LT",  [AT_LEAST] = "BRANCH_GTE",
        [GREATER] = "BRANCH_GT",  [EQUAL] = "BRANCH_EQ", [UNEQUAL] = "BRANCH_NEQ",
        [LEAF] = "LEAF",
    };
    for (test kind = 0; kind <= LEAF; kind++)
        if (names[kind] && strcmp(names[kind], name) == 0)
            return kind;
    kr_fail(b->ctx, KR_INVALID_MODEL, "there is no node mode named \"%s\"",
            kr_printable(b->arena, name));
}

/* A tree's nodes stand together, with its root first. Leaves a blank for each branch. */
static numbered_node *number_nodes(kr_builder *b, kr_onnx_node *node, kr_onnx_strings modes,
                                   kr_forest *forest, kr_table *by_number)
{
    const int64_t *trees = any_list(b, node, "nodes_treeids", modes.count);
    const int64_t *ids = any_list(b, node, "nodes_nodeids", modes.count);
    numbered_node *nodes = KR_NEW(b->arena, numbered_node, modes.count);
    kr_table by_tree = {0};
    for (int i = 0; i < modes.count; i++) {
        numbered_node *n = &nodes[i];
        *n = (numbered_node){trees[i], ids[i], test_named(b, modes.items[i])};
        n->index = n->kind == LEAF ? ~forest->leaf_count++ : forest->branches.count;
        if (n->kind != LEAF)
            KR_PUSH(b->arena, forest->branches, (kr_branch){0});
        if (i == 0 || trees[i] != trees[i - 1]) {
            numbered_node *tree = KR_COPY(b->arena, numbered_node, &(numbered_node){trees[i]}, 1);
            KR_REQUIRE(b, !kr_table_find(&by_tree, hash_of(tree), is_same_node, tree),
                       "the nodes of tree %lld are not listed together", (long long)trees[i]);
            kr_table_insert(b->arena, &by_tree, hash_of(tree), tree);
            KR_PUSH(b->arena, forest->roots, n->index);
        }
        n->tree = forest->roots.count - 1;
        KR_REQUIRE(b, !kr_table_find(by_number, hash_of(n), is_same_node, n),
                   "tree %lld has node %lld twice", (long long)trees[i], (long long)ids[i]);
        kr_table_insert(b->arena, by_number, hash_of(n), n);
    }
    return nodes;
}

/* As in ONNX Runtime, a branch's votes are ignored, and so are all but the first of a leaf if there
 * is only one target. */
static void read_votes(kr_builder *b, kr_onnx_node *node, const char *prefix,
                       const kr_table *by_number, kr_ml_ensemble *e)
{
    kr_arena *arena = b->arena;
    kr_ml_reals weights = kr_ml_read_reals(b, node, kr_format(arena, "%s_weights", prefix));
    const int64_t *trees = any_list(b, node, kr_format(arena, "%s_treeids", prefix), weights.count);
    const int64_t *ids = any_list(b, node, kr_format(arena, "%s_nodeids", prefix), weights.count);
    const int64_t *targets = index_list(b, node, kr_format(arena, "%s_ids", prefix), weights.count);
    bool *has_voted = KR_NEW(arena, bool, e->forest.leaf_count);
    for (int i = 0; i < weights.count; i++) {
        const numbered_node *n = find_node(b, by_number, trees[i], ids[i]);
        if (n->kind != LEAF || (e->votes.target_count == 1 && has_voted[~n->index]))
            continue;
        has_voted[~n->index] = true;
        KR_PUSH(arena, e->votes.all,
                (kr_vote){~n->index, n->tree, (int)targets[i], weights.items[i]});
    }
}

kr_ml_ensemble kr_ml_read_numbered_trees(kr_builder *b, kr_onnx_node *node, const char *prefix,
                                         int target_count)
{
    kr_ml_ensemble e = {.votes.target_count = target_count};
    kr_onnx_strings modes = kr_onnx_string_list(node, "nodes_modes");
    node_lists lists = read_nodes(b, node, kr_ml_read_reals(b, node, "nodes_values"), modes.count);
    kr_table by_number = {0};
    const numbered_node *nodes = number_nodes(b, node, modes, &e.forest, &by_number);
    for (int i = 0; i < modes.count; i++) {
        if (nodes[i].kind == LEAF)
            continue;
        int then = find_node(b, &by_number, nodes[i].tree_id, lists.then[i])->index;
        int otherwise = find_node(b, &by_number, nodes[i].tree_id, lists.otherwise[i])->index;
        kr_branch branch =
            with_test(b, &e.forest, plain_branch(&lists, i, then, otherwise), nodes[i].kind);
        e.forest.branches.items[nodes[i].index] = branch;
    }
    read_votes(b, node, prefix, &by_number, &e);
    return e;
}

/* ---- Nodes with places ---- */

static int child_at(kr_builder *b, int64_t place, bool is_leaf, int branches, int leaves)
{
    KR_REQUIRE(b, place >= 0 && place < (is_leaf ? leaves : branches),
               "a tree names a missing node");
    return is_leaf ? ~(int)place : (int)place;
}

/* The sets stand in the order of their branches, each ended by NaN. This takes the first. */
static kr_branch with_next_set(kr_builder *b, kr_forest *forest, kr_branch branch,
                               kr_ml_reals *sets)
{
    int size = 0;
    while (size < sets->count && !isnan(sets->items[size]))
        size++;
    KR_REQUIRE(b, size < sets->count, "membership_values has too few sets");
    double *values = KR_COPY(b->arena, double, sets->items, size);
    *sets = (kr_ml_reals){sets->count - size - 1, sets->items + size + 1};
    return kr_membership_branch(b->arena, forest, branch, values, size);
}

/* For each leaf and then each branch, its tree counted from 1, or 0. NULL if trees share a node. */
static int *trees_of_leaves(kr_builder *b, const kr_forest *forest)
{
    int leaves = forest->leaf_count, count = leaves + forest->branches.count;
    int *owners = KR_NEW(b->arena, int, count);
    KR_LIST(int) pending = {0};
    for (int tree = 1; tree <= forest->roots.count; tree++) {
        KR_PUSH(b->arena, pending, forest->roots.items[tree - 1]);
        while (pending.count) {
            int next = pending.items[--pending.count],
                *owner = &owners[next < 0 ? ~next : leaves + next];
            if (*owner && *owner != tree)
                return NULL;
            if (!*owner && next >= 0) {
                KR_PUSH(b->arena, pending, forest->branches.items[next].then);
                KR_PUSH(b->arena, pending, forest->branches.items[next].otherwise);
            }
            *owner = tree;
        }
    }
    return owners;
}

kr_ml_ensemble kr_ml_read_listed_trees(kr_builder *b, kr_onnx_node *node, int target_count)
{
    kr_ml_reals modes = reals_of(b, kr_onnx_tensor(node, "nodes_modes"));
    kr_ml_reals weights = reals_of(b, kr_onnx_tensor(node, "leaf_weights"));
    kr_ml_reals sets = reals_of(b, kr_onnx_tensor(node, "membership_values"));
    int count = modes.count, leaves = weights.count;
    node_lists lists =
        read_nodes(b, node, reals_of(b, kr_onnx_tensor(node, "nodes_splits")), count);
    const int64_t *then_ends = any_list(b, node, "nodes_trueleafs", count);
    const int64_t *otherwise_ends = any_list(b, node, "nodes_falseleafs", count);

    kr_ml_ensemble e = {.forest.leaf_count = leaves, .votes.target_count = target_count};
    for (int i = 0; i < count; i++)
        KR_PUSH(b->arena, e.forest.branches, (kr_branch){0});
    for (int i = 0; i < count; i++) {
        KR_REQUIRE(b, modes.items[i] >= 0 && modes.items[i] <= MEMBER,
                   "a node's mode must be from 0 to %d", MEMBER);
        test kind = (test)modes.items[i];
        int then = child_at(b, lists.then[i], then_ends[i], count, leaves);
        kr_branch branch = plain_branch(
            &lists, i, then, child_at(b, lists.otherwise[i], otherwise_ends[i], count, leaves));
        branch = kind == MEMBER ? with_next_set(b, &e.forest, branch, &sets)
                                : with_test(b, &e.forest, branch, kind);
        e.forest.branches.items[i] = branch;
    }
    kr_onnx_ints roots = kr_onnx_int_list(node, "tree_roots");
    for (int i = 0; i < roots.count; i++)
        KR_PUSH(b->arena, e.forest.roots, child_at(b, roots.items[i], false, count, leaves));

    const int64_t *targets = index_list(b, node, "leaf_targetids", leaves);
    const int *owners = trees_of_leaves(b, &e.forest);
    for (int i = 0; i < leaves; i++)
        KR_PUSH(b->arena, e.votes.all,
                (kr_vote){i, owners ? owners[i] - 1 : -1, (int)targets[i], weights.items[i]});
    return e;
}
