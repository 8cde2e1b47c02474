/* A core node as a callback sees it, with attributes that it can read or pass on. */
#include <string.h>

#include "import/trace/operation.h"

kr_argument kr_constant_argument(kr_offer *offer, const kr_constant *c)
{
    return kr_tensor_argument(
        kr_offered_tensor(offer, kr_constant_value(&offer->lowerer.builder, c)));
}

static kr_argument size(kr_offer *offer, kr_dim dim)
{
    if (kr_is_static(dim))
        return kr_as_integer_(dim);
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
                kind == KR_FIELD_AXES      ? kr_as_integer_(i)
                : kind == KR_FIELD_PERM    ? kr_as_integer_(((const kr_perm *)field)->axes[i])
                : kind == KR_FIELD_SHAPE   ? size(offer, ((const kr_shape *)field)->dims[i])
                : kind == KR_FIELD_SPATIAL ? size(offer, ((const kr_dim *)field)[i])
                                           : kr_as_real_(((const float *)field)[i]));
    }
    return kr_list_of(items.count, items.items);
}

static kr_argument attribute_of(const kr_operation *operation, const char *name)
{
    kr_offer *offer = operation->offer;
    const kr_node *node = operation->core;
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
                        : kr_as_integer_(*(const int *)field);
    case KR_FIELD_REAL: return kr_as_real_(*(const double *)field);
    case KR_FIELD_DTYPE: return kr_word_argument(kr_dtype_name(*(const kr_dtype *)field));
    case KR_FIELD_DIM: return size(offer, *(const kr_dim *)field);
    case KR_FIELD_CONSTANT: return kr_constant_argument(offer, *(const kr_constant *const *)field);
    case KR_FIELD_NEW_SYMBOL:
    case KR_FIELD_DIM_TENSOR: return KR_NONE;
    default: return list_field(offer, f->kind, field, kr_rank(node->outputs));
    }
}

static kr_value *input_of(const kr_operation *operation, int index)
{
    return operation->core->inputs[index];
}

kr_operation kr_core_operation(const kr_node *node)
{
    return (kr_operation){kr_ops[node->op].name, node->origin, node->input_count, input_of,
                          attribute_of,          .core = node};
}
