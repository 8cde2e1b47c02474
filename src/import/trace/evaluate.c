/* Computing a tensor's elements, which it then keeps in place of its operands. */
#include "eval/eval.h"
#include "import/trace/lower.h"

static bool is_stored(void *unused, const kr_tensor *tensor)
{
    (void)unused;
    return tensor->elements != NULL;
}

static kr_records work_for(kr_arena *arena, kr_tensor *tensor)
{
    return kr_records_behind(arena, kr_tensor_argument(tensor), is_stored, NULL);
}

/* Keeps all the results of the tensor's op, and of each call on the way that has another user. So a
 * model runs once, however many things are made from its outputs. */
static void compute(kr_context *ctx, kr_tensor *tensor)
{
    kr_arena *arena = &ctx->arena;
    kr_records work = work_for(arena, tensor), kept = {0};
    for (int i = 0; i + 1 < work.count; i++)
        if (kr_is_call(work.items[i]) && work.items[i]->holders > 1)
            KR_PUSH(arena, kept, work.items[i]);
    KR_PUSH(arena, kept, tensor->record);

    KR_LIST(kr_argument) wanted = {0};
    for (int i = 0; i < kept.count; i++)
        for (kr_tensor *result = kept.items[i]->results; result; result = kr_tensor_next(result))
            if (!result->elements)
                KR_PUSH(arena, wanted, kr_tensor_argument(result));

    kr_constants feeds = {0};
    kr_lowerer l = kr_lowerer_new(ctx);
    l.feeds = &feeds;
    kr_return(&l.builder, kr_lower(&l, kr_list_of(wanted.count, wanted.items)));
    const kr_constant **computed = kr_evaluate(arena, l.builder.module, feeds.items);
    for (int i = 0; i < wanted.count; i++)
        kr_store_elements(ctx, wanted.items[i].as.tensor, computed[i]);
    kr_forget_arguments(kept);
}

/* The first argument of a call with a size that only running tells, or NULL. */
static kr_tensor *unchecked_argument(kr_arena *arena, kr_tensor *tensor)
{
    kr_records work = work_for(arena, tensor);
    kr_tensors arguments = {0};
    for (int i = 0; i < work.count; i++)
        if (kr_is_call(work.items[i]))
            kr_collect_tensors(arena, &arguments, work.items[i]->arguments);
    for (int i = 0; i < arguments.count; i++)
        for (int axis = 0; axis < arguments.items[i]->shape.rank; axis++)
            if (arguments.items[i]->shape.dims[axis] == KR_UNKNOWN_SIZE)
                return arguments.items[i];
    return NULL;
}

static void *evaluate(kr_context *ctx, void *argument)
{
    kr_tensor *tensor = argument;
    if (!tensor)
        kr_fail(ctx, KR_BAD_USAGE, "the tensor is NULL");
    for (kr_tensor *unchecked; (unchecked = unchecked_argument(&ctx->arena, tensor));)
        compute(ctx, unchecked);
    if (!tensor->elements)
        compute(ctx, tensor);
    else if (tensor->record->result_count == 1) /* it was worked out along with its type */
        kr_forget_arguments((kr_records){.items = &(kr_record *){tensor->record}, .count = 1});
    return (void *)tensor->elements;
}

const void *kr_tensor_elements(kr_trace *trace, kr_tensor *tensor)
{
    return kr_trace_run(trace, evaluate, tensor);
}
