#include "api/page.h"

kr_output *kr_open_page(kr_job *job)
{
    kr_context *ctx = &job->work;
    const char *path = job->options.page;
    kr_make_folder(ctx, kr_folder_of(ctx, path)); /* it may be the SavedModel's, which is to come */
    if (kr_is_same_file(ctx, path, job->output))
        kr_fail(ctx, KR_BAD_USAGE, "%s is also the output\nchoose another path for --report",
                kr_printable(&ctx->arena, path));
    return kr_output_open(ctx, path);
}

static const char *error_text(kr_context *ctx)
{
    char *text = KR_NEW(&ctx->arena, char, KR_ERROR_TEXT_SIZE);
    kr_write_error(text, &ctx->error);
    return text;
}

static void compare(void *argument)
{
    kr_job *job = argument;
    job->facts.comparison = kr_compare_with_source(job, &job->facts.compiled);
}

void kr_compare_for_page(kr_job *job)
{
    kr_context *ctx = &job->work;
    if (!kr_try(ctx, compare, job)) {
        /* Data that the user gave is not to be passed over. */
        if (job->options.feeds.count && ctx->error.status != KR_CHECK_FAILED)
            kr_rethrow(ctx);
        job->facts.why_not_compared = error_text(ctx);
        kr_notify(ctx, "the report has no plot: %s", ctx->error.cause);
    }
    kr_protect_sources(job->facts.import.module, job->options.page); /* by now, the feeds too */
}

void kr_write_page(kr_job *job, kr_output *page)
{
    kr_text text = kr_facts_as_page(&job->work, &job->facts);
    kr_output_write(page, 0, text.chars, text.length);
    kr_output_commit(page);
}

typedef struct failure {
    kr_job *job;
    kr_output *page;
} failure;

static void write_failure(void *argument)
{
    const failure *f = argument;
    f->job->facts.status = f->job->work.error.status;
    f->job->facts.error = error_text(&f->job->work);
    kr_compare_for_page(f->job);
    kr_note_unwritten(&f->job->facts);
    kr_write_page(f->job, f->page);
}

void kr_fail_with_page(kr_job *job, kr_output *page)
{
    kr_context *ctx = &job->work;
    kr_error error = ctx->error;
    if (!kr_try(ctx, write_failure, &(failure){job, page}))
        kr_notify(ctx, "there is no report: %s", ctx->error.cause);
    ctx->error = error;
    kr_rethrow(ctx);
}
