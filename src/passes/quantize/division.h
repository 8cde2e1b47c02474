/* Dividing the channels of a float tensor by factors, in the place where that costs least. */
#ifndef KR_PASSES_QUANTIZE_DIVISION_H
#define KR_PASSES_QUANTIZE_DIVISION_H

#include "passes/quantize/calibration.h"

typedef struct kr_equalizer {
    kr_calibration *cal;
    kr_builder *b;
    bool *is_rescaled; /* by node id: a layer whose outputs have been divided */
} kr_equalizer;

/* A division on its way up the graph. It goes twice: to see what it would cost, evening out the
 * factors where only one number is allowed, and then to do it. */
typedef struct kr_division {
    kr_equalizer *e;
    int axis;
    bool edits;
    bool costs; /* a multiplication at run time */
} kr_division;

/* Divides x as these layers read it. Multiplying their weights back is left to the caller. */
void kr_divide_for_layers(kr_division *d, kr_nodes layers, kr_value *x, double *factors);

/* Divides a layer's outputs, and multiplies them back after it. */
void kr_divide_result(kr_equalizer *e, kr_node *layer, const double *factors);

/* Multiplies one operand along an axis, by the factors or by their reciprocals. */
void kr_scale_operand(kr_builder *b, kr_node *node, int index, int axis, int64_t count,
                      const double *factors, bool divides);

/* Whether it is an integer layer whose weights may be changed. */
bool kr_has_free_weights(const kr_equalizer *e, const kr_node *node);

/* Whether clamping, if any, commutes with a positive factor. */
bool kr_is_homogeneous(const kr_bounds *clamp);

#endif
