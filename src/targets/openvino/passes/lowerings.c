/* The lowerings that only OpenVINO needs. */
#include <math.h>

#include "passes/legalize/windows.h"
#include "targets/openvino/openvino.h"

static kr_value *to_channels_first(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ov_channels_last)
        return NULL;
    kr_window window = node->attrs.window;
    int last = kr_rank(node->outputs) - 1;
    window.channels_last = false;
    kr_value *x = kr_move_axis(b, node->inputs[0], last, 1);
    return kr_move_axis(b, kr_rewindow(b, node, x, window), 1, last);
}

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
    KR_LOWERING("put the channels first", KR_ANY_OP, KR_LACKS_FORM, to_channels_first),
    {0},
};
