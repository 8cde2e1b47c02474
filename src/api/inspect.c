#include "api/job.h"
#include "ir/print.h"

static void inspect_entry(kr_job *job)
{
    kr_context *ctx = &job->work;
    kr_facts *facts = &job->facts;
    const kr_target *target =
        job->options.target ? job->options.target : kr_choose_target(ctx, NULL, NULL);
    facts->target = kr_narrow_target(ctx, &job->options, target, NULL);
    kr_check_quantize_options(ctx, &job->options, facts->target);
    facts->model = job->model.path;
    facts->import = kr_import_job(job);
    kr_note_interface(facts);
    kr_note_macs(facts);
    kr_report_source(&job->report, facts);

    facts->compiled = kr_compile(job);
    kr_problems problems = facts->compiled.problems;
    if (job->options.verbose && problems.count == 0) {
        kr_text graph = {&ctx->arena};
        kr_print_module(&graph, facts->import.module);
        facts->graph = kr_text_string(&graph);
    }
    kr_report_compilation(&job->report, facts);
    if (problems.count)
        kr_fail(ctx, problems.items[0].status, "%s will not convert to %s",
                kr_count_text(&ctx->arena, problems.count, "node"), facts->target->title);
}

static void inspect(void *job)
{
    kr_for_each_entry(job, inspect_entry);
}

kr_status kr_inspect(kr_job *job, const char *model)
{
    job->model = (kr_source){model};
    job->output = NULL;
    return kr_job_run(job, inspect, job);
}
