/* One step of an RNN, GRU or LSTM. Every state and gate is [1, batch, hidden]. */
#ifndef KR_FORMULAS_CELLS_H
#define KR_FORMULAS_CELLS_H

#include "formulas/composite.h"

enum { KR_MAX_CELL_STATES = 2 };

/* The cell of one direction. */
typedef struct kr_cell {
    kr_composite_kind kind;
    kr_dim hidden;
    kr_recurrent_attrs form; /* its functions start with those of this direction */

    kr_value *input_weights;     /* [1, inputs, gates * hidden] */
    kr_value *recurrent_weights; /* [1, hidden, gates * hidden] */

    /* Each is NULL or has gates side by side along the last of three axes. */
    kr_value *input_bias, *recurrent_bias, *peepholes;
} kr_cell;

typedef struct kr_cell_state {
    int count;
    kr_value *items[KR_MAX_CELL_STATES]; /* h, which is also the output; then an LSTM's c */
} kr_cell_state;

/* The attributes of an rnn, gru or lstm that has the usual activations and no clip. */
kr_composite_attrs kr_usual_recurrence(kr_arena *arena, kr_composite_kind kind,
                                       kr_direction direction);

static inline int kr_direction_count(kr_direction direction)
{
    return direction == KR_BIDIRECTIONAL ? 2 : 1;
}

kr_cell kr_cell_of(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in, int direction);

/* All that does not depend on the state, for x[steps, batch, inputs], as one product. */
kr_value *kr_cell_project(kr_builder *b, const kr_cell *cell, kr_value *x);

kr_cell_state kr_cell_step(kr_builder *b, const kr_cell *cell, kr_value *projected,
                           kr_cell_state state);

#endif
