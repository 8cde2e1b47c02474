#include "targets/common/protobuf.h"

#include <pb_encode.h>
#include <string.h>

#include "targets/common/nibbles.h"

enum { MAX_HEAD_SIZE = 16 }; /* a tag and a varint */

typedef struct field {
    struct field *next;
    uint32_t number;
    pb_wire_type_t wire_type;
    uint64_t value; /* the number's bits, or the payload's size */
    const char *text;
    const kr_constant *constant;
    kr_pb *message;
    bool is_packed;
} field;

struct kr_pb {
    kr_arena *arena;
    field *first, **last;
};

kr_pb *kr_pb_new(kr_arena *arena)
{
    kr_pb *message = KR_NEW(arena, kr_pb, 1);
    *message = (kr_pb){arena, NULL, &message->first};
    return message;
}

static field *add(kr_pb *message, int number, pb_wire_type_t wire_type, uint64_t value)
{
    field *f = *message->last = KR_NEW(message->arena, field, 1);
    *f = (field){NULL, (uint32_t)number, wire_type, value};
    message->last = &f->next;
    return f;
}

kr_pb *kr_pb_message(kr_pb *parent, int number)
{
    kr_pb *message = kr_pb_new(parent->arena);
    add(parent, number, PB_WT_STRING, 0)->message = message;
    return message;
}

void kr_pb_int(kr_pb *message, int number, int64_t value)
{
    add(message, number, PB_WT_VARINT, (uint64_t)value);
}

void kr_pb_float(kr_pb *message, int number, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    add(message, number, PB_WT_32BIT, bits);
}

void kr_pb_string(kr_pb *message, int number, const char *text)
{
    add(message, number, PB_WT_STRING, strlen(text))->text = text;
}

void kr_pb_constant(kr_pb *message, int number, const kr_constant *c)
{
    add(message, number, PB_WT_STRING, (uint64_t)kr_constant_size(c))->constant = c;
}

uint64_t kr_pb_hash(const kr_pb *message)
{
    uint64_t hash = 0;
    for (const field *f = message->first; f; f = f->next) {
        hash = kr_hash_int(kr_hash_int(hash, f->number), f->value);
        if (f->message)
            hash = kr_hash_int(hash, kr_pb_hash(f->message));
        else if (f->constant)
            hash = kr_hash_int(hash, kr_constant_hash(message->arena->ctx, f->constant));
        else if (f->text)
            hash = kr_hash_bytes(hash, f->text, f->value);
    }
    return hash;
}

void kr_pb_nibbles(kr_pb *message, int number, const kr_constant *codes)
{
    field *f = add(message, number, PB_WT_STRING, (uint64_t)kr_nibbles_size(codes));
    f->constant = codes;
    f->is_packed = true;
}

/* All of a field but its payload. Returns the length. */
static size_t encode_head(const field *f, pb_byte_t head[MAX_HEAD_SIZE])
{
    pb_ostream_t stream = pb_ostream_from_buffer(head, MAX_HEAD_SIZE);
    pb_encode_tag(&stream, f->wire_type, f->number);
    if (f->wire_type == PB_WT_32BIT)
        pb_encode_fixed32(&stream, &(uint32_t){(uint32_t)f->value});
    else
        pb_encode_varint(&stream, f->value);
    return stream.bytes_written;
}

static int64_t payload_size(const field *f)
{
    return f->wire_type == PB_WT_STRING ? (int64_t)f->value : 0;
}

int64_t kr_pb_size(kr_pb *root)
{
    int64_t size = 0;
    for (field *f = root->first; f; f = f->next) {
        if (f->message)
            f->value = (uint64_t)kr_pb_size(f->message);
        int64_t head_size = (int64_t)encode_head(f, (pb_byte_t[MAX_HEAD_SIZE]){0});
        size = kr_checked_add(root->arena->ctx, size, head_size + payload_size(f));
    }
    return size;
}

void kr_pb_write_at(const kr_pb *message, kr_output *output, int64_t position)
{
    for (const field *f = message->first; f; f = f->next) {
        pb_byte_t head[MAX_HEAD_SIZE];
        size_t head_size = encode_head(f, head);
        kr_output_write(output, position, head, head_size);
        position += (int64_t)head_size;
        if (f->message)
            kr_pb_write_at(f->message, output, position);
        else if (f->is_packed)
            kr_write_nibbles(message->arena->ctx, f->constant, output, position);
        else if (f->constant)
            kr_constant_write(message->arena->ctx, f->constant, output, position);
        else if (f->text)
            kr_output_write(output, position, f->text, f->value);
        position += payload_size(f);
    }
}

void kr_pb_write(kr_pb *root, kr_output *output)
{
    kr_output_reserve(output, kr_pb_size(root));
    kr_pb_write_at(root, output, 0);
}
