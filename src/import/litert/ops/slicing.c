/* Taking a box out of a tensor, and putting one in. */
#include "formulas/indexing.h"
#include "import/litert/ops/families.h"

/* A size of -1 takes the rest of the axis. */
static kr_value *import_slice(kr_builder *b, kr_lite_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_lite_input(node, 0);
    kr_shape start = kr_lite_sizes(node, 1), size = kr_lite_sizes(node, 2);
    KR_REQUIRE(b, start.rank == kr_rank(x) && size.rank == kr_rank(x),
               "it needs a start and a size for each axis");
    for (int axis = 0; axis < size.rank; axis++) {
        kr_dim rest = kr_dim_sub(dims, kr_size(x, axis), start.dims[axis]);
        KR_REQUIRE(b, kr_dim_range(dims, size.dims[axis]).high >= -1, "a size must be -1 or more");
        size.dims[axis] = kr_dim_if_less(dims, size.dims[axis], 0, rest, size.dims[axis]);
    }
    /* onnx2tf guards against an empty batch by joining a sample to it, and cutting that off. */
    const kr_node *joined = kr_producer_if(x, KR_OP_CONCAT);
    if (joined && kr_shape_is_all(start, 0) && kr_shape_equal(size, joined->inputs[0]->shape))
        return joined->inputs[0];
    return kr_slice(b, x, start, size, kr_shape_filled(size.rank, 1));
}

/* The options of STRIDED_SLICE. All but the last have a bit for each entry of its lists. */
enum { OPEN_STARTS, OPEN_ENDS, ELLIPSES, NEW_AXES, SHRUNK_AXES, ENDS_ARE_LENGTHS };

static bool is_marked(const kr_lite_node *node, int mask, int entry)
{
    return kr_has_axis((kr_axes)kr_lite_int(node, mask, 0), entry);
}

static kr_value *pick_at(kr_builder *b, kr_value *x, int axis, kr_dim index)
{
    index = kr_dim_if_less(b->dims, index, 0, kr_dim_add(b->dims, index, kr_size(x, axis)), index);
    return kr_squeeze(b, kr_slice_axis(b, x, axis, index, 1, 1), KR_AXIS(axis));
}

static kr_value *slice_entry(kr_builder *b, const kr_lite_node *node, kr_value *x, int axis,
                             const kr_shape lists[3], int entry)
{
    kr_dims *dims = b->dims;
    kr_dim start = lists[0].dims[entry], end = lists[1].dims[entry], step = lists[2].dims[entry];
    if (is_marked(node, OPEN_STARTS, entry))
        start = kr_dim_if_less(dims, step, 0, -1, 0);
    if (is_marked(node, SHRUNK_AXES, entry))
        return pick_at(b, x, axis, start);
    kr_dim extent = kr_size(x, axis), before_all = kr_dim_sub(dims, -1, extent);
    if (kr_lite_byte(node, ENDS_ARE_LENGTHS))
        end = kr_dim_add(dims, end,
                         kr_dim_if_less(dims, start, 0, kr_dim_add(dims, start, extent), start));
    if (is_marked(node, OPEN_ENDS, entry))
        end = kr_dim_if_less(dims, step, 0, before_all, extent);

    /* Going backwards from before the first element takes nothing. */
    end = kr_dim_if_less(dims, step, 0, kr_dim_if_less(dims, before_all, start, end, 0), end);
    return kr_slice_between(b, x, axis, start, end, step);
}

static kr_value *import_strided_slice(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_shape lists[3];
    for (int i = 0; i < 3; i++) {
        lists[i] = kr_lite_sizes(node, i + 1);
        KR_REQUIRE(b, lists[i].rank == lists[0].rank,
                   "its starts, ends and steps must be equally many");
    }
    int count = lists[0].rank, left = 0; /* of the entries that take an axis */
    for (int i = 0; i < count; i++)
        left += !is_marked(node, ELLIPSES, i) && !is_marked(node, NEW_AXES, i);
    KR_REQUIRE(b, left <= kr_rank(x), "it slices %d axes of %d", left, kr_rank(x));
    for (int i = 0, axis = 0; i < count; i++) {
        if (is_marked(node, ELLIPSES, i)) {
            axis = kr_rank(x) - left;
        } else if (is_marked(node, NEW_AXES, i)) {
            x = kr_unsqueeze(b, x, axis++);
        } else {
            x = slice_entry(b, node, x, axis, lists, i);
            axis += !is_marked(node, SHRUNK_AXES, i);
            left--;
        }
    }
    return x;
}

/* Starts are moved so that the update fits. */
static kr_value *import_update_slice(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *update = kr_lite_input(node, 1);
    kr_shape starts = kr_lite_sizes(node, 2);
    kr_require_rank(b->dims, update, "the update", kr_rank(x));
    KR_REQUIRE(b, starts.rank == kr_rank(x), "it needs a start for each axis");
    for (int axis = 0; axis < starts.rank; axis++) {
        kr_dim room = kr_dim_sub(b->dims, kr_size(x, axis), kr_size(update, axis));
        KR_REQUIRE(b, kr_dim_range(b->dims, room).high >= 0, "the update is larger than the input");
        starts.dims[axis] = room == 0 ? 0 : kr_dim_clamp(b->dims, starts.dims[axis], 0, room);
    }
    return kr_update_slice(b, x, update, starts);
}

const kr_lite_op kr_lite_slicing_ops[] = {
    KR_LITE_OP(DYNAMIC_UPDATE_SLICE, import_update_slice, .traits = KR_MOVES),
    KR_LITE_OP(SLICE, import_slice, .traits = KR_MOVES),
    KR_LITE_OP(STRIDED_SLICE, import_strided_slice, .traits = KR_MOVES),
    {0},
};
