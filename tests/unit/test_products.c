/* kr_multiply, and what it promises of the BLAS behind it. */
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/blas.h"
#include "eval/kernel.h"
#include "support.h"

typedef struct mapping {
    char *bytes;
    size_t size;
} mapping;

static void unmap(void *resource)
{
    const mapping *m = resource;
    munmap(m->bytes, m->size);
}

/* Sanitizers do not see into the BLAS, so the page after the last element is made to fault. */
static float *guarded_floats(fixture *f, int64_t count)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (size_t)count * sizeof(float);
    mapping *m = kr_heap_resource(f->ctx, sizeof *m, unmap);
    m->size = (size / page + 2) * page;
    m->bytes = mmap(NULL, m->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *guard = m->bytes + m->size - page;
    assert_int_equal(mprotect(guard, page, PROT_NONE), 0);
    return (float *)(guard - size);
}

static float *element(kr_matrix m, int64_t row, int64_t column)
{
    return m.elements + (m.transposed ? column * m.pitch + row : row * m.pitch + column);
}

static kr_matrix random_matrix(fixture *f, int64_t rows, int64_t columns)
{
    bool transposed = random_between(f, 0, 1);
    int64_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    int64_t pitch = length + 3 * random_between(f, 0, 1);
    int64_t count = lines ? (lines - 1) * pitch + length : 0;
    float *elements = guarded_floats(f, count);
    for (int64_t i = 0; i < count; i++)
        elements[i] = (float)random_between(f, -4, 4);
    return (kr_matrix){elements, rows, columns, pitch, transposed};
}

static void check_product(fixture *f, int64_t rows, int64_t columns, int64_t depth)
{
    kr_matrix lhs = random_matrix(f, rows, depth), rhs = random_matrix(f, depth, columns);
    kr_matrix product = random_matrix(f, rows, columns);
    bool adds = random_between(f, 0, 1);
    float *sums = KR_NEW(f->arena, float, (rows * columns));
    for (int64_t i = 0; i < rows * columns; i++) {
        float *old = element(product, i / columns, i % columns);
        sums[i] = adds ? *old : 0;
        *old = adds ? *old : NAN;
        for (int64_t k = 0; k < depth; k++)
            sums[i] += *element(lhs, i / columns, k) * *element(rhs, k, i % columns);
    }
    kr_multiply(f->ctx, product, lhs, rhs, adds);
    for (int64_t i = 0; i < rows * columns; i++)
        assert_true(*element(product, i / columns, i % columns) == sums[i]);
}

static void products_stay_within_their_matrices(fixture *f)
{
    for (int round = 0; round < 1500; round++) {
        int64_t most = round % 30 ? round % 2 ? 8 : 40 : 200;
        check_product(f, random_between(f, 1, most), random_between(f, 1, most),
                      random_between(f, 0, 2 * most));
    }
}

static void products_match_without_the_blas(fixture *f)
{
    f->ctx->avoids_blas = true;
    products_stay_within_their_matrices(f);
    assert_null(f->ctx->blas_buffer);
}

static void tall_products_are_taken_in_parts(fixture *f)
{
    for (int round = 0; round < 8; round++) {
        check_product(f, 2 * KR_MAX_BLAS_ROWS + 1, 3, 90);
        check_product(f, 3, KR_MAX_BLAS_ROWS + 7, 500);
    }
}

static void vectors_of_any_length_are_multiplied(fixture *f)
{
    const int64_t lengths[] = {5003, KR_MAX_BLAS_VECTOR, KR_MAX_BLAS_VECTOR + 1};
    for (int round = 0; round < 4 * KR_COUNT_OF(lengths); round++) {
        check_product(f, 1, 2, lengths[round / 4]);
        check_product(f, lengths[round / 4], 1, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(products_stay_within_their_matrices),
        UNIT_TEST(products_match_without_the_blas),
        UNIT_TEST(tall_products_are_taken_in_parts),
        UNIT_TEST(vectors_of_any_length_are_multiplied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
