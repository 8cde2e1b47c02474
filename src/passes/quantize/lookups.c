/* Tables stay as small as they come, and a lookup decodes only the entries that it finds. */
#include "ir/schedule.h"
#include "passes/quantize/imported.h"
#include "passes/quantize/schemes.h"
#include "passes/simplify/match.h"
#include "passes/simplify/quantization.h"

kr_value *kr_look_up_codes(kr_builder *b, const kr_node *node, void *compilation)
{
    const kr_target *target = ((const kr_compilation *)compilation)->target;
    kr_coded table;
    if (node->op != KR_OP_GATHER || node->arithmetic ||
        !kr_constant_coded(b->arena, kr_constant_of(node->inputs[0]), &table) ||
        !kr_target_has(target, KR_OP_GATHER, table.codes->dtype))
        return NULL;
    if (!table.scales)
        return kr_cast(b, kr_reapply(b, node, kr_constant_value(b, table.codes)), KR_F32);
    bool is_decoded_by_target = kr_decodes_blocks(target) && kr_is_packed_table(&table) &&
                                table.codes->shape.rank == 2 && node->attrs.axis == 0;
    return is_decoded_by_target ? NULL : kr_gather_codes(b, node);
}

static bool reads_coded_table(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_GATHER && kr_is_coded(node->inputs[0]);
}

static bool has_coded_tables(const kr_compilation *c)
{
    return kr_any_node(c->module->main, reads_coded_table, NULL);
}

static void look_up_codes(kr_compilation *c)
{
    kr_rewrite(c, kr_look_up_codes, c);
}

const kr_pass kr_pass_look_up_codes = {
    .name = "look-up-codes",
    .summary = "makes a lookup in a quantized table decode only the entries that it finds",
    .phase = KR_MIDDLE,
    .order = KR_ORDER(
        {KR_AFTER, &kr_pass_centre_weights, "a table that a layer shares gets the layer's codes"},
        {KR_BEFORE, &kr_pass_decompose, "what it builds may need lowering"}),
    .condition = "the model has a quantized table",
    .applies = has_coded_tables,
    .run = look_up_codes,
    .is_optional = true,
};
