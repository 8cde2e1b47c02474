/* A type rule unifies the sizes that must be equal for its node to run. Every node of a graph runs
 * whenever the graph does, so each such demand is a fact throughout the graph. */
#include "ir/polynomial.h"
#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/static_shapes/static_shapes.h"

/* One size may settle another, which then takes a further round. */
enum { MAX_ROUNDS = 16 };

/* A size that is read from a tensor's axis cannot be changed here: its node would not follow. */
static bool is_computed(const kr_dims *dims, kr_dim dim)
{
    const kr_expr *expr = kr_dim_expr(dims, dim);
    for (int i = 0; i < expr->symbol_count; i++) {
        const kr_node *binder = kr_dim_expr(dims, expr->symbols[i])->binder;
        if (!binder || binder->attrs.bind.axis >= 0)
            return false;
    }
    return expr->kind != KR_EXPR_PRODUCT;
}

static void solve(void *substitution, kr_dim a, kr_dim b)
{
    kr_substitution *q = substitution;
    kr_dims *dims = q->dims;
    kr_polynomial zero = {0};
    kr_polynomial_add(dims, &zero, 1, kr_dim_sub(dims, a, b));
    if (zero.count != 1 || !is_computed(dims, zero.terms[0]))
        return;
    int64_t product = kr_checked_mul(dims->ctx, zero.constant, -1);
    if (product % zero.coefficients[0] == 0)
        kr_substitute_dim(q, zero.terms[0], product / zero.coefficients[0]);
}

typedef struct inference {
    kr_dims *dims;
    kr_nodes order;
    const kr_node *node;
} inference;

static void infer_each(void *argument)
{
    inference *h = argument;
    for (int i = 0; i < h->order.count; i++) {
        kr_value outputs[KR_MAX_OUTPUTS] = {0};
        kr_node draft = *(h->node = h->order.items[i]);
        draft.outputs = outputs;
        if (kr_ops[draft.op].family->infer)
            kr_infer(h->dims, &draft);
    }
}

/* Returns whether it found any. It fails if the last round's contradict a node. */
static bool meet_some(kr_module *module, const kr_graph *graph, kr_nodes order)
{
    kr_arena scratch = {module->ctx};
    kr_substitution q = {module->dims, &scratch};
    inference h = {module->dims, order};
    h.dims->listener = solve;
    h.dims->listener_argument = &q;
    bool agree = kr_try(module->ctx, infer_each, &h);
    h.dims->listener = NULL;
    if (!agree) {
        kr_blame(h.dims, &module->ctx->error, h.node->origin, NULL);
        kr_rethrow(module->ctx);
    }
    kr_substitute_in_graph(&q, module, graph);
    kr_arena_clear(&scratch);
    return q.values.count > 0;
}

void kr_meet_demands(kr_module *module, const kr_graph *graph)
{
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule(&scratch, module, graph);
    for (int round = 0; round < MAX_ROUNDS && meet_some(module, graph, order);)
        round++;
    for (int i = 0; i < order.count; i++)
        for (int r = 0; r < 2 && order.items[i]->regions[r]; r++)
            kr_meet_demands(module, order.items[i]->regions[r]);
    kr_arena_clear(&scratch);
}
