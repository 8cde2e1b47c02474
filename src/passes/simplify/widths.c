/* Integers that were widened to int64 only because the source has no other type for them. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 5 };

/* The integers that a cast widened to this int64, if int32 holds them; else NULL. */
static kr_value *before_widening(const kr_value *x)
{
    const kr_node *cast = kr_producer_if(x, KR_OP_CAST);
    bool matches = cast && x->dtype == KR_I64 && kr_dtype_holds(KR_I32, cast->inputs[0]->dtype);
    return matches ? cast->inputs[0] : NULL;
}

/* Whether the low half of the result depends only on the low halves of the operands. */
static bool keeps_halves_apart(const kr_node *node)
{
    return node->op == KR_OP_ADD || node->op == KR_OP_SELECT || node->op == KR_OP_RESHAPE ||
           node->op == KR_OP_TRANSPOSE;
}

/* Whether all of an int64's low half comes from constants and widened integers, which it counts. */
static bool has_narrow_sources(const kr_value *x, int depth, int *widened)
{
    const kr_node *node = x->node;
    *widened += before_widening(x) != NULL;
    if (before_widening(x) || kr_constant_of(x))
        return true;
    if (depth == MAX_DEPTH || !keeps_halves_apart(node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) &&
            !has_narrow_sources(node->inputs[i], depth + 1, widened))
            return false;
    return true;
}

static kr_value *low_half(kr_builder *b, kr_value *x)
{
    const kr_node *node = x->node;
    if (before_widening(x) || kr_constant_of(x))
        return kr_cast(b, kr_constant_of(x) ? x : node->inputs[0], KR_I32);
    kr_values operands = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < operands.count; i++)
        if (kr_is_data_operand(node->op, i))
            operands.items[i] = low_half(b, operands.items[i]);
    return kr_build(b, node->op, operands, &node->attrs);
}

/* gather(x, f(int64(i))) = gather(x, f(i)): indices are in range, so their high half is 0. */
static kr_value *narrow_indices(kr_builder *b, const kr_node *node)
{
    kr_value *indices = node->inputs[1];
    int widened = 0;
    if (indices->dtype != KR_I64 || !has_narrow_sources(indices, 0, &widened) || !widened)
        return NULL;
    return kr_build(b, node->op, KR_VALUES(node->inputs[0], low_half(b, indices)), &node->attrs);
}

/* int64(i) < c = i < c for a number that int32 holds, and likewise the other comparisons. */
static kr_value *narrow_comparison(kr_builder *b, const kr_node *node)
{
    kr_value *narrow = before_widening(node->inputs[0]);
    double number;
    if (!narrow || !kr_scalar_operand(b, node, &number) || number < INT32_MIN || number > INT32_MAX)
        return NULL;
    return kr_binary_scalar(b, node->op, kr_cast(b, narrow, KR_I32), number);
}

/* cast(int64(i)) = cast(i) */
static kr_value *skip_widening(kr_builder *b, const kr_node *node)
{
    kr_value *narrow = before_widening(node->inputs[0]);
    return narrow ? kr_cast(b, narrow, node->outputs->dtype) : NULL;
}

const kr_rule kr_width_rules[] = {
    KR_RULE(KR_OP_GATHER, narrow_indices),   KR_RULE(KR_OP_GATHER_ND, narrow_indices),
    KR_RULE(KR_OP_LESS, narrow_comparison),  KR_RULE(KR_OP_LESS_EQUAL, narrow_comparison),
    KR_RULE(KR_OP_EQUAL, narrow_comparison), KR_RULE(KR_OP_NOT_EQUAL, narrow_comparison),
    KR_RULE(KR_OP_CAST, skip_widening),      {0},
};
