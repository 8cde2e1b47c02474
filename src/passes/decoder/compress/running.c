/* Running a decoder over a corpus, in the evaluator. */
#include "base/slabs.h"
#include "eval/floats.h"
#include "ir/schedule.h"
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/trial.h"
#include "passes/simplify/match.h"

typedef struct run run;
struct run {
    const kr_compression *z;
    const kr_corpus *corpus;
    const char *purpose;
    int64_t first;        /* sequence; it runs from there to the last */
    int64_t batch, count; /* of a call */
    int64_t most_calls;
    void (*see_logits)(run *r, int64_t sequence, int64_t position, const float *logits);
    kr_watcher *watcher; /* or NULL */

    bool releases_weights;
    int64_t counted; /* sequences of the present call that are not held out */
    float *scratch;  /* for a row of logits */
    kr_divergence divergence;
};

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    const run *r = argument;
    if (r->watcher)
        kr_watch(r->watcher, value, shape, elements, r->counted, r->batch);
    return NULL;
}

/* One call. A batch that the corpus does not fill repeats its last sequence. */
static const kr_constant **advance(run *r, kr_arena *arena, int64_t first, int64_t past,
                                   const kr_constant *const *previous)
{
    const kr_corpus *corpus = r->corpus;
    const kr_decoder *decoder = r->z->decoder;
    int32_t *ids = KR_NEW(arena, int32_t, r->batch * r->count);
    for (int64_t i = 0; i < r->batch; i++)
        memcpy(ids + i * r->count,
               corpus->tokens + kr_min64(first + i, corpus->sequences - 1) * corpus->length + past,
               (size_t)r->count * sizeof *ids);
    const kr_constant *tokens =
        kr_constant_view(arena, KR_I32, KR_SHAPE(r->batch, r->count), ids, NULL);
    r->counted = kr_max64(kr_min64(corpus->sequences - corpus->held_out - first, r->batch), 0);
    const kr_constant **outputs = kr_run_once(
        arena, decoder->module, kr_decoder_inputs(arena, decoder, tokens, past, previous),
        &(kr_observer){see, r, .releases_weights = r->releases_weights});

    kr_array given = kr_array_of(arena, outputs[decoder->logits]);
    const float *logits = kr_array_as(arena, &given, KR_F32).bytes;
    int64_t scored = kr_array_count(&given) / r->batch / decoder->vocabulary;
    for (int64_t i = 0; i < kr_min64(r->batch, corpus->sequences - first); i++)
        for (int64_t j = 0; j < scored; j++)
            r->see_logits(r, first + i, past + r->count - scored + j,
                          logits + (i * scored + j) * decoder->vocabulary);
    return outputs;
}

/* Mapping them again for each of many calls would take half as long as the products. */
static bool keeps_weights(const kr_compression *z, int calls)
{
    enum { MANY_CALLS = 128, MOST_RESIDENT = 1 << 30 };
    int64_t size = 0;
    for (int i = 0; i < z->c->module->sources.count; i++)
        size += (int64_t)z->c->module->sources.items[i]->size;
    return calls >= MANY_CALLS && size <= MOST_RESIDENT;
}

typedef struct bound {
    int64_t *place, value;
} bound;

typedef KR_LIST(bound) bounds;

/* An exporter may declare the lengths that it traced as the least, but a text starts from none. */
static bounds lift_least_lengths(kr_arena *arena, const kr_module *module)
{
    bounds lifted = {0};
    for (int i = 0; i < module->main->parameters.count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        for (int axis = 1; axis < kr_rank(input); axis++) {
            if (kr_is_static(kr_size(input, axis)))
                continue;
            int64_t *least = &kr_dim_expr(module->dims, kr_size(input, axis))->range.low;
            KR_PUSH(arena, lifted, (bound){least, *least});
            *least = kr_min64(*least, 0);
        }
    }
    return lifted;
}

static void run_all(run *r)
{
    kr_context *ctx = r->z->arena->ctx;
    int64_t calls_per_batch = r->corpus->length / r->count;
    int64_t batches = (r->corpus->sequences - r->first - 1) / r->batch + 1;
    int calls = (int)kr_min64(batches * calls_per_batch, r->most_calls);
    kr_arena arenas[] = {{ctx}, {ctx}};
    const kr_constant **outputs = NULL;
    r->releases_weights = !keeps_weights(r->z, calls);
    bounds lifted = lift_least_lengths(r->z->arena, r->z->c->module);
    bool kept_slabs = ctx->keeps_slabs;
    ctx->keeps_slabs = true;
    r->scratch = KR_NEW(r->z->arena, float, r->z->decoder->vocabulary);
    for (int call = 0; call < calls; call++) {
        int64_t past = call % calls_per_batch * r->count;
        outputs = advance(r, &arenas[call % 2], r->first + call / calls_per_batch * r->batch, past,
                          past ? outputs : NULL);
        kr_arena_clear(&arenas[1 - call % 2]);
        kr_tell_progress(r->z->c, r->purpose, call + 1, calls);
    }
    kr_arena_clear(&arenas[1 - calls % 2]);
    for (int i = lifted.count - 1; i >= 0; i--)
        *lifted.items[i].place = lifted.items[i].value;
    ctx->keeps_slabs = kept_slabs;
    kr_slabs_trim(&ctx->slabs);
}

/* Where a held-out token's log-probabilities are kept. */
static const float **expected_at(const kr_corpus *corpus, int64_t sequence, int64_t position)
{
    int64_t index = sequence - (corpus->sequences - corpus->held_out);
    return index < 0 ? NULL : &corpus->expected[index * corpus->length + position];
}

/* ---- The float model ---- */

/* Any token will do if the probabilities are not numbers. */
static int32_t sample(const float *probabilities, int64_t vocabulary, double draw)
{
    double rest = draw;
    for (int32_t token = 0; token < vocabulary; token++) {
        rest -= probabilities[token];
        if (rest < 0)
            return token;
    }
    return (int32_t)(draw * (double)vocabulary);
}

/* A model that takes several tokens at a time gets that many draws. */
static void note_logits(run *r, int64_t sequence, int64_t position, const float *logits)
{
    const kr_corpus *corpus = r->corpus;
    int64_t vocabulary = r->z->decoder->vocabulary;
    const float **expected = expected_at(corpus, sequence, position);
    if (expected) {
        float *kept = kr_arena_reserve(r->z->arena, vocabulary, sizeof(float));
        kr_softmax_floats(KR_OP_LOG_SOFTMAX, kept, logits, vocabulary);
        *expected = kept;
    }
    kr_softmax_floats(KR_OP_SOFTMAX, r->scratch, logits, vocabulary);
    for (int64_t i = 0; !expected && i < vocabulary; i++)
        corpus->usage[i] += r->scratch[i];
    if (!corpus->is_sampled || (position + 1) % r->count)
        return;
    for (int64_t next = position + 1; next <= position + r->count && next < corpus->length; next++)
        corpus->tokens[sequence * corpus->length + next] =
            sample(r->scratch, vocabulary, kr_draw(sequence, next));
}

void kr_run_corpus(const kr_compression *z, kr_corpus *corpus, kr_watcher *watcher)
{
    run_all(&(run){z, corpus, corpus->is_sampled ? "sampling text" : "reading text", 0,
                   corpus->batch, corpus->count, INT32_MAX, note_logits, watcher});
}

/* ---- The compressed model ---- */

static void compare_logits(run *r, int64_t sequence, int64_t position, const float *logits)
{
    int64_t vocabulary = r->z->decoder->vocabulary;
    const float *expected = *expected_at(r->corpus, sequence, position);
    if (!expected)
        return;
    kr_softmax_floats(KR_OP_LOG_SOFTMAX, r->scratch, logits, vocabulary);
    for (int64_t i = 0; i < vocabulary; i++)
        if (expected[i] > -INFINITY)
            r->divergence.nats += (double)expf(expected[i]) * (expected[i] - r->scratch[i]);
    r->divergence.tokens++;
}

/* The passes that follow expect none, and set it for themselves. */
static void set_arithmetic(const kr_compression *z, kr_arithmetic arithmetic)
{
    kr_nodes order = kr_schedule(z->arena, z->c->module, z->c->module->main);
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        if (kr_has_constant_weights(node) &&
            kr_takes_hybrid(z->c, node, kr_constant_of(node->inputs[1])))
            node->arithmetic = arithmetic;
    }
}

/* Each call decodes all the weights, so there are few. */
kr_divergence kr_measure_divergence(const kr_compression *z, const kr_corpus *corpus)
{
    enum { MOST_CALLS = 16 };
    const kr_decoder *decoder = z->decoder;
    const kr_value *logits = kr_graph_results(z->c->module->main).items[decoder->logits];
    bool scores_last = kr_rank(logits) < 3 || kr_size(logits, -2) == 1;
    run r = {z,
             corpus,
             "measuring",
             corpus->sequences - corpus->held_out,
             kr_max64(kr_min64(corpus->held_out, decoder->batch.high), decoder->batch.low),
             kr_tokens_per_call(decoder, corpus->length,
                                scores_last ? corpus->length / MOST_CALLS : corpus->length),
             MOST_CALLS,
             compare_logits};
    set_arithmetic(z, KR_HYBRID);
    run_all(&r);
    set_arithmetic(z, KR_AS_TYPED);
    r.divergence.nats /= (double)kr_max64(r.divergence.tokens, 1);
    return r.divergence;
}
