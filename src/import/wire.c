#include "import/wire.h"

#include <string.h>

/* A subgraph takes three levels: node, attribute, graph. */
enum { MAX_DEPTH = 200 };

static void require(kr_context *ctx, bool well_formed)
{
    if (!well_formed)
        kr_fail(ctx, KR_INVALID_MODEL, "it is damaged, or is not an ONNX model");
}

static kr_bytes take(kr_bytes *bytes, size_t size)
{
    kr_bytes front = {bytes->first, size};
    *bytes = (kr_bytes){bytes->first + size, bytes->size - size};
    return front;
}

int64_t kr_wire_take_int(kr_context *ctx, kr_bytes *run)
{
    pb_istream_t stream = pb_istream_from_buffer(run->first, run->size);
    uint64_t number = 0;
    require(ctx, pb_decode_varint(&stream, &number));
    take(run, run->size - stream.bytes_left);
    return (int64_t)number;
}

/* Consumes the length, where the payload has one. */
static uint64_t payload_size(kr_wire *message)
{
    kr_bytes ahead = message->rest;
    switch (message->type) {
    case PB_WT_VARINT:
        kr_wire_take_int(message->ctx, &ahead);
        return message->rest.size - ahead.size;
    case PB_WT_32BIT: return sizeof(uint32_t);
    case PB_WT_64BIT: return sizeof(uint64_t);
    default:
        require(message->ctx, message->type == PB_WT_STRING);
        return (uint64_t)kr_wire_take_int(message->ctx, &message->rest);
    }
}

bool kr_wire_next(kr_wire *message)
{
    if (!message->rest.size)
        return false;
    pb_istream_t stream = pb_istream_from_buffer(message->rest.first, message->rest.size);
    bool ended;
    require(message->ctx,
            pb_decode_tag(&stream, &message->type, &message->field, &ended) && message->field);
    take(&message->rest, message->rest.size - stream.bytes_left);

    uint64_t size = payload_size(message);
    if (size > message->rest.size && message->depth == 0)
        kr_fail(message->ctx, KR_INVALID_MODEL,
                "it is truncated: at least %llu bytes are missing from its end\n"
                "download or copy it again",
                (unsigned long long)(size - message->rest.size));
    require(message->ctx, size <= message->rest.size);
    message->payload = take(&message->rest, size);
    return true;
}

int64_t kr_wire_int(const kr_wire *message)
{
    require(message->ctx, message->type == PB_WT_VARINT);
    kr_bytes run = message->payload;
    return kr_wire_take_int(message->ctx, &run);
}

float kr_wire_float(const kr_wire *message)
{
    require(message->ctx, message->type == PB_WT_32BIT);
    float number;
    memcpy(&number, message->payload.first, sizeof number);
    return number;
}

kr_bytes kr_wire_bytes(const kr_wire *message)
{
    require(message->ctx, message->type == PB_WT_STRING);
    return message->payload;
}

kr_wire kr_wire_message(const kr_wire *message)
{
    if (message->depth == MAX_DEPTH)
        kr_fail(message->ctx, KR_INVALID_MODEL, "its parts are nested more than %d deep",
                MAX_DEPTH);
    return (kr_wire){message->ctx, kr_wire_bytes(message), message->depth + 1};
}

const char *kr_wire_text(const kr_wire *message)
{
    kr_bytes text = kr_wire_bytes(message);
    return kr_string_from(&message->ctx->arena, text.first, text.size);
}

const char *kr_wire_name(const kr_wire *message)
{
    const char *name = kr_wire_text(message);
    require(message->ctx, strlen(name) == message->payload.size);
    return name;
}

kr_bytes kr_wire_numbers(const kr_wire *message, pb_wire_type_t type)
{
    size_t width = type == PB_WT_64BIT ? 8 : type == PB_WT_32BIT ? 4 : 1;
    require(message->ctx, (message->type == type || message->type == PB_WT_STRING) &&
                              message->payload.size % width == 0);
    return message->payload;
}

void kr_wire_append_ints(const kr_wire *message, kr_int_list *list)
{
    for (kr_bytes run = kr_wire_numbers(message, PB_WT_VARINT); run.size;)
        KR_PUSH(&message->ctx->arena, *list, kr_wire_take_int(message->ctx, &run));
}
