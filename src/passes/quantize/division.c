#include "passes/quantize/division.h"

#include "ir/label.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { MAX_DEPTH = 16 };

static bool is_float_made(const kr_equalizer *e, const kr_value *x)
{
    return e->cal->nodes[x->node->id].dtype == KR_F32 && !e->cal->options->integer_only;
}

static kr_value *scaled(kr_builder *b, kr_value *x, int axis, int64_t count, const double *factors,
                        bool divides)
{
    kr_value *vector = kr_reals(b, KR_F32, KR_SHAPE(count), factors);
    vector = divides ? kr_scalar_binary(b, KR_OP_DIV, 1, vector) : vector;
    return kr_mul(b, x, kr_along_axis(b, vector, axis, kr_rank(x)));
}

void kr_scale_operand(kr_builder *b, kr_node *node, int index, int axis, int64_t count,
                      const double *factors, bool divides)
{
    b->graph = node->graph;
    b->origin = node->origin;
    kr_node_set_input(b->module, node, index,
                      scaled(b, node->inputs[index], axis, count, factors, divides));
}

static void divide_outputs(kr_equalizer *e, kr_node *layer, const double *factors)
{
    int64_t count = kr_size(layer->inputs[2], 0);
    kr_scale_operand(e->b, layer, 1, kr_weights_out_axis(layer), count, factors, true);
    kr_scale_operand(e->b, layer, 2, 0, count, factors, true);
    e->is_rescaled[layer->id] = true;
}

bool kr_has_free_weights(const kr_equalizer *e, const kr_node *node)
{
    return kr_owns_weights(node) && e->cal->nodes[node->id].dtype != KR_F32;
}

bool kr_is_homogeneous(const kr_bounds *clamp)
{
    return !clamp || (clamp->low == 0 && clamp->high == INFINITY);
}

/* ---- Where a division can go ---- */

/* Whether dividing the channels of the node's first operand divides those of its result. */
static bool passes_division(kr_builder *b, const kr_node *node, int axis)
{
    double fill;
    switch (node->op) {
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
        return axis == kr_channel_axis(&node->attrs.window, kr_rank(node->outputs));
    case KR_OP_PAD:
        return kr_size(node->inputs[0], axis) == kr_size(node->outputs, axis) &&
               kr_splat_of(b, node->inputs[1], &fill) && (fill == 0 || isinf(fill));
    case KR_OP_CLAMP: return kr_is_homogeneous(&node->attrs.bounds);
    default: return false;
    }
}

static void divide_operand(kr_division *d, kr_node *user, int index, double *factors, int depth);

/* Returns false, having done nothing, if the maker of x cannot take the division in. */
static bool divide_at_source(kr_division *d, const kr_value *x, double *factors, int depth)
{
    kr_node *node = x->node;
    if (!kr_is_homogeneous(node->activation) || depth == MAX_DEPTH)
        return false;
    bool is_affine = (node->op == KR_OP_MUL || node->op == KR_OP_ADD) && is_float_made(d->e, x) &&
                     kr_constant_of(node->inputs[1]) &&
                     kr_shape_equal(node->inputs[0]->shape, x->shape);
    if (kr_has_free_weights(d->e, node) && kr_layer_channel_axis(node) == d->axis) {
        if (d->edits)
            divide_outputs(d->e, node, factors);
    } else if (is_affine) {
        if (d->edits)
            kr_scale_operand(d->e->b, node, 1, d->axis, kr_size(x, d->axis), factors, true);
        if (node->op == KR_OP_ADD)
            divide_operand(d, node, 0, factors, depth + 1);
    } else if (node->op == KR_OP_CONCAT && node->attrs.axis == d->axis) {
        for (int i = 0; i < node->input_count; factors += kr_size(node->inputs[i++], d->axis))
            divide_operand(d, node, i, factors, depth + 1);
    } else if (passes_division(d->e->b, node, d->axis)) {
        divide_operand(d, node, 0, factors, depth + 1);
    } else {
        return false;
    }
    if (d->edits)
        node->outputs->label = NULL;
    return true;
}

/* Codes are multiplied exactly only by one number, which just gives them another scale. */
static void price_multiplication(kr_division *d, const kr_value *x, double *factors)
{
    int64_t count = kr_size(x, d->axis);
    double greatest = 0;
    for (int64_t c = 0; c < count; c++)
        greatest = fmax(greatest, factors[c]);
    for (int64_t c = 0; c < count && !is_float_made(d->e, x) && !kr_constant_of(x); c++)
        factors[c] = greatest;
    d->costs = true;
}

/* Only nodes from before the edits have been planned. */
static bool is_planned(const kr_equalizer *e, const kr_value *x)
{
    return x->node->id < e->cal->node_count;
}

static void divide_operand(kr_division *d, kr_node *user, int index, double *factors, int depth)
{
    kr_value *x = user->inputs[index];
    if (x->use_count == 1 && is_planned(d->e, x) && divide_at_source(d, x, factors, depth))
        return;
    if (d->edits)
        kr_scale_operand(d->e->b, user, index, d->axis, kr_size(x, d->axis), factors, true);
    else if (is_planned(d->e, x))
        price_multiplication(d, x, factors);
}

void kr_divide_for_layers(kr_division *d, kr_nodes layers, kr_value *x, double *factors)
{
    if (x->use_count == layers.count && divide_at_source(d, x, factors, 0))
        return;
    if (!d->edits)
        price_multiplication(d, x, factors);
    for (int i = 0; i < layers.count && d->edits; i++)
        kr_scale_operand(d->e->b, layers.items[i], 0, d->axis, kr_size(x, d->axis), factors, true);
}

void kr_divide_result(kr_equalizer *e, kr_node *layer, const double *factors)
{
    kr_value *y = layer->outputs;
    int axis = kr_layer_channel_axis(layer);
    divide_outputs(e, layer, factors);
    kr_value *restored = scaled(e->b, y, axis, kr_size(y, axis), factors, false);
    kr_hand_on_labels(e->b->module, y, restored);
    y->label = NULL;
    for (const kr_use *use = y->uses, *next; use; use = next) {
        next = use->next;
        if (use->user != restored->node && use->user->op != KR_OP_BIND)
            kr_node_set_input(e->b->module, use->user, kr_use_index(use), restored);
    }
}
