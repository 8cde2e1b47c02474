/* Operands, broadcasting and truth values, as the delegate reads them rightly. */
#include "targets/litert/profiles/gpu/gpu.h"

/* ---- Any op's operands ---- */

static bool must_be_computed(const kr_node *node, int index)
{
    if (node->op == KR_OP_MATMUL || node->op == KR_OP_SELECT)
        return node->op == KR_OP_MATMUL;
    bool needs_just_one = node->op == KR_OP_CONCAT || kr_gpu_is_binary(node);
    for (int i = 1; index == 0 && needs_just_one && i < node->input_count; i++)
        if (!kr_constant_of(node->inputs[i]))
            return false;
    return index == 0;
}

/* That of a constant that the node reads as codes; or none. */
static kr_encoding encoding_in(kr_builder *b, const kr_node *node, const kr_value *constant)
{
    kr_coded coded;
    if (constant->dtype != KR_F32)
        return kr_gpu_encoding_of(node->outputs);
    if (node->arithmetic != KR_INTEGER ||
        !kr_constant_coded(b->arena, kr_constant_of(constant), &coded))
        return (kr_encoding){0};
    return (kr_encoding){coded.codes->dtype, (float)*kr_constant_reals(b->arena, coded.scales),
                         (int32_t)*kr_constant_ints(b->arena, coded.zeros)};
}

/* Most operators fail on a constant as their data. */
static kr_value *compute_constant_data(kr_builder *b, const kr_node *node)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++) {
        kr_value *x = inputs.items[i];
        if (!kr_constant_of(x) || !must_be_computed(node, i) || kr_shape_is_empty(x->shape))
            continue;
        kr_encoding encoding = encoding_in(b, node, x);
        bool is_codes = encoding.scale && x->dtype == encoding.dtype;
        kr_value *reals = kr_gpu_computed(b, is_codes ? kr_decode(b, x, encoding) : x);
        if (kr_constant_of(reals))
            return NULL;
        x = encoding.scale ? kr_encode(b, reals, encoding) : reals;
        inputs.items[i] = encoding.scale && !is_codes ? kr_decode(b, x, encoding) : x;
    }
    return kr_gpu_replace(b, node, inputs, &node->attrs);
}

/* Only ADD, MUL and CONCATENATION may read one tensor twice. A broadcast to the same shape is
 * written as a copy. */
static kr_value *copy_repeated_operand(kr_builder *b, const kr_node *node)
{
    if (node->op == KR_OP_ADD || node->op == KR_OP_MUL || node->op == KR_OP_CONCAT ||
        node->input_count < 2 || node->inputs[0] != node->inputs[1] ||
        kr_constant_of(node->inputs[0]))
        return NULL;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    kr_attrs same = {.shape = inputs.items[0]->shape};
    const kr_node *dequantize = node->arithmetic == KR_INTEGER ? inputs.items[0]->node : NULL;
    kr_value *x = dequantize ? dequantize->inputs[0] : inputs.items[0];
    x = kr_build_apart(b, KR_OP_BROADCAST, KR_VALUES(x), &same)->outputs;
    inputs.items[1] = dequantize ? kr_decode(b, x, kr_encoding_of(dequantize)) : x;
    return kr_gpu_replace(b, node, inputs, &node->attrs);
}

/* ---- Broadcasting ---- */

static bool is_batched_constant(const kr_value *x)
{
    return kr_constant_of(x) && kr_rank(x) && kr_size(x, 0) != 1;
}

/* A constant is aligned from its last axis, and cannot vary along the batch. */
static kr_value *merge_batch_into_height(kr_builder *b, const kr_node *node)
{
    if (!kr_gpu_is_binary(node) ||
        !(is_batched_constant(node->inputs[0]) || is_batched_constant(node->inputs[1])))
        return NULL;
    kr_shape full = kr_gpu_four(node->outputs->shape, 1);
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < 2; i++) {
        kr_value *x = kr_gpu_lift(b, inputs.items[i]);
        kr_dim width = kr_size(x, 2), channels = kr_size(x, 3);
        if (kr_size(x, 0) * kr_size(x, 1) != 1)
            x = kr_gpu_broadcast(b, x, KR_SHAPE(full.dims[0], full.dims[1], width, channels));
        inputs.items[i] =
            kr_gpu_reshape(b, x, KR_SHAPE(1, kr_size(x, 0) * kr_size(x, 1), width, channels));
    }
    return kr_gpu_replace(b, node, inputs, &node->attrs);
}

/* ADD broadcasts only its second operand. It would put that first if only the batches differed. */
static kr_value *add_to_full_operand(kr_builder *b, const kr_node *node)
{
    kr_shape full = node->outputs->shape;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (!kr_constant_of(y) &&
        (kr_constant_of(x) || (kr_shape_equal(y->shape, full) && !kr_shape_equal(x->shape, full))))
        x = node->inputs[1], y = node->inputs[0];
    x = kr_gpu_broadcast(b, x, full);
    if (!kr_constant_of(y) && kr_shape_equal(kr_shape_with(y->shape, 0, full.dims[0]), full))
        y = kr_gpu_broadcast(b, y, full);
    return kr_gpu_replace(b, node, KR_VALUES(x, y), &node->attrs);
}

/* ---- Truth values ---- */

/* RESHAPE takes none. A CAST from them would have to be the only reader of its operand, and have
 * only one itself. */
static kr_value *read_truths_by_selecting(kr_builder *b, const kr_node *node)
{
    if (node->inputs[0]->dtype != KR_BOOL)
        return NULL;
    kr_value *reals = kr_reshape(b, kr_gpu_reals(b, node->inputs[0]), node->outputs->shape);
    return kr_constant_of(reals) ? NULL : kr_cast(b, reals, node->outputs->dtype);
}

static bool is_number(const kr_value *x)
{
    return kr_constant_of(x) && kr_shape_is_all(x->shape, 1);
}

/* SELECT_V2's condition must be computed, and have all the channels. A branch must be one number,
 * or have the result's shape: of rank 4 if it is constant, else not of rank 2. */
static kr_value *select_among_full_operands(kr_builder *b, const kr_node *node)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    kr_value **x = inputs.items;
    bool lifts = false;
    for (int i = 1; i <= 2; i++)
        lifts |= !is_number(x[i]) && (kr_constant_of(x[i]) || kr_rank(x[i]) == 2);
    kr_shape full = lifts ? kr_gpu_four(node->outputs->shape, 1) : node->outputs->shape;
    kr_shape own = lifts ? kr_gpu_four(x[0]->shape, 1) : x[0]->shape;
    kr_shape wanted = own.rank ? kr_shape_with(own, own.rank - 1, full.dims[own.rank - 1]) : own;
    if (kr_constant_of(x[0]) || !kr_shape_equal(x[0]->shape, wanted)) {
        kr_value *reals = kr_gpu_reals(b, x[0]);
        if (kr_constant_of(reals))
            return NULL;
        x[0] = kr_cast(b, kr_gpu_broadcast(b, kr_reshape(b, reals, own), wanted), KR_BOOL);
    }
    for (int i = 1; i <= 2; i++) {
        x[i] = lifts ? kr_gpu_lift(b, x[i]) : x[i];
        x[i] = is_number(x[i]) ? x[i] : kr_gpu_broadcast(b, x[i], full);
    }
    return kr_gpu_replace(b, node, inputs, &node->attrs);
}

/* A comparison may have only one reader, so all others read the floats that one selects. */
static kr_value *read_comparison_once(kr_builder *b, const kr_node *select)
{
    kr_value *truths = select->inputs[0];
    if (truths->use_count == 1 || !kr_gpu_is_binary(truths->node))
        return NULL;
    kr_value *reals = kr_gpu_reals(b, truths);
    if (reals == select->outputs)
        return NULL;
    return kr_select(b, kr_cast(b, reals, KR_BOOL), select->inputs[1], select->inputs[2]);
}

const kr_rule kr_gpu_elementwise_rules[] = {
    KR_RULE(KR_EVERY_OP, compute_constant_data),
    KR_RULE(KR_ANY_ELEMENTWISE, merge_batch_into_height),
    KR_RULE(KR_OP_ADD, add_to_full_operand),
    KR_RULE(KR_OP_CAST, read_truths_by_selecting),
    KR_RULE(KR_OP_RESHAPE, read_truths_by_selecting),
    KR_RULE(KR_OP_SELECT, select_among_full_operands),
    KR_RULE(KR_OP_SELECT, read_comparison_once),
    KR_RULE(KR_EVERY_OP, copy_repeated_operand),
    {0},
};
