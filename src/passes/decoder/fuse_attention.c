/* Makes one composite of each attention over a cache, however its exporter has spelled it. The
 * composite reads the cache as it is stored, so nothing scales or repeats a whole cache. */
#include <math.h>

#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "passes/decoder/cache.h"
#include "passes/rewrite.h"
#include "passes/simplify/match.h"

enum { MAX_DEPTH = 16, MAX_FACTORS = 8, MAX_MASKS = 4 };

typedef struct matcher {
    kr_builder *b;
    kr_dim_values *sizes; /* see kr_likely_sizes */
} matcher;

static int64_t size_of(const matcher *m, const kr_value *x, int axis)
{
    return kr_dim_evaluate(m->sizes, kr_size(x, axis));
}

/* Whether the last so many axes are equal. */
static bool end_alike(const matcher *m, const kr_value *x, const kr_value *y, int axes)
{
    bool alike = kr_rank(x) >= axes && kr_rank(y) >= axes;
    for (int axis = -axes; alike && axis < 0; axis++)
        alike = size_of(m, x, axis) == size_of(m, y, axis);
    return alike;
}

/* ---- Keys and values: a cache, rearranged ---- */

/* The first four are the cache's own axes. */
typedef enum part { BATCH, HEADS, TOKENS, WIDTH, REPEATS } part;

typedef struct factor {
    part part;
    int64_t size;
    int axis; /* of the view, which may have several factors */
} factor;

/* scale * cache, with its elements in the order of these factors. None has a size of 1. */
typedef struct view {
    kr_value *cache;
    double scale;
    int count;
    factor factors[MAX_FACTORS];
} view;

static bool add_factor(view *v, factor f, int axis)
{
    if (f.size == 1)
        return true;
    if (v->count == MAX_FACTORS)
        return false;
    v->factors[v->count++] = (factor){f.part, f.size, axis};
    return true;
}

/* For a transpose or a broadcast. */
static bool follow_axes(const matcher *m, const kr_node *node, const view *before, view *after)
{
    bool fits = true;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        int from = node->op == KR_OP_TRANSPOSE ? node->attrs.perm.axes[axis] : axis;
        if (kr_size(node->inputs[0], from) == 1)
            fits &= add_factor(after, (factor){REPEATS, size_of(m, node->outputs, axis)}, axis);
        for (int i = 0; i < before->count; i++)
            if (before->factors[i].axis == from)
                fits &= add_factor(after, before->factors[i], axis);
    }
    return fits;
}

static bool follow_reshape(const matcher *m, const kr_value *y, const view *before, view *after)
{
    for (int axis = 0; axis < kr_rank(y); axis++)
        for (int64_t size = 1; size != size_of(m, y, axis);) {
            if (after->count == before->count)
                return false;
            size = kr_checked_mul(m->b->ctx, size, before->factors[after->count].size);
            add_factor(after, before->factors[after->count], axis);
        }
    return after->count == before->count;
}

static bool is_float_cast(const kr_node *node)
{
    return node->op == KR_OP_CAST && kr_is_float(node->inputs[0]->dtype) &&
           kr_is_float(node->outputs->dtype);
}

/* Whether the node only multiplies its first operand by a positive number, or casts it. */
static bool is_scaling(kr_builder *b, const kr_node *node, double *scale)
{
    double number = 1;
    bool is_product = node->op == KR_OP_MUL || node->op == KR_OP_DIV;
    if (!is_float_cast(node) && !(is_product && kr_scalar_operand(b, node, &number)))
        return false;
    if (!(number > 0 && isfinite(number)))
        return false;
    *scale *= node->op == KR_OP_DIV ? 1 / number : number;
    return true;
}

static bool match_view(const matcher *m, kr_value *x, view *v, int depth)
{
    const kr_node *node = x->node;
    if (kr_past_of(x, NULL)) {
        *v = (view){x, 1};
        for (part p = BATCH; p <= WIDTH; p++)
            add_factor(v, (factor){p, size_of(m, x, (int)p)}, (int)p);
        return true;
    }
    double scale = 1;
    bool scales = is_scaling(m->b, node, &scale);
    bool moves =
        node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE || node->op == KR_OP_BROADCAST;
    view before;
    if (depth == MAX_DEPTH || !(scales || moves) ||
        !match_view(m, node->inputs[0], &before, depth + 1))
        return false;
    *v = before;
    v->scale *= scale;
    if (scales)
        return true;
    v->count = 0;
    return node->op == KR_OP_RESHAPE ? follow_reshape(m, x, &before, v)
                                     : follow_axes(m, node, &before, v);
}

/* Whether x is a matrix for each head of a cache, with any repeats of a head side by side. */
static bool match_matrices(const matcher *m, kr_value *x, part rows, view *v)
{
    if (!match_view(m, x, v, 0))
        return false;
    part last = BATCH;
    for (const factor *f = v->factors; f < v->factors + v->count; f++) {
        bool is_leading = f->part != TOKENS && f->part != WIDTH;
        if (is_leading ? f->part < last || f->axis >= kr_rank(x) - 2
                       : f->axis != kr_rank(x) - 1 - (f->part == rows))
            return false;
        last = is_leading ? f->part : last;
    }
    return true;
}

/* Whether the product broadcasts only its second operand, and that only over neighbouring heads. */
static bool pairs_heads(const matcher *m, const kr_node *product)
{
    const kr_value *lhs = product->inputs[0], *rhs = product->inputs[1];
    bool is_shared = false;
    for (int axis = 0; axis < kr_rank(lhs) - 2; axis++) {
        bool differs = size_of(m, lhs, axis) != size_of(m, rhs, axis);
        if ((differs || is_shared) && (kr_size(rhs, axis) != 1 || axis == 0))
            return false;
        is_shared |= differs;
    }
    return !product->attrs.matmul.transpose_lhs;
}

/* ---- Scores, from the softmax back to the product ---- */

typedef struct scores {
    const kr_node *product;
    double scale, softcap;
    int mask_count;
    struct {
        const kr_node *node; /* an add or a select */
        int kept;            /* its operand that has the scores */
    } masks[MAX_MASKS];
} scores;

static bool keeps_matrices(const matcher *m, const kr_node *node)
{
    return node->op == KR_OP_RESHAPE && end_alike(m, node->inputs[0], node->outputs, 2);
}

/* A mask may be added in place of selecting it, if it swallows any score. */
static bool swallows(kr_builder *b, const kr_value *fill)
{
    double number;
    return kr_splat_of(b, fill, &number) && number <= (fill->dtype == KR_F16 ? -65504 : -1e30);
}

static bool match_scores(const matcher *m, const kr_value *x, scores *s, int depth);

static bool match_mask(const matcher *m, const kr_node *node, scores *s, int depth)
{
    bool selects = node->op == KR_OP_SELECT;
    if (s->mask_count == MAX_MASKS || s->scale != 1 || s->softcap)
        return false;
    for (int kept = selects; kept < 2 + selects; kept++) {
        scores rest = *s;
        rest.masks[rest.mask_count].node = node;
        rest.masks[rest.mask_count++].kept = kept;
        if (kr_rank(node->outputs) == 4 && (!selects || swallows(m->b, node->inputs[3 - kept])) &&
            end_alike(m, node->inputs[kept], node->outputs, 4) &&
            match_scores(m, node->inputs[kept], &rest, depth + 1)) {
            *s = rest;
            return true;
        }
    }
    return false;
}

static bool match_scores(const matcher *m, const kr_value *x, scores *s, int depth)
{
    const kr_node *node = x->node;
    if (depth == MAX_DEPTH || x->use_count > 1)
        return false;
    if (node->op == KR_OP_MATMUL) {
        s->product = node;
        return true;
    }
    if (node->op == KR_OP_ADD || node->op == KR_OP_SELECT)
        return match_mask(m, node, s, depth);
    if (node->op == KR_OP_TANH && !s->softcap)
        s->softcap = s->scale; /* cap * tanh(y) caps cap * y, so the scale stays as it is */
    else if (!is_scaling(m->b, node, &s->scale) && !keeps_matrices(m, node))
        return false;
    return match_scores(m, node->inputs[0], s, depth + 1);
}

/* The softmax that gives these weights; or NULL. A guard turns its NaN to 0. */
static const kr_node *match_softmax(const matcher *m, const kr_value *weights, bool *is_guarded)
{
    const kr_node *node = weights->node;
    if (is_float_cast(node) || keeps_matrices(m, node))
        return match_softmax(m, node->inputs[0], is_guarded);
    if (node->op != KR_OP_SELECT)
        return node->op == KR_OP_SOFTMAX && node->attrs.axis == kr_rank(weights) - 1 ? node : NULL;
    const kr_node *test = kr_producer_if(node->inputs[0], KR_OP_NOT_EQUAL);
    *is_guarded = true;
    return test && test->inputs[0] == node->inputs[2] && test->inputs[1] == node->inputs[2] &&
                   kr_is_splat(m->b, node->inputs[1], 0)
               ? match_softmax(m, node->inputs[2], is_guarded)
               : NULL;
}

/* The sum of the masks; or NULL. */
static kr_value *bias_of(kr_builder *b, const scores *s)
{
    kr_value *sum = NULL;
    for (int i = MAX_MASKS - 1; i >= 0; i--) {
        if (!s->masks[i].node)
            continue;
        kr_values operands = kr_copy_inputs(b->arena, s->masks[i].node);
        int kept = s->masks[i].kept;
        kr_value *term = operands.items[!kept];
        if (s->masks[i].node->op == KR_OP_SELECT) {
            operands.items[kept] = kr_scalar(b, operands.items[kept]->dtype, 0);
            term = kr_select(b, operands.items[0], operands.items[1], operands.items[2]);
        }
        sum = sum ? kr_add(b, sum, kr_cast(b, term, sum->dtype)) : term;
    }
    return sum;
}

/* ---- The rules ---- */

static bool have_one_shape(const matcher *m, const kr_value *keys, const kr_value *values)
{
    return size_of(m, keys, BATCH) == size_of(m, values, BATCH) &&
           size_of(m, keys, HEADS) == size_of(m, values, HEADS) &&
           size_of(m, keys, TOKENS) == size_of(m, values, TOKENS);
}

static int64_t matrix_count(const matcher *m, const kr_value *x)
{
    return kr_dim_evaluate(
        m->sizes, kr_shape_count(m->b->dims, kr_shape_between(x->shape, 0, kr_rank(x) - 2)));
}

static matcher matcher_for(kr_builder *b)
{
    return (matcher){b, kr_likely_sizes(b->arena, b->module, KR_LIKELY_PAST)};
}

static kr_value *fuse_attention(kr_builder *b, const kr_node *node)
{
    if (kr_constant_of(node->inputs[1]))
        return NULL;
    const matcher own = matcher_for(b), *m = &own;
    bool is_guarded = false;
    view keys, values;
    scores s = {.scale = 1};
    kr_attention a = {0};
    const kr_node *softmax = match_softmax(m, node->inputs[0], &is_guarded);
    if (!softmax || !match_scores(m, softmax->inputs[0], &s, 0) || !pairs_heads(m, node) ||
        !pairs_heads(m, s.product) ||
        !match_matrices(m, node->inputs[1], node->attrs.matmul.transpose_rhs ? WIDTH : TOKENS,
                        &values) ||
        !match_matrices(m, s.product->inputs[1],
                        s.product->attrs.matmul.transpose_rhs ? TOKENS : WIDTH, &keys) ||
        !have_one_shape(m, keys.cache, values.cache))
        return NULL;
    kr_value *query = s.product->inputs[0];
    int64_t batch = size_of(m, keys.cache, BATCH),
            heads = matrix_count(m, query) / kr_max64(batch, 1);
    if (heads * batch != matrix_count(m, query))
        return NULL;
    for (int i = 0; i < s.mask_count; i++)
        if (size_of(m, s.masks[i].node->outputs, BATCH) != batch)
            return NULL;

    a.scale = s.scale * keys.scale;
    while (query->node->op != KR_OP_CAST && is_scaling(b, query->node, &a.scale))
        query = query->node->inputs[0];
    a.query = kr_reshape(
        b, query,
        KR_SHAPE(kr_size(keys.cache, BATCH), heads, kr_size(query, -2), kr_size(query, -1)));
    a.key = keys.cache;
    a.value = values.cache;
    a.softcap = s.softcap;
    a.bias = bias_of(b, &s);
    if (is_guarded && a.bias)
        a.sighted = kr_reduce(b, KR_OP_REDUCE_MAX, kr_reachable_keys(b, a, -INFINITY), KR_AXIS(3));
    kr_value *y = kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED];
    y = kr_cast(b, values.scale == 1 ? y : kr_scale(b, y, values.scale), node->outputs->dtype);
    return kr_reshape(b, y, node->outputs->shape);
}

/* An attention that is whole already may still be given copies of the cache. */
static kr_value *attend_to_cache(kr_builder *b, const kr_node *node)
{
    kr_composite_attrs attrs = node->attrs.composite;
    if (attrs.kind != KR_COMPOSITE_ATTENTION || attrs.result_roles != 1U << KR_ATTENDED)
        return NULL;
    const matcher own = matcher_for(b), *m = &own;
    kr_roles in = kr_operand_roles(node);
    view keys, values;
    if (!match_matrices(m, in.items[KR_KEY], TOKENS, &keys) ||
        !match_matrices(m, in.items[KR_VALUE], TOKENS, &values) ||
        (keys.cache == in.items[KR_KEY] && values.cache == in.items[KR_VALUE]) || keys.scale != 1 ||
        values.scale != 1 || !have_one_shape(m, keys.cache, values.cache) ||
        size_of(m, keys.cache, BATCH) != size_of(m, in.items[KR_KEY], BATCH))
        return NULL;
    in.items[KR_KEY] = keys.cache;
    in.items[KR_VALUE] = values.cache;
    return kr_composite(b, attrs, in).items[KR_ATTENDED];
}

/* Whether the node only moves an axis. Past axes of size 1, a reshape does that. */
static bool moves_axis(const kr_node *node, int from, int to)
{
    kr_perm perm = kr_perm_move(4, from, to);
    if (node->op == KR_OP_TRANSPOSE)
        return node->attrs.perm.rank == 4 &&
               kr_perm_is_identity(kr_perm_compose(node->attrs.perm, kr_perm_move(4, to, from)));
    kr_shape shape = node->op == KR_OP_RESHAPE ? node->inputs[0]->shape : KR_SCALAR;
    return shape.rank == 4 && shape.dims[from ? 0 : 1] == 1 && shape.dims[from ? 1 : 2] == 1 &&
           kr_shape_equal(kr_shape_permute(shape, perm), node->outputs->shape);
}

/* index_copy brings the tokens' axis to the front, writes rows, and puts the axis back. */
static kr_value *write_cache_in_place(kr_builder *b, const kr_node *node)
{
    const kr_node *scatter = kr_private_producer_if(node->inputs[0], KR_OP_SCATTER_ND);
    kr_value *past = scatter ? kr_past_of(node->outputs, NULL) : NULL;
    if (!past || !moves_axis(node, 0, TOKENS) || !moves_axis(scatter->inputs[0]->node, TOKENS, 0) ||
        scatter->inputs[0]->node->inputs[0] != past || kr_rank(scatter->inputs[1]) != 2 ||
        kr_size(scatter->inputs[1], 1) != 1)
        return NULL;
    kr_value *fresh = kr_move_axis(b, scatter->inputs[2], 0, TOKENS);
    kr_value *places = kr_broadcast(b, kr_squeeze(b, scatter->inputs[1], KR_AXIS(1)),
                                    kr_shape_between(fresh->shape, 0, WIDTH));
    return kr_scatter_nd(b, past, kr_element_coordinates(b, places, TOKENS), fresh,
                         KR_SCATTER_REPLACE);
}

static const kr_rule rules[] = {
    KR_RULE(KR_OP_TRANSPOSE, write_cache_in_place),
    KR_RULE(KR_OP_RESHAPE, write_cache_in_place),
    KR_RULE(KR_OP_MATMUL, fuse_attention),
    KR_RULE(KR_OP_COMPOSITE, attend_to_cache),
    {0},
};

static bool has_cache(const kr_compilation *c)
{
    return kr_has_cache(c->module);
}

const kr_pass kr_pass_fuse_attention = {
    .name = "fuse-attention",
    .summary = "makes one op of each attention over a cache",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_inline_composites, "the target may not keep it whole"}),
    .condition = "the model has a cache",
    .applies = has_cache,
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({rules, KR_REQUIRED_RULE}),
};
