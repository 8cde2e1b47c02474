/* The forms on which CMSIS-NN's integer kernels go wrong, though Micro's reference ones do not.
 * Those that are mended after quantizing are in workarounds/cmsis_nn.c, with the versions. */
#include "passes/legalize/forms.h"
#include "passes/legalize/windows.h"
#include "targets/litert/litert.h"
#include "targets/litert/profiles/micro.h"

static const char too_large[] = "its sizes are beyond the 16 bits that CMSIS-NN counts in";

/* ---- Forms that are lowered ---- */

/* The 16-bit CONV_2D knows nothing of groups, and reads past its weights. */
static const char *check_16_bit_groups(kr_builder *b, const kr_node *node)
{
    const char *objection = kr_check_image_window(b, node);
    bool is_grouped = node->attrs.conv.groups > 1 && !kr_is_depthwise(node);
    return objection ? objection : is_grouped ? kr_has_groups : NULL;
}

/* With few channels or a long stride, the 8-bit TRANSPOSE_CONV adds rows up in a ring, and hands
 * out a whole stride of them for each row of data. It misplaces all if the padding ends within a
 * stride or after the last, and leaves the ring or the result if a window does not end just where
 * that does. */
static const char *check_ring_of_rows(kr_builder *b, const kr_node *node)
{
    enum { FEW_CHANNELS = 16, SHORT_STRIDE = 2 };
    const kr_window *w = &node->attrs.window;
    const char *objection = kr_target_litert.ops[KR_OP_CONV_TRANSPOSE].check(b, node);
    if (objection || !b->module->rounding.has_integer_kernels ||
        (kr_size(node->inputs[1], -1) > FEW_CHANNELS &&
         kr_max64(w->stride[0], w->stride[1]) <= SHORT_STRIDE))
        return objection;
    for (int i = 0; i < 2; i++)
        if (w->size[i] < w->stride[i] || w->after[i] < 0)
            return "its windows leave gaps in the result";
    kr_dim rows = kr_dim_mul(b->dims, kr_size(node->inputs[0], 1), w->stride[0]);
    bool is_aligned =
        w->before[0] % w->stride[0] == 0 && kr_dim_at_most(b->dims, w->before[0], rows);
    return is_aligned ? NULL : kr_lacks_padding;
}

/* FULLY_CONNECTED starts at rank 2, for floats too. */
static const char *check_dense(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_rank(node->outputs) < 2 ? "its data is a vector" : NULL;
}

/* ---- Forms that stay float ---- */

static int64_t greatest_size(kr_shape shape)
{
    int64_t greatest = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        greatest = kr_max64(greatest, shape.dims[axis]);
    return greatest;
}

static const char *check_layer(kr_builder *b, const kr_node *node, const kr_encoding *in,
                               kr_encoding out)
{
    const kr_value *filter = node->inputs[1];
    bool is_depthwise = kr_is_depthwise(node);
    if (out.dtype == KR_I16 && node->op == KR_OP_CONV && node->attrs.conv.groups > 1 &&
        !is_depthwise)
        return "CMSIS-NN has no 16-bit kernel for groups";
    int64_t terms = is_depthwise ? 0 : kr_static_count(filter->shape) / kr_size(filter, 0);
    int64_t size =
        kr_max64(greatest_size(node->inputs[0]->shape), greatest_size(node->outputs->shape));
    if (kr_max64(size, terms) > (is_depthwise ? INT16_MAX : UINT16_MAX))
        return too_large;
    return kr_micro_check_as_litert(b, node, in, out);
}

/* The kernel that swaps the last two axes. On Helium it reaches over 7 rows in 16 bits. */
static bool swaps_too_much(const kr_node *transpose)
{
    kr_perm perm = transpose->attrs.perm;
    const kr_value *x = transpose->inputs[0];
    bool swaps = perm.rank == 2 || (perm.rank == 4 && perm.axes[0] == 0 && perm.axes[1] == 1);
    return swaps && (kr_size(x, -2) > UINT16_MAX || kr_size(x, -1) > UINT16_MAX / 7);
}

static const char *check_transposed_codes(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                          kr_encoding out)
{
    (void)b, (void)in;
    return out.dtype == KR_I8 && swaps_too_much(node) ? too_large : NULL;
}

static const char *check_transpose(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->outputs->dtype == KR_I8 && swaps_too_much(node) ? too_large : NULL;
}

void kr_micro_narrow_to_cmsis_nn(kr_device *device)
{
    kr_op_support *ops = device->ops;
    ops[KR_OP_TRANSPOSE].max_quantized_rank = ops[KR_OP_PAD].max_quantized_rank = 4;
    ops[KR_OP_TRANSPOSE].check = check_transpose;
    ops[KR_OP_DENSE].check = check_dense;
    if (device->passes->quantize.scheme == KR_SCHEME_INT16X8)
        ops[KR_OP_CONV].check = check_16_bit_groups;
    else
        ops[KR_OP_CONV_TRANSPOSE].check = check_ring_of_rows;

    kr_integer_support *integer_ops = device->integer_ops;
    integer_ops[KR_OP_CONV].check = integer_ops[KR_OP_CONV_TRANSPOSE].check = check_layer;
    integer_ops[KR_OP_TRANSPOSE].check = check_transposed_codes;
}
