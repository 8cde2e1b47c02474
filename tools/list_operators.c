/* Prints the importer's registry, for docs/operators.md: the oldest and the newest opset, and then
 * a line for each operator with its name, whether it converts, and what is refused. */
#include <stdio.h>
#include <stdlib.h>

#include "import/onnx/proto.h"
#include "import/onnx/registry.h"

static void print_registry(void *ctx)
{
    kr_onnx_op_list ops = kr_onnx_operators(&((kr_context *)ctx)->arena);
    printf("%d\t%d\n", KR_OLDEST_OPSET, KR_NEWEST_OPSET);
    for (int i = 0; i < ops.count; i++)
        printf("%s\t%s\t%s\n", ops.items[i]->name, ops.items[i]->import ? "converts" : "refused",
               ops.items[i]->limits ? ops.items[i]->limits : "");
}

int main(void)
{
    kr_context ctx;
    kr_context_init(&ctx);
    bool printed = kr_try(&ctx, print_registry, &ctx);
    kr_context_destroy(&ctx);
    return printed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
