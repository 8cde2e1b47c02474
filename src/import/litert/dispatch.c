/* Finding the function that imports an operator, and calling it. */
#include <string.h>

#include "formulas/shapes.h"
#include "import/litert/ops/families.h"

/* NULL if there is none. */
static const kr_lite_op *row_for(const kr_lite_operator *op)
{
#define TABLE(name) kr_lite_##name##_ops,
    static const kr_lite_op *const tables[] = {KR_LITE_FAMILIES(TABLE)};
    for (int i = 0; i < KR_COUNT_OF(tables); i++)
        for (const kr_lite_op *row = tables[i]; row->import; row++)
            if (row->code == op->code && (!row->custom || strcmp(row->custom, op->name) == 0))
                return row;
    return NULL;
}

static void require_known(kr_context *ctx, const kr_flow_node *node)
{
    const kr_lite_operator *op = node->definition;
    if (row_for(op))
        return;
    const char *cause = op->code != KR_TFL_CODE_CUSTOM ? "kerf does not read this operator"
                        : strncmp(op->name, "Flex", 4) == 0
                            ? "it is one of TensorFlow's operators"
                            : "it is a custom operator, whose meaning is not in the file";
    kr_fail(ctx, KR_UNSUPPORTED,
            "%s\ncut the model before it with --output, or after it with --input", cause);
}

static bool moves_complex(const kr_lite_node *node)
{
    return (node->row->traits & KR_MOVES) == KR_MOVES &&
           kr_lite_input_declaration(node, 0)->type == KR_TFL_COMPLEX64;
}

static kr_value *move_both_parts(kr_builder *b, kr_lite_node *node)
{
    kr_value *parts[2];
    for (node->part = 0; node->part < 2; node->part++)
        parts[node->part] = node->row->import(b, node);
    return kr_stack(b, (kr_values){2, parts}, kr_rank(parts[0]));
}

static void import(kr_builder *b, kr_flow_scope *scope, const kr_flow_node *flow)
{
    kr_lite_node node = {b, scope, flow, flow->definition, row_for(flow->definition), .part = -1};
    kr_value *result = (moves_complex(&node) ? move_both_parts : node.row->import)(b, &node);
    if (!result)
        return;
    const kr_lite_tensor *declared = kr_lite_output_tensor(&node, 0)->declaration;
    if (declared->type == KR_TFL_COMPLEX64 && node.part < 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "kerf does not have it for complex numbers");
    kr_lite_set_output(&node, 0, result);
}

const kr_flow_reader kr_lite_reader = {require_known, import};
