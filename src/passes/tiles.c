/* Brings a tile, in three small steps, to the one form that the simplest devices have. The builder
 * has already aligned the ranks of its data and its repeats. */
#include "passes/rewrite.h"

static kr_axes repeated_axes(const kr_node *node)
{
    kr_shape repeats = node->attrs.shape;
    return node->op == KR_OP_TILE ? kr_axes_between(0, repeats.rank) & ~kr_unit_axes(repeats) : 0;
}

static kr_value *wrap(kr_builder *b, const kr_node *node, void *unused)
{
    (void)unused;
    if (node->op != KR_OP_TILE || kr_rank(node->outputs) != 3)
        return NULL;
    kr_shape repeats = kr_shape_insert(b->ctx, node->attrs.shape, 3, 1);
    return kr_squeeze(b, kr_tile(b, kr_unsqueeze(b, node->inputs[0], 3), repeats), KR_AXIS(3));
}

/* The builder drops a link that repeats once. */
static kr_value *split(kr_builder *b, const kr_node *node, void *unused)
{
    (void)unused;
    if (__builtin_popcount(repeated_axes(node)) < 2)
        return NULL;
    kr_value *x = node->inputs[0];
    kr_shape once = kr_shape_filled(kr_rank(x), 1);
    for (int axis = 0; axis < once.rank; axis++)
        x = kr_tile(b, x, kr_shape_with(once, axis, node->attrs.shape.dims[axis]));
    return x;
}

static kr_value *lower(kr_builder *b, const kr_node *node, void *unused)
{
    (void)unused;
    if (__builtin_popcount(repeated_axes(node)) != 1)
        return NULL;
    int axis = __builtin_ctz(repeated_axes(node));
    return kr_tile_axis(b, node->inputs[0], axis, node->attrs.shape.dims[axis]);
}

static void wrap_tiles(kr_compilation *c)
{
    kr_rewrite(c, wrap, NULL);
}

static void split_tiles(kr_compilation *c)
{
    kr_rewrite(c, split, NULL);
}

static void lower_tiles(kr_compilation *c)
{
    kr_rewrite(c, lower, NULL);
}

static bool cannot_tile_rank_3(const kr_compilation *c)
{
    return c->options.single_axis_tiles;
}

/* Without the op, a tile is a broadcast if there are axes to spare, and else concatenations. */
static bool tiles_one_axis(const kr_compilation *c)
{
    return c->options.single_axis_tiles ||
           (!c->target->ops[KR_OP_TILE].dtypes && c->target->max_rank < KR_MAX_RANK);
}

static const char one_axis[] = "the device tiles one axis or none, or with --tile-form single-axis";

const kr_pass kr_pass_wrap_tiles = {
    .name = "wrap-tiles",
    .summary = "gives a tile of rank 3 a fourth axis",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_split_tiles, "one wrapping then serves a whole chain"}),
    .condition = "--tile-form single-axis is given",
    .applies = cannot_tile_rank_3,
    .run = wrap_tiles,
};

const kr_pass kr_pass_split_tiles = {
    .name = "split-tiles",
    .summary = "makes a tile of several axes a chain, with one link for each",
    .phase = KR_MIDDLE,
    .condition = one_axis,
    .applies = tiles_one_axis,
    .run = split_tiles,
};

const kr_pass kr_pass_lower_tiles = {
    .name = "lower-tiles",
    .summary = "states each tile as an axis and a number of copies",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_split_tiles, "the form holds only one axis"},
                      {KR_BEFORE, &kr_pass_decompose, "that makes it a tile or a concatenation"}),
    .condition = one_axis,
    .applies = tiles_one_axis,
    .run = lower_tiles,
};
