/* An embedding table often comes again as the output layer's matrix, transposed and perhaps scaled.
 * As two constants, each would get its own folds and its own codes, and the file would hold both.
 */
#include <string.h>

#include "ir/encoding.h"
#include "passes/simplify/rules.h"

enum { LEAST_ELEMENTS = 1 << 12, SAMPLES = 8, ELEMENTS_AT_ONCE = 8 << 20 };

#define MAX_FACTOR 0x1p10 /* so that the one matrix suits float16 as well as the other did */

typedef struct candidate {
    kr_context *ctx;
    const kr_constant *matrix;
    double *factor; /* by which it is the known one */
} candidate;

/* With a row for each entry or output; or NULL. */
static const kr_constant *matrix_of(kr_arena *arena, const kr_node *node)
{
    bool is_lookup = node->op == KR_OP_GATHER && node->attrs.axis == 0;
    bool is_product = node->op == KR_OP_MATMUL && !node->attrs.matmul.transpose_lhs &&
                      !node->attrs.matmul.transpose_rhs;
    if (!is_lookup && !is_product && node->op != KR_OP_DENSE)
        return NULL;
    const kr_value *value = node->inputs[!is_lookup];
    const kr_constant *c = kr_constant_of(value);
    if (!c || c->dtype != KR_F32 || kr_is_coded(value) ||
        kr_static_count(c->shape) < LEAST_ELEMENTS)
        return NULL;
    int last = c->shape.rank - 1;
    if (last < 1 || !kr_shape_is_all(kr_shape_between(c->shape, 0, last - 1), 1) ||
        (is_lookup && last > 1))
        return NULL;
    c = kr_constant_reshape(arena, c, kr_shape_between(c->shape, last - 1, last + 1));
    return is_product ? kr_constant_permute(arena, c, KR_PERM(1, 0)) : c;
}

/* Of the shape, and of which of some elements exceed the next: no factor changes that. */
static uint64_t hash_of(kr_context *ctx, const kr_constant *matrix)
{
    kr_arena scratch = {ctx};
    uint64_t hash = kr_hash_bytes(0, matrix->shape.dims, 2 * sizeof(kr_dim)), order = 0;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = matrix->shape.dims[axis], count = kr_min64(size, SAMPLES);
        matrix = kr_constant_slice(&scratch, matrix, axis, 0, count, size / count);
    }
    const double *x = kr_constant_reals(&scratch, matrix);
    for (int64_t i = 1; i < kr_static_count(matrix->shape); i++)
        order = order << 1 | (fabs(x[i - 1]) > fabs(x[i]));
    kr_constant_release(matrix);
    kr_arena_clear(&scratch);
    return kr_hash_bytes(hash, &order, sizeof order);
}

/* But for the rounding of a product. A factor of 0 is not known yet. */
static bool are_proportional(const float *known, const float *other, int64_t count, double *factor)
{
    for (int64_t i = 0; i < count; i++) {
        if (*factor == 0 && known[i] != 0)
            *factor = (double)other[i] / known[i];
        if (!(fabs(other[i] - *factor * known[i]) <= 0x1p-21 * fabsf(other[i])) ||
            (other[i] == 0) != (known[i] == 0))
            return false;
    }
    return true;
}

static void copy_piece(void *to, int64_t offset, const void *bytes, size_t size)
{
    memcpy((char *)to + offset, bytes, size);
}

/* The rows are streamed, since those of a transposed matrix lie all over the file. */
static bool is_multiple_of(const void *item, const void *key)
{
    const kr_constant *known = item;
    const candidate *c = key;
    *c->factor = kr_constant_same(known, c->matrix);
    if (*c->factor == 1 || !kr_shape_equal(known->shape, c->matrix->shape))
        return *c->factor == 1;
    bool matches = true;
    int64_t total = known->shape.dims[0], width = known->shape.dims[1];
    int64_t step = kr_min64(kr_max64(ELEMENTS_AT_ONCE / width, 1), total);
    kr_arena scratch = {c->ctx};
    float *reals = kr_arena_reserve(&scratch, 2 * step * width, sizeof(float));
    for (int64_t first = 0; first < total && matches; first += step) {
        int64_t rows = kr_min64(step, total - first);
        const kr_constant *parts[] = {known, c->matrix};
        for (int i = 0; i < 2; i++)
            kr_constant_stream(c->ctx, kr_constant_slice(&scratch, parts[i], 0, first, rows, 1),
                               copy_piece, reals + i * step * width);
        matches = are_proportional(reals, reals + step * width, rows * width, c->factor);
    }
    kr_arena_clear(&scratch);
    return matches && fabs(*c->factor) <= MAX_FACTOR && fabs(*c->factor) >= 1 / MAX_FACTOR;
}

/* gather(W c) = gather(W) c, and x @ transpose(W c) = dense(x, W) c. Even a product that is tied to
 * nothing yet becomes a layer now, so that a later rule sees all of its matrix's users. */
static kr_value *read_first_matrix(kr_builder *b, const kr_node *node, void *known)
{
    const kr_constant *matrix = matrix_of(b->arena, node);
    if (!matrix)
        return NULL;
    uint64_t hash = hash_of(b->ctx, matrix);
    double factor;
    const kr_constant *first =
        kr_table_find(known, hash, is_multiple_of, &(candidate){b->ctx, matrix, &factor});
    if (!first) {
        kr_table_insert(b->arena, known, hash, (void *)matrix);
        first = matrix;
        factor = 1;
    }
    if (node->op != KR_OP_MATMUL && kr_constant_same(first, matrix))
        return NULL;
    kr_value *shared = kr_constant_value(b, first);
    if (node->op == KR_OP_GATHER)
        return kr_scale(b, kr_gather(b, shared, node->inputs[1], 0), factor);
    kr_value *y = kr_scale(b, kr_dense(b, node->inputs[0], shared, NULL), factor);
    return node->op == KR_OP_DENSE ? kr_add(b, y, node->inputs[2]) : y;
}

void kr_tie_weights(kr_compilation *c)
{
    kr_rewrite(c, read_first_matrix, &(kr_table){0});
}
