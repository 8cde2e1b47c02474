/* Most ops treat some axis as a mere list of separate problems, and the batch rides in that one. */
#include "passes/batch/batched.h"

/* The most runs for which an op without a rule is repeated. */
enum { MAX_REPEATS = 256 };

void kr_refuse_batch(kr_batch batch, const char *cause)
{
    kr_fail(batch.b->ctx, KR_UNSUPPORTED,
            "it cannot run on a batch, since %s\n"
            "cut the model before it with --output, or drop --batch",
            cause);
}

static bool slides_window(kr_op op)
{
    return op == KR_OP_CONV || op == KR_OP_CONV_TRANSPOSE || op == KR_OP_MAX_POOL ||
           op == KR_OP_AVERAGE_POOL;
}

/* How many leading operands can carry a batch through the op as it is. */
static int carriers(const kr_node *node)
{
    if (node->op == KR_OP_MATMUL)
        return 2;
    bool first = slides_window(node->op) || node->op == KR_OP_DENSE || node->op == KR_OP_TOP_K ||
                 node->op == KR_OP_BITCAST;
    return first ? 1 : kr_aligned_operands(node);
}

static void *field_of(kr_attrs *attrs, const kr_field *field)
{
    return (char *)attrs + field->offset;
}

/* The axes along which the op may mix or reorder elements, even if it keeps their number. */
static kr_axes worked_axes(const kr_node *node)
{
    int rank = kr_rank(node->outputs);
    if (slides_window(node->op) || node->op == KR_OP_BITCAST)
        return kr_axes_between(slides_window(node->op), rank);
    if (node->op == KR_OP_MATMUL || node->op == KR_OP_DENSE || node->op == KR_OP_TOP_K)
        return kr_axes_between(rank - 1 - (node->op == KR_OP_MATMUL), rank);
    kr_attrs attrs = node->attrs;
    for (const kr_field *field = kr_ops[node->op].family->fields; field && field->name; field++) {
        if (field->kind == KR_FIELD_AXIS)
            return KR_AXIS(*(int *)field_of(&attrs, field));
        if (field->kind == KR_FIELD_AXES)
            return *(kr_axes *)field_of(&attrs, field);
    }
    return 0;
}

bool kr_runs_along(const kr_node *node, int operand, int axis)
{
    if (node->op == KR_OP_MATMUL && operand == 0 && axis == kr_rank(node->outputs) - 2)
        return !node->attrs.matmul.transpose_lhs;
    return operand < carriers(node) && !kr_has_axis(worked_axes(node), axis);
}

/* Whether an operand that the runs share needs no copy for each, if its axis has size 1. */
static bool broadcasts(const kr_node *node)
{
    return node->op != KR_OP_CONCAT;
}

static kr_axes free_axes(const kr_node *node, const kr_batched *x)
{
    kr_shape result = node->outputs->shape;
    kr_axes axes = kr_axes_between(0, result.rank) & ~worked_axes(node);
    for (int i = 0; i < carriers(node); i++)
        for (int axis = 0; axis < result.rank; axis++)
            if (x[i].sample.dims[axis] !=
                (kr_is_shared(x[i]) && broadcasts(node) ? 1 : result.dims[axis]))
                axes &= ~KR_AXIS(axis);
    if (node->op == KR_OP_MATMUL && kr_is_shared(x[1]) && !node->attrs.matmul.transpose_lhs)
        axes |= KR_AXIS(result.rank - 2);
    return axes;
}

/* A free axis that the main operand reaches without moving its elements; or KR_SHARED. */
static int choose_axis(kr_batch batch, const kr_node *node, const kr_batched *x)
{
    if (slides_window(node->op))
        return 0;
    kr_batched chief = x[0];
    for (int i = carriers(node) - 1; i >= 0; i--)
        if (!kr_is_shared(x[i]) &&
            (kr_is_shared(chief) || kr_shape_equal(x[i].sample, node->outputs->shape)))
            chief = x[i];
    if (kr_is_shared(chief))
        return KR_SHARED;
    kr_axes axes = free_axes(node, x);
    return kr_has_axis(axes, chief.axis) ? chief.axis
                                         : kr_matching_axis(batch, chief, chief.sample, axes);
}

/* For the ops whose attributes spell out the result's size. */
static kr_attrs with_size(const kr_node *node, kr_attrs attrs, int axis, kr_dim size)
{
    if (node->op == KR_OP_SLICE)
        attrs.slice.size.dims[axis] = size;
    if (node->op == KR_OP_BROADCAST)
        attrs.shape.dims[axis] = size;
    return attrs;
}

static void run_along(kr_batch batch, const kr_node *node, const kr_batched *x, int axis,
                      kr_batched *results)
{
    kr_builder *b = batch.b;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < carriers(node); i++)
        if (!kr_is_shared(x[i]) || !broadcasts(node))
            inputs.items[i] = kr_batch_along(batch, x[i], axis);
    kr_dim size = kr_dim_mul(b->dims, batch.count, kr_size(node->outputs, axis));
    kr_attrs attrs = with_size(node, node->attrs, axis, size);
    kr_values outputs = kr_build_all(b, node->op, inputs, &attrs);
    for (int i = 0; i < outputs.count; i++)
        results[i] = (kr_batched){outputs.items[i], node->outputs[i].shape, axis};
}

/* The attributes for operands with a new first axis, which the op leaves alone. */
static kr_attrs with_leading_axis(kr_batch batch, const kr_node *node)
{
    const kr_field *fields = kr_ops[node->op].family->fields;
    int rank = kr_rank(node->inputs[0]);
    kr_attrs attrs = node->attrs;
    for (const kr_field *field = fields; field && field->name; field++) {
        kr_shape *list = field_of(&attrs, field);
        bool multiplies =
            node->op == KR_OP_TILE || (node->op == KR_OP_SLICE && list == &attrs.slice.step);
        if (field->kind == KR_FIELD_SHAPE)
            *list = kr_shape_insert(batch.b->ctx, *list, rank, multiplies);
    }
    kr_attrs_permute(fields, &attrs, kr_perm_move(rank + 1, rank, 0));
    return with_size(node, attrs, 0, batch.count);
}

static void run_apart(kr_batch batch, const kr_node *node, const kr_batched *x, kr_batched *results)
{
    kr_builder *b = batch.b;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < carriers(node); i++)
        inputs.items[i] = kr_is_shared(x[i]) && broadcasts(node) ? kr_unsqueeze(b, x[i].value, 0)
                                                                 : kr_batch_apart(batch, x[i]);
    kr_attrs attrs = with_leading_axis(batch, node);
    kr_values outputs = kr_build_all(b, node->op, inputs, &attrs);
    for (int i = 0; i < outputs.count; i++)
        results[i] = kr_batch_joined(batch, outputs.items[i]);
}

/* The last resort, as for a convolution whose filter is computed from the sample. */
static void run_each(kr_batch batch, const kr_node *node, const kr_batched *x, kr_batched *results)
{
    kr_builder *b = batch.b;
    if (!kr_is_static(batch.count) || batch.count > MAX_REPEATS)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it has to be repeated for each sample of a batch\n"
                "give --batch a number, up to %d",
                MAX_REPEATS);
    int count = (int)batch.count;
    kr_value **parts = KR_NEW(b->arena, kr_value *, batch.count * node->output_count);
    for (int run = 0; run < count; run++) {
        kr_values inputs = kr_copy_inputs(b->arena, node);
        for (int i = 0; i < inputs.count; i++)
            if (!kr_is_shared(x[i]))
                inputs.items[i] = kr_reshape(
                    b, kr_slice_axis(b, kr_batch_apart(batch, x[i]), 0, run, 1, 1), x[i].sample);
        kr_values outputs = kr_build_all(b, node->op, inputs, &node->attrs);
        for (int i = 0; i < outputs.count; i++)
            parts[i * count + run] = kr_unsqueeze(b, outputs.items[i], 0);
    }
    for (int i = 0; i < node->output_count; i++, parts += count)
        results[i] = kr_batch_joined(batch, kr_concat(b, (kr_values){count, parts}, 0));
}

static void run_plain(kr_batch batch, const kr_node *node, const kr_batched *x, kr_batched *results)
{
    for (int i = carriers(node); i < node->input_count; i++) {
        if (!kr_is_shared(x[i])) {
            run_each(batch, node, x, results);
            return;
        }
    }
    int axis = choose_axis(batch, node, x);
    if (axis < 0)
        run_apart(batch, node, x, results);
    else
        run_along(batch, node, x, axis, results);
}

static kr_batched reshape(kr_batch batch, kr_batched x, kr_shape sample)
{
    kr_builder *b = batch.b;
    int axis = kr_matching_axis(batch, x, sample, kr_axes_between(0, sample.rank));
    if (axis < 0) {
        axis = 0;
        x.value = kr_batch_along(batch, x, 0);
    }
    kr_shape shape = sample.rank ? sample : KR_SHAPE(1);
    shape.dims[axis] = kr_dim_mul(b->dims, batch.count, shape.dims[axis]);
    return (kr_batched){kr_reshape(b, x.value, shape), sample, axis};
}

static kr_batched transpose(kr_builder *b, kr_batched x, kr_perm perm)
{
    return (kr_batched){kr_transpose(b, x.value, perm), kr_shape_permute(x.sample, perm),
                        kr_perm_invert(perm).axes[x.axis]};
}

static kr_batched draw(kr_batch batch, const kr_node *node)
{
    kr_shape shape = KR_SHAPE(batch.count, node->attrs.random.count);
    return kr_batch_joined(batch, kr_random(batch.b, node->op, shape, node->attrs.random.seed));
}

void kr_batch_node(kr_batch batch, const kr_node *node, const kr_batched *x, kr_batched *results)
{
    switch (node->op) {
    case KR_OP_RESHAPE: *results = reshape(batch, *x, node->attrs.shape); break;
    case KR_OP_TRANSPOSE: *results = transpose(batch.b, *x, node->attrs.perm); break;
    case KR_OP_GATHER: *results = kr_batch_gather(batch, node, x); break;
    case KR_OP_GATHER_ND: *results = kr_batch_gather_nd(batch, x); break;
    case KR_OP_SCATTER_ND: *results = kr_batch_scatter_nd(batch, node, x); break;
    case KR_OP_RANDOM_UNIFORM:
    case KR_OP_RANDOM_NORMAL: *results = draw(batch, node); break;
    case KR_OP_BIND:
    case KR_OP_NONZERO:
        kr_refuse_batch(batch, "a size or a position in it depends on each sample's values");
    default: run_plain(batch, node, x, results);
    }
}
