/* scaled_dot_product_attention. */
#include "formulas/attention.h"

#include <math.h>

#include "import/pytorch/ops/shared.h"

/* All the axes before the heads become one. `batch` is their shape in the result. */
static kr_value *with_one_batch(kr_builder *b, kr_value *x, kr_shape batch, bool may_be_unit)
{
    x = kr_with_rank(b, x, batch.rank + 3);
    kr_require_rank(b->dims, x, "each operand", batch.rank + 3);
    bool stays = may_be_unit &&
                 (batch.rank == 1 || kr_shape_is_all(kr_shape_between(x->shape, 0, batch.rank), 1));
    if (!stays)
        x = kr_broadcast(
            b, x, kr_shape_join(b->ctx, batch, kr_shape_between(x->shape, batch.rank, kr_rank(x))));
    return kr_merge_axes(b, x, 0, batch.rank);
}

/* A query that may see no key gives zeros. */
static void read_masks(kr_builder *b, kr_aten_node *node, kr_attention *a, kr_shape batch)
{
    kr_value *mask = kr_aten_optional(node, "attn_mask");
    if (mask)
        *(mask->dtype == KR_BOOL ? &a->visible : &a->bias) = with_one_batch(b, mask, batch, true);
    if (kr_aten_flag(node, "is_causal"))
        kr_restrict_to_window(b, a, kr_query_positions(b, a), -1, 0);
    if (mask)
        a->sighted =
            kr_reduce(b, KR_OP_REDUCE_MAX, kr_reachable_keys(b, *a, -INFINITY), KR_AXIS(3));
    if (a->sighted && kr_is_splat(b, a->sighted, 1))
        a->sighted = NULL;
}

static void import_attention(kr_builder *b, kr_aten_node *node)
{
    if (kr_aten_real(node, "dropout_p", 0) != 0)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it drops weights at random\n" KR_EVAL_ADVICE ", and give it a dropout_p of 0");
    kr_aten_named(node, "enable_gqa"); /* the shapes tell */
    kr_value *operands[3];
    kr_shape batch = KR_SCALAR;
    int rank = 0;
    for (int i = 0; i < 3; i++) {
        operands[i] = kr_aten_operand(node, i);
        kr_require_least_rank(b, operands[i], 2);
        rank = (int)kr_max64(rank, kr_rank(operands[i]));
        batch = kr_shape_broadcast(
            b->dims, batch, kr_shape_between(operands[i]->shape, 0, kr_rank(operands[i]) - 3));
    }
    for (int i = 0; i < 3; i++)
        operands[i] = with_one_batch(b, operands[i], batch, false);
    kr_attention a = {operands[0], operands[1], operands[2]};
    if (kr_size(a.query, KR_HEAD_AXIS) == 1)
        a.query = kr_broadcast(
            b, a.query, kr_shape_with(a.query->shape, KR_HEAD_AXIS, kr_size(a.key, KR_HEAD_AXIS)));

    kr_value *scale = kr_aten_optional(node, "scale");
    if (scale && (!kr_splat_of(b, scale, &a.scale) || a.scale == 0)) {
        a.query = kr_mul(b, a.query, kr_cast(b, scale, a.query->dtype));
        a.scale = 1;
    }
    read_masks(b, node, &a, batch);
    kr_value *y =
        kr_split_axis(b, kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED], 0, batch);
    kr_aten_set(node, rank == 2 ? kr_squeeze(b, y, KR_AXIS(0)) : y);
}

const kr_aten_op kr_aten_attention_ops[] = {
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", import_attention,
     .limits = "dropout"},
    {0},
};
