/* The options for language models. */
#include <stdlib.h>
#include <string.h>

#include "api/options/option.h"

static void set_context(const kr_setting *s)
{
    char *end;
    long long count = strtoll(s->value, &end, 10);
    if (*end || count < 2 || count > KR_MAX_SIZE)
        kr_reject_setting(s, "the number of tokens must be a whole number, and at least 2", "4096");
    s->options->passes.decoder.context = count;
}

static void set_cache(const kr_setting *s)
{
    bool is_float = strcmp(s->value, "float") == 0;
    if (!is_float && strcmp(s->value, "int8") != 0)
        kr_reject_setting(s, "the type must be float or int8", "int8");
    s->options->passes.decoder.cache = is_float ? KR_FLOAT_CACHE : KR_BYTE_CACHE;
}

static void set_tokenizer(const kr_setting *s)
{
    s->options->chat_folder = kr_read_nonempty(s, "the folder's name", "DIR");
}

/* clang-format off */
const kr_option_row kr_decoder_rows[] = {
    {"context", "N", KR_COMPILING, set_context, .trims = true,
     .help = "the most tokens in a conversation; by default 4096, or the\n"
             "model's own limit"},
    {"cache", "TYPE", KR_COMPILING, set_cache, .trims = true,
     .help = "of LiteRT-LM's keys and values: float, or int8, which is the\n"
             "default with --quantize dynamic or int4"},
    {"tokenizer", "DIR", KR_COMPILING, set_tokenizer,
     .help = "where its tokenizer and configuration are, if not beside it"},
    {0},
};
/* clang-format on */
