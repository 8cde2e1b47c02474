/* Exporters spell masks, positions and a cache's update in too many ways to match. But none of
 * these depends on the weights, so it costs little to run them and see what they do. */
#include "eval/eval.h"
#include "passes/decoder/parts.h"

enum { USUAL_COUNT = 3, SHORT_PAST = 5, LONGEST = 1 << 17 };

/* A bias from here down hides a key. */
#define HIDING_BIAS (-1e4)

/* A part of the decoder as a module of its own. Its first inputs are the tokens of one sequence,
 * and how many came before them. */
typedef struct probe {
    const kr_decoder *decoder;
    kr_arena *arena;
    kr_builder b;
    kr_copier copier;
    int64_t count;
} probe;

_Noreturn void kr_reject_decoder(const kr_decoder *decoder, const char *why)
{
    kr_fail(decoder->module->ctx, KR_UNSUPPORTED, "%s", why);
}

static probe begin_probe(kr_arena *arena, const kr_decoder *decoder, int64_t count)
{
    kr_module *module = kr_module_new(decoder->module->dims, decoder->module->evaluate);
    probe p = {decoder, arena, kr_builder_for(module), .count = count};
    kr_builder *b = &p.b;
    kr_decoder_call call = {kr_parameter(b, KR_I32, KR_SHAPE(decoder->batch.low, count))};
    kr_value *past = kr_parameter(b, KR_I32, KR_SCALAR);
    call.past = kr_scalar_as_dim(b, past, (kr_range){0, KR_MAX_RUNTIME_DIM});
    call.positions = kr_broadcast(b, kr_add(b, kr_iota(b, count), past), call.tokens->shape);
    p.copier = kr_decoder_copier(arena, b, decoder, &call);
    return p;
}

static void end_probe(probe *p, kr_values wanted)
{
    kr_nodes nodes = kr_nodes_for(&p->copier, p->decoder, wanted, false);
    for (int i = 0; i < nodes.count; i++)
        kr_copy_node(&p->copier, &p->b, nodes.items[i]);
    for (int i = 0; i < wanted.count; i++)
        kr_return(&p->b, KR_VALUES(kr_copy_of(&p->copier, wanted.items[i])));
}

static const kr_constant **run_probe(kr_arena *arena, const probe *p, int64_t past,
                                     const kr_constant *cache, const kr_constant *fresh)
{
    kr_shape shape = p->b.graph->parameters.items[0]->shape;
    const kr_constant *inputs[] = {
        kr_constant_view(arena, KR_I32, shape, KR_NEW(arena, int32_t, kr_static_count(shape)),
                         NULL),
        kr_constant_view(arena, KR_I32, KR_SCALAR, &(int32_t){(int32_t)past}, NULL), cache, fresh};
    return kr_evaluate(arena, p->b.module, inputs);
}

static int64_t usual_count(const kr_decoder *decoder)
{
    return kr_max64(decoder->count.low, kr_min64(USUAL_COUNT, decoder->count.high));
}

/* ---- The update of a cache ---- */

/* Small whole numbers, which any float holds, with no pattern along any axis. */
static const kr_constant *noise(kr_arena *arena, kr_dtype dtype, kr_shape shape, uint64_t seed)
{
    int64_t count = kr_static_count(shape);
    uint8_t *elements = kr_arena_reserve(arena, count, 1);
    for (int64_t i = 0; i < count; i++)
        elements[i] = (uint8_t)kr_hash_int(seed, (uint64_t)i);
    return kr_constant_cast(arena, kr_constant_view(arena, KR_U8, shape, elements, NULL), dtype);
}

/* Makes a value an input of the probe, and returns elements for it. */
static const kr_constant *feed(probe *p, const kr_value *value, kr_shape shape)
{
    kr_set_copy(&p->copier, value, kr_parameter(&p->b, value->dtype, shape));
    return noise(p->arena, value->dtype, shape, (uint64_t)p->b.graph->parameters.count);
}

static bool has_tokens(kr_arena *arena, const kr_constant *cache, int64_t first,
                       const kr_constant *source, int64_t count)
{
    const kr_constant *wanted = kr_constant_slice(arena, source, KR_TOKEN_AXIS, 0, count, 1);
    const kr_constant *found = kr_constant_slice(arena, cache, KR_TOKEN_AXIS, first, count, 1);
    return kr_constant_equal(
        arena->ctx, kr_constant_dense(arena, found),
        kr_constant_dense(arena, kr_constant_cast(arena, wanted, found->dtype)));
}

bool kr_appends(const kr_decoder *decoder, const kr_cache *cache)
{
    kr_arena scratch = {decoder->module->ctx};
    probe p = begin_probe(&scratch, decoder, usual_count(decoder));
    int64_t past = kr_min64(SHORT_PAST, decoder->capacity - p.count);
    const kr_value *stored = kr_past_cache(decoder, cache);
    kr_shape shape = kr_shape_with(stored->shape, 0, decoder->batch.low);
    if (!kr_is_static(shape.dims[KR_TOKEN_AXIS]))
        shape.dims[KR_TOKEN_AXIS] = past;
    const kr_constant *before = feed(&p, stored, shape);
    const kr_constant *fresh = feed(&p, cache->fresh, kr_shape_with(shape, KR_TOKEN_AXIS, p.count));
    end_probe(&p, KR_VALUES(kr_present_cache(decoder, cache)));
    const kr_constant *after = run_probe(&scratch, &p, past, before, fresh)[0];
    bool appends = after->shape.dims[KR_TOKEN_AXIS] >= past + p.count &&
                   has_tokens(&scratch, after, 0, before, past) &&
                   has_tokens(&scratch, after, past, fresh, p.count);
    kr_arena_clear(&scratch);
    return appends;
}

/* ---- Masks and positions ---- */

/* An attention's bias and what is visible, as places among the probe's outputs; or -1. */
typedef struct mask {
    int bias, visible;
    int64_t room; /* the keys of a cache that does not grow; or 0 */
    int64_t window;
} mask;

typedef struct survey {
    kr_decoder *decoder;
    KR_LIST(kr_value *) wanted; /* the candidates, and then the masks' operands */
    KR_LIST(mask) masks;
    int candidate_count;
    int64_t *offsets;
    bool *is_refuted;
    bool has_run;
} survey;

static int place_of(kr_arena *arena, survey *s, kr_value *value)
{
    if (!value)
        return -1;
    KR_PUSH(arena, s->wanted, value);
    int place = s->candidate_count;
    while (s->wanted.items[place] != value)
        place++;
    s->wanted.count -= place < s->wanted.count - 1; /* it was there already */
    return place;
}

/* Layers mostly share their masks. */
static int mask_of(kr_arena *arena, survey *s, const kr_node *attention)
{
    kr_roles in = kr_operand_roles(attention);
    kr_dim keys = kr_size(in.items[KR_KEY], KR_TOKEN_AXIS);
    mask m = {place_of(arena, s, in.items[KR_SCORE_BIAS]), .room = kr_is_static(keys) ? keys : 0};
    m.visible = place_of(arena, s, in.items[KR_VISIBLE]);
    for (int i = 0; i < s->masks.count; i++) {
        const mask *other = &s->masks.items[i];
        if (other->bias == m.bias && other->visible == m.visible && other->room == m.room)
            return i;
    }
    KR_PUSH(arena, s->masks, m);
    return s->masks.count - 1;
}

static const kr_constant *spread(kr_arena *arena, const kr_constant *c, int64_t count, int64_t keys)
{
    kr_shape own = kr_shape_join(arena->ctx, kr_shape_filled(4 - c->shape.rank, 1), c->shape);
    return kr_constant_broadcast(arena, kr_constant_reshape(arena, c, own),
                                 KR_SHAPE(own.dims[0], own.dims[1], count, keys));
}

/* Whether each query sees each key, as [count, keys]. All heads must agree. */
static const bool *seen_keys(kr_arena *arena, const survey *s, const mask *m,
                             const kr_constant **outputs, int64_t count, int64_t keys)
{
    bool *seen = KR_NEW(arena, bool, count *keys);
    for (int64_t i = 0; i < count * keys; i++)
        seen[i] = true;
    const int places[] = {m->visible, m->bias};
    for (int is_bias = 0; is_bias < 2; is_bias++) {
        if (places[is_bias] < 0)
            continue;
        const kr_constant *c = spread(arena, outputs[places[is_bias]], count, keys);
        const double *x = kr_constant_reals(arena, c);
        for (int64_t i = 0; i < kr_static_count(c->shape); i++) {
            int64_t at = i % (count * keys);
            bool shows = is_bias ? x[i] > HIDING_BIAS : x[i] != 0;
            if (is_bias && shows && seen[at] && x[i] != 0)
                kr_reject_decoder(s->decoder,
                                  "it adds a bias to its attention scores, as ALiBi does");
            if (shows != (is_bias ? x[at] > HIDING_BIAS : x[at] != 0))
                kr_reject_decoder(s->decoder, "its heads have different masks");
            seen[at] &= shows;
        }
    }
    return seen;
}

/* The first probe has the longest past, so its last query shows the window. */
static void check_mask(kr_arena *arena, const survey *s, mask *m, const kr_constant **outputs,
                       int64_t past, int64_t count)
{
    int64_t keys = m->room ? m->room : past + count;
    const bool *seen = seen_keys(arena, s, m, outputs, count, keys);
    for (int64_t j = 0; j < keys && !s->has_run; j++)
        m->window += seen[(count - 1) * keys + j];
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < keys; j++)
            if (seen[i * keys + j] != (j <= past + i && j > past + i - m->window))
                kr_reject_decoder(
                    s->decoder, j > past + i
                                    ? "a token sees later ones"
                                    : "a token sees neither all earlier ones nor a window of them");
}

static void check_candidate(kr_arena *arena, survey *s, int index, const kr_constant *found,
                            int64_t past, int64_t count)
{
    const int64_t *x = kr_constant_ints(arena, found);
    if (!s->has_run)
        s->offsets[index] = x[0] - past;
    for (int64_t i = 0; i < kr_static_count(found->shape); i++)
        s->is_refuted[index] |= x[i] != past + i % count + s->offsets[index];
}

static void check_at(survey *s, const probe *p, int64_t past)
{
    kr_arena scratch = {p->b.ctx};
    const kr_constant **outputs = run_probe(&scratch, p, past, NULL, NULL);
    for (int i = 0; i < s->masks.count; i++)
        check_mask(&scratch, s, &s->masks.items[i], outputs, past, p->count);
    for (int i = 0; i < s->candidate_count; i++)
        check_candidate(&scratch, s, i, outputs[i], past, p->count);
    s->has_run = true;
    kr_arena_clear(&scratch);
}

/* At both ends of the context, and where each window first fills. */
static void check_count(kr_arena *arena, survey *s, int64_t context, int64_t count)
{
    probe p = begin_probe(arena, s->decoder, count);
    end_probe(&p, (kr_values){s->wanted.count, s->wanted.items});
    int64_t last = kr_max64(context - count, 0);
    check_at(s, &p, last);
    check_at(s, &p, 0);
    check_at(s, &p, kr_min64(SHORT_PAST, last));
    for (int i = 0; i < s->masks.count; i++)
        if (s->masks.items[i].window < context)
            check_at(s, &p, kr_min64(s->masks.items[i].window - 1, last));
}

void kr_probe_positions(kr_decoder *decoder, int64_t context, kr_values candidates)
{
    kr_arena scratch = {decoder->module->ctx}, *arena = &decoder->module->ctx->arena;
    survey s = {decoder, .candidate_count = candidates.count,
                KR_NEW(&scratch, int64_t, candidates.count),
                KR_NEW(&scratch, bool, candidates.count)};
    for (int i = 0; i < candidates.count; i++)
        KR_PUSH(&scratch, s.wanted, candidates.items[i]);
    int *masks = KR_NEW(&scratch, int, decoder->layers.count);
    for (int i = 0; i < decoder->layers.count; i++)
        masks[i] = mask_of(&scratch, &s, decoder->layers.items[i].attention);

    context = kr_min64(context ? context : LONGEST, decoder->capacity);
    check_count(&scratch, &s, context, usual_count(decoder));
    if (decoder->count.low < usual_count(decoder))
        check_count(&scratch, &s, context, decoder->count.low);

    for (int m = 0; m < s.masks.count; m++)
        for (int i = 0; i < decoder->layers.count; i++)
            if (masks[i] == m && s.masks.items[m].window < context)
                decoder->layers.items[i].window = s.masks.items[m].window;
    for (int i = 0; i < candidates.count; i++)
        if (!s.is_refuted[i])
            kr_pointer_map_set(arena, &decoder->positional, candidates.items[i],
                               KR_COPY(arena, kr_positional, &(kr_positional){s.offsets[i]}, 1));
    kr_arena_clear(&scratch);
}
