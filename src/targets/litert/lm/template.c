/* The chat template, for LiteRT-LM (0.20), which differs from transformers in how it calls a
 * template and in its dialect of Jinja. The model's own is put inside one that makes up for both.
 */
#include <ctype.h>
#include <string.h>

#include "targets/litert/lm/lm.h"

/* ---- The dialect ---- */

typedef struct translator {
    kr_text *out;
    const char *next;
} translator;

static void copy(translator *t, size_t length)
{
    kr_text_append(t->out, "%.*s", (int)length, t->next);
    t->next += length;
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* The length of the words at the start of the text, or 0. A space stands for any blanks. */
static size_t match(const char *text, const char *words)
{
    const char *c = text;
    for (; *words; words++) {
        if (*words == ' ')
            c += strspn(c, " \t\r\n");
        else if (*c++ != *words)
            return 0;
    }
    return is_in_name(c[-1]) && is_in_name(*c) ? 0 : (size_t)(c - text);
}

static void copy_string(translator *t)
{
    const char *c = t->next + 1;
    while (*c && *c != *t->next)
        c += c[0] == '\\' && c[1] ? 2 : 1;
    copy(t, (size_t)(c - t->next) + (*c != 0));
}

/* Its test `none` is true of what is undefined instead. It has none of Python's methods, and
 * rewrites only some into filters. */
static bool respell(translator *t)
{
    static const char *const spellings[][2] = {
        {"is none", "is eq(none)"},
        {"is not none", "is ne(none)"},
        {"tojson ( ensure_ascii = False )", "tojson"},
        {". upper ( )", " | upper"},
        {". lower ( )", " | lower"},
        {". title ( )", " | title"},
        {". capitalize ( )", " | capitalize"},
        {". keys ( )", " | list"},
        {". values ( )", " | items | map('last') | list"},
    };
    for (int i = 0; i < KR_COUNT_OF(spellings); i++) {
        size_t length = match(t->next, spellings[i][0]);
        if (length) {
            kr_text_append(t->out, "%s", spellings[i][1]);
            t->next += length;
            return true;
        }
    }
    return false;
}

static void translate_code(translator *t, const char *ends, int depth);

/* m.get(key, usual), as filters; `default` cannot give none. No subscript may follow a filter, so
 * there the key must be present. */
static void translate_get(translator *t, int depth)
{
    kr_text *out = t->out, key = {out->arena}, usual = {out->arena};
    t->out = &key;
    translate_code(t, ",)", depth);
    t->out = &usual;
    t->next += *t->next == ',';
    translate_code(t, ")", depth);
    t->next += *t->next == ')';
    t->out = out;
    bool has_subscript =
        *t->next == '[' ||
        (*t->next == '.' && t->next[1 + strspn(t->next + 1, "abcdefghijklmnopqrstuvwxyz_")] != '(');
    if (has_subscript)
        kr_text_append(out, "[%s]", kr_text_string(&key));
    else
        kr_text_append(out,
                       " | items | selectattr('0', 'eq', %s) | map('last') | chain([%s]) | first",
                       kr_text_string(&key), usual.length ? usual.chars : "none");
}

/* Up to one of the characters `ends` that is outside all brackets. */
static void translate_code(translator *t, const char *ends, int depth)
{
    enum { MAX_DEPTH = 100 };
    if (depth > MAX_DEPTH)
        kr_fail(t->out->arena->ctx, KR_INVALID_MODEL, "the chat template nests too deeply");
    while (*t->next && !strchr(ends, *t->next)) {
        size_t length = match(t->next, ". get (");
        if (length) {
            t->next += length;
            translate_get(t, depth + 1);
        } else if (strchr("'\"", *t->next)) {
            copy_string(t);
        } else if (strchr("([{", *t->next)) {
            copy(t, 1);
            translate_code(t, ")]}", depth + 1);
            copy(t, *t->next != 0);
        } else if (!respell(t)) {
            while (is_in_name(t->next[length]) && is_in_name(t->next[length + 1]))
                length++;
            copy(t, length + 1);
        }
    }
}

/* Jinja reads every kind of line end as \n, and drops the last. */
static const char *with_plain_lines(kr_arena *arena, const char *template)
{
    char *text = KR_NEW(arena, char, (int64_t)strlen(template) + 1), *end = text;
    for (const char *c = template; *c; c++)
        if (c[0] != '\r' || c[1] != '\n')
            *end++ = (char)(*c == '\r' ? '\n' : *c);
    if (end > text && end[-1] == '\n')
        end[-1] = 0;
    return text;
}

static void translate(kr_text *out, const char *template)
{
    translator t = {out, with_plain_lines(out->arena, template)};
    while (*t.next) {
        if (match(t.next, "{#") && strstr(t.next, "#}")) {
            copy(&t, (size_t)(strstr(t.next, "#}") - t.next) + 2);
        } else if (match(t.next, "{{") || match(t.next, "{%")) {
            copy(&t, 2 + strspn(t.next + 2, "+- \t\n"));
            if (match(t.next, "break") || match(t.next, "continue"))
                kr_fail(out->arena->ctx, KR_UNSUPPORTED,
                        "LiteRT-LM cannot run a chat template that has `break` or `continue`\n"
                        "write it without them, in chat_template.jinja");
            translate_code(&t, "}", 0);
        } else {
            copy(&t, 1 + strcspn(t.next + 1, "{"));
        }
    }
}

/* ---- The call ---- */

/* A message's content comes as a list of parts, where templates expect a string. */
static const char join_parts[] =
    "{%- set tools = tools if tools is defined else none %}\n"
    "{%- set documents = documents if documents is defined else none %}\n"
    "{%- set kerf = namespace(messages=[], calls=[], texts=[]) %}\n"
    "{%- for message in messages %}\n"
    "  {%- if message.content is sequence and message.content is not string\n"
    "        and not message.content | rejectattr('type', 'eq', 'text') | list %}\n"
    "    {%- set text = message.content | map(attribute='text') | join %}\n"
    "    {%- set message = dict(message, content=text) %}\n"
    "  {%- endif %}\n"
    "  {%- set kerf.messages = (kerf.messages + [message]) | list %}\n"
    "{%- endfor %}\n";

/* For a new turn, the runtime renders the history without a generation prompt, takes that for what
 * the model has read, and feeds it the rest of the whole. But the model has read only up to its
 * stop token, and many templates end a finished chat in a way of their own. So the history is
 * rendered as if a message followed, and cut after that token. A second call shows what comes
 * between the two. */
static const char begin_calls[] =
    "{%- if add_generation_prompt %}\n"
    "  {%- set kerf.calls = [kerf.messages] %}\n"
    "{%- elif kerf.messages %}\n"
    "  {%- set role = kerf.messages[-1].role %}\n"
    "  {%- set last = {'role': role, 'content': '@kerf-last@'} %}\n"
    "  {%- set role = 'user' if role in ['system', 'assistant'] else 'assistant' %}\n"
    "  {%- set next = {'role': role, 'content': '@kerf-next@'} %}\n"
    "  {%- set kerf.calls = [(kerf.messages + [next]) | list,\n"
    "                        (kerf.messages[:-1] + [last, next]) | list] %}\n"
    "{%- endif %}\n"
    "{%- for messages in kerf.calls %}\n"
    "{%- set add_generation_prompt = true %}\n"
    "{%- set kerf_text %}\n";

static const char end_calls[] =
    "{{ '' }}{% endset %}\n"
    "{%- set kerf.texts = (kerf.texts + [kerf_text]) | list %}\n"
    "{%- endfor %}\n"
    "{%- set text = kerf.texts | first | default('') %}\n"
    "{%- if kerf.texts | length > 1 %}\n"
    "  {%- set text = text | split('@kerf-next@') | first %}\n"
    "  {%- set between = kerf.texts[1] | split('@kerf-next@') | first | split('@kerf-last@') | "
    "list %}\n"
    "  {%- set kerf.unread = between[1] | default('') %}\n"
    "  {%- for stop, takes_spaces in kerf_stops if stop in kerf.unread %}\n"
    "    {%- set rest = (between[1] | split(stop) | list)[1:] | join(stop) %}\n"
    "    {%- set rest = rest | lstrip if takes_spaces else rest %}\n"
    "    {%- if loop.first or rest | length > kerf.unread | length %}\n"
    "      {%- set kerf.unread = rest %}\n"
    "    {%- endif %}\n"
    "  {%- endfor %}\n"
    "  {%- set text = text[:text | length - kerf.unread | length] %}\n"
    "{%- endif %}\n";

static const char add_first_space[] =
    "{%- for start in kerf_unspaced if text is startingwith(start) %}\n"
    "{%- else %}{{ ' ' if text else '' }}\n"
    "{%- endfor %}\n";

static const char drop_start[] =
    "{{- text[kerf_start | length:] if text is startingwith(kerf_start) else text }}";

static const char base_template[] =
    "{% for message in messages %}{{ message.content }}{% endfor %}";

static const char *quoted(kr_arena *arena, const char *string)
{
    kr_text text = {arena};
    for (const char *c = string; *c; c++)
        kr_text_append(&text, strchr("'\\\r\n", *c) ? "\\u%04x" : "%c", *c);
    return kr_format(arena, "'%s'", kr_text_string(&text));
}

/* It comes first in a plain session and in a chat alike, so a chat must want it too. */
int32_t kr_lm_start_token(const kr_chat *chat)
{
    const kr_added_token *start = kr_token_with_id(&chat->tokenizer, chat->tokenizer.start);
    bool is_wanted =
        !chat->template ||
        (start && (strstr(chat->template, "bos_token") || strstr(chat->template, start->text)));
    return is_wanted ? chat->tokenizer.start : KR_NO_TOKEN;
}

/* The runtime's own bos_token and eos_token are empty. */
static void set_tokens(kr_text *out, const kr_chat *chat)
{
    kr_arena *arena = out->arena;
    for (int i = 0; i < chat->variables.count; i++)
        kr_text_append(out, "{%%- set %s = %s %%}\n", chat->variables.items[i].key,
                       quoted(arena, chat->variables.items[i].value));
    const kr_added_token *start = kr_token_with_id(&chat->tokenizer, kr_lm_start_token(chat));
    kr_text_append(out, "{%%- set kerf_start = %s %%}\n", quoted(arena, start ? start->text : ""));
    kr_text_append(out, "{%%- set kerf_stops = [");
    for (int i = 0; i < chat->stops.count; i++) {
        const kr_added_token *stop = kr_token_with_id(&chat->tokenizer, chat->stops.items[i]);
        if (stop)
            kr_text_append(out, "[%s, %s], ", quoted(arena, stop->text),
                           stop->takes_spaces ? "true" : "false");
    }
    kr_text_append(out, "] %%}\n");
}

/* No space comes before another, or before an added token. */
static void set_unspaced(kr_text *out, const kr_chat *chat)
{
    kr_text_append(out, "{%%- set kerf_unspaced = [' '");
    for (int i = 0; i < chat->tokenizer.added.count; i++)
        kr_text_append(out, ", %s", quoted(out->arena, chat->tokenizer.added.items[i].text));
    kr_text_append(out, "] %%}\n");
}

const char *kr_lm_template(kr_arena *arena, const kr_chat *chat)
{
    kr_text out = {arena};
    set_tokens(&out, chat);
    kr_text_append(&out, "%s%s", join_parts, begin_calls);
    translate(&out, chat->template ? chat->template : base_template);
    kr_text_append(&out, "%s", end_calls);
    if (kr_lm_adds_first_space(chat)) {
        set_unspaced(&out, chat);
        kr_text_append(&out, "%s", add_first_space);
    }
    kr_text_append(&out, "%s", drop_start);
    return kr_valid_utf8(arena, out.chars);
}
