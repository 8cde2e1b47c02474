#include "formulas/composite.h"

kr_roles kr_spell_out(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
#define FORMULA(id, name, attributes, formula) [KR_COMPOSITE_##id] = kr_formula_##formula,
    static kr_formula *const formulas[KR_COMPOSITE_COUNT] = {KR_COMPOSITES(FORMULA)};
    kr_roles results = formulas[attrs->kind](b, attrs, in);
    for (int role = 0; role < KR_MAX_ROLES; role++)
        if (!(attrs->result_roles >> role & 1))
            results.items[role] = NULL;
    return results;
}

static bool is_known(const kr_value *value)
{
    const kr_node *broadcast = kr_producer_if(value, KR_OP_BROADCAST);
    kr_op op = (broadcast ? broadcast->inputs[0] : value)->node->op;
    return op == KR_OP_CONSTANT || op == KR_OP_DIMS;
}

bool kr_composite_folds(kr_composite_kind kind, kr_roles operands)
{
    /* Indices that are broadcast make a plain gather. */
    if (kind == KR_COMPOSITE_GATHER_ELEMENTS && kr_producer_if(operands.items[1], KR_OP_BROADCAST))
        return true;
    bool known = true;
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        const kr_value *operand = operands.items[role];
        if (operand && kr_shape_is_empty(operand->shape))
            return true;
        known &= !operand || is_known(operand);
    }
    return known;
}

kr_roles kr_composite(kr_builder *b, kr_composite_attrs attrs, kr_roles operands)
{
    if (kr_composite_folds(attrs.kind, operands))
        return kr_spell_out(b, &attrs, operands);
    kr_builder inner;
    kr_roles parameters;
    kr_node *node = kr_begin_composite(b, attrs, operands, &inner, &parameters);
    return kr_end_composite(&inner, node, kr_spell_out(&inner, &attrs, parameters));
}
