/* From ranges to the encodings that the kernels allow, with as few requantizations as can be had
 * without losing resolution. */
#include "passes/quantize/calibration.h"
#include "passes/quantize/states.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Beyond this, a number is an infinity that some exporter has spelled out. */
#define MAX_MAGNITUDE 1e30

/* A kernel limits how much finer than its operands a result may be. Those steps hold only noise,
 * so the result's are doubled until it agrees. */
enum { MAX_COARSENINGS = 24 };

static bool covers(kr_bounds wide, kr_bounds narrow)
{
    double slack = kr_span(wide) / 256;
    return wide.low <= narrow.low + slack && wide.high >= narrow.high - slack;
}

static kr_dtype dtype_of(const kr_calibration *cal, const kr_node *node)
{
    return cal->nodes[node->id].dtype;
}

static bool is_made_as_codes(const kr_calibration *cal, const kr_value *value)
{
    return kr_is_activation(value) && dtype_of(cal, value->node) != KR_F32;
}

static const kr_integer_support *support_of(const kr_calibration *cal, const kr_node *node)
{
    return kr_integer_support_for(&cal->plan, node);
}

static kr_encoding fixed_for(const kr_calibration *cal, const kr_node *node)
{
    return kr_fixed_encoding(support_of(cal, node), dtype_of(cal, node));
}

/* The step's only operand that is computed, if it has just one. */
static const kr_value *lone_activation(const kr_step *step)
{
    const kr_value *lone = NULL;
    for (int i = 0; i < step->node->input_count; i++) {
        if (kr_is_activation(step->operands[i].value) && lone)
            return NULL;
        lone = kr_is_activation(step->operands[i].value) ? step->operands[i].value : lone;
    }
    return lone;
}

/* Forward: a node that shares one encoding with its operands must cover them all. */
static void unite_ranges(kr_calibration *cal, const kr_step *step)
{
    const kr_node *node = step->node;
    kr_tensor_choice *result = &cal->tensors[node->outputs->id];
    if (fixed_for(cal, node).scale)
        result->range = kr_encoding_bounds(fixed_for(cal, node));
    const kr_value *lone = lone_activation(step);
    bool is_real = node->outputs->dtype == KR_F32;
    if (!support_of(cal, node)->keeps_encoding ||
        (is_real && lone && kr_op_is(node->op, KR_MOVES_DATA) && !is_made_as_codes(cal, lone)))
        return;
    result->range = (kr_bounds){0, 0};
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = step->operands[i].value;
        kr_bounds part = cal->tensors[x->id].range;
        bool may_saturate = is_real && kr_constant_of(x);
        if (x->dtype == KR_F32)
            result->range =
                kr_hull(result->range, may_saturate ? kr_confine(part, result->relevant) : part);
    }
}

/* Has a tensor made in the range in which a user will read it, unless that costs its other users
 * more than one bit. */
static void offer_range(kr_calibration *cal, const kr_value *x, kr_bounds range, const int *users)
{
    kr_tensor_choice *tensor = &cal->tensors[x->id];
    if (!is_made_as_codes(cal, x) || tensor->is_adopted || fixed_for(cal, x->node).scale ||
        (range.low == tensor->range.low && range.high == tensor->range.high) ||
        !covers(range, tensor->range) ||
        (users[x->id] > 1 && kr_span(range) > 2 * kr_span(tensor->range)))
        return;
    tensor->range = range;
    tensor->is_adopted = true;
}

static void share_ranges(kr_calibration *cal, const kr_step *step, const int *users)
{
    const kr_integer_support *support = support_of(cal, step->node);
    for (int i = 0; i < step->node->input_count && support->keeps_encoding; i++)
        offer_range(cal, step->operands[i].value, cal->tensors[step->node->outputs->id].range,
                    users);
    if (support->wants_symmetry && !kr_is_wide(dtype_of(cal, step->node))) {
        const kr_value *x = step->operands[1].value;
        double magnitude = kr_magnitude(cal->tensors[x->id].range);
        offer_range(cal, x, (kr_bounds){-magnitude * 128 / 127, magnitude}, users);
    }
}

/* A tensor that was 0 in every sample gets a range all the same. */
kr_encoding kr_encoding_for(kr_dtype dtype, kr_bounds range, bool symmetric)
{
    range = kr_magnitude(range) > 1 / MAX_MAGNITUDE ? range : (kr_bounds){-1, 1};
    if (!(kr_magnitude(range) < MAX_MAGNITUDE))
        return (kr_encoding){0};
    return kr_encoding_over(dtype, range, symmetric || kr_is_wide(dtype));
}

/* The encoding in which a value is made, if that needs no rounding to be read as this dtype. */
static kr_encoding as_made(const kr_calibration *cal, const kr_value *value, kr_dtype dtype)
{
    kr_encoding made = kr_producer_step(&cal->plan, value)->result;
    bool fits = made.scale && value == value->node->outputs &&
                kr_dtype_size(made.dtype) == kr_dtype_size(dtype);
    return fits ? kr_encoding_as(made, dtype) : (kr_encoding){0};
}

static kr_encoding as_read(const kr_calibration *cal, const kr_value *value, kr_dtype dtype,
                           bool symmetric)
{
    kr_encoding made = as_made(cal, value, dtype);
    return made.scale && (!symmetric || made.zero == 0)
               ? made
               : kr_encoding_for(dtype, cal->tensors[value->id].range, symmetric);
}

static kr_encoding shared_encoding(const kr_calibration *cal, const kr_step *step)
{
    kr_dtype dtype = dtype_of(cal, step->node);
    kr_tensor_choice result = cal->tensors[step->node->outputs->id];
    kr_encoding own = kr_encoding_for(dtype, result.range, false);
    for (int i = 0; i < step->node->input_count; i++) {
        kr_encoding made = as_made(cal, step->operands[i].value, dtype);
        bool is_free = lone_activation(step) && !result.is_adopted;
        if (made.scale && covers(kr_encoding_bounds(made), result.range) &&
            (is_free || made.scale <= own.scale))
            return made;
    }
    return own;
}

/* Returns why the step cannot be integer after all, or NULL. */
static const char *encode_step(kr_calibration *cal, kr_step *step, double coarsening)
{
    const kr_node *node = step->node;
    const kr_integer_support *support = support_of(cal, node);
    kr_dtype dtype = dtype_of(cal, node);
    kr_encoding common =
        support->keeps_encoding ? shared_encoding(cal, step) : fixed_for(cal, node);
    if (!common.scale && node->outputs->dtype == KR_F32) {
        common = kr_encoding_for(dtype, cal->tensors[node->outputs->id].range, false);
        common.scale *= (float)coarsening;
    }
    step->result = node->outputs->dtype == KR_F32 ? common : (kr_encoding){0};
    bool is_bounded = common.scale || node->outputs->dtype != KR_F32;

    for (int i = 0; i < (kr_is_layer(node) ? 1 : node->input_count); i++) {
        kr_reading *x = &step->operands[i];
        if (x->value->dtype != KR_F32)
            continue;
        x->encoding = support->keeps_encoding
                          ? common
                          : as_read(cal, x->value, dtype, support->wants_symmetry && i == 1);
        is_bounded &= x->encoding.scale > 0;
        if (kr_constant_of(x->value) && is_bounded)
            x->coded = kr_code_with(cal->plan.builder.arena, kr_constant_of(x->value), x->encoding);
    }
    if (!is_bounded || (kr_is_layer(node) && !kr_code_layer(cal, step)))
        return "it meets infinities or NaN";
    return kr_integer_objection(&cal->plan, step);
}

static const char *fit_step(kr_calibration *cal, kr_step *step)
{
    const char *objection = encode_step(cal, step, 1);
    float coarsest = 0;
    for (int i = 0; i < step->node->input_count; i++)
        coarsest = fmaxf(coarsest, step->operands[i].encoding.scale);
    for (int i = 1; i <= MAX_COARSENINGS && objection && step->result.scale < coarsest / 2; i++)
        if (!encode_step(cal, step, 1 << i))
            return NULL;
    return objection;
}

static void encode_interface(kr_calibration *cal, kr_step *step)
{
    const kr_node *node = step->node;
    kr_dtype dtype = dtype_of(cal, node);
    if (node->op == KR_OP_PARAMETER)
        step->result = kr_encoding_for(dtype, cal->tensors[node->outputs->id].range, false);
    if (node->op == KR_OP_CAST)
        step->result = (kr_encoding){dtype, 1};
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_activation(step->operands[i].value) &&
            !kr_is_state_port(cal->plan.c->module, node, i))
            step->operands[i].encoding = as_read(cal, step->operands[i].value, dtype, false);
}

void kr_assign_encodings(kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    kr_arena scratch = {cal->arena->ctx};
    int *users = KR_NEW(&scratch, int, plan->c->module->value_count);
    KR_FOR_STEPS (step, plan) {
        for (int i = 0; i < step->node->input_count; i++)
            users[step->operands[i].value->id] += step->node->op != KR_OP_BIND;
        if (step->arithmetic == KR_INTEGER)
            unite_ranges(cal, step);
    }
    for (int n = plan->order.count - 1; n >= 0; n--)
        if (plan->steps[n].arithmetic == KR_INTEGER)
            share_ranges(cal, &plan->steps[n], users);
    kr_arena_clear(&scratch);

    KR_FOR_STEPS (step, plan) {
        const char *objection = step->arithmetic == KR_INTEGER ? fit_step(cal, step) : NULL;
        if (!step->arithmetic && dtype_of(cal, step->node) != KR_F32)
            encode_interface(cal, step);
        if (objection)
            cal->nodes[step->node->id].barred = objection;
    }
    KR_FOR_STEPS (step, plan)
        if (!kr_rounds_result(cal, step->node))
            step->result = (kr_encoding){0};
}
