/* For a target whose every shape is static: the passes that make them so, or say what stands in
 * the way. */
#include <string.h>

#include "ir/schedule.h"
#include "passes/static_shapes/static_shapes.h"

static void print_flag(kr_text *flags, const char *flag, const char *name, const char *sizes)
{
    const char *value = kr_format(flags->arena, "%s=%s", name, sizes);
    kr_text_append(flags, " %s %s", flag, kr_shell_word(flags->arena, value));
}

/* Sizes are fixed by their names, unless the importer had to make one up. */
static void advise(kr_text *flags, const kr_dims *dims, const char *input, kr_shape shape,
                   bool *advised)
{
    kr_text sizes = {flags->arena};
    bool is_unnamed = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *size = kr_dim_text(dims, shape.dims[axis]);
        kr_text_append(&sizes, "%s%s", axis ? "," : "",
                       kr_is_static(shape.dims[axis]) ? size : "SIZE");
        is_unnamed |= strcmp(size, kr_format(flags->arena, "%s:%d", input, axis)) == 0;
    }
    if (is_unnamed)
        print_flag(flags, "--shape", input, kr_text_string(&sizes));
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_dim size = shape.dims[axis];
        if (kr_is_static(size) || advised[kr_dim_index(size)])
            continue;
        advised[kr_dim_index(size)] = true;
        if (!is_unnamed)
            print_flag(flags, "--dim", kr_dim_expr(dims, size)->name, "SIZE");
    }
}

static void require_static_inputs(void *compilation)
{
    const kr_compilation *c = compilation;
    const kr_module *module = c->module;
    kr_text flags = {&module->ctx->arena};
    bool *advised = KR_NEW(flags.arena, bool, module->dims->exprs.count);
    for (int i = 0; i < module->main->parameters.count; i++)
        advise(&flags, module->dims, module->input_names.items[i],
               module->main->parameters.items[i]->shape, advised);
    if (flags.length)
        kr_fail(module->ctx, KR_UNSUPPORTED,
                "%s needs static shapes, but the model's inputs have dynamic sizes\nadd%s",
                c->target->title, flags.chars);
}

/* Whether a dynamic size starts here, instead of being handed on. */
static bool is_source(const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (!kr_shape_is_static(node->inputs[i]->shape))
            return false;
    return node->op != KR_OP_PARAMETER;
}

static const char *why_dynamic(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_IF: return "its branches give results of different shapes";
    case KR_OP_WHILE: return "a value changes its size from trip to trip";
    case KR_OP_NONZERO:
    case KR_OP_NMS: return "only running it reveals how many elements it selects";
    case KR_OP_SLICE: return "the length of a slice depends on values that are computed";
    default: return "a size of its result depends on values that are computed";
    }
}

typedef struct refusal {
    const kr_compilation *c;
    const kr_node *node;
} refusal;

static bool trims_padding(kr_module *module, const kr_node *node)
{
    kr_symbols read = kr_free_symbols(&module->ctx->arena, module, node);
    for (int i = 0; i < read.count; i++)
        for (int j = 0; j < module->trimmings.count; j++)
            if (read.items[i] == module->trimmings.items[j].count)
                return true;
    return false;
}

static void refuse(void *argument)
{
    const refusal *r = argument;
    kr_module *module = r->c->module;
    const kr_origin *origin = r->node->origin;
    const char *cause = why_dynamic(r->node);
    const char *remedy = "export the model without this node or with a result of one size";
    bool is_nms = origin && strcmp(origin->op, "NonMaxSuppression") == 0;
    if (trims_padding(module, r->node)) {
        cause = "NonMaxSuppression's rows of padding would change what later nodes compute";
        remedy = "end the model at its result with --output";
    } else if (is_nms && module->pads_outputs && r->node->graph->owner) {
        cause = "--nms fixed pads nothing within a branch or a loop";
        remedy = "end the model before it with --output";
    } else if (is_nms) {
        remedy = "add --nms fixed";
    }
    kr_fail(module->ctx, KR_UNSUPPORTED,
            "%s needs static shapes, but %s\n%s, or choose a target that has dynamic shapes",
            r->c->target->title, cause, remedy);
}

/* NMS has a result of fixed size, which is then cut to the number that it reveals. */
static bool is_dynamic(const kr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (!kr_shape_is_static(node->outputs[i].shape))
            return true;
    return node->op == KR_OP_NMS;
}

static void require_static_shapes(kr_compilation *c)
{
    kr_module *module = c->module;
    bool has_static_inputs = kr_try(module->ctx, require_static_inputs, c);
    if (!has_static_inputs)
        kr_record_problem(module->dims, &c->problems, NULL, NULL);
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        if (has_static_inputs && is_dynamic(node) && is_source(node) &&
            !kr_try(module->ctx, refuse, &(refusal){c, node}))
            kr_record_problem(module->dims, &c->problems, node->origin, NULL);
        node->failed |= is_dynamic(node) || (!is_source(node) && node->input_count);
    }
    kr_arena_clear(&scratch);
}

static bool has_symbols(const kr_compilation *c)
{
    return c->target->needs_static_shapes && c->module->dims->exprs.count;
}

static void settle_sizes(kr_compilation *c)
{
    kr_relate_symbols(c->module);
    kr_meet_demands(c->module, c->module->main);
    kr_rewrite(c, kr_stretch_operands, NULL);
}

const kr_pass kr_pass_settle_sizes = {
    .name = "settle-sizes",
    .summary = "makes static the computed sizes that can have only one value",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_simplify, "its rules do more with static shapes"}),
    .condition = "the target needs static shapes",
    .applies = has_symbols,
    .run = settle_sizes,
};

const kr_pass kr_pass_require_static_shapes = {
    .name = "require-static",
    .summary = "lists the dynamic sizes of the inputs, or the nodes that make others",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_simplify, "it may remove a dynamic value"},
                      {KR_BEFORE, &kr_pass_decompose, "lowerings may count on static shapes"}),
    .condition = "the target needs static shapes",
    .applies = has_symbols,
    .run = require_static_shapes,
};
