#include "import/names.h"

#include <string.h>

bool kr_has_name(kr_names names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

const char *kr_names_text(kr_arena *arena, kr_names names)
{
    kr_text text = {arena};
    for (int i = 0; i < names.count; i++)
        kr_text_append(&text, "%s%s", i ? ", " : "", kr_printable(arena, names.items[i]));
    return names.count ? kr_text_string(&text) : "none";
}
