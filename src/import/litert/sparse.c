/* Sparse weights. The elements are stored in the order of a walk through some levels: one for each
 * axis, and then one for each axis of a block. A level has all its indices, or lists those that are
 * there, as the rows of a CSR matrix do. */
#include <string.h>

#include "formats/litert_fields.h"
#include "import/litert/model.h"

typedef struct level {
    int64_t size, stride; /* in the dense tensor */
    bool is_sparse;
    kr_flat_vector segments, indices;
} level;

typedef struct walk {
    const kr_flat_file *file;
    level levels[2 * KR_MAX_RANK];
    int level_count, element_size;
    const unsigned char *next, *end; /* of the stored elements */
    unsigned char *dense;
} walk;

static void require(const walk *w, bool holds)
{
    if (!holds)
        kr_flat_refuse(w->file, "a sparse tensor's indices do not fit it");
}

static kr_flat_vector index_list(const walk *w, kr_flat_table table, int tag_field, int field)
{
    static const kr_dtype dtypes[] = {KR_I32, KR_U16, KR_U8};
    int64_t tag = kr_flat_int(table, tag_field, KR_U8, 0);
    require(w, tag >= 1 && tag <= KR_COUNT_OF(dtypes));
    return kr_flat_numbers(kr_flat_child(table, field), 0, dtypes[tag - 1]);
}

static void read_levels(walk *w, kr_flat_table sparsity, kr_shape shape)
{
    kr_flat_vector order = kr_flat_numbers(sparsity, SPARSITY_ORDER, KR_I32);
    kr_flat_vector block_axes = kr_flat_numbers(sparsity, SPARSITY_BLOCK_AXES, KR_I32);
    kr_flat_vector tables = kr_flat_tables(sparsity, SPARSITY_LEVELS);
    require(w, block_axes.count <= shape.rank && order.count == shape.rank + block_axes.count);
    w->level_count = order.count;

    int64_t strides[KR_MAX_RANK], stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; stride *= shape.dims[axis--])
        strides[axis] = stride;

    /* From the innermost: a block takes its size out of the axis that it lies along. */
    kr_axes seen = 0;
    for (int i = order.count - 1; i >= 0; i--) {
        kr_flat_table table = kr_flat_table_at(tables, i);
        int64_t dimension = kr_flat_int_at(order, i);
        bool is_block = i >= shape.rank;
        int64_t axis = is_block ? kr_flat_int_at(block_axes, dimension - shape.rank) : dimension;
        require(w, axis >= 0 && axis < shape.rank && !kr_has_axis(seen, (int)dimension));
        seen |= KR_AXIS(dimension);

        level *l = &w->levels[i];
        l->size = is_block ? kr_flat_int(table, LEVEL_SIZE, KR_I32, 0) : shape.dims[axis];
        require(w, l->size > 0 && shape.dims[axis] % l->size == 0);
        l->stride = strides[axis];
        strides[axis] *= l->size;
        shape.dims[axis] /= l->size;
        l->is_sparse = kr_flat_int(table, LEVEL_IS_SPARSE, KR_U8, 0);
        if (l->is_sparse) {
            l->segments = index_list(w, table, LEVEL_SEGMENTS_TAG, LEVEL_SEGMENTS);
            l->indices = index_list(w, table, LEVEL_INDICES_TAG, LEVEL_INDICES);
        }
    }
}

/* `row` counts the visits to this level, and `offset` is in the dense tensor. The rows of a sound
 * level are read in turn and never overlap, so no walk is longer than the lists. */
static void visit(walk *w, int depth, int64_t row, int64_t offset)
{
    if (depth == w->level_count) {
        require(w, w->next < w->end);
        memcpy(w->dense + offset * w->element_size, w->next, w->element_size);
        w->next += w->element_size;
        return;
    }
    const level *l = &w->levels[depth];
    int64_t first = l->is_sparse ? kr_flat_int_at(l->segments, row) : row * l->size;
    int64_t end = l->is_sparse ? kr_flat_int_at(l->segments, row + 1) : first + l->size;
    require(w, first <= end);
    for (int64_t i = first; i < end; i++) {
        int64_t index = l->is_sparse ? kr_flat_int_at(l->indices, i) : i - first;
        require(w, index >= 0 && index < l->size);
        visit(w, depth + 1, i, offset + index * l->stride);
    }
}

const kr_constant *kr_lite_densify(kr_flat_table sparsity, const kr_constant *stored,
                                   kr_shape shape)
{
    kr_arena *arena = &sparsity.file->ctx->arena;
    stored = kr_constant_dense(arena, stored);
    walk w = {sparsity.file, .element_size = kr_dtype_size(stored->dtype), .next = stored->bytes,
              .end = stored->bytes + kr_constant_size(stored)};
    read_levels(&w, sparsity, shape);
    w.dense = kr_arena_alloc(arena, kr_static_count(shape), w.element_size);
    visit(&w, 0, 0, 0);
    return kr_constant_view(arena, stored->dtype, shape, w.dense, NULL);
}
