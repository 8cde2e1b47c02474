/* The product of two float32 matrices, through CBLAS. */
#include <cblas.h>
#include <limits.h>

#include "base/blas.h"
#include "base/team.h"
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

static void multiply(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs, bool adds)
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

static kr_matrix rows_of(kr_matrix matrix, int64_t first, int64_t end)
{
    return (kr_matrix){row_at(matrix, first), end - first, matrix.columns, matrix.pitch,
                       matrix.transposed};
}

kr_matrix kr_matrix_columns(kr_matrix matrix, int64_t first, int64_t end)
{
    return kr_matrix_transpose(rows_of(kr_matrix_transpose(matrix), first, end));
}

typedef struct multiplication {
    kr_matrix product, lhs, rhs;
    bool adds;
} multiplication;

static void multiply_rows(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    const multiplication *m = argument;
    multiply(ctx, rows_of(m->product, first, end), rows_of(m->lhs, first, end), m->rhs, m->adds);
}

static void multiply_columns(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    const multiplication *m = argument;
    multiply(ctx, kr_matrix_columns(m->product, first, end), m->lhs,
             kr_matrix_columns(m->rhs, first, end), m->adds);
}

/* Each thread packs one factor whole, so there are no more parts than threads. */
void kr_multiply(kr_context *ctx, kr_matrix product, kr_matrix lhs, kr_matrix rhs, bool adds)
{
    enum { TILE = 48, WEIGHT_READ = 16 }; /* the latter in multiplications */
    int64_t length = kr_max64(product.rows, product.columns);
    int64_t width = kr_min64(product.rows, product.columns);
    double work = (double)length * (double)lhs.columns * (double)(width + WEIGHT_READ);
    int parts = work < 2 * KR_SHARED_PRODUCTS ? 1 : kr_team_size(ctx);
    kr_share_work(ctx, length, (length / parts / TILE + 1) * TILE,
                  length == product.rows ? multiply_rows : multiply_columns,
                  &(multiplication){product, lhs, rhs, adds});
}
