/* Runtimes copy every carried value on every trip, so a loop that stacks its results takes time
 * that grows with the square of its length. */
#include "formulas/repeat.h"
#include "ir/copy.h"
#include "ir/schedule.h"
#include "passes/loops/stacks.h"

/* Trips of an inner loop: enough to repay entering it. Stacks below this size cost less to copy. */
enum { BLOCK = 32, SMALL_STACK = 64 << 10 };

typedef struct stacking_loop {
    const kr_node *node;
    int *axes;         /* of each carried value; -1 unless it is a stack that nothing else reads */
    int64_t most_rows; /* of those stacks that are not small */
} stacking_loop;

/* ---- Finding stacks ---- */

static bool reads_size(kr_builder *b, const kr_node *node, kr_dim size)
{
    kr_symbols symbols = kr_free_symbols(b->arena, b->module, node);
    for (int i = 0; i < symbols.count; i++)
        if (symbols.items[i] == size)
            return true;
    return false;
}

/* Whether the region uses the stack, or its growing length, but to append to it. */
static bool looks_at(kr_builder *b, const kr_node *loop, int region, int index, int axis)
{
    const kr_value *stack = loop->regions[region]->parameters.items[index];
    const kr_node *push = loop->regions[KR_BODY]->result->inputs[index]->node;
    const kr_node *kept =
        kr_producer_if(push->inputs[0], KR_OP_PARAMETER) ? push : push->inputs[0]->node;
    bool grows = kr_size(stack, axis) != kr_size(loop->inputs[index], axis);
    KR_FOR_USES (use, stack)
        if (use->user->op != KR_OP_BIND && (use->user != kept || kr_use_index(use) != 0))
            return true;
    kr_nodes order = grows ? kr_schedule(b->arena, b->module, stack->node->graph) : (kr_nodes){0};
    for (int i = 0; i < order.count; i++)
        if (order.items[i] != kept && reads_size(b, order.items[i], kr_size(stack, axis)))
            return true;
    return push->outputs->use_count > 1 || kept->outputs->use_count > 1;
}

static stacking_loop find_stacks(kr_builder *b, const kr_node *node)
{
    stacking_loop loop = {node, KR_NEW(b->arena, int, node->output_count)};
    kr_dim_values *sizes = kr_dim_values_nominal(b->arena, b->dims, KR_NOMINAL_SIZE);
    for (int i = 0; i < node->output_count; i++) {
        int axis = loop.axes[i] = kr_stacking_axis(node, i);
        if (axis < 0 || kr_varying_axes(node, i) & ~KR_AXIS(axis) ||
            looks_at(b, node, KR_CONDITION, i, axis) || looks_at(b, node, KR_BODY, i, axis)) {
            loop.axes[i] = -1;
            continue;
        }
        const kr_value *all = &node->outputs[i];
        int64_t rows = kr_dim_range(b->dims, kr_size(all, axis)).high;
        kr_dim row = kr_shape_count(b->dims, kr_shape_with(all->shape, axis, 1));
        double bytes = (double)kr_dim_evaluate(sizes, row) * kr_dtype_size(all->dtype);
        if (rows > 2 * BLOCK && (double)rows * bytes > SMALL_STACK)
            loop.most_rows = kr_max64(loop.most_rows, rows);
    }
    return loop;
}

/* ---- Building loops that carry the same values, and last a count of their own trips ---- */

static kr_value *blank_stack(kr_builder *b, const stacking_loop *loop, int index, kr_dim rows)
{
    const kr_value *x = loop->node->inputs[index];
    return kr_full(b, x->dtype, kr_shape_with(x->shape, loop->axes[index], rows), 0);
}

static kr_node *begin_counting(kr_builder *b, const stacking_loop *loop, kr_values initial,
                               bool stacks_grow)
{
    kr_values all = {initial.count + 1, KR_NEW(b->arena, kr_value *, initial.count + 1)};
    kr_axes *varying = KR_NEW(b->arena, kr_axes, all.count);
    for (int i = 0; i < initial.count; i++) {
        all.items[i] = initial.items[i];
        varying[i] = loop->axes[i] < 0 ? kr_varying_axes(loop->node, i)
                     : stacks_grow     ? KR_AXIS(loop->axes[i])
                                       : 0;
    }
    all.items[initial.count] = kr_scalar(b, KR_I32, 0);
    return kr_begin_while(b, all, varying);
}

static kr_value *trips_so_far(const kr_builder *region, const stacking_loop *loop)
{
    return region->graph->parameters.items[loop->node->output_count];
}

/* A region of the old loop, on the state that this new one has. Its own stacks come to nothing. */
static kr_values run_region(kr_builder *b, const stacking_loop *loop, int region)
{
    kr_values arguments = kr_copy_inputs(b->arena, loop->node);
    for (int i = 0; i < loop->node->output_count; i++) {
        int axis = loop->axes[i];
        arguments.items[i] = axis < 0 ? b->graph->parameters.items[i]
                                      : blank_stack(b, loop, i, kr_size(arguments.items[i], axis));
    }
    return kr_copy_graph(b, loop->node->regions[region], arguments);
}

/* The next state, with a row in the place of each stack. */
static kr_values take_trip(kr_builder *b, const stacking_loop *loop)
{
    kr_values next = run_region(b, loop, KR_BODY);
    for (int i = 0; i < next.count; i++)
        if (loop->axes[i] >= 0)
            next.items[i] = kr_last_row(b, next.items[i], loop->axes[i]);
    return next;
}

static kr_values end_counting(kr_builder *b, const stacking_loop *loop, kr_node *node,
                              kr_values next, bool is_inner)
{
    kr_builder condition = kr_region(b, node, KR_CONDITION), body = kr_region(b, node, KR_BODY);
    kr_values all = {next.count + 1, KR_NEW(b->arena, kr_value *, next.count + 1)};
    for (int i = 0; i < next.count; i++)
        all.items[i] = next.items[i];
    all.items[next.count] = kr_offset(&body, trips_so_far(&body, loop), 1);
    kr_return(&body, all);

    kr_value *again = run_region(&condition, loop, KR_CONDITION).items[0];
    if (is_inner)
        again = kr_binary(
            &condition, KR_OP_AND, again,
            kr_binary_scalar(&condition, KR_OP_LESS, trips_so_far(&condition, loop), BLOCK));
    kr_return(&condition, KR_VALUES(again));
    return kr_end_while(b, node);
}

/* ---- In blocks ---- */

static kr_value *last_rows(kr_builder *b, kr_value *x, int axis, kr_dim count)
{
    double number;
    if (kr_splat_of(b, x, &number))
        return kr_full(b, x->dtype, kr_shape_with(x->shape, axis, count), number);
    return kr_slice_axis(b, x, axis, kr_dim_sub(b->dims, kr_size(x, axis), count), count, 1);
}

/* Runs from this state until the loop ends, or a block is full. Each stack has just the new rows.
 * Those of the innermost loop have a fixed size, so that its shapes stay static. */
static kr_values run_blocks(kr_builder *b, const stacking_loop *loop, kr_value *const *state,
                            int depth, bool is_inner)
{
    int count = loop->node->output_count;
    kr_values initial = {count, KR_COPY(b->arena, kr_value *, (const void *)state, count)};
    for (int i = 0; i < count; i++)
        if (loop->axes[i] >= 0)
            initial.items[i] = blank_stack(b, loop, i, depth ? 0 : BLOCK);
    kr_node *node = begin_counting(b, loop, initial, depth > 0);

    kr_builder body = kr_region(b, node, KR_BODY);
    kr_values next = depth ? run_blocks(&body, loop, body.graph->parameters.items, depth - 1, true)
                           : take_trip(&body, loop);
    for (int i = 0; i < count; i++) {
        kr_value *stack = body.graph->parameters.items[i];
        if (loop->axes[i] >= 0)
            next.items[i] = depth ? kr_concat(&body, KR_VALUES(stack, next.items[i]), loop->axes[i])
                                  : kr_push_row(&body, stack, next.items[i], loop->axes[i]);
    }
    kr_values results = end_counting(b, loop, node, next, is_inner);

    kr_dim trips = depth ? 0 : kr_scalar_as_dim(b, results.items[count], (kr_range){1, BLOCK});
    for (int i = 0; i < count && !depth; i++)
        if (loop->axes[i] >= 0)
            results.items[i] = last_rows(b, results.items[i], loop->axes[i], trips);
    return (kr_values){count, results.items};
}

/* As kr_push_row for each. Usually no row of the stack is left, and then none is computed. */
static kr_value *push_rows(kr_builder *b, kr_value *stack, kr_value *rows, int axis)
{
    kr_dim count = kr_dim_min(b->dims, kr_size(rows, axis), kr_size(stack, axis));
    kr_value *kept = last_rows(b, stack, axis, kr_dim_sub(b->dims, kr_size(stack, axis), count));
    return kr_concat(b, KR_VALUES(kept, last_rows(b, rows, axis, count)), axis);
}

/* An inner loop fills a small stack, and the one around it appends that to a larger one. */
static kr_value *stack_in_blocks(kr_builder *b, const kr_node *node)
{
    stacking_loop loop = find_stacks(b, node);
    if (!loop.most_rows)
        return NULL;
    int depth = loop.most_rows > 2 * BLOCK * BLOCK ? 2 : 1;
    kr_values results = run_blocks(b, &loop, node->inputs, depth, false);
    for (int i = 0; i < results.count; i++) {
        kr_value *first = node->inputs[i];
        if (loop.axes[i] >= 0)
            results.items[i] = kr_varying_axes(node, i)
                                   ? kr_concat(b, KR_VALUES(first, results.items[i]), loop.axes[i])
                                   : push_rows(b, first, results.items[i], loop.axes[i]);
    }
    return kr_recast_results(b, node, results);
}

/* ---- In place ---- */

static kr_value *place_in_ring(kr_builder *b, kr_value *position, const kr_value *stack)
{
    return kr_binary_scalar(b, KR_OP_MOD, position, (double)kr_size(stack, 0));
}

/* Each row overwrites the oldest, which a compiler does without a copy. */
static kr_value *stack_in_ring(kr_builder *b, const kr_node *node)
{
    stacking_loop loop = find_stacks(b, node);
    for (int i = 0; i < node->output_count; i++)
        if (loop.axes[i] > 0 || (loop.axes[i] == 0 && !kr_is_static(kr_size(&node->outputs[i], 0))))
            return NULL;
    if (!loop.most_rows)
        return NULL;
    kr_node *ring = begin_counting(b, &loop, (kr_values){node->output_count, node->inputs}, false);
    kr_builder body = kr_region(b, ring, KR_BODY);
    kr_values next = take_trip(&body, &loop);
    for (int i = 0; i < next.count; i++) {
        if (loop.axes[i] < 0)
            continue;
        kr_value *stack = body.graph->parameters.items[i];
        kr_value *at =
            kr_with_rank(&body, place_in_ring(&body, trips_so_far(&body, &loop), stack), 2);
        next.items[i] = kr_scatter_nd(&body, stack, at, next.items[i], KR_SCATTER_REPLACE);
    }
    kr_values results = end_counting(b, &loop, ring, next, false);
    kr_value *trips = results.items[--results.count];
    for (int i = 0; i < results.count; i++) {
        if (loop.axes[i] < 0)
            continue;
        kr_value *stack = results.items[i],
                 *order = kr_add(b, kr_iota(b, kr_size(stack, 0)), trips);
        results.items[i] = kr_gather(b, stack, place_in_ring(b, order, stack), 0);
    }
    return kr_recast_results(b, node, results);
}

const kr_rule kr_block_rules[] = {KR_RULE(KR_OP_WHILE, stack_in_blocks), {0}};
const kr_rule kr_ring_rules[] = {KR_RULE(KR_OP_WHILE, stack_in_ring), {0}};

static void nest_loops(kr_compilation *c)
{
    kr_run_rules_once(c, "stack a loop's results in linear time");
}

static bool has_loops(const kr_compilation *c)
{
    return c->target->ops[KR_OP_WHILE].dtypes &&
           kr_target_has_rules(c->target, &kr_pass_nest_loops) &&
           kr_has_op(c->module->main, KR_OP_WHILE);
}

const kr_pass kr_pass_nest_loops = {
    .name = "nest-loops",
    .summary = "keeps a loop from copying all its earlier results on every trip",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_inline_composites, "it may make loops"},
                      {KR_BEFORE, &kr_pass_widen_floats, "its casts would hide the stacks"}),
    .condition = "the model and the target have loops",
    .applies = has_loops,
    .run = nest_loops,
    .is_optional = true,
};
