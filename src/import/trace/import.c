/* The reader of traced functions. A tensor goes by its name as an input or an output, or else by
 * that in the trace's listing. */
#include <string.h>

#include "import/trace/lower.h"

typedef struct traced_model {
    kr_model base;
    kr_context *ctx;
    const kr_function *function;
    kr_names names;
    kr_table tensors;     /* by name */
    kr_table first_names; /* by tensor */

    /* Of the selection; the tables are sets of tensors. */
    kr_names outputs;
    kr_argument results;
    kr_table cuts, needed;
} traced_model;

/* A name keeps its first meaning. */
static void add_name(traced_model *m, const char *name, kr_tensor *tensor)
{
    kr_arena *arena = &m->ctx->arena;
    if (kr_map_get(&m->tensors, name))
        return;
    KR_PUSH(arena, m->names, name);
    kr_map_set(arena, &m->tensors, name, tensor);
    if (!kr_pointer_map_get(&m->first_names, tensor))
        kr_pointer_map_set(arena, &m->first_names, tensor, (void *)name);
}

static void add_listed_names(traced_model *m)
{
    kr_records records = kr_listed_records(&m->ctx->arena, m->function);
    for (int i = 0, number = 0; i < records.count; i++)
        for (kr_tensor *t = records.items[i]->results; t; t = kr_tensor_next(t))
            add_name(m, kr_format(&m->ctx->arena, "t%d", number++), t);
}

static kr_tensor_spec find(kr_model *base, const char *option, const char *name)
{
    traced_model *m = (traced_model *)base;
    if (!kr_map_get(&m->tensors, name))
        add_listed_names(m);
    const kr_tensor *tensor = kr_map_get(&m->tensors, name);
    if (!tensor)
        kr_refuse_tensor_name(m->ctx, option, name, m->names);
    /* One tensor may be several outputs, but only one input. */
    if (strcmp(option, "output") != 0 || !kr_has_name(base->outputs, name))
        name = kr_pointer_map_get(&m->first_names, tensor);
    const kr_tensor_spec *input = kr_spec_named(base->inputs, name);
    return input ? *input : (kr_tensor_spec){name, tensor->dtype, .has_dtype = true, .rank = -1};
}

static bool reach(void *model, const kr_tensor *tensor)
{
    traced_model *m = model;
    kr_pointer_map_set(&m->ctx->arena, &m->needed, tensor, m);
    return kr_pointer_map_get(&m->cuts, tensor) != NULL;
}

static void select_records(kr_model *base, kr_names cuts, kr_names outputs)
{
    traced_model *m = (traced_model *)base;
    kr_arena *arena = &m->ctx->arena;
    m->cuts = m->needed = (kr_table){0};
    for (int i = 0; i < cuts.count; i++)
        kr_pointer_map_set(arena, &m->cuts, kr_map_get(&m->tensors, cuts.items[i]), m);
    kr_argument *results = KR_NEW(arena, kr_argument, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        results[i] = kr_tensor_argument(kr_map_get(&m->tensors, outputs.items[i]));
    m->outputs = outputs;
    m->results = kr_list_of(outputs.count, results);
    kr_records_behind(arena, m->results, reach, m);
}

static bool needs(const kr_model *base, const char *input)
{
    const traced_model *m = (const traced_model *)base;
    return kr_pointer_map_get(&m->needed, kr_map_get(&m->tensors, input)) != NULL;
}

/* Each op was tried when it was recorded, so there is no list of problems to gather. */
static kr_named_values build(const kr_model *base, kr_builder *b, const kr_import_options *options,
                             kr_named_values inputs, kr_problems *problems)
{
    (void)problems;
    const traced_model *m = (const traced_model *)base;
    kr_lowerer l = kr_lowerer_for(*b, options);
    l.is_cut = m->cuts.count > 0;
    for (int i = 0; i < inputs.count; i++)
        kr_give_value(&l, kr_map_get(&m->tensors, inputs.items[i].name), inputs.items[i].value);
    kr_values values = kr_lower(&l, m->results);
    kr_named_values outputs = {0};
    for (int i = 0; i < values.count; i++)
        KR_PUSH(b->arena, outputs, (kr_named_value){m->outputs.items[i], values.items[i]});
    return outputs;
}

static const kr_reader reader = {find, select_records, needs, build};

kr_import kr_import_function(kr_context *ctx, const kr_function *function,
                             const kr_import_options *options)
{
    options = options ? options : &(kr_import_options){0};
    if (function->model.path) {
        kr_reopen_model(ctx, function);
        return kr_import_source(ctx, function->model, options);
    }
    traced_model m = {{&reader, .is_traced = true}, ctx, function};
    kr_lowerer l = kr_lowerer_new(ctx);
    for (int i = 0; i < function->inputs.count; i++) {
        kr_tensor *input = function->inputs.as.items[i].as.tensor;
        KR_PUSH(&ctx->arena, m.base.inputs, kr_input_spec_of(&l, input));
        add_name(&m, kr_function_input(function, i), input);
    }
    for (int i = 0; i < function->outputs.count; i++) {
        KR_PUSH(&ctx->arena, m.base.outputs, kr_function_output(function, i));
        add_name(&m, kr_function_output(function, i), function->outputs.as.items[i].as.tensor);
    }
    return kr_import_model(ctx, &m.base, options);
}
