/* Shapes, sets of axes and permutations: small values, passed and returned by copy. */
#ifndef KR_IR_SHAPE_H
#define KR_IR_SHAPE_H

#include "base/dtype.h"
#include "base/strided.h"
#include "ir/dim.h"

/* Also serves for any list with one dimension per axis. */
typedef struct kr_shape {
    int rank;
    kr_dim dims[KR_MAX_RANK];
} kr_shape;

/* Axis i of the result is axis `axes[i]` of the operand. */
typedef struct kr_perm {
    int rank;
    uint16_t axes[KR_MAX_RANK];
} kr_perm;

typedef uint32_t kr_axes;

#define KR_SCALAR ((kr_shape){0})
#define KR_SHAPE(...) ((kr_shape){KR_COUNT_OF(((kr_dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define KR_PERM(...) ((kr_perm){KR_COUNT_OF(((int[]){__VA_ARGS__})), {__VA_ARGS__}})
#define KR_AXIS(axis) (1U << (axis))

static inline bool kr_has_axis(kr_axes axes, int axis)
{
    return (axes >> axis & 1) != 0;
}

/* The axes from `first` up to, but not including, `end`. */
static inline kr_axes kr_axes_between(int first, int end)
{
    return first < end ? KR_AXIS(end) - KR_AXIS(first) : 0;
}

kr_shape kr_shape_filled(int rank, kr_dim dim);
kr_shape kr_shape_with(kr_shape shape, int axis, kr_dim dim);
kr_shape kr_shape_between(kr_shape shape, int first, int end);
kr_shape kr_shape_without(kr_shape shape, kr_axes axes);
kr_shape kr_shape_permute(kr_shape shape, kr_perm perm);

/* These two fail past KR_MAX_RANK. */
kr_shape kr_shape_insert(kr_context *ctx, kr_shape shape, int axis, kr_dim dim);
kr_shape kr_shape_join(kr_context *ctx, kr_shape a, kr_shape b);

bool kr_shape_equal(kr_shape a, kr_shape b);
bool kr_shape_is_static(kr_shape shape);
bool kr_shape_is_empty(kr_shape shape); /* known to have no elements */
bool kr_shape_may_be_empty(const kr_dims *dims, kr_shape shape);
bool kr_may_be_empty_along(const kr_dims *dims, kr_shape shape, kr_axes axes);
bool kr_shape_is_all(kr_shape shape, kr_dim dim);
kr_axes kr_unit_axes(kr_shape shape); /* those known to have size 1 */
kr_dim kr_shape_count(kr_dims *dims, kr_shape shape);

/* For a static shape that some value has: the builder has checked that this cannot overflow. */
int64_t kr_static_count(kr_shape shape);

/* Fails unless sizes are not negative, and the static ones give a byte count that fits easily. */
void kr_shape_check(kr_dims *dims, kr_shape shape);

/* NumPy's broadcasting, from the last axis back. Fails if the shapes do not broadcast. */
kr_shape kr_shape_broadcast(kr_dims *dims, kr_shape a, kr_shape b);

/* Whether the two could be one shape at run time. */
bool kr_shape_compatible(kr_dims *dims, kr_shape a, kr_shape b);

const char *kr_shape_text(const kr_dims *dims, kr_shape shape);
const char *kr_type_text(const kr_dims *dims, kr_dtype dtype, kr_shape shape);

kr_perm kr_perm_identity(int rank);
kr_perm kr_perm_move(int rank, int from, int to); /* the other axes keep their order */
kr_perm kr_perm_invert(kr_perm perm);
bool kr_perm_is_identity(kr_perm perm);

/* As transposing twice. */
static inline kr_perm kr_perm_compose(kr_perm first, kr_perm second)
{
    kr_perm both = {second.rank};
    for (int axis = 0; axis < second.rank; axis++)
        both.axes[axis] = first.axes[second.axes[axis]];
    return both;
}

/* Whether it leaves the elements of a tensor of this shape in order, moving only unit axes. */
bool kr_perm_keeps_order(kr_perm perm, kr_shape shape);

/* Rewrites a transpose to the lowest rank: unit axes go, and axes that stay together merge. */
void kr_compress_transpose(kr_dims *dims, kr_shape *shape, kr_perm *perm);

#endif
