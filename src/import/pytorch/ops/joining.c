/* Operators that copy elements into a new arrangement. */
#include "formulas/images.h"
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

static kr_values parts_of(kr_builder *b, kr_aten_node *node)
{
    kr_values parts = kr_aten_values(node, kr_aten_at(node, 0));
    KR_REQUIRE(b, parts.count, "there is nothing to join");
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_cast(b, parts.items[i], kr_aten_dtype(node));
    return parts;
}

/* An empty vector may stand among tensors of any shape. */
static void import_cat(kr_builder *b, kr_aten_node *node)
{
    kr_values parts = parts_of(b, node), kept = {0, parts.items};
    for (int i = 0; i < parts.count; i++)
        if (!kr_shape_equal(parts.items[i]->shape, KR_SHAPE(0)))
            kept.items[kept.count++] = parts.items[i];
    kr_aten_named(node, "dim");
    kr_aten_set(node, kept.count
                          ? kr_concat(b, kept, kr_aten_axis(node, "dim", 0, kr_rank(kept.items[0])))
                          : parts.items[0]);
}

static void import_stack(kr_builder *b, kr_aten_node *node)
{
    kr_values parts = parts_of(b, node);
    kr_aten_set(node,
                kr_stack(b, parts, kr_aten_axis(node, "dim", 0, kr_rank(parts.items[0]) + 1)));
}

enum { VERTICAL, HORIZONTAL };

static void import_numpy_stack(kr_builder *b, kr_aten_node *node)
{
    kr_values parts = parts_of(b, node);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_with_rank(b, parts.items[i], node->variant == VERTICAL ? 2 : 1);
    kr_aten_set(node,
                kr_concat(b, parts, node->variant == HORIZONTAL && kr_rank(parts.items[0]) > 1));
}

static void import_repeat(kr_builder *b, kr_aten_node *node)
{
    kr_shape repeats = kr_aten_sizes(node, kr_aten_at(node, 1));
    kr_aten_set(node, kr_tile(b, kr_aten_input(node, 0), repeats));
}

/* Each index as often as its count says: the number of running totals that a place has reached. */
static kr_value *repeated_indices(kr_builder *b, kr_aten_node *node, kr_value *counts)
{
    counts = kr_cast(b, counts, KR_I32);
    kr_dim total =
        kr_aten_named(node, "output_size")
            ? kr_aten_dim(node, "output_size", 0)
            : kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_SUM, counts, KR_AXIS(0)), 0);
    total = kr_dim_max(b->dims, total, 0);
    kr_value *ends = kr_cumsum(b, counts, 0, false, false);
    kr_value *marks =
        kr_sum_by_place(b, kr_full(b, KR_I32, ends->shape, 1), ends, kr_dim_add(b->dims, total, 1));
    return kr_slice_axis(b, kr_cumsum(b, marks, 0, false, false), 0, 0, total, 1);
}

static void import_repeat_indices(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, repeated_indices(b, node, kr_aten_input(node, 0)));
}

static void import_repeat_interleave(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_with_rank(b, kr_aten_input(node, 0), 1);
    if (!kr_aten_named(node, "dim"))
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    kr_aten_arg repeats = kr_aten_at(node, 1);
    if (kr_aten_declared(node, repeats)) {
        kr_value *counts =
            kr_broadcast(b, kr_aten_value(node, repeats), KR_SHAPE(kr_size(x, axis)));
        kr_aten_set(node, kr_gather(b, x, repeated_indices(b, node, counts), axis));
        return;
    }
    kr_aten_named(node, "output_size");
    x = kr_unsqueeze(b, x, axis + 1);
    x = kr_broadcast(b, x, kr_shape_with(x->shape, axis + 1, kr_aten_dim_of(node, repeats)));
    kr_aten_set(node, kr_merge_axes(b, x, axis, axis + 2));
}

enum { LISTED_AXES = -1 };

static void import_flip(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_axes axes = node->variant == LISTED_AXES
                       ? kr_axis_set(kr_aten_axis_list(node, kr_aten_at(node, 1), kr_rank(x)))
                       : KR_AXIS(node->variant);
    kr_aten_set(node, kr_reverse(b, x, axes));
}

static void import_rot90(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_arg listed = kr_aten_named(node, "dims");
    kr_shape plane = listed ? kr_aten_axis_list(node, listed, kr_rank(x)) : KR_SHAPE(0, 1);
    KR_REQUIRE(b, plane.rank == 2 && kr_rank(x) >= 2, "a rotation needs two axes");
    kr_perm swap = kr_perm_identity(kr_rank(x));
    swap.axes[plane.dims[0]] = (uint16_t)plane.dims[1];
    swap.axes[plane.dims[1]] = (uint16_t)plane.dims[0];
    int64_t turns = kr_aten_int(node, "k", 1) & 3;
    kr_axes flipped = (turns >= 2 ? KR_AXIS(plane.dims[0]) : 0) |
                      (turns == 1 || turns == 2 ? KR_AXIS(plane.dims[1]) : 0);
    x = kr_reverse(b, x, flipped);
    kr_aten_set(node, turns % 2 ? kr_transpose(b, x, swap) : x);
}

kr_value *kr_roll(kr_builder *b, kr_value *x, int axis, kr_dim shift)
{
    kr_dim size = kr_size(x, axis);
    kr_dim moved = kr_dim_mod(b->dims, shift, kr_dim_max(b->dims, size, 1));
    kr_dim rest = kr_dim_sub(b->dims, size, moved);
    kr_value *tail = kr_slice_axis(b, x, axis, rest, moved, 1);
    return kr_concat(b, KR_VALUES(tail, kr_slice_axis(b, x, axis, 0, rest, 1)), axis);
}

static void import_roll(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *y = x;
    kr_aten_arg shifts = kr_aten_at(node, 1), axes = kr_aten_named(node, "dims");
    if (!kr_aten_length(axes))
        y = kr_merge_axes(b, x, 0, kr_rank(x));
    for (int i = 0; i < kr_aten_length(shifts); i++) {
        int64_t axis = kr_aten_length(axes) ? kr_aten_int_of(node, kr_aten_item(axes, i)) : 0;
        y = kr_roll(b, y, kr_aten_wrap_axis(node, axis, kr_rank(y)),
                    kr_aten_dim_of(node, kr_aten_item(shifts, i)));
    }
    kr_aten_set(node, kr_reshape(b, y, x->shape));
}

kr_value *kr_pad_and_crop(kr_builder *b, kr_value *x, kr_shape before, kr_shape after,
                          kr_pad_mode mode, kr_value *fill)
{
    kr_dims *dims = b->dims;
    kr_shape start = before, size = x->shape;
    for (int axis = 0; axis < size.rank; axis++) {
        size.dims[axis] = kr_dim_add(dims, size.dims[axis],
                                     kr_dim_add(dims, before.dims[axis], after.dims[axis]));
        start.dims[axis] = kr_dim_max(dims, kr_dim_sub(dims, 0, before.dims[axis]), 0);
        before.dims[axis] = kr_dim_max(dims, before.dims[axis], 0);
        after.dims[axis] = kr_dim_max(dims, after.dims[axis], 0);
    }
    return kr_slice(b, kr_pad(b, x, before, after, mode, fill), start, size,
                    kr_shape_filled(size.rank, 1));
}

/* The amounts come in pairs, from the last axis back. */
static void import_pad(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_arg amounts = kr_aten_at(node, 1);
    int count = kr_aten_length(amounts), rank = kr_rank(x);
    KR_REQUIRE(b, count % 2 == 0 && count <= 2 * rank,
               "there must be two amounts for each padded axis");
    kr_shape sides[] = {kr_shape_filled(rank, 0), kr_shape_filled(rank, 0)};
    for (int i = 0; i < count; i++)
        sides[i % 2].dims[rank - 1 - i / 2] = kr_aten_dim_of(node, kr_aten_item(amounts, i));
    kr_pad_mode mode =
        kr_aten_named(node, "mode")
            ? kr_aten_choice(node, "mode",
                             KR_CHOICES("constant", "reflect", "replicate", "circular"))
            : node->variant;
    for (int i = 0; mode == KR_PAD_WRAP && i < 2 * rank; i++)
        if (kr_dim_range(b->dims, sides[i % 2].dims[i / 2]).high < 0)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "its circular padding is negative\nslice the tensor instead");
    kr_aten_set(node, kr_pad_and_crop(b, x, sides[0], sides[1], mode,
                                      kr_aten_optional_operand(node, "value")));
}

static int64_t factor_of(kr_builder *b, kr_aten_node *node)
{
    int64_t factor = kr_aten_int_of(node, kr_aten_at(node, 1));
    KR_REQUIRE(b, factor > 0, "the factor must be positive");
    return factor;
}

enum { TO_SPACE, TO_DEPTH };

static void import_pixel_shuffle(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 3);
    int leading = kr_rank(x) - 3;
    kr_value *y = (node->variant == TO_SPACE ? kr_depth_to_space : kr_space_to_depth)(
        b, kr_merge_axes(b, x, 0, leading), factor_of(b, node), false);
    kr_aten_set(node, kr_split_axis(b, y, 0, kr_shape_between(x->shape, 0, leading)));
}

static void import_channel_shuffle(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 2);
    int64_t groups = factor_of(b, node);
    x = kr_split_axis(b, x, 1, KR_SHAPE(groups, kr_dim_floor_div(b->dims, kr_size(x, 1), groups)));
    kr_aten_set(node, kr_merge_axes(b, kr_move_axis(b, x, 1, 2), 1, 3));
}

static void import_triangle(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 2);
    kr_aten_set(node, kr_triangle(b, x, kr_aten_dim(node, "diagonal", 0), node->variant));
}

/* Puts the last axis on a diagonal of two. */
static kr_value *embed_diagonal(kr_builder *b, kr_value *x, int64_t offset)
{
    kr_require_least_rank(b, x, 1);
    int last = kr_rank(x) - 1;
    kr_shape none = kr_shape_filled(last + 1, 0);
    x = kr_pad(b, x, kr_shape_with(none, last, kr_max64(offset, 0)),
               kr_shape_with(none, last, kr_max64(-offset, 0)), KR_PAD_CONSTANT, NULL);
    kr_value *mask =
        kr_diagonal_mask(b, KR_OP_EQUAL, false, kr_shape_filled(2, kr_size(x, last)), offset);
    x = kr_unsqueeze(b, x, last);
    return kr_select(b, mask, x, kr_scalar(b, x->dtype, 0));
}

static void import_diag_embed(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *y = embed_diagonal(b, x, kr_aten_int(node, "offset", 0));
    int rank = kr_rank(y), rows = kr_aten_axis(node, "dim1", -2, rank),
        columns = kr_aten_axis(node, "dim2", -1, rank);
    KR_REQUIRE(b, rows != columns, "a diagonal needs two axes");
    kr_aten_set(node, kr_transpose(b, y,
                                   kr_moving_axes(rank, KR_SHAPE(rank - 2, rank - 1),
                                                  KR_SHAPE(rows, columns))));
}

static void import_diag(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int64_t offset = kr_aten_int(node, "diagonal", 0);
    kr_aten_set(node,
                kr_rank(x) == 1 ? embed_diagonal(b, x, offset) : kr_diagonal(b, x, 0, 1, offset));
}

enum { LINEAR = KR_ATEN_LINEAR };

const kr_aten_op kr_aten_joining_ops[] = {
    {"cat concat concatenate", import_cat, .traits = LINEAR},
    {"channel_shuffle", import_channel_shuffle},
    {"diag", import_diag, .traits = LINEAR},
    {"diag_embed", import_diag_embed, .traits = LINEAR},
    {"flip", import_flip, LISTED_AXES, LINEAR},
    {"fliplr", import_flip, 1, LINEAR},
    {"flipud", import_flip, 0, LINEAR},
    {"hstack", import_numpy_stack, HORIZONTAL, LINEAR},
    {"pad constant_pad_nd", import_pad, KR_PAD_CONSTANT, LINEAR, "negative circular padding"},
    {"pixel_shuffle", import_pixel_shuffle, TO_SPACE},
    {"pixel_unshuffle", import_pixel_shuffle, TO_DEPTH},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", import_pad, KR_PAD_REFLECT, LINEAR},
    {"repeat tile", import_repeat, .traits = LINEAR},
    {"repeat_interleave", import_repeat_interleave, .traits = LINEAR},
    {"repeat_interleave.Tensor", import_repeat_indices},
    {"replication_pad1d replication_pad2d replication_pad3d", import_pad, KR_PAD_EDGE, LINEAR},
    {"roll", import_roll, .traits = LINEAR},
    {"rot90", import_rot90, .traits = LINEAR},
    {"stack", import_stack, .traits = LINEAR},
    {"tril", import_triangle, true, LINEAR},
    {"triu", import_triangle, false, LINEAR},
    {"vstack", import_numpy_stack, VERTICAL, LINEAR},
    {0},
};
