/* The attributes of core ops. Each family describes its fields (kr_field), and that one
 * description drives comparing, hashing, printing, permuting and finding symbols. */
#ifndef KR_IR_ATTRS_H
#define KR_IR_ATTRS_H

#include "ir/composite_table.h"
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

typedef struct kr_control_attrs {
    int carried;         /* how many leading operands change from trip to trip */
    int first_own_index; /* dimensions numbered from here on may be local to a region */
} kr_control_attrs;

typedef enum kr_direction { KR_FORWARD, KR_REVERSE, KR_BIDIRECTIONAL } kr_direction;

/* An activation of a recurrent cell. */
typedef struct kr_cell_function {
    int kind;            /* see formulas/activations.h */
    const char *name;    /* in ONNX */
    int parameter_count; /* none, alpha, or alpha and beta */
    float alpha, beta;
} kr_cell_function;

typedef struct kr_recurrent_attrs {
    kr_direction direction;
    bool batch_first;
    int64_t hidden_size;      /* or 0 for whatever the weights have */
    bool must_unroll;         /* when it is spelled out, however many steps it has */
    double clip;              /* may be infinite */
    bool couples_gates;       /* lstm: the forget gate is 1 - the input gate */
    bool linear_before_reset; /* gru */
    int function_count;       /* of all directions together */
    const kr_cell_function *functions;
} kr_recurrent_attrs;

typedef enum kr_grid_padding { KR_GRID_ZEROS, KR_GRID_BORDER, KR_GRID_REFLECTION } kr_grid_padding;

/* See ir/composite.h. Axes are never negative. */
typedef struct kr_composite_attrs {
    kr_control_attrs control; /* first, so that attrs.control reads it too */
    kr_composite_kind kind;
    unsigned operand_roles, result_roles; /* a bit for each that the node has */

    /* It takes the operands and returns the results. It is not among the node's regions, so passes
     * and writers never meet it. */
    struct kr_graph *decomposition;

    union {
        kr_recurrent_attrs recurrent;
        struct {
            double scale; /* 0 stands for 1 / sqrt(width) */
            double softcap;
        } attention;
        struct {
            int64_t size;
        } window_mask;
        struct {
            kr_resize_filter filter;
            kr_grid_padding padding;
            bool aligned;
        } grid_sample;
        struct {
            int64_t height, width, sampling_ratio;
            double scale;
            bool half_pixel, takes_max;
        } roi_align;
        struct {
            kr_window window; /* but for its size */
            int64_t groups, offset_groups;
        } patches;
        struct {
            int axis;
            bool inverse, onesided;
        } fourier;
        struct {
            bool centred;
        } suppression;
        struct {
            int axis;
            kr_scatter_mode mode;
        } elements;
        struct {
            int axis; /* or -1, for single elements */
            bool sorted;
        } unique;
        struct {
            int64_t size;
            double alpha, beta, bias;
        } lrn;
        struct {
            double alpha, beta;
        } line;
        struct {
            kr_axes axes;
            double epsilon;
        } norm;
        struct {
            int64_t block;
            bool blocks_first; /* they are the outer factors of the channels */
        } shuffle;
    };
} kr_composite_attrs;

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
    kr_control_attrs control;
    kr_composite_attrs composite;
    kr_scatter_mode scatter;
    const kr_constant *constant;
    bool is_modest; /* add, sub: the constant is known not to dwarf the result */
    struct {
        kr_axes axes;      /* first, so that attrs.axes reads it too */
        bool may_saturate; /* a target need not wrap where integers overflow */
        bool is_stage;     /* of a long sum, and so not to be split again */
    } reduce;
    struct {
        kr_dim count;           /* first, so that attrs.count reads it too */
        bool ties_in_any_order; /* a target need not put equal elements in rising order of index */
    } top_k;
    struct {
        kr_scatter_mode mode; /* first, so that attrs.scatter reads it too */
        kr_dtypes blank_in;   /* in this dtype, the data is all the mode's identity */
    } segments;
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
        int axis;
        kr_dim tiles;
    } tile_axis;
    struct {
        kr_shape start, size, step;
    } slice;
    struct {
        kr_shape before, after;
        kr_pad_mode mode;
    } pad;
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
    bool is_rare; /* a bool or int that is printed only if it is set */
} kr_field;

#define KR_FIELDS(...) ((const kr_field[]){__VA_ARGS__, {0}})
#define KR_FIELD(name, kind, member) {name, KR_FIELD_##kind, offsetof(kr_attrs, member), NULL}
#define KR_RARE_FIELD(name, kind, member)                                                          \
    {name, KR_FIELD_##kind, offsetof(kr_attrs, member), NULL, true}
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
