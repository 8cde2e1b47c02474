/* Lazy constants that quantize and dequantize. */
#include "base/vector.h"
#include "ir/encoding.h"

enum { SOURCE, SCALES, ZEROS, PART_COUNT };

static bool has_blocks(const kr_constant *scales, kr_shape shape)
{
    int last = shape.rank - 1;
    return last >= 0 && scales->shape.dims[last] != 1 &&
           scales->shape.dims[last] != shape.dims[last];
}

bool kr_has_blocks(const kr_coded *coded)
{
    return has_blocks(coded->scales, coded->codes->shape);
}

/* The last axis as so many blocks, unless it has size 1. */
static kr_shape in_blocks(kr_context *ctx, kr_shape shape, kr_dim blocks)
{
    kr_dim size = shape.dims[shape.rank - 1];
    blocks = size == 1 ? 1 : blocks;
    return kr_shape_insert(ctx, kr_shape_with(shape, shape.rank - 1, blocks), shape.rank,
                           size / blocks);
}

/* One scale or zero for each element. */
static const kr_constant *spread(kr_arena *arena, const kr_constant *c, kr_shape shape)
{
    if (!has_blocks(c, shape))
        return kr_constant_broadcast(arena, c, shape);
    kr_dim blocks = c->shape.dims[shape.rank - 1];
    c = kr_constant_reshape(arena, c, in_blocks(arena->ctx, c->shape, blocks));
    c = kr_constant_broadcast(arena, c, in_blocks(arena->ctx, shape, blocks));
    return kr_constant_reshape(arena, c, shape);
}

/* Undoes spread, as far as the rearrangements since have left that possible. */
static const kr_constant *collapse(kr_arena *arena, const kr_constant *c)
{
    int last = c->shape.rank - 1;
    const kr_constant *view = c->kind == KR_CONSTANT_RESHAPED ? c->parts[0] : c;
    bool is_blocked =
        view != c && last >= 0 && view->shape.rank == last + 2 && view->strides[last + 1] == 0 &&
        kr_shape_equal(kr_shape_between(view->shape, 0, last), kr_shape_between(c->shape, 0, last));
    if (view->kind != KR_CONSTANT_VIEW || (view != c && !is_blocked) || kr_shape_is_empty(c->shape))
        return c;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] == 0)
            view = kr_constant_slice(arena, view, axis, 0, 1, 1);
    return kr_constant_reshape(arena, view, kr_shape_between(view->shape, 0, last + 1));
}

static const kr_constant *code(kr_arena *arena, kr_constant_kind kind, kr_dtype dtype,
                               const kr_constant *source, kr_coded coded)
{
    const kr_constant *parts[PART_COUNT] = {source};
    if (coded.scales) {
        parts[SCALES] = spread(arena, coded.scales, source->shape);
        parts[ZEROS] = spread(arena, coded.zeros, source->shape);
    }
    kr_constant draft = {kind,
                         dtype,
                         source->shape,
                         .part_count = coded.scales ? PART_COUNT : 1,
                         .codes = coded.range,
                         .allows_hybrid = coded.allows_hybrid};
    return kr_constant_combine(arena, draft, parts);
}

const kr_constant *kr_constant_decode(kr_arena *arena, kr_coded coded)
{
    return code(arena, KR_CONSTANT_DECODED, KR_F32, coded.codes, coded);
}

const kr_constant *kr_constant_encode(kr_arena *arena, const kr_constant *reals, kr_dtype dtype,
                                      kr_coded coded)
{
    kr_shape shape = reals->shape;
    if (has_blocks(coded.scales, shape)) { /* with an axis for them, any tile stays lazy */
        kr_dim blocks = coded.scales->shape.dims[shape.rank - 1];
        const kr_constant **parts[] = {&reals, &coded.scales, &coded.zeros};
        for (int i = 0; i < PART_COUNT; i++)
            *parts[i] = kr_constant_reshape(arena, *parts[i],
                                            in_blocks(arena->ctx, (*parts[i])->shape, blocks));
    }
    return kr_constant_reshape(arena, code(arena, KR_CONSTANT_ENCODED, dtype, reals, coded), shape);
}

bool kr_constant_coded(kr_arena *arena, const kr_constant *c, kr_coded *coded)
{
    if (!c || c->kind != KR_CONSTANT_DECODED)
        return false;
    *coded = (kr_coded){c->parts[SOURCE], c->codes, .allows_hybrid = c->allows_hybrid};
    if (c->part_count == PART_COUNT) {
        coded->scales = collapse(arena, c->parts[SCALES]);
        coded->zeros = collapse(arena, c->parts[ZEROS]);
    }
    return true;
}

const kr_constant *kr_constant_steps(const kr_constant *c)
{
    return c->parts[SCALES];
}

const kr_constant *kr_constant_halves(const kr_constant *c)
{
    while (c->kind == KR_CONSTANT_SCALED)
        c = c->parts[0];
    return c->kind == KR_CONSTANT_DECODED && c->part_count < PART_COUNT ? c : NULL;
}

const kr_constant *kr_constant_before_cast(const kr_constant *c)
{
    c = c->kind == KR_CONSTANT_RESHAPED ? c->parts[0] : c;
    bool matches = c->kind == KR_CONSTANT_CAST &&
                   (c->parts[0]->kind == KR_CONSTANT_DECODED || kr_constant_halves(c->parts[0]));
    return matches ? c->parts[0] : NULL;
}

static const kr_constant *filled(kr_arena *arena, int rank, float number)
{
    const float *kept = KR_COPY(arena, float, &number, 1);
    return kr_constant_view(arena, KR_F32, kr_shape_filled(rank, 1), kept, NULL);
}

kr_coded kr_shift_codes(kr_arena *arena, kr_coded coded, kr_dtype dtype, int64_t shift)
{
    int rank = coded.codes->shape.rank;
    coded.range = (kr_range){coded.range.low + shift, coded.range.high + shift};
    kr_coded up = {NULL, coded.range, filled(arena, rank, 1), filled(arena, rank, (float)shift)};
    coded.codes =
        kr_constant_encode(arena, kr_constant_cast(arena, coded.codes, KR_F32), dtype, up);
    coded.zeros = kr_constant_decode(
        arena, (kr_coded){coded.zeros, .scales = up.scales, filled(arena, rank, (float)-shift)});
    coded.zeros = kr_constant_dense(arena, coded.zeros);
    return coded;
}

const kr_constant *kr_constant_within(kr_arena *arena, const kr_constant *c, kr_range range)
{
    kr_constant *noted = KR_COPY(arena, kr_constant, c, 1);
    noted->codes = range;
    return noted;
}

bool kr_constant_is_exact_in(kr_arena *arena, const kr_constant *reals, kr_dtype dtype)
{
    const kr_constant *rounded = kr_constant_cast(arena, reals, dtype);
    return kr_constant_equal(arena->ctx, reals, kr_constant_cast(arena, rounded, KR_F32));
}

/* ---- Reading ---- */

/* The runs of elements, in row-major order, that share a scale and a zero. */
typedef struct runs {
    const kr_constant *scales, *zeros;
    kr_walk rows;
    int64_t within; /* the current row */
    int64_t first, count;
    float scale, zero;
} runs;

static runs runs_of(kr_arena *arena, const kr_constant *c)
{
    const kr_constant *scales = c->parts[SCALES], *zeros = c->parts[ZEROS];
    if (scales->kind == KR_CONSTANT_RESHAPED) /* blocks, which are walked in their own shape */
        scales = scales->parts[0];
    zeros = kr_constant_reshape(arena, zeros, scales->shape);
    runs r = {scales->kind == KR_CONSTANT_VIEW ? scales : kr_constant_dense(arena, scales),
              zeros->kind == KR_CONSTANT_VIEW ? zeros : kr_constant_dense(arena, zeros)};
    r.rows = kr_walk_rows(scales->shape.rank, scales->shape.dims, 2,
                          (const int64_t *[]){r.scales->strides, r.zeros->strides});
    return r;
}

static bool next_run(runs *r)
{
    r->first += r->count;
    r->within += r->count;
    if (r->count && r->within == r->rows.length) {
        kr_walk_next(&r->rows);
        r->within = 0;
    }
    if (!r->rows.length)
        return false;
    r->count = r->rows.step[0] || r->rows.step[1] ? 1 : r->rows.length;
    const kr_loose_float *scales = (const void *)r->scales->bytes,
                         *zeros = (const void *)r->zeros->bytes;
    r->scale = scales[r->rows.offset[0] + r->within * r->rows.step[0]];
    r->zero = zeros[r->rows.offset[1] + r->within * r->rows.step[1]];
    return true;
}

KR_INLINE int32_t nearest_code(float real, float scale, float zero, float low, float high)
{
    return (int32_t)(kr_nearest_step(real / scale, low, high) + zero);
}

KR_VECTORIZED void kr_read_encoded(kr_context *ctx, const kr_constant *c, void *to)
{
    kr_arena scratch = {ctx};
    const kr_loose_float *reals =
        (const void *)kr_constant_dense(&scratch, c->parts[SOURCE])->bytes;
    for (runs r = runs_of(&scratch, c); next_run(&r);) {
        float scale = r.scale, zero = r.zero;
        float low = (float)c->codes.low - zero, high = (float)c->codes.high - zero;
        int64_t end = r.first + r.count;
        if (kr_dtype_size(c->dtype) == 1)
            for (int64_t i = r.first; i < end; i++)
                ((uint8_t *)to)[i] = (uint8_t)nearest_code(reals[i], scale, zero, low, high);
        else
            for (int64_t i = r.first; i < end; i++)
                ((uint16_t *)to)[i] = (uint16_t)nearest_code(reals[i], scale, zero, low, high);
    }
    kr_arena_clear(&scratch);
}

KR_VECTORIZED void kr_read_decoded(kr_context *ctx, const kr_constant *c, float *to)
{
    kr_arena scratch = {ctx};
    kr_constant_read(ctx, kr_constant_cast(&scratch, c->parts[SOURCE], KR_F32), to);
    if (c->part_count == PART_COUNT) {
        for (runs r = runs_of(&scratch, c); next_run(&r);) {
            float scale = r.scale, zero = r.zero;
            for (int64_t i = r.first, end = r.first + r.count; i < end; i++)
                to[i] = (to[i] - zero) * scale;
        }
    }
    kr_arena_clear(&scratch);
}
