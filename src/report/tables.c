/* The page's tables. */
#include <stdlib.h>
#include <string.h>

#include "report/html.h"

enum { MAX_LINES = 4 }; /* a cell with more starts folded */

#define HEADINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A heading that starts with # is of a column of numbers. */
static void begin_table(kr_text *page, const char *id, const char *const *headings)
{
    kr_text_append(page, "<div class=\"scroll\"><table id=\"%s\">\n<thead><tr>", id);
    for (; *headings; headings++) {
        bool of_numbers = **headings == '#';
        kr_text_append(page, "<th%s>%s</th>", of_numbers ? " class=\"number\"" : "",
                       *headings + of_numbers);
    }
    kr_text_append(page, "\n<tbody>");
}

static void end_table(kr_text *page)
{
    kr_text_append(page, "\n</table></div>\n");
}

static void name_cell(kr_text *page, const char *name)
{
    kr_text_append(page, "<td class=\"name\">%s</td>", kr_html_text(page->arena, name));
}

/* Shows the markup, and sorts by the number. For NaN the cell is empty. */
static void number_cell(kr_text *page, double number, const char *markup)
{
    if (isnan(number))
        kr_text_append(page, "<td></td>");
    else if (isinf(number))
        kr_text_append(page, "<td data-n=\"%sInfinity\">%s</td>", number < 0 ? "-" : "", markup);
    else
        kr_text_append(page, "<td data-n=\"%.15g\">%s</td>", number, markup);
}

static void count_cell(kr_text *page, int64_t count)
{
    number_cell(page, (double)count, kr_format(page->arena, "%lld", (long long)count));
}

static void port_rows(kr_text *page, const kr_dims *dims, const char *role, kr_ports ports)
{
    for (const kr_port *port = ports.items; ports.count--; port++) {
        kr_text_append(page, "\n<tr><td>%s</td>", role);
        name_cell(page, port->name);
        name_cell(page, kr_type_text(dims, port->dtype, port->shape));
        if (port->encoding.scale > 0)
            kr_text_append(page, "<td>scale %.9g, zero point %d</td>", port->encoding.scale,
                           port->encoding.zero);
        else
            kr_text_append(page, "<td class=\"faint\">none</td>");
    }
}

void kr_tabulate_interface(kr_text *page, const kr_facts *facts)
{
    begin_table(page, "interface", HEADINGS("Role", "Name", "Type", "Quantization"));
    port_rows(page, facts->import.module->dims, "input", facts->inputs);
    port_rows(page, facts->import.module->dims, "output", facts->outputs);
    port_rows(page, facts->import.module->dims, "state", facts->states);
    end_table(page);
}

static void ratio_cell(kr_text *page, const kr_difference *d)
{
    number_cell(page, d ? kr_ratio_of(d) : NAN, d ? kr_ratio_text(page->arena, d) : "");
}

void kr_tabulate_differences(kr_text *page, const char *id, const char *noun,
                             kr_differences differences)
{
    begin_table(page, id, HEADINGS("#No.", noun, "#Signal to noise", "#Cosine", "#Largest error"));
    for (int i = 0; i < differences.count; i++) {
        const kr_difference *d = &differences.items[i];
        double cosine = d->count ? kr_cosine(d) : NAN, error = d->count ? d->largest_error : NAN;
        kr_text_append(page, "\n<tr>");
        count_cell(page, i + 1);
        name_cell(page, d->name);
        ratio_cell(page, d);
        number_cell(page, cosine, kr_format(page->arena, "%.6f", cosine));
        number_cell(page, error, kr_format(page->arena, "%.3g", error));
    }
    end_table(page);
}

static void origin_cells(kr_text *page, int index, const kr_origin *origin)
{
    count_cell(page, index + 1);
    if (!origin) {
        kr_text_append(page, "<td class=\"faint\">the interface</td><td></td>");
        return;
    }
    name_cell(page, origin->name);
    kr_text_append(page, "<td>%s</td>", kr_html_text(page->arena, origin->op));
}

/* One line of a cell: a word, and a type or shape. */
static void item(kr_text *page, const char *word, const char *type)
{
    kr_text_append(page, "<div><b>%s</b> %s</div>", word, kr_html_text(page->arena, type));
}

/* For example "12 ADD, 4 MUL". */
static const char *tally_of(kr_arena *arena, const kr_written *written)
{
    KR_LIST(kr_op_count) tally = {0};
    for (int i = 0; i < written->ops.count; i++) {
        int kind = 0;
        while (kind < tally.count && strcmp(tally.items[kind].op, written->ops.items[i].name) != 0)
            kind++;
        if (kind == tally.count)
            KR_PUSH(arena, tally, (kr_op_count){written->ops.items[i].name});
        tally.items[kind].count++;
    }
    kr_text text = {arena};
    for (int i = 0; i < tally.count; i++)
        kr_text_append(&text, "%s%d&nbsp;%s", i ? ", " : "", tally.items[i].count,
                       tally.items[i].op);
    return text.chars;
}

static void ops_cell(kr_text *page, const kr_dims *dims, const kr_outcome *outcome)
{
    const kr_written *written = &outcome->written;
    bool is_folded = written->ops.count > MAX_LINES;
    kr_text_append(page, "<td class=\"items\">");
    if (is_folded)
        kr_text_append(page, "<details><summary>%s</summary>", tally_of(page->arena, written));
    for (int i = 0; i < written->ops.count; i++) {
        const kr_written_op *op = &written->ops.items[i];
        item(page, op->name, kr_type_text(dims, op->dtype, op->shape));
    }
    if (is_folded)
        kr_text_append(page, "</details>");
    if (outcome->merged_into)
        kr_text_append(page, "<i>merged into %s</i>",
                       kr_html_text(page->arena, outcome->merged_into->name));
    else if (written->ops.count == 0)
        kr_text_append(page, "<i>folded or fused away</i>");
    else if (outcome->why_float)
        kr_text_append(page, "<i>stays float: %s</i>",
                       kr_html_text(page->arena, outcome->why_float));
    kr_text_append(page, "</td>");
}

void kr_tabulate_nodes(kr_text *page, const kr_facts *facts)
{
    kr_outcomes outcomes = kr_outcomes_of(facts);
    begin_table(page, "nodes",
                HEADINGS("#No.", "Node", "Operator", "Became", "#Ops", "#Signal to noise"));
    for (int i = 0; i < outcomes.count; i++) {
        const kr_outcome *outcome = &outcomes.items[i];
        kr_text_append(page, "\n<tr id=\"node%d\">", i + 1);
        origin_cells(page, i, outcome->origin);
        ops_cell(page, facts->import.module->dims, outcome);
        count_cell(page, outcome->written.ops.count);
        ratio_cell(page, outcome->worst);
    }
    end_table(page);
}

static void constants_cell(kr_text *page, const kr_dims *dims, const kr_written *written)
{
    bool is_folded = written->constants.count > MAX_LINES;
    kr_text_append(page, "<td class=\"items\">");
    if (is_folded)
        kr_text_append(page, "<details><summary>%d constants</summary>", written->constants.count);
    for (int i = 0; i < written->constants.count; i++) {
        kr_written_constant constant = written->constants.items[i];
        item(page, kr_stored_dtype(constant), kr_shape_text(dims, constant.data->shape));
    }
    kr_text_append(page, "%s</td>", is_folded ? "</details>" : "");
}

/* A number with a bar, which is full at `largest`. */
static void bar_cell(kr_text *page, double number, double largest, const char *text)
{
    number_cell(page, number,
                kr_format(page->arena, "%s<svg class=\"bar\"><rect width=\"%.0f%%\"/></svg>", text,
                          100 * number / fmax(largest, 1)));
}

typedef struct layer {
    int64_t size;
    int index; /* among the outcomes */
} layer;

static int largest_first(const void *left, const void *right)
{
    const layer *a = left, *b = right;
    return a->size == b->size ? a->index - b->index : a->size < b->size ? 1 : -1;
}

void kr_tabulate_weights(kr_text *page, const kr_facts *facts)
{
    kr_outcomes outcomes = kr_outcomes_of(facts);
    layer *layers = KR_NEW(page->arena, layer, outcomes.count);
    double total = 0;
    for (int i = 0; i < outcomes.count; i++) {
        layers[i] = (layer){outcomes.items[i].written.size, i};
        total += (double)layers[i].size;
    }
    qsort(layers, (size_t)outcomes.count, sizeof *layers, largest_first);
    begin_table(page, "weights",
                HEADINGS("#No.", "Node", "Operator", "Stored as", "#Size", "#Share"));
    for (int i = 0; i < outcomes.count && layers[i].size; i++) {
        const kr_outcome *outcome = &outcomes.items[layers[i].index];
        double size = (double)layers[i].size;
        kr_text_append(page, "\n<tr>");
        origin_cells(page, layers[i].index, outcome->origin);
        constants_cell(page, facts->import.module->dims, &outcome->written);
        number_cell(page, size, kr_amount_text(page->arena, size, "B"));
        bar_cell(page, size, (double)layers[0].size,
                 kr_format(page->arena, "%.1f%%", 100 * size / total));
    }
    end_table(page);
}

/* The kinds of op of which `many` has more than `few`. */
static void change_cell(kr_text *page, const char *kind, const int *many, const int *few)
{
    int total = 0;
    kr_text list = {page->arena};
    for (int op = 0; op < KR_OP_COUNT; op++) {
        if (many[op] <= few[op])
            continue;
        total += many[op] - few[op];
        kr_text_append(&list, "<span>%d %s</span> ", many[op] - few[op], kr_ops[op].name);
    }
    kr_text_append(page, "<td class=\"%s\" data-n=\"%d\">%s</td>", kind, total,
                   kr_text_string(&list));
}

int kr_op_total(const int *counts)
{
    int total = 0;
    for (int op = 0; op < KR_OP_COUNT; op++)
        total += counts[op];
    return total;
}

void kr_tabulate_passes(kr_text *page, const kr_findings *findings)
{
    int most = 0;
    for (int i = 0; i < findings->passes.count; i++)
        most = (int)kr_max64(most, kr_op_total(findings->passes.items[i].after));
    begin_table(page, "passes", HEADINGS("#No.", "Pass", "Removed", "Added", "#Ops left"));
    for (int i = 0; i < findings->passes.count; i++) {
        const kr_pass_record *record = &findings->passes.items[i];
        const char *summary = record->pass->summary ? record->pass->summary : "";
        int left = kr_op_total(record->after);
        kr_text_append(page, "\n<tr>");
        count_cell(page, i + 1);
        kr_text_append(page, "<td class=\"items\"><div><b>%s</b></div> <i>%s</i></td>",
                       kr_html_text(page->arena, record->pass->name),
                       kr_html_text(page->arena, summary));
        change_cell(page, "removed", record->before, record->after);
        change_cell(page, "added", record->after, record->before);
        bar_cell(page, left, most, kr_format(page->arena, "%d", left));
    }
    end_table(page);
}
