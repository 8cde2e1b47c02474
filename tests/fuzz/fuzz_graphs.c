/* Valid protobuf that is a hostile model: mutations change what fields say, never their framing. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "import/onnx/registry.h"
#include "message.h"

enum { FLOAT = 1, INT32 = 6, INT64 = 7, DOUBLE = 11, LAST_DTYPE = 27, MAX_FILLED = 512 };

typedef struct mutator {
    kr_arena *arena;
    unsigned seed;
    kr_bytes given, other, result;
    field *model;
} mutator;

static int below(mutator *m, int64_t limit)
{
    return (int)(rand_r(&m->seed) % limit);
}

#define ONE_OF(m, array) ((array)[below(m, KR_COUNT_OF(array))])

/* Gives up this mutation if the model has no such field. */
static field *present(mutator *m, field *f)
{
    if (!f)
        kr_fail(m->arena->ctx, KR_UNSUPPORTED, "there is nothing to mutate");
    return f;
}

static field *any_within(mutator *m, field *root, role wanted)
{
    fields found = {0};
    collect(m->arena, root, wanted, &found);
    return present(m, found.count ? found.items[below(m, found.count)] : NULL);
}

static field *any(mutator *m, role wanted)
{
    return any_within(m, m->model, wanted);
}

static kr_bytes text(const char *chars)
{
    return (kr_bytes){(const unsigned char *)chars, strlen(chars)};
}

static void set_text(mutator *m, field *message, uint32_t number, kr_bytes bytes)
{
    field *f = child(message, number);
    (f ? f : add_field(m->arena, message, number))->bytes = bytes;
}

/* Small, or beside a power of two. */
static int64_t hostile_integer(mutator *m)
{
    static const int powers[] = {4,  7,  8,  10, 12, 15, 16, 20, 24,
                                 28, 30, 31, 31, 32, 40, 62, 63, 63};
    if (below(m, 2))
        return below(m, 12) - 3;
    uint64_t number = (UINT64_C(1) << ONE_OF(m, powers)) + (uint64_t)below(m, 3) - 1;
    return (int64_t)(below(m, 4) ? number : -number);
}

static float hostile_real(mutator *m)
{
    static const float reals[] = {NAN, INFINITY, FLT_MAX, FLT_MIN, FLT_TRUE_MIN,
                                  0,   0.5F,     1e-9F,   1e9F};
    float real = below(m, 2) ? ONE_OF(m, reals) : (float)hostile_integer(m);
    return below(m, 4) ? real : -real;
}

static void put_element(mutator *m, kr_bytes *bytes, const void *element, size_t size)
{
    if (bytes->size < size)
        return;
    unsigned char *copy = KR_COPY(m->arena, unsigned char, bytes->first, (int64_t)bytes->size);
    memcpy(copy + size * (size_t)below(m, (int64_t)(bytes->size / size)), element, size);
    bytes->first = copy;
}

/* ---- Mutations ---- */

/* A size, an axis, a stride or any other integer. */
static void change_number(mutator *m)
{
    any_within(m, any(m, below(m, 2) ? SHAPE : GRAPH), NUMBER)->value = hostile_integer(m);
}

static void change_attribute(mutator *m)
{
    any_within(m, any(m, NODE), NUMBER)->value = hostile_integer(m);
}

static void change_real(mutator *m)
{
    put_element(m, &any(m, REAL)->bytes, &(float){hostile_real(m)}, sizeof(float));
}

static void change_element(mutator *m)
{
    field *data = any(m, RAW_DATA);
    int64_t dtype = present(m, child(data->parent, 2))->value, integer = hostile_integer(m);
    if (dtype == FLOAT)
        put_element(m, &data->bytes, &(float){hostile_real(m)}, sizeof(float));
    else if (dtype == DOUBLE)
        put_element(m, &data->bytes, &(double){hostile_real(m)}, sizeof(double));
    else
        put_element(m, &data->bytes, &integer, dtype == INT64 ? 8 : dtype == INT32 ? 4 : 1);
}

static void change_dtype(mutator *m)
{
    any(m, DTYPE)->value = below(m, LAST_DTYPE + 2);
}

static void change_opset(mutator *m)
{
    any(m, VERSION)->value = 6 + below(m, 25);
}

static void make_symbolic(mutator *m)
{
    static const char *const symbols[] = {"n", "h", "w", ""};
    field *dim = any(m, DIM);
    dim->children.count = 0;
    set_text(m, dim, 2, text(ONE_OF(m, symbols)));
}

static void change_text(mutator *m)
{
    field *f = any(m, below(m, 4) ? TEXT : NAME);
    size_t room = f->bytes.size + 16;
    uint8_t *chars = KR_NEW(m->arena, uint8_t, (int64_t)room);
    if (f->bytes.size)
        memcpy(chars, f->bytes.first, f->bytes.size);
    f->bytes = (kr_bytes){chars, LLVMFuzzerMutate(chars, f->bytes.size, room)};
}

/* This makes cycles, and operands that are omitted, undefined or defined twice. */
static void rewire(mutator *m)
{
    kr_bytes name = below(m, 8) ? any(m, NAME)->bytes : text("");
    any_within(m, any(m, NODE), NAME)->bytes = name;
}

static void change_operator(mutator *m)
{
    kr_onnx_op_list ops = kr_onnx_operators(m->arena);
    const char *name = ops.items[below(m, ops.count)]->name, *dot = strrchr(name, '.');
    field *node = any(m, NODE);
    set_text(m, node, 4, text(dot ? dot + 1 : name));
    set_text(m, node, 7, (kr_bytes){text(name).first, dot ? (size_t)(dot - name) : 0});
}

/* The node may be in that very function. */
static void call_function(mutator *m)
{
    field *function = any(m, FUNCTION), *node = any(m, NODE);
    set_text(m, node, 4, present(m, child(function, 1))->bytes);
    set_text(m, node, 7, present(m, child(function, 10))->bytes);
}

static field *any_part(mutator *m)
{
    static const role parts[] = {NODE, ATTRIBUTE, ATTRIBUTE, DIM, DIM, NAME, NUMBER, VALUE_INFO};
    return any(m, ONE_OF(m, parts));
}

static void remove_part(mutator *m)
{
    remove_field(any_part(m));
}

static void repeat_part(mutator *m)
{
    field *part = any_part(m);
    for (int copies = below(m, 4) ? 1 : 1 + below(m, 8); copies > 0; copies--)
        add_copy(m->arena, part->parent, part);
}

static field *main_graph(mutator *m, const field *model)
{
    return present(m, child(model, 7));
}

/* An input becomes a constant, so that what reads it is folded. */
static void freeze_input(mutator *m)
{
    field *graph = main_graph(m, m->model), *input = present(m, child(graph, 11));
    field *type = any_within(m, input, TENSOR_TYPE), *tensor = add_field(m->arena, graph, 5);
    fields sizes = {0};
    collect(m->arena, type, NUMBER, &sizes);
    int64_t count = 1, dtype = present(m, child(type, 1))->value;
    for (int i = 0; i < sizes.count; i++) {
        int64_t size =
            kr_min64(kr_max64(sizes.items[i]->value, 0), MAX_FILLED / kr_max64(count, 1));
        count *= add_field(m->arena, tensor, 1)->value = size;
    }
    int width = dtype == INT64 || dtype == DOUBLE ? 8 : dtype == FLOAT || dtype == INT32 ? 4 : 1;
    unsigned char *data = KR_NEW(m->arena, unsigned char, count *width);
    for (int64_t i = 0; i < count; i++)
        data[i * width] = (unsigned char)below(m, 2);
    add_field(m->arena, tensor, 2)->value = dtype;
    set_text(m, tensor, 8, present(m, child(input, 1))->bytes);
    set_text(m, tensor, 9, (kr_bytes){data, (size_t)(count * width)});
    remove_field(input);
}

/* A constant becomes an input, whose sizes cost nothing to change. */
static void thaw_constant(mutator *m)
{
    field *graph = main_graph(m, m->model), *tensor = any_within(m, graph, TENSOR);
    field *input = add_field(m->arena, graph, 11);
    set_text(m, input, 1, present(m, child(tensor, 8))->bytes);
    field *type = add_field(m->arena, add_field(m->arena, input, 2), 1);
    add_field(m->arena, type, 1)->value = present(m, child(tensor, 2))->value;
    field *shape = add_field(m->arena, type, 2);
    for (int i = 0; i < tensor->children.count; i++)
        if (tensor->children.items[i]->number == 1)
            add_copy(m->arena, add_field(m->arena, shape, 1), tensor->children.items[i]);
    remove_field(tensor);
}

static void (*const mutations[])(mutator *m) = {
    change_number, change_number,  change_number,  change_attribute, change_attribute,
    change_real,   change_element, change_element, change_element,   change_dtype,
    change_opset,  make_symbolic,  change_text,    rewire,           change_operator,
    call_function, remove_part,    repeat_part,    freeze_input,     thaw_constant,
};

/* ---- Crossings ---- */

static void borrow_attribute(mutator *m, field *donor)
{
    field *node = any(m, NODE);
    add_copy(m->arena, node, any_within(m, donor, ATTRIBUTE));
}

/* The other model's first input becomes the result of one of this one's nodes. */
static void append_model(mutator *m, field *donor)
{
    field *graph = main_graph(m, m->model), *other = main_graph(m, donor);
    field *input = present(m, child(other, 11));
    kr_bytes joint = present(m, child(any_within(m, graph, NODE), 2))->bytes;
    kr_bytes first = present(m, child(input, 1))->bytes;
    remove_field(input);

    fields names = {0};
    collect(m->arena, other, NAME, &names);
    int mark = 'a' + below(m, 26);
    for (int i = 0; i < names.count; i++) {
        kr_bytes *name = &names.items[i]->bytes;
        if (name->size && name->size == first.size && !memcmp(name->first, first.first, first.size))
            *name = joint;
        else if (name->size)
            *name = text(kr_format(m->arena, "%.*s%c", (int)name->size, name->first, mark));
    }
    for (int i = 0; i < other->children.count; i++)
        add_copy(m->arena, graph, other->children.items[i]);
}

static void mutate(void *argument)
{
    mutator *m = argument;
    m->model = decode_model(m->arena, m->given);
    if (m->other.size)
        (below(m, 3) ? append_model : borrow_attribute)(m, decode_model(m->arena, m->other));
    else
        ONE_OF(m, mutations)(m);

    /* The size chooses the way to convert, so now and then it changes for no other reason. */
    if (below(m, 2))
        set_text(m, m->model, 6, (kr_bytes){text("0123456789abcdef").first, (size_t)below(m, 17)});
    m->result = encode(m->arena, m->model);
}

static size_t write_mutant(mutator m, uint8_t *out, size_t room)
{
    enum { MAX_ATTEMPTS = 8 };
    kr_context ctx;
    kr_context_init(&ctx);
    m.arena = &ctx.arena;
    size_t size = 0;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !size; attempt++)
        if (kr_try(&ctx, mutate, &m) && m.result.size <= room)
            memcpy(out, m.result.first, size = m.result.size);
    kr_context_destroy(&ctx);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    size_t changed = write_mutant((mutator){.seed = seed, .given = {data, size}}, data, room);
    return changed ? changed : size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed)
{
    mutator m = {.seed = seed, .given = {data, size}, .other = {other, other_size}};
    return write_mutant(m, out, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_somehow(data, size);
    return 0;
}
