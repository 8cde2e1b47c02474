/* The options that change what single nodes compute. */
#include <strings.h>

#include "api/setting.h"
#include "import/onnx.h"

void kr_set_replace(const kr_setting *s)
{
    if (!*s->value)
        kr_reject_setting(s, "the file's name is missing", "replace.json");
    kr_read_replacements(s->ctx, s->value, &s->options->import.replacements);
}

void kr_set_nms(const kr_setting *s)
{
    bool fixed = strcasecmp(s->value, "fixed") == 0;
    if (!fixed && strcasecmp(s->value, "dynamic") != 0)
        kr_reject_setting(s, "the result must be fixed or dynamic", "fixed");
    s->options->import.fixed_nms = fixed;
}
