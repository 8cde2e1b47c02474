/* The walk back along a tape. A gradient lives from its tensor's last use until its producer. */
#include <string.h>

#include "base/vector.h"
#include "eval/tape.h"

KR_VECTORIZED static void accumulate(kr_context *ctx, float **total, const float *part,
                                     int64_t count)
{
    float *sums = *total;
    size_t size = (size_t)count * sizeof(float);
    if (!sums)
        *total = memcpy(kr_heap_alloc(ctx, size), part, size);
    for (int64_t i = 0; sums && i < count; i++)
        sums[i] += part[i];
}

KR_VECTORIZED static void stop_where_clamped(float *gradient, const kr_array *result,
                                             kr_bounds bounds)
{
    const float *y = result->bytes, low = (float)bounds.low, high = (float)bounds.high;
    for (int64_t i = 0, count = kr_array_count(result); i < count; i++)
        gradient[i] = ((y[i] > low) & (y[i] < high)) ? gradient[i] : 0;
}

void kr_backpropagate(kr_context *ctx, kr_tape tape, kr_backward_pass pass)
{
    kr_arena arena = {ctx}, scratch = {ctx};
    float **gradients = KR_NEW(&arena, float *, tape.count);
    for (int n = tape.count - 1; n >= 0; n--) {
        const kr_tape_entry *entry = &tape.items[n];
        const float **pulled = NULL;
        if (gradients[n]) {
            if (pass.see_result)
                pass.see_result(pass.argument, &scratch, n, gradients[n]);
            if (entry->node->activation)
                stop_where_clamped(gradients[n], entry->call.outputs, *entry->node->activation);
            pulled = kr_pull_back(&scratch, entry, gradients[n]);
        }
        for (int i = 0; i < entry->call.input_count; i++) {
            int64_t count = kr_array_count(&entry->call.inputs[i]);
            const float *gradient = count ? pass.seed(pass.argument, &scratch, n, i) : NULL;
            gradient = gradient || !pulled ? gradient : pulled[i];
            if (!gradient || !count)
                continue;
            pass.see_operand(pass.argument, &scratch, n, i, gradient);
            if (entry->producers[i] >= 0)
                accumulate(ctx, &gradients[entry->producers[i]], gradient, count);
        }
        kr_heap_free(ctx, gradients[n]);
        kr_arena_clear(&scratch);
    }
    kr_arena_clear(&arena);
}
