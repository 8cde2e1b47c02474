/* float16 rounds integers from 2048 on, such as tokens. So those that come straight from an input
 * stay int32 until an embedding looks them up, or a comparison has made them small.
 *
 * LiteRT's later GPU accelerator has these few ops for int32. The delegate leaves them to the CPU,
 * and as they come before all else, the rest of the model is still one partition. */
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"

enum { SEARCH_BUDGET = 64 }; /* values looked at */

bool kr_may_prepare_input(kr_op op)
{
    return op == KR_OP_RESHAPE || op == KR_OP_SLICE || op == KR_OP_ADD || op == KR_OP_SUB ||
           op == KR_OP_MUL || op == KR_OP_MIN || op == KR_OP_MAX;
}

static bool comes_from_inputs(const kr_node *node, int *budget)
{
    if (!kr_dtype_in(node->outputs->dtype, KR_INDICES) || --*budget < 0)
        return false;
    if (node->op == KR_OP_PARAMETER)
        return true;
    if (node->op != KR_OP_CAST &&
        !(kr_may_prepare_input(node->op) && node->outputs->dtype == KR_I32))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = node->inputs[i];
        bool is_number = i == 1 && kr_constant_of(x) && kr_shape_is_all(x->shape, 1);
        if (!is_number && !comes_from_inputs(x->node, budget))
            return false;
    }
    return true;
}

bool kr_prepares_input(const kr_node *node)
{
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == KR_OP_RETURN)
            return false;
    return comes_from_inputs(node, &(int){SEARCH_BUDGET});
}

/* If the node is select(i < 0, i + extent, i), by which an index counts from the end: i. */
static kr_value *unwrapped(kr_builder *b, const kr_node *node, double *extent)
{
    if (node->op != KR_OP_SELECT)
        return NULL;
    const kr_node *test = kr_producer_if(node->inputs[0], KR_OP_LESS);
    const kr_node *sum = kr_producer_if(node->inputs[1], KR_OP_ADD);
    kr_value *i = node->inputs[2];
    return test && sum && test->inputs[0] == i && kr_is_splat(b, test->inputs[1], 0) &&
                   sum->inputs[0] == i && kr_scalar_operand(b, sum, extent)
               ? i
               : NULL;
}

static kr_value *prepared(kr_builder *b, kr_value *x, int steps_left)
{
    const kr_node *node = x->node;
    double number = 0;
    if (!kr_dtype_in(x->dtype, KR_INDICES) || steps_left == 0)
        return NULL;
    if (node->op == KR_OP_PARAMETER)
        return kr_cast(b, x, KR_I32);
    kr_value *index = unwrapped(b, node, &number);
    bool is_simple =
        node->op == KR_OP_CAST || (kr_may_prepare_input(node->op) && node->op != KR_OP_MUL &&
                                   (node->input_count == 1 || kr_scalar_operand(b, node, &number)));
    kr_value *y = (index || is_simple) && number >= INT32_MIN && number <= INT32_MAX
                      ? prepared(b, index ? index : node->inputs[0], steps_left - 1)
                      : NULL;
    if (!y || node->op == KR_OP_CAST)
        return y;
    if (index)
        return kr_sub(b, y, kr_scale(b, kr_clamp(b, y, -1, 0), number));
    return node->input_count == 1 ? kr_reapply(b, node, y)
                                  : kr_binary_scalar(b, node->op, y, number);
}

kr_value *kr_prepared_input(kr_builder *b, kr_value *x)
{
    enum { MOST_STEPS = 8 };
    bool is_ready = x->dtype == KR_I32 && comes_from_inputs(x->node, &(int){SEARCH_BUDGET});
    return is_ready ? x : prepared(b, x, MOST_STEPS);
}
