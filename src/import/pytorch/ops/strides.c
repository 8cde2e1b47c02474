/* Views with strides of their own, which become gathers. */
#include "formulas/indexing.h"
#include "import/pytorch/ops/shared.h"

kr_value *kr_diagonal(kr_builder *b, kr_value *x, int rows, int columns, int64_t offset)
{
    int rank = kr_rank(x);
    KR_REQUIRE(b, rows != columns && rank >= 2, "a diagonal needs two axes");
    int64_t down = kr_max64(-offset, 0), right = kr_max64(offset, 0);
    kr_dim width = kr_size(x, columns), height = kr_dim_sub(b->dims, kr_size(x, rows), down);
    kr_dim count =
        kr_dim_max(b->dims, kr_dim_min(b->dims, height, kr_dim_sub(b->dims, width, right)), 0);
    x = kr_transpose(b, x,
                     kr_moving_axes(rank, KR_SHAPE(rows, columns), KR_SHAPE(rank - 2, rank - 1)));
    x = kr_merge_axes(b, x, rank - 2, rank);
    kr_value *places = kr_iota(b, count);
    places = kr_mul(b, places, kr_dim_scalar(b, KR_I32, kr_dim_add(b->dims, width, 1)));
    kr_dim first = kr_dim_add(b->dims, kr_dim_mul(b->dims, width, down), right);
    return kr_gather(b, x, kr_add(b, places, kr_dim_scalar(b, KR_I32, first)), rank - 2);
}

void kr_aten_diagonal(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int rows = kr_aten_axis(node, "dim1", 0, kr_rank(x)),
        columns = kr_aten_axis(node, "dim2", 1, kr_rank(x));
    kr_aten_set(node, kr_diagonal(b, x, rows, columns, kr_aten_int(node, "offset", 0)));
}

kr_value *kr_sliding_windows(kr_builder *b, kr_value *x, int axis, kr_dim size, kr_dim step,
                             int64_t dilation)
{
    kr_dims *dims = b->dims;
    kr_dim span = kr_dim_add(dims, kr_dim_mul(dims, kr_dim_sub(dims, size, 1), dilation), 1);
    kr_dim room = kr_dim_sub(dims, kr_size(x, axis), span);
    KR_REQUIRE(b, kr_dim_range(dims, step).high > 0 && kr_dim_range(dims, room).high >= 0,
               "a window must fit, and have a positive step");
    kr_shape grid = KR_SHAPE(kr_dim_add(dims, kr_dim_floor_div(dims, room, step), 1), size);
    if (step == size && dilation == 1)
        return kr_split_axis(b, kr_slice_axis(b, x, axis, 0, kr_shape_count(dims, grid), 1), axis,
                             grid);
    kr_value *starts = kr_positions(b, KR_I32, grid, 0);
    starts = kr_mul(b, starts, kr_dim_scalar(b, KR_I32, step));
    kr_value *taps = kr_scale(b, kr_positions(b, KR_I32, grid, 1), (double)dilation);
    return kr_gather(b, x, kr_add(b, starts, taps), axis);
}

static void import_unfold(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 1);
    int axis = kr_aten_axis(node, "dimension", 0, kr_rank(x));
    kr_dim size = kr_aten_dim(node, "size", 1), step = kr_aten_dim(node, "step", 1);
    kr_aten_set(
        node, kr_move_axis(b, kr_sliding_windows(b, x, axis, size, step, 1), axis + 1, kr_rank(x)));
}

static const kr_json *meta_of(kr_aten_node *node, kr_aten_arg tensor)
{
    const kr_flow_tensor *declared = kr_aten_declared(node, tensor);
    KR_REQUIRE(node->b, declared, "it needs a tensor");
    return ((const kr_torch_type *)declared->declaration)->meta;
}

kr_perm kr_aten_memory_order(kr_aten_node *node, kr_aten_arg tensor)
{
    kr_strides layout = kr_example_strides(node->b->ctx, meta_of(node, tensor));
    kr_perm order = kr_perm_identity(layout.rank);
    for (int i = 1; i < order.rank; i++) {
        for (int j = i; j > 0 && layout.strides[order.axes[j - 1]] < layout.strides[order.axes[j]];
             j--) {
            uint16_t outer = order.axes[j];
            order.axes[j] = order.axes[j - 1];
            order.axes[j - 1] = outer;
        }
    }
    bool is_dense = layout.is_known && layout.rank == kr_rank(kr_aten_value(node, tensor));
    double count = 1;
    for (int i = order.rank - 1; i >= 0; i--) {
        is_dense &=
            layout.sizes[order.axes[i]] == 1 || (double)layout.strides[order.axes[i]] == count;
        count *= (double)layout.sizes[order.axes[i]];
    }
    if (!is_dense)
        kr_fail(node->b->ctx, KR_UNSUPPORTED,
                "it depends on the memory of a tensor whose elements have gaps between them\n"
                "call .contiguous() on that first");
    return order;
}

int64_t kr_aten_storage_offset(kr_aten_node *node, kr_aten_arg tensor)
{
    const kr_json *offset =
        kr_json_member(kr_json_member(meta_of(node, tensor), "storage_offset"), "as_int");
    int64_t number = offset ? kr_json_int(node->b->ctx, offset) : -1;
    if (number < 0 || number > KR_MAX_SIZE)
        kr_fail(node->b->ctx, KR_UNSUPPORTED,
                "its tensor starts at a computed place in memory\ncall .clone() on that first");
    return number;
}

void kr_aten_as_strided(kr_builder *b, kr_aten_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_aten_input(node, 0);
    x = kr_transpose(b, x, kr_aten_memory_order(node, kr_aten_at(node, 0)));
    x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_shape shape = kr_aten_sizes(node, kr_aten_named(node, "size"));
    kr_shape strides = kr_aten_sizes(node, kr_aten_named(node, "stride"));
    KR_REQUIRE(b, shape.rank == strides.rank, "each axis needs a stride");
    kr_shape_check(dims, shape);
    kr_shape_check(dims, strides);
    kr_dim first = 0;
    if (kr_aten_named(node, "storage_offset"))
        first = kr_dim_sub(dims, kr_aten_dim(node, "storage_offset", 0),
                           kr_aten_storage_offset(node, kr_aten_at(node, 0)));

    kr_dim last = first, count = 1;
    bool is_run = true;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        last =
            kr_dim_add(dims, last,
                       kr_dim_mul(dims, kr_dim_sub(dims, shape.dims[axis], 1), strides.dims[axis]));
        is_run &= shape.dims[axis] == 1 || strides.dims[axis] == count;
        count = kr_dim_mul(dims, count, shape.dims[axis]);
    }
    if (count != 0 &&
        (kr_dim_range(dims, first).high < 0 || kr_dim_at_most(dims, kr_size(x, 0), last)))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it reads memory outside its tensor");
    if (is_run) {
        kr_aten_set(node, kr_reshape(b, kr_slice_axis(b, x, 0, first, count, 1), shape));
        return;
    }
    kr_value *places = kr_dim_scalar(b, KR_I32, first);
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_value *steps = kr_positions(b, KR_I32, shape, axis);
        places = kr_add(b, places, kr_mul(b, steps, kr_dim_scalar(b, KR_I32, strides.dims[axis])));
    }
    kr_aten_set(node, kr_gather(b, x, places, 0));
}

enum { VIEW = KR_ATEN_VIEW | KR_ATEN_LINEAR };

const kr_aten_op kr_aten_strides_ops[] = {
    {"as_strided", kr_aten_as_strided, .traits = VIEW,
     .limits = "a tensor whose elements have gaps, or reading outside it"},
    {"diagonal", kr_aten_diagonal, .traits = VIEW},
    {"unfold", import_unfold, .traits = VIEW},
    {0},
};
