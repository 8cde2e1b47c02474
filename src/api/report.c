#include "api/report.h"

#include <string.h>

#include "ir/print.h"

enum { MAX_NAME_COLUMN = 40 };

void kr_report_interface(kr_text *report, const kr_import *import)
{
    const kr_module *module = import->module;
    bool with_outputs = import->problems.count == 0;
    int inputs = import->input_count;
    int count = inputs + (with_outputs ? module->output_names.count : 0), width = 0;
    const char **names = KR_NEW(report->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        names[i] = kr_printable(report->arena, i < inputs ? module->input_names.items[i]
                                                          : module->output_names.items[i - inputs]);
        width = (int)kr_max64(width, kr_min64((int64_t)strlen(names[i]), MAX_NAME_COLUMN));
    }
    for (int i = 0; i < count; i++) {
        const kr_value *value = i < inputs ? module->main->parameters.items[i]
                                           : module->main->result->inputs[i - inputs];
        kr_text_append(report, "%-7s %-*s  %s\n", i < inputs ? "input" : "output", width, names[i],
                       kr_value_type_text(module->dims, value));
    }
}
