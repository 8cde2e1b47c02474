/* The pass that rewrites the forms that the delegate gets wrong, and what its rules build with. */
#include "passes/rewrite.h"
#include "targets/common/flow.h"
#include "targets/litert/litert.h"
#include "targets/litert/profiles/gpu/gpu.h"
#include "targets/litert/workarounds/workarounds.h"

/* ---- Moving ---- */

kr_shape kr_gpu_four(kr_shape shape, kr_dim filler)
{
    kr_shape four = kr_shape_filled(KR_GPU_RANK, filler);
    for (int axis = 0; axis < shape.rank; axis++)
        four.dims[KR_GPU_RANK - shape.rank + axis] = shape.dims[axis];
    return four;
}

kr_shape kr_gpu_around(kr_shape shape, int axis)
{
    return KR_SHAPE(kr_static_count(kr_shape_between(shape, 0, axis)), shape.dims[axis],
                    kr_static_count(kr_shape_between(shape, axis + 1, shape.rank)));
}

kr_value *kr_gpu_move(kr_builder *b, kr_op op, kr_value *x, kr_attrs attrs)
{
    kr_encoding encoding = kr_encoding_of(x->node);
    if (x->node->op != KR_OP_DEQUANTIZE || !encoding.scale)
        return kr_build(b, op, KR_VALUES(x), &attrs);
    return kr_decode(b, kr_build(b, op, KR_VALUES(x->node->inputs[0]), &attrs), encoding);
}

kr_value *kr_gpu_reshape(kr_builder *b, kr_value *x, kr_shape shape)
{
    return kr_shape_equal(x->shape, shape)
               ? x
               : kr_gpu_move(b, KR_OP_RESHAPE, x, (kr_attrs){.shape = shape});
}

kr_value *kr_gpu_lift(kr_builder *b, kr_value *x)
{
    return kr_gpu_reshape(b, x, kr_gpu_four(x->shape, 1));
}

kr_value *kr_gpu_broadcast(kr_builder *b, kr_value *x, kr_shape shape)
{
    const kr_constant *data = kr_constant_of(x);
    kr_coded coded;
    if (kr_shape_equal(x->shape, shape))
        return x;
    if (!data)
        return kr_gpu_move(b, KR_OP_BROADCAST, x, (kr_attrs){.shape = shape});
    if (!kr_constant_coded(b->arena, data, &coded) || !coded.scales)
        return kr_constant_value(b, kr_constant_broadcast(b->arena, data, shape));
    coded.codes = kr_constant_broadcast(b->arena, coded.codes, shape);
    return kr_constant_value(b, kr_constant_decode(b->arena, coded));
}

kr_value *kr_gpu_transpose(kr_builder *b, kr_value *matrices)
{
    int rank = kr_rank(matrices);
    return kr_gpu_move(b, KR_OP_TRANSPOSE, matrices,
                       (kr_attrs){.perm = kr_perm_move(rank, rank - 1, rank - 2)});
}

/* ---- Nodes ---- */

kr_value *kr_gpu_build_like(kr_builder *b, const kr_node *node, kr_op op, kr_values inputs,
                            const kr_attrs *attrs)
{
    kr_node *made = kr_build_apart(b, op, inputs, attrs);
    made->activation = node->activation;
    made->arithmetic = node->arithmetic;
    if (node->arithmetic != KR_INTEGER)
        return made->outputs;
    kr_encoding encoding = kr_encoding_of(node->outputs->uses->user); /* which then folds away */
    return kr_decode(b, kr_encode(b, made->outputs, encoding), encoding);
}

kr_value *kr_gpu_replace(kr_builder *b, const kr_node *node, kr_values inputs,
                         const kr_attrs *attrs)
{
    bool is_same = kr_attrs_equal(b->ctx, kr_ops[node->op].family->fields, attrs, &node->attrs);
    for (int i = 0; i < inputs.count; i++)
        is_same &= inputs.items[i] == node->inputs[i];
    if (is_same)
        return NULL;
    return kr_gpu_reshape(b, kr_gpu_build_like(b, node, node->op, inputs, attrs),
                          node->outputs->shape);
}

bool kr_gpu_is_binary(const kr_node *node)
{
    return kr_op_is(node->op, KR_ELEMENTWISE) && node->input_count == 2 && node->op != KR_OP_PRELU;
}

/* ---- Constants and truth values ---- */

static bool reads_codes(const kr_node *user, void *encoding)
{
    *(kr_encoding *)encoding = kr_encoding_of(user);
    return user->op == KR_OP_DEQUANTIZE;
}

kr_encoding kr_gpu_encoding_of(const kr_value *codes)
{
    kr_encoding encoding;
    if (kr_leads_to(codes, (kr_search){reads_codes, KR_MOVES_DATA, 64, &encoding}))
        return encoding;
    while (kr_op_is(codes->node->op, KR_MOVES_DATA))
        codes = codes->node->inputs[0];
    return kr_encoding_of(codes->node);
}

/* One float32 element of some input, at rank 4; or NULL. */
static kr_value *any_computed_element(kr_builder *b)
{
    kr_shape zeros = kr_shape_filled(KR_GPU_RANK, 0), ones = kr_shape_filled(KR_GPU_RANK, 1);
    for (int i = 0; i < b->graph->parameters.count; i++) {
        kr_value *x = b->graph->parameters.items[i];
        bool is_plain = x->dtype == KR_F32 || x->dtype == KR_I32;
        kr_encoding encoding = is_plain ? (kr_encoding){0} : kr_gpu_encoding_of(x);
        if ((!is_plain && !encoding.scale) || kr_shape_is_empty(x->shape) || kr_rank(x) < 1 ||
            kr_rank(x) > KR_GPU_RANK)
            continue;
        x = kr_slice(b, kr_gpu_lift(b, is_plain ? kr_cast(b, x, KR_F32) : x), zeros, ones, ones);
        return is_plain ? x : kr_decode(b, x, encoding);
    }
    return NULL;
}

/* Only a concatenation turns a constant into a tensor of the delegate's graph. So the constant is
 * joined to an element of an input, which is cut off again. */
kr_value *kr_gpu_computed(kr_builder *b, kr_value *constant)
{
    kr_value *seed = constant->dtype == KR_F32 ? any_computed_element(b) : NULL;
    if (!seed)
        return constant;
    kr_dim count = kr_static_count(constant->shape);
    kr_value *row = kr_reshape(b, constant, KR_SHAPE(1, 1, 1, count));
    row = kr_slice_axis(b, kr_concat(b, KR_VALUES(row, seed), 3), 3, 0, count, 1);
    return kr_reshape(b, row, constant->shape);
}

kr_value *kr_gpu_reals(kr_builder *b, kr_value *truths)
{
    if (kr_constant_of(truths))
        return kr_gpu_computed(b, kr_cast(b, truths, KR_F32));
    kr_value *one = kr_scalar(b, KR_F32, 1), *zero = kr_scalar(b, KR_F32, 0);
    return kr_select(b, truths, one, zero);
}

/* ---- The pass ---- */

/* The writer copies an output that is not an op's own with a RESHAPE, which takes neither a
 * constant nor truth values. Nor may a comparison's result be an output. */
static kr_value *as_output(kr_builder *b, const kr_node *results, int index)
{
    kr_value *x = results->inputs[index];
    const kr_encoding *encodings = b->module->output_encodings;
    if (kr_constant_of(x) && encodings && encodings[index].scale)
        return kr_encode(b, kr_gpu_computed(b, kr_decode(b, x, encodings[index])),
                         encodings[index]);
    if (x->dtype != KR_BOOL)
        return kr_constant_of(x) ? kr_gpu_computed(b, x) : x;
    bool is_own = x->node->op == KR_OP_CAST;
    for (int i = 0; i < index; i++)
        is_own &= results->inputs[i] != x;
    if (is_own)
        return x;
    return kr_build_apart(b, KR_OP_CAST, KR_VALUES(kr_gpu_reals(b, x)),
                          &(kr_attrs){.dtype = KR_BOOL})
        ->outputs;
}

typedef struct adapter {
    const kr_target *target;
    kr_rule_set *rules;
} adapter;

/* A node that is past mending stays as it is, to be refused. */
static kr_value *adapt(kr_builder *b, const kr_node *node, void *argument)
{
    const adapter *a = argument;
    return kr_object(a->target, b, node).kind ? NULL : kr_apply_rules(b, node, a->rules);
}

static void rewrite_forms(kr_compilation *c)
{
    kr_rewrite(c, adapt, &(adapter){c->target, kr_rules_of_pass(c)});
    kr_builder b = kr_builder_for(c->module);
    kr_node *results = b.graph->result;
    for (int i = 0; i < results->input_count; i++) {
        const kr_value *x = results->inputs[i];
        b.origin = x->node->origin;
        if (kr_rank(x) <= KR_GPU_RANK && !kr_shape_is_empty(x->shape))
            kr_node_set_input(c->module, results, i, as_output(&b, results, i));
    }
}

static bool runs_on_gpu(const kr_compilation *c)
{
    return kr_as_device(c->target)->options.profile == &kr_profile_gpu && !c->problems.count;
}

const kr_pass kr_pass_gpu_forms = {
    .name = "gpu-forms",
    .summary = "rewrites the forms that the GPU delegate would fail on or misread",
    .target = &kr_target_litert,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "the target must accept what it adds"},
                      {KR_AFTER, &kr_pass_litert_kernels, "it must see all that will be written"}),
    .condition = "the profile is gpu",
    .applies = runs_on_gpu,
    .run = rewrite_forms,
    .rules = KR_RULE_GROUPS({kr_gpu_optional_rules}, {kr_gpu_layer_rules, KR_WORKAROUND},
                            {kr_gpu_move_rules, KR_WORKAROUND},
                            {kr_gpu_elementwise_rules, KR_WORKAROUND}),
};
