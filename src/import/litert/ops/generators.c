/* Operators that make a tensor from a few numbers. */
#include "formulas/indexing.h"
#include "import/litert/ops/families.h"

static kr_value *import_fill(kr_builder *b, kr_lite_node *node)
{
    kr_value *value = kr_as_scalar(b, kr_lite_input(node, 1), "the value");
    return kr_broadcast(b, value, kr_lite_sizes(node, 0));
}

static kr_value *import_zeros_like(kr_builder *b, kr_lite_node *node)
{
    const kr_value *x = kr_lite_raw_input(node, 0);
    return kr_full(b, x->dtype, x->shape, 0);
}

static kr_value *import_range(kr_builder *b, kr_lite_node *node)
{
    kr_value *start = kr_as_scalar(b, kr_lite_input(node, 0), "the start");
    kr_value *end = kr_as_scalar(b, kr_lite_input(node, 1), "the limit");
    kr_value *step = kr_as_scalar(b, kr_lite_input(node, 2), "the step");
    return kr_arange(b, start, end, step, start->dtype);
}

static kr_value *import_one_hot(kr_builder *b, kr_lite_node *node)
{
    enum { AXIS };
    kr_value *indices = kr_lite_indices(node, 0);
    int axis = kr_lite_axis(b, kr_lite_int(node, AXIS, 0), kr_rank(indices) + 1);
    kr_dim depth = kr_size_of(b, kr_lite_indices(node, 1), "the depth");
    indices = kr_unsqueeze(b, indices, axis);
    kr_value *places =
        kr_positions(b, indices->dtype, kr_shape_with(indices->shape, axis, depth), axis);
    kr_value *on = kr_as_scalar(b, kr_lite_input(node, 2), "the hot value");
    kr_value *off = kr_as_scalar(b, kr_lite_input(node, 3), "the cold value");
    return kr_select(b, kr_binary(b, KR_OP_EQUAL, indices, places), on, off);
}

/* Two seeds of 0 ask for new numbers on each load. */
static kr_value *import_random(kr_builder *b, kr_lite_node *node)
{
    enum { SEED, SECOND_SEED };
    uint64_t first = kr_flat_int(node->op->options, SEED, KR_I64, 0);
    uint64_t second = kr_flat_int(node->op->options, SECOND_SEED, KR_I64, 0);
    int seed = !second && first <= INT32_MAX ? (int)first
                                             : (int)(kr_hash_int(first, second) % INT32_MAX) + 1;
    return kr_random(b, node->row->variant, kr_lite_sizes(node, 0), seed);
}

const kr_lite_op kr_lite_generators_ops[] = {
    KR_LITE_OP(FILL, import_fill, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(ONE_HOT, import_one_hot, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(RANDOM_STANDARD_NORMAL, import_random, KR_OP_RANDOM_NORMAL),
    KR_LITE_OP(RANDOM_UNIFORM, import_random, KR_OP_RANDOM_UNIFORM),
    KR_LITE_OP(RANGE, import_range),
    KR_LITE_OP(ZEROS_LIKE, import_zeros_like),
    {0},
};
