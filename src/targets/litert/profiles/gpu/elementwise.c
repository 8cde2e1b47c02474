/* Broadcasting and truth values, as the delegate reads them rightly. */
#include "targets/litert/profiles/gpu/gpu.h"

typedef struct pair {
    int operands[2];
    kr_shape shape; /* of the result */
} pair;

/* A constant is aligned from its last axis, and cannot vary along the batch. */
static bool has_batched_constant(const kr_tfl_emitter *e, pair p)
{
    for (int i = 0; i < 2; i++) {
        kr_shape shape = kr_gpu_shape(e, p.operands[i]);
        if (kr_gpu_is_constant(e, p.operands[i]) && shape.rank && shape.dims[0] != 1)
            return true;
    }
    return false;
}

static kr_shape batch_as_height(kr_shape shape)
{
    return KR_SHAPE(1, shape.dims[0] * shape.dims[1], shape.dims[2], shape.dims[3]);
}

/* The same operands at rank 4, with a batch of 1. */
static pair without_batch(kr_tfl_emitter *e, pair p)
{
    kr_shape full = kr_gpu_four(p.shape, 1);
    for (int i = 0; i < 2; i++) {
        int x = kr_gpu_lifted(e, p.operands[i]);
        kr_shape shape = kr_gpu_shape(e, x);
        if (shape.dims[0] * shape.dims[1] != 1)
            shape = KR_SHAPE(full.dims[0], full.dims[1], shape.dims[2], shape.dims[3]);
        p.operands[i] = kr_gpu_reshaped(e, kr_gpu_expanded(e, x, shape), batch_as_height(shape));
    }
    p.shape = batch_as_height(full);
    return p;
}

static pair aligned_operands(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    pair p = {{op->inputs.items[0], op->inputs.items[1]}, kr_gpu_shape(e, op->outputs.items[0])};
    if (kr_gpu_is_constant(e, p.operands[1]))
        p.operands[0] = kr_gpu_computed(e, p.operands[0]);
    return has_batched_constant(e, p) ? without_batch(e, p) : p;
}

/* ADD broadcasts only its second operand. It would put that first if only the batches differed. */
static pair full_operand_first(kr_tfl_emitter *e, pair p)
{
    int x = p.operands[0], y = p.operands[1];
    if (!kr_gpu_is_constant(e, y) &&
        (kr_gpu_is_constant(e, x) || kr_shape_equal(kr_gpu_shape(e, y), p.shape)))
        x = p.operands[1], y = p.operands[0];
    x = kr_gpu_expanded(e, x, p.shape);
    if (!kr_gpu_is_constant(e, y) &&
        kr_shape_equal(kr_shape_with(kr_gpu_shape(e, y), 0, p.shape.dims[0]), p.shape))
        y = kr_gpu_expanded(e, y, p.shape);
    return (pair){{x, y}, p.shape};
}

void kr_gpu_spell_binary(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    pair p = aligned_operands(e, op);
    if (op->builtin == KR_TFL_ADD)
        p = full_operand_first(e, p);
    kr_gpu_finish(e, op, (kr_tfl_indices){p.operands, 2}, p.shape);
}

/* The slopes vary along one axis, which must be the channels. */
void kr_gpu_spell_prelu(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int slopes = op->inputs.items[1], own = op->outputs.items[0];
    kr_shape shape = kr_gpu_shape(e, own);
    int axis = shape.rank - 1;
    if (kr_gpu_shape(e, slopes).dims[axis] != 1) {
        kr_gpu_spell_on_channels(e, op);
        return;
    }
    while (axis > 0 && kr_gpu_shape(e, slopes).dims[axis] == 1)
        axis--;
    shape = kr_gpu_around(shape, axis);
    int x = kr_gpu_reshaped(e, kr_gpu_computed(e, op->inputs.items[0]), shape);
    x = kr_gpu_transposed(e, x);
    slopes = kr_gpu_reshaped(e, slopes, KR_SHAPE(shape.dims[1]));
    int result = kr_tfl_tensor_like(e, own, kr_gpu_shape(e, x));
    kr_tfl_add(e, op->builtin, KR_TFL_LIST(x, slopes), KR_TFL_LIST(result), op->options);
    kr_tfl_reshape(e, kr_gpu_transposed(e, result), own);
}

/* ---- Truth values, which no operator but SELECT_V2 and CAST may read ---- */

static void write_as_reals(kr_tfl_emitter *e, int truths, int reals)
{
    static const float numbers[] = {0, 1};
    int zero = kr_tfl_constant(e, kr_constant_view(e->arena, KR_F32, KR_SCALAR, numbers, NULL));
    int one = kr_tfl_constant(e, kr_constant_view(e->arena, KR_F32, KR_SCALAR, numbers + 1, NULL));
    kr_tfl_add(e, KR_TFL_SELECT_V2, KR_TFL_LIST(truths, one, zero), KR_TFL_LIST(reals), NULL);
}

static int as_reals(kr_tfl_emitter *e, int truths)
{
    const kr_constant *data = kr_tfl_at(e, truths)->data;
    if (data)
        return kr_gpu_computed(e, kr_tfl_constant(e, kr_constant_cast(e->arena, data, KR_F32)));
    int reals = kr_tfl_new_tensor(e, KR_F32, kr_gpu_shape(e, truths));
    write_as_reals(e, truths, reals);
    return reals;
}

static void write_as_truths(kr_tfl_emitter *e, int reals, int truths)
{
    kr_tfl_add(e, KR_TFL_CAST, KR_TFL_LIST(reals), KR_TFL_LIST(truths), NULL);
}

void kr_gpu_reshape_truths(kr_tfl_emitter *e, int from, int to)
{
    write_as_truths(e, kr_gpu_reshaped(e, as_reals(e, from), kr_gpu_shape(e, to)), to);
}

/* A CAST from bool would have to be the only reader of its operand, and have only one itself. */
void kr_gpu_spell_cast(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int x = kr_gpu_computed(e, op->inputs.items[0]);
    if (kr_tfl_at(e, x)->dtype == KR_BOOL)
        write_as_reals(e, x, op->outputs.items[0]);
    else
        kr_tfl_add(e, op->builtin, KR_TFL_LIST(x), op->outputs, op->options);
}

void kr_gpu_spell_comparison(kr_tfl_emitter *e, const kr_tfl_operator *op, bool has_such_reader)
{
    pair p = aligned_operands(e, op);
    int own = op->outputs.items[0];
    bool is_direct = has_such_reader && kr_shape_equal(p.shape, kr_gpu_shape(e, own));
    int result = is_direct ? own : kr_tfl_new_tensor(e, KR_BOOL, p.shape);
    kr_tfl_add(e, op->builtin, (kr_tfl_indices){p.operands, 2}, KR_TFL_LIST(result), NULL);
    if (!is_direct)
        kr_gpu_reshape_truths(e, result, own);
}

/* It is computed, and has all the channels. */
static int condition_for(kr_tfl_emitter *e, int condition, kr_shape result)
{
    kr_shape own = kr_gpu_shape(e, condition);
    kr_shape shape = own.rank == result.rank ? own : kr_gpu_four(own, 1);
    kr_shape wanted = kr_shape_with(shape, shape.rank - 1, result.dims[result.rank - 1]);
    if (!kr_gpu_is_constant(e, condition) && kr_shape_equal(own, wanted))
        return condition;
    int reals = kr_gpu_expanded(e, kr_gpu_reshaped(e, as_reals(e, condition), shape), wanted);
    int truths = kr_tfl_new_tensor(e, KR_BOOL, wanted);
    write_as_truths(e, reals, truths);
    return truths;
}

static bool is_number(const kr_tfl_emitter *e, int tensor)
{
    return kr_gpu_is_constant(e, tensor) && kr_shape_is_all(kr_gpu_shape(e, tensor), 1);
}

/* A branch is a scalar, or has the result's shape: of rank 4 if it is constant, else not of 2. */
void kr_gpu_spell_select(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int32_t *x = op->inputs.items;
    kr_shape shape = kr_gpu_shape(e, op->outputs.items[0]);
    bool lifts = false;
    for (int i = 1; i <= 2; i++)
        lifts |= !is_number(e, x[i]) && (kr_gpu_is_constant(e, x[i]) || shape.rank == 2);
    shape = lifts ? kr_gpu_four(shape, 1) : shape;
    x[0] = condition_for(e, x[0], shape);
    for (int i = 1; i <= 2; i++)
        x[i] = is_number(e, x[i])
                   ? kr_gpu_reshaped(e, x[i], KR_SCALAR)
                   : kr_gpu_expanded(e, lifts ? kr_gpu_lifted(e, x[i]) : x[i], shape);
    kr_gpu_finish(e, op, op->inputs, shape);
}
