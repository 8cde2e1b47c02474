/* Counting a model's parameters. Its operators tell which tensors are packed, and which are only
 * scales and zero points. */
#include <string.h>

#include "import/onnx/importer.h"

/* A letter for each input, of which the last stands for any more: c for codes, p for codes that are
 * packed into bytes, s for a scale or a zero point, and a dot for anything else. */
static const struct {
    const char *op, *inputs;
} quantized_ops[] = {
    {"ConvInteger", "ccs"},
    {"DequantizeLinear", "cs"},
    {"DynamicQuantizeLSTM", ".cc.....s"},
    {"DynamicQuantizeMatMul", ".css."},
    {"GatherBlockQuantized", "p.s"},
    {"MatMulBnb4", ".ps"},
    {"MatMulInteger", "ccs"},
    {"MatMulIntegerToFloat", "ccssss."},
    {"MatMulNBits", ".pss."},
    {"QAttention", "cc.ss.ss."},
    {"QEmbedLayerNormalization", "..ccccc.s"},
    {"QGemm", "csscsscs"},
    {"QLinearAdd", "csscs"},
    {"QLinearConv", "csscssssc"},
    {"QLinearMatMul", "csscs"},
    {"QLinearMul", "csscs"},
    {"QLinearWhere", ".csscs"},
    {"QMoE", "..ps.ps.ps.s"},
    {"QuantizeLinear", ".s"},
};

static const char *letters_for(const kr_proto_node *node)
{
    const char *dot = strrchr(node->op, '.'), *name = dot ? dot + 1 : node->op;
    for (int i = 0; i < KR_COUNT_OF(quantized_ops); i++)
        if (strcmp(name, quantized_ops[i].op) == 0)
            return quantized_ops[i].inputs;
    return strncmp(name, "QLinear", strlen("QLinear")) == 0 ? "s" : NULL;
}

static int field_bits(const kr_proto_node *node)
{
    for (int i = 0; i < node->attributes.count; i++) {
        const kr_proto_attribute *a = node->attributes.items[i];
        if (kr_has_name(KR_NAMES("bits", "expert_weight_bits"), a->name))
            return a->integer >= 1 && a->integer <= 8 ? (int)a->integer : 0;
    }
    return 4;
}

/* The initializer or Constant that an input is, perhaps rearranged; or NULL. */
static const kr_proto_tensor *stored_under(const kr_definition *input)
{
    enum { MOST_STEPS = 8 };
    kr_names moving = KR_NAMES("Cast", "Gather", "Identity", "Reshape", "Transpose");
    for (int step = 0; input && step < MOST_STEPS; step++) {
        const kr_proto_node *node = input->producer;
        if (!node)
            return input->initializer;
        if (strcmp(node->op, "Constant") == 0 && node->attributes.count)
            return node->attributes.items[0]->tensor;
        bool moves = kr_has_name(moving, node->op) && node->inputs && node->input_names.count;
        input = moves ? node->inputs[0] : NULL;
    }
    return NULL;
}

static void note_roles(kr_arena *arena, kr_table *roles, const kr_proto_node *node)
{
    const char *letter = letters_for(node);
    for (int i = 0; letter && i < node->input_names.count; i++, letter += letter[1] != 0) {
        const kr_proto_tensor *tensor = *letter == '.' ? NULL : stored_under(node->inputs[i]);
        kr_tensor_role role = {*letter == 's' ? KR_SCALES_OR_ZEROS : KR_WEIGHT_CODES};
        if (*letter == 'p' && tensor && tensor->constant)
            role.field_bits = field_bits(node);
        if (tensor && !kr_pointer_map_get(roles, tensor))
            kr_pointer_map_set(arena, roles, tensor, KR_COPY(arena, kr_tensor_role, &role, 1));
    }
}

static void count(kr_import *import, const kr_table *roles, const kr_proto_tensor *tensor)
{
    if (!tensor ||
        (!tensor->constant && !(tensor->held && kr_proto_is_narrow(tensor->element_type))))
        return;
    const kr_tensor_role *known = kr_pointer_map_get(roles, tensor);
    kr_tensor_role role = known ? *known : (kr_tensor_role){0};
    if (!tensor->constant)
        role.stored_bits = kr_proto_packing(tensor->element_type).bits;
    kr_count_parameters(import, tensor->constant ? tensor->constant : tensor->held, role);
}

void kr_proto_count_parameters(const kr_proto_model *model, kr_import *import)
{
    kr_table roles = {0};
    for (int g = 0; g < model->graphs.count; g++) {
        kr_proto_nodes nodes = model->graphs.items[g]->order;
        for (int i = 0; i < nodes.count; i++)
            note_roles(&import->module->ctx->arena, &roles, nodes.items[i]);
    }
    for (int g = 0; g < model->graphs.count; g++) {
        const kr_proto_graph *graph = model->graphs.items[g];
        for (int i = 0; i < graph->definitions.count; i++)
            if (graph->definitions.items[i]->used)
                count(import, &roles, graph->definitions.items[i]->initializer);
        for (int i = 0; i < graph->order.count; i++)
            for (int a = 0; a < graph->order.items[i]->attributes.count; a++)
                count(import, &roles, graph->order.items[i]->attributes.items[a]->tensor);
    }
}
