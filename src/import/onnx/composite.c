/* Keeping a node whole for a target that has its operator. */
#include "ir/composite.h"
#include "import/onnx/importer.h"

static bool is_known(const kr_value *value)
{
    const kr_node *broadcast = kr_producer_if(value, KR_OP_BROADCAST);
    kr_op op = (broadcast ? broadcast->inputs[0] : value)->node->op;
    return op == KR_OP_CONSTANT || op == KR_OP_DIMS;
}

/* Spelled out, a node with an empty operand or with only known ones folds away. */
static bool would_fold(kr_roles operands)
{
    bool known = true;
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        const kr_value *operand = operands.items[role];
        if (operand && kr_shape_is_empty(operand->shape))
            return true;
        known &= !operand || is_known(operand);
    }
    return known;
}

/* From a copy of the node, since this does not count as knowing what its inputs mean. */
static kr_roles operands_of(kr_onnx_node node)
{
    kr_roles operands;
    for (int role = 0; role < KR_MAX_ROLES; role++)
        operands.items[role] = kr_onnx_optional_input(&node, role);
    return operands;
}

/* Takes back the outputs that the import function has set. */
static kr_roles take_results(kr_onnx_node *node)
{
    kr_roles results = {0};
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        if (kr_onnx_wants_output(node, role))
            results.items[role] = kr_scope_slot(node->scope, node->proto->outputs[role])->tensor;
        kr_onnx_set_item(node, role, (kr_item){KR_ITEM_UNSET});
    }
    return results;
}

/* The import function builds the decomposition, and so checks the node as it always does. */
static kr_node *build_composite(kr_onnx_node *node, kr_composite_attrs attrs, kr_roles operands)
{
    kr_roles parameters;
    kr_onnx_node inner = *node;
    kr_node *composite =
        kr_begin_composite(&node->builder, attrs, operands, &inner.builder, &parameters);
    inner.operands = parameters.items;
    kr_checkpoint checkpoint = kr_onnx_checkpoint(node);
    node->op->import(&inner.builder, &inner);
    kr_onnx_roll_back(node, checkpoint); /* its notices are about what will not be written */
    node->inputs_asked = inner.inputs_asked;
    kr_end_composite(&inner.builder, composite, take_results(node));
    return composite;
}

static bool has_work(const kr_node *composite)
{
    for (int i = 0; i < composite->output_count; i++)
        if (kr_shape_is_empty(composite->outputs[i].shape))
            return false;
    return composite->output_count > 0;
}

bool kr_import_composite(kr_builder *b, kr_onnx_node *node)
{
    const kr_target *target = kr_onnx_options(node)->target;
    kr_composite_attrs attrs = {.kind = node->op->composite};
    if (!target || !target->composites || !target->composites[attrs.kind].dtypes)
        return false;
    kr_roles operands = operands_of(*node);
    if (would_fold(operands) || (node->op->describe && !node->op->describe(b, node, &attrs)))
        return false;

    kr_node *composite = build_composite(node, attrs, operands);
    if (!has_work(composite) || kr_object(target, b, composite).kind != KR_ACCEPTED) {
        kr_node_remove(b->module, composite);
        return false;
    }
    kr_roles results = kr_result_roles(composite);
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        if (results.items[role])
            kr_bind_new_sizes(b, results.items[role]);
        kr_onnx_set_output(node, role, results.items[role]);
    }
    return true;
}
