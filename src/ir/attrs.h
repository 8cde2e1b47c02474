/* The attributes of core ops. Each family describes its fields (kr_field), and that one
 * description drives comparing, hashing, printing, permuting and finding symbols. */
#ifndef KR_IR_ATTRS_H
#define KR_IR_ATTRS_H

#include "ir/constant.h"

enum { KR_MAX_SPATIAL = 3 };

typedef struct kr_bounds {
    double low, high;
} kr_bounds;

/* A window sliding over the spatial axes: all but the batch, which is first, and the channels. */
typedef struct kr_window {
    bool channels_last; /* else they are axis 1 */
    int64_t size[KR_MAX_SPATIAL], stride[KR_MAX_SPATIAL], dilation[KR_MAX_SPATIAL];
    kr_dim before[KR_MAX_SPATIAL], after[KR_MAX_SPATIAL]; /* padding */
} kr_window;

typedef struct kr_conv_attrs {
    kr_window window; /* first, so that attrs.window reads it too */
    int64_t groups;
    int out_axis, in_axis; /* of the filter; its other axes are the spatial ones, in order */
} kr_conv_attrs;

typedef enum kr_pad_mode { KR_PAD_CONSTANT, KR_PAD_REFLECT, KR_PAD_EDGE, KR_PAD_WRAP } kr_pad_mode;

typedef enum kr_scatter_mode {
    KR_SCATTER_REPLACE,
    KR_SCATTER_ADD,
    KR_SCATTER_MUL,
    KR_SCATTER_MIN,
    KR_SCATTER_MAX,
} kr_scatter_mode;

typedef enum kr_resize_filter { KR_NEAREST, KR_LINEAR, KR_CUBIC } kr_resize_filter;

/* Where output element i lies on an input axis. */
typedef enum kr_resize_grid {
    KR_GRID_HALF_PIXEL,    /* (i + 0.5) / scale - 0.5 */
    KR_GRID_SYMMETRIC,     /* the same, shifted so that the two axes' middles meet */
    KR_GRID_PYTORCH,       /* as half pixel, but a lone element lies at 0 */
    KR_GRID_ALIGN_CORNERS, /* evenly from the first element to the last; a lone one at 0 */
    KR_GRID_ASYMMETRIC,    /* i / scale */
    KR_GRID_SHIFTED,       /* (i + 0.5) / scale, but i if the scale is 1 */
    KR_GRID_CROP,          /* evenly from `start` to `end`; a lone element midway */
} kr_resize_grid;

typedef enum kr_resize_rounding {
    KR_ROUND_HALF_DOWN,
    KR_ROUND_HALF_UP,
    KR_ROUND_DOWN,
    KR_ROUND_UP,
    KR_ROUND_BY_SCALE, /* up if the axis shrinks, else down */
} kr_resize_rounding;

typedef struct kr_resize_attrs {
    kr_axes axes;
    kr_resize_filter filter;
    kr_resize_grid grid;
    kr_resize_rounding rounding; /* for nearest */
    bool antialias;              /* widens the filter by the factor by which an axis shrinks */
    bool exclude_outside;        /* taps beyond the edge are dropped instead of reading the edge */
    double cubic_a;
    double fill; /* for the elements that a crop places outside the input */

    /* Of each axis among `axes`: */
    kr_shape size;
    float scale[KR_MAX_RANK];                   /* or 0 for exactly the ratio of the sizes */
    float start[KR_MAX_RANK], end[KR_MAX_RANK]; /* of a crop: the input runs from 0 to 1 */
} kr_resize_attrs;

typedef union kr_attrs {
    int axis;         /* concat, gather, softmax, arg_min, arg_max */
    kr_axes axes;     /* reductions, reverse */
    kr_dtype dtype;   /* cast, bitcast */
    kr_shape shape;   /* reshape, broadcast; the repeats of tile */
    kr_perm perm;     /* transpose */
    kr_bounds bounds; /* clamp */
    kr_dim count;     /* iota, top_k, nonzero, nms */
    kr_window window; /* pools */
    kr_conv_attrs conv;
    kr_resize_attrs resize;
    kr_scatter_mode scatter;
    const kr_constant *constant;
    struct {
        const kr_constant *elements; /* kr_dims, stored as int64 */
        kr_dtype dtype;
    } dims;
    struct {
        kr_dim symbol;
        int axis; /* or -1 for the value of an int32 scalar */
    } bind;
    struct {
        int axis;
        bool exclusive, reverse;
    } cumsum;
    struct {
        kr_axes axes;
        double epsilon;
    } normalize;
    struct {
        kr_dim count;
        int seed;
    } random;
    struct {
        bool transpose_lhs, transpose_rhs;
    } matmul;
    struct {
        kr_shape start, size, step;
    } slice;
    struct {
        kr_shape before, after;
        kr_pad_mode mode;
    } pad;
    struct {
        int carried;         /* how many leading operands change from trip to trip */
        int first_own_index; /* dimensions numbered from here on may be local to a region */
    } control;
} kr_attrs;

typedef enum kr_field_kind {
    KR_FIELD_BOOL,
    KR_FIELD_INT,  /* int, or an enum whose `names` are given */
    KR_FIELD_REAL, /* double */
    KR_FIELD_DTYPE,
    KR_FIELD_AXIS, /* int */
    KR_FIELD_AXES,
    KR_FIELD_PERM,
    KR_FIELD_DIM,
    KR_FIELD_NEW_SYMBOL, /* a kr_dim that the node defines instead of reading */
    KR_FIELD_SHAPE,      /* a kr_shape with one entry for each axis of the result */
    KR_FIELD_AXIS_REALS, /* float[KR_MAX_RANK], likewise; the other entries are 0 */
    KR_FIELD_SPATIAL,    /* kr_dim[KR_MAX_SPATIAL], with an entry for each spatial axis */
    KR_FIELD_CONSTANT,
    KR_FIELD_DIM_TENSOR, /* a small constant whose elements are kr_dims */
} kr_field_kind;

typedef struct kr_field {
    const char *name; /* NULL ends a list */
    kr_field_kind kind;
    size_t offset;
    const char *const *names;
} kr_field;

#define KR_FIELDS(...) ((const kr_field[]){__VA_ARGS__, {0}})
#define KR_FIELD(name, kind, member) {name, KR_FIELD_##kind, offsetof(kr_attrs, member), NULL}
#define KR_ENUM_FIELD(name, member, ...)                                                           \
    {                                                                                              \
        name, KR_FIELD_INT, offsetof(kr_attrs, member), (const char *const[])                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* `fields` may be NULL, for an op without attributes. */
uint64_t kr_attrs_hash(kr_context *ctx, const kr_field *fields, const kr_attrs *attrs);
bool kr_attrs_equal(kr_context *ctx, const kr_field *fields, const kr_attrs *a, const kr_attrs *b);

/* Rewrites attributes for operands that have been transposed by `perm`. */
void kr_attrs_permute(const kr_field *fields, kr_attrs *attrs, kr_perm perm);

/* Calls `map` on each symbolic dimension that the attributes read, and stores what it returns.
 * The arena is needed only if that changes one. */
typedef kr_dim kr_dim_mapper(void *argument, kr_dim dim);
void kr_attrs_map_dims(kr_arena *arena, const kr_field *fields, kr_attrs *attrs, kr_dim_mapper *map,
                       void *argument);

void kr_attrs_print(kr_text *text, const kr_dims *dims, const kr_field *fields,
                    const kr_attrs *attrs, int rank);

#endif
