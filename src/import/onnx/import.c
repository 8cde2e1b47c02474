#include "import/onnx/import.h"

#include <string.h>

#include "eval/eval.h"
#include "import/onnx/importer.h"
#include "import/onnx/registry.h"
#include "import/onnx/replace/edit.h"
#include "import/onnx/surgery/surgery.h"

/* Each round starts from the equalities that the one before learned. */
enum { MAX_ROUNDS = 4 };

/* How many values inlining and unrolling may add to those of the file. */
enum { MAX_GROWTH = 1 << 19 };

static void count_parameters(kr_import *import, const kr_proto_tensor *tensor)
{
    const kr_constant *c = tensor ? tensor->constant : NULL;
    if (c && kr_is_float(c->dtype)) {
        import->parameter_count += kr_static_count(c->shape);
        import->parameter_bytes += kr_constant_size(c);
    }
}

typedef struct op_tally {
    kr_table by_op;
    KR_LIST(kr_op_count *) entries;
} op_tally;

static void count_node(kr_import *import, op_tally *tally, const kr_proto_node *node)
{
    kr_arena *arena = &import->module->ctx->arena;
    kr_op_count *entry = kr_map_get(&tally->by_op, node->op);
    if (!entry) {
        entry = KR_COPY(arena, kr_op_count, &(kr_op_count){node->op}, 1);
        kr_map_set(arena, &tally->by_op, node->op, entry);
        KR_PUSH(arena, tally->entries, entry);
    }
    entry->count++;
    for (int i = 0; i < node->attributes.count; i++)
        count_parameters(import, node->attributes.items[i]->tensor);
}

static void describe_source(kr_import *import, const kr_proto_model *model)
{
    kr_arena *arena = &model->ctx->arena;
    import->opset = kr_proto_opset_version(model->opsets, "");
    import->producer = model->producer;
    import->input_count = model->main->parameters.count;
    for (int i = 0; i < model->main->results.count; i++)
        KR_PUSH(arena, import->output_names, model->main->results.items[i]->name);
    for (int i = 0; i < model->metadata.count; i++)
        KR_PUSH(arena, import->module->metadata, model->metadata.items[i]);
    for (int i = 0; i < model->files.count; i++)
        KR_PUSH(arena, import->module->sources, model->files.items[i]);

    op_tally tally = {0};
    for (int g = 0; g < model->graphs.count; g++) {
        const kr_proto_graph *graph = model->graphs.items[g];
        for (int i = 0; i < graph->initializers.count; i++)
            count_parameters(import, graph->initializers.items[i]);
        for (int i = 0; i < graph->nodes.count; i++)
            count_node(import, &tally, graph->nodes.items[i]);
    }
    for (int i = 0; i < tally.entries.count; i++)
        KR_PUSH(arena, import->op_counts, *tally.entries.items[i]);
}

static int64_t allowance_for(const kr_proto_model *model)
{
    int64_t allowance = MAX_GROWTH;
    for (int i = 0; i < model->graphs.count; i++)
        allowance += model->graphs.items[i]->definitions.count;
    return allowance;
}

static void import_main_graph(void *argument)
{
    kr_importer *importer = argument;
    kr_builder b = kr_builder_for(importer->module);
    kr_scope scope = kr_scope_new(importer, importer->model->main, &b);
    kr_import_inputs(&scope);
    kr_import_nodes(&scope);
    kr_import_outputs(&scope);
}

/* Imports into a new module. Returns false, with the context's error set, if all of it failed. */
static bool run_round(kr_importer *importer, kr_dims *dims)
{
    for (int i = 0; i < dims->exprs.count; i++)
        dims->exprs.items[i]->binder = NULL;
    importer->module = kr_module_new(dims, kr_fold_node);
    dims->learning = true;
    bool finished = kr_try(importer->ctx, import_main_graph, importer);
    dims->learning = false;
    return finished;
}

static kr_table operators_for(kr_arena *arena, const kr_import_options *options)
{
    kr_table operators = kr_onnx_operator_map(arena);
    for (int i = 0; i < options->own_operators.count; i++) {
        const kr_onnx_op *op = options->own_operators.items[i];
        kr_map_set(arena, &operators, op->name, (void *)op);
    }
    return operators;
}

kr_proto_model *kr_read_source(kr_context *ctx, kr_onnx_source source,
                               const kr_import_options *options)
{
    kr_proto_model *model = kr_proto_read(ctx, source);
    kr_apply_replacements(model, options->replacements);
    return model;
}

kr_import kr_import_model(const kr_proto_model *model, const kr_import_options *options,
                          kr_dims *dims)
{
    kr_context *ctx = model->ctx;
    kr_table operators = operators_for(&ctx->arena, options);
    kr_notice **own_notices = kr_end_of_notices(ctx);

    for (int round = 1;; round++) {
        kr_importer importer = {ctx, model, options, &operators, .allowance = allowance_for(model)};
        int equality_count = dims->equality_count;
        *own_notices = NULL;
        bool finished = run_round(&importer, dims);
        if (dims->equality_count > equality_count && round < MAX_ROUNDS)
            continue;
        if (!finished)
            kr_rethrow(ctx);
        kr_import import = {importer.module, importer.problems};
        describe_source(&import, model);
        kr_prune_inputs(&import, model, options);
        return import;
    }
}

static kr_import import_source(const void *model, const kr_import_options *options, kr_dims *dims)
{
    return kr_import_model(model, options, dims);
}

kr_import kr_import_onnx(kr_context *ctx, kr_onnx_source source, const kr_import_options *options)
{
    ctx->is_rationed = true;
    kr_proto_model *model = kr_read_source(ctx, source, options);
    kr_import_options cut = kr_cut_model(model, options);
    kr_tell_of_idle_replacements(model);
    return cut.batch.symbol ? kr_import_batch(ctx, import_source, model, cut)
                            : kr_import_model(model, &cut, kr_dims_new(ctx));
}

kr_proto_model *kr_open_onnx(kr_context *ctx, kr_onnx_source source)
{
    kr_proto_model *model = kr_proto_read(ctx, source);
    kr_proto_link(model);
    return model;
}

/* Of two models with one key, the first keeps it. */
static void add_metadata(kr_module *module, kr_property property)
{
    for (int i = 0; i < module->metadata.count; i++)
        if (strcmp(module->metadata.items[i].key, property.key) == 0)
            return;
    KR_PUSH(&module->ctx->arena, module->metadata, property);
}

kr_values kr_inline_model(kr_builder *b, const kr_proto_model *model,
                          const kr_import_options *options, kr_values arguments)
{
    kr_table operators = operators_for(b->arena, options);
    kr_importer importer = {b->ctx,
                            model,
                            options,
                            &operators,
                            b->module,
                            .allowance = allowance_for(model),
                            .is_inlining = true};
    for (int i = 0; i < model->files.count; i++)
        KR_PUSH(b->arena, b->module->sources, model->files.items[i]);
    for (int i = 0; i < model->metadata.count; i++)
        add_metadata(b->module, model->metadata.items[i]);
    kr_scope scope = kr_scope_new(&importer, model->main, b);
    for (int i = 0; i < arguments.count; i++)
        scope.items[model->main->parameters.items[i]->slot] = kr_tensor_item(arguments.items[i]);

    int first_origin = b->module->origins.count;
    kr_import_nodes(&scope);
    if (importer.problems.count)
        kr_fail_with(b->ctx, importer.problems.items);
    for (int i = first_origin; i < b->module->origins.count; i++)
        b->module->origins.items[i]->whence = b->origin->whence;

    kr_definitions outputs = model->main->results;
    if (!outputs.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the model has no outputs");
    kr_values results = {outputs.count, KR_NEW(b->arena, kr_value *, outputs.count)};
    for (int i = 0; i < outputs.count; i++)
        results.items[i] = kr_item_tensor(b, kr_scope_get(&scope, outputs.items[i]), "an output");
    return results;
}
