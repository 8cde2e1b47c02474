/* The files of onnx2tf's output folder. Each is a conversion of its own. They wait in a hidden
 * folder until all have succeeded. */
#include <string.h>

#include "compat/onnx2tf/request.h"

typedef struct variant {
    const char *kind;
    const char *flag; /* that asks for it, if one must */
    kr_scheme scheme;
    bool has_integer_interface;
} variant;

static const variant variants[] = {
    {"float32.tflite"},
    {"float16.tflite", NULL, KR_SCHEME_FP16},
    {"float32.pb", "-otfv1pb"},
    {"dynamic_range_quant.tflite", "-odrqt", KR_SCHEME_DYNAMIC},
    {"integer_quant.tflite", "-oiqt", KR_SCHEME_INT8},
    {"full_integer_quant.tflite", "-oiqt", KR_SCHEME_INT8, true},
    {"integer_quant_with_int16_act.tflite", "-oiqt", KR_SCHEME_INT16X8},
    {"full_integer_quant_with_int16_act.tflite", "-oiqt", KR_SCHEME_INT16X8, true},
};

static bool is_frozen_graph(const variant *v)
{
    return strcmp(v->kind, "float32.pb") == 0;
}

static bool is_wanted(const kr_request *r, const variant *v)
{
    bool is_implied =
        v->scheme == KR_SCHEME_DYNAMIC && r->uses_old_backend && kr_find_given(r, "-oiqt");
    return !v->flag || kr_find_given(r, v->flag) || is_implied;
}

bool kr_writes_variant(const kr_request *r, const char *kind)
{
    for (int i = 0; i < KR_COUNT_OF(variants); i++)
        if (strcmp(variants[i].kind, kind) == 0)
            return is_wanted(r, &variants[i]);
    return false;
}

const char *kr_variant_path(const kr_request *r, const char *kind)
{
    return kr_format(&r->ctx->arena, "%s%s_%s", r->folder, r->stem, kind);
}

/* ---- Options ---- */

static kr_options for_tensorflow(const kr_request *r)
{
    kr_options options = r->options;
    options.device = NULL;
    return options;
}

static kr_dtype interface_type(const kr_request *r, const variant *v, const char *flag)
{
    if (!v->has_integer_interface)
        return KR_F32;
    if (v->scheme == KR_SCHEME_INT16X8)
        return KR_I16;
    return kr_given_is(r, flag, "float32") ? KR_F32 : kr_given_is(r, flag, "uint8") ? KR_U8 : KR_I8;
}

static kr_options options_for(const kr_request *r, const variant *v)
{
    if (is_frozen_graph(v))
        return for_tensorflow(r);
    kr_options options = r->options;
    bool is_float = v->scheme <= KR_SCHEME_FP16;
    kr_edit_device(r->ctx, &options)->sums_in_fp16 = is_float && kr_find_given(r, "-eatfp16");
    options.passes.quantize = (kr_quantize_options){
        v->scheme, .per_tensor = !is_float && kr_given_is(r, "-qt", "per-tensor"),
        .input_type = interface_type(r, v, "-iqd"), .output_type = interface_type(r, v, "-oqd")};
    if (kr_is_calibrated(v->scheme)) {
        options.samples = r->samples;
        options.passes.quantize.min_snr = r->options.passes.quantize.min_snr;
        options.passes.quantize.floor_flag = "--min_snr";
    }
    return options;
}

/* ---- One conversion ---- */

typedef struct writer {
    kr_request *request;
    kr_context *ctx;
    kr_job *job;
    const char *hidden;
    kr_text report; /* of the files so far */
} writer;

static void free_job(void *resource)
{
    kr_job_free(*(kr_job **)resource);
}

static kr_job *new_job(kr_context *ctx, const kr_job *parent)
{
    kr_job **job = (kr_job **)kr_heap_resource(ctx, sizeof *job, free_job);
    *job = kr_job_new();
    if (!*job)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for a job");
    (*job)->progress = parent->progress;
    (*job)->cancellation = parent->cancellation;
    return *job;
}

/* The report has the hidden folder's name, where the user should see the file's last place. */
static void pass_on_texts(writer *w)
{
    kr_arena *arena = &w->ctx->arena;
    for (const char *line = kr_job_notices(w->job); *line; line += strcspn(line, "\n") + 1)
        kr_notify(w->ctx, "%.*s", (int)strcspn(line, "\n"), line);
    const char *report = kr_job_report(w->job), *hidden = kr_printable(arena, w->hidden);
    const char *found = strstr(report, hidden);
    if (found)
        report = kr_format(arena, "%.*s%s%s", (int)(found - report), report,
                           kr_printable(arena, w->request->folder), found + strlen(hidden));
    kr_text_append(&w->report, "%s", report);
}

static kr_status convert(writer *w, kr_options options, const char *path)
{
    w->job->options = options;
    kr_status status = kr_convert(w->job, w->request->model, path);
    if (status == KR_OK)
        pass_on_texts(w);
    return status;
}

static const char *first_cause(kr_arena *arena, const char *error)
{
    size_t length = strcspn(error, "\n");
    if (length && error[length - 1] == ':') /* a list, whose first item will do */
        error += length + strspn(error + length, "\n ");
    return kr_string_from(arena, error, strcspn(error, "\n"));
}

_Noreturn static void give_up(const writer *w, kr_status status, const char *what)
{
    kr_text_append(&w->request->job->details, "  %s", kr_job_error(w->job));
    kr_fail(w->ctx, status, "%s cannot be made, so nothing is written:", what);
}

static const char *hidden_path(const writer *w, const variant *v)
{
    return kr_format(&w->ctx->arena, "%s%s_%s", w->hidden, w->request->stem, v->kind);
}

/* Returns NULL once the file is written. If the model does not allow these options, it returns a
 * notice of the user's `loss`, or without one fails. */
static const char *attempt(writer *w, const variant *v, kr_options options, const char *loss)
{
    kr_arena *arena = &w->ctx->arena;
    const char *name = kr_printable(arena, kr_format(arena, "%s_%s", w->request->stem, v->kind));
    kr_status status = convert(w, options, hidden_path(w, v));
    if (status == KR_OK)
        return NULL;
    if (status != KR_UNSUPPORTED || !loss)
        give_up(w, status, name);
    return kr_format(arena, "%s %s: %s", name, loss, first_cause(arena, kr_job_error(w->job)));
}

/* Some files are first tried with stricter options. Returns false if the file is left out. */
static bool write_variant(writer *w, const variant *v)
{
    kr_options plain = options_for(w->request, v), strict = plain;
    bool is_optional = v->scheme == KR_SCHEME_INT16X8;
    const char *loss = NULL;
    if (v->has_integer_interface) {
        strict.passes.quantize.integer_only = true;
        loss = "has float operators too";
    } else if (kr_find_given(w->request, "-ofgd") && !is_optional && !is_frozen_graph(v)) {
        kr_edit_device(w->ctx, &strict)->profile = &kr_profile_gpu;
        loss = "will not run whole on a GPU";
    }
    const char *notice = loss ? attempt(w, v, strict, loss) : NULL;
    if (loss && !notice)
        return true;
    const char *failure = attempt(w, v, plain, is_optional ? "is left out" : NULL);
    if (failure || notice)
        kr_notify(w->ctx, "%s", failure ? failure : notice);
    return !failure;
}

/* ---- All of them ---- */

static bool wants_saved_model(const kr_request *r)
{
    return (r->uses_old_backend || kr_find_given(r, "-fdosm")) && !kr_find_given(r, "-dms");
}

void kr_write_variants(kr_request *r)
{
    kr_context *ctx = r->ctx;
    kr_make_folder(ctx, r->folder);
    writer w = {r, ctx, new_job(ctx, r->job), .report = {&ctx->arena}};
    w.hidden = kr_make_scratch_folder(ctx, r->folder);

    bool is_written[KR_COUNT_OF(variants)] = {0};
    for (int i = 0; i < KR_COUNT_OF(variants); i++) {
        if (!is_wanted(r, &variants[i]))
            continue;
        /* Nothing may stop a file from moving to its place, once another has. */
        kr_require_replaceable(ctx, kr_variant_path(r, variants[i].kind));
        kr_protect_sources(r->probe, kr_variant_path(r, variants[i].kind));
        is_written[i] = write_variant(&w, &variants[i]);
    }

    kr_hold_path(ctx, kr_variant_path(r, variants[0].kind));
    kr_end_cancellation(ctx);

    /* This goes straight to its place, and so comes last. */
    kr_status status = wants_saved_model(r) ? convert(&w, for_tensorflow(r), r->folder) : KR_OK;
    if (status != KR_OK)
        give_up(&w, status, "the SavedModel");

    for (int i = 0; i < KR_COUNT_OF(variants); i++) {
        const char *path = kr_variant_path(r, variants[i].kind);
        if (is_written[i])
            kr_move_file(ctx, hidden_path(&w, &variants[i]), path);
        else if (is_wanted(r, &variants[i])) /* an older file must not pass for this model's */
            kr_remove_file(ctx, path);
    }
    kr_text_append(&r->job->report, "%s", kr_text_string(&w.report));
}
