/* Reshaping and transposing. */
#include <string.h>

#include "targets/onnx/translate/translate.h"

/* The unit axes whose removal leaves the other shape; none if there are no such. */
static kr_axes extra_units(kr_shape longer, kr_shape shorter)
{
    kr_axes extra = 0;
    for (int axis = 0, matched = 0; axis < longer.rank; axis++) {
        if (matched < shorter.rank && longer.dims[axis] == shorter.dims[matched])
            matched++;
        else if (longer.dims[axis] == 1)
            extra |= KR_AXIS(axis);
    }
    return kr_shape_equal(kr_shape_without(longer, extra), shorter) ? extra : 0;
}

/* The shape with 0 for the symbols that stay in place, or else with -1 for a lone one. The two are
 * not mixed, since -1 is ambiguous beside a size that turns out to be 0. */
static kr_shape spelled_statically(kr_shape from, kr_shape to)
{
    kr_shape copying = to;
    for (int axis = 0; axis < to.rank; axis++) {
        if (kr_is_static(to.dims[axis]))
            continue;
        if (kr_shape_is_static(kr_shape_with(to, axis, -1)))
            return kr_shape_with(to, axis, -1);
        if (axis < from.rank && from.dims[axis] == to.dims[axis])
            copying.dims[axis] = 0;
    }
    return kr_shape_is_static(copying) ? copying : to;
}

kr_out_tensor *kr_onnx_emit_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    kr_axes added = extra_units(shape, x->shape), removed = extra_units(x->shape, shape);
    if (added || removed)
        return kr_emit(e, added ? "Unsqueeze" : "Squeeze",
                       KR_TENSORS(x, kr_emit_axes(e, added | removed)), x->dtype, shape);
    kr_shape list = kr_shape_is_empty(shape) ? shape : spelled_statically(x->shape, shape);
    kr_out_tensor *y =
        kr_emit(e, "Reshape", KR_TENSORS(x, kr_emit_size_list(e, list)), x->dtype, shape);
    if (kr_shape_is_empty(shape) || !kr_shape_is_static(list))
        kr_set_int(e, "allowzero", 1);
    return y;
}

/* What the tensor was made from, if that was by this op. */
static kr_out_tensor *before(const kr_out_tensor *x, const char *op)
{
    return x->producer && strcmp(x->producer->type, op) == 0 ? x->producer->inputs.items[0] : NULL;
}

static kr_out_tensor *transpose(kr_emitter *e, kr_out_tensor *x, kr_perm perm)
{
    if (kr_perm_is_identity(perm))
        return x;
    if (before(x, "Transpose")) {
        kr_perm first = {perm.rank};
        for (int i = 0; i < perm.rank; i++)
            first.axes[i] = (uint16_t)x->producer->attributes.items->ints[i];
        return transpose(e, before(x, "Transpose"), kr_perm_compose(first, perm));
    }
    int64_t axes[KR_MAX_RANK];
    for (int i = 0; i < perm.rank; i++)
        axes[i] = perm.axes[i];
    kr_out_tensor *y =
        kr_emit(e, "Transpose", KR_TENSORS(x), x->dtype, kr_shape_permute(x->shape, perm));
    kr_set_ints(e, "perm", axes, perm.rank);
    return y;
}

kr_out_tensor *kr_onnx_emit_transposed(kr_emitter *e, const kr_value *value, kr_perm perm)
{
    if (kr_constant_of(value) && !kr_perm_is_identity(perm))
        return kr_onnx_emit_constant(e, kr_constant_of(value), perm);
    return transpose(e, kr_tensor_of(e, value), perm);
}

static kr_out_tensor *translate_transpose(kr_emitter *e, const kr_node *node)
{
    return transpose(e, e->operands[0], node->attrs.perm);
}

/* ---- Reshapes that end a larger op ---- */

bool kr_onnx_drops(const kr_node *reshape, kr_axes axes)
{
    kr_shape from = reshape->inputs[0]->shape;
    return (axes & ~kr_unit_axes(from)) == 0 &&
           kr_shape_equal(kr_shape_without(from, axes), reshape->outputs->shape);
}

static kr_out_tensor *as_reduction(kr_emitter *e, const kr_node *reshape)
{
    const kr_node *node = reshape->inputs[0]->node;
    const kr_family *family = kr_ops[node->op].family;
    if (!kr_onnx_mergeable(reshape->inputs[0], node->op) ||
        (family != &kr_family_reduce && family != &kr_family_arg_reduce) ||
        kr_onnx_is_global_pool(e->builder, node))
        return NULL;
    kr_axes axes = family == &kr_family_reduce ? node->attrs.axes : KR_AXIS(node->attrs.axis);
    return kr_onnx_drops(reshape, axes) ? kr_onnx_emit_reduce(e, node, false) : NULL;
}

static kr_out_tensor *translate_reshape(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_onnx_emit_pick(e, node);
    y = y ? y : as_reduction(e, node);
    return y ? y : kr_onnx_emit_reshape(e, e->operands[0], node->outputs->shape);
}

const kr_translation kr_onnx_reshaping_translations[KR_OP_COUNT] = {
    [KR_OP_RESHAPE] = {.translate = translate_reshape},
    [KR_OP_TRANSPOSE] = {.translate = translate_transpose},
};
