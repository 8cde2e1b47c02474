/* Works around a fault in LiteRT's memory planner.
 *
 * Some builtin kernels write over an operand that nothing else reads, and a reshape or
 * bitcast shares the memory of its operand. Of such a chain of aliases the planner checks only the
 * two ends. So with `a = x + y; b = reshape(a); c = b * z`, it lets c overwrite a although a has
 * other readers. Giving b a second reader prevents that, and a reshape that nothing uses costs
 * nothing. */
#include "targets/litert/emitter.h"

typedef struct usage {
    int reads;
    bool is_alias;      /* it may live in the memory of the tensor that it was computed from */
    bool hides_readers; /* others read its memory, through the middle of a chain */
} usage;

static bool may_overwrite(kr_tfl_builtin builtin)
{
    return builtin == KR_TFL_ADD || builtin == KR_TFL_SUB || builtin == KR_TFL_MUL ||
           builtin == KR_TFL_DIV || builtin == KR_TFL_SOFTMAX;
}

static bool shares_memory(kr_tfl_builtin builtin)
{
    return builtin == KR_TFL_RESHAPE || builtin == KR_TFL_BITCAST;
}

static usage *survey(const kr_tfl_emitter *e)
{
    const kr_tfl_subgraph *subgraph = e->subgraph;
    usage *tensors = KR_NEW(e->arena, usage, subgraph->tensors.count);
    for (int i = 0; i < subgraph->operators.count; i++) {
        kr_tfl_indices inputs = subgraph->operators.items[i].inputs;
        for (int j = 0; j < inputs.count; j++)
            if (inputs.items[j] >= 0)
                tensors[inputs.items[j]].reads++;
    }
    for (int i = 0; i < subgraph->operators.count; i++) {
        const kr_tfl_operator *op = &subgraph->operators.items[i];
        if (!shares_memory(op->builtin) && !may_overwrite(op->builtin))
            continue;
        usage from = tensors[op->inputs.items[0]], *to = &tensors[op->outputs.items[0]];
        to->is_alias = true;
        to->hides_readers =
            shares_memory(op->builtin) && (from.hides_readers || (from.is_alias && from.reads > 1));
    }
    return tensors;
}

/* The planner leaves tensors of up to four bytes alone. */
static bool is_word(const kr_tfl_tensor *tensor)
{
    return kr_shape_is_all(tensor->shape, 1) && kr_dtype_size(tensor->dtype) <= 4;
}

static void add_reader(kr_tfl_emitter *e, int tensor)
{
    kr_dim count = kr_shape_count(e->builder->dims, e->subgraph->tensors.items[tensor].shape);
    kr_tfl_reshape(e, tensor, kr_tfl_tensor_like(e, tensor, KR_SHAPE(1, count)));
}

void kr_tfl_protect_aliases(kr_tfl_emitter *e)
{
    const usage *tensors = survey(e);
    for (int i = 0, count = e->subgraph->operators.count; i < count; i++) {
        kr_tfl_operator op = e->subgraph->operators.items[i];
        for (int j = 0; j < op.inputs.count && may_overwrite(op.builtin); j++) {
            usage operand = tensors[op.inputs.items[j]];
            kr_tfl_tensor tensor = e->subgraph->tensors.items[op.inputs.items[j]];
            e->node = op.node;
            if (operand.hides_readers && operand.reads == 1 && !is_word(&tensor))
                add_reader(e, op.inputs.items[j]);
        }
    }
}
