#include "passes/quantize/moments.h"

#include "base/vector.h"
#include "eval/kernel.h"
#include "ir/build.h"
#include "passes/quantize/trial.h"
#include "passes/simplify/match.h"

/* A layer with few outputs gets narrow blocks, or its moments would dwarf its weights. */
enum { NARROWEST_BLOCK = 64, WIDEST_BLOCK = 256, COLUMNS_PER_OUTPUT = 16 };

enum { ROWS_PER_COLUMN = 24, LEAST_ROWS = 2048 };

kr_moments *kr_moments_new(kr_arena *arena, const kr_node *layer, bool keeps_covariance)
{
    kr_moments *m = KR_NEW(arena, kr_moments, 1);
    *m = (kr_moments){layer, layer->op == KR_OP_DENSE ? 1 : layer->attrs.conv.groups, 1};
    for (int i = 0; layer->op == KR_OP_CONV && i < kr_rank(layer->outputs) - 2; i++)
        m->taps *= layer->attrs.window.size[i];
    int64_t channels = kr_size(layer->inputs[1], kr_weights_in_axis(layer));
    m->width = m->taps * (layer->op == KR_OP_CONV_TRANSPOSE ? channels / m->groups : channels);
    if (keeps_covariance && layer->op != KR_OP_CONV_TRANSPOSE && m->width > 1) {
        int64_t outputs = kr_size(layer->inputs[2], 0) / m->groups;
        int64_t widest =
            kr_min64(kr_max64(COLUMNS_PER_OUTPUT * outputs, NARROWEST_BLOCK), WIDEST_BLOCK);
        int64_t unit = m->taps <= widest ? m->taps : 1;
        m->block = kr_min64(m->width, widest / unit * unit);
    }
    m->wanted = kr_max64(ROWS_PER_COLUMN * m->block, LEAST_ROWS);
    m->origin = KR_NEW(arena, float, m->groups * m->width);
    m->sums = KR_NEW(arena, double, m->groups * m->width);
    m->products = KR_NEW(arena, float, m->groups * m->width * m->block);
    return m;
}

/* Padding that varies counts as none, which only keeps the patches away from the edge. */
static int64_t padding_of(kr_dim amount)
{
    return kr_is_static(amount) ? amount : 0;
}

/* The data's shape, with the number of windows along each spatial axis, and one channel. */
static kr_shape positions_of(kr_context *ctx, const kr_node *layer, kr_shape shape)
{
    const kr_window *w = &layer->attrs.window;
    for (int i = 0; layer->op == KR_OP_CONV && i < shape.rank - 2; i++) {
        kr_dim *size = &shape.dims[kr_spatial_axis(w, i)];
        int64_t room =
            *size + padding_of(w->before[i]) + padding_of(w->after[i]) - kr_window_span(ctx, w, i);
        *size = room < 0 ? 0 : room / w->stride[i] + 1;
    }
    return kr_shape_with(shape, kr_layer_channel_axis(layer), 1);
}

/* Moves the index from a window's position to one of its taps. Returns false on padding. */
static bool find_tap(const kr_node *layer, kr_shape shape, int64_t tap, kr_shape *index)
{
    const kr_window *w = &layer->attrs.window;
    if (layer->op != KR_OP_CONV)
        return true;
    for (int i = KR_MAX_SPATIAL - 1; i >= 0; i--) {
        if (i >= shape.rank - 2)
            continue;
        int axis = kr_spatial_axis(w, i);
        index->dims[axis] = index->dims[axis] * w->stride[i] + tap % w->size[i] * w->dilation[i] -
                            padding_of(w->before[i]);
        tap /= w->size[i];
        if (index->dims[axis] < 0 || index->dims[axis] >= shape.dims[axis])
            return false;
    }
    return true;
}

kr_rows kr_pick_rows(kr_arena *arena, const kr_moments *m, kr_shape shape, const float *data,
                     int64_t most, uint64_t seed)
{
    kr_shape positions = positions_of(arena->ctx, m->layer, shape);
    int64_t total = kr_static_count(positions), count = kr_min64(total, most);
    kr_rows rows = {count, KR_NEW(arena, float, m->groups * count * m->width)};
    kr_strides strides = kr_strides_of(shape);
    int64_t step = strides.of[kr_layer_channel_axis(m->layer)], channels = m->width / m->taps;
    for (int64_t row = 0; row < count; row++) {
        kr_shape position = positions;
        int64_t rest = kr_stratified_index(row, count, total, seed);
        for (int axis = shape.rank - 1; axis >= 0; rest /= positions.dims[axis--])
            position.dims[axis] = rest % positions.dims[axis];
        for (int64_t tap = 0; tap < m->taps; tap++) {
            kr_shape index = position;
            if (!find_tap(m->layer, shape, tap, &index))
                continue;
            const float *from = data + kr_offset_of(index, &strides);
            float *to = rows.elements + row * m->width + tap;
            for (int64_t group = 0; group < m->groups; group++, to += count * m->width)
                for (int64_t c = 0; c < channels; c++, from += step)
                    to[c * m->taps] = *from;
        }
    }
    return rows;
}

KR_VECTORIZED void kr_add_rows(kr_context *ctx, kr_moments *m, kr_rows rows)
{
    int64_t width = m->width;
    for (int64_t group = 0; group < m->groups && rows.count; group++) {
        float *x = rows.elements + group * rows.count * width, *origin = m->origin + group * width;
        double *sums = m->sums + group * width;
        for (int64_t row = 0; row < rows.count && !m->count; row++)
            for (int64_t i = 0; i < width; i++)
                origin[i] += x[row * width + i] / (float)rows.count;
        for (int64_t row = 0; row < rows.count; row++)
            for (int64_t i = 0; i < width; i++)
                sums[i] += x[row * width + i] -= origin[i];
        for (int64_t first = 0; m->block && first < width; first += m->block) {
            int64_t side = kr_min64(m->block, width - first);
            kr_matrix part = {x + first, rows.count, side, width};
            kr_matrix products = {m->products + (group * width + first) * m->block, side, side,
                                  m->block};
            kr_multiply(ctx, products, kr_matrix_transpose(part), part, true);
        }
    }
    m->count += rows.count;
}
