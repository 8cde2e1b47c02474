/* Writing a file from a second thread, so that the caller computes the next bytes meanwhile.
 *
 * Small writes are gathered into large aligned ones, which also cost the system less. */
#ifndef KR_BASE_SPOOL_H
#define KR_BASE_SPOOL_H

#include "base/context.h"

typedef struct kr_spool kr_spool;

/* The descriptor must stay open until the spool is finished, or freed with its context. */
kr_spool *kr_spool_new(kr_context *ctx, int descriptor);

/* These return 0, or the errno of a write that failed, which may be an earlier one. */
int kr_spool_write(kr_spool *spool, int64_t position, const void *bytes, size_t size);
int kr_spool_finish(kr_spool *spool); /* and frees it */

#endif
