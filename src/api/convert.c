#include "api/job.h"
#include "api/report.h"
#include "base/clock.h"
#include "ir/print.h"

/* Each source node, with the ops that it became. */
static void report_origins(kr_text *report, const kr_module *module, const kr_written *written)
{
    int count = module->origins.count;
    kr_text *lines = KR_NEW(report->arena, kr_text, count + 1); /* the last is the interface's */
    for (int i = 0; i <= count; i++)
        lines[i].arena = report->arena;
    for (int i = 0; i < written->ops.count; i++) {
        const kr_written_op *op = &written->ops.items[i];
        kr_text_append(&lines[op->origin ? op->origin->index : count], "    %s %s\n", op->name,
                       kr_type_text(module->dims, op->dtype, op->shape));
    }
    for (int i = 0; i < count; i++)
        kr_text_append(report, "%s\n%s", kr_origin_text(module->dims, module->origins.items[i]),
                       lines[i].length ? lines[i].chars : "    folded or fused away\n");
    if (lines[count].length)
        kr_text_append(report, "the interface\n%s", lines[count].chars);
}

static void report_summary(kr_job *job, const kr_written *written, double milliseconds)
{
    kr_arena *arena = &job->work.arena;
    int transposes = 0;
    for (int i = 0; i < written->ops.count; i++)
        transposes += written->ops.items[i].is_transpose;
    kr_text_append(&job->report, "wrote   %s: %s, %s, %s, in %.0f ms\n",
                   kr_printable(arena, job->output), kr_count_text(arena, written->ops.count, "op"),
                   kr_count_text(arena, transposes, "transpose"),
                   kr_amount_text(arena, (double)written->size, "B"), milliseconds);
}

static void convert(void *argument)
{
    kr_job *job = argument;
    double start = kr_milliseconds();
    const kr_target *target = job->options.target;
    if (!target)
        target = kr_choose_target(&job->work, NULL, job->output);
    target = kr_narrow_target(&job->work, &job->options, target, job->output);
    kr_check_quantize_options(&job->work, &job->options);
    kr_import import = kr_import_for(job, target);
    kr_protect_sources(import.module, job->output);
    kr_compilation compiled = kr_compile(job, &import, target);
    if (target->audit || target->rank_ceiling)
        kr_list_problems(job, target, compiled.problems);
    kr_require_no_problems(job, compiled.problems);
    if (job->options.checks)
        kr_check_compilation(job, &compiled);

    kr_written written = target->write(target, import.module, job->output);
    if (job->options.verbose)
        report_origins(&job->report, import.module, &written);
    kr_report_interface(&job->report, &import);
    kr_text_append(&job->report, "%s", kr_text_string(compiled.report));
    report_summary(job, &written, kr_milliseconds() - start);
}

kr_status kr_convert(kr_job *job, const char *model, const char *output)
{
    job->model = (kr_onnx_source){model};
    job->output = output;
    return kr_job_run(job, convert);
}

kr_status kr_convert_bytes(kr_job *job, const void *bytes, size_t size, const char *name,
                           const char *output)
{
    job->model = (kr_onnx_source){name ? name : "model", bytes ? bytes : "", bytes ? size : 0};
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
