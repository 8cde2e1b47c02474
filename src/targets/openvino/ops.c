/* Sources, reductions, products and movements as layers. */
#include <math.h>

#include "targets/openvino/emitter.h"

static const char *axis_text(kr_ov_emitter *e)
{
    return kr_format(e->arena, "axis=\"%d\"", e->node->attrs.axis);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* The node's operands, and then `last` unless that is 0. */
static kr_ov_ports operands_and(kr_ov_emitter *e, int last)
{
    int count = e->node->input_count, *ports = KR_NEW(e->arena, int, count + 1);
    for (int i = 0; i < count; i++)
        ports[i] = kr_ov_input(e, i);
    ports[count] = last;
    return (kr_ov_ports){count + (last != 0), ports};
}

/* ---- Sources ---- */

static int emit_dims(kr_ov_emitter *e)
{
    const kr_constant *elements = e->node->attrs.dims.elements;
    int list =
        kr_ov_sizes(e, kr_constant_ints(e->arena, elements), (int)kr_static_count(elements->shape));
    if (elements->shape.rank != 1)
        list = kr_ov_reshape(e, list, elements->shape);
    return kr_ov_convert(e, list, e->node->outputs->dtype);
}

static int emit_iota(kr_ov_emitter *e)
{
    int start = kr_ov_scalar(e, KR_I64, 0), step = kr_ov_scalar(e, KR_I64, 1);
    int stop = kr_ov_size_scalar(e, e->node->attrs.count);
    return kr_ov_finish(e, "Range-4", "output_type=\"i32\"", KR_OV_PORTS(start, stop, step));
}

static int emit_random(kr_ov_emitter *e)
{
    int shape = kr_ov_size_list(e, e->node->outputs->shape);
    int low = kr_ov_scalar(e, KR_F32, 0), high = kr_ov_scalar(e, KR_F32, 1);
    unsigned seed = (unsigned)e->node->attrs.random.seed;
    const char *data =
        kr_format(e->arena, "output_type=\"f32\" op_seed=\"%u\" global_seed=\"%u\"", seed, seed);
    return kr_ov_finish(e, "RandomUniform-8", data, KR_OV_PORTS(shape, low, high));
}

/* ---- Along axes ---- */

static int reduced(kr_ov_emitter *e, const char *type, int x)
{
    int axes = kr_ov_axes(e, e->node->attrs.axes);
    return kr_ov_add(e, type, "keep_dims=\"true\"", KR_OV_PORTS(x, axes), kr_ov_at(e, x)->dtype,
                     e->node->outputs->shape);
}

/* The plugin's search for an extreme starts from a finite number. */
static int with_infinity(kr_ov_emitter *e, int extreme, double identity)
{
    int x = kr_ov_input(e, 0), infinity = kr_ov_scalar(e, KR_F32, identity);
    int any = reduced(e, "ReduceLogicalOr-1", kr_ov_compare(e, "NotEqual-1", x, infinity));
    return kr_ov_select(e, any, extreme, infinity);
}

static int emit_reduce(kr_ov_emitter *e)
{
    static const char *const types[KR_OP_COUNT][2] = {
        [KR_OP_REDUCE_SUM] = {"ReduceSum-1"},
        [KR_OP_REDUCE_MEAN] = {"ReduceMean-1"},
        [KR_OP_REDUCE_PROD] = {"ReduceProd-1"},
        [KR_OP_REDUCE_MIN] = {"ReduceMin-1", "ReduceLogicalAnd-1"},
        [KR_OP_REDUCE_MAX] = {"ReduceMax-1", "ReduceLogicalOr-1"},
    };
    const kr_node *node = e->node;
    kr_dtype dtype = node->outputs->dtype;
    int x = kr_ov_input(e, 0);
    if (node->reason && kr_producer_if(node->inputs[0], node->op)) /* or it would join the stages */
        x = kr_ov_fence(e, x);
    int result = reduced(e, types[node->op][dtype == KR_BOOL], x);
    if (dtype == KR_F32 && (node->op == KR_OP_REDUCE_MIN || node->op == KR_OP_REDUCE_MAX))
        return with_infinity(e, result, node->op == KR_OP_REDUCE_MIN ? INFINITY : -INFINITY);
    /* The plugin would fuse integer arithmetic into it, and take the operands for floats. */
    return kr_dtype_in(dtype, KR_INTEGERS) ? kr_ov_fence(e, result) : result;
}

/* Returns the port of the values; that of the indices is the next. */
static int top_k(kr_ov_emitter *e, int axis, const char *mode)
{
    kr_shape shape = e->node->outputs->shape;
    const char *data = kr_format(
        e->arena,
        "axis=\"%d\" mode=\"%s\" sort=\"value\" index_element_type=\"i32\" stable=\"true\"", axis,
        mode);
    kr_ov_layer *layer = kr_ov_new_layer(e, "TopK-11", data,
                                         operands_and(e, kr_ov_size_scalar(e, shape.dims[axis])));
    int values = kr_ov_new_port(e, layer, e->node->inputs[0]->dtype, shape);
    kr_ov_new_port(e, layer, KR_I32, shape);
    return values;
}

static int emit_arg_reduce(kr_ov_emitter *e)
{
    return top_k(e, e->node->attrs.axis, e->node->op == KR_OP_ARG_MAX ? "max" : "min") + 1;
}

static int emit_top_k(kr_ov_emitter *e)
{
    int values = top_k(e, kr_rank(e->node->outputs) - 1, "max");
    e->ports[e->node->outputs[1].id] = values + 1;
    return values;
}

static int emit_cumsum(kr_ov_emitter *e)
{
    const kr_attrs *attrs = &e->node->attrs;
    const char *data = kr_format(e->arena, "exclusive=\"%s\" reverse=\"%s\"",
                                 truth(attrs->cumsum.exclusive), truth(attrs->cumsum.reverse));
    return kr_ov_finish(e, "CumSum-3", data,
                        operands_and(e, kr_ov_scalar(e, KR_I64, attrs->cumsum.axis)));
}

static int emit_softmax(kr_ov_emitter *e)
{
    return kr_ov_finish(e, e->node->op == KR_OP_SOFTMAX ? "SoftMax-8" : "LogSoftmax-5",
                        axis_text(e), operands_and(e, 0));
}

static int emit_normalize(kr_ov_emitter *e)
{
    const char *data =
        kr_format(e->arena, "eps=\"%s\" normalize_variance=\"true\" eps_mode=\"INSIDE_SQRT\"",
                  kr_ov_real_text(e, e->node->attrs.normalize.epsilon));
    return kr_ov_finish(e, "MVN-6", data,
                        operands_and(e, kr_ov_axes(e, e->node->attrs.normalize.axes)));
}

/* ---- Products ---- */

static int product(kr_ov_emitter *e, bool transpose_lhs, bool transpose_rhs)
{
    const char *data = kr_format(e->arena, "transpose_a=\"%s\" transpose_b=\"%s\"",
                                 truth(transpose_lhs), truth(transpose_rhs));
    int lhs = kr_ov_input(e, 0), rhs = kr_ov_input(e, 1);
    const kr_constant *weights = kr_constant_of(e->node->inputs[1]);
    kr_coded coded;
    if (!e->node->arithmetic && weights && kr_constant_coded(e->arena, weights, &coded))
        e->model->has_exact_codes |= coded.scales != NULL;
    return kr_ov_finish(e, "MatMul-1", data, KR_OV_PORTS(lhs, rhs));
}

static int emit_matmul(kr_ov_emitter *e)
{
    return product(e, e->node->attrs.matmul.transpose_lhs, e->node->attrs.matmul.transpose_rhs);
}

static int emit_dense(kr_ov_emitter *e)
{
    return kr_ov_add_bias(e, product(e, false, true), kr_rank(e->node->outputs) - 1);
}

/* ---- Rearranging ---- */

static int emit_reshape(kr_ov_emitter *e)
{
    int shuffled = kr_ov_try_depth_to_space(e);
    return shuffled ? shuffled : kr_ov_reshape(e, kr_ov_input(e, 0), e->node->outputs->shape);
}

static int transposed(kr_ov_emitter *e, int x, kr_perm perm)
{
    kr_shape order = {perm.rank};
    for (int axis = 0; axis < perm.rank; axis++)
        order.dims[axis] = perm.axes[axis];
    return kr_ov_finish(e, "Transpose-1", NULL, KR_OV_PORTS(x, kr_ov_size_list(e, order)));
}

static int emit_transpose(kr_ov_emitter *e)
{
    return transposed(e, kr_ov_input(e, 0), e->node->attrs.perm);
}

static int emit_broadcast(kr_ov_emitter *e)
{
    return kr_ov_finish(e, "Broadcast-3", "mode=\"numpy\"",
                        operands_and(e, kr_ov_size_list(e, e->node->outputs->shape)));
}

/* The plugin splits a static tile by axis itself. With a dynamic one it derails on three axes. */
static int emit_tile(kr_ov_emitter *e)
{
    kr_shape repeats = e->node->attrs.shape, shape = e->node->inputs[0]->shape;
    if (kr_shape_is_static(e->node->outputs->shape))
        return kr_ov_finish(e, "Tile-1", NULL, operands_and(e, kr_ov_size_list(e, repeats)));
    int x = kr_ov_input(e, 0);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (repeats.dims[axis] == 1)
            continue;
        kr_shape along = kr_shape_with(kr_shape_filled(shape.rank, 1), axis, repeats.dims[axis]);
        if (shape.rank > 3 && !kr_dim_differ(e->builder->dims, shape.dims[1], 1))
            x = kr_ov_fence(e, x); /* or it may take a lone channel to be last, and err */
        shape.dims[axis] = kr_size(e->node->outputs, axis);
        x = kr_ov_add(e, "Tile-1", NULL, KR_OV_PORTS(x, kr_ov_size_list(e, along)),
                      e->node->outputs->dtype, shape);
    }
    return x;
}

/* The lists have an entry for every axis, of which only `axes` count. */
static int sliced(kr_ov_emitter *e, int x, kr_axes axes, const kr_shape start_stop_step[3],
                  kr_shape shape)
{
    int inputs[5] = {x};
    for (int i = 0; i < 3; i++)
        inputs[i + 1] = kr_ov_size_list(e, kr_shape_without(start_stop_step[i], ~axes));
    inputs[4] = kr_ov_axes(e, axes);
    return kr_ov_add(e, "Slice-8", NULL, (kr_ov_ports){5, inputs}, kr_ov_at(e, x)->dtype, shape);
}

static int emit_slice(kr_ov_emitter *e)
{
    kr_dims *dims = e->builder->dims;
    kr_shape start = e->node->attrs.slice.start, step = e->node->attrs.slice.step;
    kr_shape size = e->node->outputs->shape, stop = size;
    kr_axes cut = 0;
    for (int axis = 0; axis < size.rank; axis++) {
        kr_dim whole = kr_size(e->node->inputs[0], axis);
        kr_dim end =
            kr_dim_add(dims, start.dims[axis], kr_dim_mul(dims, size.dims[axis], step.dims[axis]));
        stop.dims[axis] = end == whole && !kr_is_static(end) ? INT32_MAX : end;
        cut |= size.dims[axis] != whole ? KR_AXIS(axis) : 0;
    }
    return sliced(e, kr_ov_input(e, 0), cut, (kr_shape[]){start, stop, step}, size);
}

static int emit_reverse(kr_ov_emitter *e)
{
    kr_shape shape = e->node->outputs->shape, back = kr_shape_filled(shape.rank, -1);
    return sliced(e, kr_ov_input(e, 0), e->node->attrs.axes,
                  (kr_shape[]){back, kr_shape_filled(shape.rank, -INT32_MAX), back}, shape);
}

static int emit_concat(kr_ov_emitter *e)
{
    return kr_ov_finish(e, "Concat-1", axis_text(e), operands_and(e, 0));
}

static int emit_pad(kr_ov_emitter *e)
{
    static const char *const modes[] = {[KR_PAD_CONSTANT] = "pad_mode=\"constant\"",
                                        [KR_PAD_REFLECT] = "pad_mode=\"reflect\"",
                                        [KR_PAD_EDGE] = "pad_mode=\"edge\""};
    const kr_attrs *attrs = &e->node->attrs;
    int inputs[4] = {kr_ov_input(e, 0)}, count = 3;
    inputs[1] = kr_ov_size_list(e, attrs->pad.before);
    inputs[2] = kr_ov_size_list(e, attrs->pad.after);
    if (attrs->pad.mode == KR_PAD_CONSTANT)
        inputs[count++] = kr_ov_input(e, 1);
    return kr_ov_finish(e, "Pad-12", modes[attrs->pad.mode], (kr_ov_ports){count, inputs});
}

/* ---- Indexing ---- */

static int emit_gather(kr_ov_emitter *e)
{
    return kr_ov_finish(e, "Gather-8", "batch_dims=\"0\"",
                        operands_and(e, kr_ov_scalar(e, KR_I64, e->node->attrs.axis)));
}

static int emit_gather_nd(kr_ov_emitter *e)
{
    return kr_ov_finish(e, "GatherND-8", "batch_dims=\"0\"", operands_and(e, 0));
}

static int emit_scatter(kr_ov_emitter *e)
{
    static const char *const reductions[] = {[KR_SCATTER_ADD] = "reduction=\"sum\"",
                                             [KR_SCATTER_MUL] = "reduction=\"prod\"",
                                             [KR_SCATTER_MIN] = "reduction=\"min\"",
                                             [KR_SCATTER_MAX] = "reduction=\"max\""};
    const char *data = reductions[e->node->attrs.scatter];
    return kr_ov_finish(e, data ? "ScatterNDUpdate-15" : "ScatterNDUpdate-4", data,
                        operands_and(e, 0));
}

static int emit_nonzero(kr_ov_emitter *e)
{
    kr_perm swap = KR_PERM(1, 0);
    int columns = kr_ov_add(e, "NonZero-3", "output_type=\"i64\"", operands_and(e, 0), KR_I64,
                            kr_shape_permute(e->node->outputs->shape, swap));
    return transposed(e, columns, swap);
}

/* The layer lists a batch, a class and a box for each winner. */
static int emit_nms(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    kr_dim count = kr_size(node->inputs[1], 0), most = node->attrs.count;
    kr_dim rows = kr_dim_fresh(e->builder->dims, (kr_range){0, KR_MAX_SIZE});
    int boxes = kr_ov_reshape(e, kr_ov_input(e, 0), KR_SHAPE(1, count, 4));
    int scores = kr_ov_reshape(e, kr_ov_input(e, 1), KR_SHAPE(1, 1, count));
    int limit = kr_ov_size_scalar(e, most), overlap = kr_ov_input(e, 2);
    kr_ov_layer *layer = kr_ov_new_layer(
        e, "NonMaxSuppression-9",
        "box_encoding=\"corner\" sort_result_descending=\"false\" output_type=\"i32\"",
        KR_OV_PORTS(boxes, scores, limit, overlap, kr_ov_scalar(e, KR_F32, 0)));
    int winners = kr_ov_new_port(e, layer, KR_I32, KR_SHAPE(rows, 3));
    kr_ov_new_port(e, layer, KR_F32, KR_SHAPE(rows, 3));
    int kept = kr_ov_new_port(e, layer, KR_I32, KR_SHAPE(1));
    e->ports[node->outputs[1].id] = kr_ov_reshape(e, kept, KR_SCALAR);

    int column = kr_ov_scalar(e, KR_I64, 2), axis = kr_ov_scalar(e, KR_I64, 1);
    int indices = kr_ov_add(e, "Gather-8", "batch_dims=\"0\"", KR_OV_PORTS(winners, column, axis),
                            KR_I32, KR_SHAPE(rows));
    int none = kr_ov_size_list(e, KR_SHAPE(0)), spare = kr_ov_size_list(e, KR_SHAPE(most));
    indices = kr_ov_add(e, "Pad-12", "pad_mode=\"constant\"", KR_OV_PORTS(indices, none, spare),
                        KR_I32, KR_SHAPE(kr_dim_add(e->builder->dims, rows, most)));
    return sliced(e, indices, KR_AXIS(0), (kr_shape[]){KR_SHAPE(0), KR_SHAPE(most), KR_SHAPE(1)},
                  KR_SHAPE(most));
}

static kr_ov_translation *const translations[KR_OP_COUNT] = {
    [KR_OP_DIMS] = emit_dims,
    [KR_OP_IOTA] = emit_iota,
    [KR_OP_RANDOM_UNIFORM] = emit_random,
    [KR_OP_IF] = kr_ov_emit_if,
    [KR_OP_WHILE] = kr_ov_emit_while,
    [KR_OP_COMPOSITE] = kr_ov_emit_composite,
    [KR_OP_REDUCE_SUM] = emit_reduce,
    [KR_OP_REDUCE_MEAN] = emit_reduce,
    [KR_OP_REDUCE_PROD] = emit_reduce,
    [KR_OP_REDUCE_MIN] = emit_reduce,
    [KR_OP_REDUCE_MAX] = emit_reduce,
    [KR_OP_ARG_MIN] = emit_arg_reduce,
    [KR_OP_ARG_MAX] = emit_arg_reduce,
    [KR_OP_CUMSUM] = emit_cumsum,
    [KR_OP_SOFTMAX] = emit_softmax,
    [KR_OP_LOG_SOFTMAX] = emit_softmax,
    [KR_OP_NORMALIZE] = emit_normalize,
    [KR_OP_TOP_K] = emit_top_k,
    [KR_OP_MATMUL] = emit_matmul,
    [KR_OP_DENSE] = emit_dense,
    [KR_OP_CONV] = kr_ov_emit_conv,
    [KR_OP_CONV_TRANSPOSE] = kr_ov_emit_conv,
    [KR_OP_MAX_POOL] = kr_ov_emit_pool,
    [KR_OP_AVERAGE_POOL] = kr_ov_emit_pool,
    [KR_OP_RESIZE] = kr_ov_emit_resize,
    [KR_OP_RESHAPE] = emit_reshape,
    [KR_OP_TRANSPOSE] = emit_transpose,
    [KR_OP_BROADCAST] = emit_broadcast,
    [KR_OP_TILE] = emit_tile,
    [KR_OP_REVERSE] = emit_reverse,
    [KR_OP_SLICE] = emit_slice,
    [KR_OP_CONCAT] = emit_concat,
    [KR_OP_PAD] = emit_pad,
    [KR_OP_GATHER] = emit_gather,
    [KR_OP_GATHER_ND] = emit_gather_nd,
    [KR_OP_SCATTER_ND] = emit_scatter,
    [KR_OP_NMS] = emit_nms,
    [KR_OP_NONZERO] = emit_nonzero,
};

/* Given a statically empty tensor and computed sizes, the plugin's layers derail the whole run. */
static bool picks_from_nothing(const kr_node *node)
{
    return (node->op == KR_OP_SLICE || node->op == KR_OP_GATHER || node->op == KR_OP_RESHAPE) &&
           kr_shape_is_empty(node->inputs[0]->shape);
}

static int emit_nothing(kr_ov_emitter *e)
{
    int zero = kr_ov_scalar(e, e->node->outputs->dtype, 0);
    return kr_ov_finish(e, "Broadcast-3", "mode=\"numpy\"",
                        KR_OV_PORTS(zero, kr_ov_size_list(e, e->node->outputs->shape)));
}

int kr_ov_emit_node(kr_ov_emitter *e)
{
    kr_ov_translation *translate =
        picks_from_nothing(e->node) ? emit_nothing : translations[e->node->op];
    int result = translate ? translate(e) : kr_ov_emit_elementwise(e);
    if (kr_ov_needs_fence(e))
        result = kr_ov_fence(e, result);
    return e->node->activation ? kr_ov_clamp(e, result, *e->node->activation) : result;
}
