/* Going through a large constant tile by tile, in memory that does not grow with it. */
#include "ir/constant.h"

/* A tile and its source stay in a core's second-level cache. */
enum { TILE_SIZE = 256 * 1024 };

/* A transposed tile needs this many rows to read whole cache lines of its source. */
enum { MIN_ROWS = 16, MAX_TILE_SIZE = 16 * TILE_SIZE };

/* Each tile of a transposed matrix reads a little from all over its source, and touching a page
 * maps its neighbours. Beyond MAX_SPAN, tiles are made large instead, so that there are few, and
 * each is gathered from one band of the source after another. */
enum { MAX_SPAN = 40 << 20, BAND_SPAN = 8 << 20, GATHERED_TILE_SIZE = 40 << 20 };

typedef struct stream {
    kr_context *ctx;
    kr_constant_sink *sink;
    void *argument;
    char *buffer;
    int64_t capacity;
} stream;

/* The mapped bytes from a view's first element to its last. */
static int64_t view_span(const kr_constant *c)
{
    int64_t span = 1;
    for (int axis = 0; axis < c->shape.rank; axis++)
        span += (c->shape.dims[axis] - 1) * c->strides[axis];
    if (c->kind == KR_CONSTANT_PACKED)
        span = (c->first_bit + span * c->packing.bits + 7) / 8;
    return c->file && !kr_shape_is_empty(c->shape) ? span * kr_dtype_size(c->dtype) : 0;
}

static int64_t mapped_span(const kr_constant *c)
{
    int64_t span = view_span(c);
    for (int i = 0; i < c->part_count; i++)
        span += mapped_span(c->parts[i]);
    return span;
}

void kr_constant_release(const kr_constant *c)
{
    for (int i = 0; i < c->part_count; i++)
        kr_constant_release(c->parts[i]);
    if (c->file)
        kr_mapping_release(c->file, c->bytes, (size_t)view_span(c));
}

static int next_long_axis(const kr_constant *c, int axis)
{
    while (axis < c->shape.rank && c->shape.dims[axis] == 1)
        axis++;
    return axis;
}

/* Reads a tile into place, halving it along its inner axes until each part's source is small. */
static void gather(kr_context *ctx, const kr_constant *part, int axis, char *to,
                   const int64_t *strides)
{
    kr_arena scratch = {ctx};
    int size = kr_dtype_size(part->dtype);
    axis = next_long_axis(part, axis);
    if (axis < part->shape.rank && mapped_span(part) > BAND_SPAN &&
        kr_constant_size(part) > TILE_SIZE) {
        int64_t extent = part->shape.dims[axis], half = extent / 2;
        gather(ctx, kr_constant_slice(&scratch, part, axis, 0, half, 1), axis, to, strides);
        gather(ctx, kr_constant_slice(&scratch, part, axis, half, extent - half, 1), axis,
               to + half * strides[axis] * size, strides);
    } else {
        const kr_constant *view =
            part->kind == KR_CONSTANT_VIEW ? part : kr_constant_dense(&scratch, part);
        kr_strided_copy(to, strides, view->bytes, view->strides, view->shape.rank, view->shape.dims,
                        size);
        kr_constant_release(part);
    }
    kr_arena_clear(&scratch);
}

static void emit(stream *s, const kr_constant *tile, int64_t offset)
{
    const void *bytes = kr_constant_bytes(tile);
    int64_t size = kr_constant_size(tile), strides[KR_MAX_RANK];
    if (!bytes && size > s->capacity) {
        kr_heap_free(s->ctx, s->buffer);
        s->buffer = kr_heap_alloc(s->ctx, (size_t)(s->capacity = size));
    }
    kr_dense_strides(tile->shape.rank, tile->shape.dims, strides);
    if (!bytes && size > MAX_TILE_SIZE)
        gather(s->ctx, tile, next_long_axis(tile, 0) + 1, s->buffer, strides);
    else if (!bytes)
        kr_constant_read(s->ctx, tile, s->buffer);
    s->sink(s->argument, offset, bytes ? bytes : s->buffer, (size_t)size);
}

/* How many rows make a tile; 1 if each row must be tiled in turn. */
static int64_t rows_per_tile(const kr_constant *first_row)
{
    int64_t row_size = kr_constant_size(first_row);
    if (mapped_span(first_row) > kr_max64(MAX_SPAN, 2 * row_size))
        return kr_max64(GATHERED_TILE_SIZE / row_size, 1);
    int64_t rows = kr_max64(TILE_SIZE / row_size / MIN_ROWS, 1) * MIN_ROWS;
    return rows * row_size > MAX_TILE_SIZE ? 1 : rows;
}

static void stream_tiles(stream *s, const kr_constant *c, int64_t offset)
{
    if (c->kind == KR_CONSTANT_RESHAPED)
        c = c->parts[0];
    if (kr_constant_size(c) <= TILE_SIZE) {
        emit(s, c, offset);
        return;
    }
    kr_arena scratch = {s->ctx};
    int axis = next_long_axis(c, 0);
    int64_t rows = c->shape.dims[axis], row_size = kr_constant_size(c) / rows;
    int64_t batch = rows_per_tile(kr_constant_slice(&scratch, c, axis, 0, 1, 1));
    for (int64_t row = 0, released = 0; row < rows; row += batch) {
        int64_t end = kr_min64(row + batch, rows);
        const kr_constant *tile = kr_constant_slice(&scratch, c, axis, row, end - row, 1);
        (batch == 1 ? stream_tiles : emit)(s, tile, offset + row * row_size);

        /* Releasing what later tiles will read again is a waste, unless there is much of it. */
        const kr_constant *done = kr_constant_slice(&scratch, c, axis, released, end - released, 1);
        if (kr_constant_size(done) >= BAND_SPAN) {
            kr_constant_release(done);
            released = end;
        }
        kr_arena_clear(&scratch);
    }
}

void kr_constant_stream(kr_context *ctx, const kr_constant *c, kr_constant_sink *sink,
                        void *argument)
{
    if (kr_shape_is_empty(c->shape))
        return;
    stream s = {ctx, sink, argument};
    kr_constant whole = c->thunk ? kr_computed_view(ctx, c) : *c;
    stream_tiles(&s, &whole, 0);
    kr_heap_free(ctx, s.buffer);
    if (kr_constant_size(c) > TILE_SIZE / 4)
        kr_constant_release(c);
}

typedef struct destination {
    kr_output *output;
    int64_t position;
} destination;

static void write_piece(void *argument, int64_t offset, const void *bytes, size_t size)
{
    const destination *to = argument;
    kr_output_write(to->output, to->position + offset, bytes, size);
}

void kr_constant_write(kr_context *ctx, const kr_constant *c, kr_output *output, int64_t position)
{
    kr_constant_stream(ctx, c, write_piece, &(destination){output, position});
}
