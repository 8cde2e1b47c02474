/* Searches for an extreme, which TensorFlow (seen in 2.22) starts from a finite number. */
#include <float.h>
#include <math.h>

#include "passes/legalize/forms.h"
#include "passes/legalize/reductions.h"
#include "passes/simplify/match.h"
#include "targets/saved_model/saved_model.h"

static const char starts_finite[] = "it does not tell infinity from the greatest finite number";

/* Whether the greatest finite number can be more than an accident of rounding. */
static bool may_hold_limits(const kr_value *x)
{
    const kr_node *node = x->node;
    if (kr_is_layer(node) || node->op == KR_OP_MATMUL || node->op == KR_OP_SOFTMAX ||
        node->op == KR_OP_SIGMOID || node->op == KR_OP_DEQUANTIZE)
        return false;
    if (node->op == KR_OP_CAST)
        return kr_is_float(node->inputs[0]->dtype);
    bool rearranges = node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE ||
                      node->op == KR_OP_SLICE || node->op == KR_OP_RESIZE;
    return !rearranges || may_hold_limits(node->inputs[0]);
}

/* ArgMax starts from -FLT_MAX at index 0, so it gives 0 for [-infinity, -FLT_MAX]. Masks use both
 * numbers. */
const char *kr_tf_check_arg_reduce(kr_builder *b, const kr_node *node)
{
    (void)b;
    const kr_value *x = node->inputs[0];
    return kr_is_float(x->dtype) && may_hold_limits(x) ? starts_finite : NULL;
}

static kr_value *find_by_comparing(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return kr_first_holder(b, node, KR_I32);
}

static double segment_start(const kr_node *scatter)
{
    double identity = kr_scatter_identity(scatter->attrs.scatter, scatter->outputs->dtype);
    return isinf(identity) && scatter->outputs->dtype == KR_F32 ? copysign(FLT_MAX, identity)
                                                                : identity;
}

/* UnsortedSegmentMax gives -FLT_MAX for a row that has nothing greater, and Min likewise. */
const char *kr_tf_check_scatter(kr_builder *b, const kr_node *node)
{
    if (!kr_check_scatter_from(b, node, segment_start(node)))
        return NULL;
    const char *objection = kr_check_segment_scatter(b, node);
    return objection ? objection : starts_finite;
}

/* Counts the updates that beat infinity, and keeps infinity where there are none. */
static kr_value *restore_infinite_rows(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != starts_finite)
        return NULL;
    kr_value *rows = node->inputs[1], *updates = node->inputs[2];
    kr_shape shape = node->outputs->shape;
    kr_scatter_mode mode = node->attrs.scatter;
    kr_value *infinity = kr_scalar(b, KR_F32, kr_scatter_identity(mode, KR_F32));
    kr_value *finite =
        kr_scatter_nd(b, kr_full(b, KR_F32, shape, segment_start(node)), rows, updates, mode);
    kr_value *beats = kr_cast(b, kr_binary(b, KR_OP_NOT_EQUAL, updates, infinity), KR_F32);
    kr_value *counts = kr_scatter_nd(b, kr_full(b, KR_F32, shape, 0), rows, beats, KR_SCATTER_ADD);
    return kr_select(b, kr_binary_scalar(b, KR_OP_NOT_EQUAL, counts, 0), finite, infinity);
}

static const char reason[] = "tell infinity from the greatest finite number";

const kr_lowering kr_tf_limit_lowerings[] = {
    KR_LOWERING(reason, KR_OP_ARG_MIN, KR_LACKS_FORM, find_by_comparing),
    KR_LOWERING(reason, KR_OP_ARG_MAX, KR_LACKS_FORM, find_by_comparing),
    KR_LOWERING(reason, KR_OP_SCATTER_ND, KR_LACKS_FORM, restore_infinite_rows),
    {0},
};
