/* Values for the dynamic sizes of an interface. Distinct ones show up axes that were confused. */
#include <string.h>

#include "check/cases.h"

enum { MAX_INPUT = 1 << 22, MAX_TENSOR = 1 << 27 }; /* elements */

/* The first symbol's size, and how much more each next one gets. Models that halve an image again
 * and again want multiples of 32, others squares, and those for sound a long signal. */
static const struct {
    int64_t first, step;
} ladder[KR_SIZE_CHOICES / 2] = {{4, 1},   {13, 2}, {32, 32}, {224, 32},   {4, 0},    {32, 0},
                                 {224, 0}, {2, 0},  {1, 0},   {1024, 512}, {16000, 0}};

typedef struct chooser {
    const kr_dims *dims;
    kr_dim_values *values;
    bool *is_chosen; /* by expression */
    int64_t next, step;
} chooser;

static void choose(chooser *c, kr_dim symbol, int64_t size)
{
    c->is_chosen[kr_dim_index(symbol)] = true;
    kr_dim_values_set(c->values, symbol, size);
}

/* A `size` of 0 takes the next ones of the ladder. */
static void choose_in(chooser *c, kr_dim dim, int64_t size)
{
    const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(c->dims, dim);
    for (int i = 0; expr && i < expr->symbol_count; i++) {
        if (c->is_chosen[kr_dim_index(expr->symbols[i])])
            continue;
        kr_range range = kr_dim_range(c->dims, expr->symbols[i]);
        choose(c, expr->symbols[i],
               kr_max64(range.low, kr_min64(size ? size : c->next, range.high)));
        c->next += size ? 0 : c->step;
    }
}

static void follow_feed(chooser *c, kr_shape wanted, kr_shape fed)
{
    for (int axis = 0; axis < wanted.rank && wanted.rank == fed.rank; axis++) {
        kr_dim dim = wanted.dims[axis];
        if (!kr_is_static(dim) && kr_dim_expr(c->dims, dim)->kind == KR_EXPR_SYMBOL)
            choose(c, dim, fed.dims[axis]);
    }
}

/* A decoder's mask is as long as its cache and its new tokens together, which no exporter declares.
 */
static void add_up_total(chooser *c, kr_values inputs, kr_names names,
                         const kr_constant *const *feeds)
{
    kr_dim total = 0, parts[2];
    int count = 0;
    for (int i = 0; i < inputs.count; i++)
        for (int axis = 1; axis < kr_rank(inputs.items[i]); axis++) {
            kr_dim dim = kr_size(inputs.items[i], axis);
            const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(c->dims, dim);
            if (!expr || expr->kind != KR_EXPR_SYMBOL || (count > 0 && dim == parts[0]) ||
                (count > 1 && dim == parts[1]))
                continue;
            if (!feeds[i] && kr_rank(inputs.items[i]) == 2 && strstr(names.items[i], "mask"))
                total = dim;
            else if (count < 2)
                parts[count++] = dim;
            else
                return;
        }
    if (total && count == 2)
        choose(c, total,
               kr_dim_evaluate(c->values, parts[0]) + kr_dim_evaluate(c->values, parts[1]));
}

static bool is_too_large(kr_dim_values *values, kr_shape shape, double most)
{
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)kr_dim_evaluate(values, shape.dims[axis]);
    return count > most && !kr_shape_is_static(shape);
}

kr_dim_values *kr_choose_sizes(kr_arena *arena, const kr_module *module,
                               const kr_constant *const *feeds, int choice)
{
    const kr_dims *dims = module->dims;
    chooser c = {dims, kr_dim_values_nominal(arena, dims, 1),
                 KR_NEW(arena, bool, dims->exprs.count), ladder[choice / 2].first,
                 ladder[choice / 2].step};
    kr_values inputs = {module->main->parameters.count, module->main->parameters.items};
    for (int i = 0; i < inputs.count; i++)
        if (feeds[i])
            follow_feed(&c, inputs.items[i]->shape, feeds[i]->shape);
    for (int i = 0; i < inputs.count; i++)
        for (int axis = 1; axis < kr_rank(inputs.items[i]); axis++)
            choose_in(&c, kr_size(inputs.items[i], axis), 0);

    add_up_total(&c, inputs, module->input_names, feeds);

    /* What is left leads its shapes, so it may be a batch; some models work only on one of 1. */
    for (int i = 0; i < inputs.count; i++)
        if (kr_rank(inputs.items[i]) > 1)
            choose_in(&c, kr_size(inputs.items[i], 0), choice % 2 ? 1 : 2);
    for (int i = 0; i < inputs.count; i++)
        if (kr_rank(inputs.items[i]) == 1)
            choose_in(&c, kr_size(inputs.items[i], 0), 0);

    for (int i = 0; i < inputs.count && choice > 1; i++)
        if (!feeds[i] && is_too_large(c.values, inputs.items[i]->shape, MAX_INPUT))
            return NULL;
    for (int i = 0; i < module->main->nodes.count && choice > 1; i++) {
        const kr_node *node = module->main->nodes.items[i];
        if (node->graph && node->output_count &&
            is_too_large(c.values, node->outputs->shape, MAX_TENSOR))
            return NULL;
    }
    return c.values;
}
