#include "api/job.h"

#include <stdlib.h>
#include <string.h>

const char *kr_version(void)
{
    return KR_VERSION;
}

kr_job *kr_job_new(void)
{
    kr_job *job = calloc(1, sizeof *job);
    if (job) {
        kr_context_init(&job->settings);
        kr_context_init(&job->work);
    }
    return job;
}

static void forget_texts(kr_job *job)
{
    free(job->kept_report);
    free(job->kept_notices);
    free(job->long_error);
    job->kept_report = job->kept_notices = job->long_error = NULL;
    job->error[0] = '\0';
}

void kr_job_free(kr_job *job)
{
    if (!job)
        return;
    forget_texts(job);
    kr_context_destroy(&job->settings);
    free(job);
}

void kr_set_progress(kr_job *job, kr_progress_callback *callback, void *argument)
{
    job->progress = (kr_progress){callback, argument};
}

void kr_set_cancel(kr_job *job, kr_cancel_callback *callback, void *argument)
{
    job->cancellation = (kr_cancellation){callback, argument};
}

static kr_status take_error(kr_job *job, const kr_context *ctx)
{
    free(job->long_error);
    job->long_error = NULL;
    kr_write_error(job->error, &ctx->error);
    return ctx->error.status;
}

static void fail_as_setting_did(void *argument)
{
    kr_job *job = argument;
    job->work.error = job->settings.error;
    kr_rethrow(&job->work);
}

kr_status kr_job_set(kr_job *job, void (*change)(void *), void *argument)
{
    job->error[0] = '\0';
    if (kr_try(&job->settings, change, argument))
        return KR_OK;
    /* A script wants a report of this failure too. */
    return job->options.json ? kr_job_run(job, fail_as_setting_did, job)
                             : take_error(job, &job->settings);
}

typedef struct refusal {
    kr_context *ctx;
    const char *cause, *advice;
} refusal;

static void refuse(void *argument)
{
    const refusal *r = argument;
    kr_fail(r->ctx, KR_BAD_USAGE, "%s\n%s", kr_printable(&r->ctx->arena, r->cause), r->advice);
}

kr_status kr_refuse_usage(kr_job *job, const char *cause, const char *advice)
{
    return kr_job_set(job, refuse,
                      &(refusal){&job->settings, cause ? cause : "", advice ? advice : ""});
}

static void keep_texts(void *argument)
{
    kr_job *job = argument;
    job->work.limits_memory = false;
    kr_text notices = {&job->work.arena};
    for (const kr_notice *notice = job->work.notices; notice; notice = notice->next)
        kr_text_append(&notices, "%s\n", notice->text);
    job->kept_notices = strdup(kr_text_string(&notices));
    if (job->details.length)
        job->long_error =
            strdup(kr_format(&job->work.arena, "%s%s", job->error, job->details.chars));
    bool as_json = job->options.json && (job->facts.target || job->facts.status != KR_OK);
    job->facts.error = kr_job_error(job);
    job->kept_report =
        strdup(as_json ? kr_facts_as_json(&job->work, &job->facts) : kr_text_string(&job->report));
    if (!job->kept_report || !job->kept_notices)
        kr_fail(&job->work, KR_OUT_OF_MEMORY, "there is no memory for the report");
}

kr_status kr_job_run(kr_job *job, void (*command)(void *), void *argument)
{
    kr_context *ctx = &job->work;
    forget_texts(job);
    job->report = job->details = (kr_text){&ctx->arena};
    job->facts = (kr_facts){KR_VERSION, .is_verbose = job->options.verbose};
    job->entries = (kr_entry_facts){0};
    kr_status status = kr_try_cancellably(ctx, job->cancellation, command, argument)
                           ? KR_OK
                           : take_error(job, ctx);
    job->facts.status = status;
    if (!kr_try(ctx, keep_texts, job) && status == KR_OK)
        status = take_error(job, ctx);
    kr_context_destroy(ctx);
    job->function = NULL;
    return status;
}

const char *kr_job_report(const kr_job *job)
{
    return job->kept_report ? job->kept_report : "";
}

const char *kr_job_notices(const kr_job *job)
{
    return job->kept_notices ? job->kept_notices : "";
}

const char *kr_job_error(const kr_job *job)
{
    return job->long_error && job->error[0] ? job->long_error : job->error;
}
