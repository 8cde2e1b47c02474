/* NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's switch for sched_getaffinity */
#define _GNU_SOURCE
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Threads run this far ahead of collection, so that a slow task does not idle the others. */
enum { SLOTS_PER_THREAD = 3 };
static const long NANOSECONDS = 1000000000;

typedef struct slot {
    kr_context ctx;
    const kr_tasks *tasks;
    int index;
    void *result;
    bool succeeded;
    bool done; /* under the pool's lock */
} slot;

/* The slots are a ring, which holds the tasks from `collected` up to `started`. */
typedef struct worker_pool {
    kr_context *ctx;
    kr_tasks tasks;
    int slot_count, thread_count;
    slot *slots;
    pthread_t *threads;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    int started, collected;
    bool stopping;  /* no more tasks start */
    bool abandoned; /* and those that run are not wanted */
} worker_pool;

int kr_core_count(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return (int)kr_max64(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

static void perform(void *argument)
{
    slot *s = argument;
    s->result = s->tasks->perform(s->tasks->argument, &s->ctx.arena, s->index);
}

/* Called with the lock held, which it lets go while the task runs. A thread keeps one BLAS
 * buffer for all its tasks: one for each would spread over ever more of the heap. */
static void perform_next(worker_pool *c, char **blas_buffer, kr_cancellation *cancellation)
{
    slot *s = &c->slots[c->started % c->slot_count];
    s->tasks = &c->tasks;
    s->index = c->started++;
    pthread_mutex_unlock(&c->lock);
    kr_context_init(&s->ctx);
    s->ctx.blas_buffer = blas_buffer;
    s->ctx.is_task = true;
    s->ctx.cancellation = cancellation;
    s->succeeded = kr_try(&s->ctx, perform, s);
    s->ctx.cancellation = NULL; /* it is this thread's */
    pthread_mutex_lock(&c->lock);
    s->done = true;
    c->stopping |= !s->succeeded; /* the tasks before it have all started */
    pthread_cond_broadcast(&c->changed);
}

static int is_abandoned(void *argument)
{
    worker_pool *c = argument;
    pthread_mutex_lock(&c->lock);
    bool abandoned = c->abandoned;
    pthread_mutex_unlock(&c->lock);
    return abandoned;
}

static void *work(void *argument)
{
    worker_pool *c = argument;
    char *blas_buffer = NULL;
    kr_cancellation cancellation = {is_abandoned, c};
    pthread_mutex_lock(&c->lock);
    while (!c->stopping && c->started < c->tasks.count) {
        if (c->started - c->collected < c->slot_count)
            perform_next(c, &blas_buffer, &cancellation);
        else
            pthread_cond_wait(&c->changed, &c->lock);
    }
    pthread_mutex_unlock(&c->lock);
    free(blas_buffer);
    return NULL;
}

static void collect(worker_pool *c, slot *s)
{
    for (const kr_notice *notice = s->ctx.notices; notice; notice = notice->next)
        kr_notify(c->ctx, "%s", notice->text);
    if (!s->succeeded) {
        c->ctx->error = s->ctx.error;
        kr_rethrow(c->ctx);
    }
    c->tasks.collect(c->tasks.argument, s->result, s->index);
    kr_context_destroy(&s->ctx);
}

/* Waits only a while, so that the caller can look for a cancellation. */
static bool is_done_soon(worker_pool *c, const slot *s)
{
    struct timespec until;
    timespec_get(&until, TIME_UTC);
    until.tv_nsec += KR_CANCEL_POLL_MS * (NANOSECONDS / 1000);
    until =
        (struct timespec){until.tv_sec + until.tv_nsec / NANOSECONDS, until.tv_nsec % NANOSECONDS};

    pthread_mutex_lock(&c->lock);
    if (c->thread_count == 0)
        perform_next(c, c->ctx->blas_buffer, c->ctx->cancellation);
    if (!s->done)
        pthread_cond_timedwait(&c->changed, &c->lock, &until);
    bool done = s->done;
    pthread_mutex_unlock(&c->lock);
    return done;
}

static void collect_all(void *argument)
{
    worker_pool *c = argument;
    while (c->collected < c->tasks.count) {
        slot *s = &c->slots[c->collected % c->slot_count];
        do
            kr_poll_cancellation(c->ctx);
        while (!is_done_soon(c, s));
        collect(c, s);

        pthread_mutex_lock(&c->lock);
        s->done = false;
        c->collected++;
        pthread_cond_broadcast(&c->changed);
        pthread_mutex_unlock(&c->lock);
    }
}

static void stop_workers(worker_pool *c)
{
    pthread_mutex_lock(&c->lock);
    c->stopping = c->abandoned = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
    for (int i = 0; i < c->thread_count; i++)
        pthread_join(c->threads[i], NULL);
    for (int i = 0; i < c->slot_count; i++)
        kr_context_destroy(&c->slots[i].ctx);
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
}

void kr_perform_tasks(kr_context *ctx, kr_tasks tasks)
{
    kr_arena scratch = {ctx};
    int wanted =
        (int)kr_min64(kr_core_count(), tasks.most_at_once ? tasks.most_at_once : tasks.count);
    worker_pool c = {ctx, tasks, wanted * SLOTS_PER_THREAD, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    c.slots = KR_NEW(&scratch, slot, c.slot_count);
    c.threads = KR_NEW(&scratch, pthread_t, wanted);
    while (wanted > 1 && c.thread_count < wanted &&
           pthread_create(&c.threads[c.thread_count], NULL, work, &c) == 0)
        c.thread_count++;

    bool succeeded = kr_try(ctx, collect_all, &c);
    stop_workers(&c);
    kr_arena_clear(&scratch);
    if (!succeeded)
        kr_rethrow(ctx);
}
