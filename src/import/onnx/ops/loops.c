/* Loop and Scan. */
#include "formulas/repeat.h"
#include "formulas/shapes.h"
#include "import/onnx/ops/iteration.h"

static kr_items inputs_between(kr_builder *b, kr_onnx_node *node, int first, int end)
{
    kr_items inputs = kr_items_new(b, (int)kr_max64(end - first, 0));
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = kr_onnx_item(node, first + i);
    return inputs;
}

/* The body's results, after the first `skipped`, are the state and then the yields. */
static int count_yields(kr_builder *b, const kr_proto_graph *body, int skipped)
{
    if (body->results.count < skipped)
        kr_fail(b->ctx, KR_INVALID_MODEL, "its body must have at least %d outputs, not %d", skipped,
                body->results.count);
    return body->results.count - skipped;
}

/* ---- Loop ---- */

enum { TRIPS, CONDITION, FIRST_CARRIED };

typedef struct loop {
    kr_onnx_node *node;
    const kr_proto_graph *body;
} loop;

/* ONNX Runtime passes the index and the condition as vectors to a body that declares them so. */
static kr_item as_declared(kr_builder *b, const kr_proto_graph *body, int index, kr_value *scalar)
{
    bool is_vector =
        index < body->parameters.count && body->parameters.items[index]->info->dims.count;
    return kr_tensor_item(kr_with_rank(b, scalar, is_vector));
}

static kr_trip loop_trip(kr_builder *b, const void *argument, kr_value *index, kr_items state)
{
    const loop *l = argument;
    kr_items arguments = kr_items_new(b, FIRST_CARRIED + state.count);
    arguments.items[TRIPS] = as_declared(b, l->body, TRIPS, kr_cast(b, index, KR_I64));
    arguments.items[CONDITION] = as_declared(b, l->body, CONDITION, kr_scalar(b, KR_BOOL, 1));
    for (int i = 0; i < state.count; i++)
        arguments.items[FIRST_CARRIED + i] = state.items[i];
    kr_item *results = kr_onnx_inline(b, l->node, l->body, arguments).items;
    kr_value *again = kr_item_scalar(b, results[0], KR_ONLY(KR_BOOL), "the body's condition");
    return (kr_trip){again, results + 1, results + 1 + state.count};
}

static kr_dim most_trips(kr_builder *b, kr_item trips)
{
    if (trips.kind == KR_ITEM_OMITTED)
        return KR_MAX_SIZE;
    kr_dim most = kr_element_as_dim(b, kr_item_scalar(b, trips, KR_INDICES, "the trip count"), 0);
    return kr_dim_max(b->dims, kr_is_static(most) ? kr_min64(most, KR_MAX_SIZE) : most, 0);
}

/* As in ONNX Runtime, the body's condition ends the loop even if the node is given none. */
static void import_loop(kr_builder *b, kr_onnx_node *node)
{
    loop l = {node, kr_onnx_graph(node, "body")};
    kr_item condition = kr_onnx_item(node, CONDITION);
    kr_iteration iteration = {node, most_trips(b, kr_onnx_item(node, TRIPS)), .trip = loop_trip,
                              .argument = &l};
    iteration.enters = condition.kind == KR_ITEM_OMITTED
                           ? kr_scalar(b, KR_BOOL, 1)
                           : kr_item_scalar(b, condition, KR_ONLY(KR_BOOL), "the condition");
    iteration.state = inputs_between(b, node, FIRST_CARRIED, kr_onnx_input_count(node));
    iteration.yield_count = count_yields(b, l.body, 1 + iteration.state.count);
    if (!kr_import_collecting_loop(b, &iteration, l.body))
        kr_onnx_set_items(node, kr_iterate(b, &iteration));
}

/* ---- Scan ---- */

typedef struct scan {
    kr_onnx_node *node;
    const kr_proto_graph *body;
    kr_values scanned; /* each along its first axis, forwards */
} scan;

static kr_trip scan_trip(kr_builder *b, const void *argument, kr_value *index, kr_items state)
{
    const scan *s = argument;
    kr_items arguments = kr_items_new(b, state.count + s->scanned.count);
    for (int i = 0; i < state.count; i++)
        arguments.items[i] = state.items[i];
    for (int i = 0; i < s->scanned.count; i++)
        arguments.items[state.count + i] =
            kr_tensor_item(kr_gather(b, s->scanned.items[i], index, 0));
    kr_item *results = kr_onnx_inline(b, s->node, s->body, arguments).items;
    return (kr_trip){kr_scalar(b, KR_BOOL, 1), results, results + state.count};
}

/* An element of an attribute that has one for each of `count` tensors, or is absent. */
static int64_t setting(kr_builder *b, kr_onnx_node *node, const char *name, int count, int index)
{
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    if (list.count && list.count != count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "its attribute \"%s\" must have %d elements, not %d",
                name, count, list.count);
    return list.count ? list.items[index] : 0;
}

static kr_value *in_direction(kr_builder *b, kr_value *x, int64_t direction)
{
    if (direction != 0 && direction != 1)
        kr_fail(b->ctx, KR_INVALID_MODEL, "a direction must be 0 or 1");
    return direction ? kr_reverse(b, x, KR_AXIS(0)) : x;
}

/* Scans the last `count` inputs, with the others as state. */
static kr_items run_scan(kr_builder *b, kr_onnx_node *node, kr_items inputs, int count)
{
    const char *directions = kr_onnx_opset(node) < 9 ? "directions" : "scan_input_directions";
    scan s = {node, kr_onnx_graph(node, "body"), {count, KR_NEW(b->arena, kr_value *, count)}};
    kr_iteration iteration = {node, .enters = kr_scalar(b, KR_BOOL, 1),
                              .state = {inputs.count - count, inputs.items}, .trip = scan_trip,
                              .argument = &s};
    for (int i = 0; i < count; i++) {
        kr_value *x = kr_item_tensor(b, inputs.items[iteration.state.count + i], "a scanned input");
        int axis = kr_onnx_axis(b, setting(b, node, "scan_input_axes", count, i), kr_rank(x));
        kr_dim length = kr_size(x, axis);
        if (!kr_dim_unify(b->dims, i ? iteration.most_trips : length, length,
                          &iteration.most_trips))
            kr_fail(b->ctx, KR_INVALID_MODEL, "its scanned inputs differ in length");
        s.scanned.items[i] =
            in_direction(b, kr_move_axis(b, x, axis, 0), setting(b, node, directions, count, i));
    }
    iteration.yield_count = count_yields(b, s.body, iteration.state.count);
    return kr_iterate(b, &iteration);
}

static void arrange_yields(kr_builder *b, kr_onnx_node *node, kr_items outputs, int first)
{
    static const char directions[] = "scan_output_directions", axes[] = "scan_output_axes";
    int count = outputs.count - first;
    kr_onnx_has(node, directions);
    kr_onnx_has(node, axes);
    for (int i = 0; i < count; i++) {
        kr_value *y = outputs.items[first + i].tensor;
        if (!y)
            continue;
        int axis = kr_onnx_axis(b, setting(b, node, axes, count, i), kr_rank(y));
        y = in_direction(b, y, setting(b, node, directions, count, i));
        outputs.items[first + i].tensor = kr_move_axis(b, y, 0, axis);
    }
}

static int64_t common_batch(kr_builder *b, kr_items inputs)
{
    kr_dim batch = 0;
    for (int i = 0; i < inputs.count; i++) {
        const kr_value *x = kr_item_tensor(b, inputs.items[i], "each input");
        if (!kr_rank(x) || !kr_dim_unify(b->dims, i ? batch : kr_size(x, 0), kr_size(x, 0), &batch))
            kr_fail(b->ctx, KR_INVALID_MODEL, "its inputs must share a batch axis");
    }
    if (kr_require_static(b->dims, batch, "the batch size") == 0 || batch > KR_MAX_UNROLLED)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the batch size must be from 1 to %d", KR_MAX_UNROLLED);
    return batch;
}

/* In opset 8 every tensor has a leading batch axis, and each of its rows is scanned apart. */
static kr_items run_batched_scan(kr_builder *b, kr_onnx_node *node, kr_items inputs, int count)
{
    if (kr_onnx_optional_input(node, 0))
        kr_fail(b->ctx, KR_UNSUPPORTED, "kerf does not convert a Scan with sequence_lens");
    int batch = (int)common_batch(b, inputs);
    kr_items *rows = KR_NEW(b->arena, kr_items, batch);
    for (int row = 0; row < batch; row++) {
        kr_value *index = kr_scalar(b, KR_I32, row);
        kr_items sliced = kr_items_new(b, inputs.count);
        for (int i = 0; i < inputs.count; i++)
            sliced.items[i] = kr_tensor_item(kr_gather(b, inputs.items[i].tensor, index, 0));
        rows[row] = run_scan(b, node, sliced, count);
    }
    kr_items outputs = kr_items_new(b, rows->count);
    kr_values parts = {batch, KR_NEW(b->arena, kr_value *, batch)};
    for (int i = 0; i < outputs.count; i++) {
        if (!kr_onnx_wants_output(node, i))
            continue;
        for (int row = 0; row < batch; row++)
            parts.items[row] = kr_item_tensor(b, rows[row].items[i], "each output");
        outputs.items[i] = kr_tensor_item(kr_stack(b, parts, 0));
    }
    return outputs;
}

static void import_scan(kr_builder *b, kr_onnx_node *node)
{
    bool batched = kr_onnx_opset(node) < 9;
    kr_items inputs = inputs_between(b, node, batched, kr_onnx_input_count(node));
    int64_t count = kr_onnx_required_int(node, "num_scan_inputs");
    if (count < 1 || count > inputs.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "num_scan_inputs must be from 1 to %d", inputs.count);
    kr_items outputs = (batched ? run_batched_scan : run_scan)(b, node, inputs, (int)count);
    if (!batched)
        arrange_yields(b, node, outputs, inputs.count - (int)count);
    kr_onnx_set_items(node, outputs);
}

const kr_onnx_op kr_onnx_loops_ops[] = {
    {"Loop", import_loop,
     .limits = "a loop that changes a rank, or does more with a sequence than collect it for "
               "ConcatFromSequence, is unrolled, so its number of trips must be known at "
               "conversion, and at most 4096"},
    {"Scan", import_scan,
     .limits = "in opset 8, the batch size must be static and sequence_lens is refused"},
    {0},
};
