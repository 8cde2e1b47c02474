/* Interval arithmetic from the inputs forwards. */
#include "passes/integers/estimate.h"

#include <math.h>

#include "ir/promise.h"
#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/real_ranges.h"

enum {
    USUAL_REAL = 1 << 10, /* of what comes out of a layer */
    SMALL_AXIS = 16,      /* for telling a product of sizes from a multiple of one */
    MAX_MOVES = 64,
};
static const double huge = 1e30; /* for infinity, whose product with 0 would be NaN */

static kr_estimate *estimate_of(const kr_integer_study *s, const kr_value *value)
{
    return &s->estimates[value->id];
}

static kr_bounds type_bounds(kr_dtype dtype)
{
    return kr_is_float(dtype) ? (kr_bounds){-huge, huge}
                              : (kr_bounds){kr_dtype_lowest(dtype), kr_dtype_highest(dtype)};
}

static kr_estimate usual_real(void)
{
    return (kr_estimate){{-USUAL_REAL, USUAL_REAL}, KR_EXACT, .is_count = true};
}

/* Of a value that is one or the other. */
static kr_estimate either(kr_estimate x, kr_estimate y)
{
    bool blames_y = !x.input || (y.input && kr_magnitude(y.bounds) > kr_magnitude(x.bounds));
    return (kr_estimate){kr_hull(x.bounds, y.bounds),     x.remnants & y.remnants,
                         (int)kr_max64(x.moves, y.moves), blames_y ? y.input : x.input,
                         x.is_count || y.is_count,        x.is_position || y.is_position,
                         x.is_mask && y.is_mask};
}

/* ---- Sources ---- */

static void widen_bounds(void *argument, int64_t offset, const void *bytes, size_t size)
{
    (void)offset;
    kr_bounds *bounds = argument;
    const double *x = bytes;
    for (size_t i = 0; i < size / sizeof *x; i++) {
        bounds->low = x[i] < bounds->low ? x[i] : bounds->low;
        bounds->high = x[i] > bounds->high ? x[i] : bounds->high;
    }
}

static kr_estimate of_constant(const kr_integer_study *s, const kr_constant *c)
{
    int64_t count = kr_static_count(c->shape);
    if (kr_is_float(c->dtype) && count > KR_USUAL_SIZE)
        return usual_real();
    kr_bounds bounds = {INFINITY, -INFINITY};
    kr_constant_stream(s->b.ctx, kr_constant_cast(s->arena, c, KR_F64), widen_bounds, &bounds);
    if (bounds.low > bounds.high)
        bounds = (kr_bounds){0, 0};
    return (kr_estimate){bounds, KR_SATURATED | KR_WHOLE,
                         .is_position = count > 2 && bounds.high - bounds.low == (double)count - 1};
}

static kr_estimate of_size(const kr_integer_study *s, kr_dim size)
{
    kr_range range = kr_dim_range(s->b.dims, size);
    kr_estimate e = {{(double)range.low, (double)range.high}, KR_SATURATED};
    const kr_expr *expr = kr_is_static(size) ? NULL : kr_dim_expr(s->b.dims, size);
    for (int i = 0; expr && i < expr->symbol_count; i++) {
        const kr_expr *symbol = kr_dim_expr(s->b.dims, expr->symbols[i]);
        e.is_count |= !symbol->declared || symbol->range.high == KR_MAX_SIZE;
    }
    if (e.is_count) {
        kr_arena scratch = {s->b.ctx};
        kr_dim_values *small = kr_dim_values_nominal(&scratch, s->b.dims, SMALL_AXIS);
        double most = fmax(KR_USUAL_SIZE, fabs((double)kr_dim_evaluate(small, size)));
        e.bounds = kr_confine(e.bounds, (kr_bounds){-most, most});
        kr_arena_clear(&scratch);
    }
    e.is_position = expr != NULL;
    return e;
}

static kr_estimate of_sizes(const kr_integer_study *s, const kr_dim *sizes, int64_t count)
{
    kr_estimate e = count ? of_size(s, sizes[0]) : (kr_estimate){{0, 0}};
    for (int64_t i = 1; i < count; i++)
        e = either(e, of_size(s, sizes[i]));
    return e;
}

static kr_estimate of_indices(const kr_integer_study *s, const kr_dim *sizes, int count)
{
    kr_estimate e = of_sizes(s, sizes, count);
    return (kr_estimate){{0, fmax(e.bounds.high - 1, 0)}, .is_count = e.is_count};
}

static kr_estimate of_input(const kr_integer_study *s, const kr_value *input)
{
    kr_bounds bounds = kr_promised_bounds(s->b.module, input, type_bounds(input->dtype));
    if (kr_dtype_in(input->dtype, s->narrowed) && !s->takes_wide_inputs)
        bounds = kr_confine(bounds, type_bounds(KR_I32));
    return (kr_estimate){bounds, KR_LOW_HALF | KR_WHOLE, .input = input};
}

/* ---- Arithmetic ---- */

static kr_estimate combined(kr_op op, kr_estimate x, kr_estimate y)
{
    kr_estimate e = either(x, y);
    e.bounds = kr_binary_bounds(op, x.bounds, y.bounds);
    if (op == KR_OP_MUL && x.is_count && y.is_count) {
        double most = fmax(kr_magnitude(x.bounds), kr_magnitude(y.bounds));
        e.bounds = kr_confine(e.bounds, (kr_bounds){-most, most});
    }
    e.is_position &= op != KR_OP_MUL || x.is_mask || y.is_mask;
    e.is_mask = false;
    return e;
}

static kr_estimate sum_of(const kr_integer_study *s, kr_estimate term, kr_dim count)
{
    kr_estimate sum = combined(KR_OP_MUL, term, of_size(s, count));
    sum.is_position = term.is_mask;
    return sum;
}

static kr_estimate power_of(kr_estimate base, double exponent)
{
    double most = fmin(pow(fmax(kr_magnitude(base.bounds), 1), exponent), huge);
    base.bounds = (kr_bounds){base.bounds.low < 0 ? -most : 0, most};
    return base;
}

/* A product of sizes is a size. */
static kr_estimate product_of(const kr_integer_study *s, kr_estimate factor, kr_dim count)
{
    return power_of(factor, factor.is_count ? 1 : of_size(s, count).bounds.high);
}

static kr_dim count_along(const kr_integer_study *s, const kr_value *x, kr_axes axes)
{
    return kr_shape_count(s->b.dims, kr_shape_without(x->shape, ~axes));
}

bool kr_is_modular(kr_op op)
{
    return op == KR_OP_ADD || op == KR_OP_SUB || op == KR_OP_MUL || op == KR_OP_NEG ||
           op == KR_OP_NOT || op == KR_OP_AND || op == KR_OP_OR || op == KR_OP_XOR ||
           op == KR_OP_REDUCE_SUM || op == KR_OP_CUMSUM;
}

bool kr_only_orders(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_SIGN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL: return true;
    case KR_OP_CAST: return node->outputs->dtype == KR_BOOL;
    case KR_OP_SCATTER_ND:
        return node->attrs.scatter == KR_SCATTER_MIN || node->attrs.scatter == KR_SCATTER_MAX;
    default: return false;
    }
}

/* Whether the op is one that models apply to masks: a sum, 1 - mask, or positions * mask. */
static bool counts_with(const kr_integer_study *s, const kr_node *node, int index)
{
    if (node->op != KR_OP_SUB && node->op != KR_OP_MUL)
        return node->op == KR_OP_REDUCE_SUM || node->op == KR_OP_CUMSUM;
    const kr_estimate *other = estimate_of(s, node->inputs[1 - index]);
    return node->op == KR_OP_MUL ? other->is_position
                                 : index == 1 && other->bounds.low == 1 && other->bounds.high == 1;
}

kr_estimate kr_operand_estimate(const kr_integer_study *s, const kr_node *node, int index)
{
    kr_estimate e = *estimate_of(s, node->inputs[index]);
    if (e.is_mask && !kr_bounds_fit(kr_binary_bounds(KR_OP_ADD, e.bounds, e.bounds)) &&
        counts_with(s, node, index))
        return (kr_estimate){{0, 1}, KR_EXACT, .is_mask = true};
    if (kr_constant_of(node->inputs[index]) && kr_is_modular(node->op))
        e.remnants |= KR_LOW_HALF;
    return e;
}

kr_estimate kr_updates_estimate(const kr_integer_study *s, const kr_node *scatter)
{
    kr_estimate update = kr_operand_estimate(s, scatter, 2);
    const kr_value *coordinates = scatter->inputs[1];
    kr_dim count = count_along(s, coordinates, kr_axes_between(0, kr_rank(coordinates) - 1));
    return scatter->attrs.scatter == KR_SCATTER_ADD   ? sum_of(s, update, count)
           : scatter->attrs.scatter == KR_SCATTER_MUL ? product_of(s, update, count)
                                                      : update;
}

static kr_estimate of_scatter(const kr_integer_study *s, const kr_node *node)
{
    kr_estimate x = kr_operand_estimate(s, node, 0), updates = kr_updates_estimate(s, node);
    kr_scatter_mode mode = node->attrs.scatter;
    if (mode != KR_SCATTER_ADD && mode != KR_SCATTER_MUL)
        return either(x, updates);
    kr_estimate e = either(x, combined(mode == KR_SCATTER_ADD ? KR_OP_ADD : KR_OP_MUL, x, updates));
    e.remnants = 0;
    return e;
}

static kr_estimate of_cast(const kr_integer_study *s, const kr_node *node, kr_estimate x)
{
    const kr_value *from = node->inputs[0];
    kr_bounds type = type_bounds(node->outputs->dtype);
    if (kr_is_float(from->dtype) && kr_dtype_in(node->outputs->dtype, KR_INTEGERS)) {
        kr_builder b = s->b;
        x.bounds =
            kr_bounds_fit(x.bounds) ? x.bounds : kr_confine(x.bounds, kr_real_bounds(&b, from));
        x.bounds = kr_confine((kr_bounds){trunc(x.bounds.low), trunc(x.bounds.high)}, type);
        x.remnants = 0;
    } else if (x.bounds.low < type.low || x.bounds.high > type.high) {
        x.remnants &= KR_LOW_HALF;
    }
    x.remnants &= ~(unsigned)KR_WHOLE;
    return x;
}

static kr_estimate of_moved(const kr_integer_study *s, const kr_node *node)
{
    int first = !kr_is_data_operand(node->op, 0);
    kr_estimate e = kr_operand_estimate(s, node, first);
    for (int i = first + 1; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            e = either(e, kr_operand_estimate(s, node, i));
    if (++e.moves > MAX_MOVES)
        e.remnants &= ~(unsigned)KR_WHOLE;
    return e;
}

static kr_estimate with_bounds(kr_estimate e, double low, double high)
{
    return (kr_estimate){{low, high}, .input = e.input, .is_count = e.is_count};
}

/* As if nothing wrapped, and whatever the target keeps of it. */
static kr_estimate of_computed(const kr_integer_study *s, const kr_node *node, kr_dtype dtype)
{
    kr_estimate x = kr_operand_estimate(s, node, 0);
    const kr_value *first = node->inputs[0];
    switch (node->op) {
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX: /* of no elements, it is the type's limit */
        if (!kr_dtype_in(first->dtype, s->narrowed) ||
            !kr_may_be_empty_along(s->b.dims, first->shape, node->attrs.axes))
            return x;
        x.is_count = true;
        return node->op == KR_OP_REDUCE_MAX
                   ? with_bounds(x, kr_dtype_lowest(first->dtype), x.bounds.high)
                   : with_bounds(x, x.bounds.low, kr_dtype_highest(first->dtype));
    case KR_OP_REDUCE_MEAN:
    case KR_OP_MAX_POOL:
    case KR_OP_RESIZE:
    case KR_OP_TOP_K: return x;
    case KR_OP_FLOOR:
    case KR_OP_CEIL:
    case KR_OP_ROUND: return with_bounds(x, floor(x.bounds.low), ceil(x.bounds.high));
    case KR_OP_CLAMP: x.bounds = kr_confine(x.bounds, node->attrs.bounds); return x;
    case KR_OP_ABS: return with_bounds(x, 0, kr_magnitude(x.bounds));
    case KR_OP_NEG: return with_bounds(x, -x.bounds.high, -x.bounds.low);
    case KR_OP_NOT: return with_bounds(x, -x.bounds.high - 1, -x.bounds.low - 1);
    case KR_OP_SIGN: return (kr_estimate){{x.bounds.low < 0 ? -1 : 0, 1}};
    case KR_OP_REDUCE_SUM: return sum_of(s, x, count_along(s, first, node->attrs.axes));
    case KR_OP_REDUCE_PROD: return product_of(s, x, count_along(s, first, node->attrs.axes));
    case KR_OP_CUMSUM: return sum_of(s, x, kr_size(first, node->attrs.cumsum.axis));
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MUL:
    case KR_OP_DIV:
    case KR_OP_MOD:
    case KR_OP_REM:
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_AND:
    case KR_OP_OR:
    case KR_OP_XOR: return combined(node->op, x, kr_operand_estimate(s, node, 1));
    default: break;
    }
    if (kr_is_float(dtype))
        return usual_real();
    if (node->op == KR_OP_POW)
        return power_of(x, kr_operand_estimate(s, node, 1).bounds.high);
    if (node->op != KR_OP_MATMUL && node->op != KR_OP_PRELU)
        return with_bounds(x, -huge, huge);
    kr_estimate product = combined(KR_OP_MUL, x, kr_operand_estimate(s, node, 1));
    return node->op == KR_OP_PRELU
               ? either(x, product)
               : sum_of(s, product, kr_size(first, -1 - node->attrs.matmul.transpose_lhs));
}

static kr_estimate of_result(const kr_integer_study *s, const kr_value *y)
{
    const kr_node *node = y->node;
    if (y->dtype == KR_BOOL)
        return (kr_estimate){{0, 1}, .is_mask = true};
    if (kr_is_float(y->dtype) && (!s->follows_floats || !node->input_count) && !kr_constant_of(y))
        return usual_real();
    kr_estimate e;
    switch (node->op) {
    case KR_OP_CONSTANT:
        return kr_is_float(y->dtype) && !s->follows_floats ? usual_real()
                                                           : of_constant(s, node->attrs.constant);
    case KR_OP_DIMS:
        return of_sizes(s, (const kr_dim *)node->attrs.dims.elements->bytes,
                        kr_static_count(y->shape));
    case KR_OP_IOTA:
        e = of_indices(s, &node->attrs.count, 1);
        e.is_position = true;
        return e;
    case KR_OP_ARG_MIN:
    case KR_OP_ARG_MAX: return of_indices(s, &node->inputs[0]->shape.dims[node->attrs.axis], 1);
    case KR_OP_NMS: return of_sizes(s, (kr_dim[]){0, kr_size(node->inputs[0], 0)}, 2);
    case KR_OP_NONZERO: return of_indices(s, node->inputs[0]->shape.dims, kr_rank(node->inputs[0]));
    case KR_OP_CAST: return of_cast(s, node, kr_operand_estimate(s, node, 0));
    case KR_OP_BITCAST:
        if (kr_is_float(node->inputs[0]->dtype) ||
            kr_dtype_size(y->dtype) != kr_dtype_size(node->inputs[0]->dtype))
            return with_bounds(kr_operand_estimate(s, node, 0), -huge, huge);
        return of_cast(s, node, kr_operand_estimate(s, node, 0));
    case KR_OP_SCATTER_ND:
        e = of_scatter(s, node);
        e.remnants &= ~(unsigned)KR_WHOLE;
        return e;
    default: break;
    }
    if (node->op == KR_OP_TOP_K && y != node->outputs)
        return of_indices(s, (kr_dim[]){kr_size(node->inputs[0], -1)}, 1);
    if (kr_op_is(node->op, KR_MOVES_DATA))
        return of_moved(s, node);
    e = of_computed(s, node, y->dtype);
    e.remnants = kr_is_modular(node->op) ? KR_LOW_HALF : kr_only_orders(node) ? KR_SATURATED : 0;
    return e;
}

/* ---- Graphs ---- */

static bool is_input(const kr_value *value)
{
    return value->node->op == KR_OP_PARAMETER && !value->node->graph->owner;
}

/* Whether it is an input or a cast from floats, which is too wide unless its role says more. */
static bool may_enter_wide(const kr_integer_study *s, const kr_value *value)
{
    kr_builder b = s->b;
    const kr_node *cast = kr_producer_if(value, KR_OP_CAST);
    if (!kr_dtype_in(value->dtype, s->narrowed))
        return false;
    if (cast)
        return kr_is_float(cast->inputs[0]->dtype) && !kr_bounds_fit(of_result(s, value).bounds);
    return is_input(value) && s->takes_wide_inputs && !kr_fits_dtype(&b, value, KR_I32);
}

bool kr_needs_saturating(const kr_integer_study *s, const kr_value *value)
{
    const kr_role *role = &s->roles[value->id];
    return role->is_compared && !role->is_certain && may_enter_wide(s, value);
}

/* Records an estimate, as the value's type and role amend it. */
static void settle(const kr_integer_study *s, const kr_value *value, kr_estimate e)
{
    const kr_role *role = &s->roles[value->id];
    kr_bounds type = type_bounds(value->dtype);
    if (e.bounds.low < type.low || e.bounds.high > type.high)
        e.bounds = kr_is_float(value->dtype) ? kr_confine(e.bounds, type) : type;
    if (role->limit > 0 && kr_magnitude(e.bounds) >= INT32_MAX && !kr_constant_of(value)) {
        e.bounds = kr_confine(e.bounds, (kr_bounds){-role->limit, role->limit});
        e.is_count = role->limit >= KR_USUAL_SIZE && !role->is_certain;
    }
    e.bounds = kr_promised_bounds(s->b.module, value, e.bounds);
    e.is_mask |= role->is_mask;
    if (kr_bounds_fit(e.bounds) || !kr_dtype_in(value->dtype, s->narrowed))
        e.remnants = KR_EXACT;
    else if (kr_needs_saturating(s, value))
        e.remnants = (e.remnants & KR_WHOLE) | KR_SATURATED;
    *estimate_of(s, value) = e;
}

static void estimate_graph(const kr_integer_study *s, const kr_graph *graph, int loops);

/* `carried` has the first parameters' estimates, and the others are the owner's operands. */
static void estimate_region(const kr_integer_study *s, const kr_graph *region,
                            const kr_estimate *carried, int loops)
{
    const kr_node *owner = region->owner;
    for (int i = 0; i < region->parameters.count; i++)
        settle(s, region->parameters.items[i],
               carried && i < owner->attrs.control.carried
                   ? carried[i]
                   : *estimate_of(s, owner->inputs[kr_argument_index(owner, i)]));
    estimate_graph(s, region, loops);
}

static void estimate_if(const kr_integer_study *s, const kr_node *node, int loops)
{
    for (int r = 0; r < 2; r++)
        estimate_region(s, node->regions[r], NULL, loops);
    for (int i = 0; i < node->output_count; i++) {
        kr_estimate e = either(*estimate_of(s, node->regions[KR_THEN]->result->inputs[i]),
                               *estimate_of(s, node->regions[KR_ELSE]->result->inputs[i]));
        e.remnants &= ~(unsigned)KR_WHOLE;
        settle(s, &node->outputs[i], e);
    }
}

/* Widens a carried value to hold the next one, and returns whether that changed it. The first
 * rounds find what is only assigned. What still grows then is taken for a counter, which gains
 * `*step` on each trip; and if it outgrows that too, it may be anything. */
static bool widen(kr_estimate *carried, kr_estimate next, double *step, int round)
{
    enum { ASSIGNING = 2, COUNTING = 4 };
    kr_estimate both = either(*carried, next);
    double up = both.bounds.high - carried->bounds.high;
    double down = carried->bounds.low - both.bounds.low, growth = fmax(up, down);
    bool has_changed = growth > *step || both.remnants != carried->remnants;
    if (growth <= *step) {
        both.bounds = carried->bounds;
    } else if (round >= COUNTING) {
        both.bounds = (kr_bounds){-huge, huge};
    } else if (round >= ASSIGNING) {
        double trips = both.is_count && growth >= KR_USUAL_SIZE ? 1 : KR_USUAL_SIZE;
        both.bounds = (kr_bounds){both.bounds.low - down * trips, both.bounds.high + up * trips};
        both.is_count = true;
        *step = growth;
    }
    *carried = both;
    return has_changed;
}

static void estimate_while(const kr_integer_study *s, const kr_node *node, int loops)
{
    enum { MAX_NESTING = 3 }; /* each loop multiplies the work by its rounds */
    const kr_graph *body = node->regions[KR_BODY];
    int count = node->attrs.control.carried;
    kr_estimate *carried = KR_NEW(s->arena, kr_estimate, count);
    double *steps = KR_NEW(s->arena, double, count);
    for (int i = 0; i < count; i++) {
        carried[i] = *estimate_of(s, node->inputs[i]);
        carried[i].remnants &= ~(unsigned)KR_WHOLE;
        if (loops >= MAX_NESTING)
            carried[i] = with_bounds(carried[i], -huge, huge);
    }
    bool has_changed = true;
    for (int round = 0; has_changed; round++) {
        estimate_region(s, body, carried, loops + 1);
        has_changed = false;
        for (int i = 0; i < count; i++)
            has_changed |=
                widen(&carried[i], *estimate_of(s, body->result->inputs[i]), &steps[i], round);
    }
    estimate_region(s, node->regions[KR_CONDITION], carried, loops + 1);
    for (int i = 0; i < node->output_count; i++)
        settle(s, &node->outputs[i], carried[i]);
}

static void estimate_graph(const kr_integer_study *s, const kr_graph *graph, int loops)
{
    kr_arena scratch = {s->b.ctx};
    kr_nodes order = kr_schedule(&scratch, s->b.module, graph);
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = order.items[n];
        if (node->op == KR_OP_IF)
            estimate_if(s, node, loops);
        else if (node->op == KR_OP_WHILE)
            estimate_while(s, node, loops);
        else if (node->op != KR_OP_PARAMETER)
            for (int i = 0; i < node->output_count; i++)
                settle(s, &node->outputs[i], of_result(s, &node->outputs[i]));
    }
    kr_arena_clear(&scratch);
}

void kr_estimate_module(kr_integer_study *s)
{
    const kr_graph *graph = s->b.module->main;
    for (int i = 0; i < graph->parameters.count; i++)
        settle(s, graph->parameters.items[i], of_input(s, graph->parameters.items[i]));
    estimate_graph(s, graph, 0);
}
