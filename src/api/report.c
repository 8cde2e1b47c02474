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

const char *kr_amount_text(kr_arena *arena, double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int prefix = 0;
    for (; amount >= 999.95 && prefix + 1 < KR_COUNT_OF(prefixes); prefix++)
        amount /= 1000;
    return kr_format(arena, "%.*f%s%s%s", prefix ? 1 : 0, amount, prefix || *unit ? " " : "",
                     prefixes[prefix], unit);
}

const char *kr_count_text(kr_arena *arena, int64_t count, const char *noun)
{
    return kr_format(arena, "%lld %s%s", (long long)count, noun, count == 1 ? "" : "s");
}
