/* The solver makes moves. A move starts at a transpose, and proposes for every free op that it can
 * reach the turn that would agree with the other side of that transpose. Each op then either keeps
 * its turn or takes the proposal, and a minimum cut makes all those choices at once. That is exact
 * for two layouts; for more, moves are repeated while they pay. */
#include "passes/layout/factors.h"
#include "passes/layout/min_cut.h"
#include "passes/layout/problem.h"

/* These bound the moves that reach one op, and so keep the time linear. */
enum { MAX_ROUNDS = 6, MAX_PROPOSALS = 8 };

/* A transpose of unit axes is only a reshape. It costs a token, which settles ties. */
enum { TOKEN_COST = 1, BYTE_COST = 16 };

/* One order of a buffer, and who asks for it. */
typedef struct demand {
    uint64_t key;
    bool is_certain;         /* some port asks for it whatever is chosen */
    KR_LIST(int) choices[2]; /* that ask for it if they say no, and if they say yes */
} demand;

typedef struct move {
    kr_layout_problem *problem;
    kr_arena *arena;
    int number;
    KR_LIST(kr_site *) sites;
    KR_LIST(kr_buffer *) buffers;
    KR_LIST(demand) demands; /* reused from buffer to buffer */
    int demand_count;
} move;

/* Packs into a number the order that a port asks for, leaving some axes out. */
static uint64_t port_key(const kr_layout_port *port, const kr_turn *turn, kr_axes ignored)
{
    const kr_perm *step = port->is_output ? &turn->output : &turn->inputs;
    uint64_t key = 0;
    for (int i = 0; i < port->view.rank; i++) {
        int axis = port->view.axes[port->turns ? step->axes[i] : i];
        if (!kr_has_axis(ignored, axis))
            key = key << 4 | (uint64_t)(axis + 1);
    }
    return key;
}

static uint64_t turn_key(const kr_turn *turn)
{
    uint64_t keys[2] = {0};
    for (int i = 0; i < turn->inputs.rank; i++)
        keys[0] = keys[0] << 4 | turn->inputs.axes[i];
    for (int i = 0; i < turn->output.rank; i++)
        keys[1] = keys[1] << 4 | turn->output.axes[i];
    return kr_hash_int(kr_hash_int(0, keys[0]), keys[1]);
}

/* Whether the target would take the op in this turn: a softmax must keep its axis last. */
static bool is_acceptable(kr_layout_problem *p, const kr_node *node, const kr_turn *turn)
{
    const kr_op_support *support = &p->target->ops[node->op];
    if (!support->check)
        return true;
    kr_value operand = *node->inputs[0], result = *node->outputs;
    operand.shape = kr_shape_permute(operand.shape, turn->inputs);
    result.shape = kr_shape_permute(result.shape, turn->output);
    kr_node turned = *node;
    turned.inputs = kr_copy_inputs(p->arena, node).items;
    turned.inputs[0] = &operand;
    turned.outputs = &result;
    turned.attrs = kr_turned_attrs(node, turn);
    return support->check(&p->builder, &turned) == NULL;
}

/* The turn in which a port asks for the given order, if its op has one. */
static bool turn_for(kr_layout_problem *p, const kr_layout_port *port, kr_perm order, kr_turn *turn)
{
    const kr_node *node = port->site->node;
    turn->inputs = turn->output = kr_perm_compose(kr_perm_invert(port->view), order);
    if (node->op != KR_OP_RESHAPE)
        return is_acceptable(p, node, turn);
    kr_shape from = node->inputs[0]->shape, to = node->outputs->shape;
    kr_dims *dims = p->builder.dims;
    return port->is_output ? kr_layout_through_reshape(dims, to, from, turn->output, &turn->inputs)
                           : kr_layout_through_reshape(dims, from, to, turn->inputs, &turn->output);
}

static bool was_tried(const kr_site *site, uint64_t key)
{
    for (int i = 0; i < site->tried.count; i++)
        if (site->tried.items[i] == key)
            return true;
    return site->tried.count >= MAX_PROPOSALS;
}

/* Proposes an order to each free op on a buffer that this move has not reached. */
static void propose(move *m, kr_buffer *buffer, kr_perm order)
{
    if (buffer->move == m->number)
        return;
    buffer->move = m->number;
    KR_PUSH(m->arena, m->buffers, buffer);
    for (int i = 0; i < buffer->ports.count; i++) {
        const kr_layout_port *port = buffer->ports.items[i];
        kr_site *site = port->site;
        if (!port->turns || site->move == m->number ||
            !turn_for(m->problem, port, order, &site->proposal))
            continue;
        uint64_t key = turn_key(&site->proposal);
        if (key == turn_key(&site->turn) || was_tried(site, key))
            continue;
        KR_PUSH(m->problem->arena, site->tried, key);
        site->move = m->number;
        site->choice = m->sites.count;
        KR_PUSH(m->arena, m->sites, site);
    }
}

static void spread(move *m)
{
    for (int next = 0; next < m->sites.count; next++) {
        kr_site *site = m->sites.items[next];
        for (int i = 0; i < site->port_count; i++)
            if (site->ports[i].turns && site->ports[i].buffer)
                propose(m, site->ports[i].buffer, kr_port_order(&site->ports[i], &site->proposal));
    }
}

static demand *demand_for(move *m, uint64_t key)
{
    for (int i = 0; i < m->demand_count; i++)
        if (m->demands.items[i].key == key)
            return &m->demands.items[i];
    if (m->demand_count == m->demands.count)
        KR_PUSH(m->arena, m->demands, (demand){0});
    demand *d = &m->demands.items[m->demand_count++];
    d->key = key;
    d->is_certain = false;
    d->choices[0].count = d->choices[1].count = 0;
    return d;
}

static void list_demands(move *m, const kr_buffer *buffer, kr_axes ignored)
{
    m->demand_count = 0;
    for (int i = 0; i < buffer->ports.count; i++) {
        const kr_layout_port *port = buffer->ports.items[i];
        const kr_site *site = port->site;
        uint64_t keys[2] = {port_key(port, &site->turn, ignored)};
        keys[1] = site->move == m->number ? port_key(port, &site->proposal, ignored) : keys[0];
        for (int answer = 0; answer < 2; answer++) {
            demand *d = demand_for(m, keys[answer]);
            d->is_certain |= keys[0] == keys[1];
            KR_PUSH(m->arena, d->choices[answer], site->choice);
        }
    }
}

/* Charges for each order that the buffer may be asked for, and returns what is charged now. An
 * order that both answers can ask for is charged to each: too much at worst, and right for now. */
static int64_t charge_demands(const move *m, kr_cut *cut, int64_t cost)
{
    int64_t current = 0;
    for (int i = 0; i < m->demand_count; i++) {
        const demand *d = &m->demands.items[i];
        for (int answer = 0; answer < 2 && !d->is_certain; answer++)
            if (d->choices[answer].count)
                kr_cut_charge_any(cut, d->choices[answer].items, d->choices[answer].count, answer,
                                  cost);
        current += !d->is_certain && d->choices[0].count ? cost : 0;
    }
    return current;
}

static int64_t charge(move *m, kr_cut *cut, const kr_buffer *buffer)
{
    list_demands(m, buffer, 0);
    int64_t tokens = charge_demands(m, cut, TOKEN_COST);
    if (buffer->unit_axes)
        list_demands(m, buffer, buffer->unit_axes);
    return tokens + charge_demands(m, cut, buffer->size * BYTE_COST);
}

static bool choose(move *m)
{
    kr_cut *cut = kr_cut_new(m->arena, m->sites.count);
    int64_t current = 0;
    for (int i = 0; i < m->buffers.count; i++)
        current += charge(m, cut, m->buffers.items[i]);
    bool *answers = KR_NEW(m->arena, bool, m->sites.count);
    if (kr_cut_solve(cut, answers) >= current)
        return false;
    for (int i = 0; i < m->sites.count; i++)
        if (answers[i])
            m->sites.items[i]->turn = m->sites.items[i]->proposal;
    return true;
}

static bool is_contested(const kr_buffer *buffer)
{
    const kr_layout_port *producer = buffer->ports.items[0];
    uint64_t made = port_key(producer, &producer->site->turn, 0);
    for (int i = 1; i < buffer->ports.count; i++) {
        const kr_layout_port *port = buffer->ports.items[i];
        if (port_key(port, &port->site->turn, 0) != made)
            return true;
    }
    return false;
}

/* Tries a move for each order in which the buffer is asked for. */
static bool settle(kr_layout_problem *p, kr_buffer *buffer, int *move_count)
{
    kr_arena scratch = {p->arena->ctx};
    bool improved = false;
    uint64_t seeds[MAX_PROPOSALS];
    int seed_count = 0;
    for (int i = 0; i < buffer->ports.count && seed_count < MAX_PROPOSALS; i++) {
        const kr_layout_port *port = buffer->ports.items[i];
        kr_perm order = kr_port_order(port, &port->site->turn);
        int known = 0;
        seeds[seed_count] = port_key(port, &port->site->turn, 0);
        while (seeds[known] != seeds[seed_count])
            known++;
        if (known < seed_count)
            continue;
        seed_count++;
        move m = {p, &scratch, ++*move_count};
        propose(&m, buffer, order);
        spread(&m);
        improved |= m.sites.count && choose(&m);
    }
    kr_arena_clear(&scratch);
    return improved;
}

void kr_solve_layout(kr_layout_problem *problem)
{
    int move_count = 0;
    bool improved = true;
    for (int round = 0; round < MAX_ROUNDS && improved; round++) {
        improved = false;
        for (int i = 0; i < problem->sites.count; i++)
            problem->sites.items[i]->tried.count = 0;
        for (int i = 0; i < problem->sites.count; i++) {
            const kr_site *site = problem->sites.items[i];
            for (int j = site->node->input_count; j < site->port_count; j++)
                if (is_contested(site->ports[j].buffer))
                    improved |= settle(problem, site->ports[j].buffer, &move_count);
        }
    }
}
