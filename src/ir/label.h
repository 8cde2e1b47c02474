/* Labels: claims that a value is one of the source's tensors, up to rounding or quantization.
 *
 * Replacing a value hands its labels on, so they outlive the nodes. Whatever changes the contents
 * of a value in place must drop them. */
#ifndef KR_IR_LABEL_H
#define KR_IR_LABEL_H

#include "ir/graph.h"

struct kr_label {
    const char *name;
    const kr_origin *origin; /* that computes the tensor; or NULL */
    int index;               /* below module->label_count; tensors are numbered in source order */
    kr_perm perm;            /* the value is the tensor transposed by this */
    const kr_label *next;    /* another claim on the same value */
};

#define KR_FOR_LABELS(each, value)                                                                 \
    for (const kr_label *(each) = (value)->label; each; (each) = (each)->next)

/* Says that the value is the next tensor of the source. */
void kr_add_label(kr_module *module, kr_value *value, const char *name, const kr_origin *origin);

/* Gives the labels of a value to one that equals it, and to what that only rearranges or rounds. */
void kr_hand_on_labels(kr_module *module, const kr_value *old, kr_value *replacement);

/* The one that comes first in the source, or NULL. */
const kr_label *kr_first_label(const kr_value *value);

#endif
