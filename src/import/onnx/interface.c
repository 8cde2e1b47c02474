/* The model's inputs and outputs, and the options that fix their sizes. */
#include <string.h>

#include "import/onnx/surgery/surgery.h"

/* A dynamic size of the interface. */
typedef struct symbol {
    const char *name;
    kr_range sizes;     /* that the options leave it */
    const char *option; /* the last one that narrowed them */
} symbol;

typedef struct interface {
    kr_context *ctx;
    kr_arena *arena;
    kr_definitions inputs;
    const kr_shape_option **given; /* by --shape, for each input; or NULL */
    kr_table symbols;
    kr_names symbol_names;
    const kr_import_options *options;
    symbol batch; /* in place of those that --batch replaces */
} interface;

bool kr_is_placeholder(const char *name)
{
    static const char *const placeholders[] = {"", "?", "None", "-1", "*"};
    for (int i = 0; i < KR_COUNT_OF(placeholders); i++)
        if (strcmp(name, placeholders[i]) == 0)
            return true;
    return false;
}

static int rank_of(const interface *f, int input)
{
    return f->given[input] ? f->given[input]->shape.rank : f->inputs.items[input]->info->dims.count;
}

/* The symbol that the model declares for an axis of an input, or NULL if that is static. */
static symbol *symbol_at(interface *f, int input, int axis)
{
    const kr_proto_info *info = f->inputs.items[input]->info;
    kr_proto_dim dim = info->has_rank ? info->dims.items[axis] : (kr_proto_dim){-1, ""};
    if (dim.size >= 0)
        return NULL;
    const char *name =
        kr_is_placeholder(dim.symbol) ? kr_format(f->arena, "%s:%d", info->name, axis) : dim.symbol;
    if (kr_has_name(f->options->batch.replaced, name)) {
        kr_map_set(f->arena, &f->symbols, name, &f->batch);
        return &f->batch;
    }
    symbol *found = kr_map_get(&f->symbols, name);
    if (!found) {
        found = KR_NEW(f->arena, symbol, 1);
        *found = (symbol){name, {0, KR_MAX_SIZE}};
        kr_map_set(f->arena, &f->symbols, name, found);
        KR_PUSH(f->arena, f->symbol_names, name);
    }
    return found;
}

static const char *range_text(kr_arena *arena, kr_range range)
{
    if (range.low == range.high)
        return kr_format(arena, "%lld", (long long)range.low);
    return kr_format(arena, "%lld..%lld", (long long)range.low, (long long)range.high);
}

static void narrow(interface *f, symbol *s, kr_range sizes, const char *option)
{
    kr_range both = {kr_max64(s->sizes.low, sizes.low), kr_min64(s->sizes.high, sizes.high)};
    if (both.low > both.high)
        kr_fail(f->ctx, KR_BAD_USAGE, "%s makes the size \"%s\" %s, but %s makes it %s", s->option,
                kr_printable(f->arena, s->name), range_text(f->arena, s->sizes), option,
                range_text(f->arena, sizes));
    *s = (symbol){s->name, both, option};
}

static int input_named(const interface *f, const char *name)
{
    kr_names names = {0};
    for (int i = 0; i < f->inputs.count; i++) {
        if (strcmp(f->inputs.items[i]->name, name) == 0)
            return i;
        KR_PUSH(f->arena, names, f->inputs.items[i]->name);
    }
    if (f->options->is_probe)
        return -1;
    kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the model has no input \"%s\"; its inputs are: %s",
            kr_printable(f->arena, name), kr_names_text(f->arena, names));
}

static void note_shape_option(interface *f, const kr_shape_option *option)
{
    int input = input_named(f, option->input);
    if (input < 0)
        return;
    const kr_proto_info *info = f->inputs.items[input]->info;
    const char *name = kr_printable(f->arena, info->name);
    if (info->has_rank && info->dims.count != option->shape.rank)
        kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the input \"%s\" has %d axes, not %d", name,
                info->dims.count, option->shape.rank);
    if (f->given[input] &&
        memcmp(f->given[input]->ranges, option->ranges, sizeof option->ranges) != 0)
        kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the input \"%s\" is given two shapes", name);
    f->given[input] = option;
}

static void collect_symbols(interface *f, int input)
{
    const kr_shape_option *given = f->given[input];
    for (int axis = 0; axis < rank_of(f, input); axis++) {
        symbol *s = symbol_at(f, input, axis);
        if (!given || given->ranges[axis].low < 0)
            continue;
        const char *name = kr_printable(f->arena, given->input);
        if (s)
            narrow(f, s, given->ranges[axis], kr_format(f->arena, "--shape %s", name));
        else if (given->shape.dims[axis] < 0)
            kr_fail(f->ctx, KR_BAD_USAGE,
                    "--shape %s: axis %d is static, so it cannot have a range\n"
                    "export the model with that axis dynamic",
                    name, axis);
    }
}

static void apply_dim_option(interface *f, const kr_dim_option *option)
{
    symbol *s = kr_map_get(&f->symbols, option->symbol);
    const char *name = kr_printable(f->arena, option->symbol);
    if (!s && f->options->is_probe)
        return;
    if (!s && !f->symbol_names.count)
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--dim: the model's inputs have no dynamic size \"%s\"; they have none at all\n"
                "to change a static size, use --shape or --batch",
                name);
    if (!s)
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--dim: the model's inputs have no dynamic size \"%s\"; they have: %s", name,
                kr_names_text(f->arena, f->symbol_names));
    narrow(f, s, option->sizes, kr_format(f->arena, "--dim %s", name));
}

static kr_dim size_at(interface *f, kr_dims *dims, int input, int axis)
{
    if (f->given[input] && f->given[input]->shape.dims[axis] >= 0)
        return f->given[input]->shape.dims[axis];
    const symbol *s = symbol_at(f, input, axis);
    if (!s)
        return f->inputs.items[input]->info->dims.items[axis].size;
    if (s->sizes.low == s->sizes.high)
        return s->sizes.low;
    kr_dim dim = kr_dim_declare(dims, s->name);
    if (!kr_dim_restrict(dims, dim, s->sizes))
        kr_fail(f->ctx, KR_BAD_USAGE,
                "%s makes the size \"%s\" %s, but the model needs it to be %s", s->option,
                kr_printable(f->arena, s->name), range_text(f->arena, s->sizes),
                range_text(f->arena, kr_dim_range(dims, dim)));
    if (kr_is_static(dim))
        kr_notify(f->ctx, "the size \"%s\" is declared dynamic, but the model needs it to be %lld",
                  kr_printable(f->arena, s->name), (long long)dim);
    return dim;
}

static kr_value *import_input(interface *f, kr_builder *b, int input)
{
    const kr_proto_info *info = f->inputs.items[input]->info;
    const char *name = kr_printable(f->arena, info->name);
    const char *what = kr_format(f->arena, "the input \"%s\"", name);
    kr_dtype dtype;
    if (info->container)
        kr_fail(f->ctx, KR_UNSUPPORTED,
                "%s is %s\nexport the model with only tensors as its inputs", what,
                info->container);
    if (!kr_proto_has_dtype(info->element_type, &dtype))
        kr_fail(f->ctx, KR_UNSUPPORTED, "%s",
                kr_proto_type_refusal(f->arena, what, info->element_type));
    if (!info->has_rank && !f->given[input])
        kr_fail(f->ctx, KR_UNSUPPORTED,
                "%s has an unknown rank\n"
                "give its shape with --shape %s=SIZE,SIZE,... (-1 keeps a size dynamic)",
                what, name);
    if (rank_of(f, input) > KR_MAX_RANK)
        kr_fail(f->ctx, KR_UNSUPPORTED, "%s has more than %d axes", what, KR_MAX_RANK);

    kr_shape shape = {rank_of(f, input)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = size_at(f, b->dims, input, axis);
    kr_value *parameter = kr_parameter(b, dtype, shape);
    const kr_constant *frozen = kr_frozen_value(f->options, info->name);
    return frozen ? kr_broadcast(b, kr_constant_value(b, frozen), shape) : parameter;
}

void kr_import_inputs(kr_scope *scope)
{
    kr_builder *b = &scope->builder;
    const kr_import_options *options = scope->importer->options;
    kr_definitions inputs = scope->graph->parameters;
    interface f = {b->ctx,
                   b->arena,
                   inputs,
                   KR_NEW(b->arena, const kr_shape_option *, inputs.count),
                   .options = options,
                   .batch = {options->batch.symbol, options->batch.sizes, "--batch"}};
    for (int i = 0; i < options->shapes.count; i++)
        note_shape_option(&f, &options->shapes.items[i]);
    for (int i = 0; i < inputs.count; i++)
        collect_symbols(&f, i);
    for (int i = 0; i < options->dims.count; i++)
        apply_dim_option(&f, &options->dims.items[i]);

    for (int i = 0; i < inputs.count; i++) {
        scope->items[inputs.items[i]->slot] = kr_tensor_item(import_input(&f, b, i));
        KR_PUSH(b->arena, b->module->input_names, inputs.items[i]->name);
    }
}

kr_value *kr_stand_in(kr_scope *scope, const kr_definition *definition)
{
    kr_builder *b = &scope->builder;
    const kr_proto_info *info = definition->info;
    kr_dtype dtype;
    /* Integers are often sizes, whose readers would fail for want of their values. */
    if (!info || !info->has_rank || info->dims.count > KR_MAX_RANK ||
        !kr_proto_has_dtype(info->element_type, &dtype) || !kr_is_float(dtype))
        return NULL;

    kr_shape shape = {info->dims.count};
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_proto_dim dim = info->dims.items[axis];
        if (dim.size < 0 && !kr_map_get(&b->dims->declared, dim.symbol))
            return NULL;
        shape.dims[axis] = dim.size < 0 ? kr_dim_declare(b->dims, dim.symbol) : dim.size;
        count *= (double)kr_max64(dim.size, 1);
    }
    if (count > KR_MAX_SIZE)
        return NULL;
    b->dims->learning = false; /* a guess proves nothing */
    KR_PUSH(b->arena, b->module->input_names, definition->name);
    return kr_parameter(b, dtype, shape);
}

static void add_result(kr_builder *b, const char *name, kr_value *value)
{
    KR_PUSH(b->arena, b->module->output_names, name);
    kr_return(b, KR_VALUES(value));
}

static bool is_taken(const kr_importer *importer, const char *name)
{
    for (int i = 0; i < importer->added_outputs.count; i++)
        if (strcmp(importer->added_outputs.items[i].name, name) == 0)
            return true;
    return kr_map_get(&importer->model->main->names, name) != NULL;
}

void kr_onnx_add_model_output(kr_onnx_node *node, const char *suffix, kr_value *value)
{
    kr_importer *importer = node->scope->importer;
    kr_arena *arena = node->builder.arena;
    const char *stem = kr_format(arena, "%s_%s", node->proto->output_names.items[0], suffix);
    const char *name = stem;
    for (int number = 2; is_taken(importer, name); number++)
        name = kr_format(arena, "%s_%d", stem, number);
    KR_PUSH(arena, importer->added_outputs, (kr_added_output){name, value});
}

/* Makes results of all that was computed and that nothing built has used. */
static void return_frontier(kr_scope *scope)
{
    for (int slot = 0; slot < scope->graph->definitions.count; slot++) {
        kr_value *value = scope->items[slot].tensor;
        if (value && !value->uses && !kr_op_is(value->node->op, KR_PLUMBING))
            add_result(&scope->builder, scope->graph->definitions.items[slot]->name, value);
    }
}

void kr_import_outputs(kr_scope *scope)
{
    kr_builder *b = &scope->builder;
    kr_definitions results = scope->graph->results;
    bool complete = !scope->importer->problems.count;
    if (!results.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the model has no outputs");
    for (int i = 0; i < results.count; i++) {
        kr_item item = kr_scope_get(scope, results.items[i]);
        if (item.tensor)
            add_result(b, results.items[i]->name, item.tensor);
        else if (complete)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "the output \"%s\" is %s\nexport the model with only tensors as its outputs",
                    kr_printable(b->arena, results.items[i]->name),
                    item.kind == KR_ITEM_SEQUENCE ? "a sequence" : "an empty optional");
    }
    for (int i = 0; i < scope->importer->added_outputs.count; i++) {
        kr_added_output added = scope->importer->added_outputs.items[i];
        add_result(b, added.name, added.value);
    }
    if (!complete)
        return_frontier(scope);
}
