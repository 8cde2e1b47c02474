/* Planning a calibrated graph, in three steps: which nodes are integer (selection.c), the range
 * that each tensor needs (ranges.c), and the encodings that the kernels allow (encodings.c, with
 * layers.c). */
#ifndef KR_PASSES_QUANTIZE_CALIBRATION_H
#define KR_PASSES_QUANTIZE_CALIBRATION_H

#include "passes/quantize/plan.h"
#include "passes/quantize/trial.h"

typedef struct kr_node_choice {
    bool is_weighted;   /* a layer, or another product with a constant: where integers pay */
    const char *barred; /* why it must stay float */
    bool is_promoted;   /* to float or 16 bits, for the sake of --min-snr */
    kr_dtype dtype;     /* of its codes; float32 if it has none */

    const double *bias;          /* of a layer, corrected for the rounding of its weights */
    double energy, weight_noise; /* per output: its squared weights, and the error they add */
    const kr_constant *table;    /* of a gather that stays float, coded */
} kr_node_choice;

typedef struct kr_tensor_choice {
    kr_bounds care;   /* its users treat all beyond as they do these bounds */
    kr_bounds range;  /* that its codes should cover */
    bool feeds_layer; /* however far on */
    bool is_adopted;  /* the range is a user's */

    const float *scales; /* of weights, with the constant that they give */
    int scale_axis;
    const kr_constant *coded;
} kr_tensor_choice;

typedef struct kr_calibration {
    kr_plan plan;
    kr_arena *arena;
    const kr_quantize_options *options;
    int node_count;             /* when the plan was made */
    kr_statistics **statistics; /* by value id, for all that are float32 */
    kr_node_choice *nodes;      /* by node id */
    kr_tensor_choice *tensors;  /* by value id */
} kr_calibration;

static inline bool kr_is_wide(kr_dtype dtype)
{
    return dtype == KR_I16;
}

/* Edits the float graph, given statistics by channel and the selection. The plan is then spent. */
void kr_equalize(kr_calibration *cal);

/* Takes the three steps, and applies the plan. */
void kr_plan_integers(kr_calibration *cal);

/* Sets each node's dtype, or else its reason to be float. */
void kr_select_integer_nodes(kr_calibration *cal);

/* Sets each tensor's care and range. */
void kr_choose_ranges(kr_calibration *cal);

/* Fills in the steps. Returns false if it had to bar some nodes: then plan again. */
bool kr_assign_encodings(kr_calibration *cal);

/* Codes the weights and the bias of a layer whose data and result have their encodings. */
bool kr_code_layer(kr_calibration *cal, kr_step *step);

/* Fails if --io-type would round an input that sizes depend on. */
void kr_require_roundable_inputs(const kr_compilation *c);

/* Gives the model the interface that --io-type asks for. The plan is then spent. */
void kr_expose_codes(kr_calibration *cal);

/* A guess at the noise that an integer layer adds, as a share of its result's power. */
double kr_estimate_noise(const kr_calibration *cal, const kr_step *step);

/* The mean squared error of storing a tensor so, and its mean square. */
double kr_rounding_error(const kr_calibration *cal, const kr_value *value, kr_encoding encoding);
double kr_mean_square(const kr_statistics *statistics);

static inline kr_bounds kr_confine(kr_bounds bounds, kr_bounds limits)
{
    return (kr_bounds){fmin(fmax(bounds.low, limits.low), limits.high),
                       fmin(fmax(bounds.high, limits.low), limits.high)};
}

#endif
