/* For a writer whose runtime rounds in its own way, where that is more than noise. */
#ifndef KR_TARGETS_COMMON_STEPS_H
#define KR_TARGETS_COMMON_STEPS_H

#include "ir/graph.h"

/* Whether the last digit of a float may decide a whole number or a truth soon after. */
bool kr_meets_step(const kr_value *value);

#endif
