/* As much of a tokenizer as packing it takes: its size, and its special tokens. */
#include <string.h>

#include "import/chat/chat.h"
#include "import/wire.h"

int32_t kr_json_token(kr_context *ctx, const kr_json *id)
{
    int64_t number = kr_json_int(ctx, id);
    if (number < 0 || number >= INT32_MAX)
        kr_fail(ctx, KR_INVALID_MODEL, "%lld is not the id of a token", (long long)number);
    return (int32_t)number;
}

/* Of a post-processor, which may be a sequence of them. */
static int32_t start_token(kr_arena *arena, const kr_json *processor)
{
    const kr_json *steps = kr_json_member(processor, "processors");
    KR_FOR_JSON (step, steps)
        if (kr_json_member(step, "single"))
            processor = step;
    const kr_json *first = kr_json_first(kr_json_member(processor, "single"));
    const kr_json *name = kr_json_member(kr_json_member(first, "SpecialToken"), "id");
    if (!name)
        return KR_NO_TOKEN;
    kr_table specials = kr_json_index(arena, kr_json_member(processor, "special_tokens"));
    const kr_json *special = kr_map_get(&specials, kr_json_string(arena, name));
    return kr_json_token(arena->ctx, kr_json_first(kr_json_member(special, "ids")));
}

/* Of a pre-tokenizer, which may be a sequence too. */
static const kr_json *first_space(kr_arena *arena, const kr_json *splitter)
{
    const kr_json *steps = kr_json_member(splitter, "pretokenizers");
    KR_FOR_JSON (step, steps)
        if (kr_json_member(step, "prepend_scheme"))
            splitter = step;
    const kr_json *scheme = kr_json_member(splitter, "prepend_scheme");
    return scheme && strcmp(kr_json_string(arena, scheme), "first") == 0 ? scheme : NULL;
}

kr_tokenizer kr_read_tokenizer_json(kr_arena *arena, const kr_mapping *file, const kr_json *json)
{
    kr_context *ctx = arena->ctx;
    kr_tokenizer t = {file, json};
    t.start = start_token(arena, kr_json_member(json, "post_processor"));
    t.first_space = first_space(arena, kr_json_member(json, "pre_tokenizer"));
    const kr_json *vocabulary = kr_json_member(kr_json_member(json, "model"), "vocab");
    KR_FOR_JSON (entry, vocabulary) /* a unigram model lists its tokens, and the others map them */
        t.size = entry->key ? kr_max64(t.size, kr_json_token(ctx, entry) + 1) : t.size + 1;
    if (!t.size)
        kr_fail(ctx, KR_INVALID_MODEL, "it has no vocabulary");
    const kr_json *added = kr_json_member(json, "added_tokens");
    KR_FOR_JSON (entry, added) {
        kr_added_token token = {kr_json_string(arena, kr_json_member(entry, "content")),
                                kr_json_token(ctx, kr_json_member(entry, "id")),
                                kr_json_is_true(kr_json_member(entry, "rstrip"))};
        KR_PUSH(arena, t.added, token);
    }
    return t;
}

kr_tokenizer kr_read_sentencepiece(kr_arena *arena, const kr_mapping *file)
{
    enum { MODEL_PIECES = 1, PIECE_TEXT = 1, PIECE_TYPE = 3, CONTROL = 3, USER_DEFINED = 4 };
    kr_tokenizer t = {file, .start = KR_NO_TOKEN};
    kr_wire model = {arena->ctx, {file->bytes, file->size}};
    while (kr_wire_next(&model)) {
        if (model.field != MODEL_PIECES)
            continue;
        kr_wire piece = kr_wire_message(&model);
        kr_bytes text = {file->bytes};
        int64_t type = 0;
        while (kr_wire_next(&piece)) {
            if (piece.field == PIECE_TEXT)
                text = kr_wire_bytes(&piece);
            else if (piece.field == PIECE_TYPE)
                type = kr_wire_int(&piece);
        }
        if (type == CONTROL || type == USER_DEFINED)
            KR_PUSH(arena, t.added,
                    (kr_added_token){kr_string_from(arena, text.first, text.size), (int32_t)t.size,
                                     .is_control = type == CONTROL});
        t.size++;
    }
    if (!t.size)
        kr_fail(arena->ctx, KR_INVALID_MODEL, "it has no vocabulary");
    return t;
}

const kr_added_token *kr_token_with_text(const kr_tokenizer *tokenizer, const char *text)
{
    for (int i = 0; text && i < tokenizer->added.count; i++)
        if (strcmp(tokenizer->added.items[i].text, text) == 0)
            return &tokenizer->added.items[i];
    return NULL;
}

const kr_added_token *kr_token_with_id(const kr_tokenizer *tokenizer, int32_t id)
{
    for (int i = 0; i < tokenizer->added.count; i++)
        if (tokenizer->added.items[i].id == id)
            return &tokenizer->added.items[i];
    return NULL;
}
