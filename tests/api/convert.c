/* A user's program, in C that is also C++: converts a model and prints the library's version. */
#include <stdio.h>

#include <kerf/extend.h>
#include <kerf/kerf.h>
#include <kerf/tensor.h>

int main(int argc, char **argv)
{
    kr_job *job = argc == 3 ? kr_job_new() : NULL;
    if (!job)
        return 2;
    kr_status status = kr_convert(job, argv[1], argv[2]);
    fputs(kr_job_error(job), stderr);
    puts(kr_version());
    kr_job_free(job);
    return status != KR_OK;
}
