#include <math.h>

#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
#include "passes/static_shapes/static_shapes.h"

enum { MAX_STEPS = 32 };

/* An element of some tensor, plus an offset. */
typedef struct source {
    const kr_value *tensor;
    int64_t index, offset;
    kr_bounds bounds; /* of the sum */
} source;

static bool fits(kr_bounds bounds, kr_dtype dtype)
{
    return bounds.low >= fmax(-KR_MAX_RUNTIME_DIM, kr_dtype_lowest(dtype)) &&
           bounds.high <= fmin(KR_MAX_RUNTIME_DIM, kr_dtype_highest(dtype));
}

/* The element of a constant second operand that meets element `index` of the first. */
static bool constant_at(kr_builder *b, const kr_node *node, int64_t index, int64_t *number)
{
    const kr_constant *c = node->input_count == 2 ? kr_dim_elements(b, node->inputs[1]) : NULL;
    if (!c || !kr_shape_equal(node->inputs[0]->shape, node->outputs->shape))
        return false;
    *number =
        kr_constant_ints(b->arena, kr_constant_broadcast(b->arena, c, node->outputs->shape))[index];
    return kr_is_static(*number) && fits((kr_bounds){(double)*number, (double)*number}, KR_I64);
}

/* Carries a source from the node's first operand to its result, if that is a matter of adding. */
static bool carry(kr_builder *b, const kr_node *node, int64_t index, source *s)
{
    int64_t number = 0;
    if (node->input_count > 1 && !constant_at(b, node, index, &number))
        return false;
    switch (node->op) {
    case KR_OP_MIN: return s->bounds.high <= (double)number;
    case KR_OP_MAX: return s->bounds.low >= (double)number;
    case KR_OP_SUB: number = -number; break;
    case KR_OP_ADD: break;
    default: return node->op == KR_OP_CAST || node->op == KR_OP_RESHAPE || node->op == KR_OP_SLICE;
    }
    s->offset += number;
    s->bounds = (kr_bounds){s->bounds.low + (double)number, s->bounds.high + (double)number};
    return true;
}

static bool is_small_list(const kr_value *value)
{
    return kr_dtype_in(value->dtype, KR_INTEGERS) && kr_shape_is_static(value->shape) &&
           kr_static_count(value->shape) <= KR_MAX_DIM_ELEMENTS;
}

/* Goes back as far as it can while nothing wraps or is clamped. */
static source trace(kr_builder *b, const kr_value *value, int64_t index, int steps)
{
    const kr_node *node = value->node;
    bool is_slice = node->op == KR_OP_SLICE;
    if (steps && node->input_count && is_small_list(node->inputs[0]) && !kr_reads_symbols(node) &&
        (is_slice ? kr_rank(value) == 1
                  : node->op == KR_OP_RESHAPE || kr_op_is(node->op, KR_ELEMENTWISE)) &&
        kr_static_count(node->inputs[0]->shape) >= kr_static_count(value->shape)) {
        const kr_attrs *attrs = &node->attrs;
        int64_t from =
            is_slice ? attrs->slice.start.dims[0] + index * attrs->slice.step.dims[0] : index;
        source s = trace(b, node->inputs[0], from, steps - 1);
        if (fits(s.bounds, KR_I64) && carry(b, node, index, &s) && fits(s.bounds, value->dtype))
            return s;
    }
    return (source){value, index, 0, kr_integer_bounds(b, value)};
}

/* The first symbol that was read from a source. */
typedef struct reading {
    source source;
    kr_dim symbol;
} reading;

static bool same_element(const void *item, const void *key)
{
    const source *a = &((const reading *)item)->source, *b = key;
    return a->tensor == b->tensor && a->index == b->index;
}

/* The first reading gets a new symbol, since expressions remember the range of the old one. */
static void relate(kr_builder *b, kr_substitution *q, kr_table *readings, kr_node *binder)
{
    source s = trace(b, binder->inputs[0], 0, MAX_STEPS);
    kr_dim old = binder->attrs.bind.symbol;
    kr_range range = kr_dim_range(b->dims, old);
    if (!fits(s.bounds, KR_I64))
        return;
    uint64_t hash = kr_hash_int((uint64_t)s.tensor->id, (uint64_t)s.index);
    const reading *first = kr_table_find(readings, hash, same_element, &s);
    if (first) {
        kr_substitute_dim(q, old,
                          kr_dim_add(b->dims, first->symbol, s.offset - first->source.offset));
        return;
    }
    range = (kr_range){kr_max64(range.low, (int64_t)s.bounds.low),
                       kr_min64(range.high, (int64_t)s.bounds.high)};
    reading made = {s, kr_dim_fresh(b->dims, range)};
    binder->attrs.bind.symbol = made.symbol;
    kr_dim_expr(b->dims, made.symbol)->binder = binder;
    kr_substitute_dim(q, old, made.symbol);
    kr_table_insert(b->arena, readings, hash, KR_COPY(b->arena, reading, &made, 1));
}

/* Binders are in the order of their making, so no symbol is put in terms of a later one. */
static void relate_within(kr_builder *b, kr_substitution *q, const kr_graph *graph)
{
    kr_table readings = {0};
    for (int i = 0; i < graph->binders.count; i++)
        if (graph->binders.items[i]->attrs.bind.axis < 0)
            relate(b, q, &readings, graph->binders.items[i]);
}

void kr_relate_symbols(kr_module *module)
{
    kr_builder b = kr_builder_for(module);
    kr_arena scratch = {module->ctx};
    kr_substitution q = {module->dims, &scratch};
    kr_nodes order = kr_sweep(&scratch, module);
    for (int i = 0; i < order.count; i++)
        if (order.items[i]->op == KR_OP_RETURN)
            relate_within(&b, &q, order.items[i]->graph);
    kr_substitute_in_graph(&q, module, module->main);
    kr_arena_clear(&scratch);
}
