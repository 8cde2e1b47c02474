/* --io-type: the model takes and gives the codes themselves. */
#include "ir/state.h"
#include "passes/interface/ports.h"
#include "passes/quantize/calibration.h"
#include "passes/quantize/imported.h"

static void give_codes(kr_builder *b, kr_encoding *encodings, int index, kr_encoding encoding)
{
    kr_node *results = b->graph->result;
    kr_node_set_input(b->module, results, index, kr_encode(b, results->inputs[index], encoding));
    encodings[index] = encoding;
    b->module->output_encodings = encodings;
}

static void require_encoding(const kr_calibration *cal, kr_encoding encoding, kr_dtype dtype,
                             const char *name)
{
    if (!encoding.scale)
        kr_fail(cal->arena->ctx, KR_UNSUPPORTED,
                "\"%s\" is constant, or holds infinities or NaN, so it has no %s form\n"
                "leave out --io-type",
                kr_printable(cal->arena, name), kr_dtype_name(dtype));
}

/* Whether arithmetic on `input` gives the value, within a budget of ops. */
static bool follows_from(const kr_value *value, const kr_value *input, int *budget)
{
    const kr_node *node = value->node;
    if (kr_op_is(node->op, KR_ELEMENTWISE | KR_MOVES_DATA) && --*budget >= 0)
        for (int i = 0; i < node->input_count; i++)
            if (follows_from(node->inputs[i], input, budget))
                return true;
    return value == input;
}

static bool decides_sizes(const kr_graph *graph, const kr_value *input)
{
    for (int i = 0; i < graph->binders.count; i++) {
        const kr_node *binder = graph->binders.items[i];
        if (binder->attrs.bind.axis < 0 && follows_from(binder->inputs[0], input, &(int){64}))
            return true;
    }
    return false;
}

void kr_require_roundable_inputs(const kr_compilation *c)
{
    const kr_module *module = c->module;
    if (c->options.quantize.input_type == KR_F32)
        return;
    for (int i = 0; i < module->main->parameters.count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        if (input->dtype == KR_F32 && decides_sizes(module->main, input))
            kr_fail(module->ctx, KR_UNSUPPORTED,
                    "sizes are computed from the input \"%s\", and rounding it would change them\n"
                    "leave out --io-type, or fix that input with --freeze",
                    kr_printable(&module->ctx->arena, module->input_names.items[i]));
    }
}

void kr_expose_codes(kr_calibration *cal)
{
    const kr_quantize_options *options = cal->options;
    if (!kr_exposes_codes(options))
        return;
    kr_module *module = cal->plan.c->module;
    kr_builder b = kr_builder_for(module);
    kr_node *results = module->main->result;
    kr_encoding *given = KR_NEW(b.arena, kr_encoding, results->input_count);
    for (int i = 0; i < results->input_count; i++) {
        kr_reading reading = cal->plan.by_node[results->id]->operands[i];
        if (reading.value->dtype != KR_F32 || options->output_type == KR_F32 ||
            kr_is_required_state(module, true, i))
            continue;
        require_encoding(cal, reading.encoding, options->output_type,
                         module->output_names.items[i]);
        give_codes(&b, given, i, reading.encoding);
    }
    kr_encoding *encodings = KR_NEW(b.arena, kr_encoding, module->main->parameters.count);
    module->input_encodings = encodings;
    for (int i = 0; i < module->main->parameters.count; i++) {
        kr_value *input = module->main->parameters.items[i];
        if (input->dtype != KR_F32 || options->input_type == KR_F32 ||
            kr_is_required_state(module, false, i))
            continue;
        encodings[i] = kr_producer_step(&cal->plan, input)->result;
        require_encoding(cal, encodings[i], options->input_type, module->input_names.items[i]);
        kr_value *codes =
            kr_swap_input(&b, i, encodings[i].dtype, kr_perm_identity(kr_rank(input)));
        kr_replace_uses(module, kr_encode(&b, input, encodings[i]), codes);
    }
}

/* ---- With the scales that a model comes with ---- */

static kr_encoding for_interface(const kr_compilation *c, kr_encoding own, kr_dtype dtype,
                                 const char *name)
{
    kr_context *ctx = c->module->ctx;
    if (!own.scale)
        kr_fail(ctx, KR_UNSUPPORTED,
                "--io-type: the model has no one scale for \"%s\"\n"
                "start from the float model, with --quantize int8",
                kr_printable(&ctx->arena, name));
    if (kr_dtype_size(own.dtype) != kr_dtype_size(dtype))
        kr_fail(ctx, KR_BAD_USAGE,
                "the model's codes for \"%s\" are not as wide as %s\nuse --io-type %s",
                kr_printable(&ctx->arena, name), kr_dtype_name(dtype), kr_dtype_name(own.dtype));
    return kr_encoding_as(own, dtype);
}

void kr_expose_own_codes(kr_compilation *c, const kr_encoding *wanted)
{
    kr_module *module = c->module;
    kr_builder b = kr_builder_for(module);
    kr_node *results = module->main->result;
    kr_encoding *given = KR_NEW(b.arena, kr_encoding, results->input_count);
    for (int i = 0; i < results->input_count; i++) {
        kr_value *reals = results->inputs[i];
        if (reals->dtype != KR_F32 || kr_is_required_state(module, true, i))
            continue;
        kr_encoding encoding =
            for_interface(c, kr_encoding_of(reals->node), c->options.quantize.output_type,
                          module->output_names.items[i]);
        b.origin = reals->node->origin;
        give_codes(&b, given, i, encoding);
    }
    kr_encoding *encodings = KR_NEW(b.arena, kr_encoding, module->main->parameters.count);
    module->input_encodings = encodings;
    b.origin = NULL;
    for (int i = 0; i < module->main->parameters.count; i++) {
        kr_value *reals = module->main->parameters.items[i];
        if (reals->dtype != KR_F32 || kr_is_required_state(module, false, i))
            continue;
        encodings[i] = for_interface(c, wanted[reals->id], c->options.quantize.input_type,
                                     module->input_names.items[i]);
        kr_value *codes =
            kr_swap_input(&b, i, encodings[i].dtype, kr_perm_identity(kr_rank(reals)));
        kr_replace_uses(module, reals, kr_decode(&b, codes, encodings[i]));
    }
}
