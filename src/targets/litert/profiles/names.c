/* Operators by the names that users give. */
#include <strings.h>

#include "targets/litert/profiles/allowed_ops.h"

static const char grouped_conv[] = "GROUPED_CONV"; /* not an operator, but a form of CONV_2D */

/* A device's list of what it lacks may also have operators that kerf never writes. */
void kr_avoid_operator(kr_context *ctx, kr_device_options *options, const char *name)
{
    const char *names[KR_TFL_CODE_COUNT + 1];
    int count = 0;
    for (int code = 0; code < KR_TFL_CODE_COUNT; code++)
        if (kr_tfl_operators[code].name)
            names[count++] = kr_tfl_operators[code].name;
    names[count++] = grouped_conv;

    const char *nearest = kr_nearest_name(name, (kr_names){names, count});
    if (strcasecmp(name, nearest) != 0)
        kr_fail(ctx, KR_BAD_USAGE, "--avoid: LiteRT has no operator \"%s\"\nthe nearest name is %s",
                kr_printable(&ctx->arena, name), nearest);
    options->avoids_any = true;
    options->avoids_groups |= nearest == grouped_conv;
    for (int i = 0; i < KR_TFL_BUILTIN_COUNT; i++)
        options->avoided[i] |= nearest == kr_tfl_operators[kr_tfl_builtins[i].code].name;
}
