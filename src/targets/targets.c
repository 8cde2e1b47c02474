#include "targets/targets.h"

#include <string.h>
#include <strings.h>

#include "targets/common/source_interface.h"
#include "targets/common/states.h"
#include "targets/litert/litert.h"
#include "targets/litert/lm/lm.h"
#include "targets/onnx/onnx.h"
#include "targets/openvino/genai/genai.h"
#include "targets/saved_model/saved_model.h"
#include "targets/stablehlo/stablehlo.h"

const kr_target *const kr_targets[] = {
    &kr_target_litert,    &kr_target_onnx,      &kr_target_openvino,       &kr_target_saved_model,
    &kr_target_stablehlo, &kr_target_litert_lm, &kr_target_openvino_genai, NULL,
};

static bool is_named_by(const kr_target *target, const char *path)
{
    const char *extension = strrchr(path, '.');
    return (extension && target->extension && strcasecmp(extension, target->extension) == 0) ||
           (target->claims && target->claims(path));
}

const kr_target *kr_choose_target(kr_context *ctx, const char *name, const char *path)
{
    if (!name && !path)
        return kr_targets[0];
    kr_text known = {&ctx->arena};
    for (int i = 0; kr_targets[i]; i++) {
        if (name ? strcmp(name, kr_targets[i]->name) == 0 : is_named_by(kr_targets[i], path))
            return kr_targets[i];
        kr_text_append(&known, "%s%s (%s)", i ? ", " : "", kr_targets[i]->name,
                       kr_targets[i]->extension ? kr_targets[i]->extension : "a folder");
    }
    if (name)
        kr_fail(ctx, KR_BAD_USAGE, "there is no target \"%s\"\nuse one of: %s",
                kr_printable(&ctx->arena, name), kr_text_string(&known));
    kr_fail(ctx, KR_BAD_USAGE,
            "the name %s does not say which format to write\nuse a target's extension, or --to: %s",
            kr_printable(&ctx->arena, path), kr_text_string(&known));
}

kr_passes kr_all_passes(kr_context *ctx, kr_passes own)
{
    kr_passes added = {0};
    for (int i = 0; i < own.count; i++)
        KR_PUSH(&ctx->arena, added, own.items[i]);
    for (const kr_target *const *target = kr_targets; *target; target++)
        for (const kr_pass *const *pass = (*target)->passes; pass && *pass; pass++)
            KR_PUSH(&ctx->arena, added, *pass);
    return kr_pipeline(ctx, added);
}

typedef struct translating {
    kr_compilation *c;
    const char *path;
} translating;

void kr_require_entries(kr_context *ctx, const kr_target *target)
{
    if (!target->audit_entries)
        kr_fail(ctx, KR_UNSUPPORTED,
                "a file for %s has only one entry\nconvert each on its own, or write a .tflite",
                target->title);
}

void kr_join_entry(const kr_target *target, kr_out_model *first, kr_out_model *entry)
{
    kr_require_entries(first->module->ctx, target);
    kr_out_model *last = first;
    while (last->next_entry)
        last = last->next_entry;
    last->next_entry = entry;
    target->audit_entries(target, first);
}

void kr_add_reset_entry(const kr_target *target, kr_out_model *first, const char *name)
{
    if (!target->audit_entries)
        kr_fail(first->module->ctx, KR_BAD_USAGE,
                "--reset-entry is for LiteRT\nleave it out; on OpenVINO, call reset_state");
    first->reset_entry = name;
    target->audit_entries(target, first);
}

static void translate_and_audit(void *argument)
{
    const translating *t = argument;
    kr_compilation *c = t->c;
    const kr_target *target = c->target;
    kr_narrow_source_interface(c);
    KR_FOR_ENTRIES (entry, c->module) {
        kr_choose_variables(c, entry);
        kr_out_model *model = target->translate(target, entry, t->path);
        if (target->audit)
            target->audit(target, model, &c->problems);
        if (entry == c->module)
            c->translation = model;
        else
            kr_join_entry(target, c->translation, model);
    }
    c->translation->decoder =
        KR_COPY(&c->module->ctx->arena, kr_decoder_options, &c->options.decoder, 1);
}

void kr_translate(kr_compilation *c, const char *path)
{
    if (!c->problems.count && !kr_try(c->module->ctx, translate_and_audit, &(translating){c, path}))
        kr_record_problem(c->module->dims, &c->problems, NULL, NULL);
}

kr_written kr_write(const kr_compilation *c, const char *path)
{
    int64_t size = c->target->serialize(c->translation, path);
    kr_written written = kr_out_summary(c->translation);
    written.size = size;
    return written;
}
