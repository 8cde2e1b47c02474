/* Padding, scattering and reversing in simpler terms. */
#include <math.h>

#include "passes/legalize/forms.h"
#include "passes/legalize/lowering.h"
#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"

/* Where in an axis of the given size each of `count` positions, from `first` on, reads. */
static kr_value *padding_sources(kr_builder *b, kr_pad_mode mode, kr_dim size, kr_dim first,
                                 kr_dim count)
{
    kr_value *steps = kr_iota(b, count);
    kr_value *position = kr_add(b, steps, kr_dim_scalar(b, KR_I32, first));
    kr_dim last = kr_dim_sub(b->dims, size, 1);
    if (mode == KR_PAD_WRAP)
        return kr_binary(b, KR_OP_MOD, position, kr_dim_scalar(b, KR_I32, size));
    if (mode == KR_PAD_EDGE) {
        position = kr_binary_scalar(b, KR_OP_MAX, position, 0);
        return kr_binary(b, KR_OP_MIN, position, kr_dim_scalar(b, KR_I32, last));
    }
    kr_value *period =
        kr_dim_scalar(b, KR_I32, kr_dim_max(b->dims, kr_dim_mul(b->dims, 2, last), 1));
    kr_value *phase = kr_binary(b, KR_OP_MOD, position, period);
    return kr_binary(b, KR_OP_MIN, phase, kr_sub(b, period, phase));
}

static kr_value *pad_axis(kr_builder *b, kr_value *x, int axis, kr_pad_mode mode, kr_dim before,
                          kr_dim after)
{
    kr_dim size = kr_size(x, axis), first = kr_dim_sub(b->dims, 0, before);
    if (!kr_is_static(before) || !kr_is_static(after)) {
        kr_dim count = kr_dim_add(b->dims, size, kr_dim_add(b->dims, before, after));
        return kr_gather(b, x, padding_sources(b, mode, size, first, count), axis);
    }
    /* Gathering only the margins leaves the bulk to a plain copy. */
    kr_value *head = kr_gather(b, x, padding_sources(b, mode, size, first, before), axis);
    kr_value *tail = kr_gather(b, x, padding_sources(b, mode, size, size, after), axis);
    return kr_concat(b, KR_VALUES(head, x, tail), axis);
}

static kr_value *pad_by_gathering(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (node->attrs.pad.mode == KR_PAD_CONSTANT)
        return NULL;
    kr_value *x = node->inputs[0];
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim before = node->attrs.pad.before.dims[axis], after = node->attrs.pad.after.dims[axis];
        if (before != 0 || after != 0)
            x = pad_axis(b, x, axis, node->attrs.pad.mode, before, after);
    }
    return x;
}

/* One int32 row number for each list of coordinates, with x's indexed axes taken as one. */
static kr_value *row_numbers(kr_builder *b, const kr_value *x, kr_value *coordinates)
{
    int last = kr_rank(coordinates) - 1, depth = (int)kr_size(coordinates, last);
    kr_dim strides[KR_MAX_RANK];
    for (int axis = 0; axis < depth; axis++)
        strides[axis] = kr_shape_count(b->dims, kr_shape_between(x->shape, axis + 1, depth));
    kr_value *table = kr_cast(b, kr_merge_axes(b, coordinates, 0, last), KR_I32);
    table = kr_mul(b, table, kr_dims_value(b, KR_I32, KR_SHAPE(depth), strides));
    return kr_merge_axes(b, kr_reduce(b, KR_OP_REDUCE_SUM, table, KR_AXIS(1)), 0, 2);
}

/* x as a matrix whose rows are what one list of coordinates selects. */
static kr_value *as_rows(kr_builder *b, kr_value *x, int depth)
{
    return kr_merge_axes(b, kr_merge_axes(b, x, depth, kr_rank(x)), 0, depth);
}

static kr_value *gather_nd_by_rows(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *coordinates = node->inputs[1];
    kr_value *rows = as_rows(b, x, (int)kr_size(coordinates, -1));
    return kr_reshape(b, kr_gather(b, rows, row_numbers(b, x, coordinates), 0),
                      node->outputs->shape);
}

static kr_value *scatter_onto(kr_builder *b, kr_dim row_count, kr_value *numbers, kr_value *updates,
                              kr_scatter_mode mode)
{
    kr_value *blank = kr_full(b, updates->dtype, kr_shape_with(updates->shape, 0, row_count),
                              kr_scatter_identity(mode, updates->dtype));
    return kr_build(b, KR_OP_SCATTER_ND, KR_VALUES(blank, kr_unsqueeze(b, numbers, 1), updates),
                    &(kr_attrs){.segments = {mode, KR_ONLY(blank->dtype)}});
}

/* A tensor's rows, as picked from others. */
typedef struct picked_rows {
    kr_value *rows, *filler; /* the second is NULL, or one more row */
    kr_value *numbers;
} picked_rows;

/* Rows that are only cleared and padded on their way here, as a cache's are, need not be copied for
 * that: pad(select(mask, x, 0)) picks among the rows of x and one of zeros. */
static picked_rows trace_rows(kr_builder *b, kr_value *x, int depth)
{
    kr_dim count = kr_shape_count(b->dims, kr_shape_between(x->shape, 0, depth));
    int rank = kr_rank(x);
    const kr_node *pad = kr_private_producer_if(x, KR_OP_PAD);
    const kr_node *select = kr_private_producer_if(pad ? pad->inputs[0] : x, KR_OP_SELECT);
    kr_value *source = select ? select->inputs[1] : NULL;
    if (!select || !kr_is_splat(b, select->inputs[2], 0) || kr_rank(select->inputs[0]) != rank ||
        !kr_shape_equal(source->shape, select->outputs->shape) ||
        !kr_shape_is_all(kr_shape_between(select->inputs[0]->shape, depth, rank), 1) ||
        !kr_shape_equal(kr_shape_between(source->shape, depth, rank),
                        kr_shape_between(x->shape, depth, rank)) ||
        (pad && (pad->attrs.pad.mode != KR_PAD_CONSTANT || !kr_is_splat(b, pad->inputs[1], 0))))
        return (picked_rows){as_rows(b, x, depth), .numbers = kr_iota(b, count)};

    picked_rows p = {as_rows(b, source, depth)};
    p.filler = kr_full(b, x->dtype, kr_shape_with(p.rows->shape, 0, 1), 0);
    kr_value *filler = kr_dim_scalar(b, KR_I32, kr_size(p.rows, 0));
    kr_value *mask = kr_squeeze(b, select->inputs[0], kr_axes_between(depth, rank));
    p.numbers =
        kr_reshape(b, kr_iota(b, kr_size(p.rows, 0)), kr_shape_between(source->shape, 0, depth));
    p.numbers = kr_select(b, mask, p.numbers, filler);
    if (pad)
        p.numbers =
            kr_pad(b, p.numbers, kr_shape_between(pad->attrs.pad.before, 0, depth),
                   kr_shape_between(pad->attrs.pad.after, 0, depth), KR_PAD_CONSTANT, filler);
    p.numbers = kr_reshape(b, p.numbers, KR_SHAPE(count));
    return p;
}

/* Finds the last update of each row, and gathers either that or the old row. With constant
 * coordinates only the gather is left. */
static kr_value *replace_rows(kr_builder *b, picked_rows old, kr_value *numbers, kr_value *updates)
{
    kr_dim first_update = kr_dim_add(b->dims, kr_size(old.rows, 0), old.filler != NULL);
    kr_value *first = kr_dim_scalar(b, KR_I32, first_update);
    kr_value *places = kr_add(b, kr_iota(b, kr_size(numbers, 0)), first);
    kr_value *winners = scatter_onto(b, kr_size(old.numbers, 0), numbers, places, KR_SCATTER_MAX);
    kr_value *sources = kr_binary(b, KR_OP_MAX, winners, old.numbers);
    kr_values all =
        old.filler ? KR_VALUES(old.rows, old.filler, updates) : KR_VALUES(old.rows, updates);
    return kr_gather(b, kr_concat(b, all, 0), sources, 0);
}

static const kr_op combiners[] = {[KR_SCATTER_ADD] = KR_OP_ADD,
                                  [KR_SCATTER_MUL] = KR_OP_MUL,
                                  [KR_SCATTER_MIN] = KR_OP_MIN,
                                  [KR_SCATTER_MAX] = KR_OP_MAX};

static kr_value *scatter_by_rows(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0], *coordinates = node->inputs[1];
    kr_scatter_mode mode = node->attrs.scatter;
    bool leaves_a_scatter = mode != KR_SCATTER_REPLACE || !kr_constant_of(coordinates);
    if (demand.objection.kind == KR_LACKS_OP && leaves_a_scatter)
        return NULL;
    /* This made it, but the target lacks the broadcast that would show its rows to be blank. */
    if (kr_dtype_in(x->dtype, node->attrs.segments.blank_in))
        return NULL;
    kr_value *numbers = row_numbers(b, x, coordinates);
    int depth = (int)kr_size(coordinates, -1);
    kr_value *updates = as_rows(b, node->inputs[2], kr_rank(coordinates) - 1);
    if (mode == KR_SCATTER_REPLACE)
        return kr_reshape(b, replace_rows(b, trace_rows(b, x, depth), numbers, updates), x->shape);
    kr_value *rows = as_rows(b, x, depth);
    kr_value *combined = scatter_onto(b, kr_size(rows, 0), numbers, updates, mode);
    if (!kr_is_splat(b, x, kr_scatter_identity(mode, x->dtype)))
        combined = kr_binary(b, combiners[mode], rows, combined);
    return kr_reshape(b, combined, x->shape);
}

/* Each byte has a total of its own, which int32 holds for eight million updates of one row. */
static kr_value *add_by_bytes(kr_builder *b, kr_dim row_count, kr_value *numbers, kr_value *updates)
{
    enum { BYTES = 8 };
    int64_t weights[BYTES];
    for (int i = 0; i < BYTES; i++)
        weights[i] = (int64_t)1 << 8 * i;
    kr_value *bytes = kr_cast(b, kr_bitcast(b, updates, KR_U8), KR_I32);
    kr_value *totals =
        kr_cast(b, scatter_onto(b, row_count, numbers, bytes, KR_SCATTER_ADD), KR_I64);
    totals = kr_mul(b, totals, kr_ints(b, KR_I64, KR_SHAPE(BYTES), weights));
    return kr_reduce(b, KR_OP_REDUCE_SUM, totals, KR_AXIS(kr_rank(updates)));
}

/* The high halves decide, and the low ones among those that tie. */
static kr_value *choose_by_halves(kr_builder *b, kr_dim row_count, kr_value *numbers,
                                  kr_value *updates, kr_scatter_mode mode)
{
    int last = kr_rank(updates);
    kr_value *halves = kr_bitcast(b, updates, KR_I32);
    kr_value *high = kr_slice_axis(b, halves, last, 1, 1, 1);
    kr_value *low = kr_offset(b, kr_slice_axis(b, halves, last, 0, 1, 1), -0x1p31);
    kr_value *best = scatter_onto(b, row_count, numbers, high, mode);
    kr_value *ties = kr_binary(b, KR_OP_EQUAL, high, kr_gather(b, best, numbers, 0));
    low = kr_select(b, ties, low, kr_scalar(b, KR_I32, kr_scatter_identity(mode, KR_I32)));
    low = kr_offset(b, kr_cast(b, scatter_onto(b, row_count, numbers, low, mode), KR_I64), 0x1p31);
    return kr_add(b, kr_scale(b, kr_cast(b, best, KR_I64), 0x1p32), low);
}

/* A reduction of 64-bit integers into blank rows, by those of int32. */
static kr_value *scatter_in_parts(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_dtype dtype = node->outputs->dtype;
    kr_scatter_mode mode = node->attrs.scatter;
    if ((dtype != KR_I64 && dtype != KR_U64) || mode == KR_SCATTER_MUL ||
        kr_check_segment_scatter(b, node) || kr_lacks_int64(demand.target) ||
        !kr_target_has(demand.target, node->op, KR_I32))
        return NULL;
    kr_dim row_count = kr_size(node->outputs, 0);
    kr_value *numbers = kr_squeeze(b, node->inputs[1], KR_AXIS(1)), *y;
    kr_value *updates = kr_cast(b, node->inputs[2], KR_I64);
    if (mode != KR_SCATTER_ADD) {
        double flip = dtype == KR_U64 ? -0x1p63 : 0;
        y = choose_by_halves(b, row_count, numbers, kr_offset(b, updates, flip), mode);
        y = kr_offset(b, y, flip);
    } else if (kr_is_within(b, updates, 256)) {
        y = scatter_onto(b, row_count, numbers, kr_cast(b, updates, KR_I32), mode);
    } else {
        y = add_by_bytes(b, row_count, numbers, updates);
    }
    return kr_reshape(b, kr_cast(b, y, dtype), node->outputs->shape);
}

/* Each update takes a pass over the data, so this is for a few, as when a loop stores its step. */
static kr_value *scatter_by_selecting(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    enum { MOST_UPDATES = 16 };
    kr_value *x = node->inputs[0], *coordinates = node->inputs[1];
    kr_dim count =
        kr_shape_count(b->dims, kr_shape_between(coordinates->shape, 0, kr_rank(coordinates) - 1));
    if (!kr_is_static(count) || count > MOST_UPDATES)
        return NULL;
    kr_value *numbers = row_numbers(b, x, coordinates);
    kr_value *rows = as_rows(b, x, (int)kr_size(coordinates, -1));
    kr_value *updates = as_rows(b, node->inputs[2], kr_rank(coordinates) - 1);
    kr_value *places = kr_unsqueeze(b, kr_iota(b, kr_size(rows, 0)), 1);
    for (int i = 0; i < count; i++) {
        kr_value *update = kr_slice_axis(b, updates, 0, i, 1, 1);
        if (node->attrs.scatter != KR_SCATTER_REPLACE)
            update = kr_binary(b, combiners[node->attrs.scatter], rows, update);
        kr_value *is_hit = kr_binary(b, KR_OP_EQUAL, places, kr_slice_axis(b, numbers, 0, i, 1, 1));
        rows = kr_select(b, is_hit, update, rows);
    }
    return kr_reshape(b, rows, x->shape);
}

/* The update is stretched to the whole shape and chosen where it belongs, so that no size depends
 * on the start. */
static kr_value *update_by_selecting(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *update = node->inputs[1];
    kr_value *is_updated = kr_scalar(b, KR_BOOL, true);
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim size = kr_size(update, axis);
        if (size == kr_size(x, axis))
            continue;
        kr_value *start = kr_dim_scalar(b, KR_I32, node->attrs.slice.start.dims[axis]);
        kr_value *offsets = kr_sub(b, kr_iota(b, kr_size(x, axis)), start);
        kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, size, 1));
        kr_value *nearest = kr_clamp(b, kr_binary(b, KR_OP_MIN, offsets, last), 0, INFINITY);
        if (size != 1)
            update = kr_gather(b, update, nearest, axis);
        kr_value *is_within =
            kr_along_axis(b, kr_binary(b, KR_OP_EQUAL, nearest, offsets), axis, kr_rank(x));
        is_updated = kr_binary(b, KR_OP_AND, is_updated, is_within);
    }
    return kr_select(b, is_updated, update, x);
}

static kr_value *reverse_one_axis(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_axes axes = node->attrs.axes, others = axes & (axes - 1);
    return others ? kr_reverse(b, kr_reverse(b, node->inputs[0], axes - others), others) : NULL;
}

static kr_value *reverse_by_gathering(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (x->node->op == KR_OP_IOTA) /* as what this builds would be */
        return NULL;
    int axis = __builtin_ctz(node->attrs.axes);
    kr_value *backwards = kr_reverse(b, kr_iota(b, kr_size(x, axis)), KR_AXIS(0));
    return kr_gather(b, x, backwards, axis);
}

const kr_lowering kr_movement_lowerings[] = {
    KR_LOWERING("scatter 64-bit integers", KR_OP_SCATTER_ND, KR_LACKS_DTYPE, scatter_in_parts),
    KR_LOWERING("pad with copies of the tensor", KR_OP_PAD, KR_LACKS_FORM, pad_by_gathering),
    KR_LOWERING("gather whole rows", KR_OP_GATHER_ND, KR_LACKS_OP | KR_LACKS_RANK,
                gather_nd_by_rows),
    KR_LOWERING("scatter whole rows", KR_OP_SCATTER_ND, KR_LACKS_OP | KR_LACKS_FORM | KR_LACKS_RANK,
                scatter_by_rows),
    KR_LOWERING("scatter one update at a time", KR_OP_SCATTER_ND, KR_LACKS_OP,
                scatter_by_selecting),
    KR_LOWERING("update a slice", KR_OP_UPDATE_SLICE, KR_LACKS_OP | KR_LACKS_DTYPE | KR_LACKS_RANK,
                update_by_selecting),
    KR_LOWERING("reverse one axis at a time", KR_OP_REVERSE, KR_LACKS_OP | KR_LACKS_FORM,
                reverse_one_axis),
    KR_LOWERING("reverse an axis by its indices", KR_OP_REVERSE, KR_LACKS_OP | KR_LACKS_FORM,
                reverse_by_gathering),
    {0},
};
