/* Dimensions as int64 tensors, and the ops that make tensors from dimensions alone. */
#include "targets/onnx/translate/translate.h"

static kr_out_tensor *compute(kr_emitter *e, const char *op, kr_out_tensors inputs)
{
    return kr_emit(e, op, inputs, KR_I64, KR_SHAPE(1));
}

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    kr_out_tensor *size = compute(e, "Shape", KR_TENSORS(kr_onnx_widest(kr_tensor_of(e, value))));
    kr_set_int(e, "start", axis);
    kr_set_int(e, "end", axis + 1);
    return size;
}

/* What is cast to a symbol has been clamped to fit. */
static kr_out_tensor *read_scalar(kr_emitter *e, const kr_value *value)
{
    const kr_node *cast = kr_producer_if(value, KR_OP_CAST);
    value = cast && cast->inputs[0]->dtype == KR_I64 ? cast->inputs[0] : value;
    kr_out_tensor *scalar = kr_onnx_emit_cast(e, kr_tensor_of(e, value), KR_I64);
    return kr_onnx_emit_reshape(e, scalar, KR_SHAPE(1));
}

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y)
{
    static const char *const names[] = {
        [KR_SIZE_ADD] = "Add", [KR_SIZE_MUL] = "Mul", [KR_SIZE_FLOOR_DIV] = "Div",
        [KR_SIZE_DIV] = "Div", [KR_SIZE_MIN] = "Min", [KR_SIZE_MAX] = "Max",
    };
    if (op == KR_SIZE_FLOOR_DIV) /* Div truncates, so it is given a multiple. */
        x = compute(e, "Sub", KR_TENSORS(x, compute(e, "Mod", KR_TENSORS(x, y))));
    return compute(e, names[op], KR_TENSORS(x, y));
}

static kr_out_tensor *select_size(kr_emitter *e, kr_out_tensor *const x[4])
{
    kr_out_tensor *is_equal = kr_emit(e, "Equal", KR_TENSORS(x[0], x[1]), KR_BOOL, KR_SHAPE(1));
    return compute(e, "Where", KR_TENSORS(is_equal, x[2], x[3]));
}

static kr_out_tensor *join(kr_emitter *e, kr_out_tensors parts, kr_shape shape)
{
    kr_out_tensor *joined = kr_emit(e, "Concat", parts, KR_I64, shape);
    kr_set_int(e, "axis", 0);
    return joined;
}

const kr_size_arithmetic kr_onnx_size_arithmetic = {KR_I64,      1,       NULL,        read_axis,
                                                    read_scalar, combine, select_size, join};

/* ---- Sources ---- */

static kr_out_tensor *translate_iota(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *count = kr_emit_sizes(e, KR_SCALAR, &node->attrs.count);
    return kr_emit_like(
        e, "Range", KR_TENSORS(kr_emit_scalar(e, KR_I64, 0), count, kr_emit_scalar(e, KR_I64, 1)));
}

static kr_out_tensor *translate_random(kr_emitter *e, const kr_node *node)
{
    enum { EXACT_SEEDS = 1 << 24 }; /* in float32 */
    kr_shape shape = node->outputs->shape;
    bool is_uniform = node->op == KR_OP_RANDOM_UNIFORM;
    kr_out_tensor *y;
    if (kr_shape_is_static(shape)) {
        y = kr_emit(e, is_uniform ? "RandomUniform" : "RandomNormal", (kr_out_tensors){0}, KR_F32,
                    shape);
        kr_set_ints(e, "shape", shape.dims, shape.rank);
    } else {
        y = kr_emit(e, "ConstantOfShape", KR_TENSORS(kr_emit_size_list(e, shape)), KR_F32, shape);
        y = kr_emit_like(e, is_uniform ? "RandomUniformLike" : "RandomNormalLike", KR_TENSORS(y));
    }
    if (node->attrs.random.seed)
        kr_set_real(e, "seed", (uint32_t)node->attrs.random.seed % EXACT_SEEDS);
    return y;
}

const kr_translation kr_onnx_source_translations[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {.translate = kr_translate_dims},
    [KR_OP_IOTA] = {.translate = translate_iota},
    [KR_OP_RANDOM_UNIFORM] = {.translate = translate_random},
    [KR_OP_RANDOM_NORMAL] = {.translate = translate_random},
};
