/* Functions: what is between some inputs and some outputs, or a loaded model. */
#include <string.h>

#include "import/trace/lower.h"
#include "ir/print.h"

typedef KR_LIST(kr_argument) argument_list;

typedef struct draft {
    kr_trace *trace;
    argument_list inputs, outputs, input_names, output_names;

    /* As the caller gave them: */
    int input_count, output_count;
    kr_tensor *const *given_inputs, *const *given_outputs;
    const char *const *names;
    kr_source model;
} draft;

static kr_function *keep_function(kr_context *ctx, const draft *d)
{
    const argument_list *lists[] = {&d->inputs, &d->outputs, &d->input_names, &d->output_names};
    kr_argument parts[KR_COUNT_OF(lists)];
    for (int i = 0; i < KR_COUNT_OF(lists); i++)
        parts[i] = kr_list_of(lists[i]->count, lists[i]->items);
    kr_record *record = kr_record_new(ctx, d->trace, NULL);
    kr_record_arguments(ctx, record, kr_list_of(KR_COUNT_OF(parts), parts));
    const kr_argument *kept = record->arguments.as.items;
    kr_function *function = kr_record_alloc(ctx, record, 1, sizeof *function);
    *function = (kr_function){record, kept[0], kept[1], kept[2], kept[3]};
    return function;
}

static void add_name(kr_context *ctx, argument_list *names, kr_table *taken, const char *name)
{
    if (!name || !*name)
        kr_fail(ctx, KR_BAD_USAGE, "an output has no name");
    if (kr_map_get(taken, name))
        kr_fail(ctx, KR_BAD_USAGE, "two of the inputs and outputs are named \"%s\"",
                kr_printable(&ctx->arena, name));
    kr_map_set(&ctx->arena, taken, name, taken);
    KR_PUSH(&ctx->arena, *names, kr_word_argument(name));
}

/* A function that works for only one of the sizes that its inputs declare would fail on the rest
 * in the user's app. */
static void require_declared_sizes(const kr_dims *dims)
{
    for (int i = 0; i < dims->exprs.count; i++) {
        const kr_expr *size = dims->exprs.items[i];
        if (size->declared && kr_is_static(size->equals))
            kr_fail(dims->ctx, KR_INVALID_MODEL,
                    "the size \"%s\" is dynamic, but the function needs it to be %lld\n"
                    "give the input that size",
                    kr_printable(&dims->ctx->arena, size->name), (long long)size->equals);
    }
}

static void *define(kr_context *ctx, void *argument)
{
    draft *d = argument;
    kr_table taken = {0};
    for (int i = 0; i < d->input_count; i++) {
        kr_tensor *input = d->given_inputs[i];
        if (!input || !kr_is_input(input))
            kr_fail(ctx, KR_BAD_USAGE, "input %d of a function is no result of the op \"input\"",
                    i);
        KR_PUSH(&ctx->arena, d->inputs, kr_tensor_argument(input));
        add_name(ctx, &d->input_names, &taken, input->record->arguments.as.items[0].as.word);
    }
    if (d->output_count < 1)
        kr_fail(ctx, KR_BAD_USAGE, "a function needs an output");
    for (int i = 0; i < d->output_count; i++) {
        KR_PUSH(&ctx->arena, d->outputs, kr_tensor_argument(d->given_outputs[i]));
        add_name(ctx, &d->output_names, &taken,
                 d->names ? d->names[i] : kr_format(&ctx->arena, "output%d", i));
    }
    kr_function *function = keep_function(ctx, d);
    /* Importing it shows its faults now. */
    require_declared_sizes(kr_import_function(ctx, function, NULL).module->dims);
    return function;
}

kr_function *kr_function_new(kr_trace *trace, int input_count, kr_tensor *const *inputs,
                             int output_count, kr_tensor *const *outputs,
                             const char *const *output_names)
{
    draft d = {trace, .input_count = input_count, output_count, inputs, outputs, output_names};
    return kr_trace_run(trace, define, &d);
}

/* A small file can be written twice within one tick of the clock, so it goes by its content. */
static uint64_t fingerprint(const kr_model *model)
{
    enum { SMALL_FILE = 4 << 20 };
    uint64_t hash = 0;
    for (int i = 0; i < model->files.count; i++) {
        const kr_mapping *file = model->files.items[i];
        if (file->is_memory)
            continue;
        const uint64_t status[] = {file->size, file->identity.inode, file->modified};
        hash = file->size <= SMALL_FILE ? kr_hash_bytes(hash, file->bytes, file->size)
                                        : kr_hash_bytes(hash, status, sizeof status);
    }
    return hash;
}

static kr_model *open_whole(kr_context *ctx, kr_source source)
{
    kr_model *model = kr_open_model(ctx, source, &(kr_import_options){0});
    model->reader->select(model, (kr_names){0}, model->outputs);
    return model;
}

kr_model *kr_reopen_model(kr_context *ctx, const kr_function *function)
{
    kr_model *model = open_whole(ctx, function->model);
    if (fingerprint(model) != function->fingerprint)
        kr_fail(ctx, KR_FILE_ERROR, "%s or its data has changed since it was loaded\nload it again",
                kr_printable(&ctx->arena, function->model.path));
    return model;
}

static void *load(kr_context *ctx, void *argument)
{
    draft *d = argument;
    if (!d->model.path)
        kr_fail(ctx, KR_BAD_USAGE, "a model needs a path");
    const kr_model *model = open_whole(ctx, d->model);
    for (int i = 0; i < model->inputs.count; i++)
        KR_PUSH(&ctx->arena, d->input_names, kr_word_argument(model->inputs.items[i].name));
    for (int i = 0; i < model->outputs.count; i++)
        KR_PUSH(&ctx->arena, d->output_names, kr_word_argument(model->outputs.items[i]));

    kr_function *function = keep_function(ctx, d);
    function->model = d->model;
    function->fingerprint = fingerprint(model);
    function->model.path = kr_record_string(ctx, function->record, d->model.path);
    if (d->model.bytes)
        function->model.bytes = memcpy(kr_record_reserve(ctx, function->record, d->model.size),
                                       d->model.bytes, d->model.size);
    return function;
}

kr_function *kr_function_load(kr_trace *trace, const char *path, const void *bytes, size_t size)
{
    return kr_trace_run(trace, load, &(draft){trace, .model = {path, bytes, size}});
}

static const char *name_at(kr_argument names, int index)
{
    return index >= 0 && index < names.count ? names.as.items[index].as.word : NULL;
}

const char *kr_function_input(const kr_function *function, int index)
{
    return function ? name_at(function->input_names, index) : NULL;
}

const char *kr_function_output(const kr_function *function, int index)
{
    return function ? name_at(function->output_names, index) : NULL;
}

typedef struct printing {
    kr_trace *trace;
    const kr_function *function;
    bool lowered;
} printing;

static void *print(kr_context *ctx, void *argument)
{
    const printing *p = argument;
    if (!p->function)
        kr_fail(ctx, KR_BAD_USAGE, "the function is NULL");
    kr_text text = {&ctx->arena};
    if (p->lowered) {
        kr_import import = kr_import_function(ctx, p->function, NULL);
        if (import.problems.count)
            kr_fail_with(ctx, import.problems.items);
        kr_print_module(&text, import.module);
    } else {
        kr_print_trace(&text, p->function);
    }
    return (void *)kr_trace_keep_text(ctx, p->trace, kr_text_string(&text));
}

const char *kr_function_trace(kr_trace *trace, const kr_function *function)
{
    return kr_trace_run(trace, print, &(printing){trace, function, false});
}

const char *kr_function_graph(kr_trace *trace, const kr_function *function)
{
    return kr_trace_run(trace, print, &(printing){trace, function, true});
}
