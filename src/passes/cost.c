#include "passes/cost.h"

#include <math.h>

#include "passes/simplify/match.h"

/* In nanoseconds. */
typedef struct rates {
    int tile;               /* outputs that a matrix kernel computes at once */
    double product, weight; /* of a matrix kernel: each multiplication, and each weight read */
    double tap, depthwise_result; /* of a depthwise one */
    double element, resized, copied;
} rates;

/* XNNPACK's. bench/kernel_rates.py measures the first row. The others are scaled from it by the
 * width of their vectors, and have the tiles of their own kernels; memory is no slower there. */
static const rates processors[KR_PROCESSOR_COUNT] = {
    [KR_AVX512] = {32, 0.0095, 0.15, 0.04, 0.12, 0.11, 0.3, 0.08},
    [KR_AVX2] = {16, 0.019, 0.15, 0.06, 0.14, 0.13, 0.4, 0.08},
    [KR_NEON] = {8, 0.038, 0.15, 0.1, 0.18, 0.17, 0.6, 0.1},
};

#define CALL 400.0 /* of any kernel */

/* A weight also takes room in the file, and again where the runtime packs it. This is its price in
 * the time of each run: a form that adds a megabyte must save 25 microseconds more. */
#define STORED_WEIGHT 0.1
#define MAX_ADDED_BYTES (20 << 20)

/* The share by which a form must gain in all, and the most that it may lose on one processor. */
#define MARGIN 0.04
#define TOLERATED_LOSS 0.01

double kr_likely_count(kr_builder *b, kr_shape shape)
{
    enum { LIKELY_SIZE = 224 };
    if (kr_shape_is_static(shape))
        return (double)kr_static_count(shape);
    kr_arena scratch = {b->ctx};
    kr_dim_values *sizes = kr_dim_values_nominal(&scratch, b->dims, LIKELY_SIZE);
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_batch = axis == 0 && shape.rank > 1 && !kr_is_static(shape.dims[0]);
        count *= (double)kr_max64(is_batch ? kr_dim_range(b->dims, shape.dims[0]).low
                                           : kr_dim_evaluate(sizes, shape.dims[axis]),
                                  1);
    }
    kr_arena_clear(&scratch);
    return count;
}

#define ON_EACH_PROCESSOR(work)                                                                    \
    kr_cost cost;                                                                                  \
    for (const rates *r = processors; r < processors + KR_PROCESSOR_COUNT; r++)                    \
        cost.nanoseconds[r - processors] = CALL + (work);                                          \
    return cost

static double whole_tiles(const rates *r, int64_t outputs)
{
    return ceil((double)outputs / r->tile) * r->tile;
}

kr_cost kr_layer_cost(double rows, int64_t inputs, int64_t outputs)
{
    ON_EACH_PROCESSOR((double)inputs * whole_tiles(r, outputs) * (rows * r->product + r->weight) +
                      (double)inputs * (double)outputs * STORED_WEIGHT +
                      rows * (double)outputs * r->copied);
}

kr_cost kr_depthwise_cost(double count, int64_t taps)
{
    ON_EACH_PROCESSOR(count * ((double)taps * r->tap + r->depthwise_result));
}

kr_cost kr_elementwise_cost(double count)
{
    ON_EACH_PROCESSOR(count * r->element);
}

kr_cost kr_resize_cost(double count)
{
    ON_EACH_PROCESSOR(count * r->resized);
}

kr_cost kr_copy_cost(double count)
{
    ON_EACH_PROCESSOR(count * r->copied);
}

kr_cost kr_cost_with_outputs(kr_builder *b, const kr_node *layer, int64_t outputs)
{
    const kr_value *weights = layer->inputs[1];
    kr_shape places = kr_shape_with(layer->outputs->shape, kr_layer_channel_axis(layer), 1);
    int64_t inputs = kr_static_count(kr_shape_with(weights->shape, kr_weights_out_axis(layer), 1));
    return kr_layer_cost(kr_likely_count(b, places), inputs, outputs);
}

bool kr_may_add_bytes(const kr_module *module, double bytes)
{
    return module->added_bytes + bytes <= MAX_ADDED_BYTES;
}

void kr_add_cost(kr_cost *total, double times, kr_cost part)
{
    for (int i = 0; i < KR_PROCESSOR_COUNT; i++)
        total->nanoseconds[i] += times * part.nanoseconds[i];
}

bool kr_is_cheaper(kr_cost form, kr_cost other)
{
    double gain = 0;
    for (int i = 0; i < KR_PROCESSOR_COUNT; i++) {
        double own = 1 - form.nanoseconds[i] / other.nanoseconds[i];
        if (!(own >= -TOLERATED_LOSS))
            return false;
        gain += own / KR_PROCESSOR_COUNT;
    }
    return gain > MARGIN;
}
