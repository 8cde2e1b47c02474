/* Coded constants as quantized tensors. Each use has a tensor of its own, since XNNPACK rewrites
 * a filter's scales in place; equal codes still share their bytes in the file. */
#include <string.h>

#include "passes/legalize/windows.h"
#include "targets/litert/litert.h"
#include "targets/litert/translate/translate.h"

enum { WHOLE = -1, IRREGULAR = -2 };

/* The one axis along which the scales and zeros vary, element by element. */
static int scale_axis(const kr_coded *coded)
{
    int found = WHOLE;
    const kr_constant *parts[] = {coded->scales, coded->zeros};
    for (int i = 0; i < KR_COUNT_OF(parts); i++) {
        for (int axis = 0; axis < parts[i]->shape.rank; axis++) {
            kr_dim size = parts[i]->shape.dims[axis];
            if (size == 1)
                continue;
            if (size != coded->codes->shape.dims[axis] || (found != WHOLE && found != axis))
                return IRREGULAR;
            found = axis;
        }
    }
    return found;
}

bool kr_litert_has_blocks(const kr_coded *weights)
{
    return scale_axis(weights) == IRREGULAR;
}

static kr_out_tensor *with_quantization(kr_emitter *e, const kr_constant *codes,
                                        kr_tfl_quantization quantization)
{
    kr_out_tensor *tensor = kr_emit_constant(e, codes);
    tensor->detail = KR_COPY(e->arena, kr_tfl_quantization, &quantization, 1);
    return tensor;
}

static kr_out_tensor *affine(kr_emitter *e, kr_coded coded)
{
    int axis = scale_axis(&coded);
    if (axis == IRREGULAR)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "an operand's scales follow no axis");
    kr_shape shape = kr_shape_filled(coded.codes->shape.rank, 1);
    if (axis != WHOLE)
        shape.dims[axis] = coded.codes->shape.dims[axis];
    kr_tfl_quantization quantization = {
        axis == WHOLE ? 1 : (int)shape.dims[axis],
        kr_constant_reals(e->arena, kr_constant_broadcast(e->arena, coded.scales, shape)),
        kr_constant_ints(e->arena, kr_constant_broadcast(e->arena, coded.zeros, shape)),
        axis == WHOLE ? 0 : axis,
    };
    return with_quantization(e, coded.codes, quantization);
}

static kr_coded coded_of(kr_emitter *e, const kr_value *value)
{
    kr_coded coded;
    if (!kr_constant_coded(e->arena, kr_constant_of(value), &coded) || !coded.scales)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "an operand of an integer kernel has no codes");
    return coded;
}

kr_out_tensor *kr_tfl_codes(kr_emitter *e, const kr_value *constant)
{
    return affine(e, coded_of(e, constant));
}

/* Beside 16-bit data, a bias of 64 bits is what selects accumulators that cannot overflow. */
kr_out_tensor *kr_tfl_bias(kr_emitter *e, const kr_value *constant, kr_encoding data,
                           const kr_out_tensor *weights)
{
    kr_tfl_quantization quantization = *kr_tfl_quantization_of(weights);
    double *scales = KR_NEW(e->arena, double, quantization.count);
    for (int i = 0; i < quantization.count; i++)
        scales[i] = quantization.scales[i] * data.scale;
    const kr_constant *codes = kr_constant_cast(e->arena, coded_of(e, constant).codes,
                                                data.dtype == KR_I16 ? KR_I64 : KR_I32);
    return with_quantization(e, codes,
                             (kr_tfl_quantization){quantization.count, scales,
                                                   KR_NEW(e->arena, int64_t, quantization.count)});
}

static kr_out_tensor *blockwise(kr_emitter *e, kr_coded coded)
{
    kr_shape shape = coded.codes->shape;
    kr_dim blocks = coded.scales->shape.dims[1];
    const kr_constant *scales =
        kr_constant_broadcast(e->arena, coded.scales, KR_SHAPE(shape.dims[0], blocks));
    kr_tfl_quantization quantization = {
        .block_size = (int)(shape.dims[1] / blocks),
        .block_scales = kr_emit_constant(e, kr_constant_cast(e->arena, scales, KR_F16)),
    };
    return with_quantization(e, coded.codes, quantization);
}

/* Only blocks are packed: the builtin FULLY_CONNECTED of LiteRT 2.2 and older misreads nibbles that
 * have one scale for each row. */
kr_out_tensor *kr_tfl_hybrid_weights(kr_emitter *e, const kr_value *constant)
{
    kr_coded coded = coded_of(e, constant);
    if (!kr_litert_has_blocks(&coded))
        return affine(e, coded);
    kr_out_tensor *tensor = blockwise(e, coded);
    tensor->is_packed = true;
    return tensor;
}

/* ---- Constants that float kernels read ---- */

/* Whether the runtime turns the codes into reals on loading. If not, and that costs room, the user
 * is told. */
static bool decodes_on_loading(kr_emitter *e, const kr_constant *constant, const kr_coded *coded)
{
    enum { KILOBYTE = 1024 };
    kr_context *ctx = e->builder->ctx;
    kr_tfl_runtime runtime = kr_tfl_model_of(e)->runtime;
    kr_dtype dtype = coded->codes->dtype;
    if (runtime == KR_TFL_MICRO) { /* it would decode into RAM, with only one scale */
        if (kr_constant_size(constant) - kr_constant_size(coded->codes) >= KILOBYTE)
            kr_notify(ctx, "the weights of float kernels are stored as float32");
        return false;
    }
    if (dtype == KR_F16)
        return runtime != KR_TFL_GPU || constant->shape.rank; /* it has no computed scalars */
    if (kr_dtype_size(dtype) != 1 || kr_litert_has_blocks(coded)) {
        if (kr_dtype_size(dtype) < kr_dtype_size(KR_F32))
            kr_notify(ctx, "some %s weights are stored as float32: LiteRT cannot dequantize %s",
                      kr_fits_nibbles(coded->range) ? "4-bit" : kr_dtype_name(dtype),
                      kr_litert_has_blocks(coded) ? "blocks" : "them on loading");
        return false;
    }
    if (runtime == KR_TFL_GPU)
        kr_notify(ctx, "some 8-bit weights are stored as float32: the GPU delegate cannot "
                       "dequantize them on loading");
    return runtime != KR_TFL_GPU;
}

kr_out_tensor *kr_tfl_decoded(kr_emitter *e, const kr_constant *constant)
{
    kr_coded coded;
    if (!kr_constant_coded(e->arena, constant, &coded) || kr_shape_is_empty(constant->shape) ||
        !decodes_on_loading(e, constant, &coded))
        return kr_emit_constant(e, constant);
    kr_dtype dtype = coded.codes->dtype;
    /* XNNPACK dequantizes int8 once, on loading; after uint8 it would see a filter that varies. */
    if (dtype == KR_U8)
        coded = kr_shift_codes(e->arena, coded, KR_I8, INT8_MIN);
    kr_out_tensor *codes = dtype == KR_F16 ? kr_emit_constant(e, coded.codes) : affine(e, coded);
    return kr_tfl_add(e, KR_TFL_DEQUANTIZE, KR_TENSORS(codes), NULL,
                      kr_new_tensor(e, KR_F32, constant->shape));
}

/* ---- Which layers can be hybrid ---- */

/* Short of these sizes, the builtin kernel takes the blocks' scales for 0. */
static bool takes_blocks(const kr_node *layer, const kr_coded *weights)
{
    enum { LEAST_ROWS = 4, BLOCK_UNIT = 32 };
    if (layer->op != KR_OP_DENSE || !kr_fits_nibbles(weights->range))
        return false;
    const kr_dim *size = weights->codes->shape.dims;
    return size[0] >= LEAST_ROWS && size[1] / weights->scales->shape.dims[1] % BLOCK_UNIT == 0;
}

static bool may_all_be_equal(const kr_constant *scales)
{
    const char *bytes = kr_constant_bytes(scales);
    size_t rest = (size_t)kr_constant_size(scales) - sizeof(float);
    return !bytes || memcmp(bytes, bytes + sizeof(float), rest) == 0;
}

/* XNNPACK leaves a depthwise layer to the slow builtin kernel, and that crashes on groups whose
 * scales are all the same. */
bool kr_litert_takes_hybrid(const kr_node *layer, const kr_coded *weights)
{
    if (!weights->scales || weights->codes->dtype != KR_I8 ||
        kr_shape_is_empty(weights->codes->shape))
        return false;
    if (kr_litert_has_blocks(weights))
        return takes_blocks(layer, weights);
    if (kr_fits_nibbles(weights->range) && !weights->allows_hybrid)
        return false; /* they would take a byte each, so kerf does better to choose eight bits */
    bool has_groups = layer->op == KR_OP_CONV && layer->attrs.conv.groups > 1;
    return scale_axis(weights) <= 0 && !kr_is_depthwise(layer) &&
           !(has_groups && may_all_be_equal(weights->scales));
}
