#include "report/html.h"

#include <string.h>

/* The code of a character at this place in valid UTF-8, if it is one of those that have no width or
 * set the direction of text; else 0. */
static unsigned unseen_character(const unsigned char *c)
{
    static const kr_range unseen[] = {
        {0x061c, 0x061c}, {0x200b, 0x200f}, {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}};
    unsigned code = 0;
    if (c[0] >> 5 == 6)
        code = (c[0] & 0x1fU) << 6 | (c[1] & 0x3fU);
    else if (c[0] >> 4 == 14)
        code = (c[0] & 0xfU) << 12 | (c[1] & 0x3fU) << 6 | (c[2] & 0x3fU);
    for (int i = 0; code && i < KR_COUNT_OF(unseen); i++)
        if (code >= unseen[i].low && code <= unseen[i].high)
            return code;
    return 0;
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
    for (const char *c = kr_printable(arena, kr_valid_utf8(arena, text)); *c; c++) {
        unsigned code = unseen_character((const unsigned char *)c);
        if (code) {
            kr_text_append(&html, "\\u%04x", code);
            c += code < 0x800 ? 1 : 2;
        } else if (strchr("&<>\"'", *c)) {
            kr_text_append(&html, "&#%d;", *c);
        } else {
            kr_text_append(&html, "%c", *c);
        }
    }
    return kr_text_string(&html);
}

void kr_begin_table(kr_text *page, const char *id, const char *const *headings)
{
    kr_text_append(page, "<div class=\"scroll\"><table id=\"%s\">\n<thead><tr>", id);
    for (; *headings; headings++) {
        bool of_numbers = **headings == '#';
        kr_text_append(page, "<th%s>%s</th>", of_numbers ? " class=\"number\"" : "",
                       *headings + of_numbers);
    }
    kr_text_append(page, "\n<tbody>");
}

void kr_end_table(kr_text *page)
{
    kr_text_append(page, "\n</table></div>\n");
}

void kr_name_cell(kr_text *page, const char *name)
{
    kr_text_append(page, "<td class=\"name\">%s</td>", kr_html_text(page->arena, name));
}

void kr_number_cell(kr_text *page, double number, const char *markup)
{
    if (isnan(number))
        kr_text_append(page, "<td></td>");
    else if (isinf(number))
        kr_text_append(page, "<td data-n=\"%sInfinity\">%s</td>", number < 0 ? "-" : "", markup);
    else
        kr_text_append(page, "<td data-n=\"%.15g\">%s</td>", number, markup);
}

void kr_count_cell(kr_text *page, int64_t count)
{
    kr_number_cell(page, (double)count, kr_format(page->arena, "%lld", (long long)count));
}
