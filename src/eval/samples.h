/* Calibration data: the same number of samples for each input of a model, read one at a time. */
#ifndef KR_EVAL_SAMPLES_H
#define KR_EVAL_SAMPLES_H

#include "ir/graph.h"

typedef struct kr_samples kr_samples;

int kr_sample_count(const kr_samples *samples); /* at least 1 */

/* A value for each input, of its dtype and shape. Any thread may call this, with its own arena,
 * whose context gets any failure. The memory taken goes back when that arena is cleared. */
const kr_constant **kr_load_sample(kr_arena *arena, const kr_samples *samples, int index);

/* From now on, gives this input transposed: the model's interface has changed. */
void kr_turn_samples(kr_samples *samples, int input, kr_perm perm);

#endif
