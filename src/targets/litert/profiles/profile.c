#include "targets/litert/profiles/profile.h"

#include <string.h>
#include <strings.h>

#include "targets/litert/litert.h"
#include "targets/litert/profiles/allowed_ops.h"

const kr_profile kr_profile_cpu = {"cpu", "the device"};

static const kr_profile *const profiles[] = {
    &kr_profile_cpu,
    &kr_profile_gpu,
    &kr_profile_micro,
    &kr_profile_ethos_u,
};

const kr_profile *kr_find_profile(kr_context *ctx, const char *name)
{
    kr_text known = {&ctx->arena};
    for (int i = 0; i < KR_COUNT_OF(profiles); i++) {
        if (strcasecmp(name, profiles[i]->name) == 0)
            return profiles[i];
        kr_text_append(&known, "%s%s", i ? ", " : "", profiles[i]->name);
    }
    kr_fail(ctx, KR_BAD_USAGE, "there is no profile \"%s\"\nuse one of: %s",
            kr_printable(&ctx->arena, name), kr_text_string(&known));
}

void kr_prefer_lowerings(kr_device *device, const kr_lowering *table)
{
    KR_LIST(const kr_lowering *) tables = {0};
    KR_PUSH(device->arena, tables, table);
    for (int i = 0; tables.items[i]; i++)
        KR_PUSH(device->arena, tables, device->target.lowerings[i]);
    device->target.lowerings = tables.items;
}

const kr_device *kr_as_device(const kr_target *target)
{
    static const kr_device plain = {
        .options = {&kr_profile_cpu}, .tunes_for_xnnpack = true, .uses_winograd = true};
    return target == &kr_target_litert ? &plain : (const kr_device *)target;
}

static const char *audit_ranks(kr_tfl_site site, kr_out_tensors tensors)
{
    int ceiling = site.device->target.rank_ceiling;
    for (int i = 0; ceiling && i < tensors.count; i++)
        if (tensors.items[i]->shape.rank > ceiling)
            return kr_format(site.device->arena, "it has a tensor above rank %d", ceiling);
    return NULL;
}

static void audit_operator(void *argument)
{
    const kr_tfl_site *site = argument;
    const kr_device *device = site->device;
    const kr_profile *profile = device->options.profile;
    const char *fault = profile->audit ? profile->audit(*site) : NULL;
    fault = fault ? fault : kr_audit_allowed_ops(*site);
    fault = fault ? fault : audit_ranks(*site, site->op->inputs);
    fault = fault ? fault : audit_ranks(*site, site->op->outputs);
    if (!fault)
        return;
    int length = (int)strcspn(fault, "\n"); /* advice may follow */
    kr_fail(device->arena->ctx, KR_UNSUPPORTED, "%s cannot run this %s: %.*s\n%s",
            device->target.title, site->op->type, length, fault,
            fault + length + (fault[length] != 0));
}

static void audit(const kr_target *target, const kr_out_model *model, kr_problems *problems)
{
    kr_tfl_site site = {kr_as_device(target), model->module->dims};
    for (int g = 0; g < model->graphs.count; g++) {
        for (int i = 0; i < model->graphs.items[g]->ops.count; i++) {
            site.op = model->graphs.items[g]->ops.items[i];
            if (!kr_tfl_serves_variables(site.op) && !kr_try(site.dims->ctx, audit_operator, &site))
                kr_record_problem(site.dims, problems, site.op->node->origin,
                                  site.op->node->reason);
        }
    }
}

static kr_device *copy_of_litert(kr_arena *arena)
{
    kr_device *device = KR_NEW(arena, kr_device, 1);
    device->arena = arena;
    device->target = kr_target_litert;
    device->quantized = kr_litert_quantized;
    memcpy(device->ops, device->target.ops, sizeof device->ops);
    memcpy(device->integer_ops, device->quantized.ops, sizeof device->integer_ops);
    device->target.ops = device->ops;
    device->target.quantized = &device->quantized;
    device->quantized.ops = device->integer_ops;
    return device;
}

static void limit_op(kr_device *device, kr_op op, int rank)
{
    if (rank && rank < kr_rank_limit(&device->target, op))
        device->ops[op].max_rank = rank;
}

const kr_target *kr_device_target(kr_arena *arena, kr_device_options options,
                                  const kr_pass_options *passes)
{
    if (!options.profile)
        options.profile = &kr_profile_cpu;
    bool limits_ops = options.avoids_any || options.release;
    bool limits_ranks = passes->max_rank || options.max_transpose_rank || options.max_slice_rank;
    if (!options.profile->narrow && !limits_ops && !limits_ranks && !options.sums_in_fp16)
        return &kr_target_litert;
    kr_device *device = copy_of_litert(arena);
    device->options = options;
    device->passes = passes;
    device->target.title = options.profile->title;
    device->target.audit = audit;
    device->tunes_for_xnnpack = device->uses_winograd = options.profile == &kr_profile_cpu;
    if (options.profile->narrow)
        options.profile->narrow(device);
    if (limits_ops)
        kr_narrow_to_allowed_ops(device);
    limit_op(device, KR_OP_TRANSPOSE, options.max_transpose_rank);
    limit_op(device, KR_OP_SLICE, options.max_slice_rank);
    int *ceiling = &device->target.rank_ceiling;
    if (passes->max_rank && (!*ceiling || passes->max_rank < *ceiling))
        *ceiling = passes->max_rank;
    device->quantized.rounds_positions_apart = device->tunes_for_xnnpack;
    device->quantized.lacks_floats = options.profile->lacks_floats;
    return &device->target;
}
