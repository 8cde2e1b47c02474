/* The lowerings that only OpenVINO needs. */
#include <math.h>

#include "passes/legalize/lowering.h"
#include "targets/openvino/openvino.h"

/* Box and Muller's method. */
static kr_value *normal_from_uniform(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_dim count = node->attrs.random.count;
    kr_value *pairs =
        kr_random(b, KR_OP_RANDOM_UNIFORM, KR_SHAPE(2, count), node->attrs.random.seed);
    kr_value *share = kr_scalar_binary(b, KR_OP_SUB, 1, kr_slice_axis(b, pairs, 0, 0, 1, 1));
    kr_value *radius = kr_unary(b, KR_OP_SQRT, kr_scale(b, kr_unary(b, KR_OP_LOG, share), -2));
    kr_value *angle = kr_scale(b, kr_slice_axis(b, pairs, 0, 1, 1, 1), 2 * M_PI);
    return kr_reshape(b, kr_mul(b, radius, kr_unary(b, KR_OP_COS, angle)), KR_SHAPE(count));
}

const kr_lowering kr_ov_lowerings[] = {
    KR_LOWERING("draw from a normal distribution", KR_OP_RANDOM_NORMAL, KR_LACKS_OP,
                normal_from_uniform),
    {0},
};
