#include "passes/empty_tensors.h"

#include "ir/label.h"
#include "ir/schedule.h"
#include "passes/legalize/lowering.h"
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"

/* ---- Sizes ---- */

/* Fills a size factor by factor, so that reshapes stay consistent: 4*n becomes 4*max(n, 1). The
 * factors that may be 0 are added to `factors`. */
static kr_dim fill_size(kr_builder *b, kr_dim size, kr_symbols *factors)
{
    kr_dims *dims = b->dims;
    if (!kr_dim_may_be_zero(dims, size))
        return size;
    kr_dim rest, factor = kr_dim_factor(dims, size, &rest);
    if (factor != 1) {
        factor = fill_size(b, factor, factors);
        return kr_dim_mul(dims, factor, fill_size(b, rest, factors));
    }
    if (factors)
        KR_PUSH(b->arena, *factors, size);
    return kr_dim_max(dims, size, 1);
}

static kr_shape fill_shape(kr_builder *b, kr_shape shape, kr_symbols *factors)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = fill_size(b, shape.dims[axis], factors);
    return shape;
}

/* Whether `result` is sure to be empty whenever `operand` is. */
static bool empties(kr_builder *b, kr_shape operand, kr_shape result)
{
    kr_symbols causes = {0}, effects = {0};
    fill_shape(b, operand, &causes);
    fill_shape(b, result, &effects);
    for (int i = 0; i < causes.count; i++) {
        int at = 0;
        while (at < effects.count && effects.items[at] != causes.items[i])
            at++;
        if (at == effects.count)
            return false;
    }
    return true;
}

/* ---- Filling and cropping ---- */

/* The filled tensor of which x is a crop, or NULL. If x is empty, it may hold anything. */
static kr_value *before_crop(kr_builder *b, const kr_value *x)
{
    const kr_node *slice = kr_producer_if(x, KR_OP_SLICE);
    if (!slice || !kr_shape_is_all(slice->attrs.slice.start, 0) ||
        !kr_shape_is_all(slice->attrs.slice.step, 1))
        return NULL;
    kr_value *whole = slice->inputs[0];
    return kr_shape_equal(whole->shape, fill_shape(b, x->shape, NULL)) ? whole : NULL;
}

/* It is built apart so that it does not merge with a slice before it. */
static kr_value *crop(kr_builder *b, kr_value *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    kr_attrs attrs = {
        .slice = {kr_shape_filled(shape.rank, 0), shape, kr_shape_filled(shape.rank, 1)}};
    return kr_build_apart(b, KR_OP_SLICE, KR_VALUES(x), &attrs)->outputs;
}

/* With zeros, which add nothing to a sum and are in range as indices. Along one axis a
 * concatenation is used, since it copies in larger blocks than a pad. But no sample shows the range
 * of its filler, which would so stay float. */
static kr_value *extend(kr_builder *b, kr_value *x, kr_shape shape)
{
    kr_shape none = kr_shape_filled(shape.rank, 0), after = none;
    int count = 0, last = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != kr_size(x, axis)) {
            after.dims[axis] = kr_dim_sub(b->dims, shape.dims[axis], kr_size(x, axis));
            last = axis;
            count++;
        }
    if (count != 1 || b->module->rounding.is_integer_only)
        return kr_pad(b, x, none, after, KR_PAD_CONSTANT, NULL);
    kr_value *rest = kr_full(b, x->dtype, kr_shape_with(shape, last, after.dims[last]), 0);
    return kr_concat(b, KR_VALUES(x, rest), last);
}

static bool holds_indices(const kr_node *node, int index)
{
    return !kr_is_data_operand(node->op, index) && !kr_op_is(node->op, KR_ELEMENTWISE);
}

static kr_value *run_filled(kr_builder *b, const kr_node *node);

/* Starts the region before the steps that only prepare a layer's data. An integer layer must read
 * its dequantize directly, and XNNPACK would be left for the fill and entered again. */
static void fill_earlier(kr_builder *b, kr_value *x)
{
    const kr_node *step = x->node;
    bool is_coding = (step->op == KR_OP_QUANTIZE || step->op == KR_OP_DEQUANTIZE) &&
                     kr_constant_of(step->inputs[1]) && kr_constant_of(step->inputs[2]);
    if (!is_coding && step->op != KR_OP_TRANSPOSE && step->op != KR_OP_RESHAPE)
        return;
    kr_builder at_step = kr_builder_like(b, step);
    kr_value *cropped = run_filled(&at_step, step);
    if (cropped)
        kr_replace_uses(b->module, x, cropped);
}

/* What an empty operand is filled with matters only if the result has elements. */
static kr_value *fill_operand(kr_builder *b, const kr_node *node, int index, kr_shape shape)
{
    kr_shape own = node->inputs[index]->shape;
    if (kr_shape_equal(own, shape))
        return node->inputs[index];
    if (!holds_indices(node, index) && empties(b, own, node->outputs->shape) &&
        kr_shape_equal(shape, fill_shape(b, own, NULL))) {
        fill_earlier(b, node->inputs[index]);
        kr_value *whole = before_crop(b, node->inputs[index]);
        if (whole)
            return whole;
    }
    return extend(b, node->inputs[index], shape);
}

/* ---- Running an op on filled operands ---- */

/* Makes room for one window. Returns false for padding that must be made an op first. */
static bool fill_for_window(kr_builder *b, const kr_node *node, kr_shape *shape, kr_window *window)
{
    kr_dims *dims = b->dims;
    for (int i = 0; i < shape->rank - 2; i++) {
        int axis = kr_spatial_axis(window, i);
        kr_dim *size = &shape->dims[axis];
        if (*size == kr_size(node->inputs[0], axis) &&
            !kr_dim_may_be_zero(dims, kr_size(node->outputs, axis)))
            continue;
        if (kr_is_static(window->before[i]) && kr_is_static(window->after[i])) {
            int64_t padding = window->before[i] + window->after[i];
            int64_t span = kr_window_span(b->ctx, window, i);
            int64_t least = node->op == KR_OP_CONV_TRANSPOSE
                                ? 1 - kr_floor_div64(span - padding - 1, window->stride[i])
                                : span - padding;
            *size = kr_dim_max(dims, *size, least);
        } else if (node->op != KR_OP_CONV_TRANSPOSE &&
                   kr_classify_padding(dims, node) == KR_PADDING_SAME) {
            kr_dim total = kr_same_padding(dims, window, i, *size);
            window->before[i] = kr_dim_floor_div(dims, total, 2);
            window->after[i] = kr_dim_sub(dims, total, window->before[i]);
        } else {
            return false;
        }
    }
    return true;
}

static kr_dim size_from_end(const kr_value *x, int axis)
{
    return kr_shape_between(x->shape, kr_rank(x) + axis, kr_rank(x)).dims[0];
}

/* Sizes that are equal only while running, such as 2*n and m, must be filled alike. */
static void fill_alike(kr_builder *b, const kr_node *node, kr_shape *shapes, int left, int right)
{
    kr_dim x = size_from_end(node->inputs[0], left), y = size_from_end(node->inputs[1], right);
    if (x != y && x != 1 && y != 1) {
        shapes[0] = kr_shape_with(shapes[0], shapes[0].rank + left, kr_dim_max(b->dims, x, 1));
        shapes[1] = kr_shape_with(shapes[1], shapes[1].rank + right, kr_dim_max(b->dims, y, 1));
    }
}

static void fill_for_product(kr_builder *b, const kr_node *node, kr_shape *shapes)
{
    fill_alike(b, node, shapes, node->attrs.matmul.transpose_lhs ? -2 : -1,
               node->attrs.matmul.transpose_rhs ? -1 : -2);
    for (int axis = -3; axis >= -shapes->rank; axis--)
        fill_alike(b, node, shapes, axis, axis);
}

/* Adapts the attributes to filled operands, and the operands' shapes to each other. */
static bool adapt(kr_builder *b, const kr_node *node, kr_shape *shapes, kr_attrs *attrs)
{
    kr_shape result = fill_shape(b, node->outputs->shape, NULL);
    switch (node->op) {
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return fill_for_window(b, node, shapes, &attrs->window);
    case KR_OP_MATMUL: fill_for_product(b, node, shapes); return true;
    case KR_OP_DENSE: fill_alike(b, node, shapes, -1, -1); return true;
    case KR_OP_TOP_K: attrs->count = kr_dim_max(b->dims, attrs->count, 1); return true;
    case KR_OP_RESIZE:
        for (int axis = 0; axis < result.rank; axis++)
            if (kr_has_axis(attrs->resize.axes, axis))
                attrs->resize.size.dims[axis] = result.dims[axis];
        return true;
    case KR_OP_RESHAPE:
        attrs->shape = result;
        return kr_shape_count(b->dims, shapes[0]) == kr_shape_count(b->dims, result);
    case KR_OP_BROADCAST: attrs->shape = result; return true;
    case KR_OP_SLICE:
        for (int axis = 0; axis < result.rank; axis++)
            if (kr_size(node->inputs[0], axis) == kr_size(node->outputs, axis))
                attrs->slice.size.dims[axis] = result.dims[axis];
        return true;
    default: break;
    }
    for (int axis = -result.rank; axis < 0 && kr_op_is(node->op, KR_COMMUTES); axis++)
        fill_alike(b, node, shapes, axis, axis);
    return true;
}

/* A value that reveals a size must exist before anything is computed from that size. */
static bool reveals_size(const kr_node *node)
{
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == KR_OP_BIND)
            return true;
    return false;
}

static kr_value *run_filled(kr_builder *b, const kr_node *node)
{
    kr_shape *shapes = KR_NEW(b->arena, kr_shape, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        shapes[i] = fill_shape(b, node->inputs[i]->shape, NULL);
    kr_attrs attrs = node->attrs;
    if (reveals_size(node) || !adapt(b, node, shapes, &attrs))
        return NULL;

    kr_builder guard = *b;
    guard.reason = "keep a tensor from being empty";
    kr_values operands = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = fill_operand(&guard, node, i, shapes[i]);
    kr_values results = kr_build_all(b, node->op, operands, &attrs);
    if (results.items[0] == node->outputs) /* there was nothing to fill */
        return NULL;
    for (int i = 0; i < results.count; i++) /* true of every frame that has elements */
        kr_hand_on_labels(b->module, &node->outputs[i], results.items[i]);
    for (int i = 1; i < results.count; i++)
        kr_replace_uses(b->module, &node->outputs[i],
                        crop(&guard, results.items[i], node->outputs[i].shape));
    return crop(&guard, results.items[0], node->outputs->shape);
}

kr_value *kr_fill_empty_operands(kr_builder *b, const kr_node *node)
{
    bool meets_empty = kr_shape_may_be_empty(b->dims, node->outputs->shape);
    for (int i = 0; i < node->input_count; i++)
        meets_empty |= kr_shape_may_be_empty(b->dims, node->inputs[i]->shape);
    return meets_empty ? run_filled(b, node) : NULL;
}

static kr_value *fill_empty_mean(kr_builder *b, const kr_node *mean)
{
    bool may_lack_terms = kr_may_be_empty_along(b->dims, mean->inputs[0]->shape, mean->attrs.axes);
    return may_lack_terms ? run_filled(b, mean) : NULL;
}

const kr_rule kr_empty_mean_rules[] = {KR_RULE(KR_OP_REDUCE_MEAN, fill_empty_mean), {0}};

/* ---- Growing a region ---- */

/* Whether any numbers will do as its data. */
static bool takes_any_data(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_DIV:
    case KR_OP_MOD:
    case KR_OP_REM:
    case KR_OP_POW: return kr_is_float(node->outputs->dtype) || kr_constant_of(node->inputs[1]);
    case KR_OP_SCATTER_ND:
    case KR_OP_NMS:
    case KR_OP_NONZERO: return false;
    default: return !kr_op_is(node->op, KR_OPAQUE);
    }
}

/* Whether each size of the operand that may be 0 is the result's on the same axis. */
static bool keeps_sizes(const kr_dims *dims, kr_shape operand, kr_shape result)
{
    for (int axis = 0; axis < operand.rank; axis++)
        if (kr_dim_may_be_zero(dims, operand.dims[axis]) && operand.dims[axis] != result.dims[axis])
            return false;
    return true;
}

/* op(crop(x)) = crop(op(x)), so that a whole region is filled once and cropped once. */
static kr_value *delay_crop(kr_builder *b, const kr_node *node)
{
    bool reads_crop = false;
    for (int i = 0; i < node->input_count; i++)
        reads_crop |= !holds_indices(node, i) && before_crop(b, node->inputs[i]);
    if (!reads_crop || !takes_any_data(node))
        return NULL;
    kr_shape result = node->outputs->shape;
    for (int i = 0; i < node->input_count; i++) {
        kr_shape operand = node->inputs[i]->shape;
        bool is_aligned = i < kr_aligned_operands(node) && operand.rank == result.rank;
        if (!(is_aligned ? keeps_sizes(b->dims, operand, result) : empties(b, operand, result)))
            return NULL;
    }
    return run_filled(b, node);
}

/* With --integer-only, channels are evened out by convolutions, and so only where it is filled. */
static kr_value *fill_integer_rows(kr_builder *b, const kr_node *dense)
{
    return b->module->rounding.is_integer_only ? kr_fill_empty_operands(b, dense) : NULL;
}

static const kr_rule crop_rules[] = {
    KR_RULE(KR_EVERY_OP, delay_crop),
    KR_RULE(KR_OP_DENSE, fill_integer_rows),
    {0},
};

/* The slices and pads are lowered only afterwards, or their lowerings would undo a delay. */
static void fill_empty_tensors(kr_compilation *c)
{
    int node_count = c->module->node_count;
    kr_run_rules(c);
    if (c->module->node_count > node_count)
        kr_lower_again(c);
}

static bool has_dynamic_sizes(const kr_compilation *c)
{
    return c->module->dims->exprs.count && !c->problems.count &&
           kr_target_has_rules(c->target, &kr_pass_fill_empty_tensors);
}

const kr_pass kr_pass_fill_empty_tensors = {
    .name = "fill-empty-tensors",
    .summary = "gives a dummy element to the ops that go wrong on an empty tensor",
    .phase = KR_BACK,
    .order =
        KR_ORDER({KR_AFTER, &kr_pass_legalize, "lowerings make such ops too"},
                 {KR_BEFORE, &kr_pass_fuse_activations, "a rebuilt node would lose its clamp"}),
    .condition = "sizes are dynamic, and the target has such ops",
    .applies = has_dynamic_sizes,
    .run = fill_empty_tensors,
    .rules = KR_RULE_GROUPS({crop_rules}),
};
