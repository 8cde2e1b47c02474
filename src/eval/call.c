/* From a node and its operands to the call of a kernel. */
#include "eval/eval.h"
#include "eval/tape.h"

/* These steer the run instead of computing, so the machine does them itself. */
#define kr_eval_parameter NULL
#define kr_eval_result NULL
#define kr_eval_bind NULL
#define kr_eval_branch NULL
#define kr_eval_loop NULL
#define kr_eval_composite NULL

/* These families differ from another only in their type rules. */
#define kr_eval_barrier kr_eval_reshape
#define kr_eval_bitcast kr_eval_reshape
#define kr_eval_compare kr_eval_binary
#define kr_eval_conv_transpose kr_eval_conv
#define kr_eval_tile_axis kr_eval_tile

#define KERNEL(id, name, family, ...) kr_eval_##family,
static kr_kernel *const kernels[KR_OP_COUNT] = {KR_OPS(KERNEL)};

static kr_dim value_of(void *symbols, kr_dim dim)
{
    return kr_dim_evaluate(symbols, dim);
}

/* The attributes with integers for the sizes that the node reads, and for any that it reveals. */
static kr_attrs concrete_attrs(kr_arena *arena, const kr_node *node, const kr_array *inputs,
                               kr_dim_values *symbols)
{
    kr_attrs attrs = node->attrs;
    if (symbols)
        kr_attrs_map_dims(arena, kr_ops[node->op].family->fields, &attrs, value_of, symbols);
    if (node->op == KR_OP_NONZERO)
        attrs.count = kr_count_true(inputs);
    return attrs;
}

kr_call kr_prepare_call(kr_arena *scratch, const kr_node *node, const kr_array *inputs,
                        kr_dim_values *symbols)
{
    int count = node->input_count;
    kr_value *operands = KR_NEW(scratch, kr_value, count), results[KR_MAX_OUTPUTS] = {0};
    kr_node draft = {node->op, .input_count = count, .inputs = KR_NEW(scratch, kr_value *, count),
                     .outputs = results, .attrs = concrete_attrs(scratch, node, inputs, symbols)};
    for (int i = 0; i < count; i++) {
        operands[i] = (kr_value){inputs[i].dtype, inputs[i].shape};
        draft.inputs[i] = &operands[i];
    }
    kr_infer(&(kr_dims){scratch->ctx}, &draft);

    kr_array *outputs = KR_NEW(scratch, kr_array, draft.output_count);
    for (int i = 0; i < draft.output_count; i++)
        outputs[i] = (kr_array){results[i].dtype, results[i].shape};
    const kr_attrs *attrs = KR_COPY(scratch, kr_attrs, &draft.attrs, 1);
    return (kr_call){scratch->ctx,       scratch, node->op, attrs, count,
                     draft.output_count, inputs,  outputs};
}

static void run_hybrid(kr_call call)
{
    kr_array *inputs = KR_COPY(call.scratch, kr_array, call.inputs, call.input_count);
    inputs[0] = kr_round_hybrid_input(&call);
    call.inputs = inputs;
    kernels[call.op](&call);
}

void kr_run_call(const kr_call *call, const kr_node *node)
{
    if (kr_shape_is_empty(call->outputs->shape))
        return;
    if (node->arithmetic == KR_HYBRID)
        run_hybrid(*call);
    else
        kernels[call->op](call);
    if (node->activation)
        kr_clamp_tensor(call->outputs, call->outputs, *node->activation);
}

kr_array kr_rerun_call(kr_arena *arena, kr_call call, const kr_array *inputs, kr_array result)
{
    result.bytes = kr_arena_reserve(arena, kr_array_size(&result), 1);
    call.scratch = arena;
    call.inputs = inputs;
    call.outputs = &result;
    if (!kr_shape_is_empty(result.shape))
        kernels[call.op](&call);
    return result;
}

void kr_evaluate_node(kr_arena *arena, const kr_node *node, const kr_constant *const *inputs,
                      const kr_constant **outputs)
{
    kr_arena scratch = {arena->ctx};
    kr_array *operands = KR_NEW(&scratch, kr_array, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = kr_array_of(&scratch, inputs[i]);
    kr_call call = kr_prepare_call(&scratch, node, operands, NULL);
    for (int i = 0; i < call.output_count; i++) {
        kr_array *y = &call.outputs[i];
        y->bytes = KR_NEW(arena, char, kr_array_size(y));
        outputs[i] = kr_constant_view(arena, y->dtype, y->shape, y->bytes, NULL);
    }
    kr_run_call(&call, node);
    kr_arena_clear(&scratch);
}
