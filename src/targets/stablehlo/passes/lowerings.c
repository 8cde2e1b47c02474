/* The lowerings that only StableHLO needs. */
#include "targets/stablehlo/stablehlo.h"

/* The least index that holds the extreme. As when scanning for a better element, a NaN wins in
 * first place, and loses anywhere else. */
static kr_value *find_least_index(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    int axis = node->attrs.axis;
    kr_axes axes = KR_AXIS(axis);
    bool is_max = node->op == KR_OP_ARG_MAX;
    kr_value *places = kr_along_axis(b, kr_iota(b, kr_size(x, axis)), axis, kr_rank(x));
    if (kr_is_float(x->dtype)) {
        double best = is_max ? kr_dtype_highest(x->dtype) : kr_dtype_lowest(x->dtype);
        kr_value *winner = kr_scalar(b, x->dtype, best), *loser = kr_scalar(b, x->dtype, -best);
        kr_value *stand_in =
            kr_select(b, kr_binary_scalar(b, KR_OP_EQUAL, places, 0), winner, loser);
        x = kr_select(b, kr_binary(b, KR_OP_NOT_EQUAL, x, x), stand_in, x);
    }
    kr_value *extreme = kr_reduce(b, is_max ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MIN, x, axes);
    kr_value *holds = kr_binary(b, KR_OP_EQUAL, x, extreme);
    places = kr_select(b, holds, places, kr_scalar(b, KR_I32, INT32_MAX));
    return kr_reduce(b, KR_OP_REDUCE_MIN, places, axes);
}

const kr_lowering kr_hlo_lowerings[] = {
    KR_LOWERING("find the least element", KR_OP_ARG_MIN, KR_LACKS_OP, find_least_index),
    KR_LOWERING("find the greatest element", KR_OP_ARG_MAX, KR_LACKS_OP, find_least_index),
    {0},
};
