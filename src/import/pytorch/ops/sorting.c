/* Operators that order elements. Every sort is stable. */
#include "formulas/indexing.h"
#include "import/pytorch/ops/shared.h"

static kr_value *keys_of(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 1);
    return x->dtype == KR_BOOL ? kr_cast(b, x, KR_I32) : x;
}

enum { VALUES, INDICES }; /* which comes first */

static void import_sort(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = keys_of(b, node);
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    kr_aten_named(node, "stable");
    kr_values sorted =
        kr_top_k_along(b, x, axis, kr_size(x, axis), kr_aten_flag(node, "descending"));
    for (int i = node->variant; i < 2; i++)
        kr_aten_set_output(node, i - node->variant, sorted.items[i]);
}

static void import_top_k(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = keys_of(b, node);
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    kr_aten_named(node, "sorted");
    kr_values top =
        kr_top_k_along(b, x, axis, kr_aten_dim(node, "k", 0), kr_aten_int(node, "largest", 1));
    for (int i = 0; i < 2; i++)
        kr_aten_set_output(node, i, top.items[i]);
}

enum { KTH, MEDIAN };

/* Of two in the middle, the median is the lesser. */
static void import_kth(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = keys_of(b, node);
    if (node->variant == MEDIAN && !kr_aten_named(node, "dim"))
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    kr_axes dropped = kr_aten_flag(node, "keepdim") ? 0 : KR_AXIS(axis);
    kr_dim k = kr_aten_dim(node, "k", kr_dim_ceil_div(b->dims, kr_size(x, axis), 2));
    kr_values least = kr_top_k_along(b, x, axis, k, false);
    for (int i = 0; i < 2; i++) {
        kr_value *y = kr_slice_axis(b, least.items[i], axis, kr_dim_sub(b->dims, k, 1), 1, 1);
        kr_aten_set_output(node, i, kr_squeeze(b, y, dropped));
    }
}

/* A binary search: each step adds the next lower power of two to the count of the elements before
 * the value, if the last of those still is one. */
static kr_value *search(kr_builder *b, kr_value *sorted, kr_value *values, kr_op before)
{
    int last = kr_rank(sorted) - 1;
    kr_value *length = kr_dim_scalar(b, KR_I32, kr_size(sorted, last)),
             *count = kr_full(b, KR_I32, values->shape, 0);
    int64_t most = kr_min64(kr_dim_range(b->dims, kr_size(sorted, last)).high, KR_MAX_RUNTIME_DIM),
            step = 1;
    kr_shape none = kr_shape_filled(last + 1, 0);
    sorted = kr_pad(b, sorted, kr_shape_with(none, last, 1), none, KR_PAD_CONSTANT, NULL);
    while (2 * step <= most)
        step *= 2;
    for (; step; step /= 2) {
        kr_value *next = kr_binary(b, KR_OP_MIN, kr_offset(b, count, (double)step), length);
        kr_value *element =
            last ? kr_gather_elements(b, sorted, next, last) : kr_gather(b, sorted, next, 0);
        /* Asking the opposite puts NaN after everything. */
        kr_value *is_past =
            kr_binary(b, before == KR_OP_LESS ? KR_OP_LESS_EQUAL : KR_OP_LESS, values, element);
        count = kr_select(b, is_past, count, next);
    }
    return count;
}

/* The variant is the position of the sorted argument. */
static void import_search(kr_builder *b, kr_aten_node *node)
{
    kr_dtype dtype = kr_aten_common_dtype(node, kr_aten_at(node, 0), kr_aten_at(node, 1));
    kr_value *sorted = kr_cast(b, kr_aten_input(node, node->variant), dtype);
    kr_value *values = kr_cast(b, kr_aten_input(node, !node->variant), dtype);
    kr_require_least_rank(b, sorted, 1);
    if (kr_rank(sorted) > 1)
        kr_require_rank(b->dims, values, "the values", kr_rank(sorted));
    bool right = kr_aten_flag(node, "right");
    right |= kr_aten_choice(node, "side", KR_CHOICES("left", "right"));
    kr_aten_named(node, "out_int32");
    kr_aten_set(node, search(b, sorted, values, right ? KR_OP_LESS_EQUAL : KR_OP_LESS));
}

/* On a CPU the result is sorted whatever was asked. */
static void import_unique(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    bool is_flat = !kr_aten_named(node, "dim");
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_UNIQUE, .result_roles = 0xd};
    attrs.unique.axis = is_flat ? -1 : kr_aten_axis(node, "dim", 0, kr_rank(x));
    attrs.unique.sorted = true;
    kr_roles found = kr_composite(b, attrs, (kr_roles){{kr_with_rank(b, x, 1)}});
    kr_aten_named(node, "sorted");
    kr_aten_set(node, found.items[0]);
    if (kr_aten_flag(node, "return_inverse") || !is_flat)
        kr_aten_set_output(node, 1,
                           is_flat ? kr_reshape(b, found.items[2], x->shape) : found.items[2]);
    if (kr_aten_flag(node, "return_counts") || !is_flat)
        kr_aten_set_output(node, 2, found.items[3]);
}

static void import_bincount(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *weights = kr_aten_optional_operand(node, "weights");
    kr_require_rank(b->dims, x, "the input", 1);
    kr_dim greatest = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_MAX, x, KR_AXIS(0)), 0);
    kr_dim count =
        kr_dim_max(b->dims, kr_dim_add(b->dims, greatest, 1), kr_aten_dim(node, "minlength", 0));
    weights = weights ? weights : kr_full(b, KR_I32, x->shape, 1);
    kr_aten_set(node, kr_sum_by_place(b, weights, kr_cast(b, x, KR_I32), count));
}

/* Equal bounds stand for the data's own. What lies outside goes to a further bin, which is cut off.
 */
static void import_histogram(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    x = kr_cast(b, kr_merge_axes(b, x, 0, kr_rank(x)), x->dtype == KR_F64 ? KR_F64 : KR_F32);
    int64_t bins = kr_aten_int(node, "bins", 100);
    double least = kr_aten_real(node, "min", 0), most = kr_aten_real(node, "max", 0);
    KR_REQUIRE(b, bins > 0 && least <= most, "it needs a bin, and bounds in order");
    kr_value *low = kr_scalar(b, x->dtype, least), *high = kr_scalar(b, x->dtype, most);
    if (least == most) {
        low = kr_reduce(b, KR_OP_REDUCE_MIN, x, KR_AXIS(0));
        high = kr_reduce(b, KR_OP_REDUCE_MAX, x, KR_AXIS(0));
        kr_value *margin = kr_cast(b, kr_binary(b, KR_OP_EQUAL, low, high), x->dtype);
        low = kr_sub(b, low, margin);
        high = kr_add(b, high, margin);
    }
    kr_value *inside = kr_binary(b, KR_OP_LESS_EQUAL, low, x);
    inside = kr_binary(b, KR_OP_AND, inside, kr_binary(b, KR_OP_LESS_EQUAL, x, high));
    kr_value *places = kr_scale(b, kr_sub(b, x, low), (double)bins);
    places = kr_clamp(b, kr_div(b, places, kr_sub(b, high, low)), 0, (double)bins - 1);
    places = kr_cast(b, kr_select(b, inside, places, kr_scalar(b, x->dtype, (double)bins)), KR_I32);
    kr_value *counts = kr_sum_by_place(b, kr_full(b, KR_I32, x->shape, 1), places, bins + 1);
    kr_aten_set(node, kr_slice_axis(b, counts, 0, 0, bins, 1));
}

const kr_aten_op kr_aten_sorting_ops[] = {
    {"_unique2 _unique unique_dim", import_unique},
    {"argsort", import_sort, INDICES},
    {"bincount", import_bincount},
    {"bucketize", import_search, 1},
    {"histc", import_histogram},
    {"kthvalue", import_kth, KTH},
    {"median", import_kth, MEDIAN},
    {"searchsorted", import_search, 0, .limits = "a sorter"},
    {"sort", import_sort, VALUES},
    {"topk", import_top_k},
    {0},
};
