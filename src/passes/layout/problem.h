/* The layout problem of one graph.
 *
 * Transposes are taken out of the graph: each value becomes a view of a buffer, which some other
 * op makes. That op and the buffer's readers each touch it through a port. A buffer must exist in
 * every axis order that its ports ask for, and each order but the first costs one transpose. Ops
 * with an axis rule are free to work in any order, and the solver chooses for them. */
#ifndef KR_PASSES_LAYOUT_PROBLEM_H
#define KR_PASSES_LAYOUT_PROBLEM_H

#include "passes/rewrite.h"

typedef struct kr_site kr_site;
typedef struct kr_buffer kr_buffer;

typedef struct kr_layout_port {
    kr_site *site;
    kr_buffer *buffer; /* NULL for a constant, which is free in any order */
    kr_perm view;      /* the op sees the buffer transposed by this */
    bool is_output;
    bool turns; /* with its op; otherwise it always asks for the order that it sees */
} kr_layout_port;

struct kr_buffer {
    kr_value *value;
    int64_t size; /* in bytes, with nominal sizes for symbols */
    kr_axes unit_axes;
    KR_LIST(kr_layout_port *) ports; /* the producer's is first */
    int move;                        /* the last one that priced it */
};

/* The transposes of an op's operands and of its result. They differ only for a reshape. */
typedef struct kr_turn {
    kr_perm inputs, output;
} kr_turn;

/* An op, with a port for each operand and then for each result. */
struct kr_site {
    kr_node *node;
    kr_layout_port *ports;
    int port_count;
    kr_turn turn;

    int move, choice; /* the last move that reached it, and its number there */
    kr_turn proposal;
    KR_LIST(uint64_t) tried; /* the proposals of this round */
};

typedef struct kr_layout_problem {
    kr_arena *arena;
    kr_builder builder;
    const kr_target *target;
    KR_LIST(kr_site *) sites; /* in order of execution */
    kr_layout_port *views;    /* by value id: the buffer and the view that a value is */
} kr_layout_problem;

/* The order, in the buffer's own axes, for which a port asks when its op has this turn. */
static inline kr_perm kr_port_order(const kr_layout_port *port, const kr_turn *turn)
{
    if (!port->turns)
        return port->view;
    return kr_perm_compose(port->view, port->is_output ? turn->output : turn->inputs);
}

kr_attrs kr_turned_attrs(const kr_node *node, const kr_turn *turn);

/* Sets the turn of each site. It never ends worse than it began. */
void kr_solve_layout(kr_layout_problem *problem);

#endif
