/* Any bytes, as a file of replacements. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    save_input("given.json", data, size);
    kr_job *job = job_with("replace=given.json");
    if (job)
        require_sound(job, kr_convert(job, "network.onnx", "out.tflite"));
    kr_job_free(job);
    return 0;
}
