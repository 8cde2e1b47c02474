/* LayerNormalization and InstanceNormalization, which take in the scale and bias after them. */
#include "targets/onnx/translate/translate.h"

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

const char *kr_onnx_check_normalize(kr_builder *b, const kr_node *node)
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

static kr_out_tensor *parameter(kr_emitter *e, form f, const kr_value *operand, double otherwise)
{
    const kr_value *y = e->node->outputs;
    kr_shape shape = kr_shape_without(y->shape, ~f.scaled);
    if (!operand)
        return kr_emit_filled(e, y->dtype, shape, otherwise);
    const kr_constant *c = kr_constant_reshape(e->arena, kr_constant_of(operand),
                                               kr_shape_without(operand->shape, ~f.scaled));
    return kr_onnx_emit_constant(e, kr_constant_broadcast(e->arena, c, shape),
                                 kr_perm_identity(shape.rank));
}

/* If *node applies this op to a result that it can merge with, steps back to that one's producer
 * and returns the other operand. */
static const kr_value *peel(const kr_node **node, kr_op op)
{
    if ((*node)->op != op)
        return NULL;
    const kr_value *x = (*node)->inputs[0], *operand = (*node)->inputs[1];
    if (!kr_onnx_mergeable(x, x->node->op) || !kr_shape_equal(x->shape, (*node)->outputs->shape))
        return NULL;
    *node = x->node;
    return operand;
}

kr_out_tensor *kr_onnx_emit_normalization(kr_emitter *e, const kr_node *last)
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
        kr_out_tensor *factors = parameter(e, f, scale, 1);
        kr_out_tensor *terms = bias || kind == INSTANCE ? parameter(e, f, bias, 0) : NULL;
        kr_out_tensor *y =
            kr_emit_like(e, f.op, KR_TENSORS(kr_tensor_of(e, node->inputs[0]), factors, terms));
        if (kind == LAYER)
            kr_set_int(e, "axis", -__builtin_popcount(axes));
        kr_set_real(e, "epsilon", node->attrs.normalize.epsilon);
        return y;
    }
    return NULL;
}

const kr_translation kr_onnx_norm_translations[KR_OP_COUNT] = {
    [KR_OP_NORMALIZE] = {.translate = kr_onnx_emit_normalization},
};
