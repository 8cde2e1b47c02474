/* Discrete Fourier transforms, as matrix products. Signals are [row, time, part], where the parts
 * are the real one and perhaps the imaginary one. */
#include <math.h>

#include "formulas/activations.h"
#include "formulas/composite.h"
#include "formulas/fourier.h"
#include "formulas/indexing.h"
#include "formulas/shapes.h"

/* Up to the first length, the matrix is worth storing. One of the second takes a gigabyte. */
enum { MAX_DIRECT_LENGTH = 512, MAX_PRIME_LENGTH = 8192, MAX_LENGTH = 1 << 26 };

/* The sine or cosine of n equal steps around the circle. In float32, the angles of the quarter
 * turns are too coarse to give zeros. */
static kr_value *around_circle(kr_builder *b, kr_op op, kr_value *angles, kr_dim n)
{
    kr_value *wave = kr_unary(b, op, angles);
    if (wave->dtype == KR_F64)
        return wave;
    kr_value *quarters = kr_scale(b, kr_positions(b, KR_I32, angles->shape, 0), 4);
    kr_value *past = kr_binary(b, KR_OP_MOD, quarters, kr_dim_scalar(b, KR_I32, n));
    kr_value *between = kr_cast(b, past, KR_BOOL);
    return kr_select(b, between, wave, kr_unary(b, KR_OP_ROUND, wave));
}

/* [rows, columns, parts, 2]: the matrices that multiply by exp(sign * 2 pi i * row * column / n).
 */
static kr_value *rotations(kr_builder *b, const kr_value *x, kr_dim n, int sign, kr_shape grid)
{
    kr_dtype precise = kr_is_static(n) ? KR_F64 : x->dtype;
    kr_value *turns = kr_cast(b, kr_iota(b, n), precise);
    turns = kr_div(b, turns, kr_dim_scalar(b, precise, n));
    kr_value *angles = kr_along_axis(b, kr_scale(b, turns, sign * KR_TAU), 0, 3);
    kr_value *cosine = kr_cast(b, around_circle(b, KR_OP_COS, angles, n), x->dtype);
    kr_value *sine = kr_cast(b, around_circle(b, KR_OP_SIN, angles, n), x->dtype);
    kr_value *roots = kr_concat(b, KR_VALUES(cosine, sine), 2);
    if (kr_size(x, -1) == 2) {
        kr_value *turned = kr_concat(b, KR_VALUES(kr_unary(b, KR_OP_NEG, sine), cosine), 2);
        roots = kr_concat(b, KR_VALUES(roots, turned), 1);
    }
    kr_value *rows = kr_positions(b, KR_I32, grid, 0);
    kr_value *steps = kr_mul(b, rows, kr_positions(b, KR_I32, grid, 1));
    return kr_gather(b, roots, kr_binary(b, KR_OP_MOD, steps, kr_dim_scalar(b, KR_I32, n)), 0);
}

static kr_value *transform(kr_builder *b, kr_value *x, kr_dim n, int sign, kr_dim bins);

/* From [row, i, j, part] to [row, j, i, 2], transformed along i. */
static kr_value *transform_columns(kr_builder *b, kr_value *x, int sign)
{
    kr_dim n = kr_size(x, 1);
    x = kr_move_axis(b, x, 1, 2);
    kr_value *y = transform(b, kr_merge_axes(b, x, 0, 2), n, sign, n);
    return kr_reshape(b, y, kr_shape_with(x->shape, 3, 2));
}

/* Cooley and Tukey: seen as a matrix, the signal is transformed along both axes, and rotated
 * in between. */
static kr_value *transform_in_two(kr_builder *b, kr_value *x, int64_t n, int sign, int64_t factor)
{
    kr_shape missing = KR_SHAPE(0, kr_dim_sub(b->dims, n, kr_size(x, 1)), 0);
    x = kr_pad(b, x, KR_SHAPE(0, 0, 0), missing, KR_PAD_CONSTANT, NULL);
    x = transform_columns(b, kr_split_axis(b, x, 1, KR_SHAPE(factor, n / factor)), sign);
    kr_value *twiddles = rotations(b, x, n, sign, KR_SHAPE(n / factor, factor));
    kr_value *terms = kr_mul(b, kr_unsqueeze(b, x, 4), twiddles);
    x = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, terms, KR_AXIS(3)), KR_AXIS(3));
    return kr_merge_axes(b, kr_move_axis(b, transform_columns(b, x, sign), 1, 2), 1, 3);
}

/* The greatest up to the square root. */
static int64_t middle_factor(int64_t n)
{
    int64_t factor = (int64_t)sqrt((double)n);
    while (n % factor)
        factor--;
    return factor;
}

/* The first bins of the unscaled transform of x, which is cut or filled with zeros to length n. */
static kr_value *transform(kr_builder *b, kr_value *x, kr_dim n, int sign, kr_dim bins)
{
    x = kr_slice_axis(b, x, 1, 0, kr_dim_min(b->dims, kr_size(x, 1), n), 1);
    if (!kr_is_static(n)) {
        if (!kr_is_decomposing(b))
            kr_notify(b->ctx,
                      "a Fourier transform's length is known only at run time, so its time and "
                      "memory grow with the square of that length");
    } else if (n > MAX_DIRECT_LENGTH) {
        int64_t factor = middle_factor(n);
        if (factor > 1)
            return kr_slice_axis(b, transform_in_two(b, x, n, sign, factor), 1, 0, bins, 1);
        if (n > MAX_PRIME_LENGTH)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "the length has the prime factor %lld, and kerf's limit is %d\npad the signal",
                    (long long)n, MAX_PRIME_LENGTH);
    }
    kr_value *matrix = rotations(b, x, n, sign, KR_SHAPE(kr_size(x, 1), bins));
    matrix = kr_merge_axes(b, kr_merge_axes(b, kr_move_axis(b, matrix, 1, 2), 2, 4), 0, 2);
    return kr_split_axis(b, kr_matmul(b, kr_merge_axes(b, x, 1, 3), matrix), 1, KR_SHAPE(bins, 2));
}

static kr_dim bin_count(kr_builder *b, kr_dim n, bool onesided)
{
    KR_REQUIRE(b, kr_dim_range(b->dims, n).high > 0, "the transform's length must be positive");
    if (kr_is_static(n) && n > MAX_LENGTH)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the transform's length is above %d", MAX_LENGTH);
    return onesided ? kr_dim_add(b->dims, kr_dim_floor_div(b->dims, n, 2), 1) : n;
}

/* The real signal of half a spectrum, in which most bins also stand for their mirror images. */
static kr_value *from_one_side(kr_builder *b, kr_value *x, kr_dim n, kr_dim bins)
{
    x = kr_slice_axis(b, x, 1, 0, kr_dim_min(b->dims, kr_size(x, 1), bins), 1);
    kr_value *twice = kr_scale(b, kr_positions(b, KR_I32, x->shape, 1), 2);
    kr_value *apart = kr_binary(b, KR_OP_MOD, twice, kr_dim_scalar(b, KR_I32, n));
    kr_value *copies = kr_cast(b, kr_offset(b, kr_clamp(b, apart, 0, 1), 1), x->dtype);
    return kr_slice_axis(b, transform(b, kr_mul(b, x, copies), n, 1, n), 2, 0, 1, 1);
}

static kr_value *require_parts(kr_builder *b, kr_value *x)
{
    int64_t parts = kr_require_static(b->dims, kr_size(x, -1), "the signal's last axis");
    KR_REQUIRE(b, parts == 1 || parts == 2, "the signal's last axis must have size 1 or 2");
    return kr_widen(b, x);
}

static kr_value *transform_rows(kr_builder *b, kr_value *x, kr_value *length, bool inverse,
                                bool onesided)
{
    kr_dim n = kr_size(x, 1);
    if (length)
        n = kr_size_of(b, length, "dft_length");
    else if (inverse && onesided)
        n = kr_dim_mul(b->dims, kr_dim_sub(b->dims, n, 1), 2);
    kr_dim bins = bin_count(b, n, onesided);
    if (!inverse)
        return transform(b, x, n, -1, bins);
    kr_value *y = onesided ? from_one_side(b, x, n, bins) : transform(b, x, n, 1, n);
    return kr_div(b, y, kr_dim_scalar(b, y->dtype, n));
}

kr_value *kr_dft(kr_builder *b, kr_value *x, kr_value *length, kr_dim axis, bool inverse,
                 bool onesided)
{
    kr_shape signal = kr_shape_between(x->shape, 0, kr_rank(x) - 1);
    kr_shape view = kr_shape_around_axis(b->dims, signal, axis);
    kr_value *y = require_parts(b, x);
    y = kr_move_axis(b, kr_reshape(b, y, kr_shape_insert(b->ctx, view, 3, kr_size(x, -1))), 1, 2);
    y = transform_rows(b, kr_merge_axes(b, y, 0, 2), length, inverse, onesided);

    kr_shape result = kr_spread_over_axes(b, KR_SHAPE(axis), KR_SHAPE(kr_size(y, 1)), signal);
    result = kr_shape_insert(b->ctx, result, result.rank, kr_size(y, 2));
    y = kr_move_axis(b, kr_split_axis(b, y, 0, kr_shape_without(view, KR_AXIS(1))), 2, 1);
    return kr_cast(b, kr_reshape(b, y, result), x->dtype);
}

kr_roles kr_formula_dft(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    return (kr_roles){{kr_dft(b, in.items[0], in.items[1], attrs->fourier.axis,
                              attrs->fourier.inverse, attrs->fourier.onesided)}};
}

static int64_t common_divisor(int64_t x, int64_t y)
{
    return y ? common_divisor(y, x % y) : x;
}

/* [batch, frame, time, part]. Frames are gathered in the largest blocks that they all align to. */
static kr_value *cut_frames(kr_builder *b, kr_value *x, kr_dim length, kr_dim step)
{
    kr_dims *dims = b->dims;
    KR_REQUIRE(b, kr_dim_range(dims, step).high > 0, "frame_step must be positive");
    KR_REQUIRE(b, !kr_dim_at_most(dims, kr_dim_add(dims, kr_size(x, 1), 1), length),
               "the signal is shorter than a frame");
    kr_dim room = kr_dim_sub(dims, kr_size(x, 1), length);
    kr_dim frames = kr_dim_add(dims, kr_dim_floor_div(dims, room, step), 1);
    int64_t block = kr_is_static(length) && kr_is_static(step) ? common_divisor(length, step) : 1;
    kr_dim blocks = kr_dim_floor_div(dims, kr_size(x, 1), block);
    x = kr_slice_axis(b, x, 1, 0, kr_dim_mul(dims, blocks, block), 1);
    x = kr_split_axis(b, x, 1, KR_SHAPE(blocks, block));

    kr_shape grid = KR_SHAPE(frames, kr_dim_floor_div(dims, length, block));
    kr_value *hop = kr_dim_scalar(b, KR_I32, kr_dim_floor_div(dims, step, block));
    kr_value *starts = kr_mul(b, kr_positions(b, KR_I32, grid, 0), hop);
    kr_value *indices = kr_add(b, starts, kr_positions(b, KR_I32, grid, 1));
    return kr_merge_axes(b, kr_gather(b, x, indices, 1), 2, 4);
}

kr_roles kr_formula_stft(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    kr_value *x = in.items[SIGNAL], *window = in.items[WINDOW];
    if (kr_rank(x) == 2) /* as PyTorch writes a real signal */
        x = kr_unsqueeze(b, x, 2);
    kr_require_rank(b->dims, x, "the signal", 3);
    if (window)
        kr_require_rank(b->dims, window, "the window", 1);
    kr_dim length = window ? kr_size(window, 0) : kr_size(x, 1);
    if (in.items[LENGTH]) {
        kr_dim given = kr_size_of(b, in.items[LENGTH], "frame_length");
        length =
            window ? kr_same_size(b->dims, length, "the window", given, "frame_length") : given;
    }
    kr_dim bins = bin_count(b, length, attrs->fourier.onesided);
    kr_dim step = kr_size_of(b, in.items[STEP], "frame_step");

    kr_value *frames = cut_frames(b, require_parts(b, x), length, step);
    if (window)
        frames = kr_mul(b, frames, kr_unsqueeze(b, kr_widen(b, window), 1));
    kr_value *y = transform(b, kr_merge_axes(b, frames, 0, 2), length, -1, bins);
    y = kr_split_axis(b, y, 0, kr_shape_between(frames->shape, 0, 2));
    return (kr_roles){{kr_cast(b, y, x->dtype)}};
}

kr_value *kr_cosine_window(kr_builder *b, const double terms[3], kr_dim size, kr_dim period,
                           kr_dtype dtype)
{
    kr_dtype precise = kr_is_static(size) || dtype == KR_F64 ? KR_F64 : KR_F32;
    kr_value *turns = kr_cast(b, kr_iota(b, size), precise);
    turns = kr_div(b, turns, kr_dim_scalar(b, precise, period));
    kr_value *y = kr_full(b, precise, turns->shape, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++) {
        kr_value *wave = kr_unary(b, KR_OP_COS, kr_scale(b, turns, k * KR_TAU));
        y = kr_add(b, y, kr_scale(b, wave, terms[k]));
    }
    return kr_cast(b, y, dtype);
}
