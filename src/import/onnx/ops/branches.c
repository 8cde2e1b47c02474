/* If. */
#include "import/onnx/structure.h"

static const char *const branch_names[] = {[KR_THEN] = "then_branch", [KR_ELSE] = "else_branch"};

typedef struct branch {
    kr_onnx_node *node;
    const kr_proto_graph *graph;
    kr_builder builder;
    kr_items results;
} branch;

static void build_branch(void *argument)
{
    branch *side = argument;
    side->results = kr_onnx_inline(&side->builder, side->node, side->graph, (kr_items){0});
}

static void take_branch(kr_builder *b, kr_onnx_node *node, const void *graph)
{
    kr_onnx_set_items(node, kr_onnx_inline(b, node, graph, (kr_items){0}));
}

static kr_values tensors_in(kr_builder *b, kr_item *item)
{
    if (item->kind == KR_ITEM_SEQUENCE)
        return kr_item_elements(b, *item, "a result");
    return (kr_values){item->tensor != NULL, &item->tensor};
}

static bool ranks_differ(const branch *sides, int index)
{
    const kr_value *then = sides[KR_THEN].results.items[index].tensor;
    const kr_value *otherwise = sides[KR_ELSE].results.items[index].tensor;
    return then && otherwise && kr_rank(then) != kr_rank(otherwise);
}

static void return_result(kr_builder *b, branch *sides, int index)
{
    kr_item *then = &sides[KR_THEN].results.items[index];
    kr_item *otherwise = &sides[KR_ELSE].results.items[index];
    if (then->kind != otherwise->kind || then->length != otherwise->length)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "the branch taken at run time decides the length of a sequence, or whether an "
                "optional is empty");
    KR_REQUIRE(b, then->held_type == otherwise->held_type, "its branches give different types");
    if (ranks_differ(sides, index))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "its output %d has rank %d or %d, depending on the branch taken at run time\n"
                "if the condition depends on a dynamic size, fix that with --dim or --shape",
                index, kr_rank(then->tensor), kr_rank(otherwise->tensor));
    kr_return(&sides[KR_THEN].builder, tensors_in(b, then));
    kr_return(&sides[KR_ELSE].builder, tensors_in(b, otherwise));
}

/* Sequences and optionals of one structure pass through the core's if as their tensors. */
static void join_branches(kr_builder *b, kr_onnx_node *node, kr_node *choice, branch *sides)
{
    kr_items models = sides[KR_THEN].results;
    for (int i = 0; i < models.count; i++)
        if (kr_onnx_wants_output(node, i))
            return_result(b, sides, i);

    kr_value **next = kr_end_if(b, choice).items;
    for (int i = 0; i < models.count; i++) {
        if (!kr_onnx_wants_output(node, i))
            continue;
        kr_item model = models.items[i],
                joined = {model.kind, model.tensor ? *next++ : NULL, model.held_type};
        if (model.kind == KR_ITEM_SEQUENCE)
            joined = kr_empty_sequence(b);
        while (joined.length < model.length)
            joined = kr_sequence_append(b, joined, *next++);
        kr_onnx_set_item(node, i, joined);
    }
}

/* PyTorch's squeeze(dim) is an If whose branches differ in rank, and what follows often takes only
 * one of the ranks. */
static void look_past_branches(kr_onnx_node *node, const branch *sides, kr_status *status)
{
    bool can_join = true;
    for (int i = 0; i < sides->results.count; i++)
        can_join &= !kr_onnx_wants_output(node, i) || !ranks_differ(sides, i);
    if (can_join)
        return;
    bool fails[2];
    for (int side = 0; side < 2; side++)
        fails[side] = kr_onnx_rules_out(node, (kr_outcome){take_branch, sides[side].graph});
    if (fails[KR_THEN] != fails[KR_ELSE])
        status[fails[KR_THEN] ? KR_THEN : KR_ELSE] = KR_INVALID_MODEL;
}

static void choose_at_run_time(kr_builder *b, kr_onnx_node *node, kr_value *condition,
                               branch *sides)
{
    kr_checkpoint start = kr_onnx_checkpoint(node);
    kr_node *choice = kr_begin_if(b, condition);
    kr_status status[2];
    for (int side = 0; side < 2; side++) {
        sides[side].builder = kr_region(b, choice, side);
        status[side] = kr_onnx_attempt(node, build_branch, &sides[side]);
    }
    if (status[KR_THEN] == KR_OK && status[KR_ELSE] == KR_OK)
        look_past_branches(node, sides, status);
    for (int side = 0; side < 2; side++) {
        if (status[side] != KR_INVALID_MODEL || status[!side] == KR_INVALID_MODEL)
            continue;
        kr_onnx_roll_back(node, start);
        kr_notify(b->ctx, "the %s of \"%s\" cannot run with these shapes, so its %s always does",
                  branch_names[side], kr_printable(b->arena, b->origin->name), branch_names[!side]);
        take_branch(b, node, sides[!side].graph);
        return;
    }
    if (status[KR_THEN] != KR_OK || status[KR_ELSE] != KR_OK)
        kr_onnx_give_up(node, status[KR_THEN] ? status[KR_THEN] : status[KR_ELSE]);
    join_branches(b, node, choice, sides);
}

static void import_if(kr_builder *b, kr_onnx_node *node)
{
    kr_value *condition =
        kr_item_scalar(b, kr_onnx_item(node, 0), KR_ONLY(KR_BOOL), "the condition");
    branch sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = (branch){node, kr_onnx_graph(node, branch_names[side])};
        if (sides[side].graph->results.count != kr_onnx_output_count(node))
            kr_fail(b->ctx, KR_INVALID_MODEL, "it has %d outputs, but its %s has %d",
                    kr_onnx_output_count(node), branch_names[side],
                    sides[side].graph->results.count);
    }
    double truth;
    if (kr_splat_of(b, condition, &truth))
        take_branch(b, node, sides[truth != 0 ? KR_THEN : KR_ELSE].graph);
    else
        choose_at_run_time(b, node, condition, sides);
}

const kr_onnx_op kr_onnx_branches_ops[] = {
    {"If", import_if,
     .limits = "unless the condition is known at conversion, or what follows fits only one branch, "
               "the branches must agree on each output's rank and each sequence's length"},
    {0},
};
