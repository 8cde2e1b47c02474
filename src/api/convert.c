/* A conversion, with its --check and its --report. */
#include <string.h>

#include "api/job.h"
#include "base/clock.h"
#include "check/check.h"

static void fail_with_all(kr_job *job, kr_problems problems)
{
    kr_problems grouped = kr_group_problems(&job->work.arena, problems);
    for (int i = 0; i < grouped.count; i++) {
        const kr_problem *problem = &grouped.items[i];
        kr_text_append(&job->details, "  %s\n", problem->cause);
        if (problem->advice[0])
            kr_text_append(&job->details, "    try: %s\n", problem->advice);
    }
    kr_fail(&job->work, problems.items[0].status,
            "%d nodes will not convert to %s:", problems.count, job->facts.target->title);
}

static void require_comparable(kr_job *job)
{
    if (job->facts.target->chats)
        kr_fail(
            &job->work, KR_BAD_USAGE,
            "a file for %s has other inputs than its source, so their tensors cannot be compared\n"
            "leave out --check: `kerf verify` compares the tokens that they generate",
            job->facts.target->title);
}

static void require_chat_interface(kr_job *job)
{
    const kr_pass_options *options = &job->options.passes;
    const kr_interface_options *o = &options->interface;
    if (options->all_channels_last || options->channels_last.count || o->layouts.count ||
        o->types.count || o->means.count || o->scales.count || o->reverses_all || o->reversed.count)
        kr_fail(
            &job->work, KR_BAD_USAGE,
            "%s decides what the model takes and gives\n"
            "leave out the options that change the layout, type or values of an input or output",
            job->facts.target->title);
}

static void compile(kr_job *job)
{
    kr_facts *facts = &job->facts;
    const kr_target *target = job->options.target;
    if (!target)
        target = kr_choose_target(&job->work, NULL, job->output);
    facts->target = kr_narrow_target(&job->work, &job->options, target, job->output);
    if (job->options.checks)
        require_comparable(job);
    if (facts->target->chats)
        require_chat_interface(job);
    facts->model = job->function ? NULL : job->model.path;
    kr_check_quantize_options(&job->work, &job->options, facts->target);
    facts->import = kr_import_job(job);
    kr_protect_sources(facts->import.module, job->output);
    facts->compiled = kr_compile(job);
    kr_note_interface(facts);
    if (facts->target != target && facts->compiled.problems.count > 1) /* for a device */
        fail_with_all(job, facts->compiled.problems);
    kr_require_no_problems(job, facts->compiled.problems);
}

/* ---- Comparing it with its source ---- */

static kr_module *import_again(void *job)
{
    return kr_import_job(job).module;
}

static kr_subject subject_of(kr_job *job)
{
    require_comparable(job);
    const kr_constant **feeds = kr_read_feeds(job, job->facts.compiled.module);
    kr_protect_sources(job->facts.compiled.module, job->output); /* now with the feeds */
    return (kr_subject){&job->facts.compiled, feeds, import_again, job};
}

static void check(void *argument)
{
    kr_subject subject = subject_of(argument);
    kr_check(&subject, subject.compiled->report);
}

static void compare(void *argument)
{
    kr_job *job = argument;
    kr_subject subject = subject_of(job);
    job->facts.comparison = kr_compare_tensors(&subject);
}

/* ---- The page ---- */

/* A later entry has its name before the extension. */
static const char *page_path(kr_job *job)
{
    const char *path = job->options.page, *dot = strrchr(kr_file_name(path), '.');
    if (!job->entries.count)
        return path;
    char *name = (char *)kr_format(&job->work.arena, "%s", job->facts.entry);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    dot = dot ? dot : path + strlen(path);
    return kr_format(&job->work.arena, "%.*s.%s%s", (int)(dot - path), path, name, dot);
}

/* Comes before the work, so that a page that cannot be written costs nothing else. */
static void open_page(kr_job *job)
{
    kr_context *ctx = &job->work;
    const char *path = job->facts.page_path = page_path(job);
    kr_make_folder(ctx, kr_folder_of(ctx, path)); /* it may be the SavedModel's, which is to come */
    if (kr_is_same_file(ctx, path, job->output))
        kr_fail(ctx, KR_BAD_USAGE, "%s is also the output\nchoose another path for --report",
                kr_printable(&ctx->arena, path));
    job->facts.page = kr_output_open(ctx, path);
}

static const char *error_text(kr_context *ctx)
{
    char *text = KR_NEW(&ctx->arena, char, KR_ERROR_TEXT_SIZE);
    kr_write_error(text, &ctx->error);
    return text;
}

/* Adds the comparison to the facts, or else the reason why there is none. */
static void compare_for_page(kr_job *job)
{
    kr_context *ctx = &job->work;
    if (!kr_try(ctx, compare, job)) {
        /* Bad data from the user is an error. */
        if (job->options.feeds.count && ctx->error.status != KR_CHECK_FAILED)
            kr_rethrow(ctx);
        job->facts.why_not_compared = error_text(ctx);
        kr_notify(ctx, "the report has no plot: %s", ctx->error.cause);
    }
    kr_protect_sources(job->facts.import.module, job->facts.page_path); /* by now, the feeds too */
}

static void write_page(kr_context *ctx, const kr_facts *facts)
{
    kr_text text = kr_facts_as_page(ctx, facts);
    kr_output_write(facts->page, 0, text.chars, text.length);
    kr_output_commit(facts->page);
}

static void write_failure_page(void *argument)
{
    kr_job *job = argument;
    job->facts.status = job->work.error.status;
    job->facts.error = error_text(&job->work);
    compare_for_page(job);
    kr_note_unwritten(&job->facts);
    write_page(&job->work, &job->facts);
}

/* A failed check is when the plot is wanted most, so the page is written then too. */
static void check_or_fail(kr_job *job)
{
    kr_context *ctx = &job->work;
    if (kr_try(ctx, check, job))
        return;
    kr_error error = ctx->error;
    if (job->facts.page && error.status == KR_CHECK_FAILED && !kr_try(ctx, write_failure_page, job))
        kr_notify(ctx, "there is no report: %s", ctx->error.cause);
    ctx->error = error;
    kr_rethrow(ctx);
}

/* ---- The command ---- */

static void prepare_entry(kr_job *job)
{
    if (job->options.page)
        open_page(job);
    compile(job);
    if (job->options.checks)
        check_or_fail(job);
    if (job->options.page)
        compare_for_page(job);
}

static void note_written(kr_facts *facts, const char *path, kr_written written, double milliseconds)
{
    facts->output = path;
    facts->written = written;
    facts->milliseconds = milliseconds;
}

static void convert(void *argument)
{
    kr_job *job = argument;
    double start = kr_milliseconds();
    kr_for_each_entry(job, prepare_entry);
    if (job->options.page)
        kr_hold_path(&job->work, job->options.page); /* so that it is this model's that stays */

    kr_written written = kr_write(&job->facts.compiled, job->output);
    double milliseconds = kr_milliseconds() - start;
    note_written(&job->facts, job->output, written, milliseconds);
    for (int i = 0; i < job->entries.count; i++)
        note_written(&job->entries.items[i], job->output, written, milliseconds);
    kr_report_conversion(&job->report, &job->facts);
    for (int i = 0; job->options.page && i < job->entries.count; i++) {
        write_page(&job->work, &job->entries.items[i]);
        kr_text_append(&job->report, "report  %s\n",
                       kr_printable(&job->work.arena, job->entries.items[i].page_path));
    }
}

kr_status kr_convert(kr_job *job, const char *model, const char *output)
{
    job->model = (kr_source){model};
    job->output = output;
    return kr_job_run(job, convert, job);
}

kr_status kr_convert_bytes(kr_job *job, const void *bytes, size_t size, const char *name,
                           const char *output)
{
    job->model = (kr_source){name ? name : "model", bytes ? bytes : "", bytes ? size : 0};
    job->output = output;
    return kr_job_run(job, convert, job);
}

static void refuse_null_function(void *argument)
{
    kr_fail(&((kr_job *)argument)->work, KR_BAD_USAGE, "the function is NULL");
}

kr_status kr_convert_function(kr_job *job, const kr_function *function, const char *output)
{
    job->function = function;
    job->output = output;
    return kr_job_run(job, function ? convert : refuse_null_function, job);
}
