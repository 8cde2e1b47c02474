/* Activation-aware scaling. Errors in the weights of a loud channel matter more, and its data sets
 * the step for the others. So the data is divided by a factor for each channel, and the weights are
 * multiplied. Under either rounding, the noise is least if both end up with the same profile. */
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { MAX_DEPTH = 8 };

#define MAX_FACTOR 32.0

/* The exponent of the ratio of mean squares. Lookups suffer from any unevenness in a table. */
#define BALANCE 0.25
#define TABLE_BALANCE 0.125

/* A division of some channels of a value, which is carried back to constants. */
typedef struct division {
    kr_builder *b;
    int64_t first, count;
    const float *inverses; /* NULL only to ask whether it can be done */
    bool *is_narrow;       /* set if it meets a constant that only powers of two leave exact */
} division;

static void scale_operand(division d, kr_node *node, int index, int axis)
{
    const kr_constant *c = kr_constant_of(node->inputs[index]);
    *d.is_narrow |= c->dtype != KR_F32;
    if (!d.inverses)
        return;
    kr_arena *arena = d.b->arena;
    axis = axis < 0 ? c->shape.rank - 1 : axis;
    float *factors = KR_NEW(arena, float, c->shape.dims[axis]);
    for (int64_t i = 0; i < c->shape.dims[axis]; i++)
        factors[i] = i >= d.first && i < d.first + d.count ? d.inverses[i - d.first] : 1;
    const kr_constant *scaled =
        kr_scale_along(arena, kr_constant_cast(arena, c, KR_F32), axis, factors);
    scaled = kr_constant_cast(arena, scaled, c->dtype);
    kr_node_set_input(d.b->module, node, index, kr_constant_value(d.b, scaled));
}

static bool is_gain(const kr_node *node, int index)
{
    const kr_value *x = node->inputs[index];
    return kr_constant_of(x) && !kr_is_coded(x) && kr_rank(x) &&
           kr_size(x, -1) == kr_size(node->outputs, -1) &&
           kr_static_count(x->shape) == kr_size(x, -1);
}

static bool takes_other_channels(const kr_node *user, division d)
{
    int last = kr_rank(user->outputs) - 1;
    kr_dim start = user->attrs.slice.start.dims[last], size = kr_size(user->outputs, last);
    return kr_sliced_axis(user) == last && kr_is_static(start) && kr_is_static(size) &&
           (start + size <= d.first || start >= d.first + d.count);
}

static bool absorb(division d, kr_value *x, int depth);

/* If no other node reads those channels. */
static bool absorb_in_operand(division d, const kr_node *node, int index, int depth)
{
    kr_value *x = node->inputs[index];
    KR_FOR_USES (use, x) {
        bool is_apart = use->user->op == KR_OP_BIND ||
                        (use->user->op == KR_OP_SLICE && takes_other_channels(use->user, d));
        if (!is_apart && (use->user != node || kr_use_index(use) != index))
            return false;
    }
    return kr_rank(x) &&
           (node->op == KR_OP_SLICE || kr_size(x, -1) == kr_size(node->outputs, -1)) &&
           absorb(d, x, depth + 1);
}

static bool absorb_in_node(division d, kr_node *node, int depth)
{
    switch (node->op) {
    case KR_OP_CAST:
        return kr_is_float(node->inputs[0]->dtype) && absorb_in_operand(d, node, 0, depth);
    case KR_OP_RESHAPE: return absorb_in_operand(d, node, 0, depth);
    case KR_OP_SLICE: {
        int last = kr_rank(node->outputs) - 1;
        kr_dim start = node->attrs.slice.start.dims[last];
        d.first += kr_is_static(start) ? start : 0;
        return kr_is_static(start) && node->attrs.slice.step.dims[last] == 1 &&
               absorb_in_operand(d, node, 0, depth);
    }
    case KR_OP_MUL:
        for (int i = 1; i >= 0; i--)
            if (is_gain(node, i)) {
                scale_operand(d, node, i, -1);
                return true;
            }
        return absorb_in_operand(d, node, 1, depth) || absorb_in_operand(d, node, 0, depth);
    case KR_OP_ADD:
        if (!is_gain(node, 1) || !absorb_in_operand(d, node, 0, depth))
            return false;
        scale_operand(d, node, 1, -1);
        return true;
    case KR_OP_DENSE:
        if (!kr_has_constant_weights(node) || kr_is_coded(node->inputs[1]) ||
            node->inputs[1]->use_count > 1 || node->outputs->dtype != KR_F32)
            return false;
        scale_operand(d, node, 1, 0);
        scale_operand(d, node, 2, 0);
        return true;
    case KR_OP_COMPOSITE:
        if (node->attrs.composite.kind != KR_COMPOSITE_LAYER_NORM || !is_gain(node, 1) ||
            !is_gain(node, node->input_count - 1))
            return false;
        for (int i = 1; i < node->input_count; i++)
            scale_operand(d, node, i, -1);
        return true;
    default: return false;
    }
}

static bool absorb(division d, kr_value *x, int depth)
{
    if (depth == MAX_DEPTH || !absorb_in_node(d, x->node, depth))
        return false;
    if (d.inverses)
        x->label = NULL;
    return true;
}

/* NULL if the data was not seen, or says nothing. */
static float *choose_factors(const kr_compression *z, const kr_site *site, bool in_powers_of_two)
{
    const double *powers[] = {site->products.squares, site->weight_powers};
    double *logs = KR_NEW(z->arena, double, site->width), mean_log = 0;
    double exponent = site->projections.items->lookups.count ? TABLE_BALANCE : BALANCE;
    for (int side = 0; side < 2; side++) {
        double total = 0;
        for (int64_t i = 0; i < site->width; i++)
            total += powers[side][i];
        if (!isnormal(total))
            return NULL;
        for (int64_t i = 0; i < site->width; i++) /* a silent channel may speak on other text */
            logs[i] += (side ? -exponent : exponent) *
                       log2(powers[side][i] / total * (double)site->width + 1e-3);
    }
    for (int64_t i = 0; i < site->width; i++)
        mean_log += logs[i] / (double)site->width;
    float *factors = KR_NEW(&z->c->module->ctx->arena, float, site->width);
    for (int64_t i = 0; i < site->width; i++) {
        double power = fmax(fmin(logs[i] - mean_log, log2(MAX_FACTOR)), -log2(MAX_FACTOR));
        factors[i] = (float)exp2(in_powers_of_two ? round(power) : power);
    }
    return factors;
}

void kr_balance_site(const kr_compression *z, kr_site *site)
{
    kr_builder b = kr_builder_for(z->c->module);
    bool is_narrow = false;
    division d = {&b, 0, site->width, NULL, &is_narrow};
    int readers = 0;
    KR_FOR_USES (use, site->data)
        readers += use->user->op != KR_OP_BIND;
    bool is_free = readers == site->projections.count && absorb(d, site->data, 0);
    if (z->c->options.quantize.per_tensor || (!is_free && !site->is_rotated))
        return;
    site->factors = choose_factors(z, site, is_narrow);
    if (site->factors && is_free) {
        d.inverses = kr_ratios(z->arena, NULL, site->factors, site->width);
        site->is_scaled = absorb(d, site->data, 0);
    }
}
