/* A transpose of high rank as one of lower rank, or as a short chain of them. */
#include "passes/legalize/lowering.h"

enum { MOST_BLOCKS = 4 };

/* Drops unit axes, and merges the axes that stay together. */
static kr_value *compress(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_shape shape = node->inputs[0]->shape;
    kr_perm perm = node->attrs.perm;
    kr_compress_transpose(b->dims, &shape, &perm);
    if (perm.rank == node->attrs.perm.rank)
        return NULL;
    return kr_reshape(b, kr_transpose(b, kr_reshape(b, node->inputs[0], shape), perm),
                      node->outputs->shape);
}

/* Cuts the axes into blocks, which begin at `starts`, and puts those in the order that the digits
 * of `code` give. The result has a lower rank unless they name each block once. */
static kr_perm block_move(int rank, kr_axes starts, int code)
{
    int blocks = __builtin_popcount(starts);
    kr_perm move = {0};
    unsigned seen = 0;
    for (int i = 0; i < blocks && !(seen >> code % blocks & 1); i++, code /= blocks) {
        seen |= 1U << code % blocks;
        for (int axis = 0, block = -1; axis < rank; axis++) {
            block += kr_has_axis(starts, axis);
            if (block == code % blocks)
                move.axes[move.rank++] = axis;
        }
    }
    return move;
}

static kr_perm left_after(kr_perm move, kr_perm perm)
{
    return kr_perm_compose(kr_perm_invert(move), perm);
}

/* What counts is how many axes the move leaves apart that must come together; and then whether it
 * can copy whole rows. */
static int cost_of(kr_perm move, kr_perm perm)
{
    kr_perm left = left_after(move, perm);
    int breaks = 0, last = perm.rank - 1;
    for (int i = 0; i < last; i++)
        breaks += left.axes[i + 1] != left.axes[i] + 1;
    return 2 * breaks + (move.axes[last] != last);
}

/* Three blocks are enough to bring some two axes together, so what is left has a lower rank. */
static kr_perm best_move(kr_perm perm, int blocks)
{
    kr_perm best = kr_perm_identity(perm.rank);
    int codes = 1;
    for (int i = 0; i < blocks; i++)
        codes *= blocks;
    for (kr_axes starts = 1; starts < KR_AXIS(perm.rank); starts += 2) {
        for (int code = 0; code < codes && __builtin_popcount(starts) == blocks; code++) {
            kr_perm move = block_move(perm.rank, starts, code);
            if (move.rank == perm.rank && cost_of(move, perm) < cost_of(best, perm))
                best = move;
        }
    }
    return best;
}

static kr_value *take_a_step(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.max_rank < 3)
        return NULL;
    kr_value *x = node->inputs[0];
    kr_perm perm = node->attrs.perm;
    kr_perm move = best_move(perm, (int)kr_min64(demand.objection.max_rank, MOST_BLOCKS));
    kr_shape blocks = x->shape;
    kr_perm order = move;
    kr_compress_transpose(b->dims, &blocks, &order);
    kr_value *moved = kr_transpose(b, kr_reshape(b, x, blocks), order);
    moved = kr_reshape(b, moved, kr_shape_permute(x->shape, move));
    return kr_transpose(b, moved, left_after(move, perm));
}

const kr_lowering kr_transposes_lowerings[] = {
    KR_LOWERING(kr_for_rank, KR_OP_TRANSPOSE, KR_LACKS_RANK, compress),
    KR_LOWERING(kr_for_rank, KR_OP_TRANSPOSE, KR_LACKS_RANK, take_a_step),
    {0},
};
