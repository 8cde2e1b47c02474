/* A decoder as LiteRT-LM calls it: `decode` takes one token and gives logits, and each `prefill_N`
 * takes a chunk of a prompt. All write into one cache of a fixed size, which the runtime updates in
 * place because its outputs have the names of its inputs. */
#include "passes/decoder/byte_cache.h"
#include "passes/rewrite.h"
#include "targets/litert/litert.h"
#include "targets/litert/lm/lm.h"

enum { USUAL_CONTEXT = 4096, SHORT_CHUNK = 32, LONG_CHUNK = 128 };

/* Attention covers the positions in use, rounded up to a multiple of this. Whenever that length
 * changes, the runtime must prepare every operator again. */
enum { PAGE = 64 };

typedef struct entry {
    const kr_decoder *decoder;
    const kr_cache_steps *steps; /* by layer; or NULL for a cache of floats */
    int64_t room;                /* in the cache */
    kr_value *positions;         /* [count] */
    kr_dim first;
    kr_value **caches; /* keys and values by turns: the inputs, and then the outputs */
} entry;

static kr_dim whole_pages(kr_dims *dims, kr_dim count)
{
    return kr_dim_mul(dims, kr_dim_ceil_div(dims, count, PAGE), PAGE);
}

/* The part of a cache that a call reads. */
typedef struct span {
    kr_dim start, length;
} span;

static span span_for(kr_builder *b, const entry *e, int64_t window)
{
    kr_dims *dims = b->dims;
    int64_t count = kr_size(e->positions, 0);
    kr_dim end = kr_dim_add(dims, e->first, count);
    int64_t most = kr_min64(e->room, window ? whole_pages(dims, window + count - 1) : e->room);
    span s = {0, kr_dim_min(dims, whole_pages(dims, end), most)};
    if (most < e->room)
        s.start = kr_dim_max(dims, kr_dim_sub(dims, end, most), 0);
    return s;
}

/* [rows, keys], where the rows are the queries of a group of heads. */
static kr_value *visible_keys(kr_builder *b, const entry *e, span s, int64_t window, int64_t group)
{
    kr_value *queries = kr_sub(b, e->positions, kr_dim_scalar(b, KR_I32, s.start));
    if (kr_size(queries, 0) > 1)
        queries = kr_tile(b, queries, KR_SHAPE(group));
    queries = kr_binary_scalar(b, KR_OP_MAX, kr_unsqueeze(b, queries, 1), 0);
    kr_value *keys = kr_iota(b, s.length);
    kr_value *visible = kr_binary(b, KR_OP_LESS_EQUAL, keys, queries);
    if (!window)
        return visible;
    kr_value *is_near = kr_binary(b, KR_OP_LESS, kr_offset(b, queries, (double)-window), keys);
    return kr_binary(b, KR_OP_AND, visible, is_near);
}

/* Adds to a cache, and returns the span of it as floats. The barriers keep the ops on either side
 * in float, and leave any transposing to the matrix product. */
static kr_value *extend(kr_builder *b, const entry *e, kr_value **cache, kr_value *fresh, span s,
                        double step)
{
    kr_encoding encoding = {KR_I8, (float)step};
    fresh = kr_cast(b, fresh, KR_F32);
    *cache =
        kr_update_slice(b, *cache, e->steps ? kr_encode(b, kr_barrier(b, fresh), encoding) : fresh,
                        kr_shape_with(kr_shape_filled(4, 0), KR_TOKEN_AXIS, e->first));
    kr_value *used = kr_slice_axis(b, *cache, KR_TOKEN_AXIS, s.start, s.length, 1);
    return kr_barrier(b, e->steps ? kr_decode(b, used, encoding) : used);
}

static kr_value *attend(kr_builder *b, void *argument, int layer, kr_attention a)
{
    const entry *e = argument;
    int64_t window = e->decoder->layers.items[layer].window;
    int64_t heads = kr_size(a.key, KR_HEAD_AXIS), width = kr_size(a.key, KR_WIDTH_AXIS);
    int64_t group = kr_size(a.query, KR_HEAD_AXIS) / heads;
    kr_shape shape = kr_shape_with(a.query->shape, KR_WIDTH_AXIS, kr_size(a.value, KR_WIDTH_AXIS));
    a.query = kr_reshape(b, kr_cast(b, a.query, KR_F32),
                         KR_SHAPE(1, heads, group * kr_size(e->positions, 0), width));
    a.key = kr_cast(b, a.key, KR_F32);
    if (e->steps) {
        kr_value *steps = kr_reals(b, KR_F32, KR_SHAPE(1, heads, 1, width), e->steps[layer].keys);
        a.query = kr_mul(b, a.query, kr_scale_queries(b, steps, a.scale));
        a.key = kr_mul(b, a.key, kr_scalar_binary(b, KR_OP_DIV, 1, steps));
        a.scale = 1;
    }
    span s = span_for(b, e, window);
    kr_value **caches = e->caches + 2 * (ptrdiff_t)layer;
    a.key = extend(b, e, &caches[0], a.key, s, 1);
    a.value = extend(b, e, &caches[1], a.value, s, e->steps ? e->steps[layer].values : 0);
    a.visible = visible_keys(b, e, s, window, group);
    return kr_reshape(b, kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED], shape);
}

static const char *cache_name(kr_builder *b, int index)
{
    return kr_format(b->arena, "kv_cache_%c_%d", "kv"[index % 2], index / 2);
}

static void build_entry(kr_module *module, entry e, int64_t count, bool gives_logits)
{
    kr_builder builder = kr_builder_for(module), *b = &builder;
    int cache_count = 2 * e.decoder->layers.count;
    kr_decoder_call call = {kr_named_input(b, "tokens", KR_I32, KR_SHAPE(1, count)),
                            .attend = attend, .argument = &e};
    e.positions = kr_named_input(b, "input_pos", KR_I32, KR_SHAPE(count));
    e.caches = KR_NEW(b->arena, kr_value *, cache_count);
    for (int i = 0; i < cache_count; i++) {
        const kr_decoder_layer *layer = &e.decoder->layers.items[i / 2];
        kr_shape fresh = (i % 2 ? layer->values : layer->keys).fresh->shape;
        kr_shape shape = KR_SHAPE(1, fresh.dims[KR_HEAD_AXIS], e.room, fresh.dims[KR_WIDTH_AXIS]);
        e.caches[i] = kr_named_input(b, cache_name(b, i), e.steps ? KR_I8 : KR_F32, shape);
    }
    kr_value *first = kr_reshape(b, kr_slice_axis(b, e.positions, 0, 0, 1, 1), KR_SCALAR);
    call.past = e.first = kr_scalar_as_dim(b, first, (kr_range){0, e.room - count});
    /* The bounds tell the passes that no angle is large and no table is overrun. */
    call.positions = kr_unsqueeze(b, kr_clamp(b, e.positions, 0, (double)e.room - 1), 0);

    kr_value *logits = kr_call_decoder(b, e.decoder, &call);
    if (gives_logits)
        kr_named_output(b, "logits", kr_cast(b, logits, KR_F32));
    for (int i = 0; i < cache_count; i++)
        kr_named_output(b, cache_name(b, i), e.caches[i]);
}

static const kr_decoder *require_decoder(kr_compilation *c)
{
    kr_decoder_options *options = &c->options.decoder;
    int64_t usual = options->chat->positions ? kr_min64(options->chat->positions, USUAL_CONTEXT)
                                             : USUAL_CONTEXT;
    const kr_decoder *decoder =
        kr_require_decoder(c->module, (options->context ? options->context : usual) + LONG_CHUNK);
    kr_require_chatting(decoder, options->context);
    if (!options->context)
        options->context = kr_min64(usual, decoder->capacity);
    return decoder;
}

static const kr_cache_steps *choose_steps(kr_compilation *c, const kr_decoder *decoder)
{
    if (c->options.decoder.cache == KR_BYTE_CACHE && !c->cache_peaks)
        kr_fail(c->module->ctx, KR_BAD_USAGE,
                "--cache int8 takes its scales from the text that --quantize samples\n"
                "add --quantize dynamic or int4, without --calibration none");
    if (c->options.decoder.cache == KR_FLOAT_CACHE || !c->cache_peaks)
        return NULL;
    kr_builder b = kr_builder_for(c->module);
    kr_cache_steps *steps = KR_NEW(b.arena, kr_cache_steps, decoder->layers.count);
    for (int i = 0; i < decoder->layers.count; i++)
        steps[i] = kr_choose_cache_steps(&b, &decoder->layers.items[i], c->cache_peaks[i]);
    return steps;
}

static void report_cache(kr_compilation *c, const entry *e, const kr_graph *decode)
{
    int64_t size = 0;
    for (int i = decode->parameters.count - 2 * e->decoder->layers.count;
         i < decode->parameters.count; i++)
        size += kr_static_count(decode->parameters.items[i]->shape) * (e->steps ? 1 : 4);
    kr_text_append(
        c->report, "cache   %s, %s, for a context of %lld tokens\n", e->steps ? "int8" : "float32",
        kr_amount_text(c->report->arena, (double)size, "B"), (long long)c->options.decoder.context);
}

static void make_chat_entries(kr_compilation *c)
{
    if (c->problems.count)
        return;
    const kr_decoder *decoder = require_decoder(c);
    int64_t context = c->options.decoder.context;
    int64_t longest = kr_min64(kr_min64(LONG_CHUNK, context), decoder->count.high);

    /* The last chunk of a prompt is padded, and must fit too. */
    entry e = {decoder, choose_steps(c, decoder), kr_min64(context + longest, decoder->capacity)};
    kr_module *decode = kr_add_entry(c->module, "decode");
    build_entry(decode, e, 1, true);
    for (int64_t count = kr_min64(SHORT_CHUNK, longest);; count = longest) {
        const char *name = kr_format(&decode->ctx->arena, "prefill_%lld", (long long)count);
        build_entry(kr_add_entry(c->module, name), e, count, false);
        if (count == longest)
            break;
    }
    report_cache(c, &e, decode->main);
    kr_drop_first_entry(c->module);
}

const kr_pass kr_pass_chat_entries = {
    .name = "chat-entries",
    .summary = "rebuilds a decoder as prefill and decode, around a cache of a fixed size",
    .target = &kr_target_litert,
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_inline_composites, "it replaces each attention"}),
    .condition = "the file is for LiteRT-LM",
    .applies = kr_is_for_chat,
    .run = make_chat_entries,
};
