/* Where the integer kernels of TensorFlow Lite Micro go wrong, though LiteRT's do not. */
#include "targets/litert/litert.h"
#include "targets/litert/profiles/micro.h"

static const char scale_is_extreme[] = "its operand's scale is beyond the kernel's fixed point";

const char *kr_micro_check_as_litert(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                     kr_encoding out)
{
    const kr_integer_support *support = &kr_litert_quantized.ops[node->op];
    return support->check ? support->check(b, node, in, out) : NULL;
}

/* The 8-bit kernels saturate from a whole number of steps on, which for coarse steps is too soon.
 */
static const char *check_sigmoid(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                 kr_encoding out)
{
    if (out.dtype == KR_I8 && (in->scale >= 4 || in->scale <= 0x1p-27))
        return scale_is_extreme;
    return kr_micro_check_as_litert(b, node, in, out);
}

/* Each exponential is at most 1. In 8 bits, SOFTMAX aborts the program if they add up to 2^9, and
 * the sum in LOG_SOFTMAX wraps at 2^12. */
static const char *check_softmax(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                 kr_encoding out)
{
    int64_t limit = node->op == KR_OP_SOFTMAX ? 1 << 9 : 1 << 12;
    if (out.dtype == KR_I8 && !kr_dim_at_most(b->dims, kr_size(node->outputs, -1), limit - 1))
        return "its rows are too long for the 8-bit kernel";
    if (out.dtype == KR_I16 && kr_size(node->outputs, -1) == 1)
        return "CMSIS-NN's 16-bit kernel gives -1 for a row of one";
    if (out.dtype == KR_I8 && in->scale <= 0x1p-26)
        return scale_is_extreme;
    return kr_micro_check_as_litert(b, node, in, out);
}

static const char *check_resize(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                kr_encoding out)
{
    if (out.dtype == KR_I16 && node->attrs.resize.filter != KR_NEAREST)
        return "it has no 16-bit kernel that interpolates";
    return kr_micro_check_as_litert(b, node, in, out);
}

static bool takes_no_hybrid(const kr_node *layer, const kr_coded *weights)
{
    (void)layer, (void)weights;
    return false;
}

void kr_micro_narrow_integers(kr_device *device)
{
    kr_integer_support *ops = device->integer_ops;
    ops[KR_OP_CLAMP].keeps_encoding = true; /* RELU6 ignores its result's */
    ops[KR_OP_TANH].check = ops[KR_OP_SIGMOID].check = check_sigmoid;
    ops[KR_OP_SOFTMAX].check = ops[KR_OP_LOG_SOFTMAX].check = check_softmax;
    ops[KR_OP_RESIZE].check = check_resize;
    device->quantized.takes_hybrid = takes_no_hybrid;

    /* The device may have no FPU. */
    device->quantized.prefers_integers = true;
    for (kr_op op = 0; op < KR_OP_COUNT; op++)
        ops[op].slow_dtypes = 0;
}
