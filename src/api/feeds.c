/* The data that --feed gives. */
#include "api/job.h"
#include "eval/npy.h"
#include "ir/state.h"

static int input_fed_by(const kr_module *module, kr_feed feed)
{
    int input = feed.name ? kr_name_index(module->input_names, feed.name) : kr_only_input(module);
    if (input >= 0)
        return input;
    kr_fail(module->ctx, KR_BAD_USAGE,
            "--feed %s names no input\nwrite it like --feed NAME=FILE.npy; the inputs are: %s",
            kr_printable(&module->ctx->arena, feed.name ? feed.name : feed.path),
            kr_names_text(&module->ctx->arena, module->input_names));
}

const kr_constant **kr_read_feeds(kr_job *job, kr_module *module)
{
    kr_context *ctx = &job->work;
    const kr_constant **inputs =
        KR_NEW(&ctx->arena, const kr_constant *, module->input_names.count);
    for (int i = 0; i < job->options.feeds.count; i++) {
        int index = input_fed_by(module, job->options.feeds.items[i]);
        if (inputs[index])
            kr_fail(ctx, KR_BAD_USAGE, "the input \"%s\" is fed twice",
                    kr_printable(&ctx->arena, module->input_names.items[index]));
        inputs[index] = kr_read_npy(ctx, job->options.feeds.items[i].path);
        if (inputs[index]->file)
            KR_PUSH(&ctx->arena, module->sources, inputs[index]->file);
    }
    return inputs;
}
