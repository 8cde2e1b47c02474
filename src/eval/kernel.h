/* What a kernel is given, and the helpers that let it be written once for all dtypes.
 *
 * Each family of ir/op_table.h has one kernel, `void kr_eval_FAMILY(const kr_call *call)`, in any
 * file of this folder; or else call.c names the one that it shares. */
#ifndef KR_EVAL_KERNEL_H
#define KR_EVAL_KERNEL_H

#include "ir/graph.h"

/* Row-major, with a static shape. The bytes of an input may be misaligned. */
typedef struct kr_array {
    kr_dtype dtype;
    kr_shape shape;
    void *bytes;
} kr_array;

/* No attribute is symbolic, and the family's type rule has accepted these very sizes. The outputs
 * are aligned and uninitialized. Inputs may be empty; the first output is not. */
typedef struct kr_call {
    kr_context *ctx;
    kr_arena *scratch; /* cleared after the call */
    kr_op op;
    const kr_attrs *attrs;
    int input_count, output_count;
    const kr_array *inputs;
    kr_array *outputs;
    uint64_t serial; /* how many random ops the run has called before */

    /* If set, a product reads its second operand from here, and a gather its first: one matrix, a
     * part at a time. */
    const kr_constant *streamed_weights;
    bool releases_weights; /* see kr_observer */
} kr_call;

/* What is worth handing to another thread: multiplications, and elements of a function. */
enum { KR_SHARED_PRODUCTS = 6 << 20, KR_SHARED_ELEMENTS = 1 << 17 };

typedef void kr_kernel(const kr_call *call);

#define KR_DECLARE_KERNEL(id, name, family, ...) kr_kernel kr_eval_##family;
KR_OPS(KR_DECLARE_KERNEL)
#undef KR_DECLARE_KERNEL

/* ---- Calling a kernel (call.c) ---- */

/* Types the outputs; the caller then gives them bytes. `symbols` may be NULL if none is read. */
kr_call kr_prepare_call(kr_arena *scratch, const kr_node *node, const kr_array *inputs,
                        kr_dim_values *symbols);
void kr_run_call(const kr_call *call, const kr_node *node);

/* The first input as a KR_HYBRID layer sees it. */
kr_array kr_round_hybrid_input(const kr_call *call);

void kr_clamp_tensor(const kr_array *to, const kr_array *from, kr_bounds bounds);
int64_t kr_count_true(const kr_array *mask);

/* ---- Tensors (array.c) ---- */

typedef struct kr_strides {
    int64_t of[KR_MAX_RANK]; /* in elements */
} kr_strides;

/* Row-major, but 0 along unit axes, so that they also broadcast the shape to a larger one. */
kr_strides kr_strides_of(kr_shape shape);
kr_shape kr_index_at(kr_shape shape, int64_t position); /* in row-major order */
int64_t kr_offset_of(kr_shape index, const kr_strides *strides);

int64_t kr_array_count(const kr_array *tensor);
int64_t kr_array_size(const kr_array *tensor); /* in bytes */
void *kr_array_at(const kr_array *tensor, int64_t offset);

/* A shape as [outer, size, inner], around one axis. Around -1, all of it is inner. */
typedef struct kr_axis_view {
    int64_t outer, size, inner;
} kr_axis_view;

kr_axis_view kr_view_around(kr_shape shape, int axis);

/* A constant's elements, aligned, in a copy of their own. */
void *kr_copy_elements(kr_arena *arena, const kr_constant *c);

/* These two copy only if they must. */
kr_array kr_array_of(kr_arena *arena, const kr_constant *c);
kr_array kr_array_permute(kr_arena *arena, const kr_array *tensor, kr_perm perm);

/* Fills `to` with the elements at `from` and the given strides from there. */
void kr_fill_strided(const kr_array *to, const void *from, const kr_strides *strides);

/* For each of `v.outer` blocks of x, copies the rows that `count` indices choose. */
void kr_take_rows(void *to, const kr_array *x, kr_axis_view v, const int64_t *indices,
                  int64_t count);

/* Aligned and in the given dtype: the tensor itself if it is, else a copy in the arena. */
kr_array kr_array_as(kr_arena *arena, const kr_array *tensor, kr_dtype dtype);

/* Where to compute `output` in another dtype, and how to deliver it from there. */
kr_array kr_stage_output(kr_arena *arena, const kr_array *output, kr_dtype dtype);
void kr_deliver_output(const kr_array *output, const kr_array *staged);

/* ---- Numbers (numbers.c) ---- */

/* An element in its lane: `real` for floats; else `integer`, and `bits` where it must wrap. */
typedef union kr_number {
    double real;
    int64_t integer;
    uint64_t bits;
} kr_number;

enum { KR_BATCH = 256 }; /* numbers in a buffer on the stack */

void kr_load(kr_number *to, const kr_array *from, int64_t offset, int64_t stride, int64_t count);
void kr_store(const kr_array *to, int64_t offset, const kr_number *from, int64_t count);

/* x[i] = x[i] op y[i], for a binary op or a comparison; the latter gives integers. */
void kr_combine(kr_context *ctx, kr_op op, kr_dtype dtype, kr_number *x, const kr_number *y,
                int64_t count);

/* `count` copies of the number that add, mul, min or max starts from. */
kr_number *kr_identities(kr_arena *arena, kr_op op, kr_dtype dtype, int64_t count);

/* Combines each element of a box of x into its total. Totals may have strides of 0. */
void kr_accumulate(kr_context *ctx, kr_op op, kr_number *totals, const kr_strides *total_strides,
                   const kr_array *x, const kr_strides *strides, kr_shape extents);

/* A reduce op of the call's first input to this shape (reductions.c). */
kr_number *kr_reduce_input(const kr_call *call, kr_op reduction, kr_shape shape);

/* Whether a node multiplies rows by one matrix, which it can then stream (products.c). */
bool kr_multiplies_rows(kr_op op, const kr_attrs *attrs, kr_shape rhs);

/* ---- Matrices (matrices.c) ---- */

/* Aligned float32. `pitch` separates its rows, or its columns if it is transposed. */
typedef struct kr_matrix {
    float *elements;
    int64_t rows, columns, pitch;
    bool transposed;
} kr_matrix;

kr_matrix kr_matrix_transpose(kr_matrix matrix);
kr_matrix kr_matrix_columns(kr_matrix matrix, int64_t first, int64_t end);

/* product = lhs * rhs, or with `adds`, product += lhs * rhs. */
void kr_multiply(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs, bool adds);

#endif
