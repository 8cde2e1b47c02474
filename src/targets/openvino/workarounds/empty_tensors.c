/* What the CPU plugin (seen in 2026.5) does with a tensor that is empty at run time. */
#include "passes/empty_tensors.h"
#include "targets/openvino/workarounds/workarounds.h"

/* A pool, a convolution or a matrix product with empty data may keep the shape that it had on the
 * last run, and write past its memory. */
static kr_value *fill_empty_layer(kr_builder *b, const kr_node *node)
{
    return kr_fill_empty_operands(b, node);
}

const kr_rule kr_ov_empty_rules[] = {
    KR_RULE(KR_OP_MATMUL, fill_empty_layer),         KR_RULE(KR_OP_CONV, fill_empty_layer),
    KR_RULE(KR_OP_CONV_TRANSPOSE, fill_empty_layer), KR_RULE(KR_OP_MAX_POOL, fill_empty_layer),
    KR_RULE(KR_OP_AVERAGE_POOL, fill_empty_layer),   {0},
};
