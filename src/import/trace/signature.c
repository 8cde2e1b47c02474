/* Finding an op, and checking a use of it against its declaration. */
#include <string.h>

#include "import/trace/record.h"

const kr_tensor_op *const kr_tensor_op_tables[] = {
    kr_source_ops,   kr_elementwise_ops, kr_reduction_ops, kr_reshaping_ops,
    kr_indexing_ops, kr_layer_ops,       kr_call_ops,      NULL};

const kr_tensor_op *kr_find_tensor_op(kr_context *ctx, const char *name)
{
    kr_names names = {0};
    for (const kr_tensor_op *const *table = kr_tensor_op_tables; *table; table++) {
        for (const kr_tensor_op *op = *table; op->name; op++) {
            if (strcmp(op->name, name) == 0)
                return op;
            KR_PUSH(&ctx->arena, names, op->name);
        }
    }
    kr_fail(ctx, KR_BAD_USAGE, "there is no op \"%s\"\nthe nearest name is \"%s\"",
            kr_printable(&ctx->arena, name), kr_nearest_name(name, names));
}

int kr_parameter_count(const kr_tensor_op *op)
{
    int count = 0;
    while (op->parameters[count].name)
        count++;
    return count;
}

const char *kr_dtypes_text(kr_arena *arena, kr_dtypes dtypes)
{
    kr_text text = {arena};
    for (kr_dtype dtype = 0; dtype < KR_DTYPE_COUNT; dtype++)
        if (kr_dtype_in(dtype, dtypes))
            kr_text_append(&text, "%s%s",
                           !text.length          ? ""
                           : dtypes >> dtype > 1 ? ", "
                                                 : " or ",
                           kr_dtype_name(dtype));
    return kr_text_string(&text);
}

kr_dtype kr_dtype_named(kr_context *ctx, const char *name)
{
    for (kr_dtype dtype = 0; dtype < KR_DTYPE_COUNT; dtype++)
        if (strcmp(kr_dtype_name(dtype), name) == 0)
            return dtype;
    kr_fail(ctx, KR_BAD_USAGE, "there is no dtype \"%s\"\nuse %s", kr_printable(&ctx->arena, name),
            kr_dtypes_text(&ctx->arena, KR_ANY_DTYPE));
}

typedef struct agreement {
    kr_context *ctx;
    const char *witness; /* the parameter that first had the dtype; NULL until one does */
    kr_dtype dtype;
} agreement;

static void agree(agreement *a, const char *parameter, kr_dtype dtype)
{
    if (!a->witness)
        *a = (agreement){a->ctx, parameter, dtype};
    if (dtype != a->dtype)
        kr_fail(a->ctx, KR_INVALID_MODEL,
                "`%s` is %s but `%s` is %s, and nothing is promoted\ncast one to the other's dtype",
                a->witness, kr_dtype_name(a->dtype), parameter, kr_dtype_name(dtype));
}

static kr_argument_kind widest_kind(kr_argument argument, kr_argument_kind widest)
{
    if (argument.kind != KR_ARGUMENT_LIST)
        return argument.kind > widest ? argument.kind : widest;
    for (int i = 0; i < argument.count; i++)
        widest = widest_kind(argument.as.items[i], widest);
    return widest;
}

/* Where no tensor or name settles it: float32, unless all the data are integers or truths. */
static kr_dtype dtype_of_numbers(const kr_tensor_op *op, const kr_argument *arguments)
{
    kr_argument_kind widest = KR_ARGUMENT_NONE;
    for (int i = 0; op->parameters[i].name; i++) {
        if (op->parameters[i].role == KR_DTYPE_NAME)
            return KR_F32;
        if (op->parameters[i].role == KR_DATA)
            widest = widest_kind(arguments[i], widest);
    }
    return widest == KR_ARGUMENT_TRUTH ? KR_BOOL : widest == KR_ARGUMENT_INTEGER ? KR_I32 : KR_F32;
}

kr_dtype kr_check_signature(kr_context *ctx, const kr_tensor_op *op, const kr_argument *arguments)
{
    agreement a = {ctx};
    for (int i = 0; op->parameters[i].name; i++) {
        const kr_op_parameter *parameter = &op->parameters[i];
        if (arguments[i].kind == KR_ARGUMENT_NONE && !parameter->fallback)
            kr_fail(ctx, KR_INVALID_MODEL, "`%s` is missing", parameter->name);
        if (parameter->role == KR_DTYPE_NAME && arguments[i].kind != KR_ARGUMENT_NONE) {
            if (arguments[i].kind != KR_ARGUMENT_WORD)
                kr_fail(ctx, KR_INVALID_MODEL, "`%s` must name a dtype", parameter->name);
            agree(&a, parameter->name, kr_dtype_named(ctx, arguments[i].as.word));
        }
        kr_tensors tensors = {0};
        if (parameter->role == KR_DATA)
            kr_collect_tensors(&ctx->arena, &tensors, arguments[i]);
        for (int j = 0; j < tensors.count; j++)
            agree(&a, parameter->name, tensors.items[j]->dtype);
    }
    kr_dtype dtype = a.witness ? a.dtype : dtype_of_numbers(op, arguments);
    if (!kr_dtype_in(dtype, op->dtypes))
        kr_fail(ctx, KR_INVALID_MODEL, "%s does not take %s\nuse, or cast to, %s", op->name,
                kr_dtype_name(dtype), kr_dtypes_text(&ctx->arena, op->dtypes));
    return dtype;
}
