/* Says what the target still refuses, once nothing more can be done about it. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/pass.h"

typedef struct inspection {
    kr_compilation *c;
    const kr_node *node;
} inspection;

static void require_acceptance(void *argument)
{
    const inspection *i = argument;
    kr_builder b = kr_builder_for(i->c->module);
    kr_objection objection = kr_object(i->c->target, &b, i->node);
    const char *title = i->c->target->title, *op = kr_ops[i->node->op].name;
    switch (objection.kind) {
    case KR_ACCEPTED: return;
    case KR_LACKS_OP:
        kr_fail(b.ctx, KR_UNSUPPORTED, "%s has no %s", title,
                i->node->op == KR_OP_DIMS ? "arithmetic on computed sizes" : op);
    case KR_LACKS_FORM:
        kr_fail(b.ctx, KR_UNSUPPORTED, "%s cannot run this %s: %s", title, op, objection.form);
    case KR_LACKS_DTYPE:
        kr_fail(b.ctx, KR_UNSUPPORTED, "%s has no %s for %s\ncast the operands to another type",
                title, op, kr_dtype_name(kr_node_dtype(i->node)));
    case KR_LACKS_RANK:
        kr_fail(b.ctx, KR_UNSUPPORTED,
                "%s has no %s above rank %d\nreshape to fewer axes around it", title, op,
                objection.max_rank);
    case KR_LACKS_ROOM:
        kr_fail(b.ctx, KR_UNSUPPORTED,
                "%s is given no tensor of over %lld elements\nuse smaller inputs", title,
                (long long)i->c->target->max_elements);
    }
}

static void check_node(kr_compilation *c, const kr_node *node)
{
    if (!node->failed && !kr_try(c->module->ctx, require_acceptance, &(inspection){c, node}))
        kr_record_problem(c->module->dims, &c->problems, node->origin, node->reason);
}

static void check_port(kr_compilation *c, const char *kind, const char *name, const kr_value *value)
{
    if (kr_rank(value) <= c->target->rank_ceiling)
        return;
    kr_arena *arena = &c->module->ctx->arena;
    const char *cause =
        kr_format(arena, "the %s \"%s\" is %s, but %s takes no tensor above rank %d", kind,
                  kr_printable(arena, name), kr_value_type_text(c->module->dims, value),
                  c->target->title, c->target->rank_ceiling);
    KR_PUSH(arena, c->problems,
            (kr_problem){NULL, KR_UNSUPPORTED, cause, "export the model with fewer axes there"});
}

static void check_interface(kr_compilation *c)
{
    const kr_module *module = c->module;
    for (int i = 0; i < module->input_names.count; i++)
        check_port(c, "input", module->input_names.items[i], module->main->parameters.items[i]);
    for (int i = 0; i < module->output_names.count; i++)
        check_port(c, "output", module->output_names.items[i], module->main->result->inputs[i]);
}

static void check_target(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module), reshapes = {0};
    if (c->target->rank_ceiling && c->problems.count == 0) /* else it may be a stand-in */
        check_interface(c);
    for (int i = 0; i < order.count; i++) {
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (c->target->rank_ceiling && order.items[i]->op == KR_OP_RESHAPE)
            KR_PUSH(&scratch, reshapes, order.items[i]);
        else
            check_node(c, order.items[i]);
    }
    /* A reshape passes the ceiling only to serve a neighbour, which is the one to blame. */
    for (int i = 0, others = c->problems.count; i < reshapes.count && !others; i++)
        check_node(c, reshapes.items[i]);
    kr_arena_clear(&scratch);
}

const kr_pass kr_pass_check_target = {
    .name = "check-target",
    .summary = "lists each node that the target still refuses",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_fuse_activations, "it must see what will be written"}),
    .run = check_target,
};
