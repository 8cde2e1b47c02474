/* Ensembles of decision trees. All trees are walked at once, a level at a time, by gathers from
 * tables; so the file grows with the nodes, and the time with the trees times their depth. */
#ifndef KR_FORMULAS_TREES_H
#define KR_FORMULAS_TREES_H

#include "formulas/operands.h"

/* A child or a root is the index of a branch, or else ~leaf. Branches may share children. */
typedef struct kr_branch {
    int feature;
    bool is_negated; /* the test is then x >= threshold, and otherwise x <= threshold */
    bool holds_for_nan;
    double threshold;
    int then, otherwise;
} kr_branch;

typedef struct kr_forest {
    KR_LIST(kr_branch) branches;
    KR_LIST(int) roots;
    int leaf_count;
} kr_forest;

/* The same branch with the opposite test, and so with its children swapped. */
static inline kr_branch kr_opposite_branch(kr_branch branch)
{
    return (kr_branch){branch.feature,   branch.is_negated, !branch.holds_for_nan,
                       branch.threshold, branch.otherwise,  branch.then};
}

/* A branch that tests whether the feature is one of the values, of which none is NaN. `test` gives
 * the feature, the children and where NaN goes. It sorts the values, and adds inner branches. */
kr_branch kr_membership_branch(kr_arena *arena, kr_forest *forest, kr_branch test, double *values,
                               int count);

/* The int32 leaves [rows, trees] that the floats x[rows, features] reach. */
kr_value *kr_reach_leaves(kr_builder *b, const kr_forest *forest, kr_value *x);

/* What a leaf adds to one target. */
typedef struct kr_vote {
    int leaf, tree; /* the tree is -1 if it is not known */
    int column;     /* of the result: the target's */
    double weight;
} kr_vote;

typedef struct kr_votes {
    KR_LIST(kr_vote) all;
    int target_count;
} kr_votes;

/* [rows, targets]: the reduce_sum, reduce_min or reduce_max of the votes of the leaves that were
 * reached, or its identity if there are none. */
kr_value *kr_combine_votes(kr_builder *b, const kr_forest *forest, kr_votes votes, kr_value *leaves,
                           kr_op op, kr_dtype dtype);

#endif
