/* Any lines of text: as onnx2tf's arguments if they start with a dash, and else as options. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static void convert_with_options(const char *lines)
{
    kr_job *job = job_with(lines);
    if (job)
        require_sound(job, kr_convert(job, "network.onnx", "out.tflite"));
    kr_job_free(job);
}

static void convert_with_arguments(char *lines)
{
    enum { MAX_COUNT = 64 };
    const char *arguments[MAX_COUNT + 1] = {"-i", "network.onnx"};
    for (int count = 2; lines && count < MAX_COUNT; count++)
        arguments[count] = strsep(&lines, "\n");
    kr_job *job = kr_job_new();
    require_sound(job, kr_onnx2tf(job, arguments));
    kr_job_free(job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Some values are paths, which must not leave the fuzzer's folder. */
    if (memchr(data, '/', size))
        return 0;
    char *lines = strndup((const char *)data, size);
    if (*lines == '-')
        convert_with_arguments(lines);
    else
        convert_with_options(lines);
    free(lines);
    return 0;
}
