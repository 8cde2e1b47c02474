/* RNN, GRU and LSTM: running a cell over time. Inside, time is always the first axis. */
#include "formulas/cells.h"
#include "formulas/indexing.h"
#include "formulas/repeat.h"

enum { MAX_UNROLLED_STEPS = 128, MAX_UNROLLED_WEIGHTS = 1 << 18 };

/* One direction's pass over the sequence. */
typedef struct sweep {
    kr_cell cell;
    bool backward, keeps_outputs;
    kr_value *projected; /* [steps, batch, gates * hidden] */
    kr_value *active;    /* [steps, batch, 1]: whether a step is within its sequence; or NULL */
    kr_cell_state state;
    kr_value *outputs; /* [steps, batch, hidden] */
} sweep;

/* `time` is int32[1]. Steps past a sequence's end leave its state alone, so a backward sweep
 * starts in earnest at each sequence's own last step. */
static kr_cell_state advance(kr_builder *b, const sweep *s, kr_value *time, kr_cell_state state)
{
    kr_cell_state next = kr_cell_step(b, &s->cell, kr_gather(b, s->projected, time, 0), state);
    for (int i = 0; s->active && i < next.count; i++)
        next.items[i] =
            kr_select(b, kr_gather(b, s->active, time, 0), next.items[i], state.items[i]);
    return next;
}

static void unroll(kr_builder *b, sweep *s, int steps)
{
    kr_values outputs = {steps, KR_NEW(b->arena, kr_value *, steps)};
    for (int i = 0; i < steps; i++) {
        int64_t time = s->backward ? steps - 1 - i : i;
        s->state = advance(b, s, kr_ints(b, KR_I32, KR_SHAPE(1), &time), s->state);
        outputs.items[time] = s->state.items[0];
    }
    s->outputs = kr_concat(b, outputs, 0);
}

/* What a loop carries, in order: the time, the state, and the outputs if they are kept. */
static kr_values pack(kr_builder *b, const sweep *s, kr_value *time)
{
    kr_values carried = {0, KR_NEW(b->arena, kr_value *, KR_MAX_CELL_STATES + 2)};
    carried.items[carried.count++] = time;
    for (int i = 0; i < s->state.count; i++)
        carried.items[carried.count++] = s->state.items[i];
    if (s->keeps_outputs)
        carried.items[carried.count++] = s->outputs;
    return carried;
}

static sweep unpack(sweep s, kr_value *const *carried)
{
    for (int i = 0; i < s.state.count; i++)
        s.state.items[i] = carried[1 + i];
    s.outputs = s.keeps_outputs ? carried[1 + s.state.count] : NULL;
    return s;
}

static void build_condition(kr_builder *b, const sweep *s)
{
    kr_value *time = kr_reshape(b, b->graph->parameters.items[0], KR_SCALAR);
    kr_value *more = s->backward ? kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, time)
                                 : kr_binary(b, KR_OP_LESS, time,
                                             kr_dim_scalar(b, KR_I32, kr_size(s->projected, 0)));
    kr_return(b, KR_VALUES(more));
}

static void build_body(kr_builder *b, const sweep *outer)
{
    kr_value *time = b->graph->parameters.items[0];
    sweep s = unpack(*outer, b->graph->parameters.items);
    s.state = advance(b, &s, time, s.state);
    if (s.keeps_outputs)
        s.outputs = kr_push_row(b, s.outputs, s.state.items[0], 0);
    time = kr_offset(b, time, s.backward ? -1 : 1);
    kr_return(b, pack(b, &s, time));
}

static void loop(kr_builder *b, sweep *s)
{
    const kr_value *h = s->state.items[0];
    kr_dim steps = kr_size(s->projected, 0),
           first = s->backward ? kr_dim_sub(b->dims, steps, 1) : 0;
    kr_value *time = kr_dims_value(b, KR_I32, KR_SHAPE(1), &first);
    s->outputs = kr_full(b, h->dtype, kr_shape_with(h->shape, 0, steps), 0);
    kr_node *node = kr_begin_while(b, pack(b, s, time), NULL);
    kr_builder condition = kr_region(b, node, KR_CONDITION), body = kr_region(b, node, KR_BODY);
    build_condition(&condition, s);
    build_body(&body, s);
    *s = unpack(*s, kr_end_while(b, node).items);
    if (s->keeps_outputs && s->backward)
        s->outputs = kr_reverse(b, s->outputs, KR_AXIS(0));
}

/* Swaps time or direction with the batch, if that comes first. */
static kr_value *swap_layout(kr_builder *b, const kr_recurrent_attrs *form, kr_value *x)
{
    kr_require_rank(b->dims, x, "the input and each initial state", 3);
    return form->batch_first ? kr_transpose(b, x, KR_PERM(1, 0, 2)) : x;
}

static kr_cell_state initial_state(kr_builder *b, kr_roles in, const sweep *s, int direction)
{
    int directions = kr_direction_count(s->cell.form.direction);
    kr_shape shape = KR_SHAPE(1, kr_size(s->projected, 1), s->cell.hidden);
    kr_cell_state state = {s->cell.kind == KR_COMPOSITE_LSTM ? 2 : 1};
    for (int i = 0; i < state.count; i++) {
        kr_value *given = in.items[KR_RNN_H + i];
        if (!given) {
            state.items[i] = kr_full(b, s->projected->dtype, shape, 0);
            continue;
        }
        given = swap_layout(b, &s->cell.form, given);
        kr_require_shape(b, given, "an initial state", kr_shape_with(shape, 0, directions));
        state.items[i] = kr_reshape(b, kr_slice_axis(b, given, 0, direction, 1, 1), shape);
    }
    return state;
}

/* The lengths as [1, batch, 1], or NULL if every sequence is known to be whole. */
static kr_value *sequence_lengths(kr_builder *b, kr_value *lengths, const kr_value *x)
{
    if (!lengths)
        return NULL;
    kr_require_shape(b, lengths, "sequence_lens", KR_SHAPE(kr_size(x, 1)));
    if (kr_is_static(kr_size(x, 0)) && kr_is_splat(b, lengths, (double)kr_size(x, 0)))
        return NULL;
    return kr_reshape(b, lengths, KR_SHAPE(1, kr_size(x, 1), 1));
}

/* Outputs past a sequence's end are 0; so, as in ONNX Runtime, is the state of an empty one. */
static void clear_unused(kr_builder *b, sweep *s, kr_value *lengths)
{
    kr_value *zero = kr_scalar(b, s->projected->dtype, 0);
    if (s->keeps_outputs)
        s->outputs = kr_select(b, s->active, s->outputs, zero);
    kr_value *started = kr_scalar_binary(b, KR_OP_LESS, 0, lengths);
    for (int i = 0; i < s->state.count; i++)
        s->state.items[i] = kr_select(b, started, s->state.items[i], zero);
}

/* A runtime packs the weights anew for each step that is spelled out, and the copies must stay in
 * its cache. But only such steps get ranges of their own when they are calibrated. */
static int64_t most_unrolled(kr_builder *b, const sweep *s)
{
    if (s->cell.form.must_unroll)
        return KR_MAX_UNROLLED;
    kr_dim weights = kr_shape_count(b->dims, s->cell.recurrent_weights->shape);
    if (!kr_is_static(weights) || b->module->rounding.has_integer_kernels)
        return MAX_UNROLLED_STEPS;
    return kr_min64(1 + MAX_UNROLLED_WEIGHTS / kr_max64(weights, 1), MAX_UNROLLED_STEPS);
}

static sweep run_direction(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in,
                           int direction)
{
    const kr_recurrent_attrs *form = &attrs->recurrent;
    kr_value *x = swap_layout(b, form, in.items[KR_RNN_X]);
    KR_REQUIRE(b, kr_is_float(x->dtype), "the input must be of a float type");
    sweep s = {kr_cell_of(b, attrs, in, direction),
               .backward = form->direction == KR_REVERSE || direction == 1,
               .keeps_outputs = attrs->result_roles >> KR_RNN_OUTPUTS & 1};
    s.projected = kr_cell_project(b, &s.cell, x);
    s.state = initial_state(b, in, &s, direction);
    kr_value *lengths = sequence_lengths(b, in.items[KR_RNN_LENGTHS], x);
    if (lengths)
        s.active = kr_binary(b, KR_OP_LESS, kr_positions(b, lengths->dtype, x->shape, 0), lengths);

    kr_dim steps = kr_size(x, 0);
    bool can_unroll = kr_is_static(steps) && steps <= most_unrolled(b, &s);
    if (form->must_unroll && !can_unroll)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it has %s steps, and only a fixed number up to %d can be unrolled\n"
                "fix the input's shape, or let it be a loop",
                kr_dim_text(b->dims, steps), KR_MAX_UNROLLED);
    if (steps == 0)
        s.outputs = kr_slice_axis(b, s.state.items[0], 0, 0, 0, 1);
    else if (can_unroll && !kr_is_decomposing(b))
        unroll(b, &s, (int)steps);
    else
        loop(b, &s);
    if (lengths)
        clear_unused(b, &s, lengths);
    return s;
}

kr_roles kr_formula_recurrent(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    const kr_recurrent_attrs *form = &attrs->recurrent;
    kr_roles out = {0};
    sweep sweeps[2];
    kr_values parts = {kr_direction_count(form->direction), (kr_value *[2]){0}};
    for (int d = 0; d < parts.count; d++)
        sweeps[d] = run_direction(b, attrs, in, d);

    for (int i = 0; i < sweeps[0].state.count; i++) {
        for (int d = 0; d < parts.count; d++)
            parts.items[d] = sweeps[d].state.items[i];
        out.items[KR_RNN_LAST_H + i] = swap_layout(b, form, kr_concat(b, parts, 0));
    }
    if (!sweeps[0].keeps_outputs)
        return out;
    int direction_axis = form->batch_first ? 2 : 1;
    for (int d = 0; d < parts.count; d++)
        parts.items[d] = kr_unsqueeze(b, swap_layout(b, form, sweeps[d].outputs), direction_axis);
    out.items[KR_RNN_OUTPUTS] = kr_concat(b, parts, direction_axis);
    return out;
}
