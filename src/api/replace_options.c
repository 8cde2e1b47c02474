/* The options that change what single nodes compute. */
#include <strings.h>

#include "api/setting.h"

void kr_set_replace(const kr_setting *s)
{
    if (!*s->value)
        kr_reject_setting(s, "the file's name is missing", "replace.json");
    kr_replacements read = kr_read_replacements(s->ctx, s->value);
    for (int i = 0; i < read.count; i++)
        KR_PUSH(&s->ctx->arena, s->options->import.replacements, read.items[i]);
}

void kr_set_nms(const kr_setting *s)
{
    bool fixed = strcasecmp(s->value, "fixed") == 0;
    if (!fixed && strcasecmp(s->value, "dynamic") != 0)
        kr_reject_setting(s, "the result must be fixed or dynamic", "fixed");
    s->options->import.fixed_nms = fixed;
}
