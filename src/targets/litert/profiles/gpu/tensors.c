/* The few steps from which operators are respelled. */
#include "targets/litert/profiles/gpu/gpu.h"

bool kr_gpu_same_codes(const kr_tfl_tensor *a, const kr_tfl_tensor *b)
{
    const kr_tfl_quantization *p = a->quantization, *q = b->quantization;
    return p && q ? *p->scales == *q->scales && *p->zeros == *q->zeros : p == q;
}

bool kr_gpu_is_output(const kr_tfl_emitter *e, int tensor)
{
    for (int i = 0; i < e->subgraph->outputs.count; i++)
        if (e->subgraph->outputs.items[i] == tensor)
            return true;
    return false;
}

kr_shape kr_gpu_four(kr_shape shape, kr_dim filler)
{
    kr_shape four = kr_shape_filled(KR_GPU_RANK, filler);
    for (int axis = 0; axis < shape.rank; axis++)
        four.dims[KR_GPU_RANK - shape.rank + axis] = shape.dims[axis];
    return four;
}

kr_shape kr_gpu_around(kr_shape shape, int axis)
{
    return KR_SHAPE(kr_static_count(kr_shape_between(shape, 0, axis)), shape.dims[axis],
                    kr_static_count(kr_shape_between(shape, axis + 1, shape.rank)));
}

static int constant_like(kr_tfl_emitter *e, int tensor, const kr_constant *data)
{
    int like = kr_tfl_tensor_like(e, tensor, data->shape);
    kr_tfl_at(e, like)->data = data;
    return like;
}

int kr_gpu_reshaped(kr_tfl_emitter *e, int tensor, kr_shape shape)
{
    const kr_constant *data = kr_tfl_at(e, tensor)->data;
    if (kr_shape_equal(kr_gpu_shape(e, tensor), shape))
        return tensor;
    if (data)
        return constant_like(e, tensor, kr_constant_reshape(e->arena, data, shape));
    int reshaped = kr_tfl_tensor_like(e, tensor, shape);
    kr_tfl_reshape(e, tensor, reshaped);
    return reshaped;
}

int kr_gpu_lifted(kr_tfl_emitter *e, int tensor)
{
    return kr_gpu_reshaped(e, tensor, kr_gpu_four(kr_gpu_shape(e, tensor), 1));
}

static int tiled(kr_tfl_emitter *e, int tensor, kr_shape shape)
{
    kr_shape repeats = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        repeats.dims[axis] /= kr_gpu_shape(e, tensor).dims[axis];
    int list = kr_tfl_size_list(e, repeats), result = kr_tfl_tensor_like(e, tensor, shape);
    kr_tfl_add(e, KR_TFL_TILE, KR_TFL_LIST(tensor, list), KR_TFL_LIST(result), NULL);
    return result;
}

int kr_gpu_expanded(kr_tfl_emitter *e, int tensor, kr_shape shape)
{
    const kr_constant *data = kr_tfl_at(e, tensor)->data;
    if (kr_shape_equal(kr_gpu_shape(e, tensor), shape))
        return tensor;
    return data ? constant_like(e, tensor, kr_constant_broadcast(e->arena, data, shape))
                : tiled(e, tensor, shape);
}

int kr_gpu_copy(kr_tfl_emitter *e, int tensor)
{
    return tiled(e, tensor, kr_gpu_shape(e, tensor));
}

static const kr_tfl_operator *writer_of(const kr_tfl_emitter *e, int tensor)
{
    for (int i = e->subgraph->operators.count - 1; i >= 0; i--)
        if (e->subgraph->operators.items[i].outputs.items[0] == tensor)
            return &e->subgraph->operators.items[i];
    return NULL;
}

static kr_shape last_two_swapped(kr_shape list)
{
    return kr_shape_permute(list, kr_perm_move(list.rank, list.rank - 1, list.rank - 2));
}

/* After another transpose, it does the work of both. */
int kr_gpu_transposed(kr_tfl_emitter *e, int matrices)
{
    kr_shape shape = kr_gpu_shape(e, matrices), axes = {shape.rank, {0, 1, 2, 3}};
    const kr_tfl_operator *writer = writer_of(e, matrices);
    int source = matrices;
    if (writer && writer->builtin == KR_TFL_TRANSPOSE) {
        const int64_t *perm =
            kr_constant_ints(e->arena, kr_tfl_at(e, writer->inputs.items[1])->data);
        for (int axis = 0; axis < axes.rank; axis++)
            axes.dims[axis] = perm[axis];
        source = writer->inputs.items[0];
    }
    int list = kr_tfl_size_list(e, last_two_swapped(axes));
    int result = kr_tfl_tensor_like(e, matrices, last_two_swapped(shape));
    kr_tfl_add(e, KR_TFL_TRANSPOSE, KR_TFL_LIST(source, list), KR_TFL_LIST(result), NULL);
    return result;
}

int kr_gpu_slice(kr_tfl_emitter *e, int tensor, kr_shape start, kr_shape size)
{
    int starts = kr_tfl_size_list(e, start), sizes = kr_tfl_size_list(e, size);
    int part = kr_tfl_tensor_like(e, tensor, size);
    kr_tfl_add(e, KR_TFL_SLICE, KR_TFL_LIST(tensor, starts, sizes), KR_TFL_LIST(part), NULL);
    return part;
}

int kr_gpu_concat(kr_tfl_emitter *e, kr_tfl_indices parts, int axis)
{
    kr_shape shape = kr_gpu_shape(e, parts.items[0]);
    for (int i = 1; i < parts.count; i++)
        shape.dims[axis] += kr_gpu_shape(e, parts.items[i]).dims[axis];
    int whole = kr_tfl_tensor_like(e, parts.items[0], shape);
    kr_tfl_add(e, KR_TFL_CONCATENATION, parts, KR_TFL_LIST(whole), KR_TFL_OPTIONS(KR_FB_INT(axis)));
    return whole;
}

const kr_constant *kr_gpu_decoded(kr_tfl_emitter *e, int tensor)
{
    const kr_tfl_quantization *q = kr_tfl_at(e, tensor)->quantization;
    kr_coded coded = {kr_tfl_at(e, tensor)->data};
    if (q) {
        kr_shape shape = kr_shape_filled(coded.codes->shape.rank, 1);
        shape.dims[q->axis] = q->count;
        coded.range = kr_codes_of(coded.codes->dtype);
        coded.scales = kr_constant_cast(
            e->arena, kr_constant_view(e->arena, KR_F64, shape, q->scales, NULL), KR_F32);
        coded.zeros = kr_constant_cast(
            e->arena, kr_constant_view(e->arena, KR_I64, shape, q->zeros, NULL), KR_F32);
    }
    return kr_constant_decode(e->arena, coded);
}

static int converted(kr_tfl_emitter *e, kr_tfl_builtin builtin, int from, int to)
{
    kr_tfl_add(e, builtin, KR_TFL_LIST(from), KR_TFL_LIST(to), NULL);
    return to;
}

/* One float32 element of some input, or -1 if there is none. */
static int any_computed_element(kr_tfl_emitter *e)
{
    for (int i = 0; i < e->subgraph->inputs.count; i++) {
        int x = e->subgraph->inputs.items[i];
        kr_tfl_tensor input = *kr_tfl_at(e, x);
        if ((input.dtype != KR_F32 && input.dtype != KR_I32 && !input.quantization) ||
            kr_shape_is_empty(input.shape) || input.shape.rank < 1 ||
            input.shape.rank > KR_GPU_RANK)
            continue;
        if (input.dtype == KR_I32)
            x = converted(e, KR_TFL_CAST, x, kr_tfl_new_tensor(e, KR_F32, input.shape));
        x = kr_gpu_slice(e, kr_gpu_lifted(e, x), KR_SHAPE(0, 0, 0, 0), KR_SHAPE(1, 1, 1, 1));
        return input.quantization ? converted(e, KR_TFL_DEQUANTIZE, x,
                                              kr_tfl_new_tensor(e, KR_F32, kr_gpu_shape(e, x)))
                                  : x;
    }
    return -1;
}

/* Only a concatenation turns a constant into a tensor of the delegate's graph. So the constant is
 * joined to an element of an input, which is cut off again. If that cannot be, the audit says so.
 */
int kr_gpu_computed(kr_tfl_emitter *e, int tensor)
{
    kr_tfl_tensor t = *kr_tfl_at(e, tensor);
    int seed = t.data && (t.dtype == KR_F32 || t.quantization) ? any_computed_element(e) : -1;
    if (seed < 0)
        return tensor;
    kr_shape row = KR_SHAPE(1, 1, 1, kr_static_count(t.shape));
    int x = t.quantization ? kr_tfl_constant(e, kr_gpu_decoded(e, tensor)) : tensor;
    x = kr_gpu_reshaped(e, x, row);
    x = kr_gpu_slice(e, kr_gpu_concat(e, KR_TFL_LIST(x, seed), 3), KR_SHAPE(0, 0, 0, 0), row);
    if (t.quantization)
        x = converted(e, KR_TFL_QUANTIZE, x, kr_tfl_tensor_like(e, tensor, row));
    return kr_gpu_reshaped(e, x, t.shape.rank ? t.shape : KR_SHAPE(1));
}

void kr_gpu_finish(kr_tfl_emitter *e, const kr_tfl_operator *op, kr_tfl_indices inputs,
                   kr_shape shape)
{
    int own = op->outputs.items[0];
    int result =
        kr_shape_equal(shape, kr_gpu_shape(e, own)) ? own : kr_tfl_tensor_like(e, own, shape);
    kr_tfl_add(e, op->builtin, inputs, KR_TFL_LIST(result), op->options);
    if (result != own)
        kr_tfl_reshape(e, result, own);
}
