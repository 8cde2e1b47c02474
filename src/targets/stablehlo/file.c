/* The model as MLIR text. Ops are in the generic syntax, which is the same for all of them and
 * changes least between versions. */
#include <inttypes.h>

#include "base/vector.h"
#include "targets/stablehlo/stablehlo.h"

/* ---- Types, strings and values ---- */

static void print_type(kr_text *text, kr_dtype dtype, kr_shape shape)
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

/* In quotes, between two other texts. The file stays ASCII, whatever bytes a name holds. */
static void print_string(kr_text *text, const char *before, const char *string, const char *after)
{
    kr_text_append(text, "%s\"", before);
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
    kr_text_append(text, "\"%s", after);
}

enum { NAMES = 1, TYPES = 2 };

static void print_values(kr_text *text, kr_out_tensors values, unsigned parts, const char *after)
{
    for (int i = 0; i < values.count; i++) {
        const kr_out_tensor *value = values.items[i];
        if (parts & NAMES)
            kr_text_append(text, "%s%%%s%d%s", i ? ", " : "", value->data ? "c" : "", value->index,
                           parts & TYPES ? ": " : "");
        else if (i)
            kr_text_append(text, ", ");
        if (parts & TYPES)
            print_type(text, value->dtype, value->shape);
    }
    kr_text_append(text, "%s", after);
}

/* ---- Ops ---- */

static void print_attribute(kr_text *text, kr_out_attribute attribute)
{
    if (attribute.type == KR_A_TEXT) {
        kr_text_append(text, "%s = %s", attribute.name, *attribute.texts);
    } else if (attribute.type == KR_AN_INT) {
        kr_text_append(text, "%s = %" PRId64 " : i64", attribute.name, *attribute.ints);
    } else {
        kr_text_append(text, "%s = array<i64", attribute.name);
        for (int i = 0; i < attribute.count; i++)
            kr_text_append(text, "%s %" PRId64, i ? "," : ":", attribute.ints[i]);
        kr_text_append(text, ">");
    }
}

static void print_block(kr_text *text, const kr_out_graph *graph, int indent, const char *dialect);

static void print_op(kr_text *text, const kr_out_op *op, int indent)
{
    kr_text_append(text, "%*s", indent, "");
    print_values(text, op->outputs, NAMES, " = ");
    kr_text_append(text, "\"stablehlo.%s\"(", op->type);
    print_values(text, op->inputs, NAMES, ")");
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        kr_text_append(text, "%s{\n", r ? ", " : " (");
        if (op->regions[r]->inputs.count) {
            kr_text_append(text, "%*s^bb0(", indent, "");
            print_values(text, op->regions[r]->inputs, NAMES | TYPES, "):\n");
        }
        print_block(text, op->regions[r], indent + 2, "stablehlo");
        kr_text_append(text, "%*s}%s", indent, "", r || !op->regions[1] ? ")" : "");
    }
    for (int i = 0; i < op->attributes.count; i++) {
        kr_text_append(text, "%s", i ? ", " : " {");
        print_attribute(text, op->attributes.items[i]);
    }
    kr_text_append(text, "%s : (", op->attributes.count ? "}" : "");
    print_values(text, op->inputs, TYPES, op->outputs.count > 1 ? ") -> (" : ") -> ");
    print_values(text, op->outputs, TYPES, op->outputs.count > 1 ? ")" : "");
    if (op->node->origin)
        print_string(text, " loc(", op->node->origin->name, ")");
    kr_text_append(text, "\n");
}

static void print_block(kr_text *text, const kr_out_graph *graph, int indent, const char *dialect)
{
    for (int i = 0; i < graph->ops.count; i++)
        print_op(text, graph->ops.items[i], indent);
    kr_text_append(text, "%*s%s.return ", indent, "", dialect);
    print_values(text, graph->outputs, NAMES, " : ");
    print_values(text, graph->outputs, TYPES, "\n");
}

/* ---- The module ---- */

/* Hex digits are left out. The constant's offset is their place in the text, or else -1. */
static void print_constant(kr_text *text, kr_out_constant *stored)
{
    const kr_constant *c = stored->tensor->data;
    int64_t count = kr_static_count(c->shape);
    /* Versions of MLIR read the same hex as bits or as bytes of i1, so a mask is written as i8. */
    bool is_mask = c->dtype == KR_BOOL && count > 1;
    kr_text_append(text, "    %%%c%d = stablehlo.constant dense<", is_mask ? 'm' : 'c',
                   stored->index);
    stored->offset = -1;
    if (count == 1 && c->dtype == KR_BOOL) {
        kr_text_append(text, "%s", *kr_constant_ints(text->arena, c) ? "true" : "false");
    } else if (count == 1 && kr_dtype_in(c->dtype, KR_SIGNED)) {
        kr_text_append(text, "%" PRId64, *kr_constant_ints(text->arena, c));
    } else if (count > 0) {
        kr_text_append(text, "\"0x\"");
        stored->offset = (int64_t)text->length - 1;
    }
    kr_text_append(text, "> : ");
    if (is_mask) {
        print_type(text, KR_I8, c->shape);
        kr_text_append(text, "\n    %%c%d = stablehlo.convert %%m%d : (", stored->index,
                       stored->index);
        print_type(text, KR_I8, c->shape);
        kr_text_append(text, ") -> ");
    }
    print_type(text, c->dtype, c->shape);
    kr_text_append(text, "\n");
}

static void print_ports(kr_text *text, kr_out_tensors ports, unsigned parts, const char **names)
{
    for (int i = 0; i < ports.count; i++) {
        kr_text_append(text, "%s\n      ", i ? "," : "");
        print_values(text, KR_TENSORS(ports.items[i]), parts, "");
        print_string(text, " {onnx.name = ", names[i], "}");
    }
}

/* The constants come first, so that every region can use them. */
static void print_module(kr_text *text, const kr_out_model *model)
{
    const kr_module *module = model->module;
    kr_text_append(text, "module ");
    for (int i = 0; i < module->metadata.count; i++) {
        kr_property property = module->metadata.items[i];
        print_string(text, i ? ", [" : "attributes {onnx.metadata = [[", property.key, ", ");
        print_string(text, "", property.value, i + 1 == module->metadata.count ? "]]} " : "]");
    }
    kr_text_append(text, "{\n  func.func public @main(");
    print_ports(text, model->main->inputs, NAMES | TYPES, module->input_names.items);
    kr_text_append(text, "\n  ) -> (");
    print_ports(text, model->main->outputs, TYPES, module->output_names.items);
    kr_text_append(text, "\n  ) {\n");
    for (int i = 0; i < model->constants.count; i++)
        print_constant(text, model->constants.items[i]);
    print_block(text, model->main, 4, "func");
    kr_text_append(text, "  }\n}\n");
}

/* A region sees the values around it, so the numbers run through all the graphs. */
static void number_values(const kr_out_model *model)
{
    for (int g = 0, next = 0; g < model->graphs.count; g++) {
        kr_out_tensors tensors = model->graphs.items[g]->tensors;
        for (int i = 0; i < tensors.count; i++)
            if (!tensors.items[i]->data)
                tensors.items[i]->index = next++;
    }
}

/* ---- The file, into which constants are streamed as hex ---- */

enum { BATCH = 64 * 1024 }; /* bytes turned to digits at a time */

KR_INLINE char digit(uint8_t nibble)
{
    return (char)(nibble + (nibble < 10 ? '0' : 'A' - 10));
}

KR_VECTORIZED static void to_hex(char *restrict digits, const uint8_t *restrict bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        digits[2 * i] = digit(bytes[i] >> 4);
        digits[2 * i + 1] = digit(bytes[i] & 15);
    }
}

typedef struct cursor {
    kr_output *output;
    char *digits;
    int64_t position, text_done;
} cursor;

static void write_digits(void *argument, int64_t offset, const void *bytes, size_t size)
{
    const cursor *to = argument;
    for (size_t done = 0; done < size; done += BATCH) {
        size_t count = size - done < BATCH ? size - done : BATCH;
        to_hex(to->digits, (const uint8_t *)bytes + done, count);
        kr_output_write(to->output, to->position + 2 * (offset + (int64_t)done), to->digits,
                        2 * count);
    }
}

static void write_text_until(cursor *to, const kr_text *text, int64_t end)
{
    kr_output_write(to->output, to->position, text->chars + to->text_done,
                    (size_t)(end - to->text_done));
    to->position += end - to->text_done;
    to->text_done = end;
}

int64_t kr_hlo_serialize(kr_out_model *model, const char *path)
{
    kr_context *ctx = model->module->ctx;
    kr_text text = {&ctx->arena};
    number_values(model);
    print_module(&text, model);
    int64_t size = (int64_t)text.length;
    for (int i = 0; i < model->constants.count; i++)
        if (model->constants.items[i]->offset >= 0)
            size = kr_checked_add(ctx, size, 2 * model->constants.items[i]->size);

    cursor to = {kr_output_open(ctx, path), kr_arena_reserve(&ctx->arena, BATCH, 2)};
    kr_output_reserve(to.output, size);
    for (int i = 0; i < model->constants.count; i++) {
        const kr_out_constant *c = model->constants.items[i];
        if (c->offset < 0)
            continue;
        write_text_until(&to, &text, c->offset);
        kr_constant_stream(ctx, c->tensor->data, write_digits, &to);
        to.position += 2 * c->size;
    }
    write_text_until(&to, &text, (int64_t)text.length);
    kr_output_commit(to.output);
    return size;
}
