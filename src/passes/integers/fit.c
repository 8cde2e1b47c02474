/* The pass that makes sure of 64-bit integers on a target that holds them in 32 bits. */
#include <math.h>

#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/integers/estimate.h"
#include "passes/simplify/match.h"

/* The one op that some targets have for int32 only, and for which no lowering is exact. */
static bool is_narrow_scatter(const kr_target *target, const kr_node *node)
{
    return node->op == KR_OP_SCATTER_ND && node->attrs.scatter == KR_SCATTER_MUL &&
           kr_dtype_in(node->outputs->dtype, KR_ONLY(KR_I64) | KR_ONLY(KR_U64)) &&
           kr_target_has(target, node->op, KR_I32) && !kr_target_has(target, node->op, KR_I64);
}

static kr_dtypes narrowed_by(const kr_target *target)
{
    return target->holds_integers_in_int32 ? KR_WIDE_INTEGERS
           : kr_lacks_int64(target)        ? KR_ONLY(KR_I64)
                                           : 0;
}

/* ---- Refusing ---- */

typedef struct inspection {
    kr_compilation *c;
    kr_integer_study *s;
    const kr_node *node;
    int operand;
} inspection;

/* Whether saturated numbers compare as the true ones do. In a list of sizes, all that are too great
 * mean "no limit" alike. */
static bool can_compare(const kr_integer_study *s, const kr_node *node)
{
    for (int i = 0; i < 2; i++) {
        kr_estimate e = kr_operand_estimate(s, node, i);
        if (kr_magnitude(e.bounds) < INT32_MAX ||
            (e.input && s->roles[e.input->id].has_sizes && kr_constant_of(node->inputs[1 - i])))
            return true;
    }
    return false;
}

static bool is_enough(const kr_integer_study *s, const kr_node *node, int index)
{
    kr_estimate e = kr_operand_estimate(s, node, index);
    kr_dtype from = node->inputs[index]->dtype;
    if (!kr_dtype_in(from, s->narrowed) || kr_bounds_fit(e.bounds) || node->regions[0])
        return true;
    if (node->op == KR_OP_RETURN)
        return node->graph->owner || (from == KR_U32 && e.remnants & KR_LOW_HALF);
    if (node->op == KR_OP_BIND || node->op == KR_OP_COMPOSITE ||
        !kr_is_data_operand(node->op, index))
        return true; /* an index or a size */
    kr_dtype to = node->outputs->dtype;
    if (kr_only_orders(node))
        return e.remnants & KR_SATURATED &&
               (to != KR_BOOL || node->input_count == 1 || can_compare(s, node));
    if (node->op == KR_OP_CAST || node->op == KR_OP_BITCAST)
        return kr_dtype_in(to, s->narrowed) ||
               e.remnants & (kr_is_float(to) ? KR_WHOLE : KR_LOW_HALF);
    return kr_is_modular(node->op)
               ? e.remnants & KR_LOW_HALF
               : kr_op_is(node->op, KR_MOVES_DATA) ||
                     (node->op == KR_OP_SCATTER_ND && node->attrs.scatter == KR_SCATTER_REPLACE);
}

static const char *name_of_input(const kr_module *module, const kr_value *input)
{
    int index = 0;
    while (module->main->parameters.items[index] != input)
        index++;
    return kr_printable(&module->ctx->arena, module->input_names.items[index]);
}

/* `output` is NULL unless it is the one that does not fit. */
static const char *advice_for(const kr_module *module, kr_estimate e, const char *output)
{
    kr_text advice = {&module->ctx->arena};
    if (e.input || output)
        kr_text_append(&advice, "if the numbers are smaller, promise that with ");
    if (e.input)
        kr_text_append(&advice, "--range %s=LOW..HIGH%s", name_of_input(module, e.input),
                       output ? " or " : "; or ");
    if (output)
        kr_text_append(&advice, "--range %s=LOW..HIGH; or ", output);
    if (e.is_count)
        kr_text_append(&advice, "bound the sizes with --dim; or ");
    kr_text_append(&advice, "choose a target that has 64-bit integers");
    return kr_text_string(&advice);
}

static void refuse_operand(void *argument)
{
    const inspection *i = argument;
    const kr_module *module = i->c->module;
    kr_arena *arena = &module->ctx->arena;
    kr_estimate e = kr_operand_estimate(i->s, i->node, i->operand);
    const char *output = i->node->op == KR_OP_RETURN
                             ? kr_printable(arena, module->output_names.items[i->operand])
                             : NULL;
    const char *what = output ? kr_format(arena, "the output \"%s\"", output)
                              : kr_format(arena, "an operand of this %s", kr_ops[i->node->op].name);
    kr_fail(module->ctx, KR_UNSUPPORTED, "%s holds %s in 32 bits, which %s may exceed\n%s",
            i->c->target->title, kr_dtype_name(i->node->inputs[i->operand]->dtype), what,
            advice_for(module, e, output));
}

static void refuse_scatter(void *argument)
{
    const inspection *i = argument;
    kr_fail(i->c->module->ctx, KR_UNSUPPORTED,
            "%s multiplies a scatter's updates in 32 bits, which their product may exceed\n%s",
            i->c->target->title,
            advice_for(i->c->module, kr_updates_estimate(i->s, i->node), NULL));
}

static void refuse(void (*explain)(void *), inspection i, const kr_node *blamed)
{
    if (!kr_try(i.c->module->ctx, explain, &i))
        kr_record_problem(i.c->module->dims, &i.c->problems, blamed->origin, blamed->reason);
}

static void check_node(kr_compilation *c, kr_integer_study *s, const kr_node *node)
{
    if (is_narrow_scatter(c->target, node) && !kr_bounds_fit(kr_updates_estimate(s, node).bounds))
        refuse(refuse_scatter, (inspection){c, s, node}, node);
    for (int i = 0; i < node->input_count; i++)
        if (!is_enough(s, node, i))
            refuse(refuse_operand, (inspection){c, s, node, i},
                   node->op == KR_OP_RETURN ? node->inputs[i]->node : node);
}

/* ---- Giving each op what it was found to have ---- */

typedef struct mender {
    kr_integer_study *s;
    kr_value **floats; /* by value id, what as_float has made */
} mender;

static kr_builder builder_at(const mender *m, const kr_node *node)
{
    kr_builder b = kr_builder_like(&m->s->b, node);
    b.graph = node->graph;
    b.reason = "keep wide integers right in 32 bits";
    return b;
}

static kr_value *as_float(const mender *m, kr_value *x);

/* The barrier keeps a transpose from coming before the cast. */
static kr_value *input_as_float(kr_builder *b, kr_value *input)
{
    kr_value *real =
        kr_build_apart(b, KR_OP_CAST, KR_VALUES(input), &(kr_attrs){.dtype = KR_F32})->outputs;
    return kr_rank(input) > 1 ? kr_barrier(b, real) : real;
}

static kr_value *cast_before_moves(const mender *m, kr_value *x)
{
    const kr_node *node = x->node, *owner = node->graph->owner;
    kr_builder b = builder_at(m, node);
    if (node->op == KR_OP_PARAMETER && !owner)
        return input_as_float(&b, x);
    if (kr_bounds_fit(m->s->estimates[x->id].bounds) || kr_constant_of(x))
        return kr_cast(&b, x, KR_F32);
    if (node->op == KR_OP_PARAMETER) {
        int index = 0;
        while (node->graph->parameters.items[index] != x)
            index++;
        return kr_capture(&b, as_float(m, owner->inputs[kr_argument_index(owner, index)]));
    }
    kr_values inputs = kr_copy_inputs(b.arena, node);
    for (int i = 0; i < inputs.count; i++)
        if (kr_is_data_operand(node->op, i))
            inputs.items[i] = as_float(m, inputs.items[i]);
    return kr_build(&b, node->op, inputs, &node->attrs);
}

/* Of a KR_WHOLE value. */
static kr_value *as_float(const mender *m, kr_value *x)
{
    if (!m->floats[x->id])
        m->floats[x->id] = cast_before_moves(m, x);
    return m->floats[x->id];
}

static bool has_wide_operand(const kr_integer_study *s, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (kr_dtype_in(node->inputs[i]->dtype, s->narrowed) &&
            !kr_bounds_fit(kr_operand_estimate(s, node, i).bounds))
            return true;
    return false;
}

/* Said outright, since a target would saturate a constant. */
static kr_value *on_low_halves(kr_builder *b, const kr_node *node)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = kr_cast(b, inputs.items[i], KR_I32);
    return kr_cast(b, kr_build(b, node->op, inputs, &node->attrs), node->outputs->dtype);
}

/* What is to stand for the node's result, or NULL. */
static kr_value *mended(const mender *m, const kr_node *node)
{
    kr_builder b = builder_at(m, node);
    if (node->op != KR_OP_CAST)
        return kr_is_modular(node->op) && has_wide_operand(m->s, node) ? on_low_halves(&b, node)
                                                                       : NULL;
    kr_value *x = node->inputs[0];
    kr_dtype to = node->outputs->dtype;
    if (kr_is_float(to) && has_wide_operand(m->s, node))
        return kr_cast(&b, as_float(m, x), to);
    if (kr_needs_saturating(m->s, node->outputs))
        return kr_cast(&b, kr_clamp(&b, kr_cast(&b, x, KR_F32), -0x1p31, 0x1p31 - 128), to);
    return NULL;
}

/* The input fits if it gives the same float as its low half does, at any precision of floats. Casts
 * go on reading the input itself. */
static void saturate_input(const mender *m, kr_value *input)
{
    kr_builder b = builder_at(m, input->node);
    KR_LIST(kr_use *) uses = {0};
    for (kr_use *use = input->uses; use; use = use->next) {
        const kr_node *user = use->user;
        if (user->op != KR_OP_BIND && (user->op != KR_OP_CAST || kr_only_orders(user) ||
                                       kr_dtype_in(user->outputs->dtype, m->s->narrowed)))
            KR_PUSH(m->s->arena, uses, use);
    }
    kr_value *real = as_float(m, input), *low_half = kr_cast(&b, input, KR_I32);
    kr_value *fits = kr_binary(&b, KR_OP_EQUAL, real, kr_cast(&b, low_half, KR_F32));
    kr_value *limit = kr_scalar(&b, input->dtype, INT32_MAX);
    if (input->dtype == KR_I64) {
        kr_value *is_negative = kr_binary_scalar(&b, KR_OP_LESS, real, 0);
        limit = kr_select(&b, is_negative, kr_scalar(&b, KR_I64, INT32_MIN), limit);
    }
    kr_value *saturated = kr_select(&b, fits, input, limit);
    for (int i = 0; i < uses.count; i++)
        kr_node_set_input(b.module, uses.items[i]->user, kr_use_index(uses.items[i]), saturated);
}

/* A value of which only a remnant is needed may no longer be the source's tensor. */
static void drop_labels_unless_exact(const kr_integer_study *s, kr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (s->estimates[node->outputs[i].id].remnants != KR_EXACT)
            node->outputs[i].label = NULL;
}

/* Everything is built before anything is replaced, since only the old values have estimates. */
static void mend(kr_integer_study *s, kr_nodes order)
{
    kr_module *module = s->b.module;
    mender m = {s, KR_NEW(s->arena, kr_value *, module->value_count)};
    kr_value **replacements = KR_NEW(s->arena, kr_value *, order.count);
    for (int n = 0; n < order.count; n++) {
        drop_labels_unless_exact(s, order.items[n]);
        replacements[n] = mended(&m, order.items[n]);
    }
    for (int n = 0; n < order.count; n++)
        if (replacements[n])
            kr_replace_uses(module, order.items[n]->outputs, replacements[n]);
    for (int i = 0; i < module->main->parameters.count; i++)
        if (kr_needs_saturating(s, module->main->parameters.items[i]))
            saturate_input(&m, module->main->parameters.items[i]);
}

/* ---- The pass ---- */

static bool casts_float_to_integer(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_CAST && kr_is_float(node->inputs[0]->dtype) &&
           kr_dtype_in(node->outputs->dtype, KR_INTEGERS);
}

static void fit_integers(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_arena scratch = {module->ctx};
    kr_integer_study s = {kr_builder_for(module),
                          &scratch,
                          narrowed_by(c->target),
                          c->target->holds_integers_in_int32,
                          kr_any_node(module->main, casts_float_to_integer, NULL),
                          KR_NEW(&scratch, kr_estimate, module->value_count),
                          KR_NEW(&scratch, kr_role, module->value_count)};
    kr_estimate_module(&s);
    kr_find_roles(&s);
    kr_estimate_module(&s);

    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int n = 0; n < order.count; n++)
        check_node(c, &s, order.items[n]);
    if (!c->problems.count)
        mend(&s, order);
    kr_arena_clear(&scratch);
}

static bool is_narrowed(const kr_node *node, const void *target)
{
    return node->output_count && (kr_dtype_in(node->outputs->dtype, narrowed_by(target)) ||
                                  is_narrow_scatter(target, node));
}

static bool narrows_integers(const kr_compilation *c)
{
    return !c->problems.count && kr_any_node(c->module->main, is_narrowed, c->target);
}

const kr_pass kr_pass_fit_integers = {
    .name = "fit-integers",
    .summary = "refuses the 64-bit integers that could change a result in 32 bits",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "lowerings hide what the numbers are for"}),
    .condition = "the target computes some in int32",
    .applies = narrows_integers,
    .run = fit_integers,
    .needs_cleanup = true,
};
