#include <ctype.h>
#include <string.h>

#include "api/job.h"
#include "eval/eval.h"
#include "eval/npy.h"

enum { MAX_FILE_NAME = 200 };

static const kr_constant **read_feeds(kr_job *job, kr_module *module)
{
    kr_context *ctx = &job->work;
    const kr_constant **inputs = kr_read_feeds(job, module);
    for (int i = 0; i < module->input_names.count; i++) {
        const char *name = kr_printable(&ctx->arena, module->input_names.items[i]);
        if (!inputs[i])
            kr_fail(ctx, KR_BAD_USAGE, "the input \"%s\" has no data\nadd --feed %s=FILE.npy", name,
                    name);
    }
    return inputs;
}

/* The output's name, with unsafe characters replaced, and numbered if it is taken. */
static const char *file_name(kr_arena *arena, const char *output, kr_table *taken)
{
    char *stem = kr_string_from(arena, output, strnlen(output, MAX_FILE_NAME));
    for (char *c = stem; *c; c++)
        if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c) &&
            (c == stem || !strchr("-.", *c)))
            *c = '_';
    const char *name = kr_format(arena, "%s.npy", stem);
    for (int number = 2; kr_map_get(taken, name); number++)
        name = kr_format(arena, "%s-%d.npy", stem, number);
    kr_map_set(arena, taken, name, stem);
    return name;
}

static void run(void *argument)
{
    kr_job *job = argument;
    kr_context *ctx = &job->work;
    kr_import import = kr_import_job(job);
    kr_module *module = import.module;
    kr_compilation c = {module, .problems = import.problems,
                        .options = {.interface = job->options.passes.interface,
                                    .argmax_ratio = job->options.passes.argmax_ratio}};
    kr_run_passes(&c, kr_surgery_pipeline(ctx));
    kr_require_no_problems(job, c.problems);
    ctx->limits_memory = false;
    const kr_constant **results = kr_evaluate(&ctx->arena, module, read_feeds(job, module));

    kr_make_folder(ctx, job->output);
    kr_table taken = {0};
    kr_output **files = KR_NEW(&ctx->arena, kr_output *, module->output_names.count);
    for (int i = 0; i < module->output_names.count; i++) {
        const char *name = module->output_names.items[i];
        const char *path =
            kr_format(&ctx->arena, "%s/%s", job->output, file_name(&ctx->arena, name, &taken));
        kr_protect_sources(module, path);
        files[i] = kr_output_open(ctx, path);
        kr_write_npy(ctx, files[i], results[i]);
        kr_output_finish(files[i]);
        kr_text_append(&job->report, "%s %s -> %s\n", kr_printable(&ctx->arena, name),
                       kr_type_text(module->dims, results[i]->dtype, results[i]->shape),
                       kr_printable(&ctx->arena, path));
    }
    kr_output_commit_all(files, module->output_names.count);
}

kr_status kr_run(kr_job *job, const char *model, const char *folder)
{
    job->model = (kr_source){model};
    job->output = folder;
    return kr_job_run(job, run, job);
}
