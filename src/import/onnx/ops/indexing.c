/* Operators that read, write or find elements by index. */
#include "import/onnx/ops/operands.h"

static int axis_attribute(kr_builder *b, kr_onnx_node *node, int64_t fallback)
{
    return kr_onnx_axis(b, kr_onnx_int(node, "axis", fallback), kr_rank(kr_onnx_input(node, 0)));
}

static void import_gather(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int axis = axis_attribute(b, node, 0);
    kr_value *indices = kr_wrap_axis_indices(b, kr_onnx_input(node, 1), kr_size(x, axis));
    kr_onnx_set_output(node, 0, kr_gather(b, x, indices, axis));
}

/* Input 1 of GatherElements or ScatterElements. */
static kr_value *element_indices(kr_builder *b, kr_onnx_node *node, int axis)
{
    kr_value *x = kr_onnx_input(node, 0), *indices = kr_onnx_input(node, 1);
    kr_require_rank(b->dims, indices, "the indices", kr_rank(x));
    for (int i = 0; i < kr_rank(x); i++)
        KR_REQUIRE(b,
                   i == axis || kr_dim_range(b->dims, kr_size(indices, i)).low <=
                                    kr_dim_range(b->dims, kr_size(x, i)).high,
                   "the indices are larger than the data along axis %d", i);
    const kr_node *broadcast = kr_producer_if(indices, KR_OP_BROADCAST);
    kr_value *distinct = broadcast ? broadcast->inputs[0] : indices;
    return kr_broadcast(b, kr_wrap_axis_indices(b, distinct, kr_size(x, axis)), indices->shape);
}

static void import_gather_elements(kr_builder *b, kr_onnx_node *node)
{
    int axis = axis_attribute(b, node, 0);
    kr_value *indices = element_indices(b, node, axis);
    kr_onnx_set_output(node, 0, kr_gather_elements(b, kr_onnx_input(node, 0), indices, axis));
}

/* Indices that are broadcast make a plain gather, which is faster. */
static bool describe_gather_elements(kr_builder *b, kr_onnx_node *node, kr_composite_attrs *attrs)
{
    attrs->elements.axis = axis_attribute(b, node, 0);
    return !kr_producer_if(kr_onnx_input(node, 1), KR_OP_BROADCAST);
}

/* Input 1 of GatherND or ScatterND: coordinates along the axes of the data from `first` on. */
static kr_value *coordinate_lists(kr_builder *b, kr_onnx_node *node, int first)
{
    kr_value *x = kr_onnx_input(node, 0), *indices = kr_onnx_input(node, 1);
    kr_require_axis(b->dims, indices, first);
    int64_t depth = kr_require_static(b->dims, kr_size(indices, -1), "the number of coordinates");
    KR_REQUIRE(b, depth <= kr_rank(x) - first, "an index has more coordinates than there are axes");
    kr_value *extents = kr_dims_value(b, indices->dtype, KR_SHAPE(depth), x->shape.dims + first);
    return kr_wrap_indices(b, indices, extents);
}

static void import_gather_nd(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *parts[KR_MAX_RANK];
    int64_t batch_rank = kr_onnx_int(node, "batch_dims", 0);
    KR_REQUIRE(b, batch_rank >= 0 && batch_rank < kr_rank(x),
               "batch_dims must be from 0 to less than the rank of the data");
    kr_value *indices = coordinate_lists(b, node, (int)batch_rank);

    /* A position in the batch is one more coordinate. */
    int last = kr_rank(indices) - 1;
    for (int axis = 0; axis < batch_rank; axis++) {
        kr_same_size(b->dims, kr_size(x, axis), "the data's batch size", kr_size(indices, axis),
                     "that of the indices");
        parts[axis] = kr_broadcast(b, kr_positions(b, indices->dtype, indices->shape, axis),
                                   kr_shape_with(indices->shape, last, 1));
    }
    parts[batch_rank] = indices;
    indices = kr_concat(b, (kr_values){(int)batch_rank + 1, parts}, last);
    kr_onnx_set_output(node, 0, kr_gather_nd(b, x, indices));
}

/* The element that was there counts as one more update. Integers round down. */
static kr_value *scatter_mean(kr_builder *b, kr_value *x, kr_value *coordinates, kr_value *updates)
{
    x = kr_is_float(x->dtype) ? kr_onnx_widen(b, x)
                              : kr_cast(b, x, kr_dtype_holds(KR_I64, x->dtype) ? KR_I64 : KR_U64);
    kr_value *sums =
        kr_scatter_nd(b, x, coordinates, kr_cast(b, updates, x->dtype), KR_SCATTER_ADD);
    kr_value *counts = kr_full(b, x->dtype, x->shape, 1);
    counts = kr_scatter_nd(b, counts, coordinates, kr_full(b, x->dtype, updates->shape, 1),
                           KR_SCATTER_ADD);
    if (!kr_is_float(x->dtype))
        sums = kr_sub(b, sums, kr_binary(b, KR_OP_MOD, sums, counts));
    return kr_div(b, sums, counts);
}

enum { MEAN = KR_SCATTER_MAX + 1 };

/* A kr_scatter_mode, or MEAN. */
static int reduction_of(kr_onnx_node *node)
{
    return kr_onnx_choice(node, "reduction",
                          KR_CHOICES("none", "add", "mul", "min", "max", "mean"));
}

static void scatter(kr_builder *b, kr_onnx_node *node, kr_value *coordinates)
{
    kr_value *x = kr_onnx_input(node, 0), *updates = kr_onnx_input(node, 2);
    int mode = reduction_of(node);
    kr_dtype dtype = x->dtype;
    if (dtype == KR_BOOL && mode != KR_SCATTER_REPLACE) {
        x = kr_cast(b, x, KR_I32);
        updates = kr_cast(b, updates, KR_I32);
    }
    x = mode == MEAN ? scatter_mean(b, x, coordinates, updates)
                     : kr_scatter_nd(b, x, coordinates, updates, mode);
    kr_onnx_set_output(node, 0, kr_cast(b, x, dtype));
}

static void import_scatter_elements(kr_builder *b, kr_onnx_node *node)
{
    int axis = axis_attribute(b, node, 0);
    scatter(b, node, kr_element_coordinates(b, element_indices(b, node, axis), axis));
}

static bool describe_scatter_elements(kr_builder *b, kr_onnx_node *node, kr_composite_attrs *attrs)
{
    if (reduction_of(node) == MEAN)
        return false;
    attrs->elements.axis = axis_attribute(b, node, 0);
    attrs->elements.mode = reduction_of(node);
    return true;
}

static void import_scatter_nd(kr_builder *b, kr_onnx_node *node)
{
    scatter(b, node, coordinate_lists(b, node, 0));
}

/* A scalar counts as a vector, as in ONNX Runtime. */
static void import_non_zero(kr_builder *b, kr_onnx_node *node)
{
    kr_value *mask = kr_cast(b, kr_with_rank(b, kr_onnx_input(node, 0), 1), KR_BOOL);
    kr_onnx_set_output(node, 0, kr_transpose(b, kr_nonzero(b, mask), KR_PERM(1, 0)));
}

static void import_compress(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *mask = kr_onnx_input(node, 1);
    kr_require_rank(b->dims, mask, "the condition", 1);
    int axis = 0;
    if (kr_onnx_has(node, "axis"))
        axis = axis_attribute(b, node, 0);
    else
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    mask = kr_slice_axis(b, mask, 0, 0, kr_dim_min(b->dims, kr_size(mask, 0), kr_size(x, axis)), 1);
    kr_onnx_set_output(node, 0, kr_gather(b, x, kr_merge_axes(b, kr_nonzero(b, mask), 0, 2), axis));
}

/* Reverses the order of a type's values, and is its own inverse. Negation would overflow integers.
 */
static kr_value *mirror(kr_builder *b, kr_value *x)
{
    if (kr_is_float(x->dtype))
        return kr_unary(b, KR_OP_NEG, x);
    return kr_sub(b, kr_ints(b, x->dtype, KR_SCALAR, &(int64_t){-1}), x);
}

static kr_dim top_k_count(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_opset(node) < 10)
        return kr_onnx_count(b, node, "k");
    return kr_element_as_dim(b, kr_onnx_scalar(b, kr_onnx_input(node, 1), "K"), 0);
}

static void import_top_k(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int axis = axis_attribute(b, node, -1), last = kr_rank(x) - 1;
    bool largest = kr_onnx_int(node, "largest", 1);
    kr_onnx_has(node, "sorted"); /* sorted will do for either */
    kr_dim k = top_k_count(b, node);

    kr_values top = kr_top_k(b, kr_move_axis(b, largest ? x : mirror(b, x), axis, last), k);
    kr_value *values = kr_move_axis(b, top.items[0], last, axis);
    kr_onnx_set_output(node, 0, largest ? values : mirror(b, values));
    kr_onnx_set_output(node, 1, kr_cast(b, kr_move_axis(b, top.items[1], last, axis), KR_I64));
}

static void import_reverse_sequence(kr_builder *b, kr_onnx_node *node)
{
    int64_t time_axis = kr_onnx_int(node, "time_axis", 0);
    KR_REQUIRE(b,
               (time_axis == 0 || time_axis == 1) &&
                   kr_onnx_int(node, "batch_axis", 1) == 1 - time_axis,
               "time_axis and batch_axis must be 0 and 1, in either order");
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    kr_onnx_set_output(node, 0, kr_reverse_sequences(b, x, kr_onnx_input(node, 1), (int)time_axis));
}

const kr_onnx_op kr_onnx_indexing_ops[] = {
    {"Compress", import_compress},
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements, .composite = KR_COMPOSITE_GATHER_ELEMENTS,
     describe_gather_elements},
    {"GatherND", import_gather_nd},
    {"NonZero", import_non_zero},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements, .composite = KR_COMPOSITE_SCATTER_ELEMENTS,
     describe_scatter_elements},
    {"ScatterElements", import_scatter_elements, .composite = KR_COMPOSITE_SCATTER_ELEMENTS,
     describe_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TopK", import_top_k},
    {0},
};
