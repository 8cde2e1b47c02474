/* Converts a model that has an operator of its own: com.example.Swish, x * sigmoid(beta * x).
 *
 *     own_operator MODEL.onnx OUT.tflite
 */
#include <stdio.h>

#include "kerf/extend.h"

static void import_swish(void *unused, kr_trace *t, kr_operation *node)
{
    (void)unused;
    kr_tensor *x = kr_operation_input(node, 0);
    kr_argument beta = kr_operation_attribute(node, "beta");
    kr_tensor *scaled = beta.kind == KR_ARGUMENT_NONE ? x : KR_APPLY(t, "multiply", x, beta);
    kr_tensor *gate = KR_APPLY(t, "sigmoid", scaled);
    kr_operation_set_output(node, 0, KR_APPLY(t, "multiply", x, gate));
}

int main(int argc, char **argv)
{
    kr_job *job = argc == 3 ? kr_job_new() : NULL;
    if (!job)
        return 2;
    kr_status status = kr_register_operator(job, "com.example.Swish", import_swish, NULL);
    if (status == KR_OK)
        status = kr_convert(job, argv[1], argv[2]);
    fputs(kr_job_report(job), stdout);
    fputs(kr_job_error(job), stderr);
    kr_job_free(job);
    return status != KR_OK;
}
