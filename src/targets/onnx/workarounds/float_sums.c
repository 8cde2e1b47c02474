/* ONNX Runtime (seen in 1.32) adds along the last axis in lanes, and along any other in one running
 * total. A sum that a new layout has moved off the last axis must not drift more than it did. */
#include "passes/legalize/reductions.h"
#include "targets/onnx/onnx.h"

static kr_value *stage_outer_sum(kr_builder *b, const kr_node *sum)
{
    bool is_outer = !kr_has_axis(sum->attrs.axes, kr_rank(sum->outputs) - 1);
    return is_outer && kr_is_long_sum(b, sum) ? kr_stage_sum(b, sum) : NULL;
}

const kr_rule kr_onnx_sum_rules[] = {
    KR_RULE(KR_OP_REDUCE_SUM, stage_outer_sum),
    KR_RULE(KR_OP_REDUCE_MEAN, stage_outer_sum),
    {0},
};
