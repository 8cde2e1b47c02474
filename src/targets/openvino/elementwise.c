/* Elementwise ops as layers. */
#include <float.h>
#include <math.h>

#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "targets/common/steps.h"
#include "targets/openvino/emitter.h"
#include "targets/openvino/openvino.h"

#define BROADCASTS "auto_broadcast=\"numpy\""

typedef struct plain_layer {
    const char *type, *data;
    const char *logical_type; /* for bool, if that has its own */
} plain_layer;

static const plain_layer plain_layers[KR_OP_COUNT] = {
    [KR_OP_ABS] = {"Abs-1"},
    [KR_OP_NEG] = {"Negative-1"},
    [KR_OP_SIGN] = {"Sign-1"},
    [KR_OP_FLOOR] = {"Floor-1"},
    [KR_OP_CEIL] = {"Ceiling-1"},
    [KR_OP_ROUND] = {"Round-5", "mode=\"half_to_even\""},
    [KR_OP_SQRT] = {"Sqrt-1"},
    [KR_OP_EXP] = {"Exp-1"},
    [KR_OP_LOG] = {"Log-1"},
    [KR_OP_SIN] = {"Sin-1"},
    [KR_OP_COS] = {"Cos-1"},
    [KR_OP_TANH] = {"Tanh-1"},
    [KR_OP_SIGMOID] = {"Sigmoid-1"},
    [KR_OP_ERF] = {"Erf-1"},
    [KR_OP_GELU] = {"Gelu-7", "approximation_mode=\"ERF\""},
    [KR_OP_GELU_TANH] = {"Gelu-7", "approximation_mode=\"TANH\""},
    [KR_OP_HARD_SWISH] = {"HSwish-4"},
    [KR_OP_ELU] = {"Elu-1", "alpha=\"1\""},
    [KR_OP_NOT] = {"BitwiseNot-13", NULL, "LogicalNot-1"},
    [KR_OP_ADD] = {"Add-1", BROADCASTS},
    [KR_OP_SUB] = {"Subtract-1", BROADCASTS},
    [KR_OP_MUL] = {"Multiply-1", BROADCASTS},
    [KR_OP_DIV] = {"Divide-1", BROADCASTS " m_pythondiv=\"false\""},
    [KR_OP_MOD] = {"FloorMod-1", BROADCASTS},
    [KR_OP_REM] = {"Mod-1", BROADCASTS},
    [KR_OP_POW] = {"Power-1", BROADCASTS},
    [KR_OP_MIN] = {"Minimum-1", BROADCASTS},
    [KR_OP_MAX] = {"Maximum-1", BROADCASTS},
    [KR_OP_PRELU] = {"PRelu-1"},
    [KR_OP_AND] = {"BitwiseAnd-13", BROADCASTS, "LogicalAnd-1"},
    [KR_OP_OR] = {"BitwiseOr-13", BROADCASTS, "LogicalOr-1"},
    [KR_OP_XOR] = {"BitwiseXor-13", BROADCASTS, "LogicalXor-1"},
    [KR_OP_EQUAL] = {"Equal-1", BROADCASTS},
    [KR_OP_NOT_EQUAL] = {"NotEqual-1", BROADCASTS},
    [KR_OP_LESS] = {"Less-1", BROADCASTS},
    [KR_OP_LESS_EQUAL] = {"LessEqual-1", BROADCASTS},
    [KR_OP_SELECT] = {"Select-1", BROADCASTS},
};

static int emit_plain(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    const plain_layer *layer = &plain_layers[node->op];
    int inputs[3];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = kr_ov_input(e, i);
    bool is_logic = layer->logical_type && node->outputs->dtype == KR_BOOL;
    return kr_ov_finish(e, is_logic ? layer->logical_type : layer->type, layer->data,
                        (kr_ov_ports){node->input_count, inputs});
}

/* The plugin fuses elementwise layers through their booleans, and computes the whole chain in
 * float32 if a part of it is. So large integers are kept apart. */
static bool is_large(kr_ov_emitter *e, const kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INTEGERS) && !kr_is_within(e->builder, x, KR_OV_EXACT_LIMIT);
}

static int emit_comparison(kr_ov_emitter *e)
{
    int truth = emit_plain(e);
    bool is_delicate = is_large(e, e->node->inputs[0]) && is_large(e, e->node->inputs[1]);
    return is_delicate ? kr_ov_fence(e, truth) : truth;
}

static int emit_select(kr_ov_emitter *e)
{
    if (!is_large(e, e->node->outputs))
        return emit_plain(e);
    int condition = kr_ov_fence(e, kr_ov_input(e, 0)), then = kr_ov_input(e, 1);
    return kr_ov_select(e, condition, then, kr_ov_input(e, 2));
}

/* The plugin takes a formula for gelu even if its numbers are a thousandth off. A true one has been
 * recognised by now. */
static int emit_gate(kr_ov_emitter *e)
{
    const kr_value *y = e->node->outputs;
    const kr_node *sum = y->use_count == 1 ? y->uses->user : NULL;
    int gate = emit_plain(e);
    double addend;
    bool is_like_gelu = sum && sum->op == KR_OP_ADD &&
                        kr_splat_of(e->builder, sum->inputs[1], &addend) && fabs(addend - 1) < 0.01;
    return is_like_gelu ? kr_ov_fence(e, gate) : gate;
}

static int emit_mul(kr_ov_emitter *e)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *gate = kr_private_producer_if(e->node->inputs[side], KR_OP_SIGMOID);
        if (gate && gate->inputs[0] == e->node->inputs[1 - side])
            return kr_ov_finish(e, "Swish-4", NULL, KR_OV_PORTS(kr_ov_input(e, 1 - side)));
    }
    return emit_plain(e);
}

/* Two numbers of 12 bits each that add up to x, so that their products are exact. */
static void split(kr_ov_emitter *e, int x, int parts[2])
{
    int scaled = kr_ov_binary_scalar(e, "Multiply-1", x, 0x1p12 + 1);
    parts[0] = kr_ov_binary(e, "Subtract-1", scaled, kr_ov_binary(e, "Subtract-1", scaled, x));
    parts[1] = kr_ov_binary(e, "Subtract-1", x, parts[0]);
}

/* The plugin multiplies by the reciprocal, so floor(41 / 41) would be 0. Where that matters, the
 * exact remainder corrects the quotient, unless an infinity makes NaN of it. */
static int emit_div(kr_ov_emitter *e)
{
    int quotient = emit_plain(e);
    if (e->node->outputs->dtype != KR_F32 || !kr_meets_step(e->node->outputs))
        return quotient;
    int rest = kr_ov_input(e, 0), divisor = kr_ov_input(e, 1), left[2], right[2];
    split(e, quotient, left);
    split(e, divisor, right);
    for (int i = 0; i < 4; i++) {
        int product = kr_ov_binary(e, "Multiply-1", left[i / 2], right[i % 2]);
        rest = kr_ov_binary(e, "Subtract-1", rest, product);
    }
    int better = kr_ov_binary(e, "Add-1", quotient, kr_ov_binary(e, "Divide-1", rest, divisor));
    return kr_ov_select(e, kr_ov_compare(e, "Equal-1", better, better), better, quotient);
}

static int has_magnitude(kr_ov_emitter *e, int x, double magnitude)
{
    int absolute = kr_ov_apply(e, "Abs-1", NULL, KR_OV_PORTS(x));
    return kr_ov_compare(e, "Equal-1", absolute, kr_ov_scalar(e, KR_F32, magnitude));
}

/* The layers give NaN for an infinite divisor. That leaves a finite dividend as it is, but for a
 * mod of opposite signs. */
static int emit_remainder(kr_ov_emitter *e)
{
    const kr_value *divisor = e->node->inputs[1];
    int rest = emit_plain(e);
    if (divisor->dtype != KR_F32 ||
        (kr_constant_of(divisor) && kr_is_finite_constant(e->builder, divisor)))
        return rest;
    int x = kr_ov_input(e, 0), y = kr_ov_input(e, 1), whole = x;
    if (e->node->op == KR_OP_MOD) {
        int product = kr_ov_binary(e, "Multiply-1", x, y);
        int is_opposed = kr_ov_compare(e, "Less-1", product, kr_ov_scalar(e, KR_F32, 0));
        whole = kr_ov_select(e, is_opposed, y, x);
    }
    whole = kr_ov_select(e, has_magnitude(e, x, INFINITY), rest, whole);
    return kr_ov_select(e, has_magnitude(e, y, INFINITY), whole, rest);
}

int kr_ov_clamp(kr_ov_emitter *e, int x, kr_bounds bounds)
{
    if (bounds.low == 0 && bounds.high == INFINITY)
        return kr_ov_finish(e, "ReLU-1", NULL, KR_OV_PORTS(x));
    return kr_ov_finish(e, "Clamp-1",
                        kr_format(e->arena, "min=\"%s\" max=\"%s\"", kr_ov_real_text(e, bounds.low),
                                  kr_ov_real_text(e, bounds.high)),
                        KR_OV_PORTS(x));
}

/* The plugin holds 16-bit integers in 32 bits, and saturates where it fuses a Convert to 8. */
static int wrapped(kr_ov_emitter *e, int x, kr_dtype dtype)
{
    double lowest = kr_dtype_lowest(dtype), mask = kr_dtype_highest(dtype) - lowest;
    x = kr_ov_convert(e, x, KR_I32);
    if (lowest == 0)
        return kr_ov_binary_scalar(e, "BitwiseAnd-13", x, mask);
    x = kr_ov_binary_scalar(e, "BitwiseAnd-13", kr_ov_binary_scalar(e, "Add-1", x, -lowest), mask);
    return kr_ov_binary_scalar(e, "Add-1", x, lowest);
}

/* The plugin saturates a float64 input, infinities too. */
static int from_doubles(kr_ov_emitter *e, int x)
{
    x = kr_ov_convert(e, x, KR_F32);
    int infinite = kr_ov_binary_scalar(e, "Multiply-1", x, INFINITY);
    return kr_ov_select(e, has_magnitude(e, x, FLT_MAX), infinite, x);
}

/* Also for a bitcast between integers of one size. */
static int emit_cast(kr_ov_emitter *e)
{
    kr_dtype from = e->node->inputs[0]->dtype, to = e->node->outputs->dtype;
    int x = kr_ov_input(e, 0);
    if (to == KR_BOOL)
        return kr_ov_compare(e, "NotEqual-1", x, kr_ov_scalar(e, from, 0));
    if (from == KR_BOOL && to == KR_U8) { /* the plugin may drop that Convert too early */
        int one = kr_ov_scalar(e, to, 1), zero = kr_ov_scalar(e, to, 0);
        return kr_ov_select(e, x, one, zero);
    }
    if (from == KR_F64)
        x = from_doubles(e, x);
    if (kr_dtype_in(to, KR_CODES) && !kr_dtype_holds(to, from))
        x = wrapped(e, x, to);
    return kr_ov_convert(e, x, to);
}

/* atan(y / x), turned by half a circle where x is negative. */
static int emit_atan2(kr_ov_emitter *e)
{
    int y = kr_ov_input(e, 0), x = kr_ov_input(e, 1), zero = kr_ov_scalar(e, KR_F32, 0);
    int angle = kr_ov_apply(e, "Atan-1", NULL, KR_OV_PORTS(kr_ov_binary(e, "Divide-1", y, x)));
    double number;
    if (kr_splat_of(e->builder, e->node->inputs[1], &number) && number > 0)
        return angle;
    int back = kr_ov_scalar(e, KR_F32, -M_PI), forth = kr_ov_scalar(e, KR_F32, M_PI);
    int turn = kr_ov_select(e, kr_ov_compare(e, "Less-1", y, zero), back, forth);
    turn = kr_ov_select(e, kr_ov_compare(e, "Less-1", x, zero), turn, zero);
    return kr_ov_binary(e, "Add-1", angle, turn);
}

int kr_ov_emit_elementwise(kr_ov_emitter *e)
{
    switch (e->node->op) {
    case KR_OP_DIV: return emit_div(e);
    case KR_OP_MOD:
    case KR_OP_REM: return emit_remainder(e);
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL: return emit_comparison(e);
    case KR_OP_SELECT: return emit_select(e);
    case KR_OP_TANH:
    case KR_OP_ERF: return emit_gate(e);
    case KR_OP_MUL: return emit_mul(e);
    case KR_OP_CLAMP: return kr_ov_clamp(e, kr_ov_input(e, 0), e->node->attrs.bounds);
    case KR_OP_QUANTIZE: return kr_ov_emit_quantize(e);
    case KR_OP_DEQUANTIZE: return kr_ov_emit_dequantize(e);
    case KR_OP_CAST:
    case KR_OP_BITCAST: return emit_cast(e);
    case KR_OP_ATAN2: return emit_atan2(e);
    default: return emit_plain(e);
    }
}
