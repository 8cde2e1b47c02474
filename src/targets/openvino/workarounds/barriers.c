/* Barriers between the layers that OpenVINO's CPU plugin (seen in 2026.5) would fuse, reorder or
 * drop wrongly. Each rule ends because it does not match where its barrier already stands. */
#include "ir/state.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/common/flow.h"
#include "targets/openvino/workarounds/workarounds.h"

/* These return the node's replacement; or NULL, if the barrier is there already. */

static kr_value *barrier_after(kr_builder *b, const kr_node *node)
{
    const kr_value *y = node->outputs;
    bool has_one = y->use_count == 1 && y->uses->user->op == KR_OP_BARRIER;
    return has_one ? NULL : kr_barrier(b, kr_ov_duplicate(b, node));
}

static kr_value *barrier_before(kr_builder *b, const kr_node *node)
{
    if (kr_producer_if(node->inputs[0], KR_OP_BARRIER))
        return NULL;
    kr_value *y = kr_ov_duplicate(b, node);
    kr_node_set_input(b->module, y->node, 0, kr_barrier(b, node->inputs[0]));
    return y;
}

static bool feeds(const kr_node *node, kr_op op)
{
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == op)
            return true;
    return false;
}

static bool has_user(kr_builder *b, const kr_node *node, kr_user_test *test)
{
    return kr_leads_to(node->outputs, (kr_search){test, .argument = b});
}

/* Among the elementwise ops that follow it, all of which the plugin may fuse into it. */
static bool has_in_chain(kr_builder *b, const kr_node *node, kr_user_test *test)
{
    return kr_leads_to(node->outputs, (kr_search){test, KR_ELEMENTWISE, 64, b});
}

/* ---- Integers ---- */

static bool is_large(kr_builder *b, const kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INTEGERS) && !kr_is_within(b, x, KR_OV_EXACT_LIMIT);
}

/* The plugin fuses elementwise layers that a boolean joins, and computes them all in float32 if one
 * is. That rounds integers above 2^24, whether they are compared or selected. */
static kr_value *isolate_integer_comparison(kr_builder *b, const kr_node *node)
{
    return is_large(b, node->inputs[0]) && is_large(b, node->inputs[1]) ? barrier_after(b, node)
                                                                        : NULL;
}

static kr_value *isolate_integer_select(kr_builder *b, const kr_node *select)
{
    return is_large(b, select->outputs) ? barrier_before(b, select) : NULL;
}

/* Integer arithmetic is fused into the reduction before it, which reads its operands as floats. */
static kr_value *isolate_integer_reduction(kr_builder *b, const kr_node *node)
{
    return kr_dtype_in(node->outputs->dtype, KR_INTEGERS) ? barrier_after(b, node) : NULL;
}

/* ---- Reductions and products ---- */

/* OpenVINO merges a sum of sums into one, which adds too many terms in a row to stay accurate. */
static kr_value *keep_sum_in_stages(kr_builder *b, const kr_node *sum)
{
    const kr_node *first = sum;
    kr_axes axes = sum->attrs.axes;
    while (kr_producer_if(first->inputs[0], sum->op)) {
        first = first->inputs[0]->node;
        axes |= first->attrs.axes;
    }
    return first == sum || kr_ov_is_short_sum(b, first->inputs[0], axes) ? NULL
                                                                         : barrier_before(b, sum);
}

/* Whether it is elementwise, with a constant that varies along axis 1. */
static bool reads_channels(const kr_node *user, void *builder)
{
    for (int i = 0; kr_op_is(user->op, KR_ELEMENTWISE) && i < user->input_count; i++) {
        const kr_value *operand = user->inputs[i];
        if (kr_rank(operand) > 1 && kr_size(operand, 1) != 1 && kr_constant_of(operand) &&
            !kr_splat_of(builder, operand, &(double){0}))
            return true;
    }
    return false;
}

/* Once fused into a reduction of rank 3, such a constant is applied along another axis. */
static kr_value *keep_channels_out_of_reduction(kr_builder *b, const kr_node *node)
{
    return kr_rank(node->outputs) == 3 && has_in_chain(b, node, reads_channels)
               ? barrier_after(b, node)
               : NULL;
}

static bool is_channel_prelu(const kr_node *user, void *builder)
{
    return user->op == KR_OP_PRELU && reads_channels(user, builder);
}

/* So are the slopes of a PRelu, once it is fused into a product of rank 4 or more. */
static kr_value *keep_prelu_out_of_product(kr_builder *b, const kr_node *node)
{
    return kr_rank(node->outputs) > 3 && has_in_chain(b, node, is_channel_prelu)
               ? barrier_after(b, node)
               : NULL;
}

static bool swaps_equal_axes(const kr_node *node, void *builder)
{
    (void)builder;
    return node->op == KR_OP_TRANSPOSE && kr_rank(node->outputs) == 4 &&
           node->attrs.perm.axes[3] == 3 &&
           kr_shape_equal(node->inputs[0]->shape, node->outputs->shape);
}

/* Fused attention writes its result over its queries if the two have one shape. With as many heads
 * as tokens that holds even when one is transposed, and queries are lost before they are read. */
static kr_value *keep_transpose_out_of_attention(kr_builder *b, const kr_node *node)
{
    bool is_at_risk = node->op == KR_OP_TRANSPOSE
                          ? swaps_equal_axes(node, b) && feeds(node, KR_OP_MATMUL)
                          : has_user(b, node, swaps_equal_axes);
    return is_at_risk ? barrier_after(b, node) : NULL;
}

static bool is_softmax(const kr_node *user, void *builder)
{
    (void)builder;
    return user->op == KR_OP_SOFTMAX;
}

/* The plugin dies while compiling if the last product of an attention gives the scores of another.
 */
static kr_value *keep_attentions_apart(kr_builder *b, const kr_node *product)
{
    return kr_producer_if(product->inputs[0], KR_OP_SOFTMAX) && has_in_chain(b, product, is_softmax)
               ? barrier_after(b, product)
               : NULL;
}

static bool is_product(const kr_node *user, void *builder)
{
    (void)builder;
    return user->op == KR_OP_MATMUL;
}

/* It fails to compile an attention whose scores are a vector, or a matrix of one row. */
static kr_value *keep_lone_row_out_of_attention(kr_builder *b, const kr_node *softmax)
{
    const kr_value *y = softmax->outputs;
    bool is_at_risk = (kr_rank(y) == 1 || (kr_rank(y) == 2 && kr_size(y, 0) == 1)) &&
                      kr_leads_to(y, (kr_search){is_product, KR_MOVES_DATA, 4, b});
    return is_at_risk ? barrier_before(b, softmax) : NULL;
}

/* ---- Windows ---- */

/* A product of two tensors may be part of a swish. */
static bool is_not_monotonic(const kr_node *user, void *builder)
{
    double slope;
    switch (user->op) {
    case KR_OP_ABS:
    case KR_OP_SQRT:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH: return true;
    case KR_OP_PRELU: return kr_splat_of(builder, user->inputs[1], &slope) && slope < 0;
    case KR_OP_MUL: return !kr_constant_of(user->inputs[0]) && !kr_constant_of(user->inputs[1]);
    default: return false;
    }
}

/* The plugin moves an activation from after a MaxPool into the convolution before it. That changes
 * which element is the greatest, unless the activation is monotonic. */
static kr_value *keep_activation_after_pool(kr_builder *b, const kr_node *pool)
{
    return has_user(b, pool, is_not_monotonic) ? barrier_after(b, pool) : NULL;
}

/* Whether a window would hold only padding, were a Pad before the node merged into it. */
static bool has_wide_pad(kr_builder *b, const kr_node *node)
{
    const kr_node *pad = kr_producer_if(node->inputs[0], KR_OP_PAD);
    const kr_window *w = &node->attrs.window;
    for (int i = 0; pad && i < kr_rank(pad->outputs) - 2; i++) {
        kr_dim totals[] = {kr_dim_add(b->dims, pad->attrs.pad.before.dims[i + 2], w->before[i]),
                           kr_dim_add(b->dims, pad->attrs.pad.after.dims[i + 2], w->after[i])};
        for (int side = 0; side < 2; side++)
            if (kr_is_static(totals[side]) && totals[side] >= kr_window_span(b->ctx, w, i))
                return true;
    }
    return false;
}

/* OpenVINO merges a Pad into the convolution after it. If a window then holds only padding, the
 * kernel may give wrong values or crash. */
static kr_value *keep_wide_pad_out_of_conv(kr_builder *b, const kr_node *conv)
{
    return has_wide_pad(b, conv) ? barrier_before(b, conv) : NULL;
}

/* It merges one into an AvgPool too, whose kernel may then give wrong values. */
static kr_value *keep_wide_pad_out_of_pool(kr_builder *b, const kr_node *pool)
{
    return has_wide_pad(b, pool) ? barrier_before(b, pool) : NULL;
}

/* Slices of one tensor may become one Split. */
static bool comes_from_split(const kr_value *x, int *budget)
{
    const kr_node *maker = x->node;
    int slices = 0;
    if (maker->op == KR_OP_SLICE)
        KR_FOR_USES (use, maker->inputs[0])
            slices += use->user->op == KR_OP_SLICE;
    if (slices > 1 || maker->output_count > 1)
        return true;
    for (int i = 0; kr_op_is(maker->op, KR_ELEMENTWISE) && i < maker->input_count; i++)
        if (--*budget > 0 && comes_from_split(maker->inputs[i], budget))
            return true;
    return false;
}

/* It moves the stride of a 1x1 convolution back through elementwise layers, and fails to compile if
 * that ends at a layer with several outputs. */
static kr_value *keep_stride_after_split(kr_builder *b, const kr_node *conv)
{
    const kr_window *w = &conv->attrs.window;
    bool is_pointwise = conv->attrs.conv.groups == 1, has_stride = false;
    for (int i = 0; i < kr_rank(conv->outputs) - 2; i++) {
        is_pointwise &= w->size[i] == 1;
        has_stride |= w->stride[i] > 1;
    }
    return is_pointwise && has_stride && comes_from_split(conv->inputs[0], &(int){64})
               ? barrier_before(b, conv)
               : NULL;
}

static bool scales_by_constant(const kr_node *user, void *builder)
{
    (void)builder;
    return (user->op == KR_OP_MUL || user->op == KR_OP_DIV) && kr_constant_of(user->inputs[1]);
}

/* It folds a factor after a grouped convolution into the filter, ahead of the Reshape that groups
 * it. A computed filter may have any shape there. */
static kr_value *keep_factor_out_of_computed_filter(kr_builder *b, const kr_node *conv)
{
    bool is_at_risk = conv->attrs.conv.groups > 1 && !kr_constant_of(conv->inputs[1]) &&
                      has_in_chain(b, conv, scales_by_constant);
    return is_at_risk ? barrier_after(b, conv) : NULL;
}

/* It merges a Pad into a transposed convolution by subtracting the amounts from that one's padding,
 * which is right only for a stride of 1. */
static kr_value *keep_pad_out_of_transposed_conv(kr_builder *b, const kr_node *conv)
{
    return kr_producer_if(conv->inputs[0], KR_OP_PAD) ? barrier_before(b, conv) : NULL;
}

/* It folds a constant factor into the next convolution's filter whenever their shapes broadcast,
 * even if the factor varies over the batch or the image. */
static kr_value *keep_factor_out_of_filter(kr_builder *b, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const kr_constant *factor = kr_constant_of(node->inputs[i]);
        if (factor && !kr_shape_is_all(kr_shape_without(factor->shape, KR_AXIS(1)), 1) &&
            (feeds(node, KR_OP_CONV) || feeds(node, KR_OP_CONV_TRANSPOSE)))
            return barrier_after(b, node);
    }
    return NULL;
}

static bool may_broadcast_sum(const kr_node *user, void *builder)
{
    (void)builder;
    if (user->op != KR_OP_ADD && user->op != KR_OP_SUB)
        return false;
    for (int i = 0; i < 2; i++) {
        const kr_constant *term = kr_constant_of(user->inputs[i]);
        if (term && kr_shape_is_all(kr_shape_without(term->shape, KR_AXIS(1)), 1))
            return false; /* a bias */
    }
    kr_shape left = user->inputs[0]->shape, right = user->inputs[1]->shape;
    return !kr_shape_equal(left, right) && !(kr_shape_is_static(left) && kr_shape_is_static(right));
}

/* It lets a convolution accumulate into the tensor that is added to it. If one of the two turns out
 * to be broadcast while running, it reads and writes beyond that tensor. A float convolution with
 * an activation is left alone, so a PRelu of slope 1, which costs nothing, will do for a barrier.
 */
static kr_value *keep_broadcast_sum_out_of_conv(kr_builder *b, const kr_node *conv)
{
    if (!has_in_chain(b, conv, may_broadcast_sum))
        return NULL;
    if (kr_producer_if(conv->inputs[0], KR_OP_DEQUANTIZE))
        return barrier_after(b, conv);
    if (conv->activation || conv->outputs->use_count > 1 || feeds(conv, KR_OP_PRELU))
        return NULL;
    kr_value *one = kr_with_rank(b, kr_scalar(b, KR_F32, 1), kr_rank(conv->outputs));
    return kr_build_apart(b, KR_OP_PRELU, KR_VALUES(kr_ov_duplicate(b, conv), one), NULL)->outputs;
}

/* The result of a dynamic transposed convolution loses track of its channels-last layout while it
 * has one channel and a width of 1, and a Slice then cuts the wrong axis. A barrier fixes the
 * layout. */
static kr_value *keep_transposed_conv_channels_first(kr_builder *b, const kr_node *conv)
{
    const kr_value *y = conv->outputs;
    bool is_at_risk = kr_rank(y) > 3 && !kr_shape_is_static(y->shape) && kr_size(y, 1) == 1 &&
                      !kr_dim_differ(b->dims, kr_size(y, -1), 1);
    return is_at_risk ? barrier_after(b, conv) : NULL;
}

/* ---- Elementwise ops and movements ---- */

/* OpenVINO replaces a formula by Gelu even if its numbers are a thousandth off. A true gelu has
 * been recognised by now, so the 1 + tanh(...) or 1 + erf(...) of any other is broken up. */
static kr_value *hide_near_gelu(kr_builder *b, const kr_node *gate)
{
    const kr_node *sum = gate->outputs->use_count == 1 ? gate->outputs->uses->user : NULL;
    double addend;
    bool is_like_gelu = sum && sum->op == KR_OP_ADD && kr_splat_of(b, sum->inputs[1], &addend) &&
                        fabs(addend - 1) < 0.01;
    return is_like_gelu ? barrier_after(b, gate) : NULL;
}

static bool is_elementwise(const kr_node *user, void *builder)
{
    (void)builder;
    return kr_op_is(user->op, KR_ELEMENTWISE);
}

/* It moves an elementwise layer from after a Reshape to before it, where there may be more dynamic
 * axes than the elementwise kernel gets right. */
static kr_value *keep_elementwise_after_reshape(kr_builder *b, const kr_node *reshape)
{
    kr_shape from = reshape->inputs[0]->shape;
    bool is_at_risk = from.rank > KR_OV_ELEMENTWISE_RANK && !kr_shape_is_static(from) &&
                      has_user(b, reshape, is_elementwise);
    return is_at_risk ? barrier_after(b, reshape) : NULL;
}

/* A tensor of one channel is laid out alike with the channels first or last, so the plugin may run
 * a dynamic Tile as channels-last, and then copies the wrong elements. A barrier fixes the layout.
 */
static kr_value *keep_tile_channels_first(kr_builder *b, const kr_node *tile)
{
    const kr_value *x = tile->inputs[0];
    bool is_at_risk = kr_rank(x) > 3 && !kr_shape_is_static(tile->outputs->shape) &&
                      !kr_dim_differ(b->dims, kr_size(x, 1), 1);
    return is_at_risk ? barrier_before(b, tile) : NULL;
}

static bool gathers_elements(const kr_node *user, void *builder)
{
    return user->op == KR_OP_COMPOSITE &&
           user->attrs.composite.kind == KR_COMPOSITE_GATHER_ELEMENTS &&
           kr_integer_bounds(builder, user->inputs[1]).low < 0;
}

/* It drops a Slice from the start of a GatherElements' data, which moves what negative indices
 * count back from. */
static kr_value *keep_slice_before_gather(kr_builder *b, const kr_node *slice)
{
    return kr_is_float(slice->outputs->dtype) && has_user(b, slice, gathers_elements)
               ? barrier_after(b, slice)
               : NULL;
}

static bool is_concat(const kr_node *user, void *builder)
{
    (void)builder;
    return user->op == KR_OP_CONCAT;
}

/* A Concat that is part of another lives in that one's memory, and an elementwise layer that reads
 * it last overwrites it there. */
static kr_value *keep_shared_concat_apart(kr_builder *b, const kr_node *concat)
{
    bool is_at_risk = has_user(b, concat, is_concat) && has_user(b, concat, is_elementwise);
    return is_at_risk ? barrier_after(b, concat) : NULL;
}

static bool slides_window(const kr_node *user, void *builder)
{
    (void)builder;
    return kr_ops[user->op].family == &kr_family_pool || user->op == KR_OP_CONV ||
           user->op == KR_OP_CONV_TRANSPOSE || user->op == KR_OP_RESIZE;
}

/* It merges a Transpose, a Reshape that splits an axis, and the change of layout for the next
 * layer. A new unit axis is taken for part of the wrong neighbour. */
static kr_value *keep_unit_axis_after_transpose(kr_builder *b, const kr_node *reshape)
{
    const kr_value *x = reshape->inputs[0], *y = reshape->outputs;
    bool is_at_risk = kr_producer_if(x, KR_OP_TRANSPOSE) && kr_rank(y) == kr_rank(x) + 1 &&
                      kr_size(y, 1) == 1 && has_in_chain(b, reshape, slides_window);
    return is_at_risk ? barrier_before(b, reshape) : NULL;
}

/* ---- Quantization ---- */

/* Whether an error in the last bits of the operands stays about as small in the result. */
static bool is_smooth(kr_builder *b, const kr_node *node)
{
    enum { MAX_FACTOR = 1 << 16 }; /* a greater one makes a mask */
    const kr_value *last = node->inputs[node->input_count - 1];
    switch (node->op) {
    case KR_OP_MUL:
        return !kr_constant_of(last) || kr_magnitude(kr_real_bounds(b, last)) < MAX_FACTOR;
    case KR_OP_DIV: return kr_constant_of(last) != NULL;
    case KR_OP_BARRIER:
    case KR_OP_ABS:
    case KR_OP_NEG:
    case KR_OP_EXP:
    case KR_OP_TANH:
    case KR_OP_SIGMOID:
    case KR_OP_ERF:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH:
    case KR_OP_ELU:
    case KR_OP_CLAMP:
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_PRELU:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_SOFTMAX:
    case KR_OP_MATMUL:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
    case KR_OP_RESIZE: return true;
    default: return kr_is_layer(node) || kr_op_is(node->op, KR_MOVES_DATA);
    }
}

/* Whether every use ends in another rounding or a norm, by way of smooth ops. */
static bool hides_last_bits(kr_builder *b, const kr_value *value, int *budget)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        double bound;
        bool seeks_infinity =
            user->op == KR_OP_NOT_EQUAL && kr_splat_of(b, user->inputs[1], &bound) && isinf(bound);
        if (user->op == KR_OP_QUANTIZE || user->op == KR_OP_NORMALIZE || user->op == KR_OP_BIND ||
            seeks_infinity)
            continue;
        if (--*budget < 0 || !is_smooth(b, user) || !hides_last_bits(b, user->outputs, budget))
            return false;
    }
    return true;
}

/* A dequantize of a quantize is written as one FakeQuantize, which lets the plugin fuse more. But
 * that computes step * scale + low, and gives 2e-7 for a zero. Where this could show, the two are
 * kept apart. */
static kr_value *keep_dequantized_zero_exact(kr_builder *b, const kr_node *dequantize)
{
    bool shows =
        kr_ov_quantize_before(dequantize) && !hides_last_bits(b, dequantize->outputs, &(int){256});
    return shows ? barrier_before(b, dequantize) : NULL;
}

/* In that form, the plugin moves a quantize and its dequantize from after a Concat to before it,
 * and a layer that reads them gets wrong values. */
static kr_value *keep_codes_after_concat(kr_builder *b, const kr_node *barrier)
{
    const kr_node *quantize = kr_producer_if(barrier->inputs[0], KR_OP_QUANTIZE);
    const kr_node *maker = quantize ? quantize->inputs[0]->node : NULL;
    if (maker && maker->op == KR_OP_CLAMP)
        maker = maker->inputs[0]->node;
    return maker && maker->op == KR_OP_CONCAT ? kr_barrier(b, barrier_before(b, quantize)) : NULL;
}

/* It moves a Clamp from after a dequantize to before it, and rounds the bounds inward to codes. A
 * bound that is a code but for rounding, as when 4-bit codes are kept in 8, then loses a step. */
static kr_value *keep_clamp_after_dequantize(kr_builder *b, const kr_node *clamp)
{
    const kr_node *dequantize = kr_producer_if(clamp->inputs[0], KR_OP_DEQUANTIZE);
    kr_encoding encoding = dequantize ? kr_encoding_of(dequantize) : (kr_encoding){0};
    for (int side = 0; side < 2 && encoding.scale != 0; side++) {
        double bound = side ? clamp->attrs.bounds.high : clamp->attrs.bounds.low;
        double steps = bound / encoding.scale, code = round(steps) + encoding.zero;
        bool is_inner =
            code > kr_dtype_lowest(encoding.dtype) && code < kr_dtype_highest(encoding.dtype);
        if (bound != 0 && is_inner && fabs(steps - round(steps)) < 1e-3)
            return barrier_before(b, clamp);
    }
    return NULL;
}

/* ---- Results ----
 *
 * A return has no value to replace. So these edit it, and return the last barrier that they add. */

static kr_value *barrier_before_result(kr_builder *b, int index)
{
    kr_value *barrier = kr_barrier(b, b->graph->result->inputs[index]);
    kr_node_set_input(b->module, b->graph->result, index, barrier);
    return barrier;
}

/* The value of which this may be only a view. */
static const kr_value *memory_of(const kr_value *x)
{
    while (x->node->op == KR_OP_CAST || x->node->op == KR_OP_BITCAST ||
           (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1))
        x = x->node->inputs[0];
    return x;
}

/* After a trip, the plugin copies a loop's results to its parameters one by one. A result that
 * shares the memory of another parameter, as when two values swap, may be overwritten by then. */
static kr_value *copy_swapped_loop_values(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; b->graph->owner && i < result->input_count; i++) {
        const kr_value *x = memory_of(result->inputs[i]);
        if (x->node->op == KR_OP_PARAMETER && x != b->graph->parameters.items[i])
            last = barrier_before_result(b, i);
    }
    return last;
}

/* An output that is a dynamic input under another name reads freed memory once the size changes. */
static kr_value *copy_dynamic_input_to_output(kr_builder *b, const kr_node *result)
{
    kr_table inputs = {0};
    kr_value *last = NULL;
    for (int i = 0; !b->graph->owner && i < b->graph->parameters.count; i++)
        kr_map_set(b->arena, &inputs, b->module->input_names.items[i],
                   b->graph->parameters.items[i]);
    for (int i = 0; !b->graph->owner && i < result->input_count; i++) {
        const kr_value *y = result->inputs[i];
        if (y->node->op == KR_OP_PARAMETER && !kr_shape_is_static(y->shape) &&
            kr_map_get(&inputs, b->module->output_names.items[i]) != y)
            last = barrier_before_result(b, i);
    }
    return last;
}

/* A variable that is assigned an input shares the app's memory, so the next input overwrites it. */
static kr_value *copy_input_to_state(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; !b->graph->owner && i < result->input_count; i++)
        if (kr_is_required_state(b->module, true, i) &&
            memory_of(result->inputs[i])->node->op == KR_OP_PARAMETER)
            last = barrier_before_result(b, i);
    return last;
}

/* The plugin fails to load a variable whose first value is computed, if a Concat reads it. */
static kr_value *keep_state_from_concat(kr_builder *b, const kr_node *result)
{
    kr_value *last = NULL;
    for (int i = 0; !result->graph->owner && i < b->module->states.count; i++) {
        const kr_state *state = &b->module->states.items[i];
        kr_value *x = state->initial_output ? kr_state_input(b->module, state) : NULL;
        for (const kr_use *use = x ? x->uses : NULL, *next; use; use = next) {
            next = use->next;
            if (use->user->op == KR_OP_CONCAT)
                kr_node_set_input(b->module, use->user, kr_use_index(use), last = kr_barrier(b, x));
        }
    }
    return last;
}

/* The plugin resizes many tensors ahead of computing them, up to the next layer that reads a size.
 * It forgets that a branch's or a loop's result is computed by then, and may free that to enlarge a
 * later tensor in the same memory. The barrier of such a result is a layer that reads a size. */
static kr_value *keep_dynamic_results_alive(kr_builder *b, const kr_node *control)
{
    kr_value *last = NULL;
    for (int i = 0; i < control->output_count; i++) {
        kr_value *y = &control->outputs[i], *barrier = NULL;
        for (const kr_use *use = y->uses, *next; use && !kr_shape_is_static(y->shape); use = next) {
            next = use->next;
            if (kr_op_is(use->user->op, KR_PLUMBING) || use->user->op == KR_OP_BARRIER)
                continue;
            last = barrier = barrier ? barrier : kr_barrier(b, y);
            kr_node_set_input(b->module, use->user, kr_use_index(use), barrier);
        }
    }
    return last;
}

/* ---- The pass ---- */

static const kr_rule rules[] = {
    KR_RULE(KR_OP_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_NOT_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_LESS, isolate_integer_comparison),
    KR_RULE(KR_OP_LESS_EQUAL, isolate_integer_comparison),
    KR_RULE(KR_OP_SELECT, isolate_integer_select),
    KR_RULE(KR_OP_REDUCE_SUM, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_PROD, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_MIN, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_MAX, isolate_integer_reduction),
    KR_RULE(KR_OP_REDUCE_SUM, keep_sum_in_stages),
    KR_RULE(KR_OP_REDUCE_MEAN, keep_sum_in_stages),
    KR_RULE(KR_OP_REDUCE_SUM, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_REDUCE_MEAN, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_REDUCE_PROD, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_DENSE, keep_prelu_out_of_product),
    KR_RULE(KR_OP_MATMUL, keep_prelu_out_of_product),
    KR_RULE(KR_OP_DENSE, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_MATMUL, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_TRANSPOSE, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_MATMUL, keep_attentions_apart),
    KR_RULE(KR_OP_SOFTMAX, keep_lone_row_out_of_attention),
    KR_RULE(KR_OP_MAX_POOL, keep_activation_after_pool),
    KR_RULE(KR_OP_CONV, keep_wide_pad_out_of_conv),
    KR_RULE(KR_OP_AVERAGE_POOL, keep_wide_pad_out_of_pool),
    KR_RULE(KR_OP_CONV, keep_stride_after_split),
    KR_RULE(KR_OP_CONV, keep_factor_out_of_computed_filter),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_factor_out_of_computed_filter),
    KR_RULE(KR_OP_CONV, keep_broadcast_sum_out_of_conv),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_pad_out_of_transposed_conv),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_transposed_conv_channels_first),
    KR_RULE(KR_OP_MUL, keep_factor_out_of_filter),
    KR_RULE(KR_OP_DIV, keep_factor_out_of_filter),
    KR_RULE(KR_OP_TANH, hide_near_gelu),
    KR_RULE(KR_OP_ERF, hide_near_gelu),
    KR_RULE(KR_OP_RESHAPE, keep_elementwise_after_reshape),
    KR_RULE(KR_OP_RESHAPE, keep_unit_axis_after_transpose),
    KR_RULE(KR_OP_SLICE, keep_slice_before_gather),
    KR_RULE(KR_OP_CONCAT, keep_shared_concat_apart),
    KR_RULE(KR_OP_TILE, keep_tile_channels_first),
    KR_RULE(KR_OP_DEQUANTIZE, keep_dequantized_zero_exact),
    KR_RULE(KR_OP_BARRIER, keep_codes_after_concat),
    KR_RULE(KR_OP_CLAMP, keep_clamp_after_dequantize),
    KR_RULE(KR_OP_IF, keep_dynamic_results_alive),
    KR_RULE(KR_OP_WHILE, keep_dynamic_results_alive),
    KR_RULE(KR_OP_RETURN, copy_swapped_loop_values),
    KR_RULE(KR_OP_RETURN, copy_dynamic_input_to_output),
    KR_RULE(KR_OP_RETURN, copy_input_to_state),
    KR_RULE(KR_OP_RETURN, keep_state_from_concat),
    {0},
};

/* The rewriter offers no return to the rules, so those of loops and of the model are offered here.
 */
static kr_value *separate(kr_builder *b, const kr_node *node, void *rule_set)
{
    b->reason = "keep OpenVINO from fusing layers wrongly";
    kr_value *replacement = kr_apply_rules(b, node, rule_set);
    if (node->op == KR_OP_WHILE) {
        kr_builder body = kr_region(b, node, KR_BODY);
        kr_apply_rules(&body, body.graph->result, rule_set);
    }
    return node->regions[0] ? NULL : replacement; /* their rules edit the graph themselves */
}

static void separate_layers(kr_compilation *c)
{
    kr_rule_set *rule_set = kr_rules_of_pass(c);
    kr_builder b = kr_builder_for(c->module);
    kr_rewrite(c, separate, rule_set);
    while (kr_apply_rules(&b, b.graph->result, rule_set)) {
    } /* it stops at the first that applies */
}

const kr_pass kr_ov_pass_barriers = {
    .name = "separate-layers",
    .summary = "puts barriers between the layers that the CPU plugin would fuse wrongly",
    .target = &kr_target_openvino,
    .phase = KR_BACK,
    .order =
        KR_ORDER({KR_BEFORE, &kr_pass_fuse_composites, "its rules do not look into composites"}),
    .run = separate_layers,
    .rules = KR_RULE_GROUPS({rules, KR_WORKAROUND}),
};
