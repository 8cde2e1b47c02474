/* Branches and loops. Their subgraphs take all that they read as arguments. */
#include "formulas/repeat.h"
#include "import/pytorch/ops/shared.h"

static const kr_flow_graph *graph_at(kr_aten_node *node, int position)
{
    kr_aten_arg argument = kr_aten_at(node, position);
    KR_REQUIRE(node->b, argument && argument->kind == KR_ATEN_GRAPH, "argument %d must be a graph",
               position + 1);
    return argument->graph;
}

static kr_values values_at(kr_aten_node *node, int position)
{
    return kr_aten_values(node, kr_aten_at(node, position));
}

static kr_values joined(kr_builder *b, kr_values first, kr_values second)
{
    kr_values both = {first.count + second.count,
                      KR_NEW(b->arena, kr_value *, first.count + second.count)};
    for (int i = 0; i < both.count; i++)
        both.items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return both;
}

static kr_values call(kr_builder *b, kr_aten_node *node, int position, kr_values arguments)
{
    return kr_flow_inline_region(b, node->scope, graph_at(node, position), arguments);
}

static void set_outputs(kr_aten_node *node, kr_values results)
{
    for (int i = 0; i < results.count; i++)
        kr_aten_set_output(node, i, results.items[i]);
}

static kr_value *as_condition(kr_builder *b, kr_values values)
{
    KR_REQUIRE(b, values.count == 1, "there must be one condition");
    return kr_cast(b, kr_as_scalar(b, values.items[0], "the condition"), KR_BOOL);
}

static void import_cond(kr_builder *b, kr_aten_node *node)
{
    kr_value *condition = as_condition(b, values_at(node, 0));
    kr_values operands = values_at(node, 3);
    double truth;
    if (kr_splat_of(b, condition, &truth)) {
        graph_at(node, truth != 0 ? 2 : 1);
        set_outputs(node, call(b, node, truth != 0 ? 1 : 2, operands));
        return;
    }
    kr_node *choice = kr_begin_if(b, condition);
    for (int side = KR_THEN; side <= KR_ELSE; side++) {
        kr_builder inner = kr_region(b, choice, side);
        kr_return(&inner, call(&inner, node, 1 + side, operands));
    }
    set_outputs(node, kr_end_if(b, choice));
}

static void import_while(kr_builder *b, kr_aten_node *node)
{
    kr_values initial = values_at(node, 2), others = values_at(node, 3);
    kr_node *loop = kr_begin_while(b, initial, NULL);
    for (int side = KR_CONDITION; side <= KR_BODY; side++) {
        kr_builder inner = kr_region(b, loop, side);
        kr_values carried = {initial.count, inner.graph->parameters.items};
        kr_values results = call(&inner, node, side, joined(b, carried, others));
        if (side == KR_CONDITION) {
            kr_return(&inner, KR_VALUES(as_condition(&inner, results)));
            continue;
        }
        /* PyTorch has checked that each keeps its shape. */
        for (int i = 0; i < results.count && i < initial.count; i++)
            results.items[i] = kr_reshape(&inner, results.items[i], initial.items[i]->shape);
        kr_return(&inner, results);
    }
    set_outputs(node, kr_end_while(b, loop));
}

/* ---- scan, and map, which carries nothing ---- */

typedef struct scan {
    kr_aten_node *node;
    int carried, count; /* the state has the stacks after the carried values */
    kr_values rows, others;
} scan;

static kr_values take_step(kr_builder *b, const scan *s, kr_value *index, kr_value **state)
{
    kr_values rows = joined(b, s->rows, s->others);
    for (int i = 0; i < s->rows.count; i++)
        rows.items[i] = kr_gather(b, rows.items[i], index, 0);
    kr_values results = call(b, s->node, 0, joined(b, (kr_values){s->carried, state}, rows));
    KR_REQUIRE(b, results.count == s->count, "its subgraph must return a value for each output");
    return results;
}

static void scan_step(kr_builder *b, kr_value *index, kr_value **state, const void *argument)
{
    const scan *s = argument;
    kr_values results = take_step(b, s, index, state);
    for (int i = 0; i < s->count; i++)
        state[i] = i < s->carried
                       ? kr_reshape(b, results.items[i], state[i]->shape)
                       : kr_push_row(b, state[i], kr_unsqueeze(b, results.items[i], 0), 0);
}

static void import_scan(kr_builder *b, kr_aten_node *node)
{
    kr_values initial = node->variant ? values_at(node, 1) : KR_NO_VALUES;
    scan s = {node, initial.count, node->output_count, values_at(node, 1 + node->variant)};
    s.others = values_at(node, 2 + node->variant);
    KR_REQUIRE(b, s.rows.count && kr_rank(s.rows.items[0]) && s.carried <= s.count,
               "it has nothing to go through");
    kr_dim steps = kr_size(s.rows.items[0], 0);
    kr_dim_assume_positive(b->dims, steps);

    /* A first step, which nothing uses, tells the types of the stacks. */
    kr_values state = take_step(b, &s, kr_scalar(b, KR_I32, 0), initial.items);
    for (int i = 0; i < s.count; i++)
        state.items[i] = i < s.carried
                             ? initial.items[i]
                             : kr_full(b, state.items[i]->dtype,
                                       kr_shape_insert(b->ctx, state.items[i]->shape, 0, steps), 0);
    kr_repeat_in_loop(b, steps, state, scan_step, &s);
    set_outputs(node, state);
}

/* It has no results, so nothing ever needs it. */
static void import_assertion(kr_builder *b, kr_aten_node *node)
{
    (void)node;
    kr_fail(b->ctx, KR_INVALID_MODEL, "an assertion has no results");
}

const kr_aten_op kr_aten_control_ops[] = {
    {"_assert_async _assert_scalar _assert_tensor_metadata _linalg_check_errors _print "
     "sym_constrain_range sym_constrain_range_for_size",
     import_assertion},
    {"higher_order.cond", import_cond, .traits = KR_ATEN_COMPLEX_AWARE},
    {"higher_order.map_impl", import_scan, false, KR_ATEN_COMPLEX_AWARE},
    {"higher_order.scan", import_scan, true, KR_ATEN_COMPLEX_AWARE},
    {"higher_order.while_loop", import_while, .traits = KR_ATEN_COMPLEX_AWARE},
    {"higher_order.wrap_with_autocast higher_order.wrap_with_set_grad_enabled",
     .traits = KR_ATEN_WRAPPER},
    {0},
};
