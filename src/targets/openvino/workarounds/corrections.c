/* Formulas around the layers that the CPU plugin (seen in 2026.5) gets wrong by themselves. Nothing
 * is lowered after this pass, so a rule must build only what the target accepts. */
#include <float.h>
#include <math.h>

#include "formulas/double_float.h"
#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "targets/common/steps.h"
#include "targets/openvino/workarounds/workarounds.h"

/* ---- Floats ---- */

/* The plugin multiplies by the divisor's reciprocal, so floor(41 / 41) is 0. A quotient that is
 * then rounded or compared is corrected by the exact remainder, unless an infinity makes that NaN.
 */
static kr_value *correct_quotient(kr_builder *b, const kr_node *div)
{
    if (div->outputs->dtype != KR_F32 || !kr_meets_step(div->outputs))
        return NULL;
    kr_value *quotient = kr_ov_duplicate(b, div);
    kr_value *rest = kr_exact_remainder(b, div->inputs[0], quotient, div->inputs[1]);
    kr_value *better = kr_add(b, quotient, kr_div(b, rest, div->inputs[1]));
    return kr_select(b, kr_binary(b, KR_OP_EQUAL, better, better), better, quotient);
}

static kr_value *has_magnitude(kr_builder *b, kr_value *x, double magnitude)
{
    return kr_binary_scalar(b, KR_OP_EQUAL, kr_unary(b, KR_OP_ABS, x), magnitude);
}

/* Mod and FloorMod give NaN for a finite dividend and an infinite divisor. The right result is the
 * dividend; or the divisor, for a mod of opposite signs. */
static kr_value *correct_remainder_by_infinity(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *y = node->inputs[1], *right = x;
    if (y->dtype != KR_F32 || (kr_constant_of(y) && kr_is_finite_constant(b, y)))
        return NULL;
    kr_value *rest = kr_ov_duplicate(b, node);
    if (node->op == KR_OP_MOD)
        right = kr_select(b, kr_binary_scalar(b, KR_OP_LESS, kr_mul(b, x, y), 0), y, x);
    right = kr_select(b, has_magnitude(b, x, INFINITY), rest, right);
    return kr_select(b, has_magnitude(b, y, INFINITY), right, rest);
}

/* ReduceMax starts from -FLT_MAX, and gives that if every element is -inf. So for ReduceMin. */
static kr_value *correct_infinite_extreme(kr_builder *b, const kr_node *node)
{
    if (node->outputs->dtype != KR_F32)
        return NULL;
    double infinity = node->op == KR_OP_REDUCE_MIN ? INFINITY : -INFINITY;
    kr_value *extreme = kr_ov_duplicate(b, node);
    kr_value *differs = kr_binary_scalar(b, KR_OP_NOT_EQUAL, node->inputs[0], infinity);
    kr_value *any = kr_reduce(b, KR_OP_REDUCE_MAX, differs, node->attrs.axes);
    return kr_select(b, any, extreme, kr_scalar(b, KR_F32, infinity));
}

/* ---- Casts ---- */

/* The plugin narrows a float64 input to float32, and turns its infinities into FLT_MAX. */
static kr_value *restore_float64_infinities(kr_builder *b, const kr_node *cast)
{
    kr_dtype to = cast->outputs->dtype;
    if (cast->inputs[0]->dtype != KR_F64 || !kr_is_float(to))
        return NULL;
    kr_value *x = to == KR_F32 ? kr_ov_duplicate(b, cast) : kr_cast(b, cast->inputs[0], KR_F32);
    kr_value *infinite = kr_scale(b, x, INFINITY);
    return kr_cast(b, kr_select(b, has_magnitude(b, x, FLT_MAX), infinite, x), to);
}

/* The plugin holds booleans as bytes, so it drops a Convert from one to the other; but before it
 * has changed the boolean's type. A layer that also has uint8 operands then fails to load. */
static kr_value *select_bytes_for_booleans(kr_builder *b, const kr_node *cast)
{
    if (cast->inputs[0]->dtype != KR_BOOL || cast->outputs->dtype != KR_U8)
        return NULL;
    kr_value *one = kr_scalar(b, KR_U8, 1);
    return kr_select(b, cast->inputs[0], one, kr_scalar(b, KR_U8, 0));
}

/* A cast to a narrow integer must wrap. But the plugin holds 16-bit integers in 32 bits, and a
 * Convert to 8 bits saturates once it is fused. So the high bits are masked off first. */
static kr_value *wrap_before_narrowing(kr_builder *b, const kr_node *cast)
{
    kr_value *x = cast->inputs[0];
    kr_dtype to = cast->outputs->dtype;
    if (!kr_dtype_in(to, KR_CODES) || kr_rank(x) != kr_rank(cast->outputs) ||
        kr_fits_dtype(b, x, to))
        return NULL;
    if (kr_rank(x) > KR_OV_ELEMENTWISE_RANK) /* as a bitcast's may be */
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    double lowest = kr_dtype_lowest(to);
    x = kr_offset(b, kr_cast(b, x, KR_I32), -lowest);
    x = kr_offset(b, kr_binary_scalar(b, KR_OP_AND, x, kr_dtype_highest(to) - lowest), lowest);
    return kr_reshape(b, kr_cast(b, x, to), cast->outputs->shape);
}

/* ---- Layers ---- */

static kr_value *with_activation(kr_builder *b, const kr_node *layer, kr_value *y)
{
    return layer->activation ? kr_clamp(b, y, layer->activation->low, layer->activation->high) : y;
}

/* The plugin compiles a chain of small dense layers into one kernel. It takes a lone weight for a
 * scalar there, and fails with "Layout rank can't be larger than tensor rank". */
static kr_value *multiply_by_lone_weight(kr_builder *b, const kr_node *dense)
{
    if (kr_rank(dense->outputs) > 2 || !kr_shape_is_all(dense->inputs[1]->shape, 1))
        return NULL;
    kr_value *y = kr_mul(b, dense->inputs[0], kr_reshape(b, dense->inputs[1], KR_SCALAR));
    return with_activation(b, dense, kr_add(b, y, dense->inputs[2]));
}

/* Half of each code, rounded up if `bias` is 0.5 and down if it is -0.5. */
static const kr_constant *halved(kr_builder *b, const kr_constant *codes, double bias)
{
    kr_shape ones = kr_shape_filled(codes->shape.rank, 1);
    kr_coded half = {codes, kr_codes_of(KR_I8)}, whole = half;
    half.scales = kr_constant_of(kr_full(b, KR_F32, ones, 0.5));
    half.zeros = kr_constant_of(kr_full(b, KR_F32, ones, -bias));
    whole.scales = kr_constant_of(kr_full(b, KR_F32, ones, 1));
    whole.zeros = kr_constant_of(kr_full(b, KR_F32, ones, 0));
    return kr_constant_encode(b->arena, kr_constant_decode(b->arena, half), KR_I8, whole);
}

/* Without VNNI, x86 adds each two 8-bit products in 16 bits, and saturates. A model's own weights
 * may be too great for that, so the layer becomes the sum of two, with half of each code. */
static kr_value *split_saturating_weights(kr_builder *b, const kr_node *layer)
{
    if (!kr_ov_may_saturate(b, layer))
        return NULL;
    kr_coded weights;
    kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &weights);
    const kr_constant *codes = weights.codes;
    kr_values operands = kr_copy_inputs(b->arena, layer);
    kr_value *parts[2];
    for (int i = 0; i < 2; i++) {
        weights.codes = halved(b, codes, 0.5 - i);
        operands.items[1] = kr_constant_value(b, kr_constant_decode(b->arena, weights));
        parts[i] = kr_build_apart(b, layer->op, operands, &layer->attrs)->outputs;
        /* Only the first has the zero points and the bias. */
        weights.zeros =
            kr_constant_of(kr_full(b, KR_F32, kr_shape_filled(codes->shape.rank, 1), 0));
        operands.items[2] = kr_full(b, KR_F32, layer->inputs[2]->shape, 0);
    }
    return with_activation(b, layer, kr_add(b, parts[0], parts[1]));
}

/* ---- Movements ---- */

static bool is_from_constants(const kr_value *x, int *budget)
{
    bool is = --*budget >= 0 && x->node->op != KR_OP_PARAMETER;
    for (int i = 0; is && i < x->node->input_count; i++)
        is = is_from_constants(x->node->inputs[i], budget);
    return is;
}

/* It takes a stack of matrices that depends only on constants for a layer's weights, and then does
 * not broadcast the other operand over the stack. With a fourth axis it stays a product. */
static kr_value *broadcast_over_stacked_weights(kr_builder *b, const kr_node *product)
{
    kr_value *lhs = product->inputs[0], *rhs = product->inputs[1];
    if (kr_rank(lhs) != 3 || kr_size(lhs, 0) == kr_size(rhs, 0) || kr_size(rhs, 0) == 1 ||
        !is_from_constants(rhs, &(int){256}))
        return NULL;
    lhs = kr_unsqueeze(b, lhs, 1);
    rhs = kr_unsqueeze(b, rhs, 1);
    return kr_squeeze(b, kr_build(b, KR_OP_MATMUL, KR_VALUES(lhs, rhs), &product->attrs),
                      KR_AXIS(1));
}

/* The plugin splits a static Tile into one for each axis. It leaves a dynamic one whole, and gives
 * garbage when three axes are repeated. */
static kr_value *split_dynamic_tile(kr_builder *b, const kr_node *tile)
{
    kr_shape repeats = tile->attrs.shape, once = kr_shape_filled(repeats.rank, 1);
    if (kr_shape_is_static(tile->outputs->shape) ||
        repeats.rank - __builtin_popcount(kr_unit_axes(repeats)) < 2)
        return NULL;
    kr_value *x = tile->inputs[0];
    for (int axis = 0; axis < repeats.rank; axis++)
        x = kr_tile(b, x, kr_shape_with(once, axis, repeats.dims[axis]));
    return x;
}

/* A layer with a statically empty operand and a computed size can make the whole run go wrong. Its
 * result is empty as well, so a broadcast to that shape will do. */
static kr_value *bypass_empty_operand(kr_builder *b, const kr_node *node)
{
    const kr_value *y = node->outputs;
    bool applies = kr_shape_is_empty(node->inputs[0]->shape) && !kr_shape_is_empty(y->shape);
    return applies ? kr_full(b, y->dtype, y->shape, 0) : NULL;
}

/* ---- The pass ---- */

static const kr_rule rules[] = {
    KR_RULE(KR_OP_DIV, correct_quotient),
    KR_RULE(KR_OP_MOD, correct_remainder_by_infinity),
    KR_RULE(KR_OP_REM, correct_remainder_by_infinity),
    KR_RULE(KR_OP_REDUCE_MIN, correct_infinite_extreme),
    KR_RULE(KR_OP_REDUCE_MAX, correct_infinite_extreme),
    KR_RULE(KR_OP_CAST, restore_float64_infinities),
    KR_RULE(KR_OP_CAST, select_bytes_for_booleans),
    KR_RULE(KR_OP_CAST, wrap_before_narrowing),
    KR_RULE(KR_OP_BITCAST, wrap_before_narrowing),
    KR_RULE(KR_OP_DENSE, multiply_by_lone_weight),
    KR_RULE(KR_OP_DENSE, split_saturating_weights),
    KR_RULE(KR_OP_CONV, split_saturating_weights),
    KR_RULE(KR_OP_CONV_TRANSPOSE, split_saturating_weights),
    KR_RULE(KR_OP_MATMUL, broadcast_over_stacked_weights),
    KR_RULE(KR_OP_TILE, split_dynamic_tile),
    KR_RULE(KR_OP_SLICE, bypass_empty_operand),
    KR_RULE(KR_OP_GATHER, bypass_empty_operand),
    KR_RULE(KR_OP_RESHAPE, bypass_empty_operand),
    {0},
};

static void correct(kr_compilation *c)
{
    kr_run_rules_once(c, "correct a fault of OpenVINO's");
}

const kr_pass kr_ov_pass_corrections = {
    .name = "correct-layers",
    .summary = "puts right what single layers of the CPU plugin get wrong",
    .target = &kr_target_openvino,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_ov_pass_barriers, "the plugin may fuse its formulas too"}),
    .run = correct,
    .rules = KR_RULE_GROUPS({rules, KR_WORKAROUND}),
};
