/* The planner for models that come quantized. It invents no scale: it finds the encodings in which
 * the model already has each value, and joins dequantize, op and quantize into one kernel. */
#include "passes/quantize/imported.h"

#include <math.h>

#include "ir/schedule.h"
#include "passes/quantize/schemes.h"
#include "passes/simplify/match.h"
#include "passes/simplify/quantization.h"

typedef struct planner {
    kr_plan plan;
    kr_dtype bytes;      /* in which all 8-bit kernels run */
    bool rounds_tensors; /* else only its constants are quantized */

    /* By value. */
    kr_encoding *held;   /* its elements are just reals that this encoding has codes for */
    kr_encoding *wanted; /* it ends in this encoding, so rounding it at once changes nothing */
} planner;

static const kr_encoding none = {0};

static kr_encoding in_bytes(kr_dtype bytes, kr_encoding encoding)
{
    bool is_byte = encoding.scale && kr_dtype_size(encoding.dtype) == 1;
    return is_byte ? kr_encoding_as(encoding, bytes) : encoding;
}

/* The layout puts its transposes where tensors are smallest, which is within the pairs. */
static kr_value *retype_pair(kr_builder *b, const kr_node *node, void *bytes)
{
    if (node->op != KR_OP_DEQUANTIZE)
        return NULL;
    kr_value *hoisted = kr_hoist_dequantize(b, node);
    return hoisted ? hoisted : kr_retype_pair(b, node, *(const kr_dtype *)bytes);
}

/* ---- Encodings ---- */

/* Whether rounding its operands is the same as rounding its result. */
static bool commutes_with_rounding(const kr_node *node)
{
    return kr_picks_elements(node) || node->op == KR_OP_CLAMP || node->op == KR_OP_REDUCE_MIN ||
           node->op == KR_OP_REDUCE_MAX;
}

static kr_encoding wanted_by_all(const planner *p, const kr_value *value)
{
    kr_encoding common = none;
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (user->op == KR_OP_BIND)
            continue;
        kr_encoding encoding = user->op == KR_OP_QUANTIZE ? in_bytes(p->bytes, kr_encoding_of(user))
                               : commutes_with_rounding(user) ? p->wanted[user->outputs->id]
                                                              : none;
        if (!encoding.scale || (common.scale && !kr_encoding_equal(encoding, common)))
            return none;
        common = encoding;
    }
    return common;
}

static bool is_on_grid(double real, kr_encoding encoding)
{
    kr_bounds reach = kr_encoding_bounds(encoding);
    return real >= reach.low && real <= reach.high &&
           (float)round(real / encoding.scale) * encoding.scale == (float)real;
}

static bool is_only_max_pooled(const kr_value *value)
{
    KR_FOR_USES (use, value)
        if (use->user->op != KR_OP_MAX_POOL && use->user->op != KR_OP_BIND)
            return false;
    return true;
}

/* The least code serves as well as minus infinity to pad for a maximum. */
static bool fits_constant(planner *p, const kr_node *node, const kr_value *constant,
                          kr_encoding encoding)
{
    kr_builder *b = &p->plan.builder;
    double real;
    if (kr_encoding_equal(in_bytes(p->bytes, kr_constant_encoding(b->arena, constant)), encoding))
        return true;
    return kr_splat_of(b, constant, &real) &&
           (is_on_grid(real, encoding) ||
            (real == -INFINITY && node->op == KR_OP_PAD && is_only_max_pooled(node->outputs)));
}

static bool keeps_grid(const kr_bounds *clamp, kr_encoding encoding)
{
    kr_bounds reach = kr_encoding_bounds(encoding);
    return !clamp || ((clamp->low <= reach.low || is_on_grid(clamp->low, encoding)) &&
                      (clamp->high >= reach.high || is_on_grid(clamp->high, encoding)));
}

static kr_encoding held_by(planner *p, const kr_node *node)
{
    if (node->op == KR_OP_DEQUANTIZE)
        return in_bytes(p->bytes, kr_encoding_of(node));
    kr_encoding common = none;
    for (int i = 0; i < node->input_count && commutes_with_rounding(node); i++) {
        if (!kr_is_activation(node->inputs[i]))
            continue;
        kr_encoding encoding = p->held[node->inputs[i]->id];
        if (!encoding.scale || (common.scale && !kr_encoding_equal(encoding, common)))
            return none;
        common = encoding;
    }
    for (int i = 0; i < node->input_count && common.scale; i++)
        if (node->inputs[i]->dtype == KR_F32 && kr_constant_of(node->inputs[i]) &&
            !fits_constant(p, node, node->inputs[i], common))
            return none;
    return common.scale && keeps_grid(kr_clamp_of(node), common) ? common : none;
}

/* ---- Steps ---- */

/* A constant keeps its own encoding, and one number is exact in an encoding made for it. */
static kr_encoding own_encoding(planner *p, const kr_value *constant, kr_dtype dtype)
{
    kr_builder *b = &p->plan.builder;
    kr_encoding encoding = in_bytes(p->bytes, kr_constant_encoding(b->arena, constant));
    double real;
    if (encoding.scale || !kr_splat_of(b, constant, &real) || !isfinite(real))
        return encoding;
    return kr_encoding_over(dtype, real == 0 ? (kr_bounds){0, 1} : (kr_bounds){real, real}, true);
}

static void read_as(kr_arena *arena, kr_reading *reading, kr_encoding encoding)
{
    reading->encoding = encoding;
    if (encoding.scale && kr_constant_of(reading->value) &&
        !kr_encoding_equal(kr_constant_encoding(arena, reading->value), encoding))
        reading->coded = kr_code_with(arena, kr_constant_of(reading->value), encoding);
}

/* An op that only picks works in the encoding that it gets or, failing that, in the one it gives.
 */
static const char *plan_pick(planner *p, kr_step *step)
{
    int id = step->node->outputs->id;
    step->result = p->held[id].scale ? p->held[id] : p->wanted[id];
    for (int i = 0; i < step->node->input_count; i++)
        if (step->operands[i].value->dtype == KR_F32)
            read_as(p->plan.builder.arena, &step->operands[i], step->result);
    return kr_integer_objection(&p->plan, step);
}

static const char *plan_arithmetic(planner *p, kr_step *step, kr_encoding result)
{
    const kr_node *node = step->node;
    step->result = result;
    kr_dtype dtype = step->result.scale ? step->result.dtype : p->bytes;
    for (int i = 0; i < (kr_is_layer(node) ? 1 : node->input_count); i++) {
        const kr_value *x = node->inputs[i];
        if (x->dtype == KR_F32)
            read_as(p->plan.builder.arena, &step->operands[i],
                    kr_constant_of(x) ? own_encoding(p, x, dtype) : p->held[x->id]);
    }
    const char *objection = kr_is_layer(node) && step->operands->encoding.scale
                                ? kr_read_integer_weights(&p->plan, step)
                                : NULL;
    /* A .tflite has chosen its kernels already, perhaps for a device that has no others. */
    const kr_compilation *c = p->plan.c;
    bool is_chosen = c->module->source_interface && c->target->keeps_interface;
    if (!objection && !c->options.quantize.integer_only && !is_chosen &&
        kr_is_slow(kr_integer_support_for(&p->plan, node), &p->plan.builder, node, dtype))
        return "its integer kernel is slower";
    return objection ? objection : kr_integer_objection(&p->plan, step);
}

/* Runs a kernel on bytes in 16 bits, whose result is fine enough to be rounded again. */
static bool can_widen(planner *p, kr_step *step)
{
    enum { FINER = 128 }; /* so that 255 steps from zero still fit */
    kr_encoding given = p->held[step->node->inputs[0]->id];
    if (!given.scale || kr_dtype_size(given.dtype) > 1)
        return false;
    step->operands->encoding = (kr_encoding){KR_I16, given.scale / FINER};
    step->result = kr_fixed_encoding(kr_integer_support_for(&p->plan, step->node), KR_I16);
    return !kr_integer_objection(&p->plan, step);
}

/* A kernel whose result has a fixed scale, as sigmoid's does, would round twice on the way to any
 * other, and miss a quarter of the model's codes by one. */
static const char *plan_fixed_or_free(planner *p, kr_step *step)
{
    const kr_compilation *c = p->plan.c;
    kr_encoding wanted = p->wanted[step->node->outputs->id], fixed = none;
    if (wanted.scale)
        fixed = kr_fixed_encoding(kr_integer_support_for(&p->plan, step->node), wanted.dtype);
    if (!fixed.scale || fixed.scale == wanted.scale)
        return plan_arithmetic(p, step, fixed.scale ? fixed : wanted);
    bool is_strict = c->options.quantize.integer_only;
    if ((is_strict || c->target->quantized->prefers_integers) && kr_dtype_size(wanted.dtype) == 1 &&
        can_widen(p, step))
        return NULL;
    if (!is_strict || fixed.scale >= 1.5 * wanted.scale)
        return plan_arithmetic(p, step, wanted);
    const char *objection = plan_arithmetic(p, step, fixed);
    if (!objection)
        kr_notify(p->plan.builder.ctx,
                  "%s's integer %s has another scale than the model, so some codes are one off",
                  c->target->title, kr_ops[step->node->op].name);
    return objection;
}

/* Whether the model has a quantized tensor on either side of the node. */
static bool meets_codes(const planner *p, const kr_node *node)
{
    bool meets = node->output_count && p->wanted[node->outputs->id].scale;
    for (int i = 0; i < node->input_count; i++)
        meets |= p->held[node->inputs[i]->id].scale != 0;
    return meets;
}

/* Whether it is one of several nodes for one of the model's, with no encoding between them. */
static bool is_fragment(const planner *p, const kr_node *node)
{
    bool is_joined = false;
    for (int i = 0; i < node->input_count; i++)
        is_joined |= kr_is_activation(node->inputs[i]) && !p->held[node->inputs[i]->id].scale &&
                     node->inputs[i]->node->origin == node->origin;
    KR_FOR_USES (use, node->outputs)
        is_joined |= !p->wanted[node->outputs->id].scale && use->user->origin == node->origin;
    return is_joined;
}

static void conclude(kr_step *step, kr_arithmetic arithmetic, const char *objection)
{
    if (objection)
        kr_reset_step(step);
    step->why_float = objection;
    step->arithmetic = objection ? KR_AS_TYPED : arithmetic;
}

static void plan_integer(planner *p, kr_step *step)
{
    const kr_node *node = step->node;
    bool picks = commutes_with_rounding(node) && node->outputs->dtype == KR_F32;
    const char *objection = picks ? plan_pick(p, step) : plan_fixed_or_free(p, step);
    if (objection && is_fragment(p, node))
        objection = "it takes several kernels, and the model has no scales between them";
    conclude(step, KR_INTEGER, objection);
    if (step->result.scale)
        p->held[node->outputs->id] = step->result;
}

static void plan_step(planner *p, kr_step *step)
{
    const kr_node *node = step->node;
    bool is_strict = p->plan.c->options.quantize.integer_only;
    step->arithmetic = node->arithmetic;
    if (node->output_count && node->outputs->dtype == KR_F32)
        p->held[node->outputs->id] = held_by(p, node);
    if (node->arithmetic || node->op == KR_OP_QUANTIZE || node->op == KR_OP_DEQUANTIZE ||
        !kr_touches_floats(node))
        return;
    if (p->rounds_tensors && node->output_count && meets_codes(p, node))
        plan_integer(p, step);
    else if (is_strict)
        step->why_float = "the model has no scales for it, which --quantize int8 would find";
    if (!step->arithmetic && !is_strict && kr_has_constant_weights(node) &&
        kr_constant_of(node->inputs[1])->allows_hybrid)
        conclude(step, KR_HYBRID, kr_read_hybrid_weights(&p->plan, step));
    for (int i = 0; !step->arithmetic && i < node->input_count; i++) {
        const kr_constant *c = kr_constant_of(node->inputs[i]);
        if (c && c->allows_halves && c->dtype == KR_F32)
            step->operands[i].coded = kr_code_as_halves(p->plan.builder.arena, c);
    }
}

static bool is_quantize(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_QUANTIZE;
}

static bool is_coding(const kr_node *node, const void *argument)
{
    return is_quantize(node, argument) || node->op == KR_OP_DEQUANTIZE;
}

static bool is_float(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->output_count && kr_is_float(node->outputs->dtype);
}

static void plan_imported(kr_compilation *c)
{
    kr_arena *arena = &c->module->ctx->arena;
    if (kr_lacks_floats(c->target) && kr_any_node(c->module->main, is_float, NULL) &&
        !kr_any_node(c->module->main, is_coding, NULL))
        kr_fail(c->module->ctx, KR_BAD_USAGE,
                "%s has no floats, and the model is not quantized\n"
                "add --quantize int8 --calibration DATA --io-type int8",
                c->target->title);
    kr_dtype bytes = kr_choose_byte_dtype(c);
    kr_rewrite(c, retype_pair, &bytes);
    kr_plan plan = kr_plan_new(c);
    planner p = {plan, bytes, kr_any_node(c->module->main, is_quantize, NULL),
                 KR_NEW(arena, kr_encoding, c->module->value_count),
                 KR_NEW(arena, kr_encoding, c->module->value_count)};
    for (int n = p.plan.order.count - 1; n >= 0; n--) {
        const kr_node *node = p.plan.steps[n].node;
        if (node->output_count && kr_is_activation(node->outputs))
            p.wanted[node->outputs->id] = wanted_by_all(&p, node->outputs);
    }
    KR_FOR_STEPS (step, &p.plan)
        plan_step(&p, step);
    if (c->options.quantize.integer_only)
        kr_require_integers(&p.plan);
    if (!kr_is_among(&kr_pass_compress_decoder, c->finished)) /* else quantize has done so */
        kr_report_float_steps(&p.plan);
    kr_apply_plan(&p.plan);
    if (kr_exposes_codes(&c->options.quantize) && !c->problems.count)
        kr_expose_own_codes(c, p.wanted);
    kr_rewrite(c, kr_look_up_codes, c);
}

static bool is_quantized(const kr_node *node, const void *argument)
{
    return is_quantize(node, argument) ||
           (node->op == KR_OP_CONSTANT && node->attrs.constant->allows_hybrid);
}

static bool is_needed(const kr_compilation *c)
{
    return c->target->quantized && !c->problems.count &&
           !kr_is_calibrated(c->options.quantize.scheme) &&
           (c->options.quantize.integer_only ||
            (!c->target->keeps_quantization && kr_any_node(c->module->main, is_quantized, NULL)));
}

const kr_pass kr_pass_join_quantized = {
    .name = "join-quantized",
    .summary = "makes integer kernels of the ops between a model's own dequantize and quantize",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_fuse_activations, "a kernel takes in its activation"},
                      {KR_AFTER, &kr_pass_quantize, "it takes the graph for a float one"},
                      {KR_BEFORE, &kr_pass_check_target, "the target must accept what it adds"}),
    .condition = "the model comes quantized",
    .applies = is_needed,
    .run = plan_imported,
    .needs_cleanup = true,
    .is_optional = true,
    .is_lossy = true,
};
