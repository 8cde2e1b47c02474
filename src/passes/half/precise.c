/* For a runtime that computes in float16 or bfloat16 where it can, but lets a file keep some ops in
 * float32. Marking them costs nothing on a device that computes in float32 anyway.
 *
 * bfloat16 has 8 bits, so it rounds positions from 256 on, and an angle of 100 by a quarter.
 * float16 has 11, but little range. */
#include "ir/schedule.h"
#include "passes/half/half.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Whether float32 costs little beside the layers. A product of so few terms is an outer product, or
 * a map of coordinates. */
static bool is_light(const kr_node *node)
{
    enum { FEW_TERMS = 4 };
    if (node->op != KR_OP_MATMUL && node->op != KR_OP_DENSE)
        return !kr_is_layer(node) && node->op != KR_OP_COMPOSITE && !node->regions[0];
    bool is_turned = node->op == KR_OP_MATMUL && node->attrs.matmul.transpose_lhs;
    kr_dim terms = kr_size(node->inputs[0], is_turned ? -2 : -1);
    return kr_is_static(terms) && terms <= FEW_TERMS;
}

/* ---- Digits ---- */

/* Whether the operand is a position, an index or an angle, whose last digits count as much as its
 * first. `counts` tells which values come from integers. */
static bool needs_digits(const kr_node *node, int operand, const bool *counts)
{
    switch (node->op) {
    case KR_OP_CAST: return kr_dtype_in(node->outputs->dtype, KR_INTEGERS);
    case KR_OP_FLOOR:
    case KR_OP_CEIL:
    case KR_OP_ROUND:
    case KR_OP_MOD:
    case KR_OP_REM:
    case KR_OP_SIN:
    case KR_OP_COS: return true;
    case KR_OP_NMS: return operand == 1; /* the priorities, which are ranks */
    case KR_OP_COMPOSITE:
        return operand == 1 && (node->attrs.composite.kind == KR_COMPOSITE_GRID_SAMPLE ||
                                node->attrs.composite.kind == KR_COMPOSITE_ROI_ALIGN);
    default: /* comparisons and differences, of counts that may be close */
        return (node->op == KR_OP_SUB || kr_ops[node->op].family == kr_ops[KR_OP_LESS].family) &&
               counts[node->inputs[operand]->id];
    }
}

static bool makes_counts(const kr_node *node, const bool *counts)
{
    if (node->op == KR_OP_CAST || node->op == KR_OP_DIMS) {
        kr_dtype from = node->input_count ? node->inputs[0]->dtype : KR_I32;
        if (!kr_is_float(from))
            return kr_dtype_size(from) > 1;
    }
    bool has_counts = false;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = node->inputs[i];
        if (x->dtype == KR_F32 && !counts[x->id] && !kr_constant_of(x))
            return false;
        has_counts |= counts[x->id];
    }
    return has_counts && is_light(node);
}

/* Marks such readers, and what they read back to the last layer. */
static void keep_digits(kr_arena *arena, const kr_module *module, kr_nodes order)
{
    bool *counts = KR_NEW(arena, bool, module->value_count);
    for (int n = 0; n < order.count; n++)
        if (order.items[n]->output_count && order.items[n]->outputs->dtype == KR_F32)
            counts[order.items[n]->outputs->id] = makes_counts(order.items[n], counts);
    bool *needed = KR_NEW(arena, bool, module->node_count);
    for (int n = order.count - 1; n >= 0; n--) {
        kr_node *node = order.items[n];
        bool passes_need = needed[node->id] && is_light(node);
        node->is_precise |= passes_need;
        for (int i = 0; i < node->input_count; i++) {
            if (node->inputs[i]->dtype == KR_F32 && (passes_need || needs_digits(node, i, counts)))
                node->is_precise = needed[node->inputs[i]->node->id] = true;
        }
    }
}

/* ---- Masks ---- */

static bool carries_masks(const kr_node *node)
{
    kr_op op = node->op;
    return op == KR_OP_ADD || op == KR_OP_SUB || op == KR_OP_MUL || op == KR_OP_DIV ||
           op == KR_OP_NEG || op == KR_OP_MIN || op == KR_OP_MAX || op == KR_OP_CLAMP ||
           kr_op_is(op, KR_MOVES_DATA);
}

typedef struct masking {
    int constants; /* the most masks that may be added up in one element; 2 stands for more */
    bool is_input, adds_input, needs_float32;
} masking;

static masking masking_of(kr_context *ctx, const kr_node *node, const masking *all)
{
    masking m = {.is_input = node->op == KR_OP_PARAMETER};
    if (node->op == KR_OP_CONSTANT && node->outputs->use_count &&
        !kr_is_layer(node->outputs->uses->user) && node->outputs->uses->user->op != KR_OP_GATHER)
        m.constants = kr_constant_peak(ctx, node->outputs) > KR_LEAST_MASK_FACTOR;
    bool adds = node->op == KR_OP_ADD || node->op == KR_OP_SUB;
    for (int i = 0; i < node->input_count && carries_masks(node); i++) {
        masking own = all[node->inputs[i]->id];
        m.constants = (int)kr_min64(
            adds ? m.constants + own.constants : kr_max64(m.constants, own.constants), 2);
        m.is_input |= own.is_input && kr_op_is(node->op, KR_MOVES_DATA);
        m.adds_input |= own.adds_input || (own.is_input && adds);
    }
    return m;
}

/* The runtime clamps one constant mask to what 16 bits hold, and may fuse the attention around it.
 * But masks that are stacked or fed become infinite, so a row that they hide would be NaN; and one
 * that is compared or multiplied is no longer the model's number. */
static bool needs_exact_mask(const kr_node *node, const kr_value *x, masking m)
{
    if (node->op == KR_OP_SOFTMAX || node->op == KR_OP_LOG_SOFTMAX)
        return m.constants > 1 || m.adds_input;
    bool looks = node->op == KR_OP_MUL ? !kr_constant_of(node->inputs[1])
                                       : kr_ops[node->op].family == kr_ops[KR_OP_LESS].family;
    return looks && m.constants && !kr_constant_of(x);
}

static void keep_masks(kr_arena *arena, const kr_module *module, kr_nodes order)
{
    masking *all = KR_NEW(arena, masking, module->value_count);
    for (int n = 0; n < order.count; n++)
        if (order.items[n]->output_count == 1 && order.items[n]->outputs->dtype == KR_F32)
            all[order.items[n]->outputs->id] = masking_of(module->ctx, order.items[n], all);
    for (int n = order.count - 1; n >= 0; n--) {
        kr_node *node = order.items[n];
        bool passes_need = node->output_count == 1 && all[node->outputs->id].needs_float32;
        node->is_precise |= passes_need;
        for (int i = 0; i < node->input_count; i++) {
            masking *m = &all[node->inputs[i]->id];
            if (passes_need ? m->constants || m->is_input || m->adds_input
                            : needs_exact_mask(node, node->inputs[i], *m))
                node->is_precise = m->needs_float32 = true;
        }
    }
}

/* ---- Range ---- */

/* Other than a mask. */
static bool has_extreme_constant(kr_context *ctx, const kr_node *node)
{
    for (int i = 0; i < node->input_count && kr_op_is(node->op, KR_ELEMENTWISE); i++) {
        const kr_value *x = node->inputs[i];
        double peak = kr_constant_peak(ctx, x);
        bool is_factor = node->op == KR_OP_MUL || node->op == KR_OP_DIV;
        if (peak > KR_HALF_MAX ? kr_constant_extremes(ctx, kr_constant_of(x)).low >= -KR_HALF_MAX
                               : is_factor && peak > 0 && peak < KR_HALF_MIN)
            return true;
    }
    return false;
}

static bool is_summed_power(kr_builder *b, const kr_value *x)
{
    KR_FOR_USES (use, x)
        if (kr_summed_base(b, use->user))
            return true;
    return false;
}

/* A value is wide if float16 may not hold it: a norm's squares, what is made of those and constants
 * alone, and what overflows on the samples. Marks what makes and reads such values. */
static void keep_range(kr_arena *arena, const kr_compilation *c, kr_nodes order)
{
    kr_builder b = kr_builder_for(c->module);
    bool is_sampled = c->samples && !c->module->rounding.is_calibrated;
    const kr_bounds *extremes = is_sampled ? kr_sampled_extremes(arena, c) : NULL;
    bool *wide = KR_NEW(arena, bool, c->module->value_count);
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        bool reads_wide = false, reads_narrow = false;
        for (int i = 0; i < node->input_count; i++) {
            const kr_value *x = node->inputs[i];
            reads_wide |= wide[x->id];
            reads_narrow |= !wide[x->id] && x->dtype == KR_F32 && !kr_constant_of(x);
            node->is_precise |= extremes && kr_peak_for(extremes, &node->uses[i]) > KR_SAFE_PEAK;
        }
        for (const kr_value *y = node->outputs; y < node->outputs + node->output_count; y++) {
            wide[y->id] = y->dtype == KR_F32 && ((reads_wide && !reads_narrow && is_light(node)) ||
                                                 is_summed_power(&b, y));
            node->is_precise |=
                wide[y->id] || (extremes && kr_needed_peak(extremes, y) > KR_SAFE_PEAK);
        }
        node->is_precise |= reads_wide || has_extreme_constant(b.ctx, node);
        if (node->output_count && kr_lost_epsilon(&b, node))
            node->is_precise = node->inputs[node->op == KR_OP_DIV]->node->is_precise = true;
    }
}

static void mark_precise(kr_compilation *c)
{
    kr_arena scratch = {c->module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, c->module);
    keep_digits(&scratch, c->module, order);
    keep_masks(&scratch, c->module, order);
    keep_range(&scratch, c, order);
    kr_arena_clear(&scratch);
}

static bool mixes_precisions(const kr_compilation *c)
{
    return c->target->mixes_precisions && !c->options.assumes_float32 && !c->problems.count;
}

const kr_pass kr_pass_mark_precise = {
    .name = "mark-precise",
    .summary = "keeps positions, angles, norms and what overflows on the samples out of 16 bits",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_check_target, "a rewrite would lose the marks"}),
    .condition = "the target computes in 16 bits where it can, but for the ops that a file marks",
    .applies = mixes_precisions,
    .run = mark_precise,
};
