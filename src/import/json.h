/* JSON that is indexed where it lies, in the mapped file.
 *
 * PyTorch's graphs and a tokenizer's vocabulary are megabytes of it that are seldom read. Building
 * a tree with Jansson took longer than all the rest of a conversion. */
#ifndef KR_IMPORT_JSON_H
#define KR_IMPORT_JSON_H

#include "base/table.h"
#include "base/text.h"

/* The values inside an array or an object come straight after it. */
typedef struct kr_json {
    const char *key; /* at its opening quote; NULL unless this is a member of an object */
    const char *text;
    uint32_t length; /* of the text */
    uint32_t span;   /* how many values it is, with all those inside */
} kr_json;

#define KR_FOR_JSON(each, parent)                                                                  \
    for (const kr_json *(each) = (parent) ? (parent) + 1 : NULL;                                   \
         (each) && (each) < (parent) + (parent)->span; (each) += (each)->span)

/* `what` names the text in the error. It must outlive the result. */
const kr_json *kr_parse_json(kr_arena *arena, const char *text, size_t size, const char *what);

/* In the rest, NULL stands for a value that is missing or null. */

const kr_json *kr_json_member(const kr_json *object, const char *key);
const kr_json *kr_json_first(const kr_json *parent);
int kr_json_count(const kr_json *parent);
bool kr_json_has_key(const kr_json *member, const char *key);
bool kr_json_is_true(const kr_json *value);
bool kr_json_is_string(const kr_json *value);

/* These fail on a value of another kind. A real may also be "Infinity", "-Infinity" or "NaN". */
int64_t kr_json_int(kr_context *ctx, const kr_json *value);
double kr_json_real(kr_context *ctx, const kr_json *value);
const char *kr_json_string(kr_arena *arena, const kr_json *value);
const char *kr_json_key(kr_arena *arena, const kr_json *member);

/* An object's members by key, for one that has many. */
kr_table kr_json_index(kr_arena *arena, const kr_json *object);

#endif
