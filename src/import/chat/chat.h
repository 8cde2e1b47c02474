/* What the files beside a language model say: its tokenizer, its chat template, and how to generate
 * with it. They are those that transformers and ONNX Runtime GenAI write. */
#ifndef KR_IMPORT_CHAT_CHAT_H
#define KR_IMPORT_CHAT_CHAT_H

#include "import/json.h"
#include "ir/graph.h"
#include "passes/decoder/options.h"

enum { KR_NO_TOKEN = -1 };

/* A token that is found whole in a text, before the rest is split. */
typedef struct kr_added_token {
    const char *text;
    int32_t id;
    bool takes_spaces; /* that follow it */
    bool is_control;   /* SentencePiece never finds such a one in a text */
} kr_added_token;

typedef struct kr_tokenizer {
    const kr_mapping *file;
    const kr_json *json; /* NULL for a SentencePiece model */
    int64_t size;        /* of its vocabulary, which added tokens may lie beyond */
    int32_t start;       /* the token that it puts before a text; or KR_NO_TOKEN */
    KR_LIST(kr_added_token) added;

    /* The setting by which it puts a space before a whole text, but not after an added token; or
     * NULL. */
    const kr_json *first_space;
} kr_tokenizer;

typedef struct kr_chat {
    const char *folder; /* it ends with a slash */
    int32_t start;      /* or KR_NO_TOKEN */
    kr_tokens stops;
    int64_t positions; /* the most tokens that the model was made for; or 0 */

    bool samples;  /* rather than take the likeliest token */
    int64_t top_k; /* 0 for all */
    double top_p, temperature;
    const kr_json *generation; /* all the settings that those are from; or NULL */

    /* These are there once the tokenizer is read. */
    kr_tokenizer tokenizer;
    const char *template;           /* Jinja; NULL for a model that only continues a text */
    KR_LIST(kr_property) variables; /* of the template, such as bos_token */
} kr_chat;

/* ---- config.c ---- */

/* The folder ends with a slash. */
bool kr_has_tokenizer(kr_context *ctx, const char *folder);

/* The model's own folder; or the one above, where the models have a folder "onnx" to themselves. */
const char *kr_chat_folder_of(kr_context *ctx, const char *model);

/* Reads whichever of the configuration files are there. All that is read joins the module's
 * sources. */
kr_chat *kr_read_chat_config(kr_module *module, const char *folder);

/* Adds the tokenizer, which must be there, and the template. */
void kr_read_chat_text(kr_module *module, kr_chat *chat);

/* Fails if the tokenizer or the configuration would give a model tokens that it does not have. */
void kr_require_vocabulary(kr_context *ctx, const kr_chat *chat, int64_t size);

/* The start token, if there is one, and then the stop tokens. */
kr_tokens kr_special_tokens(kr_arena *arena, const kr_chat *chat);

/* ---- tokenizer.c ---- */

kr_tokenizer kr_read_tokenizer_json(kr_arena *arena, const kr_mapping *file, const kr_json *json);
kr_tokenizer kr_read_sentencepiece(kr_arena *arena, const kr_mapping *file);

int32_t kr_json_token(kr_context *ctx, const kr_json *id);

/* Each gives NULL if there is none. */
const kr_added_token *kr_token_with_text(const kr_tokenizer *tokenizer, const char *text);
const kr_added_token *kr_token_with_id(const kr_tokenizer *tokenizer, int32_t id);

#endif
