#include "import/import.h"

#include <string.h>

#include "import/litert.h"
#include "import/merged.h"
#include "import/onnx.h"
#include "import/pytorch.h"
#include "import/surgery/surgery.h"

kr_model *kr_open_model(kr_context *ctx, kr_source source, const kr_import_options *options)
{
    kr_mapping memory = {source.bytes, source.size, .is_memory = true};
    const kr_mapping *file =
        source.bytes ? KR_COPY(&ctx->arena, kr_mapping, &memory, 1) : kr_map_file(ctx, source.path);
    ctx->input_size += (int64_t)source.size;
    if (kr_is_litert(file))
        return kr_open_litert(ctx, source.path, file, options);
    if (kr_may_be_pytorch(file))
        return kr_open_pytorch(ctx, source.path, file);
    /* ONNX has no magic number, so it is what any other content is taken for. */
    return kr_open_onnx(ctx, source.path, file, options->replacements);
}

kr_import kr_import_model(kr_context *ctx, kr_model *model, const kr_import_options *options)
{
    if (model->format && options->onnx_option)
        kr_fail(ctx, KR_BAD_USAGE, "--%s is for an ONNX model, and this is a %s model",
                options->onnx_option, model->format);
    if (options->signature && !(model->format && strcmp(model->format, "LiteRT") == 0))
        kr_fail(ctx, KR_BAD_USAGE, "--signature is for a LiteRT model");
    kr_free_merged_mask(&ctx->arena, model);
    kr_import_options settled =
        options->will_chat ? kr_with_cached_branch(&ctx->arena, model, *options) : *options;
    kr_part part = kr_cut(ctx, model, &settled);
    kr_import import =
        options->batch.symbol ? kr_import_batch(part) : kr_import_part(&part, kr_dims_new(ctx));
    import.output_names = part.outputs;
    import.format = model->format;
    import.module->source_interface = model->interface;
    import.module->states = model->states;
    if (model->reader->describe)
        model->reader->describe(model, kr_is_cut(&part), &import);
    return import;
}

kr_import kr_import_source(kr_context *ctx, kr_source source, const kr_import_options *options)
{
    ctx->limits_memory = true;
    return kr_import_model(ctx, kr_open_model(ctx, source, options), options);
}

static bool has_key(const kr_property *properties, int count, const char *key)
{
    for (int i = 0; i < count; i++)
        if (strcmp(properties[i].key, key) == 0)
            return true;
    return false;
}

kr_named_values kr_build_model(const kr_model *model, kr_builder *b,
                               const kr_import_options *options, kr_named_values inputs,
                               kr_problems *problems)
{
    kr_module *module = b->module;
    for (int i = 0; i < model->files.count; i++)
        KR_PUSH(b->arena, module->sources, model->files.items[i]);
    /* Of two models with one key, the first keeps it. */
    for (int i = 0, earlier = module->metadata.count; i < model->metadata.count; i++)
        if (!has_key(module->metadata.items, earlier, model->metadata.items[i].key))
            KR_PUSH(b->arena, module->metadata, model->metadata.items[i]);
    return model->reader->build(model, b, options, inputs, problems);
}

const kr_tensor_spec *kr_spec_named(kr_tensor_specs specs, const char *name)
{
    for (int i = 0; i < specs.count; i++)
        if (strcmp(specs.items[i].name, name) == 0)
            return &specs.items[i];
    return NULL;
}

void kr_count_op(kr_import *import, kr_table *places, const char *op)
{
    kr_arena *arena = &import->module->ctx->arena;
    int *place = kr_map_get(places, op);
    if (!place) {
        place = KR_COPY(arena, int, &import->op_counts.count, 1);
        kr_map_set(arena, places, op, place);
        KR_PUSH(arena, import->op_counts, (kr_op_count){op});
    }
    import->op_counts.items[*place].count++;
}

void kr_count_parameters(kr_import *import, const kr_constant *c, kr_tensor_role role)
{
    if (role.kind == KR_ANY_TENSOR && !kr_is_float(c->dtype) &&
        !kr_dtype_in(c->dtype, KR_ONLY(KR_I8) | KR_ONLY(KR_U8)))
        return;
    int64_t count = kr_static_count(c->shape);
    int bits = role.stored_bits                ? role.stored_bits
               : c->kind == KR_CONSTANT_PACKED ? c->packing.bits
                                               : 8 * kr_dtype_size(c->dtype);
    import->parameter_bytes +=
        (count * bits + 7) / 8 + (role.scales ? kr_constant_size(role.scales) : 0);
    if (role.kind != KR_SCALES_OR_ZEROS)
        import->parameter_count += role.field_bits ? count * bits / role.field_bits : count;
}

void kr_refuse_tensor_name(kr_context *ctx, const char *option, const char *name, kr_names tensors)
{
    const char *nearest = kr_nearest_name(name, tensors);
    kr_fail(ctx, KR_BAD_USAGE,
            "--%s %s: the model has no such tensor\n%sthe nearest name is \"%s\"", option,
            kr_printable(&ctx->arena, name),
            strchr(name, ',') ? "repeat the option for each tensor; " : "",
            kr_printable(&ctx->arena, nearest ? nearest : ""));
}
