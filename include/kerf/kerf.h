/* kerf: compiles ONNX, PyTorch and LiteRT models for the runtimes that devices have.
 *
 * A job holds options, runs commands, and keeps what the last command had to say. The library
 * never prints or exits, and has no global state: separate jobs may run on separate threads.
 *
 *     kr_job *job = kr_job_new();
 *     kr_set_option(job, "dim", "batch=1");
 *     if (kr_convert(job, "model.onnx", "model.tflite") != KR_OK)
 *         fputs(kr_job_error(job), stderr);
 *     kr_job_free(job);
 */
#ifndef KERF_KERF_H
#define KERF_KERF_H

#include <stddef.h>

#include "kerf/status.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kr_job kr_job;

const char *kr_version(void);

/* NULL if there is no memory. */
kr_job *kr_job_new(void);
void kr_job_free(kr_job *job);

typedef struct kr_option {
    const char *name;
    const char *value;    /* as the help shows it, such as "NAME=1"; NULL if it takes none */
    const char *commands; /* that take it, such as "convert, inspect" */
    const char *help;     /* with a newline between lines */
    const char *heading;  /* of the section of the help that it starts; or NULL */
    int is_value_optional;
} kr_option;

/* The table of options, from index 0 on. After the last, the name is NULL. */
kr_option kr_option_at(int index);

/* Options have the names and values of the command's long flags, without the dashes. The value is
 * NULL for a flag that has none. Those that name a tensor or a symbol may be set repeatedly. */
kr_status kr_set_option(kr_job *job, const char *name, const char *value);

/* Reports, as JSON, what the value of an option that `kerf verify` takes would be read as. The
 * job's options are not used or changed. docs/library.md has the format. */
kr_status kr_read_option(kr_job *job, const char *name, const char *value);

/* Has long steps, such as calibration, tell how far they have come: `done` of `total`. The callback
 * runs on the thread that called the command, and must not use the job. NULL turns it off. */
typedef void kr_progress_callback(void *argument, const char *step, int done, int total);
void kr_set_progress(kr_job *job, kr_progress_callback *callback, void *argument);

/* Lets the job's commands be cancelled. NULL turns it off. */
void kr_set_cancel(kr_job *job, kr_cancel_callback *callback, void *argument);

/* Writes the model for a target. On failure, whatever was at `output` is still there. */
kr_status kr_convert(kr_job *job, const char *model, const char *output);

/* The same for a model in memory. `name`, which may be NULL, is the path that it would have:
 * messages use it, and external data is looked for beside it. */
kr_status kr_convert_bytes(kr_job *job, const void *bytes, size_t size, const char *name,
                           const char *output);

/* Reports the model's interface, operators and cost, and all that keeps it from converting. The
 * status is that of the first such problem; the report is there either way. */
kr_status kr_inspect(kr_job *job, const char *model);

/* Evaluates the model on the "feed" options, and writes a .npy file for each output. */
kr_status kr_run(kr_job *job, const char *model, const char *folder);

/* Does what onnx2tf does with these arguments, which end with NULL. The job's options are not used.
 */
kr_status kr_onnx2tf(kr_job *job, const char *const *arguments);

/* The comparison that the last kr_onnx2tf asked for, which needs the runtimes and so is the
 * caller's to make: arguments for `kerf verify`, ending with NULL, or NULL for none. They, and the
 * files that they name, last as long as the job. The flags are set if onnx2tf would fail, and not
 * only say so, when the comparison cannot run or does not match. */
const char *const *kr_onnx2tf_comparison(const kr_job *job, int *must_run, int *must_match);

/* Reports the passes in their order, with the reasons for it. */
kr_status kr_list_passes(kr_job *job);

/* Fails with KR_BAD_USAGE, as a command would, for a mistake that the caller has found itself. */
kr_status kr_refuse_usage(kr_job *job, const char *cause, const char *advice);

/* What the last call had to say, as lines for people to read. Each is "" if there is none, and
 * lasts until the next call on the job. With the option "json", the report of a conversion, an
 * inspection or any failure is one JSON object. */
const char *kr_job_report(const kr_job *job);
const char *kr_job_notices(const kr_job *job);
const char *kr_job_error(const kr_job *job);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
