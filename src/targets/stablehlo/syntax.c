/* MLIR's syntax for types, strings, lists and operations. */
#include <inttypes.h>
#include <string.h>

#include "targets/stablehlo/emitter.h"

void kr_hlo_print_type(kr_text *text, kr_dtype dtype, kr_shape shape)
{
    static const char *const names[KR_DTYPE_COUNT] = {
        [KR_F32] = "f32",  [KR_F16] = "f16", [KR_BF16] = "bf16", [KR_F64] = "f64",
        [KR_I8] = "i8",    [KR_I16] = "i16", [KR_I32] = "i32",   [KR_I64] = "i64",
        [KR_U8] = "ui8",   [KR_BOOL] = "i1", [KR_U16] = "ui16",  [KR_U32] = "ui32",
        [KR_U64] = "ui64",
    };
    if (!kr_shape_is_static(shape))
        kr_fail(text->arena->ctx, KR_INTERNAL_ERROR, "a dynamic size has reached the writer");
    kr_text_append(text, "tensor<");
    for (int axis = 0; axis < shape.rank; axis++)
        kr_text_append(text, "%" PRId64 "x", shape.dims[axis]);
    kr_text_append(text, "%s>", names[dtype]);
}

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

/* The file stays ASCII, whatever bytes a name holds. */
void kr_hlo_print_string(kr_text *text, const char *string)
{
    kr_text_append(text, "\"");
    while (*string) {
        int run = 0;
        while (run < INT16_MAX && is_plain(string[run]))
            run++;
        if (run)
            kr_text_append(text, "%.*s", run, string);
        else
            kr_text_append(text, "\\%02X", (unsigned char)*string);
        string += run ? run : 1;
    }
    kr_text_append(text, "\"");
}

static const char *with_commas(kr_hlo_emitter *e, kr_shape numbers)
{
    kr_text text = {e->arena};
    for (int i = 0; i < numbers.rank; i++)
        kr_text_append(&text, "%s%" PRId64, i ? ", " : "", numbers.dims[i]);
    return kr_text_string(&text);
}

kr_shape kr_hlo_list_axes(kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return list;
}

const char *kr_hlo_axes(kr_hlo_emitter *e, kr_axes axes)
{
    return with_commas(e, kr_hlo_list_axes(axes));
}

const char *kr_hlo_array(kr_hlo_emitter *e, kr_shape numbers)
{
    return kr_format(e->arena, "array<i64%s%s>", numbers.rank ? ": " : "", with_commas(e, numbers));
}

kr_hlo_value kr_hlo_new(kr_hlo_emitter *e, kr_dtype dtype, kr_shape shape)
{
    return (kr_hlo_value){e->number_count++, dtype, shape};
}

enum { NAMES = 1, TYPES = 2 };

static void print_values(kr_text *text, kr_hlo_values values, unsigned parts, const char *after)
{
    for (int i = 0; i < values.count; i++) {
        const char *comma = i ? ", " : "";
        if (parts & NAMES)
            kr_text_append(text, "%s%%%d%s", comma, values.items[i].number,
                           parts & TYPES ? ": " : "");
        else if (i)
            kr_text_append(text, "%s", comma);
        if (parts & TYPES)
            kr_hlo_print_type(text, values.items[i].dtype, values.items[i].shape);
    }
    kr_text_append(text, "%s", after);
}

static void start_line(kr_hlo_emitter *e, const char *start)
{
    kr_text_append(&e->body, "%*s%s", 4 + 2 * e->depth, "", start);
}

void kr_hlo_begin(kr_hlo_emitter *e, const kr_hlo_operation *op)
{
    start_line(e, "");
    print_values(&e->body, op->results, NAMES, " = ");
    kr_text_append(&e->body, "\"stablehlo.%s\"(", op->name);
    print_values(&e->body, op->operands, NAMES, ")");
    KR_PUSH(e->arena, e->written.ops,
            (kr_written_op){op->name, e->node->origin, op->results.items->dtype,
                            op->results.items->shape, strcmp(op->name, "transpose") == 0});
}

void kr_hlo_begin_region(kr_hlo_emitter *e, kr_hlo_operation *op, kr_hlo_values parameters)
{
    kr_text_append(&e->body, "%s{\n", op->region_count++ ? ", " : " (");
    if (parameters.count) {
        start_line(e, "^bb0(");
        print_values(&e->body, parameters, NAMES | TYPES, "):\n");
    }
    e->depth++;
}

void kr_hlo_return(kr_hlo_emitter *e, const char *dialect, kr_hlo_values results)
{
    start_line(e, dialect);
    kr_text_append(&e->body, ".return ");
    print_values(&e->body, results, NAMES, " : ");
    print_values(&e->body, results, TYPES, "\n");
}

void kr_hlo_end_region(kr_hlo_emitter *e, kr_hlo_values results)
{
    kr_hlo_return(e, "stablehlo", results);
    e->depth--;
    start_line(e, "}");
}

void kr_hlo_end(kr_hlo_emitter *e, const kr_hlo_operation *op)
{
    kr_text *text = &e->body;
    if (op->region_count)
        kr_text_append(text, ")");
    if (op->attributes)
        kr_text_append(text, " {%s}", op->attributes);
    kr_text_append(text, " : (");
    print_values(text, op->operands, TYPES, op->results.count > 1 ? ") -> (" : ") -> ");
    print_values(text, op->results, TYPES, op->results.count > 1 ? ")" : "");
    if (e->node->origin) {
        kr_text_append(text, " loc(");
        kr_hlo_print_string(text, e->node->origin->name);
    }
    kr_text_append(text, "%s\n", e->node->origin ? ")" : "");
}

kr_hlo_value kr_hlo_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands, kr_dtype dtype,
                       kr_shape shape, const char *attributes)
{
    kr_hlo_value result = kr_hlo_new(e, dtype, shape);
    kr_hlo_operation op = {name, operands, {1, &result}, attributes};
    kr_hlo_begin(e, &op);
    kr_hlo_end(e, &op);
    return result;
}
