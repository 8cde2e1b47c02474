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

/* The same, in quotes if a shell would take it apart. */
const char *kr_shell_word(kr_arena *arena, const char *name);

/* A name with only the bytes that are not valid UTF-8 escaped, as \xNN. */
const char *kr_valid_utf8(kr_arena *arena, const char *name);

/* Returns the first character's length, or 0 if it is malformed, overlong or a surrogate. */
int kr_decode_utf8(const char *text, uint32_t *code);

/* ---- Short lists of names ---- */

typedef KR_LIST(const char *) kr_names;

#define KR_NAMES(...)                                                                              \
    ((kr_names){(const char *[]){__VA_ARGS__}, KR_COUNT_OF(((const char *[]){__VA_ARGS__}))})

/* The first place of the name, or -1. */
int kr_name_index(kr_names names, const char *name);

static inline bool kr_has_name(kr_names names, const char *name)
{
    return kr_name_index(names, name) >= 0;
}

/* For a message: "a, b", or "none". */
const char *kr_names_text(kr_arena *arena, kr_names names);

/* The candidate that is fewest edits from a mistyped name, whatever the case; NULL if there are
 * none. */
const char *kr_nearest_name(const char *name, kr_names candidates);

/* A list of words that ends with NULL. */
#define KR_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
