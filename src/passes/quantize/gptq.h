/* Rounding a matrix so that its products change least, not each weight.
 *
 * The columns are rounded in turn, and each makes up for the errors so far, as far as its data
 * moves with theirs. That is GPTQ, in the form that needs one factorization and no inverse. */
#ifndef KR_PASSES_QUANTIZE_GPTQ_H
#define KR_PASSES_QUANTIZE_GPTQ_H

#include "ir/dim.h"

typedef struct kr_ranked {
    int64_t index;
    double variance;
} kr_ranked;

/* The order in which to round: by falling variance, and then by index. */
void kr_sort_ranked(kr_ranked *items, int64_t count);

/* Factors a symmetric matrix as L' D L, where L has a unit diagonal. It reads the lower triangle,
 * and leaves L below the diagonal and D on it. No pivot is taken to be less than `least`. */
void kr_factor_covariance(kr_context *ctx, float *h, int64_t side, float least);

enum { KR_TILE = 32 }; /* rows that are rounded side by side */
typedef float kr_tile_column[KR_TILE];

/* Some columns of some rows, with the square of the factored covariance that belongs to them. */
typedef struct kr_tile_rounding {
    const float *factors;
    int64_t side, pitch;
    kr_range range;
    kr_tile_column *weights, *steps;
    bool has_one_step; /* for all columns of a row */

    kr_tile_column *codes;
    kr_tile_column *errors; /* what each weight exceeds its rounding by */
    kr_tile_column losses;  /* the mean square that they add to each row's product */
} kr_tile_rounding;

void kr_round_tile(kr_tile_rounding *r);

#endif
