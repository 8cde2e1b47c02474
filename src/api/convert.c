#include "api/page.h"
#include "api/report.h"
#include "base/clock.h"
#include "ir/print.h"
#include "report/outcomes.h"

/* Each source node, with the ops that it became. */
static void report_origins(kr_text *report, const kr_facts *facts)
{
    const kr_dims *dims = facts->import.module->dims;
    kr_outcomes outcomes = kr_outcomes_of(facts);
    for (const kr_outcome *each = outcomes.items; outcomes.count--; each++) {
        if (each->origin || each->written.ops.count)
            kr_text_append(report, "%s\n%s",
                           each->origin ? kr_origin_text(dims, each->origin) : "the interface",
                           each->written.ops.count ? "" : "    folded or fused away\n");
        for (int i = 0; i < each->written.ops.count; i++) {
            const kr_written_op *op = &each->written.ops.items[i];
            kr_text_append(report, "    %s %s\n", op->name,
                           kr_type_text(dims, op->dtype, op->shape));
        }
    }
}

static void report_conversion(kr_text *report, const kr_facts *facts)
{
    kr_arena *arena = report->arena;
    if (facts->is_verbose)
        report_origins(report, facts);
    kr_report_interface(report, &facts->import);
    kr_text_append(report, "%s", kr_text_string(facts->compiled.report));
    kr_text_append(report, "wrote   %s: %s, %s, %s, in %.0f ms\n",
                   kr_printable(arena, facts->output),
                   kr_count_text(arena, facts->written.ops.count, "op"),
                   kr_count_text(arena, kr_transpose_count(&facts->written), "transpose"),
                   kr_amount_text(arena, (double)facts->written.size, "B"), facts->milliseconds);
}

static void compile(kr_job *job)
{
    kr_facts *facts = &job->facts;
    const kr_target *target = job->options.target;
    if (!target)
        target = kr_choose_target(&job->work, NULL, job->output);
    const kr_target *declared = target;
    target = facts->target = kr_narrow_target(&job->work, &job->options, target, job->output);
    facts->model = job->function ? NULL : job->model.path;
    kr_check_quantize_options(&job->work, &job->options);
    facts->import = kr_import_job(job);
    kr_protect_sources(facts->import.module, job->output);
    facts->compiled = kr_compile(job, &facts->import, target);
    kr_note_interface(facts);
    if (target != declared)
        kr_list_problems(job, target, facts->compiled.problems);
    kr_require_no_problems(job, facts->compiled.problems);
}

static void check(void *argument)
{
    kr_job *job = argument;
    kr_check_compilation(job, &job->facts.compiled);
}

static void convert(void *argument)
{
    kr_job *job = argument;
    kr_facts *facts = &job->facts;
    double start = kr_milliseconds();
    kr_output *page = job->options.page ? kr_open_page(job) : NULL;
    compile(job);
    if (job->options.checks && !kr_try(&job->work, check, job)) {
        /* That is when the plot is wanted most. */
        if (page && job->work.error.status == KR_CHECK_FAILED)
            kr_fail_with_page(job, page);
        kr_rethrow(&job->work);
    }
    if (page)
        kr_compare_for_page(job);

    facts->written = kr_write(&facts->compiled, job->output);
    facts->output = job->output;
    facts->milliseconds = kr_milliseconds() - start;
    report_conversion(&job->report, facts);
    if (page) {
        kr_write_page(job, page);
        kr_text_append(&job->report, "report  %s\n",
                       kr_printable(&job->work.arena, job->options.page));
    }
}

kr_status kr_convert(kr_job *job, const char *model, const char *output)
{
    job->model = (kr_source){model};
    job->output = output;
    return kr_job_run(job, convert);
}

kr_status kr_convert_bytes(kr_job *job, const void *bytes, size_t size, const char *name,
                           const char *output)
{
    job->model = (kr_source){name ? name : "model", bytes ? bytes : "", bytes ? size : 0};
    job->output = output;
    return kr_job_run(job, convert);
}

static void refuse_null_function(void *argument)
{
    kr_fail(&((kr_job *)argument)->work, KR_BAD_USAGE, "the function is NULL");
}

kr_status kr_convert_function(kr_job *job, const kr_function *function, const char *output)
{
    job->function = function;
    job->output = output;
    return kr_job_run(job, function ? convert : refuse_null_function);
}
