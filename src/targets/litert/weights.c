/* Coded constants as quantized tensors. Each use has a tensor of its own, since XNNPACK rewrites
 * a filter's scales in place; equal codes still share their bytes in the file. */
#include <string.h>

#include "passes/legalize/windows.h"
#include "targets/litert/emitter.h"
#include "targets/litert/litert.h"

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

static int with_quantization(kr_tfl_emitter *e, const kr_constant *codes,
                             kr_tfl_quantization quantization)
{
    int tensor = kr_tfl_constant(e, codes);
    kr_tfl_at(e, tensor)->quantization = KR_COPY(e->arena, kr_tfl_quantization, &quantization, 1);
    return tensor;
}

static int affine(kr_tfl_emitter *e, kr_coded coded)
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

static kr_coded coded_of(kr_tfl_emitter *e, const kr_value *value)
{
    kr_coded coded;
    if (!kr_constant_coded(e->arena, kr_constant_of(value), &coded) || !coded.scales)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "an operand of an integer kernel has no codes");
    return coded;
}

int kr_tfl_codes(kr_tfl_emitter *e, const kr_value *constant)
{
    return affine(e, coded_of(e, constant));
}

/* Beside 16-bit data, a bias of 64 bits is what selects accumulators that cannot overflow. */
int kr_tfl_bias(kr_tfl_emitter *e, const kr_value *constant, kr_encoding data, int weights)
{
    kr_tfl_quantization quantization = *kr_tfl_at(e, weights)->quantization;
    double *scales = KR_NEW(e->arena, double, quantization.count);
    for (int i = 0; i < quantization.count; i++)
        scales[i] = quantization.scales[i] * data.scale;
    const kr_constant *codes = kr_constant_cast(e->arena, coded_of(e, constant).codes,
                                                data.dtype == KR_I16 ? KR_I64 : KR_I32);
    return with_quantization(e, codes,
                             (kr_tfl_quantization){quantization.count, scales,
                                                   KR_NEW(e->arena, int64_t, quantization.count)});
}

static int blockwise(kr_tfl_emitter *e, kr_coded coded)
{
    kr_shape shape = coded.codes->shape;
    kr_dim blocks = coded.scales->shape.dims[1];
    const kr_constant *scales =
        kr_constant_broadcast(e->arena, coded.scales, KR_SHAPE(shape.dims[0], blocks));
    kr_tfl_quantization quantization = {
        .block_size = (int)(shape.dims[1] / blocks),
        .block_scales = kr_tfl_constant(e, kr_constant_cast(e->arena, scales, KR_F16)),
    };
    return with_quantization(e, coded.codes, quantization);
}

/* Only blocks are packed: the builtin FULLY_CONNECTED of LiteRT 2.2 and older misreads nibbles that
 * have one scale for each row. */
int kr_tfl_hybrid_weights(kr_tfl_emitter *e, const kr_value *constant)
{
    kr_coded coded = coded_of(e, constant);
    if (scale_axis(&coded) != IRREGULAR)
        return affine(e, coded);
    int tensor = blockwise(e, coded);
    kr_tfl_at(e, tensor)->is_packed = true;
    return tensor;
}

/* ---- Constants that float kernels read ---- */

static const kr_constant *filled(kr_arena *arena, int rank, const float *value)
{
    return kr_constant_view(arena, KR_F32, kr_shape_filled(rank, 1), value, NULL);
}

/* XNNPACK dequantizes int8 once, on loading; after uint8 it would see a filter that varies. */
static kr_coded as_signed(kr_arena *arena, kr_coded coded)
{
    static const float one = 1, least = INT8_MIN;
    int rank = coded.codes->shape.rank;
    kr_coded shift = {NULL, kr_codes_of(KR_I8), filled(arena, rank, &one),
                      filled(arena, rank, &least)};
    coded.codes =
        kr_constant_encode(arena, kr_constant_cast(arena, coded.codes, KR_F32), KR_I8, shift);
    coded.zeros = kr_constant_encode(arena, coded.zeros, KR_I8, shift);
    return coded;
}

/* The tensor that DEQUANTIZE turns into the constant, or -1 if there can be none. */
static int stored_form(kr_tfl_emitter *e, kr_coded coded)
{
    kr_dtype dtype = coded.codes->dtype;
    if (dtype == KR_F16)
        return kr_tfl_constant(e, coded.codes);
    if (kr_dtype_size(dtype) != 1 || scale_axis(&coded) == IRREGULAR)
        return -1;
    return affine(e, dtype == KR_U8 ? as_signed(e->arena, coded) : coded);
}

int kr_tfl_decoded(kr_tfl_emitter *e, const kr_constant *constant)
{
    enum { KILOBYTE = 1024 };
    kr_coded coded;
    if (!kr_constant_coded(e->arena, constant, &coded) || kr_shape_is_empty(constant->shape))
        return kr_tfl_constant(e, constant);
    if (e->model->runtime == KR_TFL_MICRO) { /* it would decode into RAM, with only one scale */
        if (kr_constant_size(constant) - kr_constant_size(coded.codes) >= KILOBYTE)
            kr_notify(e->builder->ctx, "the weights of float kernels are stored as float32");
        return kr_tfl_constant(e, constant);
    }
    int codes = stored_form(e, coded);
    if (codes < 0) {
        if (kr_dtype_size(coded.codes->dtype) < kr_dtype_size(KR_F32))
            kr_notify(e->builder->ctx,
                      "some %s weights are stored as float32: LiteRT cannot dequantize %s",
                      kr_fits_nibbles(coded.range) ? "4-bit" : kr_dtype_name(coded.codes->dtype),
                      scale_axis(&coded) == IRREGULAR ? "blocks" : "them on loading");
        return kr_tfl_constant(e, constant);
    }
    int reals = kr_tfl_new_tensor(e, KR_F32, constant->shape);
    kr_tfl_add(e, KR_TFL_DEQUANTIZE, KR_TFL_LIST(codes), KR_TFL_LIST(reals), NULL);
    return reals;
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
    if (scale_axis(weights) == IRREGULAR)
        return takes_blocks(layer, weights);
    if (kr_fits_nibbles(weights->range) && !weights->allows_hybrid)
        return false; /* they would take a byte each, so kerf does better to choose eight bits */
    bool has_groups = layer->op == KR_OP_CONV && layer->attrs.conv.groups > 1;
    return scale_axis(weights) <= 0 && !kr_is_depthwise(layer) &&
           !(has_groups && may_all_be_equal(weights->scales));
}
