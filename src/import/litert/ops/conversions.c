/* From one element type or encoding to another. */
#include <math.h>

#include "import/litert/ops/families.h"
#include "import/weights.h"

/* A complex number gives its real part. */
static kr_value *import_cast(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_raw_input(node, 0);
    const kr_flow_tensor *result = kr_lite_output_tensor(node, 0);
    if (kr_lite_input_declaration(node, 0)->type == KR_TFL_COMPLEX64)
        x = kr_pick(b, x, kr_rank(x) - 1, 0);
    if (kr_tfl_dtype_of(((const kr_lite_tensor *)result->declaration)->type) == KR_DTYPE_COUNT)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it casts to complex numbers, or to less than 8 bits");
    return kr_cast(b, x, result->spec.dtype);
}

static kr_value *import_bitcast(kr_builder *b, kr_lite_node *node)
{
    return kr_bitcast(b, kr_lite_raw_input(node, 0), kr_lite_output_dtype(node, 0));
}

/* Setting the output quantizes it, and reading a sparse tensor has made it dense. */
static kr_value *import_identity(kr_builder *b, kr_lite_node *node)
{
    (void)b;
    return node->op->code == KR_TFL_CODE_DENSIFY ? kr_lite_raw_input(node, 0)
                                                 : kr_lite_input(node, 0);
}

static kr_value *import_dequantize(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    KR_REQUIRE(b, kr_is_float(x->dtype), "its input has no scale");
    return kr_widen_weights(b, x, node->scope->options);
}

/* The range moves so that 0 falls on a step. Ties round up. */
static kr_value *import_fake_quant(kr_builder *b, kr_lite_node *node)
{
    enum { LEAST, GREATEST, BITS, IS_NARROW };
    float least = kr_lite_float(node, LEAST), greatest = kr_lite_float(node, GREATEST);
    int bits = kr_lite_int(node, BITS, 0);
    KR_REQUIRE(b, bits >= 2 && bits <= 16 && least < greatest && !kr_lite_byte(node, IS_NARROW),
               "it needs from 2 to 16 bits, and a range that is not empty or narrow");
    float last = (float)((1 << bits) - 1), step = (greatest - least) / last;
    float zero = roundf(fminf(fmaxf(-least / step, 0), last)), low = -zero * step;
    kr_value *x = kr_clamp(b, kr_lite_input(node, 0), low, (last - zero) * step);
    kr_value *steps = kr_offset(b, kr_scale(b, kr_offset(b, x, -low), 1 / step), 0.5);
    return kr_offset(b, kr_scale(b, kr_unary(b, KR_OP_FLOOR, steps), step), low);
}

const kr_lite_op kr_lite_conversions_ops[] = {
    KR_LITE_OP(BITCAST, import_bitcast),
    KR_LITE_OP(CAST, import_cast, .traits = KR_TAKES_COMPLEX),
    KR_LITE_OP(DENSIFY, import_identity),
    KR_LITE_OP(DEQUANTIZE, import_dequantize),
    KR_LITE_OP(FAKE_QUANT, import_fake_quant),
    KR_LITE_OP(QUANTIZE, import_identity),
    {0},
};
