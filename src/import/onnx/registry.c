#include "import/onnx/registry.h"

#include <stdlib.h>
#include <string.h>

#include "import/onnx.h"
#include "import/onnx/proto.h"

static const kr_onnx_op *const families[] = {
#define KR_ONNX_FAMILY(name) kr_onnx_##name##_ops,
#include "import/onnx/ops/families.h"
#undef KR_ONNX_FAMILY
};

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const kr_onnx_op *const *)a)->name, (*(const kr_onnx_op *const *)b)->name);
}

kr_onnx_op_list kr_onnx_operators(kr_arena *arena)
{
    kr_onnx_op_list ops = {0};
    for (int i = 0; i < KR_COUNT_OF(families); i++)
        for (const kr_onnx_op *op = families[i]; op->name; op++)
            KR_PUSH(arena, ops, op);
    if (ops.count)
        qsort((void *)ops.items, (size_t)ops.count, sizeof(const kr_onnx_op *), by_name);
    return ops;
}

kr_table kr_onnx_operator_map(kr_arena *arena, const kr_import_options *options)
{
    kr_onnx_op_list ops = kr_onnx_operators(arena);
    kr_table map = {0};
    for (int i = 0; i < ops.count; i++) {
        if (kr_map_get(&map, ops.items[i]->name))
            kr_fail(arena->ctx, KR_INTERNAL_ERROR, "two families import %s", ops.items[i]->name);
        kr_map_set(arena, &map, ops.items[i]->name, (void *)ops.items[i]);
    }
    for (int i = 0; i < options->own_operators.count; i++) {
        const kr_onnx_op *own = options->own_operators.items[i];
        kr_map_set(arena, &map, own->name, (void *)own);
    }
    return map;
}

const char *kr_list_onnx_operators(kr_arena *arena)
{
    kr_onnx_op_list ops = kr_onnx_operators(arena);
    kr_text text = {arena};
    kr_text_append(&text, "%d\t%d\n", KR_OLDEST_OPSET, KR_NEWEST_OPSET);
    for (int i = 0; i < ops.count; i++)
        kr_text_append(&text, "%s\t%s\t%s\n", ops.items[i]->name,
                       ops.items[i]->import ? "converts" : "refused",
                       ops.items[i]->limits ? ops.items[i]->limits : "");
    return kr_text_string(&text);
}
