#include "formulas/attention.h"

#include <math.h>

#include "formulas/indexing.h"

kr_value *kr_unpack_heads(kr_builder *b, kr_value *x, kr_dim heads)
{
    kr_require_rank(b->dims, x, "an operand with packed heads", 3);
    kr_dim width = kr_dim_floor_div(b->dims, kr_size(x, 2), heads);
    kr_same_size(b->dims, kr_size(x, 2), "the hidden size", kr_dim_mul(b->dims, heads, width),
                 "that of the whole heads in it");
    return kr_split_axis(b, x, 2, KR_SHAPE(heads, width));
}

kr_value *kr_split_heads(kr_builder *b, kr_value *x, kr_dim heads)
{
    return kr_transpose(b, kr_unpack_heads(b, x, heads), KR_PERM(0, 2, 1, 3));
}

kr_value *kr_join_heads(kr_builder *b, kr_value *x)
{
    return kr_merge_axes(b, kr_transpose(b, x, KR_PERM(0, 2, 1, 3)), 2, 4);
}

kr_value *kr_scale_queries(kr_builder *b, kr_value *x, double scale)
{
    KR_REQUIRE(b, kr_is_float(x->dtype), "the queries must be of a float type");
    if (scale != 0)
        return kr_scale(b, x, scale);
    kr_value *width = kr_dim_scalar(b, x->dtype, kr_size(x, kr_rank(x) - 1));
    return kr_mul(b, x, kr_unary(b, KR_OP_RSQRT, width));
}

void kr_prepend_cache(kr_builder *b, kr_attention *a, kr_value *key, kr_value *value)
{
    KR_REQUIRE(b, !key == !value, "past keys and past values must be given together");
    if (!key)
        return;
    a->key = kr_concat(b, KR_VALUES(key, a->key), KR_TOKEN_AXIS);
    a->value = kr_concat(b, KR_VALUES(value, a->value), KR_TOKEN_AXIS);
    a->past = kr_size(key, KR_TOKEN_AXIS);
}

kr_value *kr_write_cache(kr_builder *b, kr_value *cache, kr_value *fresh, kr_value *starts,
                         int axis, bool circular)
{
    kr_shape grid = kr_shape_between(fresh->shape, 0, axis + 1);
    starts = kr_along_axis(b, starts, 0, grid.rank);
    kr_value *places = kr_add(b, starts, kr_positions(b, starts->dtype, grid, axis));
    if (circular) {
        kr_value *room = kr_dim_scalar(b, places->dtype, kr_size(cache, axis));
        places = kr_binary(b, KR_OP_MOD, places, room);
    }
    kr_value *coordinates = kr_element_coordinates(b, kr_broadcast(b, places, grid), axis);
    return kr_scatter_nd(b, cache, coordinates, fresh, KR_SCATTER_REPLACE);
}

void kr_restrict_attention(kr_builder *b, kr_attention *a, kr_value *mask)
{
    a->visible = a->visible ? kr_binary(b, KR_OP_AND, a->visible, mask) : mask;
}

kr_value *kr_query_positions(kr_builder *b, const kr_attention *a)
{
    kr_value *own = kr_positions(b, KR_I32, a->query->shape, KR_TOKEN_AXIS);
    return kr_add(b, own, kr_dim_scalar(b, KR_I32, a->past));
}

kr_value *kr_key_positions(kr_builder *b, const kr_attention *a)
{
    return kr_with_rank(b, kr_iota(b, kr_size(a->key, KR_TOKEN_AXIS)), 4);
}

/* The product for each head of x. The heads that share one of y are stacked into one matrix, so
 * that y is never repeated. */
static kr_value *multiply_heads(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_dims *dims = b->dims;
    kr_dim heads = kr_size(x, KR_HEAD_AXIS), shared = kr_size(y, KR_HEAD_AXIS);
    KR_REQUIRE(b, shared != 0, "there must be at least one head");
    kr_same_size(dims, kr_size(x, 0), "the batch of the queries", kr_size(y, 0),
                 "that of the keys");
    if (heads == shared)
        return kr_matmul(b, x, y);

    kr_dim group = kr_dim_floor_div(dims, heads, shared);
    kr_same_size(dims, heads, "the query heads", kr_dim_mul(dims, group, shared),
                 "the nearest multiple of the key heads");
    kr_dim rows = kr_dim_mul(dims, group, kr_size(x, KR_TOKEN_AXIS));
    kr_value *stacked = kr_reshape(b, x, KR_SHAPE(kr_size(x, 0), shared, rows, kr_size(x, 3)));
    return kr_reshape(b, kr_matmul(b, stacked, y), kr_shape_with(x->shape, 3, kr_size(y, 3)));
}

static kr_value *cap(kr_builder *b, kr_value *x, double limit)
{
    if (limit <= 0)
        return x;
    return kr_scale(b, kr_unary(b, KR_OP_TANH, kr_scale(b, x, 1 / limit)), limit);
}

/* The masks join the bias first, since together they are seldom as large as the scores. */
static kr_value *add_bias(kr_builder *b, kr_value *scores, kr_value *given, kr_value *visible)
{
    kr_value *bias = given ? kr_cast(b, given, scores->dtype) : kr_scalar(b, scores->dtype, 0);
    if (visible)
        bias = kr_select(b, visible, bias, kr_scalar(b, scores->dtype, -INFINITY));
    return given || visible ? kr_binary_onto(b, KR_OP_ADD, scores, bias) : scores;
}

static kr_value *clear_blind(kr_builder *b, kr_value *x, kr_value *sighted)
{
    return sighted ? kr_select(b, sighted, x, kr_scalar(b, x->dtype, 0)) : x;
}

kr_roles kr_formula_attention(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *query = in.items[KR_QUERY], *key = in.items[KR_KEY], *value = in.items[KR_VALUE];
    kr_dtype dtype = query->dtype;
    kr_require_shape(b, value, "the values",
                     kr_shape_with(key->shape, 3, kr_size(value, KR_WIDTH_AXIS)));
    KR_REQUIRE(b, kr_is_float(dtype), "the queries must be of a float type");
    query = kr_scale_queries(b, kr_widen(b, query), attrs->attention.scale);
    key = kr_move_axis(b, kr_cast(b, key, query->dtype), 2, 3);
    value = kr_cast(b, value, query->dtype);

    kr_value *scaled = multiply_heads(b, query, key);
    kr_value *capped = cap(b, scaled, attrs->attention.softcap);
    kr_value *biased = add_bias(b, capped, in.items[KR_SCORE_BIAS], in.items[KR_VISIBLE]);
    kr_value *weights = kr_softmax(b, KR_OP_SOFTMAX, biased, 3), *sighted = in.items[KR_SIGHTED];
    kr_value *output =
        kr_cast(b, clear_blind(b, multiply_heads(b, weights, value), sighted), dtype);
    return (kr_roles){{output, scaled, capped, biased, clear_blind(b, weights, sighted)}};
}

kr_roles kr_attend(kr_builder *b, const kr_attention *a, unsigned results)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_ATTENTION,
                                .result_roles = results,
                                .attention = {a->scale, a->softcap}};
    return kr_composite(b, attrs,
                        (kr_roles){{a->query, a->key, a->value, a->bias, a->visible, a->sighted}});
}

void kr_restrict_to_window(kr_builder *b, kr_attention *a, kr_value *queries, int64_t left,
                           int64_t right)
{
    kr_value *keys = kr_key_positions(b, a);
    if (left >= 0)
        kr_restrict_attention(
            b, a, kr_binary(b, KR_OP_LESS_EQUAL, kr_offset(b, queries, (double)-left), keys));
    if (right >= 0)
        kr_restrict_attention(
            b, a, kr_binary(b, KR_OP_LESS_EQUAL, keys, kr_offset(b, queries, (double)right)));
}

kr_value *kr_bias_for(kr_builder *b, kr_value *visible)
{
    kr_value *zero = kr_scalar(b, KR_F32, 0);
    return kr_select(b, visible, zero, kr_scalar(b, KR_F32, -INFINITY));
}

kr_roles kr_formula_window_mask(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *edge = kr_offset(b, in.items[KR_QUERY_PLACES], (double)-attrs->window_mask.size);
    kr_value *is_near = kr_binary(b, KR_OP_LESS, edge, in.items[KR_KEY_PLACES]);
    return (kr_roles){{kr_bias_for(b, kr_binary(b, KR_OP_AND, in.items[KR_ALLOWED], is_near))}};
}

kr_value *kr_reachable_keys(kr_builder *b, kr_attention a, double cutoff)
{
    if (a.bias)
        kr_restrict_attention(b, &a, kr_scalar_binary(b, KR_OP_LESS, cutoff, a.bias));
    return a.visible;
}

kr_roles kr_formula_rotary(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    (void)attrs;
    kr_value *x = in.items[KR_ROTATED];
    kr_dim half = kr_dim_floor_div(b->dims, kr_size(x, 3), 2);
    kr_value *negated = kr_unary(b, KR_OP_NEG, kr_slice_axis(b, x, 3, half, half, 1));
    kr_value *turned = kr_concat(b, KR_VALUES(negated, kr_slice_axis(b, x, 3, 0, half, 1)), 3);
    kr_value *y = kr_mul(b, x, in.items[KR_COSINES]);
    return (kr_roles){{kr_add(b, y, kr_mul(b, turned, in.items[KR_SINES]))}};
}

kr_value *kr_rotate_pairs(kr_builder *b, kr_value *x, kr_value *cos, kr_value *sin,
                          bool interleaved)
{
    kr_dim pairs = kr_size(cos, 3), width = kr_dim_mul(b->dims, pairs, 2);
    int64_t step = interleaved ? 2 : 1;
    kr_value *first = kr_slice_axis(b, x, 3, 0, pairs, step);
    kr_value *second = kr_slice_axis(b, x, 3, interleaved ? 1 : pairs, pairs, step);
    kr_value *real = kr_binary_onto(b, KR_OP_MUL, first, cos);
    real = kr_sub(b, real, kr_mul(b, second, sin));
    kr_value *imaginary = kr_mul(b, first, sin);
    imaginary = kr_add(b, imaginary, kr_mul(b, second, cos));
    kr_value *rest = kr_slice_axis(b, x, 3, width, kr_dim_sub(b->dims, kr_size(x, 3), width), 1);
    if (!interleaved)
        return kr_concat(b, KR_VALUES(real, imaginary, rest), 3);

    real = kr_unsqueeze(b, real, 4);
    imaginary = kr_unsqueeze(b, imaginary, 4);
    kr_value *turned = kr_merge_axes(b, kr_concat(b, KR_VALUES(real, imaginary), 4), 3, 5);
    return kr_concat(b, KR_VALUES(turned, rest), 3);
}
