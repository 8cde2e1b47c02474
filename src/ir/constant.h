/* Constants as lazy expressions over borrowed bytes, so that weights are never copied.
 *
 * Every rearrangement is pushed down to the strided views at the leaves. Any part of a constant is
 * then another constant, and streaming one is slicing it into tiles and reading each. Constants are
 * immutable, shapes are static, and bytes need no alignment. */
#ifndef KR_IR_CONSTANT_H
#define KR_IR_CONSTANT_H

#include "base/output.h"
#include "ir/shape.h"

typedef enum kr_constant_kind {
    KR_CONSTANT_VIEW,
    KR_CONSTANT_SCALED,   /* parts[0] * parts[1] in float32; parts[1] is a view of the same shape */
    KR_CONSTANT_CAST,     /* parts[0] in this dtype */
    KR_CONSTANT_CONCAT,   /* along `axis` */
    KR_CONSTANT_RESHAPED, /* parts[0], whose strides cannot express this shape */
    KR_CONSTANT_ENCODED,  /* parts[0] quantized by the scales and zeros after it; ir/encoding.h */
    KR_CONSTANT_DECODED,  /* likewise dequantized */
    KR_CONSTANT_PACKED,   /* a view whose elements are fields of bytes, from the low bits up */
    KR_CONSTANT_COMPUTED, /* a view of what a thunk gives */
} kr_constant_kind;

/* Weights that are cheaper to compute together than one by one, and too large to keep. */
typedef struct kr_thunk {
    void (*compute)(kr_context *ctx, const struct kr_thunk *thunk, float *to);
    const struct kr_constant *source;
    kr_shape parameters; /* for `compute` */
    kr_shape shape;      /* of the result */
} kr_thunk;

typedef struct kr_packing {
    int bits; /* of a field: 2, 4 or 8 */
    enum { KR_UNSIGNED_FIELDS, KR_TWOS_COMPLEMENT, KR_OFFSET_BINARY } sign;
} kr_packing;

typedef struct kr_constant {
    kr_constant_kind kind;
    kr_dtype dtype;
    kr_shape shape;
    int complexity; /* expressions in the tree */

    const unsigned char *bytes;
    int64_t strides[KR_MAX_RANK]; /* in elements */
    const kr_mapping *file;       /* the mapping that holds the bytes, if any */

    int axis, part_count;
    const struct kr_constant **parts;

    kr_range codes; /* see kr_coded */
    bool allows_hybrid;
    bool allows_halves; /* it comes of the scales of blocks, which hybrid kernels round anyway */

    kr_packing packing;
    int first_bit; /* in the first byte */

    const kr_thunk *thunk;
    int64_t offset; /* in its result, in elements */
} kr_constant;

/* Borrows row-major bytes, which must outlive it. */
const kr_constant *kr_constant_view(kr_arena *arena, kr_dtype dtype, kr_shape shape,
                                    const void *bytes, const kr_mapping *file);

/* The row-major fields of some bytes, as uint8 or int8. Its `codes` are all that a field holds. */
const kr_constant *kr_constant_unpack(kr_arena *arena, const kr_constant *bytes, kr_shape shape,
                                      kr_packing packing);

/* Reading any part computes the whole, and a context keeps only the last, so parts are best read
 * one after another. Equal thunks give the same constant. */
const kr_constant *kr_constant_compute(kr_context *ctx, kr_thunk thunk);

/* A computed constant as a view, which lasts until the context reads another. */
kr_constant kr_computed_view(kr_context *ctx, const kr_constant *c);

/* The draft, with these parts. */
const kr_constant *kr_constant_combine(kr_arena *arena, kr_constant draft,
                                       const kr_constant *const *parts);

const kr_constant *kr_constant_reshape(kr_arena *arena, const kr_constant *c, kr_shape shape);
const kr_constant *kr_constant_permute(kr_arena *arena, const kr_constant *c, kr_perm perm);
const kr_constant *kr_constant_slice(kr_arena *arena, const kr_constant *c, int axis, int64_t start,
                                     int64_t size, int64_t step);
const kr_constant *kr_constant_broadcast(kr_arena *arena, const kr_constant *c, kr_shape shape);
const kr_constant *kr_constant_concat(kr_arena *arena, const kr_constant *const *parts, int count,
                                      int axis);
const kr_constant *kr_constant_cast(kr_arena *arena, const kr_constant *c, kr_dtype dtype);

/* Both are float32 and of one rank, and the factor broadcasts to the shape of `c`. */
const kr_constant *kr_constant_scale(kr_arena *arena, const kr_constant *c,
                                     const kr_constant *factor);

int64_t kr_constant_size(const kr_constant *c); /* in bytes */

/* The row-major bytes if they already exist, else NULL. */
const void *kr_constant_bytes(const kr_constant *c);

/* Computes all elements in row-major order. */
void kr_constant_read(kr_context *ctx, const kr_constant *c, void *to);
void kr_read_packed(const kr_constant *c, uint8_t *to);

/* The same constant as a row-major view, computed into the arena if need be. */
const kr_constant *kr_constant_dense(kr_arena *arena, const kr_constant *c);

/* All elements, converted, in the arena. */
const double *kr_constant_reals(kr_arena *arena, const kr_constant *c);
const int64_t *kr_constant_ints(kr_arena *arena, const kr_constant *c);

/* Hands the row-major bytes to `sink` piece by piece, and releases the mapped
 * pages behind them. */
typedef void kr_constant_sink(void *argument, int64_t offset, const void *bytes, size_t size);
void kr_constant_stream(kr_context *ctx, const kr_constant *c, kr_constant_sink *sink,
                        void *argument);

/* Streams the bytes into a file, from `position` on. */
void kr_constant_write(kr_context *ctx, const kr_constant *c, kr_output *output, int64_t position);

/* Gives back the mapped pages that the constant reads. */
void kr_constant_release(const kr_constant *c);

/* Equal constants have one dtype, shape and bytes. Hashing reads only a sample, and large constants
 * that were reshaped or computed differently may be missed. */
uint64_t kr_constant_hash(kr_context *ctx, const kr_constant *c);
bool kr_constant_equal(kr_context *ctx, const kr_constant *a, const kr_constant *b);

/* Whether two constants are one expression over the same bytes; nothing is read. */
bool kr_constant_same(const kr_constant *a, const kr_constant *b);

#endif
