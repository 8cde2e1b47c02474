/* An ONNX model as a tree of fields, each of which knows what it is for. */
#ifndef KR_FUZZ_MESSAGE_H
#define KR_FUZZ_MESSAGE_H

#include "import/wire.h"

typedef enum role {
    /* Messages */
    MODEL,
    OPSET,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    SPARSE_TENSOR,
    PROPERTY,
    VALUE_INFO,
    TYPE,
    WRAPPED_TYPE,
    TENSOR_TYPE,
    SHAPE,
    DIM,
    /* Leaves */
    NAME,
    OP,
    DOMAIN_NAME,
    TEXT,
    NUMBER,
    REAL,
    DTYPE,
    VERSION,
    RAW_DATA,
    OTHER,
} role;

typedef struct field field;
typedef KR_LIST(field *) fields;

struct field {
    role role;
    uint32_t number;
    pb_wire_type_t type;
    int64_t value;  /* of a varint */
    kr_bytes bytes; /* of any other leaf */
    field *parent;
    fields children;
};

/* Fails if the bytes are not protobuf. */
field *decode_model(kr_arena *arena, kr_bytes bytes);
kr_bytes encode(kr_arena *arena, const field *message);

/* Adds a last field, of the role and the type that its number has there. */
field *add_field(kr_arena *arena, field *message, uint32_t number);
field *add_copy(kr_arena *arena, field *message, const field *original);
void remove_field(field *f);

field *child(const field *message, uint32_t number); /* the first, or NULL */
void collect(kr_arena *arena, field *root, role wanted, fields *found);

#endif
