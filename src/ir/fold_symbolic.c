#include "ir/build.h"
#include "ir/fold.h"

/* Sums and products are folded only below this, where no integer type has to wrap. */
#define MAX_OPERAND ((int64_t)1 << 30)

static bool is_huge(kr_dim dim)
{
    return kr_is_static(dim) && (dim > MAX_OPERAND || dim < -MAX_OPERAND);
}

static bool compare(kr_dims *dims, kr_op op, kr_dim a, kr_dim b, kr_dim *result)
{
    if (op == KR_OP_EQUAL || op == KR_OP_NOT_EQUAL) {
        *result = (a == b) == (op == KR_OP_EQUAL);
        return a == b || kr_dim_differ(dims, a, b);
    }
    kr_dim limit = op == KR_OP_LESS ? kr_dim_sub(dims, b, 1) : b;
    *result = kr_dim_at_most(dims, a, limit);
    return *result || kr_dim_at_most(dims, kr_dim_add(dims, limit, 1), a);
}

/* Returns false if the result is neither a dimension nor a known truth value. */
static bool combine(kr_dims *dims, kr_op op, kr_dim a, kr_dim b, kr_dim *result)
{
    if (op == KR_OP_MIN || op == KR_OP_MAX) {
        *result = (op == KR_OP_MIN ? kr_dim_min : kr_dim_max)(dims, a, b);
        return kr_is_static(*result) || *result == a || *result == b || !(is_huge(a) || is_huge(b));
    }
    if (is_huge(a) || is_huge(b))
        return false;
    /* Truncating and flooring agree while nothing is negative. */
    bool floors = kr_dim_range(dims, a).low >= 0 && kr_dim_range(dims, b).low >= 0;
    switch (op) {
    case KR_OP_ADD: *result = kr_dim_add(dims, a, b); return true;
    case KR_OP_SUB: *result = kr_dim_sub(dims, a, b); return true;
    case KR_OP_MUL: *result = kr_dim_mul(dims, a, b); return true;
    case KR_OP_NEG: *result = kr_dim_sub(dims, 0, a); return true;
    case KR_OP_ABS: *result = kr_dim_max(dims, a, kr_dim_sub(dims, 0, a)); return true;
    case KR_OP_DIV:
    case KR_OP_REM:
    case KR_OP_MOD:
        if (b == 0 || (op != KR_OP_MOD && !floors))
            return false;
        *result = (op == KR_OP_DIV ? kr_dim_floor_div : kr_dim_mod)(dims, a, b);
        return true;
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL: return compare(dims, op, a, b, result);
    default: return false;
    }
}

/* A target works out each distinct expression by itself, which for a list of indices costs far more
 * than one op on the whole list. */
static bool is_worth_following(const kr_builder *b, const kr_dim *elements, int64_t count)
{
    int distinct = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t first = 0;
        while (elements[first] != elements[i])
            first++;
        distinct += first == i && !kr_is_static(elements[i]);
    }
    return distinct <= (b->module->is_lowered ? 1 : KR_MAX_RANK);
}

static kr_value *fold_elementwise(kr_builder *b, const kr_node *node,
                                  const kr_constant *const *operands)
{
    const kr_value *result = node->outputs;
    const int64_t *sides[2];
    for (int side = 0; side < 2; side++) {
        const kr_constant *operand = operands[side % node->input_count];
        sides[side] =
            kr_constant_ints(b->arena, kr_constant_broadcast(b->arena, operand, result->shape));
    }
    kr_dim elements[KR_MAX_DIM_ELEMENTS];
    int64_t count = kr_static_count(result->shape);
    for (int64_t i = 0; i < count; i++)
        if (!combine(b->dims, node->op, sides[0][i], sides[1][i], &elements[i]))
            return NULL;
    if (!is_worth_following(b, elements, count))
        return NULL;
    return kr_dims_value(b, result->dtype, result->shape, elements);
}

static kr_value *fold_reduction(kr_builder *b, const kr_node *node, kr_op op,
                                const kr_constant *operand)
{
    if (kr_static_count(node->outputs->shape) != 1)
        return NULL;
    const int64_t *elements = kr_constant_ints(b->arena, operand);
    kr_dim total = elements[0];
    for (int64_t i = 1; i < kr_static_count(operand->shape); i++)
        if (!combine(b->dims, op, total, elements[i], &total))
            return NULL;
    return kr_dims_value(b, node->outputs->dtype, node->outputs->shape, &total);
}

static kr_value *fold_cast(kr_builder *b, kr_dtype dtype, const kr_constant *operand)
{
    if (!kr_dtype_in(dtype, KR_INDICES))
        return NULL;
    kr_dim elements[KR_MAX_DIM_ELEMENTS];
    kr_constant_read(b->ctx, operand, elements);
    for (int64_t i = 0; i < kr_static_count(operand->shape); i++)
        if (dtype == KR_I32 && kr_is_static(elements[i]))
            elements[i] = (int32_t)elements[i];
    return kr_dims_value(b, dtype, operand->shape, elements);
}

kr_value *kr_fold_symbolic(kr_builder *b, const kr_node *node)
{
    const kr_value *result = node->outputs;
    bool symbolic = false;
    for (int i = 0; i < node->input_count; i++)
        symbolic |= node->inputs[i]->node->op == KR_OP_DIMS;
    if (!symbolic || kr_reads_symbols(node) || !kr_shape_is_static(result->shape) ||
        kr_static_count(result->shape) > KR_MAX_DIM_ELEMENTS)
        return NULL;

    const kr_constant **operands = KR_NEW(b->arena, const kr_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *input = node->inputs[i];
        operands[i] =
            kr_is_data_operand(node->op, i) ? kr_dim_elements(b, input) : kr_constant_of(input);
        if (!operands[i])
            return NULL;
    }

    /* A handle moves like any other int64. */
    if (kr_op_is(node->op, KR_MOVES_DATA)) {
        const kr_constant *moved;
        b->module->evaluate(b->arena, node, operands, &moved);
        return kr_dims_value(b, result->dtype, result->shape, kr_constant_ints(b->arena, moved));
    }
    switch (node->op) {
    case KR_OP_CAST: return fold_cast(b, result->dtype, operands[0]);
    case KR_OP_REDUCE_SUM: return fold_reduction(b, node, KR_OP_ADD, operands[0]);
    case KR_OP_REDUCE_PROD: return fold_reduction(b, node, KR_OP_MUL, operands[0]);
    case KR_OP_REDUCE_MIN: return fold_reduction(b, node, KR_OP_MIN, operands[0]);
    case KR_OP_REDUCE_MAX: return fold_reduction(b, node, KR_OP_MAX, operands[0]);
    default: return kr_op_is(node->op, KR_ELEMENTWISE) ? fold_elementwise(b, node, operands) : NULL;
    }
}
