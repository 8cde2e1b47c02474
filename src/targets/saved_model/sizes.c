/* Dimensions are int32 scalars. Lists are packed from them, since TensorFlow's shape inference sees
 * the constants among the operands of a Pack. */
#include "targets/saved_model/graph.h"

static int constant_table(kr_tf_graph *g, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape);
    int32_t *narrow = KR_NEW(g->arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (elements[i] < INT32_MIN || elements[i] > INT32_MAX)
            kr_fail(g->arena->ctx, KR_UNSUPPORTED,
                    "sizes are written for TensorFlow in 32 bits, and one is %lld",
                    (long long)elements[i]);
        narrow[i] = (int32_t)elements[i];
    }
    return kr_tf_constant(g, kr_constant_view(g->arena, KR_I32, shape, narrow, NULL));
}

static int constant(void *graph, int64_t number)
{
    return constant_table(graph, KR_SCALAR, &number);
}

int kr_tf_axis_size(kr_tf_graph *g, int tensor, int axis)
{
    kr_shape shape = kr_tf_at(g, tensor).shape;
    if (kr_is_static(shape.dims[axis]))
        return constant(g, shape.dims[axis]);
    int sizes = kr_tf_add(g, KR_TF_Shape, KR_TF_LIST(tensor), KR_I32, KR_SHAPE(shape.rank));
    int start = kr_tf_size_list(g, KR_SHAPE(axis)), end = kr_tf_size_list(g, KR_SHAPE(axis + 1));
    int step = kr_tf_size_list(g, KR_SHAPE(1));
    int size =
        kr_tf_add(g, KR_TF_StridedSlice, KR_TF_LIST(sizes, start, end, step), KR_I32, KR_SCALAR);
    kr_tf_set_type(g, "Index", KR_I32);
    kr_tf_set_int(g, "shrink_axis_mask", 1);
    return size;
}

static int read_axis(void *graph, const kr_value *value, int axis)
{
    return kr_tf_axis_size(graph, kr_tf_tensor_of(graph, value), axis);
}

static int read_scalar(void *graph, const kr_value *value)
{
    return kr_tf_reshape(graph, kr_tf_tensor_of(graph, value), KR_SCALAR);
}

static int combine(void *graph, kr_size_op op, int left, int right)
{
    static const kr_tf_op ops[] = {
        [KR_SIZE_ADD] = KR_TF_AddV2,          [KR_SIZE_MUL] = KR_TF_Mul,
        [KR_SIZE_FLOOR_DIV] = KR_TF_FloorDiv, [KR_SIZE_DIV] = KR_TF_FloorDiv,
        [KR_SIZE_MIN] = KR_TF_Minimum,        [KR_SIZE_MAX] = KR_TF_Maximum,
    };
    return kr_tf_add(graph, ops[op], KR_TF_LIST(left, right), KR_I32, KR_SCALAR);
}

static int select_size(void *graph, int left, int right, int if_equal, int otherwise)
{
    int equal = kr_tf_add(graph, KR_TF_Equal, KR_TF_LIST(left, right), KR_BOOL, KR_SCALAR);
    int size =
        kr_tf_add(graph, KR_TF_SelectV2, KR_TF_LIST(equal, if_equal, otherwise), KR_I32, KR_SCALAR);
    kr_tf_set_type(graph, "T", KR_I32);
    return size;
}

const kr_size_callbacks kr_tf_size_arithmetic = {constant, read_axis, read_scalar, combine,
                                                 select_size};

int kr_tf_size(kr_tf_graph *g, kr_dim dim)
{
    return kr_held_size(&g->sizes, dim);
}

int kr_tf_size_list(kr_tf_graph *g, kr_shape list)
{
    return kr_tf_size_table(g, KR_SHAPE(list.rank), list.dims);
}

void kr_tf_read_sizes(kr_tf_graph *g, kr_shape wanted, int tensor)
{
    kr_shape shape = kr_tf_at(g, tensor).shape;
    for (int i = 0; i < wanted.rank; i++)
        for (int axis = 0; axis < shape.rank; axis++)
            if (shape.dims[axis] == wanted.dims[i] && !kr_is_static(wanted.dims[i]) &&
                !kr_has_size(&g->sizes, wanted.dims[i]))
                kr_provide_size(&g->sizes, wanted.dims[i], kr_tf_axis_size(g, tensor, axis));
}

int kr_tf_pack(kr_tf_graph *g, kr_tf_tensors rows)
{
    kr_shape shape =
        kr_shape_insert(g->arena->ctx, kr_tf_at(g, rows.items[0]).shape, 0, rows.count);
    int table = kr_tf_add(g, KR_TF_Pack, rows, KR_I32, shape);
    kr_tf_set_int(g, "N", rows.count);
    return table;
}

int kr_tf_size_table(kr_tf_graph *g, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape), known = 0;
    while (known < count && kr_is_static(elements[known]))
        known++;
    if (known == count)
        return constant_table(g, shape, elements);
    if (shape.rank == 0)
        return kr_tf_size(g, elements[0]);

    kr_shape row_shape = kr_shape_between(shape, 1, shape.rank);
    kr_tf_tensors rows = kr_tf_room_for(g->arena, (int)shape.dims[0]);
    for (int64_t at = 0; at < count; at += kr_static_count(row_shape)) {
        int row = kr_tf_size_table(g, row_shape, elements + at);
        KR_PUSH(g->arena, rows, row);
    }
    return kr_tf_pack(g, rows);
}

/* A lone dynamic size is left for the op to work out, unless there are no elements to tell it by.
 */
static kr_shape with_wildcard(kr_shape shape)
{
    for (int axis = 0; axis < shape.rank && !kr_shape_is_empty(shape); axis++)
        if (!kr_is_static(shape.dims[axis]) && kr_shape_is_static(kr_shape_with(shape, axis, -1)))
            return kr_shape_with(shape, axis, -1);
    return shape;
}

int kr_tf_reshape_by(kr_tf_graph *g, int tensor, kr_shape shape, int source)
{
    kr_shape list = with_wildcard(shape);
    kr_tf_read_sizes(g, list, source);
    int sizes = kr_tf_size_list(g, list);
    return kr_tf_add(g, KR_TF_Reshape, KR_TF_LIST(tensor, sizes), kr_tf_at(g, tensor).dtype, shape);
}

int kr_tf_reshape(kr_tf_graph *g, int tensor, kr_shape shape)
{
    return kr_shape_equal(kr_tf_at(g, tensor).shape, shape)
               ? tensor
               : kr_tf_reshape_by(g, tensor, shape, tensor);
}
