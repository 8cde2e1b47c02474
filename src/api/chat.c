/* Finding the files beside a language model. */
#include "import/chat/chat.h"
#include "api/job.h"
#include "import/trace/record.h"

typedef struct reading {
    kr_compilation *c;
    const char *folder;
    bool is_named; /* by the user */
} reading;

/* It comes before the passes, which may take minutes. No output of a decoder is as wide as its
 * logits, and a model that is none is refused later. */
static void check_chat(const kr_compilation *c, const kr_chat *chat)
{
    kr_values outputs = kr_graph_results(c->module->main);
    int64_t vocabulary = 0;
    for (int i = 0; !c->problems.count && i < outputs.count; i++) {
        kr_shape shape = outputs.items[i]->shape;
        if (shape.rank == 3 && kr_is_static(shape.dims[2]))
            vocabulary = kr_max64(vocabulary, shape.dims[2]);
    }
    if (vocabulary)
        kr_require_vocabulary(c->module->ctx, chat, vocabulary);
}

static void read_files(void *argument)
{
    const reading *r = argument;
    kr_module *module = r->c->module;
    kr_decoder_options *options = &r->c->options.decoder;
    kr_chat *chat = kr_read_chat_config(module, r->folder);
    bool may_lack_text = r->c->target->takes_bare_ids && !r->is_named;
    if (r->c->target->chats && (!may_lack_text || kr_has_tokenizer(module->ctx, chat->folder))) {
        kr_read_chat_text(module, chat);
        check_chat(r->c, chat);
    }
    options->chat = chat;
    options->special_tokens = kr_special_tokens(&module->ctx->arena, chat);
}

/* Where nothing asks for them, the files beside a model may be anyone's. They then serve only
 * quantization, and are passed over if they make no sense. */
void kr_read_chat_files(kr_job *job, kr_compilation *c)
{
    kr_context *ctx = &job->work;
    const char *model = job->function ? job->function->model.path : job->model.path;
    reading r = {c, job->options.chat_folder, job->options.chat_folder != NULL};
    if (c->options.decoder.context && !c->target->chats)
        kr_fail(ctx, KR_BAD_USAGE,
                "--context is for a chat runtime, but the target is %s\n"
                "leave it out, or write a .litertlm file",
                c->target->title);
    bool is_needed = r.folder || c->target->chats;
    if (!is_needed && (!model || c->options.quantize.scheme == KR_UNQUANTIZED))
        return;
    if (r.folder && !kr_entry_at(r.folder).is_folder)
        kr_fail(ctx, KR_FILE_ERROR,
                "--tokenizer %s is not a folder\nname the one that has tokenizer.json",
                kr_printable(&ctx->arena, r.folder));
    if (!r.folder)
        r.folder = model ? kr_chat_folder_of(ctx, model) : ".";
    if (!kr_try(ctx, read_files, &r) && (is_needed || kr_is_fatal(&ctx->error)))
        kr_rethrow(ctx);
    if (job->output)
        kr_protect_sources(c->module, job->output);
}
