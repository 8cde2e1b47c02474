#include "harness.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool holds, const char *complaint, const char *text)
{
    if (!holds) {
        fprintf(stderr, "finding: %s: %s\n", complaint, text);
        abort();
    }
}

void save_input(const char *path, const uint8_t *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot save", path);
}

static void require_plain(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_control = *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0);
        require(!is_control || *c == '\n', "a control character", text);
    }
}

void require_sound(const kr_job *job, kr_status status)
{
    const char *error = kr_job_error(job);
    require(status != KR_INTERNAL_ERROR, "a bug", error);
    require((status == KR_OK) == !*error, "the status and the error disagree", error);
    require_plain(error);
    require_plain(kr_job_report(job));
    require_plain(kr_job_notices(job));
}

kr_job *job_with(const char *options)
{
    kr_job *job = kr_job_new();
    char *lines = strdup(options), *rest = lines;
    require(job && lines, "no memory for", options);
    kr_status status = kr_set_option(job, "verify-passes", NULL);
    while (status == KR_OK && rest) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, "=");
        status = *name ? kr_set_option(job, name, value) : KR_OK;
        require_sound(job, status);
    }
    free(lines);
    if (status == KR_OK)
        return job;
    kr_job_free(job);
    return NULL;
}

static const struct {
    const char *output; /* NULL to inspect */
    const char *options;
} ways[] = {
    {"out.tflite", ""},
    {"out.xml", ""},
    {"out.pb", ""},
    {"out.mlir", ""},
    {"out.onnx", ""},
    {NULL, "verbose"},
    {"out.tflite", "channels-last\nverbose"},
    {"out.tflite", "profile=gpu"},
    {"out.h", "profile=micro"},
    {"out.tflite", "profile=ethos-u"},
    {"out.tflite", "quantize=dynamic\nlitert-version=2.14"},
    {"out.xml", "quantize=int4\ntile-form=single-axis"},
    {"out.tflite", "quantize=fp16\nmax-rank=4\nnms=fixed"},
    {"out.onnx", "batch=n\nfused-argmax=0.5"},
    {"saved_model", "batch=3\nmean=1\nscale=2"},
};

void convert_somehow(const uint8_t *model, size_t size)
{
    size_t way = size % (sizeof ways / sizeof *ways);
    const char *output = ways[way].output;
    kr_job *job = job_with(ways[way].options);
    require(job, "an option was refused", ways[way].options);
    if (getenv("KERF_FUZZ_VERBOSE"))
        fprintf(stderr, "to %s, with:\n%s\n", output ? output : "inspect", ways[way].options);
    if (output) {
        require_sound(job, kr_convert_bytes(job, model, size, "given.onnx", output));
    } else {
        save_input("given.onnx", model, size);
        require_sound(job, kr_inspect(job, "given.onnx"));
    }
    kr_job_free(job);
}
