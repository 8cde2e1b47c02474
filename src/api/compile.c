/* The steps that the commands share. */
#include <string.h>
#include <strings.h>

#include "api/job.h"
#include "import/trace/record.h"
#include "targets/litert/litert.h"
#include "targets/onnx/onnx.h"
#include "targets/openvino/openvino.h"
#include "targets/saved_model/saved_model.h"
#include "targets/stablehlo/stablehlo.h"

static const kr_target *const targets[] = {&kr_target_litert, &kr_target_onnx, &kr_target_openvino,
                                           &kr_target_saved_model, &kr_target_stablehlo};

static bool is_named_by(const kr_target *target, const char *path)
{
    const char *extension = strrchr(path, '.');
    return (extension && strcasecmp(extension, target->extension) == 0) ||
           (target->claims && target->claims(path));
}

const kr_target *kr_choose_target(kr_context *ctx, const char *name, const char *path)
{
    if (!name && !path)
        return targets[0];
    kr_text known = {&ctx->arena};
    for (int i = 0; i < KR_COUNT_OF(targets); i++) {
        if (name ? strcmp(name, targets[i]->name) == 0 : is_named_by(targets[i], path))
            return targets[i];
        kr_text_append(&known, "%s%s (%s)", i ? ", " : "", targets[i]->name, targets[i]->extension);
    }
    if (name)
        kr_fail(ctx, KR_BAD_USAGE, "there is no target \"%s\"\nuse one of: %s",
                kr_printable(&ctx->arena, name), kr_text_string(&known));
    kr_fail(ctx, KR_BAD_USAGE,
            "the name %s does not say which format to write\nuse a target's extension, or --to: %s",
            kr_printable(&ctx->arena, path), kr_text_string(&known));
}

kr_import kr_import_for(kr_job *job, const kr_target *target)
{
    kr_import_options options = job->options.import;
    options.target = target;
    options.batch.labels = &job->options.passes.interface;
    if (!job->function)
        return kr_import_source(&job->work, job->model, &options);
    if (job->options.onnx_option && !job->function->model.path)
        kr_fail(&job->work, KR_BAD_USAGE,
                "--%s is for an ONNX model, not a traced function\nchange the function instead",
                job->options.onnx_option);
    return kr_import_function(&job->work, job->function, &options);
}

static kr_problems one_for_each_origin(const kr_module *module, kr_problems all)
{
    kr_arena *arena = &module->ctx->arena;
    bool *seen = KR_NEW(arena, bool, module->origins.count);
    kr_problems distinct = {0};
    for (int i = 0; i < all.count; i++) {
        const kr_origin *origin = all.items[i].origin;
        if (!origin || !seen[origin->index])
            KR_PUSH(arena, distinct, all.items[i]);
        if (origin)
            seen[origin->index] = true;
    }
    return distinct;
}

static kr_samples *open_samples(kr_job *job, const kr_import *import)
{
    /* A partial import has stand-ins for an interface. */
    if (job->options.samples.data.count == 0 || import->problems.count)
        return NULL;
    kr_sample_options options = job->options.samples;
    options.preprocessing = kr_plan_preprocessing(import->module, &job->options.passes.interface);
    kr_samples *samples = kr_open_samples(import->module, &options);
    if (job->output && kr_is_sample_file(samples, job->output))
        kr_refuse_to_overwrite(&job->work, job->output);
    return samples;
}

kr_compilation kr_compile(kr_job *job, const kr_import *import, const kr_target *target)
{
    kr_compilation c = {import->module, target, job->options.passes, import->problems,
                        .progress = job->progress};
    c.options.quantize.integer_only |= target->lacks_floats;
    c.report = KR_COPY(&job->work.arena, kr_text, &(kr_text){&job->work.arena}, 1);
    if (c.options.habits)
        kr_run_passes(&c, (kr_passes){(const kr_pass *[]){&kr_pass_habitual_layout}, 1});
    c.samples = open_samples(job, import);
    kr_run_passes(&c, kr_pipeline(&job->work, c.options.own));
    c.problems = one_for_each_origin(c.module, c.problems);
    return c;
}

void kr_list_problems(kr_job *job, const kr_target *target, kr_problems problems)
{
    if (problems.count < 2)
        return;
    for (int i = 0; i < problems.count; i++) {
        const kr_problem *problem = &problems.items[i];
        kr_text_append(&job->details, "  %s\n", problem->cause);
        if (problem->advice[0])
            kr_text_append(&job->details, "    try: %s\n", problem->advice);
    }
    kr_fail(&job->work, problems.items[0].status,
            "%d nodes will not convert to %s:", problems.count, target->title);
}

void kr_require_no_problems(kr_job *job, kr_problems problems)
{
    if (problems.count == 0)
        return;
    const kr_problem *first = &problems.items[0];
    const char *others = "";
    if (problems.count > 1)
        others = kr_format(&job->work.arena, "%s`kerf inspect` lists all %d problems",
                           first->advice[0] ? "; " : "", problems.count);
    kr_fail(&job->work, first->status, "%s\n%s%s", first->cause, first->advice, others);
}
