/* The .litertlm file: a FlatBuffer that lists the sections, and then the metadata, the tokenizer
 * and the .tflite model. */
#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#include "targets/common/protobuf.h"
#include "targets/litert/lm/lm.h"
#include "targets/litert/model.h"

enum { SECTION_ALIGNMENT = 16384 };

typedef struct section {
    enum { TFLITE = 3, SENTENCEPIECE = 4, METADATA = 5, ZLIB_TOKENIZER = 6 } type;
    int64_t start, size;
} section;

/* ---- LlmMetadata ---- */

static void add_token(kr_pb *metadata, int field, int32_t id)
{
    enum { UNION_IDS = 1, IDS = 1 };
    kr_pb_int(kr_pb_message(kr_pb_message(metadata, field), UNION_IDS), IDS, id);
}

/* The CPU's only sampler is TOP_P, which applies k too. */
static void fill_sampler(kr_pb *sampler, const kr_chat *chat)
{
    enum { TYPE = 1, K, P, TEMPERATURE };
    enum { TOP_P = 2 };
    int64_t all = chat->tokenizer.size;
    kr_pb_int(sampler, TYPE, TOP_P);
    kr_pb_int(sampler, K, chat->top_k ? kr_min64(chat->top_k, all) : all);
    kr_pb_float(sampler, P, (float)chat->top_p);
    kr_pb_float(sampler, TEMPERATURE, (float)chat->temperature);
}

static kr_pb *metadata_of(kr_arena *arena, const kr_decoder_options *options)
{
    enum { START = 1, STOPS, AFFIXES, SAMPLER, MAX_TOKENS, MODEL_TYPE, TEMPLATE };
    enum { GENERIC_MODEL = 1 };
    const kr_chat *chat = options->chat;
    kr_pb *metadata = kr_pb_new(arena);
    if (kr_lm_start_token(chat) != KR_NO_TOKEN)
        add_token(metadata, START, kr_lm_start_token(chat));
    for (int i = 0; i < chat->stops.count; i++)
        add_token(metadata, STOPS, chat->stops.items[i]);
    if (chat->samples)
        fill_sampler(kr_pb_message(metadata, SAMPLER), chat);
    kr_pb_int(metadata, MAX_TOKENS, options->context);
    kr_pb_message(kr_pb_message(metadata, MODEL_TYPE), GENERIC_MODEL);
    kr_pb_string(metadata, TEMPLATE, kr_lm_template(arena, chat));
    return metadata;
}

/* ---- The tokenizer ---- */

typedef struct bytes {
    const void *first;
    size_t size;
} bytes;

static void *allocate(void *arena, uInt count, uInt size)
{
    return kr_arena_alloc(arena, count, size);
}

static void keep(void *arena, void *memory)
{
    (void)arena, (void)memory;
}

static void compress_text(z_stream *stream, const char *first, const char *end, int flush)
{
    stream->next_in = (const Bytef *)first;
    stream->avail_in = (uInt)(end - first);
    deflate(stream, flush);
}

/* What a setting is to be changed to, or NULL. A tokenizer may have been saved while it was set to
 * truncate or to pad, which transformers turns off and the runtime would not. No change is longer.
 */
static const char *new_setting(const kr_chat *chat, const kr_json *member)
{
    if (member == chat->tokenizer.first_space && kr_lm_adds_first_space(chat))
        return "\"never\"";
    bool is_limit = kr_json_has_key(member, "truncation") || kr_json_has_key(member, "padding");
    return is_limit && *member->text == '{' && member->span > 1 ? "null" : NULL;
}

/* Its size, and then zlib's stream. */
static bytes compress_tokenizer(kr_arena *arena, const kr_chat *chat)
{
    const kr_json *json = chat->tokenizer.json;
    z_stream stream = {.zalloc = allocate, .zfree = keep, .opaque = arena};
    deflateInit(&stream, Z_BEST_SPEED);
    stream.avail_out = (uInt)deflateBound(&stream, json->length);
    uint64_t size;
    unsigned char *packed = kr_arena_reserve(arena, (int64_t)sizeof size + stream.avail_out, 1);
    stream.next_out = packed + sizeof size;
    const char *next = json->text;
    for (const kr_json *value = json; value < json + json->span; value++) {
        const char *setting = value->text >= next ? new_setting(chat, value) : NULL;
        if (!setting)
            continue;
        compress_text(&stream, next, value->text, Z_NO_FLUSH);
        compress_text(&stream, setting, setting + strlen(setting), Z_NO_FLUSH);
        next = value->text + value->length;
    }
    compress_text(&stream, next, json->text + json->length, Z_FINISH);
    size = stream.total_in;
    return (bytes){memcpy(packed, &size, sizeof size), sizeof size + stream.total_out};
}

/* ---- The header ---- */

static void write_pair(kr_flatbuffer *fb, kr_fb_slot slot, const char *key, const char *value)
{
    enum { KEY, VALUE_TAG, VALUE };
    enum { STRING = 9 };
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_table pair = {
        {[KEY] = KR_FB_REFERENCE, [VALUE_TAG] = KR_FB_BYTE(STRING), [VALUE] = KR_FB_REFERENCE}};
    kr_fb_write_table(fb, slot, &pair, at);
    kr_fb_write_string(fb, at[KEY], key);
    kr_fb_write_table(fb, at[VALUE], &(kr_fb_table){{KR_FB_REFERENCE}}, at);
    kr_fb_write_string(fb, at[0], value);
}

static void write_section(kr_flatbuffer *fb, kr_fb_slot slot, section s)
{
    kr_fb_slot at[KR_FB_MAX_FIELDS];
    kr_fb_table table = {
        {KR_FB_REFERENCE, KR_FB_LONG(s.start), KR_FB_LONG(s.start + s.size), KR_FB_BYTE(s.type)}};
    kr_fb_write_table(fb, slot, &table, at);
    slot = kr_fb_write_slots(fb, at[0], s.type == TFLITE ? 2 : 0);
    if (s.type != TFLITE)
        return;
    write_pair(fb, slot, "model_type", "tf_lite_prefill_decode");
    write_pair(fb, slot + 4, "backend_constraint", "cpu"); /* no other takes dynamic sizes */
}

static void write_header(kr_arena *arena, kr_output *output, const section *sections, int count)
{
    enum { SYSTEM, SECTIONS };
    kr_flatbuffer fb = {arena};
    kr_fb_slot root[KR_FB_MAX_FIELDS], list[KR_FB_MAX_FIELDS];
    kr_fb_write_table(&fb, kr_fb_begin(&fb, (char[4]){0}),
                      &(kr_fb_table){{KR_FB_REFERENCE, KR_FB_REFERENCE}}, root);
    kr_fb_write_table(&fb, root[SYSTEM], &(kr_fb_table){{KR_FB_REFERENCE}}, list);
    write_pair(&fb, kr_fb_write_slots(&fb, list[0], 1), "converter", "kerf");
    kr_fb_write_table(&fb, root[SECTIONS], &(kr_fb_table){{KR_FB_REFERENCE}}, list);
    kr_fb_slot slot = kr_fb_write_slots(&fb, list[0], count);
    for (int i = 0; i < count; i++, slot += 4)
        write_section(&fb, slot, sections[i]);

    struct {
        char magic[8];
        uint32_t version[3], zero;
        uint64_t end;
    } head = {{'L', 'I', 'T', 'E', 'R', 'T', 'L', 'M'}, {1, 7, 0}, 0, sizeof head + fb.size};
    kr_output_write(output, 0, &head, sizeof head);
    kr_output_write(output, sizeof head, fb.bytes, fb.size);
}

/* LiteRT-LM (0.20) keeps packed weights beside the file, in NAME_SECOND_SIZE.xnnpack_cache, and a
 * process looks up that second only once. It would run a new file with the old one's weights. */
static void remove_weight_caches(kr_context *ctx, const char *path)
{
    const char *folder = kr_folder_of(ctx, path), *name = kr_file_name(path);
    kr_names files = kr_list_folder(ctx, folder);
    for (int i = 0; i < files.count; i++) {
        if (strncmp(files.items[i], name, strlen(name)) != 0)
            continue;
        const char *rest = files.items[i] + strlen(name);
        if (*rest == '_' && strcmp(rest + strspn(rest, "_0123456789"), ".xnnpack_cache") == 0)
            kr_remove_file(ctx, kr_format(&ctx->arena, "%s%s", folder, files.items[i]));
    }
}

int64_t kr_lm_write_file(kr_out_model *model, const char *path)
{
    kr_arena *arena = &model->module->ctx->arena;
    kr_pb *metadata = metadata_of(arena, model->decoder);
    const kr_tokenizer *tokenizer = &model->decoder->chat->tokenizer;
    bytes packed = tokenizer->json ? compress_tokenizer(arena, model->decoder->chat)
                                   : (bytes){tokenizer->file->bytes, tokenizer->file->size};
    section sections[] = {
        {METADATA, .size = kr_pb_size(metadata)},
        {tokenizer->json ? ZLIB_TOKENIZER : SENTENCEPIECE, .size = (int64_t)packed.size},
        {TFLITE, .size = kr_tfl_file_size(model)},
    };
    int64_t end = SECTION_ALIGNMENT;
    for (section *s = sections; s < sections + KR_COUNT_OF(sections); s++) {
        s->start = (end + SECTION_ALIGNMENT - 1) / SECTION_ALIGNMENT * SECTION_ALIGNMENT;
        end = s->start + s->size;
    }

    kr_output *output = kr_output_open(arena->ctx, path);
    kr_output_reserve(output, end);
    write_header(arena, output, sections, KR_COUNT_OF(sections));
    kr_pb_write_at(metadata, output, sections[0].start);
    kr_output_write(output, sections[1].start, packed.first, packed.size);
    kr_tfl_write_at(model, output, sections[2].start);
    remove_weight_caches(arena->ctx, path);
    kr_output_commit(output);
    return end;
}
