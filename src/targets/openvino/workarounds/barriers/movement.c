/* Barriers around elementwise ops, and those that move data. */
#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "targets/openvino/workarounds/barriers/barriers.h"

static bool adds_about_one(const kr_node *user, void *builder)
{
    double addend;
    return user->op == KR_OP_ADD && kr_splat_of(builder, user->inputs[1], &addend) &&
           fabs(addend - 1) < 0.01;
}

/* OpenVINO replaces a formula by Gelu even if its numbers are a thousandth off. A true gelu has
 * been recognised by now, so the 1 + tanh(...) or 1 + erf(...) of any other is broken up. */
static kr_value *hide_near_gelu(kr_builder *b, const kr_node *gate)
{
    return kr_ov_has_user(b, gate, adds_about_one) ? kr_ov_barrier_after(b, gate) : NULL;
}

static bool shifts_by_constant(const kr_node *node, void *builder)
{
    (void)builder;
    return (node->op == KR_OP_ADD || node->op == KR_OP_SUB) &&
           (kr_constant_of(node->inputs[0]) || kr_constant_of(node->inputs[1]));
}

/* It turns (1 - mask) m + bias into (m + bias) - mask m, in which a large m swallows the bias. */
static kr_value *keep_bias_out_of_mask(kr_builder *b, const kr_node *product)
{
    enum { LEAST_MASK = 1000 };
    double factor;
    bool is_at_risk = kr_is_float(product->outputs->dtype) &&
                      kr_splat_of(b, product->inputs[1], &factor) && fabs(factor) >= LEAST_MASK &&
                      shifts_by_constant(product->inputs[0]->node, b) &&
                      kr_ov_has_user(b, product, shifts_by_constant);
    return is_at_risk ? kr_ov_barrier_after(b, product) : NULL;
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
                      kr_ov_has_user(b, reshape, is_elementwise);
    return is_at_risk ? kr_ov_barrier_after(b, reshape) : NULL;
}

/* A tensor of one channel, or of one pixel, is laid out alike with the channels first or last. So
 * the plugin may run a dynamic Tile as channels-last, and then copies the wrong elements. A barrier
 * fixes the layout. */
static kr_value *keep_tile_channels_first(kr_builder *b, const kr_node *tile)
{
    const kr_value *x = tile->inputs[0];
    if (kr_rank(x) <= 3 || kr_shape_is_static(tile->outputs->shape))
        return NULL;
    kr_dim pixels = kr_shape_count(b->dims, kr_shape_between(x->shape, 2, kr_rank(x)));
    bool is_at_risk =
        !kr_dim_differ(b->dims, kr_size(x, 1), 1) || !kr_dim_differ(b->dims, pixels, 1);
    return is_at_risk ? kr_ov_barrier_before(b, tile) : NULL;
}

static bool is_cut_across(const kr_node *gather)
{
    const kr_node *slice = kr_producer_if(gather->inputs[0], KR_OP_SLICE);
    return slice && kr_sliced_axis(slice) != gather->attrs.composite.elements.axis;
}

static bool gathers_elements(const kr_node *user, void *builder)
{
    return user->op == KR_OP_COMPOSITE &&
           user->attrs.composite.kind == KR_COMPOSITE_GATHER_ELEMENTS &&
           (kr_integer_bounds(builder, user->inputs[1]).low < 0 || is_cut_across(user));
}

/* It drops a Slice from the start of a GatherElements' data, which moves what negative indices
 * count back from, and along any other axis leaves shapes that it refuses. */
static kr_value *keep_slice_before_gather(kr_builder *b, const kr_node *slice)
{
    return kr_is_float(slice->outputs->dtype) && kr_ov_has_user(b, slice, gathers_elements)
               ? kr_ov_barrier_after(b, slice)
               : NULL;
}

/* It moves an Abs to the parts of a Concat, though others read that Concat too. */
static kr_value *keep_abs_after_concat(kr_builder *b, const kr_node *abs)
{
    const kr_value *x = abs->inputs[0];
    return kr_producer_if(x, KR_OP_CONCAT) && x->use_count > 1 ? kr_ov_barrier_before(b, abs)
                                                               : NULL;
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
                      kr_size(y, 1) == 1 && kr_ov_has_in_chain(b, reshape, slides_window);
    return is_at_risk ? kr_ov_barrier_before(b, reshape) : NULL;
}

const kr_rule kr_ov_movement_barriers[] = {
    KR_RULE(KR_OP_TANH, hide_near_gelu),
    KR_RULE(KR_OP_ERF, hide_near_gelu),
    KR_RULE(KR_OP_RESHAPE, keep_elementwise_after_reshape),
    KR_RULE(KR_OP_RESHAPE, keep_unit_axis_after_transpose),
    KR_RULE(KR_OP_SLICE, keep_slice_before_gather),
    KR_RULE(KR_OP_MUL, keep_bias_out_of_mask),
    KR_RULE(KR_OP_ABS, keep_abs_after_concat),
    KR_RULE(KR_OP_TILE, keep_tile_channels_first),
    {0},
};
