#include "ir/label.h"

/* These keep the work linear on a long chain of nodes that do nothing. */
enum { MAX_LABELS = 8, MAX_STEPS_BACK = 4 };

static bool has_room_for(const kr_value *value, const kr_label *label)
{
    int count = 0;
    KR_FOR_LABELS (held, value)
        if (held->index == label->index || ++count == MAX_LABELS)
            return false;
    return true;
}

/* Whether a reshape only moves axes of size 1; and then, as which transpose. */
static bool moves_unit_axes(kr_shape from, kr_shape to, kr_perm *perm)
{
    int next[2] = {0}; /* the operand's next axis of another size, and of size 1 */
    *perm = (kr_perm){to.rank};
    for (int axis = 0; axis < to.rank; axis++) {
        bool is_unit = to.dims[axis] == 1;
        int *source = &next[is_unit];
        while (*source < from.rank && (from.dims[*source] == 1) != is_unit)
            ++*source;
        if (*source == from.rank || from.dims[*source] != to.dims[axis])
            return false;
        perm->axes[axis] = (uint16_t)(*source)++;
    }
    return from.rank == to.rank;
}

/* Whether the node's result is its operand, transposed by *perm and perhaps rounded. */
static bool is_transparent(const kr_node *node, kr_perm *perm)
{
    if (node->op == KR_OP_RESHAPE)
        return moves_unit_axes(node->inputs[0]->shape, node->outputs->shape, perm);
    if (node->op == KR_OP_TRANSPOSE) {
        *perm = node->attrs.perm;
        return true;
    }
    if (node->op != KR_OP_CAST)
        return false;
    kr_dtype from = node->inputs[0]->dtype, to = node->outputs->dtype;
    *perm = kr_perm_identity(kr_rank(node->outputs));
    return (kr_is_float(from) && kr_is_float(to)) || (from == KR_I32 && to == KR_I64);
}

static void attach(kr_module *module, kr_value *value, kr_label label)
{
    for (int step = 0; step <= MAX_STEPS_BACK && has_room_for(value, &label); step++) {
        label.next = value->label;
        value->label = KR_COPY(&module->ctx->arena, kr_label, &label, 1);
        kr_perm perm;
        if (value->node->activation || !is_transparent(value->node, &perm))
            return;
        label.perm = kr_perm_compose(label.perm, kr_perm_invert(perm));
        value = value->node->inputs[0];
    }
}

void kr_add_label(kr_module *module, kr_value *value, const char *name, const kr_origin *origin)
{
    attach(module, value,
           (kr_label){name, origin, module->label_count++, kr_perm_identity(kr_rank(value))});
}

void kr_hand_on_labels(kr_module *module, const kr_value *old, kr_value *replacement)
{
    KR_FOR_LABELS (label, old)
        attach(module, replacement, *label);
}

const kr_label *kr_first_label(const kr_value *value)
{
    const kr_label *first = value->label;
    KR_FOR_LABELS (label, value)
        first = label->index < first->index ? label : first;
    return first;
}
