/* The compress-decoder pass. */
#include "passes/decoder/compress/compress.h"

#include "passes/quantize/trial.h"
#include "passes/rewrite.h"

static void round_weights(kr_compression *z)
{
    for (int i = 0; i < z->sites.count; i++)
        kr_balance_site(z, z->sites.items[i]);
    for (int i = 0; i < z->sites.count; i++) {
        kr_compress_site(z, z->sites.items[i]);
        kr_tell_progress(z->c, "rounding weights", i + 1, z->sites.count);
    }
    for (int i = 0; i < z->lookups.count; i++)
        kr_compress_lookup(z, z->lookups.items[i]);
    kr_rewrite(z->c, NULL, NULL);
}

static void report(kr_compilation *c, const kr_corpus *corpus)
{
    kr_divergence d = c->findings.divergence;
    if (corpus && d.tokens)
        kr_text_append(
            c->report, "kl      %.4f from the float model, on %lld held-out tokens of %s\n", d.nats,
            (long long)d.tokens, corpus->is_sampled ? "its own text" : "the calibration data");
    else
        kr_text_append(c->report, "kl      not measured: %s\n",
                       corpus ? "there is too little text to hold some out" : "that takes text");
}

static void compress_decoder(kr_compilation *c)
{
    kr_arena scratch = {c->module->ctx};
    kr_unify_layers(c);
    kr_compression z = {c, &scratch, kr_require_decoder(c->module, c->options.decoder.context)};
    kr_find_sites(&z);
    kr_choose_precisions(&z);
    kr_corpus *corpus = kr_plan_corpus(&z);
    if (corpus) {
        kr_watcher *watcher = kr_start_watching(&z, corpus);
        kr_run_corpus(&z, corpus, watcher);
        kr_end_watching(watcher);
    }
    c->samples = NULL;
    kr_spare_common_tokens(&z, corpus ? corpus->usage : NULL);
    round_weights(&z);
    z.decoder = kr_require_decoder(c->module, c->options.decoder.context);
    if (corpus && corpus->held_out)
        c->findings.divergence = kr_measure_divergence(&z, corpus);
    if (z.sites.count)
        report(c, corpus);
    kr_arena_clear(&scratch);
}

static bool is_asked_for(const kr_compilation *c)
{
    const char *why;
    return kr_may_compress_decoder(&c->options.quantize) && c->target->quantized &&
           !c->problems.count && kr_find_decoder(c->module, c->options.decoder.context, &why);
}

const kr_pass kr_pass_compress_decoder = {
    .name = "compress-decoder",
    .summary =
        "scales, rotates and rounds a language model's weights to suit the text that it runs on",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_fuse_attention, "a decoder is known by its attention"},
                      {KR_BEFORE, &kr_pass_inline_composites, "it takes attention apart"}),
    .condition = "the model is a decoder, with --quantize dynamic or int4 and no --min-snr",
    .applies = is_asked_for,
    .run = compress_decoder,
    .is_optional = true,
    .is_lossy = true,
};
