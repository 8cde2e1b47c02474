/* Dimensions as int32 operators. Each is a tensor of the shape [1]. */
#include <stdlib.h>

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
static kr_out_tensor *every(kr_emitter *e, kr_out_tensor *list, int64_t start, kr_out_tensor *end,
                            int64_t step, kr_dim length)
{
    kr_out_tensor *first = kr_emit_size(e, start), *stride = kr_emit_size(e, step);
    return kr_tfl_add(e, KR_TFL_STRIDED_SLICE, KR_TENSORS(list, first, end, stride),
                      KR_TFL_OPTIONS(KR_FB_INT(0)), kr_new_tensor(e, KR_I32, KR_SHAPE(length)));
}

static kr_out_tensor *read_axis(kr_emitter *e, const kr_value *value, int axis)
{
    kr_out_tensor *shape = shape_of(e, value);
    if (kr_rank(value) == 1)
        return shape;
    if (kr_tfl_model_of(e)->prepares_sizes)
        return every(e, shape, axis, kr_emit_size(e, axis + 1), 1, 1);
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
static kr_out_tensor *one_if_zero(kr_emitter *e, kr_out_tensor *n, kr_out_tensor *size)
{
    kr_out_tensor *list = every(e, size, 0, n, 1, kr_new_size(e->builder, 1));
    kr_out_tensor *axes = kr_emit_size(e, 0);
    return kr_tfl_add(e, KR_TFL_REDUCE_PROD, KR_TENSORS(list, axes),
                      KR_TFL_OPTIONS(KR_FB_BYTE(true)), kr_new_tensor(e, KR_I32, KR_SHAPE(1)));
}

/* Takes the constant out of x + constant. */
static kr_dim without_constant(kr_dims *dims, kr_dim sum, int64_t *constant)
{
    const kr_expr *expr = kr_dim_expr(dims, sum);
    *constant = expr->kind == KR_EXPR_SUM ? expr->constant : 0;
    return kr_dim_sub(dims, sum, *constant);
}

/* How many of first, first + stride, ... are below both limits: the length of a slice of a range.
 */
static kr_out_tensor *count_below(kr_emitter *e, int64_t first, int64_t stride,
                                  kr_out_tensor *limit, kr_out_tensor *other_limit)
{
    const kr_dim numbers[] = {kr_min64(first, 0), 1};
    kr_out_tensor *start = kr_emit_sizes(e, KR_SCALAR, &numbers[0]);
    kr_out_tensor *one = kr_emit_sizes(e, KR_SCALAR, &numbers[1]);
    kr_out_tensor *end = kr_tfl_reshape(e, limit, KR_SCALAR);
    kr_out_tensor *all = kr_new_tensor(e, KR_I32, KR_SHAPE(kr_new_size(e->builder, KR_MAX_SIZE)));
    kr_tfl_add(e, KR_TFL_RANGE, KR_TENSORS(start, end, one), NULL, all);
    return kr_tfl_shape(e, every(e, all, first - numbers[0], other_limit, stride,
                                 kr_new_size(e->builder, KR_MAX_SIZE)));
}

/* The steps of a window, (n + c) / stride but at least 0; or NULL for another size. */
static kr_out_tensor *count_steps(kr_emitter *e, kr_dim steps)
{
    kr_dims *dims = e->builder->dims;
    int64_t whole, rest;
    const kr_expr *quotient = kr_dim_expr(dims, without_constant(dims, steps, &whole));
    if (quotient->kind != KR_EXPR_FLOOR_DIV || !kr_is_static(quotient->operands[1]))
        return NULL;
    kr_dim n = without_constant(dims, quotient->operands[0], &rest);
    int64_t stride = quotient->operands[1], first = stride - 1 - rest - whole * stride;
    if (kr_dim_range(dims, n).low < 0 || llabs(first) > KR_MAX_RUNTIME_DIM)
        return NULL;
    kr_out_tensor *limit = kr_emit_size(e, n);
    return count_below(e, first, stride, limit, kr_emit_size(e, KR_MAX_SIZE));
}

/* The x of max(x, 1); or 0. */
static kr_dim raised_to_one(const kr_dims *dims, kr_dim size)
{
    const kr_expr *max = kr_is_static(size) ? NULL : kr_dim_expr(dims, size);
    bool matches =
        max && max->kind == KR_EXPR_MAX && (max->operands[0] == 1 || max->operands[1] == 1);
    return matches ? max->operands[max->operands[0] == 1] : 0;
}

/* A pool whose first window may be short has max(steps, 1) of them, or at most other steps. */
static kr_out_tensor *count_windows(kr_emitter *e, const kr_expr *expr)
{
    kr_dims *dims = e->builder->dims;
    for (int i = 0; expr->kind == KR_EXPR_MIN && i < 2; i++) {
        kr_dim other = expr->operands[1 - i];
        kr_out_tensor *most = raised_to_one(dims, expr->operands[i]) && !kr_is_static(other) &&
                                      kr_dim_range(dims, other).low >= 0
                                  ? count_steps(e, other)
                                  : NULL;
        if (most)
            return count_below(e, 0, 1, most, kr_emit_size(e, expr->operands[i]));
    }
    kr_dim raised = raised_to_one(dims, expr->self);
    kr_out_tensor *steps = raised ? count_steps(e, raised) : NULL;
    return steps ? one_if_zero(e, steps, steps) : NULL;
}

/* ADD and MAXIMUM wait until the model runs. The tensors that they size are then dynamic: an app
 * cannot ask for their shapes in advance, and most delegates refuse the model. So the sizes that
 * fill an empty batch, max(n, 1) and max(n, 1) - n, are spelled with operators that do not wait. So
 * are those of pools. */
static kr_out_tensor *spell_early(kr_emitter *e, const kr_expr *expr)
{
    kr_dims *dims = e->builder->dims;
    if (!kr_tfl_model_of(e)->prepares_sizes || expr->kind == KR_EXPR_SYMBOL ||
        expr->symbol_count > 1)
        return NULL;
    kr_dim n = expr->symbols[0], filled = kr_dim_max(dims, n, 1), rest;
    kr_dim added = kr_dim_sub(dims, filled, n), factor = kr_dim_factor(dims, expr->self, &rest);
    if (expr->self == filled || expr->self == added) {
        kr_out_tensor *count = kr_emit_size(e, n);
        return one_if_zero(e, count, expr->self == filled ? count : kr_emit_size(e, 0));
    }
    if (rest != added)
        return count_windows(e, expr);
    kr_out_tensor *rows = kr_emit_size(e, added);
    return compute(e, KR_TFL_MUL, KR_TENSORS(rows, kr_emit_size(e, factor)));
}

const kr_size_arithmetic kr_tfl_sizes = {KR_I32,  1,           "LiteRT", read_axis,  read_scalar,
                                         combine, select_size, join,     spell_early};
