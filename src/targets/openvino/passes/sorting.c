/* The CPU plugin's only TopK that keeps ties in order is a bubble sort (seen in 2026.5), of n times
 * k steps. Its others take n log n, and two of those give the same order. */
#include "targets/openvino/openvino.h"

/* Where bubbling costs as much as sorting everything twice. */
enum { MAX_BUBBLED = 48 };

static kr_values top_in_any_order(kr_builder *b, kr_value *x, kr_dim k)
{
    return kr_build_all(b, KR_OP_TOP_K, KR_VALUES(x), &(kr_attrs){.top_k = {k, true}});
}

/* For each element of a sorted row, how many different values come before it. */
static kr_value *dense_ranks(kr_builder *b, kr_value *sorted)
{
    int last = kr_rank(sorted) - 1;
    kr_dim rest = kr_dim_sub(b->dims, kr_size(sorted, last), 1);
    kr_value *first = kr_slice_axis(b, sorted, last, 0, 1, 1);
    kr_value *earlier = kr_slice_axis(b, sorted, last, 0, rest, 1);
    kr_value *previous = kr_concat(b, KR_VALUES(first, earlier), last);
    kr_value *is_new = kr_binary(b, KR_OP_NOT_EQUAL, sorted, previous);
    return kr_cumsum(b, kr_cast(b, is_new, KR_I32), last, false, false);
}

/* The second sort is by rank and then by index, in one integer. It moves elements only among their
 * equals, so each place keeps its rank. */
static kr_value *sort_twice(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_dim k = node->attrs.count, n = kr_size(x, -1);
    double most = (double)kr_dim_range(b->dims, k).high;
    double longest = (double)kr_dim_range(b->dims, n).high;
    if (node->attrs.top_k.ties_in_any_order || most <= MAX_BUBBLED ||
        (most + 1) * longest > INT32_MAX || !kr_dim_at_most(b->dims, 1, n))
        return NULL;

    int last = kr_rank(x) - 1;
    kr_values sorted = top_in_any_order(b, x, n);
    kr_value *ranks = kr_binary_scalar(b, KR_OP_MIN, dense_ranks(b, sorted.items[0]), most);
    kr_value *bases = kr_binary_scalar(b, KR_OP_MUL, ranks, -longest);
    kr_value *keys = top_in_any_order(b, kr_sub(b, bases, sorted.items[1]), k).items[0];
    kr_value *indices = kr_sub(b, kr_slice_axis(b, bases, last, 0, k, 1), keys);
    kr_value *values = kr_slice_axis(b, sorted.items[0], last, 0, k, 1);
    return kr_recast_results(b, node, KR_VALUES(values, indices));
}

const kr_rule kr_ov_sorting_rules[] = {KR_RULE(KR_OP_TOP_K, sort_twice), {0}};
