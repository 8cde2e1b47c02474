/* MatMul takes a layer's matrix transposed, which would store it again if a lookup or a Gemm has it
 * as it is. */
#include "ir/schedule.h"
#include "targets/onnx/translate/translate.h"

enum { LEAST_ELEMENTS = 1 << 12 }; /* fewer are not worth two reshapes */

typedef struct content {
    kr_context *ctx;
    const kr_constant *data;
} content;

static bool has_content(const void *item, const void *key)
{
    const content *wanted = key;
    return kr_constant_same(item, wanted->data) ||
           kr_constant_equal(wanted->ctx, item, wanted->data);
}

/* What the file holds for a large matrix; or NULL. */
static const kr_constant *stored_form(kr_arena *arena, const kr_value *matrix)
{
    kr_coded coded;
    const kr_constant *c = kr_constant_of(matrix);
    if (!c || c->shape.rank != 2 || kr_static_count(c->shape) < LEAST_ELEMENTS)
        return NULL;
    return kr_constant_coded(arena, c, &coded) ? coded.codes : c;
}

kr_table *kr_onnx_find_upright_matrices(kr_builder *b)
{
    kr_module *module = b->module;
    kr_arena *arena = &module->ctx->arena, scratch = {module->ctx};
    kr_table *upright = KR_NEW(arena, kr_table, 1);
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = order.items[i];
        bool is_gemm = node->op == KR_OP_DENSE && kr_onnx_needs_gemm(b, node);
        const kr_constant *c =
            is_gemm || node->op == KR_OP_GATHER ? stored_form(arena, node->inputs[is_gemm]) : NULL;
        if (!c)
            continue;
        uint64_t hash = kr_constant_hash(module->ctx, c);
        if (!kr_table_find(upright, hash, has_content, &(content){module->ctx, c}))
            kr_table_insert(arena, upright, hash, (void *)c);
    }
    kr_arena_clear(&scratch);
    return upright;
}

bool kr_onnx_is_upright(const kr_emitter *e, const kr_value *matrix)
{
    kr_context *ctx = e->builder->ctx;
    const kr_table *upright = ((const kr_onnx_notes *)e->model->detail)->upright;
    const kr_constant *c = upright->count ? stored_form(e->arena, matrix) : NULL;
    return c && kr_table_find(upright, kr_constant_hash(ctx, c), has_content, &(content){ctx, c});
}
