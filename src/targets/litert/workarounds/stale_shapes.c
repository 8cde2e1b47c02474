/* Works around a fault in LiteRT's RESHAPE (seen in 2.4.1).
 *
 * Operators are prepared again only after a dynamic tensor has changed its shape. The result of a
 * RESHAPE shares its operand's memory, and so is not dynamic. If a number in the data gives it
 * another shape in a later run, the operators after it keep the old one. So such a size is first
 * made the length of a RANGE, which is dynamic. */
#include "targets/litert/workarounds/workarounds.h"

/* A size that is read from an axis changes only along with some tensor's shape. */
static bool follows_a_number(kr_dims *dims, kr_dim size)
{
    const kr_expr *expr = kr_is_static(size) ? NULL : kr_dim_expr(dims, size);
    for (int i = 0; expr && i < expr->symbol_count; i++) {
        const kr_node *binder = kr_dim_expr(dims, expr->symbols[i])->binder;
        if (binder && binder->op == KR_OP_BIND && binder->attrs.bind.axis < 0)
            return true;
    }
    return false;
}

static kr_out_tensor *length_of_range(kr_emitter *e, kr_dim size)
{
    kr_out_tensors bounds = {0};
    const kr_dim numbers[] = {0, size, 1};
    for (int i = 0; i < KR_COUNT_OF(numbers); i++) {
        kr_out_tensor *number = kr_emit_sizes(e, KR_SCALAR, &numbers[i]);
        KR_PUSH(e->arena, bounds, number);
    }
    kr_out_tensor *range =
        kr_tfl_add(e, KR_TFL_RANGE, bounds, NULL, kr_new_tensor(e, KR_I32, KR_SHAPE(size)));
    return kr_tfl_shape(e, range);
}

kr_out_tensor *kr_tfl_watched_sizes(kr_emitter *e, kr_shape shape)
{
    kr_axes watched = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        watched |= follows_a_number(e->builder->dims, shape.dims[axis]) ? KR_AXIS(axis) : 0;
    if (!watched)
        return NULL;
    kr_purpose purpose = e->purpose;
    e->purpose = KR_FOR_SIZES;
    kr_out_tensors parts = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_out_tensor *size =
            (kr_has_axis(watched, axis) ? length_of_range : kr_emit_size)(e, shape.dims[axis]);
        KR_PUSH(e->arena, parts, size);
    }
    kr_out_tensor *sizes = kr_tfl_sizes.join(e, parts, KR_SHAPE(shape.rank));
    e->purpose = purpose;
    return sizes;
}
