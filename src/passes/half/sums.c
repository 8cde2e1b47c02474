/* Norms and other sums whose result fits float16, though their terms or totals do not.
 *
 * Squares overflow from 256 on, and vanish below 0.008. So the tensor is first divided by a `unit`
 * that takes each row's peak to 128, and the sum becomes a mean. What follows the sum, such as an
 * epsilon and a root, is a `chain` that works on those small numbers. Its end multiplies the unit
 * back in, unless it divides the tensor itself, as a norm does. */
#include "formulas/norms.h"
#include "passes/half/half.h"
#include "passes/simplify/match.h"

enum {
    MAX_STEPS = 12,
    FEW_TERMS = 32, /* which a plain sum may have, and be left as it is */
};

#define GREATEST_TERM 0x1p14

/* The tensor's value is mean * factor * unit^power, where the mean has been through the steps. */
typedef struct chain {
    const kr_node *sum; /* NULL if there is no chain */
    kr_value *base;
    double degree; /* the terms are base^degree; with 1, there is no unit */
    double terms, factor, power;
    double least_unit; /* with which no epsilon overflows */
    int step_count;
    struct step {
        const kr_node *node;
        double number; /* an exponent; or an epsilon, as a magnitude of the base */
        double power;
    } steps[MAX_STEPS];
} chain;

/* ---- Matching ---- */

static kr_value *base_of(kr_builder *b, const kr_node *term, double *degree)
{
    if (term->op == KR_OP_POW && kr_scalar_operand(b, term, degree) && *degree > 1)
        return term->inputs[0];
    if (term->op != KR_OP_MUL)
        return NULL;
    kr_value *x = term->inputs[1];
    const kr_node *inner = kr_producer_if(term->inputs[0], KR_OP_MUL);
    bool is_of_square = inner && inner->inputs[0] == inner->inputs[1];
    if (term->inputs[0] == x) {
        *degree = is_of_square ? 4 : 2;
        return is_of_square ? inner->inputs[0] : x;
    }
    *degree = 3;
    return is_of_square && inner->inputs[0] == x ? x : NULL;
}

static bool adds_up(const kr_node *node)
{
    return (node->op == KR_OP_REDUCE_SUM || node->op == KR_OP_REDUCE_MEAN ||
            node->op == KR_OP_AVERAGE_POOL) &&
           node->outputs->dtype == KR_F32;
}

kr_value *kr_summed_base(kr_builder *b, const kr_node *node)
{
    return adds_up(node) ? base_of(b, node->inputs[0]->node, &(double){0}) : NULL;
}

static bool is_in_units(const kr_value *x)
{
    static const kr_op path[] = {KR_OP_CLAMP, KR_OP_MUL};
    const kr_node *node = x->node->op == KR_OP_DIV ? x->node->inputs[1]->node : NULL;
    for (int i = 0; node && i < KR_COUNT_OF(path); i++)
        node = node->op == path[i] ? node->inputs[0]->node : NULL;
    return node && (node->op == KR_OP_REDUCE_MAX || node->op == KR_OP_ABS);
}

static double peak_in_units(const chain *c)
{
    return exp2(floor(log2(GREATEST_TERM) / c->degree));
}

static chain start_chain(kr_builder *b, const kr_node *sum)
{
    chain c = {sum, .terms = 1, .least_unit = KR_HALF_MIN};
    kr_value *x = sum->inputs[0];
    if (!kr_shape_is_static(x->shape) || kr_shape_is_empty(x->shape))
        return (chain){0};
    if (sum->op == KR_OP_REDUCE_SUM)
        c.terms = (double)kr_static_count(kr_shape_without(x->shape, ~sum->attrs.axes));
    c.base = base_of(b, x->node, &c.degree);
    if (c.base ? is_in_units(c.base) || peak_in_units(&c) < 2 : c.terms < FEW_TERMS)
        return (chain){0};
    if (!c.base)
        c.base = x, c.degree = 1;
    c.factor = c.terms;
    c.power = c.degree;
    return c;
}

/* select(x == 0, infinity, x), by which LpNormalization gives 0 for 0 / 0. */
static bool replaces_zero(kr_builder *b, const kr_node *node)
{
    const kr_node *test =
        node->op == KR_OP_SELECT ? kr_producer_if(node->inputs[0], KR_OP_EQUAL) : NULL;
    return test && test->inputs[0] == node->inputs[2] && kr_is_splat(b, test->inputs[1], 0) &&
           kr_is_splat(b, node->inputs[1], INFINITY);
}

/* The operand whose chain the node would continue, and the step's number; or NULL. */
static kr_value *step_operand(kr_builder *b, const kr_node *node, double *number)
{
    *number = node->op == KR_OP_SQRT ? 0.5 : node->op == KR_OP_RSQRT ? -0.5 : 0;
    switch (node->op) {
    case KR_OP_RESHAPE:
    case KR_OP_TRANSPOSE:
    case KR_OP_BROADCAST:
    case KR_OP_SQRT:
    case KR_OP_RSQRT: return node->inputs[0];
    case KR_OP_SELECT: return replaces_zero(b, node) ? node->inputs[2] : NULL;
    case KR_OP_CLAMP:
        *number = node->attrs.bounds.low;
        return *number >= 0 && node->attrs.bounds.high > KR_HALF_MAX ? node->inputs[0] : NULL;
    case KR_OP_POW:
        return kr_scalar_operand(b, node, number) && fabs(*number) <= 1 ? node->inputs[0] : NULL;
    case KR_OP_DIV:
        if (kr_is_splat(b, node->inputs[0], 1) &&
            kr_shape_equal(node->inputs[1]->shape, node->outputs->shape))
            return node->inputs[1];
        /* fallthrough */
    case KR_OP_MUL:
    case KR_OP_ADD:
        return kr_scalar_operand(b, node, number) && isnormal(*number) && *number > 0
                   ? node->inputs[0]
                   : NULL;
    default: return NULL;
    }
}

static bool is_guard(kr_op op)
{
    return op == KR_OP_ADD || op == KR_OP_CLAMP || op == KR_OP_SELECT;
}

static bool extend(chain *c, const kr_node *node, double number)
{
    bool is_reciprocal = node->op == KR_OP_DIV && number == 0;
    if (node->op == KR_OP_CLAMP && number == 0)
        return c->degree == 2; /* and then it does nothing */
    if (is_guard(node->op)) {
        if (c->power <= 0)
            return false;
        number = pow(number / c->factor, 1 / c->power);
        c->least_unit = fmax(c->least_unit, number / peak_in_units(c));
    } else if (node->op == KR_OP_MUL || (node->op == KR_OP_DIV && !is_reciprocal)) {
        c->factor *= node->op == KR_OP_MUL ? number : 1 / number;
        return true;
    } else if (!kr_op_is(node->op, KR_MOVES_DATA)) {
        number = is_reciprocal ? -1 : number;
        c->factor = pow(c->factor, number);
        c->power *= number;
        c->power = kr_is_about(c->power, round(c->power)) ? round(c->power) : c->power;
    }
    c->steps[c->step_count++] = (struct step){node, number, c->power};
    return true;
}

static chain match_chain(kr_builder *b, const kr_value *end, int steps_left)
{
    if (adds_up(end->node))
        return start_chain(b, end->node);
    double number;
    const kr_value *operand = steps_left ? step_operand(b, end->node, &number) : NULL;
    chain c = operand ? match_chain(b, operand, steps_left - 1) : (chain){0};
    return c.sum && extend(&c, end->node, number) ? c : (chain){0};
}

static chain chain_to(kr_builder *b, const kr_value *end)
{
    return match_chain(b, end, MAX_STEPS);
}

/* ---- Building ---- */

typedef struct scaled {
    kr_value *base, *mean, *unit; /* the base is in units; the unit may be NULL */
} scaled;

static kr_value *raised(kr_builder *b, kr_value *x, double exponent)
{
    if (exponent == 2 || exponent == 3 || exponent == 4)
        return kr_mul(b, raised(b, x, exponent - 1), x);
    if (exponent == -1)
        return kr_scalar_binary(b, KR_OP_DIV, 1, x);
    if (fabs(exponent) == 0.5)
        return kr_unary(b, exponent > 0 ? KR_OP_SQRT : KR_OP_RSQRT, x);
    return kr_binary_scalar(b, KR_OP_POW, x, exponent);
}

static scaled take_mean(kr_builder *b, const chain *c)
{
    const kr_node *sum = c->sum;
    bool pools = sum->op == KR_OP_AVERAGE_POOL;
    kr_axes axes = pools ? 0 : sum->attrs.axes;
    for (int i = 0; pools && i < kr_rank(c->base) - 2; i++)
        axes |= KR_AXIS(kr_spatial_axis(&sum->attrs.window, i));
    scaled s = {c->base};
    if (c->degree != 1) {
        kr_value *peak = kr_reduce(b, KR_OP_REDUCE_MAX, kr_unary(b, KR_OP_ABS, c->base), axes);
        s.unit = kr_clamp(b, kr_scale(b, peak, 1 / peak_in_units(c)), c->least_unit, INFINITY);
        s.base = kr_div(b, c->base, s.unit);
    }
    kr_value *terms = raised(b, s.base, c->degree);
    s.mean = pools ? kr_reapply(b, sum, terms) : kr_reduce(b, KR_OP_REDUCE_MEAN, terms, axes);
    return s;
}

/* An epsilon that is too small even in the least unit cannot keep the mean from 0. A floor does. */
static kr_value *guard(kr_builder *b, const chain *c, struct step step, scaled s)
{
    kr_op op = step.node->op == KR_OP_ADD ? KR_OP_ADD : KR_OP_MAX;
    if (!s.unit) {
        double epsilon = step.number ? pow(step.number, step.power) : KR_HALF_MIN * KR_HALF_MIN;
        return op == KR_OP_ADD ? kr_offset(b, s.mean, epsilon)
                               : kr_clamp(b, s.mean, epsilon, INFINITY);
    }
    double greatest = step.number / c->least_unit;
    if (greatest >= KR_HALF_MIN) {
        kr_value *share = kr_scalar_binary(b, KR_OP_DIV, c->least_unit, s.unit);
        s.mean = kr_binary(b, op, s.mean, raised(b, kr_scale(b, share, greatest), step.power));
    }
    return pow(greatest, step.power) < KR_HALF_MIN ? kr_clamp(b, s.mean, KR_HALF_MIN, INFINITY)
                                                   : s.mean;
}

static scaled build_chain(kr_builder *b, const chain *c)
{
    scaled s = take_mean(b, c);
    for (const struct step *step = c->steps; step < c->steps + c->step_count; step++) {
        const kr_node *node = step->node;
        if (is_guard(node->op)) {
            s.mean = guard(b, c, *step, s);
        } else if (kr_op_is(node->op, KR_MOVES_DATA)) {
            s.unit = s.unit ? kr_reapply(b, node, kr_broadcast(b, s.unit, s.mean->shape)) : NULL;
            s.mean = kr_reapply(b, node, s.mean);
        } else {
            s.mean = raised(b, s.mean, step->number);
        }
    }
    return s;
}

/* ---- Rules ---- */

/* Of dividend / divisor, or dividend * divisor where the chain has a negative power. */
typedef struct quotient {
    chain divisor;
    kr_value *dividend;
    chain above; /* if the dividend is a plain sum too */
} quotient;

static quotient match_quotient(kr_builder *b, const kr_node *node)
{
    bool multiplies = node->op == KR_OP_MUL;
    for (int side = !multiplies; side < 2 && (multiplies || node->op == KR_OP_DIV); side++) {
        quotient q = {chain_to(b, node->inputs[side]), node->inputs[1 - side]};
        const kr_value *base = q.divisor.base;
        if (!base || q.divisor.power != (multiplies ? -1 : 1))
            continue;
        bool is_plain = q.divisor.degree == 1;
        if (q.dividend == base ||
            (is_plain && base->node->op == KR_OP_ABS && base->node->inputs[0] == q.dividend))
            return q;
        q.above = chain_to(b, q.dividend);
        if (is_plain && q.above.degree == 1 && q.above.power == 1)
            return q;
    }
    return (quotient){0};
}

/* x / norm(x) = u / norm(u), where u is x in any unit; and sum(x) / sum(y) = mean(x) / mean(y). */
static kr_value *divide_in_units(kr_builder *b, const kr_node *node)
{
    quotient q = match_quotient(b, node);
    if (!q.divisor.sum)
        return NULL;
    scaled s = build_chain(b, &q.divisor);
    double factor = pow(q.divisor.factor, -q.divisor.power);
    kr_value *x = s.unit ? s.base : q.dividend;
    if (q.above.sum) {
        x = build_chain(b, &q.above).mean;
        factor *= q.above.factor;
    } else if (!s.unit && factor < 1 / GREATEST_TERM) { /* x / mean(x) could overflow */
        s.mean = kr_scale(b, s.mean, pow(factor * GREATEST_TERM, -q.divisor.power));
        factor = 1 / GREATEST_TERM;
    }
    return kr_scale(b, kr_binary(b, node->op, x, s.mean), kr_is_about(factor, 1) ? 1 : factor);
}

static bool goes_on(kr_builder *b, const kr_value *value, const kr_node *sum)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (user->op == KR_OP_EQUAL && user->outputs->use_count == 1 &&
            replaces_zero(b, user->outputs->uses->user))
            continue;
        quotient q = match_quotient(b, user);
        if (q.divisor.sum != sum && q.above.sum != sum &&
            !(user->output_count == 1 && chain_to(b, user->outputs).sum == sum))
            return false;
    }
    return true;
}

/* At the end of a chain, unless its result is as great as the sum anyway. */
static kr_value *sum_in_units(kr_builder *b, const kr_node *node)
{
    chain c = node->output_count == 1 ? chain_to(b, node->outputs) : (chain){0};
    if (!c.sum)
        return NULL;
    bool is_total = c.power == c.degree && c.factor >= c.terms &&
                    (c.degree == 1 || c.sum->op == KR_OP_REDUCE_SUM);
    if (is_total || goes_on(b, node->outputs, c.sum))
        return NULL;
    scaled s = build_chain(b, &c);
    kr_value *y = s.mean;
    for (int done = 0; s.unit && done < fabs(c.power); done++) {
        kr_value *unit = raised(b, s.unit, fmin(fabs(c.power) - done, 1));
        y = kr_binary(b, c.power > 0 ? KR_OP_MUL : KR_OP_DIV, y, unit);
    }
    return kr_scale(b, y, kr_is_about(c.factor, 1) ? 1 : c.factor);
}

const kr_rule kr_half_sum_rules[] = {
    KR_RULE(KR_OP_MUL, divide_in_units),
    KR_RULE(KR_OP_DIV, divide_in_units),
    KR_RULE(KR_EVERY_OP, sum_in_units),
    {0},
};

kr_value *kr_divide_by_rms(kr_builder *b, kr_value *x, kr_axes axes, double epsilon)
{
    kr_value *plain = kr_mul(b, x, kr_inverse_rms(b, x, axes, epsilon));
    kr_value *safe = divide_in_units(b, plain->node);
    return safe ? safe : plain;
}
