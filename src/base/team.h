/* Threads that help one context with the parts of a kernel. Unlike base/parallel.h, they wait for
 * the next kernel, so that work of a tenth of a millisecond is worth sharing. */
#ifndef KR_BASE_TEAM_H
#define KR_BASE_TEAM_H

#include "base/context.h"

/* Does the items from `first` up to `end`, on any thread, in that thread's context. */
typedef void kr_work(kr_context *ctx, void *argument, int64_t first, int64_t end);

/* Does all items, `grain` at a time. They are shared only while ctx->shares_work is set, and the
 * work that shared work asks for is not. If a part fails, so does this. */
void kr_share_work(kr_context *ctx, int64_t count, int64_t grain, kr_work *work, void *argument);

/* How many threads would share work now. */
int kr_team_size(const kr_context *ctx);

/* Ends the threads. Their memory stays with the context, for the next ones. */
void kr_dismiss_team(kr_context *ctx);

#endif
