#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append(kr_text *text, const char *format,
                                                         va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0)
        kr_fail(text->arena->ctx, KR_OUT_OF_MEMORY, "a text is too long");

    size_t needed = text->length + (size_t)length + 1;
    if (needed > text->capacity) {
        text->capacity = needed + text->length;
        char *moved = KR_NEW(text->arena, char, (int64_t)text->capacity);
        text->chars = memcpy(moved, kr_text_string(text), text->length);
    }
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void kr_text_append(kr_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

const char *kr_text_string(const kr_text *text)
{
    return text->chars ? text->chars : "";
}

const char *kr_format(kr_arena *arena, const char *format, ...)
{
    kr_text text = {arena};
    va_list arguments;
    va_start(arguments, format);
    append(&text, format, arguments);
    va_end(arguments);
    return text.chars;
}

const char *kr_amount_text(kr_arena *arena, double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int prefix = 0;
    for (; amount >= 999.95 && prefix + 1 < KR_COUNT_OF(prefixes); prefix++)
        amount /= 1000;
    return kr_format(arena, "%.*f%s%s%s", prefix ? 1 : 0, amount, prefix || *unit ? " " : "",
                     prefixes[prefix], unit);
}

const char *kr_count_text(kr_arena *arena, int64_t count, const char *noun)
{
    return kr_format(arena, "%lld %s%s", (long long)count, noun, count == 1 ? "" : "s");
}

char *kr_string_from(kr_arena *arena, const void *chars, size_t length)
{
    char *string = KR_NEW(arena, char, (int64_t)length + 1);
    return length ? memcpy(string, chars, length) : string;
}

const char *kr_printable(kr_arena *arena, const char *name)
{
    kr_text text = {arena};
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* a C1 control in UTF-8 */
            kr_text_append(&text, "\\u%04x", *++c);
        else if (*c < ' ' || *c == 0x7f)
            kr_text_append(&text, "\\x%02x", *c);
        else
            kr_text_append(&text, "%c", *c);
    }
    return kr_text_string(&text);
}

/* 0 if no character starts here: overlong forms and surrogates are none. */
static int utf8_length(const unsigned char *c)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*c < 0xc0 || *c >= 0xf8)
        return *c < 0x80;
    int length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
    uint32_t code = *c & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (c[i] >> 6 != 2)
            return 0;
        code = code << 6 | (c[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

const char *kr_valid_utf8(kr_arena *arena, const char *name)
{
    kr_text text = {arena};
    while (*name) {
        int length = utf8_length((const unsigned char *)name);
        if (length)
            kr_text_append(&text, "%.*s", length, name);
        else
            kr_text_append(&text, "\\x%02x", (unsigned char)*name);
        name += length ? length : 1;
    }
    return kr_text_string(&text);
}

/* Levenshtein's, over the ends of long names, which is where a model's names differ. */
static int edit_distance(const char *a, const char *b)
{
    enum { MAX_COMPARED = 96 };
    size_t a_length = strlen(a), b_length = strlen(b);
    a += a_length > MAX_COMPARED ? a_length - MAX_COMPARED : 0;
    b += b_length > MAX_COMPARED ? b_length - MAX_COMPARED : 0;
    int row[MAX_COMPARED + 1] = {0}, width = (int)strlen(b);
    for (int j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= width; j++) {
            bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            int best = (int)kr_min64(diagonal + differ, 1 + kr_min64(row[j], row[j - 1]));
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[width];
}

const char *kr_nearest_name(const char *name, const char *const *candidates, int count)
{
    const char *nearest = NULL;
    for (int i = 0, least = 0; i < count; i++) {
        int distance = edit_distance(name, candidates[i]);
        if (!nearest || distance < least) {
            nearest = candidates[i];
            least = distance;
        }
    }
    return nearest;
}
