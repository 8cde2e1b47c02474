/* Abstract interpretation: an op is evaluated on a few members of each class that its operands may
 * hold. The same step, on one class at a time, carries what is observed back to the operands. */
#include "passes/legalize/float_classes.h"

#include <float.h>
#include <math.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/real_ranges.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum {
    ANYTHING = KR_ORDINARY | KR_HUGE | KR_NOT_FINITE,
    PAST_LAYER = 256, /* beside the classes: those that are not ordinary have been through one */
    MAX_SCAN = 1 << 22,
    MAX_TABLE_SCAN = 1 << 16,
};

static const float members[] = {-INFINITY, -FLT_MAX, -1000, -64,  -1,      -0.5F,    0,
                                0.5F,      1,        64,    1000, FLT_MAX, INFINITY, NAN};
enum { MEMBER_COUNT = KR_COUNT_OF(members) };

static inline unsigned class_of(float x)
{
    return (x == -INFINITY) * KR_MINUS_INFINITY |
           ((x > -INFINITY) & (x <= -0x1p60F)) * KR_MINUS_HUGE |
           ((x > -0x1p60F) & (x < 0)) * KR_NEGATIVE | (x == 0) * KR_ZERO |
           ((x > 0) & (x < 0x1p60F)) * KR_POSITIVE |
           ((x >= 0x1p60F) & (x < INFINITY)) * KR_PLUS_HUGE | (x == INFINITY) * KR_PLUS_INFINITY |
           (x != x) * KR_NAN;
}

/* ---- Sources ---- */

KR_VECTORIZED static void classify_row(void *classes, int64_t index, const float *row,
                                       int64_t length)
{
    (void)index;
    unsigned found = 0;
    for (int64_t i = 0; i < length; i++)
        found |= class_of(row[i]);
    *(unsigned *)classes |= found;
}

/* One as large as only weights are is taken to be ordinary. */
static unsigned constant_classes(kr_builder *b, const kr_value *constant)
{
    const kr_constant *c = kr_constant_of(constant);
    int64_t count = kr_static_count(c->shape);
    bool is_table = constant->uses && constant->uses->user->op == KR_OP_GATHER;
    if (count > (is_table ? MAX_TABLE_SCAN : MAX_SCAN))
        return KR_ORDINARY;
    kr_arena scratch = {b->ctx};
    unsigned classes = 0;
    c = kr_constant_reshape(&scratch, c, KR_SHAPE(1, count));
    kr_visit_rows(b->ctx, kr_constant_cast(&scratch, c, KR_F32), classify_row, &classes);
    kr_arena_clear(&scratch);
    return classes;
}

static unsigned integer_classes(kr_bounds bounds)
{
    return (bounds.low < 0) * KR_NEGATIVE | (bounds.low <= 0 && bounds.high >= 0) * KR_ZERO |
           (bounds.high > 0) * KR_POSITIVE;
}

/* ---- One op ---- */

/* Returns how many there are. */
static int members_of(unsigned classes, double found[MEMBER_COUNT])
{
    int count = 0;
    for (int i = 0; i < MEMBER_COUNT; i++)
        if (classes & class_of(members[i]))
            found[count++] = members[i];
    return count;
}

static unsigned unary_classes(const kr_node *node, unsigned x)
{
    double results[MEMBER_COUNT];
    int count = members_of(x, results);
    kr_array array = {KR_F64, KR_SHAPE(count), results};
    kr_call call = {.op = node->op, .attrs = &node->attrs, .inputs = &array, .outputs = &array};
    (node->op == KR_OP_CLAMP ? kr_eval_clamp : kr_eval_unary)(&call);
    unsigned classes = x & PAST_LAYER;
    for (int i = 0; i < count; i++)
        classes |= class_of((float)results[i]);
    return classes;
}

KR_VECTORIZED static unsigned combined_classes(kr_op op, kr_number *x, const kr_number *y,
                                               int count)
{
    kr_combine(NULL, op, KR_F64, x, y, count);
    unsigned classes = 0;
    for (int i = 0; i < count; i++)
        classes |= class_of((float)x[i].real);
    return classes;
}

static unsigned pair_classes(kr_op op, unsigned x, unsigned y)
{
    double firsts[MEMBER_COUNT], seconds[MEMBER_COUNT];
    kr_number left[MEMBER_COUNT * MEMBER_COUNT], right[MEMBER_COUNT * MEMBER_COUNT];
    int rows = members_of(x, firsts), columns = members_of(y, seconds), count = 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++, count++) {
            left[count].real = firsts[i];
            right[count].real = seconds[j];
        }
    return ((x | y) & PAST_LAYER) | (count ? combined_classes(op, left, right, count) : 0);
}

static unsigned binary_classes(kr_builder *b, const kr_node *node, unsigned x, unsigned y)
{
    double exponent;
    bool is_power = node->op == KR_OP_POW && kr_splat_of(b, node->inputs[1], &exponent);
    if (!is_power && node->inputs[0] != node->inputs[1])
        return pair_classes(node->op, x, y);
    unsigned classes = x & PAST_LAYER;
    for (int i = 0; i < MEMBER_COUNT; i++)
        if (x & class_of(members[i]))
            classes |= combined_classes(node->op, &(kr_number){members[i]},
                                        &(kr_number){is_power ? exponent : members[i]}, 1);
    return classes;
}

/* Formulas bound the exponent where they must not overflow. */
static unsigned exp_classes(kr_builder *b, const kr_node *exp, unsigned x)
{
    const kr_node *shift = kr_producer_if(exp->inputs[0], KR_OP_SUB);
    const kr_node *peak = shift ? kr_producer_if(shift->inputs[1], KR_OP_REDUCE_MAX) : NULL;
    bool is_bounded = (peak && peak->inputs[0] == shift->inputs[0]) ||
                      (x & KR_POSITIVE && kr_real_bounds(b, exp->inputs[0]).high < 40);
    return unary_classes(exp, x) & ~(is_bounded ? KR_PLUS_HUGE | KR_PLUS_INFINITY : 0);
}

typedef struct analysis {
    kr_builder *b;
    kr_nodes order;
    bool for_tests; /* anything may come from the inputs, and only tests observe */
    bool observes_returned;
    uint16_t *classes, *observed; /* by value id */
    bool has_changed;
} analysis;

static bool is_product(const kr_node *node)
{
    return kr_is_layer(node) || node->op == KR_OP_MATMUL;
}

/* A constant is read only if some op asks, so that weights are not. */
static unsigned classes_of(const analysis *a, const kr_value *value)
{
    if (kr_constant_of(value) && kr_is_float(value->dtype) && !a->classes[value->id])
        a->classes[value->id] = (uint16_t)constant_classes(a->b, value);
    return a->classes[value->id];
}

/* The classes of a node's float result, if the operand `fixed` (or NULL) held only those given. */
static unsigned result_classes(const analysis *a, const kr_node *node, const kr_value *fixed,
                               unsigned given)
{
    unsigned operands[2] = {0, 0}, all = 0;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = node->inputs[i];
        if (is_product(node) && kr_constant_of(x))
            continue;
        unsigned classes = x == fixed ? given : classes_of(a, x);
        operands[i > 0] = classes;
        all |= classes;
    }
    unsigned nan = all & KR_NOT_FINITE ? KR_NAN | (all & PAST_LAYER) : 0;
    if (is_product(node) || node->op == KR_OP_COMPOSITE) {
        bool is_reached = a->for_tests && all & ~KR_ORDINARY && !(all & PAST_LAYER);
        unsigned bias = kr_is_layer(node) ? classes_of(a, node->inputs[2]) : 0; /* may be a mask */
        return is_reached ? ANYTHING | PAST_LAYER : KR_ORDINARY | bias;
    }
    switch (node->op) {
    case KR_OP_CAST:
        if (!kr_is_float(node->inputs[0]->dtype))
            return integer_classes(kr_integer_bounds(a->b, node->inputs[0]));
        return all;
    case KR_OP_BITCAST: return a->for_tests ? ANYTHING : KR_ORDINARY;
    case KR_OP_DEQUANTIZE: return KR_ORDINARY;
    case KR_OP_EXP: return exp_classes(a->b, node, all);
    case KR_OP_SOFTMAX: return KR_ZERO | KR_POSITIVE | nan;
    case KR_OP_LOG_SOFTMAX:
        return KR_NEGATIVE | KR_ZERO | nan | (all & (KR_MINUS_HUGE | KR_MINUS_INFINITY));
    case KR_OP_NORMALIZE: return KR_ORDINARY | nan;
    case KR_OP_CUMSUM: return all | KR_ZERO | pair_classes(KR_OP_ADD, all, all);
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_AVERAGE_POOL:
    case KR_OP_SCATTER_ND:
        return all | pair_classes(KR_OP_ADD, all, all | classes_of(a, node->inputs[0]));
    case KR_OP_REDUCE_MAX:
    case KR_OP_REDUCE_MIN:
        if (!fixed && kr_may_be_empty_along(a->b->dims, node->inputs[0]->shape, node->attrs.axes))
            return all | (node->op == KR_OP_REDUCE_MAX ? KR_MINUS_INFINITY : KR_PLUS_INFINITY);
        break;
    case KR_OP_REDUCE_PROD: return all | pair_classes(KR_OP_MUL, all, all | KR_ORDINARY);
    default: break;
    }
    if (!kr_op_is(node->op, KR_ELEMENTWISE) || node->op == KR_OP_SELECT)
        return !node->input_count ? KR_ORDINARY : fixed ? given : all;
    return node->input_count == 1 ? unary_classes(node, all)
                                  : binary_classes(a->b, node, operands[0], operands[1]);
}

/* ---- What observes ---- */

static bool is_comparison(const kr_node *node)
{
    return kr_ops[node->op].family == &kr_family_compare && kr_is_float(node->inputs[0]->dtype);
}

/* x != x, or a comparison with a constant that no ordinary number comes near. */
static bool is_test(const analysis *a, const kr_node *node)
{
    for (int i = 0; i < 2 && is_comparison(node); i++)
        if (node->inputs[i] == node->inputs[1 - i] ||
            (kr_constant_of(node->inputs[i]) &&
             classes_of(a, node->inputs[i]) & (KR_HUGE | KR_INFINITE)))
            return true;
    return false;
}

/* What a node observes of an operand, whatever becomes of its result. */
static unsigned observed_by(const analysis *a, const kr_node *node, int operand)
{
    if (is_comparison(node)) {
        const kr_value *other = node->inputs[1 - operand];
        /* What passes a test for NaN is expected to hold infinities, and goes on with them. */
        bool keeps_infinities = other == node->inputs[operand]
                                    ? a->for_tests
                                    : classes_of(a, other) & (KR_HUGE | KR_INFINITE);
        if (a->for_tests && !is_test(a, node))
            return 0;
        return KR_NAN | (keeps_infinities ? KR_INFINITE : 0);
    }
    if (a->for_tests)
        return 0;
    switch (node->op) {
    case KR_OP_RETURN: return a->observes_returned && !node->graph->owner ? KR_INFINITE : 0;
    case KR_OP_BITCAST: return KR_INFINITE;
    case KR_OP_LOG: return KR_PLUS_INFINITY; /* that of the greatest finite number is only 88 */
    case KR_OP_MAX: /* a peak is made finite to be subtracted, and would cancel a clamped mask */
        return kr_producer_if(node->inputs[operand], KR_OP_REDUCE_MAX) ? KR_MINUS_INFINITY : 0;
    case KR_OP_ARG_MAX:
    case KR_OP_TOP_K:
    case KR_OP_REDUCE_MAX: /* these tell one mask from two */
        return classes_of(a, node->inputs[0]) & KR_MINUS_HUGE ? KR_MINUS_INFINITY : 0;
    case KR_OP_ARG_MIN:
    case KR_OP_REDUCE_MIN:
        return classes_of(a, node->inputs[0]) & KR_PLUS_HUGE ? KR_PLUS_INFINITY : 0;
    default: return 0;
    }
}

/* ---- The whole graph ---- */

static void join(analysis *a, uint16_t *table, const kr_value *value, unsigned classes)
{
    a->has_changed |= (classes & ~table[value->id]) != 0;
    table[value->id] |= (uint16_t)classes;
}

static void observe(analysis *a, const kr_value *value, unsigned classes)
{
    if (classes)
        join(a, a->observed, value, classes & classes_of(a, value));
}

typedef void copy_visitor(analysis *a, const kr_value *from, const kr_value *to);

/* Each value that enters or leaves a region of an `if` or a `while`. */
static void visit_copies(analysis *a, const kr_node *node, copy_visitor *visit)
{
    bool is_loop = node->op == KR_OP_WHILE;
    for (int r = 0; r < 2; r++) {
        const kr_graph *region = node->regions[r];
        for (int i = 0; i < region->parameters.count; i++)
            visit(a, node->inputs[i + !is_loop], region->parameters.items[i]);
        for (int i = 0; i < node->output_count; i++) {
            const kr_value *result = node->regions[is_loop ? KR_BODY : r]->result->inputs[i];
            if (is_loop)
                visit(a, result, region->parameters.items[i]);
            visit(a, is_loop ? region->parameters.items[i] : result, &node->outputs[i]);
        }
    }
}

static void copy_classes(analysis *a, const kr_value *from, const kr_value *to)
{
    join(a, a->classes, to, classes_of(a, from));
}

static void copy_observed(analysis *a, const kr_value *from, const kr_value *to)
{
    observe(a, from, a->observed[to->id]);
}

static bool has_regions(const kr_node *node)
{
    return node->op == KR_OP_IF || node->op == KR_OP_WHILE;
}

static void step_forward(analysis *a, const kr_node *node)
{
    if (has_regions(node)) {
        visit_copies(a, node, copy_classes);
        return;
    }
    for (int i = 0; i < node->output_count && node->op != KR_OP_CONSTANT; i++) {
        const kr_value *y = &node->outputs[i];
        if (!kr_is_float(y->dtype))
            continue;
        if (node->op != KR_OP_PARAMETER)
            join(a, a->classes, y, result_classes(a, node, NULL, 0));
        else if (!node->graph->owner)
            join(a, a->classes, y, a->for_tests ? ANYTHING : KR_ORDINARY);
    }
}

static void step_back(analysis *a, const kr_node *node)
{
    if (has_regions(node)) {
        visit_copies(a, node, copy_observed);
        return;
    }
    static const unsigned specials[] = {KR_MINUS_INFINITY, KR_PLUS_INFINITY, KR_NAN};
    unsigned wanted = node->output_count ? a->observed[node->outputs->id] : 0;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = node->inputs[i];
        if (!kr_is_float(x->dtype) || (is_product(node) && kr_constant_of(x)))
            continue;
        observe(a, x, observed_by(a, node, i));
        for (int s = 0; s < KR_COUNT_OF(specials) && wanted; s++) {
            /* Only a test is worth keeping the infinities that a NaN may come from. */
            unsigned sought = a->for_tests || specials[s] == KR_NAN ? wanted : wanted & ~KR_NAN;
            if (classes_of(a, x) & specials[s] && result_classes(a, node, x, specials[s]) & sought)
                observe(a, x, specials[s]);
        }
    }
}

/* Only regions are out of order, so without them one round will do. */
static void analyse(analysis *a)
{
    bool repeats = false;
    do {
        a->has_changed = false;
        for (int i = 0; i < a->order.count; i++) {
            step_forward(a, a->order.items[i]);
            repeats |= has_regions(a->order.items[i]);
        }
    } while (repeats && a->has_changed);
    do {
        a->has_changed = false;
        for (int i = a->order.count - 1; i >= 0; i--)
            step_back(a, a->order.items[i]);
    } while (repeats && a->has_changed);
}

static analysis start(kr_arena *arena, analysis a)
{
    a.classes = KR_NEW(arena, uint16_t, a.b->module->value_count);
    a.observed = KR_NEW(arena, uint16_t, a.b->module->value_count);
    return a;
}

void kr_classify_floats(kr_builder *b, bool observes_returned)
{
    kr_arena scratch = {b->ctx};
    kr_nodes order = kr_schedule_module(&scratch, b->module);
    analysis usual = start(&scratch, (analysis){b, order, .observes_returned = observes_returned});
    analysis tested = start(&scratch, (analysis){b, order, .for_tests = true});
    analyse(&usual);
    bool has_tests = false;
    for (int i = 0; i < order.count; i++)
        has_tests |= is_test(&usual, order.items[i]);
    if (has_tests)
        analyse(&tested);

    for (int i = 0; i < order.count; i++) {
        for (int j = 0; j < order.items[i]->output_count; j++) {
            kr_value *y = &order.items[i]->outputs[j];
            y->classes = (uint8_t)usual.classes[y->id];
            y->observed = (uint8_t)(usual.observed[y->id] | tested.observed[y->id]);
        }
    }
    kr_arena_clear(&scratch);
}
