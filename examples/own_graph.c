/* Writes a small graph with the tensor API, runs it, and saves it for a target.
 *
 *     own_graph OUT.tflite
 */
#include <stdio.h>

#include "kerf/tensor.h"

/* The two likeliest of four classes, and their probabilities, for a batch of 1 to 8. */
static kr_function *best_two(kr_trace *t)
{
    kr_tensor *scores = KR_APPLY(t, "input", "scores", KR_ITEMS(KR_ITEMS("batch", 1, 8), 4));
    kr_tensor *odds = KR_APPLY(t, "topk", KR_APPLY(t, "softmax", scores, -1), 2);
    kr_tensor *outputs[] = {odds, kr_tensor_next(odds)};
    return kr_function_new(t, 1, &scores, 2, outputs, (const char *[]){"odds", "classes"});
}

int main(int argc, char **argv)
{
    kr_job *job = argc == 2 ? kr_job_new() : NULL;
    if (!job)
        return 2;
    kr_trace *t = kr_trace_new();
    kr_function *function = best_two(t);
    kr_tensor *x = kr_tensor_new(t, "float32", 2, (int64_t[]){1, 4}, (float[]){0, 2, 1, 3}, NULL,
                                 NULL, KR_HERE);
    const float *odds = kr_tensor_elements(t, KR_APPLY(t, "call", function, x));
    if (odds)
        printf("%.4f %.4f\n", odds[0], odds[1]);

    bool saved = odds && kr_convert_function(job, function, argv[1]) == KR_OK;
    fprintf(stderr, "%s%s", kr_trace_error(t), kr_job_error(job));
    kr_trace_free(t);
    kr_job_free(job);
    return !saved;
}
