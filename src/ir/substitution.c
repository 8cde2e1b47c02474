#include "ir/substitution.h"

#include "ir/unique.h"

void kr_substitute_dim(kr_substitution *s, kr_dim symbolic, kr_dim value)
{
    const kr_expr *expr = kr_dim_expr(s->dims, symbolic);
    if (!kr_pointer_map_get(&s->values, expr))
        kr_pointer_map_set(s->arena, &s->values, expr, KR_COPY(s->arena, kr_dim, &value, 1));
}

static kr_dim rebuilt(kr_substitution *s, const kr_expr *expr)
{
    kr_dims *dims = s->dims;
    kr_dim result =
        expr->kind == KR_EXPR_SUM ? expr->constant : kr_substituted_dim(s, expr->operands[0]);
    for (int i = expr->kind != KR_EXPR_SUM; i < expr->count; i++) {
        kr_dim next = kr_substituted_dim(s, expr->operands[i]);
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

kr_dim kr_substituted_dim(void *argument, kr_dim dim)
{
    kr_substitution *s = argument;
    if (kr_is_static(dim))
        return dim;
    const kr_expr *expr = kr_dim_expr(s->dims, dim);
    const kr_dim *known = kr_pointer_map_get(&s->values, expr);
    if (known)
        return *known;
    kr_dim value = expr->kind == KR_EXPR_SYMBOL ? dim : rebuilt(s, expr);
    kr_substitute_dim(s, dim, value);
    return value;
}

void kr_substitute_revealed(kr_substitution *s, const kr_node *node, kr_values replacements)
{
    for (int i = 0; i < replacements.count; i++)
        KR_FOR_USES (use, &node->outputs[i]) {
            const kr_attrs *attrs = &use->user->attrs;
            if (use->user->op == KR_OP_BIND && attrs->bind.axis >= 0)
                kr_substitute_dim(
                    s, attrs->bind.symbol,
                    kr_substituted_dim(s, kr_size(replacements.items[i], attrs->bind.axis)));
        }
}

static void substitute_in(kr_substitution *s, kr_module *module, kr_node *node)
{
    bool is_symbolic = kr_reads_symbols(node);
    for (int i = 0; i < node->output_count; i++)
        is_symbolic |= !kr_shape_is_static(node->outputs[i].shape);
    if (is_symbolic) {
        kr_unique_remove(module, node);
        kr_attrs_map_dims(&module->ctx->arena, kr_ops[node->op].family->fields, &node->attrs,
                          kr_substituted_dim, s);
        node->changed = true;
    }
    for (int i = 0; i < node->output_count; i++) {
        kr_shape *shape = &node->outputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = kr_substituted_dim(s, shape->dims[axis]);
    }
    for (int r = 0; r < 2 && node->regions[r]; r++)
        kr_substitute_in_graph(s, module, node->regions[r]);
    if (kr_decomposition_of(node))
        kr_substitute_in_graph(s, module, kr_decomposition_of(node));
}

void kr_substitute_in_graph(kr_substitution *s, kr_module *module, const kr_graph *graph)
{
    for (int i = 0; i < graph->nodes.count && s->values.count; i++)
        if (graph->nodes.items[i]->graph)
            substitute_in(s, module, graph->nodes.items[i]);
}
