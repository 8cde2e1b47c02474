/* Pieces of a page. */
#ifndef KR_REPORT_HTML_H
#define KR_REPORT_HTML_H

#include "report/outcomes.h"
#include "report/ratio.h"

/* Any bytes as the text of an element or a quoted attribute. What is invisible, would reorder its
 * neighbours or is not UTF-8 shows as an escape. Use it on all that comes from a model. */
const char *kr_html_text(kr_arena *arena, const char *text);

/* ---- The error along the network (plot.c) ---- */

/* A point for each tensor, of which there is at least one. */
void kr_plot_ratios(kr_text *page, kr_differences tensors);

/* ---- Tables (tables.c) ---- */

void kr_tabulate_interface(kr_text *page, const kr_facts *facts);
void kr_tabulate_differences(kr_text *page, const char *id, const char *noun,
                             kr_differences differences);
void kr_tabulate_nodes(kr_text *page, const kr_facts *facts);
void kr_tabulate_weights(kr_text *page, const kr_facts *facts);
void kr_tabulate_passes(kr_text *page, const kr_findings *findings);

/* Of a pass's record. */
int kr_op_total(const int *counts);

#endif
