/* Tiles and broadcasts for a target that has only one of them, or neither. */
#include "passes/legalize/lowering.h"

/* So no concatenation has more than seven parts; small runtimes take ten. */
enum { RADIX = 4 };

enum { MOST_STORED = 1 << 20 }; /* elements: folding the concatenations would store as many */

static kr_value *concatenate_copies(kr_builder *b, kr_value *x, int axis, int64_t count)
{
    kr_value *parts[2 * RADIX];
    int blocks = count < KR_COUNT_OF(parts) ? 0 : RADIX;
    kr_value *block = blocks ? concatenate_copies(b, x, axis, count / RADIX) : NULL;
    int total = blocks + (int)(blocks ? count % RADIX : count);
    for (int i = 0; i < total; i++)
        parts[i] = i < blocks ? block : x;
    return kr_concat(b, (kr_values){total, parts}, axis);
}

/* Repeats an axis until it has the given size. */
static kr_value *gather_copies(kr_builder *b, kr_value *x, int axis, kr_dim size)
{
    kr_value *places = kr_iota(b, size);
    kr_value *period = kr_dim_scalar(b, KR_I32, kr_dim_max(b->dims, kr_size(x, axis), 1));
    return kr_gather(b, x, kr_binary(b, KR_OP_MOD, places, period), axis);
}

static kr_value *tile_axis_as_tile(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (!demand.target->ops[KR_OP_TILE].dtypes)
        return NULL;
    kr_value *x = node->inputs[0];
    int axis = node->attrs.tile_axis.axis;
    if (kr_rank(x) > kr_rank_limit(demand.target, KR_OP_TILE)) {
        x = kr_with_rank(b, kr_around_axis(b, x, axis), 4);
        axis = 2;
    }
    kr_shape once = kr_shape_filled(kr_rank(x), 1);
    x = kr_tile(b, x, kr_shape_with(once, axis, node->attrs.tile_axis.tiles));
    return kr_reshape(b, x, node->outputs->shape);
}

static kr_value *concatenate_tiles(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int axis = node->attrs.tile_axis.axis;
    kr_dim tiles = node->attrs.tile_axis.tiles;
    return kr_is_static(tiles)
               ? concatenate_copies(b, node->inputs[0], axis, tiles)
               : gather_copies(b, node->inputs[0], axis, kr_size(node->outputs, axis));
}

/* The last axis goes first, while there is least to copy in its short runs; and symbolic sizes go
 * last, so that a constant is known for one as long as can be. */
static kr_value *concatenate_broadcast(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_shape shape = node->outputs->shape;
    if (kr_constant_of(x) && kr_shape_is_static(shape) && kr_static_count(shape) <= MOST_STORED)
        return kr_constant_value(b, kr_constant_broadcast(b->arena, kr_constant_of(x), shape));
    for (int axis = kr_rank(x) - 1; axis >= 0; axis--) {
        kr_dim size = kr_size(node->outputs, axis);
        if (kr_size(x, axis) == 1 && kr_is_static(size))
            x = concatenate_copies(b, x, axis, size);
    }
    for (int axis = kr_rank(x) - 1; axis >= 0; axis--)
        if (kr_size(x, axis) != kr_size(node->outputs, axis))
            x = gather_copies(b, x, axis, kr_size(node->outputs, axis));
    return x;
}

const kr_lowering kr_copies_lowerings[] = {
    KR_LOWERING("tile one axis", KR_OP_TILE_AXIS, KR_LACKS_OP, tile_axis_as_tile),
    KR_LOWERING("tile by concatenating", KR_OP_TILE_AXIS, KR_LACKS_OP, concatenate_tiles),
    KR_LOWERING("broadcast by concatenating", KR_OP_BROADCAST, KR_LACKS_OP | KR_LACKS_FORM,
                concatenate_broadcast),
    {0},
};
