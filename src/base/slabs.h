/* Memory for large blocks that come and go, as a run's tensors do.
 *
 * The system takes back a large block when it is freed, and faults in and clears each page of the
 * next. That costs more than most kernels. A slab keeps its pages, and hands out the lowest that
 * are free, which the cache is likeliest to hold. */
#ifndef KR_BASE_SLABS_H
#define KR_BASE_SLABS_H

#include "base/context.h"

/* From malloc, in huge pages if it is large enough; or NULL. */
void *kr_allocate_pages(size_t size);

/* NULL if the block is better taken from malloc. */
void *kr_slabs_take(kr_slab **slabs, size_t size);

/* False if the block is from none of them. */
bool kr_slabs_give_back(kr_slab *slabs, const void *block);

/* Frees those that hold no block. */
void kr_slabs_trim(kr_slab **slabs);

#endif
