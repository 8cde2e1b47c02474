/* Converts a model with one more pass, which puts the cheaper x * sigmoid(1.702 * x) in place of
 * each GELU. The pass runs after simplify, so it meets a GELU however the exporter spelled it.
 *
 *     own_pass MODEL.onnx OUT.tflite
 */
#include <stdio.h>
#include <string.h>

#include "kerf/extend.h"

static void approximate_gelu(void *replaced, kr_trace *t, kr_operation *node)
{
    if (strcmp(kr_operation_type(node), "gelu") != 0)
        return;
    kr_tensor *x = kr_operation_input(node, 0);
    kr_tensor *gate = KR_APPLY(t, "sigmoid", KR_APPLY(t, "multiply", x, 1.702));
    kr_operation_set_output(node, 0, KR_APPLY(t, "multiply", x, gate));
    ++*(int *)replaced;
}

int main(int argc, char **argv)
{
    kr_job *job = argc == 3 ? kr_job_new() : NULL;
    if (!job)
        return 2;
    int replaced = 0;
    kr_status status = kr_register_pass(job, "quick-gelu", "approximates GELU with a sigmoid",
                                        "decompose", approximate_gelu, &replaced);
    if (status == KR_OK)
        status = kr_convert(job, argv[1], argv[2]);
    printf("%sreplaced %d\n", kr_job_report(job), replaced);
    fputs(kr_job_error(job), stderr);
    kr_job_free(job);
    return status != KR_OK;
}
