#include "report/outcomes.h"

#include "ir/schedule.h"
#include "report/ratio.h"
#include "targets/common/nibbles.h"

static void find_merges(kr_module *module, kr_outcome *all)
{
    kr_nodes nodes = kr_schedule_module(&module->ctx->arena, module);
    for (int n = 0; n < nodes.count; n++) {
        const kr_node *node = nodes.items[n];
        if (!node->origin || !all[node->origin->index].written.ops.count)
            continue;
        for (int i = 0; i < node->output_count; i++)
            KR_FOR_LABELS (label, &node->outputs[i]) {
                kr_outcome *gone = label->origin ? &all[label->origin->index] : NULL;
                if (gone && !gone->written.ops.count && !gone->merged_into)
                    gone->merged_into = node->origin;
            }
    }
}

static void find_worst(kr_differences tensors, kr_outcome *all)
{
    for (int i = 0; i < tensors.count; i++) {
        const kr_difference *d = &tensors.items[i];
        if (d->origin && kr_is_worse(d, all[d->origin->index].worst))
            all[d->origin->index].worst = d;
    }
}

kr_outcomes kr_outcomes_of(const kr_facts *facts)
{
    kr_module *module = facts->import.module;
    kr_arena *arena = &module->ctx->arena;
    int count = module->origins.count;
    kr_outcome *all = KR_NEW(arena, kr_outcome, count + 1), *interface = &all[count];
    const char **why_float = facts->compiled.findings.why_float;
    for (int i = 0; i < count; i++)
        all[i] =
            (kr_outcome){module->origins.items[i], .why_float = why_float ? why_float[i] : NULL};

    for (int i = 0; i < facts->written.ops.count; i++) {
        const kr_written_op *op = &facts->written.ops.items[i];
        if (op->dims == module->dims) /* or it is of another source, as a constant may be */
            KR_PUSH(arena, all[op->origin ? op->origin->index : count].written.ops, *op);
    }
    for (int i = 0; i < facts->written.constants.count; i++) {
        kr_written_constant constant = facts->written.constants.items[i];
        if (constant.origin && (constant.origin->index >= count ||
                                all[constant.origin->index].origin != constant.origin))
            continue;
        kr_outcome *owner = constant.origin ? &all[constant.origin->index] : interface;
        KR_PUSH(arena, owner->written.constants, constant);
        owner->written.size += kr_stored_size(constant);
    }
    find_merges(module, all);
    find_worst(facts->comparison.tensors, all);
    return (kr_outcomes){all, count + (interface->written.ops.count || interface->written.size)};
}

int kr_transpose_count(const kr_written *written)
{
    int count = 0;
    for (int i = 0; i < written->ops.count; i++)
        count += written->ops.items[i].is_transpose;
    return count;
}

int64_t kr_stored_size(kr_written_constant constant)
{
    return (constant.is_packed ? kr_nibbles_size : kr_constant_size)(constant.data);
}

const char *kr_stored_dtype(kr_written_constant constant)
{
    if (!constant.is_packed)
        return kr_dtype_name(constant.data->dtype);
    return constant.data->dtype == KR_I8 ? "int4" : "uint4";
}
