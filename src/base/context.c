#include "base/context.h"

#include <locale.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/slabs.h"

enum { MAX_NOTICES = 64 };
enum { FIXED_ALLOWANCE = 1 << 30, ALLOWANCE_PER_BYTE = 256 };

struct kr_block {
    kr_block *previous, *next;
    void (*release)(void *);
    int64_t counted_size;
    alignas(max_align_t) char payload[];
};

void kr_context_init(kr_context *ctx)
{
    *ctx = (kr_context){.arena = {ctx}};
}

static void free_block(kr_context *ctx, kr_block *block)
{
    if (!kr_slabs_give_back(ctx->slabs, block))
        free(block);
}

void kr_context_destroy(kr_context *ctx)
{
    /* Newest first, so that a release function may still read older blocks. */
    for (kr_block *block = ctx->blocks, *next; block; block = next) {
        next = block->next;
        if (block->release)
            block->release(block->payload);
        free_block(ctx, block);
    }
    kr_slabs_trim(&ctx->slabs);
    kr_context_init(ctx);
}

static bool try_body(kr_context *ctx, void (*body)(void *), void *argument)
{
    jmp_buf here;
    jmp_buf *outer = ctx->handler;
    ctx->handler = &here;
    if (setjmp(here)) {
        ctx->handler = outer;
        return false;
    }
    body(argument);
    ctx->handler = outer;
    return true;
}

/* The outermost call puts its thread in the C locale: in the host's, "1,5" may be one number. */
bool kr_try(kr_context *ctx, void (*body)(void *), void *argument)
{
    locale_t plain = ctx->handler ? (locale_t)0 : newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return try_body(ctx, body, argument);
    locale_t host = uselocale(plain);
    bool succeeded = try_body(ctx, body, argument);
    uselocale(host);
    freelocale(plain);
    return succeeded;
}

static const kr_error cancelled = {KR_CANCELLED, "the call was cancelled"};

bool kr_try_cancellably(kr_context *ctx, kr_cancellation cancellation, void (*body)(void *),
                        void *argument)
{
    ctx->cancellation = &cancellation;
    bool succeeded = kr_try(ctx, body, argument);
    ctx->cancellation = NULL;
    if (cancellation.has_come)
        ctx->error = cancelled;
    return succeeded && !cancellation.has_come;
}

void kr_rethrow(kr_context *ctx)
{
    longjmp(*ctx->handler, 1);
}

void kr_fail(kr_context *ctx, kr_status status, const char *format, ...)
{
    kr_error error = {.status = status}; /* a copy: the arguments may point into ctx->error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.cause, sizeof error.cause, format, arguments);
    va_end(arguments);

    char *advice = strchr(format, '\n') ? strrchr(error.cause, '\n') : NULL;
    if (advice) {
        *advice = '\0';
        snprintf(error.advice, sizeof error.advice, "%s", advice + 1);
    }
    ctx->error = error;
    kr_rethrow(ctx);
}

void kr_write_error(char text[KR_ERROR_TEXT_SIZE], const kr_error *error)
{
    snprintf(text, KR_ERROR_TEXT_SIZE, "%s\n%s%s%s", error->cause,
             error->advice[0] ? "  try: " : "", error->advice, error->advice[0] ? "\n" : "");
}

void kr_poll_cancellation(kr_context *ctx)
{
    kr_cancellation *c = ctx->cancellation;
    if (!c || !c->is_wanted)
        return;
    if (!c->has_come && kr_milliseconds() >= c->next_poll) {
        c->has_come = c->is_wanted(c->argument);
        c->next_poll = kr_milliseconds() + KR_CANCEL_POLL_MS;
    }
    if (c->has_come)
        kr_fail(ctx, cancelled.status, "%s", cancelled.cause);
}

void kr_end_cancellation(kr_context *ctx)
{
    if (ctx->cancellation)
        ctx->cancellation->next_poll = 0;
    kr_poll_cancellation(ctx);
    ctx->cancellation = NULL;
}

void kr_notify(kr_context *ctx, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    kr_notice **link = &ctx->notices;
    for (int count = 1; *link; link = &(*link)->next, count++)
        if (count == MAX_NOTICES || strcmp((*link)->text, text) == 0)
            return;
    size_t size = strlen(text) + 1;
    *link = kr_heap_resource(ctx, sizeof(kr_notice) + size, NULL);
    memcpy((*link)->text, text, size);
}

int64_t kr_allowance(const kr_context *ctx)
{
    return ctx->limits_memory ? FIXED_ALLOWANCE + ALLOWANCE_PER_BYTE * ctx->input_size : INT64_MAX;
}

void kr_require_allowance(kr_context *ctx, int64_t size, const char *what)
{
    if (size > kr_allowance(ctx))
        kr_fail(ctx, KR_UNSUPPORTED,
                "%s would take %.3g GiB, and the limit for a model of this size is %.3g GiB\n"
                "check the model's sizes, and any given with --shape or --dim",
                what, (double)size / 0x1p30, (double)kr_allowance(ctx) / 0x1p30);
}

static kr_block *allocate(kr_context *ctx, size_t size)
{
#ifndef KR_SANITIZE /* AddressSanitizer sees overruns only in blocks from malloc */
    kr_block *block = ctx->uses_slabs ? kr_slabs_take(&ctx->slabs, size) : NULL;
    if (block)
        return block;
#endif
    (void)ctx;
    return kr_allocate_pages(size);
}

void *kr_heap_alloc(kr_context *ctx, size_t size)
{
    kr_poll_cancellation(ctx);
    if (size >= PTRDIFF_MAX / 2)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for %zu more bytes", size);
    int64_t counted_size = ctx->limits_memory ? (int64_t)size : 0;
    kr_require_allowance(ctx, ctx->held + counted_size, "the memory to convert it");
    kr_block *block = allocate(ctx, sizeof(kr_block) + size);
    if (!block)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for %zu more bytes", size);
    *block = (kr_block){.next = ctx->blocks, .counted_size = counted_size};
    ctx->held += counted_size;
    if (ctx->blocks)
        ctx->blocks->previous = block;
    ctx->blocks = block;
    return block->payload;
}

void *kr_heap_resource(kr_context *ctx, size_t size, void (*release)(void *))
{
    void *memory = memset(kr_heap_alloc(ctx, size), 0, size);
    ctx->blocks->release = release;
    return memory;
}

void kr_heap_free(kr_context *ctx, void *memory)
{
    if (!memory)
        return;
    kr_block *block = (kr_block *)((char *)memory - offsetof(kr_block, payload));
    if (block->release)
        block->release(memory);
    *(block->previous ? &block->previous->next : &ctx->blocks) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    ctx->held -= block->counted_size;
    free_block(ctx, block);
}

int64_t kr_checked_add(kr_context *ctx, int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        kr_fail(ctx, KR_INVALID_MODEL, "a size does not fit in 64 bits");
    return sum;
}

int64_t kr_checked_mul(kr_context *ctx, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        kr_fail(ctx, KR_INVALID_MODEL, "a size does not fit in 64 bits");
    return product;
}
