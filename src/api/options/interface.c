/* The options that change how a model is fed and read. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/options/option.h"

static kr_interface_options *interface_of(const kr_setting *s)
{
    return &s->options->passes.interface;
}

static void set_mean(const kr_setting *s)
{
    kr_channel_option option = kr_read_means(s);
    KR_PUSH(&s->ctx->arena, interface_of(s)->means, option);
}

static void set_scale(const kr_setting *s)
{
    kr_channel_option option = kr_read_scales(s);
    KR_PUSH(&s->ctx->arena, interface_of(s)->scales, option);
}

/* Names between commas; none means all. */
static void read_names(const kr_setting *s, kr_names *names, bool *all)
{
    *all |= !s->value;
    for (const char *name = s->value; name;) {
        size_t length = strcspn(name, ",");
        if (length == 0)
            kr_fail(s->ctx, KR_BAD_USAGE, "--%s: a name is empty\nwrite it like --%s=image,mask",
                    s->name, s->name);
        KR_PUSH(&s->ctx->arena, *names, kr_string_from(&s->ctx->arena, name, length));
        name = name[length] ? name + length + 1 : NULL;
    }
}

static void set_channels_last(const kr_setting *s)
{
    read_names(s, &s->options->passes.channels_last, &s->options->passes.all_channels_last);
}

static void set_reverse_channels(const kr_setting *s)
{
    read_names(s, &interface_of(s)->reversed, &interface_of(s)->reverses_all);
}

static void set_input_type(const kr_setting *s)
{
    static const char example[] = "image=uint8";
    kr_type_option option = {0};
    const char *equals = strrchr(s->value, '=');
    const char *type = equals ? kr_split_setting(s, equals, &option.input, example) : s->value;
    type += strspn(type, " ");
    kr_text known = {&s->ctx->arena};
    for (; option.dtype < KR_DTYPE_COUNT; option.dtype++) {
        if (strcasecmp(type, kr_dtype_name(option.dtype)) == 0) {
            KR_PUSH(&s->ctx->arena, interface_of(s)->types, option);
            return;
        }
        kr_text_append(&known, "%s%s", option.dtype ? ", " : "the type must be one of ",
                       kr_dtype_name(option.dtype));
    }
    kr_reject_setting(s, kr_text_string(&known), example);
}

static bool read_number(kr_arena *arena, const char *text, size_t length, double *number)
{
    char *copy = kr_string_from(arena, text, length), *end;
    *number = strtod(copy, &end);
    return end != copy && !end[strspn(end, " ")] && isfinite(*number);
}

static void set_range(const kr_setting *s)
{
    static const char example[] = "ids=0..50256";
    kr_arena *arena = &s->ctx->arena;
    kr_range_option option;
    const char *low = kr_split_setting(s, strrchr(s->value, '='), &option.name, example);
    const char *dots = strstr(low, "..");
    if (!dots || !read_number(arena, low, (size_t)(dots - low), &option.bounds.low) ||
        !read_number(arena, dots + 2, strlen(dots + 2), &option.bounds.high) ||
        option.bounds.low > option.bounds.high)
        kr_reject_setting(s, "a range must go from one number up to another", example);
    KR_PUSH(arena, interface_of(s)->ranges, option);
}

static void set_fused_argmax(const kr_setting *s)
{
    char *end;
    double ratio = strtod(s->value, &end);
    if (!(ratio > 0 && ratio <= 1) || end[strspn(end, " ")])
        kr_reject_setting(s, "the ratio must be a number above 0, and at most 1", "0.5");
    s->options->passes.argmax_ratio = ratio;
}

/* ---- Layouts ---- */

static const char layout_example[] = "image=nchw:nhwc";

/* Reads nchw, NC..., ?c?? or [n,c,h,w], in the form that kr_layout_option has. */
static const char *read_axes(const kr_setting *s, const char **text)
{
    kr_text axes = {&s->ctx->arena};
    for (*text += strspn(*text, " [");
         isalpha((unsigned char)**text) || **text == '?' || strncmp(*text, "...", 3) == 0;) {
        char axis = (char)(**text == '.' ? '*' : tolower((unsigned char)**text));
        if (axis != '?' && strchr(kr_text_string(&axes), axis))
            kr_reject_setting(s, "a letter, or ..., may appear only once", layout_example);
        kr_text_append(&axes, "%c", axis);
        *text += axis == '*' ? 3 : 1;
        *text += strspn(*text, " ,]");
    }
    if (!axes.length)
        kr_reject_setting(s, "a layout has a letter or ? for each axis", layout_example);
    return axes.chars;
}

static bool has_letters_of(const char *layout, const char *other)
{
    for (; *other; other++)
        if (isalpha((unsigned char)*other) && !strchr(layout, *other))
            return false;
    return true;
}

/* Reads FROM, FROM->TO or FROM:TO, which must be all of the text. */
static void add_layout(const kr_setting *s, const char *name, const char *text)
{
    kr_layout_option option = {name, read_axes(s, &text)};
    if (strcmp(text, "-") == 0)
        kr_reject_setting(s, "the shell took > for a redirection; quote it, or use : for ->",
                          layout_example);
    if (*text == ':' || strncmp(text, "->", 2) == 0) {
        text += *text == ':' ? 1 : 2;
        option.to = read_axes(s, &text);
    }
    if (*text)
        kr_reject_setting(s, "a layout has a letter or ? for each axis", layout_example);
    if (option.to &&
        !(has_letters_of(option.from, option.to) && has_letters_of(option.to, option.from)))
        kr_reject_setting(s, "the two layouts must have the same letters", layout_example);
    KR_PUSH(&s->ctx->arena, interface_of(s)->layouts, option);
}

/* Model Optimizer's NAME(LAYOUT),NAME(LAYOUT) */
static void add_bracketed_layouts(const kr_setting *s)
{
    for (const char *text = s->value; *text; text += strspn(text, ", ")) {
        const char *end = strstr(text, "),");
        end = end ? end : strrchr(text, ')');
        char *item = kr_string_from(&s->ctx->arena, text, end ? (size_t)(end - text) : 0);
        char *bracket = strrchr(item, '(');
        if (!end || !bracket)
            kr_reject_setting(s, "the brackets do not pair up", "\"image(nchw->nhwc)\"");
        *bracket = '\0';
        add_layout(s, *item ? item : NULL, bracket + 1);
        text = end + 1;
    }
}

static void set_layout(const kr_setting *s)
{
    const char *equals = strrchr(s->value, '='), *name = NULL;
    if (strpbrk(equals ? equals : s->value, "()")) {
        add_bracketed_layouts(s);
        return;
    }
    const char *text = equals ? kr_split_setting(s, equals, &name, layout_example) : s->value;
    add_layout(s, name, text);
}

/* clang-format off */
const kr_option_row kr_interface_rows[] = {
    {"input-type", "[NAME=]TYPE", KR_IMPORTING, set_input_type, .trims = true,
     .help = "take uint8 pixels, int32 ids or another type instead"},
    {"keep-io-types", NULL, KR_COMPILING, KR_TURNS_ON(passes.interface.keeps_types),
     .help = "keep float16 and other types that Android's LiteRT APIs lack"},
    {"range", "NAME=LOW..HIGH", KR_COMPILING ", verify", set_range, .trims = true,
     .help = "promise that an input's or an output's values stay within these"},
    {"reverse-channels", "NAME,...", KR_IMPORTING ", verify", set_reverse_channels,
     .is_value_optional = true, .help = "swap RGB and BGR, before the mean and the scale"},
    {"mean", "[NAME=]M", KR_IMPORTING ", verify", set_mean,
     .help = "the model computes (input - M) / S itself"},
    {"scale", "[NAME=]S", KR_IMPORTING ", verify", set_scale,
     .help = "M and S are one number, or one for each of the source's channels"},
    {"channels-last", "NAME,...", KR_COMPILING ", verify", set_channels_last,
     .is_value_optional = true,
     .help = "move axis 1 to the end in these inputs and outputs;\n"
             "by default, in all of rank 3 or more; not for run"},
    {"layout", "NAME=nchw:nhwc", KR_IMPORTING ", verify", set_layout, .trims = true,
     .help = "rearrange an input or output; NAME=nchw only labels its axes"},
    {"fused-argmax", "RATIO", KR_IMPORTING, set_fused_argmax, .trims = true,
     .help = "approximate Resize then ArgMax on a map this much smaller"},
    {0},
};
/* clang-format on */
