#include "ir/op.h"

#include "ir/graph.h"

#define DESCRIBE(id, name, family, dtypes, traits) {#name, &kr_family_##family, dtypes, traits},
const kr_op_info kr_ops[KR_OP_COUNT] = {KR_OPS(DESCRIBE)};

kr_dtype kr_node_dtype(const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            return node->inputs[i]->dtype;
    return node->output_count ? node->outputs->dtype : KR_BOOL;
}

int kr_aligned_operands(const kr_node *node)
{
    const kr_family *family = kr_ops[node->op].family;
    return family->aligned ? family->aligned(node) : 0;
}

static kr_dim note_symbol(void *found, kr_dim dim)
{
    *(bool *)found = true;
    return dim;
}

bool kr_reads_symbols(const kr_node *node)
{
    bool found = false;
    kr_attrs_map_dims(NULL, kr_ops[node->op].family->fields, (kr_attrs *)&node->attrs, note_symbol,
                      &found);
    return found;
}

static void check_dtypes(kr_context *ctx, const kr_node *node)
{
    kr_dtype dtype = kr_node_dtype(node);
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) && node->inputs[i]->dtype != dtype)
            kr_fail(ctx, KR_INVALID_MODEL, "the operands must have one type, not %s and %s",
                    kr_dtype_name(dtype), kr_dtype_name(node->inputs[i]->dtype));
    if (!kr_dtype_in(dtype, kr_ops[node->op].dtypes))
        kr_fail(ctx, KR_UNSUPPORTED, "%s is not defined for %s", kr_ops[node->op].name,
                kr_dtype_name(dtype));
}

void kr_infer(kr_dims *dims, kr_node *node)
{
    check_dtypes(dims->ctx, node);
    node->output_count = 1;
    node->outputs->dtype = kr_node_dtype(node);
    kr_ops[node->op].family->infer(dims, node);
    for (int i = 0; i < node->output_count; i++)
        kr_shape_check(dims, node->outputs[i].shape);
}
