/* if and while. Their types come from their regions, so they have no type rule of their own. */
#include "ir/ops/rules.h"
#include "ir/print.h"

const kr_family kr_family_branch = {0};
const kr_family kr_family_loop = {
    .fields = KR_FIELDS(KR_FIELD("carried", INT, control.carried)),
};

kr_builder kr_region(const kr_builder *b, const kr_node *owner, int region)
{
    kr_builder inner = *b;
    inner.graph = owner->regions[region];
    return inner;
}

static kr_node *begin(kr_builder *b, kr_op op, kr_values inputs, int carried)
{
    kr_node draft = {op, .attrs.control = {carried, b->dims->exprs.count}, .origin = b->origin,
                     .reason = b->reason};
    kr_node *node = kr_node_add(b->module, b->graph, &draft);
    for (int i = 0; i < inputs.count; i++)
        kr_node_append_input(b->module, node, kr_capture(b, inputs.items[i]));
    for (int r = 0; r < 2; r++)
        node->regions[r] = kr_graph_new(b->module, node);
    return node;
}

/* Gives each of `varying` a new symbol. */
static kr_shape generalize(kr_builder *b, kr_shape shape, kr_axes varying)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(varying, axis))
            shape.dims[axis] = kr_new_size(b, KR_MAX_SIZE);
    return shape;
}

kr_axes kr_local_axes(const kr_builder *b, const kr_node *owner, kr_shape shape)
{
    kr_axes axes = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (kr_is_static(shape.dims[axis]))
            continue;
        const kr_expr *expr = kr_dim_expr(b->dims, shape.dims[axis]);
        kr_dim newest = expr->symbols[expr->symbol_count - 1];
        if (kr_dim_index(newest) >= owner->attrs.control.first_own_index)
            axes |= KR_AXIS(axis);
    }
    return axes;
}

static void require_alike(kr_builder *b, const kr_value *x, const kr_value *y, const char *what)
{
    if (x->dtype != y->dtype || kr_rank(x) != kr_rank(y))
        kr_fail(b->ctx, x->dtype != y->dtype ? KR_INVALID_MODEL : KR_UNSUPPORTED,
                "%s must have one type and rank, not %s and %s", what,
                kr_value_type_text(b->dims, x), kr_value_type_text(b->dims, y));
}

/* The axes whose sizes differ, or mean nothing outside the node's regions. */
static kr_axes unsettled_axes(kr_builder *b, const kr_node *node, const kr_value *x,
                              const kr_value *y, const char *what)
{
    require_alike(b, x, y, what);
    kr_axes axes = kr_local_axes(b, node, x->shape);
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_size(x, axis) != kr_size(y, axis))
            axes |= KR_AXIS(axis);
    return axes;
}

/* The outputs are like `models`, but for the sizes on which `others` differ. */
static kr_values end(kr_builder *b, kr_node *node, kr_values models, kr_value *const *others,
                     const char *what)
{
    kr_value *types = KR_NEW(b->arena, kr_value, models.count);
    for (int i = 0; i < models.count; i++) {
        const kr_value *model = models.items[i];
        kr_axes varying = unsettled_axes(b, node, model, others[i], what);
        types[i] = (kr_value){model->dtype, generalize(b, model->shape, varying)};
        for (int axis = 0; axis < kr_rank(model); axis++)
            if (kr_has_axis(varying, axis))
                kr_dim_limit(b->dims, kr_size(&types[i], axis),
                             kr_max64(kr_dim_range(b->dims, kr_size(model, axis)).high,
                                      kr_dim_range(b->dims, kr_size(others[i], axis)).high));
    }
    kr_node_set_outputs(b->module, node, types, models.count);
    kr_values outputs = {models.count, KR_NEW(b->arena, kr_value *, models.count)};
    for (int i = 0; i < outputs.count; i++) {
        outputs.items[i] = &node->outputs[i];
        kr_bind_new_sizes(b, outputs.items[i]);
    }
    return outputs;
}

static void require_condition(kr_builder *b, const kr_value *condition)
{
    KR_REQUIRE(b, condition->dtype == KR_BOOL && kr_rank(condition) == 0,
               "the condition must be one bool, not %s", kr_value_type_text(b->dims, condition));
}

kr_node *kr_begin_if(kr_builder *b, kr_value *condition)
{
    require_condition(b, condition);
    return begin(b, KR_OP_IF, KR_VALUES(condition), 0);
}

kr_values kr_end_if(kr_builder *b, kr_node *node)
{
    kr_values then = kr_graph_results(node->regions[KR_THEN]);
    kr_values otherwise = kr_graph_results(node->regions[KR_ELSE]);
    KR_REQUIRE(b, then.count == otherwise.count, "one branch has %d results and the other %d",
               then.count, otherwise.count);
    return end(b, node, then, otherwise.items, "the results of the two branches");
}

kr_node *kr_begin_while(kr_builder *b, kr_values initial, const kr_axes *varying)
{
    kr_node *node = begin(b, KR_OP_WHILE, initial, initial.count);
    for (int r = 0; r < 2; r++) {
        kr_builder inner = kr_region(b, node, r);
        for (int i = 0; i < initial.count; i++)
            kr_parameter(&inner, initial.items[i]->dtype,
                         generalize(b, initial.items[i]->shape, varying ? varying[i] : 0));
    }
    return node;
}

kr_axes kr_varying_axes(const kr_node *loop, int index)
{
    const kr_value *parameter = loop->regions[KR_BODY]->parameters.items[index];
    kr_axes axes = 0;
    for (int axis = 0; axis < kr_rank(parameter); axis++)
        if (kr_size(parameter, axis) != kr_size(loop->inputs[index], axis))
            axes |= KR_AXIS(axis);
    return axes;
}

static const char carried_values[] = "a loop's value before and after a trip";

bool kr_while_widens(kr_builder *b, const kr_node *node, kr_axes *varying)
{
    const kr_graph *body = node->regions[KR_BODY];
    int carried = node->attrs.control.carried;
    KR_REQUIRE(b, body->result->input_count == carried, "the loop carries %d values but returns %d",
               carried, body->result->input_count);
    bool widens = false;
    for (int i = 0; i < carried; i++) {
        kr_axes axes = unsettled_axes(b, node, body->parameters.items[i], body->result->inputs[i],
                                      carried_values);
        widens |= (axes & ~varying[i]) != 0;
        varying[i] |= axes;
    }
    return widens;
}

/* The varying axes are those along which the parameter has a size of its own. */
static void require_fixed_sizes(kr_builder *b, const kr_value *initial, const kr_value *parameter,
                                const kr_value *next)
{
    require_alike(b, initial, next, carried_values);
    for (int axis = 0; axis < kr_rank(initial); axis++)
        KR_REQUIRE(b,
                   kr_size(parameter, axis) != kr_size(initial, axis) ||
                       !kr_dim_differ(b->dims, kr_size(initial, axis), kr_size(next, axis)),
                   "%s must have one shape", carried_values);
}

kr_values kr_end_while(kr_builder *b, kr_node *node)
{
    kr_values verdict = kr_graph_results(node->regions[KR_CONDITION]);
    KR_REQUIRE(b, verdict.count == 1, "a loop must have one condition");
    require_condition(b, verdict.items[0]);

    const kr_graph *body = node->regions[KR_BODY];
    kr_values carried = {node->attrs.control.carried, body->parameters.items};
    KR_REQUIRE(b, body->result->input_count == carried.count,
               "the loop carries %d values but returns %d", carried.count,
               body->result->input_count);
    for (int i = 0; i < carried.count; i++)
        require_fixed_sizes(b, node->inputs[i], carried.items[i], body->result->inputs[i]);
    return end(b, node, carried, node->inputs, carried_values);
}
