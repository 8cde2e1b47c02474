/* Reading flags as Python's argparse does. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compat/onnx2tf/request.h"

void kr_reject_given(kr_context *ctx, const kr_given_flag *given, const char *cause)
{
    kr_fail(ctx, KR_BAD_USAGE, "%s (%s) %s", given->flag->short_name, given->flag->name, cause);
}

static bool is_number(const char *word, bool must_be_whole)
{
    char *end;
    double number = must_be_whole ? (double)strtoll(word, &end, 10) : strtod(word, &end);
    return end != word && !end[strspn(end, " ")] && isfinite(number);
}

static bool looks_like_flag(const char *word)
{
    return word[0] == '-' && word[1] && !is_number(word, false) && word[strcspn(word, " =")] != ' ';
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

_Noreturn static void reject_unknown(kr_context *ctx, const char *word)
{
    kr_names names = {0};
    for (const kr_flag *flag = kr_onnx2tf_flags; flag->name; flag++)
        KR_PUSH(&ctx->arena, names, starts_with(word, "--") ? flag->name : flag->short_name);
    kr_fail(ctx, KR_BAD_USAGE, "onnx2tf has no flag %s\nthe nearest, %s",
            kr_printable(&ctx->arena, word), kr_nearest_name(word, names));
}

/* A flag may be cut short while that leaves no doubt, and one of a single letter may have its value
 * joined to it. */
static kr_given_flag flag_for(kr_context *ctx, const char *word)
{
    size_t length = strcspn(word, "=");
    const char *name = kr_string_from(&ctx->arena, word, length);
    kr_names values = {0}, fitting = {0};
    if (word[length])
        KR_PUSH(&ctx->arena, values, word + length + 1);
    kr_given_flag found = {0};
    for (const kr_flag *flag = kr_onnx2tf_flags; flag->name; flag++) {
        const char *own = starts_with(word, "--") ? flag->name : flag->short_name;
        if (strcmp(own, name) == 0)
            return (kr_given_flag){flag, values};
        bool is_joined = strlen(own) == 2 && starts_with(word, own) && flag->arity != KR_SWITCH;
        if (!is_joined && !starts_with(own, name))
            continue;
        KR_PUSH(&ctx->arena, fitting, own);
        found = (kr_given_flag){flag, is_joined ? (kr_names){0} : values};
        if (is_joined)
            KR_PUSH(&ctx->arena, found.words, word + 2);
    }
    if (!found.flag)
        reject_unknown(ctx, name);
    if (fitting.count > 1)
        kr_fail(ctx, KR_BAD_USAGE, "%s could be any of %s", kr_printable(&ctx->arena, name),
                kr_names_text(&ctx->arena, fitting));
    if (found.words.count && found.words.items[0] == word + 2 && isalpha((unsigned char)word[2]))
        kr_notify(ctx, "%s is no flag, so it is read as %s %s", kr_printable(&ctx->arena, word),
                  found.flag->short_name, kr_printable(&ctx->arena, word + 2));
    return found;
}

static void check_words(kr_context *ctx, const kr_given_flag *given)
{
    kr_arena *arena = &ctx->arena;
    const kr_flag *flag = given->flag;
    if (flag->arity == KR_SWITCH ? given->words.count
                                 : !given->words.count && flag->arity != KR_ANY_WORDS)
        kr_reject_given(ctx, given, given->words.count ? "takes no value" : "needs a value");
    const char *word = given->words.count ? given->words.items[0] : "", *wanted = NULL;
    if (flag->arity == KR_WHOLE_NUMBER && !is_number(word, true))
        wanted = "a whole number";
    if (flag->arity == KR_REAL_NUMBER && !is_number(word, false))
        wanted = "a number";
    if (flag->choices && (strchr(word, ' ') || !strstr(kr_format(arena, " %s ", flag->choices),
                                                       kr_format(arena, " %s ", word))))
        wanted = kr_format(arena, "one of %s", flag->choices);
    if (wanted)
        kr_reject_given(
            ctx, given,
            kr_format(arena, "takes %s, not \"%s\"", wanted, kr_printable(arena, word)));
}

/* The last use of a flag stands. */
static void add(kr_context *ctx, kr_givens *all, kr_given_flag given)
{
    for (int i = 0; i < all->count && given.flag->arity != KR_REPEATED; i++) {
        const kr_flag *earlier = all->items[i].flag;
        if (earlier == given.flag) {
            all->items[i] = given;
            return;
        }
        if (earlier->is_exclusive && given.flag->is_exclusive)
            kr_reject_given(ctx, &given,
                            kr_format(&ctx->arena, "does not go with %s", earlier->short_name));
    }
    KR_PUSH(&ctx->arena, *all, given);
}

/* A script saved on Windows ends each line's last argument with a carriage return. */
static const char *const *without_returns(kr_arena *arena, const char *const *arguments)
{
    kr_names words = {0};
    for (; *arguments; arguments++) {
        size_t length = strlen(*arguments);
        bool has_return = length && (*arguments)[length - 1] == '\r';
        if (length > 1 || !has_return)
            KR_PUSH(arena, words, kr_string_from(arena, *arguments, length - has_return));
    }
    KR_PUSH(arena, words, NULL);
    return words.items;
}

kr_givens kr_read_flags(kr_context *ctx, const char *const *arguments)
{
    kr_givens all = {0};
    arguments = without_returns(&ctx->arena, arguments);
    while (*arguments) {
        if (!looks_like_flag(*arguments))
            kr_fail(ctx, KR_BAD_USAGE, "no flag takes \"%s\"\nname the model with -i",
                    kr_printable(&ctx->arena, *arguments));
        kr_given_flag given = flag_for(ctx, *arguments++);
        bool wants_more = !given.words.count && given.flag->arity != KR_SWITCH;
        for (; wants_more && *arguments && !looks_like_flag(*arguments); arguments++) {
            KR_PUSH(&ctx->arena, given.words, *arguments);
            wants_more = given.flag->arity >= KR_SOME_WORDS;
        }
        check_words(ctx, &given);
        add(ctx, &all, given);
    }
    return all;
}

const kr_given_flag *kr_find_given(const kr_request *r, const char *flag)
{
    for (int i = 0; i < r->given.count; i++)
        if (strcmp(r->given.items[i].flag->short_name, flag) == 0)
            return &r->given.items[i];
    return NULL;
}

const char *kr_given_word(const kr_request *r, const char *flag, const char *otherwise)
{
    const kr_given_flag *given = kr_find_given(r, flag);
    return given && *given->words.items[0] ? given->words.items[0] : otherwise;
}

bool kr_given_is(const kr_request *r, const char *flag, const char *word)
{
    return strcmp(kr_given_word(r, flag, ""), word) == 0;
}

const char *kr_as_assignment(const kr_request *r, const kr_given_flag *given, const char *word)
{
    kr_arena *arena = &r->ctx->arena;
    const char *colon = strrchr(word, ':');
    if (!colon)
        kr_reject_given(
            r->ctx, given,
            kr_format(arena, "needs a name and a colon before \"%s\"", kr_printable(arena, word)));
    const char *name = kr_string_from(arena, word, (size_t)(colon - word));
    return kr_format(arena, "%s=%s", kr_source_spelling(r, name), colon + 1);
}
