/* JSON values as arrays. onnx2tf casts them with Python, so "3", 3.0 and 3 are all the same. */
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "import/onnx/replace/replacement.h"

typedef struct reader {
    kr_context *ctx;
    const kr_replacement *replacement;
    const char *key;
    kr_shape shape;
    KR_LIST(const json_t *) elements;
} reader;

static void require(const reader *r, bool holds, const char *fault)
{
    if (!holds)
        kr_reject_replacement(r->ctx, r->replacement,
                              kr_format(&r->ctx->arena, "\"%s\" %s", r->key, fault), "");
}

static void flatten(reader *r, const json_t *json, int axis)
{
    static const char ragged[] = "has lists of unequal lengths or depths";
    require(r, json_is_array(json) == (axis < r->shape.rank), ragged);
    if (axis == r->shape.rank) {
        require(r, !json_is_object(json) && !json_is_null(json), "must hold numbers or strings");
        KR_PUSH(&r->ctx->arena, r->elements, json);
        return;
    }
    require(r, (kr_dim)json_array_size(json) == r->shape.dims[axis], ragged);
    for (size_t i = 0; i < json_array_size(json); i++)
        flatten(r, json_array_get(json, i), axis + 1);
}

static bool read_real(const json_t *json, double *real)
{
    const char *text = json_string_value(json);
    if (!text) {
        *real = json_is_number(json) ? json_number_value(json) : json_is_true(json);
        return true;
    }
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        *real = strcasecmp(text, "true") == 0;
        return true;
    }
    char *end;
    *real = strtod(text, &end);
    return end != text && !end[strspn(end, " ")];
}

/* Integers do not pass through a double, which would round the large ones. */
static bool read_int(const json_t *json, int64_t *integer)
{
    if (json_is_integer(json)) {
        *integer = json_integer_value(json);
        return true;
    }
    if (json_is_string(json)) {
        char *end;
        errno = 0;
        *integer = strtoll(json_string_value(json), &end, 10);
        if (end != json_string_value(json) && !*end)
            return errno == 0;
    }
    double real;
    if (!read_real(json, &real) || real != trunc(real) || fabs(real) >= 0x1p63)
        return false;
    *integer = (int64_t)real;
    return true;
}

kr_literal kr_read_literal(kr_context *ctx, const kr_replacement *r, const char *key,
                           const json_t *json)
{
    reader flat = {ctx, r, key};
    for (const json_t *first = json; json_is_array(first); first = json_array_get(first, 0)) {
        require(&flat, flat.shape.rank < KR_MAX_RANK, "has too many axes");
        flat.shape.dims[flat.shape.rank++] = (kr_dim)json_array_size(first);
    }
    flatten(&flat, json, 0);

    kr_arena *arena = &ctx->arena;
    kr_literal literal = {flat.shape, flat.elements.count};
    literal.reals = KR_NEW(arena, double, literal.count);
    literal.ints = KR_NEW(arena, int64_t, literal.count);
    literal.strings = KR_NEW(arena, const char *, literal.count);
    for (int i = 0; i < literal.count; i++) {
        const json_t *element = flat.elements.items[i];
        if (literal.reals && !read_real(element, &literal.reals[i]))
            literal.reals = NULL;
        if (literal.ints && !read_int(element, &literal.ints[i]))
            literal.ints = NULL;
        if (!json_is_string(element))
            literal.strings = NULL;
        if (literal.strings)
            literal.strings[i] =
                kr_string_from(arena, json_string_value(element), json_string_length(element));
    }
    return literal;
}
