/* Planning a calibrated graph, in three steps: which nodes are integer (selection.c), the range
 * that each tensor needs (ranges.c), and the encodings that the kernels allow (encodings.c, with
 * layers.c). */
#ifndef KR_PASSES_QUANTIZE_CALIBRATION_H
#define KR_PASSES_QUANTIZE_CALIBRATION_H

#include "passes/quantize/plan.h"
#include "passes/quantize/statistics.h"

/* From the most exact to the least. */
typedef enum kr_precision {
    KR_IN_FLOAT,
    KR_CODED_WEIGHTS, /* that are decoded for a float kernel */
    KR_DYNAMIC,       /* see KR_HYBRID */
    KR_IN_16_BITS,
    KR_IN_8_BITS,
} kr_precision;

static inline bool kr_is_integer(kr_precision precision)
{
    return precision >= KR_IN_16_BITS;
}

static inline kr_dtype kr_codes_in(kr_precision precision)
{
    return precision == KR_IN_8_BITS ? KR_I8 : precision == KR_IN_16_BITS ? KR_I16 : KR_F32;
}

typedef struct kr_node_choice {
    bool is_weighted;   /* a layer, or another product with a constant: where integers pay */
    const char *barred; /* why it must stay float */
    kr_precision precision;
    const char *why_float;
    const kr_node *source; /* in the float graph: itself, or the node for which it was added */

    /* Of its codes; float32 if it has none. A node of integer precision has none where converting
     * is faster than its kernel, and the interface may have some. */
    kr_dtype dtype;
} kr_node_choice;

typedef struct kr_tensor_choice {
    kr_bounds relevant; /* clipping it to these bounds makes no difference to its users */
    kr_bounds range;    /* that its codes should cover */
    bool feeds_layer;   /* directly or through other ops */
    bool is_adopted;    /* it has taken the range in which a user reads it */
} kr_tensor_choice;

typedef struct kr_calibration {
    kr_plan plan;
    kr_arena *arena;
    const kr_quantize_options *options;
    int node_count, value_count; /* when the plan was made */
    kr_statistics **statistics;  /* by value id, for all that are float32 */
    kr_node_choice *nodes;       /* by node id */
    kr_tensor_choice *tensors;   /* by value id */
} kr_calibration;

static inline bool kr_is_wide(kr_dtype dtype)
{
    return dtype == KR_I16;
}

/* With blank tables. */
kr_calibration kr_calibration_for(kr_plan plan, kr_arena *arena);

/* Sets each node's precision, or else its reason to be float, and settles it. */
void kr_select_integer_nodes(kr_calibration *cal);

/* Given a node's precision, sets its dtype, and its step's arithmetic. */
void kr_settle_step(kr_calibration *cal, kr_step *step);

/* Sets each tensor's feeds_layer. */
void kr_find_paths_to_layers(kr_calibration *cal);

/* The dtypes in which the node has an integer kernel, or decomposes into ops that do. */
kr_dtypes kr_integer_dtypes(const kr_calibration *cal, const kr_node *node);

/* Where floats are to be avoided, a hard-swish can become a product with a gate. It must, if the
 * target's own kernel is slow or missing. */
bool kr_can_spell_hard_swish(const kr_calibration *cal);
bool kr_must_spell_hard_swish(const kr_calibration *cal, kr_precision precision);

/* Whether an integer node rounds its result itself, whoever reads it. */
bool kr_rounds_result(const kr_calibration *cal, const kr_node *node);

/* The precision of a multiplication by channel, between nodes of these precisions. */
kr_precision kr_rescaling_precision(const kr_calibration *cal, kr_precision a, kr_precision b);

/* Sets each tensor's `relevant` and `range`. */
void kr_choose_ranges(kr_calibration *cal);

/* Its relevant range, narrowed to what its producer can give. */
kr_bounds kr_limits_of(const kr_calibration *cal, const kr_value *value);

/* None if the range is not finite. */
kr_encoding kr_encoding_for(kr_dtype dtype, kr_bounds range, bool symmetric);

/* Fills in the steps, and bars the nodes that no kernel can take. */
void kr_assign_encodings(kr_calibration *cal);

/* Codes the bias of a layer whose weights are coded, and whose data and result have encodings. */
bool kr_code_layer(kr_calibration *cal, kr_step *step);

/* Fails if --io-type would round an input that sizes depend on. */
void kr_require_roundable_inputs(const kr_compilation *c);

/* Gives the model the interface that --io-type asks for. The plan is stale afterwards. */
void kr_expose_codes(kr_calibration *cal);

#endif
