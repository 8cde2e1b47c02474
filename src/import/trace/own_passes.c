/* A pass made from a program's callback. */
#include "import/trace/operation.h"
#include "ir/print.h"
#include "ir/schedule.h"
#include "ir/unique.h"
#include "passes/pass.h"

/* The base comes first, so that a pointer to it leads to the callback. */
typedef struct own_pass {
    kr_pass pass;
    kr_callback callback;
    kr_order order[2];
} own_pass;

typedef struct visit {
    kr_builder builder;
    kr_callback callback;
    kr_node *node;
} visit;

static void offer_node(void *argument)
{
    visit *v = argument;
    kr_builder *b = &v->builder;
    kr_node *node = v->node;
    /* Else a replacement that has the node's like in it would come to use itself. */
    kr_unique_remove(b->module, node);
    node->changed = true;
    kr_values results = kr_make_offer(b, v->callback, kr_core_operation(node), node->output_count);
    for (int i = 0; i < results.count; i++) {
        kr_value *old = &node->outputs[i], *replacement = results.items[i];
        if (!replacement)
            continue;
        if (old->dtype != replacement->dtype ||
            !kr_shape_compatible(b->dims, old->shape, replacement->shape))
            kr_fail(b->ctx, KR_BAD_USAGE, "%s is replaced by %s\nkeep the type in the callback",
                    kr_value_type_text(b->dims, old), kr_value_type_text(b->dims, replacement));
        kr_replace_uses(b->module, old, kr_capture(b, replacement));
    }
}

static void run_callback(kr_compilation *c)
{
    kr_module *module = c->module;
    visit v = {kr_builder_for(module), ((const own_pass *)c->pass)->callback};
    v.builder.reason =
        kr_format(v.builder.arena, "run the pass %s", kr_printable(v.builder.arena, c->pass->name));
    kr_nodes order = kr_schedule_module(v.builder.arena, module);
    for (int i = 0; i < order.count; i++) {
        v.node = order.items[i];
        v.builder.graph = v.node->graph;
        v.builder.origin = v.node->origin;
        if (!kr_op_is(v.node->op, KR_PLUMBING) && !kr_try(module->ctx, offer_node, &v))
            kr_record_problem(module->dims, &c->problems, v.node->origin, v.builder.reason);
    }
}

const kr_pass *kr_pass_from(kr_arena *arena, const char *name, const char *summary,
                            const kr_pass *before, kr_callback callback)
{
    own_pass *own = KR_NEW(arena, own_pass, 1);
    own->callback = callback;
    own->order[0] = (kr_order){KR_BEFORE, before, "the program registered it so"};
    own->pass = (kr_pass){.name = kr_format(arena, "%s", name),
                          .summary = kr_format(arena, "%s", summary),
                          .phase = before->phase,
                          .order = own->order,
                          .run = run_callback,
                          .needs_cleanup = true,
                          .is_optional = true};
    return &own->pass;
}
