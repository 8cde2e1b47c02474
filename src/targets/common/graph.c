#include <string.h>

#include "targets/common/emitter.h"
#include "targets/common/nibbles.h"

static void mark_used(kr_out_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (tensors.items[i])
            tensors.items[i]->is_used = true;
}

static bool is_needed(const kr_out_op *op)
{
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i]->is_used)
            return true;
    return op->outputs.count == 0;
}

void kr_out_sweep(kr_out_graph *graph)
{
    int first_kept = graph->ops.count;
    mark_used(graph->outputs);
    for (int n = graph->ops.count - 1; n >= 0; n--) {
        kr_out_op *op = graph->ops.items[n];
        if (!is_needed(op))
            continue;
        graph->ops.items[--first_kept] = op;
        mark_used(op->inputs);
        for (int r = 0; r < 2 && op->regions[r]; r++)
            kr_out_sweep(op->regions[r]);
    }
    if (first_kept)
        graph->ops.items += first_kept;
    graph->ops.capacity = graph->ops.count -= first_kept;
}

typedef struct content {
    kr_context *ctx;
    const kr_out_tensor *tensor;
} content;

static bool has_content(const void *item, const void *key)
{
    const content *wanted = key;
    const kr_out_tensor *a = ((const kr_out_constant *)item)->tensor, *b = wanted->tensor;
    return a->is_packed == b->is_packed &&
           (kr_constant_same(a->data, b->data) || kr_constant_equal(wanted->ctx, a->data, b->data));
}

kr_out_constant *kr_out_store(kr_out_model *model, kr_out_tensor *tensor)
{
    kr_context *ctx = model->module->ctx;
    uint64_t hash = kr_constant_hash(ctx, tensor->data);
    kr_out_constant *stored =
        kr_table_find(&model->constants_by_content, hash, has_content, &(content){ctx, tensor});
    if (stored)
        return stored;
    stored = KR_NEW(&ctx->arena, kr_out_constant, 1);
    *stored =
        (kr_out_constant){tensor, model->constants.count,
                          (tensor->is_packed ? kr_nibbles_size : kr_constant_size)(tensor->data)};
    kr_table_insert(&ctx->arena, &model->constants_by_content, hash, stored);
    KR_PUSH(&ctx->arena, model->constants, stored);
    return stored;
}

void kr_out_write_constants(const kr_out_model *model, kr_output *output)
{
    for (int i = 0; i < model->constants.count; i++) {
        const kr_out_constant *c = model->constants.items[i];
        if (c->size && c->offset >= 0)
            (c->tensor->is_packed ? kr_write_nibbles : kr_constant_write)(
                model->module->ctx, c->tensor->data, output, c->offset);
    }
}

const char *kr_unique_name(kr_arena *arena, kr_table *taken, const char *name)
{
    const char *unique = name;
    int *repeats = kr_map_get(taken, name);
    while (kr_map_get(taken, unique))
        unique = kr_format(arena, "%s_%d", name, ++*repeats);
    kr_map_set(arena, taken, unique, KR_NEW(arena, int, 1));
    return unique;
}

static void list_ops(const kr_out_model *model, const kr_out_graph *graph, kr_written *written)
{
    static const char *const purposes[] = {NULL, "sizes", "constants"};
    const kr_dialect *dialect = model->dialect;
    for (int n = 0; n < graph->ops.count; n++) {
        const kr_out_op *op = graph->ops.items[n];
        if (op->outputs.count && (!dialect->does_work || dialect->does_work(op))) {
            const kr_out_tensor *result = op->outputs.items[0];
            KR_PUSH(&model->module->ctx->arena, written->ops,
                    (kr_written_op){op->type, op->node->origin, result->dtype, result->shape,
                                    model->module->dims, strcmp(op->type, dialect->transpose) == 0,
                                    op->node, purposes[op->purpose]});
        }
        for (int r = 0; r < 2 && op->regions[r]; r++)
            list_ops(model, op->regions[r], written);
    }
}

kr_written kr_out_summary(const kr_out_model *model)
{
    kr_written written = {0};
    list_ops(model, model->main, &written);
    for (const kr_out_model *entry = model->next_entry; entry; entry = entry->next_entry)
        list_ops(entry, entry->main, &written);
    for (int i = 0; i < model->constants.count; i++) {
        const kr_out_tensor *c = model->constants.items[i]->tensor;
        KR_PUSH(&model->module->ctx->arena, written.constants,
                (kr_written_constant){c->data, c->origin, c->is_packed});
    }
    return written;
}
