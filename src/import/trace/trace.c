/* A trace: the holder of records, and of the first error. */
#include <stdlib.h>
#include <string.h>

#include "import/trace/record.h"

struct kr_kept_error {
    kr_error error;
    char text[KR_ERROR_TEXT_SIZE];
};

kr_trace *kr_trace_new(void)
{
    return calloc(1, sizeof(kr_trace));
}

void kr_trace_free(kr_trace *trace)
{
    if (!trace)
        return;
    for (kr_record *record = trace->newest, *older; record; record = older) {
        older = record->older;
        kr_record_release(record);
    }
    free(trace->failure);
    free(trace->text);
    free(trace);
}

kr_status kr_trace_status(const kr_trace *trace)
{
    return trace ? trace->status : KR_OUT_OF_MEMORY;
}

const char *kr_trace_error(const kr_trace *trace)
{
    if (kr_trace_status(trace) == KR_OK)
        return "";
    return trace && trace->failure ? trace->failure->text : "there is no memory\n";
}

void kr_trace_set_cancel(kr_trace *trace, kr_cancel_callback *callback, void *argument)
{
    if (trace)
        trace->cancellation = (kr_cancellation){callback, argument};
}

void kr_pass_on_error(kr_context *ctx, const kr_trace *trace)
{
    if (trace->status == KR_OK)
        return;
    if (!trace->failure)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for an error");
    ctx->error = trace->failure->error;
    kr_rethrow(ctx);
}

const char *kr_trace_keep_text(kr_context *ctx, kr_trace *trace, const char *text)
{
    free(trace->text);
    trace->text = strdup(text);
    if (!trace->text)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for a text");
    return trace->text;
}

typedef struct attempt {
    kr_context ctx;
    void *(*body)(kr_context *ctx, void *argument);
    void *argument, *result;
} attempt;

static void run_attempt(void *argument)
{
    attempt *a = argument;
    a->result = a->body(&a->ctx, a->argument);
}

void *kr_trace_run(kr_trace *trace, void *(*body)(kr_context *ctx, void *argument), void *argument)
{
    if (kr_trace_status(trace) != KR_OK)
        return NULL;
    attempt a = {.body = body, .argument = argument};
    kr_context_init(&a.ctx);
    if (!kr_try_cancellably(&a.ctx, trace->cancellation, run_attempt, &a)) {
        a.result = NULL;
        trace->status = a.ctx.error.status;
        trace->failure = malloc(sizeof *trace->failure);
        if (trace->failure) {
            trace->failure->error = a.ctx.error;
            kr_write_error(trace->failure->text, &a.ctx.error);
        }
    }
    kr_context_destroy(&a.ctx);
    return a.result;
}
