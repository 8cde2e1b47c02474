#include "import/trace/plan.h"

#include <stdlib.h>

enum { MAX_PLANS = 4 }; /* of one function; each may hold a copy of its weights */

struct kr_call_plan {
    kr_context ctx;
    kr_call_plan *older;
    kr_module *module;   /* NULL if the call cannot be lowered on types alone */
    kr_program *program; /* from the second run on, so that a single run holds no weights */
    bool has_run;

    int count;
    kr_tensor *types;    /* of the arguments */
    kr_records borrowed; /* those whose elements the module reads; the plan holds them */
};

static kr_function *callee(const kr_record *call)
{
    return call->arguments.as.items[0].as.function;
}

/* The arguments, if all are tensors of known sizes; else a count of -1. */
static kr_argument sized_arguments(const kr_record *call)
{
    const kr_argument *given = &call->arguments.as.items[1];
    kr_argument list = given->kind == KR_ARGUMENT_TENSOR ? kr_list_of(1, given) : *given;
    bool fits =
        list.kind == KR_ARGUMENT_LIST && call->arguments.as.items[0].kind == KR_ARGUMENT_FUNCTION;
    for (int i = 0; i < list.count && fits; i++)
        fits = list.as.items[i].kind == KR_ARGUMENT_TENSOR &&
               kr_knows_its_sizes(list.as.items[i].as.tensor);
    return fits ? list : kr_list_of(-1, NULL);
}

static bool serves(const kr_call_plan *plan, kr_argument arguments)
{
    bool is_same = plan->count == arguments.count;
    for (int i = 0; i < plan->count && is_same; i++) {
        const kr_tensor *x = arguments.as.items[i].as.tensor;
        is_same =
            x->dtype == plan->types[i].dtype && kr_shape_equal(x->shape, plan->types[i].shape);
    }
    for (int i = 0; plan->module && i < plan->module->sources.count && is_same; i++)
        is_same = kr_mapping_is_current(plan->module->sources.items[i]);
    return is_same;
}

static void free_plans(kr_call_plan *plan)
{
    for (kr_call_plan *older; plan; plan = older) {
        older = plan->older;
        for (int i = 0; i < plan->borrowed.count; i++)
            kr_record_release(plan->borrowed.items[i]);
        kr_context_destroy(&plan->ctx);
        free(plan);
    }
}

static void release_function(void *function)
{
    free_plans(((kr_function *)function)->plans);
}

typedef struct task {
    kr_call_plan *plan;
    const kr_record *call;
} task;

/* Runs in the plan's context, and gives the caller's any error. */
static bool succeeds(kr_context *ctx, void (*body)(void *), task t)
{
    kr_context *own = &t.plan->ctx;
    own->cancellation = ctx->cancellation;
    bool succeeded = kr_try(own, body, &t);
    own->cancellation = NULL;
    if (!succeeded)
        ctx->error = own->error;
    return succeeded;
}

static void lower(void *argument)
{
    const task *t = argument;
    kr_call_plan *plan = t->plan;
    kr_arena *arena = &plan->ctx.arena;
    kr_argument given = sized_arguments(t->call), *items = KR_NEW(arena, kr_argument, given.count);
    plan->types = KR_NEW(arena, kr_tensor, given.count);
    plan->count = given.count;

    /* Stand-ins, since one tensor may be given twice, or be one that the function has captured. */
    kr_records borrowed = {0};
    kr_lowerer l = kr_lowerer_new(&plan->ctx);
    l.borrowed = &borrowed;
    for (int i = 0; i < given.count; i++) {
        const kr_tensor *x = given.as.items[i].as.tensor;
        plan->types[i] = (kr_tensor){NULL, x->dtype, x->shape};
        items[i] = kr_tensor_argument(&plan->types[i]);
        kr_give_value(&l, &plan->types[i], kr_parameter(&l.builder, x->dtype, x->shape));
    }
    kr_argument arguments[] = {t->call->arguments.as.items[0], kr_list_of(given.count, items)};
    l.builder.origin = kr_origin_new(l.builder.module, "call", "call");
    kr_return(&l.builder, kr_lower_op(&l, t->call->op, arguments));
    plan->module = l.builder.module;
    plan->borrowed = borrowed;
    for (int i = 0; i < borrowed.count; i++)
        borrowed.items[i]->holders++;
}

/* A few stored numbers may be sizes, which lowering on types alone leaves unknown. */
static bool loses_sizes(const kr_call_plan *plan, kr_argument arguments)
{
    bool is_static = true, has_sizes = false;
    kr_values results = kr_planned_results(plan);
    for (int i = 0; i < results.count; i++)
        is_static &= kr_shape_is_static(results.items[i]->shape) &&
                     (kr_is_float(results.items[i]->dtype) ||
                      kr_static_count(results.items[i]->shape) > KR_MAX_DIM_ELEMENTS);
    for (int i = 0; i < arguments.count; i++) {
        const kr_tensor *x = arguments.as.items[i].as.tensor;
        has_sizes |= x->elements && kr_static_count(x->shape) <= KR_MAX_DIM_ELEMENTS;
    }
    return has_sizes && !is_static;
}

/* A failure leaves memory behind in the plan's context, so the function starts afresh. */
static void drop_plans(kr_context *ctx, kr_function *function)
{
    free_plans(function->plans);
    function->plans = NULL;
    if (kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
}

static kr_call_plan *new_plan(kr_context *ctx, const kr_record *call)
{
    kr_function *function = callee(call);
    kr_call_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for a function's plan");
    kr_context_init(&plan->ctx);
    plan->older = function->plans;
    function->plans = plan;
    function->record->release = release_function;
    function->record->owner = function;
    if (!succeeds(ctx, lower, (task){plan, call}) && kr_is_fatal(&ctx->error))
        drop_plans(ctx, function);

    kr_call_plan *last = plan;
    for (int count = 1; count < MAX_PLANS && last->older; count++)
        last = last->older;
    free_plans(last->older);
    last->older = NULL;
    return plan;
}

kr_call_plan *kr_plan_call(kr_context *ctx, const kr_record *call)
{
    kr_argument arguments = kr_is_call(call) ? sized_arguments(call) : kr_list_of(-1, NULL);
    if (arguments.count < 0)
        return NULL;
    kr_call_plan *plan = callee(call)->plans;
    while (plan && !serves(plan, arguments))
        plan = plan->older;
    plan = plan ? plan : new_plan(ctx, call);
    return plan->module && !loses_sizes(plan, arguments) ? plan : NULL;
}

kr_values kr_planned_results(const kr_call_plan *plan)
{
    return kr_graph_results(plan->module->main);
}

static void run(void *argument)
{
    const task *t = argument;
    kr_call_plan *plan = t->plan;
    kr_arena arena = {&plan->ctx};
    const kr_constant **inputs = KR_NEW(&arena, const kr_constant *, plan->count);
    for (int i = 0; i < plan->count; i++) {
        const kr_tensor *x = sized_arguments(t->call).as.items[i].as.tensor;
        inputs[i] = kr_constant_view(&arena, x->dtype, x->shape, x->elements, NULL);
    }
    kr_tensors results = {0};
    for (int i = 0; i < t->call->result_count; i++)
        KR_PUSH(&arena, results, &t->call->results[i]);
    if (plan->has_run && !plan->program)
        plan->program = kr_program_new(plan->module);
    plan->ctx.keeps_slabs = plan->has_run;
    plan->has_run = true;
    kr_compute_into(&arena, results, plan->module, plan->program, inputs);
    kr_arena_clear(&arena);
}

bool kr_run_plan(kr_context *ctx, kr_record *call)
{
    kr_call_plan *plan = kr_plan_call(ctx, call);
    if (!plan || succeeds(ctx, run, (task){plan, call}))
        return plan != NULL;
    drop_plans(ctx, callee(call));
    return false;
}
