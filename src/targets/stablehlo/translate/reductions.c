/* Ops that combine or order the elements along axes. */
#include "targets/stablehlo/translate/translate.h"

void kr_hlo_set_combiner(kr_emitter *e, kr_scatter_mode mode)
{
    static const char *const combiners[][2] = {
        [KR_SCATTER_ADD] = {"add", "or"},
        [KR_SCATTER_MUL] = {"multiply", "and"},
        [KR_SCATTER_MIN] = {"minimum", "and"},
        [KR_SCATTER_MAX] = {"maximum", "or"},
    };
    kr_dtype dtype = kr_last_op(e)->inputs.items[0]->dtype;
    kr_emitter *inner = kr_begin_region(e);
    kr_out_tensor *total = kr_add_input(inner, dtype, KR_SCALAR);
    kr_out_tensor *next = kr_add_input(inner, dtype, KR_SCALAR);
    if (mode != KR_SCATTER_REPLACE)
        next = kr_hlo_binary(inner, combiners[mode][dtype == KR_BOOL], total, next);
    kr_add_output(inner, next);
    kr_last_op(e)->regions[0] = inner->graph;
}

kr_out_tensor *kr_hlo_reduce(kr_emitter *e, const char *type, kr_shape shape, kr_scatter_mode mode)
{
    kr_out_tensor *x = kr_operand(e, 0);
    kr_out_tensor *identity = kr_emit_scalar(e, x->dtype, kr_scatter_identity(mode, x->dtype));
    kr_out_tensor *totals = kr_emit(e, type, KR_TENSORS(x, identity), x->dtype, shape);
    kr_hlo_set_combiner(e, mode);
    return totals;
}

static kr_out_tensor *translate_reduce(kr_emitter *e, const kr_node *node)
{
    kr_shape shape = kr_shape_without(node->inputs[0]->shape, node->attrs.axes);
    kr_out_tensor *totals = kr_hlo_reduce(e, "reduce", shape, e->row->code);
    kr_hlo_set_axes(e, "dimensions", node->attrs.axes);
    return kr_hlo_reshape(e, totals, node->outputs->shape);
}

/* Whether element a, at index i, goes before b, at j. Ties go to the first. Sorting needs a total
 * order, so NaN is greatest. */
static kr_out_graph *comparator(kr_emitter *e, kr_dtype dtype)
{
    kr_out_tensor *a = kr_add_input(e, dtype, KR_SCALAR), *b = kr_add_input(e, dtype, KR_SCALAR);
    kr_out_tensor *i = kr_add_input(e, KR_I32, KR_SCALAR), *j = kr_add_input(e, KR_I32, KR_SCALAR);
    kr_out_tensor *is_earlier = kr_hlo_compare(e, "LT", i, j);
    kr_out_tensor *wins = kr_hlo_binary(e, "and", kr_hlo_compare(e, "EQ", a, b), is_earlier);
    wins = kr_hlo_binary(e, "or", kr_hlo_compare(e, "GT", a, b), wins);
    if (kr_is_float(dtype)) {
        kr_out_tensor *is_nan = kr_hlo_compare(e, "NE", a, a);
        kr_out_tensor *nan_wins = kr_hlo_binary(e, "or", kr_hlo_compare(e, "EQ", b, b), is_earlier);
        wins = kr_hlo_select(e, KR_TENSORS(is_nan, nan_wins, wins));
    }
    kr_add_output(e, wins);
    return e->graph;
}

static kr_out_tensor *translate_top_k(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = kr_operand(e, 0);
    int rank = x->shape.rank;
    kr_out_tensor *places = kr_hlo_iota(e, x->shape, rank - 1);
    kr_out_tensor *sorted = kr_emit(e, "sort", KR_TENSORS(x, places), x->dtype, x->shape);
    places = kr_add_result(e, sorted->producer, KR_I32, x->shape);
    kr_set_int(e, "dimension", rank - 1);
    sorted->producer->regions[0] = comparator(kr_begin_region(e), x->dtype);

    kr_shape start = kr_shape_filled(rank, 0), step = kr_shape_filled(rank, 1);
    e->tensors[node->outputs[1].id] = kr_hlo_slice(e, places, start, node->outputs->shape, step);
    return kr_hlo_slice(e, sorted, start, node->outputs->shape, step);
}

const kr_translation kr_hlo_reductions[KR_OP_COUNT] = {
    [KR_OP_REDUCE_SUM] = {.translate = translate_reduce, .code = KR_SCATTER_ADD},
    [KR_OP_REDUCE_PROD] = {.translate = translate_reduce, .code = KR_SCATTER_MUL},
    [KR_OP_REDUCE_MIN] = {.translate = translate_reduce, .code = KR_SCATTER_MIN},
    [KR_OP_REDUCE_MAX] = {.translate = translate_reduce, .code = KR_SCATTER_MAX},
    [KR_OP_TOP_K] = {.translate = translate_top_k},
};
