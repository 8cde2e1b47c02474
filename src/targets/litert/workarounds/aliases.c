/* Works around a fault in LiteRT's memory planner (seen in 2.4.1).
 *
 * Some builtin kernels write over an operand that nothing else reads, and a reshape or
 * bitcast shares the memory of its operand. Of such a chain of aliases the planner checks only the
 * two ends. So with `a = x + y; b = reshape(a); c = b * z`, it lets c overwrite a although a has
 * other readers. Giving b a second reader prevents that, and a reshape that nothing uses costs
 * nothing. Only the written operators show the chains, and no core graph keeps an unused node. */
#include "targets/litert/workarounds/workarounds.h"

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

static usage *survey(const kr_emitter *e)
{
    const kr_out_graph *graph = e->graph;
    usage *tensors = KR_NEW(e->arena, usage, graph->tensors.count);
    for (int i = 0; i < graph->ops.count; i++)
        for (int j = 0; j < graph->ops.items[i]->inputs.count; j++)
            tensors[graph->ops.items[i]->inputs.items[j]->index].reads++;
    for (int i = 0; i < graph->ops.count; i++) {
        const kr_out_op *op = graph->ops.items[i];
        if (!shares_memory(op->code) && !may_overwrite(op->code))
            continue;
        usage from = tensors[op->inputs.items[0]->index];
        usage *to = &tensors[op->outputs.items[0]->index];
        to->is_alias = true;
        to->hides_readers =
            shares_memory(op->code) && (from.hides_readers || (from.is_alias && from.reads > 1));
    }
    return tensors;
}

/* The planner leaves tensors of up to four bytes alone. */
static bool is_word(const kr_out_tensor *tensor)
{
    return kr_shape_is_all(tensor->shape, 1) && kr_dtype_size(tensor->dtype) <= 4;
}

/* To the GPU delegate an unused result is one more output, so there the op reads a copy instead. */
static void read_copy(kr_emitter *e, kr_out_op *op, int index)
{
    kr_out_tensor *x = op->inputs.items[index];
    kr_out_tensor *once = kr_emit_size_list(e, kr_shape_filled(x->shape.rank, 1));
    op->inputs.items[index] =
        kr_tfl_add(e, KR_TFL_TILE, KR_TENSORS(x, once), NULL, kr_tfl_tensor_like(e, x, x->shape));
}

/* The XNNPACK of TensorFlow Lite 2.8 to 2.11 crashes on an unused reshape, but never gets SHAPE. */
static void add_idle_reader(kr_emitter *e, kr_out_tensor *x)
{
    if (kr_tfl_model_of(e)->has_old_xnnpack)
        kr_tfl_shape(e, x);
    else
        kr_tfl_reshape(e, x, KR_SHAPE(1, kr_shape_count(e->builder->dims, x->shape)));
}

void kr_tfl_protect_aliases(kr_emitter *e)
{
    const usage *tensors = survey(e);
    kr_out_graph old = *e->graph;
    bool copies = kr_tfl_model_of(e)->runtime == KR_TFL_GPU;
    if (copies) /* each goes before its reader, so the list is made anew */
        e->graph->ops.count = e->graph->ops.capacity = 0;
    for (int i = 0; i < old.ops.count; i++) {
        kr_out_op *op = old.ops.items[i];
        e->node = op->node;
        for (int j = 0; j < op->inputs.count && may_overwrite(op->code); j++) {
            kr_out_tensor *x = op->inputs.items[j];
            if (!tensors[x->index].hides_readers || tensors[x->index].reads > 1 || is_word(x))
                continue;
            if (copies)
                read_copy(e, op, j);
            else
                add_idle_reader(e, x);
        }
        if (copies)
            KR_PUSH(e->arena, e->graph->ops, op);
    }
}
