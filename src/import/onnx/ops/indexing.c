/* Operators that read, write or find elements by index. */
#include "formulas/indexing.h"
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

static void import_gather_elements(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_GATHER_ELEMENTS,
                                .elements = {axis_attribute(b, node, 0)}};
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 2, 2));
}

static void import_gather_nd(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int64_t batch_rank = kr_onnx_int(node, "batch_dims", 0);
    KR_REQUIRE(b, batch_rank >= 0 && batch_rank < kr_rank(x),
               "batch_dims must be from 0 to less than the rank of the data");
    kr_value *indices = kr_wrap_coordinates(b, x, kr_onnx_input(node, 1), (int)batch_rank);
    kr_onnx_set_output(node, 0, kr_batched_gather_nd(b, x, indices, (int)batch_rank));
}

/* A kr_scatter_mode, or KR_SCATTER_MEAN. */
static int reduction_of(kr_onnx_node *node)
{
    return kr_onnx_choice(node, "reduction",
                          KR_CHOICES("none", "add", "mul", "min", "max", "mean"));
}

static void import_scatter_elements(kr_builder *b, kr_onnx_node *node)
{
    kr_roles in = kr_onnx_roles(node, 3, 3);
    int axis = axis_attribute(b, node, 0), mode = reduction_of(node);
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_SCATTER_ELEMENTS, .elements = {axis, mode}};
    if (mode == KR_SCATTER_MEAN) /* which no target has */
        kr_onnx_set_output(
            node, 0, kr_scatter_elements(b, in.items[0], in.items[1], in.items[2], axis, mode));
    else
        kr_onnx_composite(b, node, attrs, in);
}

static void import_scatter_nd(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *updates = kr_onnx_input(node, 2);
    kr_value *coordinates = kr_wrap_coordinates(b, x, kr_onnx_input(node, 1), 0);
    kr_onnx_set_output(node, 0, kr_scatter(b, x, coordinates, updates, reduction_of(node)));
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

static kr_dim top_k_count(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_opset(node) < 10)
        return kr_onnx_count(b, node, "k");
    return kr_element_as_dim(b, kr_as_scalar(b, kr_onnx_input(node, 1), "K"), 0);
}

static void import_top_k(kr_builder *b, kr_onnx_node *node)
{
    int axis = axis_attribute(b, node, -1);
    kr_onnx_has(node, "sorted"); /* sorted will do for either */
    kr_dim k = top_k_count(b, node);
    kr_values top =
        kr_top_k_along(b, kr_onnx_input(node, 0), axis, k, kr_onnx_int(node, "largest", 1));
    kr_onnx_set_output(node, 0, top.items[0]);
    kr_onnx_set_output(node, 1, kr_cast(b, top.items[1], KR_I64));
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

static void import_unique(kr_builder *b, kr_onnx_node *node)
{
    int axis = kr_onnx_has(node, "axis") ? axis_attribute(b, node, 0) : -1;
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_UNIQUE,
                                .unique = {axis, kr_onnx_int(node, "sorted", 1)}};
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 1, 1));
}

const kr_onnx_op kr_onnx_indexing_ops[] = {
    {"Compress", import_compress},
    {"Gather", import_gather},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"NonZero", import_non_zero},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TopK", import_top_k},
    {"Unique", import_unique},
    {"com.microsoft.GatherND", import_gather_nd},
    {0},
};
