/* Which values are indices, sizes or masks, from their users backwards. */
#include <math.h>
#include <string.h>

#include "ir/build.h"
#include "ir/schedule.h"
#include "passes/integers/estimate.h"

static void tell(const kr_integer_study *s, const kr_value *value, kr_role news)
{
    kr_role *role = &s->roles[value->id];
    if (news.limit > 0 && news.limit < INT32_MAX) {
        role->limit = role->limit > 0 ? fmin(role->limit, news.limit) : news.limit;
        role->is_certain |= news.is_certain;
    }
    role->is_mask |= news.is_mask;
    role->has_sizes |= news.has_sizes;
    role->is_compared |= news.is_compared;
}

static double magnitude_of(const kr_integer_study *s, const kr_value *value)
{
    return kr_magnitude(s->estimates[value->id].bounds);
}

/* ---- Where roles begin ---- */

static kr_role index_into(const kr_value *table, int first, int end)
{
    double most = 1;
    for (int axis = first; axis < end; axis++)
        most = fmax(most, kr_is_static(kr_size(table, axis)) ? (double)kr_size(table, axis)
                                                             : KR_USUAL_SIZE);
    return (kr_role){most, .is_certain = true};
}

/* The x of `x < 0 ? x + size : x`, as which an index that counts from the end is imported. */
static const kr_value *wrapped_index(kr_builder *b, const kr_node *select)
{
    const kr_value *x = select->inputs[2];
    const kr_node *less = kr_producer_if(select->inputs[0], KR_OP_LESS);
    return less && less->inputs[0] == x && kr_is_splat(b, less->inputs[1], 0) &&
                   kr_producer_if(select->inputs[1], KR_OP_ADD)
               ? x
               : NULL;
}

/* For an op that orders two operands. */
static kr_role compared_with(kr_integer_study *s, const kr_node *node, const kr_value *other)
{
    const kr_estimate *e = &s->estimates[other->id];
    double number = NAN;
    bool is_equality = node->op == KR_OP_EQUAL || node->op == KR_OP_NOT_EQUAL;
    bool is_splat = kr_splat_of(&s->b, other, &number);
    bool tests_bit = is_equality && is_splat && (number == 0 || number == 1);
    bool is_size = !is_equality && ((e->is_position && kr_bounds_fit(e->bounds)) ||
                                    (is_splat && fabs(number) == KR_MAX_RUNTIME_DIM));
    return (kr_role){is_size ? KR_USUAL_SIZE : 0, .is_mask = tests_bit, .has_sizes = is_size,
                     .is_compared = true};
}

static kr_role role_as_operand(kr_integer_study *s, const kr_node *node, int index)
{
    const kr_value *first = node->inputs[0];
    if (node->op == KR_OP_GATHER && index == 1)
        return index_into(first, node->attrs.axis, node->attrs.axis + 1);
    if ((node->op == KR_OP_GATHER_ND || node->op == KR_OP_SCATTER_ND) && index == 1)
        return index_into(first, 0, (int)kr_size(node->inputs[1], -1));
    if (node->op == KR_OP_BIND && node->attrs.bind.axis < 0)
        return (kr_role){KR_USUAL_SIZE};
    if (kr_only_orders(node))
        return node->input_count == 2
                   ? compared_with(s, node, node->inputs[1 - index])
                   : (kr_role){.is_mask = node->op == KR_OP_CAST, .is_compared = true};
    if (node->op == KR_OP_SUB)
        return (kr_role){.is_mask = index == 1 && kr_is_splat(&s->b, first, 1)};
    if (node->op == KR_OP_MUL && kr_is_float(first->dtype)) /* a gate on what a layer gave */
        return (kr_role){.is_mask = !kr_constant_of(node->inputs[1 - index])};
    return (kr_role){0};
}

/* ---- How they pass from a result to an operand ---- */

/* A small result makes for a small operand, unless the op could have cut a large one down. */
static double operand_limit(const kr_integer_study *s, const kr_node *node, int index, double limit)
{
    const kr_value *other = node->inputs[node->input_count == 2 ? 1 - index : 0];
    kr_bounds factor = s->estimates[other->id].bounds;
    switch (node->op) {
    case KR_OP_ADD:
    case KR_OP_SUB: return limit + magnitude_of(s, other);
    case KR_OP_DIV: return index == 0 ? (limit + 1) * magnitude_of(s, other) : 0;
    case KR_OP_MUL:
        return !kr_is_float(other->dtype) ? limit : factor.low > 0 ? limit / factor.low : 0;
    case KR_OP_FLOOR:
    case KR_OP_CEIL:
    case KR_OP_ROUND: return limit + 1;
    case KR_OP_ABS:
    case KR_OP_NEG:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MAX:
    case KR_OP_CUMSUM:
    case KR_OP_MAX: return limit;
    default: return 0;
    }
}

static kr_role role_from_result(kr_integer_study *s, const kr_node *node, int index)
{
    kr_dtype dtype = node->outputs->dtype;
    kr_role role = s->roles[node->outputs->id];
    role.is_compared &= !role.is_certain;
    switch (node->op) {
    case KR_OP_CAST:
        role.is_compared &= !kr_is_float(dtype);
        return kr_is_float(dtype) || kr_dtype_size(dtype) >= 4 ? role : (kr_role){0};
    case KR_OP_SELECT:
        if (node->inputs[index] == wrapped_index(&s->b, node))
            return role;
        return (kr_role){.is_compared = role.is_compared};
    case KR_OP_SLICE: /* these tell nothing of the elements that they leave out */
    case KR_OP_GATHER:
    case KR_OP_GATHER_ND:
    case KR_OP_SCATTER_ND: role.limit = 0; return role;
    default: break;
    }
    if (kr_op_is(node->op, KR_MOVES_DATA))
        return role;
    return (kr_role){role.limit > 0 ? operand_limit(s, node, index, role.limit) : 0};
}

/* ---- Graphs ---- */

static void visit_graph(kr_integer_study *s, const kr_graph *graph);

static void visit_regions(kr_integer_study *s, const kr_node *node)
{
    for (int r = 0; r < 2; r++) {
        const kr_graph *region = node->regions[r];
        for (int i = 0; i < node->output_count && (node->op == KR_OP_IF || r == KR_BODY); i++) {
            kr_role role = s->roles[node->outputs[i].id];
            tell(s, region->result->inputs[i], role);
            if (node->op == KR_OP_WHILE)
                tell(s, node->inputs[i], (kr_role){.is_compared = role.is_compared});
        }
        visit_graph(s, region);
        for (int i = 0; i < region->parameters.count; i++) {
            kr_role role = s->roles[region->parameters.items[i]->id];
            role.is_compared &= !role.is_certain;
            tell(s, node->inputs[kr_argument_index(node, i)], role);
        }
    }
}

static void visit_graph(kr_integer_study *s, const kr_graph *graph)
{
    kr_arena scratch = {s->b.ctx};
    kr_nodes order = kr_schedule(&scratch, s->b.module, graph);
    for (int n = order.count - 1; n >= 0; n--) {
        const kr_node *node = order.items[n];
        if (node->regions[0])
            visit_regions(s, node);
        for (int i = 0; i < node->input_count && !node->regions[0]; i++) {
            tell(s, node->inputs[i], role_as_operand(s, node, i));
            if (node->output_count && kr_is_data_operand(node->op, i))
                tell(s, node->inputs[i], role_from_result(s, node, i));
        }
    }
    kr_arena_clear(&scratch);
}

/* A mask of bits is another matter. */
static bool is_called_a_mask(const char *name, const kr_value *input)
{
    KR_FOR_USES (use, input)
        if (use->user->op == KR_OP_AND || use->user->op == KR_OP_OR || use->user->op == KR_OP_XOR)
            return false;
    return strstr(name, "mask") || strstr(name, "Mask") || strstr(name, "MASK");
}

void kr_find_roles(kr_integer_study *s)
{
    const kr_module *module = s->b.module;
    visit_graph(s, module->main);
    for (int i = 0; i < module->input_names.count; i++)
        if (is_called_a_mask(module->input_names.items[i], module->main->parameters.items[i]))
            tell(s, module->main->parameters.items[i],
                 (kr_role){1, .is_certain = true, .is_mask = true});
}
