#include "ir/data_sizes.h"

#include "ir/schedule.h"

/* A greater bound only reflects the limits on all sizes. */
enum { MAX_USEFUL_BOUND = 1 << 25 };

bool kr_depends_on_data(kr_data_sizes sizes, kr_dim dim)
{
    const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(sizes.dims, dim);
    for (int i = 0; expr && i < expr->symbol_count; i++)
        if (sizes.symbols[kr_dim_index(expr->symbols[i])])
            return true;
    return false;
}

kr_axes kr_data_axes(kr_data_sizes sizes, kr_shape shape)
{
    kr_axes axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_depends_on_data(sizes, shape.dims[axis]))
            axes |= KR_AXIS(axis);
    return axes;
}

kr_data_sizes kr_find_data_sizes(kr_arena *arena, kr_module *module)
{
    kr_data_sizes sizes = {module->dims, KR_NEW(arena, bool, module->dims->exprs.count)};
    bool *is_data = KR_NEW(arena, bool, module->node_count);
    kr_nodes order = kr_schedule_with_binders(arena, module);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = order.items[i];
        if (node->graph != module->main)
            continue;
        bool *own = &is_data[node->id];
        *own = node->op == KR_OP_PARAMETER || node->op == KR_OP_RANDOM_UNIFORM ||
               node->op == KR_OP_RANDOM_NORMAL;
        for (int j = 0; j < node->input_count; j++)
            *own |= is_data[node->inputs[j]->node->id];
        kr_symbols read = *own ? (kr_symbols){0} : kr_free_symbols(arena, module, node);
        for (int j = 0; j < read.count; j++)
            *own |= kr_depends_on_data(sizes, read.items[j]);
        if (node->op == KR_OP_BIND &&
            (node->attrs.bind.axis < 0 || node->inputs[0]->node->op != KR_OP_PARAMETER))
            sizes.symbols[kr_dim_index(node->attrs.bind.symbol)] = *own;
    }
    return sizes;
}

/* A range is only numbers, so it is a minimum that gives a bound in terms of the inputs' sizes. */
static bool bound_size(kr_data_sizes sizes, kr_dim size, kr_dim *bound)
{
    *bound = size;
    if (!kr_depends_on_data(sizes, size))
        return true;
    const kr_expr *expr = kr_dim_expr(sizes.dims, size);
    *bound = expr->range.high;
    bool is_found = *bound <= MAX_USEFUL_BOUND;
    for (int i = 0; expr->kind == KR_EXPR_MIN && i < expr->count; i++) {
        kr_dim other;
        if (!bound_size(sizes, expr->operands[i], &other) ||
            (kr_is_static(other) && other > MAX_USEFUL_BOUND))
            continue;
        *bound = is_found ? kr_dim_min(sizes.dims, *bound, other) : other;
        is_found = true;
    }
    return is_found;
}

bool kr_bound_shape(kr_data_sizes sizes, kr_shape shape, kr_shape *bound)
{
    *bound = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!bound_size(sizes, shape.dims[axis], &bound->dims[axis]))
            return false;
    return true;
}
