/* Sources, reductions, products and movements as layers. */
#include "targets/openvino/translate/translate.h"

/* The node's layer, which takes one more input after its operands. */
static kr_out_tensor *finish_with(kr_emitter *e, const char *layer, kr_out_tensor *last)
{
    kr_out_tensors inputs = kr_operands(e);
    KR_PUSH(e->arena, inputs, last);
    return kr_ov_finish(e, layer, inputs);
}

/* All of x, by a layer that the CPU plugin keeps and that reads a size, if x has a dynamic one. */
static kr_out_tensor *slice_whole(kr_emitter *e, kr_out_tensor *x)
{
    kr_out_tensor *starts = kr_emit_size_list(e, kr_shape_filled(x->shape.rank, 0));
    kr_out_tensor *steps = kr_emit_size_list(e, kr_shape_filled(x->shape.rank, 1));
    return kr_ov_finish(e, "Slice-8", KR_TENSORS(x, starts, kr_ov_shape_of(e, x), steps));
}

/* OpenVINO has no layer for this. But a running sum along an axis of one element changes nothing,
 * and the CPU plugin neither removes a CumSum nor fuses it with other layers. The GPU and NPU
 * plugins have it only for a few types and axes, so the tensor is made one row of such a type. */
static kr_out_tensor *translate_barrier(kr_emitter *e, const kr_node *node)
{
    const kr_value *y = node->outputs;
    kr_out_tensor *x = kr_operand(e, 0);
    if (node->inputs[0]->node->regions[0] && !kr_shape_is_static(y->shape))
        return slice_whole(e, x);
    kr_out_tensor *row =
        kr_ov_reshape(e, x, KR_SHAPE(1, kr_shape_count(e->builder->dims, y->shape)));
    kr_dtype summed = kr_is_float(y->dtype) ? KR_F32 : KR_I32;
    row = summed == y->dtype ? row : kr_ov_convert(e, row, summed);
    row = kr_ov_apply(e, "CumSum-3 exclusive=false reverse=false",
                      KR_TENSORS(row, kr_emit_scalar(e, KR_I64, 0)));
    row = summed == y->dtype ? row : kr_ov_convert(e, row, y->dtype);
    kr_out_tensor *sizes =
        kr_shape_is_static(y->shape) ? kr_emit_size_list(e, y->shape) : kr_ov_shape_of(e, x);
    return kr_ov_finish(e, "Reshape-1 special_zero=false", KR_TENSORS(row, sizes));
}

/* ---- Sources ---- */

static kr_out_tensor *translate_dims(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *sizes = kr_translate_dims(e, node);
    return node->outputs->dtype == KR_I64 ? sizes : kr_ov_convert(e, sizes, node->outputs->dtype);
}

static kr_out_tensor *translate_iota(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *start = kr_emit_scalar(e, KR_I64, 0), *step = kr_emit_scalar(e, KR_I64, 1);
    kr_out_tensor *stop = kr_emit_sizes(e, KR_SCALAR, &node->attrs.count);
    return kr_ov_finish(e, "Range-4 output_type=i32", KR_TENSORS(start, stop, step));
}

/* OpenVINO (seen in 2026.5) merges equal layers that read one tensor, even random ones. So each
 * gets a size of its own: a new constant, or the maximum with a negative number that no other has.
 */
static kr_out_tensor *translate_random(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *shape = kr_emit_size(e, node->attrs.random.count);
    shape = shape->data ? kr_emit_constant(e, shape->data)
                        : kr_ov_binary(e, "Maximum-1", shape, kr_emit_scalar(e, KR_I64, -node->id));
    kr_out_tensor *low = kr_emit_scalar(e, KR_F32, 0), *high = kr_emit_scalar(e, KR_F32, 1);
    unsigned seed = (unsigned)node->attrs.random.seed;
    const char *layer = kr_format(
        e->arena, "RandomUniform-8 output_type=f32 op_seed=%u global_seed=%u", seed, seed);
    return kr_ov_finish(e, layer, KR_TENSORS(shape, low, high));
}

/* ---- Along axes ---- */

static kr_out_tensor *translate_along_axis(kr_emitter *e, const kr_node *node)
{
    return kr_ov_finish(e, kr_format(e->arena, "%s axis=%d", e->row->type, node->attrs.axis),
                        kr_operands(e));
}

/* The CPU plugin (seen in 2026.5) turns version 8 into version 1, and drops the mark. */
static kr_out_tensor *translate_softmax(kr_emitter *e, const kr_node *node)
{
    const char *type = node->is_precise ? "SoftMax-1" : e->row->type;
    return kr_ov_finish(e, kr_format(e->arena, "%s axis=%d", type, node->attrs.axis),
                        kr_operands(e));
}

static kr_out_tensor *translate_reduce(kr_emitter *e, const kr_node *node)
{
    const char *type = e->row->type;
    if (node->outputs->dtype == KR_BOOL)
        type = node->op == KR_OP_REDUCE_MIN ? "ReduceLogicalAnd-1" : "ReduceLogicalOr-1";
    return finish_with(e, kr_format(e->arena, "%s keep_dims=true", type),
                       kr_emit_axes(e, node->attrs.axes));
}

static const char *top_k_layer(kr_emitter *e, int axis, const char *mode, bool is_stable)
{
    return kr_format(e->arena,
                     "TopK-11 axis=%d mode=%s sort=value index_element_type=i32 stable=%s", axis,
                     mode, is_stable ? "true" : "false");
}

static kr_out_tensor *translate_top_k(kr_emitter *e, const kr_node *node)
{
    bool is_stable = !node->attrs.top_k.ties_in_any_order;
    return finish_with(e, top_k_layer(e, kr_rank(node->outputs) - 1, "max", is_stable),
                       kr_emit_sizes(e, KR_SCALAR, &node->attrs.count));
}

static kr_out_tensor *translate_arg_reduce(kr_emitter *e, const kr_node *node)
{
    const char *mode = node->op == KR_OP_ARG_MAX ? "max" : "min";
    const char *layer = top_k_layer(e, node->attrs.axis, mode, true);
    kr_out_tensor *x = kr_operand(e, 0), *one = kr_emit_scalar(e, KR_I64, 1);
    kr_out_tensor *values = kr_ov_add(e, layer, KR_TENSORS(x, one), x->dtype, node->outputs->shape);
    return kr_add_result(e, values->producer, KR_I32, values->shape);
}

static kr_out_tensor *translate_cumsum(kr_emitter *e, const kr_node *node)
{
    const char *layer = kr_format(e->arena, "CumSum-3 exclusive=%s reverse=%s",
                                  kr_ov_truth(node->attrs.cumsum.exclusive),
                                  kr_ov_truth(node->attrs.cumsum.reverse));
    return finish_with(e, layer, kr_emit_scalar(e, KR_I64, node->attrs.cumsum.axis));
}

static kr_out_tensor *translate_normalize(kr_emitter *e, const kr_node *node)
{
    const char *layer =
        kr_format(e->arena, "MVN-6 eps=%.17g normalize_variance=true eps_mode=INSIDE_SQRT",
                  node->attrs.normalize.epsilon);
    return finish_with(e, layer, kr_emit_axes(e, node->attrs.normalize.axes));
}

/* ---- Products ---- */

static kr_out_tensor *translate_matmul(kr_emitter *e, const kr_node *node)
{
    const char *layer = kr_format(e->arena, "MatMul-1 transpose_a=%s transpose_b=%s",
                                  kr_ov_truth(node->attrs.matmul.transpose_lhs),
                                  kr_ov_truth(node->attrs.matmul.transpose_rhs));
    return kr_ov_finish(e, layer, kr_operands(e));
}

static kr_out_tensor *translate_dense(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = kr_operand(e, 0), *weights = kr_operand(e, 1);
    x = kr_ov_finish(e, "MatMul-1 transpose_a=false transpose_b=true", KR_TENSORS(x, weights));
    return kr_ov_add_bias(e, x, kr_rank(node->outputs) - 1);
}

/* ---- Rearranging ---- */

/* The builder writes every empty tensor with a computed size as a reshape of an empty constant. */
static kr_out_tensor *translate_reshape(kr_emitter *e, const kr_node *node)
{
    const kr_value *y = node->outputs;
    return kr_shape_is_empty(y->shape)
               ? kr_ov_broadcast(e, kr_emit_scalar(e, y->dtype, 0), y->shape)
               : kr_ov_reshape(e, kr_operand(e, 0), y->shape);
}

static kr_out_tensor *translate_transpose(kr_emitter *e, const kr_node *node)
{
    return kr_ov_transpose(e, kr_operand(e, 0), node->attrs.perm);
}

static bool has_difference(const kr_dims *dims, kr_shape sizes)
{
    bool found = false;
    for (int axis = 0; axis < sizes.rank; axis++) {
        const kr_expr *e =
            kr_is_static(sizes.dims[axis]) ? NULL : kr_dim_expr(dims, sizes.dims[axis]);
        for (int i = 0; e && e->kind == KR_EXPR_SUM && i < e->count; i++)
            found |= e->coefficients[i] < 0 || e->constant < 0;
    }
    return found;
}

/* OpenVINO (seen in 2026.5) refuses a size whose bounds, as it works them out, reach below 0. */
static kr_out_tensor *translate_repeat(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *sizes = kr_emit_size_list(e, node->attrs.shape);
    if (has_difference(e->builder->dims, node->attrs.shape))
        sizes = kr_ov_at_least_zero(e, sizes);
    kr_out_tensor *y = finish_with(e, e->row->type, sizes);
    return kr_ov_restate_sizes(e, y, kr_axes_between(0, y->shape.rank));
}

/* The node's result. The lists have an entry for every axis, of which only `axes` count. */
static kr_out_tensor *sliced(kr_emitter *e, kr_out_tensor *x, kr_axes axes,
                             const kr_shape start_stop_step[3])
{
    kr_out_tensor *lists[3];
    for (int i = 0; i < 3; i++)
        lists[i] = kr_emit_size_list(e, kr_shape_without(start_stop_step[i], ~axes));
    x = kr_ov_add(e, "Slice-8", KR_TENSORS(x, lists[0], lists[1], lists[2], kr_emit_axes(e, axes)),
                  x->dtype, e->node->outputs->shape);
    return kr_ov_restate_sizes(e, x, axes);
}

static kr_out_tensor *translate_slice(kr_emitter *e, const kr_node *node)
{
    kr_dims *dims = e->builder->dims;
    kr_shape start = node->attrs.slice.start, step = node->attrs.slice.step;
    kr_shape size = node->outputs->shape, stop = size;
    kr_axes cut = 0;
    for (int axis = 0; axis < size.rank; axis++) {
        kr_dim whole = kr_size(node->inputs[0], axis);
        kr_dim end =
            kr_dim_add(dims, start.dims[axis], kr_dim_mul(dims, size.dims[axis], step.dims[axis]));
        stop.dims[axis] = end == whole && !kr_is_static(end) ? INT32_MAX : end;
        cut |= size.dims[axis] != whole ? KR_AXIS(axis) : 0;
    }
    return sliced(e, kr_operand(e, 0), cut, (kr_shape[]){start, stop, step});
}

static kr_out_tensor *translate_reverse(kr_emitter *e, const kr_node *node)
{
    kr_shape back = kr_shape_filled(kr_rank(node->outputs), -1);
    return sliced(e, kr_operand(e, 0), node->attrs.axes,
                  (kr_shape[]){back, kr_shape_filled(back.rank, -INT32_MAX), back});
}

static kr_out_tensor *translate_pad(kr_emitter *e, const kr_node *node)
{
    static const char *const layers[] = {[KR_PAD_CONSTANT] = "Pad-12 pad_mode=constant",
                                         [KR_PAD_REFLECT] = "Pad-12 pad_mode=reflect",
                                         [KR_PAD_EDGE] = "Pad-12 pad_mode=edge"};
    kr_out_tensor *x = kr_operand(e, 0), *before = kr_emit_size_list(e, node->attrs.pad.before);
    kr_out_tensor *after = kr_emit_size_list(e, node->attrs.pad.after);
    x = kr_ov_finish(e, layers[node->attrs.pad.mode],
                     node->attrs.pad.mode == KR_PAD_CONSTANT
                         ? KR_TENSORS(x, before, after, kr_operand(e, 1))
                         : KR_TENSORS(x, before, after));
    return kr_ov_restate_sizes(e, x, kr_axes_between(0, x->shape.rank));
}

/* ---- Indexing ---- */

static kr_out_tensor *translate_gather(kr_emitter *e, const kr_node *node)
{
    return finish_with(e, "Gather-8 batch_dims=0", kr_emit_scalar(e, KR_I64, node->attrs.axis));
}

static kr_out_tensor *translate_scatter(kr_emitter *e, const kr_node *node)
{
    static const char *const layers[] = {[KR_SCATTER_REPLACE] = "ScatterNDUpdate-4",
                                         [KR_SCATTER_ADD] = "ScatterNDUpdate-15 reduction=sum",
                                         [KR_SCATTER_MUL] = "ScatterNDUpdate-15 reduction=prod",
                                         [KR_SCATTER_MIN] = "ScatterNDUpdate-15 reduction=min",
                                         [KR_SCATTER_MAX] = "ScatterNDUpdate-15 reduction=max"};
    return kr_ov_finish(e, layers[node->attrs.scatter], kr_operands(e));
}

static kr_out_tensor *translate_nonzero(kr_emitter *e, const kr_node *node)
{
    kr_perm swap = KR_PERM(1, 0);
    kr_out_tensor *columns = kr_ov_add(e, "NonZero-3 output_type=i64", kr_operands(e), KR_I64,
                                       kr_shape_permute(node->outputs->shape, swap));
    return kr_ov_transpose(e, columns, swap);
}

/* The layer lists a batch, a class and a box for each winner. */
static kr_out_tensor *translate_nms(kr_emitter *e, const kr_node *node)
{
    kr_dim count = kr_size(node->inputs[1], 0), most = node->attrs.count;
    kr_dim rows = kr_dim_fresh(e->builder->dims, (kr_range){0, KR_MAX_SIZE});
    kr_out_tensor *boxes = kr_ov_reshape(e, kr_operand(e, 0), KR_SHAPE(1, count, 4));
    kr_out_tensor *scores = kr_ov_reshape(e, kr_operand(e, 1), KR_SHAPE(1, 1, count));
    kr_out_tensor *limit = kr_emit_sizes(e, KR_SCALAR, &most), *overlap = kr_operand(e, 2);
    kr_out_op *layer = kr_ov_new_layer(
        e, "NonMaxSuppression-9 box_encoding=corner sort_result_descending=false output_type=i32",
        KR_TENSORS(boxes, scores, limit, overlap, kr_emit_scalar(e, KR_F32, 0)));
    kr_out_tensor *winners = kr_add_result(e, layer, KR_I32, KR_SHAPE(rows, 3));
    kr_add_result(e, layer, KR_F32, KR_SHAPE(rows, 3));
    kr_out_tensor *kept = kr_add_result(e, layer, KR_I32, KR_SHAPE(1));
    e->tensors[node->outputs[1].id] = kr_ov_reshape(e, kept, KR_SCALAR);

    kr_out_tensor *column = kr_emit_scalar(e, KR_I64, 2), *axis = kr_emit_scalar(e, KR_I64, 1);
    kr_out_tensor *indices = kr_ov_add(e, "Gather-8 batch_dims=0",
                                       KR_TENSORS(winners, column, axis), KR_I32, KR_SHAPE(rows));
    kr_out_tensor *none = kr_emit_size(e, 0), *spare = kr_emit_size(e, most);
    indices = kr_ov_add(e, "Pad-12 pad_mode=constant", KR_TENSORS(indices, none, spare), KR_I32,
                        KR_SHAPE(kr_dim_add(e->builder->dims, rows, most)));
    return sliced(e, indices, KR_AXIS(0), (kr_shape[]){KR_SHAPE(0), KR_SHAPE(most), KR_SHAPE(1)});
}

const kr_translation kr_ov_translations[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {.translate = translate_dims},
    [KR_OP_IOTA] = {.translate = translate_iota},
    [KR_OP_RANDOM_UNIFORM] = {.translate = translate_random},
    [KR_OP_IF] = {.translate = kr_ov_translate_if},
    [KR_OP_WHILE] = {.translate = kr_ov_translate_while},
    [KR_OP_COMPOSITE] = {.translate = kr_ov_translate_composite},
    [KR_OP_BARRIER] = {.translate = translate_barrier},
    [KR_OP_REDUCE_SUM] = {"ReduceSum-1", translate_reduce},
    [KR_OP_REDUCE_MEAN] = {"ReduceMean-1", translate_reduce},
    [KR_OP_REDUCE_PROD] = {"ReduceProd-1", translate_reduce},
    [KR_OP_REDUCE_MIN] = {"ReduceMin-1", translate_reduce},
    [KR_OP_REDUCE_MAX] = {"ReduceMax-1", translate_reduce},
    [KR_OP_ARG_MIN] = {.translate = translate_arg_reduce},
    [KR_OP_ARG_MAX] = {.translate = translate_arg_reduce},
    [KR_OP_CUMSUM] = {.translate = translate_cumsum},
    [KR_OP_SOFTMAX] = {"SoftMax-8", translate_softmax},
    [KR_OP_LOG_SOFTMAX] = {"LogSoftmax-5", translate_along_axis},
    [KR_OP_NORMALIZE] = {.translate = translate_normalize},
    [KR_OP_TOP_K] = {.translate = translate_top_k},
    [KR_OP_MATMUL] = {.translate = translate_matmul},
    [KR_OP_DENSE] = {.translate = translate_dense},
    [KR_OP_CONV] = {"Convolution-1", kr_ov_translate_conv},
    [KR_OP_CONV_TRANSPOSE] = {"ConvolutionBackpropData-1", kr_ov_translate_conv},
    [KR_OP_MAX_POOL] = {"MaxPool-1 rounding_type=floor", kr_ov_translate_pool},
    [KR_OP_AVERAGE_POOL] = {"AvgPool-1 rounding_type=floor exclude-pad=true", kr_ov_translate_pool},
    [KR_OP_RESIZE] = {.translate = kr_ov_translate_resize},
    [KR_OP_RESHAPE] = {.translate = translate_reshape},
    [KR_OP_TRANSPOSE] = {.translate = translate_transpose},
    [KR_OP_BROADCAST] = {"Broadcast-3 mode=numpy", translate_repeat},
    [KR_OP_TILE] = {"Tile-1", translate_repeat},
    [KR_OP_REVERSE] = {.translate = translate_reverse},
    [KR_OP_SLICE] = {.translate = translate_slice},
    [KR_OP_CONCAT] = {"Concat-1", translate_along_axis},
    [KR_OP_PAD] = {.translate = translate_pad},
    [KR_OP_GATHER] = {.translate = translate_gather},
    [KR_OP_GATHER_ND] = {"GatherND-8 batch_dims=0"},
    [KR_OP_SCATTER_ND] = {.translate = translate_scatter},
    [KR_OP_NMS] = {.translate = translate_nms},
    [KR_OP_NONZERO] = {.translate = translate_nonzero},
};
