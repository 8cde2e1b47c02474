/* A FlatBuffer written front to back. References point forward only, so a parent is written with
 * empty slots, which are linked to its children as those are written. That leaves the weights,
 * which are not held here, free to follow at the end. */
#ifndef KR_TARGETS_COMMON_FLATBUFFER_H
#define KR_TARGETS_COMMON_FLATBUFFER_H

#include "base/table.h"

/* Start one as `kr_flatbuffer fb = {arena};`. */
typedef struct kr_fb_shared kr_fb_shared;

typedef struct kr_flatbuffer {
    kr_arena *arena;
    unsigned char *bytes;
    size_t size, capacity;
    KR_LIST(kr_fb_shared *) shared;
    kr_table shared_by_content;
} kr_flatbuffer;

/* The position of a reference that is yet to be linked. */
typedef size_t kr_fb_slot;

enum { KR_FB_MAX_FIELDS = 10 };

/* A table, as its fields by id. One of size 0 is absent. */
typedef struct kr_fb_table {
    struct {
        int size;
        uint64_t bits;
    } fields[KR_FB_MAX_FIELDS];
} kr_fb_table;

#define KR_FB_BYTE(value) {1, (uint64_t)(value)}
#define KR_FB_INT(value) {4, (uint64_t)(value)}
#define KR_FB_LONG(value) {8, (uint64_t)(value)}
#define KR_FB_FLOAT(value) {4, kr_fb_float_bits(value)}
#define KR_FB_REFERENCE_IF(present) {(present) ? 4 : 0, 0}
#define KR_FB_REFERENCE KR_FB_REFERENCE_IF(true)

uint32_t kr_fb_float_bits(float value);

/* Writes the header, and returns the slot for the root table. */
kr_fb_slot kr_fb_begin(kr_flatbuffer *fb, const char identifier[4]);

/* Each writes an object and links `slot` to it. */
void kr_fb_write_table(kr_flatbuffer *fb, kr_fb_slot slot, const kr_fb_table *table,
                       kr_fb_slot positions[KR_FB_MAX_FIELDS]);
void kr_fb_write_ints(kr_flatbuffer *fb, kr_fb_slot slot, const int32_t *items, int count);
void kr_fb_write_string(kr_flatbuffer *fb, kr_fb_slot slot, const char *string);

/* A vector that many slots may want. It borrows the items, and is written once, with all its like,
 * by kr_fb_write_shared: references only point forward. */
void kr_fb_share_vector(kr_flatbuffer *fb, kr_fb_slot slot, const void *items, int count,
                        int item_size);
void kr_fb_write_shared(kr_flatbuffer *fb);

/* A vector of references. Returns the slot of the first; the others follow, 4 bytes apart. */
kr_fb_slot kr_fb_write_slots(kr_flatbuffer *fb, kr_fb_slot slot, int count);

/* Overwrites a scalar, little-endian. */
void kr_fb_patch(kr_flatbuffer *fb, size_t position, uint64_t bits, int size);
void kr_fb_link(kr_flatbuffer *fb, kr_fb_slot slot, size_t target);

#endif
