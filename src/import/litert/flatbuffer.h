/* Reading a FlatBuffer that may be damaged. Each step checks its offsets against the file, and
 * fails if one leads outside it. Nothing need be aligned. */
#ifndef KR_IMPORT_LITERT_FLATBUFFER_H
#define KR_IMPORT_LITERT_FLATBUFFER_H

#include "base/dtype.h"
#include "base/file.h"

typedef struct kr_flat_file {
    kr_context *ctx;
    const kr_mapping *mapping;
    const char *path;
} kr_flat_file;

/* One that is absent has no fields, so each reads as its default. */
typedef struct kr_flat_table {
    const kr_flat_file *file;
    size_t start;
    const unsigned char *offsets; /* of its fields, two bytes each; NULL if it is absent */
    int field_count;
} kr_flat_table;

/* All its items lie within the file. */
typedef struct kr_flat_vector {
    const kr_flat_file *file;
    const unsigned char *bytes; /* NULL if it is absent */
    int count;
    kr_dtype dtype; /* uint32, for tables */
} kr_flat_vector;

/* Fails, saying that the file is damaged and how. */
_Noreturn void kr_flat_refuse(const kr_flat_file *file, const char *fault);

/* The file's bytes from `start` on, of which there must be `size`. */
const unsigned char *kr_flat_bytes(const kr_flat_file *file, uint64_t start, uint64_t size);

kr_flat_table kr_flat_root(const kr_flat_file *file);

/* A field, by its id. */
int64_t kr_flat_int(kr_flat_table table, int field, kr_dtype dtype, int64_t absent);
float kr_flat_float(kr_flat_table table, int field);
kr_flat_table kr_flat_child(kr_flat_table table, int field);
kr_flat_vector kr_flat_numbers(kr_flat_table table, int field, kr_dtype dtype);
kr_flat_vector kr_flat_tables(kr_flat_table table, int field);
const char *kr_flat_string(kr_flat_table table, int field); /* a copy; "" if it is absent */

/* An item. These fail if the index is out of range. */
int64_t kr_flat_int_at(kr_flat_vector vector, int64_t index);
kr_flat_table kr_flat_table_at(kr_flat_vector vector, int64_t index);

#endif
