/* Clears away what respelling leaves, and meets the demands that concern several operators. */
#include "targets/litert/profiles/gpu/gpu.h"

kr_tfl_operators kr_gpu_take_operators(kr_tfl_emitter *e)
{
    kr_tfl_operators taken = e->subgraph->operators;
    e->subgraph->operators = (kr_tfl_operators){0};
    return taken;
}

static bool is_plain_reshape(const kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    return op->builtin == KR_TFL_RESHAPE &&
           kr_gpu_same_codes(kr_tfl_at(e, op->inputs.items[0]), kr_tfl_at(e, op->outputs.items[0]));
}

/* A reshape reads from the start of its chain. If that has its shape already, so do its readers. */
static void shorten_reshapes(kr_tfl_emitter *e)
{
    int *starts = KR_NEW(e->arena, int, e->subgraph->tensors.count);
    for (int tensor = 0; tensor < e->subgraph->tensors.count; tensor++)
        starts[tensor] = tensor;
    for (int i = 0; i < e->subgraph->operators.count; i++) {
        const kr_tfl_operator *op = &e->subgraph->operators.items[i];
        for (int j = 0; j < op->inputs.count; j++) {
            int32_t *x = &op->inputs.items[j];
            if (kr_shape_equal(kr_gpu_shape(e, *x), kr_gpu_shape(e, starts[*x])))
                *x = starts[*x];
        }
        if (is_plain_reshape(e, op))
            starts[op->outputs.items[0]] = op->inputs.items[0] = starts[op->inputs.items[0]];
    }
}

/* To the delegate, a result that nothing reads is one more output. */
static void drop_unused_operators(kr_tfl_emitter *e)
{
    bool *is_used = KR_NEW(e->arena, bool, e->subgraph->tensors.count);
    for (int i = 0; i < e->subgraph->outputs.count; i++)
        is_used[e->subgraph->outputs.items[i]] = true;
    kr_tfl_operators all = kr_gpu_take_operators(e);
    for (int i = all.count - 1; i >= 0; i--)
        for (int j = 0; is_used[all.items[i].outputs.items[0]] && j < all.items[i].inputs.count;
             j++)
            is_used[all.items[i].inputs.items[j]] = true;
    for (int i = 0; i < all.count; i++)
        if (is_used[all.items[i].outputs.items[0]])
            KR_PUSH(e->arena, e->subgraph->operators, all.items[i]);
}

/* By tensor: whether a CPU would overwrite it wrongly (see aliases.c). The idle readers that
 * prevent that are taken out again. */
static const bool *exposed_tensors(kr_tfl_emitter *e)
{
    kr_tfl_operators *operators = &e->subgraph->operators;
    bool *is_exposed = KR_NEW(e->arena, bool, e->subgraph->tensors.count);
    int count = operators->count;
    kr_tfl_protect_aliases(e);
    while (operators->count > count)
        is_exposed[operators->items[--operators->count].inputs.items[0]] = true;
    return is_exposed;
}

static bool is_read_twice(const kr_tfl_operator *op, int index)
{
    if (op->builtin == KR_TFL_ADD || op->builtin == KR_TFL_MUL ||
        op->builtin == KR_TFL_CONCATENATION)
        return false;
    for (int i = 0; i < index; i++)
        if (op->inputs.items[i] == op->inputs.items[index])
            return true;
    return false;
}

static int as_stored(kr_tfl_emitter *e, int constant)
{
    const kr_constant *data = kr_tfl_at(e, constant)->data;
    kr_coded coded;
    bool has_halves = kr_constant_coded(e->arena, data, &coded) && coded.codes->dtype == KR_F16;
    return has_halves ? kr_tfl_decoded(e, data) : constant;
}

/* Puts back the DEQUANTIZEs of float16 constants, and copies the operands that must stand apart. */
static void settle_operands(kr_tfl_emitter *e)
{
    int *stored = KR_NEW(e->arena, int, e->subgraph->tensors.count); /* plus one */
    const bool *is_exposed = exposed_tensors(e);
    kr_tfl_operators all = kr_gpu_take_operators(e);
    for (int at = 0; at < all.count; at++) {
        const kr_tfl_operator *op = &all.items[at];
        e->node = op->node;
        for (int i = 0; i < op->inputs.count; i++) {
            int32_t *x = &op->inputs.items[i];
            if (kr_gpu_is_constant(e, *x)) {
                stored[*x] = stored[*x] ? stored[*x] : 1 + as_stored(e, *x);
                *x = stored[*x] - 1;
            } else if ((is_exposed[*x] || is_read_twice(op, i)) &&
                       !kr_shape_is_empty(kr_gpu_shape(e, *x))) {
                *x = kr_gpu_copy(e, *x);
            }
        }
        KR_PUSH(e->arena, e->subgraph->operators, *op);
    }
}

static void renumber(kr_tfl_emitter *e, const kr_tfl_tensor *old, int *numbers, kr_tfl_indices list)
{
    for (int i = 0; i < list.count; i++) {
        int32_t *x = &list.items[i];
        if (!numbers[*x]) {
            KR_PUSH(e->arena, e->subgraph->tensors, old[*x]);
            numbers[*x] = e->subgraph->tensors.count;
        }
        *x = numbers[*x] - 1;
    }
}

static void drop_unused_tensors(kr_tfl_emitter *e)
{
    kr_tfl_subgraph *subgraph = e->subgraph;
    const kr_tfl_tensor *old =
        KR_COPY(e->arena, kr_tfl_tensor, subgraph->tensors.items, subgraph->tensors.count);
    int *numbers = KR_NEW(e->arena, int, subgraph->tensors.count); /* plus one */
    subgraph->tensors.count = 0;
    renumber(e, old, numbers, subgraph->inputs);
    for (int i = 0; i < subgraph->operators.count; i++) {
        renumber(e, old, numbers, subgraph->operators.items[i].inputs);
        renumber(e, old, numbers, subgraph->operators.items[i].outputs);
    }
    renumber(e, old, numbers, subgraph->outputs);
}

void kr_gpu_tidy(kr_tfl_emitter *e)
{
    shorten_reshapes(e);
    drop_unused_operators(e);
    settle_operands(e);
    drop_unused_tensors(e);
}
