#include "ir/unique.h"
#include "passes/static_shapes/static_shapes.h"

kr_equalities kr_equalities_new(kr_arena *arena, kr_module *module)
{
    int count = module->dims->exprs.count;
    kr_dim *values = KR_NEW(arena, kr_dim, count);
    return (kr_equalities){module, count, values, KR_NEW(arena, bool, count)};
}

void kr_equate(kr_equalities *q, kr_dim symbolic, kr_dim value)
{
    int index = kr_dim_index(symbolic);
    if (index < q->dim_count && !q->known[index]) {
        q->values[index] = value;
        q->known[index] = q->any = true;
    }
}

static kr_dim substituted(void *equalities, kr_dim dim);

static kr_dim rebuilt(kr_equalities *q, const kr_expr *expr)
{
    kr_dims *dims = q->module->dims;
    kr_dim result = expr->kind == KR_EXPR_SUM ? expr->constant : substituted(q, expr->operands[0]);
    for (int i = expr->kind != KR_EXPR_SUM; i < expr->count; i++) {
        kr_dim next = substituted(q, expr->operands[i]);
        switch (expr->kind) {
        case KR_EXPR_SUM:
            result = kr_dim_add(dims, result, kr_dim_mul(dims, next, expr->coefficients[i]));
            break;
        case KR_EXPR_PRODUCT: result = kr_dim_mul(dims, result, next); break;
        case KR_EXPR_FLOOR_DIV: result = kr_dim_floor_div(dims, result, next); break;
        case KR_EXPR_MIN: result = kr_dim_min(dims, result, next); break;
        case KR_EXPR_MAX: result = kr_dim_max(dims, result, next); break;
        default: result = kr_shape_broadcast(dims, KR_SHAPE(result), KR_SHAPE(next)).dims[0];
        }
    }
    return result;
}

static kr_dim substituted(void *equalities, kr_dim dim)
{
    kr_equalities *q = equalities;
    if (kr_is_static(dim) || kr_dim_index(dim) >= q->dim_count)
        return dim;
    const kr_expr *expr = kr_dim_expr(q->module->dims, dim);
    if (!q->known[kr_dim_index(dim)])
        kr_equate(q, dim, expr->kind == KR_EXPR_SYMBOL ? dim : rebuilt(q, expr));
    return q->values[kr_dim_index(dim)];
}

static void substitute_in(kr_equalities *q, kr_node *node)
{
    bool is_symbolic = kr_reads_symbols(node);
    for (int i = 0; i < node->output_count; i++)
        is_symbolic |= !kr_shape_is_static(node->outputs[i].shape);
    if (is_symbolic) {
        kr_unique_remove(q->module, node);
        kr_attrs_map_dims(&q->module->ctx->arena, kr_ops[node->op].family->fields, &node->attrs,
                          substituted, q);
        node->changed = true;
    }
    for (int i = 0; i < node->output_count; i++) {
        kr_shape *shape = &node->outputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = substituted(q, shape->dims[axis]);
    }
    for (int r = 0; r < 2 && node->regions[r]; r++)
        kr_substitute(q, node->regions[r]);
}

void kr_substitute(kr_equalities *q, const kr_graph *graph)
{
    for (int i = 0; i < graph->nodes.count && q->any; i++)
        if (graph->nodes.items[i]->graph)
            substitute_in(q, graph->nodes.items[i]);
}
