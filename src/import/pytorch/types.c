/* The types that a program declares. Sizes flow through its nodes, so their expressions, which are
 * SymPy's, are read only to tell which are equal and what their ranges are. */
#include <stdlib.h>
#include <string.h>

#include "import/pytorch/program.h"

enum { STRIDED_LAYOUT = 7 };
#define MAX_STRIDE ((int64_t)1 << 48)

bool kr_torch_dtype(int64_t code, kr_dtype *dtype, bool *is_complex)
{
    static const struct {
        int code;
        kr_dtype dtype;
        bool is_complex;
    } known[] = {
        {1, KR_U8},        {2, KR_I8},         {3, KR_I16},        {4, KR_I32},   {5, KR_I64},
        {6, KR_F16},       {7, KR_F32},        {8, KR_F64},        {12, KR_BOOL}, {13, KR_BF16},
        {9, KR_F16, true}, {10, KR_F32, true}, {11, KR_F64, true}, {28, KR_U16},
    };
    for (int i = 0; i < KR_COUNT_OF(known); i++) {
        if (known[i].code == code) {
            *dtype = known[i].dtype;
            *is_complex = known[i].is_complex;
            return true;
        }
    }
    return false;
}

static bool skip(const char **text, const char *prefix)
{
    bool is_there = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += is_there ? strlen(prefix) : 0;
    return is_there;
}

static int64_t read_integer(const char **text)
{
    char *end;
    int64_t number = strtoll(*text, &end, 10);
    *text = end;
    return kr_max64(kr_min64(number, KR_MAX_SIZE), -KR_MAX_SIZE);
}

static int64_t bound_of(kr_context *ctx, const kr_json *range, const char *key, int64_t none)
{
    const kr_json *bound = kr_json_member(range, key);
    return bound ? kr_max64(kr_min64(kr_json_int(ctx, bound), KR_MAX_SIZE), -KR_MAX_SIZE) : none;
}

/* Of a symbol, or of a * symbol + b, which is all that the size of an input can be. */
static kr_range range_of(kr_program *p, const char *text)
{
    const kr_range any = {-KR_MAX_SIZE, KR_MAX_SIZE};
    bool is_sum = skip(&text, "Add("), is_product = skip(&text, "Mul(Integer(");
    int64_t factor = is_product ? read_integer(&text) : 1;
    if (factor < 1 || !skip(&text, is_product ? "), Symbol('" : "Symbol('") || !strchr(text, ')'))
        return any;
    const kr_json *declared =
        kr_map_get(&p->ranges, kr_string_from(p->arena, text, strcspn(text, "'")));
    text = strchr(text, ')') + 1;
    if ((is_product && !skip(&text, ")")) || (is_sum && !skip(&text, ", Integer(")))
        return any;
    int64_t offset = is_sum ? read_integer(&text) : 0;
    if (strcmp(text, is_sum ? "))" : "") != 0)
        return any;
    return (kr_range){
        kr_max64(bound_of(p->ctx, declared, "min_val", any.low) * factor + offset, any.low),
        kr_min64(bound_of(p->ctx, declared, "max_val", any.high) * factor + offset, any.high)};
}

static const char *expression_text(kr_arena *arena, const kr_json *number)
{
    const kr_json *expression = kr_json_member(number, "as_expr");
    return expression ? kr_json_string(arena, kr_json_member(expression, "expr_str")) : NULL;
}

static void read_size(kr_program *p, const kr_json *size, kr_tensor_spec *spec)
{
    int axis = spec->rank++;
    const char *text = expression_text(p->arena, size), *rest = text;
    if (!text || skip(&rest, "Integer(")) {
        int64_t fixed =
            text ? strtoll(rest, NULL, 10) : kr_json_int(p->ctx, kr_json_member(size, "as_int"));
        if (fixed < 0)
            kr_fail(p->ctx, KR_INVALID_MODEL, "the tensor \"%s\" has a negative size",
                    kr_printable(p->arena, spec->name));
        spec->sizes[axis] = (kr_range){fixed, fixed};
        return;
    }
    /* PyTorch traces as if sizes were at least 2, but lets the program run on smaller ones. */
    kr_range range = range_of(p, text);
    range.low = range.low == 1 || range.low > 2 ? range.low : 0;
    spec->sizes[axis] = (kr_range){range.low, kr_max64(range.low, range.high)};
    if (!kr_map_get(&p->symbols, text))
        kr_map_set(p->arena, &p->symbols, text, (void *)kr_axis_symbol(p->arena, spec->name, axis));
    spec->symbols[axis] = kr_map_get(&p->symbols, text);
}

kr_flow_tensor kr_declared_tensor(kr_program *p, const char *name, const kr_json *meta)
{
    kr_torch_type *type = KR_COPY(p->arena, kr_torch_type, &(kr_torch_type){meta}, 1);
    kr_flow_tensor tensor = {{name}, .declaration = type};
    kr_tensor_spec *spec = &tensor.spec;
    int64_t code = kr_json_int(p->ctx, kr_json_member(meta, "dtype"));
    const kr_json *sizes = kr_json_member(meta, "sizes"), *layout = kr_json_member(meta, "layout");
    spec->has_dtype = kr_torch_dtype(code, &spec->dtype, &type->is_complex);

    const char *fault = NULL;
    if (!spec->has_dtype)
        fault = kr_format(p->arena, "has a dtype that kerf lacks, such as float8 (number %lld)",
                          (long long)code);
    else if (layout && kr_json_int(p->ctx, layout) != STRIDED_LAYOUT)
        fault = "is sparse";
    else if (kr_json_count(sizes) + type->is_complex > KR_MAX_RANK)
        fault = kr_format(p->arena, "has more than %d axes", KR_MAX_RANK);
    if (fault) {
        spec->refusal =
            kr_format(p->arena, "the tensor \"%s\" %s", kr_printable(p->arena, name), fault);
        spec->rank = -1;
        return tensor;
    }
    KR_FOR_JSON (size, sizes)
        read_size(p, size, spec);
    if (type->is_complex)
        spec->sizes[spec->rank++] = (kr_range){2, 2};
    return tensor;
}

kr_flow_tensor kr_declared_number(kr_program *p, const char *name, kr_dtype dtype,
                                  const kr_json *expression)
{
    const char *text = expression_text(p->arena, expression);
    kr_torch_type type = {.range = range_of(p, text ? text : "")};
    return (kr_flow_tensor){{name, dtype, .has_dtype = true},
                            .declaration = KR_COPY(p->arena, kr_torch_type, &type, 1)};
}

/* -1 if the example has none, or if it is absurd. */
static int64_t example_of(kr_context *ctx, const kr_json *number)
{
    const kr_json *expression = kr_json_member(number, "as_expr");
    const kr_json *known =
        kr_json_member(expression ? kr_json_member(expression, "hint") : number, "as_int");
    int64_t example = known ? kr_json_int(ctx, known) : -1;
    return example < 0 || example > MAX_STRIDE ? -1 : example;
}

kr_strides kr_example_strides(kr_context *ctx, const kr_json *meta)
{
    const kr_json *sizes = kr_json_member(meta, "sizes"),
                  *strides = kr_json_member(meta, "strides");
    kr_strides layout = {.offset = example_of(ctx, kr_json_member(meta, "storage_offset"))};
    if (!meta || kr_json_count(sizes) > KR_MAX_RANK ||
        kr_json_count(sizes) != kr_json_count(strides))
        return layout;
    layout.is_known = layout.offset >= 0;
    KR_FOR_JSON (size, sizes) {
        int64_t example = example_of(ctx, size);
        layout.sizes[layout.rank++] = example < 0 ? 2 : example;
    }
    int axis = 0;
    KR_FOR_JSON (stride, strides) {
        layout.strides[axis] = example_of(ctx, stride);
        layout.is_known &= layout.strides[axis++] >= 0;
    }
    return layout;
}
