/* Random numbers. The ops make a vector, which is then reshaped. */
#include "ir/ops/rules.h"

static void infer_random(kr_dims *dims, kr_node *node)
{
    (void)dims;
    node->outputs->dtype = KR_F32;
    node->outputs->shape = KR_SHAPE(node->attrs.random.count);
}

const kr_family kr_family_random = {
    .fields = KR_FIELDS(KR_FIELD("count", DIM, random.count), KR_FIELD("seed", INT, random.seed)),
    .infer = infer_random,
};

kr_value *kr_random(kr_builder *b, kr_op op, kr_shape shape, int seed)
{
    kr_shape_check(b->dims, shape);
    if (kr_shape_is_empty(shape))
        return kr_full(b, KR_F32, shape, 0);
    kr_attrs attrs = {.random = {kr_shape_count(b->dims, shape), seed}};
    return kr_reshape(b, kr_build(b, op, KR_NO_VALUES, &attrs), shape);
}
