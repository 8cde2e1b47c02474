/* --batch. A dynamic batch is fixed or renamed. A static one is imported as it is, and the graph is
 * then vectorized; so no constant is ever taken for the batch because it happens to equal it. */
#include <string.h>

#include "import/surgery/surgery.h"
#include "passes/batch/vectorize.h"
#include "passes/interface/ports.h"
#include "passes/pass.h"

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

/* Where the source has its batch. */
typedef struct survey {
    const kr_import *import;
    kr_dim size;
    int *axes; /* for each parameter; KR_SHARED if it has no batch */
} survey;

static const kr_value *input_at(const kr_import *import, int index)
{
    return import->module->main->parameters.items[index];
}

/* The n of its --layout, or else 0. Other ports' layouts must wait: an import that has problems may
 * lack those ports. */
static int batch_axis(const kr_module *module, const kr_batch_option *batch, const char *name,
                      const kr_value *port)
{
    kr_interface_options own = {0};
    for (int i = 0; i < batch->labels->layouts.count; i++) {
        kr_layout_option layout = batch->labels->layouts.items[i];
        if (!layout.name || strcmp(layout.name, name) == 0)
            KR_PUSH(&module->ctx->arena, own.layouts, layout);
    }
    return kr_layout_of(module, &own, name, port).batch_axis;
}

static bool is_inner_size(const survey *s, const int *axes, kr_dim size)
{
    for (int i = 0; i < s->import->input_count; i++)
        for (int axis = 0; axis < kr_rank(input_at(s->import, i)); axis++)
            if (axis != axes[i] && kr_size(input_at(s->import, i), axis) == size)
                return true;
    return false;
}

/* Exporters often give each input's batch a symbol of its own. */
static bool has_batch(const survey *s, const int *axes, int index)
{
    const kr_value *input = input_at(s->import, index);
    if (kr_rank(input) == 0)
        return false;
    kr_dim size = kr_size(input, axes[index]);
    return size == s->size ||
           (!kr_is_static(size) && !kr_is_static(s->size) && !is_inner_size(s, axes, size));
}

/* The first input whose batch is labelled as a later axis tells the size; or else the first of the
 * highest rank. */
static survey find_batch(const kr_import *import, const kr_batch_option *batch)
{
    const kr_module *module = import->module;
    kr_arena *arena = &module->ctx->arena;
    int count = import->input_count, *axes = KR_NEW(arena, int, count), chief = 0;
    for (int i = 0; i < count; i++) {
        axes[i] = batch_axis(module, batch, module->input_names.items[i], input_at(import, i));
        if (!axes[chief] &&
            (axes[i] || kr_rank(input_at(import, i)) > kr_rank(input_at(import, chief))))
            chief = i;
    }
    if (count == 0 || kr_rank(input_at(import, chief)) == 0)
        kr_fail(module->ctx, KR_BAD_USAGE, "--batch: no input has an axis 0");
    survey s = {import, kr_size(input_at(import, chief), axes[chief]), KR_NEW(arena, int, count)};
    for (int i = 0; i < count; i++)
        s.axes[i] = has_batch(&s, axes, i) ? axes[i] : KR_SHARED;
    return s;
}

/* The source's symbols that --batch replaces. Fails if its name is that of another. */
static kr_names batch_symbols(const survey *s, const char *new_name)
{
    const kr_dims *dims = s->import->module->dims;
    kr_arena *arena = &dims->ctx->arena;
    kr_names names = {0};
    for (int i = 0; i < s->import->input_count && !kr_is_static(s->size); i++)
        if (s->axes[i] != KR_SHARED)
            KR_PUSH(arena, names,
                    kr_dim_expr(dims, kr_size(input_at(s->import, i), s->axes[i]))->name);
    const kr_expr *namesake = kr_map_get(&dims->declared, new_name);
    if (namesake && namesake->binder && !kr_has_name(names, new_name))
        kr_fail(dims->ctx, KR_BAD_USAGE,
                "--batch %s: the model has another size of that name\nchoose a new name",
                kr_printable(arena, new_name));
    return names;
}

static void tell_of_shared_inputs(const survey *s)
{
    const kr_module *module = s->import->module;
    for (int i = 0; i < s->import->input_count; i++)
        if (kr_rank(input_at(s->import, i)) && s->axes[i] == KR_SHARED)
            kr_notify(module->ctx,
                      "--batch leaves the input \"%s\" as it is: its axis 0 is not the batch; if "
                      "another is, call that n in a --layout",
                      kr_printable(&module->ctx->arena, module->input_names.items[i]));
}

static const int *output_axes(const survey *s, const kr_batch_option *batch)
{
    const kr_module *module = s->import->module;
    kr_values results = kr_graph_results(module->main);
    int *axes = KR_NEW(&module->ctx->arena, int, results.count);
    for (int i = 0; i < results.count; i++) {
        const char *name = module->output_names.items[i];
        axes[i] = batch_axis(module, batch, name, results.items[i]);
        if (kr_rank(results.items[i]) && kr_size(results.items[i], axes[i]) != s->size)
            kr_notify(
                module->ctx,
                "axis %d of the output \"%s\" is not the batch, so --batch joins the samples' "
                "results, each %s, end to end along it; to choose another, call that n in a "
                "--layout",
                axes[i], kr_printable(&module->ctx->arena, name),
                kr_shape_text(module->dims, results.items[i]->shape));
    }
    return axes;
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

static void vectorize(const survey *s, const kr_batch_option *batch, kr_dim size)
{
    kr_module *module = s->import->module;
    kr_dim runs = count_runs(module->dims, s->size, size);
    tell_of_shared_inputs(s);
    kr_vectorize(module, s->axes, output_axes(s, batch), runs);
}

/* Composites have no rule for a batch. */
static void spell_out_composites(kr_import *import)
{
    kr_compilation c = {import->module, .problems = import->problems};
    kr_run_passes(&c, (kr_passes){(const kr_pass *[]){&kr_pass_inline_composites}, 1});
    import->problems = c.problems;
}

kr_import kr_import_batch(kr_part part)
{
    kr_context *ctx = part.ctx;
    const kr_batch_option *batch = &part.options.batch;
    take_bounds(ctx, &part.options);
    kr_dims *dims = kr_dims_new(ctx);
    kr_dim size = new_batch_size(dims, batch);
    kr_notice **own_notices = kr_end_of_notices(ctx);
    kr_import import = kr_import_part(&part, dims);
    survey source = find_batch(&import, batch);
    part.batch_symbols = batch_symbols(&source, batch->symbol);
    if (kr_is_static(source.size) && source.size != size) {
        spell_out_composites(&import);
        if (!import.problems.count)
            vectorize(&source, batch, size);
        return import;
    }
    *own_notices = NULL;
    tell_of_shared_inputs(&source);
    return kr_import_part(&part, kr_dims_new(ctx));
}
