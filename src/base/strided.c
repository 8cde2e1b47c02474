#include "base/strided.h"

#include <string.h>

#include "base/vector.h"

/* A block of this many rows and columns reads and writes whole cache lines. */
enum { BLOCK = 16, LANES = 4, PREFETCHED_ROWS = 256, PREFETCH_DISTANCE = 8 << 10 };

/* Compiles to SSE2 or NEON. */
typedef uint32_t quad __attribute__((vector_size(LANES * sizeof(uint32_t))));

typedef uint32_t word __attribute__((aligned(1), may_alias));

kr_walk kr_walk_rows(int rank, const int64_t *extents, int operands, const int64_t *const *strides)
{
    kr_walk walk = {0};
    int kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (extents[axis] == 0)
            return walk;
        if (extents[axis] == 1)
            continue;
        bool merges = kept > 0;
        for (int k = 0; k < operands && merges; k++)
            merges = walk.strides[kept - 1][k] == strides[k][axis] * extents[axis];
        if (merges)
            walk.extents[kept - 1] *= extents[axis];
        else
            walk.extents[kept++] = extents[axis];
        for (int k = 0; k < operands; k++)
            walk.strides[kept - 1][k] = strides[k][axis];
    }
    walk.outer_rank = kept ? kept - 1 : 0;
    walk.length = kept ? walk.extents[walk.outer_rank] : 1;
    memcpy(walk.step, walk.strides[walk.outer_rank], sizeof walk.step);
    return walk;
}

void kr_walk_next(kr_walk *walk)
{
    for (int axis = walk->outer_rank - 1; axis >= 0; axis--) {
        bool wraps = ++walk->index[axis] == walk->extents[axis];
        int64_t steps = wraps ? 1 - walk->extents[axis] : 1;
        for (int k = 0; k < KR_WALK_OPERANDS; k++)
            walk->offset[k] += steps * walk->strides[axis][k];
        if (!wraps)
            return;
        walk->index[axis] = 0;
    }
    walk->length = 0;
}

int64_t kr_dense_strides(int rank, const int64_t *extents, int64_t *strides)
{
    int64_t count = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = count;
        count *= extents[axis];
    }
    return count;
}

/* Inlined for each size, so that the copy is a single move. */
static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

KR_VECTORIZED static void fill_words(char *restrict to, const char *restrict from, int64_t count)
{
    copy_elements(to, 1, from, 0, count, 4);
}

KR_VECTORIZED static void copy_alternate_words(char *restrict to, const char *restrict from,
                                               int64_t count)
{
    copy_elements(to, 1, from, 2, count, 4);
}

static void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int size)
{
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, (size_t)(count * size));
    else if (to_step == 1 && from_step == 0 && size == 4)
        fill_words(to, from, count);
    else if (to_step == 1 && from_step == 2 && size == 4)
        copy_alternate_words(to, from, count);
    else if (size == 4)
        copy_elements(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        copy_elements(to, to_step, from, from_step, count, 8);
    else if (size == 2)
        copy_elements(to, to_step, from, from_step, count, 2);
    else
        copy_elements(to, to_step, from, from_step, count, 1);
}

static inline void transpose_quads(char *to, int64_t to_pitch, const char *from, int64_t from_pitch)
{
    quad a, b, c, d;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + from_pitch, sizeof b);
    memcpy(&c, from + 2 * from_pitch, sizeof c);
    memcpy(&d, from + 3 * from_pitch, sizeof d);
    quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    a = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    b = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    c = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
    d = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
    memcpy(to, &a, sizeof a);
    memcpy(to + to_pitch, &b, sizeof b);
    memcpy(to + 2 * to_pitch, &c, sizeof c);
    memcpy(to + 3 * to_pitch, &d, sizeof d);
}

/* The processor cannot foresee reads that are a page or more apart. Nor does it keep up with short
 * columns that lie together, as a filter's taps do, where the next filters come after the last. */
KR_INLINE void prefetch_columns(const char *from, int64_t pitch, int64_t rows, int64_t columns)
{
    if (pitch < KR_CACHE_LINE) {
        for (int64_t offset = 0; offset < BLOCK * pitch; offset += KR_CACHE_LINE)
            __builtin_prefetch(from + PREFETCH_DISTANCE + offset);
        return;
    }
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < kr_min64(rows + BLOCK - 1, PREFETCHED_ROWS); row += BLOCK)
            __builtin_prefetch(from + column * pitch + kr_min64(row, rows - 1) * 4);
}

/* As in a filter of three taps. */
KR_VECTORIZED static void split_triples(word *restrict first, word *restrict second,
                                        word *restrict third, const word *restrict from,
                                        int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        first[i] = from[3 * i];
        second[i] = from[3 * i + 1];
        third[i] = from[3 * i + 2];
    }
}

/* to[row][column] = from[column][row], for 4-byte elements. Pitches are in bytes. */
static void transpose_words(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                            int64_t rows, int64_t columns)
{
    if (rows == 3 && from_pitch == 3 * sizeof(word)) {
        split_triples((word *)to, (word *)(to + to_pitch), (word *)(to + 2 * to_pitch),
                      (const word *)from, columns);
        return;
    }
    int64_t quad_rows = rows - rows % LANES, quad_columns = columns - columns % LANES;
    for (int64_t first = 0; first < quad_columns; first += BLOCK) {
        int64_t end = kr_min64(first + BLOCK, quad_columns);
        prefetch_columns(from + end * from_pitch, from_pitch, rows, kr_min64(BLOCK, columns - end));
        for (int64_t row = 0; row < quad_rows; row += LANES)
            for (int64_t column = first; column < end; column += LANES)
                transpose_quads(to + row * to_pitch + column * 4, to_pitch,
                                from + column * from_pitch + row * 4, from_pitch);
    }
    for (int64_t row = quad_rows; row < rows; row++)
        copy_elements(to + row * to_pitch, 1, from + row * 4, from_pitch / 4, quad_columns, 4);
    for (int64_t column = quad_columns; column < columns; column++)
        copy_elements(to + column * 4, to_pitch / 4, from + column * from_pitch, 1, rows, 4);
}

/* Takes out of the walk the outer axis along which the source is contiguous, if there is one. */
static int64_t take_source_rows(kr_walk *walk, int64_t *to_stride)
{
    for (int axis = 0; axis < walk->outer_rank; axis++) {
        if (walk->strides[axis][1] == 1) {
            int64_t rows = walk->extents[axis];
            *to_stride = walk->strides[axis][0];
            walk->extents[axis] = 1;
            return rows;
        }
    }
    return 0;
}

void kr_strided_copy(void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, int rank, const int64_t *extents,
                     int element_size)
{
    kr_walk walk = kr_walk_rows(rank, extents, 2, (const int64_t *[]){to_strides, from_strides});
    int64_t to_stride = 0;
    bool may_transpose = element_size == 4 && walk.step[0] == 1 && walk.step[1] != 1;
    int64_t rows = may_transpose ? take_source_rows(&walk, &to_stride) : 0;

    for (; walk.length; kr_walk_next(&walk)) {
        char *destination = (char *)to + walk.offset[0] * element_size;
        const char *source = (const char *)from + walk.offset[1] * element_size;
        if (rows)
            transpose_words(destination, to_stride * 4, source, walk.step[1] * 4, rows,
                            walk.length);
        else
            copy_row(destination, walk.step[0], source, walk.step[1], walk.length, element_size);
    }
}
