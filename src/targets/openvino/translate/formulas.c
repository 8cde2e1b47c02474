/* The nodes that become formulas, or get a fence. */
#include <float.h>
#include <math.h>

#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "targets/common/steps.h"
#include "targets/openvino/translate/translate.h"

typedef kr_out_tensor *tensor;

static tensor emit_plain(kr_emitter *e)
{
    return e->row->translate ? e->row->translate(e, e->node)
                             : kr_ov_finish(e, e->row->type, kr_operands(e));
}

static tensor broadcasting(kr_emitter *e, const char *type, kr_out_tensors inputs, kr_dtype dtype)
{
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < inputs.count; i++)
        shape = kr_shape_broadcast(e->builder->dims, shape, inputs.items[i]->shape);
    return kr_ov_add(e, kr_format(e->arena, "%s" BROADCASTS, type), inputs, dtype, shape);
}

#define binary(e, type, x, y) pair(e, type, x, y, false)
#define compare(e, type, x, y) pair(e, type, x, y, true)

static tensor pair(kr_emitter *e, const char *type, tensor x, tensor y, bool compares)
{
    return broadcasting(e, type, KR_TENSORS(x, y), compares ? KR_BOOL : x->dtype);
}

static tensor binary_scalar(kr_emitter *e, const char *type, tensor x, double y)
{
    return binary(e, type, x, kr_emit_scalar(e, x->dtype, y));
}

static tensor choose(kr_emitter *e, tensor condition, tensor then, tensor otherwise)
{
    return broadcasting(e, "Select-1", KR_TENSORS(condition, then, otherwise), then->dtype);
}

static tensor convert(kr_emitter *e, tensor x, kr_dtype dtype)
{
    return x->dtype == dtype ? x : kr_ov_convert(e, x, dtype);
}

#define fence kr_ov_fence

tensor fence(kr_emitter *e, tensor x)
{
    tensor axis = kr_emit_scalar(e, KR_I64, 0);
    kr_shape row = kr_shape_insert(e->builder->ctx, x->shape, 0, 1);
    tensor y = kr_ov_add(e, "Unsqueeze-1", KR_TENSORS(x, axis), x->dtype, row);
    y = kr_ov_apply(e, "CumSum-3 exclusive=false reverse=false", KR_TENSORS(y, axis));
    return kr_ov_add(e, "Squeeze-1", KR_TENSORS(y, axis), x->dtype, x->shape);
}

/* The plugin fuses elementwise layers through their booleans, and computes the whole chain in
 * float32 if a part of it is. So large integers are kept apart. */
static bool is_large(kr_emitter *e, const kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INTEGERS) && !kr_is_within(e->builder, x, KR_OV_EXACT_LIMIT);
}

static kr_out_tensor *emit_comparison(kr_emitter *e)
{
    tensor truth = emit_plain(e);
    bool is_delicate = is_large(e, e->node->inputs[0]) && is_large(e, e->node->inputs[1]);
    return is_delicate ? fence(e, truth) : truth;
}

static kr_out_tensor *emit_select(kr_emitter *e)
{
    if (!is_large(e, e->node->outputs))
        return emit_plain(e);
    tensor condition = fence(e, kr_operand(e, 0)), then = kr_operand(e, 1);
    return choose(e, condition, then, kr_operand(e, 2));
}

/* The plugin takes a formula for gelu even if its numbers are a thousandth off. A true one has been
 * recognised by now. */
static kr_out_tensor *emit_gate(kr_emitter *e)
{
    const kr_value *y = e->node->outputs;
    const kr_node *sum = y->use_count == 1 ? y->uses->user : NULL;
    tensor gate = emit_plain(e);
    double addend;
    bool is_like_gelu = sum && sum->op == KR_OP_ADD &&
                        kr_splat_of(e->builder, sum->inputs[1], &addend) && fabs(addend - 1) < 0.01;
    return is_like_gelu ? fence(e, gate) : gate;
}

static kr_out_tensor *emit_mul(kr_emitter *e)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *gate = kr_private_producer_if(e->node->inputs[side], KR_OP_SIGMOID);
        if (gate && gate->inputs[0] == e->node->inputs[1 - side])
            return kr_ov_finish(e, "Swish-4", KR_TENSORS(kr_operand(e, 1 - side)));
    }
    return emit_plain(e);
}

/* Two numbers of 12 bits each that add up to x, so that their products are exact. */
static void split(kr_emitter *e, tensor x, tensor parts[2])
{
    tensor scaled = binary_scalar(e, "Multiply-1", x, 0x1p12 + 1);
    parts[0] = binary(e, "Subtract-1", scaled, binary(e, "Subtract-1", scaled, x));
    parts[1] = binary(e, "Subtract-1", x, parts[0]);
}

/* The plugin multiplies by the reciprocal, so floor(41 / 41) would be 0. Where that matters, the
 * exact remainder corrects the quotient, unless an infinity makes NaN of it. */
static kr_out_tensor *emit_div(kr_emitter *e)
{
    tensor quotient = emit_plain(e);
    if (e->node->outputs->dtype != KR_F32 || !kr_meets_step(e->node->outputs))
        return quotient;
    tensor rest = kr_operand(e, 0), divisor = kr_operand(e, 1), left[2], right[2];
    split(e, quotient, left);
    split(e, divisor, right);
    for (int i = 0; i < 4; i++) {
        tensor product = binary(e, "Multiply-1", left[i / 2], right[i % 2]);
        rest = binary(e, "Subtract-1", rest, product);
    }
    tensor better = binary(e, "Add-1", quotient, binary(e, "Divide-1", rest, divisor));
    return choose(e, compare(e, "Equal-1", better, better), better, quotient);
}

static kr_out_tensor *has_magnitude(kr_emitter *e, tensor x, double magnitude)
{
    tensor absolute = kr_ov_apply(e, "Abs-1", KR_TENSORS(x));
    return compare(e, "Equal-1", absolute, kr_emit_scalar(e, KR_F32, magnitude));
}

/* The layers give NaN for an infinite divisor. That leaves a finite dividend as it is, but for a
 * mod of opposite signs. */
static kr_out_tensor *emit_remainder(kr_emitter *e)
{
    const kr_value *divisor = e->node->inputs[1];
    tensor rest = emit_plain(e);
    if (divisor->dtype != KR_F32 ||
        (kr_constant_of(divisor) && kr_is_finite_constant(e->builder, divisor)))
        return rest;
    tensor x = kr_operand(e, 0), y = kr_operand(e, 1), whole = x;
    if (e->node->op == KR_OP_MOD) {
        tensor product = binary(e, "Multiply-1", x, y);
        tensor is_opposed = compare(e, "Less-1", product, kr_emit_scalar(e, KR_F32, 0));
        whole = choose(e, is_opposed, y, x);
    }
    whole = choose(e, has_magnitude(e, x, INFINITY), rest, whole);
    return choose(e, has_magnitude(e, y, INFINITY), whole, rest);
}

/* The plugin holds 16-bit integers in 32 bits, and saturates where it fuses a Convert to 8. */
static kr_out_tensor *wrapped(kr_emitter *e, tensor x, kr_dtype dtype)
{
    double lowest = kr_dtype_lowest(dtype), mask = kr_dtype_highest(dtype) - lowest;
    x = convert(e, x, KR_I32);
    if (lowest == 0)
        return binary_scalar(e, "BitwiseAnd-13", x, mask);
    x = binary_scalar(e, "BitwiseAnd-13", binary_scalar(e, "Add-1", x, -lowest), mask);
    return binary_scalar(e, "Add-1", x, lowest);
}

/* The plugin saturates a float64 input, infinities too. */
static kr_out_tensor *from_doubles(kr_emitter *e, tensor x)
{
    x = convert(e, x, KR_F32);
    tensor infinite = binary_scalar(e, "Multiply-1", x, INFINITY);
    return choose(e, has_magnitude(e, x, FLT_MAX), infinite, x);
}

/* Also for a bitcast between integers of one size. */
static kr_out_tensor *emit_cast(kr_emitter *e)
{
    kr_dtype from = e->node->inputs[0]->dtype, to = e->node->outputs->dtype;
    tensor x = kr_operand(e, 0);
    if (to == KR_BOOL)
        return compare(e, "NotEqual-1", x, kr_emit_scalar(e, from, 0));
    if (from == KR_BOOL && to == KR_U8) { /* the plugin may drop that Convert too early */
        tensor one = kr_emit_scalar(e, to, 1), zero = kr_emit_scalar(e, to, 0);
        return choose(e, x, one, zero);
    }
    if (from == KR_F64)
        x = from_doubles(e, x);
    if (kr_dtype_in(to, KR_CODES) && !kr_dtype_holds(to, from))
        x = wrapped(e, x, to);
    return convert(e, x, to);
}

/* atan(y / x), turned by half a circle where x is negative. */
static kr_out_tensor *emit_atan2(kr_emitter *e)
{
    tensor y = kr_operand(e, 0), x = kr_operand(e, 1), zero = kr_emit_scalar(e, KR_F32, 0);
    tensor angle = kr_ov_apply(e, "Atan-1", KR_TENSORS(binary(e, "Divide-1", y, x)));
    double number;
    if (kr_splat_of(e->builder, e->node->inputs[1], &number) && number > 0)
        return angle;
    tensor back = kr_emit_scalar(e, KR_F32, -M_PI), forth = kr_emit_scalar(e, KR_F32, M_PI);
    tensor turn = choose(e, compare(e, "Less-1", y, zero), back, forth);
    turn = choose(e, compare(e, "Less-1", x, zero), turn, zero);
    return binary(e, "Add-1", angle, turn);
}

/* The plugin takes a Pad into the convolution after it, and then errs on windows of only padding.
 */
static bool follows_wide_pad(kr_emitter *e)
{
    const kr_node *pad = kr_producer_if(e->node->inputs[0], KR_OP_PAD);
    const kr_window *w = &e->node->attrs.window;
    for (int i = 0; pad && i < kr_rank(pad->outputs) - 2; i++) {
        kr_dim margins[][2] = {{pad->attrs.pad.before.dims[i + 2], w->before[i]},
                               {pad->attrs.pad.after.dims[i + 2], w->after[i]}};
        for (int side = 0; side < 2; side++) {
            kr_dim total = kr_dim_add(e->builder->dims, margins[side][0], margins[side][1]);
            if (kr_is_static(total) && total >= kr_window_span(e->builder->ctx, w, i))
                return true;
        }
    }
    return false;
}

static tensor emit_reduce(kr_emitter *e, const kr_node *node)
{
    tensor x = kr_operand(e, 0);
    if (node->reason && kr_producer_if(node->inputs[0], node->op))
        e->operands[0] = fence(e, x);
    tensor y = emit_plain(e);
    if (y->dtype != KR_F32 || (node->op != KR_OP_REDUCE_MIN && node->op != KR_OP_REDUCE_MAX))
        return kr_dtype_in(y->dtype, KR_INTEGERS) ? fence(e, y) : y;
    tensor infinity =
        kr_emit_scalar(e, KR_F32, node->op == KR_OP_REDUCE_MIN ? INFINITY : -INFINITY);
    tensor any = compare(e, "NotEqual-1", x, infinity);
    any = kr_ov_add(e, "ReduceLogicalOr-1 keep_dims=true",
                    KR_TENSORS(any, kr_emit_axes(e, node->attrs.axes)), KR_BOOL, y->shape);
    return choose(e, any, y, infinity);
}

static tensor emit_tile(kr_emitter *e, const kr_node *node)
{
    tensor x = kr_operand(e, 0);
    kr_shape repeats = node->attrs.shape, shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (repeats.dims[axis] == 1)
            continue;
        kr_shape along = kr_shape_with(kr_shape_filled(shape.rank, 1), axis, repeats.dims[axis]);
        if (shape.rank > 3 && !kr_dim_differ(e->builder->dims, shape.dims[1], 1))
            x = fence(e, x);
        shape.dims[axis] = kr_size(node->outputs, axis);
        x = kr_ov_add(e, "Tile-1", KR_TENSORS(x, kr_emit_size_list(e, along)), x->dtype, shape);
    }
    return x;
}

tensor kr_ov_formula(kr_emitter *e, const kr_node *node)
{
    const kr_value *y = node->outputs;
    if ((node->op == KR_OP_SLICE || node->op == KR_OP_GATHER || node->op == KR_OP_RESHAPE) &&
        kr_shape_is_empty(node->inputs[0]->shape))
        return kr_ov_broadcast(e, kr_emit_scalar(e, y->dtype, 0), y->shape);
    if (kr_ops[node->op].family == &kr_family_reduce)
        return emit_reduce(e, node);
    if (kr_ops[node->op].family == &kr_family_compare)
        return emit_comparison(e);
    if ((node->op == KR_OP_CONV || node->op == KR_OP_CONV_TRANSPOSE) && follows_wide_pad(e))
        e->operands[0] = fence(e, kr_operand(e, 0));
    tensor shuffled = node->op == KR_OP_RESHAPE ? kr_ov_try_depth_to_space(e) : NULL;
    switch (node->op) {
    case KR_OP_DIV: return emit_div(e);
    case KR_OP_MOD:
    case KR_OP_REM: return emit_remainder(e);
    case KR_OP_SELECT: return emit_select(e);
    case KR_OP_TANH:
    case KR_OP_ERF: return emit_gate(e);
    case KR_OP_MUL: return emit_mul(e);
    case KR_OP_CAST:
    case KR_OP_BITCAST: return emit_cast(e);
    case KR_OP_ATAN2: return emit_atan2(e);
    case KR_OP_TILE: return kr_shape_is_static(y->shape) ? emit_plain(e) : emit_tile(e, node);
    default: return shuffled ? shuffled : emit_plain(e);
    }
}
