#include "import/trace/lower.h"

#include "eval/eval.h"
#include "ir/print.h"

kr_lowerer kr_lowerer_for(kr_builder b, const kr_import_options *options)
{
    static const kr_import_options defaults;
    return (kr_lowerer){b, options ? options : &defaults};
}

kr_lowerer kr_lowerer_new(kr_context *ctx)
{
    return kr_lowerer_for(kr_builder_for(kr_module_new(kr_dims_new(ctx), kr_fold_node)), NULL);
}

kr_lowerer kr_lowerer_within(const kr_lowerer *outer)
{
    return (kr_lowerer){outer->builder, outer->options, .feeds = outer->feeds,
                        .borrowed = outer->borrowed, .is_for_callback = outer->is_for_callback};
}

void kr_give_value(kr_lowerer *l, const kr_tensor *tensor, kr_value *value)
{
    if (!kr_pointer_map_get(&l->values, tensor))
        kr_pointer_map_set(l->builder.arena, &l->values, tensor, value);
}

kr_value *kr_value_of(kr_lowerer *l, const kr_tensor *tensor)
{
    kr_value *value = kr_pointer_map_get(&l->values, tensor);
    if (value)
        return value;
    kr_builder *b = &l->builder;
    const kr_constant *stored =
        kr_constant_view(b->arena, tensor->dtype, tensor->shape, tensor->elements, NULL);
    if (l->is_for_callback)
        stored = kr_constant_view(
            b->arena, tensor->dtype, tensor->shape,
            KR_COPY(b->arena, char, tensor->elements, kr_constant_size(stored)), NULL);
    if (l->borrowed)
        KR_PUSH(b->arena, *l->borrowed, tensor->record);
    if (l->feeds && kr_static_count(tensor->shape) > KR_MAX_DIM_ELEMENTS) {
        KR_PUSH(b->arena, *l->feeds, stored);
        value = kr_parameter(b, tensor->dtype, tensor->shape);
    } else {
        value = kr_constant_value(b, stored);
    }
    kr_give_value(l, tensor, value);
    return value;
}

static const kr_origin *origin_of(kr_lowerer *l, const kr_record *record)
{
    kr_arena *arena = l->builder.arena;
    kr_origin *origin = kr_origin_new(l->builder.module, kr_record_name(arena, record),
                                      record->op ? record->op->name : "operand");
    origin->traceback = kr_record_traceback(arena, record);
    kr_tensors operands = {0};
    kr_collect_tensors(arena, &operands, record->arguments);
    origin->operands = KR_NEW(arena, kr_value *, operands.count);
    origin->operand_count = operands.count;
    for (int i = 0; i < operands.count; i++)
        origin->operands[i] = kr_value_of(l, operands.items[i]);
    return origin;
}

static void run_lowering(void *argument)
{
    kr_op_call *call = argument;
    kr_builder *b = &call->lowerer->builder;
    KR_REQUIRE(b, call->op, "a callback's tensor is used outside that callback, or is evaluated");
    call->dtype = kr_check_signature(b->ctx, call->op, call->arguments);
    kr_value *result = call->op->lower(b, call);
    if (result)
        call->results = (kr_values){1, KR_COPY(b->arena, kr_value *, &result, 1)};
}

kr_values kr_lower_op(kr_lowerer *l, const kr_tensor_op *op, const kr_argument *arguments)
{
    kr_op_call call = {l, op, arguments};
    run_lowering(&call);
    return call.results;
}

kr_values kr_lower_record(kr_lowerer *l, const kr_record *record)
{
    kr_builder *b = &l->builder;
    if (l->is_for_callback)
        return kr_lower_op(l, record->op, record->arguments.as.items);
    kr_op_call call = {l, record->op, record->arguments.as.items};
    b->origin = origin_of(l, record);
    b->reason = NULL;
    if (!kr_try(b->ctx, run_lowering, &call)) {
        kr_blame(b->dims, &b->ctx->error, b->origin, b->reason);
        kr_rethrow(b->ctx);
    }
    return call.results;
}

static bool has_value(void *lowerer, const kr_tensor *tensor)
{
    const kr_lowerer *l = lowerer;
    return kr_pointer_map_get(&l->values, tensor) ||
           (tensor->elements && !(l->is_cut && tensor->record->op));
}

kr_values kr_lower(kr_lowerer *l, kr_argument tensors)
{
    kr_arena *arena = l->builder.arena;
    kr_records order = kr_records_behind(arena, tensors, has_value, l);
    for (int i = 0; i < order.count; i++) {
        kr_values results = kr_lower_record(l, order.items[i]);
        for (int j = 0; j < results.count; j++)
            kr_give_value(l, &order.items[i]->results[j], results.items[j]);
    }
    kr_values values = {tensors.count, KR_NEW(arena, kr_value *, tensors.count)};
    for (int i = 0; i < tensors.count; i++)
        values.items[i] = kr_value_of(l, tensors.as.items[i].as.tensor);
    return values;
}
