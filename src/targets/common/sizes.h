/* Turns symbolic dimensions into a writer's own arithmetic, so that the written model computes
 * them. A writer names what it emits by numbers that mean nothing here, and chooses the dtype, and
 * whether a size is a scalar or a list of one. */
#ifndef KR_TARGETS_COMMON_SIZES_H
#define KR_TARGETS_COMMON_SIZES_H

#include "targets/common/emitter.h"

/* The schedule puts a value that is read before the node that needs the size. */
typedef struct kr_size_callbacks {
    int (*constant)(void *writer, int64_t number); /* asked each time */
    int (*read_axis)(void *writer, const kr_value *value, int axis);
    int (*read_scalar)(void *writer, const kr_value *value); /* an int32 */
    int (*combine)(void *writer, kr_size_op op, int left, int right);
    int (*select)(void *writer, int left, int right, int if_equal, int otherwise);
} kr_size_callbacks;

/* The sizes of one graph. Start one as `kr_sizes sizes = {&arithmetic, writer, dims};`. */
typedef struct kr_sizes {
    const kr_size_callbacks *arithmetic;
    void *writer;
    const kr_dims *dims;

    /* For a region that can use what the graphs around it hold: their sizes. Otherwise provide
     * each of its owner's kr_free_symbols. */
    const struct kr_sizes *outer;
    kr_table known;
} kr_sizes;

/* What holds the dimension, which is computed once. */
int kr_held_size(kr_sizes *sizes, kr_dim dim);

/* Whether this graph holds the dimension already. */
bool kr_has_size(const kr_sizes *sizes, kr_dim dim);

/* Notes what holds a symbol, or any other dimension, already. */
void kr_provide_size(kr_sizes *sizes, kr_dim symbol, int holder);

#endif
