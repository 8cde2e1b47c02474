/* How far each tensor reaches on the samples, and how much of that its readers need. */
#include "ir/schedule.h"
#include "passes/half/half.h"
#include "passes/quantize/trial.h"
#include "passes/quantize/weights.h"

enum { SEARCH_BUDGET = 64 }; /* uses looked at */

/* ---- Running ---- */

typedef struct watch {
    int count;
    kr_bounds *extremes;
} watch;

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    kr_bounds *extremes = &((watch *)argument)->extremes[value->id];
    if (value->dtype == KR_F32)
        *extremes = kr_hull(*extremes, kr_finite_extremes(elements, kr_static_count(shape)));
    return NULL;
}

static void *run_sample(void *argument, kr_run run)
{
    watch own = {((const watch *)argument)->count};
    own.extremes = KR_NEW(run.arena, kr_bounds, own.count);
    kr_program_run(run.arena, run.program, run.inputs, &(kr_observer){see, &own});
    return own.extremes;
}

static void merge(void *argument, void *result, int index)
{
    (void)index;
    const watch *all = argument;
    for (int id = 0; id < all->count; id++)
        all->extremes[id] = kr_hull(all->extremes[id], ((const kr_bounds *)result)[id]);
}

const kr_bounds *kr_sampled_extremes(kr_arena *arena, const kr_compilation *c)
{
    watch all = {c->module->value_count, KR_NEW(arena, kr_bounds, c->module->value_count)};
    kr_sample_list samples = {0};
    for (int i = 0; i < kr_sample_count(c->samples); i++)
        KR_PUSH(arena, samples, i);
    kr_run_trial(c, (kr_trial){"looking for overflows", samples, run_sample, merge, &all});
    kr_nodes order = kr_schedule_module(arena, c->module);
    for (int i = 0; i < order.count; i++)
        if (order.items[i]->op == KR_OP_CONSTANT) {
            double peak = kr_constant_peak(arena->ctx, order.items[i]->outputs);
            all.extremes[order.items[i]->outputs->id] = (kr_bounds){-peak, peak};
        }
    return all.extremes;
}

/* ---- Reading ---- */

/* Whether the infinity of this sign will do for any number that overflows to it. */
static bool takes_infinity(const kr_use *use, double sign, int *budget)
{
    const kr_node *user = use->user;
    switch (user->op) {
    case KR_OP_SIGMOID:
    case KR_OP_TANH:
    case KR_OP_ERF:
    case KR_OP_SIGN: return true;
    case KR_OP_EXP: return sign < 0;
    case KR_OP_CLAMP:
        if (fabs(sign < 0 ? user->attrs.bounds.low : user->attrs.bounds.high) <= KR_HALF_MAX)
            return true;
        break;
    case KR_OP_ADD: break;
    default:
        if (kr_is_mere_bound(use) && kr_constant_of(user->inputs[kr_use_index(use)]))
            return true;
        if (!kr_op_is(user->op, KR_MOVES_DATA))
            return kr_ops[user->op].family == kr_ops[KR_OP_LESS].family &&
                   kr_constant_of(user->inputs[1 - kr_use_index(use)]);
    }
    KR_FOR_USES (next, user->outputs)
        if (--*budget < 0 || !takes_infinity(next, sign, budget))
            return false;
    return true;
}

double kr_peak_for(const kr_bounds *extremes, const kr_use *use)
{
    kr_bounds own = extremes[use->user->inputs[kr_use_index(use)]->id];
    double peak = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        double reach = sign < 0 ? -own.low : own.high;
        /* Only a mask is so far out that no sum can bring it back. */
        bool may_cancel = use->user->op == KR_OP_ADD && reach < 2 * KR_HALF_MAX;
        if (reach <= KR_SAFE_PEAK || may_cancel ||
            !takes_infinity(use, sign, &(int){SEARCH_BUDGET}))
            peak = fmax(peak, reach);
    }
    return peak;
}

double kr_needed_peak(const kr_bounds *extremes, const kr_value *value)
{
    double peak = 0;
    KR_FOR_USES (use, value)
        peak = fmax(peak, kr_peak_for(extremes, use));
    return peak;
}
