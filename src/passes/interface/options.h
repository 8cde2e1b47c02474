/* How the user wants to feed the model and read it. All zeros changes nothing. */
#ifndef KR_PASSES_INTERFACE_OPTIONS_H
#define KR_PASSES_INTERFACE_OPTIONS_H

#include "eval/samples.h"

/* A layout has a lower-case letter or '?' for each axis, and at most one '*' for any number. */
typedef struct kr_layout_option {
    const char *name; /* NULL for the only input */
    const char *from; /* the source model's */
    const char *to;   /* with the same letters; NULL if `from` is only a label */
} kr_layout_option;

typedef struct kr_type_option {
    const char *input; /* NULL if the user named none */
    kr_dtype dtype;
} kr_type_option;

typedef struct kr_range_option {
    const char *name; /* of an input or an output */
    kr_bounds bounds;
} kr_range_option;

typedef struct kr_interface_options {
    KR_LIST(kr_range_option) ranges;
    KR_LIST(kr_layout_option) layouts;
    KR_LIST(kr_type_option) types;
    bool keeps_types; /* even those that the target's apps cannot use */
    kr_channel_options means, scales;
    bool reverses_all; /* each input that is known to have three channels */
    kr_names reversed;
} kr_interface_options;

/* What is to be done to each input of the module as imported. Fails if the options do not fit. */
const kr_preprocessing *kr_plan_preprocessing(kr_module *module,
                                              const kr_interface_options *options);

#endif
