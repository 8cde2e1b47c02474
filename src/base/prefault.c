#include "base/prefault.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { MIN_SIZE = 3 * KR_HUGE_PAGE_SIZE };

typedef struct prefault {
    char *memory;
    size_t size;
    atomic_bool stopping;
    bool has_thread;
    pthread_t thread;
} prefault;

/* A page at a time, since the process can map nothing else during a call. */
static void *populate(void *argument)
{
    prefault *p = argument;
    for (size_t at = -(uintptr_t)p->memory % KR_HUGE_PAGE_SIZE;
         at + KR_HUGE_PAGE_SIZE <= p->size && !p->stopping; at += KR_HUGE_PAGE_SIZE) {
#ifdef MADV_POPULATE_WRITE
        madvise(p->memory + at, KR_HUGE_PAGE_SIZE, MADV_POPULATE_WRITE);
#endif
    }
    return NULL;
}

static void stop(void *resource)
{
    prefault *p = resource;
    p->stopping = true;
    if (p->has_thread)
        pthread_join(p->thread, NULL);
}

void *kr_prefault(kr_context *ctx, void *memory, size_t size)
{
    if (size < MIN_SIZE)
        return NULL;
    prefault *p = kr_heap_resource(ctx, sizeof *p, stop);
    p->memory = memory;
    p->size = size;
    p->has_thread = pthread_create(&p->thread, NULL, populate, p) == 0;
    return p;
}
