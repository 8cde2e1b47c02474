/* The options that ask for reports in other forms. */
#include <string.h>
#include <strings.h>

#include "api/setting.h"

void kr_set_json(const kr_setting *s)
{
    s->options->json = true;
}

/* Only by its name can a page be told from a model that follows a bare --report. */
void kr_set_report(const kr_setting *s)
{
    const char *extension = strrchr(s->value, '.');
    if (!extension || (strcasecmp(extension, ".html") != 0 && strcasecmp(extension, ".htm") != 0))
        kr_reject_setting(s, "the page's name must end in .html", "report.html");
    s->options->page = kr_string_from(&s->ctx->arena, s->value, strlen(s->value));
    s->options->passes.counted = true;
}
