/* Computing in another dtype when the target lacks a kernel for the model's. Every integer op ends
 * in int32 or int64, where integers.c has the forms that a target may still lack. */
#include "passes/legalize/lowering.h"
#include "passes/legalize/ranges.h"
#include "passes/rewrite.h"

typedef kr_value *converter(kr_builder *b, kr_value *x, kr_dtype dtype);

static kr_values rebuild_in(kr_builder *b, const kr_node *node, kr_dtype dtype, converter *convert)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        if (kr_is_data_operand(node->op, i))
            inputs.items[i] = convert(b, inputs.items[i], dtype);
    return kr_build_all(b, node->op, inputs, &node->attrs);
}

static kr_value *compute_in(kr_builder *b, const kr_node *node, kr_dtype dtype, converter *convert)
{
    return kr_recast_results(b, node, rebuild_in(b, node, dtype, convert));
}

/* Whether the op gives the same bits whether or not it takes the highest for a sign. */
static bool ignores_sign(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_NEG:
    case KR_OP_NOT:
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MUL:
    case KR_OP_AND:
    case KR_OP_OR:
    case KR_OP_XOR:
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_PROD:
    case KR_OP_CUMSUM: return true;
    case KR_OP_SCATTER_ND:
        return node->attrs.scatter != KR_SCATTER_MIN && node->attrs.scatter != KR_SCATTER_MAX;
    default: return kr_op_is(node->op, KR_MOVES_DATA);
    }
}

/* Whether each element of the result is one of the operands', so that nothing rounds or wraps. */
static bool only_picks(const kr_node *node)
{
    return kr_op_is(node->op, KR_MOVES_DATA) || node->op == KR_OP_MAX_POOL ||
           node->op == KR_OP_RESIZE;
}

/* That is the limit of the type in which it is computed. */
static bool may_be_extreme_of_nothing(const kr_builder *b, const kr_node *node)
{
    return (node->op == KR_OP_REDUCE_MIN || node->op == KR_OP_REDUCE_MAX) &&
           kr_may_be_empty_along(b->dims, node->inputs[0]->shape, node->attrs.axes);
}

/* Exact: a wider integer wraps to the same low bits. */
static kr_value *widen(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_dtype dtype = kr_node_dtype(node), wider = KR_I64;
    if (!kr_dtype_in(dtype, KR_BITS) || dtype == KR_I64 || !node->input_count)
        return NULL;
    if (kr_dtype_holds(KR_I32, dtype) || (dtype == KR_U32 && ignores_sign(node)))
        wider = KR_I32;
    if (only_picks(node) && !kr_target_has(demand.target, node->op, wider))
        wider = KR_F32;
    if (wider == KR_I64 && kr_lacks_int64(demand.target))
        return NULL;
    bool exact = kr_dtype_holds(wider, dtype) || (ignores_sign(node) && wider != KR_F32);
    bool is_logic = dtype == KR_BOOL && (node->op == KR_OP_NOT || node->op == KR_OP_XOR);
    if (!exact || wider == dtype || is_logic)
        return NULL;
    if (!may_be_extreme_of_nothing(b, node))
        return compute_in(b, node, wider, kr_cast);
    kr_value *y = rebuild_in(b, node, wider, kr_cast).items[0];
    return kr_cast(b, kr_clamp(b, y, kr_dtype_lowest(dtype), kr_dtype_highest(dtype)), dtype);
}

/* Arithmetic on other floats was widened at the start; what only moves them stays exact. */
static kr_value *move_floats(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_dtype dtype = kr_node_dtype(node);
    if (!kr_is_float(dtype) || dtype == KR_F32 || !kr_op_is(node->op, KR_MOVES_DATA))
        return NULL;
    if (dtype != KR_F64)
        return compute_in(b, node, KR_F32, kr_cast);
    return kr_bitcast(b, rebuild_in(b, node, KR_I64, kr_bitcast).items[0], KR_F64);
}

static kr_value *narrow_if_proved(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_op op = node->op;
    bool cannot_grow = op == KR_OP_ABS || op == KR_OP_SIGN || op == KR_OP_DIV || op == KR_OP_AND ||
                       op == KR_OP_OR || op == KR_OP_XOR || op == KR_OP_ARG_MIN ||
                       op == KR_OP_ARG_MAX;
    return cannot_grow && kr_node_dtype(node) == KR_I64 && kr_operands_within(b, node, 0x1p31)
               ? compute_in(b, node, KR_I32, kr_cast)
               : NULL;
}

/* Flipping the highest bit turns the order of uint64 into that of int64, and back. */
static kr_value *flip_sign(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    return kr_cast(b, kr_offset(b, kr_cast(b, x, KR_I64), -0x1p63), dtype);
}

static kr_value *order_as_signed(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (kr_node_dtype(node) != KR_U64)
        return NULL;
    switch (node->op) {
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL:
    case KR_OP_ARG_MIN:
    case KR_OP_ARG_MAX: return compute_in(b, node, KR_I64, flip_sign);
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_TOP_K: return flip_sign(b, compute_in(b, node, KR_I64, flip_sign), KR_U64);
    default: return NULL;
    }
}

static kr_value *cast_from_uint64(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    kr_value *bits = kr_bitcast(b, x, KR_I64);
    if (!kr_is_float(dtype))
        return kr_cast(b, bits, dtype);
    kr_value *wrapped = kr_binary_scalar(b, KR_OP_LESS, bits, 0);
    kr_value *large = kr_cast(b, kr_offset(b, kr_cast(b, bits, KR_F32), 0x1p64), dtype);
    return kr_select(b, wrapped, large, kr_cast(b, bits, dtype));
}

static kr_value *cast_to_uint64(kr_builder *b, kr_value *x)
{
    kr_value *bits = kr_cast(b, x, KR_I64);
    if (kr_is_float(x->dtype)) {
        kr_value *real = kr_cast(b, x, KR_F32);
        kr_value *fits = kr_binary_scalar(b, KR_OP_LESS, real, 0x1p63);
        bits = kr_select(b, fits, bits, kr_cast(b, kr_offset(b, real, -0x1p64), KR_I64));
    }
    return kr_bitcast(b, bits, KR_U64);
}

static kr_value *cast_in_steps(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_dtype dtype = node->attrs.dtype;
    if (x->dtype == KR_U64)
        return cast_from_uint64(b, x, dtype);
    if (dtype == KR_U64)
        return cast_to_uint64(b, x);
    if (!kr_is_float(x->dtype) || !kr_dtype_in(dtype, KR_INTEGERS & ~KR_INDICES))
        return NULL;
    return kr_cast(b, kr_cast(b, x, dtype == KR_U32 ? KR_I64 : KR_I32), dtype);
}

const kr_lowering kr_dtypes_lowerings[] = {
    KR_LOWERING("cast by way of int32 or int64", KR_OP_CAST, KR_LACKS_FORM, cast_in_steps),
    KR_LOWERING("compute in a wider type", KR_ANY_OP, KR_LACKS_DTYPE, widen),
    KR_LOWERING("move floats as another type", KR_ANY_OP, KR_LACKS_DTYPE, move_floats),
    KR_LOWERING("order unsigned numbers", KR_ANY_OP, KR_LACKS_DTYPE, order_as_signed),
    KR_LOWERING("compute in int32", KR_ANY_OP, KR_LACKS_DTYPE, narrow_if_proved),
    {0},
};

/* The pass fit-integers has made sure that the product of the updates fits. */
static kr_value *multiply_in_int32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    bool applies = node->attrs.scatter == KR_SCATTER_MUL && kr_is_splat(b, node->inputs[0], 1) &&
                   kr_dtype_in(node->outputs->dtype, KR_ONLY(KR_I64) | KR_ONLY(KR_U64));
    return applies && kr_target_has(demand.target, node->op, KR_I32)
               ? compute_in(b, node, KR_I32, kr_cast)
               : NULL;
}

/* For a target that adds in some float type, but has only float32 for this op. */
static kr_value *compute_as_float32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_dtype dtype = kr_node_dtype(node);
    if (!kr_is_float(dtype) || !node->input_count ||
        !kr_target_has(demand.target, node->op, KR_F32))
        return NULL;
    if (dtype == KR_F64)
        kr_notify(b->ctx, "%s has no float64 %s, so it is computed in float32",
                  demand.target->title, kr_ops[node->op].name);
    return compute_in(b, node, KR_F32, kr_cast);
}

/* These are not exact, so they are tried after all that are. */
const kr_lowering kr_narrowing_lowerings[] = {
    KR_LOWERING("compute in int32", KR_OP_SCATTER_ND, KR_LACKS_DTYPE, multiply_in_int32),
    KR_LOWERING("compute in float32", KR_ANY_OP, KR_LACKS_DTYPE, compute_as_float32),
    {0},
};
