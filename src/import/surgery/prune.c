/* Dropping the inputs that a cut has left idle. This comes after the import, since only that shows
 * which are needed for no more than their shapes. */
#include "import/surgery/surgery.h"
#include "ir/schedule.h"

typedef struct pruner {
    kr_module *module;
    bool *kept, *frozen; /* for each parameter */
} pruner;

typedef struct place {
    int input, axis; /* the input is -1 for none */
} place;

static bool is_read(const kr_value *parameter)
{
    KR_FOR_USES (use, parameter)
        if (use->user->op != KR_OP_BIND)
            return true;
    return false;
}

/* The first axis of this size, among the inputs for which `flags` says `wanted`. */
static place find_size(const pruner *p, kr_dim symbol, const bool *flags, bool wanted)
{
    const kr_graph *graph = p->module->main;
    for (int i = 0; i < graph->parameters.count; i++)
        for (int axis = 0; flags[i] == wanted && axis < kr_rank(graph->parameters.items[i]); axis++)
            if (kr_size(graph->parameters.items[i], axis) == symbol)
                return (place){i, axis};
    return (place){-1};
}

static bool binds_input(const kr_node *node)
{
    return node->op == KR_OP_BIND && node->attrs.bind.axis >= 0 &&
           node->inputs[0]->node->op == KR_OP_PARAMETER;
}

static void keep_source_of(pruner *p, kr_dim symbol)
{
    kr_context *ctx = p->module->ctx;
    if (find_size(p, symbol, p->kept, true).input >= 0)
        return;
    const char *size = kr_dim_text(p->module->dims, symbol);
    int input = find_size(p, symbol, p->frozen, false).input;
    bool is_lost = input < 0;
    if (is_lost)
        input = find_size(p, symbol, p->frozen, true).input;
    const char *name = kr_printable(&ctx->arena, p->module->input_names.items[input]);
    if (is_lost)
        kr_fail(ctx, KR_BAD_USAGE,
                "--freeze %s: no input is left to tell its size \"%s\"\n"
                "fix that with --dim or --shape, or give a value of the full shape",
                name, size);
    p->kept[input] = true;
    kr_notify(ctx,
              "the input \"%s\" stays only to tell its sizes, such as \"%s\"; fix them with "
              "--dim or --shape to drop it",
              name, size);
}

static void rebind(const pruner *p, kr_node *binder)
{
    place heir = find_size(p, binder->attrs.bind.symbol, p->kept, true);
    if (heir.input < 0)
        return;
    binder->attrs.bind.axis = heir.axis;
    kr_node_set_input(p->module, binder, 0, p->module->main->parameters.items[heir.input]);
}

static void drop_inputs(const pruner *p, kr_import *import)
{
    kr_module *module = p->module;
    kr_graph *graph = module->main;
    for (int i = 0; i < graph->binders.count; i++)
        if (binds_input(graph->binders.items[i]))
            rebind(p, graph->binders.items[i]);
    int count = 0;
    for (int i = 0; i < graph->parameters.count; i++) {
        import->input_count -= !p->kept[i];
        graph->parameters.items[count] = graph->parameters.items[i];
        module->input_names.items[count] = module->input_names.items[i];
        count += p->kept[i];
    }
    graph->parameters.count = module->input_names.count = count;
    kr_trim(&module->ctx->arena, module, graph);
}

void kr_prune_inputs(const kr_part *part, kr_import *import)
{
    kr_module *module = import->module;
    kr_arena *arena = &module->ctx->arena;
    kr_nodes order = kr_trim(arena, module, module->main);
    int count = module->main->parameters.count;
    pruner p = {module, KR_NEW(arena, bool, count)};
    p.frozen = KR_NEW(arena, bool, count);
    for (int i = 0; i < count; i++) {
        const char *name = module->input_names.items[i];
        /* What a failed node would have read, and what stands in for it, count as needed. */
        bool is_stand_in = i >= part->inputs.count;
        bool may_be_needed = is_stand_in || (import->problems.count &&
                                             part->model->reader->needs(part->model, name));
        p.frozen[i] = !is_stand_in && part->inputs.items[i].frozen;
        p.kept[i] = !p.frozen[i] && (may_be_needed || kr_has_name(part->options.inputs, name) ||
                                     is_read(module->main->parameters.items[i]));
    }
    for (int i = 0; i < order.count; i++)
        if (binds_input(order.items[i]))
            keep_source_of(&p, order.items[i]->attrs.bind.symbol);
    drop_inputs(&p, import);
}
