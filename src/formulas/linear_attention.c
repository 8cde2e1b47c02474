/* Linear attention, which carries a state of fixed size from token to token. */
#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "formulas/repeat.h"

enum { MAX_UNROLLED_TOKENS = 32 };

/* Updates the state with the token at `time`, a scalar, and returns that token's output. */
static kr_value *advance(kr_builder *b, kr_linear_attention *r, kr_value *time)
{
    kr_value *key = kr_gather(b, r->key, time, 1), *value = kr_gather(b, r->value, time, 1);
    kr_value *state = r->state;
    if (r->decay)
        state = kr_mul(b, state, kr_gather(b, r->decay, time, 1));
    if (r->beta) {
        value = kr_sub(b, value, kr_matmul(b, key, state));
        value = kr_mul(b, value, kr_gather(b, r->beta, time, 1));
    }
    state = kr_add(b, state, kr_mul(b, kr_move_axis(b, key, 3, 2), value));
    r->state = kr_reshape(b, state, r->state->shape);
    return kr_matmul(b, kr_gather(b, r->query, time, 1), r->state);
}

static void unroll(kr_builder *b, kr_linear_attention *r, int tokens)
{
    kr_values outputs = {tokens, KR_NEW(b->arena, kr_value *, tokens)};
    kr_values states = {tokens, KR_NEW(b->arena, kr_value *, tokens)};
    for (int i = 0; i < tokens; i++) {
        outputs.items[i] = kr_unsqueeze(b, advance(b, r, kr_scalar(b, KR_I32, i)), 1);
        states.items[i] = kr_unsqueeze(b, r->state, 1);
    }
    r->outputs = kr_concat(b, outputs, 1);
    r->states = r->states ? kr_concat(b, states, 1) : NULL;
}

/* Puts one token's value in its place among those of all tokens. */
static kr_value *record(kr_builder *b, kr_value *all, kr_value *time, kr_value *value)
{
    kr_value *times = kr_broadcast(b, time, KR_SHAPE(kr_size(all, 0), 1));
    kr_value *coordinates = kr_element_coordinates(b, times, 1);
    return kr_scatter_nd(b, all, coordinates, kr_unsqueeze(b, value, 1), KR_SCATTER_REPLACE);
}

enum { STATE, OUTPUTS, STATES }; /* what a loop carries */

static void take_token(kr_builder *b, kr_value *time, kr_value **carried, const void *argument)
{
    kr_linear_attention r = *(const kr_linear_attention *)argument;
    r.state = carried[STATE];
    carried[OUTPUTS] = record(b, carried[OUTPUTS], time, advance(b, &r, time));
    carried[STATE] = r.state;
    if (r.states)
        carried[STATES] = record(b, carried[STATES], time, r.state);
}

void kr_attend_linearly(kr_builder *b, kr_linear_attention *r, kr_dim tokens)
{
    if (!kr_is_static(tokens) || tokens > MAX_UNROLLED_TOKENS) {
        kr_value *carried[] = {r->state, r->outputs, r->states};
        kr_repeat_in_loop(b, tokens, (kr_values){r->states ? 3 : 2, carried}, take_token, r);
        r->state = carried[STATE];
        r->outputs = carried[OUTPUTS];
        r->states = carried[STATES];
    } else if (tokens > 0) {
        unroll(b, r, (int)tokens);
    }
}
