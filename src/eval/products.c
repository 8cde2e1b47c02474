/* matmul and dense. float16 and bfloat16 are widened, and share float32's path. */
#include <string.h>

#include "base/team.h"
#include "eval/kernel.h"

/* One matrix of a tensor, before any transposition. */
typedef struct factor {
    kr_array tensor;
    int64_t rows, columns;
    bool transposed;
} factor;

static factor factor_of(const kr_array *tensor, bool transposed)
{
    const kr_dim *end = tensor->shape.dims + tensor->shape.rank;
    return (factor){*tensor, end[-2], end[-1], transposed};
}

static factor factor_at(factor f, int64_t matrix)
{
    f.tensor.bytes = kr_array_at(&f.tensor, matrix * f.rows * f.columns);
    return f;
}

static kr_matrix matrix_of(factor f)
{
    kr_matrix matrix = {f.tensor.bytes, f.rows, f.columns, f.columns};
    return f.transposed ? kr_matrix_transpose(matrix) : matrix;
}

/* Sums, for each row of the product, the rows of rhs, each times its element of lhs. */
static void add_product_plainly(kr_context *ctx, factor product, factor lhs, factor rhs)
{
    kr_dtype dtype = product.tensor.dtype;
    int64_t depth = lhs.transposed ? lhs.rows : lhs.columns;
    for (int64_t row = 0; row < product.rows; row++)
        for (int64_t column = 0; column < product.columns; column += KR_BATCH) {
            kr_number totals[KR_BATCH], terms[KR_BATCH], weights[KR_BATCH];
            int64_t count = kr_min64(KR_BATCH, product.columns - column);
            kr_load(totals, &product.tensor, row * product.columns + column, 1, count);
            for (int64_t k = 0; k < depth; k++) {
                kr_load(weights, &lhs.tensor,
                        lhs.transposed ? k * lhs.columns + row : row * depth + k, 0, count);
                kr_load(terms, &rhs.tensor,
                        rhs.transposed ? column * depth + k : k * rhs.columns + column,
                        rhs.transposed ? depth : 1, count);
                kr_combine(ctx, KR_OP_MUL, dtype, terms, weights, count);
                kr_combine(ctx, KR_OP_ADD, dtype, totals, terms, count);
            }
            kr_store(&product.tensor, row * product.columns + column, totals, count);
        }
}

/* Where it does not add, the product is uninitialized. */
static void multiply_factors(kr_context *ctx, factor product, factor lhs, factor rhs, bool adds)
{
    if (product.tensor.dtype == KR_F32) {
        kr_multiply(ctx, matrix_of(product), matrix_of(lhs), matrix_of(rhs), adds);
        return;
    }
    if (!adds)
        memset(product.tensor.bytes, 0,
               (size_t)(product.rows * product.columns * kr_dtype_size(product.tensor.dtype)));
    add_product_plainly(ctx, product, lhs, rhs);
}

static kr_dtype working_dtype(kr_dtype dtype)
{
    return dtype == KR_F16 || dtype == KR_BF16 ? KR_F32 : dtype;
}

static kr_shape batch_shape(const kr_array *matrices)
{
    return kr_shape_between(matrices->shape, 0, matrices->shape.rank - 2);
}

/* ---- Many rows times one matrix ---- */

typedef struct layer {
    kr_matrix y, x;
    const kr_constant *weights; /* with a row for each output */
    bool adds;
} layer;

/* A panel is copied as it lies in the file, and is still in the cache when the BLAS packs it. */
static void multiply_panel(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    const layer *l = argument;
    kr_arena scratch = {ctx};
    const kr_constant *panel = kr_constant_slice(&scratch, l->weights, 0, first, end - first, 1);
    bool is_by_input = l->weights->kind == KR_CONSTANT_VIEW && l->weights->strides[0] == 1;
    if (is_by_input)
        panel = kr_constant_permute(&scratch, panel, (kr_perm){2, {1, 0}});
    kr_array copy = {KR_F32, panel->shape, kr_copy_elements(&scratch, panel)};
    kr_multiply(ctx, kr_matrix_columns(l->y, first, end), l->x,
                matrix_of(factor_of(&copy, !is_by_input)), l->adds);
    kr_arena_clear(&scratch);
}

/* Each panel packs the input again, so one for many rows is wider than the cache would like. */
static void multiply_in_panels(kr_context *ctx, layer l)
{
    enum { CACHED_WEIGHTS = 96 << 10, MAX_WIDTH = 1024, TILE = 16 };
    int64_t outputs = l.y.columns;
    int64_t width = kr_max64(CACHED_WEIGHTS / l.x.columns, kr_min64(4 * l.x.rows, MAX_WIDTH));
    int64_t count = (outputs - 1) / kr_max64(width, TILE) + 1;
    kr_share_work(ctx, outputs, ((outputs - 1) / count / TILE + 1) * TILE, multiply_panel, &l);
}

static bool is_mapped_by_input(const kr_constant *weights)
{
    while (weights->part_count && weights->kind != KR_CONSTANT_RESHAPED)
        weights = weights->parts[0];
    return weights->kind == KR_CONSTANT_VIEW && weights->file && weights->strides[0] == 1;
}

/* Goes through the weights in the order in which they lie in the file, and releases each band. */
static void multiply_in_bands(kr_context *ctx, layer whole)
{
    enum { BAND_SIZE = 32 << 20 };
    int axis = is_mapped_by_input(whole.weights);
    int64_t extent = whole.weights->shape.dims[axis];
    int64_t count = (kr_constant_size(whole.weights) - 1) / BAND_SIZE + 1;
    for (int64_t first = 0, end; first < extent; first = end) {
        kr_arena scratch = {ctx};
        end = kr_min64(first + (extent - 1) / count + 1, extent);
        layer band = whole;
        band.weights = kr_constant_slice(&scratch, whole.weights, axis, first, end - first, 1);
        kr_matrix *side = axis ? &band.x : &band.y;
        *side = kr_matrix_columns(*side, first, end);
        band.adds |= axis && first > 0;
        multiply_in_panels(ctx, band);
        kr_constant_release(band.weights);
        kr_arena_clear(&scratch);
    }
}

/* All rows of the first operand, times the second, which is one matrix. */
static void multiply_rows(const kr_call *call, kr_array y, bool transposes, bool adds)
{
    kr_array x = kr_array_as(call->scratch, &call->inputs[0], y.dtype);
    int64_t outputs = y.shape.dims[y.shape.rank - 1];
    x.shape = KR_SHAPE(kr_array_count(&y) / outputs, x.shape.dims[x.shape.rank - 1]);
    y.shape = KR_SHAPE(x.shape.dims[0], outputs);
    factor product = factor_of(&y, false), lhs = factor_of(&x, false);
    const kr_constant *c = call->streamed_weights;
    if (!c) {
        kr_array weights = kr_array_as(call->scratch, &call->inputs[1], y.dtype);
        multiply_factors(call->ctx, product, lhs, factor_of(&weights, transposes), adds);
        return;
    }
    c = kr_constant_reshape(call->scratch, c,
                            kr_shape_between(c->shape, c->shape.rank - 2, c->shape.rank));
    if (!transposes)
        c = kr_constant_permute(call->scratch, c, (kr_perm){2, {1, 0}});
    (call->releases_weights ? multiply_in_bands : multiply_in_panels)(
        call->ctx, (layer){matrix_of(product), matrix_of(lhs), c, adds});
}

void kr_eval_dense(const kr_call *call)
{
    kr_array y = kr_stage_output(call->scratch, call->outputs, working_dtype(call->outputs->dtype));
    kr_strides along_outputs = {0};
    along_outputs.of[y.shape.rank - 1] = 1;
    kr_fill_strided(&y, kr_array_as(call->scratch, &call->inputs[2], y.dtype).bytes,
                    &along_outputs);
    multiply_rows(call, y, true, true);
    kr_deliver_output(call->outputs, &y);
}

/* ---- Batches of matrices ---- */

typedef struct batch {
    factor product, lhs, rhs;
    kr_shape shape;
    kr_strides lhs_strides, rhs_strides;
} batch;

static void multiply_some(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    const batch *b = argument;
    for (int64_t i = first; i < end; i++) {
        kr_shape index = kr_index_at(b->shape, i);
        multiply_factors(ctx, factor_at(b->product, i),
                         factor_at(b->lhs, kr_offset_of(index, &b->lhs_strides)),
                         factor_at(b->rhs, kr_offset_of(index, &b->rhs_strides)), false);
    }
}

static void multiply_batch(const kr_call *call, kr_array y)
{
    kr_array lhs = kr_array_as(call->scratch, &call->inputs[0], y.dtype);
    kr_array rhs = kr_array_as(call->scratch, &call->inputs[1], y.dtype);
    batch b = {factor_of(&y, false),
               factor_of(&lhs, call->attrs->matmul.transpose_lhs),
               factor_of(&rhs, call->attrs->matmul.transpose_rhs),
               batch_shape(&y),
               kr_strides_of(batch_shape(&lhs)),
               kr_strides_of(batch_shape(&rhs))};
    int64_t grain = KR_SHARED_PRODUCTS / (b.lhs.rows * b.lhs.columns + 1) / b.product.columns + 1;
    kr_share_work(call->ctx, kr_static_count(b.shape), grain, multiply_some, &b);
}

void kr_eval_matmul(const kr_call *call)
{
    kr_array y = kr_stage_output(call->scratch, call->outputs, working_dtype(call->outputs->dtype));
    if (kr_multiplies_rows(call->op, call->attrs, call->inputs[1].shape))
        multiply_rows(call, y, call->attrs->matmul.transpose_rhs, false);
    else
        multiply_batch(call, y);
    kr_deliver_output(call->outputs, &y);
}

bool kr_multiplies_rows(kr_op op, const kr_attrs *attrs, kr_shape rhs)
{
    return op == KR_OP_DENSE || (op == KR_OP_MATMUL && !attrs->matmul.transpose_lhs &&
                                 kr_static_count(kr_shape_between(rhs, 0, rhs.rank - 2)) == 1);
}
