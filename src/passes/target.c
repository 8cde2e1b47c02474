#include "passes/target.h"

#include "passes/legalize/windows.h"

static const kr_op_support *support_for(const kr_target *target, const kr_node *node)
{
    bool is_composite = node->op == KR_OP_COMPOSITE && target->composites;
    return is_composite ? &target->composites[node->attrs.composite.kind] : &target->ops[node->op];
}

static int within_ceiling(const kr_target *target, int limit)
{
    limit = limit ? limit : target->max_rank;
    return target->rank_ceiling ? (int)kr_min64(limit, target->rank_ceiling) : limit;
}

int kr_rank_limit(const kr_target *target, kr_op op)
{
    return within_ceiling(target, target->ops[op].max_rank);
}

static bool may_be_quantized(const kr_module *module, const kr_node *node)
{
    kr_dtype dtype = kr_node_dtype(node);
    return dtype == KR_I8 || (dtype == KR_F32 && module->rounding.has_integer_kernels);
}

int kr_node_rank_limit(const kr_target *target, const kr_module *module, const kr_node *node)
{
    const kr_op_support *support = support_for(target, node);
    int limit = within_ceiling(target, support->max_rank);
    bool is_lower = support->max_quantized_rank && may_be_quantized(module, node);
    return is_lower ? (int)kr_min64(limit, support->max_quantized_rank) : limit;
}

static int rank_limit(const kr_target *target, const kr_module *module, const kr_node *node)
{
    const kr_op_support *support = support_for(target, node);
    for (int i = 0; i < node->input_count && support->max_broadcast_rank; i++)
        if (!kr_shape_equal(node->inputs[i]->shape, node->outputs->shape))
            return within_ceiling(target, support->max_broadcast_rank);
    return kr_node_rank_limit(target, module, node);
}

static int highest_rank(const kr_node *node)
{
    int rank = 0;
    for (int i = 0; i < node->input_count; i++)
        rank = (int)kr_max64(rank, kr_rank(node->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        rank = (int)kr_max64(rank, kr_rank(&node->outputs[i]));
    return rank;
}

static bool has_room_for(const kr_target *target, const kr_value *value)
{
    return kr_constant_of(value) || !kr_shape_is_static(value->shape) ||
           kr_static_count(value->shape) <= target->max_elements;
}

static bool lacks_room(const kr_target *target, const kr_node *node)
{
    bool has_room = !node->output_count || has_room_for(target, node->outputs);
    for (int i = 0; i < node->input_count; i++)
        has_room &= has_room_for(target, node->inputs[i]);
    return !has_room;
}

const char kr_wrong_filter_order[] = "the filter's axes are in another order";

kr_conv_attrs kr_with_filter_order(const kr_target *target, const kr_node *conv)
{
    kr_filter_axes axes = conv->op == KR_OP_CONV_TRANSPOSE ? target->transposed_filter
                          : kr_is_depthwise(conv)          ? target->depthwise_filter
                                                           : target->filter;
    kr_conv_attrs attrs = conv->attrs.conv;
    int rank = kr_rank(conv->outputs);
    if (axes.out_axis != axes.in_axis) {
        attrs.out_axis = (axes.out_axis + rank) % rank;
        attrs.in_axis = (axes.in_axis + rank) % rank;
    }
    return attrs;
}

kr_objection kr_object(const kr_target *target, kr_builder *b, const kr_node *node)
{
    if (kr_op_is(node->op, KR_PLUMBING))
        return (kr_objection){KR_ACCEPTED};
    if (target->max_elements && lacks_room(target, node))
        return (kr_objection){KR_LACKS_ROOM};
    const kr_op_support *support = support_for(target, node);
    if (!support->dtypes)
        return (kr_objection){KR_LACKS_OP};
    if (node->op == KR_OP_CONV ||
        node->op == KR_OP_CONV_TRANSPOSE) { /* checks count on the order */
        kr_conv_attrs own = node->attrs.conv, wanted = kr_with_filter_order(target, node);
        if (own.out_axis != wanted.out_axis || own.in_axis != wanted.in_axis)
            return (kr_objection){KR_LACKS_FORM, kr_wrong_filter_order};
    }
    const char *form = support->check ? support->check(b, node) : NULL;
    if (!form && target->veto)
        form = target->veto(target, b, node);
    if (form)
        return (kr_objection){KR_LACKS_FORM, form};
    if (!kr_dtype_in(kr_node_dtype(node), support->dtypes))
        return (kr_objection){KR_LACKS_DTYPE};
    int limit = rank_limit(target, b->module, node);
    return (kr_objection){highest_rank(node) > limit ? KR_LACKS_RANK : KR_ACCEPTED, NULL, limit};
}

const kr_bounds *kr_find_activation(const kr_target *target, kr_bounds bounds)
{
    for (int i = 0; i < target->activation_count; i++)
        if (target->activations[i].low == bounds.low && target->activations[i].high == bounds.high)
            return &target->activations[i];
    return NULL;
}
