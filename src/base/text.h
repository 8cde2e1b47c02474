/* Strings in an arena. */
#ifndef KR_BASE_TEXT_H
#define KR_BASE_TEXT_H

#include "base/arena.h"

/* A growing string. Start one as `kr_text text = {arena};`. */
typedef struct kr_text {
    kr_arena *arena;
    char *chars;
    size_t length, capacity;
} kr_text;

void kr_text_append(kr_text *text, const char *format, ...) KR_PRINTF(2);
const char *kr_text_string(const kr_text *text);

const char *kr_format(kr_arena *arena, const char *format, ...) KR_PRINTF(2);
char *kr_string_from(kr_arena *arena, const void *chars, size_t length);

/* For example "25.6 M" or "102.1 MB": a number in thousands, with an SI prefix on the unit. */
const char *kr_amount_text(kr_arena *arena, double amount, const char *unit);

/* For example "1 op" or "3 ops". */
const char *kr_count_text(kr_arena *arena, int64_t count, const char *noun);

/* A name from a model with its control characters escaped, so that a terminal shows it as text. */
const char *kr_printable(kr_arena *arena, const char *name);

/* The same with each byte that is not part of a UTF-8 character as \xNN, and nothing else changed.
 */
const char *kr_valid_utf8(kr_arena *arena, const char *name);

/* The candidate that is fewest edits from a mistyped name, whatever the case; NULL if there are
 * none. */
const char *kr_nearest_name(const char *name, const char *const *candidates, int count);

#endif
