#include "targets/common/flatbuffer.h"

#include <string.h>

uint32_t kr_fb_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Adds zeroed, aligned room, and returns where it starts. */
static size_t extend(kr_flatbuffer *fb, size_t size, size_t alignment)
{
    size_t start = (fb->size + alignment - 1) / alignment * alignment;
    if (start + size > fb->capacity) {
        fb->capacity = 2 * (start + size);
        unsigned char *moved = kr_arena_reserve(fb->arena, (int64_t)fb->capacity, 1);
        fb->bytes = fb->size ? memcpy(moved, fb->bytes, fb->size) : moved;
    }
    memset(fb->bytes + fb->size, 0, start + size - fb->size);
    fb->size = start + size;
    return start;
}

void kr_fb_patch(kr_flatbuffer *fb, size_t position, uint64_t bits, int size)
{
    for (int i = 0; i < size; i++)
        fb->bytes[position + (size_t)i] = (unsigned char)(bits >> 8 * i);
}

void kr_fb_link(kr_flatbuffer *fb, kr_fb_slot slot, size_t target)
{
    kr_fb_patch(fb, slot, target - slot, 4);
}

static size_t append(kr_flatbuffer *fb, uint64_t bits, int size)
{
    size_t position = extend(fb, (size_t)size, (size_t)size);
    kr_fb_patch(fb, position, bits, size);
    return position;
}

kr_fb_slot kr_fb_begin(kr_flatbuffer *fb, const char identifier[4])
{
    kr_fb_slot root = append(fb, 0, 4);
    size_t position = extend(fb, 4, 4);
    memcpy(fb->bytes + position, identifier, 4);
    return root;
}

void kr_fb_write_table(kr_flatbuffer *fb, kr_fb_slot slot, const kr_fb_table *table,
                       kr_fb_slot positions[KR_FB_MAX_FIELDS])
{
    size_t count = KR_FB_MAX_FIELDS;
    while (count && !table->fields[count - 1].size)
        count--;
    size_t vtable = extend(fb, 4 + 2 * count, 2), start = append(fb, 0, 4);
    kr_fb_link(fb, slot, start);
    kr_fb_patch(fb, start, start - vtable, 4);
    for (size_t id = 0; id < count; id++) {
        if (!table->fields[id].size)
            continue;
        size_t position = append(fb, table->fields[id].bits, table->fields[id].size);
        kr_fb_patch(fb, vtable + 4 + 2 * id, position - start, 2);
        if (positions)
            positions[id] = position;
    }
    kr_fb_patch(fb, vtable, 4 + 2 * count, 2);
    kr_fb_patch(fb, vtable + 2, fb->size - start, 2);
}

static size_t write_vector(kr_flatbuffer *fb, kr_fb_slot slot, size_t count, size_t size)
{
    kr_fb_link(fb, slot, append(fb, count, 4));
    return extend(fb, size, 1);
}

kr_fb_slot kr_fb_write_slots(kr_flatbuffer *fb, kr_fb_slot slot, int count)
{
    return write_vector(fb, slot, (size_t)count, 4 * (size_t)count);
}

void kr_fb_write_ints(kr_flatbuffer *fb, kr_fb_slot slot, const int32_t *items, int count)
{
    size_t first = kr_fb_write_slots(fb, slot, count);
    for (int i = 0; i < count; i++)
        kr_fb_patch(fb, first + 4 * (size_t)i, (uint64_t)items[i], 4);
}

struct kr_fb_shared {
    const void *items;
    int count, item_size;
    KR_LIST(kr_fb_slot) slots;
};

static size_t size_of(const kr_fb_shared *vector)
{
    return (size_t)vector->count * (size_t)vector->item_size;
}

static bool same_vector(const void *item, const void *key)
{
    const kr_fb_shared *a = item, *b = key;
    return a->count == b->count && a->item_size == b->item_size &&
           memcmp(a->items, b->items, size_of(a)) == 0;
}

void kr_fb_share_vector(kr_flatbuffer *fb, kr_fb_slot slot, const void *items, int count,
                        int item_size)
{
    kr_fb_shared wanted = {items, count, item_size};
    uint64_t hash = kr_hash_bytes(0, items, size_of(&wanted));
    kr_fb_shared *vector = kr_table_find(&fb->shared_by_content, hash, same_vector, &wanted);
    if (!vector) {
        vector = KR_COPY(fb->arena, kr_fb_shared, &wanted, 1);
        kr_table_insert(fb->arena, &fb->shared_by_content, hash, vector);
        KR_PUSH(fb->arena, fb->shared, vector);
    }
    KR_PUSH(fb->arena, vector->slots, slot);
}

void kr_fb_write_shared(kr_flatbuffer *fb)
{
    for (int i = 0; i < fb->shared.count; i++) {
        const kr_fb_shared *vector = fb->shared.items[i];
        if (vector->item_size == 8 && extend(fb, 0, 4) % 8 == 0)
            append(fb, 0, 4); /* the items are aligned, not the count before them */
        size_t start = append(fb, (uint64_t)vector->count, 4),
               first = extend(fb, size_of(vector), 1);
        memcpy(fb->bytes + first, vector->items, size_of(vector));
        for (int j = 0; j < vector->slots.count; j++)
            kr_fb_link(fb, vector->slots.items[j], start);
    }
}

void kr_fb_write_string(kr_flatbuffer *fb, kr_fb_slot slot, const char *string)
{
    size_t length = strlen(string), first = write_vector(fb, slot, length, length + 1);
    memcpy(fb->bytes + first, string, length + 1);
}
