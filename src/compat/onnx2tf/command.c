/* `kerf onnx2tf`. */
#include <string.h>

#include "compat/onnx2tf/request.h"

static void show_help(kr_text *text)
{
    kr_text_append(text, "Usage: kerf onnx2tf -i MODEL.onnx [-o FOLDER] [FLAG...]\n\n"
                         "Takes onnx2tf's flags, and writes the files that it would. "
                         "docs/migrating.md says what\neach does here.\n\n");
    for (const kr_flag *flag = kr_onnx2tf_flags; flag->name; flag++)
        kr_text_append(text, "  %-9s %s%s\n", flag->short_name, flag->name,
                       flag->arity == KR_SWITCH      ? ""
                       : flag->arity < KR_SOME_WORDS ? " X"
                                                     : " X...");
}

/* For what the caller needs after the command, which belongs to the job's settings. */
static void make_lasting(kr_request *r, void (*make)(void *))
{
    if (kr_try(&r->job->settings, make, r))
        return;
    r->ctx->error = r->job->settings.error;
    kr_rethrow(r->ctx);
}

static void make_temporary_folder(void *request)
{
    kr_request *r = request;
    r->folder = kr_make_scratch_folder(&r->job->settings, NULL);
}

static void keep_check(void *request)
{
    kr_request *r = request;
    kr_arena *arena = &r->job->settings.arena;
    kr_names kept = {0};
    for (const char *const *word = r->check.arguments; *word; word++)
        KR_PUSH(arena, kept, kr_format(arena, "%s", *word));
    KR_PUSH(arena, kept, NULL);
    r->check.arguments = kept.items;
    r->job->client_result = KR_COPY(arena, kr_onnx2tf_check, &r->check, 1);
}

static void choose_paths(kr_request *r)
{
    kr_arena *arena = &r->ctx->arena;
    r->model = kr_given_word(r, "-i", NULL);
    if (kr_find_given(r, "-it"))
        kr_fail(r->ctx, KR_UNSUPPORTED, "-it: kerf reads only ONNX models\nname one with -i");
    if (!r->model)
        kr_fail(r->ctx, KR_BAD_USAGE, "no model is named\nadd -i MODEL.onnx");
    const char *name = kr_file_name(r->model), *dot = strrchr(name, '.');
    r->stem = dot && dot != name ? kr_string_from(arena, name, (size_t)(dot - name)) : name;

    const char *folder = kr_given_word(r, "-o", "saved_model");
    r->folder = folder[strlen(folder) - 1] == '/' ? folder : kr_format(arena, "%s/", folder);
    if (kr_find_given(r, "-dms"))
        make_lasting(r, make_temporary_folder);
}

/* -osd does nothing on the newer backend's command line, so it marks a script for the older one. */
static void follow_backend(kr_request *r)
{
    bool has_signatures = kr_find_given(r, "-osd");
    r->uses_old_backend =
        kr_given_is(r, "-tb", "tf_converter") || (has_signatures && !kr_find_given(r, "-tb"));
    r->options.import.fixed_nms = r->uses_old_backend && !kr_find_given(r, "-onwdt");
    r->options.import.omits_counts = true;
    r->options.passes.interface.keeps_types = true;
    KR_PUSH(&r->ctx->arena, r->options.passes.own, kr_onnx2tf_pass(r));
}

static void serve(void *request)
{
    kr_request *r = request;
    r->given = kr_read_flags(r->ctx, r->arguments);
    if (kr_find_given(r, "-h")) {
        show_help(&r->job->report);
        return;
    }
    if (kr_find_given(r, "-V")) {
        kr_text_append(&r->job->report, "2.6.9+kerf.%s\n", kr_version());
        return;
    }
    choose_paths(r);
    follow_backend(r);
    r->options.import.nms_of_best_class = kr_find_given(r, "-onwa");
    r->options.import.unrolls_recurrences = kr_find_given(r, "-eru");
    r->source = kr_require_onnx_graph(
        r, kr_open_model(r->ctx, (kr_source){r->model}, &(kr_import_options){0}));
    for (const kr_given_flag *given = r->given.items; given < r->given.items + r->given.count;
         given++)
        if (given->flag->apply)
            given->flag->apply(r, given);
    kr_fit_to_inputs(r);
    r->check = kr_plan_check(r);
    if (r->check.arguments)
        make_lasting(r, keep_check);
    kr_write_variants(r);
}

static void run(void *request)
{
    kr_request *r = request;
    bool succeeded = kr_try(r->ctx, serve, r);
    bool is_silent = kr_find_given(r, "-n") || kr_given_is(r, "-v", "error");
    if (is_silent)
        r->ctx->notices = NULL;
    if (r->probe && (is_silent || kr_given_is(r, "-v", "warn")))
        r->job->report = (kr_text){&r->ctx->arena};
    if (!succeeded)
        kr_rethrow(r->ctx);
}

kr_status kr_onnx2tf(kr_job *job, const char *const *arguments)
{
    kr_request request = {job, &job->work, arguments};
    kr_status status = kr_job_run(job, run, &request);
    if (status != KR_OK || !request.check.arguments)
        job->client_result = NULL;
    return status;
}

const char *const *kr_onnx2tf_comparison(const kr_job *job, int *must_run, int *must_match)
{
    const kr_onnx2tf_check *check = job->client_result;
    *must_run = check && check->must_run;
    *must_match = check && check->must_match;
    return check ? check->arguments : NULL;
}
