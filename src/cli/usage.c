#include "usage.h"

#include <string.h>

#include "kerf/kerf.h"

static const char commands[] =
    "Usage: kerf convert MODEL -o OUT [OPTION...]\n"
    "       kerf inspect MODEL [OPTION...]\n"
    "       kerf run MODEL --feed NAME=FILE.npy... -o FOLDER\n"
    "       kerf verify MODEL OUT [OPTION...]\n"
    "       kerf onnx2tf -i MODEL.onnx [FLAG...]\n"
    "       kerf passes [--verbose]\n"
    "\n"
    "MODEL is ONNX, a .pt2 from torch.export.save, or a .tflite.\n"
    "\n"
    "  convert   write the model for a target\n"
    "  inspect   show its interface, operators and cost, and all that will not convert\n"
    "  run       evaluate it, and write a .npy file for each output\n"
    "  verify    compare OUT, on its runtime, with MODEL on its own; see kerf verify --help\n"
    "  onnx2tf   take onnx2tf's flags, and write the files that it would\n"
    "  passes    list the compiler's passes\n"
    "\n"
    "  -h, --help, --version\n"
    "  -o PATH                      where to write\n";

/* The help starts in one column, below a flag that reaches it. */
static void print_option(FILE *to, kr_option option)
{
    enum { HELP_COLUMN = 31 };
    if (option.heading)
        fprintf(to, "\n%s:\n", option.heading);
    int column = fprintf(to, "  --%s", option.name);
    if (option.value)
        column += fprintf(to, option.is_value_optional ? "[=%s]" : " %s", option.value);
    if (column >= HELP_COLUMN)
        fputs("\n", to);
    column = column < HELP_COLUMN ? column : 0;
    for (const char *line = option.help; *line; column = 0) {
        int length = (int)strcspn(line, "\n");
        fprintf(to, "%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += length + (line[length] == '\n');
    }
}

void print_usage(FILE *to)
{
    fputs(commands, to);
    for (int i = 0; kr_option_at(i).name; i++)
        print_option(to, kr_option_at(i));
    fputs("\nExit status: 0 done, 1 the model or a file is at fault, 2 wrong usage.\n", to);
}
