#include "import/json.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 1000, USUAL_VALUE_SIZE = 16, LONGEST_NUMBER = 40 };

typedef struct parser {
    kr_arena *arena;
    const char *what, *start, *next, *end;
    KR_LIST(kr_json) values;
} parser;

static _Noreturn void refuse(const parser *p)
{
    kr_fail(p->arena->ctx, KR_INVALID_MODEL, "%s is not valid JSON, at byte %td", p->what,
            p->next - p->start);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The next character that is not blank, or 0 at the end. */
static char peek(parser *p)
{
    while (p->next < p->end && is_blank(*p->next))
        p->next++;
    return (char)(p->next < p->end ? *p->next : 0);
}

static bool accept(parser *p, char c)
{
    bool is_there = peek(p) == c;
    p->next += is_there;
    return is_there;
}

/* A quote after an odd number of backslashes is a part of the string. */
static bool is_escaped(const char *quote)
{
    const char *run = quote;
    while (run[-1] == '\\')
        run--;
    return (quote - run) % 2;
}

static void skip_string(parser *p)
{
    const char *quote = p->next;
    do {
        quote = memchr(quote + 1, '"', (size_t)(p->end - quote - 1));
        if (!quote)
            refuse(p);
    } while (is_escaped(quote));
    p->next = quote + 1;
}

static void parse_value(parser *p, const char *key, int depth);

static void parse_items(parser *p, char closing, int depth)
{
    p->next++;
    if (accept(p, closing))
        return;
    do {
        const char *key = NULL;
        if (closing == '}') {
            if (peek(p) != '"')
                refuse(p);
            key = p->next;
            skip_string(p);
            if (!accept(p, ':'))
                refuse(p);
        }
        parse_value(p, key, depth + 1);
    } while (accept(p, ','));
    if (!accept(p, closing))
        refuse(p);
}

/* A number or a word is checked only when it is read. */
static void parse_value(parser *p, const char *key, int depth)
{
    char first = peek(p);
    const char *text = p->next;
    int index = p->values.count;
    KR_PUSH(p->arena, p->values, (kr_json){key, text});
    if (first == '"')
        skip_string(p);
    else if ((first == '{' || first == '[') && depth < MAX_DEPTH)
        parse_items(p, first == '{' ? '}' : ']', depth);
    else
        while (p->next < p->end && *p->next > ',' && *p->next < '{' && *p->next != '[' &&
               *p->next != ']')
            p->next += p->next + 1 < p->end && p->next[1] == '+' ? 2 : 1;
    if (p->next == text)
        refuse(p);
    p->values.items[index].length = (uint32_t)(p->next - text);
    p->values.items[index].span = (uint32_t)(p->values.count - index);
}

const kr_json *kr_parse_json(kr_arena *arena, const char *text, size_t size, const char *what)
{
    if (size > INT32_MAX)
        kr_fail(arena->ctx, KR_UNSUPPORTED, "%s is over 2 GB", what);
    parser p = {arena, what, text, text, text + size};
    p.values.capacity = (int)(size / USUAL_VALUE_SIZE) + 1;
    p.values.items = kr_arena_reserve(arena, p.values.capacity, sizeof(kr_json));
    parse_value(&p, NULL, 0);
    peek(&p);
    if (p.next != p.end)
        refuse(&p);
    return p.values.items;
}

static bool is_word(const kr_json *value, const char *word)
{
    return value && value->length == strlen(word) && memcmp(value->text, word, value->length) == 0;
}

bool kr_json_has_key(const kr_json *member, const char *key)
{
    if (!member || !member->key)
        return false;
    const char *own = member->key + 1;
    while (*key && *own == *key) {
        own++;
        key++;
    }
    return !*key && *own == '"';
}

const kr_json *kr_json_member(const kr_json *object, const char *key)
{
    KR_FOR_JSON (member, object)
        if (kr_json_has_key(member, key))
            return is_word(member, "null") ? NULL : member;
    return NULL;
}

const kr_json *kr_json_first(const kr_json *parent)
{
    return parent && parent->span > 1 ? parent + 1 : NULL;
}

int kr_json_count(const kr_json *parent)
{
    int count = 0;
    KR_FOR_JSON (item, parent)
        count++;
    return count;
}

bool kr_json_is_true(const kr_json *value)
{
    return is_word(value, "true");
}

bool kr_json_is_string(const kr_json *value)
{
    return value && *value->text == '"';
}

static _Noreturn void refuse_kind(kr_context *ctx, const kr_json *value, const char *kind)
{
    kr_arena *arena = &ctx->arena;
    const char *found =
        value ? kr_string_from(arena, value->text, (size_t)kr_min64(value->length, 40)) : "nothing";
    kr_fail(ctx, KR_INVALID_MODEL, "the file is damaged: it has %s where %s should be",
            kr_printable(arena, found), kind);
}

/* The C library needs a text that ends. */
static void copy_number(kr_context *ctx, const kr_json *value, char digits[LONGEST_NUMBER + 1])
{
    size_t quotes = kr_json_is_string(value);
    if (!value || value->length > LONGEST_NUMBER)
        refuse_kind(ctx, value, "a number");
    memcpy(digits, value->text + quotes, value->length - 2 * quotes);
    digits[value->length - 2 * quotes] = 0;
}

int64_t kr_json_int(kr_context *ctx, const kr_json *value)
{
    char digits[LONGEST_NUMBER + 1], *end;
    copy_number(ctx, value, digits);
    int64_t number = strtoll(digits, &end, 10);
    if (*end || end == digits)
        refuse_kind(ctx, value, "an integer");
    return number;
}

double kr_json_real(kr_context *ctx, const kr_json *value)
{
    char digits[LONGEST_NUMBER + 1], *end;
    copy_number(ctx, value, digits);
    double number = strtod(digits, &end);
    if (*end || end == digits)
        refuse_kind(ctx, value, "a number");
    return number;
}

/* Reads the digits of \uXXXX, if they are there. */
static bool read_unit(const char **from, const char *end, uint32_t *unit)
{
    if (end - *from < 6 || memcmp(*from, "\\u", 2) != 0)
        return false;
    char digits[5] = {0};
    *unit = (uint16_t)strtoul(memcpy(digits, *from + 2, 4), NULL, 16);
    *from += 6;
    return true;
}

static char *put_utf8(char *to, uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more--)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

static char *put_escaped(char *to, const char **from, const char *end)
{
    uint32_t code, low;
    if (read_unit(from, end, &code)) {
        if (code >> 10 == 0xd800 >> 10 && read_unit(from, end, &low))
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        return put_utf8(to, code);
    }
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    const char *letter = strchr(letters, (*from)[1]);
    *to = (char)(letter ? meanings[letter - letters] : (*from)[1]);
    *from += 2;
    return to + 1;
}

static const char *unescape(kr_arena *arena, const char *from, const char *end)
{
    char *text = kr_arena_reserve(arena, end - from + 1, 1), *to = text;
    while (from < end) {
        const char *backslash = memchr(from, '\\', (size_t)(end - from));
        size_t plain = (size_t)((backslash ? backslash : end) - from);
        to = (char *)memcpy(to, from, plain) + plain;
        from += plain;
        if (backslash)
            to = put_escaped(to, &from, end);
    }
    *to = 0;
    return text;
}

const char *kr_json_string(kr_arena *arena, const kr_json *value)
{
    if (!kr_json_is_string(value))
        refuse_kind(arena->ctx, value, "a string");
    return unescape(arena, value->text + 1, value->text + value->length - 1);
}

const char *kr_json_key(kr_arena *arena, const kr_json *member)
{
    if (!member || !member->key)
        refuse_kind(arena->ctx, member, "a member of an object");
    const char *end = member->text - 1;
    while (*end != '"')
        end--;
    return unescape(arena, member->key + 1, end);
}

kr_table kr_json_index(kr_arena *arena, const kr_json *object)
{
    kr_table members = {0};
    KR_FOR_JSON (member, object)
        kr_map_set(arena, &members, kr_json_key(arena, member), (void *)member);
    return members;
}
