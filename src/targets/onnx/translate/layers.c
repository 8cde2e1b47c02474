/* Matrix products, convolutions and pools. */
#include "passes/legalize/windows.h"
#include "targets/onnx/translate/translate.h"

static kr_out_tensor *bias_of(kr_emitter *e, const kr_node *layer)
{
    return kr_is_splat(e->builder, layer->inputs[2], 0) ? NULL : e->operands[2];
}

static kr_out_tensor *factor(kr_emitter *e, const kr_value *matrices, bool is_transposed)
{
    int last = kr_rank(matrices) - 1;
    return kr_onnx_emit_transposed(e, matrices, kr_perm_move(last + 1, last, last - is_transposed));
}

static kr_out_tensor *translate_matmul(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *lhs = factor(e, node->inputs[0], node->attrs.matmul.transpose_lhs);
    kr_out_tensor *rhs = factor(e, node->inputs[1], node->attrs.matmul.transpose_rhs);
    return kr_emit_like(e, "MatMul", KR_TENSORS(lhs, rhs));
}

static kr_out_tensor *gemm(kr_emitter *e, const kr_node *dense, kr_out_tensor *rows)
{
    kr_out_tensor *y =
        kr_emit(e, "Gemm", KR_TENSORS(rows, e->operands[1], bias_of(e, dense)), rows->dtype,
                kr_shape_with(rows->shape, 1, kr_size(dense->outputs, -1)));
    kr_set_int(e, "transB", 1);
    return y;
}

/* Only Gemm adds a bias in integers, and only MatMul has a kernel for blocks of codes. */
bool kr_onnx_needs_gemm(kr_builder *b, const kr_node *dense)
{
    if (kr_rank(dense->outputs) == 2)
        return dense->arithmetic != KR_HYBRID;
    return dense->arithmetic == KR_INTEGER && !kr_is_splat(b, dense->inputs[2], 0);
}

static kr_out_tensor *translate_dense(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = e->operands[0], *bias = bias_of(e, node);
    int last = x->shape.rank - 1;
    if (kr_onnx_needs_gemm(e->builder, node) ||
        (node->arithmetic != KR_HYBRID && kr_onnx_is_upright(e, node->inputs[1]))) {
        if (last == 1)
            return gemm(e, node, x);
        kr_dim rows = kr_shape_count(e->builder->dims, kr_shape_between(x->shape, 0, last));
        x = kr_onnx_emit_reshape(e, x, KR_SHAPE(rows, x->shape.dims[last]));
        return kr_onnx_emit_reshape(e, gemm(e, node, x), node->outputs->shape);
    }
    kr_out_tensor *y = kr_emit_like(e, "MatMul", KR_TENSORS(x, factor(e, node->inputs[1], true)));
    return bias ? kr_emit_like(e, "Add", KR_TENSORS(y, bias)) : y;
}

/* ---- Windows ---- */

static bool is_all_ones(const int64_t *numbers, int count)
{
    while (count && numbers[count - 1] == 1)
        count--;
    return count == 0;
}

static bool has_static_padding(const kr_window *window)
{
    return kr_static_run(window->before, KR_MAX_SPATIAL) == KR_MAX_SPATIAL &&
           kr_static_run(window->after, KR_MAX_SPATIAL) == KR_MAX_SPATIAL;
}

/* ONNX Runtime's SAME_UPPER ignores dilation, and cuts the input where a window leaves gaps. */
static bool can_pad_itself(kr_builder *b, const kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    for (int i = 0; i < kr_rank(node->outputs) - 2; i++)
        if (window->dilation[i] > 1 || window->stride[i] > window->size[i])
            return false;
    return node->op != KR_OP_CONV_TRANSPOSE &&
           kr_classify_padding(b->dims, node) == KR_PADDING_SAME;
}

static bool can_list_padding(kr_op op, const kr_window *window, int spatial)
{
    int64_t before = window->before[spatial], after = window->after[spatial];
    if (op == KR_OP_CONV_TRANSPOSE)
        return before >= 0 && after > -window->stride[spatial];
    return op == KR_OP_CONV || kr_max64(before, after) < window->size[spatial];
}

const char *kr_onnx_check_window(kr_builder *b, const kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    if (window->channels_last)
        return kr_channels_are_last;
    if (!has_static_padding(window))
        return can_pad_itself(b, node) ? NULL : kr_lacks_padding;
    for (int i = 0; i < kr_rank(node->outputs) - 2; i++)
        if (!can_list_padding(node->op, window, i))
            return kr_lacks_padding;
    return NULL;
}

static void set_padding(kr_emitter *e, const kr_window *window, int count)
{
    int64_t pads[2 * KR_MAX_SPATIAL], added[KR_MAX_SPATIAL];
    bool pads_any = false, adds_any = false;
    for (int i = 0; i < count; i++) {
        pads[i] = window->before[i];
        pads[count + i] = kr_max64(window->after[i], 0);
        added[i] = pads[count + i] - window->after[i];
        pads_any |= pads[i] || pads[count + i];
        adds_any |= added[i] != 0;
    }
    if (pads_any)
        kr_set_ints(e, "pads", pads, 2 * count);
    if (adds_any)
        kr_set_ints(e, "output_padding", added, count);
}

static void set_window(kr_emitter *e, const kr_window *window)
{
    int count = kr_rank(e->node->outputs) - 2;
    kr_set_ints(e, "kernel_shape", window->size, count);
    kr_set_ints(e, "strides", window->stride, count);
    if (!is_all_ones(window->dilation, count))
        kr_set_ints(e, "dilations", window->dilation, count);
    if (has_static_padding(window))
        set_padding(e, window, count);
    else
        kr_set_text(e, "auto_pad", "SAME_UPPER");
}

static kr_out_tensor *translate_conv(kr_emitter *e, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    bool is_plain = node->op == KR_OP_CONV;
    kr_perm perm = {kr_rank(node->outputs)};
    perm.axes[!is_plain] = conv->out_axis;
    perm.axes[is_plain] = conv->in_axis;
    for (int i = 2; i < perm.rank; i++)
        perm.axes[i] = kr_filter_spatial_axis(conv, i - 2);
    kr_out_tensor *x = e->operands[0], *filter = kr_onnx_emit_transposed(e, node->inputs[1], perm);
    kr_out_tensor *y = kr_emit_like(e, is_plain ? "Conv" : "ConvTranspose",
                                    KR_TENSORS(x, filter, bias_of(e, node)));
    set_window(e, &conv->window);
    if (conv->groups > 1)
        kr_set_int(e, "group", conv->groups);
    return y;
}

static kr_out_tensor *translate_max_pool(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, "MaxPool", KR_TENSORS(e->operands[0]));
    set_window(e, &node->attrs.window);
    return y;
}

/* Whether an average's window can take over the zeros that are put around its operand. */
static bool takes_zeros(kr_emitter *e, const kr_node *pad, kr_window *window)
{
    if (!pad || pad->attrs.pad.mode != KR_PAD_CONSTANT ||
        !kr_is_splat(e->builder, pad->inputs[1], 0))
        return false;
    kr_window padded = *window;
    for (int axis = 0; axis < kr_rank(pad->outputs); axis++) {
        kr_dim before = pad->attrs.pad.before.dims[axis], after = pad->attrs.pad.after.dims[axis];
        if (axis < 2 ? before || after : window->before[axis - 2] || window->after[axis - 2])
            return false;
        if (axis < 2)
            continue;
        padded.before[axis - 2] = before;
        padded.after[axis - 2] = after;
        if (!has_static_padding(&padded) ||
            !can_list_padding(KR_OP_AVERAGE_POOL, &padded, axis - 2))
            return false;
    }
    *window = padded;
    return true;
}

static kr_out_tensor *translate_average_pool(kr_emitter *e, const kr_node *node)
{
    kr_window window = node->attrs.window;
    const kr_node *pad = kr_onnx_mergeable(node->inputs[0], KR_OP_PAD);
    bool counts_zeros = takes_zeros(e, pad, &window);
    kr_out_tensor *x = counts_zeros ? kr_tensor_of(e, pad->inputs[0]) : e->operands[0];
    kr_out_tensor *y = kr_emit_like(e, "AveragePool", KR_TENSORS(x));
    set_window(e, &window);
    if (counts_zeros)
        kr_set_int(e, "count_include_pad", 1);
    if (!is_all_ones(window.dilation, x->shape.rank - 2))
        kr_require_version(e, 19);
    return y;
}

const kr_translation kr_onnx_layer_translations[KR_OP_COUNT] = {
    [KR_OP_MATMUL] = {.translate = translate_matmul},
    [KR_OP_DENSE] = {.translate = translate_dense},
    [KR_OP_CONV] = {.translate = translate_conv},
    [KR_OP_CONV_TRANSPOSE] = {.translate = translate_conv},
    [KR_OP_MAX_POOL] = {.translate = translate_max_pool},
    [KR_OP_AVERAGE_POOL] = {.translate = translate_average_pool},
};
