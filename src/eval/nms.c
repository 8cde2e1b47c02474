/* Non-maximum suppression. It works in float32, since a rounding can decide which box stays. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "eval/kernel.h"

typedef struct box {
    float low[2], high[2], area, priority;
    int32_t index;
} box;

static box box_from(const float *corners, float priority, int32_t index)
{
    box b = {.priority = priority, .index = index};
    for (int axis = 0; axis < 2; axis++) {
        b.low[axis] = fminf(corners[axis], corners[axis + 2]);
        b.high[axis] = fmaxf(corners[axis], corners[axis + 2]);
    }
    b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return b;
}

static int by_falling_priority(const void *a, const void *b)
{
    float x = ((const box *)a)->priority, y = ((const box *)b)->priority;
    return (x < y) - (x > y);
}

static float overlap_of(const box *a, const box *b)
{
    float shared = 1;
    for (int axis = 0; axis < 2; axis++)
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    return shared > 0 ? shared / (a->area + b->area - shared) : 0;
}

static const float *operand(const kr_call *call, int index)
{
    return kr_array_as(call->scratch, &call->inputs[index], KR_F32).bytes;
}

void kr_eval_nms(const kr_call *call)
{
    const float *corners = operand(call, 0), *priorities = operand(call, 1);
    float overlap = *operand(call, 2);
    int64_t total = kr_array_count(&call->inputs[1]), count = 0;
    box *boxes = KR_NEW(call->scratch, box, total);
    for (int64_t i = 0; i < total; i++)
        if (priorities[i] > 0)
            boxes[count++] = box_from(corners + 4 * i, priorities[i], (int32_t)i);
    qsort(boxes, (size_t)count, sizeof *boxes, by_falling_priority);

    int32_t *indices = call->outputs[0].bytes, kept = 0;
    memset(indices, 0, (size_t)kr_array_size(call->outputs));
    for (int64_t i = 0; i < count && kept < call->attrs->count; i++) {
        bool suppressed = false;
        for (int j = 0; j < kept && !suppressed; j++)
            suppressed = overlap_of(&boxes[i], &boxes[j]) >= overlap;
        if (!suppressed) {
            indices[kept] = boxes[i].index;
            boxes[kept++] = boxes[i];
        }
    }
    *(int32_t *)call->outputs[1].bytes = kept;
}
