#include "base/spool.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Larger blocks would leave the cache before they are written. */
enum { BLOCK_SIZE = 256 << 10, BLOCK_COUNT = 4 };

typedef struct block {
    int64_t position;
    size_t size;
    char *bytes;
} block;

/* A ring. Blocks from `written` up to `filled` are the thread's, and the next is the caller's. */
struct kr_spool {
    kr_context *ctx;
    int descriptor;
    block blocks[BLOCK_COUNT];
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    int64_t filled, written;
    bool stopping;
    int error;
};

static int write_block(int descriptor, const block *b)
{
    for (size_t done = 0; done < b->size;) {
        ssize_t count =
            pwrite(descriptor, b->bytes + done, b->size - done, b->position + (int64_t)done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* Called with the lock held, which it lets go while it writes. */
static void write_oldest(kr_spool *s)
{
    block *b = &s->blocks[s->written % BLOCK_COUNT];
    pthread_mutex_unlock(&s->lock);
    int error = write_block(s->descriptor, b);
    b->size = 0;
    pthread_mutex_lock(&s->lock);
    s->error = s->error ? s->error : error;
    s->written++;
    pthread_cond_signal(&s->changed);
}

static void *write_until_stopped(void *spool)
{
    kr_spool *s = spool;
    pthread_mutex_lock(&s->lock);
    while (!s->stopping) {
        if (s->written < s->filled)
            write_oldest(s);
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void stop(void *spool)
{
    kr_spool *s = spool;
    pthread_mutex_lock(&s->lock);
    s->stopping = true;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    if (s->has_thread)
        pthread_join(s->thread, NULL);
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->lock);
}

kr_spool *kr_spool_new(kr_context *ctx, int descriptor)
{
    /* Allocated first, so that the context frees it after the thread has stopped. */
    char *bytes = kr_heap_alloc(ctx, (size_t)BLOCK_COUNT * BLOCK_SIZE);
    kr_spool *s = kr_heap_resource(ctx, sizeof *s, stop);
    *s = (kr_spool){ctx, descriptor, .lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        s->blocks[i].bytes = bytes + i * BLOCK_SIZE;
    return s;
}

/* Hands over the caller's block, and waits until at most `backlog` are unwritten. A small file
 * never starts the thread; without one, the caller writes. */
static int hand_over(kr_spool *s, int backlog)
{
    if (backlog && !s->filled)
        s->has_thread = pthread_create(&s->thread, NULL, write_until_stopped, s) == 0;
    pthread_mutex_lock(&s->lock);
    s->filled++;
    pthread_cond_signal(&s->changed);
    while (s->filled - s->written > backlog) {
        if (s->has_thread)
            pthread_cond_wait(&s->changed, &s->lock);
        else
            write_oldest(s);
    }
    int error = s->error;
    pthread_mutex_unlock(&s->lock);
    return error;
}

int kr_spool_write(kr_spool *spool, int64_t position, const void *bytes, size_t size)
{
    int error = 0;
    for (int64_t at = position, end = position + (int64_t)size; at < end && !error;) {
        block *b = &spool->blocks[spool->filled % BLOCK_COUNT];
        if (b->size && (at != b->position + (int64_t)b->size || at % BLOCK_SIZE == 0)) {
            error = hand_over(spool, BLOCK_COUNT - 1);
            continue;
        }
        int64_t count = kr_min64(end - at, BLOCK_SIZE - at % BLOCK_SIZE);
        memcpy(b->bytes + b->size, (const char *)bytes + (at - position), (size_t)count);
        b->position = at - (int64_t)b->size;
        b->size += (size_t)count;
        at += count;
    }
    return error;
}

int kr_spool_finish(kr_spool *spool)
{
    int error = hand_over(spool, 0);
    kr_context *ctx = spool->ctx;
    char *bytes = spool->blocks[0].bytes;
    kr_heap_free(ctx, spool);
    kr_heap_free(ctx, bytes);
    return error;
}
