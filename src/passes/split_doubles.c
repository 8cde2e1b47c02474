/* A float64 input may be a timestamp, whose last digits are all that its differences, remainders
 * and sines consist of. So where a target lacks float64, the arithmetic that follows such a number
 * is done on pairs of floats. From the first other op on, it is left to widen-floats. */
#include <math.h>

#include "formulas/double_float.h"
#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
#include "passes/rewrite.h"
#include "passes/simplify/match.h"

#define MAX_WHOLE_FLOAT 0x1p24

typedef struct number {
    enum {
        SHORT,    /* it has no more digits than a float32, or has lost them */
        LONG,     /* it has more, and is as the model has it */
        COMPUTED, /* it has more, and is now the pair */
        CUT,      /* it should have more, but the runtime has cut them from an input */
    } kind;
    kr_double_float pair;
} number;

typedef struct splitter {
    kr_builder b;
    const kr_target *target;
    kr_node *node;
    number *numbers; /* by value id, for those that the model has */
    int value_count;
} splitter;

static bool reads_bits(const kr_target *target)
{
    return !target->ops[KR_OP_BITCAST].check && kr_target_has(target, KR_OP_BITCAST, KR_F64) &&
           kr_target_has(target, KR_OP_MOD, KR_I64);
}

static number number_of(const splitter *s, const kr_value *x)
{
    return x->id < s->value_count ? s->numbers[x->id] : (number){SHORT};
}

static kr_double_float pair_of(splitter *s, kr_value *x)
{
    number n = number_of(s, x);
    if (n.kind == COMPUTED)
        return n.pair;
    bool has_digits = n.kind == LONG || kr_constant_of(x);
    return kr_to_double_float(&s->b, has_digits ? x : kr_cast(&s->b, x, KR_F32));
}

static kr_double_float moved(splitter *s, const kr_node *node)
{
    kr_builder *b = &s->b;
    kr_values highs = kr_copy_inputs(b->arena, node), lows = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype != KR_F64)
            continue;
        kr_double_float x = pair_of(s, node->inputs[i]);
        highs.items[i] = x.high;
        lows.items[i] = kr_broadcast(b, x.low, x.high->shape);
    }
    kr_value *high = kr_build(b, node->op, highs, &node->attrs);
    return (kr_double_float){high, kr_build(b, node->op, lows, &node->attrs)};
}

static kr_double_float bounded(kr_builder *b, kr_op op, kr_double_float x, double bound)
{
    return isinf(bound)
               ? x
               : kr_double_binary(b, op, x, kr_to_double_float(b, kr_scalar(b, KR_F64, bound)));
}

/* Whether the node is the peak or the difference in exp(x - max(x)), which simplify must see. */
static bool is_in_softmax(const kr_node *node)
{
    if (node->op == KR_OP_REDUCE_MAX && node->outputs->use_count == 1)
        node = node->outputs->uses->user;
    if (node->op != KR_OP_SUB || !kr_producer_if(node->inputs[1], KR_OP_REDUCE_MAX))
        return false;
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == KR_OP_EXP)
            return true;
    return false;
}

/* The node's result as a pair; or none, if the op has no such form. */
static kr_double_float compute(splitter *s, const kr_node *node)
{
    kr_builder *b = &s->b;
    if (kr_op_is(node->op, KR_MOVES_DATA))
        return moved(s, node);
    switch (node->op) {
    case KR_OP_NEG:
    case KR_OP_ABS:
    case KR_OP_FLOOR:
    case KR_OP_CEIL:
    case KR_OP_ROUND: return kr_double_unary(b, node->op, pair_of(s, node->inputs[0]));
    case KR_OP_CLAMP: {
        kr_double_float x = pair_of(s, node->inputs[0]);
        return bounded(b, KR_OP_MIN, bounded(b, KR_OP_MAX, x, node->attrs.bounds.low),
                       node->attrs.bounds.high);
    }
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_SUM:
        return kr_double_reduce(b, node->op, pair_of(s, node->inputs[0]), node->attrs.axes);
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MUL:
    case KR_OP_DIV:
    case KR_OP_MOD:
    case KR_OP_REM:
    case KR_OP_MIN:
    case KR_OP_MAX: {
        kr_double_float x = pair_of(s, node->inputs[0]);
        return kr_double_binary(b, node->op, x, pair_of(s, node->inputs[1]));
    }
    default: return (kr_double_float){0};
    }
}

/* For an op that gives the same if a row's mean or maximum is taken from it first. */
static kr_value *after_shift(splitter *s, const kr_node *node, kr_op reduction, kr_axes axes)
{
    kr_builder *b = &s->b;
    kr_double_float x = pair_of(s, node->inputs[0]);
    x = kr_double_binary(b, KR_OP_SUB, x, kr_double_reduce(b, reduction, x, axes));
    return kr_cast(b, kr_reapply(b, node, x.high), node->outputs->dtype);
}

/* What replaces a node that needs all the digits of its operands, but gives fewer; or NULL. */
static kr_value *consume(splitter *s, const kr_node *node)
{
    kr_builder *b = &s->b;
    kr_dtype dtype = node->outputs->dtype;
    kr_value *x = node->inputs[0];
    if (kr_ops[node->op].family == &kr_family_compare && x != node->inputs[1]) {
        kr_double_float first = pair_of(s, x);
        return kr_double_compare(b, node->op, first, pair_of(s, node->inputs[1]));
    }
    if (node->op == KR_OP_SIN || node->op == KR_OP_COS)
        return kr_cast(b, kr_unary(b, node->op, kr_double_to_angle(b, pair_of(s, x))), dtype);
    if (node->op == KR_OP_NORMALIZE)
        return after_shift(s, node, KR_OP_REDUCE_MEAN, node->attrs.normalize.axes);
    if (node->op == KR_OP_SOFTMAX)
        return after_shift(s, node, KR_OP_REDUCE_MAX, KR_AXIS(node->attrs.axis));
    bool rounds = node->op == KR_OP_CAST && kr_dtype_in(dtype, KR_INDICES);
    return rounds && number_of(s, x).kind == COMPUTED
               ? kr_double_to_integer(b, pair_of(s, x), dtype)
               : NULL;
}

static bool adds_long_constant(kr_builder *b, const kr_node *node)
{
    const kr_value *last = node->inputs[node->input_count - 1];
    return (node->op == KR_OP_ADD || node->op == KR_OP_SUB) && kr_constant_of(last) &&
           !kr_is_constant_below(b, last, MAX_WHOLE_FLOAT) && kr_is_constant_below(b, last, 0x1p64);
}

static bool cancels_digits(kr_builder *b, const kr_node *node)
{
    return node->op == KR_OP_SUB || node->op == KR_OP_MOD || node->op == KR_OP_REM ||
           node->op == KR_OP_SIN || node->op == KR_OP_COS || node->op == KR_OP_NORMALIZE ||
           adds_long_constant(b, node);
}

static void follow_cut_input(splitter *s, const kr_node *node)
{
    if (cancels_digits(&s->b, node))
        kr_fail(s->b.ctx, KR_UNSUPPORTED,
                "%s rounds float64 inputs to float32, and this step may need the digits that are "
                "lost, as with a timestamp\nif float32 will do, give --input-type NAME=float32; "
                "else choose another target",
                s->target->title);
    bool keeps_scale = kr_op_is(node->op, KR_MOVES_DATA) ||
                       kr_ops[node->op].family == &kr_family_binary ||
                       kr_ops[node->op].family == &kr_family_reduce;
    if (keeps_scale)
        s->numbers[node->outputs->id].kind = CUT;
}

/* Other ops get the high part, and what leaves the graph gets both. */
static void give_operands(splitter *s, kr_node *node)
{
    kr_builder *b = &s->b;
    bool is_exit = kr_op_is(node->op, KR_OPAQUE) || node->op == KR_OP_BITCAST;
    for (int i = 0; i < node->input_count; i++) {
        number x = number_of(s, node->inputs[i]);
        if (x.kind != COMPUTED)
            continue;
        kr_value *whole = is_exit && reads_bits(s->target) ? kr_from_double_float(b, x.pair)
                                                           : kr_cast(b, x.pair.high, KR_F64);
        kr_node_set_input(b->module, node, i, whole);
    }
}

static void split_node(void *argument)
{
    splitter *s = argument;
    kr_node *node = s->node;
    unsigned kinds = 0;
    for (int i = 0; i < node->input_count; i++)
        kinds |= 1U << number_of(s, node->inputs[i]).kind;
    bool gives_doubles = node->output_count && node->outputs->dtype == KR_F64;
    if (kr_op_is(node->op, KR_OPAQUE)) {
        give_operands(s, node);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i].dtype == KR_F64 && (reads_bits(s->target) || !node->graph->owner))
                s->numbers[node->outputs[i].id].kind = reads_bits(s->target) ? LONG : CUT;
        return;
    }
    number *result = &s->numbers[node->outputs->id];
    if (node->op == KR_OP_CAST && gives_doubles) {
        kr_value *x = node->inputs[0];
        if (kr_dtype_in(x->dtype, KR_INDICES) && !kr_is_within(&s->b, x, MAX_WHOLE_FLOAT))
            *result = reads_bits(s->target) ? (number){LONG}
                                            : (number){COMPUTED, kr_to_double_float(&s->b, x)};
    } else if (kinds & 1U << CUT) {
        follow_cut_input(s, node);
    } else if (kr_op_is(node->op, KR_MOVES_DATA) && !(kinds & 1U << COMPUTED)) {
        result->kind = kinds & 1U << LONG ? LONG : SHORT;
    } else if (kinds > 1U << SHORT || (gives_doubles && kinds && adds_long_constant(&s->b, node))) {
        kr_double_float pair = is_in_softmax(node) ? (kr_double_float){0} : compute(s, node);
        kr_value *plain = pair.high ? NULL : consume(s, node);
        if (pair.high)
            *result = (number){COMPUTED, pair};
        else if (plain)
            kr_replace_uses(s->b.module, node->outputs, plain);
        else
            give_operands(s, node);
    }
}

static void split_doubles(kr_compilation *c)
{
    kr_arena scratch = {c->module->ctx};
    splitter s = {kr_builder_for(c->module), c->target, .value_count = c->module->value_count};
    s.numbers = KR_NEW(&scratch, number, s.value_count);
    s.b.reason = "keep the digits of a float64";
    kr_nodes order = kr_schedule_module(&scratch, c->module);
    for (int i = 0; i < order.count; i++) {
        s.node = order.items[i];
        s.b.graph = s.node->graph;
        s.b.origin = s.node->origin;
        if (!kr_try(s.b.ctx, split_node, &s))
            kr_record_problem(s.b.dims, &c->problems, s.node->origin, NULL);
    }
    kr_arena_clear(&scratch);
}

static bool computes_in_doubles(const kr_node *node, const void *unused)
{
    (void)unused;
    return node->input_count && kr_node_dtype(node) == KR_F64;
}

static bool lacks_doubles(const kr_compilation *c)
{
    kr_values outputs = kr_graph_results(c->module->main);
    for (int i = 0; i < outputs.count; i++)
        if (outputs.items[i]->dtype == KR_F64 && !reads_bits(c->target))
            return false; /* the target refuses that */
    return !kr_target_has(c->target, KR_OP_ADD, KR_F64) && !kr_lacks_int64(c->target) &&
           kr_any_node(c->module->main, computes_in_doubles, NULL);
}

const kr_pass kr_pass_split_doubles = {
    .name = "split-doubles",
    .summary = "computes with float64 inputs and long integers as pairs of floats",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_widen_floats, "it rounds what is left to float32"}),
    .condition = "the model computes in float64, and the target has int64 but not that",
    .applies = lacks_doubles,
    .run = split_doubles,
    .needs_cleanup = true,
};
