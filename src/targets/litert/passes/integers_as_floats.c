/* Integers on a device that can only cast them and gather at them.
 *
 * Whatever leads from integers to floats, truths, indices or outputs is computed in float32, where
 * that provably gives the same. A reader cares about the numbers up to some magnitude, its `reach`:
 * an index about the table's size, a comparison about its other operand. An integer's stand-in
 * equals it within that reach, and beyond it differs only by rounding, which is to float16 unless
 * the app forbids that. Integers without a stand-in stay; all but those of input_integers.c are
 * refused. */
#include <math.h>

#include "passes/half/half.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/reductions.h"
#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/profile.h"

enum { EXACT_IN_FLOAT = 1 << 24, EXACT_IN_HALF = 1 << 11, PROOF_BUDGET = 512 };

typedef struct proof {
    kr_builder *b;
    kr_scheme scheme;
    double exact; /* floats hold every integer up to this */
    int budget;
} proof;

static bool is_integer(const kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INTEGERS);
}

static double magnitude(kr_builder *b, const kr_value *x)
{
    kr_bounds bounds = kr_integer_bounds(b, x);
    return fmax(-bounds.low, bounds.high);
}

/* Its stand-in is its cast. */
static bool is_source(const kr_value *x)
{
    const kr_node *node = x->node;
    return !is_integer(x) || node->op == KR_OP_PARAMETER || kr_constant_of(x) ||
           node->op == KR_OP_QUANTIZE ||
           (node->op == KR_OP_CAST && kr_is_float(node->inputs[0]->dtype));
}

static bool is_arg_reduction(const kr_node *node)
{
    return node->op == KR_OP_ARG_MAX || node->op == KR_OP_ARG_MIN;
}

/* ---- Proving ---- */

/* --quantize fp16 may round any constant but a single number. */
static bool survives_storage(const proof *p, kr_shape shape, double greatest)
{
    return p->scheme != KR_SCHEME_FP16 || kr_shape_is_all(shape, 1) || greatest <= EXACT_IN_HALF;
}

static double terms_of(const kr_node *sum)
{
    return (double)kr_static_count(kr_shape_without(sum->inputs[0]->shape, ~sum->attrs.axes));
}

static bool may_cancel(kr_builder *b, const kr_node *sum)
{
    for (int i = 0; i < sum->input_count; i++)
        if (kr_integer_bounds(b, sum->inputs[i]).low < 0)
            return true;
    return sum->op == KR_OP_SUB;
}

/* Whether the op does the same to floats as to these integers. */
static bool is_faithful(const proof *p, const kr_node *node)
{
    kr_builder *b = p->b;
    const kr_value *x = node->inputs[0];
    kr_dtype dtype = node->outputs->dtype;
    switch (node->op) {
    case KR_OP_CAST:
        return kr_fits_dtype(b, x, dtype) || (x->dtype == KR_I64 && dtype == KR_I32); /* it must */
    case KR_OP_ADD:
    case KR_OP_SUB: return kr_dtype_in(dtype, KR_INDICES);
    case KR_OP_MUL:
        return kr_dtype_in(dtype, KR_INDICES) &&
               magnitude(b, x) * magnitude(b, node->inputs[1]) <= INT32_MAX;
    case KR_OP_REDUCE_SUM:
        return kr_dtype_in(dtype, KR_INDICES) &&
               magnitude(b, x) * terms_of(node) <= (may_cancel(b, node) ? p->exact : INT32_MAX);
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_CLAMP:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX: return true;
    case KR_OP_RESIZE: return node->attrs.resize.filter == KR_NEAREST;
    case KR_OP_GATHER: /* --quantize would take a table with rows for an embedding */
        return !p->scheme || !kr_constant_of(x) || kr_rank(x) == 1;
    default: return kr_op_is(node->op, KR_MOVES_DATA);
    }
}

/* A sum may cancel, and then shows more of each term. */
static double operand_reach(kr_builder *b, const kr_node *node, int index, double reach)
{
    bool adds = node->op == KR_OP_ADD || node->op == KR_OP_SUB || node->op == KR_OP_REDUCE_SUM;
    if (!adds || !may_cancel(b, node))
        return reach;
    return node->op == KR_OP_REDUCE_SUM ? INFINITY : reach + magnitude(b, node->inputs[1 - index]);
}

static bool has_stand_in(proof *p, const kr_value *x, double reach)
{
    const kr_node *node = x->node;
    if (!is_integer(x))
        return true;
    if (--p->budget < 0 || !kr_shape_is_static(x->shape))
        return false;
    double greatest = magnitude(p->b, x);
    if (reach >= p->exact && greatest >= p->exact)
        return false;
    if (is_source(x))
        return !kr_constant_of(x) || survives_storage(p, x->shape, greatest);
    if (!node->input_count || !kr_shape_is_static(node->inputs[0]->shape))
        return false;
    if (is_arg_reduction(node))
        return kr_is_float(node->inputs[0]->dtype) && greatest < p->exact &&
               survives_storage(p, node->inputs[0]->shape, greatest);
    if (!is_faithful(p, node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) &&
            !has_stand_in(p, node->inputs[i], operand_reach(p->b, node, i, reach)))
            return false;
    return true;
}

/* The reach of a reader that rounds the numbers to floats anyway. */
static const double any_rounding = -1;

static bool is_provable(kr_builder *b, kr_scheme scheme, double exact, const kr_value *x,
                        double reach)
{
    proof p = {b, scheme, exact, PROOF_BUDGET};
    return has_stand_in(&p, x, reach == any_rounding ? exact / 2 : reach);
}

/* ---- Building ---- */

/* The least of the places that hold the extreme. In a row of infinities none may: a reduction can
 * start from the greatest finite number. */
static kr_value *first_extreme(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    int axis = node->attrs.axis;
    double size = (double)x->shape.dims[axis];
    kr_value *places = kr_cast(b, kr_iota(b, x->shape.dims[axis]), KR_F32);
    kr_value *handicaps = kr_select(b, kr_holds_extreme(b, node), kr_scalar(b, KR_F32, 0),
                                    kr_scalar(b, KR_F32, size));
    kr_value *offers = kr_add(b, handicaps, kr_along_axis(b, places, axis, kr_rank(x)));
    kr_value *first = kr_reduce(b, KR_OP_REDUCE_MIN, offers, KR_AXIS(axis));
    return kr_select(b, kr_binary_scalar(b, KR_OP_LESS, first, size), first,
                     kr_scalar(b, KR_F32, 0));
}

static kr_value *stand_in(kr_builder *b, kr_value *x)
{
    const kr_node *node = x->node;
    if (is_source(x))
        return kr_cast(b, x, KR_F32);
    if (node->op == KR_OP_CAST)
        return stand_in(b, node->inputs[0]);
    kr_values operands = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < operands.count; i++)
        if (kr_is_data_operand(node->op, i))
            operands.items[i] = stand_in(b, operands.items[i]);
    kr_builder own = *b;
    own.origin = node->origin;
    return is_arg_reduction(node) ? first_extreme(&own, node)
                                  : kr_build(&own, node->op, operands, &node->attrs);
}

/* Whether a stand-in would be exact in what the device computes in. */
static bool is_exact(kr_builder *b, kr_scheme scheme, const kr_value *x, double reach)
{
    double exact = b->module->rounding.computes_in_half ? EXACT_IN_HALF : EXACT_IN_FLOAT;
    return is_provable(b, scheme, exact, x, reach);
}

/* The same, but fails if it would be exact only in float32. */
static bool can_stand_in(kr_builder *b, kr_scheme scheme, const kr_value *x, double reach)
{
    if (is_exact(b, scheme, x, reach))
        return true;
    if (is_provable(b, scheme, EXACT_IN_FLOAT, x, reach))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "its integers may reach 2048, from where float16 rounds them\n"
                "cut this step off with --input or --output; or " KR_HALF_REMEDY);
    return false;
}

static kr_value *stand_in_within(kr_builder *b, kr_scheme scheme, kr_value *x, double reach)
{
    return can_stand_in(b, scheme, x, reach) ? stand_in(b, x) : NULL;
}

/* The integers as int32, if they come from an input and float16 would change them; else NULL. */
static kr_value *kept_whole(kr_builder *b, kr_scheme scheme, kr_value *x, double reach)
{
    return b->module->rounding.computes_in_half && !is_exact(b, scheme, x, reach)
               ? kr_prepared_input(b, x)
               : NULL;
}

/* ---- Readers ---- */

static kr_value *cast_stand_in(kr_builder *b, const kr_node *node, kr_scheme scheme)
{
    kr_value *x = node->inputs[0];
    kr_dtype to = node->outputs->dtype;
    bool is_byte = (to == KR_U8 || to == KR_I8) && kr_fits_dtype(b, x, to);
    if (!kr_dtype_in(x->dtype, KR_INDICES) || is_source(x) ||
        !(to == KR_F32 || to == KR_BOOL || is_byte))
        return NULL;
    kr_value *whole = is_byte ? NULL : kept_whole(b, scheme, x, any_rounding);
    if (whole)
        return whole == x && to == KR_F32 ? NULL : kr_cast(b, kr_cast(b, whole, KR_F32), to);
    x = stand_in_within(b, scheme, x, any_rounding);
    return !x ? NULL : is_byte ? kr_encode(b, x, (kr_encoding){to, 1}) : kr_cast(b, x, to);
}

/* x < k where clamp(x, k - 1, k + 1) - k < 0, and likewise. */
static kr_value *compare_whole(kr_builder *b, const kr_node *node, kr_scheme scheme)
{
    int side = kr_constant_of(node->inputs[0]) != NULL;
    double k;
    if (!kr_splat_of(b, node->inputs[1 - side], &k) || fabs(k) >= INT32_MAX)
        return NULL;
    kr_value *x = kept_whole(b, scheme, node->inputs[side], fabs(k));
    if (!x)
        return NULL;
    x = kr_cast(b, kr_offset(b, kr_clamp(b, x, k - 1, k + 1), -k), KR_F32);
    x = side ? kr_scalar_binary(b, node->op, 0, x) : kr_binary_scalar(b, node->op, x, 0);
    return kr_broadcast(b, x, node->outputs->shape);
}

static kr_value *compare_stand_ins(kr_builder *b, const kr_node *node, kr_scheme scheme)
{
    if (!is_integer(node->inputs[0]))
        return NULL;
    kr_value *result = compare_whole(b, node, scheme);
    if (result)
        return result;
    double reach = fmin(magnitude(b, node->inputs[0]), magnitude(b, node->inputs[1]));
    if (!can_stand_in(b, scheme, node->inputs[0], reach) ||
        !can_stand_in(b, scheme, node->inputs[1], reach))
        return NULL;
    kr_value *x = stand_in(b, node->inputs[0]);
    return kr_binary(b, node->op, x, stand_in(b, node->inputs[1]));
}

static bool is_settled(kr_builder *b, const kr_value *x)
{
    return is_source(x) || (b->module->rounding.computes_in_half && kr_prepares_input(x->node));
}

/* The indices become an int32 vector at the last moment. */
static kr_value *gather_at_stand_in(kr_builder *b, const kr_node *node, kr_scheme scheme)
{
    kr_value *table = node->inputs[0], *indices = node->inputs[1];
    kr_dim size = kr_size(table, node->attrs.axis);
    if (is_integer(table) || kr_constant_of(indices) || !kr_is_static(size) ||
        (indices->dtype == KR_I32 && kr_rank(indices) == 1 && is_settled(b, indices)))
        return NULL;
    kr_value *whole = kept_whole(b, scheme, indices, (double)size - 1);
    indices = whole ? whole : stand_in_within(b, scheme, indices, (double)size - 1);
    if (!indices)
        return NULL;
    indices = kr_cast(b, kr_merge_axes(b, indices, 0, kr_rank(indices)), KR_I32);
    return kr_reshape(b, kr_gather(b, table, indices, node->attrs.axis), node->outputs->shape);
}

static const char reason[] = "hold integers in floats";

/* These go first, while the indices are still as the model has them. */
static kr_value *gather_at_inputs(kr_builder *b, const kr_node *node, void *argument)
{
    kr_scheme scheme = *(const kr_scheme *)argument;
    b->reason = reason;
    return node->op == KR_OP_GATHER && kr_prepared_input(b, node->inputs[1])
               ? gather_at_stand_in(b, node, scheme)
               : NULL;
}

static kr_value *read_stand_ins(kr_builder *b, const kr_node *node, void *argument)
{
    kr_scheme scheme = *(const kr_scheme *)argument;
    b->reason = reason;
    if (node->op == KR_OP_CAST)
        return cast_stand_in(b, node, scheme);
    if (node->op == KR_OP_GATHER)
        return gather_at_stand_in(b, node, scheme);
    bool compares = kr_ops[node->op].family == kr_ops[KR_OP_LESS].family;
    return compares ? compare_stand_ins(b, node, scheme) : NULL;
}

typedef struct output {
    kr_builder b;
    kr_scheme scheme;
    int index;
} output;

static void return_stand_in(void *argument)
{
    output *o = argument;
    kr_builder *b = &o->b;
    kr_value *x = b->graph->result->inputs[o->index];
    kr_value *real = stand_in_within(b, o->scheme, x, INFINITY);
    if (real)
        kr_node_set_input(b->module, b->graph->result, o->index,
                          kr_cast(b, kr_cast(b, real, KR_I32), x->dtype));
}

static void hold_integers_in_floats(kr_compilation *c)
{
    output o = {kr_builder_for(c->module), c->options.quantize.scheme};
    o.b.reason = reason;
    if (kr_computes_in_half(c))
        kr_rewrite(c, gather_at_inputs, &o.scheme);
    for (kr_values results = kr_graph_results(o.b.graph); o.index < results.count; o.index++) {
        kr_value *x = results.items[o.index];
        o.b.origin = x->node->origin;
        if (!kr_dtype_in(x->dtype, KR_INDICES) || is_source(x) ||
            kr_try(o.b.ctx, return_stand_in, &o))
            continue;
        kr_record_problem(o.b.dims, &c->problems, o.b.origin, NULL);
        x->node->failed = true;
    }
    kr_rewrite(c, read_stand_ins, &o.scheme);
}

static bool lacks_integers(const kr_compilation *c)
{
    return kr_as_device(c->target)->options.profile == &kr_profile_gpu;
}

const kr_pass kr_pass_integers_as_floats = {
    .name = "integers-as-floats",
    .summary = "computes with integers in float32, where that provably gives the same",
    .target = &kr_target_litert,
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_assign_layout, "the solver must see the new ops"},
                      {KR_AFTER, &kr_pass_decompose, "its lowerings compute with indices"}),
    .condition = "the target has no arithmetic on integers",
    .applies = lacks_integers,
    .run = hold_integers_in_floats,
};
