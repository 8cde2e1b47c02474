/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef KR_CLI_PROGRESS_H
#define KR_CLI_PROGRESS_H

#include "kerf/kerf.h"

/* Start one zeroed. It must last while the job runs. */
typedef struct progress_bar {
    int drawn; /* the columns that it covers */
    double drawn_at;
} progress_bar;

void attach_bar(progress_bar *bar, kr_job *job);
void clear_bar(progress_bar *bar);

#endif
