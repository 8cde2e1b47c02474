#include "import/names.h"

#include <string.h>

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
