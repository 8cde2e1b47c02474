/* Prints the ONNX reader's operators, for docs/operators.md. */
#include <stdio.h>
#include <stdlib.h>

#include "import/onnx.h"

static void print_registry(void *ctx)
{
    printf("%s", kr_list_onnx_operators(&((kr_context *)ctx)->arena));
}

int main(void)
{
    kr_context ctx;
    kr_context_init(&ctx);
    bool printed = kr_try(&ctx, print_registry, &ctx);
    kr_context_destroy(&ctx);
    return printed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
