/* A record of one run, and reverse-mode differentiation over it.
 *
 * A tape lists the calls of kernels as they happened, so loops and branches need no rules, and all
 * sizes are known. It holds every tensor of the run. */
#ifndef KR_EVAL_TAPE_H
#define KR_EVAL_TAPE_H

#include "eval/kernel.h"
#include "eval/program.h"

typedef struct kr_tape_entry {
    const kr_node *node;
    kr_call call;
    const int *producers; /* for each operand, the entry whose first result it is; or -1 */
} kr_tape_entry;

/* The last entry is the main graph's return. */
typedef KR_LIST(kr_tape_entry) kr_tape;

kr_tape kr_record_run(kr_arena *arena, const kr_program *program, const kr_constant *const *inputs);

/* The call's kernel on other operands, without the node's activation. It has one result, of the
 * type of `result`. Nothing is checked (call.c). */
kr_array kr_rerun_call(kr_arena *arena, kr_call call, const kr_array *inputs, kr_array result);

/* The gradient at each of an entry's operands, given that at its first result before any activation
 * (gradient.c). It is NULL for the weights and bias of a layer, for a constant that is only moved,
 * and for what is not float32.
 *
 * Gradients serve to weigh rounding errors, so some are estimates. Elementwise functions get their
 * slope over about one step of 8 bits. A resize counts as taking the nearest element. An op without
 * a rule gives noise of the power that it got. */
const float **kr_pull_back(kr_arena *arena, const kr_tape_entry *entry, const float *gradient);

/* Each function gets an arena that is cleared after the entry. */
typedef struct kr_backward_pass {
    /* The gradient that starts at this operand, in place of any that comes through; or NULL. */
    const float *(*seed)(void *argument, kr_arena *arena, int entry, int operand);

    /* Sees the gradient at an entry's first result, from all its users. May be NULL. */
    void (*see_result)(void *argument, kr_arena *arena, int entry, const float *gradient);

    /* Sees what one use adds to the gradient of an operand. */
    void (*see_operand)(void *argument, kr_arena *arena, int entry, int operand,
                        const float *gradient);

    void *argument;
} kr_backward_pass;

void kr_backpropagate(kr_context *ctx, kr_tape tape, kr_backward_pass pass);

/* 1 or -1, as if at random. */
static inline float kr_seeded_sign(uint64_t seed, int64_t index)
{
    return kr_hash_int(seed, kr_hash_int(0, (uint64_t)index)) >> 63 ? -1 : 1;
}

#endif
