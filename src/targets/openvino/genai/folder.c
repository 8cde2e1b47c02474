/* The folder: the model, and the files from which its tokenizer is converted. */
#include <string.h>

#include "import/chat/chat.h"
#include "targets/common/graph.h"
#include "targets/common/sources.h"
#include "targets/openvino/genai/genai.h"

static const char model_name[] = "openvino_model.xml";

/* All that transformers may read for a tokenizer. */
static const char *const tokenizer_files[] = {
    "tokenizer.json",     "tokenizer.model",     "vocab.json",
    "merges.txt",         "added_tokens.json",   "tokenizer_config.json",
    "chat_template.json", "chat_template.jinja", "special_tokens_map.json",
};

static const char *const converted_files[] = {"openvino_tokenizer.xml", "openvino_tokenizer.bin",
                                              "openvino_detokenizer.xml",
                                              "openvino_detokenizer.bin"};

typedef struct writer {
    kr_context *ctx;
    const kr_module *module;
    const kr_chat *chat;
    const char *folder; /* it ends with a slash */
    KR_LIST(kr_output *) files;
    int64_t size;
} writer;

static const char *path_in(const writer *w, const char *folder, const char *name)
{
    return kr_format(&w->ctx->arena, "%s%s", folder, name);
}

/* Its chars are NULL if there is no such file. */
static kr_text contents_of(const writer *w, const char *folder, const char *name)
{
    const char *path = path_in(w, folder, name);
    if (kr_entry_at(path).error)
        return (kr_text){0};
    const kr_mapping *file = kr_map_file(w->ctx, path);
    return (kr_text){.chars = file->size ? (char *)file->bytes : "", .length = file->size};
}

static void add_file(writer *w, const char *name, kr_text contents)
{
    const char *path = path_in(w, w->folder, name);
    kr_protect_sources(w->module, path);
    kr_output *file = kr_output_open(w->ctx, path);
    kr_output_write(file, 0, contents.chars, contents.length);
    kr_output_finish(file);
    KR_PUSH(&w->ctx->arena, w->files, file);
    w->size += (int64_t)contents.length;
}

/* ---- Configuration ---- */

static void put_key(kr_text *json, const char *key)
{
    kr_text_append(json, "%s\n  \"%s\": ", json->length ? "," : "{", key);
}

static kr_text end_object(kr_text *json)
{
    kr_text_append(json, "%s\n}\n", json->length ? "" : "{");
    return *json;
}

static void put_tokens(kr_text *json, const kr_chat *chat)
{
    if (chat->start != KR_NO_TOKEN) {
        put_key(json, "bos_token_id");
        kr_text_append(json, "%d", chat->start);
    }
    if (!chat->stops.count)
        return;
    put_key(json, "eos_token_id");
    for (int i = 0; i < chat->stops.count; i++)
        kr_text_append(json, "%s%d", i ? ", " : "[", chat->stops.items[i]);
    kr_text_append(json, "]");
}

static kr_text model_config(const writer *w)
{
    kr_text json = contents_of(w, w->chat->folder, "config.json");
    if (json.chars)
        return json;
    json.arena = &w->ctx->arena;
    put_tokens(&json, w->chat);
    if (w->chat->positions) {
        put_key(&json, "max_position_embeddings");
        kr_text_append(&json, "%lld", (long long)w->chat->positions);
    }
    return end_object(&json);
}

/* The source's settings, with all the stop tokens that any of its files names. */
static kr_text generation_config(const writer *w, int64_t context)
{
    const kr_chat *chat = w->chat;
    kr_text json = {&w->ctx->arena};
    put_tokens(&json, chat);
    put_key(&json, "max_length");
    kr_text_append(&json, "%lld", (long long)context);
    if (chat->samples) {
        put_key(&json, "do_sample");
        kr_text_append(&json, "true,\n  \"temperature\": %.9g,\n  \"top_p\": %.9g",
                       chat->temperature, chat->top_p);
    }
    if (chat->samples && chat->top_k) {
        put_key(&json, "top_k");
        kr_text_append(&json, "%lld", (long long)chat->top_k);
    }
    static const char *const copied[] = {"pad_token_id",         "max_new_tokens", "min_new_tokens",
                                         "repetition_penalty",   "num_beams",      "length_penalty",
                                         "no_repeat_ngram_size", "stop_strings",   "min_p"};
    for (int i = 0; i < KR_COUNT_OF(copied); i++) {
        const kr_json *value = kr_json_member(chat->generation, copied[i]);
        if (value) {
            put_key(&json, copied[i]);
            kr_text_append(&json, "%.*s", (int)value->length, value->text);
        }
    }
    return end_object(&json);
}

/* ---- The tokenizer ---- */

/* Without this file, transformers would go by the model's type, which config.json may not have. */
static kr_text tokenizer_config(const writer *w)
{
    kr_text json = {&w->ctx->arena};
    put_key(&json, "tokenizer_class");
    kr_text_append(&json, "\"%s\"",
                   w->chat->tokenizer.json ? "PreTrainedTokenizerFast" : "LlamaTokenizer");
    for (int i = 0; i < w->chat->variables.count; i++) {
        put_key(&json, w->chat->variables.items[i].key);
        kr_text_append(&json, "\"");
        for (const char *c = w->chat->variables.items[i].value; *c; c++)
            if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
                kr_text_append(&json, "\\u%04x", *c);
            else
                kr_text_append(&json, "%c", *c);
        kr_text_append(&json, "\"");
    }
    return end_object(&json);
}

static bool is_same_text(kr_text a, kr_text b)
{
    if (!a.chars || !b.chars)
        return a.chars == b.chars;
    return a.length == b.length && memcmp(a.chars, b.chars, a.length) == 0;
}

/* Returns the files of an earlier model that do not go with this one. */
static kr_names add_tokenizer(writer *w)
{
    kr_names stale = {0};
    bool is_same = true;
    for (int i = 0; i < KR_COUNT_OF(tokenizer_files); i++) {
        const char *name = tokenizer_files[i];
        kr_text contents = contents_of(w, w->chat->folder, name);
        if (!contents.chars && w->chat->tokenizer.file &&
            strcmp(name, "tokenizer_config.json") == 0)
            contents = tokenizer_config(w);
        is_same &= is_same_text(contents, contents_of(w, w->folder, name));
        if (contents.chars)
            add_file(w, name, contents);
        else
            KR_PUSH(&w->ctx->arena, stale, name);
    }
    for (int i = 0; !is_same && i < KR_COUNT_OF(converted_files); i++)
        KR_PUSH(&w->ctx->arena, stale, converted_files[i]);
    return kr_entry_at(path_in(w, w->folder, model_name)).error ? (kr_names){0} : stale;
}

/* With padding on the right, the stateful pipeline would continue a batch's shorter prompts from
 * their padding. */
static void tell_of_tokenizer(const writer *w)
{
    kr_arena *arena = &w->ctx->arena;
    const char *folder = kr_format(arena, "%s%s", *w->folder == '-' ? "./" : "", w->folder);
    folder = kr_shell_word(arena, folder);
    if (!w->chat->tokenizer.file)
        kr_notify(w->ctx, "there is no tokenizer, so the pipeline takes only ids; name its folder "
                          "with --tokenizer DIR");
    else if (kr_entry_at(path_in(w, w->folder, converted_files[0])).error)
        kr_notify(w->ctx,
                  "add the tokenizer with: convert_tokenizer %s --with-detokenizer --left-padding "
                  "-o %s",
                  folder, folder);
}

int64_t kr_genai_write_folder(kr_out_model *model, const char *folder)
{
    kr_context *ctx = model->module->ctx;
    writer w = {ctx, model->module, model->decoder->chat};
    w.folder = path_in(&w, folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    if (kr_is_same_file(ctx, w.folder, w.chat->folder))
        kr_refuse_to_overwrite(ctx, folder);
    kr_make_folder(ctx, folder);
    kr_names stale = add_tokenizer(&w);
    add_file(&w, "config.json", model_config(&w));
    add_file(&w, "generation_config.json", generation_config(&w, model->decoder->context));
    kr_ov_files ir = kr_ov_write_files(model, path_in(&w, w.folder, model_name));
    KR_PUSH(&ctx->arena, w.files, ir.weights);
    KR_PUSH(&ctx->arena, w.files, ir.xml);
    kr_output_commit_all(w.files.items, w.files.count);
    for (int i = 0; i < stale.count; i++)
        kr_remove_file(ctx, path_in(&w, w.folder, stale.items[i]));
    tell_of_tokenizer(&w);
    return w.size + ir.size;
}
