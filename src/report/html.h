/* Pieces of a page. */
#ifndef KR_REPORT_HTML_H
#define KR_REPORT_HTML_H

#include "report/outcomes.h"
#include "report/ratio.h"

/* Any bytes as the text of an element or a quoted attribute. What is invisible, would reorder its
 * neighbours or is not UTF-8 shows as an escape. All that comes from a model passes through here.
 */
const char *kr_html_text(kr_arena *arena, const char *text);

/* The headings end with NULL. One that starts with # is of a column of numbers. */
void kr_begin_table(kr_text *page, const char *id, const char *const *headings);
void kr_end_table(kr_text *page);
#define KR_HEADINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

void kr_name_cell(kr_text *page, const char *name);

/* Shows the markup, and sorts by the number. For NaN the cell is empty. */
void kr_number_cell(kr_text *page, double number, const char *markup);
void kr_count_cell(kr_text *page, int64_t count);

/* ---- The error along the network (plot.c) ---- */

/* A point for each tensor, of which there is at least one. */
void kr_plot_ratios(kr_text *page, kr_differences tensors);

/* ---- Tables (tables.c) ---- */

void kr_tabulate_interface(kr_text *page, const kr_facts *facts);
void kr_tabulate_differences(kr_text *page, const char *id, const char *noun,
                             kr_differences differences);
void kr_tabulate_nodes(kr_text *page, const kr_dims *dims, kr_outcomes outcomes);
void kr_tabulate_weights(kr_text *page, const kr_dims *dims, kr_outcomes outcomes);
void kr_tabulate_passes(kr_text *page, const kr_findings *findings);

/* Of a pass's record. */
int kr_op_total(const int *counts);

#endif
