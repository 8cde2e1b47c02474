#include "base/table.h"

#include <string.h>

uint64_t kr_hash_int(uint64_t seed, uint64_t value)
{
    uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15U + 1;
    return mixed ^ (mixed >> 32);
}

uint64_t kr_hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        seed = kr_hash_int(seed, word);
    }
    for (word = size; size > 0; size--)
        word = word << 8 | *at++;
    return kr_hash_int(seed, word);
}

void *kr_table_find(const kr_table *table, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key)
{
    if (!table->count)
        return NULL;
    size_t mask = table->capacity - 1;
    for (size_t i = hash & mask; table->slots[i].item; i = (i + 1) & mask)
        if (table->slots[i].hash == hash && matches(table->slots[i].item, key))
            return table->slots[i].item;
    return NULL;
}

static void place(kr_table *table, kr_table_slot slot)
{
    size_t mask = table->capacity - 1, i = slot.hash & mask;
    while (table->slots[i].item)
        i = (i + 1) & mask;
    table->slots[i] = slot;
    table->count++;
}

void kr_table_insert(kr_arena *arena, kr_table *table, uint64_t hash, void *item)
{
    if (2 * table->count >= table->capacity) {
        kr_table larger = {.capacity = table->capacity ? 2 * table->capacity : 16};
        larger.slots = KR_NEW(arena, kr_table_slot, (int64_t)larger.capacity);
        for (size_t i = 0; i < table->capacity; i++)
            if (table->slots[i].item)
                place(&larger, table->slots[i]);
        *table = larger;
    }
    place(table, (kr_table_slot){hash, item});
}

void kr_table_remove(kr_table *table, uint64_t hash, const void *item)
{
    if (!table->count)
        return;
    size_t mask = table->capacity - 1, hole = hash & mask;
    for (; table->slots[hole].item != item; hole = (hole + 1) & mask)
        if (!table->slots[hole].item)
            return;

    /* Pull back each later item whose probe sequence crosses the hole. */
    for (size_t i = (hole + 1) & mask; table->slots[i].item; i = (i + 1) & mask) {
        if (((i - table->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            table->slots[hole] = table->slots[i];
            hole = i;
        }
    }
    table->slots[hole].item = NULL;
    table->count--;
}

typedef struct map_entry {
    const void *key;
    void *value;
} map_entry;

typedef bool key_test(const void *entry, const void *key);

static void *get(const kr_table *map, uint64_t hash, key_test *has_key, const void *key)
{
    map_entry *entry = kr_table_find(map, hash, has_key, key);
    return entry ? entry->value : NULL;
}

static void set(kr_arena *arena, kr_table *map, uint64_t hash, key_test *has_key, map_entry pair)
{
    map_entry *entry = kr_table_find(map, hash, has_key, pair.key);
    if (!entry) {
        entry = KR_NEW(arena, map_entry, 1);
        kr_table_insert(arena, map, hash, entry);
    }
    *entry = pair;
}

static bool has_string(const void *entry, const void *key)
{
    return strcmp(((const map_entry *)entry)->key, key) == 0;
}

void *kr_map_get(const kr_table *map, const char *key)
{
    return get(map, kr_hash_bytes(0, key, strlen(key)), has_string, key);
}

void kr_map_set(kr_arena *arena, kr_table *map, const char *key, void *value)
{
    set(arena, map, kr_hash_bytes(0, key, strlen(key)), has_string, (map_entry){key, value});
}

static bool has_address(const void *entry, const void *key)
{
    return ((const map_entry *)entry)->key == key;
}

void *kr_pointer_map_get(const kr_table *map, const void *key)
{
    return get(map, kr_hash_int(0, (uintptr_t)key), has_address, key);
}

void kr_pointer_map_set(kr_arena *arena, kr_table *map, const void *key, void *value)
{
    set(arena, map, kr_hash_int(0, (uintptr_t)key), has_address, (map_entry){key, value});
}
