/* Prints the declarations of the tensor API, for docs/tensor-ops.md and the tests: a line for each
 * op with its name, its parameters, its dtypes and its summary. A parameter that has those dtypes
 * starts with a star. */
#include <stdio.h>
#include <stdlib.h>

#include "import/trace/op.h"

static void print_op(const kr_tensor_op *op)
{
    printf("%s\t", op->name);
    for (const kr_op_parameter *p = op->parameters; p->name; p++)
        printf("%s%s%s%s%s", p == op->parameters ? "" : ",", p->role == KR_PLAIN ? "" : "*",
               p->name, p->fallback ? "=" : "", p->fallback ? p->fallback : "");
    char separator = '\t';
    for (kr_dtype dtype = 0; dtype < KR_DTYPE_COUNT; dtype++) {
        if (kr_dtype_in(dtype, op->dtypes)) {
            printf("%c%s", separator, kr_dtype_name(dtype));
            separator = ',';
        }
    }
    printf("\t%s\n", op->summary);
}

int main(void)
{
    for (const kr_tensor_op *const *table = kr_tensor_op_tables; *table; table++)
        for (const kr_tensor_op *op = *table; op->name; op++)
            print_op(op);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
