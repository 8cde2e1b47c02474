/* The facts as lines for a terminal. */
#include <stdlib.h>
#include <string.h>

#include "ir/print.h"
#include "report/outcomes.h"

enum { LINE_WIDTH = 100, INDENT = 8, MAX_NAME_COLUMN = 40 };

static int widest_name(kr_arena *arena, kr_ports ports, int width)
{
    for (const kr_port *port = ports.items; ports.count-- && port->is_typed; port++)
        width = (int)kr_max64(width, (int64_t)strlen(kr_printable(arena, port->name)));
    return (int)kr_min64(width, MAX_NAME_COLUMN);
}

static void report_ports(kr_text *report, const kr_dims *dims, const char *role, kr_ports ports,
                         int width)
{
    for (const kr_port *port = ports.items; ports.count--; port++) {
        const char *name = kr_printable(report->arena, port->name);
        if (port->is_typed)
            kr_text_append(report, "%-7s %-*s  %s\n", role, width, name,
                           kr_type_text(dims, port->dtype, port->shape));
        else
            kr_text_append(report, "%-7s %s\n", role, name);
    }
}

static void report_interface(kr_text *report, const kr_facts *facts)
{
    if (facts->output && facts->target->chats) /* only its runtime sees that */
        return;
    kr_arena *arena = report->arena;
    int width = widest_name(arena, facts->outputs, widest_name(arena, facts->inputs, 0));
    width = widest_name(arena, facts->states, width);
    report_ports(report, facts->import.module->dims, "input", facts->inputs, width);
    report_ports(report, facts->import.module->dims, "output", facts->outputs, width);
    report_ports(report, facts->import.module->dims, "state", facts->states, width);
}

static void report_entry_name(kr_text *report, const kr_facts *facts)
{
    if (facts->entry)
        kr_text_append(report, "entry   %s\n", kr_printable(report->arena, facts->entry));
}

/* ---- kerf convert ---- */

/* Each source node, with the ops that it became. */
static void report_origins(kr_text *report, const kr_facts *facts)
{
    const kr_dims *dims = facts->import.module->dims;
    kr_outcomes outcomes = kr_outcomes_of(facts);
    for (const kr_outcome *each = outcomes.items; outcomes.count--; each++) {
        if (each->origin || each->written.ops.count)
            kr_text_append(report, "%s\n%s",
                           each->origin ? kr_origin_text(dims, each->origin) : "the interface",
                           each->written.ops.count ? "" : "    folded or fused away\n");
        for (int i = 0; i < each->written.ops.count; i++) {
            const kr_written_op *op = &each->written.ops.items[i];
            kr_text_append(report, "    %s %s\n", op->name,
                           kr_type_text(dims, op->dtype, op->shape));
        }
    }
}

static void report_entry(kr_text *report, const kr_facts *facts)
{
    report_entry_name(report, facts);
    if (facts->is_verbose)
        report_origins(report, facts);
    report_interface(report, facts);
    kr_text_append(report, "%s", kr_text_string(facts->compiled.report));
}

void kr_report_conversion(kr_text *report, const kr_facts *facts)
{
    kr_arena *arena = report->arena;
    report_entry(report, facts);
    for (int i = 1; i < facts->entries.count; i++)
        report_entry(report, &facts->entries.items[i]);
    kr_text_append(report, "wrote   %s: %s, %s, %s, in %.0f ms\n",
                   kr_printable(arena, facts->output),
                   kr_count_text(arena, facts->written.ops.count, "op"),
                   kr_count_text(arena, kr_transpose_count(&facts->written), "transpose"),
                   kr_amount_text(arena, (double)facts->written.size, "B"), facts->milliseconds);
}

/* ---- kerf inspect ---- */

static int most_frequent_first(const void *left, const void *right)
{
    const kr_op_count *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->op, b->op);
}

static void report_operators(kr_text *report, const kr_import *import)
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

static void report_macs(kr_text *report, const kr_facts *facts)
{
    if (!facts->macs) {
        kr_text_append(report,
                       "MACs    depend on the dynamic sizes; fix those with --dim or --shape\n");
        return;
    }
    kr_dim macs = *facts->macs;
    kr_text_append(report, "MACs    %s%s%s\n", facts->import.problems.count ? "at least " : "",
                   kr_is_static(macs) ? kr_amount_text(report->arena, (double)macs, "")
                                      : kr_dim_text(facts->import.module->dims, macs),
                   facts->has_macs_in_regions ? ", counting each branch and loop body once" : "");
}

void kr_report_source(kr_text *report, const kr_facts *facts)
{
    kr_arena *arena = report->arena;
    const kr_import *import = &facts->import;
    const char *producer = import->producer ? import->producer : "";
    const char *format =
        import->format ? import->format : kr_format(arena, "opset %d", import->opset);
    report_entry_name(report, facts);
    kr_text_append(report, "model   %s: %s%s%s\n", kr_printable(arena, facts->model), format,
                   *producer ? ", from " : "", kr_printable(arena, producer));
    report_interface(report, facts);
    report_operators(report, import);
    kr_text_append(report, "weights %s parameters, %s\n",
                   kr_amount_text(arena, (double)import->parameter_count, ""),
                   kr_amount_text(arena, (double)import->parameter_bytes, "B"));
    report_macs(report, facts);
}

void kr_report_compilation(kr_text *report, const kr_facts *facts)
{
    kr_problems problems = kr_group_problems(report->arena, facts->compiled.problems);
    kr_text_append(report, "%s", kr_text_string(facts->compiled.report));
    if (facts->graph)
        kr_text_append(report, "\n%s\n", facts->graph);
    for (int i = 0; i < problems.count; i++)
        kr_text_append(report, "problem %s\n%*stry: %s\n", problems.items[i].cause, INDENT, "",
                       problems.items[i].advice);
    if (problems.count == 0)
        kr_text_append(report, "Every node converts to %s.\n", facts->target->title);
}
