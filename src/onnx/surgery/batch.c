/* --batch. A dynamic batch is fixed or renamed. A static one is imported as it is, and the graph is
 * then vectorized; so no constant is ever taken for the batch because it happens to equal it. */
#include <string.h>

#include "onnx/surgery/surgery.h"
#include "passes/batch/vectorize.h"

/* A --dim that names the new symbol is about the batch, not the source. */
static void take_bounds(kr_context *ctx, kr_import_options *options)
{
    kr_batch_option *batch = &options->batch;
    kr_dim_options others = {0};
    for (int i = 0; i < options->dims.count; i++) {
        kr_dim_option dim = options->dims.items[i];
        if (strcmp(dim.symbol, batch->symbol) == 0)
            batch->sizes = (kr_range){kr_max64(batch->sizes.low, dim.sizes.low),
                                      kr_min64(batch->sizes.high, dim.sizes.high)};
        else
            KR_PUSH(&ctx->arena, others, dim);
    }
    if (batch->sizes.high < kr_max64(batch->sizes.low, 1))
        kr_fail(ctx, KR_BAD_USAGE, "--dim leaves the batch no size");
    options->dims = others;
}

static kr_dim new_batch_size(kr_dims *dims, const kr_batch_option *batch)
{
    if (batch->sizes.low == batch->sizes.high)
        return batch->sizes.low;
    kr_expr *symbol = kr_dim_expr(dims, kr_dim_fresh(dims, batch->sizes));
    symbol->name = batch->symbol;
    symbol->declared = true;
    return symbol->self;
}

static const kr_value *input_at(const kr_import *import, int index)
{
    return import->module->main->parameters.items[index];
}

/* Axis 0 of the first input of the highest rank. */
static kr_dim source_batch(const kr_import *import)
{
    kr_shape chief = KR_SCALAR;
    for (int i = 0; i < import->input_count; i++)
        if (kr_rank(input_at(import, i)) > chief.rank)
            chief = input_at(import, i)->shape;
    if (chief.rank == 0)
        kr_fail(import->module->ctx, KR_BAD_USAGE, "--batch: no input has an axis 0");
    return chief.dims[0];
}

static bool is_inner_size(const kr_import *import, kr_dim size)
{
    for (int i = 0; i < import->input_count; i++)
        for (int axis = 1; axis < kr_rank(input_at(import, i)); axis++)
            if (kr_size(input_at(import, i), axis) == size)
                return true;
    return false;
}

/* Exporters often give each input's batch a symbol of its own. */
static bool has_batch(const kr_import *import, int index, kr_dim source)
{
    const kr_value *input = input_at(import, index);
    if (kr_rank(input) == 0)
        return false;
    kr_dim size = kr_size(input, 0);
    return size == source ||
           (!kr_is_static(size) && !kr_is_static(source) && !is_inner_size(import, size));
}

/* The source's symbols that --batch replaces. Fails if its name is that of another. */
static kr_names batch_symbols(const kr_import *import, kr_dim source, const char *new_name)
{
    const kr_dims *dims = import->module->dims;
    kr_arena *arena = &dims->ctx->arena;
    kr_names names = {0};
    for (int i = 0; i < import->input_count && !kr_is_static(source); i++)
        if (has_batch(import, i, source))
            KR_PUSH(arena, names, kr_dim_expr(dims, kr_size(input_at(import, i), 0))->name);
    const kr_expr *namesake = kr_map_get(&dims->declared, new_name);
    if (namesake && namesake->binder && !kr_has_name(names, new_name))
        kr_fail(dims->ctx, KR_BAD_USAGE,
                "--batch %s: the model has another size of that name\nchoose a new name",
                kr_printable(arena, new_name));
    return names;
}

static void tell_of_shared_inputs(const kr_import *import, kr_dim source)
{
    kr_context *ctx = import->module->ctx;
    for (int i = 0; i < import->input_count; i++)
        if (kr_rank(input_at(import, i)) && !has_batch(import, i, source))
            kr_notify(ctx, "--batch leaves the input \"%s\" as it is: its axis 0 is not the batch",
                      kr_printable(&ctx->arena, import->module->input_names.items[i]));
}

static void tell_of_odd_outputs(const kr_module *module, kr_dim source)
{
    kr_values results = kr_graph_results(module->main);
    for (int i = 0; i < results.count; i++)
        if (kr_rank(results.items[i]) && kr_size(results.items[i], 0) != source)
            kr_notify(module->ctx,
                      "axis 0 of the output \"%s\" is not the batch, so --batch joins the samples' "
                      "results, each %s, end to end along it",
                      kr_printable(&module->ctx->arena, module->output_names.items[i]),
                      kr_shape_text(module->dims, results.items[i]->shape));
}

static kr_dim count_runs(const kr_dims *dims, int64_t source, kr_dim size)
{
    if (source == 1)
        return size;
    if (source == 0 || !kr_is_static(size) || size % source != 0)
        kr_fail(dims->ctx, KR_UNSUPPORTED,
                "--batch %s: the model's batch is fixed at %lld, so only a multiple of that is "
                "sure to be right\n"
                "export it with a batch of 1; or, if no constant holds the batch, use --shape",
                kr_dim_text(dims, size), (long long)source);
    kr_notify(dims->ctx, "the model's batch is fixed at %lld, so --batch runs it on groups of %lld",
              (long long)source, (long long)source);
    return size / source;
}

static void vectorize(const kr_import *import, int64_t source, kr_dim size)
{
    kr_module *module = import->module;
    bool *stacked = KR_NEW(&module->ctx->arena, bool, import->input_count);
    for (int i = 0; i < import->input_count; i++)
        stacked[i] = has_batch(import, i, source);
    kr_dim runs = count_runs(module->dims, source, size);
    tell_of_shared_inputs(import, source);
    tell_of_odd_outputs(module, source);
    kr_vectorize(module, stacked, runs);
}

/* Composites have no rule for a batch. */
static kr_import import_spelled_out(kr_source_importer *import_source, const void *model,
                                    kr_import_options options, kr_dims *dims)
{
    kr_target target;
    if (options.target) {
        target = *options.target;
        target.composites = NULL;
        options.target = &target;
    }
    return import_source(model, &options, dims);
}

kr_import kr_import_batch(kr_context *ctx, kr_source_importer *import_source, const void *model,
                          kr_import_options options)
{
    take_bounds(ctx, &options);
    kr_dims *dims = kr_dims_new(ctx);
    kr_dim size = new_batch_size(dims, &options.batch);
    kr_notice **own_notices = kr_end_of_notices(ctx);
    kr_import import = import_spelled_out(import_source, model, options, dims);
    kr_dim source = source_batch(&import);
    options.batch.replaced = batch_symbols(&import, source, options.batch.symbol);
    if (kr_is_static(source) && source != size) {
        if (!import.problems.count)
            vectorize(&import, source, size);
        return import;
    }
    *own_notices = NULL;
    tell_of_shared_inputs(&import, source);
    return import_source(model, &options, kr_dims_new(ctx));
}
