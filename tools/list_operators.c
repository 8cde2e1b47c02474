/* Prints the ONNX reader's operators or, given an argument, PyTorch's, for docs/operators.md. */
#include <stdio.h>
#include <stdlib.h>

#include "import/onnx.h"
#include "import/pytorch.h"

static void print_pytorch(void *ctx)
{
    printf("%s", kr_list_pytorch_operators(&((kr_context *)ctx)->arena));
}

static void print_onnx(void *ctx)
{
    printf("%s", kr_list_onnx_operators(&((kr_context *)ctx)->arena));
}

int main(int argc, char **argv)
{
    (void)argv;
    kr_context ctx;
    kr_context_init(&ctx);
    bool printed = kr_try(&ctx, argc > 1 ? print_pytorch : print_onnx, &ctx);
    kr_context_destroy(&ctx);
    return printed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
