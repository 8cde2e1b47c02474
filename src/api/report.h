/* Pieces of the commands' reports. */
#ifndef KR_API_REPORT_H
#define KR_API_REPORT_H

#include "onnx/import.h"

/* A line for each input and, unless the import had problems, each output. */
void kr_report_interface(kr_text *report, const kr_import *import);

/* For example "25.6 M" or "102.1 MB": a number in thousands, with an SI prefix on the unit. */
const char *kr_amount_text(kr_arena *arena, double amount, const char *unit);

/* For example "1 op" or "3 ops". */
const char *kr_count_text(kr_arena *arena, int64_t count, const char *noun);

#endif
