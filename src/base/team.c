#include "base/team.h"

#include <pthread.h>

#include "base/parallel.h"

enum { MAX_HELPERS = 7 }; /* kernels are soon bound by memory */

typedef struct helper {
    kr_team *team;
    kr_context ctx;
    pthread_t thread;
} helper;

struct kr_team {
    helper helpers[MAX_HELPERS];
    int thread_count;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_work, is_idle;
    kr_work *work;
    void *argument;
    int64_t next, count, grain;
    int busy_count;
    bool is_dismissed, has_failed;
    kr_error error;
};

typedef struct part {
    kr_context *ctx;
    kr_work *work;
    void *argument;
    int64_t first, end;
} part;

static void do_part(void *argument)
{
    const part *p = argument;
    p->work(p->ctx, p->argument, p->first, p->end);
}

/* Called with the lock held, which it lets go while it works. */
static void take_parts(kr_team *t, kr_context *ctx)
{
    t->busy_count++;
    while (t->next < t->count) {
        part p = {ctx, t->work, t->argument, t->next, kr_min64(t->next + t->grain, t->count)};
        t->next = p.end;
        pthread_mutex_unlock(&t->lock);
        bool succeeded = kr_try(ctx, do_part, &p);
        pthread_mutex_lock(&t->lock);
        if (!succeeded) {
            t->error = ctx->error;
            t->has_failed = true;
            t->next = t->count;
        }
    }
    if (--t->busy_count == 0)
        pthread_cond_signal(&t->is_idle);
}

static void *help(void *argument)
{
    helper *h = argument;
    kr_team *t = h->team;
    pthread_mutex_lock(&t->lock);
    for (take_parts(t, &h->ctx); !t->is_dismissed; take_parts(t, &h->ctx))
        pthread_cond_wait(&t->has_work, &t->lock);
    pthread_mutex_unlock(&t->lock);
    return NULL;
}

static void free_team(void *team)
{
    kr_team *t = team;
    for (int i = 0; i < MAX_HELPERS; i++)
        kr_context_destroy(&t->helpers[i].ctx);
    pthread_cond_destroy(&t->has_work);
    pthread_cond_destroy(&t->is_idle);
    pthread_mutex_destroy(&t->lock);
}

/* Where the system gives no more threads, fewer do the work. */
static kr_team *assemble(kr_context *ctx, int size)
{
    kr_team *t = ctx->team;
    if (!t) {
        t = ctx->team = kr_heap_resource(ctx, sizeof *t, free_team);
        t->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        t->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        t->is_idle = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        for (helper *h = t->helpers; h < t->helpers + MAX_HELPERS; h++) {
            kr_context_init(&h->ctx);
            h->ctx.uses_slabs = true;
            h->team = t;
        }
    }
    for (; t->thread_count < size - 1; t->thread_count++) {
        helper *h = &t->helpers[t->thread_count];
        if (pthread_create(&h->thread, NULL, help, h) != 0)
            break;
    }
    return t;
}

int kr_team_size(const kr_context *ctx)
{
    return ctx->shares_work ? (int)kr_min64(kr_core_count(), MAX_HELPERS + 1) : 1;
}

void kr_share_work(kr_context *ctx, int64_t count, int64_t grain, kr_work *work, void *argument)
{
    int size = count > grain ? kr_team_size(ctx) : 1;
    if (size == 1) {
        for (int64_t first = 0; first < count; first += grain)
            work(ctx, argument, first, kr_min64(first + grain, count));
        return;
    }
    kr_team *t = assemble(ctx, size);
    ctx->shares_work = false;
    pthread_mutex_lock(&t->lock);
    t->work = work;
    t->argument = argument;
    t->next = 0;
    t->count = count;
    t->grain = grain;
    t->has_failed = false;
    pthread_cond_broadcast(&t->has_work);
    take_parts(t, ctx);
    while (t->busy_count)
        pthread_cond_wait(&t->is_idle, &t->lock);
    pthread_mutex_unlock(&t->lock);
    ctx->shares_work = true;
    if (t->has_failed) {
        ctx->error = t->error;
        kr_rethrow(ctx);
    }
}

void kr_dismiss_team(kr_context *ctx)
{
    kr_team *t = ctx->team;
    if (!t)
        return;
    pthread_mutex_lock(&t->lock);
    t->is_dismissed = true;
    pthread_cond_broadcast(&t->has_work);
    pthread_mutex_unlock(&t->lock);
    while (t->thread_count)
        pthread_join(t->helpers[--t->thread_count].thread, NULL);
    t->is_dismissed = false;
}
