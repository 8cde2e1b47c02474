/* Prints the processor time, in milliseconds, of a repeated call of a loaded model from C.
 *
 *     time_calls MODEL.onnx CALLS SIZE...
 *
 * The model has one float32 input, of those sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kerf/tensor.h"

enum { MAX_RANK = 8, WARM_UP = 3 };

int main(int argc, char **argv)
{
    int rank = argc - 3;
    long calls = rank < 0 ? 0 : strtol(argv[2], NULL, 10);
    if (calls < 1 || rank > MAX_RANK)
        return 2;
    kr_argument items[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        items[axis] =
            (kr_argument){KR_ARGUMENT_INTEGER, .as.integer = strtol(argv[3 + axis], NULL, 10)};

    kr_trace *setup = kr_trace_new();
    kr_function *model = kr_function_load(setup, argv[1], NULL, 0);
    kr_argument shape = {KR_ARGUMENT_LIST, rank, {.items = items}};
    kr_tensor *x = KR_APPLY(setup, "full", shape, 0.5);
    bool succeeded = kr_tensor_elements(setup, x);
    fputs(kr_trace_error(setup), stderr);

    clock_t start = 0;
    double timed = 0;
    for (long call = -WARM_UP; call < calls && succeeded; call++) {
        start = call == 0 ? clock() : start;
        timed += call >= 0;
        kr_trace *t = kr_trace_new();
        succeeded = kr_tensor_elements(t, KR_APPLY(t, "call", model, x));
        fputs(kr_trace_error(t), stderr);
        kr_trace_free(t);
    }
    printf("%g\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC / timed);
    kr_trace_free(setup);
    return !succeeded;
}
