/* Making tensors, by an op or from elements. */
#include <string.h>

#include "import/trace/plan.h"

typedef struct application {
    kr_trace *trace;
    const char *op;
    kr_argument arguments;
    const kr_location *location;
} application;

/* A parameter of the tensor's type, in which each unknown size is a symbol of its own. */
static kr_value *stand_in(kr_builder *b, const kr_tensor *tensor)
{
    kr_shape shape = tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == KR_UNKNOWN_SIZE)
            shape.dims[axis] = kr_new_size(b, KR_MAX_SIZE);
    return kr_parameter(b, tensor->dtype, shape);
}

static kr_values try_on_stand_ins(kr_context *ctx, const kr_record *record)
{
    kr_lowerer l = kr_lowerer_new(ctx);
    l.feeds = &(kr_constants){0};
    l.declares_inputs = true;
    kr_tensors operands = {0};
    kr_collect_tensors(&ctx->arena, &operands, record->arguments);
    for (int i = 0; i < operands.count; i++)
        if (!operands.items[i]->elements)
            kr_give_value(&l, operands.items[i], stand_in(&l.builder, operands.items[i]));
    return kr_lower_record(&l, record);
}

/* An op has no type rule but its lowering. A few integers that it works out on the way are kept:
 * they may be the sizes of later results. */
static void infer_types(kr_context *ctx, kr_record *record)
{
    const kr_call_plan *plan = kr_plan_call(ctx, record);
    kr_values results = plan ? kr_planned_results(plan) : try_on_stand_ins(ctx, record);
    kr_record_types(ctx, record, results);
    for (int i = 0; i < results.count; i++) {
        const kr_constant *known = kr_constant_of(results.items[i]);
        if (known && !kr_is_float(known->dtype) &&
            kr_static_count(known->shape) <= KR_MAX_DIM_ELEMENTS)
            kr_store_elements(ctx, &record->results[i], known);
    }
}

static void *apply(kr_context *ctx, void *argument)
{
    const application *a = argument;
    kr_record *record = kr_record_new(ctx, a->trace, a->location);
    record->op = kr_find_tensor_op(ctx, a->op ? a->op : "");
    int count = kr_parameter_count(record->op);
    if (a->arguments.count < 0 || a->arguments.count > count)
        kr_fail(ctx, KR_BAD_USAGE, "%s takes at most %d arguments, not %d%s", a->op, count,
                a->arguments.count, kr_record_traceback(&ctx->arena, record));
    kr_argument *all = KR_NEW(&ctx->arena, kr_argument, count);
    for (int i = 0; i < a->arguments.count; i++)
        all[i] = a->arguments.as.items[i];
    kr_record_arguments(ctx, record, kr_list_of(count, all));
    infer_types(ctx, record);
    return record->results;
}

kr_tensor *kr_apply(kr_trace *trace, const char *op, int count, const kr_argument *arguments,
                    const kr_location *location)
{
    return kr_trace_run(trace, apply,
                        &(application){trace, op, kr_list_of(count, arguments), location});
}

kr_tensor *kr_tensor_next(kr_tensor *tensor)
{
    bool is_last = !tensor || tensor + 1 == tensor->record->results + tensor->record->result_count;
    return is_last ? NULL : tensor + 1;
}

typedef struct storage {
    kr_trace *trace;
    const char *dtype;
    int rank;
    const int64_t *sizes;
    const void *elements;
    bool is_borrowed;
    const kr_location *location;
} storage;

static void *store(kr_context *ctx, void *argument)
{
    const storage *s = argument;
    kr_value type = {kr_dtype_named(ctx, s->dtype ? s->dtype : "")};
    for (int axis = 0; axis < s->rank; axis++) {
        if (s->sizes[axis] < 0)
            kr_fail(ctx, KR_BAD_USAGE, "a tensor's sizes must not be negative");
        type.shape = kr_shape_insert(ctx, type.shape, axis, s->sizes[axis]);
    }
    kr_shape_check(&(kr_dims){ctx}, type.shape);
    bool is_empty = kr_shape_is_empty(type.shape);
    if (s->rank < 0 || (!s->elements && !is_empty))
        kr_fail(ctx, KR_BAD_USAGE, "a tensor needs a rank of 0 or more, and its elements");

    kr_record *record = kr_record_new(ctx, s->trace, s->location);
    kr_record_types(ctx, record, KR_VALUES(&type));
    if (is_empty || s->is_borrowed)
        record->results->elements = is_empty ? record : s->elements;
    else
        kr_store_elements(ctx, record->results,
                          kr_constant_view(&ctx->arena, type.dtype, type.shape, s->elements, NULL));
    return record->results;
}

kr_tensor *kr_tensor_new(kr_trace *trace, const char *dtype, int rank, const int64_t *sizes,
                         const void *elements, void (*release)(void *owner), void *owner,
                         const kr_location *location)
{
    storage s = {trace, dtype, rank, sizes, elements, release != NULL, location};
    kr_tensor *tensor = kr_trace_run(trace, store, &s);
    if (tensor) {
        tensor->record->release = release;
        tensor->record->owner = owner;
    } else if (release) {
        release(owner);
    }
    return tensor;
}

const char *kr_tensor_dtype(const kr_tensor *tensor)
{
    return tensor ? kr_dtype_name(tensor->dtype) : "";
}

int kr_tensor_rank(const kr_tensor *tensor)
{
    return tensor ? tensor->shape.rank : 0;
}

int64_t kr_tensor_size(const kr_tensor *tensor, int axis)
{
    int rank = kr_tensor_rank(tensor);
    if (axis < -rank || axis >= rank)
        return KR_UNKNOWN_SIZE;
    return tensor->shape.dims[axis < 0 ? axis + rank : axis];
}
