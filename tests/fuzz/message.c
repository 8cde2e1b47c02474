#include "message.h"

#include <string.h>

enum { MAX_NUMBER = 25, MAX_VARINT_SIZE = 10 };

/* By a message's role and a field's number. MODEL, which nothing holds, stands for OTHER. */
static const role schema[NAME][MAX_NUMBER + 1] = {
    [MODEL] = {[2] = TEXT, [7] = GRAPH, [8] = OPSET, [14] = PROPERTY, [25] = FUNCTION},
    [OPSET] = {[1] = DOMAIN_NAME, VERSION},
    [FUNCTION] = {[1] = OP, [4] = NAME, NAME, TEXT, NODE, [9] = OPSET, DOMAIN_NAME, ATTRIBUTE},
    [GRAPH] =
        {[1] = NODE, [5] = TENSOR, [11] = VALUE_INFO, VALUE_INFO, VALUE_INFO, [15] = SPARSE_TENSOR},
    [NODE] = {[1] = NAME, NAME, TEXT, OP, ATTRIBUTE, [7] = DOMAIN_NAME},
    [ATTRIBUTE] = {[1] = TEXT,
                   REAL,
                   NUMBER,
                   TEXT,
                   TENSOR,
                   GRAPH,
                   REAL,
                   NUMBER,
                   TEXT,
                   [21] = TEXT,
                   SPARSE_TENSOR},
    [TENSOR] = {[1] = NUMBER, DTYPE, [4] = RAW_DATA, [7] = NUMBER, NAME, RAW_DATA, [13] = PROPERTY},
    [SPARSE_TENSOR] = {[1] = TENSOR, TENSOR, NUMBER},
    [PROPERTY] = {[1] = TEXT, TEXT},
    [VALUE_INFO] = {[1] = NAME, TYPE},
    [TYPE] = {[1] = TENSOR_TYPE, [4] = WRAPPED_TYPE, [9] = WRAPPED_TYPE},
    [WRAPPED_TYPE] = {[1] = TYPE},
    [TENSOR_TYPE] = {[1] = DTYPE, SHAPE},
    [SHAPE] = {[1] = DIM},
    [DIM] = {[1] = NUMBER, TEXT},
};

field *add_field(kr_arena *arena, field *message, uint32_t number)
{
    role r = number <= MAX_NUMBER ? schema[message->role][number] : MODEL;
    bool is_varint = r == NUMBER || r == DTYPE || r == VERSION;
    field *f = KR_NEW(arena, field, 1);
    *f = (field){r == MODEL ? OTHER : r, number, is_varint ? PB_WT_VARINT : PB_WT_STRING,
                 .parent = message};
    KR_PUSH(arena, message->children, f);
    return f;
}

static void decode(kr_arena *arena, field *message, kr_wire wire)
{
    while (kr_wire_next(&wire)) {
        if (message->role == TENSOR && wire.field == 7) { /* packed int64 data */
            for (kr_bytes run = kr_wire_numbers(&wire, PB_WT_VARINT); run.size;)
                add_field(arena, message, wire.field)->value = kr_wire_take_int(arena->ctx, &run);
            continue;
        }
        field *f = add_field(arena, message, wire.field);
        f->type = wire.type;
        if (f->role < NAME)
            decode(arena, f, kr_wire_message(&wire));
        else if (f->type == PB_WT_VARINT)
            f->value = kr_wire_int(&wire);
        else
            f->bytes = wire.payload;
    }
}

field *decode_model(kr_arena *arena, kr_bytes bytes)
{
    field *model = KR_NEW(arena, field, 1);
    decode(arena, model, (kr_wire){arena->ctx, bytes});
    return model;
}

static unsigned char *put_varint(unsigned char *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (unsigned char)(number | 0x80);
    *to++ = (unsigned char)number;
    return to;
}

kr_bytes encode(kr_arena *arena, const field *message)
{
    int count = message->children.count;
    kr_bytes *payloads = KR_NEW(arena, kr_bytes, count);
    int64_t room = 0;
    for (int i = 0; i < count; i++) {
        const field *f = message->children.items[i];
        payloads[i] = f->role < NAME ? encode(arena, f) : f->bytes;
        room += 2 * (int64_t)MAX_VARINT_SIZE + (int64_t)payloads[i].size;
    }
    unsigned char *first = KR_NEW(arena, unsigned char, room), *to = first;
    for (int i = 0; i < count; i++) {
        const field *f = message->children.items[i];
        to = put_varint(to, (uint64_t)f->number << 3 | f->type);
        if (f->type == PB_WT_VARINT)
            to = put_varint(to, (uint64_t)f->value);
        if (f->type == PB_WT_STRING)
            to = put_varint(to, payloads[i].size);
        if (f->type != PB_WT_VARINT && payloads[i].size)
            to =
                (unsigned char *)memcpy(to, payloads[i].first, payloads[i].size) + payloads[i].size;
    }
    return (kr_bytes){first, (size_t)(to - first)};
}

static field *copy_of(kr_arena *arena, const field *original, field *parent)
{
    field *copy = KR_COPY(arena, field, original, 1);
    copy->parent = parent;
    copy->children = (fields){0};
    for (int i = 0; i < original->children.count; i++)
        KR_PUSH(arena, copy->children, copy_of(arena, original->children.items[i], copy));
    return copy;
}

field *add_copy(kr_arena *arena, field *message, const field *original)
{
    field *copy = copy_of(arena, original, message);
    KR_PUSH(arena, message->children, copy);
    return copy;
}

void remove_field(field *f)
{
    fields *siblings = &f->parent->children;
    int kept = 0;
    for (int i = 0; i < siblings->count; i++)
        if (siblings->items[i] != f)
            siblings->items[kept++] = siblings->items[i];
    siblings->count = kept;
}

field *child(const field *message, uint32_t number)
{
    for (int i = 0; message && i < message->children.count; i++)
        if (message->children.items[i]->number == number)
            return message->children.items[i];
    return NULL;
}

void collect(kr_arena *arena, field *root, role wanted, fields *found)
{
    if (root->role == wanted)
        KR_PUSH(arena, *found, root);
    for (int i = 0; i < root->children.count; i++)
        collect(arena, root->children.items[i], wanted, found);
}
