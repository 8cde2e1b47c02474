/* A function as a module, with the sizes that the options give its inputs. */
#include <string.h>

#include "eval/eval.h"
#include "import/onnx/surgery/surgery.h"
#include "import/trace/lower.h"

static kr_input_spec input_at(kr_lowerer *l, const kr_function *function, int index)
{
    return kr_input_spec_of(l, function->inputs.as.items[index].as.tensor);
}

static kr_input_spec input_named(kr_lowerer *l, const kr_function *function, const char *name)
{
    kr_arena *arena = l->builder.arena;
    kr_names names = {0};
    for (int i = 0; i < function->inputs.count; i++) {
        KR_PUSH(arena, names, kr_function_input(function, i));
        if (strcmp(names.items[i], name) == 0)
            return input_at(l, function, i);
    }
    kr_fail(arena->ctx, KR_BAD_USAGE,
            "--shape: the function has no input \"%s\"; its inputs are: %s",
            kr_printable(arena, name), kr_names_text(arena, names));
}

/* A static size stays, since the program that was traced may have computed with it. */
static void add_shape(kr_arena *arena, kr_dim_options *dims, kr_input_spec input,
                      const kr_shape_option *option)
{
    const char *name = kr_printable(arena, input.name);
    if (option->shape.rank != input.rank)
        kr_fail(arena->ctx, KR_BAD_USAGE, "--shape: the input \"%s\" has %d axes, not %d", name,
                input.rank, option->shape.rank);
    for (int axis = 0; axis < input.rank; axis++) {
        if (option->ranges[axis].low < 0)
            continue;
        if (input.symbols[axis])
            KR_PUSH(arena, *dims, (kr_dim_option){input.symbols[axis], option->ranges[axis]});
        else if (option->shape.dims[axis] != input.sizes[axis].low)
            kr_fail(arena->ctx, KR_BAD_USAGE,
                    "--shape %s: axis %d was traced with a size of %lld\n"
                    "trace the function with that axis dynamic",
                    name, axis, (long long)input.sizes[axis].low);
    }
}

static void require_symbol(kr_lowerer *l, const kr_function *function, const char *name)
{
    kr_arena *arena = l->builder.arena;
    kr_names names = {0};
    for (int i = 0; i < function->inputs.count; i++) {
        kr_input_spec input = input_at(l, function, i);
        for (int axis = 0; axis < input.rank; axis++)
            if (input.symbols[axis] && !kr_has_name(names, input.symbols[axis]))
                KR_PUSH(arena, names, input.symbols[axis]);
    }
    if (!kr_has_name(names, name))
        kr_fail(arena->ctx, KR_BAD_USAGE,
                "--dim: the function's inputs have no dynamic size \"%s\"; they have: %s",
                kr_printable(arena, name), kr_names_text(arena, names));
}

/* What --dim and --shape ask for, all by the names of the sizes. */
static kr_dim_options wanted_sizes(kr_lowerer *l, const kr_function *function)
{
    kr_arena *arena = l->builder.arena;
    kr_dim_options dims = {0};
    for (int i = 0; i < l->options->dims.count; i++) {
        require_symbol(l, function, l->options->dims.items[i].symbol);
        KR_PUSH(arena, dims, l->options->dims.items[i]);
    }
    for (int i = 0; i < l->options->shapes.count; i++) {
        const kr_shape_option *option = &l->options->shapes.items[i];
        add_shape(arena, &dims, input_named(l, function, option->input), option);
    }
    return dims;
}

/* A function that works for only one of the sizes that its inputs declare would fail on the rest
 * in the user's app. */
static void require_declared_sizes(kr_module *module)
{
    for (int i = 0; i < module->dims->exprs.count; i++) {
        const kr_expr *size = module->dims->exprs.items[i];
        if (size->declared && kr_is_static(size->equals))
            kr_fail(module->ctx, KR_INVALID_MODEL,
                    "the size \"%s\" is dynamic, but the function needs it to be %lld\n"
                    "give the input that size",
                    kr_printable(&module->ctx->arena, size->name), (long long)size->equals);
    }
}

static kr_import import_traced(const void *source, const kr_import_options *options, kr_dims *dims)
{
    const kr_function *function = source;
    kr_module *module = kr_module_new(dims, kr_fold_node);
    kr_lowerer l = kr_lowerer_for(kr_builder_for(module), options);
    l.wanted_sizes = wanted_sizes(&l, function);
    l.declares_inputs = true;
    kr_lower(&l, function->inputs);
    l.declares_inputs = false;

    dims->learning = true;
    kr_return(&l.builder, kr_lower(&l, function->outputs));
    dims->learning = false;
    require_declared_sizes(module);

    kr_arena *arena = l.builder.arena;
    kr_import import = {module, .input_count = function->inputs.count};
    for (int i = 0; i < function->inputs.count; i++)
        KR_PUSH(arena, module->input_names, kr_function_input(function, i));
    for (int i = 0; i < function->outputs.count; i++) {
        KR_PUSH(arena, module->output_names, kr_function_output(function, i));
        KR_PUSH(arena, import.output_names, kr_function_output(function, i));
    }
    return import;
}

kr_import kr_import_function(kr_context *ctx, const kr_function *function,
                             const kr_import_options *options)
{
    options = options ? options : &(kr_import_options){0};
    if (function->model.path) {
        kr_reopen_model(ctx, function);
        return kr_import_onnx(ctx, function->model, options);
    }
    return options->batch.symbol ? kr_import_batch(ctx, import_traced, function, *options)
                                 : import_traced(function, options, kr_dims_new(ctx));
}
