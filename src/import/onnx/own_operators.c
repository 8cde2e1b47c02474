/* The operators that a program's callbacks import. */
#include "import/onnx.h"
#include "import/onnx/structure.h"
#include "import/trace/operation.h"

/* The base comes first, so that a pointer to it leads to the callback. */
typedef struct own_operator {
    kr_onnx_op op;
    kr_callback callback;
} own_operator;

static kr_value *input_of(const kr_operation *operation, int index)
{
    return kr_onnx_optional_input(operation->source, index);
}

static kr_argument attribute_of(const kr_operation *operation, const char *name)
{
    kr_offer *offer = operation->offer;
    kr_onnx_node *node = operation->source;
    kr_builder *b = &offer->lowerer.builder;
    const kr_proto_attribute *a = kr_onnx_any_attribute(node, name);
    if (!a)
        return KR_NONE;
    KR_LIST(kr_argument) items = {0};
    switch (a->kind) {
    case KR_ATTRIBUTE_FLOAT: return kr_as_real_(a->real);
    case KR_ATTRIBUTE_INT: return kr_as_integer_(a->integer);
    case KR_ATTRIBUTE_STRING: return kr_word_argument(kr_onnx_string(node, name, ""));
    case KR_ATTRIBUTE_TENSOR: return kr_constant_argument(offer, kr_onnx_tensor(node, name));
    case KR_ATTRIBUTE_FLOATS:
        for (int i = 0; i < a->reals.count; i++)
            KR_PUSH(b->arena, items, kr_as_real_(a->reals.items[i]));
        break;
    case KR_ATTRIBUTE_INTS:
        for (int i = 0; i < a->integers.count; i++)
            KR_PUSH(b->arena, items, kr_as_integer_(a->integers.items[i]));
        break;
    case KR_ATTRIBUTE_STRINGS:
        for (int i = 0; i < a->strings.count; i++)
            KR_PUSH(b->arena, items, kr_word_argument(a->strings.items[i]));
        break;
    default:
        kr_fail(b->ctx, KR_UNSUPPORTED, "the attribute \"%s\" is of a kind that no callback reads",
                kr_printable(b->arena, name));
    }
    return kr_list_of(items.count, items.items);
}

static void import_by_callback(kr_builder *b, kr_onnx_node *node)
{
    const own_operator *own = (const own_operator *)kr_onnx_operator(node);
    kr_operation operation = {own->op.name, b->origin,    kr_onnx_input_count(node),
                              input_of,     attribute_of, node};
    kr_values results = kr_make_offer(b, own->callback, operation, kr_onnx_output_count(node));
    for (int i = 0; i < results.count; i++)
        kr_onnx_set_output(node, i, results.items[i]);
}

const kr_onnx_op *kr_operator_from(kr_arena *arena, const char *name, kr_callback callback)
{
    own_operator own = {{kr_format(arena, "%s", name), import_by_callback}, callback};
    return &KR_COPY(arena, own_operator, &own, 1)->op;
}
