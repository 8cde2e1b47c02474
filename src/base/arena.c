#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <string.h>

/* Chunks grow with the arena, so that a small one is cheap and a large one gets huge pages. */
enum { MIN_CHUNK_SIZE = 16 << 10, SMALL_ARENA_SIZE = 256 << 10, MAX_CHUNK_PAGES = 16 };
enum { ALIGNMENT = alignof(max_align_t) };

struct kr_chunk {
    kr_chunk *next;
    alignas(max_align_t) char bytes[];
};

static char *add_chunk(kr_arena *arena, size_t size)
{
    kr_chunk *chunk = kr_heap_alloc(arena->ctx, sizeof(kr_chunk) + size);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

static char *reserve(kr_arena *arena, size_t size)
{
#ifdef KR_SANITIZE
    return add_chunk(arena, size); /* a block each, so that AddressSanitizer sees overruns */
#else
    size = size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (size > arena->room) {
        size_t huge_pages =
            (size_t)kr_min64((int64_t)arena->total / 3 / KR_HUGE_PAGE_SIZE + 1, MAX_CHUNK_PAGES);
        size_t chunk_size = arena->total < SMALL_ARENA_SIZE ? MIN_CHUNK_SIZE + 2 * arena->total
                                                            : huge_pages * KR_HUGE_PAGE_SIZE;
        if (size > chunk_size / 4) {
            arena->total += size;
            return add_chunk(arena, size);
        }
        arena->next = add_chunk(arena, chunk_size);
        arena->room = chunk_size;
        arena->total += chunk_size;
    }
    arena->next += size;
    arena->room -= size;
    return arena->next - size;
#endif
}

void *kr_arena_reserve(kr_arena *arena, int64_t count, size_t item_size)
{
    if (count < 0)
        kr_fail(arena->ctx, KR_INTERNAL_ERROR, "a negative number of items was allocated");
    return reserve(arena, (size_t)kr_checked_mul(arena->ctx, count, (int64_t)item_size));
}

void *kr_arena_alloc(kr_arena *arena, int64_t count, size_t item_size)
{
    void *memory = kr_arena_reserve(arena, count, item_size);
    return memset(memory, 0, (size_t)count * item_size);
}

void *kr_arena_copy(kr_arena *arena, const void *items, int64_t count, size_t item_size)
{
    void *copy = kr_arena_reserve(arena, count, item_size);
    return count ? memcpy(copy, items, (size_t)count * item_size) : copy;
}

void kr_arena_clear(kr_arena *arena)
{
    for (kr_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        kr_heap_free(arena->ctx, chunk);
    }
    *arena = (kr_arena){arena->ctx};
}

void *kr_arena_grow(kr_arena *arena, void *items, int *capacity, size_t item_size)
{
    if (*capacity > INT_MAX / 2)
        kr_fail(arena->ctx, KR_OUT_OF_MEMORY, "a list has too many items");
    int larger = *capacity ? 2 * *capacity : 4;
    void *moved = kr_arena_reserve(arena, larger, item_size);
    if (*capacity)
        memcpy(moved, items, (size_t)*capacity * item_size);
    *capacity = larger;
    return moved;
}
