/* LayerNormalization and InstanceNormalization, which take in the scale and bias after them. */
#include "targets/onnx/emitter.h"

typedef struct form {
    const char *op;
    kr_axes scaled; /* the axes along which its scale and bias lie */
} form;

enum { LAYER, INSTANCE, FORM_COUNT };

/* A form that does not fit has no op. */
static form form_of(const kr_node *normalize, int kind)
{
    const kr_value *x = normalize->inputs[0];
    kr_axes axes = normalize->attrs.normalize.axes;
    int first = kind == LAYER && axes ? __builtin_ctz(axes) : 2;
    form f = kind == LAYER ? (form){"LayerNormalization", axes}
                           : (form){"InstanceNormalization", KR_AXIS(1)};
    bool fits = axes && axes == kr_axes_between(first, kr_rank(x)) &&
                kr_shape_is_static(kr_shape_without(x->shape, ~f.scaled)) &&
                (kind == LAYER || x->dtype != KR_F64);
    return fits ? f : (form){0};
}

const char *kr_ox_check_normalize(kr_builder *b, const kr_node *node)
{
    (void)b;
    return form_of(node, LAYER).op || form_of(node, INSTANCE).op
               ? NULL
               : "it is neither a layer norm nor an instance norm";
}

static bool can_take(form f, const kr_value *operand)
{
    return !operand || (kr_constant_of(operand) &&
                        kr_shape_is_all(kr_shape_without(operand->shape, f.scaled), 1));
}

static kr_ox_tensor *parameter(kr_ox_emitter *e, form f, const kr_value *operand, double otherwise)
{
    const kr_value *y = e->node->outputs;
    kr_shape shape = kr_shape_without(y->shape, ~f.scaled);
    if (!operand)
        return kr_ox_filled(e, y->dtype, shape, otherwise);
    const kr_constant *c = kr_constant_reshape(e->arena, kr_constant_of(operand),
                                               kr_shape_without(operand->shape, ~f.scaled));
    return kr_ox_constant(e, kr_constant_broadcast(e->arena, c, shape),
                          kr_perm_identity(shape.rank));
}

/* If *node applies this op to a result that it can merge with, steps back to that one's producer
 * and returns the other operand. */
static const kr_value *peel(const kr_node **node, kr_op op)
{
    if ((*node)->op != op)
        return NULL;
    const kr_value *x = (*node)->inputs[0], *operand = (*node)->inputs[1];
    if (!kr_ox_mergeable(x, x->node->op) || !kr_shape_equal(x->shape, (*node)->outputs->shape))
        return NULL;
    *node = x->node;
    return operand;
}

kr_ox_tensor *kr_ox_normalization(kr_ox_emitter *e, const kr_node *last)
{
    const kr_node *node = last;
    const kr_value *bias = peel(&node, KR_OP_ADD), *scale = peel(&node, KR_OP_MUL);
    if (node->op != KR_OP_NORMALIZE)
        return NULL;

    /* Over several axes, an instance norm has the smaller scale. */
    kr_axes axes = node->attrs.normalize.axes;
    for (int i = 0; i < FORM_COUNT; i++) {
        int kind = axes & (axes - 1) ? INSTANCE - i : i;
        form f = form_of(node, kind);
        if (!f.op || !can_take(f, scale) || !can_take(f, bias))
            continue;
        kr_ox_tensor *factors = parameter(e, f, scale, 1);
        kr_ox_tensor *terms = bias || kind == INSTANCE ? parameter(e, f, bias, 0) : NULL;
        kr_ox_tensor *y =
            kr_ox_apply(e, f.op, KR_OX_LIST(kr_ox_tensor_of(e, node->inputs[0]), factors, terms));
        if (kind == LAYER)
            kr_ox_set_int(e, "axis", -__builtin_popcount(axes));
        kr_ox_set_float(e, "epsilon", node->attrs.normalize.epsilon);
        return y;
    }
    return NULL;
}

const kr_ox_translation kr_ox_norm_ops[] = {
    {KR_OP_NORMALIZE, kr_ox_normalization},
    {0},
};
