/* For a target without loops: unrolls those whose condition folds on every trip. */
#include "formulas/repeat.h"
#include "ir/copy.h"
#include "ir/schedule.h"
#include "ir/substitution.h"
#include "passes/loops/stacks.h"

/* The rows that the trips have appended to a carried value. */
typedef struct stack {
    int axis; /* or -1 if the value is no stack */
    KR_LIST(kr_value *) rows;
} stack;

/* A value that consists of the appended rows is joined once, instead of being copied on each trip.
 */
static kr_value *joined(kr_builder *b, kr_value *x, stack s)
{
    for (int i = 0; i < s.rows.count; i++)
        if (!kr_shape_equal(kr_shape_with(s.rows.items[i]->shape, s.axis, s.rows.count), x->shape))
            return x;
    return s.rows.count ? kr_concat(b, (kr_values){s.rows.count, s.rows.items}, s.axis) : x;
}

typedef struct unroller {
    kr_substitution sizes;
    kr_table tried; /* a failed attempt touches the loop's operands, and so queues it again */
} unroller;

static kr_value *unroll(kr_builder *b, const kr_node *loop, void *argument)
{
    unroller *u = argument;
    if (loop->op != KR_OP_WHILE || kr_pointer_map_get(&u->tried, loop))
        return NULL;
    kr_pointer_map_set(b->arena, &u->tried, loop, u);
    const kr_graph *body = loop->regions[KR_BODY];
    kr_values state = kr_copy_inputs(b->arena, loop), results = {loop->output_count, state.items};
    stack *stacks = KR_NEW(b->arena, stack, results.count);
    for (int i = 0; i < results.count; i++)
        stacks[i].axis = kr_stacking_axis(loop, i);
    for (int trip = 0;; trip++) {
        const kr_value *again = kr_copy_graph(b, loop->regions[KR_CONDITION], state).items[0];
        if (kr_is_splat(b, again, 0))
            break;
        if (!kr_is_splat(b, again, 1) || trip == KR_MAX_UNROLLED)
            return NULL;
        kr_values next = kr_copy_graph(b, body, state);
        for (int i = 0; i < next.count; i++) {
            state.items[i] = next.items[i];
            if (stacks[i].axis >= 0)
                KR_PUSH(b->arena, stacks[i].rows, kr_last_row(b, next.items[i], stacks[i].axis));
        }
    }
    for (int i = 0; i < results.count; i++)
        results.items[i] = joined(b, results.items[i], stacks[i]);
    kr_substitute_revealed(&u->sizes, loop, results);
    return kr_recast_results(b, loop, results);
}

/* A size that one loop settles may be the number of trips of another. */
static void unroll_loops(kr_compilation *c)
{
    for (bool has_settled = true; has_settled;) {
        unroller u = {{c->module->dims, &c->module->ctx->arena}};
        kr_rewrite(c, unroll, &u);
        has_settled = u.sizes.values.count > 0;
        kr_substitute_in_graph(&u.sizes, c->module, c->module->main);
    }
}

static bool lacks_loops(const kr_compilation *c)
{
    return !c->target->ops[KR_OP_WHILE].dtypes && kr_has_op(c->module->main, KR_OP_WHILE);
}

const kr_pass kr_pass_unroll_loops = {
    .name = "unroll-loops",
    .summary = "unrolls the loops whose number of trips is known",
    .phase = KR_FRONT,
    .order =
        KR_ORDER({KR_AFTER, &kr_pass_inline_composites, "it may make loops"},
                 {KR_BEFORE, &kr_pass_settle_sizes, "a value that grows in a loop becomes static"}),
    .condition = "the target has no loops",
    .applies = lacks_loops,
    .run = unroll_loops,
};
