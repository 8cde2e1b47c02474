/* The CPU plugin (seen in 2026.5) computes every integer type in at most 32 bits, and some ops in
 * float32. Those ops are rewritten in exact ones, unless their numbers are proved small. */
#include <math.h>

#include "passes/legalize/ranges.h"
#include "targets/openvino/workarounds/workarounds.h"

static const char through_floats[] = "it would round integers to float32";

const char *kr_ov_check_exactness(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    if (!kr_dtype_in(x->dtype, KR_INTEGERS))
        return NULL;
    double limit = KR_OV_EXACT_LIMIT, fill;
    if (node->op == KR_OP_PAD && kr_splat_of(b, node->inputs[1], &fill) && fabs(fill) < limit)
        return NULL;
    if (node->op == KR_OP_REDUCE_SUM) {
        kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~node->attrs.axes));
        limit /= (double)kr_max64(kr_dim_range(b->dims, terms).high, 1);
    }
    return kr_operands_within(b, node, limit) ? NULL : through_floats;
}

/* ---- Division ---- */

typedef struct division {
    kr_value *quotient, *rest;
} division;

/* The first estimate is off by up to 2^9, and the second leaves less than the divisor. */
static division divide_roughly(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *reciprocal = kr_scalar_binary(b, KR_OP_DIV, 1, kr_cast(b, y, KR_F32));
    division d = {NULL, x};
    for (int round = 0; round < 2; round++) {
        kr_value *ratio = kr_mul(b, kr_cast(b, d.rest, KR_F32), reciprocal);
        ratio = round ? kr_unary(b, KR_OP_ROUND, ratio) : kr_clamp(b, ratio, -0x1p31, 0x1p31 - 128);
        kr_value *estimate = kr_cast(b, ratio, KR_I32);
        d.quotient = round ? kr_add(b, d.quotient, estimate) : estimate;
        d.rest = kr_sub(b, d.rest, kr_mul(b, estimate, y));
    }
    return d;
}

/* Where what is left has the wrong sign, the quotient moves by one. */
static kr_value *divide_exactly(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != through_floats)
        return NULL;
    kr_value *x = kr_cast(b, node->inputs[0], KR_I32), *y = kr_cast(b, node->inputs[1], KR_I32);
    division d = divide_roughly(b, x, y);
    kr_value *wanted = kr_unary(b, KR_OP_SIGN, node->op == KR_OP_MOD ? y : x);
    kr_value *found = kr_unary(b, KR_OP_SIGN, d.rest);
    kr_value *is_opposed = kr_binary_scalar(b, KR_OP_LESS, kr_mul(b, found, wanted), 0);
    kr_value *direction = kr_mul(b, found, kr_unary(b, KR_OP_SIGN, y));
    kr_value *step = kr_select(b, is_opposed, direction, kr_scalar(b, KR_I32, 0));
    kr_value *result =
        node->op == KR_OP_DIV ? kr_add(b, d.quotient, step) : kr_sub(b, d.rest, kr_mul(b, step, y));
    return kr_cast(b, result, node->outputs->dtype);
}

/* ---- Reductions, one axis at a time ---- */

static kr_value *reduce_axis(kr_builder *b, kr_op op, kr_value *x, int axis)
{
    double identity = op == KR_OP_REDUCE_SUM   ? 0
                      : op == KR_OP_REDUCE_MAX ? fmax(kr_dtype_lowest(x->dtype), INT32_MIN)
                                               : INT32_MAX;
    if (!kr_dim_differ(b->dims, kr_size(x, axis), 0)) {
        kr_value *spare = kr_full(b, x->dtype, kr_shape_with(x->shape, axis, 1), identity);
        x = kr_concat(b, KR_VALUES(x, spare), axis);
    }
    if (op == KR_OP_REDUCE_SUM)
        return kr_slice_axis(b, kr_cumsum(b, x, axis, false, true), axis, 0, 1, 1);

    /* Inverting the bits reverses the order. */
    int last = kr_rank(x) - 1;
    kr_value *keys = kr_cast(b, kr_move_axis(b, x, axis, last), KR_I32);
    keys = op == KR_OP_REDUCE_MIN ? kr_unary(b, KR_OP_NOT, keys) : keys;
    kr_value *best = kr_top_k(b, keys, 1).items[0];
    best = op == KR_OP_REDUCE_MIN ? kr_unary(b, KR_OP_NOT, best) : best;
    return kr_move_axis(b, kr_cast(b, best, x->dtype), last, axis);
}

static kr_value *reduce_exactly(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != through_floats)
        return NULL;
    kr_value *x = node->inputs[0];
    for (int axis = kr_rank(x) - 1; axis >= 0; axis--)
        if (kr_has_axis(node->attrs.axes, axis))
            x = reduce_axis(b, node->op, x, axis);
    return x;
}

static kr_value *pad_exactly(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != through_floats)
        return NULL;
    kr_value *fill = node->inputs[1], *x = kr_sub(b, node->inputs[0], fill);
    x = kr_pad(b, x, node->attrs.pad.before, node->attrs.pad.after, KR_PAD_CONSTANT, NULL);
    return kr_add(b, x, fill);
}

const kr_lowering kr_ov_integer_lowerings[] = {
    KR_LOWERING("divide integers exactly", KR_OP_DIV, KR_LACKS_FORM, divide_exactly),
    KR_LOWERING("divide integers exactly", KR_OP_MOD, KR_LACKS_FORM, divide_exactly),
    KR_LOWERING("divide integers exactly", KR_OP_REM, KR_LACKS_FORM, divide_exactly),
    KR_LOWERING("reduce integers exactly", KR_OP_REDUCE_SUM, KR_LACKS_FORM, reduce_exactly),
    KR_LOWERING("reduce integers exactly", KR_OP_REDUCE_MIN, KR_LACKS_FORM, reduce_exactly),
    KR_LOWERING("reduce integers exactly", KR_OP_REDUCE_MAX, KR_LACKS_FORM, reduce_exactly),
    KR_LOWERING("pad with an integer exactly", KR_OP_PAD, KR_LACKS_FORM, pad_exactly),
    {0},
};
