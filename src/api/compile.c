/* The steps that the commands share. */
#include <string.h>

#include "api/job.h"
#include "import/trace/record.h"
#include "targets/common/states.h"

static kr_import import_source_or_function(kr_job *job)
{
    kr_import_options options = job->options.import;
    options.batch.labels = &job->options.passes.interface;
    options.will_quantize = job->options.passes.quantize.scheme != KR_UNQUANTIZED;
    options.will_chat = job->facts.target && job->facts.target->chats;
    const kr_target *target = job->facts.target;
    options.takes_all_signatures = !job->facts.entry && target && target->keeps_interface;
    if (!job->function)
        return kr_import_source(&job->work, job->model, &options);
    const char *for_files = options.fixed_nms ? "nms" : options.onnx_option;
    if (for_files && !job->function->model.path)
        kr_fail(&job->work, KR_BAD_USAGE,
                "--%s is for an ONNX model, not a traced function\nchange the function instead",
                for_files);
    return kr_import_function(&job->work, job->function, &options);
}

kr_import kr_import_job(kr_job *job)
{
    kr_import import = import_source_or_function(job);
    kr_declare_states(&import, job->options.import.states);
    return import;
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

/* One file for a model with several inputs can only be a language model's token ids. */
static const char *text_for(kr_job *job, const kr_import *import)
{
    kr_names data = job->options.samples.data;
    if (data.count != 1 || import->module->input_names.count < 2 ||
        !kr_may_compress_decoder(&job->options.passes.quantize))
        return NULL;
    const char *equals = strchr(data.items[0], '=');
    if (job->output && (kr_is_same_file(&job->work, data.items[0], job->output) ||
                        (equals && kr_is_same_file(&job->work, equals + 1, job->output))))
        kr_refuse_to_overwrite(&job->work, job->output);
    return data.items[0];
}

kr_compilation kr_compile(kr_job *job)
{
    const kr_import *import = &job->facts.import;
    const kr_target *target = job->facts.target;
    kr_compilation c = {import->module, target, job->options.passes, import->problems,
                        .progress = job->progress};
    c.options.quantize.integer_only |= kr_lacks_floats(target);
    c.report = KR_COPY(&job->work.arena, kr_text, &(kr_text){&job->work.arena}, 1);
    kr_read_chat_files(job, &c);
    kr_name_entry(job, c.module);
    kr_require_variables(&c);
    c.options.decoder.text = text_for(job, import);
    c.samples = c.options.decoder.text ? NULL : open_samples(job, import);
    kr_run_passes(&c, kr_all_passes(&job->work, c.options.own));
    if (c.options.decoder.text && !kr_is_among(&kr_pass_compress_decoder, c.finished))
        open_samples(job, import); /* which says what data is missing */
    kr_translate(&c, job->output);
    c.problems = one_for_each_origin(c.module, c.problems);
    return c;
}

/* A line with the operators of the other problems, so that one run shows all that is missing. */
static const char *other_operators(kr_arena *arena, kr_problems problems)
{
    enum { MOST = 40 };
    const kr_origin *first = problems.items[0].origin;
    kr_names seen = {0};
    KR_PUSH(arena, seen, first ? first->op : "");
    for (int i = 1; i < problems.count && seen.count <= MOST; i++) {
        const kr_origin *origin = problems.items[i].origin;
        if (origin && !kr_has_name(seen, origin->op))
            KR_PUSH(arena, seen, origin->op);
    }
    const char *list = kr_names_text(arena, (kr_names){seen.items + 1, seen.count - 1});
    return seen.count > 1 ? kr_format(arena, "\n  other operators that fail: %s", list) : "";
}

void kr_require_no_problems(kr_job *job, kr_problems problems)
{
    if (problems.count == 0)
        return;
    problems = kr_group_problems(&job->work.arena, problems);
    const kr_problem *first = &problems.items[0];
    const char *others = "";
    if (problems.count > 1)
        others = kr_format(&job->work.arena, "%s`kerf inspect` lists all %d problems",
                           first->advice[0] ? "; " : "", problems.count);
    kr_fail(&job->work, first->status, "%s%s\n%s%s", first->cause,
            other_operators(&job->work.arena, problems), first->advice, others);
}
