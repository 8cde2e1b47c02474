/* Bump allocation, and the growable arrays that live in it. */
#ifndef KR_BASE_ARENA_H
#define KR_BASE_ARENA_H

#include "base/context.h"

/* Zeroed memory for `count` items, aligned for any type. Never NULL. */
void *kr_arena_alloc(kr_arena *arena, int64_t count, size_t item_size);
void *kr_arena_copy(kr_arena *arena, const void *items, int64_t count, size_t item_size);

/* The same, not zeroed: the part of a large block that is never used then costs nothing. */
void *kr_arena_reserve(kr_arena *arena, int64_t count, size_t item_size);

/* Frees all that the arena holds; it can be used again. */
void kr_arena_clear(kr_arena *arena);

#define KR_NEW(arena, type, count) ((type *)kr_arena_alloc(arena, count, sizeof(type)))
#define KR_COPY(arena, type, items, count)                                                         \
    ((type *)kr_arena_copy(arena, items, count, sizeof(type)))

/* A growable array. A zeroed one is empty; pushing may move the items. */
#define KR_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        int count, capacity;                                                                       \
    }

#define KR_PUSH(arena, list, ...)                                                                  \
    do {                                                                                           \
        if ((list).count == (list).capacity)                                                       \
            (list).items = (__typeof__((list).items))kr_arena_grow(                                \
                arena, (void *)(list).items, &(list).capacity, sizeof(__typeof__(*(list).items))); \
        (list).items[(list).count] = (__VA_ARGS__);                                                \
        (list).count++;                                                                            \
    } while (0)

void *kr_arena_grow(kr_arena *arena, void *items, int *capacity, size_t item_size);

#endif
