#include "report/html.h"

#include <string.h>

/* Characters that have no width, or set the direction of text. */
static bool is_invisible(uint32_t code)
{
    return code == 0x061c || (code >= 0x200b && code <= 0x200f) ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x206f) ||
           code == 0xfeff;
}

static bool is_plain(const char *text)
{
    while (*text >= ' ' && *text <= '~' && !strchr("&<>\"'", *text))
        text++;
    return !*text;
}

const char *kr_html_text(kr_arena *arena, const char *text)
{
    if (is_plain(text))
        return text;
    kr_text html = {arena};
    for (const char *c = kr_printable(arena, text); *c;) {
        uint32_t code;
        int length = kr_decode_utf8(c, &code);
        if (is_invisible(code))
            kr_text_append(&html, "\\u%04x", code);
        else if (strchr("&<>\"'", *c))
            kr_text_append(&html, "&#%d;", *c);
        else
            kr_text_append(&html, "%.*s", length, c);
        c += length;
    }
    return kr_text_string(&html);
}
