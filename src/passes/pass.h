/* Passes, which declare when they run, and the driver that runs them. */
#ifndef KR_PASSES_PASS_H
#define KR_PASSES_PASS_H

#include "eval/samples.h"
#include "ir/problem.h"
#include "passes/decoder/options.h"
#include "passes/interface/options.h"
#include "passes/quantize/options.h"
#include "passes/target.h"

typedef struct kr_pass kr_pass;
typedef KR_LIST(const kr_pass *) kr_passes;

typedef struct kr_pass_options {
    bool all_channels_last; /* every input and output of rank 3 or more */
    kr_names channels_last;
    kr_interface_options interface;
    double argmax_ratio;        /* 0 to leave arg_max exact */
    int max_rank;               /* of any tensor, which the target is narrowed to; or 0 */
    bool single_axis_tiles;     /* and none of rank 3 */
    bool assumes_float32;       /* the app forbids the device to compute in 16 bits */
    kr_passes skipped, printed; /* the graph is reported after those printed */
    kr_names skipped_rules;
    bool timed, counts_rules;
    bool counted;  /* each pass's record has the op counts */
    kr_passes own; /* that the program has added, each with the one that it must precede */
    bool verify;   /* after each pass */
    kr_quantize_options quantize;
    kr_decoder_options decoder;
} kr_pass_options;

/* Told, on the caller's thread, how far a long step has come. `tell` may be NULL. */
typedef struct kr_progress {
    void (*tell)(void *argument, const char *step, int done, int total);
    void *argument;
} kr_progress;

typedef struct kr_rule_count {
    const char *name;
    int count;
} kr_rule_count;

typedef struct kr_pass_record {
    const kr_pass *pass;
    double milliseconds;
    const int *before, *after; /* how many nodes there are, by kr_op; or NULL */
} kr_pass_record;

/* Of a quantized model's output, on the calibration data. */
typedef struct kr_accuracy {
    bool is_real;
    double figure; /* in decibels if so, else the share of equal elements; NaN if unknown */
} kr_accuracy;

/* Kullback-Leibler, of a compressed decoder's predictions from the float model's. */
typedef struct kr_divergence {
    double nats;    /* for each token */
    int64_t tokens; /* 0 if it was not measured */
} kr_divergence;

/* What the passes have to tell, for reports that are not lines of text. */
typedef struct kr_findings {
    KR_LIST(kr_pass_record) passes;
    KR_LIST(kr_accuracy) accuracy; /* for each output, if it was measured */
    const char **why_float;        /* by origin, if the model is quantized */
    kr_divergence divergence;
} kr_findings;

typedef struct kr_compilation {
    kr_module *module; /* the first entry; but while a pass runs, each in turn */
    const kr_target *target;
    kr_pass_options options;
    kr_problems problems; /* the passes go on after one, so as to find the others */

    const kr_pass *pass;                      /* that is running */
    kr_passes finished;                       /* those that have run */
    kr_samples *samples;                      /* for calibration; or NULL */
    const struct kr_cache_peaks *cache_peaks; /* by layer, of a decoder that has run; or NULL */
    kr_progress progress;
    kr_text *report; /* for what a pass has to tell, in whole lines */
    kr_findings findings;
    struct kr_out_model *translation; /* once the passes have left no problems */
    KR_LIST(kr_rule_count) applied;   /* by the pass that is running, if rules are counted */
} kr_compilation;

typedef enum kr_phase {
    KR_FRONT,  /* settles what the model is to compute */
    KR_MIDDLE, /* chooses how */
    KR_BACK,   /* fits it to the target */
} kr_phase;

typedef struct kr_order {
    enum { KR_BEFORE, KR_AFTER } relation;
    const kr_pass *other; /* NULL ends a list */
    const char *reason;
} kr_order;

#define KR_ORDER(...) ((const kr_order[]){__VA_ARGS__, {0}})

struct kr_pass {
    const char *name, *summary;
    const kr_target *target; /* whose own it is; or NULL */
    kr_phase phase;

    /* For a target's or a program's pass, the first is KR_BEFORE, and it runs just before that. */
    const kr_order *order;

    const char *condition; /* says in words what `applies` tests; without them it always runs */
    bool (*applies)(const kr_compilation *c);

    void (*run)(kr_compilation *c);
    const kr_rule_group *rules; /* that `run` applies; may be NULL */

    /* It edits the graph behind the rewriter's back, so dead nodes must be removed afterwards and
     * the others folded again. Types never need inferring anew: a replacement keeps its type. */
    bool needs_cleanup;

    bool is_optional; /* it serves only speed, so a user may skip it */
    bool is_lossy;    /* it quantizes, so results change by more than rounding */
};

/* Orders passes by phase and then by their constraints; the given order breaks ties. Fails, with
 * the reasons, if they contradict each other. */
kr_passes kr_order_passes(kr_context *ctx, const kr_pass *const *written, int count);

/* The shared passes and those that targets and programs add, in order. */
kr_passes kr_pipeline(kr_context *ctx, kr_passes added);

/* Those among them that change what the model computes, at the user's wish. They need no target. */
kr_passes kr_surgery_pipeline(kr_context *ctx);

static inline bool kr_is_for_chat(const kr_compilation *c)
{
    return c->target->chats;
}

kr_rounding kr_foresee_rounding(const kr_compilation *c);

/* A rule's name as users spell it. */
const char *kr_rule_name(kr_arena *arena, const char *function);
void kr_count_rule(kr_compilation *c, const char *function);

bool kr_is_among(const kr_pass *pass, kr_passes passes);
void kr_run_passes(kr_compilation *c, kr_passes passes);
void kr_print_pass(kr_text *text, const kr_pass *pass);

extern const kr_pass kr_pass_fuse_attention;
extern const kr_pass kr_pass_inline_composites; /* without a target, it spells out all of them */
extern const kr_pass kr_pass_unroll_loops, kr_pass_nest_loops, kr_pass_fuse_argmax,
    kr_pass_preprocess;
extern const kr_pass kr_pass_compress_decoder;
extern const kr_pass kr_pass_note_ranges, kr_pass_carry_states, kr_pass_fit_integers;
extern const kr_pass kr_pass_tie_lookups, kr_pass_keep_halves, kr_pass_make_layers,
    kr_pass_look_up_codes;

extern const kr_pass kr_pass_bound_masks, kr_pass_half_sums, kr_pass_half_ranges,
    kr_pass_mark_precise;

extern const kr_pass kr_pass_channels_last, kr_pass_split_doubles, kr_pass_widen_floats,
    kr_pass_simplify, kr_pass_keep_codes, kr_pass_centre_weights, kr_pass_join_quantized,
    kr_pass_settle_sizes, kr_pass_require_static_shapes, kr_pass_wrap_tiles, kr_pass_split_tiles,
    kr_pass_lower_tiles, kr_pass_decompose, kr_pass_keep_infinities, kr_pass_assign_layout,
    kr_pass_legalize, kr_pass_fill_empty_tensors, kr_pass_fuse_activations, kr_pass_quantize,
    kr_pass_stage_sums, kr_pass_fuse_composites, kr_pass_check_target;

#endif
