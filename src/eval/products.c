/* Matrix products. float16 and bfloat16 are widened, and share float32's path through CBLAS. */
#include <cblas.h>
#include <limits.h>
#include <string.h>

#include "base/blas.h"
#include "base/vector.h"
#include "eval/kernel.h"

kr_matrix kr_matrix_transpose(kr_matrix matrix)
{
    return (kr_matrix){matrix.elements, matrix.columns, matrix.rows, matrix.pitch,
                       !matrix.transposed};
}

static int blas_size(kr_context *ctx, int64_t size)
{
    if (size > INT_MAX)
        kr_fail(ctx, KR_UNSUPPORTED, "a matrix has a side of %lld elements", (long long)size);
    return (int)size;
}

/* CBLAS wants room for a whole line, even in a matrix that has one line or none. */
static int blas_pitch(kr_context *ctx, kr_matrix matrix)
{
    int64_t line = matrix.transposed ? matrix.rows : matrix.columns;
    return blas_size(ctx, kr_max64(matrix.pitch, kr_max64(line, 1)));
}

static enum CBLAS_TRANSPOSE blas_form(kr_matrix matrix)
{
    return matrix.transposed ? CblasTrans : CblasNoTrans;
}

static float *row_at(kr_matrix matrix, int64_t row)
{
    return matrix.elements + row * (matrix.transposed ? 1 : matrix.pitch);
}

static void multiply_matrices(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs,
                              bool adds)
{
    for (int64_t row = 0; row < product.rows; row += KR_MAX_BLAS_ROWS)
        cblas_sgemm(CblasRowMajor, blas_form(lhs), blas_form(rhs),
                    (int)kr_min64(product.rows - row, KR_MAX_BLAS_ROWS),
                    blas_size(ctx, product.columns), blas_size(ctx, lhs.columns), 1,
                    row_at(lhs, row), blas_pitch(ctx, lhs), rhs.elements, blas_pitch(ctx, rhs),
                    adds, row_at(product, row), blas_pitch(ctx, product));
}

static int row_step(kr_context *ctx, kr_matrix matrix)
{
    return matrix.transposed ? 1 : blas_pitch(ctx, matrix);
}

/* sgemm would first pack the matrix, which takes several times as long as the product. */
static void multiply_column(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs,
                            bool adds)
{
    cblas_sgemv(lhs.transposed ? CblasColMajor : CblasRowMajor, CblasNoTrans, (int)lhs.rows,
                (int)lhs.columns, 1, lhs.elements, blas_pitch(ctx, lhs), rhs.elements,
                row_step(ctx, rhs), adds, product.elements, row_step(ctx, product));
}

static float *element_at(kr_matrix matrix, int64_t row, int64_t column)
{
    return row_at(matrix, row) + column * (matrix.transposed ? matrix.pitch : 1);
}

enum { WIDTH = 64, DEPTH = 128 }; /* of a block of rhs */

KR_VECTORIZED static void add_rows(float *restrict totals, const float *block, const float *weights,
                                   int64_t step, int64_t depth)
{
    for (int64_t k = 0; k < depth; k++)
        for (int i = 0; i < WIDTH; i++)
            totals[i] += weights[k * step] * block[k * WIDTH + i];
}

/* Adds each element's terms one by one, whatever the width of the processor's vectors. */
static void multiply_in_order(kr_matrix product, kr_matrix lhs, kr_matrix rhs, bool adds)
{
    float block[DEPTH * WIDTH], totals[WIDTH] = {0};
    for (int64_t left = 0; left < product.columns; left += WIDTH)
        for (int64_t top = 0; top == 0 || top < rhs.rows; top += DEPTH) {
            int64_t width = kr_min64(WIDTH, product.columns - left);
            int64_t depth = kr_min64(DEPTH, rhs.rows - top);
            for (int64_t k = 0; k < depth; k++)
                for (int i = 0; i < WIDTH; i++)
                    block[k * WIDTH + i] = i < width ? *element_at(rhs, top + k, left + i) : 0;
            for (int64_t row = 0; row < product.rows; row++) {
                for (int i = 0; i < width; i++)
                    totals[i] = adds || top > 0 ? *element_at(product, row, left + i) : 0;
                add_rows(totals, block, element_at(lhs, row, top), lhs.transposed ? lhs.pitch : 1,
                         depth);
                for (int i = 0; i < width; i++)
                    *element_at(product, row, left + i) = totals[i];
            }
        }
}

void kr_multiply(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs, bool adds)
{
    if (ctx->avoids_blas) {
        multiply_in_order(product, lhs, rhs, adds);
        return;
    }
    int64_t depth = lhs.columns;
    bool is_vector = kr_min64(product.rows, product.columns) == 1 && depth > 0 &&
                     kr_max64(product.rows * product.columns, depth) <= KR_MAX_BLAS_VECTOR;
    if (is_vector ? product.columns > 1 : product.transposed) {
        kr_matrix first = kr_matrix_transpose(rhs);
        rhs = kr_matrix_transpose(lhs);
        lhs = first;
        product = kr_matrix_transpose(product);
    }
    kr_prepare_blas(ctx);
    (is_vector ? multiply_column : multiply_matrices)(ctx, product, lhs, rhs, adds);
}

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

static void add_product(kr_context *ctx, factor product, factor lhs, factor rhs)
{
    if (product.tensor.dtype == KR_F32)
        kr_multiply(ctx, matrix_of(product), matrix_of(lhs), matrix_of(rhs), true);
    else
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

void kr_eval_matmul(const kr_call *call)
{
    kr_dtype dtype = working_dtype(call->outputs->dtype);
    kr_array a = kr_array_as(call->scratch, &call->inputs[0], dtype);
    kr_array b = kr_array_as(call->scratch, &call->inputs[1], dtype);
    kr_array y = kr_stage_output(call->scratch, call->outputs, dtype);
    memset(y.bytes, 0, (size_t)kr_array_size(&y));

    factor lhs = factor_of(&a, call->attrs->matmul.transpose_lhs);
    factor rhs = factor_of(&b, call->attrs->matmul.transpose_rhs);
    kr_shape batch = batch_shape(&y);
    kr_strides lhs_strides = kr_strides_of(batch_shape(&a));
    kr_strides rhs_strides = kr_strides_of(batch_shape(&b));
    const int64_t *both[] = {lhs_strides.of, rhs_strides.of};
    int64_t done = 0;
    for (kr_walk w = kr_walk_rows(batch.rank, batch.dims, 2, both); w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++)
            add_product(call->ctx, factor_at(factor_of(&y, false), done++),
                        factor_at(lhs, w.offset[0] + i * w.step[0]),
                        factor_at(rhs, w.offset[1] + i * w.step[1]));
    kr_deliver_output(call->outputs, &y);
}

void kr_eval_dense(const kr_call *call)
{
    kr_dtype dtype = working_dtype(call->outputs->dtype);
    kr_array x = kr_array_as(call->scratch, &call->inputs[0], dtype);
    kr_array weights = kr_array_as(call->scratch, &call->inputs[1], dtype);
    kr_array bias = kr_array_as(call->scratch, &call->inputs[2], dtype);
    kr_array y = kr_stage_output(call->scratch, call->outputs, dtype);

    int64_t outputs = weights.shape.dims[0], rows = kr_array_count(&y) / outputs;
    x.shape = KR_SHAPE(rows, weights.shape.dims[1]);
    y.shape = KR_SHAPE(rows, outputs);
    kr_fill_strided(&y, bias.bytes, &(kr_strides){{0, 1}});
    add_product(call->ctx, factor_of(&y, false), factor_of(&x, false), factor_of(&weights, true));
    kr_deliver_output(call->outputs, &y);
}
