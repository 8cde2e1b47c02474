/* One step of an RNN, GRU or LSTM. Every state and gate is [1, batch, hidden]. */
#ifndef KR_IMPORT_ONNX_OPS_CELLS_H
#define KR_IMPORT_ONNX_OPS_CELLS_H

#include "import/onnx/ops/named_activations.h"
#include "import/onnx/ops/operands.h"

typedef enum kr_cell_kind { KR_RNN, KR_GRU, KR_LSTM } kr_cell_kind;

enum { KR_MAX_CELL_FUNCTIONS = 3, KR_MAX_CELL_STATES = 2 };

/* The cell of one direction. */
typedef struct kr_cell {
    kr_cell_kind kind;
    kr_dim hidden;
    kr_activation functions[KR_MAX_CELL_FUNCTIONS];
    double clip;
    bool couples_gates;       /* LSTM: the forget gate is 1 - the input gate */
    bool linear_before_reset; /* GRU */

    kr_value *input_weights;     /* [1, inputs, gates * hidden] */
    kr_value *recurrent_weights; /* [1, hidden, gates * hidden] */

    /* Each is NULL or has gates side by side along the last of three axes. */
    kr_value *input_bias, *recurrent_bias, *peepholes;
} kr_cell;

typedef struct kr_cell_state {
    int count;
    kr_value *items[KR_MAX_CELL_STATES]; /* h, which is also the output; then an LSTM's c */
} kr_cell_state;

kr_cell kr_onnx_cell(kr_builder *b, kr_onnx_node *node, int direction, int directions);

kr_recurrent_attrs kr_describe_cells(kr_builder *b, kr_onnx_node *node, kr_direction direction);

/* All that does not depend on the state, for x[steps, batch, inputs], as one product. */
kr_value *kr_cell_project(kr_builder *b, const kr_cell *cell, kr_value *x);

kr_cell_state kr_cell_step(kr_builder *b, const kr_cell *cell, kr_value *projected,
                           kr_cell_state state);

#endif
