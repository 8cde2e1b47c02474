/* What float work costs on a CPU, for rules that choose among equal forms.
 *
 * A rule counts the kernels of each form, and compares. Dynamic sizes count as plausible ones. */
#ifndef KR_PASSES_COST_H
#define KR_PASSES_COST_H

#include "ir/builder.h"

typedef enum kr_processor { KR_AVX512, KR_AVX2, KR_NEON, KR_PROCESSOR_COUNT } kr_processor;

/* Start one as `kr_cost cost = {0};`. Counts may be negative, for work that is saved. */
typedef struct kr_cost {
    double nanoseconds[KR_PROCESSOR_COUNT];
} kr_cost;

/* How many elements a tensor of this shape is likely to have. */
double kr_likely_count(kr_builder *b, kr_shape shape);

/* `rows` times a constant matrix, as in a dense layer or a convolution. */
kr_cost kr_layer_cost(double rows, int64_t inputs, int64_t outputs);

/* Each gives `count` elements. */
kr_cost kr_depthwise_cost(double count, int64_t taps);
kr_cost kr_elementwise_cost(double count);
kr_cost kr_resize_cost(double count);
kr_cost kr_copy_cost(double count);

/* Of a float layer with constant weights, if it had this many outputs. */
kr_cost kr_cost_with_outputs(kr_builder *b, const kr_node *layer, int64_t outputs);

/* A faster form may need more weights. All such forms together may add only so many bytes to a
 * model; a rule adds its own to module->added_bytes. */
bool kr_may_add_bytes(const kr_module *module, double bytes);

/* *total += times * part */
void kr_add_cost(kr_cost *total, double times, kr_cost part);

/* Whether a form is worth taking in place of another: it gains on all processors together, and
 * loses next to nothing on any. */
bool kr_is_cheaper(kr_cost form, kr_cost other);

#endif
