/* Importers build every composite whole. This spells out those that the target does not keep. */
#include "formulas/composite.h"
#include "ir/schedule.h"
#include "ir/substitution.h"
#include "passes/rewrite.h"

typedef struct inliner {
    const kr_target *target;
    kr_substitution sizes;
} inliner;

static bool is_kept(const kr_target *target, kr_builder *b, const kr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (kr_shape_is_empty(node->outputs[i].shape))
            return false;
    return target && !kr_composite_folds(node->attrs.composite.kind, kr_operand_roles(node)) &&
           kr_object(target, b, node).kind == KR_ACCEPTED;
}

static kr_value *inline_composite(kr_builder *b, const kr_node *node, void *argument)
{
    inliner *in = argument;
    if (node->op != KR_OP_COMPOSITE || is_kept(in->target, b, node))
        return NULL;
    b->dims->learning = b->graph == b->module->main;
    kr_values results =
        kr_present(b->arena, kr_spell_out(b, &node->attrs.composite, kr_operand_roles(node)));
    b->dims->learning = false;
    kr_substitute_revealed(&in->sizes, node, results);
    return kr_recast_results(b, node, results);
}

static void inline_composites(kr_compilation *c)
{
    kr_arena scratch = {c->module->ctx};
    inliner in = {c->target, {c->module->dims, &scratch}};
    kr_rewrite(c, inline_composite, &in);
    kr_substitute_in_graph(&in.sizes, c->module, c->module->main);
    if (in.sizes.values.count)
        kr_rewrite(c, NULL, NULL);
    kr_arena_clear(&scratch);
}

static bool has_composites(const kr_compilation *c)
{
    return kr_has_op(c->module->main, KR_OP_COMPOSITE);
}

const kr_pass kr_pass_inline_composites = {
    .name = "inline-composites",
    .summary = "spells out LSTM, attention and the like, unless the target has them whole",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_fuse_argmax, "no other pass looks inside a composite"}),
    .condition = "the model has composites",
    .applies = has_composites,
    .run = inline_composites,
};
