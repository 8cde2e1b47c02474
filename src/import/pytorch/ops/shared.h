/* What several families of operators use. */
#ifndef KR_IMPORT_PYTORCH_OPS_SHARED_H
#define KR_IMPORT_PYTORCH_OPS_SHARED_H

#include "formulas/composite.h"
#include "import/pytorch/node.h"

#define KR_EVAL_ADVICE "call model.eval() before exporting"

/* The first result of a composite. */
static inline kr_value *kr_composite_result(kr_builder *b, kr_composite_attrs attrs, kr_roles in)
{
    attrs.result_roles = 1;
    return kr_composite(b, attrs, in).items[0];
}

/* ---- arithmetic.c ---- */

/* x times the named argument, which is 1 if it is left out. */
kr_value *kr_aten_scaled(kr_aten_node *node, kr_value *x, const char *name);

/* ---- complex.c ---- */

typedef struct kr_complex {
    kr_value *real, *imaginary;
} kr_complex;

/* A real argument gets zeros for its imaginary part. */
kr_complex kr_aten_complex(kr_aten_node *node, kr_aten_arg argument, kr_dtype dtype);
kr_value *kr_join_parts(kr_builder *b, kr_complex z);
kr_complex kr_split_parts(kr_builder *b, kr_value *pairs);

/* For a product that is linear in each operand, such as kr_mul. */
typedef kr_value *kr_product(kr_builder *b, kr_value *x, kr_value *y, const void *argument);
kr_value *kr_aten_multiply(kr_aten_node *node, kr_aten_arg x, kr_aten_arg y, kr_product *product,
                           const void *argument);
kr_value *kr_aten_divide_complex(kr_aten_node *node);
kr_value *kr_complex_magnitude(kr_builder *b, kr_complex z);
kr_value *kr_from_polar(kr_builder *b, kr_value *magnitude, kr_value *angle);

/* ---- convolutions.c ---- */

/* A list with an entry for each spatial axis, or one for all. An empty one leaves `to` alone. */
void kr_aten_spatial(kr_aten_node *node, const char *name, int count, int64_t *to);

/* From the arguments kernel_size, stride, padding and dilation. */
kr_window kr_aten_window(kr_aten_node *node, int count);

/* Images may come without a batch axis. `like` is the one that kr_with_batch was given. */
kr_value *kr_with_batch(kr_builder *b, kr_value *x, int spatial_count);
kr_value *kr_batched_like(kr_builder *b, kr_value *y, const kr_value *like, int spatial_count);

/* Adds patches, [batch, channels * window, stops], into images of this size. */
kr_value *kr_overlap_and_add(kr_builder *b, kr_value *patches, kr_shape image, kr_window window);

/* ---- functions.c ---- */

kr_value *kr_truncate(kr_builder *b, kr_value *x); /* a float, toward zero */

/* ---- indexing.c ---- */

/* x[indices] in NumPy's sense, for reading or writing. */
typedef struct kr_selection {
    kr_values indices; /* integers, and not negative; one for each indexed axis */
    kr_perm order;     /* puts the indexed axes first */
    kr_shape grid;     /* to which the indices broadcast */
    kr_perm placing;   /* from the grid and then the other axes, to the result */
} kr_selection;

kr_selection kr_aten_selection(kr_aten_node *node, const kr_value *x, kr_aten_arg list);
kr_value *kr_selection_coordinates(kr_builder *b, const kr_selection *selection);

/* ---- joining.c ---- */

/* Negative amounts crop, after the others have padded. */
kr_value *kr_pad_and_crop(kr_builder *b, kr_value *x, kr_shape before, kr_shape after,
                          kr_pad_mode mode, kr_value *fill);
kr_value *kr_roll(kr_builder *b, kr_value *x, int axis, kr_dim shift);

/* ---- reductions.c ---- */

/* The vector norm of any order, over axes that stay. */
kr_value *kr_vector_norm(kr_builder *b, kr_value *x, kr_axes axes, double order);

/* ---- views.c ---- */

void kr_aten_slice(kr_builder *b, kr_aten_node *node);
void kr_aten_select(kr_builder *b, kr_aten_node *node);

/* Takes each of some axes to its destination. The others keep their order. */
kr_perm kr_moving_axes(int rank, kr_shape from, kr_shape to);

/* ---- strides.c ---- */

kr_value *kr_diagonal(kr_builder *b, kr_value *x, int rows, int columns, int64_t offset);
void kr_aten_diagonal(kr_builder *b, kr_aten_node *node);
void kr_aten_as_strided(kr_builder *b, kr_aten_node *node);

/* The windows along an axis, whose elements are a new axis after it. */
kr_value *kr_sliding_windows(kr_builder *b, kr_value *x, int axis, kr_dim size, kr_dim step,
                             int64_t dilation);

/* The axes of a tensor, from the outermost in memory. Fails if its elements have gaps. */
kr_perm kr_aten_memory_order(kr_aten_node *node, kr_aten_arg tensor);
int64_t kr_aten_storage_offset(kr_aten_node *node, kr_aten_arg tensor); /* if it is static */

#endif
