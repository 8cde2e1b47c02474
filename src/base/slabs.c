#include "base/slabs.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A unit is no power of two, so that blocks start in different sets of the cache. A slab is small
 * enough for glibc to keep it for the next job. */
enum { UNIT = 17 << 10, UNITS = 1680, MAX_SLABS = 4 };
enum { MIN_BLOCK = 2 * UNIT, MIN_FIRST_BLOCK = 256 << 10, MAX_BLOCK = UNIT * UNITS / 2 };

struct kr_slab {
    kr_slab *next;
    char *memory;
    int block_count;
    uint16_t lengths[UNITS]; /* of the block that starts at each unit, or 0 */
};

/* Faulting a large block in by small pages costs more than filling it. */
void *kr_allocate_pages(size_t size)
{
#ifdef MADV_HUGEPAGE
    void *memory;
    if (size >= KR_HUGE_PAGE_SIZE && posix_memalign(&memory, KR_HUGE_PAGE_SIZE, size) == 0) {
        madvise(memory, size - size % KR_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
        return memory;
    }
#endif
    return malloc(size);
}

static kr_slab *new_slab(void)
{
    kr_slab *slab = calloc(1, sizeof *slab);
    char *memory = slab ? kr_allocate_pages((size_t)UNIT * UNITS) : NULL;
    if (!memory) {
        free(slab);
        return NULL;
    }
    slab->memory = memory;
    return slab;
}

static void *take_from(kr_slab *slab, int length)
{
    int start = 0;
    for (int end = 0; end - start < length;) {
        if (end == UNITS)
            return NULL;
        if (slab->lengths[end])
            start = end += slab->lengths[end];
        else
            end++;
    }
    slab->lengths[start] = (uint16_t)length;
    slab->block_count++;
    return slab->memory + (size_t)start * UNIT;
}

void *kr_slabs_take(kr_slab **slabs, size_t size)
{
    if (size < (*slabs ? MIN_BLOCK : MIN_FIRST_BLOCK) || size > MAX_BLOCK)
        return NULL;
    for (int count = 0; count < MAX_SLABS; count++, slabs = &(*slabs)->next) {
        *slabs = *slabs ? *slabs : new_slab();
        if (!*slabs)
            return NULL;
        void *block = take_from(*slabs, (int)((size + UNIT - 1) / UNIT));
        if (block)
            return block;
    }
    return NULL;
}

bool kr_slabs_give_back(kr_slab *slabs, const void *block)
{
    for (kr_slab *slab = slabs; slab; slab = slab->next) {
        size_t unit = ((uintptr_t)block - (uintptr_t)slab->memory) / UNIT;
        if (unit < UNITS) {
            slab->lengths[unit] = 0;
            slab->block_count--;
            return true;
        }
    }
    return false;
}

void kr_slabs_trim(kr_slab **slabs)
{
    for (kr_slab *slab; (slab = *slabs);) {
        if (slab->block_count) {
            slabs = &slab->next;
            continue;
        }
        *slabs = slab->next;
        free(slab->memory);
        free(slab);
    }
}
