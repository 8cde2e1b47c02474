/* The options that choose the target, fix sizes, and change what single nodes compute. */
#include <stdlib.h>
#include <string.h>

#include "api/options/option.h"
#include "import/onnx.h"

static void set_target(const kr_setting *s)
{
    s->options->target = kr_choose_target(s->ctx, s->value, NULL);
}

static const char *skip_any(const char *text, const char *characters)
{
    return text + strspn(text, characters);
}

/* Reads a size and the blanks around it. "?" and -1 both give -1. */
static int64_t read_size(const kr_setting *s, const char **text, const char *example)
{
    const char *start = skip_any(*text, " ");
    char *end = (char *)start + 1;
    int64_t size = *start == '?' ? -1 : strtoll(start, &end, 10);
    if (end == start || size < -1 || size > KR_MAX_SIZE)
        kr_reject_setting(s, "a size must be a whole number from 0 to 2147483647", example);
    *text = skip_any(end, " ");
    return size;
}

/* Reads 8, 1..8, 1.. or ..8. */
static kr_range read_range(const kr_setting *s, const char **text, const char *example)
{
    kr_range range = {0, KR_MAX_SIZE};
    *text = skip_any(*text, " ");
    if (**text != '.')
        range.low = read_size(s, text, example);
    if (strncmp(*text, "..", 2) != 0)
        return (kr_range){range.low, range.low};
    *text = skip_any(*text + 2, " ");
    if (**text && !strchr(",x])", **text))
        range.high = read_size(s, text, example);
    if (range.low < 0 || range.high < range.low)
        kr_reject_setting(s, "a range must go from one size up to another", example);
    return range;
}

static void set_shape(const kr_setting *s)
{
    static const char example[] = "input=1,3,224,224";
    kr_shape_option option = {0};
    const char *text =
        skip_any(kr_split_setting(s, strrchr(s->value, '='), &option.input, example), " [(");
    while (*skip_any(text, " ])")) {
        if (option.shape.rank == KR_MAX_RANK)
            kr_reject_setting(s, "there are too many axes", example);
        kr_range sizes = option.ranges[option.shape.rank] = read_range(s, &text, example);
        option.shape.dims[option.shape.rank++] = sizes.low == sizes.high ? sizes.low : -1;
        if (*text == ',' || *text == 'x')
            text++;
        else if (*skip_any(text, " ])"))
            kr_reject_setting(s, "sizes are separated by commas", example);
    }
    KR_PUSH(&s->ctx->arena, s->options->import.shapes, option);
}

static void set_dim(const kr_setting *s)
{
    static const char example[] = "batch=1";
    kr_dim_option option;
    const char *text = kr_split_setting(s, strrchr(s->value, '='), &option.symbol, example);
    option.sizes = read_range(s, &text, example);
    if (*text || option.sizes.low < 0)
        kr_reject_setting(s, "the size must be one whole number, or a range such as 1..8", example);
    KR_PUSH(&s->ctx->arena, s->options->import.dims, option);
}

static void set_resize_size_rule(const kr_setting *s)
{
    s->options->import.resize_size_epsilon =
        kr_read_choice(s, "the rule", KR_NAMES("float32", "epsilon"), "epsilon") == 1;
}

static void set_replace(const kr_setting *s)
{
    if (!*s->value)
        kr_reject_setting(s, "the file's name is missing", "replace.json");
    kr_read_replacements(s->ctx, s->value, &s->options->import.replacements);
}

static void set_nms(const kr_setting *s)
{
    s->options->import.fixed_nms =
        kr_read_choice(s, "the result", KR_NAMES("fixed", "dynamic"), "fixed") == 0;
}

static void set_signature(const kr_setting *s)
{
    s->options->import.signature = kr_read_nonempty(s, "the name", "serving_default");
}

static void set_entry(const kr_setting *s)
{
    static const char example[] = "encode or --entry decode=decoder.onnx";
    kr_entry_option entry = {kr_read_nonempty(s, "the name", example)};
    if (strchr(s->value, '='))
        entry.model = kr_split_setting(s, strchr(s->value, '='), &entry.name, example);
    if (entry.model && !*entry.model)
        kr_reject_setting(s, "the model's path is missing", example);
    for (int i = 0; i < s->options->entries.count; i++)
        if (strcmp(s->options->entries.items[i].name, entry.name) == 0)
            kr_reject_setting(s, "an earlier entry has that name", example);
    KR_PUSH(&s->ctx->arena, s->options->entries, entry);
}

static void set_reset_entry(const kr_setting *s)
{
    s->options->reset_entry = kr_read_nonempty(s, "the name", "reset");
}

/* clang-format off */
const kr_option_row kr_model_rows[] = {
    {"to", "TARGET", KR_COMPILING, set_target, .trims = true,
     .help = "litert (.tflite), openvino (.xml), saved-model (a folder,\n"
             "or .pb), stablehlo (.mlir) or onnx; by default, OUT decides;\n"
             ".h or .c is LiteRT as a C array;\n"
             "litert-lm (.litertlm) and openvino-genai (a folder) take a\n"
             "language model, for those runtimes"},
    {"shape", "NAME=1,3,224,224", KR_IMPORTING ", verify", set_shape, .is_per_entry = true,
     .help = "fix an input's shape; ? keeps an axis as it is"},
    {"dim", "NAME=1", KR_IMPORTING ", verify", set_dim, .is_per_entry = true,
     .help = "fix a symbolic dimension, or bound it: 1..8, 1.. or ..8"},
    {"signature", "NAME", KR_IMPORTING ", verify", set_signature, .is_per_entry = true,
     .help = "the signature to take, of a .tflite model that has several"},
    {"entry", "NAME[=MODEL]", KR_COMPILING ", verify", set_entry,
     .help = "one of several signatures in a .tflite, which share weights;\n"
             "the shapes, cuts and data that follow are for it alone"},
    {"reset-entry", "NAME", KR_COMPILING, set_reset_entry,
     .help = "add a signature that resets the model's state"},
    {"resize-size-rule", "RULE", KR_IMPORTING, set_resize_size_rule, .edits_onnx = true,
     .is_per_entry = true,
     .help = "float32 (the default) or epsilon"},
    {"replace", "FILE.json", KR_IMPORTING, set_replace, .edits_onnx = true, .is_per_entry = true,
     .help = "change nodes' parameters, given in onnx2tf's format"},
    {"nms", "fixed", KR_IMPORTING, set_nms, .trims = true, .is_per_entry = true,
     .help = "give a model with non-max suppression outputs of a fixed size,\n"
             "and add outputs with their counts"},
    {"pad-outputs", NULL, KR_IMPORTING, KR_TURNS_ON(import.pads_outputs), .is_per_entry = true,
     .help = "likewise for any output whose size depends on data"},
    {0},
};
/* clang-format on */
