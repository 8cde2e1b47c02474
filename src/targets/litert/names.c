/* Names that say which tensor of the source an inner tensor is: "NAME;INDEX[0,2,3,1]". */
#include "ir/label.h"
#include "targets/litert/emitter.h"

/* Codes are best named for the reals that are read from them: those that they were made from may
 * have lain beyond their range. */
static const kr_label *label_for(const kr_value *value)
{
    if (value->node->op == KR_OP_QUANTIZE)
        KR_FOR_USES (use, value)
            if (use->user->op == KR_OP_DEQUANTIZE && use->user->outputs->label &&
                kr_encoding_equal(kr_encoding_of(use->user), kr_encoding_of(value->node)))
                return kr_first_label(use->user->outputs);
    return kr_first_label(value);
}

static void name_tensor(kr_tfl_emitter *e, int tensor, const kr_label *label)
{
    char axes[2 * KR_MAX_RANK] = "", *end = axes;
    for (int axis = 0; axis < label->perm.rank; axis++) {
        if (axis)
            *end++ = ',';
        *end++ = (char)('0' + label->perm.axes[axis]);
    }
    kr_tfl_at(e, tensor)->name = kr_format(e->arena, "%s;%d[%s]", label->name, tensor, axes);
}

void kr_tfl_name_source_tensors(kr_tfl_emitter *e, kr_nodes order)
{
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = order.items[n];
        for (int i = 0; i < node->output_count && !kr_op_is(node->op, KR_PLUMBING); i++) {
            const kr_label *label = label_for(&node->outputs[i]);
            int tensor = e->tensors[node->outputs[i].id] - 1;
            if (label && tensor >= 0)
                name_tensor(e, tensor, label);
        }
    }
}
