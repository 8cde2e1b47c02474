/* Any bytes, as an array that is fed, frozen or calibrated on. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    save_input("given.npy", data, size);
    kr_job *job = job_with("feed=given.npy");
    require_sound(job, kr_run(job, "rows.onnx", "out"));
    kr_job_free(job);

    static const char *const uses[] = {"freeze=x=given.npy",
                                       "quantize=int8\ncalibration=given.npy"};
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        job = job_with(uses[i]);
        if (job)
            require_sound(job, kr_convert(job, "rows.onnx", "out.tflite"));
        kr_job_free(job);
    }
    return 0;
}
