/* Computing a tensor's elements, which it then keeps in place of its operands. */
#include "import/trace/plan.h"

static bool is_stored(void *unused, const kr_tensor *tensor)
{
    (void)unused;
    return tensor->elements != NULL;
}

/* The records that must be computed for this one, which comes last. */
static kr_records work_for(kr_arena *arena, kr_record *record)
{
    kr_records work = kr_records_behind(arena, record->arguments, is_stored, NULL);
    KR_PUSH(arena, work, record);
    return work;
}

typedef struct delivery {
    kr_context *ctx;
    kr_tensors tensors;
} delivery;

static void *place(void *argument, int output, int64_t size)
{
    const delivery *d = argument;
    return kr_record_reserve(d->ctx, d->tensors.items[output]->record, (size_t)size);
}

void kr_compute_into(kr_arena *arena, kr_tensors tensors, kr_module *module,
                     const kr_program *program, const kr_constant *const *inputs)
{
    kr_observer observer = {.argument = &(delivery){arena->ctx, tensors}, .place = place};
    const kr_constant **outputs = program ? kr_program_run(arena, program, inputs, &observer)
                                          : kr_run_once(arena, module, inputs, &observer);
    for (int i = 0; i < tensors.count; i++)
        if (!tensors.items[i]->elements)
            *tensors.items[i] = (kr_tensor){tensors.items[i]->record, outputs[i]->dtype,
                                            outputs[i]->shape, outputs[i]->bytes};
}

/* The last record, and what new work reads of work that is being done again. So a loop over the
 * rows of a lazy tensor computes it only twice. */
static kr_records worth_keeping(kr_arena *arena, kr_records work)
{
    kr_table is_read_anew = {0};
    for (int i = 0; i < work.count; i++) {
        kr_tensors operands = {0};
        if (!work.items[i]->was_computed)
            kr_collect_tensors(arena, &operands, work.items[i]->arguments);
        for (int j = 0; j < operands.count; j++)
            kr_pointer_map_set(arena, &is_read_anew, operands.items[j]->record, arena);
    }
    kr_records kept = {0};
    for (int i = 0; i < work.count; i++) {
        kr_record *r = work.items[i];
        bool recurs = r->was_computed && kr_pointer_map_get(&is_read_anew, r);
        if (i + 1 == work.count || (recurs && r->holders > 1))
            KR_PUSH(arena, kept, r);
        r->was_computed = true;
    }
    return kept;
}

static void lower_and_run(kr_context *ctx, kr_records kept)
{
    kr_arena *arena = &ctx->arena;
    kr_tensors wanted = {0};
    KR_LIST(kr_argument) list = {0};
    for (int i = 0; i < kept.count; i++)
        for (kr_tensor *result = kept.items[i]->results; result; result = kr_tensor_next(result))
            if (!result->elements) {
                KR_PUSH(arena, wanted, result);
                KR_PUSH(arena, list, kr_tensor_argument(result));
            }

    kr_constants feeds = {0};
    kr_lowerer l = kr_lowerer_new(ctx);
    l.feeds = &feeds;
    kr_return(&l.builder, kr_lower(&l, kr_list_of(list.count, list.items)));
    kr_compute_into(arena, wanted, l.builder.module, NULL, feeds.items);
}

static void compute(kr_context *ctx, kr_record *record)
{
    kr_records kept = {.items = &record, .count = 1};
    if (!kr_run_plan(ctx, record)) {
        kept = worth_keeping(&ctx->arena, work_for(&ctx->arena, record));
        lower_and_run(ctx, kept);
    }
    kr_forget_arguments(kept);
}

/* A call is computed by itself, after its arguments. So their sizes are checked, it can follow its
 * function's plan, and a model runs once however many things are made from its outputs. */
static void compute_call(kr_context *ctx, kr_record *call)
{
    kr_tensors arguments = {0};
    kr_collect_tensors(&ctx->arena, &arguments, call->arguments);
    for (int i = 0; i < arguments.count; i++)
        if (!arguments.items[i]->elements)
            compute(ctx, arguments.items[i]->record);
    compute(ctx, call);
}

static void *evaluate(kr_context *ctx, void *argument)
{
    kr_tensor *tensor = argument;
    if (!tensor)
        kr_fail(ctx, KR_BAD_USAGE, "the tensor is NULL");
    kr_records work = tensor->elements ? (kr_records){0} : work_for(&ctx->arena, tensor->record);
    for (int i = 0; i < work.count; i++)
        if (kr_is_call(work.items[i]))
            compute_call(ctx, work.items[i]);
    if (!tensor->elements)
        compute(ctx, tensor->record);
    else if (tensor->record->result_count == 1) /* it may have been worked out with its type */
        kr_forget_arguments((kr_records){.items = &(kr_record *){tensor->record}, .count = 1});
    return (void *)tensor->elements;
}

const void *kr_tensor_elements(kr_trace *trace, kr_tensor *tensor)
{
    return kr_trace_run(trace, evaluate, tensor);
}
