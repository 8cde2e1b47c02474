/* Lazy constants, against arrays that are rearranged one element at a time. */
#include <string.h>

#include "support.h"

typedef struct twin {
    const kr_constant *lazy;
    kr_shape shape;
    double *elements;
} twin;

static twin new_twin(fixture *f, const kr_constant *lazy, kr_shape shape)
{
    return (twin){lazy, shape, KR_NEW(f->arena, double, kr_static_count(shape))};
}

static twin random_twin(fixture *f, kr_dtype dtype, kr_shape shape)
{
    twin t = new_twin(f, NULL, shape);
    for (int64_t i = 0, count = kr_static_count(shape); i < count; i++)
        t.elements[i] = (double)random_between(f, -127, 127);
    t.lazy = constant_from(f, dtype, shape, t.elements);
    return t;
}

static int random_axis(fixture *f, twin x)
{
    return (int)random_between(f, 0, x.shape.rank - 1);
}

static twin permute_by(fixture *f, twin x, kr_perm perm)
{
    twin y =
        new_twin(f, kr_constant_permute(f->arena, x.lazy, perm), kr_shape_permute(x.shape, perm));
    for (int64_t i = 0, count = kr_static_count(x.shape); i < count; i++)
        y.elements[position_of(y.shape, kr_shape_permute(index_at(x.shape, i), perm))] =
            x.elements[i];
    return y;
}

static twin permute(fixture *f, twin x)
{
    return permute_by(f, x, random_perm(f, x.shape.rank));
}

static twin slice(fixture *f, twin x)
{
    int axis = random_axis(f, x);
    int64_t extent = x.shape.dims[axis], step = random_between(f, 1, 3);
    int64_t start = random_between(f, 0, extent / 2), most = (extent - start + step - 1) / step;
    int64_t size = random_between(f, 0, 19) ? random_between(f, (most + 1) / 2, most) : 0;
    twin y = new_twin(f, kr_constant_slice(f->arena, x.lazy, axis, start, size, step),
                      kr_shape_with(x.shape, axis, size));
    for (int64_t i = 0, count = kr_static_count(y.shape); i < count; i++) {
        kr_shape index = index_at(y.shape, i);
        index.dims[axis] = start + index.dims[axis] * step;
        y.elements[i] = x.elements[position_of(x.shape, index)];
    }
    return y;
}

static twin reshape_to(fixture *f, twin x, kr_shape shape)
{
    return (twin){kr_constant_reshape(f->arena, x.lazy, shape), shape, x.elements};
}

/* Deals the prime factors of each size to the new axes, mostly in order. */
static twin reshape(fixture *f, twin x)
{
    kr_shape shape = kr_shape_filled((int)random_between(f, 1, 5), 1);
    int64_t to = 0;
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t left = x.shape.dims[axis];
        shape.dims[to] *= left != 0;
        for (int64_t factor = 2; left > 1; factor++)
            for (; left % factor == 0; left /= factor) {
                shape.dims[to] *= factor;
                to = (to + random_between(f, 0, 1)) % shape.rank;
            }
    }
    return reshape_to(f, x, shape);
}

static twin concat(fixture *f, twin x)
{
    int axis = random_axis(f, x);
    kr_shape shape = kr_shape_with(x.shape, axis, random_between(f, 0, 3));
    twin parts[] = {x, random_between(f, 0, 2) ? random_twin(f, x.lazy->dtype, shape) : x};
    int first = (int)random_between(f, 0, 1);
    const kr_constant *lazy[] = {parts[first].lazy, parts[!first].lazy};
    int64_t border = parts[first].shape.dims[axis];
    twin y = new_twin(f, kr_constant_concat(f->arena, lazy, 2, axis),
                      kr_shape_with(x.shape, axis, border + parts[!first].shape.dims[axis]));
    for (int64_t i = 0, count = kr_static_count(y.shape); i < count; i++) {
        kr_shape index = index_at(y.shape, i);
        const twin *part = &parts[index.dims[axis] < border ? first : !first];
        index.dims[axis] -= index.dims[axis] < border ? 0 : border;
        y.elements[i] = part->elements[position_of(part->shape, index)];
    }
    return y;
}

static twin cast_to(fixture *f, twin x, kr_dtype dtype)
{
    return (twin){kr_constant_cast(f->arena, x.lazy, dtype), x.shape, x.elements};
}

/* All of these hold every element. */
static twin cast(fixture *f, twin x)
{
    static const kr_dtype dtypes[] = {KR_F32, KR_F16, KR_BF16, KR_F64, KR_I8, KR_I32, KR_I64};
    return cast_to(f, x, dtypes[random_between(f, 0, KR_COUNT_OF(dtypes) - 1)]);
}

static twin scale(fixture *f, twin x)
{
    twin factor = new_twin(f, NULL, x.shape);
    for (int axis = 0; axis < x.shape.rank; axis++)
        if (x.shape.dims[axis] > 0 && random_between(f, 0, 1))
            factor.shape.dims[axis] = 1;
    for (int64_t i = 0, count = kr_static_count(factor.shape); i < count; i++)
        factor.elements[i] = random_between(f, 0, 1) ? 1 : -1;
    factor.lazy = constant_from(f, KR_F32, factor.shape, factor.elements);
    twin y =
        new_twin(f, kr_constant_scale(f->arena, cast_to(f, x, KR_F32).lazy, factor.lazy), x.shape);
    for (int64_t i = 0, count = kr_static_count(x.shape); i < count; i++)
        y.elements[i] =
            x.elements[i] * factor.elements[position_of(factor.shape, index_at(x.shape, i))];
    return y;
}

static twin broadcast(fixture *f, twin x)
{
    kr_shape shape = x.shape;
    int axis = random_axis(f, x);
    if (shape.dims[axis] == 1)
        shape.dims[axis] = random_between(f, 2, 3);
    twin y = new_twin(f, kr_constant_broadcast(f->arena, x.lazy, shape), shape);
    for (int64_t i = 0, count = kr_static_count(shape); i < count; i++)
        y.elements[i] = x.elements[position_of(x.shape, index_at(shape, i))];
    return y;
}

static twin random_step(fixture *f, twin x)
{
    static twin (*const steps[])(fixture *, twin) = {permute, slice, reshape,  concat,
                                                     cast,    scale, broadcast};
    return steps[random_between(f, 0, KR_COUNT_OF(steps) - 1)](f, x);
}

typedef struct collector {
    char *bytes;
    int64_t total, largest;
} collector;

static void collect(void *argument, int64_t offset, const void *bytes, size_t size)
{
    collector *c = argument;
    memcpy(c->bytes + offset, bytes, size);
    c->total += (int64_t)size;
    c->largest = kr_max64(c->largest, (int64_t)size);
}

static void check(fixture *f, twin x)
{
    assert_elements(f, x.lazy, x.shape, x.elements);
    collector streamed = {KR_NEW(f->arena, char, kr_constant_size(x.lazy))};
    kr_constant_stream(f->ctx, x.lazy, collect, &streamed);
    assert_int_equal(streamed.total, kr_constant_size(x.lazy));
    assert_true(streamed.largest <= 4 << 20);
    assert_elements(f, kr_constant_view(f->arena, x.lazy->dtype, x.shape, streamed.bytes, NULL),
                    x.shape, x.elements);
}

static void random_chains_match_an_index_loop(fixture *f)
{
    for (int round = 0; round < 1000; round++) {
        twin x = random_twin(f, KR_F32, random_shape(f, (int)random_between(f, 1, 4), 1, 6));
        for (int step = 0; step < 8 && kr_static_count(x.shape) < 1000; step++) {
            x = random_step(f, x);
            assert_elements(f, x.lazy, x.shape, x.elements);
        }
        check(f, x);
        const kr_constant *dense = kr_constant_dense(f->arena, x.lazy);
        assert_true(kr_constant_equal(f->ctx, x.lazy, dense));
        if (kr_constant_size(dense) <= 256)
            assert_int_equal(kr_constant_hash(f->ctx, x.lazy), kr_constant_hash(f->ctx, dense));
    }
}

static twin mapped_twin(fixture *f, kr_shape shape)
{
    twin x = random_twin(f, KR_F32, shape);
    size_t size = (size_t)kr_constant_size(x.lazy) + 1;
    const kr_mapping *file =
        kr_map_file(f->ctx, write_temporary(f, "weights", x.lazy->bytes - 1, size));
    x.lazy = kr_constant_view(f->arena, KR_F32, shape, file->bytes + 1, file);
    return x;
}

static void large_mapped_chains_stream_in_tiles(fixture *f)
{
    twin weights = mapped_twin(f, KR_SHAPE(70, 150, 3, 3));
    for (int round = 0; round < 12; round++)
        check(f, random_step(f, random_step(f, permute(f, weights))));
    check(f, mapped_twin(f, KR_SHAPE(1, 17, 70001))); /* rows larger than a tile */
}

static void rearranging_copies_no_weights(fixture *f)
{
    const kr_constant *c = random_constant(f, KR_F32, KR_SHAPE(8, 6, 4));
    const kr_constant *moved = kr_constant_permute(f->arena, c, KR_PERM(2, 0, 1));
    moved = kr_constant_reshape(f->arena, moved, KR_SHAPE(2, 2, 48));
    moved = kr_constant_slice(f->arena, moved, 2, 0, 16, 3);
    assert_int_equal(moved->kind, KR_CONSTANT_VIEW);
    assert_ptr_equal(moved->bytes, c->bytes);
    assert_null(kr_constant_bytes(moved));
    assert_ptr_equal(kr_constant_bytes(kr_constant_reshape(f->arena, c, KR_SHAPE(192))), c->bytes);
}

/* Were it computed whole for each tile, streaming would take time in the square of its size. */
static void a_tile_of_a_reshaped_part_costs_only_itself(fixture *f)
{
    twin x = permute_by(f, random_twin(f, KR_F32, KR_SHAPE(6, 10)), KR_PERM(1, 0));
    x = reshape_to(f, x, KR_SHAPE(4, 15));
    assert_int_equal(x.lazy->kind, KR_CONSTANT_RESHAPED);
    twin scaled = scale(f, x);
    check(f, scaled);
    const kr_constant *tile = kr_constant_slice(f->arena, scaled.lazy, 0, 0, 1, 1);
    const kr_constant *again = kr_constant_slice(f->arena, scaled.lazy, 0, 0, 1, 1);
    assert_ptr_equal(tile->parts[0]->bytes, again->parts[0]->bytes);
    assert_int_equal(cast_to(f, x, KR_F16).lazy->kind, KR_CONSTANT_RESHAPED);
}

static void equality_sees_every_byte(fixture *f)
{
    twin x = permute_by(f, random_twin(f, KR_F32, KR_SHAPE(301, 500)), KR_PERM(1, 0));
    const kr_constant *dense = constant_from(f, KR_F32, x.shape, x.elements);
    assert_true(kr_constant_equal(f->ctx, x.lazy, dense));
    assert_int_equal(kr_constant_hash(f->ctx, x.lazy), kr_constant_hash(f->ctx, dense));
    assert_false(
        kr_constant_equal(f->ctx, dense, kr_constant_reshape(f->arena, dense, KR_SHAPE(301, 500))));

    int64_t count = kr_static_count(x.shape), changes[] = {0, count / 2, count - 1};
    for (int i = 0; i < KR_COUNT_OF(changes); i++) {
        x.elements[changes[i]]++;
        const kr_constant *changed = constant_from(f, KR_F32, x.shape, x.elements);
        assert_false(kr_constant_equal(f->ctx, x.lazy, changed));
        x.elements[changes[i]]--;
    }
    assert_int_not_equal(kr_constant_hash(f->ctx, dense),
                         kr_constant_hash(f->ctx, random_constant(f, KR_F32, x.shape)));
    const kr_constant *zero = constant_from(f, KR_F32, KR_SCALAR, REALS(0));
    assert_false(kr_constant_equal(f->ctx, zero, constant_from(f, KR_F32, KR_SCALAR, REALS(-0.0))));
    assert_false(kr_constant_equal(f->ctx, zero, constant_from(f, KR_I32, KR_SCALAR, REALS(0))));
}

static void repeated_doubling_does_not_blow_up_the_tree(fixture *f)
{
    const kr_constant *c = constant_from(f, KR_F32, KR_SHAPE(1), REALS(3));
    for (int i = 0; i < 16; i++)
        c = kr_constant_concat(f->arena, (const kr_constant *[]){c, c}, 2, 0);
    assert_true(c->complexity <= 1024);
    assert_elements(f, kr_constant_slice(f->arena, c, 0, 65534, 2, 1), KR_SHAPE(2), REALS(3, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(random_chains_match_an_index_loop),
        UNIT_TEST(large_mapped_chains_stream_in_tiles),
        UNIT_TEST(rearranging_copies_no_weights),
        UNIT_TEST(a_tile_of_a_reshaped_part_costs_only_itself),
        UNIT_TEST(equality_sees_every_byte),
        UNIT_TEST(repeated_doubling_does_not_blow_up_the_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
