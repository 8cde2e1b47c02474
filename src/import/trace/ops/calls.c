/* Calling a function, traced or loaded: its body is lowered in the caller's place. */
#include "import/trace/lower.h"

/* Whether the size is one of the caller's own inputs', which then must not promise more. */
static bool is_promised(const kr_dims *dims, kr_dim size)
{
    return dims->learning && !kr_is_static(size) && kr_dim_expr(dims, size)->declared;
}

/* `symbols` holds the size that each name has had so far. */
static kr_dim fit_size(kr_builder *b, const kr_tensor_spec *input, int axis, kr_dim size,
                       kr_table *symbols)
{
    const char *name = kr_printable(b->arena, input->name), *symbol = input->symbols[axis];
    kr_range wanted = input->sizes[axis], found = kr_dim_range(b->dims, size);
    bool fits = found.high >= wanted.low && found.low <= wanted.high &&
                (wanted.low < wanted.high || kr_dim_unify(b->dims, size, wanted.low, &size));
    const char *demand =
        kr_format(b->arena, "axis %d of the input \"%s\" must have a size %s%s", axis, name,
                  wanted.low < wanted.high ? "" : "of ", kr_bounds_text(b->arena, wanted));
    KR_REQUIRE(b, fits, "%s, not %s", demand, kr_dim_text(b->dims, size));
    if (is_promised(b->dims, size))
        KR_REQUIRE(b, found.low >= wanted.low && found.high <= wanted.high,
                   "%s, but \"%s\" may be %s\nnarrow the range of the caller's input", demand,
                   kr_dim_text(b->dims, size), kr_bounds_text(b->arena, found));
    if (!symbol)
        return size;
    const kr_dim *earlier = kr_map_get(symbols, symbol);
    if (earlier)
        KR_REQUIRE(b, kr_dim_unify(b->dims, *earlier, size, &size),
                   "the size \"%s\" is %s in the input \"%s\", but %s before",
                   kr_printable(b->arena, symbol), kr_dim_text(b->dims, size), name,
                   kr_dim_text(b->dims, *earlier));
    kr_map_set(b->arena, symbols, symbol, KR_COPY(b->arena, kr_dim, &size, 1));
    return size;
}

static kr_value *fit_argument(kr_builder *b, kr_tensor_spec input, kr_given given,
                              kr_table *symbols)
{
    kr_value *x = kr_given_tensor(given, KR_ANY_DTYPE);
    const char *name = kr_printable(b->arena, input.name);
    if (input.refusal || !input.has_dtype)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the input \"%s\" is of a type that kerf cannot hold",
                name);
    KR_REQUIRE(b, x->dtype == input.dtype,
               "the input \"%s\" must be %s, not %s\ncast it: nothing is promoted", name,
               kr_dtype_name(input.dtype), kr_dtype_name(x->dtype));
    KR_REQUIRE(b, input.rank < 0 || kr_rank(x) == input.rank,
               "the input \"%s\" must have %d axes, not %d", name, input.rank, kr_rank(x));
    kr_shape shape = x->shape;
    for (int axis = 0; axis < input.rank; axis++)
        shape.dims[axis] = fit_size(b, &input, axis, shape.dims[axis], symbols);
    return kr_reshape(b, x, shape);
}

/* Errors in the model's nodes show the line that calls it. */
static kr_values inline_model(kr_builder *b, const kr_model *model,
                              const kr_import_options *options, kr_values arguments)
{
    kr_named_values inputs = {0};
    for (int i = 0; i < arguments.count; i++)
        KR_PUSH(b->arena, inputs,
                (kr_named_value){model->inputs.items[i].name, arguments.items[i]});
    int first_origin = b->module->origins.count;
    kr_named_values outputs = kr_build_model(model, b, options, inputs, NULL);
    for (int i = first_origin; i < b->module->origins.count; i++)
        b->module->origins.items[i]->traceback = b->origin->traceback;

    kr_values results = {outputs.count, KR_NEW(b->arena, kr_value *, outputs.count)};
    for (int i = 0; i < outputs.count; i++)
        results.items[i] = outputs.items[i].value;
    return results;
}

static kr_value *lower_call(kr_builder *b, kr_op_call *call)
{
    kr_given callee = kr_given_at(call, 0), given = kr_given_at(call, 1);
    if (callee.value.kind != KR_ARGUMENT_FUNCTION)
        kr_refuse_given(callee, "a function");
    const kr_function *f = callee.value.as.function;
    const kr_model *model = f->model.path ? kr_reopen_model(b->ctx, f) : NULL;
    int count = f->input_names.count;
    KR_REQUIRE(b, kr_given_count(given) == count,
               "the function takes the inputs %s, but is given %d",
               kr_argument_text(b->arena, f->input_names), kr_given_count(given));

    kr_lowerer body = kr_lowerer_within(call->lowerer);
    kr_values arguments = {count, KR_NEW(b->arena, kr_value *, count)};
    kr_table symbols = {0};
    for (int i = 0; i < count; i++) {
        const kr_tensor *input = model ? NULL : f->inputs.as.items[i].as.tensor;
        kr_tensor_spec spec = model ? model->inputs.items[i] : kr_input_spec_of(&body, input);
        arguments.items[i] = fit_argument(b, spec, kr_given_item(given, i), &symbols);
        if (input)
            kr_give_value(&body, input, arguments.items[i]);
    }
    call->results =
        model ? inline_model(b, model, body.options, arguments) : kr_lower(&body, f->outputs);
    return NULL;
}

bool kr_is_call(const kr_record *record)
{
    return record->op && record->op->lower == lower_call;
}

const kr_tensor_op kr_call_ops[] = {
    {"call", lower_call, 0, KR_ANY_DTYPE, KR_PARAMETERS({"function"}, {"inputs"}),
     "The results of a traced function or a loaded model, on a list of tensors."},
    {0},
};
