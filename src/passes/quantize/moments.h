/* The mean and the covariance of what a layer multiplies by each row of its weights.
 *
 * For a convolution that is a patch of one group's channels, with the taps of each channel side by
 * side; for a transposed one, a single position. Covariances are kept only within blocks of
 * columns, so that memory and time grow with the weights, and not with the square of their width.
 */
#ifndef KR_PASSES_QUANTIZE_MOMENTS_H
#define KR_PASSES_QUANTIZE_MOMENTS_H

#include "ir/graph.h"

typedef struct kr_moments {
    const kr_node *layer;
    int64_t groups, taps, width; /* the last is of one group */
    int64_t block;               /* the most columns in one; 0 if only the mean is kept */
    int64_t wanted, count;       /* rows */

    /* By group and column. The sums are of differences from the first rows' mean, or a large mean
     * would swamp the covariance. */
    float *origin;
    double *sums;
    float *products; /* a row of `block` for each, with the columns of its own block */
} kr_moments;

/* As [groups, count, width]. */
typedef struct kr_rows {
    int64_t count;
    float *elements;
} kr_rows;

kr_moments *kr_moments_new(kr_arena *arena, const kr_node *layer, bool keeps_covariance);

/* At most so many of the rows that the layer's data gives. Any thread may call this. */
kr_rows kr_pick_rows(kr_arena *arena, const kr_moments *m, kr_shape shape, const float *data,
                     int64_t most, uint64_t seed);

/* It changes the rows. */
void kr_add_rows(kr_context *ctx, kr_moments *m, kr_rows rows);

/* Columns are counted through all the groups. */
static inline double kr_column_mean(const kr_moments *m, int64_t column)
{
    return m->origin[column] + m->sums[column] / (double)m->count;
}

/* Of the columns `first + i` and `first + j`, where a block begins at `first`. */
static inline double kr_covariance(const kr_moments *m, int64_t first, int64_t i, int64_t j)
{
    double count = (double)m->count;
    return (m->products[(first + i) * m->block + j] -
            m->sums[first + i] * m->sums[first + j] / count) /
           count;
}

#endif
