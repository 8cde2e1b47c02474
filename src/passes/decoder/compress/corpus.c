/* The text on which a decoder is calibrated: how much, and how it begins or where it comes from. */
#include <string.h>

#include "eval/npy.h"
#include "ir/print.h"
#include "passes/decoder/compress/compress.h"

typedef struct effort {
    int64_t length;
    int64_t tokens_per_channel, least_tokens, most_tokens;
    int64_t most_calls; /* which is what limits a model that takes one sequence at a time */
    int64_t held_out_tokens, held_out_bytes;
} effort;

/* Eight bits need only the size of each channel. Four need how the channels move together. */
static const effort for_bytes = {32, 0, 512, 512, 128, 256, 32 << 20};
static const effort for_nibbles = {128, 8, 2048, 12288, 3072, 512, 100 << 20};

/* More at once would be little faster, and the cache is held twice. */
enum { TOKENS_AT_ONCE = 50, CACHE_BYTES = 300 << 20 };

enum { MOST_GIVEN_TOKENS = 1 << 15, PLAIN_STARTS_PER_SPECIAL = 3 };

static int64_t confine(int64_t x, kr_range range)
{
    return kr_max64(kr_min64(x, range.high), range.low);
}

static int64_t choose_batch(const kr_decoder *decoder, int64_t length)
{
    int64_t bytes = 1;
    for (int i = 0; i < decoder->layers.count; i++) {
        const kr_decoder_layer *layer = &decoder->layers.items[i];
        const kr_value *both[] = {layer->keys.fresh, layer->values.fresh};
        for (int j = 0; j < 2; j++)
            bytes += length * kr_size(both[j], KR_HEAD_AXIS) * kr_size(both[j], KR_WIDTH_AXIS) *
                     kr_dtype_size(both[j]->dtype);
    }
    return confine(confine(CACHE_BYTES / bytes, (kr_range){1, TOKENS_AT_ONCE}), decoder->batch);
}

static int64_t wanted_tokens(const kr_compression *z, const effort *e)
{
    int64_t widest = 0;
    for (int i = 0; i < z->sites.count; i++)
        widest = kr_max64(widest, z->sites.items[i]->block ? z->sites.items[i]->width : 0);
    return confine(e->tokens_per_channel * widest, (kr_range){e->least_tokens, e->most_tokens});
}

/* Some texts begin as a conversation would, and the rest with any token, for the sake of variety.
 */
static void choose_first_tokens(const kr_compression *z, kr_corpus *corpus)
{
    kr_tokens special = z->c->options.decoder.special_tokens;
    int64_t vocabulary = z->decoder->vocabulary;
    for (int64_t i = 0; i < corpus->sequences; i++) {
        int64_t turn = i / (PLAIN_STARTS_PER_SPECIAL + 1);
        int64_t token = special.count && i % (PLAIN_STARTS_PER_SPECIAL + 1) == 0
                            ? special.items[turn % special.count]
                            : -1;
        if (token < 0 || token >= vocabulary)
            token = (int64_t)(kr_draw(i, 0) * (double)vocabulary);
        corpus->tokens[i * corpus->length] = (int32_t)token;
    }
}

/* ---- The user's tokens ---- */

static void append_tokens(const kr_compression *z, kr_tokens *list, const kr_constant *c)
{
    if (!kr_dtype_in(c->dtype, KR_INTEGERS))
        kr_fail(z->arena->ctx, KR_INVALID_MODEL,
                "the calibration data is %s, but a language model takes token ids\n"
                "save the integers that its tokenizer gives for some text, with numpy.save",
                kr_dtype_name(c->dtype));
    c = kr_constant_reshape(z->arena, c, KR_SHAPE(kr_static_count(c->shape)));
    int64_t count = kr_min64(c->shape.dims[0], MOST_GIVEN_TOKENS - list->count);
    const int64_t *ids = kr_constant_ints(z->arena, kr_constant_slice(z->arena, c, 0, 0, count, 1));
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= z->decoder->vocabulary)
            kr_fail(z->arena->ctx, KR_INVALID_MODEL,
                    "the calibration data has the token %lld, but the vocabulary has %lld\n"
                    "use the model's own tokenizer",
                    (long long)ids[i], (long long)z->decoder->vocabulary);
        KR_PUSH(z->arena, *list, (int32_t)ids[i]);
    }
}

/* NAME=PATH, or PATH. */
static const char *path_in(const char *data, const char *name)
{
    size_t length = strlen(name);
    return strncmp(data, name, length) == 0 && data[length] == '=' ? data + length + 1 : data;
}

static kr_tokens read_tokens(const kr_compression *z)
{
    const kr_compilation *c = z->c;
    int input = 0;
    while (z->decoder->inputs[input] != KR_TOKEN_IDS)
        input++;
    kr_tokens list = {0};
    if (!c->samples) {
        const char *path = path_in(c->options.decoder.text, c->module->input_names.items[input]);
        append_tokens(z, &list, kr_read_npy(z->arena->ctx, path));
    }
    for (int i = 0; c->samples && i < kr_sample_count(c->samples); i++) {
        kr_arena scratch = {z->arena->ctx};
        append_tokens(z, &list, kr_load_sample(&scratch, c->samples, i)[input]);
        kr_arena_clear(&scratch);
    }
    return list;
}

static void take_given_text(const kr_compression *z, kr_corpus *corpus)
{
    enum { SHARE_HELD_OUT = 8 };
    kr_tokens given = read_tokens(z);
    int64_t step = kr_max64(z->decoder->count.low, 1);
    corpus->length = kr_min64(corpus->length, given.count / step * step);
    if (corpus->length == 0)
        kr_fail(z->arena->ctx, KR_INVALID_MODEL,
                "the calibration data has %d tokens, which is too few\n"
                "give some thousands, or leave out --calibration",
                given.count);
    corpus->tokens = given.items;
    corpus->sequences = given.count / corpus->length;
    corpus->held_out = kr_min64(corpus->held_out, corpus->sequences / SHARE_HELD_OUT);
}

kr_corpus *kr_plan_corpus(const kr_compression *z)
{
    const kr_decoder_options *options = &z->c->options.decoder;
    const kr_decoder *decoder = z->decoder;
    bool is_given = options->text || z->c->samples;
    if (options->skips_sampling && !is_given)
        return NULL;
    const effort *e = kr_wants_nibbles(z) && z->sites.count ? &for_nibbles : &for_bytes;
    int64_t step = kr_max64(decoder->count.low, 1);
    int64_t length = kr_min64(is_given ? for_nibbles.length : e->length, decoder->capacity);
    kr_corpus corpus = {.length = kr_max64(length / step, 1) * step, .is_sampled = !is_given};
    corpus.batch = choose_batch(decoder, corpus.length);
    int64_t held_out = kr_min64(e->held_out_tokens, e->held_out_bytes / 4 / decoder->vocabulary);
    corpus.held_out = z->sites.count ? kr_max64(held_out / corpus.length, 1) : 0;
    if (is_given) {
        take_given_text(z, &corpus);
    } else {
        int64_t most = kr_max64(e->most_calls / corpus.length * corpus.batch, 2);
        corpus.held_out = kr_min64(corpus.held_out, (most + 3) / 4);
        corpus.sequences =
            kr_min64((wanted_tokens(z, e) - 1) / corpus.length + 1 + corpus.held_out, most);
        corpus.tokens = KR_NEW(z->arena, int32_t, corpus.sequences *corpus.length);
        choose_first_tokens(z, &corpus);
    }
    corpus.batch = confine(kr_min64(corpus.batch, corpus.sequences), decoder->batch);
    corpus.count =
        kr_tokens_per_call(decoder, corpus.length, is_given ? TOKENS_AT_ONCE / corpus.batch : 1);
    corpus.usage = KR_NEW(z->arena, double, decoder->vocabulary);
    corpus.expected = KR_NEW(z->arena, const float *, corpus.held_out *corpus.length);
    return KR_COPY(z->arena, kr_corpus, &corpus, 1);
}

int64_t kr_tokens_per_call(const kr_decoder *decoder, int64_t length, int64_t wanted)
{
    int64_t count = confine(kr_max64(wanted, 1), decoder->count);
    while (length % count)
        count--;
    return count;
}

/* The last steps of SplitMix64. */
double kr_draw(int64_t sequence, int64_t position)
{
    uint64_t z = (((uint64_t)sequence << 32) + (uint64_t)position + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}
