/* Operators that run subgraphs. They pass tensors as they are stored, and after their own come the
 * variables (see nodes.c). */
#include "import/litert/ops/families.h"

static kr_values arguments_from(kr_builder *b, const kr_lite_node *node, int first)
{
    kr_slots reads = node->flow->reads;
    kr_values values = {0, KR_NEW(b->arena, kr_value *, reads.count)};
    for (int i = first; i < reads.count; i++) {
        KR_REQUIRE(b, reads.items[i] != KR_OMITTED, "its input %d is missing", i);
        values.items[values.count++] = kr_flow_value(node->scope, reads.items[i]);
    }
    return values;
}

static kr_value *set_results(const kr_lite_node *node, kr_values results)
{
    KR_REQUIRE(node->builder, results.count == node->flow->writes.count,
               "it has other outputs than its subgraph");
    for (int i = 0; i < results.count; i++)
        if (node->flow->writes.items[i] != KR_OMITTED)
            kr_lite_set_output(node, i, results.items[i]);
    return NULL;
}

static kr_values call(kr_builder *b, const kr_lite_node *node, int callee, kr_values arguments)
{
    return kr_flow_inline(b, node->scope, node->flow->subgraphs.items[callee], arguments);
}

static kr_values call_in_region(kr_builder *region, const kr_lite_node *node, int callee,
                                kr_values arguments)
{
    return kr_flow_inline_region(region, node->scope, node->flow->subgraphs.items[callee],
                                 arguments);
}

/* A composite is what its decomposition computes, which is also what LiteRT runs on a CPU. */
static kr_value *import_call(kr_builder *b, kr_lite_node *node)
{
    return set_results(node, call(b, node, 0, arguments_from(b, node, 0)));
}

/* ---- Branches ---- */

static kr_values choose(kr_builder *b, const kr_lite_node *node, kr_value *index, int first,
                        kr_values arguments);

/* The results on which both sides agree need not pass through the node. */
static kr_values choose_at_run_time(kr_builder *b, const kr_lite_node *node, kr_value *index,
                                    int first, kr_value *takes_first, kr_values arguments)
{
    kr_node *choice = kr_begin_if(b, takes_first);
    kr_builder then = kr_region(b, choice, KR_THEN), otherwise = kr_region(b, choice, KR_ELSE);
    kr_values results = call_in_region(&then, node, first, arguments);
    kr_values others = choose(&otherwise, node, index, first + 1, arguments);
    KR_REQUIRE(b, results.count == others.count, "its branches have unequal numbers of outputs");
    bool *is_shared = KR_NEW(b->arena, bool, results.count);
    for (int i = 0; i < results.count; i++) {
        is_shared[i] = results.items[i] == others.items[i];
        kr_return(&then, (kr_values){!is_shared[i], &results.items[i]});
        kr_return(&otherwise, (kr_values){!is_shared[i], &others.items[i]});
    }
    kr_value **next = kr_end_if(b, choice).items;
    for (int i = 0; i < results.count; i++)
        if (!is_shared[i])
            results.items[i] = *next++;
    return results;
}

/* Runs the subgraph at `index`, of those from `first` on; or the last, if there is no such one.
 * For an IF the index is its condition. */
static kr_values choose(kr_builder *b, const kr_lite_node *node, kr_value *index, int first,
                        kr_values arguments)
{
    for (double truth; first + 1 < node->flow->subgraphs.count; first++) {
        kr_value *takes_first =
            index->dtype == KR_BOOL ? index : kr_binary_scalar(b, KR_OP_EQUAL, index, first);
        if (!kr_splat_of(b, takes_first, &truth))
            return choose_at_run_time(b, node, index, first, takes_first, arguments);
        if (truth != 0)
            break;
    }
    return (b == node->builder ? call : call_in_region)(b, node, first, arguments);
}

static kr_value *import_branches(kr_builder *b, kr_lite_node *node)
{
    kr_value *index = kr_as_scalar(b, kr_lite_raw_input(node, 0), "the condition");
    KR_REQUIRE(b, index->dtype == (kr_dtype)node->row->variant, "the condition must be %s",
               kr_dtype_name(node->row->variant));
    int count = node->flow->subgraphs.count;
    KR_REQUIRE(b, count > 0 && count <= KR_MAX_SCOPE_DEPTH, "it must have from 1 to %d branches",
               KR_MAX_SCOPE_DEPTH);
    return set_results(node, choose(b, node, index, 0, arguments_from(b, node, 1)));
}

/* ---- Loops ---- */

/* A WHILE passes weights and sizes as it does the values that change. Only those are carried, so
 * that the others stay known. */
typedef struct loop {
    const kr_lite_node *node;
    kr_values initial;
    bool *changes;
} loop;

static kr_values changing(kr_builder *b, const loop *l, kr_values all)
{
    kr_values some = {0, KR_NEW(b->arena, kr_value *, all.count)};
    for (int i = 0; i < all.count; i++)
        if (l->changes[i])
            some.items[some.count++] = all.items[i];
    return some;
}

static kr_values with_changes(kr_builder *b, const loop *l, kr_value *const *changed)
{
    kr_values all = {l->initial.count, KR_NEW(b->arena, kr_value *, l->initial.count)};
    for (int i = 0; i < all.count; i++)
        all.items[i] = l->changes[i] ? *changed++ : l->initial.items[i];
    return all;
}

static kr_values run_region(kr_builder *region, const loop *l, int index)
{
    return call_in_region(region, l->node, index,
                          with_changes(region, l, region->graph->parameters.items));
}

static void build_condition(kr_builder *region, const loop *l)
{
    int own_count = l->node->op->inputs.count;
    kr_values given = with_changes(region, l, region->graph->parameters.items);
    kr_values results = run_region(region, l, KR_CONDITION);
    KR_REQUIRE(region, results.count == 1 + given.count - own_count,
               "its condition must have one output");
    for (int i = own_count; i < given.count; i++)
        if (results.items[1 + i - own_count] != given.items[i])
            kr_fail(region->ctx, KR_UNSUPPORTED, "its condition assigns to a variable");
    kr_return(region, KR_VALUES(kr_as_scalar(region, results.items[0], "the condition")));
}

static kr_value *import_while(kr_builder *b, kr_lite_node *node)
{
    const kr_flow_graph *graph = node->flow->subgraphs.items[KR_BODY];
    loop l = {node, arguments_from(b, node, 0), KR_NEW(b->arena, bool, node->flow->reads.count)};
    KR_REQUIRE(
        b, graph->parameters.count == l.initial.count && graph->results.count == l.initial.count,
        "its body must take and give as many tensors as it does");
    for (int i = 0; i < l.initial.count; i++)
        l.changes[i] = graph->results.items[i] != graph->parameters.items[i];

    kr_values carried = changing(b, &l, l.initial);
    kr_axes *varying = KR_NEW(b->arena, kr_axes, carried.count);
    kr_node *built;
    do {
        built = kr_begin_while(b, carried, varying);
        kr_builder body = kr_region(b, built, KR_BODY);
        kr_return(&body, changing(b, &l, run_region(&body, &l, KR_BODY)));
    } while (kr_while_widens(b, built, varying));
    kr_builder condition = kr_region(b, built, KR_CONDITION);
    build_condition(&condition, &l);
    return set_results(node, with_changes(b, &l, kr_end_while(b, built).items));
}

const kr_lite_op kr_lite_control_ops[] = {
    KR_LITE_OP(CALL_ONCE, import_call),
    KR_LITE_OP(IF, import_branches, KR_BOOL),
    KR_LITE_OP(STABLEHLO_CASE, import_branches, KR_I32),
    KR_LITE_OP(STABLEHLO_COMPOSITE, import_call),
    KR_LITE_OP(WHILE, import_while),
    {0},
};
