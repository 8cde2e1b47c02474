/* Gives inputs and outputs the types that apps can use. On Android, Java's Interpreter throws on
 * any type below, and Kotlin's CompiledModel has no way to write or read them. */
#include <string.h>

#include "passes/interface/ports.h"
#include "targets/litert/passes/passes.h"

enum { SEARCH_BUDGET = 256 }; /* nodes looked at */

static kr_dtype usable_dtype(const kr_compilation *c, kr_dtype dtype)
{
    switch (dtype) {
    case KR_F16:
    case KR_BF16:
    case KR_F64: return KR_F32;
    case KR_U16: return KR_I32;
    case KR_U32:
    case KR_U64: return kr_lacks_int64(c->target) ? dtype : KR_I64;
    default: return dtype;
    }
}

/* Whether the model rounds the value to float32 before it does more than move it. */
static bool is_only_rounded(const kr_value *x, int *budget)
{
    KR_FOR_USES (use, x) {
        const kr_node *user = use->user;
        bool is_fine =
            kr_op_is(user->op, KR_MOVES_DATA)
                ? --*budget >= 0 && is_only_rounded(user->outputs, budget)
                : user->op == KR_OP_BIND || (user->op == KR_OP_CAST && user->attrs.dtype == KR_F32);
        if (!is_fine)
            return false;
    }
    return true;
}

static bool is_only_widened(const kr_value *y)
{
    return y->node->op == KR_OP_CAST && kr_dtype_holds(KR_F32, y->node->inputs[0]->dtype);
}

/* No type holds all of uint64, so it keeps its bits, as unsigned numbers do in Java. */
static kr_value *converted(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    return (x->dtype == KR_U64 || dtype == KR_U64 ? kr_bitcast : kr_cast)(b, x, dtype);
}

static bool is_asked_for(const kr_compilation *c, int index)
{
    const kr_interface_options *options = &c->options.interface;
    for (int i = 0; i < options->types.count; i++) {
        kr_type_option type = options->types.items[i];
        if (type.dtype == c->module->main->parameters.items[index]->dtype &&
            (!type.input || strcmp(type.input, c->module->input_names.items[index]) == 0))
            return true;
    }
    return false;
}

/* A float64 whose digits count, such as a timestamp, has no stand-in. */
static bool agree_to_retype(kr_context *ctx, kr_dtype from, kr_dtype to, bool has_spare_digits)
{
    if (from == KR_F64 && !has_spare_digits) {
        kr_notify(ctx, "a float64 input or output stays so, since float32 would change the "
                       "results, but Android "
                       "apps cannot use it; if float32 will do, give --input-type float32");
        return false;
    }
    kr_notify(ctx,
              "%s inputs and outputs become %s, which Android apps can use; --keep-io-types "
              "keeps them",
              kr_dtype_name(from), kr_dtype_name(to));
    return true;
}

/* What only converts an input reads the new one, so nothing is rounded on the way in. */
static void retype_input(kr_builder *b, int index, kr_dtype dtype)
{
    kr_value *old = b->graph->parameters.items[index];
    kr_perm same = kr_perm_identity(kr_rank(old));
    kr_value *input = kr_swap_input(b, index, dtype, same);
    KR_FOR_USES (use, old)
        if (use->user->op == KR_OP_CAST && old->dtype != KR_U64) {
            kr_builder at_user = *b;
            at_user.origin = use->user->origin;
            kr_replace_uses(b->module, use->user->outputs,
                            kr_cast(&at_user, input, use->user->attrs.dtype));
        }
    kr_hand_over(b, old, input, same, converted(b, input, old->dtype));
}

/* Nor is a float rounded on the way out. */
static kr_value *retyped_output(kr_builder *b, kr_value *y, kr_dtype dtype)
{
    b->origin = y->node->origin;
    bool is_rounded = kr_is_float(dtype) && y->node->op == KR_OP_CAST;
    return converted(b, is_rounded ? y->node->inputs[0] : y, dtype);
}

static void retype_interface(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    b.reason = "give the interface a type that apps can use";
    for (int i = 0; i < b.graph->parameters.count; i++) {
        const kr_value *x = b.graph->parameters.items[i];
        kr_dtype usable = usable_dtype(c, x->dtype);
        /* Without int64, split-doubles has not shown which digits count. */
        bool is_rounded = !kr_lacks_int64(c->target) && is_only_rounded(x, &(int){SEARCH_BUDGET});
        if (usable != x->dtype && !is_asked_for(c, i) &&
            agree_to_retype(b.ctx, x->dtype, usable, is_rounded))
            retype_input(&b, i, usable);
    }
    kr_node *results = b.graph->result;
    for (int i = 0; i < results->input_count; i++) {
        kr_value *y = results->inputs[i];
        kr_dtype usable = usable_dtype(c, y->dtype);
        if (usable != y->dtype && agree_to_retype(b.ctx, y->dtype, usable, is_only_widened(y)))
            kr_node_set_input(c->module, results, i, retyped_output(&b, y, usable));
    }
}

static bool has_unusable(const kr_compilation *c, kr_value *const *ports, int count)
{
    for (int i = 0; i < count; i++)
        if (usable_dtype(c, ports[i]->dtype) != ports[i]->dtype)
            return true;
    return false;
}

/* A partial import has stand-ins for an interface. */
static bool is_needed(const kr_compilation *c)
{
    const kr_graph *graph = c->module->main;
    return !c->options.interface.keeps_types && !c->problems.count &&
           (has_unusable(c, graph->parameters.items, graph->parameters.count) ||
            has_unusable(c, graph->result->inputs, graph->result->input_count));
}

const kr_pass kr_pass_retype_interface = {
    .name = "retype-interface",
    .summary = "gives inputs and outputs the nearest types that Android's APIs have",
    .target = &kr_target_litert,
    .phase = KR_FRONT,
    .order =
        KR_ORDER({KR_BEFORE, &kr_pass_settle_sizes, "later passes meet fewer casts"},
                 {KR_AFTER, &kr_pass_widen_floats, "it takes away the casts that that leaves"}),
    .condition = "one has another type, and there is no --keep-io-types",
    .applies = is_needed,
    .run = retype_interface,
    .needs_cleanup = true,
};
