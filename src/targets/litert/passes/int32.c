/* Integers on a device that has no int64, and little more than arithmetic for int32. */
#include "passes/interface/ports.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/reductions.h"
#include "targets/litert/passes/passes.h"

/* ---- From int64 ----
 *
 * Each op is put between casts, which cancel in pairs. Only those at the interface remain. */

const char *kr_check_int32_indices(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->inputs[1]->dtype == KR_I32 ? NULL : "its indices are not int32";
}

/* The pass fit-integers has made sure that a huge constant only stands for "no limit". */
static kr_value *narrowed(kr_builder *b, kr_value *x)
{
    return kr_cast(b, kr_constant_of(x) ? kr_clamp(b, x, INT32_MIN, INT32_MAX) : x, KR_I32);
}

static kr_value *compute_in_int32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (node->op == KR_OP_CAST || node->op == KR_OP_BITCAST || node->regions[0])
        return NULL;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    bool has_changed = false;
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->dtype != KR_I64)
            continue;
        inputs.items[i] = narrowed(b, inputs.items[i]);
        has_changed = true;
    }
    if (!has_changed)
        return NULL;
    b->reason = node->reason; /* if it is refused, that is not for being narrowed */
    return kr_recast_results(b, node, kr_build_all(b, node->op, inputs, &node->attrs));
}

kr_value *kr_cast_through_int32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_dtype to = node->attrs.dtype, other = to == KR_I64 ? x->dtype : to;
    bool is_held = kr_is_float(other) || kr_dtype_holds(KR_I32, other);
    if ((x->dtype != KR_I64 && to != KR_I64) || other == KR_I32 || !is_held)
        return NULL;
    return kr_cast(b, kr_cast(b, x, KR_I32), to);
}

static kr_value *dims_in_int32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    const kr_dim *elements = (const kr_dim *)node->attrs.dims.elements->bytes;
    return kr_cast(b, kr_dims_value(b, KR_I32, node->outputs->shape, elements), KR_I64);
}

static void narrow_inputs(kr_builder *b, const char *title)
{
    for (int i = 0; i < b->graph->parameters.count; i++) {
        kr_value *wide = b->graph->parameters.items[i];
        if (wide->dtype != KR_I64)
            continue;
        kr_notify(b->ctx, "%s has no int64, so the input \"%s\" is int32", title,
                  kr_printable(b->arena, b->module->input_names.items[i]));
        kr_perm same = kr_perm_identity(kr_rank(wide));
        kr_value *narrow = kr_swap_input(b, i, KR_I32, same);
        kr_hand_over(b, wide, narrow, same, kr_cast(b, narrow, KR_I64));
    }
}

static void narrow_interface(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    narrow_inputs(&b, c->target->title);
    kr_node *results = b.graph->result;
    for (int i = 0; i < results->input_count; i++) {
        if (results->inputs[i]->dtype != KR_I64)
            continue;
        kr_notify(b.ctx, "%s has no int64, so the output \"%s\" is int32", c->target->title,
                  kr_printable(b.arena, c->module->output_names.items[i]));
        b.origin = results->inputs[i]->node->origin;
        kr_node_set_input(c->module, results, i, narrowed(&b, results->inputs[i]));
    }
    kr_rewrite(c, NULL, NULL);
}

static bool lacks_int64(const kr_compilation *c)
{
    return kr_lacks_int64(c->target);
}

const kr_pass kr_pass_narrow_interface = {
    .name = "narrow-interface",
    .summary = "makes int32 of the inputs and outputs that are int64",
    .target = &kr_target_litert,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "it removes the last casts to int64"},
                      {KR_AFTER, &kr_pass_quantize, "the samples have the source's dtypes"}),
    .condition = "the target has no int64",
    .applies = lacks_int64,
    .run = narrow_interface,
};

/* ---- In int32 ---- */

static kr_value *negate_integer(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return node->outputs->dtype == KR_I32 ? kr_scale(b, node->inputs[0], -1) : NULL;
}

/* Division truncates, which leaves the dividend's sign. */
static kr_value *lower_remainder(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (x->dtype != KR_I32)
        return NULL;
    kr_value *rest = kr_sub(b, x, kr_mul(b, kr_div(b, x, y), y));
    if (node->op == KR_OP_REM)
        return rest;
    kr_value *sign = kr_clamp(b, y, -1, 1);
    kr_value *signs = kr_mul(b, kr_clamp(b, rest, -1, 1), sign);
    kr_value *is_opposed = kr_binary_scalar(b, KR_OP_LESS, signs, 0);
    return kr_add(b, rest, kr_mul(b, kr_cast(b, is_opposed, KR_I32), y));
}

static kr_value *select_by_weights(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (node->outputs->dtype != KR_I32)
        return NULL;
    kr_value *weight = kr_cast(b, node->inputs[0], KR_I32);
    kr_value *then = kr_mul(b, weight, node->inputs[1]);
    return kr_add(b, then, kr_mul(b, kr_scalar_binary(b, KR_OP_SUB, 1, weight), node->inputs[2]));
}

static kr_value *applied_as_float(kr_builder *b, const kr_node *node, kr_value *x)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    inputs.items[0] = kr_cast(b, x, KR_F32);
    return kr_cast(b, kr_build(b, node->op, inputs, &node->attrs), KR_I32);
}

enum { EXACT_IN_FLOAT = 1 << 24, HALF_WORD = 1 << 16 };

/* float32 holds a small number exactly, and either half of any other. */
static kr_value *move_as_floats(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0];
    if (x->dtype != KR_I32 || !kr_target_has(demand.target, node->op, KR_F32))
        return NULL;
    if (kr_is_within(b, x, EXACT_IN_FLOAT))
        return applied_as_float(b, node, x);
    kr_value *high = kr_binary_scalar(b, KR_OP_DIV, x, HALF_WORD);
    kr_value *low = applied_as_float(b, node, kr_sub(b, x, kr_scale(b, high, HALF_WORD)));
    return kr_add(b, kr_scale(b, applied_as_float(b, node, high), HALF_WORD), low);
}

static kr_value *find_extreme(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (x->dtype != KR_I32)
        return NULL;
    if (kr_is_within(b, x, EXACT_IN_FLOAT))
        return applied_as_float(b, node, x);
    return kr_first_holder(b, node, KR_F32);
}

const kr_lowering kr_int32_lowerings[] = {
    KR_LOWERING("compute in int32", KR_ANY_OP, ~KR_LACKS_RANK, compute_in_int32),
    KR_LOWERING("compute in int32", KR_OP_CAST, KR_LACKS_FORM, kr_cast_through_int32),
    KR_LOWERING("compute in int32", KR_OP_DIMS, KR_LACKS_DTYPE, dims_in_int32),
    KR_LOWERING("negate an integer", KR_OP_NEG, KR_LACKS_DTYPE, negate_integer),
    KR_LOWERING("take a remainder by dividing", KR_OP_MOD, KR_LACKS_DTYPE, lower_remainder),
    KR_LOWERING("take a remainder by dividing", KR_OP_REM, KR_LACKS_OP, lower_remainder),
    KR_LOWERING("select integers", KR_OP_SELECT, KR_LACKS_DTYPE, select_by_weights),
    KR_LOWERING("move integers as floats", KR_OP_TRANSPOSE, KR_LACKS_DTYPE, move_as_floats),
    KR_LOWERING("move integers as floats", KR_OP_GATHER, KR_LACKS_DTYPE, move_as_floats),
    KR_LOWERING("move integers as floats", KR_OP_GATHER_ND, KR_LACKS_DTYPE, move_as_floats),
    KR_LOWERING("move integers as floats", KR_OP_RESIZE, KR_LACKS_DTYPE, move_as_floats),
    KR_LOWERING("find the least integer", KR_OP_ARG_MIN, KR_LACKS_DTYPE, find_extreme),
    KR_LOWERING("find the greatest integer", KR_OP_ARG_MAX, KR_LACKS_DTYPE, find_extreme),
    {0},
};
