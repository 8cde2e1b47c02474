/* What an import leaves to look at when some of its nodes have failed. */
#include "import/reader.h"
#include "ir/build.h"

kr_value *kr_stand_in(kr_builder *b, const kr_tensor_spec *type)
{
    /* Integers are often sizes, whose readers would fail for want of their values. */
    if (type->rank < 0 || !type->has_dtype || !kr_is_float(type->dtype))
        return NULL;

    kr_shape shape = {type->rank};
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *symbol = type->symbols[axis];
        if (symbol && !kr_map_get(&b->dims->declared, symbol))
            return NULL;
        shape.dims[axis] = symbol ? kr_dim_declare(b->dims, symbol) : type->sizes[axis].low;
        count *= (double)kr_max64(type->sizes[axis].low, 1);
    }
    if (count > KR_MAX_SIZE)
        return NULL;
    b->dims->learning = false; /* a guess proves nothing */
    KR_PUSH(b->arena, b->module->input_names, type->name);
    return kr_parameter(b, type->dtype, shape);
}

void kr_add_frontier(kr_builder *b, kr_named_values *outputs, kr_named_values tensors)
{
    bool *is_output = KR_NEW(b->arena, bool, b->module->value_count);
    for (int i = 0; i < outputs->count; i++)
        is_output[outputs->items[i].value->id] = true;
    for (int i = 0; i < tensors.count; i++) {
        const kr_value *value = tensors.items[i].value;
        if (!value || value->uses || is_output[value->id] || kr_op_is(value->node->op, KR_PLUMBING))
            continue;
        is_output[value->id] = true;
        KR_PUSH(b->arena, *outputs, tensors.items[i]);
    }
}
