#include <stdlib.h>
#include <string.h>

#include "api/job.h"
#include "api/report.h"
#include "ir/print.h"
#include "ir/schedule.h"

enum { LINE_WIDTH = 100, INDENT = 8 };

static int most_frequent_first(const void *left, const void *right)
{
    const kr_op_count *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->op, b->op);
}

static void report_operators(kr_text *report, kr_import *import)
{
    int total = 0;
    for (int i = 0; i < import->op_counts.count; i++)
        total += import->op_counts.items[i].count;
    kr_text_append(report, "nodes   %d", total);
    if (total)
        qsort(import->op_counts.items, (size_t)import->op_counts.count, sizeof(kr_op_count),
              most_frequent_first);
    size_t column = LINE_WIDTH;
    for (int i = 0; i < import->op_counts.count; i++) {
        kr_op_count entry = import->op_counts.items[i];
        const char *item =
            kr_format(report->arena, "%s %d%s", kr_printable(report->arena, entry.op), entry.count,
                      i + 1 < import->op_counts.count ? "," : "");
        if (column + 1 + strlen(item) > LINE_WIDTH) {
            kr_text_append(report, "\n%*s", INDENT - 1, "");
            column = INDENT - 1;
        }
        kr_text_append(report, " %s", item);
        column += 1 + strlen(item);
    }
    kr_text_append(report, "\n");
}

static kr_dim multiply_accumulates(kr_dims *dims, const kr_node *node)
{
    if (node->input_count == 0)
        return 0;
    const kr_value *x = node->inputs[0];
    const kr_conv_attrs *conv = &node->attrs.conv;
    kr_shape each;
    switch (node->op) {
    case KR_OP_DENSE: each = KR_SHAPE(kr_size(x, -1)); break;
    case KR_OP_MATMUL:
        each = KR_SHAPE(kr_size(x, node->attrs.matmul.transpose_lhs ? -2 : -1));
        break;
    case KR_OP_CONV: each = kr_shape_with(node->inputs[1]->shape, conv->out_axis, 1); break;
    case KR_OP_CONV_TRANSPOSE:
        each = kr_shape_with(node->inputs[1]->shape, conv->in_axis, 1);
        break;
    default: return 0;
    }
    kr_shape places = node->op == KR_OP_CONV_TRANSPOSE ? x->shape : node->outputs->shape;
    return kr_dim_mul(dims, kr_shape_count(dims, places), kr_shape_count(dims, each));
}

typedef struct cost {
    kr_module *module;
    kr_dim macs;
    bool in_regions;
} cost;

static void add_up_cost(void *argument)
{
    cost *c = argument;
    kr_nodes order = kr_schedule_decomposed(&c->module->ctx->arena, c->module);
    for (int i = 0; i < order.count; i++) {
        kr_dim macs = multiply_accumulates(c->module->dims, order.items[i]);
        c->macs = kr_dim_add(c->module->dims, c->macs, macs);
        const kr_node *owner = order.items[i]->graph->owner;
        c->in_regions |= macs != 0 && owner && (owner->regions[0] || owner->graph->owner);
    }
}

static void report_cost(kr_text *report, kr_facts *facts)
{
    const kr_import *import = &facts->import;
    kr_context *ctx = import->module->ctx;
    kr_text_append(report, "weights %s parameters, %s\n",
                   kr_amount_text(report->arena, (double)import->parameter_count, ""),
                   kr_amount_text(report->arena, (double)import->parameter_bytes, "B"));
    cost c = {import->module};
    bool counted = kr_try(ctx, add_up_cost, &c);
    if (!counted && ctx->error.status == KR_OUT_OF_MEMORY)
        kr_rethrow(ctx);
    if (!counted ||
        (!kr_is_static(c.macs) && kr_dim_expr(import->module->dims, c.macs)->depth > 2)) {
        kr_text_append(report,
                       "MACs    depend on the dynamic sizes; fix those with --dim or --shape\n");
        return;
    }
    facts->macs = KR_COPY(&ctx->arena, kr_dim, &c.macs, 1);
    kr_text_append(report, "MACs    %s%s%s\n", import->problems.count ? "at least " : "",
                   kr_is_static(c.macs) ? kr_amount_text(report->arena, (double)c.macs, "")
                                        : kr_dim_text(import->module->dims, c.macs),
                   c.in_regions ? ", counting each branch and loop body once" : "");
}

static void inspect(void *argument)
{
    kr_job *job = argument;
    kr_text *report = &job->report;
    kr_check_quantize_options(&job->work, &job->options);
    const kr_target *target =
        job->options.target ? job->options.target : kr_choose_target(&job->work, NULL, NULL);
    target = kr_narrow_target(&job->work, &job->options, target, NULL);
    job->facts.target = target;
    job->facts.model = job->model.path;
    kr_import import = job->facts.import = kr_import_job(job);
    kr_note_interface(&job->facts);
    kr_text_append(report, "model   %s: opset %d%s%s\n",
                   kr_printable(report->arena, job->model.path), import.opset,
                   import.producer && *import.producer ? ", from " : "",
                   kr_printable(report->arena, import.producer ? import.producer : ""));
    kr_report_interface(report, &import);
    for (int i = 0; import.problems.count && i < import.output_names.count; i++)
        kr_text_append(report, "output  %s\n",
                       kr_printable(report->arena, import.output_names.items[i]));
    report_operators(report, &import);
    report_cost(report, &job->facts);

    kr_compilation compiled = job->facts.compiled = kr_compile(job, &import, target);
    kr_problems problems = compiled.problems;
    kr_text_append(report, "%s", kr_text_string(compiled.report));
    if (job->options.verbose && problems.count == 0) {
        kr_text graph = {report->arena};
        kr_print_module(&graph, import.module);
        job->facts.graph = kr_text_string(&graph);
        kr_text_append(report, "\n%s\n", job->facts.graph);
    }
    for (int i = 0; i < problems.count; i++)
        kr_text_append(report, "problem %s\n%*stry: %s\n", problems.items[i].cause, INDENT, "",
                       problems.items[i].advice);
    if (problems.count)
        kr_fail(&job->work, problems.items[0].status, "%s will not convert to %s",
                kr_count_text(report->arena, problems.count, "node"), target->title);
    kr_text_append(report, "Every node converts to %s.\n", target->title);
}

kr_status kr_inspect(kr_job *job, const char *model)
{
    job->model = (kr_source){model};
    job->output = NULL;
    return kr_job_run(job, inspect);
}
