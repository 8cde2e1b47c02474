/* Prints docs/operators.md from the importer's registry. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/proto.h"
#include "onnx/registry.h"

enum { LINE_WIDTH = 100 };

typedef bool filter(const kr_onnx_op *op);

static bool is_default_domain(const kr_onnx_op *op)
{
    return !strchr(op->name, '.');
}

static bool is_complete(const kr_onnx_op *op)
{
    return op->import && !op->limits && is_default_domain(op);
}

static bool is_complete_extension(const kr_onnx_op *op)
{
    return op->import && !op->limits && !is_default_domain(op);
}

static bool is_limited(const kr_onnx_op *op)
{
    return op->import && op->limits;
}

static bool is_refused(const kr_onnx_op *op)
{
    return !op->import;
}

static void print_names(kr_onnx_op_list ops, const char *title, filter *wanted)
{
    printf("\n## %s\n\n", title);
    int column = 0;
    for (int i = 0; i < ops.count; i++) {
        if (!wanted(ops.items[i]))
            continue;
        bool fits = column + (int)strlen(ops.items[i]->name) + 3 <= LINE_WIDTH;
        if (column)
            printf(fits ? ", " : ",\n");
        column = (column && fits ? column + 2 : 0) + printf("%s", ops.items[i]->name);
    }
    printf("\n");
}

static void print_table(kr_onnx_op_list ops, const char *title, const char *heading, filter *wanted)
{
    printf("\n## %s\n\n| Operator | %s |\n|---|---|\n", title, heading);
    for (int i = 0; i < ops.count; i++)
        if (wanted(ops.items[i]))
            printf("| %s | %s |\n", ops.items[i]->name, ops.items[i]->limits);
}

static void print_page(void *ctx)
{
    kr_onnx_op_list ops = kr_onnx_operators(&((kr_context *)ctx)->arena);
    printf("# Operators\n\n"
           "kerf reads ONNX opsets %d to %d, on numeric and boolean tensors. An operator that\n"
           "is not on this page converts only if the model defines it as a function.\n"
           "`kerf inspect MODEL.onnx` lists every node of a model that will not convert.\n\n"
           "`make operators` writes this page from the tables in `src/onnx/ops/`.\n",
           KR_OLDEST_OPSET, KR_NEWEST_OPSET);
    print_names(ops, "Converted", is_complete);
    print_names(ops, "Converted, from other domains", is_complete_extension);
    print_table(ops, "Converted, with limits", "What is refused", is_limited);
    print_table(ops, "Refused", "Why", is_refused);
}

int main(void)
{
    kr_context ctx;
    kr_context_init(&ctx);
    bool printed = kr_try(&ctx, print_page, &ctx);
    kr_context_destroy(&ctx);
    return printed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
