/* Random numbers, from SplitMix64. They are a function of the seed and of the call's place in the
 * run, so a run can be repeated. */
#include <math.h>

#include "eval/kernel.h"

static uint64_t next_bits(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* With as many bits as a float32 holds, so that it never rounds to 1. */
static double uniform(uint64_t *state)
{
    return (double)(next_bits(state) >> 40) * 0x1p-24;
}

/* Marsaglia's polar method. */
static double normal(uint64_t *state)
{
    for (;;) {
        double x = 2 * uniform(state) - 1, y = 2 * uniform(state) - 1, square = x * x + y * y;
        if (square > 0 && square < 1)
            return x * sqrt(-2 * log(square) / square);
    }
}

void kr_eval_random(const kr_call *call)
{
    uint64_t state = (uint64_t)call->attrs->random.seed << 32 ^ call->serial;
    state = next_bits(&state);
    float *numbers = call->outputs->bytes;
    for (int64_t i = 0; i < call->attrs->random.count; i++)
        numbers[i] = (float)(call->op == KR_OP_RANDOM_NORMAL ? normal(&state) : uniform(&state));
}
