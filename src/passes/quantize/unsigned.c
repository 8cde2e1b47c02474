/* The calibrated planner works in int8. Here the same reals move to uint8, for a target that is
 * better at that; the interface keeps its types. */
#include "ir/schedule.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/quantization.h"

enum { SHIFT = -INT8_MIN };

static kr_value *unsigned_constant(kr_builder *b, kr_value *value)
{
    kr_coded coded;
    if (!kr_constant_coded(b->arena, kr_constant_of(value), &coded) || coded.codes->dtype != KR_I8)
        return value;
    coded.range = (kr_range){coded.range.low + SHIFT, coded.range.high + SHIFT};
    coded.zeros = kr_constant_of(kr_offset(b, kr_constant_value(b, coded.zeros), SHIFT));
    return kr_constant_value(b, kr_recode(b->arena, kr_constant_of(value), KR_U8, coded));
}

static kr_value *unsigned_pair(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    return node->op == KR_OP_DEQUANTIZE ? kr_retype_pair(b, node, KR_U8) : NULL;
}

void kr_make_bytes_unsigned(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    kr_nodes order = kr_schedule_module(b.arena, c->module);
    KR_FOR_NODES (node, order) {
        b.graph = node->graph;
        for (int i = 0; i < node->input_count && node->arithmetic != KR_HYBRID; i++)
            kr_node_set_input(c->module, node, i, unsigned_constant(&b, node->inputs[i]));
    }
    kr_rewrite(c, unsigned_pair, NULL);
}
