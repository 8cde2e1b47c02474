#include "ir/fold.h"

#include "ir/build.h"
#include "ir/encoding.h"

/* A result may be this large, or as large as its operands; any larger, it stays an op. */
enum { FOLD_BUDGET = 4 << 20 };

/* Up to this size, a constant is computed at once and a broadcast is stored whole. */
enum { SMALL_SIZE = 1024 };

/* A broadcast of a constant is not worth storing, but what is computed from it may be. */
static const kr_constant *operand_constant(kr_arena *arena, const kr_value *value)
{
    const kr_node *broadcast = kr_producer_if(value, KR_OP_BROADCAST);
    const kr_constant *c = kr_constant_of(broadcast ? broadcast->inputs[0] : value);
    if (!broadcast || !c)
        return c;
    bool affordable = kr_shape_is_static(value->shape) &&
                      kr_static_count(value->shape) * kr_dtype_size(value->dtype) <= FOLD_BUDGET;
    return affordable ? kr_constant_broadcast(arena, c, value->shape) : NULL;
}

/* A size that only running the node reveals counts as 1. */
static int64_t result_size(const kr_node *node)
{
    const kr_value *result = node->outputs;
    int64_t size = kr_dtype_size(result->dtype);
    for (int axis = 0; axis < kr_rank(result); axis++)
        size *= kr_is_static(kr_size(result, axis)) ? kr_size(result, axis) : 1;
    return size;
}

static bool within_budget(const kr_node *node, const kr_constant *const *operands)
{
    int64_t size = result_size(node), allowance = 0;
    if (node->op == KR_OP_BROADCAST || node->op == KR_OP_TILE)
        return size <= SMALL_SIZE;
    /* Widening floats is how they are computed with. Widening integers undoes a quantization,
     * unless the result remembers them. */
    if ((node->op == KR_OP_CAST && kr_is_float(operands[0]->dtype)) || node->op == KR_OP_DEQUANTIZE)
        return true;
    for (int i = 0; i < node->input_count && allowance < size; i++)
        allowance += kr_constant_size(operands[i]);
    return size <= kr_max64(FOLD_BUDGET, allowance);
}

/* How many elements go into each one of the result, where that is not plain from the sizes. */
static double terms_of(const kr_node *node)
{
    if (!node->input_count)
        return 1;
    const kr_value *x = node->inputs[0];
    double terms = 1;
    switch (node->op) {
    case KR_OP_DENSE: return (double)kr_size(x, -1);
    case KR_OP_MATMUL: return (double)kr_size(x, node->attrs.matmul.transpose_lhs ? -2 : -1);
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE:
        return (double)kr_static_count(
            kr_shape_with(node->inputs[1]->shape, node->attrs.conv.out_axis, 1));
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
        for (int i = 0; i < kr_rank(x) - 2; i++)
            terms *= (double)node->attrs.window.size[i];
        return terms;
    case KR_OP_NMS: return (double)kr_static_count(x->shape) * (double)kr_static_count(x->shape);
    default: return terms;
    }
}

/* Counts a node against what the whole module may spend on folding, if that has room for it. The
 * unit is the time to move a byte. */
static bool spend_on(kr_module *module, const kr_node *node, const kr_constant *const *operands)
{
    enum { ALLOWANCE_SHARE = 8, TERMS_PER_MOVE = 16, NEGLIGIBLE_COST = 16 << 10 };
    double cost = (double)result_size(node) * (1 + terms_of(node) / TERMS_PER_MOVE);
    for (int i = 0; i < node->input_count && node->op != KR_OP_GATHER; i++)
        cost += (double)kr_constant_size(operands[i]);
    if (cost <= NEGLIGIBLE_COST)
        return true;
    if (module->folding_cost + cost > (double)kr_allowance(module->ctx) / ALLOWANCE_SHARE)
        return false;
    module->folding_cost += cost;
    return true;
}

static kr_values fold_constants(kr_builder *b, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->node->op != KR_OP_CONSTANT &&
            node->inputs[i]->node->op != KR_OP_BROADCAST)
            return KR_NO_VALUES;
    const kr_constant **operands = KR_NEW(b->arena, const kr_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        operands[i] = operand_constant(b->arena, node->inputs[i]);
        if (!operands[i])
            return KR_NO_VALUES;
    }
    if (kr_reads_symbols(node) || !within_budget(node, operands))
        return KR_NO_VALUES;

    const kr_family *family = kr_ops[node->op].family;
    const kr_constant *results[KR_MAX_OUTPUTS] = {0};
    if (family->defer)
        results[0] = family->defer(b->arena, node, operands);
    if (results[0] && kr_constant_size(results[0]) <= SMALL_SIZE &&
        results[0]->kind != KR_CONSTANT_DECODED && !kr_constant_before_cast(results[0]))
        results[0] = kr_constant_dense(b->arena, results[0]);
    if (!results[0]) {
        if (!spend_on(b->module, node, operands))
            return KR_NO_VALUES;
        b->module->evaluate(b->arena, node, operands, results);
    }

    kr_values values = {node->output_count, KR_NEW(b->arena, kr_value *, node->output_count)};
    for (int i = 0; i < values.count; i++)
        values.items[i] = kr_constant_value(b, results[i]);
    return values;
}

/* An empty result needs no operand: it is a constant, reshaped if some size is symbolic. */
static kr_value *fold_empty(kr_builder *b, const kr_node *node)
{
    const kr_value *result = node->outputs;
    if (kr_shape_is_static(result->shape))
        return kr_empty(b, result->dtype, result->shape);
    bool is_folded = node->op == KR_OP_RESHAPE && kr_constant_of(node->inputs[0]);
    if (is_folded || node->op == KR_OP_NONZERO) /* which must run to reveal its size */
        return NULL;
    return kr_reshape(b, kr_empty(b, result->dtype, KR_SHAPE(0)), result->shape);
}

static kr_value *fold_to_one(kr_builder *b, const kr_node *node)
{
    if (kr_shape_is_empty(node->outputs->shape))
        return fold_empty(b, node);
    const kr_family *family = kr_ops[node->op].family;
    kr_value *simpler = family->fold ? family->fold(b, node) : NULL;
    return simpler ? simpler : kr_fold_symbolic(b, node);
}

kr_values kr_fold(kr_builder *b, const kr_node *node)
{
    if (node->op == KR_OP_CONSTANT)
        return KR_NO_VALUES;
    kr_value *value = node->output_count == 1 ? fold_to_one(b, node) : NULL;
    if (value)
        return (kr_values){1, KR_COPY(b->arena, kr_value *, (const void *)&value, 1)};
    return fold_constants(b, node);
}
