/* An iteration as the core's while. It carries the trip's index, whether to go on, the state, and a
 * stack for each yield. */
#include "formulas/repeat.h"
#include "import/onnx/ops/iteration.h"

enum { INDEX, AGAIN, FIRST_STATE };

typedef struct stack {
    int yield;
    bool full_size; /* it has a row for every trip from the start, so its shape never changes */
    bool is_ragged; /* each trip yields any number of rows */
} stack;

typedef struct rolled_loop {
    const kr_iteration *iteration;
    kr_value_list initial;
    kr_axes *varying;
    KR_LIST(stack) stacks;

    /* As last built: */
    kr_node *node;
    kr_trip trip;
} rolled_loop;

kr_value *kr_empty_stack(kr_builder *b, const kr_node *owner, const kr_value *element)
{
    kr_shape shape = element->shape;
    kr_axes local = kr_local_axes(b, owner, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(local, axis))
            shape.dims[axis] = 0;
    return kr_full(b, element->dtype, kr_shape_insert(b->ctx, shape, 0, 0), 0);
}

static void build_condition(kr_builder *b, const rolled_loop *loop)
{
    kr_builder inner = kr_region(b, loop->node, KR_CONDITION);
    kr_value *index = inner.graph->parameters.items[INDEX];
    kr_value *again = inner.graph->parameters.items[AGAIN];
    if (loop->iteration->most_trips != KR_MAX_SIZE) {
        kr_value *most = kr_dim_scalar(&inner, KR_I32, loop->iteration->most_trips);
        again = kr_binary(&inner, KR_OP_AND, again, kr_binary(&inner, KR_OP_LESS, index, most));
    }
    kr_return(&inner, KR_VALUES(again));
}

/* A growing stack starts with no rows, whose sizes may not be the element's. */
static kr_value *push(kr_builder *b, stack s, kr_value *rows, kr_value *element)
{
    kr_value *row = s.is_ragged ? element : kr_unsqueeze(b, element, 0);
    if (s.full_size)
        return kr_push_row(b, rows, row, 0);
    rows = kr_reshape(b, rows, kr_shape_with(row->shape, 0, kr_size(rows, 0)));
    return kr_concat(b, KR_VALUES(rows, row), 0);
}

/* As a symbol with a range, the index proves that x[i : i + 1] has one row on every trip. */
static kr_value *bounded_index(kr_builder *b, const kr_iteration *iteration, kr_value *index)
{
    kr_dim most = iteration->most_trips;
    if (!kr_is_static(most) || most > KR_MAX_RUNTIME_DIM)
        return index;
    return kr_dim_scalar(b, KR_I32,
                         kr_scalar_as_dim(b, index, (kr_range){0, kr_max64(most - 1, 1)}));
}

/* Where the body needs the index as a tensor, the parameter is cheaper than a size. */
static void read_index_directly(kr_builder *b, const kr_value *bounded, kr_value *index)
{
    const kr_dim *symbol = (const kr_dim *)kr_dim_elements(b, bounded)->bytes;
    for (int i = 0, count = b->graph->nodes.count; i < count; i++) {
        const kr_node *node = b->graph->nodes.items[i];
        const kr_constant *sizes = node->op == KR_OP_DIMS ? node->attrs.dims.elements : NULL;
        if (sizes && kr_static_count(sizes->shape) == 1 && *(const kr_dim *)sizes->bytes == *symbol)
            kr_replace_uses(b->module, node->outputs,
                            kr_reshape(b, kr_cast(b, index, node->outputs->dtype), sizes->shape));
    }
}

static void build_body(kr_builder *b, rolled_loop *loop)
{
    const kr_iteration *iteration = loop->iteration;
    kr_builder inner = kr_region(b, loop->node, KR_BODY);
    kr_value **carried =
        KR_COPY(b->arena, kr_value *, (void *)inner.graph->parameters.items, loop->initial.count);
    kr_items state = kr_items_new(b, iteration->state.count);
    for (int i = 0; i < state.count; i++)
        state.items[i] = kr_tensor_item(carried[FIRST_STATE + i]);

    kr_value *index = bounded_index(&inner, iteration, carried[INDEX]);
    loop->trip = iteration->trip(&inner, iteration->argument, index, state);
    carried[INDEX] = kr_offset(&inner, carried[INDEX], 1);
    carried[AGAIN] = loop->trip.again;
    for (int i = 0; i < state.count; i++)
        carried[FIRST_STATE + i] = kr_item_tensor(b, loop->trip.state[i], "a carried value");
    kr_value **rows = carried + FIRST_STATE + state.count;
    for (int i = 0; i < loop->stacks.count; i++) {
        stack s = loop->stacks.items[i];
        rows[i] = push(&inner, s, rows[i], loop->trip.yields[s.yield].tensor);
    }
    kr_return(&inner, (kr_values){loop->initial.count, carried});
    if (index->node->op == KR_OP_DIMS)
        read_index_directly(&inner, index, inner.graph->parameters.items[INDEX]);
}

/* Builds the loop until every size that its body changes is free to change. */
static void build_until_settled(kr_builder *b, rolled_loop *loop, kr_checkpoint start)
{
    do {
        kr_onnx_roll_back(loop->iteration->node, start);
        kr_values initial = {loop->initial.count, loop->initial.items};
        loop->node = kr_begin_while(b, initial, loop->varying);
        build_body(b, loop);
    } while (kr_while_widens(b, loop->node, loop->varying));
}

static void add_stack(kr_builder *b, rolled_loop *loop, int yield)
{
    const kr_iteration *iteration = loop->iteration;
    const kr_value *element = kr_item_tensor(b, loop->trip.yields[yield], "a scan output");
    kr_axes local = kr_local_axes(b, loop->node, element->shape);
    bool counted = iteration->most_trips != KR_MAX_SIZE && kr_is_splat(b, iteration->enters, 1) &&
                   kr_is_splat(b, loop->trip.again, 1);
    int collection = yield - (iteration->yield_count - iteration->collection_count);
    bool is_ragged = collection >= 0 && !iteration->is_one_row[collection];
    stack s = {yield, .full_size = counted && !local && !is_ragged, is_ragged};
    KR_PUSH(b->arena, loop->stacks, s);
    if (is_ragged) {
        loop->varying[loop->initial.count] = local | KR_AXIS(0);
        KR_PUSH(b->arena, loop->initial,
                kr_merge_axes(b, kr_empty_stack(b, loop->node, element), 0, 2));
    } else if (s.full_size) {
        kr_shape shape = kr_shape_insert(b->ctx, element->shape, 0, iteration->most_trips);
        KR_PUSH(b->arena, loop->initial, kr_full(b, element->dtype, shape, 0));
    } else {
        loop->varying[loop->initial.count] = local << 1 | KR_AXIS(0);
        KR_PUSH(b->arena, loop->initial, kr_empty_stack(b, loop->node, element));
    }
}

static int64_t greatest(const kr_dims *dims, kr_dim size)
{
    return kr_max64(kr_min64(kr_dim_range(dims, size).high, KR_MAX_SIZE), 0);
}

/* A size that varies ends no greater than a trip can leave it, or than all trips can grow it. */
static void bound_results(kr_dims *dims, const rolled_loop *loop)
{
    const kr_graph *body = loop->node->regions[KR_BODY];
    int64_t trips = greatest(dims, loop->iteration->most_trips);
    for (int i = 0; i < loop->initial.count; i++) {
        for (int axis = 0; axis < kr_rank(loop->initial.items[i]); axis++) {
            if (!kr_has_axis(loop->varying[i], axis))
                continue;
            kr_dim before = kr_size(body->parameters.items[i], axis);
            kr_dim after = kr_size(body->result->inputs[i], axis);
            int64_t first = greatest(dims, kr_size(loop->initial.items[i], axis));
            int64_t grown = first + trips * greatest(dims, kr_dim_sub(dims, after, before));
            kr_dim_limit(dims, kr_size(&loop->node->outputs[i], axis),
                         kr_min64(kr_max64(first, greatest(dims, after)), grown));
        }
    }
}

kr_items kr_iterate_at_run_time(kr_builder *b, const kr_iteration *iteration)
{
    int carried = iteration->state.count;
    kr_items results = kr_items_new(b, carried + iteration->yield_count);
    rolled_loop loop = {iteration,
                        .varying = KR_NEW(b->arena, kr_axes, FIRST_STATE + results.count)};
    KR_PUSH(b->arena, loop.initial, kr_scalar(b, KR_I32, 0));
    KR_PUSH(b->arena, loop.initial, iteration->enters);
    for (int i = 0; i < carried; i++)
        KR_PUSH(b->arena, loop.initial, iteration->state.items[i].tensor);

    /* The stacks' types are known only once the body has been built without them. */
    kr_checkpoint start = kr_onnx_checkpoint(iteration->node);
    build_until_settled(b, &loop, start);
    for (int i = 0; i < iteration->yield_count; i++)
        if (kr_wants_yield(iteration, i))
            add_stack(b, &loop, i);
    if (loop.stacks.count)
        build_until_settled(b, &loop, start);
    build_condition(b, &loop);

    kr_value **outputs = kr_end_while(b, loop.node).items + FIRST_STATE;
    bound_results(b->dims, &loop);
    for (int i = 0; i < carried; i++)
        results.items[i] = kr_tensor_item(outputs[i]);
    for (int i = 0; i < loop.stacks.count; i++)
        results.items[carried + loop.stacks.items[i].yield] = kr_tensor_item(outputs[carried + i]);
    return results;
}
