/* Protocol Buffers, a field at a time. Payloads stay where they are, unread.
 *
 *     while (kr_wire_next(&message))
 *         if (message.field == NAME)
 *             name = kr_wire_name(&message);
 */
#ifndef KR_IMPORT_WIRE_H
#define KR_IMPORT_WIRE_H

#include <pb_decode.h>

#include "base/text.h"

typedef struct kr_bytes {
    const unsigned char *first;
    size_t size;
} kr_bytes;

typedef struct kr_wire {
    kr_context *ctx;
    kr_bytes rest;
    int depth;

    /* The current field: */
    uint32_t field;
    pb_wire_type_t type;
    kr_bytes payload;
} kr_wire;

bool kr_wire_next(kr_wire *message);

/* These fail if the current field is of another wire type. */
int64_t kr_wire_int(const kr_wire *message);
float kr_wire_float(const kr_wire *message);
kr_bytes kr_wire_bytes(const kr_wire *message);
kr_wire kr_wire_message(const kr_wire *message);
const char *kr_wire_text(const kr_wire *message);
const char *kr_wire_name(const kr_wire *message); /* text with no NUL to cut it short */

/* The numbers in one occurrence of a repeated field: many if it is packed, else one. */
kr_bytes kr_wire_numbers(const kr_wire *message, pb_wire_type_t type);

/* Takes the first number off a run of varints. */
int64_t kr_wire_take_int(kr_context *ctx, kr_bytes *run);

typedef KR_LIST(int64_t) kr_int_list;
void kr_wire_append_ints(const kr_wire *message, kr_int_list *list);

#endif
