/* A Loop that appends to sequences, which are then concatenated, as PyTorch writes torch.cat of a
 * list. Their lengths need not be known: what each trip appends is taken for a yield. */
#include <string.h>

#include "formulas/repeat.h"
#include "import/onnx/ops/iteration.h"

typedef struct collection {
    int slot; /* in the state */
    int64_t axis, new_axis;
} collection;

typedef struct collecting {
    const kr_iteration *loop;
    KR_LIST(collection) collections;
    kr_items results;
    kr_builder *builder;
    kr_iteration rolled;
} collecting;

/* The body's inputs start with the index and the condition, and its outputs with the condition. */
static bool only_appends(const kr_proto_graph *body, int slot)
{
    if (slot + 2 >= body->parameters.count)
        return false;
    const kr_definition *before = body->parameters.items[slot + 2];
    const kr_definition *after = body->results.items[slot + 1];
    const kr_proto_node *insert = before->sole_reader;
    if (!insert || insert != after->producer || strcmp(insert->op, "SequenceInsert") != 0 ||
        insert->inputs[0] != before || (insert->input_names.count > 2 && insert->inputs[2]))
        return false;
    return after->use_count == 1;
}

static bool find_collections(kr_builder *b, collecting *c, const kr_proto_graph *body)
{
    static const char reader[] = "ConcatFromSequence";
    const kr_iteration *loop = c->loop;
    for (int slot = 0; slot < loop->state.count; slot++) {
        kr_item item = loop->state.items[slot];
        if (item.kind == KR_ITEM_TENSOR && !item.held_type)
            continue;
        collection found = {slot};
        if (item.kind != KR_ITEM_SEQUENCE || !only_appends(body, slot) ||
            !kr_onnx_is_only_read_by(loop->node, slot, reader, "axis", &found.axis) ||
            !kr_onnx_is_only_read_by(loop->node, slot, reader, "new_axis", &found.new_axis))
            return false;
        KR_PUSH(b->arena, c->collections, found);
    }
    return c->collections.count > 0;
}

/* Each sequence starts the trip empty, and its place in the state keeps a placeholder. */
static kr_trip collecting_trip(kr_builder *b, const void *argument, kr_value *index, kr_items state)
{
    const collecting *c = argument;
    const kr_iteration *loop = c->loop;
    kr_items given = {state.count, KR_COPY(b->arena, kr_item, state.items, state.count)};
    for (int i = 0; i < c->collections.count; i++)
        given.items[c->collections.items[i].slot] = kr_empty_sequence(b);
    kr_trip trip = loop->trip(b, loop->argument, index, given);

    kr_item *yields = KR_NEW(b->arena, kr_item, loop->yield_count + c->collections.count);
    for (int i = 0; i < loop->yield_count; i++)
        yields[i] = trip.yields[i];
    for (int i = 0; i < c->collections.count; i++) {
        collection each = c->collections.items[i];
        kr_values appended = kr_item_elements(b, trip.state[each.slot], "a carried sequence");
        KR_REQUIRE(b, appended.count == 1, "each trip must append one element");
        kr_value *x = appended.items[0];
        if (!each.new_axis)
            x = kr_move_axis(b, x, kr_onnx_axis(b, each.axis, kr_rank(x)), 0);
        yields[loop->yield_count + i] = kr_tensor_item(x);
        trip.state[each.slot] = state.items[each.slot];
    }
    return (kr_trip){trip.again, trip.state, yields};
}

static void roll(void *argument)
{
    collecting *c = argument;
    c->results = kr_iterate_at_run_time(c->builder, &c->rolled);
}

/* A sequence that concatenates as the real one would: its first elements, and then all the rest. */
static kr_item stand_in_sequence(kr_builder *b, collection each, kr_item initial, kr_value *rows)
{
    int axis = kr_onnx_axis(b, each.axis, kr_rank(rows));
    kr_values first = kr_item_elements(b, initial, "a carried sequence");
    kr_item sequence = kr_empty_sequence(b);
    for (int i = 0; i < first.count; i++) {
        kr_value *x = first.items[i];
        kr_require_rank(b->dims, x, "each element", kr_rank(rows) - (each.new_axis != 0));
        sequence = kr_sequence_append(b, sequence, each.new_axis ? kr_unsqueeze(b, x, axis) : x);
    }
    sequence = kr_sequence_append(b, sequence, kr_move_axis(b, rows, 0, axis));
    sequence.is_stacked = true;
    return sequence;
}

bool kr_import_collecting_loop(kr_builder *b, const kr_iteration *loop, const kr_proto_graph *body)
{
    collecting c = {loop, .builder = b, *loop};
    if (!find_collections(b, &c, body) || kr_unrolls_within(b, loop, KR_MAX_UNROLLED))
        return false;
    int count = c.collections.count;
    bool *is_one_row = KR_NEW(b->arena, bool, count);
    c.rolled.state.items = KR_COPY(b->arena, kr_item, loop->state.items, loop->state.count);
    for (int i = 0; i < count; i++) {
        is_one_row[i] = c.collections.items[i].new_axis;
        c.rolled.state.items[c.collections.items[i].slot] = kr_tensor_item(kr_scalar(b, KR_I32, 0));
    }
    c.rolled.yield_count += count;
    c.rolled.collection_count = count;
    c.rolled.is_one_row = is_one_row;
    c.rolled.trip = collecting_trip;
    c.rolled.argument = &c;
    if (kr_onnx_attempt(loop->node, roll, &c) != KR_OK)
        kr_onnx_give_up(loop->node, KR_UNSUPPORTED);

    c.results.count -= count;
    for (int i = 0; i < count; i++) {
        collection each = c.collections.items[i];
        kr_value *rows = c.results.items[c.results.count + i].tensor;
        c.results.items[each.slot] = stand_in_sequence(b, each, loop->state.items[each.slot], rows);
    }
    kr_onnx_set_items(loop->node, c.results);
    return true;
}
