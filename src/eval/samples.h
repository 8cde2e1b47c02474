/* Calibration data: the same number of samples for each input of a model, read one at a time. */
#ifndef KR_EVAL_SAMPLES_H
#define KR_EVAL_SAMPLES_H

#include "ir/graph.h"

enum { KR_MAX_CHANNELS = 4 };

/* One number for all channels, or one for each. */
typedef struct kr_channel_option {
    const char *input; /* NULL if the user named none */
    int count;
    const double *values;
    int axis; /* of the channels, counting back from -1; or 0 if the user did not say */
} kr_channel_option;

typedef KR_LIST(kr_channel_option) kr_channel_options;

static inline double kr_number_for(const kr_channel_option *option, int64_t channel,
                                   double otherwise)
{
    return option ? option->values[channel % option->count] : otherwise;
}

/* What a converted model does, in this order, to what it is fed before the source model gets it. */
typedef struct kr_preprocessing {
    kr_dtype dtype; /* that it is fed */
    bool reverses;
    const kr_channel_option *mean, *scale; /* or NULL */
    int channel_axis;                      /* -1 if that is not known */
} kr_preprocessing;

typedef struct kr_sample_options {
    kr_names data; /* NAME=PATH or PATH: only the model can tell which */
    kr_channel_options means, scales;
    kr_names channels_last;                /* the inputs whose data has axis 1 moved to the end */
    const kr_preprocessing *preprocessing; /* for each input; or NULL */
} kr_sample_options;

typedef struct kr_samples kr_samples;

/* Finds the files, and checks the arrays' shapes against the module's present interface. */
kr_samples *kr_open_samples(const kr_module *module, const kr_sample_options *options);

int kr_sample_count(const kr_samples *samples); /* at least 1 */

/* A value for each input, of its dtype and shape. Any thread may call this, with its own arena,
 * whose context gets any failure. The memory taken goes back when that arena is cleared. */
const kr_constant **kr_load_sample(kr_arena *arena, const kr_samples *samples, int index);

/* A required state (ir/state.h) needs no data. Its values are NULL, but in a copy of the samples
 * that borrows them: by sample, and then by input. */
bool kr_is_carried(const kr_samples *samples, int input);
kr_samples *kr_samples_with_states(kr_arena *arena, const kr_samples *samples,
                                   const kr_constant **const *states);

/* From now on, gives this input transposed: the model's interface has changed. */
void kr_turn_samples(kr_samples *samples, int input, kr_perm perm);

/* Whether `path` is one of the files, by any name or link. */
bool kr_is_sample_file(const kr_samples *samples, const char *path);

#endif
