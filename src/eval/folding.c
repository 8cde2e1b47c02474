/* Constant folding, whose results go into the file and so must not depend on the processor. */
#include "eval/eval.h"

typedef struct folding {
    kr_arena *arena;
    const kr_node *node;
    const kr_constant *const *inputs;
    const kr_constant **outputs;
} folding;

static void evaluate(void *argument)
{
    const folding *f = argument;
    kr_evaluate_node(f->arena, f->node, f->inputs, f->outputs);
}

void kr_fold_node(kr_arena *arena, const kr_node *node, const kr_constant *const *inputs,
                  const kr_constant **outputs)
{
    kr_context *ctx = arena->ctx;
    ctx->avoids_blas = true;
    bool succeeded = kr_try(ctx, evaluate, &(folding){arena, node, inputs, outputs});
    ctx->avoids_blas = false;
    if (!succeeded)
        kr_rethrow(ctx);
}
