#include "passes/decoder/cache.h"

#include <string.h>

static bool is_output(const kr_value *value)
{
    KR_FOR_USES (use, value)
        if (use->user->op == KR_OP_RETURN && !use->user->graph->owner)
            return true;
    return false;
}

/* Whether the node writes its last operand into its first, or after it. */
static bool writes(const kr_node *node)
{
    return (node->op == KR_OP_CONCAT && node->input_count == 2) || node->op == KR_OP_UPDATE_SLICE ||
           (node->op == KR_OP_SCATTER_ND && node->attrs.scatter == KR_SCATTER_REPLACE) ||
           (node->op == KR_OP_COMPOSITE &&
            node->attrs.composite.kind == KR_COMPOSITE_SCATTER_ELEMENTS);
}

/* A selection may clear what lies beyond the past. */
static kr_value *before_moves(const kr_value *value)
{
    for (kr_op op; (op = value->node->op) == KR_OP_RESHAPE || op == KR_OP_TRANSPOSE ||
                   op == KR_OP_PAD || op == KR_OP_CAST || op == KR_OP_SELECT;)
        value = value->node->inputs[op == KR_OP_SELECT];
    return (kr_value *)value;
}

kr_value *kr_past_of(const kr_value *present, kr_value **written)
{
    if (kr_rank(present) != 4 || !kr_is_float(present->dtype) || !is_output(present))
        return NULL;
    const kr_node *writer = before_moves(present)->node;
    if (!writes(writer))
        return NULL;
    kr_value *past = before_moves(writer->inputs[0]);
    if (written)
        *written = writer->inputs[writer->input_count - 1];
    return past->node->op == KR_OP_PARAMETER && kr_rank(past) == 4 ? past : NULL;
}

bool kr_has_cache(const kr_module *module)
{
    kr_values results = kr_graph_results(module->main);
    for (int i = 0; i < results.count; i++)
        if (kr_past_of(results.items[i], NULL))
            return true;
    return false;
}

static void suppose(kr_dim_values *sizes, const kr_dims *dims, kr_dim size, int64_t value)
{
    if (!kr_is_static(size) && kr_dim_expr(dims, size)->kind == KR_EXPR_SYMBOL)
        kr_dim_values_set(sizes, size, value);
}

static bool is_mask(const kr_module *module, int input)
{
    return strstr(module->input_names.items[input], "mask") != NULL;
}

/* Primes, so that no product of sizes passes for another. */
kr_dim_values *kr_likely_sizes(kr_arena *arena, const kr_module *module, int64_t past)
{
    enum { BATCH = 101, COUNT = 103 };
    const kr_graph *graph = module->main;
    kr_dim count = COUNT;
    kr_dim_values *sizes = kr_dim_values_nominal(arena, module->dims, COUNT);
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *input = graph->parameters.items[i];
        if (kr_rank(input) >= 2)
            suppose(sizes, module->dims, kr_size(input, 0), BATCH);
        if (kr_rank(input) == 4)
            suppose(sizes, module->dims, kr_size(input, 2), past);
        if (kr_rank(input) == 2 && !is_mask(module, i))
            count = kr_size(input, 1);
    }
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *mask = graph->parameters.items[i];
        if (kr_rank(mask) == 2 && is_mask(module, i) && kr_size(mask, 1) != count)
            suppose(sizes, module->dims, kr_size(mask, 1), past + kr_dim_evaluate(sizes, count));
    }
    return sizes;
}
