#include "ir/print.h"

#include <stdio.h>

#include "ir/composite.h"
#include "ir/schedule.h"

enum { MAX_LISTED_OPERANDS = 8 };

typedef struct printer {
    kr_text *text;
    kr_module *module;
    int *numbers; /* by value id, in order of appearance */
    int count;
} printer;

const char *kr_value_type_text(const kr_dims *dims, const kr_value *value)
{
    return kr_type_text(dims, value->dtype, value->shape);
}

static void print_graph(printer *p, const kr_graph *graph, int indent);

static void print_node(printer *p, const kr_node *node, int indent)
{
    kr_text *text = p->text;
    kr_text_append(text, "%*s", indent, "");
    for (int i = 0; i < node->output_count; i++) {
        p->numbers[node->outputs[i].id] = p->count;
        kr_text_append(text, "%%%d: %s%s", p->count++,
                       kr_value_type_text(p->module->dims, &node->outputs[i]),
                       i + 1 < node->output_count ? ", " : " = ");
    }
    kr_text_append(text, "%s", kr_ops[node->op].name);
    const kr_field *fields = kr_ops[node->op].family->fields;
    if (node->op == KR_OP_COMPOSITE) {
        kr_text_append(text, " %s", kr_composites[node->attrs.composite.kind].name);
        fields = kr_composites[node->attrs.composite.kind].fields;
    }
    for (int i = 0; i < node->input_count; i++)
        kr_text_append(text, "%s %%%d", i ? "," : "", p->numbers[node->inputs[i]->id]);
    kr_attrs_print(text, p->module->dims, fields, &node->attrs,
                   node->output_count ? kr_rank(node->outputs) : 0);
    if (node->activation)
        kr_text_append(text, " clamp=[%g,%g]", node->activation->low, node->activation->high);
    if (node->arithmetic)
        kr_text_append(text, node->arithmetic == KR_INTEGER ? " integer" : " hybrid");
    if (node->origin && !kr_op_is(node->op, KR_PLUMBING))
        kr_text_append(text, "  # %s", kr_printable(text->arena, node->origin->name));
    kr_text_append(text, "\n");

    for (int r = 0; r < 2 && node->regions[r]; r++) {
        static const char *const labels[][2] = {{"then", "else"}, {"condition", "body"}};
        kr_text_append(text, "%*s%s:\n", indent + 2, "", labels[node->op == KR_OP_WHILE][r]);
        print_graph(p, node->regions[r], indent + 4);
    }
}

static void print_graph(printer *p, const kr_graph *graph, int indent)
{
    kr_nodes order = kr_schedule(p->text->arena, p->module, graph);
    for (int i = 0; i < order.count; i++)
        print_node(p, order.items[i], indent);
}

void kr_print_module(kr_text *text, kr_module *module)
{
    printer p = {text, module, KR_NEW(text->arena, int, module->value_count)};
    print_graph(&p, module->main, 0);
}

const char *kr_origin_text(const kr_dims *dims, const kr_origin *origin)
{
    kr_text text = {&dims->ctx->arena};
    kr_text_append(&text, "node \"%.200s\" (%.100s)", kr_printable(text.arena, origin->name),
                   kr_printable(text.arena, origin->op));
    for (int i = 0; i < origin->operand_count && i < MAX_LISTED_OPERANDS; i++)
        kr_text_append(&text, "%s %s", i ? "," : " of",
                       origin->operands[i] ? kr_value_type_text(dims, origin->operands[i]) : "-");
    if (origin->operand_count > MAX_LISTED_OPERANDS)
        kr_text_append(&text, " and %d more", origin->operand_count - MAX_LISTED_OPERANDS);
    return kr_text_string(&text);
}

static const char *usual_advice(kr_status status)
{
    switch (status) {
    case KR_INVALID_MODEL:
        return "check any sizes given with --shape or --dim, and that its own runtime runs the "
               "model";
    case KR_UNSUPPORTED:
        return "cut this step off with --input or --output and run it elsewhere, or express it "
               "with other operators and export the model again";
    case KR_INTERNAL_ERROR: return "this is a bug in kerf; please report it, with the model";
    default: return "";
    }
}

void kr_blame(const kr_dims *dims, kr_error *error, const kr_origin *origin, const char *reason)
{
    if (kr_is_fatal(error))
        return;
    kr_arena *arena = &dims->ctx->arena;
    const char *cause =
        reason ? kr_format(arena, "%s (it is needed to %s)", error->cause, reason) : error->cause;
    const char *traceback = origin ? origin->traceback : NULL;
    if (origin)
        cause = kr_format(arena, "%s: %s%s", kr_origin_text(dims, origin), cause,
                          traceback ? traceback : "");
    if (cause != error->cause)
        snprintf(error->cause, sizeof error->cause, "%s", cause);
    if (!error->advice[0] && (!traceback || error->status == KR_INTERNAL_ERROR))
        snprintf(error->advice, sizeof error->advice, "%s", usual_advice(error->status));
}
