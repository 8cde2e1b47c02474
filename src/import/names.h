/* Short lists of names. */
#ifndef KR_IMPORT_NAMES_H
#define KR_IMPORT_NAMES_H

#include "base/text.h"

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

#endif
