/* Going through a large constant tile by tile, in memory that does not grow with it. */
#include <string.h>

#include "ir/constant.h"

/* A tile and its source stay in a core's second-level cache. */
enum { TILE_SIZE = 256 * 1024, SAMPLE_SIZE = 256 };

/* A transposed tile needs this many rows to read whole cache lines of its source. */
enum { MIN_ROWS = 16, MAX_TILE_SIZE = 16 * TILE_SIZE };

typedef struct stream {
    kr_context *ctx;
    kr_constant_sink *sink;
    void *argument;
    void *buffer;
} stream;

/* With `compact_only`, spares the views whose span holds much that other tiles will read. */
static void release_pages(const kr_constant *c, bool compact_only)
{
    for (int i = 0; i < c->part_count; i++)
        release_pages(c->parts[i], compact_only);
    if (!c->file || kr_shape_is_empty(c->shape))
        return;
    int64_t span = 1;
    for (int axis = 0; axis < c->shape.rank; axis++)
        span += (c->shape.dims[axis] - 1) * c->strides[axis];
    if (!compact_only || span == kr_static_count(c->shape))
        kr_mapping_release(c->file, c->bytes, (size_t)(span * kr_dtype_size(c->dtype)));
}

static void emit(const stream *s, const kr_constant *tile, int64_t offset)
{
    const void *bytes = kr_constant_bytes(tile);
    if (!bytes)
        kr_constant_read(s->ctx, tile, s->buffer);
    s->sink(s->argument, offset, bytes ? bytes : s->buffer, (size_t)kr_constant_size(tile));
}

static void stream_tiles(const stream *s, const kr_constant *c, int64_t offset)
{
    if (c->kind == KR_CONSTANT_RESHAPED)
        c = c->parts[0];
    int64_t size = kr_constant_size(c);
    if (size <= TILE_SIZE) {
        emit(s, c, offset);
        return;
    }
    int axis = 0;
    while (c->shape.dims[axis] == 1)
        axis++;
    int64_t rows = c->shape.dims[axis], row_size = size / rows;
    int64_t batch = kr_max64(TILE_SIZE / row_size / MIN_ROWS, 1) * MIN_ROWS;
    if (batch * row_size > MAX_TILE_SIZE)
        batch = 1;

    kr_arena scratch = {s->ctx};
    for (int64_t row = 0; row < rows; row += batch) {
        const kr_constant *tile =
            kr_constant_slice(&scratch, c, axis, row, kr_min64(batch, rows - row), 1);
        (batch == 1 ? stream_tiles : emit)(s, tile, offset + row * row_size);
        release_pages(tile, true);
        kr_arena_clear(&scratch);
    }
}

void kr_constant_stream(kr_context *ctx, const kr_constant *c, kr_constant_sink *sink,
                        void *argument)
{
    size_t largest_tile = (size_t)kr_min64(kr_constant_size(c), MAX_TILE_SIZE);
    stream s = {ctx, sink, argument, kr_heap_alloc(ctx, largest_tile)};
    stream_tiles(&s, c, 0);
    kr_heap_free(ctx, s.buffer);
    if (largest_tile > TILE_SIZE / 4)
        release_pages(c, false);
}

/* The first few elements. */
static const kr_constant *leading_sample(kr_arena *arena, const kr_constant *c)
{
    for (int axis = 0; kr_constant_size(c) > SAMPLE_SIZE; axis++) {
        if (c->kind == KR_CONSTANT_RESHAPED)
            return leading_sample(arena, c->parts[0]);
        int64_t row_size = kr_constant_size(c) / c->shape.dims[axis];
        c = kr_constant_slice(arena, c, axis, 0, kr_max64(SAMPLE_SIZE / row_size, 1), 1);
    }
    return c;
}

uint64_t kr_constant_hash(kr_context *ctx, const kr_constant *c)
{
    uint64_t hash = kr_hash_bytes(c->dtype, c->shape.dims, (size_t)c->shape.rank * sizeof(kr_dim));
    kr_arena scratch = {ctx};
    const kr_constant *sample = leading_sample(&scratch, c);
    _Alignas(double) unsigned char bytes[SAMPLE_SIZE];
    kr_constant_read(ctx, sample, bytes);
    hash = kr_hash_bytes(hash, bytes, (size_t)kr_constant_size(sample));
    if (sample != c)
        release_pages(c, false);
    kr_arena_clear(&scratch);
    return hash;
}

bool kr_constant_equal(kr_context *ctx, const kr_constant *a, const kr_constant *b)
{
    if (a == b || a->dtype != b->dtype || !kr_shape_equal(a->shape, b->shape))
        return a == b;
    int64_t size = kr_constant_size(a);
    kr_arena scratch = {ctx};
    bool equal = true;
    if (size <= TILE_SIZE) {
        const void *bytes = kr_constant_dense(&scratch, a)->bytes;
        equal = memcmp(bytes, kr_constant_dense(&scratch, b)->bytes, (size_t)size) == 0;
    } else if (a->kind == KR_CONSTANT_RESHAPED || b->kind == KR_CONSTANT_RESHAPED) {
        equal = a->kind == b->kind && kr_constant_equal(ctx, a->parts[0], b->parts[0]);
    } else {
        int axis = 0;
        while (a->shape.dims[axis] == 1)
            axis++;
        int64_t rows = a->shape.dims[axis], half = rows / 2;
        for (int64_t start = 0, count = half; equal && start < rows; start += count) {
            count = start ? rows - half : half;
            const kr_constant *left = kr_constant_slice(&scratch, a, axis, start, count, 1);
            const kr_constant *right = kr_constant_slice(&scratch, b, axis, start, count, 1);
            equal = kr_constant_equal(ctx, left, right);
            release_pages(left, true);
            release_pages(right, true);
        }
    }
    kr_arena_clear(&scratch);
    return equal;
}
