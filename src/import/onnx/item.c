/* Tensors, sequences and optionals as the values of names. */
#include "formulas/repeat.h"
#include "import/onnx/structure.h"
#include "import/weights.h"

static void require_kind(kr_builder *b, kr_item item, kr_item_kind kind, const char *what)
{
    static const char *const names[] = {
        [KR_ITEM_UNSET] = "unknown",
        [KR_ITEM_OMITTED] = "missing",
        [KR_ITEM_TENSOR] = "a tensor",
        [KR_ITEM_SEQUENCE] = "a sequence",
        [KR_ITEM_EMPTY_OPTIONAL] = "an empty optional",
    };
    if (item.kind != kind)
        kr_fail(b->ctx, KR_INVALID_MODEL, "%s must be %s, but is %s", what, names[kind],
                names[item.kind]);
}

kr_item kr_constant_item(kr_builder *b, const kr_proto_tensor *tensor,
                         const kr_import_options *options)
{
    if (!tensor->held)
        return kr_tensor_item(kr_constant_value(b, kr_proto_constant(b->ctx, tensor)));
    kr_value *held = kr_constant_value(b, tensor->held);
    if (kr_is_float(held->dtype))
        held = kr_widen_weights(b, held, options);
    return (kr_item){KR_ITEM_TENSOR, held, (int)tensor->element_type};
}

kr_value *kr_item_tensor(kr_builder *b, kr_item item, const char *what)
{
    require_kind(b, item, KR_ITEM_TENSOR, what);
    if (item.held_type)
        kr_fail(b->ctx, KR_UNSUPPORTED, "%s",
                kr_proto_type_refusal(b->arena, what, item.held_type));
    return item.tensor;
}

kr_value *kr_item_scalar(kr_builder *b, kr_item item, kr_dtypes dtypes, const char *what)
{
    kr_value *tensor = kr_item_tensor(b, item, what);
    if (!kr_dtype_in(tensor->dtype, dtypes) ||
        kr_dim_differ(b->dims, kr_shape_count(b->dims, tensor->shape), 1))
        kr_fail(b->ctx, KR_INVALID_MODEL, "%s must be one %s, not %s", what,
                dtypes == KR_ONLY(KR_BOOL) ? "bool" : "integer",
                kr_type_text(b->dims, tensor->dtype, tensor->shape));
    return kr_reshape(b, tensor, KR_SCALAR);
}

kr_values kr_item_elements(kr_builder *b, kr_item item, const char *what)
{
    require_kind(b, item, KR_ITEM_SEQUENCE, what);
    return (kr_values){item.length, item.elements->items};
}

kr_item kr_empty_sequence(kr_builder *b)
{
    return (kr_item){KR_ITEM_SEQUENCE, .elements = KR_NEW(b->arena, kr_value_list, 1)};
}

kr_item kr_sequence_append(kr_builder *b, kr_item sequence, kr_value *tensor)
{
    kr_values elements = kr_item_elements(b, sequence, "what is appended to");
    if (elements.count == KR_MAX_UNROLLED)
        kr_fail(b->ctx, KR_UNSUPPORTED, "a sequence would have more than %d elements",
                KR_MAX_UNROLLED);
    if (elements.count && elements.items[0]->dtype != tensor->dtype)
        kr_fail(b->ctx, KR_INVALID_MODEL, "a sequence cannot hold both %s and %s",
                kr_dtype_name(elements.items[0]->dtype), kr_dtype_name(tensor->dtype));
    if (sequence.elements->count > elements.count) {
        sequence = kr_empty_sequence(b);
        for (int i = 0; i < elements.count; i++)
            KR_PUSH(b->arena, *sequence.elements, elements.items[i]);
    }
    KR_PUSH(b->arena, *sequence.elements, tensor);
    sequence.length = sequence.elements->count;
    return sequence;
}
