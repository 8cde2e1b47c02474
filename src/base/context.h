/* The owner of one job's memory, resources, error and notices.
 *
 * kr_fail records an error and unwinds to the innermost kr_try, so no code runs on after a failed
 * check and none tests a status. That leaks nothing, because the context owns all that is
 * allocated or opened. A context belongs to one thread. */
#ifndef KR_BASE_CONTEXT_H
#define KR_BASE_CONTEXT_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kerf/status.h"

#define KR_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define KR_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct kr_context kr_context;
typedef struct kr_block kr_block;
typedef struct kr_chunk kr_chunk;
typedef struct kr_slab kr_slab;
typedef struct kr_team kr_team;

/* See base/arena.h. Start one as `kr_arena scratch = {ctx};`. */
typedef struct kr_arena {
    kr_context *ctx;
    kr_chunk *chunks;
    char *next;
    size_t room, total;
} kr_arena;

typedef struct kr_error {
    kr_status status;
    char cause[4096];
    char advice[512]; /* what to try; may be empty */
} kr_error;

/* Whether the job must end: it says nothing of the model, so no handler may note it and go on. */
static inline bool kr_is_fatal(const kr_error *error)
{
    return error->status == KR_OUT_OF_MEMORY || error->status == KR_CANCELLED;
}

/* The error as lines for people to read. */
enum { KR_ERROR_TEXT_SIZE = sizeof(kr_error) + 32 };
void kr_write_error(char text[KR_ERROR_TEXT_SIZE], const kr_error *error);

typedef struct kr_notice {
    struct kr_notice *next;
    char text[];
} kr_notice;

/* One call's, which the contexts on its thread share. Start one with the first two members. */
typedef struct kr_cancellation {
    kr_cancel_callback *is_wanted; /* or NULL */
    void *argument;
    double next_poll;
    bool has_come;
} kr_cancellation;

struct kr_context {
    kr_arena arena; /* for all that lives as long as the job */
    kr_error error;
    kr_notice *notices; /* oldest first */
    jmp_buf *handler;
    kr_cancellation *cancellation; /* NULL while the job cannot be cancelled */
    kr_block *blocks;
    char **blas_buffer; /* where base/blas.c keeps what it takes from malloc */
    bool avoids_blas;   /* see eval/folding.c */

    struct kr_thunks *thunks; /* see ir/constant_computed.c */

    /* See base/slabs.h. A run uses them, and frees them afterwards unless they are kept. */
    kr_slab *slabs;
    bool uses_slabs, keeps_slabs;

    /* See base/team.h. A run shares its work, unless it is one task among others. */
    kr_team *team;
    bool shares_work, is_task;

    /* See kr_allowance. */
    bool limits_memory;
    int64_t input_size, held;
};

void kr_context_init(kr_context *ctx);
void kr_context_destroy(kr_context *ctx);

/* Runs body(argument). Returns false, with ctx->error set, if it failed. */
bool kr_try(kr_context *ctx, void (*body)(void *), void *argument);

/* The same, for a whole call of the library. If it is cancelled, that is its error, whatever the
 * handlers within have made of it. */
bool kr_try_cancellably(kr_context *ctx, kr_cancellation cancellation, void (*body)(void *),
                        void *argument);

/* The cause is a lower-case clause with no full stop. Text after a newline is the advice. */
_Noreturn void kr_fail(kr_context *ctx, kr_status status, const char *format, ...) KR_PRINTF(3);

/* Passes the error that kr_try caught on to the next one out. */
_Noreturn void kr_rethrow(kr_context *ctx);

enum { KR_CANCEL_POLL_MS = 50 };

/* Fails if the job has been cancelled, and from then on always. Taking heap memory does this, so
 * only a long loop that takes none needs it. */
void kr_poll_cancellation(kr_context *ctx);

/* The last chance to cancel. After it the job runs to its end, so that one that is cancelled has
 * changed nothing. */
void kr_end_cancellation(kr_context *ctx);

/* Tells the user of something that is no error. Repeats are dropped. */
void kr_notify(kr_context *ctx, const char *format, ...) KR_PRINTF(2);

/* A few bytes of a model can ask for terabytes. So while `limits_memory` is set, the memory that a
 * job holds, each constant and each file that it writes stay within this many bytes: a fixed
 * amount, and a multiple of the files that it has open. */
int64_t kr_allowance(const kr_context *ctx);
void kr_require_allowance(kr_context *ctx, int64_t size, const char *what);

enum { KR_HUGE_PAGE_SIZE = 2 << 20 };

/* Uninitialized memory that can be freed early; the context frees what is left. */
void *kr_heap_alloc(kr_context *ctx, size_t size);
void kr_heap_free(kr_context *ctx, void *memory);

/* Zeroed heap memory, on which `release` is called just before it is freed. */
void *kr_heap_resource(kr_context *ctx, size_t size, void (*release)(void *));

/* Size arithmetic that fails instead of overflowing. */
int64_t kr_checked_add(kr_context *ctx, int64_t a, int64_t b);
int64_t kr_checked_mul(kr_context *ctx, int64_t a, int64_t b);

static inline int64_t kr_min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t kr_max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Rounds toward minus infinity; b is not zero. */
static inline int64_t kr_floor_div64(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

#endif
