/* A hash table of pointers. The caller hashes; a lookup says how to compare. */
#ifndef KR_BASE_TABLE_H
#define KR_BASE_TABLE_H

#include "base/arena.h"

typedef struct kr_table_slot {
    uint64_t hash;
    void *item;
} kr_table_slot;

/* A zeroed table is empty. */
typedef struct kr_table {
    kr_table_slot *slots;
    size_t capacity, count;
} kr_table;

uint64_t kr_hash_int(uint64_t seed, uint64_t value);
uint64_t kr_hash_bytes(uint64_t seed, const void *bytes, size_t size);

void *kr_table_find(const kr_table *table, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key);
void kr_table_insert(kr_arena *arena, kr_table *table, uint64_t hash, void *item);

/* Does nothing if the item is absent. */
void kr_table_remove(kr_table *table, uint64_t hash, const void *item);

/* A table used as a map from strings, which it borrows. A missing key gives NULL. */
void *kr_map_get(const kr_table *map, const char *key);
void kr_map_set(kr_arena *arena, kr_table *map, const char *key, void *value);

/* The same, from addresses. */
void *kr_pointer_map_get(const kr_table *map, const void *key);
void kr_pointer_map_set(kr_arena *arena, kr_table *map, const void *key, void *value);

#endif
