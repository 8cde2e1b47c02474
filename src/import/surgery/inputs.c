/* The module's parameters, with the sizes that the options give them. */
#include <string.h>

#include "import/surgery/surgery.h"
#include "ir/build.h"

/* A dynamic size of the interface. */
typedef struct symbol {
    const char *name;
    kr_range sizes;    /* that are left to it */
    const char *cause; /* the last option or input that narrowed them */
} symbol;

typedef struct interface {
    kr_context *ctx;
    kr_arena *arena;
    const kr_part *part;
    kr_table symbols; /* by the source's names */
    kr_names symbol_names;
    symbol batch; /* in place of those that --batch replaces */
} interface;

const kr_shape_option *kr_given_shape(const kr_import_options *options, const char *input)
{
    for (int i = 0; i < options->shapes.count; i++)
        if (strcmp(options->shapes.items[i].input, input) == 0)
            return &options->shapes.items[i];
    return NULL;
}

bool kr_can_be_input(const kr_part *part, const kr_tensor_spec *input)
{
    return !input->refusal && input->has_dtype &&
           (input->rank >= 0 || input->frozen || kr_given_shape(&part->options, input->name));
}

static _Noreturn void refuse_input(kr_context *ctx, const kr_tensor_spec *input)
{
    const char *name = kr_printable(&ctx->arena, input->name);
    if (input->refusal)
        kr_fail(ctx, KR_UNSUPPORTED, "%s\n%s", input->refusal, input->advice ? input->advice : "");
    if (!input->has_dtype)
        kr_fail(ctx, KR_UNSUPPORTED, "the input \"%s\" has no element type", name);
    kr_fail(ctx, KR_UNSUPPORTED,
            "the input \"%s\" has an unknown rank\n"
            "give its shape with --shape %s=SIZE,SIZE,... (-1 keeps a size dynamic)",
            name, name);
}

static void check_shape_option(const interface *f, const kr_shape_option *option)
{
    const kr_tensor_spec *input = kr_spec_named(f->part->inputs, option->input);
    const char *name = kr_printable(f->arena, option->input);
    if (!input && f->part->is_probe)
        return;
    if (!input) {
        kr_names names = {0};
        for (int i = 0; i < f->part->inputs.count; i++)
            KR_PUSH(f->arena, names, f->part->inputs.items[i].name);
        kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the model has no input \"%s\"; its inputs are: %s",
                name, kr_names_text(f->arena, names));
    }
    if (input->rank >= 0 && input->rank != option->shape.rank)
        kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the input \"%s\" has %d axes, not %d", name,
                input->rank, option->shape.rank);
    const kr_shape_option *first = kr_given_shape(&f->part->options, option->input);
    if (memcmp(first->ranges, option->ranges, sizeof option->ranges) != 0)
        kr_fail(f->ctx, KR_BAD_USAGE, "--shape: the input \"%s\" is given two shapes", name);
}

static symbol *symbol_named(interface *f, const char *name)
{
    symbol *found = kr_map_get(&f->symbols, name);
    if (!found) {
        found = KR_COPY(f->arena, symbol, &((symbol){name, KR_ANY_SIZE}), 1);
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

/* `cause` and `subject` say who asks for it, as in "--shape x". */
static void narrow(interface *f, const char *name, kr_range sizes, const char *cause,
                   const char *subject)
{
    symbol *s = symbol_named(f, name);
    if (sizes.low <= s->sizes.low && sizes.high >= s->sizes.high)
        return;
    cause = kr_format(f->arena, "%s %s", cause, kr_printable(f->arena, subject));
    kr_range both = {kr_max64(s->sizes.low, sizes.low), kr_min64(s->sizes.high, sizes.high)};
    if (both.low > both.high)
        kr_fail(f->ctx, KR_BAD_USAGE, "%s makes the size \"%s\" %s, but %s makes it %s", s->cause,
                kr_printable(f->arena, name), range_text(f->arena, s->sizes), cause,
                range_text(f->arena, sizes));
    *s = (symbol){s->name, both, cause};
}

static void change_static_size(const interface *f, kr_tensor_spec *input, int axis, kr_range sizes)
{
    const char *name = kr_printable(f->arena, input->name);
    if (sizes.low < sizes.high)
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--shape %s: axis %d is static, so it cannot have a range\n"
                "export the model with that axis dynamic",
                name, axis);
    if (f->part->model->is_traced && sizes.low != input->sizes[axis].low)
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--shape %s: axis %d was traced with a size of %lld\n"
                "trace the function with that axis dynamic",
                name, axis, (long long)input->sizes[axis].low);
    input->sizes[axis] = sizes;
}

/* Narrows the input's symbols, wherever else they appear, by all that is said of its shape. */
static void settle_shape(interface *f, kr_tensor_spec *input)
{
    const kr_shape_option *given = kr_given_shape(&f->part->options, input->name);
    kr_shape frozen = input->frozen ? input->frozen->shape : KR_SCALAR;
    if (input->rank < 0) {
        input->rank = given ? given->shape.rank : frozen.rank;
        for (int axis = 0; axis < input->rank; axis++) {
            input->sizes[axis] = KR_ANY_SIZE;
            input->symbols[axis] = kr_axis_symbol(f->arena, input->name, axis);
        }
    }
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = input->symbols[axis];
        bool is_given = given && given->ranges[axis].low >= 0;
        if (!name) {
            if (is_given)
                change_static_size(f, input, axis, given->ranges[axis]);
            continue;
        }
        narrow(f, name, input->sizes[axis], "the input", input->name);
        if (is_given)
            narrow(f, name, given->ranges[axis], "--shape", input->name);
        if (frozen.rank)
            narrow(f, name, (kr_range){frozen.dims[axis], frozen.dims[axis]}, "--freeze",
                   input->name);
    }
}

static void apply_dim_option(interface *f, const kr_dim_option *option)
{
    const char *name = kr_printable(f->arena, option->symbol);
    if (kr_map_get(&f->symbols, option->symbol))
        narrow(f, option->symbol, option->sizes, "--dim", option->symbol);
    else if (f->part->is_probe)
        return;
    else if (f->symbol_names.count)
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--dim: the model's inputs have no dynamic size \"%s\"; they have: %s", name,
                kr_names_text(f->arena, f->symbol_names));
    else
        kr_fail(f->ctx, KR_BAD_USAGE,
                "--dim: the model's inputs have no dynamic size \"%s\"; they have none at all\n"
                "to change a static size, use --shape or --batch",
                name);
}

static kr_dim size_of(const interface *f, kr_dims *dims, const symbol *s)
{
    if (s->sizes.low == s->sizes.high)
        return s->sizes.low;
    kr_dim dim = kr_dim_declare(dims, s->name);
    if (!kr_dim_restrict(dims, dim, s->sizes))
        kr_fail(f->ctx, KR_BAD_USAGE,
                "%s makes the size \"%s\" %s, but the model needs it to be %s", s->cause,
                kr_printable(f->arena, s->name), range_text(f->arena, s->sizes),
                range_text(f->arena, kr_dim_range(dims, dim)));
    if (kr_is_static(dim))
        kr_notify(f->ctx, "the size \"%s\" is declared dynamic, but the model needs it to be %lld",
                  kr_printable(f->arena, s->name), (long long)dim);
    return dim;
}

static kr_value *declare(interface *f, kr_builder *b, const kr_tensor_spec *input)
{
    kr_shape shape = {input->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = input->symbols[axis]
                               ? size_of(f, b->dims, symbol_named(f, input->symbols[axis]))
                               : input->sizes[axis].low;
    KR_PUSH(b->arena, b->module->input_names, input->name);
    kr_value *parameter = kr_parameter(b, input->dtype, shape);
    return input->frozen ? kr_broadcast(b, kr_constant_value(b, input->frozen), shape) : parameter;
}

kr_named_values kr_declare_inputs(const kr_part *part, kr_builder *b)
{
    const kr_import_options *options = &part->options;
    interface f = {b->ctx, b->arena, part,
                   .batch = {options->batch.symbol, options->batch.sizes, "--batch"}};
    for (int i = 0; i < part->batch_symbols.count; i++)
        kr_map_set(b->arena, &f.symbols, part->batch_symbols.items[i], &f.batch);
    for (int i = 0; i < options->shapes.count; i++)
        check_shape_option(&f, &options->shapes.items[i]);

    int count = part->inputs.count;
    kr_tensor_spec *inputs = KR_COPY(b->arena, kr_tensor_spec, part->inputs.items, count);
    for (int i = 0; i < count; i++) {
        if (!kr_can_be_input(part, &inputs[i]))
            refuse_input(b->ctx, &inputs[i]);
        settle_shape(&f, &inputs[i]);
    }
    for (int i = 0; i < options->dims.count; i++)
        apply_dim_option(&f, &options->dims.items[i]);

    kr_named_values values = {0};
    for (int i = 0; i < count; i++)
        KR_PUSH(b->arena, values, (kr_named_value){inputs[i].name, declare(&f, b, &inputs[i])});
    return values;
}
