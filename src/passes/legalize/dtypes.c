/* Computing in another dtype when the target lacks a kernel for the model's. */
#include "passes/legalize/lowering.h"
#include "passes/rewrite.h"

static kr_value *compute_in(kr_builder *b, const kr_node *node, kr_dtype dtype)
{
    kr_values inputs = {node->input_count,
                        KR_COPY(b->arena, kr_value *, node->inputs, node->input_count)};
    for (int i = 0; i < inputs.count; i++)
        if (kr_is_data_operand(node->op, i))
            inputs.items[i] = kr_cast(b, inputs.items[i], dtype);
    return kr_recast_results(b, node, kr_build_all(b, node->op, inputs, &node->attrs));
}

static bool has_regions_or_no_operands(const kr_node *node)
{
    return node->regions[0] || node->input_count == 0 || node->op == KR_OP_CAST;
}

/* Exact: a wider integer wraps to the same low bits, and a float is used only where nothing is
 * computed that could round or wrap. */
static kr_value *widen(kr_builder *b, const kr_node *node, kr_demand demand)
{
    static const kr_dtype wider[] = {KR_I32, KR_I64, KR_F32};
    kr_dtype dtype = kr_node_dtype(node);
    bool only_selects = kr_op_is(node->op, KR_MOVES_DATA);
    bool is_logic = dtype == KR_BOOL && node->op == KR_OP_NOT;
    for (int i = 0; i < KR_COUNT_OF(wider) && !has_regions_or_no_operands(node) && !is_logic; i++)
        if (kr_dtype_holds(wider[i], dtype) && kr_target_has(demand.target, node->op, wider[i]) &&
            (only_selects || !kr_is_float(wider[i])))
            return compute_in(b, node, wider[i]);
    return NULL;
}

static kr_value *narrow(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (kr_node_dtype(node) != KR_I64 || has_regions_or_no_operands(node) ||
        !kr_target_has(demand.target, node->op, KR_I32))
        return NULL;
    kr_notify(b->ctx, "%s has no int64 %s, so it is computed in int32: its operands must fit",
              demand.target->title, kr_ops[node->op].name);
    return compute_in(b, node, KR_I32);
}

const kr_lowering kr_dtypes_lowerings[] = {
    {"compute in a wider type", KR_ANY_OP, KR_LACKS_DTYPE, widen},
    {"compute in int32", KR_ANY_OP, KR_LACKS_DTYPE, narrow},
    {0},
};
