/* How a gradient passes back through each op. The rules call the ordinary kernels, and whole
 * families share one: elementwise ops are differenced, and ops that move data move indices. */
#include <math.h>
#include <string.h>

#include "base/vector.h"
#include "eval/tape.h"
#include "eval/window.h"

typedef struct pullback {
    kr_arena *arena;
    const kr_tape_entry *entry;
    kr_call call;
    kr_array gradient; /* at the result */
} pullback;

static kr_array zeros(const pullback *p, kr_shape shape)
{
    return (kr_array){KR_F32, shape, KR_NEW(p->arena, float, kr_static_count(shape))};
}

static kr_array apply(const pullback *p, kr_op op, kr_attrs attrs, int count,
                      const kr_array *inputs)
{
    kr_node draft = {op, .input_count = count, .attrs = attrs};
    kr_call call = kr_prepare_call(p->arena, &draft, inputs, NULL);
    return kr_rerun_call(p->arena, call, inputs, *call.outputs);
}

static kr_array combine(const pullback *p, kr_op op, kr_array x, kr_array y)
{
    return apply(p, op, (kr_attrs){0}, 2, (kr_array[]){x, y});
}

static kr_array reduce(const pullback *p, kr_op op, kr_array x, kr_axes axes)
{
    return axes ? apply(p, op, (kr_attrs){.axes = axes}, 1, &x) : x;
}

static kr_array scaled(const pullback *p, kr_array x, float factor)
{
    return combine(p, KR_OP_MUL, x, (kr_array){KR_F32, kr_shape_filled(x.shape.rank, 1), &factor});
}

/* Undoes broadcasting. */
static kr_array summed_to(const pullback *p, kr_array x, kr_shape shape)
{
    return reduce(p, KR_OP_REDUCE_SUM, x, kr_unit_axes(shape) & ~kr_unit_axes(x.shape));
}

/* ---- Elementwise ---- */

KR_VECTORIZED static void nudge(float *up, float *down, const float *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        float step = (fabsf(x[i]) + 0x1p-6F) * 0x1p-8F;
        up[i] = x[i] + step;
        down[i] = x[i] - step;
    }
}

/* A step across a pole, or out of a function's domain, counts for nothing. */
KR_VECTORIZED static void keep_finite(float *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        x[i] = fabsf(x[i]) < INFINITY ? x[i] : 0;
}

static kr_array central_difference(const pullback *p, int index)
{
    const kr_array *x = &p->call.inputs[index];
    kr_array sides[2] = {zeros(p, x->shape), zeros(p, x->shape)}, results[2];
    nudge(sides[0].bytes, sides[1].bytes, x->bytes, kr_array_count(x));
    kr_array *inputs = KR_COPY(p->arena, kr_array, p->call.inputs, p->call.input_count);
    for (int side = 0; side < 2; side++) {
        inputs[index] = sides[side];
        results[side] = kr_rerun_call(p->arena, p->call, inputs, *p->call.outputs);
    }
    kr_array rise = combine(p, KR_OP_SUB, results[0], results[1]);
    kr_array slope = combine(p, KR_OP_DIV, rise, combine(p, KR_OP_SUB, sides[0], sides[1]));
    keep_finite(slope.bytes, kr_array_count(&slope));
    return slope;
}

static kr_array through_elementwise(const pullback *p, int index)
{
    kr_op op = p->call.op;
    kr_array g = p->gradient;
    if (op == KR_OP_SUB && index == 1)
        g = scaled(p, g, -1);
    else if (op == KR_OP_MUL)
        g = combine(p, KR_OP_MUL, g, p->call.inputs[1 - index]);
    else if (op != KR_OP_ADD && op != KR_OP_SUB)
        g = combine(p, KR_OP_MUL, g, central_difference(p, index));
    return summed_to(p, g, p->call.inputs[index].shape);
}

/* ---- Along axes ---- */

static kr_array through_reduction(const pullback *p)
{
    const kr_array *x = p->call.inputs;
    float share = (float)kr_array_count(&p->gradient) / (float)kr_array_count(x);
    kr_array g = p->call.op == KR_OP_REDUCE_MEAN ? scaled(p, p->gradient, share) : p->gradient;
    if (p->call.op == KR_OP_REDUCE_MEAN || p->call.op == KR_OP_REDUCE_SUM)
        return apply(p, KR_OP_BROADCAST, (kr_attrs){.shape = x->shape}, 1, &g);
    kr_array is_extreme = combine(p, KR_OP_EQUAL, *x, *p->call.outputs);
    return combine(p, KR_OP_MUL, kr_array_as(p->arena, &is_extreme, KR_F32), g);
}

static kr_array through_softmax(const pullback *p)
{
    kr_array g = p->gradient, y = *p->call.outputs;
    if (p->call.op == KR_OP_SOFTMAX)
        g = combine(p, KR_OP_MUL, g, y);
    else
        y = apply(p, KR_OP_EXP, (kr_attrs){0}, 1, &y);
    kr_array totals = reduce(p, KR_OP_REDUCE_SUM, g, KR_AXIS(p->call.attrs->axis));
    return combine(p, KR_OP_SUB, g, combine(p, KR_OP_MUL, y, totals));
}

/* (g - mean(g) - y mean(g y)) / deviation */
static kr_array through_normalize(const pullback *p)
{
    kr_axes axes = p->call.attrs->normalize.axes;
    kr_array g = p->gradient, x = *p->call.inputs, y = *p->call.outputs;
    kr_array along = reduce(p, KR_OP_REDUCE_MEAN, combine(p, KR_OP_MUL, g, y), axes);
    g = combine(p, KR_OP_SUB, g, reduce(p, KR_OP_REDUCE_MEAN, g, axes));
    g = combine(p, KR_OP_SUB, g, combine(p, KR_OP_MUL, y, along));
    x = combine(p, KR_OP_SUB, x, reduce(p, KR_OP_REDUCE_MEAN, x, axes));
    kr_array deviations = reduce(p, KR_OP_REDUCE_MEAN, combine(p, KR_OP_MUL, x, x), axes);
    float *each = deviations.bytes;
    for (int64_t i = 0; i < kr_array_count(&deviations); i++)
        each[i] = sqrtf(each[i] + (float)p->call.attrs->normalize.epsilon);
    return combine(p, KR_OP_DIV, g, deviations);
}

/* ---- Products and windows ---- */

static kr_array product(const pullback *p, kr_array lhs, bool turns_lhs, kr_array rhs,
                        bool turns_rhs)
{
    return apply(p, KR_OP_MATMUL, (kr_attrs){.matmul = {turns_lhs, turns_rhs}}, 2,
                 (kr_array[]){lhs, rhs});
}

static kr_array through_matmul(const pullback *p, int index)
{
    bool left = p->call.attrs->matmul.transpose_lhs, right = p->call.attrs->matmul.transpose_rhs;
    kr_array g = p->gradient, other = p->call.inputs[1 - index];
    if (index == 0)
        g = left ? product(p, other, right, g, true) : product(p, g, false, other, !right);
    else
        g = right ? product(p, g, true, other, left) : product(p, other, !left, g, false);
    return summed_to(p, g, p->call.inputs[index].shape);
}

static kr_array through_dense(const pullback *p)
{
    kr_array g = p->gradient, weights = p->call.inputs[1];
    g.shape = KR_SHAPE(kr_array_count(&g) / weights.shape.dims[0], weights.shape.dims[0]);
    return product(p, g, false, weights, false);
}

/* conv and conv_transpose are each other's adjoint, over the same window and filter. */
static kr_array through_convolution(const pullback *p)
{
    kr_call call = p->call;
    kr_attrs attrs = *call.attrs;
    attrs.conv.in_axis = call.attrs->conv.out_axis;
    attrs.conv.out_axis = call.attrs->conv.in_axis;
    call.attrs = &attrs;
    call.op = call.op == KR_OP_CONV ? KR_OP_CONV_TRANSPOSE : KR_OP_CONV;
    kr_shape shape = call.inputs->shape;
    kr_array no_bias =
        zeros(p, KR_SHAPE(shape.dims[attrs.window.channels_last ? shape.rank - 1 : 1]));
    return kr_rerun_call(p->arena, call, (kr_array[]){p->gradient, call.inputs[1], no_bias},
                         *call.inputs);
}

/* Of equal maxima, the first takes it all. An average counts its padding too. */
static kr_array through_pool(const pullback *p)
{
    const kr_window *window = &p->call.attrs->window;
    const kr_array *x = p->call.inputs, *y = p->call.outputs;
    bool takes_max = p->call.op == KR_OP_MAX_POOL;
    int64_t taps = kr_tap_count(p->arena->ctx, window, x->shape.rank);
    float *left = scaled(p, p->gradient, takes_max ? 1 : 1 / (float)taps).bytes;
    kr_array totals = zeros(p, x->shape);
    kr_strides x_strides = kr_strides_of(x->shape), y_strides = kr_strides_of(y->shape);
    kr_strides steps = kr_sample_steps(window, x->shape);
    for (int64_t t = 0; t < taps; t++) {
        kr_tap tap = kr_find_tap(window, t, kr_whole_box(y->shape), x->shape);
        int64_t sample = kr_offset_of(tap.first_sample, &x_strides);
        int64_t position = kr_offset_of(tap.positions.first, &y_strides);
        for (kr_walk w = kr_walk_rows(x->shape.rank, tap.positions.extents.dims, 2,
                                      (const int64_t *[]){steps.of, y_strides.of});
             w.length; kr_walk_next(&w))
            for (int64_t i = 0; i < w.length; i++) {
                int64_t from = position + w.offset[1] + i * w.step[1];
                int64_t to = sample + w.offset[0] + i * w.step[0];
                if (takes_max && ((const float *)x->bytes)[to] != ((const float *)y->bytes)[from])
                    continue;
                ((float *)totals.bytes)[to] += left[from];
                left[from] *= !takes_max;
            }
    }
    return totals;
}

/* ---- Moving ---- */

static bool is_computed(const pullback *p, int index)
{
    return p->call.inputs[index].dtype == KR_F32 && !kr_constant_of(p->entry->node->inputs[index]);
}

/* Numbers the operands' elements from 1 on, and sees where the numbers land. */
static void through_movement(const pullback *p, const float **gradients)
{
    kr_call call = p->call;
    kr_attrs attrs = *call.attrs;
    if (call.op == KR_OP_RESIZE) {
        attrs.resize.filter = KR_NEAREST;
        attrs.resize.fill = 0;
    }
    call.attrs = &attrs;
    int64_t total = 0;
    for (int i = 0; i < call.input_count; i++)
        total += is_computed(p, i) ? kr_array_count(&call.inputs[i]) : 0;
    if (total == 0 || total >= INT32_MAX)
        return;

    float *sums = KR_NEW(p->arena, float, 1 + total);
    kr_array *inputs = KR_COPY(p->arena, kr_array, call.inputs, call.input_count);
    for (int32_t i = 0, next = 1; i < call.input_count; i++) {
        if (inputs[i].dtype != KR_F32)
            continue;
        int64_t count = kr_array_count(&inputs[i]);
        int32_t *numbers = KR_NEW(p->arena, int32_t, count);
        inputs[i] = (kr_array){KR_I32, inputs[i].shape, numbers};
        gradients[i] = is_computed(p, i) ? sums + next : NULL;
        for (int64_t j = 0; j < count && gradients[i]; j++)
            numbers[j] = next++;
    }
    const int32_t *sources =
        kr_rerun_call(p->arena, call, inputs, (kr_array){KR_I32, call.outputs->shape}).bytes;
    const float *g = p->gradient.bytes;
    for (int64_t i = 0, count = kr_array_count(call.outputs); i < count; i++)
        sums[sources[i]] += g[i];
}

/* ---- Any op ---- */

static kr_array as_noise(const pullback *p, int index)
{
    kr_array noise = zeros(p, p->call.inputs[index].shape);
    const float *g = p->gradient.bytes;
    double power = 0;
    for (int64_t i = 0, count = kr_array_count(&p->gradient); i < count; i++)
        power += (double)g[i] * g[i];
    int64_t count = kr_array_count(&noise);
    float magnitude = (float)sqrt(power / (double)count);
    for (int64_t i = 0; i < count; i++)
        ((float *)noise.bytes)[i] = magnitude * kr_seeded_sign(kr_bits_from_float(g[0]), i);
    return noise;
}

static kr_array through(const pullback *p, int index)
{
    static const kr_array none;
    switch (p->call.op) {
    case KR_OP_RESHAPE: return p->gradient;
    case KR_OP_TRANSPOSE:
        return apply(p, KR_OP_TRANSPOSE, (kr_attrs){.perm = kr_perm_invert(p->call.attrs->perm)}, 1,
                     &p->gradient);
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX: return through_reduction(p);
    case KR_OP_SOFTMAX:
    case KR_OP_LOG_SOFTMAX: return through_softmax(p);
    case KR_OP_NORMALIZE: return through_normalize(p);
    case KR_OP_MATMUL: return through_matmul(p, index);
    case KR_OP_DENSE: return index ? none : through_dense(p);
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE: return index ? none : through_convolution(p);
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return through_pool(p);
    default:
        return kr_op_is(p->call.op, KR_ELEMENTWISE) ? through_elementwise(p, index)
                                                    : as_noise(p, index);
    }
}

const float **kr_pull_back(kr_arena *arena, const kr_tape_entry *entry, const float *gradient)
{
    pullback p = {
        arena, entry, entry->call, {KR_F32, entry->call.outputs->shape, (void *)gradient}};
    kr_op op = p.call.op;
    const float **gradients = KR_NEW(arena, const float *, p.call.input_count);
    if (op == KR_OP_RESIZE ||
        (kr_op_is(op, KR_MOVES_DATA) && op != KR_OP_RESHAPE && op != KR_OP_TRANSPOSE)) {
        through_movement(&p, gradients);
        return gradients;
    }
    for (int i = 0; i < p.call.input_count; i++)
        if (p.call.inputs[i].dtype == KR_F32 && kr_array_count(&p.call.inputs[i]) > 0)
            gradients[i] = through(&p, i).bytes;
    return gradients;
}
