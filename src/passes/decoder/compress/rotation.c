/* A Hadamard rotation spreads a channel's outliers over its neighbours, in the data and in the
 * weights alike. Random signs keep a run of like numbers from piling up in one channel. */
#include <string.h>

#include "eval/tape.h"
#include "ir/build.h"
#include "passes/decoder/compress/compress.h"

/* A power of four, so that the matrix's entries are exact. Widths are multiples of 32. */
static int64_t side_for(int64_t width)
{
    return width % KR_ROTATION == 0 ? KR_ROTATION : KR_ROTATION / 4;
}

static void fill_rotation(float *matrix, int64_t side)
{
    enum { SEED = 7 };
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            matrix[i * side + j] = (__builtin_parityll((uint64_t)(i & j)) ? -1.0F : 1.0F) *
                                   kr_seeded_sign(SEED, i) * kr_seeded_sign(SEED, j) /
                                   sqrtf((float)side);
}

kr_value *kr_rotate_channels(kr_builder *b, kr_value *x)
{
    int64_t width = kr_size(x, -1), side = side_for(width);
    float *elements = KR_NEW(b->arena, float, side *side);
    fill_rotation(elements, side);
    kr_value *matrix = kr_constant_value(
        b, kr_constant_view(b->arena, KR_F32, KR_SHAPE(side, side), elements, NULL));
    kr_value *runs = kr_split_axis(b, x, kr_rank(x) - 1, KR_SHAPE(width / side, side));
    return kr_reshape(b, kr_dense(b, runs, matrix, NULL), x->shape);
}

void kr_rotate_elements(kr_context *ctx, float *elements, int64_t count, int64_t width)
{
    enum { RUNS_AT_ONCE = 128 };
    float rotation[KR_ROTATION * KR_ROTATION], copy[RUNS_AT_ONCE * KR_ROTATION];
    int64_t side = side_for(width), total = count / side;
    fill_rotation(rotation, side);
    for (int64_t first = 0; first < total; first += RUNS_AT_ONCE) {
        int64_t runs = kr_min64(RUNS_AT_ONCE, total - first);
        memcpy(copy, elements + first * side, (size_t)(runs * side) * sizeof(float));
        kr_multiply(ctx, (kr_matrix){elements + first * side, runs, side, side},
                    (kr_matrix){copy, runs, side, side}, (kr_matrix){rotation, side, side, side},
                    false);
    }
}
