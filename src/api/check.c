/* A job's side of comparing a compilation with its source. */
#include "check/check.h"

#include "api/job.h"

static kr_module *import_again(void *job)
{
    return kr_import_job(job).module;
}

static kr_subject subject_of(kr_job *job, const kr_compilation *compiled)
{
    const kr_constant **feeds = kr_read_feeds(job, compiled->module);
    if (job->output)
        kr_protect_sources(compiled->module, job->output);
    return (kr_subject){compiled, feeds, import_again, job};
}

void kr_check_compilation(kr_job *job, const kr_compilation *compiled)
{
    kr_subject subject = subject_of(job, compiled);
    kr_check(&subject, compiled->report);
}

kr_comparison kr_compare_with_source(kr_job *job, const kr_compilation *compiled)
{
    kr_subject subject = subject_of(job, compiled);
    return kr_compare_tensors(&subject);
}
