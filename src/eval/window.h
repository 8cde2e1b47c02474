/* The geometry that convolution and pooling share.
 *
 * A window is placed at each of the *positions* (the output; for conv_transpose, the input), and
 * each of its *taps* then falls on one of the *samples* or on padding. Going tap by tap turns
 * every windowed op into loops over strided boxes, with no test for padding inside them. */
#ifndef KR_EVAL_WINDOW_H
#define KR_EVAL_WINDOW_H

#include "eval/kernel.h"

typedef struct kr_box {
    kr_shape first, extents;
} kr_box;

/* The positions at which a tap misses the padding, and its sample at the first of them. */
typedef struct kr_tap {
    kr_box positions;
    kr_shape first_sample;
} kr_tap;

kr_box kr_whole_box(kr_shape shape);
int64_t kr_tap_count(kr_context *ctx, const kr_window *window, int rank);

/* Taps are numbered in row-major order. The batch and channel axes are as in `positions`. */
kr_tap kr_find_tap(const kr_window *window, int64_t index, kr_box positions, kr_shape samples);

/* How far a tap moves among the samples from one position to the next. */
kr_strides kr_sample_steps(const kr_window *window, kr_shape samples);

/* A short cut in float32 for a pool, and for a conv or conv_transpose with one filter for each
 * channel. Returns false for any other. */
bool kr_slide_depthwise(const kr_call *call);

#endif
