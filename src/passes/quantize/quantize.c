/* The quantize pass. */
#include <string.h>

#include "ir/schedule.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/states.h"
#include "passes/simplify/match.h"

const char kr_kept_float[] = "--keep-float names it";

const bool *kr_kept_origins(const kr_compilation *c)
{
    const kr_module *module = c->module;
    kr_arena *arena = &module->ctx->arena;
    bool *is_kept = KR_NEW(arena, bool, module->origins.count);
    for (int i = 0; i < c->options.quantize.kept_float.count; i++) {
        const char *name = c->options.quantize.kept_float.items[i];
        bool is_found = false;
        for (int j = 0; j < module->origins.count; j++) {
            const kr_origin *origin = module->origins.items[j];
            if (strcmp(origin->name, name) == 0 ||
                (origin->output && strcmp(origin->output, name) == 0))
                is_found = is_kept[j] = true;
        }
        if (!is_found)
            kr_fail(module->ctx, KR_BAD_USAGE,
                    "--keep-float: no node or tensor is named \"%s\"\n"
                    "`kerf convert --verbose` lists the nodes",
                    kr_printable(arena, name));
    }
    return is_kept;
}

/* A quantize with a scale of 1 is only a cast to bytes: some devices have no other. */
static bool is_quantized(const kr_node *node, const void *argument)
{
    (void)argument;
    return (node->op == KR_OP_QUANTIZE && kr_encoding_of(node).scale != 1) ||
           (node->op == KR_OP_CONSTANT && kr_is_coded(node->outputs));
}

/* An integer op that only bounds its operand has no work to do where the codes end at the bound. */
static kr_value *skip_idle_bound(kr_builder *b, const kr_node *quantize)
{
    const kr_node *bound = quantize->inputs[0]->node;
    kr_encoding encoding = kr_encoding_of(quantize);
    double limit;
    if ((bound->op != KR_OP_MIN && bound->op != KR_OP_MAX) || bound->arithmetic != KR_INTEGER ||
        bound->activation || !kr_scalar_operand(b, bound, &limit) ||
        !kr_encoding_equal(kr_encoding_of(bound->inputs[0]->node), encoding))
        return NULL;
    kr_bounds reach = kr_encoding_bounds(encoding);
    double excess = bound->op == KR_OP_MIN ? reach.high - limit : limit - reach.low;
    return excess < encoding.scale / 2 ? bound->inputs[0]->node->inputs[0] : NULL;
}

static kr_value *tidy(kr_builder *b, const kr_node *node, void *compilation)
{
    return node->op == KR_OP_QUANTIZE ? skip_idle_bound(b, node)
                                      : kr_look_up_codes(b, node, compilation);
}

static void quantize(kr_compilation *c)
{
    bool is_calibrated = kr_is_calibrated(c->options.quantize.scheme);
    if (!c->target->quantized)
        kr_fail(c->module->ctx, KR_BAD_USAGE,
                "--quantize does not apply to %s\nleave it out, or choose another target",
                c->target->title);
    if (c->options.quantize.scheme == KR_SCHEME_INT16X8 &&
        !kr_dtype_in(KR_I16, c->target->quantized->ops[KR_OP_DENSE].dtypes))
        kr_fail(c->module->ctx, KR_BAD_USAGE,
                "%s has no layers for 16-bit integers\nuse --quantize int8, perhaps with --min-snr",
                c->target->title);
    if (c->problems.count) /* a partial import cannot run */
        return;
    if (is_calibrated && kr_any_node(c->module->main, is_quantized, NULL))
        kr_fail(c->module->ctx, KR_BAD_USAGE,
                "the model is quantized already\nconvert it without --quantize, which keeps its "
                "scales, or start from the float model");
    bool learns = c->samples && c->options.quantize.scheme != KR_SCHEME_FP16;
    (learns ? kr_quantize_with_samples : kr_quantize_weights)(c);
    if (is_calibrated && c->target->quantized->prefers_unsigned)
        kr_make_bytes_unsigned(c);
    kr_rewrite(c, tidy, c);
    if (c->options.quantize.integer_only && !c->problems.count && c->module->states.count) {
        kr_code_states(c->module);
        kr_rewrite(c, NULL, NULL);
    }
}

static bool is_asked_for(const kr_compilation *c)
{
    return c->options.quantize.scheme != KR_UNQUANTIZED;
}

const kr_pass kr_pass_quantize = {
    .name = "quantize",
    .summary = "codes the weights and, given samples, the tensors between layers",
    .phase = KR_BACK,
    .order = KR_ORDER(
        {KR_AFTER, &kr_pass_fuse_activations, "each tensor that is stored needs its own range"},
        {KR_BEFORE, &kr_pass_check_target, "the target must accept what it adds"}),
    .condition = "--quantize is given",
    .applies = is_asked_for,
    .run = quantize,
    .is_lossy = true,
};
