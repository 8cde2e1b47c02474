/* A conversion's side of --report. */
#ifndef KR_API_PAGE_H
#define KR_API_PAGE_H

#include "api/job.h"

/* Comes before the work, so that a page that cannot be written costs nothing else. */
kr_output *kr_open_page(kr_job *job);

/* Adds the comparison to the facts, or else the reason why there is none. */
void kr_compare_for_page(kr_job *job);

void kr_write_page(kr_job *job, kr_output *page);

/* Writes the page if it can, with the error just caught and no model; then passes the error on. */
_Noreturn void kr_fail_with_page(kr_job *job, kr_output *page);

#endif
