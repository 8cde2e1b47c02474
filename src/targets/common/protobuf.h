/* Writing Protocol Buffers. A message is built as a tree in an arena, with weights as the lazy
 * constants that they are, and then streamed. Fields come out in the order in which they were
 * added.
 */
#ifndef KR_TARGETS_COMMON_PROTOBUF_H
#define KR_TARGETS_COMMON_PROTOBUF_H

#include "ir/constant.h"

typedef struct kr_pb kr_pb;

kr_pb *kr_pb_new(kr_arena *arena);

/* Adds an empty message as a field, and returns it. It can be filled until its root is measured. */
kr_pb *kr_pb_message(kr_pb *parent, int number);

void kr_pb_int(kr_pb *message, int number, int64_t value); /* any integer, bool or enum */
void kr_pb_float(kr_pb *message, int number, float value);
void kr_pb_string(kr_pb *message, int number, const char *text);          /* borrowed */
void kr_pb_constant(kr_pb *message, int number, const kr_constant *c);    /* its row-major bytes */
void kr_pb_nibbles(kr_pb *message, int number, const kr_constant *codes); /* see nibbles.h */

/* Of all that it holds so far, before it is measured. Large constants are only sampled. */
uint64_t kr_pb_hash(const kr_pb *message);

/* No reader takes a larger message. */
#define KR_PB_MAX_SIZE ((int64_t)INT32_MAX)

int64_t kr_pb_size(kr_pb *root);

/* Fills the output; the caller commits it. */
void kr_pb_write(kr_pb *root, kr_output *output);

/* Writes a part of it. The message must have been measured. */
void kr_pb_write_at(const kr_pb *message, kr_output *output, int64_t position);

#endif
