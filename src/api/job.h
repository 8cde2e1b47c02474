/* The inside of a job, shared by the commands. */
#ifndef KR_API_JOB_H
#define KR_API_JOB_H

#include "kerf/tensor.h"
#include "report/facts.h"
#include "targets/common/sources.h"
#include "targets/targets.h"

typedef struct kr_feed {
    const char *name, *path; /* without a name, it is for the model's only input */
} kr_feed;

typedef struct kr_entry_option {
    const char *name, *model;      /* without a model, it has the command's */
    KR_LIST(kr_property) settings; /* the options that are its own, as they were given */
} kr_entry_option;

typedef struct kr_options {
    kr_import_options import;
    kr_pass_options passes;
    kr_sample_options samples;
    const kr_target *target;                /* NULL to go by the output's extension */
    const struct kr_device_options *device; /* see options/device.h; or NULL */
    KR_LIST(kr_feed) feeds;
    KR_LIST(kr_entry_option) entries;
    const char *reset_entry; /* or NULL */
    bool verbose, checks, json;
    const char *page;        /* where --report writes; or NULL */
    const char *chat_folder; /* that --tokenizer names; or NULL */
} kr_options;

struct kr_job {
    kr_context settings; /* owns the options */
    kr_options options;
    kr_progress progress;
    kr_cancellation cancellation; /* as each command starts with it */
    const void *client_result; /* what a layer of src/compat keeps, in `settings`, of a command */

    kr_context work; /* owns all that a command makes, and is emptied when it ends */
    kr_source model;
    const kr_function *function; /* that is converted in its place, or NULL */
    const char *output;
    kr_text report;
    kr_facts facts;         /* of the entry in hand */
    kr_entry_facts entries; /* of those that are done */
    kr_text details;        /* lines that follow the error */

    char *kept_report, *kept_notices, *long_error; /* from malloc */
    char error[KR_ERROR_TEXT_SIZE];
};

/* Runs a command, and keeps its report, notices and error. */
kr_status kr_job_run(kr_job *job, void (*command)(void *), void *argument);

/* Runs a change of settings, and keeps its error. */
kr_status kr_job_set(kr_job *job, void (*change)(void *), void *argument);

/* The target as the user's device runs it. The output's path may be NULL. */
const kr_target *kr_narrow_target(kr_context *ctx, const kr_options *options,
                                  const kr_target *target, const char *path);

/* Refuses options that contradict each other. */
void kr_check_quantize_options(kr_context *ctx, const kr_options *options, const kr_target *target);

/* Takes the step for each entry, with its source, options and facts in the job, and joins their
 * translations. The job then has the first one's facts. */
void kr_for_each_entry(kr_job *job, void (*step)(kr_job *job));

/* Gives an imported module its place among the entries. */
void kr_name_entry(const kr_job *job, kr_module *module);

/* Imports the job's model or function. */
kr_import kr_import_job(kr_job *job);

/* Runs the passes on the facts' import. The problems are the import's and then the passes', one
 * for each source node. What the passes have to tell is in a report of its own. */
kr_compilation kr_compile(kr_job *job);

/* Adds what the files beside a language model say to the compilation's options. */
void kr_read_chat_files(kr_job *job, kr_compilation *c);

/* By input; NULL where there is none. */
const kr_constant **kr_read_feeds(kr_job *job, kr_module *module);

/* Fails with the first problem, if there is one. */
void kr_require_no_problems(kr_job *job, kr_problems problems);

#endif
