/* A target: a declaration of what it accepts, and a writer that translates only that. */
#ifndef KR_PASSES_TARGET_H
#define KR_PASSES_TARGET_H

#include "ir/builder.h"
#include "ir/encoding.h"
#include "ir/problem.h"
#include "passes/rule.h"

typedef struct kr_op_support {
    kr_dtypes dtypes;       /* that it computes in; none if the target lacks the op */
    int max_rank;           /* of any operand or result; 0 for the target's own limit */
    int max_broadcast_rank; /* a lower limit for when the operands' shapes differ; or 0 */

    /* Why the target cannot take the op in this form, or NULL if it can. The reason completes
     * "LiteRT cannot run this conv: ...". */
    const char *(*check)(kr_builder *b, const kr_node *node);

    bool fuses_clamp; /* it can apply one of the target's activations to its result */

    int max_quantized_rank; /* a lower limit for int8, and for floats that may be quantized; or 0 */
} kr_op_support;

/* What a target asks of a node that is to run as KR_INTEGER. */
typedef struct kr_integer_support {
    kr_dtypes dtypes;      /* of its codes, which all have one; none if it has no such kernel */
    kr_dtypes slow_dtypes; /* in which dequantizing, computing and quantizing again is faster */
    bool keeps_encoding;   /* its float operands and its result must share one */
    bool wants_symmetry;   /* of its second operand: that zero must be the middle code */

    /* If not empty, the result's codes must span just this, with `high` one step past the last.
     * In 16 bits, where every zero is 0, that goes for `high` only. */
    kr_bounds fixed_range;

    /* Why the kernel would go wrong on this form or these encodings, or NULL. There is an encoding
     * for each float operand; that of a layer's weights has their greatest scale. */
    const char *(*check)(kr_builder *b, const kr_node *node, const kr_encoding *operands,
                         kr_encoding result);

    /* Whether this form is fast even in the slow dtypes. May be NULL. */
    bool (*is_fast)(kr_builder *b, const kr_node *node);
} kr_integer_support;

static inline bool kr_is_slow(const kr_integer_support *support, kr_builder *b, const kr_node *node,
                              kr_dtype dtype)
{
    return kr_dtype_in(dtype, support->slow_dtypes) &&
           !(support->is_fast && support->is_fast(b, node));
}

typedef struct kr_quantized_support {
    const kr_integer_support *ops; /* by kr_op */

    /* Whether this layer can run as KR_HYBRID on such weights, which have positive scales and
     * zeros of 0. Their codes are not read. */
    bool (*takes_hybrid)(const kr_node *layer, const kr_coded *weights);

    /* Its dense layers and lookups take blocks as they come, with any scales and zero points. */
    bool decodes_blocks;

    /* A language model's logits must come from one product, which its runtime looks for. */
    bool keeps_logits_whole;

    bool gives_floats;     /* an integer layer need not round its result */
    bool prefers_unsigned; /* so --quantize int8 gives it uint8 */

    /* The greatest code that calibration may give a weight of this layer. May be NULL, for 127. */
    int (*greatest_weight)(const kr_node *layer);

    /* A hybrid pointwise convolution is as fast as a dense layer, which rounds each position apart.
     */
    bool rounds_positions_apart;

    bool lacks_floats;     /* its float ops run only as integer kernels: see --integer-only */
    bool prefers_integers; /* floats are slow, so what follows integers stays in them if it can */
    bool sums_in_floats;   /* even in what the file has as integer kernels */
    bool splits_transposed_groups; /* into filters that have a scale for every output */
} kr_quantized_support;

/* One op of the written model. */
typedef struct kr_written_op {
    const char *name;
    const kr_origin *origin;
    kr_dtype dtype; /* of its first result */
    kr_shape shape;
    const kr_dims *dims; /* that has the shape's symbols */
    bool is_transpose;
    const kr_node *node; /* that it was translated for */
    const char
        *purpose; /* "sizes" or "constants" if it only prepares those for the node; or NULL */
} kr_written_op;

/* One stored constant, which several ops may share. */
typedef struct kr_written_constant {
    const kr_constant *data;
    const kr_origin *origin; /* of the first op that reads it */
    bool is_packed;          /* two elements to a byte */
} kr_written_constant;

typedef struct kr_written {
    KR_LIST(kr_written_op) ops;
    KR_LIST(kr_written_constant) constants;
    int64_t size; /* in bytes */
} kr_written;

/* The axes of a filter that hold its outputs and its inputs. A negative one counts from the end. */
typedef struct kr_filter_axes {
    int out_axis, in_axis;
} kr_filter_axes;

typedef struct kr_target {
    const char *name;                 /* for --to */
    const char *title;                /* for messages */
    const char *extension;            /* NULL for a folder that only --to selects */
    bool (*claims)(const char *path); /* other output paths that select it; may be NULL */

    const kr_op_support *ops; /* by kr_op */

    /* By kr_composite_kind, or NULL: those that it keeps whole. The dtypes are those of the first
     * operand. The first pass spells out any that it objects to, so later ones must not be able to
     * turn a check against a node. */
    const kr_op_support *composites;

    /* One more check on the form of every op, for what the user says of a device. May be NULL. */
    const char *(*veto)(const struct kr_target *target, kr_builder *b, const kr_node *node);

    int max_rank;
    int rank_ceiling;             /* that no tensor may pass, whatever its op allows; or 0 */
    int64_t max_elements;         /* of a tensor that it computes or takes; or 0 */
    const kr_bounds *activations; /* the clamps that it can fuse */
    int activation_count;
    kr_filter_axes filter, depthwise_filter, transposed_filter; /* all 0 if any order will do */
    bool keeps_interface;     /* a source's: see ir/source_interface.h */
    bool has_channels_last;   /* its windows want them there; otherwise they stay where they are */
    bool needs_static_shapes; /* though offsets may still be computed while running */
    bool defaults_to_half;    /* it computes all floats in float16, unless the app forbids that */
    bool mixes_precisions;    /* it may compute in 16 bits, but for the nodes that are precise */
    bool chats; /* its runtime generates text with a decoder, which a pass of its own rebuilds */
    bool takes_bare_ids; /* so that it can do without a tokenizer */

    /* Its files have int64, uint32 and uint64, but its runtime holds them in int32. It keeps the
     * low half of such an input, though a cast reads all of one, and it saturates a constant. */
    bool holds_integers_in_int32;

    /* It rounds as the quantize op does, takes weights with any zeros, and joins ops with the
     * quantize and dequantize around them itself. So a quantized model is left as it comes. */
    bool keeps_quantization;

    /* Whether its runtime can hold a state (ir/state.h); NULL if not. And whether such a variable
     * may start as a computed value, and change its size. */
    bool (*has_variables)(const struct kr_target *target);
    bool resizes_variables;

    const kr_quantized_support *quantized;

    /* Its own lowerings, tried before the shared ones; see passes/legalize/lowering.h. */
    const struct kr_lowering *const *lowerings;
    const struct kr_lowering *const *device_lowerings; /* that a profile may add; for listing */

    /* Its own passes, and the rules that it adds to shared ones. Each list may be NULL. */
    const struct kr_pass *const *passes;
    const kr_rule_group *rules;

    /* Writing. `inspect` runs the first two as well, so all refusals belong there. It has no path.
     * The audit may be NULL; it records each op that the runtime would not take. The last returns
     * the size of what it wrote. */
    struct kr_out_model *(*translate)(const struct kr_target *target, kr_module *module,
                                      const char *path);
    void (*audit)(const struct kr_target *target, const struct kr_out_model *model,
                  kr_problems *problems);
    int64_t (*serialize)(struct kr_out_model *model, const char *path);

    /* Fails unless one file can hold these entries, each of which has been translated and audited.
     * NULL if a file never has more than one. */
    void (*audit_entries)(const struct kr_target *target, struct kr_out_model *first);
} kr_target;

/* In the order in which they are mended. */
typedef enum kr_objection_kind {
    KR_ACCEPTED = 0,
    KR_LACKS_OP = 1,
    KR_LACKS_FORM = 2,
    KR_LACKS_DTYPE = 4,
    KR_LACKS_RANK = 8,
    KR_LACKS_ROOM = 16, /* which nothing mends */
} kr_objection_kind;

typedef struct kr_objection {
    kr_objection_kind kind;
    const char *form; /* for KR_LACKS_FORM, the check's reason */
    int max_rank;     /* for KR_LACKS_RANK */
} kr_objection;

/* The target's first objection to a node. */
kr_objection kr_object(const kr_target *target, kr_builder *b, const kr_node *node);

/* A convolution's attributes with the target's order of filter axes; and the objection to others.
 */
kr_conv_attrs kr_with_filter_order(const kr_target *target, const kr_node *conv);
extern const char kr_wrong_filter_order[];

/* The highest rank at which the target has an op, or this node's, broadcasting aside. */
int kr_rank_limit(const kr_target *target, kr_op op);
int kr_node_rank_limit(const kr_target *target, const kr_module *module, const kr_node *node);

/* The entry among its activations with these bounds, or NULL. */
const kr_bounds *kr_find_activation(const kr_target *target, kr_bounds bounds);

static inline bool kr_target_has(const kr_target *target, kr_op op, kr_dtype dtype)
{
    return kr_dtype_in(dtype, target->ops[op].dtypes);
}

/* Whether it cannot even hold int64, so that no narrower integer may be widened to that. */
static inline bool kr_lacks_int64(const kr_target *target)
{
    return !kr_target_has(target, KR_OP_RESHAPE, KR_I64);
}

static inline bool kr_lacks_floats(const kr_target *target)
{
    return target->quantized && target->quantized->lacks_floats;
}

#endif
