#include "ir/encoding.h"

#include <float.h>
#include <math.h>

#include "ir/build.h"

kr_range kr_codes_of(kr_dtype dtype)
{
    return (kr_range){(int64_t)kr_dtype_lowest(dtype), (int64_t)kr_dtype_highest(dtype)};
}

kr_encoding kr_encoding_over(kr_dtype dtype, kr_bounds bounds, bool symmetric)
{
    double least = kr_dtype_lowest(dtype), most = kr_dtype_highest(dtype);
    double low = fmin(bounds.low, 0), high = fmax(bounds.high, 0);
    double middle = ceil((least + most) / 2);
    double step = symmetric ? fmax(-low, high) / (most - middle) : (high - low) / (most - least);
    float scale = (float)fmax(step, FLT_MIN);
    double zero = symmetric ? middle : fmin(least + round(-low / scale), most);
    return (kr_encoding){dtype, scale, (int32_t)zero};
}

kr_bounds kr_encoding_bounds(kr_encoding encoding)
{
    return (kr_bounds){(kr_dtype_lowest(encoding.dtype) - encoding.zero) * encoding.scale,
                       (kr_dtype_highest(encoding.dtype) - encoding.zero) * encoding.scale};
}

kr_encoding kr_encoding_as(kr_encoding encoding, kr_dtype dtype)
{
    int64_t shift = kr_codes_of(dtype).low - kr_codes_of(encoding.dtype).low;
    return (kr_encoding){dtype, encoding.scale, (int32_t)(encoding.zero + shift)};
}

static bool is_one_number(const kr_value *value, double *number)
{
    const kr_constant *c = kr_constant_of(value);
    if (!c || !kr_shape_is_all(c->shape, 1) || !kr_constant_bytes(c))
        return false;
    kr_load_reals(number, c->dtype, c->bytes, 1, 1);
    return true;
}

kr_encoding kr_encoding_of(const kr_node *node)
{
    double scale, zero;
    if ((node->op != KR_OP_QUANTIZE && node->op != KR_OP_DEQUANTIZE) ||
        !is_one_number(node->inputs[1], &scale) || !is_one_number(node->inputs[2], &zero) ||
        !(scale >= FLT_MIN && scale <= FLT_MAX))
        return (kr_encoding){0};
    return (kr_encoding){node->inputs[2]->dtype, (float)scale, (int32_t)zero};
}

static kr_value *convert(kr_builder *b, kr_op op, kr_value *x, kr_encoding encoding)
{
    kr_shape unit = kr_shape_filled(kr_rank(x), 1);
    kr_value *scale = kr_full(b, KR_F32, unit, encoding.scale);
    kr_value *zero = kr_full(b, encoding.dtype, unit, encoding.zero);
    return kr_build(b, op, KR_VALUES(x, scale, zero), NULL);
}

kr_value *kr_encode(kr_builder *b, kr_value *reals, kr_encoding encoding)
{
    return convert(b, KR_OP_QUANTIZE, reals, encoding);
}

kr_value *kr_decode(kr_builder *b, kr_value *codes, kr_encoding encoding)
{
    return convert(b, KR_OP_DEQUANTIZE, codes, encoding);
}
