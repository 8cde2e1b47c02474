/* XNNPACK's sin and cos (seen in LiteRT 2.4.1) subtract multiples of 2 pi in float32. They lose
 * digits from 4e5 on, or with fused multiply-adds from 1e7, and give -647 for a Unix time. */
#include "ir/schedule.h"
#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/litert/litert.h"
#include "targets/litert/workarounds/workarounds.h"

enum {
    MAX_ANGLE = 1 << 18,
    MAX_SMALL = 1
        << 10, /* elements, for which the builtin kernel takes about as long as a branch */
    SEARCH_BUDGET = 256,
};

/* Whether a large input, size or position can reach the value as it is, or through the given number
 * of layers. Any more, and two runtimes round it by over a turn before it gets that large. */
static bool may_be_large(const kr_value *x, int layers, int *budget)
{
    const kr_node *node = x->node;
    if (--*budget < 0 || !kr_is_float(x->dtype) || node->op == KR_OP_PARAMETER ||
        node->op == KR_OP_IF || node->op == KR_OP_WHILE)
        return true;
    layers -= kr_is_layer(node) || node->op == KR_OP_MATMUL;
    bool is_bounded = node->op == KR_OP_SIN || node->op == KR_OP_COS || node->op == KR_OP_TANH ||
                      node->op == KR_OP_SIGMOID || node->op == KR_OP_SOFTMAX;
    if (layers < 0 || is_bounded)
        return false;
    bool is_residual = node->op == KR_OP_ADD && !kr_constant_of(node->inputs[1]);
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) &&
            may_be_large(node->inputs[i], is_residual ? 0 : layers, budget))
            return true;
    return false;
}

static kr_value *on_builtin_kernel(kr_builder *b, kr_op op, kr_value *x)
{
    return kr_reshape(b, kr_unary(b, op, kr_with_rank(b, x, KR_LITERT_HIDDEN_RANK)), x->shape);
}

static bool may_be_large_angle(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    return !node->arithmetic && kr_rank(x) < KR_LITERT_HIDDEN_RANK &&
           may_be_large(x, 1, &(int){SEARCH_BUDGET}) &&
           kr_magnitude(kr_real_bounds(b, x)) > MAX_ANGLE;
}

static kr_value *hide_angles_from_xnnpack(kr_builder *b, const kr_node *node)
{
    return may_be_large_angle(b, node) ? on_builtin_kernel(b, node->op, node->inputs[0]) : NULL;
}

/* The builtin kernel is ten times slower, so a large tensor goes there only if it must. */
static kr_value *branch_on_size_of_angles(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (kr_dim_at_most(b->dims, kr_shape_count(b->dims, x->shape), MAX_SMALL) ||
        !may_be_large_angle(b, node))
        return NULL;
    kr_value *peak = kr_unary(b, KR_OP_ABS, x);
    peak = kr_reduce(b, KR_OP_REDUCE_MAX, peak, kr_axes_between(0, kr_rank(x)));
    peak = kr_reshape(b, peak, KR_SCALAR);
    kr_node *branch = kr_begin_if(b, kr_binary_scalar(b, KR_OP_LESS_EQUAL, peak, MAX_ANGLE));
    kr_builder fast = kr_region(b, branch, KR_THEN), exact = kr_region(b, branch, KR_ELSE);
    kr_return(&fast, KR_VALUES(kr_unary(&fast, node->op, x)));
    kr_return(&exact, KR_VALUES(on_builtin_kernel(&exact, node->op, x)));
    return kr_end_if(b, branch).items[0];
}

static const kr_rule branching[] = {
    KR_RULE(KR_OP_SIN, branch_on_size_of_angles),
    KR_RULE(KR_OP_COS, branch_on_size_of_angles),
    {0},
};

static const kr_rule hiding[] = {
    KR_RULE(KR_OP_SIN, hide_angles_from_xnnpack),
    KR_RULE(KR_OP_COS, hide_angles_from_xnnpack),
    {0},
};

static bool can_branch(const kr_compilation *c)
{
    static const kr_op needed[] = {KR_OP_ABS, KR_OP_REDUCE_MAX, KR_OP_LESS_EQUAL, KR_OP_IF};
    for (int i = 0; i < KR_COUNT_OF(needed); i++)
        if (!kr_target_has(c->target, needed[i], KR_F32))
            return false;
    return c->target->max_rank == kr_target_litert.max_rank;
}

static bool has_sines(const kr_compilation *c)
{
    return !c->problems.count && kr_rank_limit(c->target, KR_OP_SIN) >= KR_LITERT_HIDDEN_RANK &&
           (kr_has_op(c->module->main, KR_OP_SIN) || kr_has_op(c->module->main, KR_OP_COS));
}

static void avoid_large_angles(kr_compilation *c)
{
    kr_run_rules_once(c, "take the sine of a large number");
}

const kr_pass kr_pass_large_angles = {
    .name = "large-angles",
    .summary = "leaves the sines of large numbers to the builtin kernels",
    .target = &kr_target_litert,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "the target must accept what it adds"},
                      {KR_AFTER, &kr_pass_join_quantized, "it settles which kernels are integer"}),
    .condition = "the model has sines or cosines, and the device no limit on ranks",
    .applies = has_sines,
    .run = avoid_large_angles,
    .rules = KR_RULE_GROUPS({branching, KR_OPTIONAL_RULE, can_branch}, {hiding, KR_WORKAROUND}),
};
