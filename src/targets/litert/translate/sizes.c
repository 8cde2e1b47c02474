/* Dimensions as int32 operators. Each is a tensor of the shape [1]. */
#include "targets/litert/translate/translate.h"

static kr_out_tensor *compute(kr_emitter *e, kr_tfl_builtin builtin, kr_out_tensors inputs)
{
    bool has_activation = builtin == KR_TFL_ADD || builtin == KR_TFL_MUL;
    return kr_tfl_add(e, builtin, inputs, has_activation ? KR_TFL_OPTIONS(KR_FB_BYTE(0)) : NULL,
                      kr_new_tensor(e, builtin == KR_TFL_EQUAL ? KR_BOOL : KR_I32, KR_SHAPE(1)));
}

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *x, kr_out_tensor *y)
{
    static const kr_tfl_builtin builtins[] = {
        [KR_SIZE_ADD] = KR_TFL_ADD,
        [KR_SIZE_MUL] = KR_TFL_MUL,
        [KR_SIZE_FLOOR_DIV] = KR_TFL_FLOOR_DIV,
        [KR_SIZE_DIV] = KR_TFL_FLOOR_DIV,
        [KR_SIZE_MIN] = KR_TFL_MINIMUM,
        [KR_SIZE_MAX] = KR_TFL_MAXIMUM,
    };
    return compute(e, builtins[op], KR_TENSORS(x, y));
}

static kr_out_tensor *select_size(kr_emitter *e, kr_out_tensor *const operands[4])
{
    kr_out_tensor *is_equal = compute(e, KR_TFL_EQUAL, KR_TENSORS(operands[0], operands[1]));
    return compute(e, KR_TFL_SELECT_V2, KR_TENSORS(is_equal, operands[2], operands[3]));
}

kr_out_tensor *kr_tfl_shape(kr_emitter *e, kr_out_tensor *x)
{
    return kr_tfl_add(e, KR_TFL_SHAPE, KR_TENSORS(x),
                      KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_type_code(KR_I32))),
                      kr_new_tensor(e, KR_I32, KR_SHAPE(x->shape.rank)));
}

static kr_out_tensor *shape_of(kr_emitter *e, const kr_value *value)
{
    kr_out_tensor *shape = kr_find_sizes(e, KR_SHAPE(kr_rank(value)), value->shape.dims);
    if (shape)
        return shape;
    const kr_node *dequantize = kr_producer_if(value, KR_OP_DEQUANTIZE);
    shape = kr_tfl_shape(e, kr_tensor_of(e, dequantize ? dequantize->inputs[0] : value));
    kr_provide_sizes(e, value->shape.dims, shape);
    return shape;
}

/* Unlike SLICE, this runs while LiteRT prepares the model. It stops at the end of the list. */
static kr_out_tensor *between(kr_emitter *e, kr_out_tensor *list, int start, kr_dim end)
{
    kr_out_tensor *first = kr_emit_size(e, start), *last = kr_emit_size(e, end);
    kr_out_tensor *step = kr_emit_size(e, 1);
    kr_dim length = kr_dim_min(e->builder->dims, end, list->shape.dims[0]);
    length = kr_dim_sub(e->builder->dims, length, start);
    return kr_tfl_add(e, KR_TFL_STRIDED_SLICE, KR_TENSORS(list, first, last, step),
                      KR_TFL_OPTIONS(KR_FB_INT(0)), kr_new_tensor(e, KR_I32, KR_SHAPE(length)));
}

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    kr_out_tensor *shape = shape_of(e, value);
    if (kr_rank(value) == 1)
        return shape;
    if (kr_tfl_model_of(e)->prepares_sizes)
        return between(e, shape, axis, axis + 1);
    kr_out_tensor *start = kr_emit_size(e, axis), *length = kr_emit_size(e, 1);
    return compute(e, KR_TFL_SLICE, KR_TENSORS(shape, start, length));
}

static kr_out_tensor *read_scalar(kr_emitter *e, const kr_value *value)
{
    return kr_tfl_reshape(e, kr_tensor_of(e, value), KR_SHAPE(1));
}

static kr_out_tensor *join(kr_emitter *e, kr_out_tensors parts, kr_shape shape)
{
    return kr_tfl_add(e, KR_TFL_CONCATENATION, parts, KR_TFL_OPTIONS(KR_FB_INT(0)),
                      kr_new_tensor(e, KR_I32, shape));
}

/* `size`, or 1 if n is 0: the product of a list that is then empty. */
static kr_out_tensor *one_if_zero(kr_emitter *e, kr_dim n, kr_dim size)
{
    kr_out_tensor *list = between(e, kr_emit_size(e, size), 0, n), *axes = kr_emit_size(e, 0);
    return kr_tfl_add(e, KR_TFL_REDUCE_PROD, KR_TENSORS(list, axes),
                      KR_TFL_OPTIONS(KR_FB_BYTE(true)), kr_new_tensor(e, KR_I32, KR_SHAPE(1)));
}

/* ADD and MAXIMUM wait until the model runs. The tensors that they size are then dynamic: an app
 * cannot ask for their shapes in advance, and most delegates refuse the model. So the sizes that
 * fill an empty batch, max(n, 1) and max(n, 1) - n, are spelled with operators that do not wait. */
static kr_out_tensor *spell_early(kr_emitter *e, const kr_expr *expr)
{
    kr_dims *dims = e->builder->dims;
    if (!kr_tfl_model_of(e)->prepares_sizes || expr->kind == KR_EXPR_SYMBOL ||
        expr->symbol_count > 1)
        return NULL;
    kr_dim n = expr->symbols[0], filled = kr_dim_max(dims, n, 1), rest;
    kr_dim added = kr_dim_sub(dims, filled, n), factor = kr_dim_factor(dims, expr->self, &rest);
    if (expr->self == filled || expr->self == added)
        return one_if_zero(e, n, expr->self == filled ? n : 0);
    if (rest != added)
        return NULL;
    kr_out_tensor *rows = kr_emit_size(e, added);
    return compute(e, KR_TFL_MUL, KR_TENSORS(rows, kr_emit_size(e, factor)));
}

const kr_size_arithmetic kr_tfl_sizes = {KR_I32,  1,           "LiteRT", read_axis,  read_scalar,
                                         combine, select_size, join,     spell_early};
