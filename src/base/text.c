#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append(kr_text *text, const char *format,
                                                         va_list arguments)
{
    char attempt[256]; /* most texts fit, and are then formatted only once */
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(attempt, sizeof attempt, format, measured);
    va_end(measured);
    if (length < 0)
        kr_fail(text->arena->ctx, KR_OUT_OF_MEMORY, "a text is too long");

    size_t needed = text->length + (size_t)length + 1;
    if (needed > text->capacity) {
        text->capacity = needed + text->length;
        char *moved = KR_NEW(text->arena, char, (int64_t)text->capacity);
        text->chars = memcpy(moved, kr_text_string(text), text->length);
    }
    if ((size_t)length < sizeof attempt)
        memcpy(text->chars + text->length, attempt, (size_t)length + 1);
    else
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

int kr_decode_utf8(const char *text, uint32_t *code)
{
    const unsigned char *c = (const unsigned char *)text;
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *c;
    if (*c < 0xc0 || *c >= 0xf8)
        return *c < 0x80;
    int length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (c[i] >> 6 != 2)
            return 0;
        *code = *code << 6 | (c[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Controls, line separators, and the marks that reverse the text after them. */
static bool acts_on_terminals(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static const char *escaped(kr_arena *arena, const char *name, bool is_for_terminals)
{
    kr_text text = {arena};
    const char *plain = name;
    while (*name) {
        uint32_t code;
        int length = kr_decode_utf8(name, &code);
        if (length && !(is_for_terminals && acts_on_terminals(code))) {
            name += length;
            continue;
        }
        kr_text_append(&text, length > 1 ? "%.*s\\u%04x" : "%.*s\\x%02x", (int)(name - plain),
                       plain, length > 1 ? code : (unsigned char)*name);
        plain = name += length ? length : 1;
    }
    kr_text_append(&text, "%s", plain);
    return text.chars;
}

const char *kr_printable(kr_arena *arena, const char *name)
{
    return escaped(arena, name, true);
}

const char *kr_shell_word(kr_arena *arena, const char *name)
{
    name = kr_printable(arena, name);
    if (!strpbrk(name, " !\"#$&'()*;<>?[\\]`{|}~"))
        return name;
    kr_text word = {arena};
    for (; *name; name++)
        kr_text_append(&word, "%.*s", *name == '\'' ? 4 : 1, *name == '\'' ? "'\\''" : name);
    return kr_format(arena, "'%s'", kr_text_string(&word));
}

const char *kr_valid_utf8(kr_arena *arena, const char *name)
{
    return escaped(arena, name, false);
}

int kr_name_index(kr_names names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return i;
    return -1;
}

const char *kr_names_text(kr_arena *arena, kr_names names)
{
    kr_text text = {arena};
    for (int i = 0; i < names.count; i++)
        kr_text_append(&text, "%s%s", i ? ", " : "", kr_printable(arena, names.items[i]));
    return names.count ? kr_text_string(&text) : "none";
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

const char *kr_nearest_name(const char *name, kr_names candidates)
{
    const char *nearest = NULL;
    for (int i = 0, least = 0; i < candidates.count; i++) {
        int distance = edit_distance(name, candidates.items[i]);
        if (!nearest || distance < least) {
            nearest = candidates.items[i];
            least = distance;
        }
    }
    return nearest;
}
