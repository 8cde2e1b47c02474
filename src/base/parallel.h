/* Independent tasks on all cores, with results that do not depend on how many there are. */
#ifndef KR_BASE_PARALLEL_H
#define KR_BASE_PARALLEL_H

#include "base/arena.h"

typedef struct kr_tasks {
    int count;

    /* Runs on any thread. The arena, and its context, are this task's alone. */
    void *(*perform)(void *argument, kr_arena *arena, int index);

    /* Gets what `perform` returned, on the caller's thread and in order of index. The task's arena
     * is cleared afterwards, so only a few are alive at once. */
    void (*collect)(void *argument, void *result, int index);

    void *argument;
    int most_at_once; /* 0 for as many as there are cores */
} kr_tasks;

/* Those that this thread may run on. */
int kr_core_count(void);

/* If tasks fail, so does this, with the error of the first of them. */
void kr_perform_tasks(kr_context *ctx, kr_tasks tasks);

#endif
