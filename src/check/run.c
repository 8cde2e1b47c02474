/* Running a module behind the source's interface. */
#include "check/compare.h"
#include "ir/build.h"
#include "ir/encoding.h"

enum { MAX_TRIPS = 200000 };

typedef struct run {
    kr_arena *arena;
    kr_module *module;
    const kr_constant *const *inputs;
    kr_observer observer;
    int trips;
    const kr_constant **outputs;
} run;

static kr_coded coded_as(kr_arena *arena, const kr_constant *c, kr_encoding encoding)
{
    float *numbers = KR_COPY(arena, float, ((float[]){encoding.scale, (float)encoding.zero}), 2);
    kr_shape unit = kr_shape_filled(c->shape.rank, 1);
    return (kr_coded){c, kr_codes_of(encoding.dtype),
                      kr_constant_view(arena, KR_F32, unit, &numbers[0], NULL),
                      kr_constant_view(arena, KR_F32, unit, &numbers[1], NULL)};
}

static const kr_constant *fitted_input(const run *r, int index)
{
    const kr_constant *x = r->inputs[index];
    const kr_encoding *encodings = r->module->input_encodings;
    kr_dtype wanted = r->module->main->parameters.items[index]->dtype;
    if (encodings && encodings[index].scale)
        x = kr_constant_encode(r->arena, kr_constant_cast(r->arena, x, KR_F32),
                               encodings[index].dtype, coded_as(r->arena, x, encodings[index]));
    return kr_constant_cast(r->arena, x, wanted);
}

static bool starts_trip(const kr_value *value)
{
    const kr_graph *graph = value->node->graph;
    return graph->owner && graph->owner->op == KR_OP_WHILE &&
           graph == graph->owner->regions[KR_CONDITION] && graph->parameters.count &&
           graph->parameters.items[0] == value;
}

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    run *r = argument;
    if (starts_trip(value) && ++r->trips > MAX_TRIPS)
        kr_fail(r->arena->ctx, KR_UNSUPPORTED, "a loop has not ended after %d trips", MAX_TRIPS);
    return r->observer.see(r->observer.argument, value, shape, elements);
}

static void evaluate(void *argument)
{
    run *r = argument;
    const kr_graph *graph = r->module->main;
    const kr_constant **inputs = KR_NEW(r->arena, const kr_constant *, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++)
        inputs[i] = fitted_input(r, i);
    r->outputs = kr_run_once(r->arena, r->module, inputs, &(kr_observer){see, r});
    const kr_encoding *encodings = r->module->output_encodings;
    for (int i = 0; encodings && i < graph->result->input_count; i++)
        if (encodings[i].scale)
            r->outputs[i] = kr_constant_dense(
                r->arena,
                kr_constant_decode(r->arena, coded_as(r->arena, r->outputs[i], encodings[i])));
}

const kr_constant **kr_try_as_source(kr_arena *arena, kr_module *module,
                                     const kr_constant *const *inputs, kr_observer observer)
{
    run r = {arena, module, inputs, observer};
    if (kr_try(arena->ctx, evaluate, &r))
        return r.outputs;
    if (kr_is_fatal(&arena->ctx->error))
        kr_rethrow(arena->ctx);
    return NULL;
}
