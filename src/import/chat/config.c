/* The configuration files. Where several say the same thing, the one that is read later wins. */
#include <string.h>

#include "import/chat/chat.h"

typedef struct reader {
    kr_module *module;
    kr_arena *arena;
    kr_chat *chat;

    void (*read)(struct reader *r);
    const kr_mapping *file;
    const kr_json *json; /* what the file holds, if it is JSON */

    const kr_json *adds_start; /* tokenizer_config.json's word on that; or NULL */
    kr_names added;            /* the tokens that it adds to the tokenizer */
} reader;

static bool has_file(kr_context *ctx, const char *folder, const char *name)
{
    return !kr_entry_at(kr_format(&ctx->arena, "%s%s", folder, name)).error;
}

bool kr_has_tokenizer(kr_context *ctx, const char *folder)
{
    return has_file(ctx, folder, "tokenizer.json") || has_file(ctx, folder, "tokenizer.model");
}

const char *kr_chat_folder_of(kr_context *ctx, const char *model)
{
    const char *folder = kr_folder_of(ctx, model), *real = kr_real_path(&ctx->arena, folder);
    bool is_apart =
        real && strcmp(kr_file_name(real), "onnx") == 0 && !kr_has_tokenizer(ctx, folder);
    return is_apart ? kr_format(&ctx->arena, "%s../", folder) : folder;
}

/* ---- Files ---- */

static bool is_json(const kr_mapping *file)
{
    return strcmp(strrchr(file->path, '.'), ".json") == 0;
}

static void parse_and_read(void *argument)
{
    reader *r = argument;
    const char *text = (const char *)r->file->bytes;
    size_t mark = r->file->size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (is_json(r->file))
        r->json = kr_parse_json(r->arena, text + mark, r->file->size - mark, "it");
    r->read(r);
}

/* Returns whether the file is there. */
static bool read_file(reader *r, const char *name, void (*read)(reader *r))
{
    kr_context *ctx = r->arena->ctx;
    if (!has_file(ctx, r->chat->folder, name))
        return false;
    r->file = kr_map_file(ctx, kr_format(r->arena, "%s%s", r->chat->folder, name));
    KR_PUSH(r->arena, r->module->sources, r->file);
    r->read = read;
    if (kr_try(ctx, parse_and_read, r))
        return true;
    if (kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    const char *cause = is_json(r->file) ? kr_format(r->arena, "%s", ctx->error.cause)
                                         : "it is not a SentencePiece model";
    kr_fail(ctx, KR_INVALID_MODEL, "cannot read %s: %s\nfetch it again from where the model came",
            kr_printable(r->arena, r->file->path), cause);
}

/* ---- Generating ---- */

static void add_token(kr_arena *arena, kr_tokens *tokens, int32_t token)
{
    for (int i = 0; i < tokens->count; i++)
        if (tokens->items[i] == token)
            return;
    KR_PUSH(arena, *tokens, token);
}

/* One id or a list of them. Some files say "none" with -1. */
static kr_tokens tokens_in(kr_arena *arena, const kr_json *value)
{
    kr_tokens tokens = {0};
    for (const kr_json *id = value; id && id < value + value->span; id++)
        if (!strchr("[-", *id->text))
            add_token(arena, &tokens, kr_json_token(arena->ctx, id));
    return tokens;
}

static void read_limits(reader *r, const kr_json *settings)
{
    kr_tokens starts = tokens_in(r->arena, kr_json_member(settings, "bos_token_id"));
    kr_tokens stops = tokens_in(r->arena, kr_json_member(settings, "eos_token_id"));
    if (starts.count)
        r->chat->start = starts.items[0];
    if (stops.count)
        r->chat->stops = stops;
    static const char *const keys[] = {"n_positions", "max_position_embeddings", "context_length"};
    for (int i = 0; i < KR_COUNT_OF(keys); i++)
        if (kr_json_member(settings, keys[i]))
            r->chat->positions =
                kr_max64(kr_json_int(r->arena->ctx, kr_json_member(settings, keys[i])), 0);
}

static double real_or(reader *r, const kr_json *settings, const char *key, double usual)
{
    const kr_json *value = kr_json_member(settings, key);
    return value ? kr_json_real(r->arena->ctx, value) : usual;
}

/* With the defaults of transformers. */
static void read_sampling(reader *r, const kr_json *settings)
{
    const kr_json *top_k = kr_json_member(settings, "top_k");
    r->chat->generation = settings;
    r->chat->top_k = top_k ? kr_max64(kr_json_int(r->arena->ctx, top_k), 0) : 50;
    r->chat->top_p = real_or(r, settings, "top_p", 1);
    r->chat->temperature = real_or(r, settings, "temperature", 1);
    r->chat->samples =
        kr_json_is_true(kr_json_member(settings, "do_sample")) && r->chat->temperature > 0;
}

static void read_model_config(reader *r)
{
    read_limits(r, kr_json_member(r->json, "text_config"));
    read_limits(r, r->json);
}

static void read_genai_config(reader *r)
{
    read_limits(r, kr_json_member(r->json, "model"));
    read_sampling(r, kr_json_member(r->json, "search"));
}

static void read_generation_config(reader *r)
{
    read_limits(r, r->json);
    read_sampling(r, r->json);
}

kr_chat *kr_read_chat_config(kr_module *module, const char *folder)
{
    reader r = {module, &module->ctx->arena, KR_NEW(&module->ctx->arena, kr_chat, 1)};
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    r.chat->folder = kr_format(r.arena, "%s%s", folder, has_slash ? "" : "/");
    r.chat->start = KR_NO_TOKEN;
    read_file(&r, "config.json", read_model_config);
    read_file(&r, "genai_config.json", read_genai_config);
    read_file(&r, "generation_config.json", read_generation_config);
    return r.chat;
}

kr_tokens kr_special_tokens(kr_arena *arena, const kr_chat *chat)
{
    kr_tokens tokens = {0};
    if (chat->start != KR_NO_TOKEN)
        add_token(arena, &tokens, chat->start);
    for (int i = 0; i < chat->stops.count; i++)
        add_token(arena, &tokens, chat->stops.items[i]);
    return tokens;
}

/* ---- The tokenizer and the template ---- */

static kr_property *variable(const kr_chat *chat, const char *name)
{
    for (int i = 0; i < chat->variables.count; i++)
        if (strcmp(chat->variables.items[i].key, name) == 0)
            return &chat->variables.items[i];
    return NULL;
}

static void set_variable(reader *r, const char *name, const char *text)
{
    if (!variable(r->chat, name))
        KR_PUSH(r->arena, r->chat->variables, (kr_property){name});
    variable(r->chat, name)->value = text;
}

static void read_token_names(reader *r)
{
    static const char *const names[] = {"bos_token", "eos_token", "unk_token", "pad_token",
                                        "sep_token", "cls_token", "mask_token"};
    for (int i = 0; i < KR_COUNT_OF(names); i++) {
        const kr_json *token = kr_json_member(r->json, names[i]);
        if (token && !kr_json_is_string(token))
            token = kr_json_member(token, "content");
        if (token)
            set_variable(r, names[i], kr_json_string(r->arena, token));
    }
}

/* There is one, or a list of them by name. */
static void read_listed_template(reader *r)
{
    const kr_json *templates = kr_json_member(r->json, "chat_template"), *chosen = templates;
    KR_FOR_JSON (entry, templates)
        if (chosen == templates ||
            strcmp(kr_json_string(r->arena, kr_json_member(entry, "name")), "default") == 0)
            chosen = kr_json_member(entry, "template");
    if (chosen)
        r->chat->template = kr_json_string(r->arena, chosen);
}

static void read_tokenizer_config(reader *r)
{
    read_token_names(r);
    read_listed_template(r);
    r->adds_start = kr_json_member(r->json, "add_bos_token");
    const kr_json *added = kr_json_member(r->json, "added_tokens_decoder");
    KR_FOR_JSON (token, added)
        KR_PUSH(r->arena, r->added, kr_json_string(r->arena, kr_json_member(token, "content")));
}

static void read_template(reader *r)
{
    r->chat->template = kr_string_from(r->arena, r->file->bytes, r->file->size);
}

static void read_tokenizer_json(reader *r)
{
    r->chat->tokenizer = kr_read_tokenizer_json(r->arena, r->file, r->json);
}

/* transformers begins each text with the start token, unless it is told not to. */
static void read_sentencepiece(reader *r)
{
    r->chat->tokenizer = kr_read_sentencepiece(r->arena, r->file);
    r->chat->tokenizer.start = r->chat->start;
}

/* The files give a token by its name, by its id, or by both. Returns NULL if it is not special. */
static const kr_added_token *settle_token(reader *r, const char *name, int32_t id)
{
    const kr_tokenizer *tokenizer = &r->chat->tokenizer;
    if (variable(r->chat, name))
        return kr_token_with_text(tokenizer, variable(r->chat, name)->value);
    const kr_added_token *token = kr_token_with_id(tokenizer, id);
    if (token)
        set_variable(r, name, token->text);
    return token;
}

/* transformers finds these in a text by itself, which a runtime with only the tokenizer cannot. */
static void require_template_tokens(const reader *r)
{
    const kr_chat *chat = r->chat;
    for (int i = 0; chat->template && i < r->added.count; i++) {
        const char *text = r->added.items[i];
        if (!strstr(chat->template, text))
            continue;
        const kr_added_token *token = kr_token_with_text(&chat->tokenizer, text);
        if (!token || token->is_control)
            kr_fail(r->arena->ctx, KR_INVALID_MODEL,
                    "the chat template uses the token %s, which %s does not find in a text\n"
                    "write a whole tokenizer.json, with save_pretrained() of transformers",
                    kr_printable(r->arena, text),
                    kr_printable(r->arena, chat->tokenizer.file->path));
    }
}

void kr_read_chat_text(kr_module *module, kr_chat *chat)
{
    reader r = {module, &module->ctx->arena, chat};
    if (!read_file(&r, "tokenizer.json", read_tokenizer_json) &&
        !read_file(&r, "tokenizer.model", read_sentencepiece))
        kr_fail(module->ctx, KR_FILE_ERROR,
                "there is no tokenizer.json or tokenizer.model in %s\n"
                "name the folder that has the model's tokenizer with --tokenizer DIR",
                kr_printable(r.arena, chat->folder));
    read_file(&r, "special_tokens_map.json", read_token_names);
    read_file(&r, "tokenizer_config.json", read_tokenizer_config);
    read_file(&r, "chat_template.json", read_listed_template);
    read_file(&r, "chat_template.jinja", read_template);
    require_template_tokens(&r);

    const kr_added_token *start = settle_token(&r, "bos_token", chat->start);
    const kr_added_token *stop =
        settle_token(&r, "eos_token", chat->stops.count ? chat->stops.items[0] : KR_NO_TOKEN);
    if (start)
        chat->start = start->id;
    if (stop)
        add_token(r.arena, &chat->stops, stop->id);
    if (r.adds_start)
        chat->tokenizer.start = kr_json_is_true(r.adds_start) ? chat->start : KR_NO_TOKEN;
}

/* Some tokenizers add tokens that only a larger model of the family has, such as one for images. */
void kr_require_vocabulary(kr_context *ctx, const kr_chat *chat, int64_t size)
{
    const kr_tokenizer *tokenizer = &chat->tokenizer;
    int64_t needed = kr_max64(tokenizer->size, tokenizer->start + 1);
    for (int i = 0; i < chat->stops.count; i++)
        needed = kr_max64(needed, chat->stops.items[i] + 1);
    for (int i = 0; chat->template && i < tokenizer->added.count; i++)
        if (tokenizer->added.items[i].id >= needed &&
            strstr(chat->template, tokenizer->added.items[i].text))
            needed = tokenizer->added.items[i].id + 1;
    if (needed > size)
        kr_fail(ctx, KR_INVALID_MODEL,
                "the files in %s use %lld tokens, but the model has only %lld\n"
                "name the folder of its own tokenizer and configuration with --tokenizer DIR",
                kr_printable(&ctx->arena, chat->folder), (long long)needed, (long long)size);
}
