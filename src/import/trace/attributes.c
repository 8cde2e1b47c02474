/* The attributes of ONNX and core nodes, as arguments that a callback can read or pass on. */
#include <string.h>

#include "import/onnx/proto.h"
#include "import/trace/operation.h"

static kr_argument integer(int64_t value)
{
    return (kr_argument){KR_ARGUMENT_INTEGER, .as.integer = value};
}

static kr_argument real(double value)
{
    return (kr_argument){KR_ARGUMENT_REAL, .as.real = value};
}

static kr_argument constant(kr_offer *offer, const kr_constant *c)
{
    return kr_tensor_argument(
        kr_offered_tensor(offer, kr_constant_value(&offer->lowerer.builder, c)));
}

kr_argument kr_onnx_attribute_argument(kr_offer *offer, kr_onnx_node *node, const char *name)
{
    kr_builder *b = &offer->lowerer.builder;
    const kr_proto_attribute *a = kr_onnx_any_attribute(node, name);
    if (!a)
        return KR_NONE;
    KR_LIST(kr_argument) items = {0};
    switch (a->kind) {
    case KR_ATTRIBUTE_FLOAT: return real(a->real);
    case KR_ATTRIBUTE_INT: return integer(a->integer);
    case KR_ATTRIBUTE_STRING: return kr_word_argument(kr_onnx_string(node, name, ""));
    case KR_ATTRIBUTE_TENSOR: return constant(offer, kr_onnx_tensor(node, name));
    case KR_ATTRIBUTE_FLOATS:
        for (int i = 0; i < a->reals.count; i++)
            KR_PUSH(b->arena, items, real(a->reals.items[i]));
        break;
    case KR_ATTRIBUTE_INTS:
        for (int i = 0; i < a->integers.count; i++)
            KR_PUSH(b->arena, items, integer(a->integers.items[i]));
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

static kr_argument size(kr_offer *offer, kr_dim dim)
{
    if (kr_is_static(dim))
        return integer(dim);
    return kr_tensor_argument(
        kr_offered_tensor(offer, kr_dim_scalar(&offer->lowerer.builder, KR_I32, dim)));
}

static kr_argument list_field(kr_offer *offer, kr_field_kind kind, const void *field, int rank)
{
    kr_arena *arena = offer->lowerer.builder.arena;
    KR_LIST(kr_argument) items = {0};
    for (int i = 0; i < (kind == KR_FIELD_SPATIAL ? rank - 2 : rank); i++) {
        if (kind == KR_FIELD_AXES && !kr_has_axis(*(const kr_axes *)field, i))
            continue;
        KR_PUSH(arena, items,
                kind == KR_FIELD_AXES      ? integer(i)
                : kind == KR_FIELD_PERM    ? integer(((const kr_perm *)field)->axes[i])
                : kind == KR_FIELD_SHAPE   ? size(offer, ((const kr_shape *)field)->dims[i])
                : kind == KR_FIELD_SPATIAL ? size(offer, ((const kr_dim *)field)[i])
                                           : real(((const float *)field)[i]));
    }
    return kr_list_of(items.count, items.items);
}

kr_argument kr_core_attribute_argument(kr_offer *offer, const kr_node *node, const char *name)
{
    const kr_field *f = kr_ops[node->op].family->fields;
    while (f && f->name && strcmp(f->name, name) != 0)
        f++;
    if (!f || !f->name)
        return KR_NONE;
    const void *field = (const char *)&node->attrs + f->offset;
    switch (f->kind) {
    case KR_FIELD_BOOL: return kr_as_truth_(*(const bool *)field);
    case KR_FIELD_INT:
    case KR_FIELD_AXIS:
        return f->names ? kr_word_argument(f->names[*(const int *)field])
                        : integer(*(const int *)field);
    case KR_FIELD_REAL: return real(*(const double *)field);
    case KR_FIELD_DTYPE: return kr_word_argument(kr_dtype_name(*(const kr_dtype *)field));
    case KR_FIELD_DIM: return size(offer, *(const kr_dim *)field);
    case KR_FIELD_CONSTANT: return constant(offer, *(const kr_constant *const *)field);
    case KR_FIELD_NEW_SYMBOL:
    case KR_FIELD_DIM_TENSOR: return KR_NONE;
    default: return list_field(offer, f->kind, field, kr_rank(node->outputs));
    }
}
