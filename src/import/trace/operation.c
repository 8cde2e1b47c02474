/* A node as a program's callback sees it. */
#include "import/trace/operation.h"

static void free_trace(void *resource)
{
    kr_trace_free(*(kr_trace **)resource);
}

kr_tensor *kr_offered_tensor(kr_offer *offer, kr_value *value)
{
    kr_context *ctx = offer->lowerer.builder.ctx;
    kr_record *record = kr_record_new(ctx, offer->trace, NULL);
    kr_record_types(ctx, record, KR_VALUES(value));
    const kr_constant *known = kr_constant_of(value);
    if (known && kr_static_count(known->shape) <= KR_MAX_DIM_ELEMENTS)
        kr_store_elements(ctx, record->results, known);
    kr_give_value(&offer->lowerer, record->results, value);
    return record->results;
}

kr_values kr_make_offer(kr_builder *b, kr_callback callback, kr_operation operation,
                        int output_count)
{
    kr_trace **trace = kr_heap_resource(b->ctx, sizeof(kr_trace *), free_trace);
    *trace = kr_trace_new();
    if (!*trace)
        kr_fail(b->ctx, KR_OUT_OF_MEMORY, "there is no memory for a trace");
    kr_offer offer = {kr_lowerer_for(*b, NULL), *trace, KR_NEW(b->arena, kr_argument, output_count),
                      output_count};
    offer.lowerer.is_for_callback = true;
    operation.offer = &offer;
    callback.call(callback.argument, *trace, &operation);
    if (offer.failed)
        kr_rethrow(b->ctx);
    kr_pass_on_error(b->ctx, *trace);

    kr_values results = {output_count, KR_NEW(b->arena, kr_value *, output_count)};
    for (int i = 0; i < output_count; i++)
        if (offer.outputs[i].kind == KR_ARGUMENT_TENSOR)
            results.items[i] = kr_lower(&offer.lowerer, kr_list_of(1, &offer.outputs[i])).items[0];
    kr_heap_free(b->ctx, (void *)trace);
    return results;
}

/* A question of the callback's. */
typedef struct query {
    kr_operation *node;
    int index;
    const char *text;
    kr_argument answer;
    kr_operation *producer;
} query;

static query ask(void (*answer)(void *), query q)
{
    kr_offer *offer = q.node->offer;
    offer->failed = offer->failed || !kr_try(offer->lowerer.builder.ctx, answer, &q);
    return q;
}

const char *kr_operation_type(const kr_operation *node)
{
    return node->type;
}

const char *kr_operation_name(const kr_operation *node)
{
    return node->origin ? node->origin->name : "";
}

int kr_operation_input_count(const kr_operation *node)
{
    return node->input_count;
}

static kr_value *input_of(kr_operation *node, int index)
{
    return index >= 0 && index < node->input_count ? node->input(node, index) : NULL;
}

static void find_input(void *argument)
{
    query *q = argument;
    kr_value *value = input_of(q->node, q->index);
    q->answer = kr_tensor_argument(value ? kr_offered_tensor(q->node->offer, value) : NULL);
}

kr_tensor *kr_operation_input(kr_operation *node, int index)
{
    return ask(find_input, (query){node, index, .answer = kr_tensor_argument(NULL)})
        .answer.as.tensor;
}

static void find_producer(void *argument)
{
    query *q = argument;
    const kr_value *value = q->node->core ? input_of(q->node, q->index) : NULL;
    if (!value)
        return;
    kr_operation producer = kr_core_operation(value->node);
    producer.offer = q->node->offer;
    producer.is_producer = true;
    q->producer = KR_COPY(producer.offer->lowerer.builder.arena, kr_operation, &producer, 1);
}

kr_operation *kr_operation_producer(kr_operation *node, int index)
{
    return ask(find_producer, (query){node, index}).producer;
}

static void find_attribute(void *argument)
{
    query *q = argument;
    q->answer = q->node->attribute(q->node, q->text);
}

kr_argument kr_operation_attribute(kr_operation *node, const char *name)
{
    return ask(find_attribute, (query){node, .text = name}).answer;
}

/* The trace holds the tensor, which may come from another. */
static void set_output(void *argument)
{
    query *q = argument;
    kr_offer *offer = q->node->offer;
    kr_builder *b = &offer->lowerer.builder;
    if (q->node->is_producer || q->index < 0 || q->index >= offer->output_count)
        kr_fail(b->ctx, KR_BAD_USAGE, "the callback sets an output that is not its node's");
    if (kr_trace_status(offer->trace) != KR_OK)
        return;
    kr_record_arguments(b->ctx, kr_record_new(b->ctx, offer->trace, NULL), q->answer);
    offer->outputs[q->index] = q->answer;
}

void kr_operation_set_output(kr_operation *node, int index, kr_tensor *tensor)
{
    ask(set_output, (query){node, index, .answer = kr_tensor_argument(tensor)});
}

static void refuse(void *argument)
{
    const query *q = argument;
    kr_fail(q->node->offer->lowerer.builder.ctx, KR_UNSUPPORTED, "%s", q->text);
}

void kr_operation_refuse(kr_operation *node, const char *reason)
{
    ask(refuse, (query){node, .text = reason});
}
