/* A decoder as OpenVINO GenAI calls it. Each cache is a state, which beam_idx reorders and each
 * call extends.
 *
 * By default GenAI then turns the model into one with paged attention. That drops the mask, and
 * feeds each token as a sequence of its own: so a token may know its place only from position_ids.
 * If anything else reads attention_mask's elements, GenAI runs the model as it is. */
#include "formulas/indexing.h"
#include "import/chat/chat.h"
#include "ir/state.h"
#include "passes/decoder/decoder.h"
#include "targets/openvino/genai/genai.h"

typedef struct rebuilder {
    const kr_decoder *decoder;
    kr_dim batch, count, past;
    kr_value *beams;
    kr_value *is_token;         /* [batch, past + count] */
    KR_LIST(kr_value *) caches; /* keys and values by turns: the inputs, and then the outputs */
    KR_LIST(kr_value *) biases; /* of the layers so far */
} rebuilder;

static const char *cache_name(kr_builder *b, const char *prefix, int index)
{
    return kr_format(b->arena, "%s.%d.%s", prefix, index / 2, index % 2 ? "value" : "key");
}

/* ---- Attention ---- */

/* Between [batch, heads, count, width] and the same tokens in sequences of another length. */
static kr_value *regroup(kr_builder *b, kr_value *x, kr_dim batch, kr_dim count)
{
    kr_shape shape = KR_SHAPE(batch, count, kr_size(x, KR_HEAD_AXIS), kr_size(x, KR_WIDTH_AXIS));
    x = kr_reshape(b, kr_move_axis(b, x, KR_TOKEN_AXIS, 1), shape);
    return kr_move_axis(b, x, 1, KR_TOKEN_AXIS);
}

/* Padding sees itself, or it would give NaN, and spread that through the cache. */
static kr_value *causal_bias(kr_builder *b, const rebuilder *r, const kr_attention *a,
                             int64_t window)
{
    kr_value *queries = kr_query_positions(b, a), *keys = kr_key_positions(b, a);
    kr_value *is_token = kr_split_axis(b, r->is_token, 0, KR_SHAPE(r->batch, 1, 1));
    kr_value *allowed = kr_binary(b, KR_OP_AND, kr_binary(b, KR_OP_LESS, keys, queries), is_token);
    allowed = kr_binary(b, KR_OP_OR, allowed, kr_binary(b, KR_OP_EQUAL, keys, queries));
    if (!window)
        return kr_bias_for(b, allowed);
    kr_composite_attrs attrs = {
        .kind = KR_COMPOSITE_WINDOW_MASK, .result_roles = 1, .window_mask = {window}};
    return kr_composite(b, attrs, (kr_roles){{allowed, queries, keys}}).items[0];
}

static kr_value *attend(kr_builder *b, void *argument, int layer, kr_attention a)
{
    rebuilder *r = argument;
    kr_shape called = a.query->shape;
    kr_value **parts[] = {&a.query, &a.key, &a.value};
    for (int i = 0; i < KR_COUNT_OF(parts); i++)
        *parts[i] = regroup(b, kr_cast(b, *parts[i], KR_F32), r->batch, r->count);
    kr_value **caches = r->caches.items + 2 * (ptrdiff_t)layer;
    kr_value *keys = kr_gather(b, caches[0], r->beams, 0);
    kr_prepend_cache(b, &a, keys, kr_gather(b, caches[1], r->beams, 0));
    caches[0] = a.key;
    caches[1] = a.value;
    const kr_decoder_layer *layers = r->decoder->layers.items;
    int first = 0;
    while (layers[first].window != layers[layer].window)
        first++;
    a.bias = first < layer ? r->biases.items[first] : causal_bias(b, r, &a, layers[layer].window);
    KR_PUSH(b->arena, r->biases, a.bias);
    kr_value *y = kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED];
    return regroup(b, y, called.dims[0], called.dims[KR_TOKEN_AXIS]);
}

/* ---- The model ---- */

typedef enum calling {
    AS_IS,
    AS_ONE_ROW, /* it has no positions for each sequence, so all tokens go in as one */
    BY_MASK,    /* it needs the length of the past, which paged attention does not have */
    ONE_BY_MASK,
} calling;

static calling calling_for(const kr_decoder *decoder)
{
    bool takes_batches = decoder->batch.high > decoder->batch.low && !decoder->shares_positions;
    if (takes_batches)
        return decoder->reads_length ? BY_MASK : AS_IS;
    const kr_value *logits = decoder->module->main->result->inputs[decoder->logits];
    bool has_all_logits = kr_rank(logits) == 3 && !kr_is_static(kr_size(logits, 1));
    return has_all_logits && !decoder->reads_length ? AS_ONE_ROW : ONE_BY_MASK;
}

static void place_by_mask(kr_builder *b, const rebuilder *r, kr_decoder_call *call)
{
    kr_value *so_far = kr_cumsum(b, kr_cast(b, r->is_token, KR_I32), 1, true, false);
    call->positions = kr_slice_axis(b, so_far, 1, r->past, r->count, 1);
    kr_value *first = kr_slice_axis(b, call->positions, 1, 0, 1, 1);
    first = kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_MAX, first, KR_AXIS(0)), KR_SCALAR);
    call->past = kr_scalar_as_dim(b, first, (kr_range){0, KR_MAX_RUNTIME_DIM});
}

static kr_dim new_size(kr_builder *b, const char *name)
{
    kr_dim size = kr_dim_fresh(b->dims, (kr_range){1, KR_MAX_SIZE});
    kr_dim_expr(b->dims, size)->name = name;
    return size;
}

static void build_model(kr_builder *b, const kr_decoder *decoder)
{
    calling how = calling_for(decoder);
    rebuilder r = {decoder, how == ONE_BY_MASK ? 1 : new_size(b, "batch")};
    r.count = new_size(b, "tokens");
    /* A layer whose state is asked for its size does not get the plugin's fast kernel. */
    kr_dim total = new_size(b, "total");
    r.past = kr_dim_sub(b->dims, total, r.count);
    kr_decoder_call call = {kr_named_input(b, "input_ids", KR_I64, KR_SHAPE(r.batch, r.count)),
                            .past = r.past, attend, &r};
    kr_value *mask = kr_named_input(b, "attention_mask", KR_I64, KR_SHAPE(r.batch, total));
    call.positions = kr_named_input(b, "position_ids", KR_I64, call.tokens->shape);
    r.beams = kr_named_input(b, "beam_idx", KR_I32, KR_SHAPE(r.batch));
    kr_dim old_batch = new_size(b, "last_batch");
    for (int i = 0; i < 2 * decoder->layers.count; i++) {
        const kr_decoder_layer *layer = &decoder->layers.items[i / 2];
        kr_shape shape = (i % 2 ? layer->values : layer->keys).fresh->shape;
        shape = kr_shape_with(kr_shape_with(shape, 0, old_batch), KR_TOKEN_AXIS, r.past);
        kr_value *cache = kr_named_input(b, cache_name(b, "past_key_values", i), KR_F32, shape);
        KR_PUSH(b->arena, r.caches, cache);
    }
    r.is_token = kr_binary_scalar(b, KR_OP_NOT_EQUAL, mask, 0);

    kr_shape row = KR_SHAPE(1, kr_dim_mul(b->dims, r.batch, r.count));
    if (how == AS_ONE_ROW) {
        call.tokens = kr_reshape(b, call.tokens, row);
        call.positions = kr_reshape(b, call.positions, row);
    } else if (how != AS_IS) {
        place_by_mask(b, &r, &call);
    }
    kr_value *logits = kr_cast(b, kr_call_decoder(b, decoder, &call), KR_F32);
    if (how == AS_ONE_ROW)
        logits = kr_reshape(b, logits, KR_SHAPE(r.batch, r.count, decoder->vocabulary));
    kr_named_output(b, "logits", logits);

    for (int i = 0; i < r.caches.count; i++) {
        kr_value *cache = r.caches.items[i];
        kr_named_output(b, cache_name(b, "present", i), cache);
        kr_add_state(b->module, cache_name(b, "past_key_values", i), cache_name(b, "present", i),
                     kr_full(b, KR_F32, kr_shape_with(cache->shape, KR_TOKEN_AXIS, 0), 0));
    }
}

/* GenAI's cache has no fixed size, so the context is only the default of max_length. */
static void settle_context(kr_decoder_options *options, const kr_decoder *decoder)
{
    if (!options->context)
        options->context = kr_min64(options->chat->positions ? options->chat->positions : INT64_MAX,
                                    decoder->capacity);
}

static void refuse_options(kr_context *ctx, const kr_pass_options *options)
{
    if (options->decoder.cache == KR_BYTE_CACHE)
        kr_fail(ctx, KR_UNSUPPORTED,
                "--cache int8: with such a cache, OpenVINO GenAI's stateful pipeline gives wrong "
                "tokens for some batches\nleave it out, for a cache of 16 bits");
    if (options->quantize.scheme == KR_SCHEME_INT8 || options->quantize.scheme == KR_SCHEME_INT16X8)
        kr_fail(ctx, KR_UNSUPPORTED,
                "for OpenVINO GenAI, only weights are quantized\nuse --quantize dynamic or int4");
}

static void make_stateful(kr_compilation *c)
{
    kr_context *ctx = c->module->ctx;
    if (c->problems.count)
        return;
    refuse_options(ctx, &c->options);
    const kr_decoder *decoder = kr_require_decoder(c->module, 0);
    kr_require_chatting(decoder, c->options.decoder.context);
    if (decoder->count.high == 1)
        kr_fail(ctx, KR_UNSUPPORTED,
                "the model takes one token at a time, but OpenVINO GenAI gives it a whole prompt\n"
                "export it with a dynamic axis for the tokens");
    if (!c->options.decoder.chat->stops.count)
        kr_fail(ctx, KR_FILE_ERROR,
                "OpenVINO GenAI needs a stop token, and no file in %s names one\n"
                "name the folder of the model's configuration with --tokenizer DIR, or write a "
                "generation_config.json with eos_token_id",
                kr_printable(&ctx->arena, c->options.decoder.chat->folder));
    settle_context(&c->options.decoder, decoder);
    kr_builder b = kr_builder_for(kr_add_entry(c->module, NULL));
    build_model(&b, decoder);
    kr_drop_first_entry(c->module);
    c->samples = NULL; /* they are of the source's inputs */
}

const kr_pass kr_genai_pass_stateful = {
    .name = "stateful-decoder",
    .summary = "rebuilds a decoder with its cache as state, and with beam_idx to reorder that",
    .target = &kr_target_openvino,
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_inline_composites, "it replaces each attention"}),
    .condition = "the folder is for OpenVINO GenAI",
    .applies = kr_is_for_chat,
    .run = make_stateful,
};
