/* Ops that combine or order the elements along axes. */
#include <math.h>

#include "targets/stablehlo/emitter.h"

kr_hlo_value kr_hlo_combining_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands,
                                 kr_shape shape, const char *attributes, kr_scatter_mode mode)
{
    static const char *const combiners[][2] = {
        [KR_SCATTER_ADD] = {"add", "or"},
        [KR_SCATTER_MUL] = {"multiply", "and"},
        [KR_SCATTER_MIN] = {"minimum", "and"},
        [KR_SCATTER_MAX] = {"maximum", "or"},
    };
    kr_dtype dtype = operands.items->dtype;
    kr_hlo_value result = kr_hlo_new(e, dtype, shape);
    kr_hlo_value total = kr_hlo_new(e, dtype, KR_SCALAR), next = kr_hlo_new(e, dtype, KR_SCALAR);
    kr_hlo_operation op = {name, operands, {1, &result}, attributes};
    kr_hlo_begin(e, &op);
    kr_hlo_begin_region(e, &op, KR_HLO_LIST(total, next));
    if (mode != KR_SCATTER_REPLACE)
        next = kr_hlo_binary(e, combiners[mode][dtype == KR_BOOL], total, next);
    kr_hlo_end_region(e, KR_HLO_LIST(next));
    kr_hlo_end(e, &op);
    return result;
}

static const char *dimensions(kr_hlo_emitter *e, kr_axes axes)
{
    return kr_format(e->arena, "dimensions = %s", kr_hlo_array(e, kr_hlo_list_axes(axes)));
}

kr_hlo_value kr_hlo_emit_reduce(kr_hlo_emitter *e)
{
    const kr_node *node = e->node;
    kr_scatter_mode mode = node->op == KR_OP_REDUCE_SUM    ? KR_SCATTER_ADD
                           : node->op == KR_OP_REDUCE_PROD ? KR_SCATTER_MUL
                           : node->op == KR_OP_REDUCE_MIN  ? KR_SCATTER_MIN
                                                           : KR_SCATTER_MAX;
    kr_hlo_value x = kr_hlo_input(e, 0);
    kr_hlo_value identity = kr_hlo_scalar(e, x.dtype, kr_scatter_identity(mode, x.dtype));
    kr_hlo_value totals = kr_hlo_combining_op(e, "reduce", KR_HLO_LIST(x, identity),
                                              kr_shape_without(x.shape, node->attrs.axes),
                                              dimensions(e, node->attrs.axes), mode);
    return kr_hlo_reshape(e, totals, node->outputs->shape);
}

/* An element and its index. */
typedef struct candidate {
    kr_hlo_value element, index;
} candidate;

static candidate new_candidate(kr_hlo_emitter *e, kr_dtype dtype, kr_shape shape)
{
    kr_hlo_value element = kr_hlo_new(e, dtype, shape);
    return (candidate){element, kr_hlo_new(e, KR_I32, shape)};
}

/* Ties go to the first, whatever order the runtime takes the elements in. */
static kr_hlo_value beats(kr_hlo_emitter *e, const char *direction, candidate a, candidate b)
{
    kr_hlo_value better = kr_hlo_compare(e, direction, a.element, b.element);
    kr_hlo_value tied = kr_hlo_compare(e, "EQ", a.element, b.element);
    kr_hlo_value earlier = kr_hlo_compare(e, "LT", a.index, b.index);
    return kr_hlo_binary(e, "or", better, kr_hlo_binary(e, "and", tied, earlier));
}

/* As when scanning for a better element: a NaN wins in first place, and loses anywhere else. */
static kr_hlo_value without_nan(kr_hlo_emitter *e, candidate all, double worst)
{
    kr_hlo_value x = all.element;
    kr_hlo_value is_first = kr_hlo_compare(e, "EQ", all.index, kr_hlo_integer(e, KR_I32, 0));
    kr_hlo_value best = kr_hlo_scalar(e, x.dtype, -worst);
    kr_hlo_value stand_in = kr_hlo_select(e, is_first, best, kr_hlo_scalar(e, x.dtype, worst));
    return kr_hlo_select(e, kr_hlo_compare(e, "NE", x, x), stand_in, x);
}

kr_hlo_value kr_hlo_emit_arg_reduce(kr_hlo_emitter *e)
{
    int axis = e->node->attrs.axis;
    bool is_max = e->node->op == KR_OP_ARG_MAX;
    kr_hlo_value x = kr_hlo_input(e, 0);
    double worst = is_max ? kr_dtype_lowest(x.dtype) : kr_dtype_highest(x.dtype);
    candidate all = {x, kr_hlo_iota(e, x.shape, axis)};
    if (kr_is_float(x.dtype))
        all.element = without_nan(e, all, worst);
    kr_hlo_value loser = kr_hlo_scalar(e, x.dtype, worst);
    candidate none = {loser, kr_hlo_integer(e, KR_I32, INT32_MAX)};

    candidate winners = new_candidate(e, x.dtype, kr_shape_without(x.shape, KR_AXIS(axis)));
    candidate a = new_candidate(e, x.dtype, KR_SCALAR), b = new_candidate(e, x.dtype, KR_SCALAR);
    kr_hlo_operation op = {"reduce", KR_HLO_LIST(all.element, all.index, none.element, none.index),
                           KR_HLO_LIST(winners.element, winners.index),
                           dimensions(e, KR_AXIS(axis))};
    kr_hlo_begin(e, &op);
    kr_hlo_begin_region(e, &op, KR_HLO_LIST(a.element, a.index, b.element, b.index));
    kr_hlo_value stays = beats(e, is_max ? "GT" : "LT", a, b);
    kr_hlo_value element = kr_hlo_select(e, stays, a.element, b.element);
    kr_hlo_value index = kr_hlo_select(e, stays, a.index, b.index);
    kr_hlo_end_region(e, KR_HLO_LIST(element, index));
    kr_hlo_end(e, &op);
    return kr_hlo_reshape(e, winners.index, e->node->outputs->shape);
}

/* Sorting needs a total order, so NaN is greatest. */
static kr_hlo_value sorts_before(kr_hlo_emitter *e, candidate a, candidate b)
{
    kr_hlo_value wins = beats(e, "GT", a, b);
    if (!kr_is_float(a.element.dtype))
        return wins;
    kr_hlo_value is_nan = kr_hlo_compare(e, "NE", a.element, a.element);
    kr_hlo_value meets_number = kr_hlo_compare(e, "EQ", b.element, b.element);
    kr_hlo_value earlier = kr_hlo_compare(e, "LT", a.index, b.index);
    return kr_hlo_select(e, is_nan, kr_hlo_binary(e, "or", meets_number, earlier), wins);
}

kr_hlo_value kr_hlo_emit_top_k(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    int rank = x.shape.rank;
    kr_hlo_value indices = kr_hlo_iota(e, x.shape, rank - 1);
    candidate sorted = new_candidate(e, x.dtype, x.shape);
    candidate a = new_candidate(e, x.dtype, KR_SCALAR), b = new_candidate(e, x.dtype, KR_SCALAR);
    kr_hlo_operation op = {"sort", KR_HLO_LIST(x, indices),
                           KR_HLO_LIST(sorted.element, sorted.index),
                           kr_format(e->arena, "dimension = %d : i64", rank - 1)};
    kr_hlo_begin(e, &op);
    kr_hlo_begin_region(e, &op, KR_HLO_LIST(a.element, b.element, a.index, b.index));
    kr_hlo_value in_order = sorts_before(e, a, b);
    kr_hlo_end_region(e, KR_HLO_LIST(in_order));
    kr_hlo_end(e, &op);

    kr_shape start = kr_shape_filled(rank, 0), step = kr_shape_filled(rank, 1);
    kr_shape size = e->node->outputs->shape;
    e->numbers[e->node->outputs[1].id] = kr_hlo_slice(e, sorted.index, start, size, step).number;
    return kr_hlo_slice(e, sorted.element, start, size, step);
}
