/* Float32 windows that keep the channels apart: depthwise conv and conv_transpose, and pools.
 *
 * Each output gathers its inputs, for a vector of channels at a time, so its total stays in a
 * register. Channels-first data is transposed for that, a slab of channels at a time. */
#include <math.h>

#include "base/team.h"
#include "eval/floats.h"
#include "eval/window.h"
#include "ir/build.h"

enum { WIDE = 32, NARROW = 8 }; /* channels in one go */

/* The inputs that one output has along one axis, and their taps: evenly spaced, even in a
 * conv_transpose. Offsets are in elements. */
typedef struct span {
    int64_t count, input, input_step, tap, tap_step;
} span;

/* Channels-last, with unit axes before the spatial ones to make three. */
typedef struct plan {
    kr_op op;
    int64_t channels;
    int64_t extents[KR_MAX_SPATIAL]; /* of the output */
    const span *spans[KR_MAX_SPATIAL];
} plan;

/* One image. A pool has no filter or bias. */
typedef struct operands {
    float *y;
    const kr_loose_float *x, *filter, *bias;
} operands;

static void add_to_span(span *s, int64_t input, int64_t tap)
{
    if (s->count == 0)
        *s = (span){.input = input, .tap = tap};
    s->input_step = s->count == 1 ? input - s->input : s->input_step;
    s->tap_step = s->count == 1 ? tap - s->tap : s->tap_step;
    s->count++;
}

static const span *spans_along(const kr_call *call, int spatial, int64_t input_stride,
                               int64_t tap_stride)
{
    const kr_window *window = &call->attrs->window;
    bool spreads = call->op == KR_OP_CONV_TRANSPOSE;
    int axis = kr_spatial_axis(window, spatial);
    int64_t inputs = call->inputs->shape.dims[axis], outputs = call->outputs->shape.dims[axis];
    span *spans = KR_NEW(call->scratch, span, outputs);
    for (int64_t tap = 0; tap < window->size[spatial]; tap++) {
        int64_t shift = tap * window->dilation[spatial] - window->before[spatial];
        for (int64_t position = 0; position < (spreads ? inputs : outputs); position++) {
            int64_t sample = position * window->stride[spatial] + shift;
            if (sample >= 0 && sample < (spreads ? outputs : inputs))
                add_to_span(&spans[spreads ? sample : position],
                            (spreads ? position : sample) * input_stride, tap * tap_stride);
        }
    }
    return spans;
}

/* For `channels` at a time, out of the `total` that the filter has. */
static plan plan_for(const kr_call *call, int64_t channels, int64_t total)
{
    static const span unit = {1};
    const kr_window *window = &call->attrs->window;
    plan p = {call->op, channels, {1, 1, 1}, {&unit, &unit, &unit}};
    int64_t input_stride = channels, tap_stride = call->input_count == 1 ? 0 : total;
    for (int i = call->inputs->shape.rank - 3, slot = KR_MAX_SPATIAL - 1; i >= 0; i--, slot--) {
        int axis = kr_spatial_axis(window, i);
        p.extents[slot] = call->outputs->shape.dims[axis];
        p.spans[slot] = spans_along(call, i, input_stride, tap_stride);
        input_stride *= call->inputs->shape.dims[axis];
        tap_stride *= window->size[i];
    }
    return p;
}

/* `op` and `width` are constants, so that each pair gets loops of its own. */
KR_INLINE void gather(kr_op op, int width, operands o, int64_t channel, const span *a,
                      const span *b, const span *c)
{
    float totals[WIDE];
    for (int lane = 0; lane < width; lane++)
        totals[lane] = op == KR_OP_MAX_POOL ? -INFINITY
                       : op == KR_OP_CONV   ? o.bias[channel + lane]
                                            : 0;
    for (int64_t i = 0; i < a->count; i++)
        for (int64_t j = 0; j < b->count; j++) {
            int64_t input = a->input + i * a->input_step + b->input + j * b->input_step + c->input;
            int64_t tap = a->tap + i * a->tap_step + b->tap + j * b->tap_step + c->tap;
            for (int64_t k = 0; k < c->count; k++, input += c->input_step, tap += c->tap_step)
                for (int lane = 0; lane < width; lane++) {
                    float x = o.x[input + channel + lane];
                    totals[lane] = op == KR_OP_MAX_POOL ? kr_greater_float(totals[lane], x)
                                   : op == KR_OP_CONV
                                       ? totals[lane] + x * o.filter[tap + channel + lane]
                                       : totals[lane] + x;
                }
        }
    float terms = (float)kr_max64(a->count * b->count * c->count, 1);
    for (int lane = 0; lane < width; lane++)
        o.y[channel + lane] = op == KR_OP_AVERAGE_POOL ? totals[lane] / terms : totals[lane];
}

/* The last vector may overlap the one before it. */
KR_INLINE void gather_channels(kr_op op, int64_t channels, operands o, const span *a, const span *b,
                               const span *c)
{
    int64_t done = 0;
    for (; done + WIDE <= channels; done += WIDE)
        gather(op, WIDE, o, done, a, b, c);
    for (; done < channels && channels >= NARROW; done += NARROW)
        gather(op, NARROW, o, kr_min64(done, channels - NARROW), a, b, c);
    for (; done < channels; done++)
        gather(op, 1, o, done, a, b, c);
}

KR_VECTORIZED static void gather_image(const plan *p, operands o)
{
    for (const span *a = p->spans[0]; a < p->spans[0] + p->extents[0]; a++)
        for (const span *b = p->spans[1]; b < p->spans[1] + p->extents[1]; b++)
            for (const span *c = p->spans[2]; c < p->spans[2] + p->extents[2]; c++) {
                if (o.filter)
                    gather_channels(KR_OP_CONV, p->channels, o, a, b, c);
                else if (p->op == KR_OP_MAX_POOL)
                    gather_channels(KR_OP_MAX_POOL, p->channels, o, a, b, c);
                else
                    gather_channels(KR_OP_AVERAGE_POOL, p->channels, o, a, b, c);
                o.y += p->channels;
            }
}

static void transpose(void *to, const void *from, int64_t rows, int64_t columns, int64_t pitch)
{
    kr_fill_strided(&(kr_array){KR_F32, KR_SHAPE(columns, rows), to}, from,
                    &(kr_strides){{1, pitch}});
}

/* With a row for each tap. */
static const kr_loose_float *filter_by_tap(const kr_call *call)
{
    const kr_conv_attrs *conv = &call->attrs->conv;
    const kr_array *filter = &call->inputs[1];
    int rank = filter->shape.rank;
    bool spreads = call->op == KR_OP_CONV_TRANSPOSE;
    kr_perm perm = {rank, {spreads ? conv->out_axis : conv->in_axis}};
    for (int spatial = 0; spatial < rank - 2; spatial++)
        perm.axes[1 + spatial] = kr_filter_spatial_axis(conv, spatial);
    perm.axes[rank - 1] = spreads ? conv->in_axis : conv->out_axis;
    return kr_array_permute(call->scratch, filter, perm).bytes;
}

typedef struct slabs {
    const kr_call *call;
    plan plan;
    int64_t channels, per_image; /* all of them, and the slabs that hold them */
    int64_t x_area, y_area;
    const kr_loose_float *filter, *bias;
} slabs;

/* Where the width does not divide the channels, the last slab is computed with some of the one
 * before it, and gives only its own. */
static void slide_slabs(kr_context *ctx, void *argument, int64_t first_slab, int64_t end)
{
    const slabs *s = argument;
    bool is_last = s->call->attrs->window.channels_last;
    int64_t width = s->plan.channels;
    size_t size = is_last ? 0 : (size_t)((s->x_area + s->y_area) * width) * sizeof(float);
    void *memory = kr_heap_alloc(ctx, KR_CACHE_LINE + size);
    float *x_slab = kr_line_start(memory);
    for (int64_t slab = first_slab; slab < end; slab++) {
        int64_t own = slab % s->per_image * width, first = kr_min64(own, s->channels - width);
        int64_t plane = slab / s->per_image * s->channels + first;
        operands o = {kr_array_at(s->call->outputs, plane * s->y_area),
                      kr_array_at(s->call->inputs, plane * s->x_area),
                      s->filter ? s->filter + first : NULL, s->filter ? s->bias + first : NULL};
        if (is_last) {
            gather_image(&s->plan, o);
            continue;
        }
        float *y_slab = x_slab + s->x_area * width;
        transpose(x_slab, o.x, width, s->x_area, s->x_area);
        gather_image(&s->plan, (operands){y_slab, x_slab, o.filter, o.bias});
        transpose(o.y + (own - first) * s->y_area, y_slab + own - first, s->y_area,
                  width - (own - first), width);
    }
    kr_heap_free(ctx, memory);
}

bool kr_slide_depthwise(const kr_call *call)
{
    const kr_array *x = call->inputs, *y = call->outputs;
    bool pools = call->input_count == 1;
    int axis = kr_channel_axis(&call->attrs->window, x->shape.rank);
    int64_t images = x->shape.dims[0], channels = x->shape.dims[axis];
    if (y->dtype != KR_F32 || kr_shape_is_empty(x->shape) || y->shape.dims[axis] != channels ||
        (!pools && (call->attrs->conv.groups != channels || channels == 1)))
        return false;

    int64_t x_area = kr_array_count(x) / images / channels;
    int64_t width = call->attrs->window.channels_last ? channels : kr_min64(channels, WIDE);
    slabs s = {call,
               plan_for(call, width, channels),
               channels,
               (channels - 1) / width + 1,
               x_area,
               kr_array_count(y) / images / channels,
               pools ? NULL : filter_by_tap(call),
               pools ? NULL : call->inputs[2].bytes};
    kr_share_work(call->ctx, images * s.per_image, KR_SHARED_ELEMENTS / 2 / (x_area * width) + 1,
                  slide_slabs, &s);
    return true;
}
