/* Choosing between unrolling a loop and keeping it, and the unrolling. */
#include "import/onnx/ops/iteration.h"

#include "formulas/repeat.h"
#include "formulas/shapes.h"

/* Unrolling lets shapes and constants fold through a loop, but multiplies its code. */
enum { SHORT_LOOP = 16 };

typedef struct unrolling {
    kr_builder builder;
    const kr_iteration *iteration;
    int trip_limit;
    kr_items results;
} unrolling;

static bool takes_trip(unrolling *u, int index, const kr_value *again)
{
    kr_builder *b = &u->builder;
    kr_dim most = u->iteration->most_trips;
    double truth = 1;
    bool known = kr_splat_of(b, again, &truth);
    if (kr_dim_at_most(b->dims, most, index) || (known && truth == 0))
        return false;
    if (!known || !kr_dim_at_most(b->dims, index + 1, most))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it carries a sequence or an optional, so its number of trips must be known at "
                "conversion\nif that depends on a dynamic size, fix it with --dim or --shape");
    if (index == u->trip_limit)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has to be unrolled, but takes more than %d trips",
                u->trip_limit);
    return true;
}

typedef struct sample {
    kr_builder builder;
    const kr_iteration *iteration;
    kr_trip trip;
} sample;

static void build_sample(void *argument)
{
    sample *s = argument;
    kr_value *index = kr_scalar(&s->builder, KR_I32, 0);
    s->trip = s->iteration->trip(&s->builder, s->iteration->argument, index, s->iteration->state);
}

/* With no trips, only a trial can tell the type of a yield. */
static kr_value *stack_of_none(kr_builder *b, const kr_iteration *iteration, int index)
{
    kr_checkpoint start = kr_onnx_checkpoint(iteration->node);
    kr_node *trial = kr_onnx_begin_trial(b);
    sample s = {kr_region(b, trial, KR_THEN), iteration};
    if (kr_onnx_attempt(iteration->node, build_sample, &s) != KR_OK)
        kr_onnx_give_up(iteration->node, KR_UNSUPPORTED);
    kr_onnx_roll_back(iteration->node, start);
    return kr_empty_stack(b, trial, kr_item_tensor(b, s.trip.yields[index], "a scan output"));
}

static void unroll(void *argument)
{
    unrolling *u = argument;
    kr_builder *b = &u->builder;
    const kr_iteration *iteration = u->iteration;
    int carried = iteration->state.count;
    kr_value_list *yields = KR_NEW(b->arena, kr_value_list, iteration->yield_count);
    kr_trip trip = {iteration->enters, iteration->state.items};
    for (int index = 0; takes_trip(u, index, trip.again); index++) {
        trip = iteration->trip(b, iteration->argument, kr_scalar(b, KR_I32, index),
                               (kr_items){carried, trip.state});
        for (int i = 0; i < iteration->yield_count; i++)
            KR_PUSH(b->arena, yields[i], kr_item_tensor(b, trip.yields[i], "a scan output"));
    }

    u->results = kr_items_new(b, carried + iteration->yield_count);
    for (int i = 0; i < carried; i++)
        u->results.items[i] = trip.state[i];
    for (int i = 0; i < iteration->yield_count; i++) {
        kr_values parts = {yields[i].count, yields[i].items};
        if (kr_wants_yield(iteration, i))
            u->results.items[carried + i] = kr_tensor_item(
                parts.count ? kr_stack(b, parts, 0) : stack_of_none(b, iteration, i));
    }
}

static kr_items unrolled(kr_builder *b, const kr_iteration *iteration)
{
    unrolling u = {*b, iteration, KR_MAX_UNROLLED};
    unroll(&u);
    return u.results;
}

bool kr_unrolls_within(kr_builder *b, const kr_iteration *iteration, int trip_limit)
{
    kr_checkpoint start = kr_onnx_checkpoint(iteration->node);
    unrolling u = {kr_region(b, kr_onnx_begin_trial(b), KR_THEN), iteration, trip_limit};
    kr_status status = kr_onnx_attempt(iteration->node, unroll, &u);
    kr_onnx_roll_back(iteration->node, start);
    return status == KR_OK;
}

typedef struct rolling {
    kr_builder *builder;
    const kr_iteration *iteration;
    kr_items results;
} rolling;

static void roll(void *argument)
{
    rolling *r = argument;
    r->results = kr_iterate_at_run_time(r->builder, r->iteration);
}

kr_items kr_iterate(kr_builder *b, const kr_iteration *iteration)
{
    bool only_tensors = true;
    for (int i = 0; i < iteration->state.count; i++)
        only_tensors &= iteration->state.items[i].kind == KR_ITEM_TENSOR &&
                        !iteration->state.items[i].held_type;
    if (!only_tensors || kr_unrolls_within(b, iteration, SHORT_LOOP))
        return unrolled(b, iteration);

    kr_checkpoint start = kr_onnx_checkpoint(iteration->node);
    rolling r = {b, iteration};
    if (kr_onnx_attempt(iteration->node, roll, &r) == KR_OK)
        return r.results;

    /* The body may need its index to be constant, or change the rank of its state. Otherwise it is
     * at fault, but the loop is not invalid for that: it might take no trips. */
    if (!kr_unrolls_within(b, iteration, KR_MAX_UNROLLED))
        kr_onnx_give_up(iteration->node, KR_UNSUPPORTED);
    kr_onnx_roll_back(iteration->node, start);
    return unrolled(b, iteration);
}
