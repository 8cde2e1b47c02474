/* Constants that a thunk computes when they are read, so that a job holds one result at a time. */
#include "base/table.h"
#include "ir/constant.h"

typedef struct kr_thunks {
    kr_table all;
    const kr_thunk *current; /* whose result is in the buffer; or NULL */
    float *buffer;
    int64_t capacity, largest; /* in bytes: of the buffer, and of the results */
} kr_thunks;

static kr_thunks *thunks_of(kr_context *ctx)
{
    if (!ctx->thunks)
        ctx->thunks = KR_NEW(&ctx->arena, kr_thunks, 1);
    return ctx->thunks;
}

static int64_t size_of(const kr_thunk *thunk)
{
    return kr_static_count(thunk->shape) * (int64_t)sizeof(float);
}

typedef struct thunk_key {
    kr_context *ctx;
    const kr_thunk *thunk;
} thunk_key;

static bool is_equal(const void *item, const void *argument)
{
    const thunk_key *key = argument;
    const kr_thunk *a = item, *b = key->thunk;
    return a->compute == b->compute && kr_shape_equal(a->parameters, b->parameters) &&
           (kr_constant_same(a->source, b->source) ||
            kr_constant_equal(key->ctx, a->source, b->source));
}

static bool has_thunk(const kr_constant *c)
{
    bool has = c->thunk;
    for (int i = 0; i < c->part_count; i++)
        has |= has_thunk(c->parts[i]);
    return has;
}

const kr_constant *kr_constant_compute(kr_context *ctx, kr_thunk thunk)
{
    /* There is one buffer, so a thunk cannot read another. And it may read its source in slices. */
    if (has_thunk(thunk.source) || thunk.source->kind == KR_CONSTANT_RESHAPED)
        thunk.source = kr_constant_dense(&ctx->arena, thunk.source);
    kr_thunks *thunks = thunks_of(ctx);
    thunks->largest = kr_max64(thunks->largest, size_of(&thunk));
    uint64_t hash = kr_constant_hash(ctx, thunk.source);
    kr_thunk *known = kr_table_find(&thunks->all, hash, is_equal, &(thunk_key){ctx, &thunk});
    if (!known) {
        known = KR_COPY(&ctx->arena, kr_thunk, &thunk, 1);
        kr_table_insert(&ctx->arena, &thunks->all, hash, known);
    }
    kr_constant c = {KR_CONSTANT_COMPUTED, KR_F32, thunk.shape, 1, .thunk = known};
    kr_dense_strides(c.shape.rank, c.shape.dims, c.strides);
    return KR_COPY(&ctx->arena, kr_constant, &c, 1);
}

/* Fresh pages cost more than filling them, so the buffer is made only once if that can be. */
static void enlarge(kr_context *ctx, kr_thunks *thunks, int64_t least)
{
    int64_t size = kr_max64(least, thunks->largest);
    if (size > KR_HUGE_PAGE_SIZE / 4)
        size += -size & (KR_HUGE_PAGE_SIZE - 1);
    float *larger = kr_heap_alloc(ctx, (size_t)size);
    kr_heap_free(ctx, thunks->buffer);
    thunks->buffer = larger;
    thunks->capacity = size;
}

static void force(kr_context *ctx, kr_thunks *thunks, const kr_thunk *thunk)
{
    thunks->current = NULL;
    if (size_of(thunk) > thunks->capacity)
        enlarge(ctx, thunks, size_of(thunk));
    thunk->compute(ctx, thunk, thunks->buffer);
    kr_constant_release(thunk->source);
    thunks->current = thunk;
}

kr_constant kr_computed_view(kr_context *ctx, const kr_constant *c)
{
    kr_thunks *thunks = thunks_of(ctx);
    if (thunks->current != c->thunk)
        force(ctx, thunks, c->thunk);
    kr_constant view = {KR_CONSTANT_VIEW, c->dtype, c->shape, 1,
                        (const unsigned char *)(thunks->buffer + c->offset)};
    for (int axis = 0; axis < c->shape.rank; axis++)
        view.strides[axis] = c->strides[axis];
    return view;
}
