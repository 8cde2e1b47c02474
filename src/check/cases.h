/* The inputs on which modules are compared. */
#ifndef KR_CHECK_CASES_H
#define KR_CHECK_CASES_H

#include "eval/samples.h"

typedef struct kr_case {
    const kr_constant *const *inputs, *const *outputs;
} kr_case;

typedef struct kr_cases {
    KR_LIST(kr_case) list;
    const char *text; /* such as "2 seeded inputs" */
    bool are_fed;
    int64_t nan_count; /* in all their outputs */
} kr_cases;

/* ---- cases.c ---- */

/* Inputs that the module accepts, with its outputs: the feeds, which are by input and may be NULL
 * each; or without any, some of the samples, if there are any; and else seeded ones. Fails if it
 * takes none or gives only NaN, and gives notice of what they leave untested. */
kr_cases kr_choose_cases(kr_module *module, const kr_constant *const *feeds,
                         const kr_samples *samples);

/* ---- sizes.c ---- */

enum { KR_SIZE_CHOICES = 22 };

/* One choice of values for the interface's symbols, which agrees with the feeds. NULL if it
 * would make an input too large. */
kr_dim_values *kr_choose_sizes(kr_arena *arena, const kr_module *module,
                               const kr_constant *const *feeds, int choice);

/* ---- seeded.c ---- */

/* The range of seeded data. More models accept each than the one before, but it tests less. */
typedef enum kr_style {
    KR_NEGATIVE_INDICES,
    KR_WIDE,
    KR_POSITIVE,
    KR_ONES,
    KR_LARGE_REALS, /* and integers that are all 0 */
    KR_STYLE_COUNT
} kr_style;

/* Data for an input, which keeps to what the graph's uses of it allow. */
const kr_constant *kr_seeded_input(kr_arena *arena, const kr_module *module, const kr_value *input,
                                   kr_dim_values *sizes, kr_style style, int draw);

/* Whether it is an integer that the graph takes for an index, a bound or a size. */
bool kr_is_index(const kr_value *input, kr_dim_values *sizes);

#endif
